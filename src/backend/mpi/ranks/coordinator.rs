//! Rank 0's side of the worker protocol: checks that a point fits, calibrates it, and makes metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use runner::Failure;
use runner::internal::mpi::{Benchmark, Memory, Pool, Spec};
use runner::internal::{Measured, Service};

use crate::order::{Batch, Order, Rank, Report};
use crate::pool;

/// What a calibrated batch lasts, in seconds.
const BATCH: f64 = 0.001;
/// Large messages get this many iterations all the same, since fresh buffers take a few to settle in the caches.
const FOR_CACHES: u64 = 10;
/// Enough messages for a 99th percentile, where they are quick enough.
const FOR_PERCENTILES: u64 = 200;

pub struct Coordinator<'r> {
    pub rank: &'r Rank,
    /// Why no point can be run.
    pub refusal: Option<Failure>,
}

pub struct Point {
    spec: Spec,
    batch: Batch,
    surveys: Vec<Report>,
}

impl Service for Coordinator<'_> {
    type Settings = Spec;
    type Point = Point;

    fn prepare(&mut self, spec: Spec) -> Result<Point, Failure> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        if spec.benchmark == Benchmark::Tasks && spec.pool == Pool::Mpi && spec.workers >= self.rank.size {
            return Err(Failure::unsupported(format!(
                "{} workers and their coordinator need {} ranks",
                spec.workers,
                spec.workers + 1
            )));
        }
        let surveys = self.rank.command(&Order { spec: spec.clone(), batch: None })?;
        let mut hosts: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
        for survey in &surveys {
            let (needs, _) = hosts.entry(&survey.host).or_insert((0, survey.has));
            *needs = needs.saturating_add(survey.needs);
        }
        if let Some((host, (needs, has))) = hosts.into_iter().find(|(_, (needs, has))| *needs > has / 10 * 9) {
            return Err(Failure::unsupported(format!(
                "it needs {needs} bytes of memory on {host}, which has {has} free"
            )));
        }
        let iterations = spec.iterations.map_or_else(|| self.calibrate(&spec), Ok)?;
        let batch = Batch {
            iterations,
            warmups: spec.warmup_iterations.unwrap_or((iterations / 10).max(iterations.min(FOR_CACHES))),
            each_alone: spec.each_message,
        };
        Ok(Point { spec, batch, surveys })
    }

    fn sample(
        &mut self,
        Point { spec, batch, surveys }: &mut Point,
        _: bool,
        _: Option<Duration>,
    ) -> Result<Measured, Failure> {
        let reports = self.rank.command(&Order { spec: spec.clone(), batch: Some(*batch) })?;
        let mut measured = Measured { iterations: batch.iterations, ..Measured::default() };
        // A ping-pong's time is half a round trip, and a window's is that of one message.
        let messages = match spec.benchmark {
            Benchmark::Pingpong => 2.0,
            Benchmark::Bandwidth | Benchmark::Bibandwidth => spec.window as f64,
            _ => 1.0,
        };
        let mean = |report: &Report| report.times.iter().sum::<f64>() / batch.iterations as f64 / messages;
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
        if batch.each_alone {
            let mut times: Vec<f64> = reports[0].times.iter().map(|time| time / messages).collect();
            times.sort_by(f64::total_cmp);
            [("p50", 50), ("p99", 99), ("slowest", 100)]
                .into_iter()
                .for_each(|(name, percent)| set(name, times[(times.len() * percent).div_ceil(100) - 1]));
            set("jitter", (times.iter().map(|each| (each - time).powi(2)).sum::<f64>() / times.len() as f64).sqrt());
        }
        describe(spec, surveys, &mut measured);
        Ok(measured)
    }
}

impl Coordinator<'_> {
    fn calibrate(&self, spec: &Spec) -> Result<u64, Failure> {
        let mut iterations = 1;
        loop {
            let batch = Batch { warmups: 1, iterations, each_alone: false };
            let reports = self.rank.command(&Order { spec: spec.clone(), batch: Some(batch) })?;
            let took: f64 = reports[0].times.iter().sum();
            if took >= BATCH / 4.0 || iterations >= 1 << 16 {
                let fitting = |seconds: f64| (seconds / took.max(1e-9) * iterations as f64).ceil() as u64;
                let (wanted, patience) = if spec.each_message { (FOR_PERCENTILES, 100.0) } else { (FOR_CACHES, 5.0) };
                return Ok(fitting(BATCH).max(wanted.min(fitting(patience * BATCH))).min(1 << 18));
            }
            iterations *= 4;
        }
    }
}

/// Adds the text columns.
fn describe(spec: &Spec, surveys: &[Report], measured: &mut Measured) {
    let mut label = |name: &str, text: String| measured.labels.insert(name.into(), text);
    if spec.benchmark.is_pairwise() {
        label("source_host", surveys[0].host.clone());
        label("target_host", surveys[surveys.len() - 1].host.clone());
    }
    if spec.benchmark == Benchmark::Hello {
        let mut first = 0;
        let describe = |run: &[Report]| {
            let ranks = if run.len() > 1 { format!("{first}-{}", first + run.len() - 1) } else { first.to_string() };
            first += run.len();
            format!("{ranks}: {}", run[0].host)
        };
        label("hosts", surveys.chunk_by(|a, b| a.host == b.host).map(describe).collect::<Vec<_>>().join(", "));
    }
    if spec.memory == Memory::Device {
        let awareness = surveys[0].is_cuda_aware;
        label("cuda_aware", awareness.map_or("unknown", |is_aware| if is_aware { "yes" } else { "no" }).into());
        let warning = "this MPI doesn't say that it is CUDA-aware, so device memory is copied through the host; set `cuda_aware = true` if you know better";
        measured.warnings.extend((awareness != Some(true) && spec.cuda_aware.is_none()).then(|| warning.into()));
    }
}
