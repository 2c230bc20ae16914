//! Plain descriptions of devices and of the kernels that run on them, which runner sends to its workers.
//!
//! A [`Routine`] is a source with the launches that make up one pass, and [`DeviceInfo`] describes a device. The
//! serialised form of these types goes into identity hashes, so their field names and order must not change.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use super::types::{DataType, ElementType, Packing};
use crate::model::Key;

/// The programming interface through which a device is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Cpu,
    Cuda,
    Opencl,
    Hip,
}

impl Api {
    pub fn name(self) -> &'static str {
        ["cpu", "cuda", "opencl", "hip"][self as usize]
    }

    /// Its name in messages.
    #[cfg(feature = "engine")]
    pub fn title(self) -> &'static str {
        ["CPU", "CUDA", "OpenCL", "HIP"][self as usize]
    }

    /// Whether kernels are written in CUDA's dialect of C++, which HIP shares.
    pub fn has_cuda_syntax(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip)
    }
}

/// A device's identity and limits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub api: Api,
    /// Its index among the devices of its API.
    pub index: usize,
    pub name: String,
    /// The CPU's architecture, a GPU's such as `sm_90` or `gfx90a`, or the name of an OpenCL platform.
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
    /// The threads in a warp or wavefront, on CUDA and HIP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warp_size: Option<u64>,
}

/// The devices of one API, or a message that says why there are none and what to install.
pub type DeviceProbe = Result<Vec<DeviceInfo>, String>;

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
    /// The C++ names of the `__constant__` and `__device__` variables that are written after it is loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<String>,
}

impl Routine {
    /// Hashes everything but the artifact's path, so that the key doesn't depend on where the cache is.
    pub fn key(&self) -> Key {
        let CompileUnit { api, source, flags, .. } = &self.unit;
        let key = Key::of(&(api, Key::of_bytes(source.as_bytes()), flags, &self.launches, &self.swaps));
        if self.symbols.is_empty() { key } else { Key::of(&(key, &self.symbols)) }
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packing: Option<Packing>,
}

/// What is passed for an argument.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ArgumentValue {
    /// The array with this index.
    Array(usize),
    /// A scalar, as [`ElementType::encode`] returns it.
    Bits(u64),
    /// A complex number or a vector, as it lies in memory.
    Bytes(Vec<u8>),
    /// The index of the current pass.
    Pass,
}

impl KernelArgument {
    pub fn is_array(&self) -> bool {
        matches!(self.binding, ArgumentValue::Array(_))
    }

    pub fn data_type(&self) -> DataType {
        DataType {
            kind: if self.kind == ElementType::Pass { ElementType::I32 } else { self.kind },
            packing: self.packing,
        }
    }

    /// Returns text such as `an array of f32`. It is shown in messages, and is part of a compiled file's cache key.
    pub fn describe(&self) -> String {
        let kind = self.data_type();
        if self.is_array() { format!("an array of {kind}") } else { format!("a scalar {kind}") }
    }
}
