//! Reads Slurm's answers.

use std::time::Duration;

use crate::config::experiment::parse_clock;
use crate::model::limits;

/// What `squeue` is asked to print.
pub const FORMAT: &str = "%j|%F|%K|%T|%N|%r";

/// One job, or one task of an array.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub name: String,
    pub id: u64,
    pub task: usize,
    pub state: State,
    pub nodes: String,
    pub reason: String,
}

/// A state by its long name.
#[derive(Debug, Clone, PartialEq)]
pub struct State(String);

/// Each with its short name. Any other state, even an unknown one, may still lead to running.
const ENDS: [(&str, &str); 10] = [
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

impl State {
    /// Takes `CANCELLED by 1000` and a name that was cut short with `+`, too.
    pub fn parse(text: &str) -> Self {
        let word = text.split_whitespace().next().unwrap_or_default().to_ascii_uppercase();
        let stem = word.strip_suffix('+');
        // What is cut this short could be COMPLETING as well.
        let is_cut = |long: &str| {
            stem.is_some_and(|stem| long.starts_with(stem) && !"COMPLETING".starts_with(stem) && stem.len() > 3)
        };
        let end = ENDS.iter().find(|(long, short)| word == *short || is_cut(long));
        Self(end.map_or(word.clone(), |(long, _)| (*long).into()))
    }

    pub fn has_ended(&self) -> bool {
        ENDS.iter().any(|(long, _)| *long == self.0)
    }

    pub fn is(&self, name: &str) -> bool {
        self.0 == name
    }

    pub fn word(&self) -> String {
        self.0.to_ascii_lowercase()
    }
}

/// `None` if a line about one of `names` can't be read, since a job that is passed over would seem to have vanished.
pub fn entries(text: &str, names: &[&str]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    for line in text.lines().filter(|line| names.iter().any(|name| line.contains(name))) {
        let [name, id, tasks, state, nodes, reason] = line.splitn(6, '|').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (id, state) = (id.split('_').next()?.parse().ok()?, State::parse(state));
        let entry = |task| Entry {
            name: name.into(),
            id,
            task,
            state: state.clone(),
            nodes: nodes.into(),
            reason: reason.into(),
        };
        entries.extend(indices(tasks)?.into_iter().map(entry));
        if entries.len() > 4 * limits::SHARDS {
            return None;
        }
    }
    Some(entries)
}

/// `3`, `N/A` for a job that is no array, or pending tasks such as `[0-6:2,9%4]`.
fn indices(text: &str) -> Option<Vec<usize>> {
    if ["N/A", "4294967294"].contains(&text) {
        return Some(vec![0]);
    }
    let list = match text.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']')?,
        None => text,
    };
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

/// From `sbatch --parsable`, which prints `id` or `id;cluster`, perhaps among a site's notices.
pub fn job_id(text: &str) -> Option<u64> {
    text.lines().rev().find_map(|line| {
        line.trim()
            .trim_start_matches("Submitted batch job ")
            .split([';', ' '])
            .next()?
            .parse()
            .ok()
            .filter(|_| !line.trim().contains(' ') || line.starts_with("Submitted"))
    })
}

/// From `scontrol show job`.
pub fn time_left(text: &str) -> Option<Duration> {
    let field = |name: &str| text.split_whitespace().find_map(|word| parse_clock(word.strip_prefix(name)?));
    Some(field("TimeLimit=")?.saturating_sub(field("RunTime=")?))
}

/// From `scontrol show config`: the most tasks in an array, which is 0 where there are no arrays.
pub fn array_limit(text: &str) -> usize {
    let setting = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix('='));
    let size = setting("MaxArraySize").and_then(|size| size.trim().parse().ok()).unwrap_or(1_001);
    let tasks = setting("SchedulerParameters")
        .and_then(|list| list.split(',').find_map(|item| item.trim().strip_prefix("max_array_tasks=")?.parse().ok()));
    tasks.map_or(size, |tasks: usize| tasks.min(size))
}

/// Cores, bytes of memory and GPUs of a partition's nodes, from `sinfo -o "%P|%c|%m|%G"`. `None` asks for the default one.
pub fn node_size(text: &str, partition: Option<&str>) -> Option<(usize, usize, usize)> {
    let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok();
    text.lines().find_map(|line| {
        let [name, cores, megabytes, resources] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_wanted = partition
            .map_or(name.ends_with('*'), |list| list.split(',').any(|wanted| wanted == name.trim_end_matches('*')));
        let gpus = resources
            .split(',')
            .find_map(|resource| number(resource.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?));
        is_wanted.then_some((number(cores)?, number(megabytes)?.saturating_mul(1 << 20), gpus.unwrap_or(0)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_state_that_is_known_to_be_final_ends_a_job() {
        for text in [
            "COMPLETED",
            "CANCELLED by 1000",
            "CANCELLED+",
            "CA",
            "OUT_OF_ME+",
            "NODE_FAIL",
            "TO",
            "PREEMPTED",
            "BOOT_FAIL",
            "DEADLINE",
        ] {
            assert!(State::parse(text).has_ended(), "{text}");
        }
        for text in [
            "PENDING",
            "COMPLETING",
            "COMPLET+",
            "CG",
            "CONFIGURING",
            "REQUEUED",
            "REQUEUE_HOLD",
            "SPECIAL_EXIT",
            "SUSPENDED",
            "STAGE_OUT",
            "NEW_IN_2030",
            "",
        ] {
            assert!(!State::parse(text).has_ended(), "{text}");
        }
        assert!(State::parse("CANCELLED by 0").is("CANCELLED") && State::parse("OUT_OF_ME+").is("OUT_OF_MEMORY"));
    }

    #[test]
    fn collapsed_tasks_are_listed_and_a_cut_list_is_no_answer() {
        let tasks = |text: &str| {
            entries(text, &["r-1"]).map(|entries| entries.iter().map(|entry| entry.task).collect::<Vec<_>>())
        };
        assert_eq!(
            tasks("CLUSTER: one\nr-1|7|[0-4:2,9%2]|PENDING||(JobArrayTaskLimit)\nr-1|7|1|RUNNING|n[1-2]|None\n"),
            Some(vec![0, 2, 4, 9, 1])
        );
        assert_eq!(tasks("r-1|7|N/A|PENDING||ReqNodeNotAvail, UnavailableNodes:a|b"), Some(vec![0]));
        assert_eq!(tasks("other|8|0|RUNNING|n1|None"), Some(vec![]));
        for cut in [
            "r-1|7|[1,3,5,7...]|PENDING||None",
            "r-1|7|[1,3,5|PENDING||None",
            "r-1|7|0|RUNN",
            "r-1|7|0-99999999999|PENDING||",
        ] {
            assert_eq!(tasks(cut), None, "{cut}");
        }
    }

    #[test]
    fn the_other_answers_are_read() {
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
        let nodes = "cpu*|64+|256000|(null)\ngpu|32|1024|gpu:a100:4(S:0-1)";
        assert_eq!(
            [None, Some("gpu"), Some("none")].map(|name| node_size(nodes, name)),
            [Some((64, 256_000 << 20, 0)), Some((32, 1 << 30, 4)), None]
        );
    }
}
