//! Reads `search.warm_start`: scores from earlier runs or other tools, which guide a search but are never reported.
//! Under `search.total_time`, the scores of the run's other problems join them.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::loaded::PlannedPoint;
use super::stored_starts::StoredStarts;
use crate::config::experiment::{Comparison, Experiment, Figures, Range};
use crate::config::grid::GridSpace;
use crate::math::search::{EarlierRun, LimitReading, Outcome};
use crate::model::units::Unit;
use crate::model::{Bindings, Error, Key, Metric, Phase, Result, Value};
use crate::results::recording::ResultsFile;
use crate::results::run::Run;

/// The most earlier problems that guide one search. More would slow the search and add little.
const MAX_PROBLEMS: usize = 8;

/// The points of one earlier problem, each with its outcome.
type ScoredPoints = Vec<(Bindings, Outcome)>;

#[derive(Default)]
pub struct WarmStart {
    /// The problems of all the runs and files that the experiment lists.
    listed: Vec<ScoredPoints>,
    /// The problems of this run, by key. The last is the one that was updated last.
    own: IndexMap<Key, ScoredPoints>,
    pub stored: StoredStarts,
}

impl WarmStart {
    /// `store` replaces the site's store.
    pub fn read(experiment: &Experiment, store: Option<&Path>) -> Result<Self> {
        let mut problems = Vec::new();
        let Some(objective) = &experiment.layout.objective else { return Ok(Self::default()) };
        for path in &experiment.search.warm_start {
            let (metric, setting) = (&objective.metric, experiment.document.root.nearest("search.warm_start"));
            let read =
                if path.is_dir() { read_run(path, experiment, metric) } else { read_file(path, experiment, metric) };
            problems.extend(read.map_err(|error| error.with_context("the warm start").at(&setting.origin))?);
        }
        Ok(Self { listed: problems, stored: StoredStarts::read(experiment, store)?, ..Self::default() })
    }

    /// Makes the scores of a problem of this run available to the others.
    pub fn update(&mut self, problem: &Bindings, visited: &[(Arc<PlannedPoint>, Option<Outcome>)]) {
        let scored = |(planned, outcome): &(Arc<PlannedPoint>, Option<Outcome>)| {
            Some((planned.case.bindings(), outcome.clone()?))
        };
        let points: ScoredPoints = visited.iter().filter_map(scored).collect();
        self.own.shift_remove(&Key::of(problem));
        // A score says something only in comparison with another.
        self.own.extend((points.len() > 1).then(|| (Key::of(problem), points)));
    }

    /// Chooses the earlier problems that share the most values with `problem`, and returns those of their points that
    /// lie on its lattice. `params` are the names of the experiment's parameters.
    pub fn for_problem(&self, problem: &Bindings, lattice: &GridSpace, params: &[String]) -> Vec<EarlierRun> {
        let shared_values = |points: &ScoredPoints| {
            let Some((point, _)) = points.first() else { return 0 };
            problem.iter().filter(|(name, value)| point.get(*name).is_some_and(|old| old.matches(value))).count()
        };
        let own_key = Key::of(problem);
        let others = self.own.iter().rev().filter(|(key, _)| **key != own_key).map(|(_, points)| points);
        let problems = self.listed.iter().chain(others);
        let most = problems.clone().map(shared_values).max();
        let locate = |(point, outcome): &(Bindings, Outcome)| {
            Some((lattice.locate(|slot| point.get(&params[slot]))?, outcome.clone()))
        };
        let closest = problems.filter(|points| Some(shared_values(points)) == most);
        let located = closest.map(|points| points.iter().filter_map(locate).collect::<Vec<_>>());
        located.filter(|points| !points.is_empty()).take(MAX_PROBLEMS).collect()
    }
}

/// What a strategy is told of a setting.
pub fn outcome(losses: Vec<f64>, comparisons: &[Comparison]) -> Outcome {
    let reading = |&Comparison { value, bound, is_met }: &Comparison| LimitReading { value, bound, is_met };
    Outcome { losses, limits: comparisons.iter().map(reading).collect() }
}

/// The figures of the goal's metrics.
fn figures(experiment: &Experiment, figure: impl Fn(&Metric) -> Option<f64>) -> Vec<Range> {
    experiment.goal.metrics.iter().map(|slot| figure(&experiment.layout.metrics[*slot]).map(|it| (it, it))).collect()
}

/// Converts an earlier figure to its metric's present unit, in which the limits are written.
fn in_unit_of(metric: &Metric, figure: f64, unit: Option<&str>) -> f64 {
    let units = unit.zip(metric.unit.as_deref()).map(|(earlier, present)| (Unit::parse(earlier), Unit::parse(present)));
    units.filter(|(earlier, present)| earlier.is_like(present)).map_or(figure, |(from, to)| from.convert(figure, &to))
}

/// An earlier point with its outcome under the present goal, if it has the first objective. The limits are left out if
/// it lacks anything that they read.
fn scored(experiment: &Experiment, values: Bindings, own: &[Range], baseline: &[Range]) -> Option<(Bindings, Outcome)> {
    let goal = &experiment.goal;
    own[0]?;
    let losses = goal.directions.iter().zip(own).map(|(better, own)| own.map_or(f64::NAN, |own| better.loss(own.0)));
    // A value that the earlier point lacks stands as text, with which no limit can be evaluated.
    let value = |name: &String| values.get(name).cloned().unwrap_or_else(|| Value::from(""));
    let point: Vec<Value> = experiment.grid.names().iter().filter(|_| !goal.limits.is_empty()).map(value).collect();
    let figures = Figures { point: &point, own, baseline, is_baseline: false };
    let is_known = goal.limits.iter().all(|limit| goal.limit_holds(limit, figures).is_some());
    let limits = goal.limits.iter().filter(|_| is_known).flat_map(|limit| goal.comparisons(limit, figures));
    let outcome = outcome(losses.collect(), &limits.collect::<Vec<_>>());
    Some((values, outcome))
}

/// Reads the medians of a run's exploration. It must have `metric`.
fn read_run(folder: &Path, experiment: &Experiment, metric: &str) -> Result<Vec<ScoredPoints>> {
    let run = Run::open(folder)?;
    run.metric(metric)?;
    let medians = |point: usize| {
        figures(experiment, |metric| {
            let index = run.metric(&metric.name).ok()?;
            Some(in_unit_of(metric, run.median(point, Phase::Explore, index)?, run.metrics()[index].unit.as_deref()))
        })
    };
    let mut problems = Vec::new();
    for problem in run.problems() {
        let baseline = problem.baseline.map(medians).unwrap_or_default();
        let member = |point: &usize| {
            let values = run.names().cloned().zip(run.points()[*point].point.iter().cloned()).collect();
            scored(experiment, values, &medians(*point), &baseline)
        };
        problems.push(problem.members.iter().filter_map(member).collect());
    }
    Ok(problems)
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
        let Ok(metrics) = entry.outcome else { continue };
        let own = figures(experiment, |metric| {
            let unit = recording.metrics.get(&metric.name)?.unit.as_deref();
            Some(in_unit_of(metric, metrics.get(&metric.name)?, unit))
        });
        points.extend(scored(experiment, entry.params, &own, &[]));
    }
    Ok(problems.into_values().collect())
}
