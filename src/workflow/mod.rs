//! What is built on runs.

pub mod compare;
pub mod published;
pub mod review;
pub mod slurm;
pub mod store;
