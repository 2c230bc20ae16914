//! Runs an experiment as Slurm jobs. Each job measures one part of the run, usually a shard, and writes a journal of
//! its own. Everything that jobs and login nodes share is in the run's folder, so no process has to stay alive, and any
//! login node can take over.
//!
//! On a login node, a `SlurmRun` submits the jobs of a `JobPlan` and follows them. It polls a `Snapshot` with each
//! part's `PartStatus`, from which a `Monitor` decides what to submit again and what to give up. On a compute node,
//! `run_job` measures one part. The two sides communicate through the [`SlurmFolder`]: the login node writes the
//! [`JobSpec`] and the `SubmissionLog` there, and each job writes a `PartReport`. Only `client` calls Slurm's commands,
//! and [`queue`] parses what they print.

mod client;
mod folder;
mod job;
mod job_plan;
mod job_spec;
mod monitor;
pub mod queue;
mod run;
mod script;
mod status;
mod submissions;
mod time_limit;

pub use client::guess_facts;
pub use folder::SlurmFolder;
pub use job::run_job;
pub use job_plan::JobPlan;
pub use job_spec::JobSpec;
pub use monitor::cancel;
pub use run::SlurmRun;
pub use script::preview_scripts;
pub use status::PartStatus;
