//! Deals a run out to Slurm jobs. Each job is an ordinary shard with a journal of its own. All
//! that the jobs and the login nodes share is in the run's folder, so any login node can go on.

mod client;
mod folder;
mod job;
mod job_spec;
mod ledger;
mod opening;
pub mod queue;
mod script;
mod standing;
mod sweep;
mod tasks;
mod watch;

pub use client::guess_facts;
pub use folder::SlurmFolder;
pub use job::serve;
pub use job_spec::JobSpec;
pub use script::preview;
pub use standing::Standing;
pub use sweep::{Sweep, cancel};
pub use tasks::Tasks;
