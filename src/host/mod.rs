//! The machine: processes, signals, cores and facts. Only this module spawns, and what is
//! particular to Linux stays here.

pub mod allowlist;
mod capture;
pub mod disk;
pub mod git;
pub mod libraries;
pub mod lock;
mod machine;
mod network;
mod process;
mod shared;
pub mod shell;
pub mod signals;
pub mod supervisor;
pub mod tool;
mod topology;

pub use capture::Capture;
#[cfg(feature = "mpi")]
pub use machine::available_memory;
pub use machine::{
    WORKER_FLAG, cache_bytes, machine, may_have_gpu, own_executable, serve_as_worker, user_id, user_name,
};
pub use network::own_addresses;
pub use process::{Finished, Job, Output, Program, Supervisor, Waited};
pub use shared::SharedSupervisor;
pub use shell::quote;
pub use supervisor::wire::Ending;
pub use topology::Topology;
