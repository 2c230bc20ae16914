//! `[backend.replay]`: measures nothing, and serves recorded results.

use std::collections::HashMap;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{Backend, Fingerprint, Reading, SampleError, SampleRequest};
use crate::config::document::{FilePath, Fraction};
use crate::config::experiment::BackendInfo;
use crate::config::experiment::{Capabilities, Case, Document};
use crate::config::grid::Grid;
use crate::model::seconds_in;
use crate::model::{Error, Failure, Key, Result, Value};
use crate::results::recording::{Entry, Recording, Stored, spelling};

// A recording may be an export of a command's run, with its columns of resource usage.
pub const INFO: BackendInfo =
    BackendInfo { secondary_metrics: &super::USAGE_METRICS, is_recorded: true, ..BackendInfo::DEFAULT };

/// Recorded results, for trying out a search.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ReplayTable")]
pub struct Table {
    /// A CSV with a column for each parameter, a Kernel Tuner cache, or T4 results. It may be gzipped.
    file: FilePath,
    /// Simulates measuring: readings scatter by this share, such as "2%", and a sample costs its recorded time.
    noise: Option<Fraction>,
    /// Fixes that noise.
    #[serde(default)]
    seed: u64,
}

pub struct Replay {
    recording: Recording,
    /// The parameters that the file has.
    params: Vec<String>,
    /// By their spelling, the places of a point's entries.
    index: HashMap<Vec<String>, Vec<usize>>,
}

impl Replay {
    pub fn open(document: &Document) -> Result<Self> {
        let node = document.backend_table().nearest("file");
        let path: FilePath = document.fixed("file")?.ok_or_else(|| {
            node.error("replaying needs one `file`, the same for every point").help("write `file = \"results.csv\"`")
        })?;
        let grid = Grid::read(&document.root, &document.facts, None)?;
        let recording = Stored::read(&path)
            .and_then(|stored| stored.interpret(&path, grid.names()))
            .map_err(|error| error.at(&node.origin))?;
        let Some(first) = recording.entries.first() else {
            return Err(node.error(format!("{} has no results", path.display())));
        };
        if let Some(name) =
            grid.params().iter().find(|name| !first.params.contains_key(*name) && !grid.is_constant(name))
        {
            return Err(Error::unknown("column", name, first.params.keys().chain(recording.metrics.keys()))
                .within(path.display())
                .at(&node.origin));
        }
        let (params, others): (Vec<String>, Vec<String>) =
            first.params.keys().cloned().partition(|name| grid.names().contains(name));
        if let Some(name) = others
            .iter()
            .find(|name| recording.entries.iter().any(|entry| entry.params.get(*name) != first.params.get(*name)))
        {
            return Err(node
                .error(format!("{} varies `{name}`, which is no parameter here", path.display()))
                .help("add it under [params]"));
        }
        let mut index: HashMap<Vec<String>, Vec<usize>> = HashMap::new();
        for (place, entry) in recording.entries.iter().enumerate() {
            index.entry(spell(&params, |name| entry.params.get(name))).or_default().push(place);
        }
        Ok(Self { recording, params, index })
    }

    fn entries(&self, case: &Case) -> Vec<&Entry> {
        self.index
            .get(&spell(&self.params, |name| case.get(name)))
            .into_iter()
            .flatten()
            .map(|place| &self.recording.entries[*place])
            .collect()
    }
}

fn spell<'v>(params: &[String], value: impl Fn(&str) -> Option<&'v Value>) -> Vec<String> {
    params.iter().map(|name| value(name).map(spelling).unwrap_or_default()).collect()
}

impl Backend for Replay {
    fn offer(&self, _: &[String]) -> Capabilities {
        Capabilities::new(self.recording.metrics.values().cloned().collect())
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let table: Table = case.settings()?;
        let outcomes: Vec<_> =
            self.entries(case).iter().map(|entry| entry.outcome.as_ref().map_err(|failure| failure.status)).collect();
        Ok(Fingerprint {
            named: vec![table.file.0],
            ..Fingerprint::new(Key::of(&(outcomes, table.noise.map(|noise| (noise.0, table.seed)))))
        })
    }

    fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError> {
        let (table, entries): (Table, _) = (case.settings()?, self.entries(case));
        let entry = entries
            .get(turn.index as usize % entries.len().max(1))
            .ok_or_else(|| Failure::unsupported("the file has no row for it"))?;
        let metrics = entry.outcome.as_ref().map_err(Failure::clone)?;
        let Some(Fraction(noise)) = table.noise else { return Ok(Reading::new(metrics.iter())) };
        let mut random =
            rand_pcg::Pcg64Mcg::seed_from_u64(Key::of(&(table.seed, case.id(), turn.index, turn.warmup)).0);
        let factor = (noise * Normal::standard().inverse_cdf(random.random_range(1e-12..1.0))).exp();
        let seconds = self
            .recording
            .metrics
            .values()
            .find_map(|metric| Some(metrics.get(&metric.name)? * factor * seconds_in(metric.unit.as_deref()?)?));
        let elapsed = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        if elapsed.zip(turn.cutoff).is_some_and(|(elapsed, cutoff)| elapsed > cutoff) {
            return Err(SampleError::Cut);
        }
        Ok(Reading { elapsed, ..Reading::new(metrics.iter().map(|(name, value)| (name, value * factor))) })
    }
}
