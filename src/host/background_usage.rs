//! Measures the CPU time and the memory that a [`BackgroundJob`] uses during one sample.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use super::background::BackgroundJob;
use super::interference::CpuUsage;
use super::scheduler;
use super::supervisor::schedstat::{ThreadTimes, Waiting};

/// How often the CPU time is read again while processes come and go.
const MAX_READS: usize = 8;
/// A shorter sample spans too few time slices to show a lack of cores.
const MIN_SPAN: Duration = Duration::from_millis(100);

/// The state of a job's processes before a sample.
pub struct UsageMeter {
    supervisor: u32,
    cores: Vec<usize>,
    cpu: Duration,
    threads: HashMap<u32, ThreadTimes>,
    /// The live processes, each with whether its peak memory could be reset.
    processes: HashMap<u32, bool>,
}

/// What a job used during a sample.
pub struct BackgroundUsage {
    pub cpu: Duration,
    /// Whether a process ignores SIGCHLD. Linux then discards the CPU time of its children, so `cpu` may be too low.
    pub discards_children: bool,
    /// The sum of the peaks of the processes that are alive at the end, in bytes. Shared pages count once.
    pub memory: u64,
    /// Whether a process from before the sample has gone, or none is left. The job may then be about to end.
    pub has_lost_process: bool,
    waiting: Waiting,
    cores: Vec<usize>,
}

impl UsageMeter {
    pub fn start(job: &BackgroundJob) -> Self {
        let supervisor = job.supervisor_id();
        let ids = scheduler::descendants_of(supervisor);
        // Writing 5 sets a process's peak resident size to its present one.
        let reset_peak = |process: u32| (process, fs::write(format!("/proc/{process}/clear_refs"), "5").is_ok());
        let live = ids.iter().copied().filter(|process| field(&status(*process), "VmRSS:").is_some());
        let (processes, threads) = (live.map(reset_peak).collect(), scheduler::thread_times(&ids));
        Self { supervisor, cores: job.program().cpus.clone(), cpu: tree_cpu_time(supervisor).0, threads, processes }
    }

    pub fn finish(self) -> BackgroundUsage {
        let (cpu, ids) = tree_cpu_time(self.supervisor);
        let mut waiting = Waiting::default();
        for (thread, times) in scheduler::thread_times(&ids) {
            waiting.add(times.since(self.threads.get(&thread).copied().unwrap_or_default()));
        }
        let discards_children = ids.iter().any(|process| ignores_child_signal(*process));
        let peak = |process: u32| Some((process, peak_memory(process, self.processes.get(&process) != Some(&false))?));
        let peaks: HashMap<u32, u64> = ids.into_iter().filter_map(peak).collect();
        let has_lost_process = peaks.is_empty() || self.processes.keys().any(|process| !peaks.contains_key(process));
        let (cpu, memory) = (cpu.saturating_sub(self.cpu), peaks.values().sum());
        BackgroundUsage { cpu, discards_children, memory, has_lost_process, waiting, cores: self.cores }
    }
}

impl BackgroundUsage {
    /// Whether it kept its own cores busy through a sample of length `span`, with further threads waiting for them.
    pub fn lacked_cores(&self, span: Duration) -> bool {
        !self.cores.is_empty()
            && span >= MIN_SPAN
            && self.cpu >= span.mul_f64(0.8 * self.cores.len() as f64)
            && self.waiting.total_wait >= self.cpu / 2
    }

    /// Counts the job as a part of the measured program. Waiting for each other is then no interference, and other
    /// work on the job's cores is.
    pub fn add_to(&self, usage: &mut CpuUsage) {
        usage.include(self.cpu, self.waiting, &self.cores);
    }
}

/// The CPU time of all the descendants that a supervisor has had, and those that it has now.
///
/// A process that is reaped while the times are read would be missed or counted twice. That is common, because a
/// server's process for a connection ends just as the client does.
fn tree_cpu_time(supervisor: u32) -> (Duration, Vec<u32>) {
    let (mut cpu, mut processes) = (Duration::ZERO, scheduler::descendants_of(supervisor));
    for _ in 0..MAX_READS {
        cpu = scheduler::cpu_time(&processes) + scheduler::reaped_cpu_time(supervisor);
        if std::mem::replace(&mut processes, scheduler::descendants_of(supervisor)) == processes {
            break;
        }
    }
    (cpu, processes)
}

fn status(process: u32) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/status")).unwrap_or_default()).into_owned()
}

fn ignores_child_signal(process: u32) -> bool {
    let status = status(process);
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (libc::SIGCHLD - 1)) != 0)
}

/// The bytes on a line such as `VmRSS:  1660 kB`.
fn field(text: &str, name: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.split_whitespace().next()?.parse::<u64>().ok()? * 1_024)
}

/// A process's proportional set size, and what it has freed since its peak if that was during the sample. It is `None`
/// for a process that has exited. Another user's process tells only its resident size.
fn peak_memory(process: u32, is_peak_recent: bool) -> Option<u64> {
    let status = status(process);
    let resident = field(&status, "VmRSS:")?;
    let peak = field(&status, "VmHWM:").filter(|_| is_peak_recent).unwrap_or(resident);
    let rollup = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap_or_default();
    Some(field(&rollup, "Pss:").unwrap_or(resident) + peak.saturating_sub(resident))
}
