//! Counts the CPUs and physical cores that this process may use, and reads and writes the kernel's lists of CPUs.

use std::collections::BTreeSet;
use std::fs;

use super::machine::{machine, slurm_cpus};
use super::topology::Topology;

/// A set of CPUs, which are hardware threads, by their numbers.
pub type CpuList = BTreeSet<usize>;

/// The number of physical cores among the usable ones, which count each hardware thread.
pub fn physical_cores() -> usize {
    let cores: BTreeSet<CpuList> = Topology::get().cpus().into_iter().map(siblings).collect();
    cores.len().clamp(1, machine().cores)
}

/// The number of hardware threads in a core. Where cores differ, the first is one of the largest.
pub fn threads_per_core() -> usize {
    siblings(0).len()
}

/// Whether the affinity mask leaves out CPUs of this machine, or of the Slurm allocation on it.
pub fn is_confined() -> bool {
    let allotted = slurm_cpus().or_else(|| Some(read_cpu_list("online")?.len()));
    allotted.is_some_and(|allotted| Topology::get().cpus().len() < allotted)
}

/// The hardware threads of a CPU's core, including itself.
fn siblings(cpu: usize) -> CpuList {
    read_cpu_list(&format!("cpu{cpu}/topology/thread_siblings_list")).unwrap_or_else(|| [cpu].into())
}

fn read_cpu_list(file: &str) -> Option<CpuList> {
    parse_cpu_list(&fs::read_to_string(format!("/sys/devices/system/cpu/{file}")).ok()?)
}

/// Reads a list such as `0-3,8`.
pub fn parse_cpu_list(text: &str) -> Option<CpuList> {
    let mut cpus = CpuList::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).map(usize::from));
    }
    Some(cpus)
}

/// Writes a list such as `0-3,8`.
pub fn format_cpu_list(cpus: &CpuList) -> String {
    let cpus = Vec::from_iter(cpus.iter().copied());
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}
