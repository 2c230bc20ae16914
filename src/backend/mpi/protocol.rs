//! What the MPI backend sends to `runner-mpi`. The serialised form of these types goes into identity hashes, so their
//! field names and order must not change.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::backend::launcher::placement::ExpectedPlacement;
#[cfg(feature = "mpi")]
pub use crate::backend::launcher::placement::Placement;

/// The communication pattern that is timed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Benchmark {
    Hello,
    Ring,
    Pingpong,
    Bandwidth,
    Bibandwidth,
    Allreduce,
    Bcast,
    Alltoall,
    Barrier,
    Tasks,
}

impl Benchmark {
    /// Whether only two ranks take part: the source and the target.
    pub fn is_pairwise(self) -> bool {
        matches!(self, Self::Pingpong | Self::Bandwidth | Self::Bibandwidth)
    }
}

/// Where a message's buffer is: in host memory, or on a GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Memory")]
pub enum MemoryKind {
    #[default]
    Host,
    Device,
}

/// The API through which messages are put into a GPU's memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GpuChoice {
    /// CUDA if the rank's node has a GPU for it, and otherwise HIP.
    #[default]
    Auto,
    Cuda,
    Hip,
}

impl GpuChoice {
    fn is_auto(&self) -> bool {
        *self == Self::Auto
    }
}

/// How payloads are put into messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Message")]
pub enum MessageFormat {
    /// Each payload is sent as it is.
    #[default]
    Raw,
    /// The payloads are copied into one serialised message.
    Inband,
    /// Like "inband", but a payload of at least `threshold` bytes is sent separately, without being copied.
    Outband,
}

/// What the workers of the `tasks` benchmark are: MPI ranks, local processes or threads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Pool")]
pub enum PoolKind {
    #[default]
    Mpi,
    Processes,
    Threads,
}

/// The level of thread support that is requested from `MPI_Init_thread`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ThreadLevel {
    #[default]
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// What `runner-mpi` must know before it initialises MPI. It is passed as the program's only argument, in JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StartupOptions {
    pub ranks: usize,
    pub thread_level: ThreadLevel,
    /// It depends on the machine, so it is left out of the identity and filled in for the launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<ExpectedPlacement>,
}

/// One point's settings, which are the `settings` of the worker protocol. Each field is the key of the same name in
/// `[backend.mpi]`, with its default filled in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BenchmarkSpec {
    pub benchmark: Benchmark,
    pub bytes: usize,
    pub iterations: Option<u64>,
    pub warmup_iterations: Option<u64>,
    pub each_message: bool,
    pub window: usize,
    pub source: usize,
    pub target: usize,
    pub memory: MemoryKind,
    pub staged: bool,
    pub cuda_aware: Option<bool>,
    pub message: MessageFormat,
    pub threshold: usize,
    pub pool: PoolKind,
    pub workers: usize,
    pub tasks: usize,
    pub chunk: usize,
    pub backoff: Duration,
    #[serde(default, skip_serializing_if = "GpuChoice::is_auto")]
    pub device: GpuChoice,
}
