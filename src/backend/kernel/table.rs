//! The keys of `[backend.kernel]`.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::protocol::ArrayRole;
use crate::backend::device::protocol::DataType;
use crate::backend::device::select::{DeviceId, DeviceKind};
use crate::config::document::{FilePath, OneOrMany, Word};
use crate::model::Value;

/// One to three extents, the fastest-varying first.
pub type Extents = OneOrMany<NonZeroU64>;

/// A C, CUDA or OpenCL kernel.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelTable {
    /// The kind of device to run on. The default, "auto", goes by the source's extension and the machine's devices.
    #[serde(default)]
    pub device: DeviceKind,
    /// Which device of that kind: its index in `runner doctor`, or part of its name.
    pub device_id: Option<DeviceId>,
    /// The kernel's source file.
    pub source: FilePath,
    /// Whether the source is a template. By default it is one if it contains template markup.
    pub template: Option<bool>,
    /// Macros to define. By default a source that isn't a template gets one for each parameter that it mentions,
    /// and those that Kernel Tuner defines.
    pub defines: Option<IndexMap<String, Word>>,
    /// Compiler flags, which are added after the default ones.
    #[serde(default)]
    pub flags: Vec<Word>,
    /// The C compiler to use instead of the site's.
    pub compiler: Option<OneOrMany<String>>,
    /// The kernel's name. It is given every argument, in order.
    pub name: Option<String>,
    /// The kernels to launch in each pass. Use it instead of `name` for several kernels, or for one that takes only
    /// some of the arguments.
    pub launch: Option<Vec<LaunchTable>>,
    /// The extent of the problem. Without it, a C function is called once and gets no block.
    pub size: Option<Extents>,
    /// The extent of one block.
    pub block: Option<Extents>,
    /// Bytes of dynamic shared memory for each block.
    pub shared_memory: Option<u64>,
    /// The kernel's arguments, by name and in order.
    #[serde(default)]
    pub args: IndexMap<String, ArgTable>,
    /// The values of the source's `__constant__` variables, by name, in CUDA and HIP. Each is like an argument.
    #[serde(default)]
    pub symbols: IndexMap<String, ArgTable>,
    /// Pairs of arrays that change places after each pass.
    #[serde(default)]
    pub swap: Vec<Vec<String>>,
    /// A kernel that computes the initial data.
    pub setup: Option<HelperTable>,
    /// A kernel that computes the right answer.
    pub reference: Option<HelperTable>,
    /// How many passes to run before the output is checked. The default is 1.
    pub verify_passes: Option<NonZeroU32>,
    /// The relative tolerance: 2e-3 for f16, 1.6e-2 for bf16, 1e-5 for f32 and 1e-10 for f64 by default.
    pub rtol: Option<f64>,
    /// The absolute tolerance: 1e-5 for f16 and bf16, 1e-6 for f32 and 1e-12 for f64 by default.
    pub atol: Option<f64>,
    /// How many passes to time in each sample. Each continues from the result of the last. Without this key, every pass
    /// starts from the initial data.
    pub passes: Option<NonZeroU32>,
    /// How many untimed passes to run before the timed ones.
    #[serde(default)]
    pub warmup_passes: u32,
    /// Empties the device's cache before each pass.
    #[serde(default)]
    pub cold_cache: bool,
    /// How many threads run the blocks on a CPU. The default is one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Whether to measure energy if NVML is available. It is on by default.
    pub energy: Option<bool>,
}

/// One kernel of a pass. It takes `size`, `block` and `shared_memory` from the backend's table unless it has its own.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LaunchTable {
    pub name: String,
    /// The names of its arguments. By default all of them, in order.
    pub args: Option<Vec<String>>,
    pub size: Option<Extents>,
    pub block: Option<Extents>,
    pub shared_memory: Option<u64>,
}

/// A set-up or reference kernel. A `.c` source runs on the CPU, and any other on the device.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HelperTable {
    /// The source file. The default is that of the measured kernel.
    pub source: Option<FilePath>,
    pub name: String,
    /// The names of its arguments. By default all of them, in order.
    pub args: Option<Vec<String>>,
    /// The extent of the problem. Without it, a C function is called once and gets no block.
    pub size: Option<Extents>,
    pub block: Option<Extents>,
    /// Compiler flags. The default is the measured kernel's, without fast math, if they share a source file.
    pub flags: Option<Vec<Word>>,
}

/// A scalar, which has a `value`, or an array, which has a `shape` or a `file`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArgTable {
    /// The type of the scalar or of the array's elements, such as "f32", the complex "c64" or the vector "f32x4". An
    /// argument of type "pass" gets the index of the pass, as an `i32`.
    pub r#type: Option<DataType>,
    /// The scalar's value. That of a complex number or a vector may be a list of its components.
    pub value: Option<Value>,
    /// The array's extents, the slowest-varying first, as in NumPy.
    pub shape: Option<OneOrMany<NonZeroU64>>,
    /// The initial value of every element: a number, a list of its components, or "random".
    pub fill: Option<Value>,
    /// The seed for `fill = "random"`. By default it is derived from the argument's name.
    pub seed: Option<u64>,
    /// The range for `fill = "random"`, excluding its upper end. The default is [0, 1] for floats and [0, 100] for
    /// integers.
    pub range: Option<[f64; 2]>,
    /// A `.npy` file of initial data.
    pub file: Option<FilePath>,
    /// How the kernel uses the array. The default is "inout" for an array with initial data, and otherwise "out".
    pub role: Option<ArrayRole>,
    /// The smallest value that an element may have after the kernel has run.
    pub min: Option<f64>,
    /// The largest value that an element may have after the kernel has run.
    pub max: Option<f64>,
    /// The largest relative change that is allowed in the array's sum.
    pub conserve: Option<f64>,
    /// A `.npy` file of the expected result.
    pub expect: Option<FilePath>,
    /// The relative tolerance for this array.
    pub rtol: Option<f64>,
    /// The absolute tolerance for this array.
    pub atol: Option<f64>,
}
