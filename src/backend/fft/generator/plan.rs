//! One way of solving a problem: a library, or a design for the generator.
//!
//! The `Debug` text of a plan, with the names of its types and fields, is hashed to tell plans apart.

use serde::{Deserialize, Serialize};

use super::convolution::Convolution;
use super::factors::MAX_RADIX;
use super::product;

/// A value of the parameter `library`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FftLibrary {
    Generated,
    Rustfft,
    Fftw,
    Mkl,
    Cufft,
    Hipfft,
}

impl FftLibrary {
    pub fn name(self) -> &'static str {
        ["generated", "rustfft", "fftw", "mkl", "cufft", "hipfft"][self as usize]
    }

    /// Its name in messages.
    #[cfg(feature = "engine")]
    pub fn title(self) -> &'static str {
        ["generated kernels", "RustFFT", "FFTW", "MKL", "cuFFT", "hipFFT"][self as usize]
    }
}

/// How thoroughly FFTW's planner searches. These are its flags from `FFTW_ESTIMATE` to `FFTW_EXHAUSTIVE`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Estimate,
    Measure,
    Patient,
    Exhaustive,
}

#[derive(Debug, Clone)]
pub enum FftPlan {
    Generated(Design),
    Rustfft,
    Fftw(Effort),
    Mkl,
    Cufft,
    Hipfft,
}

/// The choices that determine a generated program: how each length is factored, and how the work maps to hardware.
#[derive(Debug, Clone)]
pub struct Design {
    /// For each dimension, its one leg, or the two that it is split into. A CPU splits only the last dimension.
    pub legs: Vec<Vec<Leg>>,
    /// For each dimension, the convolution that computes it, if any. Its legs then factor the convolution's length.
    pub convolutions: Vec<Option<Convolution>>,
    pub mapping: Mapping,
}

/// A sub-transform that is short enough to stay in cache or local memory. It has one pass for each radix.
#[derive(Debug, Clone)]
pub struct Leg {
    pub length: u64,
    pub radices: Vec<u64>,
}

/// How a design uses the hardware's parallelism.
#[derive(Debug, Clone, Copy)]
pub enum Mapping {
    Vectors(Vectors),
    Threads(Threads),
}

/// The mapping for a CPU. Each of a SIMD vector's `width` lanes transforms a different line.
#[derive(Debug, Clone, Copy)]
pub struct Vectors {
    pub width: u64,
    pub traffic: Traffic,
    /// How many threads share the work. It is at least 1.
    pub threads: u64,
}

/// How a CPU kernel accesses memory.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Traffic {
    /// Ordinary loads and stores.
    Plain,
    /// It prefetches the next lines of the input and the output while it computes.
    Prefetch,
    /// It prefetches the input, and writes the output with non-temporal stores.
    Stream,
}

/// The mapping for a GPU. `threads` threads cooperate on each line, and a block handles `transforms` lines.
#[derive(Debug, Clone, Copy)]
pub struct Threads {
    /// Whether the source is for CUDA or HIP, and not for OpenCL.
    pub is_cuda: bool,
    pub threads: u64,
    pub transforms: u64,
    pub layout: LocalLayout,
}

/// How a GPU block stores its lines in local (shared) memory between passes.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LocalLayout {
    /// Each real part is followed by its imaginary part.
    Interleaved,
    /// All real parts are followed by all imaginary parts.
    Planar,
    /// The real parts are exchanged first and the imaginary parts afterwards, which needs half the memory.
    Halved,
}

impl Leg {
    /// How many of the first `radices` multiply to `length`.
    pub fn radix_count(length: u64, radices: &[u64]) -> Option<usize> {
        (0..=radices.len()).find(|count| product(radices[..*count].iter().copied()) == length)
    }

    /// The radix and the span of each pass. The span is the product of the earlier radices, which is the length of the
    /// transforms that the pass combines.
    pub fn passes(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        self.radices.iter().scan(1, |span, radix| Some((*radix, std::mem::replace(span, *span * radix))))
    }
}

/// Divides one list of radices among the legs in order. Each leg takes radices until they multiply to its length.
pub fn assign_radices(lengths: &[Vec<u64>], radices: &[u64]) -> Result<Vec<Vec<Leg>>, String> {
    if let Some(radix) = radices.iter().find(|radix| !(2..=MAX_RADIX).contains(*radix)) {
        return Err(format!("a radix is from 2 to {MAX_RADIX}, not {radix}"));
    }
    let mut rest = radices;
    let mut leg = |length: &u64| {
        let count = Leg::radix_count(*length, rest)?;
        let taken = rest.split_off(..count)?;
        // A leg of length 1 still has to copy its element, which a pass of radix 1 does.
        Some(Leg { length: *length, radices: if taken.is_empty() { vec![1] } else { taken.into() } })
    };
    let legs: Option<Vec<Vec<Leg>>> = lengths.iter().map(|legs| legs.iter().map(&mut leg).collect()).collect();
    legs.filter(|_| rest.is_empty()).ok_or_else(|| {
        let wanted: Vec<String> = lengths.iter().flatten().map(u64::to_string).collect();
        format!("the radices don't multiply to {}", wanted.join(", then "))
    })
}
