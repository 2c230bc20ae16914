//! Runs parameter sweeps and autotuning experiments from one TOML file.
//!
//! A program can look up its tuned settings with [`Tuned`]. To add a backend, implement [`Backend`], add it to a [`Registry`], and hand
//! that to [`main`]. `examples/custom_backend.rs` shows how.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "much is reached only from the command line")
)]

mod backend;
#[cfg(feature = "cli")]
mod cli;
mod compare;
mod document;
mod engine;
mod error;
#[cfg(feature = "cli")]
mod examples;
mod experiment;
mod expr;
mod fft;
#[cfg(fuzzing)]
pub mod fuzzing;
mod grid;
mod host;
mod journal;
mod limits;
mod model;
mod npy;
mod number;
mod protocol;
mod published;
mod recording;
mod results;
mod review;
mod search;
mod sheet;
mod slurm;
mod starter;
mod stats;
mod store;
#[cfg(feature = "cli")]
mod table;
#[cfg(feature = "cli")]
mod view;
mod worker;

pub use backend::{Backend, Fault, Progress, Readiness, Reading, Recipe, Registry, Turn};
#[cfg(feature = "cli")]
pub use cli::main;
pub use error::{Cause, Error, Result};
pub use experiment::{Case, Offer};
pub use grid::{Menu, Prospect};
pub use model::{Better, Bindings, Failure, Key, Metric, Metrics, Status, Value};
pub use store::{Setting, Tuned};

/// What `runner-mpi` shares with runner. It is no part of the library's interface.
#[cfg(feature = "mpi")]
#[doc(hidden)]
pub mod internal {
    pub use crate::host::available_memory;
    pub use crate::protocol::mpi;
    pub use crate::worker::device::{Cuda, CudaBuffer, Device};
    pub use crate::worker::memory::Memory;
    pub use crate::worker::serve::{Measured, Service, serve};
}
