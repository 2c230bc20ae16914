//! Plain descriptions of devices and of the kernels that run on them, which runner sends to its workers.
//!
//! A [`Routine`] is a source with the launches that make up one pass, and [`DeviceInfo`] describes a device. The
//! serialised form of these types goes into identity hashes, so their field names and order must not change.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Key, Value};

/// The programming interface through which a device is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Cpu,
    Cuda,
    Opencl,
}

impl Api {
    pub fn name(self) -> &'static str {
        ["cpu", "cuda", "opencl"][self as usize]
    }
}

/// A device's identity and limits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub api: Api,
    /// Its index among the devices of its API.
    pub index: usize,
    pub name: String,
    /// The CPU's architecture, a CUDA architecture such as `sm_90`, or the name of an OpenCL platform.
    pub arch: String,
    /// The versions of its driver and compiler.
    pub software: String,
    pub is_gpu: bool,
    /// The number of cores, multiprocessors or compute units.
    pub units: u64,
    /// Bytes of memory.
    pub memory: u64,
    /// The most threads in a block.
    pub max_threads: u64,
    /// The most threads along each dimension of a block.
    pub max_block: [u64; 3],
    /// The most bytes of shared memory for a block.
    pub shared_memory: u64,
    /// The most blocks along each dimension.
    pub max_grid: [u64; 3],
    /// Bytes in the last level of cache.
    pub cache: u64,
    /// Why the device can't be used, with a remedy. It is `None` for a usable device.
    #[serde(rename = "problem")]
    pub unusable_reason: Option<String>,
}

/// The devices of one API, or a message that says why there are none and what to install.
pub type DeviceProbe = Result<Vec<DeviceInfo>, String>;

/// The type of a scalar argument, or of an array's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Type")]
pub enum ElementType {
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

impl ElementType {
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

    /// Converts a number to this type and returns its bits, or `None` if it doesn't fit.
    pub fn encode(self, value: &Value) -> Option<u64> {
        let integer = match (self, value) {
            (Self::F32, _) => {
                let number = value.as_f64()? as f32;
                return number.is_finite().then_some(number.to_bits().into());
            }
            (Self::F64, _) => return value.as_f64().map(f64::to_bits),
            (_, Value::Int(integer)) => i128::from(*integer),
            (_, Value::Bool(flag)) => i128::from(*flag),
            (_, Value::Float(number)) if number.fract() == 0.0 => *number as i128,
            _ => return None,
        };
        let span = 1_i128 << (8 * self.bytes());
        (if self.is_unsigned() { 0..span } else { -span / 2..span / 2 }).contains(&integer).then_some(integer as u64)
    }
}

/// A source that is ready to compile: its headers are inlined and its macros are defined.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CompileUnit {
    pub api: Api,
    pub source: String,
    pub flags: Vec<String>,
    /// The path of the compiled file in the cache.
    pub artifact: PathBuf,
}

/// A source, and the launches of its kernels that make up one pass.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Routine {
    pub unit: CompileUnit,
    pub launches: Vec<KernelLaunch>,
    /// Pairs of arrays, by index, that exchange buffers after each pass.
    pub swaps: Vec<[usize; 2]>,
}

impl Routine {
    /// Hashes everything but the artifact's path, so that the key doesn't depend on where the cache is.
    pub fn key(&self) -> Key {
        let CompileUnit { api, source, flags, .. } = &self.unit;
        Key::of(&(api, Key::of_bytes(source.as_bytes()), flags, &self.launches, &self.swaps))
    }
}

/// How to call one kernel.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelLaunch {
    pub name: String,
    pub args: Vec<KernelArgument>,
    /// It is `None` for a plain C function, which is called once.
    pub geometry: Option<Geometry>,
    /// Dynamic shared memory, in bytes.
    pub shared_memory: u64,
}

/// The index space of a launch, and the blocks that it is divided into, along x, y and z.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Geometry {
    pub size: [u64; 3],
    pub block: [u64; 3],
}

impl Geometry {
    /// One block of one thread.
    #[cfg(feature = "engine")]
    pub const SINGLE: Self = Self { size: [1; 3], block: [1; 3] };

    /// The number of blocks along each dimension.
    pub fn grid(&self) -> [u64; 3] {
        std::array::from_fn(|axis| self.size[axis].div_ceil(self.block[axis]))
    }

    /// The number of threads in a block.
    pub fn threads(&self) -> u64 {
        self.block.iter().fold(1, |product, extent| product.saturating_mul(*extent))
    }
}

/// One argument of a kernel.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelArgument {
    pub name: String,
    pub kind: ElementType,
    pub binding: ArgumentValue,
}

/// What is passed for an argument.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ArgumentValue {
    /// The array with this index.
    Array(usize),
    /// A scalar, as [`ElementType::encode`] returns it.
    Bits(u64),
    /// The index of the current pass.
    Pass,
}

impl KernelArgument {
    pub fn is_array(&self) -> bool {
        matches!(self.binding, ArgumentValue::Array(_))
    }

    /// Returns text such as `an array of f32`. It is shown in messages, and is part of a compiled file's cache key.
    pub fn describe(&self) -> String {
        let kind = if self.kind == ElementType::Pass { ElementType::I32 } else { self.kind }.name();
        if self.is_array() { format!("an array of {kind}") } else { format!("a scalar {kind}") }
    }
}
