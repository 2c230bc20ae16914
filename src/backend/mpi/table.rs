//! The keys of `[backend.mpi]`, their defaults, and the rules for combining them.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::protocol::{
    Benchmark, BenchmarkSpec, GpuChoice, MemoryKind, MessageFormat, PoolKind, StartupOptions, ThreadLevel,
};
use crate::backend::launcher::CoreBinding;
use crate::config::document::{Bytes, Word};
use crate::config::experiment::Case;
use crate::model::{Error, Key, Result};

const MAX_MESSAGE_BYTES: u64 = 4 << 30;
/// The limit on `window`, `workers`, `tasks` and `chunk`.
const MAX_COUNT: usize = 1 << 20;

/// A built-in MPI benchmark.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MpiTable {
    benchmark: Benchmark,
    /// The number of ranks. The default is 2, or for `tasks` as many as the pool needs.
    ranks: Option<NonZeroUsize>,
    /// The size of a message or a task's payload, up to 4 GiB. The default is 8 bytes.
    bytes: Option<Bytes>,
    /// How many iterations to time in each sample. By default the number is calibrated.
    iterations: Option<NonZeroU64>,
    /// How many untimed iterations to run before them. The default is as many as are timed, up to 10, or a tenth of
    /// them if that is more.
    warmup_iterations: Option<u64>,
    /// Times each iteration separately, and reports percentiles and jitter.
    #[serde(default)]
    each_message: bool,
    /// How many messages are in flight at once, for `bandwidth` and `bibandwidth`. The default is 64.
    window: Option<NonZeroUsize>,
    /// The rank that sends first, or the root of `bcast`. The default is 0.
    #[serde(default)]
    source: usize,
    /// The rank that `source` exchanges messages with. The default is the next rank.
    target: Option<usize>,
    /// Whether messages are in the host's memory or a GPU's.
    #[serde(default)]
    memory: MemoryKind,
    /// The kind of GPU for `memory = "device"`.
    #[serde(default)]
    device: GpuChoice,
    /// Copies each message through a separate communication buffer.
    #[serde(default)]
    staged: bool,
    /// Whether MPI can be given device pointers, on CUDA or HIP. By default the MPI library is asked.
    cuda_aware: Option<bool>,
    /// How messages are serialised, for `pingpong` and `tasks`.
    #[serde(default)]
    message: MessageFormat,
    /// The smallest buffer that "outband" sends as a separate message. The default is 32 KiB.
    threshold: Option<Bytes>,
    /// The level of thread support to ask MPI for.
    #[serde(default)]
    thread_level: ThreadLevel,
    /// Whether the workers of `tasks` are ranks, processes or threads.
    #[serde(default)]
    pool: PoolKind,
    /// The number of workers for `tasks`. The default is 1, or all the other ranks if `ranks` is given.
    workers: Option<NonZeroUsize>,
    /// The number of tasks for each worker. The default is 50.
    tasks: Option<NonZeroUsize>,
    /// How many tasks are sent at a time. The default is 1.
    chunk: Option<NonZeroUsize>,
    /// The longest sleep between polls for a message, in seconds. With 0, the default, a waiting process only yields.
    #[serde(default)]
    backoff: f64,
    /// Further arguments for the launcher, such as a host file.
    #[serde(default)]
    pub launcher_args: Vec<Word>,
}

impl MpiTable {
    /// Applies the defaults and checks the settings. Returns what `runner-mpi` is started with, and what it is sent.
    pub fn resolve(&self, case: &Case) -> Result<(StartupOptions, BenchmarkSpec)> {
        let error = |message: &str, help: &str| case.label_error(Error::input(message).help(help));
        let reject = |key: &str, message: &str, help: &str| Err(case.error_at(key, error(message, help)));
        let count = |setting: Option<NonZeroUsize>, default: usize| setting.map_or(default, usize::from);
        let (is_tasks, pool_is_ranks) = (self.benchmark == Benchmark::Tasks, self.pool == PoolKind::Mpi);
        let other_ranks = self.ranks.filter(|_| pool_is_ranks).map_or(0, |ranks| ranks.get() - 1);
        let workers = count(self.workers, other_ranks.max(1));
        let default_ranks = if is_tasks { workers + 1 } else { 2 };
        let ranks = if self.has_local_pool() { 1 } else { count(self.ranks, default_ranks) };
        let bytes = self.bytes.map_or(8, |bytes| bytes.0);
        let target = self.target.unwrap_or(self.source.saturating_add(1) % ranks);
        for (key, rank) in [("source", self.source), ("target", target)] {
            if rank >= ranks {
                return reject(key, &format!("there is no rank {rank} among {ranks}"), "ranks are numbered from 0");
            }
        }
        if bytes > MAX_MESSAGE_BYTES {
            return reject("bytes", &format!("{bytes} bytes is past the limit of 4 GiB"), "use a smaller size");
        }
        if self.message != MessageFormat::Raw && !is_tasks && self.benchmark != Benchmark::Pingpong {
            return reject("message", "only `pingpong` and `tasks` serialise", "remove `message`");
        }
        if (self.message != MessageFormat::Raw || is_tasks) && (self.memory == MemoryKind::Device || self.staged) {
            let message = "serialised messages and tasks live in host memory, unstaged";
            return reject("memory", message, "remove `memory` and `staged`");
        }
        let Ok(backoff) = Duration::try_from_secs_f64(self.backoff) else {
            return reject("backoff", "`backoff` is in seconds, 0 or more", "write one like 0.001");
        };
        let (window, tasks, chunk) = (count(self.window, 64), count(self.tasks, 50), count(self.chunk, 1));
        for (key, value) in [("window", window), ("workers", workers), ("tasks", tasks), ("chunk", chunk)] {
            if value > MAX_COUNT {
                return reject(key, &format!("`{key}` is limited to {MAX_COUNT}"), "use a smaller number");
            }
        }
        let spec = BenchmarkSpec {
            benchmark: self.benchmark,
            bytes: bytes as usize,
            iterations: self.iterations.map(u64::from),
            warmup_iterations: self.warmup_iterations,
            each_message: self.each_message,
            window,
            source: self.source,
            target,
            memory: self.memory,
            staged: self.staged,
            cuda_aware: self.cuda_aware,
            message: self.message,
            threshold: self.threshold.map_or(32 << 10, |bytes| bytes.0 as usize),
            pool: self.pool,
            workers,
            tasks,
            chunk,
            backoff,
            device: self.device,
        };
        Ok((StartupOptions { ranks, thread_level: self.thread_level, placement: None }, spec))
    }

    /// Whether a single rank starts the workers of `tasks` as its own threads or processes.
    fn has_local_pool(&self) -> bool {
        self.benchmark == Benchmark::Tasks && self.pool != PoolKind::Mpi
    }

    /// A rank with a local pool is left unbound. Otherwise all its workers would inherit its one core.
    pub fn binding(&self) -> CoreBinding {
        if self.has_local_pool() { CoreBinding::Unbound } else { CoreBinding::LauncherDefault }
    }

    /// Identifies the MPI job that a point needs. Points with the same context share one.
    pub fn context(&self, case: &Case, startup: &StartupOptions) -> Key {
        Key::of(&(startup, self.has_local_pool(), &self.launcher_args, case.nodes))
    }
}
