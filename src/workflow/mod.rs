//! What is built on top of runs.
//!
//! [`compare`] gives verdicts on two sets of results, [`store`] keeps tuned settings, [`published`] writes and
//! reproduces self-contained folders of results, [`review`] explains what a change to an experiment means, and
//! [`slurm`] spreads a run over the jobs of a cluster. They measure through the engine, and none of them prints.
//! [`history`] finds the commits at which results changed, and [`noise`] estimates how small a change this machine can
//! show.

#[cfg(feature = "engine")]
pub mod compare;
#[cfg(feature = "engine")]
pub mod history;
#[cfg(feature = "engine")]
pub mod noise;
#[cfg(feature = "engine")]
pub mod published;
#[cfg(feature = "engine")]
pub mod review;
#[cfg(feature = "engine")]
pub mod slurm;
pub mod store;
