//! Parses what Slurm's commands print.

use std::time::Duration;

use crate::config::experiment::parse_slurm_time;
use crate::model::limits;

/// The format that `squeue` is given. It has a column for each field of [`QueueEntry`], in order.
pub const FORMAT: &str = "%j|%F|%K|%T|%N|%r";

/// One job in the queue, or one task of a job array.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueEntry {
    pub name: String,
    /// The id of the job, or of the whole array.
    pub id: u64,
    /// The index in the array, or 0 for a job that isn't one.
    pub task: usize,
    pub state: JobState,
    pub nodes: String,
    /// Why the job is in its state, or `None` as text.
    pub reason: String,
}

/// A job's state in upper case. A final state always has its long name.
#[derive(Debug, Clone, PartialEq)]
pub struct JobState(String);

/// The long and short names of the final states. A job in any other state, even an unknown one, may still run.
const FINAL_STATES: [(&str, &str); 10] = [
    ("COMPLETED", "CD"),
    ("FAILED", "F"),
    ("CANCELLED", "CA"),
    ("TIMEOUT", "TO"),
    ("OUT_OF_MEMORY", "OOM"),
    ("NODE_FAIL", "NF"),
    ("BOOT_FAIL", "BF"),
    ("DEADLINE", "DL"),
    ("PREEMPTED", "PR"),
    ("REVOKED", "RV"),
];

impl JobState {
    /// Also accepts forms such as `CANCELLED by 1000`, and names that were truncated with `+`.
    pub fn parse(text: &str) -> Self {
        let word = text.split_whitespace().next().unwrap_or_default().to_ascii_uppercase();
        // A name that is truncated so far that it could also be COMPLETING must not be taken for COMPLETED.
        let stem = word.strip_suffix('+').filter(|stem| stem.len() > 3 && !"COMPLETING".starts_with(stem));
        let matches = |(long, short): &(&str, &str)| word == *short || stem.is_some_and(|stem| long.starts_with(stem));
        Self(FINAL_STATES.into_iter().find(matches).map_or(word.clone(), |(long, _)| long.into()))
    }

    pub fn has_ended(&self) -> bool {
        FINAL_STATES.iter().any(|(long, _)| *long == self.0)
    }

    pub fn is(&self, name: &str) -> bool {
        self.0 == name
    }

    /// The name in lower case, for the user.
    pub fn label(&self) -> String {
        self.0.to_ascii_lowercase()
    }
}

/// Parses the lines of `squeue` that are about the jobs in `names`. If any of them can't be read the result is `None`,
/// because a job whose line was skipped would seem to have vanished.
pub fn entries(text: &str, names: &[&str]) -> Option<Vec<QueueEntry>> {
    let mut entries = Vec::new();
    for line in text.lines().filter(|line| names.iter().any(|name| line.contains(name))) {
        let [name, id, tasks, state, nodes, reason] = line.splitn(6, '|').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (id, state) = (id.split('_').next()?.parse().ok()?, JobState::parse(state));
        let entry = QueueEntry { name: name.into(), id, task: 0, state, nodes: nodes.into(), reason: reason.into() };
        entries.extend(task_indices(tasks)?.into_iter().map(|task| QueueEntry { task, ..entry.clone() }));
        if entries.len() > 4 * limits::SHARDS {
            return None;
        }
    }
    Some(entries)
}

/// Parses the task column: an index such as `3`, or a list of pending tasks such as `[0-6:2,9%4]`. A job that isn't an
/// array has `N/A`, or Slurm's number for no value.
fn task_indices(text: &str) -> Option<Vec<usize>> {
    if ["N/A", "4294967294"].contains(&text) {
        return Some(vec![0]);
    }
    let list = if let Some(rest) = text.strip_prefix('[') { rest.strip_suffix(']')? } else { text };
    let mut indices = Vec::new();
    for item in list.split('%').next()?.split(',') {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, step] =
            [first, last, step].map(|digits| digits.parse::<usize>().ok().filter(|number| *number <= limits::SHARDS));
        indices.extend((first?..=last?).step_by(step.filter(|step| *step > 0)?));
        if indices.len() > limits::SHARDS {
            return None;
        }
    }
    Some(indices)
}

/// Finds the job's id in the output of `sbatch --parsable`. That is `id` or `id;cluster`, but a site may add notices
/// around it, or wrap `sbatch` so that it prints its usual sentence.
pub fn job_id(text: &str) -> Option<u64> {
    let mut lines = text.lines().rev().filter(|line| !line.trim().contains(' ') || line.starts_with("Submitted"));
    lines.find_map(|line| line.trim().trim_start_matches("Submitted batch job ").split([';', ' ']).next()?.parse().ok())
}

/// Finds the time until a job's limit in the output of `scontrol show job`.
pub fn time_left(text: &str) -> Option<Duration> {
    let field = |name: &str| text.split_whitespace().find_map(|word| parse_slurm_time(word.strip_prefix(name)?));
    Some(field("TimeLimit=")?.saturating_sub(field("RunTime=")?))
}

