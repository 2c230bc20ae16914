//! Estimates the share of a sample's time that its program lost to the rest of the machine.
//!
//! Linux counts how long each thread waited for a core, but not whom it waited for, and the count is gone once the
//! thread is reaped. So two bounds are used. A thread that waited for longer than the rest of its program ran must have
//! waited for others. Any further waiting counts only as far as others really used the program's cores at about that
//! time, which is what remains of those cores' time after idling and runner's own processes.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity};

use super::scheduler::{self, CoreTimes, TICK};
use super::supervisor::schedstat::{ThreadTimes, Waiting};
use super::supervisor::wire::{Job, JobSummary};
use crate::model::Interference;

/// The wait that is assumed for each preemption of a thread whose own count is gone. It is a usual time slice.
const TIME_SLICE: Duration = Duration::from_millis(4);
/// The cores' times are read at most this often, because they advance only in steps of a [`TICK`].
const LOAD_INTERVAL: Duration = Duration::from_millis(50);
/// A shorter loss than this is ordinary scheduling, however short the sample is.
const MIN_LOSS: Duration = Duration::from_micros(500);

/// How a program's processes ran and waited during one sample.
#[derive(Debug, Clone, Default)]
pub struct CpuUsage {
    span: Duration,
    /// The CPU time of all its threads, including those that have exited.
    cpu: Duration,
    /// The threads whose counts could be read.
    seen: Waiting,
    /// An estimate of the total wait of the other threads.
    unseen_wait: Duration,
    /// The cores that it was pinned to, if it was.
    cores: Vec<usize>,
}

impl CpuUsage {
    pub(crate) fn of_job(job: &Job, summary: &JobSummary) -> Self {
        let (cpu, seen) = (summary.user + summary.system, summary.waiting);
        let unseen = cpu.saturating_sub(seen.total_run).as_secs_f64() / cpu.as_secs_f64().max(1e-9);
        let unseen_wait = TIME_SLICE.mul_f64(summary.preemptions as f64 * unseen);
        let cores = job.copies.iter().flat_map(|copy| &copy.cpus).copied().collect();
        Self { span: summary.lifetime, cpu, seen, unseen_wait, cores }
    }

    /// Adds processes that worked for the program during its sample, on `cores` if they were pinned.
    pub(super) fn include(&mut self, cpu: Duration, seen: Waiting, cores: &[usize]) {
        self.cpu += cpu;
        self.seen = Waiting {
            total_run: self.seen.total_run + seen.total_run,
            total_wait: self.seen.total_wait + seen.total_wait,
            longest_wait: self.seen.longest_wait.max(seen.longest_wait),
            longest_runnable: self.seen.longest_runnable.max(seen.longest_runnable),
        };
        self.cores = [cores_or_all(&self.cores), cores_or_all(cores)].concat();
        self.cores.sort_unstable();
        self.cores.dedup();
    }

    /// `runner_cpu` is the CPU time of runner itself, which the program may have waited for too.
    fn interference(&self, runner_cpu: Duration, core_count: usize, load: Load) -> Interference {
        let Self { span, cpu, seen, unseen_wait, .. } = *self;
        let share = |time: Duration| time.div_duration_f64(span);
        let certain = share(seen.longest_runnable.saturating_sub(cpu + runner_cpu));
        let total_wait = seen.total_wait + unseen_wait;
        let possible = share(seen.longest_wait).max(total_wait.div_duration_f64(span.max(total_wait + cpu)));
        let unused = 1.0 - share(cpu) / core_count as f64;
        let others = certain.max(possible.min(load.others).min(unused));
        let stolen = load.stolen * share(cpu).min(1.0);
        let round = |share: f64| (share.min(0.99) * 1e3).round() / 1e3;
        let waited = round(others + stolen);
        let disturbed = waited >= Interference::THRESHOLD && span.mul_f64(waited) >= MIN_LOSS;
        Interference { waited, stolen: round(stolen), disturbed }
    }
}

/// The state of the workers before a sample. If there are none, the backend measures in runner's own process.
pub struct WorkerSnapshot {
    taken: Instant,
    /// How long the calling thread has waited, if it isn't one of `threads`.
    own_wait: Option<Duration>,
    processes: Vec<u32>,
    threads: HashMap<u32, ThreadTimes>,
    cpu: Duration,
}

fn own_wait() -> Option<Duration> {
    ThreadTimes::read("/proc/thread-self/schedstat").map(|times| times.waited)
}

impl WorkerSnapshot {
    pub fn take() -> Self {
        Self::of(scheduler::descendants())
    }

    pub fn of(mut processes: Vec<u32>) -> Self {
        let (taken, own_wait) = (Instant::now(), own_wait().filter(|_| !processes.is_empty()));
        processes.extend(processes.is_empty().then(std::process::id));
        let (threads, cpu) = (scheduler::thread_times(&processes), scheduler::cpu_time(&processes));
        Self { taken, own_wait, processes, threads, cpu }
    }

    pub fn usage_since(self) -> CpuUsage {
        let mut seen = Waiting::default();
        for (thread, times) in scheduler::thread_times(&self.processes) {
            seen.add(times.since(self.threads.get(&thread).copied().unwrap_or_default()));
        }
        let cpu = scheduler::cpu_time(&self.processes).saturating_sub(self.cpu).max(seen.total_run);
        // The time that runner waited for a core before it could read the reply is no part of the sample.
        let own_wait = own_wait().zip(self.own_wait).map(|(now, before)| now.saturating_sub(before));
        let span = self.taken.elapsed().saturating_sub(own_wait.unwrap_or_default()).max(seen.longest_runnable);
        // Threads that came and went leave only their CPU time. They are assumed to have waited for as long as they
        // ran, if that fits into the fewest cores that they can have used.
        let unused = span.mul_f64((cpu.as_secs_f64() / span.as_secs_f64().max(1e-9)).ceil()).saturating_sub(cpu);
        CpuUsage { span, cpu, seen, unseen_wait: (cpu - seen.total_run).min(unused), cores: Vec::new() }
    }
}

