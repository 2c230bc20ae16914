//! Reads `search.warm_start`: scores from earlier runs or other tools, which guide a search but are never reported.
//! Under `search.total_time`, the scores of the run's other problems join them.

use std::path::Path;

use indexmap::IndexMap;

use super::trial::Trial;
use crate::config::experiment::Experiment;
use crate::config::grid::GridSpace;
use crate::math::search::Coordinates;
use crate::model::{Bindings, Error, Key, Phase, Result};
use crate::results::recording::ResultsFile;
use crate::results::run::Run;

/// The most earlier problems that guide one search. More would slow the search and add little.
const MAX_PROBLEMS: usize = 8;

/// The points of one earlier problem, each with its score.
type ScoredPoints = Vec<(Bindings, f64)>;

#[derive(Default)]
pub struct WarmStart {
    /// The problems of all the runs and files that the experiment lists.
    listed: Vec<ScoredPoints>,
    /// The problems of this run, by key. The last is the one that was updated last.
    own: IndexMap<Key, ScoredPoints>,
}

impl WarmStart {
    pub fn read(experiment: &Experiment) -> Result<Self> {
        let mut problems = Vec::new();
        let Some(objective) = &experiment.layout.objective else { return Ok(Self::default()) };
        for path in &experiment.search.warm_start {
            let (metric, setting) = (&objective.metric, experiment.document.root.nearest("search.warm_start"));
            let read = if path.is_dir() { read_run(path, metric) } else { read_file(path, experiment, metric) };
            problems.extend(read.map_err(|error| error.with_context("the warm start").at(&setting.origin))?);
        }
        Ok(Self { listed: problems, ..Self::default() })
    }

    /// Makes the scores of a problem of this run available to the others.
    pub fn update(&mut self, problem: &Bindings, visited: &[Trial]) {
        let scored = |trial: &Trial| Some((trial.case().bindings(), trial.score().filter(|_| !trial.has_failed())?));
        let points: ScoredPoints = visited.iter().filter_map(scored).collect();
        self.own.shift_remove(&Key::of(problem));
        // A score says something only in comparison with another.
        self.own.extend((points.len() > 1).then(|| (Key::of(problem), points)));
    }

    /// Chooses the earlier problems that share the most values with `problem`, and returns those of their points that
    /// lie on its lattice. `params` are the names of the experiment's parameters.
    pub fn for_problem(
        &self,
        problem: &Bindings,
        lattice: &GridSpace,
        params: &[String],
    ) -> Vec<Vec<(Coordinates, f64)>> {
        let shared_values = |points: &ScoredPoints| {
            let Some((point, _)) = points.first() else { return 0 };
            problem.iter().filter(|(name, value)| point.get(*name).is_some_and(|old| old.matches(value))).count()
        };
        let own_key = Key::of(problem);
        let others = self.own.iter().rev().filter(|(key, _)| **key != own_key).map(|(_, points)| points);
        let problems = self.listed.iter().chain(others);
        let most = problems.clone().map(shared_values).max();
        let locate =
            |(point, score): &(Bindings, f64)| Some((lattice.locate(|slot| point.get(&params[slot]))?, *score));
        let closest = problems.filter(|points| Some(shared_values(points)) == most);
        let located = closest.map(|points| points.iter().filter_map(locate).collect::<Vec<_>>());
        located.filter(|points| !points.is_empty()).take(MAX_PROBLEMS).collect()
    }
}

/// Reads the medians of a run's exploration.
fn read_run(folder: &Path, metric: &str) -> Result<Vec<ScoredPoints>> {
    let run = Run::open(folder)?;
    let metric = run.metric(metric)?;
    let scored = |index: &usize| {
        let values = run.names().cloned().zip(run.points()[*index].point.iter().cloned()).collect();
        Some((values, run.median(*index, Phase::Explore, metric)?))
    };
    Ok(run.problems().iter().map(|problem| problem.members.iter().filter_map(scored).collect()).collect())
}

/// Reads a recording, and groups its entries into problems by the experiment's `objective.per`.
fn read_file(path: &Path, experiment: &Experiment, metric: &str) -> Result<Vec<ScoredPoints>> {
    let mut known = experiment.grid.known_values();
    known.truncate(experiment.layout.params.len());
    let recording = ResultsFile::read(path)?.interpret(path, &known)?;
    if !recording.metrics.contains_key(metric) {
        return Err(Error::unknown_name("metric", metric, recording.metrics.keys()));
    }
    let mut problems: IndexMap<String, ScoredPoints> = IndexMap::new();
    for entry in recording.entries {
        let values: Vec<_> = experiment.layout.per.iter().map(|name| entry.params.get(name)).collect();
        let points = problems.entry(format!("{values:?}")).or_default();
        points.extend(entry.outcome.ok().and_then(|metrics| Some((entry.params, metrics.get(metric)?))));
    }
    Ok(problems.into_values().collect())
}
