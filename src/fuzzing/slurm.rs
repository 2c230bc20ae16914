//! Fuzzes the parsers of what Slurm and MPI launchers print.

use serde_json::json;

use crate::backend::launcher::placement::{CoreBinding, ExpectedPlacement};
use crate::backend::launcher::{MpiFamily, errors, trial};
use crate::config::experiment::parse_slurm_time;
use crate::host::cpus::{format_cpu_list, parse_cpu_list};
use crate::model::Failure;
use crate::workflow::slurm::queue;

/// The input is what `squeue`, `sbatch`, `scontrol`, `sinfo` or a launcher printed.
pub fn slurm(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for entry in queue::entries(&text, &["r-1"]).into_iter().flatten() {
        assert_eq!(queue::JobState::parse(&entry.state.label()).has_ended(), entry.state.has_ended());
    }
    _ = (queue::job_id(&text), queue::time_left(&text), queue::array_limit(&text), parse_slurm_time(&text));
    _ = [None, Some("gpu,cpu")].map(|partition| queue::node_size(&text, partition));
    launcher(&text);
    placement(&text);
}

fn launcher(text: &str) {
    MpiFamily::of(text);
    for (code, ranks) in [(1, 1), (139, 2)] {
        let failure = Failure::failed(format!("exit code {code}: {}", text.lines().last().unwrap_or_default()));
        drop(errors::classify(failure.with_output(text.into()).into(), ranks, ""));
    }
}

/// Takes the first rank's placement to be runner's own too.
fn placement(text: &str) {
    let ranks = Vec::from_iter(text.lines().filter_map(trial::parse_report).map(|(placement, _)| placement));
    let Some(runner) = ranks.first() else { return };
    if !runner.cpus.is_empty() {
        assert_eq!(parse_cpu_list(&format_cpu_list(&runner.cpus)).as_ref(), Some(&runner.cpus));
    }
    for (binding, is_confined) in
        [(CoreBinding::Given, true), (CoreBinding::Unbound, false), (CoreBinding::CoresPerRank(2), false)]
    {
        let expected = json!({"binding": binding, "runner": runner, "is_confined": is_confined});
        drop(serde_json::from_value::<ExpectedPlacement>(expected).unwrap().check(&ranks));
    }
}
