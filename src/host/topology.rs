//! Assigns CPUs to processes, taking account of physical cores and NUMA nodes.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use rustix::thread::{CpuSet, sched_getaffinity};

/// One hardware thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cpu {
    /// Its NUMA node.
    node: usize,
    /// Its physical core, identified by that core's first hardware thread.
    core: usize,
    id: usize,
}

/// The hardware threads that this process may run on, sorted by NUMA node and core.
#[derive(Debug, Clone)]
pub struct Topology(Vec<Cpu>);

impl Topology {
    pub fn get() -> &'static Self {
        static TOPOLOGY: LazyLock<Topology> = LazyLock::new(Topology::detect);
        &TOPOLOGY
    }

    fn detect() -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let describe = |id: usize| {
            let folder = format!("/sys/devices/system/cpu/cpu{id}");
            let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let node = entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
            let siblings = fs::read_to_string(format!("{folder}/topology/thread_siblings_list")).unwrap_or_default();
            let core = siblings.split([',', '-', '\n']).next().and_then(|first| first.parse().ok());
            Cpu { node: node.unwrap_or(0), core: core.unwrap_or(id), id }
        };
        Self::new((0..CpuSet::MAX_CPU).filter(|id| allowed.is_set(*id)).map(describe).collect())
    }

    fn new(mut cpus: Vec<Cpu>) -> Self {
        cpus.sort();
        Self(cpus)
    }

    pub fn cpus(&self) -> Vec<usize> {
        self.0.iter().map(|cpu| cpu.id).collect()
    }

    /// Sets `threads` CPUs aside, and returns them with what is left, or `None` if nothing would be. The rest has none
    /// of their cores' other hardware threads, unless it would then be empty.
    pub fn set_aside(&self, threads: usize) -> Option<(Vec<usize>, Self)> {
        let last = *self.0.last()?;
        let taken = (self.filtered(|cpu| cpu.core != last.core).assign(1, threads))
            .or_else(|| self.filtered(|cpu| *cpu != last).assign(1, threads))?
            .swap_remove(0);
        let is_touched = |core: usize| self.0.iter().any(|cpu| cpu.core == core && taken.contains(&cpu.id));
        let apart = self.filtered(|cpu| !is_touched(cpu.core));
        let rest = if apart.0.is_empty() { self.filtered(|cpu| !taken.contains(&cpu.id)) } else { apart };
        Some((taken, rest))
    }

    /// Like [`set_aside`](Self::set_aside), for half of the physical cores with all their hardware threads.
    pub fn set_half_aside(&self) -> Option<(Vec<usize>, Self)> {
        let cores: Vec<&[Cpu]> = self.0.chunk_by(|a, b| a.core == b.core).collect();
        if cores.len() < 2 {
            return self.set_aside((self.0.len() / 2).max(1));
        }
        let (first, second) = cores.split_at(cores.len() / 2);
        Some((Self(first.concat()).cpus(), Self(second.concat())))
    }

    /// Divides the CPUs among `jobs`. Each gets as many whole physical cores as the others and at most `max_cores`,
    /// all in one NUMA node, and the nodes fill evenly. Returns `None` if there are fewer physical cores than jobs.
    pub fn divide(&self, jobs: usize, max_cores: usize) -> Option<Vec<Vec<usize>>> {
        let nodes = self.0.chunk_by(|a, b| a.node == b.node);
        let nodes: Vec<Vec<&[Cpu]>> = nodes.map(|node| node.chunk_by(|a, b| a.core == b.core).collect()).collect();
        let fits = |size: &usize| nodes.iter().map(|cores| cores.len() / size).sum::<usize>() >= jobs;
        let size = (1..=max_cores).rev().find(fits)?;
        let in_nodes = nodes.iter().flat_map(|cores| cores.chunks_exact(size).enumerate());
        let mut sets: Vec<(usize, Vec<Cpu>)> = in_nodes.map(|(rank, cores)| (rank, cores.concat())).collect();
        sets.sort_by_key(|(rank, _)| *rank);
        sets.truncate(jobs);
        sets.sort_by_key(|(_, cpus)| cpus[0]);
        Some(sets.into_iter().map(|(_, cpus)| Self(cpus).cpus()).collect())
    }

    fn filtered(&self, keeps: impl Fn(&Cpu) -> bool) -> Self {
        Self(self.0.iter().copied().filter(keeps).collect())
    }

    /// Gives each of `procs` processes `threads` CPUs of its own, or returns `None` if there are too few. A core's
    /// second hardware thread is used only when every core is in use, and a process stays within one NUMA node if it
    /// fits.
    pub fn assign(&self, procs: usize, threads: usize) -> Option<Vec<Vec<usize>>> {
        let wanted = procs.checked_mul(threads).filter(|wanted| *wanted <= self.0.len())?;
        let sibling_rank =
            |index: &usize| self.0[..*index].iter().rev().take_while(|cpu| cpu.core == self.0[*index].core).count();
        let mut usable: Vec<usize> = (0..self.0.len()).collect();
        usable.sort_by_key(sibling_rank);
        usable.truncate(wanted.max(usable.iter().filter(|index| sibling_rank(index) == 0).count()));
        usable.sort_unstable();
        let mut nodes: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        usable.into_iter().for_each(|index| nodes.entry(self.0[index].node).or_default().push(self.0[index].id));
        let mut take = || {
            let mut cpus = Vec::new();
            while cpus.len() < threads {
                let missing = threads - cpus.len();
                let free = nodes.values_mut().rev().max_by_key(|free| free.len().min(missing))?;
                cpus.extend(free.drain(..missing.min(free.len())));
            }
            Some(cpus)
        };
        (0..procs).map(|_| take()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two nodes of three cores, whose second threads are numbered 6 to 11.
    fn two_sockets() -> Topology {
        Topology::new((0..12).map(|id| Cpu { node: id % 6 / 3, core: id % 6, id }).collect())
    }

    #[test]
    fn physical_cores_come_first_and_a_process_keeps_to_a_node() {
        assert_eq!(two_sockets().assign(2, 2), Some(vec![vec![0, 1], vec![3, 4]]));
        assert_eq!(two_sockets().assign(3, 2), Some(vec![vec![0, 1], vec![3, 4], vec![2, 5]]));
        assert_eq!(two_sockets().assign(1, 6), Some(vec![vec![0, 1, 2, 3, 4, 5]]));
    }

    #[test]
    fn cpus_that_are_set_aside_share_no_core_with_the_rest_while_there_are_enough() {
        let split = |parts: Option<(Vec<usize>, Topology)>| parts.map(|(taken, rest)| (taken, rest.cpus()));
        assert_eq!(split(two_sockets().set_half_aside()), Some((vec![0, 6, 1, 7, 2, 8], vec![3, 9, 4, 10, 5, 11])));
        assert_eq!(split(two_sockets().set_aside(3)), Some((vec![0, 1, 2], vec![3, 9, 4, 10, 5, 11])));
        assert_eq!(two_sockets().set_aside(10).unwrap().1.cpus(), [5, 11]);
        assert_eq!(two_sockets().set_aside(11).unwrap().1.cpus(), [11]);
        assert!(two_sockets().set_aside(12).is_none());
        assert!(Topology::new(vec![Cpu { node: 0, core: 0, id: 0 }]).set_half_aside().is_none());
    }

    #[test]
    fn jobs_get_equal_numbers_of_whole_cores_within_a_node() {
        assert_eq!(two_sockets().divide(2, 6), Some(vec![vec![0, 6, 1, 7, 2, 8], vec![3, 9, 4, 10, 5, 11]]));
        assert_eq!(two_sockets().divide(3, 4), Some(vec![vec![0, 6], vec![1, 7], vec![3, 9]]));
        assert_eq!(two_sockets().divide(2, 1), Some(vec![vec![0, 6], vec![3, 9]]));
        assert_eq!(two_sockets().divide(7, 1), None);
    }

    #[test]
    fn the_threads_of_a_core_go_to_one_process() {
        assert_eq!(two_sockets().assign(2, 6), Some(vec![vec![0, 6, 1, 7, 2, 8], vec![3, 9, 4, 10, 5, 11]]));
        assert_eq!(two_sockets().assign(13, 1), None);
    }
}
