//! Rank 0's side of the worker protocol. It checks that a point fits in memory, calibrates its number of iterations,
//! and turns the ranks' times into metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use runner::internal::mpi::{Benchmark, BenchmarkSpec, ExpectedPlacement, MemoryKind, PoolKind};
use runner::internal::{WorkerReading, WorkerService};
use runner::{Failure, Status};

use crate::control::{self, RankReport};
use crate::pool;
use crate::rank::{Batch, Rank};

/// How long a calibrated batch should take.
const BATCH_SECONDS: f64 = 0.001;
/// A batch that calibration scales from is timed three times, unless it takes longer than this.
const MAX_REPEATED_SECONDS: f64 = 0.1;
/// Slow iterations are repeated this often if time allows, because new buffers take a few to settle in the caches.
const MIN_ITERATIONS: u64 = 10;
/// The same with `each_message`, where a 99th percentile needs this many.
const PERCENTILE_ITERATIONS: u64 = 200;

pub struct Coordinator<'r> {
    pub rank: &'r Rank,
    /// If this is set, every point fails with it.
    pub startup_failure: Option<Failure>,
    pub expected: Option<&'r ExpectedPlacement>,
}

/// A point that fits in memory and has been calibrated.
pub struct PreparedBenchmark {
    spec: BenchmarkSpec,
    batch: Batch,
    /// What each participating rank reported about itself.
    participants: Vec<RankReport>,
}

impl WorkerService for Coordinator<'_> {
    type Settings = BenchmarkSpec;
    type Point = PreparedBenchmark;

    fn prepare(&mut self, spec: BenchmarkSpec) -> Result<PreparedBenchmark, Failure> {
        self.startup_failure.clone().map_or(Ok(()), Err)?;
        if spec.benchmark == Benchmark::Tasks && spec.pool == PoolKind::Mpi && spec.workers >= self.rank.size {
            let reason = format!("{} workers and their coordinator need {} ranks", spec.workers, spec.workers + 1);
            return Err(Failure::unsupported(reason));
        }
        let participants = control::request(self.rank, &spec, None)?;
        // The ranks on one host may together use 90% of its free memory.
        let mut hosts: BTreeMap<&str, (u64, u64, u64)> = BTreeMap::new();
        for report in &participants {
            let (needed, ..) = hosts.entry(&report.host).or_insert((0, report.free_bytes, report.total_bytes));
            *needed = needed.saturating_add(report.needed_bytes);
        }
        if let Some((host, (needed, free, total))) =
            hosts.into_iter().find(|(_, (needed, free, _))| *needed > free / 10 * 9)
        {
            let reason = format!("it needs {needed} bytes of memory on {host}, which has {free} free");
            let status = if needed > total / 10 * 9 { Status::Unsupported } else { Status::Lost };
            return Err(Failure::new(status, reason));
        }
        let iterations = spec.iterations.map_or_else(|| self.calibrate(&spec), Ok)?;
        let warmups = spec.warmup_iterations.unwrap_or((iterations / 10).max(iterations.min(MIN_ITERATIONS)));
        Ok(PreparedBenchmark {
            batch: Batch { warmups, iterations, times_each: spec.each_message },
            spec,
            participants,
        })
    }

    fn sample(
        &mut self,
        point: &mut PreparedBenchmark,
        _: bool,
        _: Option<Duration>,
    ) -> Result<WorkerReading, Failure> {
        let PreparedBenchmark { spec, batch, participants } = point;
        let reports = control::request(self.rank, spec, Some(*batch))?;
        let mut measured = WorkerReading { iterations: batch.iterations, ..WorkerReading::default() };
        // The time is for one message: half a ping-pong's round trip, or one message's share of a window.
        let messages = match spec.benchmark {
            Benchmark::Pingpong => 2.0,
            Benchmark::Bandwidth | Benchmark::Bibandwidth => spec.window as f64,
            _ => 1.0,
        };
        let mean = |report: &RankReport| report.times.iter().sum::<f64>() / batch.iterations as f64 / messages;
        let time = mean(&reports[0]);
        let mut set = |name, value| measured.metrics.set(name, value);
        set("time", time);
        match spec.benchmark {
            Benchmark::Pingpong | Benchmark::Bandwidth => set("bandwidth", spec.bytes as f64 / time),
            Benchmark::Bibandwidth => set("bandwidth", 2.0 * spec.bytes as f64 / time),
            Benchmark::Tasks => set("task_rate", pool::task_count(spec) as f64 / time),
            Benchmark::Hello | Benchmark::Ring => {}
            _ => {
                set("time", reports.iter().map(mean).sum::<f64>() / reports.len() as f64);
                set("fastest_rank", reports.iter().map(mean).fold(f64::INFINITY, f64::min));
                set("slowest_rank", reports.iter().map(mean).fold(0.0, f64::max));
            }
        }
        if batch.times_each {
            let mut times: Vec<f64> = reports[0].times.iter().map(|time| time / messages).collect();
            times.sort_by(f64::total_cmp);
            for (name, percent) in [("p50", 50), ("p99", 99), ("slowest", 100)] {
                set(name, times[(times.len() * percent).div_ceil(100) - 1]);
            }
            set("jitter", (times.iter().map(|each| (each - time).powi(2)).sum::<f64>() / times.len() as f64).sqrt());
        }
        add_labels(spec, participants, &mut measured);
        let placements = participants.iter().map(|report| &report.placement);
        measured.warnings.extend(self.expected.and_then(|expected| expected.check(placements)));
        Ok(measured)
    }
}

