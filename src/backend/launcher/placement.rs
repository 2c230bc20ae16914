//! Compares the CPUs that ranks really got with those that were asked for. Launchers ignore options that they don't
//! know, and sites have settings of their own, so the command line alone proves nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::host::Topology;
use crate::host::cpus::{CpuList, format_cpu_list, threads_per_core};

/// How ranks are to be bound to cores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CoreBinding {
    LauncherDefault,
    /// The site's or the point's own settings bind the ranks.
    Given,
    Unbound,
    CoresPerRank(usize),
}

/// Where one process may run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Placement {
    /// The host's name and Slurm's name for the node, since one host may serve as several nodes.
    pub node: (String, String),
    pub cpus: CpuList,
    pub threads_per_core: usize,
}

impl Placement {
    pub fn of_this_process() -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self {
            node: (host, std::env::var("SLURMD_NODENAME").unwrap_or_default()),
            cpus: Topology::get().cpus().into_iter().collect(),
            threads_per_core: threads_per_core(),
        }
    }
}

/// What the ranks' placements are checked against.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ExpectedPlacement {
    pub(super) binding: CoreBinding,
    pub(super) runner: Placement,
    /// Whether runner was given only some of its node's CPUs, so that ranks on that node must stay within them.
    pub(super) is_confined: bool,
}

impl ExpectedPlacement {
    /// A warning if the ranks aren't placed as expected.
    pub fn check<'p>(&self, ranks: impl IntoIterator<Item = &'p Placement>) -> Option<String> {
        let mut nodes: BTreeMap<_, Vec<&Placement>> = BTreeMap::new();
        ranks.into_iter().for_each(|rank| nodes.entry(&rank.node).or_default().push(rank));
        nodes.values().find_map(|ranks| Some(format!("{}: {}", self.check_node(ranks)?, describe(ranks))))
    }

    /// What is wrong with the ranks of one node.
    fn check_node(&self, ranks: &[&Placement]) -> Option<String> {
        let used: CpuList = ranks.iter().flat_map(|rank| &rank.cpus).copied().collect();
        let is_local = ranks[0].node == self.runner.node;
        if self.is_confined && is_local && !used.is_subset(&self.runner.cpus) {
            return Some(format!("ranks run outside runner's own CPUs ({})", format_cpu_list(&self.runner.cpus)));
        }
        match self.binding {
            CoreBinding::CoresPerRank(cores) => {
                let fits = |rank: &&Placement| (cores..=cores * rank.threads_per_core).contains(&rank.cpus.len());
                let overlap = ranks.iter().map(|rank| rank.cpus.len()).sum::<usize>() > used.len();
                let plural = if cores == 1 { "" } else { "s" };
                (overlap || !ranks.iter().all(fits))
                    .then(|| format!("the launcher didn't bind each rank to {cores} core{plural} of its own"))
            }
            CoreBinding::Unbound
                if ranks.iter().any(|rank| rank.cpus != used) || (is_local && used.len() < self.runner.cpus.len()) =>
            {
                Some("the launcher binds ranks that should be unbound".into())
            }
            _ => (ranks.len() > used.len()).then(|| "there are more ranks than CPUs, so they take turns".into()),
        }
    }
}

/// For example, "2 ranks on one node got CPUs 0-1 | 0-1".
fn describe(ranks: &[&Placement]) -> String {
    const SHOWN: usize = 4;
    let mut lists: Vec<&CpuList> = ranks.iter().map(|rank| &rank.cpus).collect();
    lists.sort();
    let rest = (lists.len() > SHOWN).then(|| "…".into());
    let lists: Vec<String> = lists.into_iter().take(SHOWN).map(format_cpu_list).chain(rest).collect();
    let who = if ranks.len() == 1 { "a rank".into() } else { format!("{} ranks on one node", ranks.len()) };
    format!("{who} got CPUs {}", lists.join(" | "))
}
