//! Measuring in a child process, called a worker. Kernels, FFTs, MPI benchmarks and plug-ins are all measured this way.
//!
//! Runner starts the worker, which connects back to a socket and then answers requests to prepare, sample and release
//! points. `protocol` defines the messages. On runner's side, a backend uses a `WorkerClient` from `client`, which is
//! built on `connection` and `listener`. On the other side, a built-in worker implements `WorkerService` from `serve`,
//! and uses `timing` to choose how many passes make up a sample.

pub mod client;
mod connection;
mod listener;
pub mod protocol;
#[cfg(feature = "engine")]
pub mod serve;
#[cfg(feature = "engine")]
pub mod timing;
