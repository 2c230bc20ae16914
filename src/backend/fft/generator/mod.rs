//! FFT problems, the plans that can solve them, and a generator of FFT kernels in C, CUDA and OpenCL. Everything here
//! is plain data and pure functions; `worker` runs the results.
//!
//! An `FftProblem` says what to transform. [`Candidates`] lists the values worth trying for each tuning parameter, and
//! turns a choice of values into an `FftPlan`: a library, or a [`Design`] from which a `GeneratedProgram` is made.
//! [`Reference`] and [`Accuracy`] check the result.
//!
//! # The generated algorithm
//!
//! From the outside in:
//!
//! 1. **Row-column** (`sweep`). A transform in several dimensions is one *sweep* for each of them. A sweep does a 1-D
//!    transform of every *line* along its dimension, in every member of the batch.
//! 2. **Rader and Bluestein** (`convolution`). A length with a large prime factor becomes a convolution, which takes two
//!    transforms of another length. The steps below then apply to that length.
//! 3. **Four-step** (`lengths`). If the last dimension is too long for the cache or for local memory, its length is
//!    *split* as N = N1 × N2, and each line is viewed as a matrix. Transforms of length N1 are followed by a
//!    multiplication by twiddle factors, and then by transforms of length N2 that store their result transposed. Each
//!    of these two sub-transforms is called a *leg*. A dimension that isn't split has one leg.
//! 4. **Passes** (`cpu`, `gpu`). A leg is a mixed-radix, decimation-in-time FFT with one *pass* for each radix. A GPU
//!    orders its elements as Stockham does, and a CPU works in place. The twiddle factors come from a table (`roots`).
//! 5. **Butterflies** (`butterfly`). The DFT of one radix is straight-line code, which FFTW calls a codelet.
//!
//! On a CPU, a real transform of even length is a complex one of half the length with a pre- or post-processing step.
//! Other real transforms, and all with a convolution, are complex ones of the full length, which expand or drop the
//! redundant half of the spectrum as they load and store.
//!
//! The generated text goes into identity hashes, so any change to it makes stored results stale.

#[cfg(feature = "engine")]
mod accuracy;
mod butterfly;
mod candidates;
mod convolution;
mod cpu;
mod export;
mod factors;
mod gpu;
mod heuristics;
mod layout;
mod lengths;
mod plan;
mod problem;
mod program;
#[cfg(feature = "engine")]
mod reference;
mod roots;
mod sweep;

use serde::de::DeserializeOwned;

#[cfg(feature = "engine")]
pub use self::accuracy::Accuracy;
pub use self::candidates::{Candidates, FftTarget, PLAN_PARAMETERS};
pub use self::export::export_files;
#[cfg(feature = "engine")]
pub use self::layout::{Dimension, Layout};
use self::plan::Mapping;
pub use self::plan::{Design, Effort, FftLibrary, FftPlan};
pub use self::problem::FftProblem;
#[cfg(feature = "engine")]
pub use self::problem::{Direction, Precision};
pub use self::program::{GeneratedProgram, ProgramArray};
#[cfg(feature = "engine")]
pub use self::reference::Reference;
pub use self::roots::RootTable;
use crate::model::{Bindings, Error, Result, Value};

impl GeneratedProgram {
    /// Writes the source for a design. The name of each function or kernel starts with `name`.
    pub fn generate(problem: &FftProblem, design: &Design, name: &str) -> Self {
        match design.mapping {
            Mapping::Vectors(vectors) => cpu::generate(problem, design, vectors, name),
            Mapping::Threads(threads) => gpu::generate(problem, design, threads, name),
        }
    }
}

/// Reads the parameter `name`, if it is set. `expected` describes its valid values, for the error message.
fn parameter<T: DeserializeOwned>(values: &Bindings, name: &str, expected: &str) -> Result<Option<T>> {
    let read = |value| {
        serde_json::to_value(normalize(value))
            .and_then(serde_json::from_value)
            .map_err(|_| Error::input(format!("`{name}` is `{value}`, and must be {expected}")))
    };
    values.get(name).map(read).transpose()
}

/// Undoes what spreadsheets do to values: they write 10000 as 1e4, and a list as text.
fn normalize(value: &Value) -> Value {
    match value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => Value::Int(*number as i64),
        Value::List(items) => Value::List(items.iter().map(normalize).collect()),
        Value::Text(text) if text.starts_with('[') => serde_json::from_str(text).unwrap_or_else(|_| value.clone()),
        _ => value.clone(),
    }
}

/// The backend's parameter that `name` is probably a typo for. Other unknown names are the user's own parameters.
pub fn suggest_parameter(name: &str) -> Option<&'static str> {
    let known = || problem::NAMES.into_iter().chain(PLAN_PARAMETERS).chain(["min_wgs", "max_wgs"]);
    if known().any(|known| known == name) {
        return None;
    }
    known().find(|known| strsim::damerau_levenshtein(&name.to_lowercase(), known) <= 1)
}

/// A product that saturates, so that an absurd size is declined for lack of memory like any other that is too large.
fn product(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}
