//! What the MPI backend tells `runner-mpi`, as the `settings` of the worker protocol.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// Whether only a source and a target take part.
    pub fn is_pairwise(self) -> bool {
        matches!(self, Self::Pingpong | Self::Bandwidth | Self::Bibandwidth)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    #[default]
    Host,
    Device,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Message {
    /// The bytes alone.
    #[default]
    Raw,
    /// Serialised, with its buffers copied into the message.
    Inband,
    /// Serialised, with buffers from `threshold` bytes up sent apart, uncopied.
    Outband,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pool {
    #[default]
    Mpi,
    Processes,
    Threads,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ThreadLevel {
    #[default]
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// What `runner-mpi` needs before MPI starts. It is its one argument, in JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Startup {
    pub ranks: usize,
    pub thread_level: ThreadLevel,
}

/// One point.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    pub benchmark: Benchmark,
    pub bytes: usize,
    pub iterations: Option<u64>,
    pub warmup_iterations: Option<u64>,
    pub each_message: bool,
    pub window: usize,
    pub source: usize,
    pub target: usize,
    pub memory: Memory,
    pub staged: bool,
    pub cuda_aware: Option<bool>,
    pub message: Message,
    pub threshold: usize,
    pub pool: Pool,
    pub workers: usize,
    pub tasks: usize,
    pub chunk: usize,
    pub backoff: Duration,
}
