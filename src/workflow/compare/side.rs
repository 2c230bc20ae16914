//! One side of a comparison, which is a run or another tool's file.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;

use super::import::{self, ImportOptions, ImportedFile};
use crate::backend::found::BENCHMARK;
use crate::config::cells::{CellValues, Cells, KnownValues};
use crate::model::{BenchmarkNames, Bindings, Error, Metric, Phase, Result, Value, describe_bindings};
use crate::results::run::Run;

/// The samples of one metric, for each point of the old or the new side.
#[derive(Debug)]
pub struct ComparisonSide {
    /// The path that it was read from, for messages.
    pub name: String,
    pub metric: Metric,
    /// Whether the metric's unit is stated, and not just a default.
    pub(super) has_stated_unit: bool,
    pub params: Vec<String>,
    source: Source,
    /// Each point with its samples. A point that failed has none.
    pub points: Vec<(Bindings, Vec<f64>)>,
    /// A note on what failed, if anything did.
    pub(super) failures: Option<String>,
    /// What else a reader should know about a file.
    pub(super) notes: Vec<String>,
    /// The different cells of each column that may be a parameter, although its samples were pooled.
    pooled: IndexMap<String, HashSet<String>>,
    /// What the values of `benchmark` stand for, if the figures are a harness's.
    pub(super) benchmarks: Option<BenchmarkNames>,
    /// Facts about the machine and the tools, such as `processor`. Only a run records them.
    pub environment: IndexMap<String, String>,
}

#[derive(Debug, Clone, Copy)]
enum Source {
    Run,
    /// The parameters' values are the file's cells, which stay text until [`give_types`] has seen both sides.
    File {
        decimal_comma: bool,
    },
}

impl ComparisonSide {
    /// Takes a run's samples from the exploration phase.
    pub fn of_run(run: &Run, metric: &str) -> Result<Self> {
        let name = run.folder().display().to_string();
        if run.points().iter().any(|result| result.side.is_some()) {
            return Err(Error::input(format!("{name} holds two sides of its own"))
                .help("`runner run --against REV --resume` prints their comparison again"));
        }
        let metric = run.metric(metric).map_err(|error| error.with_context(&name))?;
        let params = run.layout().params.clone();
        let point = |index: usize| {
            let values = params.iter().cloned().zip(run.points()[index].point.iter().cloned());
            (values.collect(), run.series(index, Phase::Explore, metric))
        };
        let points = (0..run.points().len()).map(point).collect();
        let environment = run.start().environment();
        let metric = run.metrics()[metric].clone();
        let (failed, total) = (run.points().iter().filter(|it| it.status().is_fault()).count(), run.points().len());
        Ok(Self {
            failures: (failed > 0).then(|| format!("{failed} of {total} points of {name} failed")),
            notes: Vec::new(),
            pooled: IndexMap::new(),
            name,
            has_stated_unit: metric.unit.is_some(),
            metric,
            points,
            params,
            source: Source::Run,
            benchmarks: Some(run.start().benchmarks.clone()).filter(|names| !names.is_empty()),
            environment,
        })
    }

    /// Reads a CSV that has a row for each sample, or what a benchmark harness wrote.
    pub fn of_file(path: &Path, options: &ImportOptions<'_>) -> Result<Self> {
        let name = path.display().to_string();
        let ImportedFile { metric, has_stated_unit, decimal_comma, samples, pooled, notes, benchmarks } =
            import::read(path, options)?;
        let (first, _) = samples.first().ok_or_else(|| Error::input(format!("{name} has no samples")))?;
        let params = first.keys().cloned().collect();
        let failed = || samples.iter().filter(|(_, sample)| sample.is_none());
        let failures = failed().next().map(|(point, _)| {
            let place =
                if point.is_empty() { String::new() } else { format!(", the first at {}", describe_bindings(point)) };
            format!("{} of {} samples of {name} failed and are left out{place}", failed().count(), samples.len())
        });
        let mut points: IndexMap<Vec<String>, (Bindings, Vec<f64>)> = IndexMap::new();
        for (point, sample) in samples {
            points
                .entry(point.values().map(Value::to_string).collect())
                .or_insert((point, Vec::new()))
                .1
                .extend(sample);
        }
        let (points, source) = (points.into_values().collect(), Source::File { decimal_comma });
        Ok(Self {
            name,
            metric,
            has_stated_unit,
            params,
            points,
            source,
            failures,
            notes,
            pooled,
            benchmarks,
            environment: IndexMap::new(),
        })
    }

