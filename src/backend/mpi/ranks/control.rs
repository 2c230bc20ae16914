//! The requests that rank 0 sends to the ranks, and the reports that they send back. Both travel as JSON over MPI.

use std::time::{Duration, Instant};

use runner::internal::mpi::{Benchmark, BenchmarkSpec, MemoryKind, MessageFormat, Placement, PoolKind};
use runner::{Failure, Status};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::rank::{Batch, Rank, or_abort};
use crate::transport::{self, Region, Tag};
use crate::{buffer, collective, pair, pool};

/// A waiting rank polls continuously for this long, and after that sleeps between polls.
const SPIN_TIME: Duration = Duration::from_millis(1);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// Asks a rank to run a batch of a benchmark or, without a batch, to report what the benchmark would need.
type RankRequest = (BenchmarkSpec, Option<Batch>);

/// A rank's answer. A batch fills in only `times`, and a request without one fills in the rest.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RankReport {
    pub host: String,
    /// The CPUs that the rank has after `MPI_Init`, in which some libraries bind it.
    pub placement: Placement,
    /// The host memory that the point needs on this rank.
    pub needed_bytes: u64,
    /// The memory that is available on this rank's host.
    pub free_bytes: u64,
    /// All the memory of this rank's host.
    pub total_bytes: u64,
    /// Whether MPI accepts device pointers, if that is known.
    pub is_gpu_aware: Option<bool>,
    /// Seconds for the whole batch, or for each iteration.
    pub times: Vec<f64>,
}

/// On rank 0: sends a request to the ranks that take part, and returns their reports in the order of `participants`.
pub fn request(rank: &Rank, spec: &BenchmarkSpec, batch: Option<Batch>) -> Result<Vec<RankReport>, Failure> {
    let participants = participants(spec, rank.size);
    participants.iter().filter(|to| **to != 0).for_each(|to| send(&Some((spec, batch)), *to, Tag::Request));
    let mut own = participants.contains(&0).then(|| execute(rank, spec, batch));
    let report = |from: &usize| own.take_if(|_| *from == 0).unwrap_or_else(|| receive(*from, Tag::Report));
    // Every report is received before a failure is returned, so that none is left over for the next request.
    participants.iter().map(report).collect::<Vec<_>>().into_iter().collect()
}

/// On rank 0: makes `serve_requests` return on the other ranks.
pub fn stop_other_ranks(rank: &Rank) {
    (1..rank.size).for_each(|to| send(&None::<RankRequest>, to, Tag::Request));
}

/// On the other ranks: answers requests until rank 0 says to stop.
pub fn serve_requests(rank: &Rank) {
    while let Some((spec, batch)) = receive::<Option<RankRequest>>(0, Tag::Request) {
        send(&execute(rank, &spec, batch), 0, Tag::Report);
    }
}

/// The ranks that take part in a benchmark. The first is the one whose time is reported.
fn participants(spec: &BenchmarkSpec, ranks: usize) -> Vec<usize> {
    match spec.benchmark {
        kind if kind.is_pairwise() && spec.source == spec.target => vec![spec.source],
        kind if kind.is_pairwise() => vec![spec.source, spec.target],
        Benchmark::Tasks => (0..=if spec.pool == PoolKind::Mpi { spec.workers } else { 0 }).collect(),
        _ => (0..ranks).collect(),
    }
}

fn execute(rank: &Rank, spec: &BenchmarkSpec, batch: Option<Batch>) -> Result<RankReport, Failure> {
    let Some(batch) = batch else { return requirements(rank, spec) };
    let times = match spec.benchmark {
        Benchmark::Tasks => pool::run(rank, spec, batch),
        Benchmark::Ring => pair::ring(rank, spec, batch),
        kind if kind.is_pairwise() => pair::run(rank, spec, batch),
        _ => collective::run(rank, spec, batch),
    }?;
    Ok(RankReport { times, ..RankReport::default() })
}

/// Estimates the host memory that a point needs on this rank. It fails if the point doesn't fit on the rank's GPU.
fn requirements(rank: &Rank, spec: &BenchmarkSpec) -> Result<RankReport, Failure> {
    // How many buffers of the message's size the rank holds at once.
    let buffers = match spec.benchmark {
        Benchmark::Hello | Benchmark::Barrier => 0,
        Benchmark::Tasks if rank.index == 0 => spec.workers * (spec.tasks + 4 * spec.chunk),
        Benchmark::Tasks => 3 * spec.chunk,
        Benchmark::Alltoall => 2 * rank.size,
        Benchmark::Bcast => 1,
        Benchmark::Bandwidth if spec.source != spec.target => 1,
        _ if spec.message != MessageFormat::Raw => 3,
        _ => 2,
    } as u64;
    let gpu = buffer::gpu(rank, spec)?;
    let (stages, bytes, host) = (buffer::stages(spec, gpu), spec.bytes as u64, rank.host.clone());
    let bytes_in = |kind| bytes.saturating_mul(buffers * stages.iter().filter(|stage| **stage == kind).count() as u64);
    let on_gpu = bytes_in(MemoryKind::Device);
    if let Some([free, total]) = gpu.map(|gpu| gpu.memory()).transpose()?
        && on_gpu > free
    {
        let (status, limit) = if on_gpu > total { (Status::Unsupported, "it has") } else { (Status::Lost, "is free") };
        return Err(Failure::new(status, format!("it needs {on_gpu} bytes on the GPU of {host}, more than {limit}")));
    }
    // Even a buffer on the device is filled from one on the host.
    let needed_bytes = bytes_in(MemoryKind::Host).max(if buffers > 0 { bytes } else { 0 });
    let (free_bytes, is_gpu_aware) = (runner::internal::available_memory(), buffer::is_gpu_aware(spec, gpu));
    let total_bytes = runner::internal::machine().memory;
    let placement = Placement::of_this_process();
    Ok(RankReport { host, placement, needed_bytes, free_bytes, total_bytes, is_gpu_aware, times: Vec::new() })
}

fn send(message: &impl Serialize, to: usize, tag: Tag) {
    Region::of(serde_json::json!(message).to_string().as_bytes()).send(to, tag);
}

/// Waits for a message by polling and sleeping. `MPI_Recv` would spin, and take a core from the ranks being timed.
fn receive<T: DeserializeOwned>(from: usize, tag: Tag) -> T {
    let started = Instant::now();
    let garbled = |error| Failure::failed(format!("a message between ranks was garbled: {error}"));
    loop {
        match transport::try_receive(from, tag) {
            Some(message) => return or_abort(serde_json::from_slice(&message).map_err(garbled)),
            None if started.elapsed() < SPIN_TIME => std::thread::yield_now(),
            None => std::thread::sleep(POLL_INTERVAL),
        }
    }
}
