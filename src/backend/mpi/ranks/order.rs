//! What rank 0 asks of a rank, and how the rank carries it out.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use runner::Failure;
use runner::internal::Cuda;
use runner::internal::mpi::{Benchmark, Memory, Message, Pool, Spec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::wire::{self, Span, Tag};
use crate::{buffer, collective, pair, pool};

/// A waiting rank polls this long, and then sleeps between looks.
const ALERT: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(200);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub spec: Spec,
    /// Without it, the rank only says what the point would take.
    pub batch: Option<Batch>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Batch {
    pub warmups: u64,
    pub iterations: u64,
    pub each_alone: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub host: String,
    /// Bytes of host memory: what the point takes on this rank, and what the host has free.
    pub needs: u64,
    pub has: u64,
    pub is_cuda_aware: Option<bool>,
    /// Seconds for the whole batch, or for each iteration.
    pub times: Vec<f64>,
}

pub struct Rank {
    pub index: usize,
    pub size: usize,
    pub host: String,
    on_node: usize,
    gpu: OnceCell<Result<Cuda, Failure>>,
}

impl Batch {
    /// Runs the warm-ups and then the timed iterations.
    #[inline]
    pub fn time(self, mut iteration: impl FnMut()) -> Vec<f64> {
        (0..self.warmups).for_each(|_| iteration());
        let (groups, each) = if self.each_alone { (self.iterations, 1) } else { (1, self.iterations) };
        let group = |_| {
            let started = Instant::now();
            (0..each).for_each(|_| iteration());
            started.elapsed().as_secs_f64()
        };
        (0..groups).map(group).collect()
    }
}

impl Rank {
    pub fn new(world: &SimpleCommunicator) -> Self {
        let on_node = world.split_shared(world.rank()).rank() as usize;
        // Under `srun`, a node goes by Slurm's name for it. Other launchers may pass on the first node's.
        let is_slurms = std::env::var("SLURM_PROCID").is_ok_and(|task| task == world.rank().to_string());
        let node = std::env::var("SLURMD_NODENAME").ok().filter(|_| {
            is_slurms
                && std::env::var_os("SLURM_STEP_NUM_TASKS").is_some_and(|tasks| tasks == *world.size().to_string())
        });
        Self {
            index: world.rank() as usize,
            size: world.size() as usize,
            host: node.or_else(|| mpi::environment::processor_name().ok()).unwrap_or_default(),
            on_node,
            gpu: OnceCell::new(),
        }
    }

    /// The ranks of a node take its devices in turn.
    pub fn gpu(&self) -> Result<&Cuda, Failure> {
        let open = || {
            let count = Cuda::count().map_err(|cause| {
                Failure::unsupported(format!("device memory needs a GPU, and on {} {cause}", self.host))
            })?;
            Cuda::open(self.on_node % count.max(1))
        };
        self.gpu.get_or_init(open).as_ref().map_err(Failure::clone)
    }

    pub fn is_cuda_aware(&self, spec: &Spec) -> bool {
        spec.memory == Memory::Device && spec.cuda_aware.or_else(wire::is_cuda_aware).unwrap_or(false)
    }

    pub fn carry_out(&self, Order { spec, batch }: &Order) -> Result<Report, Failure> {
        let Some(batch) = *batch else { return self.survey(spec) };
        let times = match spec.benchmark {
            Benchmark::Tasks => pool::run(self, spec, batch),
            Benchmark::Ring => pair::ring(self, spec, batch),
            kind if kind.is_pairwise() => pair::run(self, spec, batch),
            _ => collective::run(self, spec, batch),
        }?;
        Ok(Report { times, ..Report::default() })
    }

    fn survey(&self, spec: &Spec) -> Result<Report, Failure> {
        let messages = match spec.benchmark {
            Benchmark::Hello | Benchmark::Barrier => 0,
            Benchmark::Tasks if self.index == 0 => spec.workers * (spec.tasks + 4 * spec.chunk),
            Benchmark::Tasks => 3 * spec.chunk,
            Benchmark::Alltoall => 2 * self.size,
            Benchmark::Bcast => 1,
            Benchmark::Bandwidth if spec.source != spec.target => 1,
            _ if spec.message != Message::Raw => 3,
            _ => 2,
        } as u64;
        let route = buffer::route(spec, self.is_cuda_aware(spec));
        let copies = |on_device: bool| {
            (spec.bytes as u64)
                .saturating_mul(messages * route.iter().filter(|link| **link == on_device).count() as u64)
        };
        if spec.memory == Memory::Device && copies(true) > self.gpu()?.free_memory()? {
            return Err(Failure::unsupported(format!(
                "it needs {} bytes on the GPU of {}, more than is free",
                copies(true),
                self.host
            )));
        }
        let needs = copies(false).max(if messages > 0 { spec.bytes as u64 } else { 0 });
        Ok(Report {
            host: self.host.clone(),
            needs,
            has: runner::internal::available_memory(),
            is_cuda_aware: spec.cuda_aware.or_else(wire::is_cuda_aware),
            times: Vec::new(),
        })
    }

    /// The ranks that take part, the one whose clock counts first. The others are left alone.
    pub fn participants(&self, spec: &Spec) -> Vec<usize> {
        match spec.benchmark {
            kind if kind.is_pairwise() => {
                [spec.source].into_iter().chain((spec.target != spec.source).then_some(spec.target)).collect()
            }
            Benchmark::Tasks => (0..=if spec.pool == Pool::Mpi { spec.workers } else { 0 }).collect(),
            _ => (0..self.size).collect(),
        }
    }

    /// On rank 0: has the participants carry out an order, and returns their reports.
    pub fn command(&self, order: &Order) -> Result<Vec<Report>, Failure> {
        let participants = self.participants(&order.spec);
        participants.iter().filter(|rank| **rank != 0).for_each(|rank| send(&Some(order), *rank, Tag::Order));
        let mut own = participants.contains(&0).then(|| self.carry_out(order));
        // Every report is taken in before any failure counts, so that none is left over for the next order.
        let reports: Vec<_> = participants
            .iter()
            .map(|rank| own.take_if(|_| *rank == 0).unwrap_or_else(|| receive(*rank, Tag::Report)))
            .collect();
        reports.into_iter().collect()
    }

    pub fn dismiss_others(&self) {
        (1..self.size).for_each(|rank| send(&None::<Order>, rank, Tag::Order));
    }

    pub fn await_order(&self) -> Option<Order> {
        receive(0, Tag::Order)
    }

    pub fn report(&self, report: &Result<Report, Failure>) {
        send(report, 0, Tag::Report);
    }
}

fn send(message: &impl Serialize, to: usize, tag: Tag) {
    Span::of(serde_json::json!(message).to_string().as_bytes()).send(to, tag);
}

/// Waits without holding a core, as MPI's own receive would.
fn receive<T: DeserializeOwned>(from: usize, tag: Tag) -> T {
    let started = Instant::now();
    loop {
        match wire::try_receive(from, tag) {
            Some(message) => {
                return serde_json::from_slice(&message).unwrap_or_else(|error| {
                    crate::quit(&Failure::failed(format!("a message between ranks was garbled: {error}")))
                });
            }
            None if started.elapsed() < ALERT => std::thread::yield_now(),
            None => std::thread::sleep(NAP),
        }
    }
}

/// For what must not fail once the other ranks are waiting in MPI.
pub fn or_quit<T>(result: Result<T, Failure>) -> T {
    result.unwrap_or_else(|failure| crate::quit(&failure))
}
