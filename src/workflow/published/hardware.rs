//! The facts that must be the same on two machines for their figures to be expected to agree.

use crate::model::{Bindings, InvocationStart, Machine};

#[derive(Debug, PartialEq)]
pub struct Hardware {
    processor: String,
    device: Option<String>,
    /// The usable cores of one node.
    pub cores: usize,
    pub nodes: usize,
}

impl Hardware {
    /// The hardware of a run. `machines` are those of all its jobs, of which the largest gives the number of nodes.
    /// `overrides` holds the facts that `--set host.…` gives in place of the real ones.
    pub fn of(start: &InvocationStart, machines: &[Machine], overrides: &Bindings) -> Self {
        let recorded_nodes = machines.iter().chain([&start.machine]).filter_map(|machine| machine.nodes).max();
        let requested_nodes = || Some(start.experiment["slurm"]["nodes"].as_u64()? as usize);
        let cores = overrides.get("cores").and_then(|cores| cores.as_f64());
        Self {
            processor: overrides.get("cpu").map_or(start.machine.cpu.clone(), ToString::to_string),
            device: start.layout.device("name").map(String::from),
            cores: cores.map_or(start.machine.cores, |cores| cores as usize),
            nodes: recorded_nodes.or_else(requested_nodes).unwrap_or(1),
        }
    }
}
