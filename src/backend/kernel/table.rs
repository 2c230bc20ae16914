//! The keys of `[backend.kernel]`.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::backend::device::protocol::{Role, Type};
use crate::backend::device::select::{DeviceId, DeviceKind};
use crate::config::document::{FilePath, OneOrMany, Word};
use crate::model::Value;

/// One to three extents, the fastest-varying first.
pub type Extents = OneOrMany<NonZeroU64>;

/// A C, CUDA or OpenCL kernel.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "KernelTable")]
pub struct Table {
    /// Where it runs. "auto", the default, goes by the source's ending and the machine.
    #[serde(default)]
    pub device: DeviceKind,
    /// Which device of that kind: its index in `runner doctor`, or part of its name.
    pub device_id: Option<DeviceId>,
    pub source: FilePath,
    /// Whether the source is a template. By default, whether it has markup.
    pub template: Option<bool>,
    /// Macros to define. By default, for a source that isn't a template, the parameters that it names.
    pub defines: Option<IndexMap<String, Word>>,
    /// Compiler flags, after the defaults.
    #[serde(default)]
    pub flags: Vec<Word>,
    /// The C compiler, in place of the site's.
    pub compiler: Option<OneOrMany<String>>,
    /// The kernel's name. It is given every argument, in order.
    pub name: Option<String>,
    /// Several kernels for each pass, or one with some of the arguments, in place of `name`.
    pub launch: Option<Vec<LaunchTable>>,
    /// The extent of the problem. Without it, a C function is called once and gets no block.
    pub size: Option<Extents>,
    /// The extent of one block.
    pub block: Option<Extents>,
    /// Bytes of dynamic shared memory for each block.
    pub shared_memory: Option<u64>,
    #[serde(default)]
    pub args: IndexMap<String, ArgTable>,
    /// Pairs of arrays that change places after each pass.
    #[serde(default)]
    pub swap: Vec<Vec<String>>,
    /// A kernel that computes the initial data.
    pub setup: Option<HelperTable>,
    /// A kernel that computes the right answer.
    pub reference: Option<HelperTable>,
    /// Passes after which the output is checked. 1 by default.
    pub verify_passes: Option<NonZeroU32>,
    /// The relative tolerance: 1e-5 for f32 and 1e-10 for f64 by default.
    pub rtol: Option<f64>,
    /// The absolute tolerance: 1e-6 for f32 and 1e-12 for f64 by default.
    pub atol: Option<f64>,
    /// Passes to time in each sample, each going on from the last. Without it, every pass starts from the initial data.
    pub passes: Option<NonZeroU32>,
    /// Untimed passes before them.
    #[serde(default)]
    pub warmup_passes: u32,
    /// Empties the device's cache before each pass.
    #[serde(default)]
    pub cold_cache: bool,
    /// Threads that run the blocks on a CPU. By default one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Whether to measure energy where NVML is present. On by default.
    pub energy: Option<bool>,
}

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
    /// By default the candidate's.
    pub source: Option<FilePath>,
    pub name: String,
    /// The names of its arguments. By default all of them, in order.
    pub args: Option<Vec<String>>,
    /// Without it, a C function is called once and gets no block.
    pub size: Option<Extents>,
    pub block: Option<Extents>,
    /// By default the candidate's if it shares its source, else none.
    pub flags: Option<Vec<Word>>,
}

/// A scalar, which has a `value`, or an array, which has a `shape` or a `file`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArgTable {
    /// "pass" is the index of the pass, as an `i32`.
    pub r#type: Option<Type>,
    pub value: Option<Value>,
    /// The array's extents, the slowest-varying first, as in NumPy.
    pub shape: Option<OneOrMany<NonZeroU64>>,
    /// A number, or "random".
    pub fill: Option<Value>,
    /// For "random". By default it follows from the argument's name.
    pub seed: Option<u64>,
    /// For "random": the least value and the bound above. [0, 1] for floats and [0, 100] for integers by default.
    pub range: Option<[f64; 2]>,
    /// A `.npy` file of initial data.
    pub file: Option<FilePath>,
    /// By default "inout" for an array with initial data, else "out".
    pub role: Option<Role>,
    /// The least value that an element may have afterwards.
    pub min: Option<f64>,
    /// The greatest.
    pub max: Option<f64>,
    /// The share by which the array's sum may change.
    pub conserve: Option<f64>,
    /// A `.npy` file of the right answer.
    pub expect: Option<FilePath>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
}
