//! The `tasks` benchmark, which measures the overhead of a task pool. A coordinator sends payloads to workers, which
//! send them back unchanged. The workers are MPI ranks, processes or threads.

use std::io::{self, BufReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::mpsc;

use runner::Failure;
use runner::internal::mpi::{BenchmarkSpec, PoolKind};

use crate::buffer::{check_pattern, mismatch, write_pattern};
use crate::channel::{self, Backoff, Channel, MpiChannel, SocketChannel, ThreadChannel};
use crate::rank::{Batch, Rank, or_abort};

/// The argument that starts this program as a worker of a process pool, without MPI.
pub const WORKER_FLAG: &str = "--pool-worker";

/// The number of tasks in one iteration, rounded up to whole chunks.
pub fn task_count(spec: &BenchmarkSpec) -> usize {
    (spec.workers * spec.tasks).next_multiple_of(spec.chunk)
}

pub fn run(rank: &Rank, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    match spec.pool {
        PoolKind::Mpi if rank.index > 0 => {
            run_worker(&mut MpiChannel(0), spec);
            Ok(Vec::new())
        }
        PoolKind::Mpi => coordinate((1..=spec.workers).map(MpiChannel).collect(), spec, batch),
        PoolKind::Threads => std::thread::scope(|scope| {
            let start = |_| {
                let (tasks, results) = (mpsc::channel(), mpsc::channel());
                let worker = std::thread::Builder::new()
                    .spawn_scoped(scope, move || run_worker(&mut ThreadChannel(results.0, tasks.1), spec));
                or_abort(worker.map_err(Failure::failed));
                ThreadChannel(tasks.0, results.1)
            };
            coordinate((0..spec.workers).map(start).collect(), spec, batch)
        }),
        PoolKind::Processes => {
            let start = |_| {
                let (ours, theirs) = UnixStream::pair()?;
                let child = Command::new("/proc/self/exe")
                    .args([WORKER_FLAG, &serde_json::json!(spec).to_string()])
                    .stdin(OwnedFd::from(theirs))
                    .spawn()?;
                Ok((SocketChannel(BufReader::new(ours)), child))
            };
            let (channels, children): (_, Vec<_>) =
                (0..spec.workers).map(start).collect::<io::Result<_>>().map_err(Failure::failed)?;
            let times = coordinate(channels, spec, batch);
            children.into_iter().try_for_each(|mut child| child.wait().map(drop)).map_err(Failure::failed).and(times)
        }
    }
}

/// The main function of a process pool's worker. Its standard input is a socket to the coordinator.
pub fn run_worker_process(spec: &BenchmarkSpec) -> Result<(), Failure> {
    let socket = io::stdin().as_fd().try_clone_to_owned().map_err(Failure::failed)?;
    run_worker(&mut SocketChannel(BufReader::new(socket.into())), spec);
    Ok(())
}

fn run_worker(channel: &mut dyn Channel, spec: &BenchmarkSpec) {
    // The coordinator waits for this frame before it starts its clock, so that start-up isn't timed.
    channel.send(Some(Vec::new()));
    while let Some(first) = channel.receive(spec.backoff) {
        let payloads = channel::receive(channel, first, spec);
        channel::send(channel, payloads, spec);
    }
}

/// Times a batch on the workers, closes their channels, and checks the payloads.
fn coordinate<C: Channel>(mut workers: Vec<C>, spec: &BenchmarkSpec, batch: Batch) -> Result<Vec<f64>, Failure> {
    let payload = |task: usize| {
        let mut payload = vec![0; spec.bytes];
        write_pattern(&mut payload, task);
        payload
    };
    let mut chunks: Vec<Vec<Vec<u8>>> = (0..task_count(spec))
        .step_by(spec.chunk)
        .map(|first| (first..first + spec.chunk).map(payload).collect())
        .collect();
    workers.iter_mut().for_each(|worker| drop(worker.receive(spec.backoff)));
    // Each iteration's results are the next one's payloads, so one check at the end covers all iterations.
    let times = batch.time(|| map(&mut workers, &mut chunks, spec));
    workers.iter_mut().for_each(|worker| worker.send(None));
    if chunks.iter().flatten().map(Vec::len).ne(std::iter::repeat_n(spec.bytes, task_count(spec))) {
        return Err(mismatch(0));
    }
    chunks.iter().flatten().enumerate().try_for_each(|(task, result)| check_pattern(result, task)).map(|()| times)
}

/// One iteration: sends each chunk to a free worker, and replaces it with the result.
fn map<C: Channel>(workers: &mut [C], chunks: &mut [Vec<Vec<u8>>], spec: &BenchmarkSpec) {
    // The chunk that each worker has at the moment.
    let mut assigned: Vec<Option<usize>> = vec![None; workers.len()];
    let (mut sent, mut done, mut waiter) = (0, 0, Backoff::new(spec.backoff));
    while done < chunks.len() {
        let before = sent + done;
        for (worker, current) in workers.iter_mut().zip(&mut assigned) {
            if let Some(chunk) = *current
                && let Some(first) = worker.try_receive()
            {
                chunks[chunk] = channel::receive(worker, first.unwrap_or_default(), spec);
                (*current, done) = (None, done + 1);
            }
            if current.is_none() && sent < chunks.len() {
                channel::send(worker, std::mem::take(&mut chunks[sent]), spec);
                (*current, sent) = (Some(sent), sent + 1);
            }
        }
        if sent + done == before { waiter.wait() } else { waiter = Backoff::new(spec.backoff) }
    }
}
