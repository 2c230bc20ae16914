//! `[backend.mpi]`: built-in benchmarks, run by `runner-mpi` under the site's launcher.

pub mod protocol;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use self::protocol::{Benchmark, Memory, Message, Pool, Spec, Startup, ThreadLevel};
use super::launcher::{self, Binding, Family, Launcher};
use super::worker::client::{Client, Preparation};
use super::worker::protocol::{ADDRESS_VARIABLE, TOKEN_VARIABLE};
use super::{Backend, Fingerprint, Readiness, Reading, SampleError, SampleRequest};
use crate::config::document::{Bytes, Word};
use crate::config::experiment::BackendInfo;
use crate::config::experiment::{Capabilities, Case, Document};
use crate::host::{Program, tool};
use crate::model::{Better, Error, Key, Metric, Result};

// More ranks don't share a benchmark's work, so a sweep over ranks is not a scaling study.
pub const INFO: BackendInfo = BackendInfo { worker_keys: &[], infers_workers: false, ..BackendInfo::DEFAULT };

const WORKER: &str = "runner-mpi";
const LARGEST: u64 = 4 << 30;

/// A built-in MPI benchmark.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "MpiTable")]
pub struct Table {
    benchmark: Benchmark,
    /// 2 by default. For `tasks`, as many as the pool needs.
    ranks: Option<NonZeroUsize>,
    /// The size of a message or a task's payload, up to 4 GiB. 8 by default.
    bytes: Option<Bytes>,
    /// Timed iterations in a sample. Calibrated by default.
    iterations: Option<NonZeroU64>,
    /// Untimed iterations before them. By default as many, up to 10, or else a tenth.
    warmup_iterations: Option<u64>,
    /// Times each iteration alone, and reports their spread.
    #[serde(default)]
    each_message: bool,
    /// Messages in flight, for `bandwidth` and `bibandwidth`. 64 by default.
    window: Option<NonZeroUsize>,
    /// The rank that sends first, or the root of `bcast`. 0 by default.
    #[serde(default)]
    source: usize,
    /// Its partner. By default the next rank.
    target: Option<usize>,
    #[serde(default)]
    memory: Memory,
    /// Packs each message through a communication buffer.
    #[serde(default)]
    staged: bool,
    /// Whether MPI can be given device pointers. By default MPI is asked.
    cuda_aware: Option<bool>,
    /// For `pingpong` and `tasks`.
    #[serde(default)]
    message: Message,
    /// The least size that "outband" sends apart. 32 KiB by default.
    threshold: Option<Bytes>,
    #[serde(default)]
    thread_level: ThreadLevel,
    /// What the workers of `tasks` are.
    #[serde(default)]
    pool: Pool,
    /// 1 by default, or all other ranks where `ranks` is given.
    workers: Option<NonZeroUsize>,
    /// Tasks for each worker. 50 by default.
    tasks: Option<NonZeroUsize>,
    /// Tasks sent at a time. 1 by default.
    chunk: Option<NonZeroUsize>,
    /// The longest that an idle side sleeps, in seconds. With 0, the default, it only yields.
    #[serde(default)]
    backoff: f64,
    /// Further arguments for the launcher, such as a host file.
    #[serde(default)]
    launcher_args: Vec<Word>,
}

impl Table {
    fn resolve(&self, case: &Case) -> Result<(Startup, Spec)> {
        let refuse = |key: &str, message: String, help: &str| {
            Err(case.error_at(key, case.blame(Error::input(message).help(help))))
        };
        let (is_tasks, uses_ranks) = (self.benchmark == Benchmark::Tasks, self.pool == Pool::Mpi);
        let workers = self
            .workers
            .map(usize::from)
            .or(self.ranks.filter(|_| uses_ranks).map(|ranks| ranks.get() - 1))
            .unwrap_or(1)
            .max(1);
        let ranks = if is_tasks && !uses_ranks {
            1
        } else {
            self.ranks.map_or(if is_tasks { workers + 1 } else { 2 }, usize::from)
        };
        let (bytes, target) =
            (self.bytes.map_or(8, |bytes| bytes.0), self.target.unwrap_or(self.source.saturating_add(1) % ranks));
        if let Some((key, rank)) =
            [("source", self.source), ("target", target)].into_iter().find(|(_, rank)| *rank >= ranks)
        {
            return refuse(key, format!("there is no rank {rank} among {ranks}"), "ranks are numbered from 0");
        }
        if bytes > LARGEST {
            return refuse("bytes", format!("{bytes} bytes is past the limit of 4 GiB"), "use a smaller size");
        }
        if self.message != Message::Raw && !is_tasks && self.benchmark != Benchmark::Pingpong {
            return refuse("message", "only `pingpong` and `tasks` serialise".into(), "remove `message`");
        }
        if (self.message != Message::Raw || is_tasks) && (self.memory == Memory::Device || self.staged) {
            return refuse(
                "memory",
                "serialised messages and tasks live in host memory, unstaged".into(),
                "remove `memory` and `staged`",
            );
        }
        let Ok(backoff) = Duration::try_from_secs_f64(self.backoff) else {
            return refuse("backoff", "`backoff` is in seconds, 0 or more".into(), "write one like 0.001");
        };
        let count = |setting: Option<NonZeroUsize>, default: usize| setting.map_or(default, usize::from);
        if let Some(key) = [
            ("window", count(self.window, 1)),
            ("workers", workers),
            ("tasks", count(self.tasks, 1)),
            ("chunk", count(self.chunk, 1)),
        ]
        .iter()
        .find(|(_, count)| *count > 1 << 20)
        {
            return refuse(key.0, format!("`{}` is limited to {}", key.0, 1 << 20), "use a smaller number");
        }
        let spec = Spec {
            benchmark: self.benchmark,
            bytes: bytes as usize,
            iterations: self.iterations.map(u64::from),
            warmup_iterations: self.warmup_iterations,
            each_message: self.each_message,
            window: count(self.window, 64),
            source: self.source,
            target,
            memory: self.memory,
            staged: self.staged,
            cuda_aware: self.cuda_aware,
            message: self.message,
            threshold: self.threshold.map_or(32 << 10, |bytes| bytes.0 as usize),
            pool: self.pool,
            workers,
            tasks: count(self.tasks, 50),
            chunk: count(self.chunk, 1),
            backoff,
        };
        Ok((Startup { ranks, thread_level: self.thread_level }, spec))
    }

