//! What the kernel backend sends to its workers, as the `settings` of the worker protocol. The serialised form of these
//! types goes into identity hashes, so their field names and order must not change.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::device::protocol::{ElementType, KernelArgument, Routine};
use crate::model::Key;

/// How a kernel uses an array.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Role")]
pub enum ArrayRole {
    /// The kernel only reads it. A kernel that changes it is wrong.
    In,
    /// The kernel writes it. It starts filled with a marker value, so that unwritten elements are found, and is
    /// checked.
    Out,
    /// The kernel reads and writes it. It is checked, and restored before each sample.
    Inout,
    /// Working space for the kernel, which is never checked.
    Scratch,
}

/// An array that is passed to kernels.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ArraySpec {
    pub name: String,
    pub kind: ElementType,
    /// The components of complex numbers and vectors are its last dimension.
    pub shape: Vec<u64>,
    pub fill: Fill,
    pub role: ArrayRole,
    /// Whether each pair of elements is compared as one complex number.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_complex: bool,
}

impl ArraySpec {
    /// Whether it holds a result, which is checked.
    #[cfg(feature = "engine")]
    pub fn is_result(&self) -> bool {
        matches!(self.role, ArrayRole::Out | ArrayRole::Inout)
    }

    /// Its size. The product saturates, so that an absurd shape is declined like any other that is too large.
    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.kind.bytes() as u64, |product, extent| product.saturating_mul(*extent))
    }
}

/// The initial content of an array.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Fill {
    /// A marker value that shows which elements a kernel never wrote.
    Poison,
    /// The bits of one element.
    Constant(u64),
    /// The bytes of one complex number or vector.
    Pattern(Vec<u8>),
    /// Uniform random numbers.
    Random { seed: u64, range: [f64; 2] },
    /// A `.npy` file.
    File(PathBuf),
}

/// The checks that an array must pass after the kernel has run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ArrayChecks {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The most that the sum of the elements may change, relative to the sum of their initial magnitudes.
    pub conserve: Option<f64>,
    /// A `.npy` file with the expected content. It takes precedence over the reference kernel.
    pub expect: Option<PathBuf>,
    /// An element matches the expected `x` if it is within `atol + rtol * |x|` of it.
    pub rtol: f64,
    pub atol: f64,
}

/// How often a point's energy is measured. Measuring it takes far longer than a sample.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum EnergyMetering {
    Never,
    /// In the first sample after warm-up, provided that passes can run back to back.
    Once,
    /// In every sample.
    Always,
}

/// Everything that a worker needs to verify and time one point.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelTask {
    pub arrays: Vec<ArraySpec>,
    /// The checks for each array, in the same order.
    #[serde(rename = "demands")]
    pub checks: Vec<ArrayChecks>,
    /// The values of the symbols that the routines name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<KernelArgument>,
    /// Computes the initial data.
    pub setup: Option<Routine>,
    /// Computes the expected result.
    pub reference: Option<Routine>,
    /// The routine that is verified and timed.
    pub candidate: Routine,
    pub verify_passes: u32,
    pub warmup_passes: u32,
    /// Timed passes in a sample, each continuing from the last. With `None`, their number is calibrated and each starts
    /// from the initial data.
    pub passes: Option<u32>,
    pub cold_cache: bool,
    pub metering: EnergyMetering,
}

impl KernelTask {
    /// Identifies the initial data, so that points with equal keys can share it.
    pub fn data_key(&self) -> Key {
        self.with_symbols(Key::of(&(&self.arrays, self.setup.as_ref().map(Routine::key))))
    }

    /// Extends a key by the symbols' values, if there are any.
    pub fn with_symbols(&self, key: Key) -> Key {
        if self.symbols.is_empty() { key } else { Key::of(&(key, &self.symbols)) }
    }

    /// Whether the candidate swaps an array with another after each pass.
    #[cfg(feature = "engine")]
    pub fn is_swapped(&self, array: usize) -> bool {
        self.candidate.swaps.iter().any(|pair| pair.contains(&array))
    }

    pub fn routines(&self) -> impl Iterator<Item = &Routine> {
        self.setup.iter().chain(&self.reference).chain([&self.candidate])
    }
}
