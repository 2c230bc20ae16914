//! `[slurm]`: the shape of the job that a point needs.

use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::document::{Node, OneOrMany, Word};
use crate::model::{Key, Result, limits};

/// The keys that say what a point needs, as opposed to how one site provides it.
pub const PORTABLE_KEYS: [&str; 7] = ["time", "nodes", "gpus", "cpus", "exclusive", "jobs", "retries"];
/// `sbatch` options that runner sets itself, or that would keep it from following the job.
const OWN_OPTIONS: [&str; 19] = [
    "--array",
    "-a",
    "--job-name",
    "-J",
    "--output",
    "-o",
    "--chdir",
    "-D",
    "--wrap",
    "--wait",
    "-W",
    "--quiet",
    "-Q",
    "--test-only",
    "--clusters",
    "-M",
    "--dependency",
    "-d",
    "--open-mode",
];

/// How `--on slurm` asks for jobs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SlurmTable")]
pub struct Shape {
    pub partition: Option<Word>,
    pub account: Option<Word>,
    pub qos: Option<Word>,
    /// Each job's limit, such as "30m" or "1-12:00:00". A number is in minutes, as for Slurm. By default the partition's.
    time: Option<Word>,
    /// Nodes for each job. 1 by default.
    nodes: Option<NonZeroUsize>,
    /// GPUs for each job, as a count or as "TYPE:COUNT".
    pub gpus: Option<Word>,
    /// Cores on each node, for a job that isn't exclusive.
    pub cpus: Option<NonZeroUsize>,
    /// Whether jobs have their nodes to themselves. On by default unless `cpus` is given, since neighbours disturb samples.
    exclusive: Option<bool>,
    /// How many jobs to spread the points over. 1 by default.
    jobs: Option<NonZeroUsize>,
    /// How often a job is started again after a time limit, a pre-emption or a node's failure. 3 by default.
    retries: Option<u32>,
    /// Lines of bash to run first in each job, such as module loads. Substituted values are quoted.
    #[serde(default)]
    pub setup: OneOrMany<String>,
    /// Further arguments for `sbatch`.
    #[serde(default)]
    options: OneOrMany<Word>,
}

impl Shape {
    /// `table` has been rendered.
    pub(super) fn read(table: &Node) -> Result<Self> {
        let shape: Self = table.parse()?;
        let refuse = |key: &str, message: String, help: &str| Err(table.nearest(key).error(message).help(help));
        if let Some(Word(time)) = shape.time.as_ref().filter(|_| shape.limit().is_none()) {
            return refuse("time", format!("`{time}` is not a time limit"), "write one like \"30m\" or \"1-12:00:00\"");
        }
        if shape.jobs() > limits::SHARDS {
            return refuse(
                "jobs",
                format!("`jobs` is limited to {}", limits::SHARDS),
                "runner packs many points into each job",
            );
        }
        let named =
            [("partition", &shape.partition), ("account", &shape.account), ("qos", &shape.qos), ("gpus", &shape.gpus)];
        let options = shape.options.as_slice().iter().map(|word| ("options", word));
        let words: Vec<_> =
            named.into_iter().filter_map(|(key, word)| Some((key, word.as_ref()?))).chain(options).collect();
        if let Some((key, _)) = words.iter().find(|(_, word)| word.0.contains(char::is_control)) {
            return refuse(
                key,
                format!("`{key}` holds a line break or another control character"),
                "put lines of the script under `setup`",
            );
        }
        for option in shape.options() {
            let name = option[0].split('=').next().unwrap_or_default();
            // Long options may be abbreviated.
            let is_own = |own: &&str| {
                if own.len() == 2 { name.starts_with(own) } else { name.len() > 2 && own.starts_with(name) }
            };
            if !name.starts_with('-') || OWN_OPTIONS.iter().any(is_own) {
                return refuse(
                    "options",
                    format!("`{name}` can't be given to sbatch here"),
                    "runner names, places and follows its jobs itself; give options such as \"--mem=0\"",
                );
            }
        }
        Ok(shape)
    }

    pub fn key(&self) -> Key {
        Key::of(self)
    }

    /// Tells apart jobs in which the same command would measure something else.
    pub fn software(&self) -> Key {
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

    /// How often a job may start.
    pub fn tries(&self) -> u32 {
        self.retries.unwrap_or(3).saturating_add(1)
    }

    /// In whole minutes, as Slurm keeps it.
    pub fn limit(&self) -> Option<Duration> {
        let text = &self.time.as_ref()?.0;
        let limit = parse_clock(text).or_else(|| humantime::parse_duration(text).ok())?;
        Some(limit.as_secs().div_ceil(60)).filter(|minutes| (1..1 << 26).contains(minutes)).map(Duration::from_mins)
    }

    /// Each option with the words that follow it.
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

/// Slurm's ways to write a time: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`.
pub fn parse_clock(text: &str) -> Option<Duration> {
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
            Shape { time: Some(Word(text.into())), ..Shape::default() }.limit().map(|limit| limit.as_secs() / 60)
        };
        let texts = ["5", "5:01", "1:30:00", "1-2", "1-0:30", "2-00:00:00", "90s", "1h 30m"];
        assert_eq!(texts.map(minutes), [5, 6, 90, 1_560, 1_470, 2_880, 2, 90].map(Some));
        assert_eq!(["0", "UNLIMITED", "1:2:3:4", "-5", ""].map(minutes), [None; 5]);
    }
}