    /// A parameter's value at each point.
    pub(super) fn values(&self, param: &str) -> impl Iterator<Item = &Value> + Clone {
        self.points.iter().filter_map(move |(point, _)| point.get(param))
    }

    /// If this side is a file, renames each of its parameters that `other` has only in another case.
    pub(super) fn take_names(&mut self, other: &Self) {
        for name in other.params.iter().filter(|_| matches!(self.source, Source::File { .. })) {
            let is_variant = |own: &String| own.eq_ignore_ascii_case(name) && !other.params.contains(own);
            let Some(index) = self.params.iter().position(is_variant).filter(|_| !self.params.contains(name)) else {
                continue;
            };
            let own = std::mem::replace(&mut self.params[index], name.clone());
            for (point, _) in &mut self.points {
                point.shift_remove(&own).into_iter().for_each(|value| drop(point.insert(name.clone(), value)));
            }
        }
    }

    /// Gives each benchmark the name that it has in `other`, where it may have other namesakes.
    pub(super) fn take_benchmark_names(&mut self, other: &Self) {
        let Some((own, mut known)) = self.benchmarks.as_ref().zip(other.benchmarks.clone()) else { return };
        let mut renamed = own.distinct();
        known.assign(&mut renamed);
        let names: HashMap<_, _> = own.distinct().into_iter().map(|it| it.name).zip(renamed).collect();
        for value in self.points.iter_mut().filter_map(|(point, _)| point.get_mut(BENCHMARK)) {
            if let Some(benchmark) = value.as_str().and_then(|name| names.get(name)) {
                *value = benchmark.name.as_str().into();
            }
        }
    }

    /// A parameter's cells, if this side is a file.
    fn cells(&self, param: &str) -> Option<Cells> {
        let Source::File { decimal_comma } = self.source else { return None };
        Some(Cells::new(self.values(param).map(Value::to_string), decimal_comma))
    }

    fn replace_cells(&mut self, param: &str, values: &CellValues) {
        for cell in self.points.iter_mut().filter_map(|(point, _)| point.get_mut(param)) {
            *cell = values[&cell.to_string()].clone();
        }
    }

    /// Gives this file's cells the types that a run has for the parameter.
    fn take_types(&mut self, param: &str, cells: &Cells, run: &Self) -> Result<()> {
        let values = cells.values_among(&KnownValues::new(run.values(param)));
        self.replace_cells(param, &values.map_err(|bad| bad.error.with_context(format!("{}: `{param}`", self.name)))?);
        // Two spellings of a flag are now one point.
        let mut points: IndexMap<String, (Bindings, Vec<f64>)> = IndexMap::new();
        for (point, samples) in self.points.drain(..) {
            points.entry(format!("{point:?}")).or_insert((point, Vec::new())).1.extend(samples);
        }
        self.points = points.into_values().collect();
        Ok(())
    }
}

/// Refuses to pool samples over a column that mostly has the same fractions in two files, as a parameter would.
pub(super) fn check_pooled(old: &ComparisonSide, new: &ComparisonSide) -> Result<()> {
    let is_shared = |(name, before): &(&String, &HashSet<String>)| {
        let after = new.pooled.get(*name);
        after.is_some_and(|after| 2 * before.intersection(after).count() >= before.len().min(after.len()))
    };
    // Two copies of one file share their measurements too.
    match old.pooled.iter().find(is_shared).filter(|_| old.points != new.points) {
        Some((name, _)) => Err(Error::input(format!("can't tell whether `{name}` is a parameter or a measurement"))
            .help("name all the parameters with `--by`")),
        None => Ok(()),
    }
}

/// Gives types to a parameter's cells. A run decides for a file. Between two files, the parameter is text if either
/// needs that.
pub(super) fn give_types(param: &str, old: &mut ComparisonSide, new: &mut ComparisonSide) -> Result<()> {
    match (old.cells(param), new.cells(param)) {
        (Some(cells), None) => old.take_types(param, &cells, new)?,
        (None, Some(cells)) => new.take_types(param, &cells, old)?,
        (Some(before), Some(after)) if !(before.are_text() || after.are_text() || before.clash_with(&after)) => {
            old.replace_cells(param, &before.values());
            new.replace_cells(param, &after.values());
        }
        _ => {}
    }
    Ok(())
}
