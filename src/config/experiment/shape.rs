//! `[slurm]`: the shape of the job that a point needs. Doc comments on its keys are shown by editors.

use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::document::{Node, OneOrMany, Word};
use crate::model::{Key, Result, limits};

/// The keys that say what a point needs, as opposed to how one cluster provides it.
pub const PORTABLE_KEYS: [&str; 7] = ["time", "nodes", "gpus", "cpus", "exclusive", "jobs", "retries"];
/// The `sbatch` options that runner sets itself, or that would keep it from tracking the job.
const RESERVED_LONG_OPTIONS: [&str; 11] = [
    "array",
    "job-name",
    "output",
    "chdir",
    "wrap",
    "wait",
    "quiet",
    "test-only",
    "clusters",
    "dependency",
    "open-mode",
];
const RESERVED_SHORT_OPTIONS: [char; 8] = ['a', 'J', 'o', 'D', 'W', 'Q', 'M', 'd'];

/// The jobs that `--on slurm` submits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SlurmTable")]
pub struct JobShape {
    pub partition: Option<Word>,
    pub account: Option<Word>,
    pub qos: Option<Word>,
    /// Each job's time limit, such as "30m" or "1-12:00:00". A number is in minutes, as in Slurm.
    /// By default the partition's limit.
    time: Option<Word>,
    /// Nodes for each job. 1 by default.
    nodes: Option<NonZeroUsize>,
    /// GPUs for each job, as a count or as "TYPE:COUNT".
    pub gpus: Option<Word>,
    /// Cores on each node, for a job that isn't exclusive.
    pub cpus: Option<NonZeroUsize>,
    /// Whether jobs have their nodes to themselves. Other jobs disturb samples, so this is on by default
    /// unless `cpus` is given.
    exclusive: Option<bool>,
    /// How many jobs to spread the points over. 1 by default.
    jobs: Option<NonZeroUsize>,
    /// How often a job is restarted after a pre-emption, a node's failure, or a time limit by which it had got no
    /// further. 3 by default.
    retries: Option<u32>,
    /// Lines of bash to run first in each job, such as module loads. Substituted values are quoted.
    #[serde(default)]
    pub setup: OneOrMany<String>,
    /// Further arguments for `sbatch`.
    #[serde(default)]
    options: OneOrMany<Word>,
}

impl JobShape {
    /// Reads and checks a table whose templates have been rendered.
    pub(super) fn read(table: &Node) -> Result<Self> {
        let shape: Self = table.parse()?;
        let fail = |key: &str, message: String, help: &str| Err(table.nearest(key).error(message).help(help));
        if let Some(Word(time)) = shape.time.as_ref().filter(|_| shape.time_limit().is_none()) {
            return fail("time", format!("`{time}` is not a time limit"), "write one like \"30m\" or \"1-12:00:00\"");
        }
        if shape.jobs() > limits::SHARDS {
            let message = format!("`jobs` is limited to {}", limits::SHARDS);
            return fail("jobs", message, "runner packs many points into each job");
        }
        let named =
            [("partition", &shape.partition), ("account", &shape.account), ("qos", &shape.qos), ("gpus", &shape.gpus)];
        let options = shape.options.as_slice().iter().map(|word| ("options", word));
        let named = named.into_iter().filter_map(|(key, word)| Some((key, word.as_ref()?)));
        if let Some((key, _)) = named.chain(options).find(|(_, word)| word.0.contains(char::is_control)) {
            let message = format!("`{key}` holds a line break or another control character");
            return fail(key, message, "put lines of the script under `setup`");
        }
        let options = shape.options();
        let mut names = options.iter().map(|option| option[0].split('=').next().unwrap_or_default());
        if let Some(name) = names.find(|name| !is_allowed_option(name)) {
            let help = "runner names, places and follows its jobs itself; give options such as \"--mem=0\"";
            return fail("options", format!("`{name}` can't be given to sbatch here"), help);
        }
        Ok(shape)
    }

    pub fn key(&self) -> Key {
        Key::of(self)
    }

    /// A hash of what changes the result of a measurement between jobs: the set-up script and the type of GPU.
    pub fn environment_key(&self) -> Key {
        Key::of(&(&self.setup, self.gpus.as_ref().and_then(|gpus| Some(gpus.0.rsplit_once(':')?.0))))
    }

    pub fn nodes(&self) -> usize {
        self.nodes.map_or(1, usize::from)
    }

    pub fn jobs(&self) -> usize {
        self.jobs.map_or(1, usize::from)
    }

    pub fn is_exclusive(&self) -> bool {
        self.exclusive.unwrap_or(self.cpus.is_none())
    }

    /// How often a job may start, counting the first time.
    pub fn max_attempts(&self) -> u32 {
        self.retries.unwrap_or(3).saturating_add(1)
    }

    /// The time limit, rounded up to whole minutes as Slurm does.
    pub fn time_limit(&self) -> Option<Duration> {
        let text = &self.time.as_ref()?.0;
        let limit = parse_slurm_time(text).or_else(|| humantime::parse_duration(text).ok())?;
        Some(limit.as_secs().div_ceil(60)).filter(|minutes| (1..1 << 26).contains(minutes)).map(Duration::from_mins)
    }

    /// The further arguments for `sbatch`, grouped into each option and the values that follow it.
    pub fn options(&self) -> Vec<Vec<&str>> {
        let mut options: Vec<Vec<&str>> = Vec::new();
        for Word(word) in self.options.as_slice() {
            match (options.last_mut(), word.split_once(' ')) {
                (Some(last), _) if !word.starts_with('-') => last.push(word),
                (_, Some((name, value))) if !name.contains('=') => options.push(vec![name, value.trim()]),
                _ => options.push(vec![word]),
            }
        }
        options
    }
}

/// Whether `name` is an option, and not a reserved one. `sbatch` also accepts any prefix of a long option.
fn is_allowed_option(name: &str) -> bool {
    match name.strip_prefix("--") {
        Some(long) => long.is_empty() || !RESERVED_LONG_OPTIONS.iter().any(|reserved| reserved.starts_with(long)),
        None => name.strip_prefix('-').is_some_and(|short| !short.starts_with(RESERVED_SHORT_OPTIONS)),
    }
}

/// Parses a duration in one of Slurm's formats: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
pub fn parse_slurm_time(text: &str) -> Option<Duration> {
    let number = |digits: &str| digits.parse::<u32>().ok().map(u64::from);
    let (days, clock) = text.trim().split_once('-').map_or((None, text.trim()), |(days, clock)| (Some(days), clock));
    let fields: Vec<u64> = clock.split(':').map(number).collect::<Option<_>>()?;
    let units: &[u64] = if days.is_some() || fields.len() == 3 { &[3_600, 60, 1] } else { &[60, 1] };
    let seconds: u64 = fields.iter().zip(units.get(..fields.len())?).map(|(field, unit)| field * unit).sum();
    Some(Duration::from_secs(days.map_or(Some(0), number)? * 86_400 + seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_slurm_reads_them() {
        let minutes = |text: &str| {
            JobShape { time: Some(Word(text.into())), ..JobShape::default() }
                .time_limit()
                .map(|limit| limit.as_secs() / 60)
        };
        let texts = ["5", "5:01", "1:30:00", "1-2", "1-0:30", "2-00:00:00", "90s", "1h 30m"];
        assert_eq!(texts.map(minutes), [5, 6, 90, 1_560, 1_470, 2_880, 2, 90].map(Some));
        assert_eq!(["0", "UNLIMITED", "1:2:3:4", "-5", ""].map(minutes), [None; 5]);
    }
}
