//! What the FFT backend sends to its workers, as the `settings` of the worker protocol. The serialised form of these
//! types goes into identity hashes, so their field names and order must not change.

use serde::{Deserialize, Serialize};

use super::generator::{Effort, FftProblem, RootTable};
use crate::backend::device::protocol::Routine;

/// Everything that a worker needs to verify and time one point.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FftTask {
    pub problem: FftProblem,
    pub solver: Solver,
    /// How many of the CPU's threads the solver may use.
    pub threads: usize,
}

/// What computes the transform.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Solver {
    /// Generated kernels. Each launch takes four arrays: the input, the output, a work array of `work` floating-point
    /// numbers, and the table of twiddle factors.
    Generated {
        routine: Routine,
        roots: RootTable,
        work: u64,
    },
    Rustfft,
    /// `limit` is the most seconds that FFTW may spend on planning.
    Fftw {
        effort: Effort,
        limit: Option<f64>,
    },
    Mkl,
    Cufft,
    Hipfft,
}

/// A library's version, or a message that says why it is unavailable and how to install it.
pub type LibraryProbe = Result<String, String>;

/// The probe's message if MKL isn't installed, as opposed to broken.
pub const MKL_IS_MISSING: &str =
    "MKL (libmkl_rt.so) is missing; install it with `pip install mkl`, or set MKLROOT to its folder";
