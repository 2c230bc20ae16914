//! One `run` or `run --resume`, from the plan to the last final.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;

use super::bench::Bench;
use super::entrant::{Entrant, Stage};
use super::event::{Event, Observer};
use super::finals::USUAL_FINALISTS;
use super::hints::Hints;
use super::plan::Plan;
use super::race::Explorer;
use super::searching::Quest;
use super::subject::{Planned, Subject};
use crate::error::Result;
use crate::grid::Grid;
use crate::model::{Bindings, Key, describe_bindings};

#[derive(Debug)]
pub struct Options {
    /// The experiment's grid, or a part of it.
    pub grid: Grid,
    pub resume: bool,
    pub fail_fast: bool,
    pub retry_failed: bool,
    /// The keys of the only problems to measure.
    pub only: Option<HashSet<Key>>,
}

impl Options {
    pub fn fresh(grid: Grid) -> Self {
        Self { grid, resume: false, fail_fast: false, retry_failed: false, only: None }
    }
}

/// A problem and its identified points.
struct Problem {
    values: Bindings,
    points: Vec<Arc<Planned>>,
}

/// Measures an experiment. `folder` is asked for the run's folder only once all is known to be in order.
pub fn run(
    subject: &mut Subject,
    options: &Options,
    folder: impl FnOnce() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<()> {
    let problems = identify(subject, options)?;
    let hints = Hints::read(&subject.experiment)?;
    let mut bench = Bench::open(subject, options, &folder()?, observer)?;
    let carried = carry_over(&mut bench, &problems)?;
    bench.begin(problems.values().flat_map(|problem| &problem.points).chain(&carried))?;
    let is_search = bench.subject.experiment.layout.is_search;
    let points = (!is_search).then(|| problems.values().map(|problem| problem.points.len()).sum());
    observer.notice(Event::Started { points, kept_samples: bench.history.samples.len() });
    let measured = if is_search {
        search(&mut bench, &problems, &carried, &options.grid, &hints)
    } else {
        measure(&mut bench, problems, &carried)
    };
    bench.finish(measured)
}

fn identify(subject: &mut Subject, options: &Options) -> Result<IndexMap<Key, Problem>> {
    let mut problems = IndexMap::new();
    let plan = Plan::new(&subject.experiment, &options.grid)?;
    plan.examples.into_iter().try_for_each(|point| subject.identify(point, false).map(drop))?;
    for problem in plan
        .problems
        .into_iter()
        .filter(|problem| options.only.as_ref().is_none_or(|only| only.contains(&Key::of(&problem.values))))
    {
        let points = problem
            .points
            .into_iter()
            .enumerate()
            .map(|(index, point)| subject.identify(point, problem.baseline == Some(index)).map(Arc::new));
        problems.insert(
            Key::of(&problem.values),
            Problem { points: points.collect::<Result<_>>()?, values: problem.values },
        );
    }
    Ok(problems)
}

/// Measured points that this sitting doesn't plan, but which are still on the grid and unchanged.
fn carry_over(bench: &mut Bench<'_>, problems: &IndexMap<Key, Problem>) -> Result<Vec<Arc<Planned>>> {
    let earlier = std::mem::take(&mut bench.history.points);
    let Some(start) = &bench.history.start else { return Ok(Vec::new()) };
    let experiment = Arc::clone(&bench.subject.experiment);
    let slots: Option<Vec<usize>> = experiment
        .layout
        .params
        .iter()
        .map(|name| start.layout.params.iter().position(|known| known == name))
        .collect();
    let planned: HashSet<Key> =
        problems.values().flat_map(|problem| &problem.points).map(|planned| planned.key).collect();
    let (mut carried, mut dropped) = (Vec::new(), 0);
    // A search's order is kept too, so its points count even before they are measured.
    let counts = |key: &Key| experiment.layout.is_search || bench.history.traces.contains_key(key);
    for old in earlier.into_iter().filter(|old| !planned.contains(&old.key) && counts(&old.key)) {
        let mut renew = || {
            let params: Option<Vec<_>> = slots.as_ref()?.iter().map(|slot| old.point.get(*slot).cloned()).collect();
            let point = experiment.grid.complete(&params?).ok()?;
            let baseline =
                experiment.baseline_of(&experiment.problem_of(&point)).ok()?.is_some_and(|baseline| baseline == point);
            let is_wanted = baseline || experiment.grid.contains(&point);
            bench.subject.identify(point, baseline).ok().filter(|new| is_wanted && new.key == old.key)
        };
        match renew() {
            Some(new) => carried.push(Arc::new(new)),
            None => dropped += 1,
        }
    }
    if dropped > 0 {
        let text = format!(
            "{dropped} earlier points have changed or left the grid; their samples stay in the journal, and count again if the change is undone"
        );
        bench.observer.notice(Event::Warning(&text));
    }
    Ok(carried)
}

fn measure(bench: &mut Bench<'_>, problems: IndexMap<Key, Problem>, carried: &[Arc<Planned>]) -> Result<()> {
    let mut explorer = Explorer::new(&bench.subject.experiment);
    let names: IndexMap<Key, String> =
        problems.iter().map(|(key, problem)| (*key, describe_bindings(&problem.values))).collect();
    let mut groups = form_groups(bench, problems, &explorer);
    let active = |entrants: &[Entrant]| entrants.iter().filter(|entrant| entrant.is_active()).count();
    let finalists = if bench.subject.experiment.layout.goal.is_some() { names.len() * USUAL_FINALISTS } else { 0 };
    bench.forecast.expect(groups.iter().map(|group| active(group)).sum::<usize>() + finalists);
    bench.build(groups.iter().flatten())?;
    for group in &mut groups {
        let mut members: Vec<Key> = group.iter().map(|entrant| entrant.problem).collect();
        members.dedup();
        bench.observer.notice(Event::Stage(if let [only] = members.as_slice() { &names[only] } else { "" }));
        bench.forecast.enter(active(group), active(group));
        bench.rounds(group, Stage::Explore, &mut explorer)?;
        members.into_iter().try_for_each(|problem| decide(bench, problem, &names[&problem], group, carried))?;
    }
    Ok(())
}

fn search(
    bench: &mut Bench<'_>,
    problems: &IndexMap<Key, Problem>,
    carried: &[Arc<Planned>],
    grid: &Grid,
    hints: &Hints,
) -> Result<()> {
    let mut explorer = Explorer::new(&bench.subject.experiment);
    let each = (bench.subject.experiment.search.budget() as u128).min(grid.combinations().unwrap_or(u128::MAX))
        as usize
        + USUAL_FINALISTS;
    for (index, (key, problem)) in problems.iter().enumerate() {
        let name = describe_bindings(&problem.values);
        bench.observer.notice(Event::Stage(&name));
        bench.forecast.expect_only((problems.len() - index) * each);
        let quest = Quest {
            problem: &problem.values,
            grid: &grid.pinned(&problem.values),
            baseline: problem.points.first().cloned(),
            hints,
        };
        let visited = bench.search(&quest, &mut explorer)?;
        decide(bench, *key, &name, &visited, carried)?;
    }
    Ok(())
}

/// Holds a problem's final, among the points just explored and those carried over.
fn decide(
    bench: &mut Bench<'_>,
    problem: Key,
    name: &str,
    explored: &[Entrant],
    carried: &[Arc<Planned>],
) -> Result<()> {
    let experiment = Arc::clone(&bench.subject.experiment);
    let Some(goal) = &experiment.layout.goal else { return Ok(()) };
    bench.observer.notice(Event::Stage(format!("{name} finalists").trim()));
    let own: IndexMap<Key, &Entrant> = explored
        .iter()
        .filter(|entrant| entrant.problem == problem)
        .map(|entrant| (entrant.planned.key, entrant))
        .collect();
    let is_further = |planned: &&Arc<Planned>| {
        !own.contains_key(&planned.key) && Key::of(&experiment.problem_of(&planned.case.point)) == problem
    };
    let further: Vec<Entrant> = carried
        .iter()
        .filter(is_further)
        .map(|planned| bench.enter(Arc::clone(planned), problem, Stage::Explore))
        .collect();
    bench.finals(&own.into_values().chain(&further).collect::<Vec<_>>(), goal.better)
}

/// A group for each problem, except that problems which share a launch are measured as one.
fn form_groups(bench: &mut Bench<'_>, problems: IndexMap<Key, Problem>, explorer: &Explorer) -> Vec<Vec<Entrant>> {
    let mut groups: IndexMap<Key, Vec<Entrant>> = IndexMap::new();
    for (key, problem) in problems {
        let group = groups.entry(problem.points[0].launch.unwrap_or(key)).or_default();
        // The baseline's readings must be known before the others' formulas are applied.
        let baseline = problem.points.iter().find(|planned| planned.baseline);
        baseline.into_iter().for_each(|planned| drop(bench.enter(Arc::clone(planned), key, Stage::Explore)));
        group.extend(problem.points.into_iter().map(|planned| bench.enter_exploring(planned, key, explorer)));
    }
    groups.into_values().collect()
}
