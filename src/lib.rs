//! Runs parameter sweeps and autotuning experiments from one TOML file.
//!
//! A program can look up its tuned settings with [`Tuned`], which needs none of the crate's features. To add a backend,
//! implement [`Backend`], add it to a [`Registry`], and pass that to [`main`]. `examples/custom_backend.rs` shows how.

// When only `runner-mpi` is built, most of the engine has no caller.
#![cfg_attr(all(feature = "mpi", not(feature = "cli")), allow(unused))]

// Without the `engine` feature, the modules that only measure are left out. Looking up a tuned setting still needs
// most of `config`, `host` and `model`, so those are compiled whole, and some of their helpers are then unused.
mod backend;
#[cfg(feature = "cli")]
mod cli;
#[cfg_attr(not(feature = "engine"), expect(dead_code, unused_imports))]
mod config;
mod engine;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg_attr(not(feature = "engine"), expect(dead_code, unused_imports))]
mod host;
mod math;
#[cfg_attr(not(feature = "engine"), expect(dead_code))]
mod model;
mod results;
mod workflow;

pub use backend::{Backend, Fingerprint, Progress, Readiness, Reading, Registry, SampleError, SampleRequest};
#[cfg(feature = "cli")]
pub use cli::main;
pub use config::experiment::{Capabilities, Case};
pub use config::grid::{AxisProvider, Eligibility};
pub use model::{Better, Bindings, Failure, Key, Metric, Metrics, Status, Value};
pub use model::{Cause, Error, Result};
// The first release's names for these types. `tests/released_api.rs` checks that they keep working.
pub use self::{
    AxisProvider as Menu, Capabilities as Offer, Eligibility as Prospect, Fingerprint as Recipe, SampleError as Fault,
    SampleRequest as Turn,
};
pub use workflow::store::{Setting, Tuned};

/// What `runner-mpi` shares with runner. It is no part of the library's interface.
#[cfg(feature = "mpi")]
#[doc(hidden)]
pub mod internal {
    pub use crate::backend::device::memory::Memory;
    pub use crate::backend::device::protocol::Api;
    pub use crate::backend::device::{Device, Gpu, GpuBuffer, Hardware};
    pub use crate::backend::mpi::protocol as mpi;
    pub use crate::backend::worker::serve::{WorkerReading, WorkerService, serve};
    pub use crate::host::{available_memory, machine};
}
