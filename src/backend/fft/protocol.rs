//! What the FFT backend tells its workers, as the `settings` of the worker protocol.

use serde::{Deserialize, Serialize};

use super::generator::{Effort, Problem, Roots};
use crate::backend::device::protocol::Routine;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub problem: Problem,
    pub solver: Solver,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Solver {
    /// Each launch takes the input, the output, `work` floating-point numbers, and the roots.
    Generated {
        routine: Routine,
        roots: Roots,
        work: u64,
    },
    Rustfft,
    /// `limit` is on its planning, in seconds.
    Fftw {
        effort: Effort,
        limit: Option<f64>,
    },
    Cufft,
}

/// A library's version, or why there is none and how to get it.
pub type Probe = Result<String, String>;
