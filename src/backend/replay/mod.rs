//! `[backend.replay]` answers each sample from a file of recorded results, so that a search can be tried out without
//! the hardware.
//!
//! [`ReplayBackend`] reads the file that [`ReplayTable`] names, and looks points up by their parameters' values.

use std::collections::HashMap;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{Backend, Fingerprint, Reading, SampleError, SampleRequest};
use crate::config::document::{FilePath, Fraction, TimeSpan};
use crate::config::experiment::{BackendInfo, Capabilities, Case, Document};
use crate::config::grid::Grid;
use crate::config::result_sheet::split_unit;
use crate::host::signals;
use crate::model::{Error, Failure, Key, Metric, Result, Value, seconds_in};
use crate::results::recording::{RecordedReading, Recording, ResultsFile};

/// A recording may be an export of a command's run, and then it has that backend's resource usage metrics.
pub const INFO: BackendInfo =
    BackendInfo { secondary_metrics: &super::USAGE_METRICS, is_recorded: true, ..BackendInfo::DEFAULT };

/// Recorded results, for trying out a search.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayTable {
    /// A CSV file with a column for each parameter, a Kernel Tuner cache, or T4 results. It may be gzipped.
    file: FilePath,
    /// Simulates measuring. Readings get this much relative noise, such as "2%", and each sample counts as having taken
    /// its recorded time.
    noise: Option<Fraction>,
    /// The random seed for the noise.
    #[serde(default)]
    seed: u64,
    /// How long each sample really takes, such as "100ms". With it, several jobs overlap as they do when they measure.
    delay: Option<TimeSpan>,
}

pub struct ReplayBackend {
    recording: Recording,
    /// The experiment's parameters that the file has columns for.
    params: Vec<String>,
    /// The positions of each point's entries in the recording, by [`lookup_key`].
    index: HashMap<Vec<String>, Vec<usize>>,
}

impl ReplayBackend {
    pub fn open(document: &Document) -> Result<Self> {
        let node = document.backend_table().nearest("file");
        let path: FilePath = document.constant_setting("file")?.ok_or_else(|| {
            node.error("replaying needs one `file`, the same for every point").help("write `file = \"results.csv\"`")
        })?;
        let grid = Grid::read(&document.root, &document.facts, None)?;
        let recording = ResultsFile::read(&path).and_then(|stored| stored.interpret(&path, &grid.known_values()));
        let mut recording = recording.map_err(|error| error.at(&node.origin))?;
        let declared = document.declared_metrics()?;
        let wanted = [("objective", "minimize"), ("objective", "maximize"), ("measure", "metric")];
        let settings = wanted.iter().filter_map(|(table, key)| document.root.get(table)?.get(key));
        // An objective is one name or a list of them.
        for node in settings.flat_map(|node| std::iter::once(node).chain(node.items())) {
            let name = node.to_value().to_string();
            if !recording.metrics.contains_key(&name)
                && !declared.contains_key(&name)
                && let Some(header) = recording.metrics.keys().find(|it| split_unit(it).0.eq_ignore_ascii_case(&name))
            {
                let error = node.error(format!("{} calls this metric `{header}`", path.display()));
                return Err(error.help(format!("write `{header}` here, or head the column `{name} (UNIT)`")));
            }
        }
        for Metric { name, unit, .. } in recording.metrics.clone().into_values() {
            let is_time = name == "time" && unit.is_none_or(|unit| seconds_in(&unit).is_some());
            if let Some(unit) = declared.get(&name).and_then(|table| table.unit.as_deref()).or(is_time.then_some("s")) {
                recording.set_unit(&name, unit).map_err(|error| error.at(&node.origin))?;
            }
        }
        let Some(first) = recording.entries.first() else {
            return Err(node.error(format!("{} has no results", path.display())));
        };
        let is_missing = |name: &&String| !first.params.contains_key(*name) && !grid.is_constant(name);
        if let Some(name) = grid.params().iter().find(is_missing) {
            let error = Error::unknown_name("column", name, first.params.keys().chain(recording.metrics.keys()));
            return Err(error.with_context(path.display()).at(&node.origin));
        }
        let (params, others): (Vec<String>, Vec<String>) =
            first.params.keys().cloned().partition(|name| grid.names().contains(name));
        let varies =
            |name: &&String| recording.entries.iter().any(|it| it.params.get(*name) != first.params.get(*name));
        if let Some(name) = others.iter().find(varies) {
            let error = node.error(format!("{} varies `{name}`, which is no parameter here", path.display()));
            return Err(error.help("add it under [params]"));
        }
        let mut index: HashMap<Vec<String>, Vec<usize>> = HashMap::new();
        for (position, entry) in recording.entries.iter().enumerate() {
            index.entry(lookup_key(&params, |name| entry.params.get(name))).or_default().push(position);
        }
        Ok(Self { recording, params, index })
    }

    fn entries(&self, case: &Case) -> Vec<&RecordedReading> {
        let positions = self.index.get(&lookup_key(&self.params, |name| case.get(name)));
        positions.into_iter().flatten().map(|position| &self.recording.entries[*position]).collect()
    }
}

/// The key of a point's values. Those of the file have the experiment's types by now.
fn lookup_key<'v>(params: &[String], value: impl Fn(&str) -> Option<&'v Value>) -> Vec<String> {
    params.iter().map(|name| value(name).map(Value::match_key).unwrap_or_default()).collect()
}

impl Backend for ReplayBackend {
    fn offer(&self, _: &[String]) -> Capabilities {
        Capabilities::new(self.recording.metrics.values().cloned().collect())
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let table: ReplayTable = case.settings()?;
        let results: Vec<_> =
            self.entries(case).iter().map(|entry| entry.outcome.as_ref().map_err(|failure| failure.status)).collect();
        let content = Key::of(&(results, table.noise.map(|noise| (noise.0, table.seed))));
        Ok(Fingerprint { named: vec![table.file.0], ..Fingerprint::new(content) })
    }

    fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        let (table, entries): (ReplayTable, _) = (case.settings()?, self.entries(case));
        if let Some(TimeSpan(delay)) = table.delay {
            signals::sleep(delay)?;
        }
        // A point with several entries cycles through them.
        let entry = entries.get(request.index as usize % entries.len().max(1));
        let entry = entry.ok_or_else(|| Failure::unsupported("the file has no row for it"))?;
        let metrics = entry.outcome.as_ref().map_err(Failure::clone)?;
        let Some(Fraction(noise)) = table.noise else { return Ok(Reading::new(metrics.iter())) };
        // The noise is log-normal, and depends only on the seed, the point and the sample.
        let seed = Key::of(&(table.seed, case.id(), request.index, request.warmup));
        let uniform = rand_pcg::Pcg64Mcg::seed_from_u64(seed.0).random_range(1e-12..1.0);
        let factor = (noise * Normal::standard().inverse_cdf(uniform)).exp();
        // The first metric with a unit of time says how long the sample took.
        let seconds = self
            .recording
            .metrics
            .values()
            .find_map(|metric| Some(metrics.get(&metric.name)? * factor * seconds_in(metric.unit.as_deref()?)?));
        let elapsed = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        if elapsed.zip(request.cutoff).is_some_and(|(elapsed, cutoff)| elapsed > cutoff) {
            return Err(SampleError::Cut);
        }
        Ok(Reading { elapsed, ..Reading::new(metrics.iter().map(|(name, value)| (name, value * factor))) })
    }
}
