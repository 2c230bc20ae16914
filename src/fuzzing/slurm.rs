//! Fuzzes the parsers of Slurm's output.

use crate::config::experiment::parse_slurm_time;
use crate::workflow::slurm::queue;

/// The input is what `squeue`, `sbatch`, `scontrol` or `sinfo` printed.
pub fn slurm(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for entry in queue::entries(&text, &["r-1"]).into_iter().flatten() {
        assert_eq!(queue::JobState::parse(&entry.state.label()).has_ended(), entry.state.has_ended());
    }
    _ = (queue::job_id(&text), queue::time_left(&text), queue::array_limit(&text), parse_slurm_time(&text));
    _ = [None, Some("gpu,cpu")].map(|partition| queue::node_size(&text, partition));
}
