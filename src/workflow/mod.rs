//! What is built on top of runs.
//!
//! [`compare`] gives verdicts on two sets of results, [`store`] keeps tuned settings, [`published`] writes and
//! reproduces self-contained folders of results, [`review`] explains what a change to an experiment means, and
//! [`slurm`] spreads a run over the jobs of a cluster. They measure through the engine, and none of them prints.

pub mod compare;
pub mod published;
pub mod review;
pub mod slurm;
pub mod store;
