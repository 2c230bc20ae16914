//! Everything that talks to the operating system: processes, signals, files, cores, git and facts about the machine.
//! Code that is specific to Linux belongs here.
//!
//! Other folders start a process by describing it as a [`Program`], grouping programs into a [`Job`], and running that
//! through a [`Supervisor`], which returns a [`FinishedJob`]. [`Topology`] assigns cores to processes, [`machine()`]
//! describes the machine, [`cpus`] counts its physical cores, `probe` measures its speed, `noise` reads what makes that
//! vary, and [`allowlist`] limits which files an untrusted experiment can read.
//! [`interference`] estimates how much of a sample's time went to other work. A server is a [`BackgroundJob`].

pub mod allowlist;
mod background;
mod background_usage;
mod capture;
pub mod confinement;
pub mod cpus;
pub mod disk;
pub mod git;
pub mod interference;
#[cfg(feature = "engine")]
pub mod libraries;
pub mod lock;
mod machine;
mod network;
#[cfg(feature = "engine")]
pub mod noise;
#[cfg(feature = "engine")]
pub mod open_watch;
mod owner;
#[cfg(feature = "engine")]
pub mod probe;
mod process;
pub mod redirect;
mod scheduler;
mod shared_supervisor;
pub mod shell;
pub mod signals;
pub mod supervisor;
pub mod temporary;
pub mod tool;
mod topology;
mod watch;

pub use background::BackgroundJob;
pub use background_usage::{BackgroundUsage, UsageMeter};
pub use capture::Capture;
#[cfg(feature = "mpi")]
pub use machine::available_memory;
pub use machine::{
    WORKER_FLAG, cache_bytes, declare_worker_support, machine, may_have_gpu, own_executable, user_id, user_name,
};
pub use network::{FreePort, is_listening, own_addresses};
pub use process::{FinishedJob, ProcessOutput, Supervisor, WaitResult, printable_line};
pub use shared_supervisor::SharedSupervisor;
pub use shell::quote;
pub use supervisor::wire::{Job, JobEnding, Program};
pub use topology::Topology;
pub use watch::FileWatch;
