//! Where a run's results came from: the commit, the machine and its speed, and the input files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Key;

/// The state of the repository that holds the experiment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GitState {
    /// Absent if the repository has no commits yet.
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Whether tracked files had uncommitted changes.
    pub dirty: bool,
}

/// The machine that an invocation ran on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    pub name: String,
    pub cpu: String,
    pub arch: String,
    /// A hash of the processor's feature flags.
    pub features: Key,
    /// The number of cores that the process may use.
    pub cores: usize,
    /// The memory that the process may use, in bytes.
    pub memory: u64,
    pub os: String,
    pub kernel: String,
    /// The processor's frequency governor.
    pub governor: Option<String>,
    /// The number of nodes in the Slurm allocation, or 1 outside Slurm. Version 0.1.0 didn't record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<usize>,
    /// Whether the processor says that it runs under a hypervisor.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_virtual: bool,
}

impl Machine {
    /// The facts that are shown to users, each with its label.
    pub fn facts(&self) -> [(&'static str, String); 7] {
        [
            ("host", self.name.clone()),
            ("processor", self.cpu.clone()),
            ("number of cores", self.cores.to_string()),
            ("memory", format!("{} GiB", (self.memory as f64 / f64::from(1 << 30)).round())),
            ("system", self.os.clone()),
            ("kernel", self.kernel.clone()),
            ("governor", self.governor.clone().unwrap_or("none".into())),
        ]
    }

    /// Lists each fact that differs as its label, its value on this machine and its value on `other`.
    pub fn differences(&self, other: &Self) -> Vec<(&'static str, String, String)> {
        let differing = self.facts().into_iter().zip(other.facts()).filter(|(ours, theirs)| ours != theirs);
        differing.map(|((label, ours), (_, theirs))| (label, ours, theirs)).collect()
    }
}

/// The machine's speed at one moment, as the seconds that it took for some fixed work.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    /// Arithmetic on one core.
    pub compute: f64,
    /// A pass over a buffer on one core.
    pub memory: f64,
    /// The arithmetic on all usable cores at once, on the core that was fastest.
    pub fastest_core: f64,
    /// The same, on the core that was slowest.
    pub slowest_core: f64,
    /// How many other threads were running or ready to run, for each core of the machine.
    pub load: Option<f64>,
}

/// A file that the experiment refers to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InputFile {
    /// Relative to the experiment's folder, unless the file was given by an absolute path or found on the PATH.
    pub path: String,
    /// Absent for a file that only appears in a command's arguments, since it might be the command's output.
    pub hash: Option<Key>,
    /// Whether the experiment's own commands write the file. `hash` is that of its content before the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
}
