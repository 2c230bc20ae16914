//! Reads the scheduler's accounts from `/proc`: the time of each core, and that of runner's processes and threads.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::time::Duration;

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

use super::supervisor::schedstat::ThreadTimes;

/// The unit of the times in `/proc/stat` and `/proc/PID/stat`, which is `USER_HZ` on every supported architecture.
pub const TICK: Duration = Duration::from_millis(10);

/// The seconds since boot in which one core ran no process. Unlike its busy time, they don't rest on sampling.
#[derive(Debug, Clone, Copy)]
pub struct CoreTimes {
    pub idle: f64,
    /// The time in which it had work, but the hypervisor ran something else.
    pub stolen: f64,
}

/// The times of each core, by its number.
pub fn core_times() -> BTreeMap<usize, CoreTimes> {
    let parse = |line: &str| {
        let mut fields = line.strip_prefix("cpu")?.split(' ');
        let core = fields.next()?.parse().ok()?;
        let seconds: Vec<f64> =
            fields.map_while(|ticks| Some(TICK.as_secs_f64() * ticks.parse::<f64>().ok()?)).collect();
        let [_user, _nice, _system, idle, iowait, _irq, _softirq, stolen, ..] = seconds[..] else { return None };
        Some((core, CoreTimes { idle: idle + iowait, stolen }))
    };
    fs::read_to_string("/proc/stat").unwrap_or_default().lines().filter_map(parse).collect()
}

/// The live processes that this thread has started, directly or not.
pub fn descendants() -> Vec<u32> {
    with_descendants(children("/proc/thread-self/children"))
}

/// The processes that `process` has started, directly or not, and that haven't been reaped.
pub fn descendants_of(process: u32) -> Vec<u32> {
    with_descendants(vec![process]).split_off(1)
}

fn children(path: &str) -> Vec<u32> {
    fs::read_to_string(path).unwrap_or_default().split_whitespace().flat_map(str::parse).collect()
}

fn with_descendants(mut found: Vec<u32>) -> Vec<u32> {
    let mut next = 0;
    while let Some(&process) = found.get(next) {
        found.extend(threads(process).flat_map(|thread| children(&format!("/proc/{process}/task/{thread}/children"))));
        next += 1;
    }
    found
}

fn threads(process: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Moves every thread of `processes` to `cpus`, or to all that runner may use if there are none.
pub fn pin(processes: &[u32], cpus: &[usize]) {
    let mut set = if cpus.is_empty() { sched_getaffinity(None).unwrap_or_default() } else { CpuSet::new() };
    cpus.iter().for_each(|cpu| set.set(*cpu));
    let all = processes.iter().flat_map(|process| threads(*process));
    // A thread may have exited meanwhile.
    all.filter_map(|thread| Pid::from_raw(thread.cast_signed())).for_each(|id| _ = sched_setaffinity(Some(id), &set));
}

/// The times of the live threads of `processes`, by thread ID.
pub fn thread_times(processes: &[u32]) -> HashMap<u32, ThreadTimes> {
    let of_process = |&process: &u32| {
        let read = move |thread| Some((thread, ThreadTimes::read(format!("/proc/{process}/task/{thread}/schedstat"))?));
        threads(process).filter_map(read)
    };
    processes.iter().flat_map(of_process).collect()
}

/// The CPU time of all the threads that a process has had. It is zero if the process is gone.
pub fn process_cpu_time(process: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to live values of the right types.
    unsafe {
        if libc::clock_getcpuclockid(process.cast_signed(), &raw mut clock) == 0 {
            libc::clock_gettime(clock, &raw mut time);
        }
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The CPU time of `processes`, and of the descendants that they have reaped.
pub fn cpu_time(processes: &[u32]) -> Duration {
    processes.iter().map(|process| process_cpu_time(*process) + reaped_cpu_time(*process)).sum()
}

/// The CPU time of the descendants that a process has reaped.
pub fn reaped_cpu_time(process: u32) -> Duration {
    let read = || {
        let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
        // The command name may contain spaces and parentheses. `cutime` and `cstime` are the 14th and 15th after it.
        let stat = String::from_utf8_lossy(&stat);
        let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(13).take(2).flat_map(str::parse::<f64>);
        Some(TICK.mul_f64(ticks.sum::<f64>().max(0.0)))
    };
    read().unwrap_or_default()
}