    /// A pool of threads or processes would inherit its one rank's single core.
    fn binding(&self) -> Binding {
        if self.benchmark == Benchmark::Tasks && self.pool != Pool::Mpi {
            Binding::Unbound
        } else {
            Binding::LaunchersOwn
        }
    }

    fn context(&self, case: &Case, startup: &Startup) -> Key {
        Key::of(&(startup, self.binding() == Binding::Unbound, &self.launcher_args, case.nodes))
    }
}

/// The worker, with the MPI library that it was built for, and a launcher that suits it.
#[derive(Clone)]
pub struct Installation {
    worker: PathBuf,
    pub library: String,
    pub launcher: Launcher,
}

impl Installation {
    pub fn find(site_launcher: &[String], folder: &Path) -> Result<Self> {
        let beside =
            std::env::current_exe().ok().map(|runner| runner.with_file_name(WORKER)).filter(|worker| worker.is_file());
        let missing = |why: &str| {
            Error::machine(format!("{WORKER} {why}")).help(format!(
                "{}, then build runner with `--features mpi`; `scripts/mpi` does both",
                launcher::INSTALL
            ))
        };
        let worker = beside
            .or_else(|| which::which(WORKER).ok())
            .ok_or_else(|| missing("is neither beside runner nor on the PATH"))?;
        let library = tool::version(&[worker.to_string_lossy().into()], folder)?
            .ok_or_else(|| missing("doesn't start, probably for lack of its MPI library"))?;
        Ok(Self { launcher: Launcher::find(site_launcher, Family::of(&library), folder)?, worker, library })
    }
}

pub struct Mpi {
    document: Document,
    installation: Option<Installation>,
    client: Client,
}

impl Mpi {
    pub fn open(document: &Document) -> Result<Self> {
        Ok(Self { document: document.clone(), installation: None, client: Client::default() })
    }

    fn installation(&mut self) -> Result<&Installation> {
        let found = self
            .installation
            .take()
            .map_or_else(|| Installation::find(&self.document.site.launcher, self.document.folder()), Ok)?;
        Ok(self.installation.insert(found))
    }
}

impl Backend for Mpi {
    fn offer(&self, names: &[String]) -> Capabilities {
        let benchmark = self.document.fixed::<Benchmark>("benchmark").ok().flatten();
        let may_be = |test: fn(Benchmark) -> bool| benchmark.is_none_or(test);
        let spread = self.document.to_json().to_string().contains("each_message");
        let metrics = [
            (may_be(|kind| kind.is_pairwise()), "bandwidth", "B/s", Better::Higher),
            (may_be(|kind| kind == Benchmark::Tasks), "task_rate", "tasks/s", Better::Higher),
        ];
        let is_collective = may_be(|kind| {
            matches!(kind, Benchmark::Allreduce | Benchmark::Bcast | Benchmark::Alltoall | Benchmark::Barrier)
        });
        let times = [
            (is_collective, "fastest_rank"),
            (is_collective, "slowest_rank"),
            (spread, "p50"),
            (spread, "p99"),
            (spread, "slowest"),
            (spread, "jitter"),
        ];
        let all = metrics.into_iter().chain(times.map(|(offered, name)| (offered, name, "s", Better::Lower)));
        let offered = all.filter(|(offered, name, ..)| *offered && names.iter().all(|known| known != name));
        Capabilities::new(
            [Metric::time()]
                .into_iter()
                .chain(offered.map(|(_, name, unit, better)| Metric::new(name, unit, Some(better))))
                .collect(),
        )
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let table: Table = case.settings()?;
        let (startup, spec) = table.resolve(case)?;
        let context = table.context(case, &startup);
        Ok(Fingerprint {
            tools: vec![WORKER.into(), launcher::TOOL.into()],
            context: Some(context),
            ..Fingerprint::new(Key::of(&(context, spec)))
        })
    }

    fn tool_version(&mut self, tool: &str) -> Result<String> {
        self.installation().map(|found| if tool == WORKER { &found.library } else { &found.launcher.version }.clone())
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        let Installation { worker, launcher, .. } = self.installation()?.clone();
        let preparation = || {
            let table: Table = case.settings()?;
            let (startup, spec) = table.resolve(case)?;
            let arguments = launcher.arguments(case, startup.ranks, &table.launcher_args);
            let program = Program::new(
                vec![worker.to_string_lossy().into(), serde_json::json!(startup).to_string()],
                case.folder(),
            );
            let job = launcher.job(
                program,
                startup.ranks,
                table.binding(),
                &arguments,
                &[ADDRESS_VARIABLE, TOKEN_VARIABLE],
                None,
            );
            Ok(Preparation {
                may_be_remote: launcher.may_leave_this_node(&arguments),
                ..Preparation::new(table.context(case, &startup), job, serde_json::json!(spec))
            })
        };
        self.client.prepare(case, preparation).map_err(launcher::explain)
    }

    fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError> {
        self.client.sample(case, turn).map_err(launcher::explain)
    }

    fn release(&mut self, case: &Case) {
        self.client.release(case);
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.client.take_warnings()
    }
}