/// Finds the most tasks that an array may have in the output of `scontrol show config`. It is 0 if the cluster has no
/// arrays, and Slurm's default if the output doesn't say.
pub fn array_limit(text: &str) -> usize {
    let setting = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix('='));
    let size = setting("MaxArraySize").and_then(|size| size.trim().parse().ok()).unwrap_or(1_001);
    let tasks = setting("SchedulerParameters")
        .and_then(|list| list.split(',').find_map(|item| item.trim().strip_prefix("max_array_tasks=")?.parse().ok()));
    tasks.map_or(size, |tasks: usize| tasks.min(size))
}

/// Finds the cores and physical cores, bytes of memory, GPUs and GPU API of a partition's nodes in the output of
/// `sinfo -o "%P|%c|%m|%G|%z"`.
/// `partition` may be a list with commas, and `None` stands for the default partition.
pub fn node_size(text: &str, partition: Option<&str>) -> Option<([usize; 2], usize, usize, &'static str)> {
    let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok();
    text.lines().find_map(|line| {
        let [name, cores, megabytes, resources, topology] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is_wanted = partition
            .map_or(name.ends_with('*'), |list| list.split(',').any(|wanted| wanted == name.trim_end_matches('*')));
        let gpus = resources
            .split(',')
            .find_map(|resource| number(resource.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?));
        // Only the name that the site gave the GPUs' type, such as `mi250x`, hints at their vendor.
        let is_amd = ["gpu:mi", "gpu:amd", "gpu:gfx"].iter().any(|start| resources.to_lowercase().contains(start))
            && !resources.contains("gpu:mig");
        let api = gpus.filter(|count| *count > 0).map_or("none", |_| if is_amd { "hip" } else { "cuda" });
        // The topology is sockets:cores:threads.
        let physical = topology.split(':').take(2).try_fold(1_usize, |product, it| product.checked_mul(number(it)?))?;
        is_wanted.then_some((
            [number(cores)?, physical.min(number(cores)?)],
            number(megabytes)?.saturating_mul(1 << 20),
            gpus.unwrap_or(0),
            api,
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_state_that_is_known_to_be_final_ends_a_job() {
        let ended = "COMPLETED,CANCELLED by 1000,CANCELLED+,CA,OUT_OF_ME+,NODE_FAIL,TO,PREEMPTED,BOOT_FAIL,DEADLINE";
        for text in ended.split(',') {
            assert!(JobState::parse(text).has_ended(), "{text}");
        }
        let others =
            "PENDING,COMPLETING,COMPLET+,CG,CONFIGURING,REQUEUED,REQUEUE_HOLD,SPECIAL_EXIT,SUSPENDED,STAGE_OUT";
        for text in others.split(',').chain(["NEW_IN_2030", ""]) {
            assert!(!JobState::parse(text).has_ended(), "{text}");
        }
        assert!(JobState::parse("CANCELLED by 0").is("CANCELLED") && JobState::parse("OUT_OF_ME+").is("OUT_OF_MEMORY"));
    }

    #[test]
    fn task_ranges_are_expanded_and_a_truncated_line_is_rejected() {
        let tasks = |text: &str| {
            entries(text, &["r-1"]).map(|entries| entries.iter().map(|entry| entry.task).collect::<Vec<_>>())
        };
        assert_eq!(
            tasks("CLUSTER: one\nr-1|7|[0-4:2,9%2]|PENDING||(JobArrayTaskLimit)\nr-1|7|1|RUNNING|n[1-2]|None\n"),
            Some(vec![0, 2, 4, 9, 1])
        );
        assert_eq!(tasks("r-1|7|N/A|PENDING||ReqNodeNotAvail, UnavailableNodes:a|b"), Some(vec![0]));
        assert_eq!(tasks("other|8|0|RUNNING|n1|None"), Some(vec![]));
        for line in [
            "r-1|7|[1,3,5,7...]|PENDING||None",
            "r-1|7|[1,3,5|PENDING||None",
            "r-1|7|0|RUNN",
            "r-1|7|0-99999999999|PENDING||",
        ] {
            assert_eq!(tasks(line), None, "{line}");
        }
    }

    #[test]
    fn the_output_of_sbatch_scontrol_and_sinfo_is_parsed() {
        assert_eq!(
            ["12\n", "12;west\n", "3 hours of your quota are left\n12\n5 more\n", "Submitted batch job 12", ""]
                .map(job_id),
            [Some(12), Some(12), Some(12), Some(12), None]
        );
        assert_eq!(
            time_left("JobId=3 RunTime=00:00:10 TimeLimit=1-00:00:00 TimeMin=N/A"),
            Some(Duration::from_secs(86_390))
        );
        assert_eq!(time_left("RunTime=00:00:10 TimeLimit=UNLIMITED"), None);
        assert_eq!(
            ["MaxArraySize = 0", "MaxArraySize  = 5000\nSchedulerParameters = a,max_array_tasks=300", ""]
                .map(array_limit),
            [0, 300, 1_001]
        );
        let nodes = "cpu*|64+|256000|(null)|2:16+:2\ngpu|32|1024|gpu:a100:4(S:0-1)|32:1:1\namd|8|1|gpu:mi250x:8|1:8:2";
        assert_eq!(
            [None, Some("gpu"), Some("amd"), Some("none")].map(|name| node_size(nodes, name)),
            [
                Some(([64, 32], 256_000 << 20, 0, "none")),
                Some(([32, 32], 1 << 30, 4, "cuda")),
                Some(([8, 8], 1 << 20, 8, "hip")),
                None
            ]
        );
    }
}
