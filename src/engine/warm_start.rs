//! `search.warm_start`: readings from elsewhere, which guide a search and are never reported.

use std::path::Path;

use crate::config::experiment::Experiment;
use crate::config::grid::Lattice;
use crate::math::search::Coordinates;
use crate::model::{Bindings, Error, Phase, Result};
use crate::results::recording::Stored;
use crate::results::run::Run;

/// More than these would cost the search time, and say little more.
const MOST_GUIDES: usize = 8;

/// For each earlier problem, its points and their scores.
pub struct WarmStart(Vec<Vec<(Bindings, f64)>>);

impl WarmStart {
    pub fn read(experiment: &Experiment) -> Result<Self> {
        let mut problems = Vec::new();
        for (path, goal) in
            experiment.search.warm_start.iter().filter_map(|path| Some((path, experiment.layout.goal.as_ref()?)))
        {
            let read =
                if path.is_dir() { from_run(path, &goal.metric) } else { from_file(path, experiment, &goal.metric) };
            problems.extend(read.map_err(|error| {
                error.within("the warm start").at(&experiment.document.root.nearest("search.warm_start").origin)
            })?);
        }
        Ok(Self(problems))
    }

    /// The earlier problems that share the most values with this one, as far as their points are on its grid.
    pub fn for_problem(
        &self,
        problem: &Bindings,
        lattice: &Lattice<'_>,
        params: &[String],
    ) -> Vec<Vec<(Coordinates, f64)>> {
        let likeness = |readings: &[(Bindings, f64)]| {
            readings.first().map_or(0, |(point, _)| {
                problem.iter().filter(|(name, value)| point.get(*name).is_some_and(|old| old.matches(value))).count()
            })
        };
        let most = self.0.iter().map(|readings| likeness(readings)).max();
        let located = |readings: &Vec<(Bindings, f64)>| {
            readings
                .iter()
                .filter_map(|(point, score)| Some((lattice.locate(|slot| point.get(&params[slot]))?, *score)))
                .collect::<Vec<_>>()
        };
        self.0
            .iter()
            .filter(|readings| Some(likeness(readings)) == most)
            .map(located)
            .filter(|readings| !readings.is_empty())
            .take(MOST_GUIDES)
            .collect()
    }
}

fn from_run(folder: &Path, metric: &str) -> Result<Vec<Vec<(Bindings, f64)>>> {
    let run = Run::open(folder)?;
    let metric = run.metric(metric)?;
    let reading = |point: &usize| {
        Some((
            run.names().cloned().zip(run.points()[*point].point.iter().cloned()).collect(),
            run.median(*point, Phase::Explore, metric)?,
        ))
    };
    Ok(run.problems().iter().map(|problem| problem.members.iter().filter_map(reading).collect()).collect())
}

fn from_file(path: &Path, experiment: &Experiment, metric: &str) -> Result<Vec<Vec<(Bindings, f64)>>> {
    let recording = Stored::read(path)?.interpret(path, &experiment.layout.params)?;
    if !recording.metrics.contains_key(metric) {
        return Err(Error::unknown("metric", metric, recording.metrics.keys()));
    }
    let mut problems: indexmap::IndexMap<String, Vec<_>> = indexmap::IndexMap::new();
    for entry in recording.entries {
        let problem =
            format!("{:?}", experiment.layout.per.iter().map(|name| entry.params.get(name)).collect::<Vec<_>>());
        problems
            .entry(problem)
            .or_default()
            .extend(entry.outcome.ok().and_then(|metrics| Some((entry.params, metrics.get(metric)?))));
    }
    Ok(problems.into_values().collect())
}