/// What was taken from some cores.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    /// The share of their time that went to processes other than runner's.
    pub others: f64,
    /// The share of their busy time that the hypervisor took.
    pub stolen: f64,
}

#[derive(Clone)]
struct MachineSnapshot {
    taken: Instant,
    cores: BTreeMap<usize, CoreTimes>,
    /// The CPU time of runner and of everything that it has started.
    own_cpu: Duration,
}

impl MachineSnapshot {
    fn take() -> Self {
        let own_cpu = scheduler::cpu_time(&[scheduler::descendants(), vec![std::process::id()]].concat());
        Self { cores: scheduler::core_times(), taken: Instant::now(), own_cpu }
    }

    /// A tick is taken off each figure, so that rounding can't make an idle machine look busy.
    fn load_since(&self, earlier: &Self, cores: &[usize]) -> Load {
        let (seconds, tick) = ((self.taken - earlier.taken).as_secs_f64(), TICK.as_secs_f64());
        let (mut total, mut busy, mut stolen) = (0.0, 0.0, 0.0);
        for (now, before) in cores.iter().filter_map(|core| self.cores.get(core).zip(earlier.cores.get(core))) {
            total += seconds;
            busy += seconds - (now.idle - before.idle);
            stolen += now.stolen - before.stolen;
        }
        let others = busy - stolen - self.own_cpu.saturating_sub(earlier.own_cpu).as_secs_f64();
        let share = |part: f64, whole: f64| ((part - tick) / whole.max(seconds).max(tick)).clamp(0.0, 1.0);
        Load { others: share(others, total), stolen: share(stolen, busy) }
    }
}

/// Follows the machine's load from one sample to the next. It does nothing while a sample runs.
pub struct InterferenceMonitor {
    /// The last three snapshots, oldest first.
    snapshots: [MachineSnapshot; 3],
    /// Runner's own CPU time at the end of the previous sample.
    runner_cpu: Duration,
}

impl InterferenceMonitor {
    pub fn start() -> Self {
        let first = MachineSnapshot::take();
        Self {
            snapshots: [first.clone(), first.clone(), first],
            runner_cpu: scheduler::process_cpu_time(std::process::id()),
        }
    }

    /// The recent load on `cores`, or on all usable cores if none is given. It covers the time since the previous call
    /// or, if that is short, about the last tenth of a second.
    pub fn load(&mut self, cores: &[usize]) -> Load {
        if self.snapshots[2].taken.elapsed() >= LOAD_INTERVAL {
            self.snapshots.rotate_left(1);
            self.snapshots[2] = MachineSnapshot::take();
        }
        let [older, previous, latest] = &self.snapshots;
        let start = if latest.taken - previous.taken >= 2 * LOAD_INTERVAL { previous } else { older };
        latest.load_since(start, &cores_or_all(cores))
    }

    /// The interference with a sample that has just ended, or `None` if the kernel keeps no scheduler statistics.
    pub fn interference(&mut self, usage: &CpuUsage) -> Option<Interference> {
        let before = std::mem::replace(&mut self.runner_cpu, scheduler::process_cpu_time(std::process::id()));
        let cores = cores_or_all(&usage.cores);
        let (runner_cpu, load) = (self.runner_cpu.saturating_sub(before), self.load(&cores));
        (!usage.seen.total_run.is_zero() && !usage.span.is_zero())
            .then(|| usage.interference(runner_cpu, cores.len().max(1), load))
    }
}

fn cores_or_all(cores: &[usize]) -> Vec<usize> {
    static ALL: LazyLock<Vec<usize>> = LazyLock::new(|| {
        let usable = sched_getaffinity(None).unwrap_or_default();
        (0..CpuSet::MAX_CPU).filter(|core| usable.is_set(*core)).collect()
    });
    if cores.is_empty() { ALL.clone() } else { cores.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `waited` of a sample of 100 ms on 2 cores, whose threads each ran and waited for these milliseconds.
    fn waited(threads: u32, ran: u64, waited: u64, load: Load) -> f64 {
        let [ran, waited, span] = [ran, waited, 100].map(Duration::from_millis);
        let (total_run, total_wait) = (ran * threads, waited * threads);
        let seen = Waiting { total_run, total_wait, longest_wait: waited, longest_runnable: ran + waited };
        let usage = CpuUsage { span, cpu: total_run, seen, ..CpuUsage::default() };
        usage.interference(Duration::ZERO, 2, load).waited
    }

    #[test]
    fn waiting_counts_only_as_far_as_others_caused_it() {
        let (quiet, others) = (Load::default(), |others| Load { others, stolen: 0.0 });
        assert_eq!(waited(1, 60, 40, quiet), 0.4, "one thread can't have waited for itself");
        assert_eq!(waited(1, 100, 0, others(0.5)), 0.0, "the others had the second core");
        assert_eq!(waited(2, 50, 50, others(0.5)), 0.5);
        assert_eq!(waited(8, 25, 75, others(0.5)), 0.0, "it used both cores itself, so the load came at another time");
        assert_eq!(waited(8, 10, 30, quiet), 0.0, "it oversubscribed the cores for a while, and then slept");
        assert_eq!(waited(8, 20, 80, others(0.2)), 0.2);
        assert_eq!(waited(1, 100, 0, Load { others: 0.0, stolen: 0.3 }), 0.3);
    }
}