impl Coordinator<'_> {
    /// Chooses the number of iterations in a batch, by timing ever larger ones until one is long enough to scale from.
    fn calibrate(&self, spec: &BenchmarkSpec) -> Result<u64, Failure> {
        let (wanted, stretch) = if spec.each_message { (PERCENTILE_ITERATIONS, 100.0) } else { (MIN_ITERATIONS, 5.0) };
        let mut iterations = 1;
        loop {
            let batch = Batch { warmups: 1, iterations, times_each: false };
            let time = || Ok::<f64, Failure>(control::request(self.rank, spec, Some(batch))?[0].times.iter().sum());
            let mut took = time()?;
            // A short batch may have seemed long enough only because a rank was preempted.
            if (BATCH_SECONDS / 4.0..MAX_REPEATED_SECONDS).contains(&took) {
                took = took.min(time()?).min(time()?);
            }
            if took >= BATCH_SECONDS / 4.0 || iterations >= 1 << 16 {
                let count_in = |seconds: f64| (seconds / took.max(1e-9) * iterations as f64).ceil() as u64;
                // To reach the wanted number, a batch may take up to `stretch` times as long as usual.
                return Ok(count_in(BATCH_SECONDS).max(wanted.min(count_in(stretch * BATCH_SECONDS))).min(1 << 18));
            }
            iterations *= 4;
        }
    }
}

/// Adds the text columns, and a warning if device memory may be copied through the host needlessly.
fn add_labels(spec: &BenchmarkSpec, participants: &[RankReport], measured: &mut WorkerReading) {
    let mut label = |name: &str, text: String| measured.labels.insert(name.into(), text);
    if spec.benchmark.is_pairwise() {
        label("source_host", participants[0].host.clone());
        label("target_host", participants[participants.len() - 1].host.clone());
    }
    if spec.benchmark == Benchmark::Hello {
        let mut first = 0;
        let describe = |run: &[RankReport]| {
            let ranks = if run.len() > 1 { format!("{first}-{}", first + run.len() - 1) } else { first.to_string() };
            first += run.len();
            format!("{ranks}: {}", run[0].host)
        };
        label("hosts", participants.chunk_by(|a, b| a.host == b.host).map(describe).collect::<Vec<_>>().join(", "));
    }
    if spec.memory == MemoryKind::Device {
        let awareness = participants[0].is_gpu_aware;
        label("cuda_aware", awareness.map_or("unknown", |is_aware| if is_aware { "yes" } else { "no" }).into());
        let warning = "this MPI doesn't say that it is GPU-aware, so device memory is copied through the host; \
            set `cuda_aware = true` if you know better";
        measured.warnings.extend((awareness != Some(true) && spec.cuda_aware.is_none()).then(|| warning.into()));
    }
}
