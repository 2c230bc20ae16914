//! What the kernel backend tells its workers, as the `settings` of the worker protocol.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Key, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Cpu,
    Cuda,
    Opencl,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Opencl => "opencl",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub api: Api,
    /// Its place among the devices of its API.
    pub index: usize,
    pub name: String,
    /// `sm_90`, or an OpenCL platform's name.
    pub arch: String,
    /// The versions of its driver and compiler.
    pub software: String,
    pub is_gpu: bool,
    /// Cores, multiprocessors or compute units.
    pub units: u64,
    pub memory: u64,
    /// The limits on one block: its threads, its extent, and its shared memory.
    pub max_threads: u64,
    pub max_block: [u64; 3],
    pub shared_memory: u64,
    /// Blocks along each dimension.
    pub max_grid: [u64; 3],
    /// Bytes in the last level of cache.
    pub cache: u64,
    /// Why it can't be used, and how to mend that.
    pub problem: Option<String>,
}

/// The devices of one API, or why there are none and how to get some.
pub type Probe = Result<Vec<DeviceInfo>, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    /// The index of the pass, as an `i32`.
    Pass,
}

impl Type {
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 | Self::Pass => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A number as the little-endian bits of this type, if it fits.
    pub fn encode(self, value: &Value) -> Option<u64> {
        let whole = match (self, value) {
            (Self::F32, _) => {
                return value
                    .as_f64()
                    .map(|number| number as f32)
                    .filter(|number| number.is_finite())
                    .map(|number| number.to_bits().into());
            }
            (Self::F64, _) => return value.as_f64().map(f64::to_bits),
            (_, Value::Int(whole)) => i128::from(*whole),
            (_, Value::Bool(flag)) => i128::from(*flag),
            (_, Value::Float(number)) if number.fract() == 0.0 => *number as i128,
            _ => return None,
        };
        let span = 1_i128 << (8 * self.bytes());
        (if self.is_unsigned() { 0..span } else { -span / 2..span / 2 }).contains(&whole).then_some(whole as u64)
    }
}

/// A source that is ready for its compiler, with its headers and macros written in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unit {
    pub api: Api,
    pub source: String,
    pub flags: Vec<String>,
    /// The compiled file, in the cache.
    pub artifact: PathBuf,
}

/// The kernels of one pass.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Routine {
    pub unit: Unit,
    pub launches: Vec<Launch>,
    /// Pairs of arrays that change places after each pass.
    pub swaps: Vec<[usize; 2]>,
}

impl Routine {
    /// Its identity, wherever the cache is.
    pub fn key(&self) -> Key {
        Key::of(&(
            self.unit.api,
            Key::of_bytes(self.unit.source.as_bytes()),
            &self.unit.flags,
            &self.launches,
            &self.swaps,
        ))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub args: Vec<Argument>,
    /// Absent for a plain C function, which is called once.
    pub geometry: Option<Geometry>,
    /// Dynamic shared memory, in bytes.
    pub shared_memory: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Geometry {
    pub size: [u64; 3],
    pub block: [u64; 3],
}

impl Geometry {
    /// Blocks along each dimension.
    pub fn grid(&self) -> [u64; 3] {
        std::array::from_fn(|axis| self.size[axis].div_ceil(self.block[axis]))
    }

    pub fn threads(&self) -> u64 {
        self.block.iter().fold(1, |product, extent| product.saturating_mul(*extent))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    pub kind: Type,
    pub binding: Binding,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    Array(usize),
    Bits(u64),
    Pass,
}

impl Argument {
    pub fn is_array(&self) -> bool {
        matches!(self.binding, Binding::Array(_))
    }

    /// `an array of f32`, for messages.
    pub fn describe(&self) -> String {
        let kind = if self.kind == Type::Pass { Type::I32 } else { self.kind }.name();
        if self.is_array() { format!("an array of {kind}") } else { format!("a scalar {kind}") }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Only read. It must come out as it went in.
    In,
    /// Poisoned before verifying, and checked after.
    Out,
    /// Restored before each sample, and checked.
    Inout,
    /// Poisoned before verifying, and never checked.
    Scratch,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Array {
    pub name: String,
    pub kind: Type,
    pub shape: Vec<u64>,
    pub fill: Fill,
    pub role: Role,
}

impl Array {
    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.kind.bytes() as u64, |product, extent| product.saturating_mul(*extent))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Fill {
    Poison,
    Constant(u64),
    Random { seed: u64, range: [f64; 2] },
    File(PathBuf),
}

/// What an array must look like afterwards.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Demands {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub conserve: Option<f64>,
    pub expect: Option<PathBuf>,
    pub rtol: f64,
    pub atol: f64,
}

/// When energy is measured, which takes far longer than a sample.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Metering {
    Never,
    Once,
    Always,
}

/// All that a worker needs to verify and time one point.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub arrays: Vec<Array>,
    /// One for each array.
    pub demands: Vec<Demands>,
    pub setup: Option<Routine>,
    pub reference: Option<Routine>,
    pub candidate: Routine,
    pub verify_passes: u32,
    pub warmup_passes: u32,
    /// Absent where each pass starts from the initial data, and their number is calibrated.
    pub passes: Option<u32>,
    pub cold_cache: bool,
    pub metering: Metering,
}

impl Task {
    /// Tells the data that points start from.
    pub fn data_key(&self) -> Key {
        Key::of(&(&self.arrays, self.setup.as_ref().map(Routine::key)))
    }

    pub fn routines(&self) -> impl Iterator<Item = &Routine> {
        self.setup.iter().chain(&self.reference).chain([&self.candidate])
    }
}
