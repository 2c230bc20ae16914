//! One `run` or `run --resume`, from the plan to the last final.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;

use super::event::{Event, Observer};
use super::finals::USUAL_FINALISTS;
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::Options;
use super::plan::Plan;
use super::pruner::Pruner;
use super::sampler::Sampler;
use super::search::SearchTask;
use super::trial::{Stage, Trial};
use super::warm_start::WarmStart;
use crate::config::grid::Grid;
use crate::model::{Bindings, Key, Result, Share};
use crate::results::journal::Part;

/// A problem and its identified points.
struct Problem {
    values: Bindings,
    points: Vec<Arc<PlannedPoint>>,
    /// Whether other shards have some of its points, so that its final is held when all are done.
    is_shared: bool,
    /// Its baseline, where another shard has that.
    foreign_baseline: Option<Arc<PlannedPoint>>,
}

/// Measures an experiment. `folder` is asked for the run's folder only once all is known to be in order.
pub fn run(
    subject: &mut LoadedExperiment,
    options: &Options,
    folder: impl FnOnce() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<()> {
    let plan = options.plan(&subject.experiment)?;
    let deck = options.part.shard().map(|_| plan.deck());
    let problems = identify(subject, plan, options)?;
    let hints = WarmStart::read(&subject.experiment)?;
    let mut bench = Sampler::open(subject, options, &folder()?, observer)?;
    // A point that has left a shard's hand is another's now.
    let carries = options.part == Part::Whole || bench.subject.experiment.layout.is_search;
    let carried = if carries { carry_over(&mut bench, &problems)? } else { Vec::new() };
    let leaves_finals =
        bench.subject.experiment.layout.goal.is_some() && problems.values().any(|problem| problem.is_shared);
    bench.begin(
        problems.values().flat_map(|problem| &problem.points).chain(&carried),
        deck.map(|deck| Share { deck, leaves_finals }),
    )?;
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

fn identify(subject: &mut LoadedExperiment, plan: Plan, options: &Options) -> Result<IndexMap<Key, Problem>> {
    let hand = match options.part.shard() {
        Some(shard) => {
            let piles = plan.piles(&subject.experiment, shard.shape.is_some())?;
            Some(
                piles
                    .get(&shard.shape)
                    .map(|pile| pile.deal(shard.count).swap_remove(shard.number - 1))
                    .unwrap_or_default(),
            )
        }
        None => None,
    };
    let holds = |seat| hand.as_ref().is_none_or(|hand| hand.binary_search(&seat).is_ok());
    let (mut problems, mut first_place) = (IndexMap::new(), 0);
    for (index, problem) in plan.problems.iter().enumerate() {
        let seats: Vec<usize> = (0..plan.seats(index).len()).filter(|seat| holds((index, *seat))).collect();
        let place = |seat: usize| hand.as_ref().map(|_| (first_place + seat) as u32);
        if !seats.is_empty() && options.only.as_ref().is_none_or(|only| only.contains(&Key::of(&problem.values))) {
            plan.examples.get(index).map(|point| subject.identify(point.clone(), false)).transpose()?;
            let mut identify = |seat: usize| {
                let planned = subject.identify(problem.points[seat].clone(), problem.baseline == Some(seat))?;
                Ok(Arc::new(PlannedPoint { place: place(seat), ..planned }))
            };
            let own = Problem {
                values: problem.values.clone(),
                points: seats
                    .iter()
                    .copied()
                    .filter(|seat| *seat < problem.points.len())
                    .map(&mut identify)
                    .collect::<Result<_>>()?,
                is_shared: seats.len() < problem.points.len(),
                foreign_baseline: problem.baseline.filter(|seat| !seats.contains(seat)).map(identify).transpose()?,
            };
            problems.insert(Key::of(&problem.values), own);
        }
        first_place += problem.points.len();
    }
    Ok(problems)
}

/// Measured points that this sitting doesn't plan, but which are still on the grid and unchanged.
fn carry_over(bench: &mut Sampler<'_>, problems: &IndexMap<Key, Problem>) -> Result<Vec<Arc<PlannedPoint>>> {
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
    let counts =
        |key: &Key| bench.history.traces.get(key).map_or(experiment.layout.is_search, |trace| !trace.is_empty());
    for old in earlier.into_iter().filter(|old| !planned.contains(&old.key) && counts(&old.key)) {
        let mut renew = || {
            let params: Option<Vec<_>> = slots.as_ref()?.iter().map(|slot| old.point.get(*slot).cloned()).collect();
            let point = experiment.grid.complete(&params?).ok()?;
            let baseline = experiment.baseline_for(&point).ok()?.is_some_and(|baseline| baseline == point);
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

fn measure(bench: &mut Sampler<'_>, problems: IndexMap<Key, Problem>, carried: &[Arc<PlannedPoint>]) -> Result<()> {
    let mut explorer = Pruner::new(&bench.subject.experiment);
    let names: IndexMap<Key, String> = problems
        .iter()
        .map(|(key, problem)| (*key, bench.subject.experiment.describe_problem(&problem.values)))
        .collect();
    let shared: HashSet<Key> = problems.iter().filter(|(_, problem)| problem.is_shared).map(|(key, _)| *key).collect();
    for (key, problem) in problems.iter().filter(|_| bench.assessor.needs_baseline).collect::<Vec<_>>() {
        let Some(baseline) = &problem.foreign_baseline else { continue };
        let mut entrants = [bench.enter(Arc::clone(baseline), *key, Stage::Explore).reopened()];
        bench.build(&entrants)?;
        bench.take_baselines_first(&mut entrants, Stage::Explore)?;
        bench.backend(baseline).release(&baseline.case);
    }
    let mut groups = form_groups(bench, problems, &explorer);
    let active = |entrants: &[Trial]| entrants.iter().filter(|entrant| entrant.is_active()).count();
    let finalists = if bench.subject.experiment.layout.goal.is_some() { names.len() * USUAL_FINALISTS } else { 0 };
    bench.forecast.expect(groups.iter().map(|group| active(group)).sum::<usize>() + finalists);
    bench.build(groups.iter().flatten())?;
    for group in &mut groups {
        let mut members: Vec<Key> = group.iter().map(|entrant| entrant.problem).collect();
        members.dedup();
        bench.observer.notice(Event::Stage(if let [only] = members.as_slice() { &names[only] } else { "" }));
        bench.forecast.enter(active(group), active(group));
        bench.rounds(group, Stage::Explore, &mut explorer)?;
        members
            .into_iter()
            .filter(|problem| !shared.contains(problem))
            .try_for_each(|problem| decide(bench, problem, &names[&problem], group, carried))?;
    }
    Ok(())
}

fn search(
    bench: &mut Sampler<'_>,
    problems: &IndexMap<Key, Problem>,
    carried: &[Arc<PlannedPoint>],
    grid: &Grid,
    hints: &WarmStart,
) -> Result<()> {
    let mut explorer = Pruner::new(&bench.subject.experiment);
    let each = (bench.subject.experiment.search.budget() as u128).min(grid.combinations().unwrap_or(u128::MAX))
        as usize
        + USUAL_FINALISTS;
    for (index, (key, problem)) in problems.iter().enumerate() {
        let name = bench.subject.experiment.describe_problem(&problem.values);
        bench.observer.notice(Event::Stage(&name));
        bench.forecast.expect_only((problems.len() - index) * each);
        let quest = SearchTask {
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
pub(super) fn decide(
    bench: &mut Sampler<'_>,
    problem: Key,
    name: &str,
    explored: &[Trial],
    carried: &[Arc<PlannedPoint>],
) -> Result<()> {
    let experiment = Arc::clone(&bench.subject.experiment);
    let Some(goal) = &experiment.layout.goal else { return Ok(()) };
    bench.observer.notice(Event::Stage(format!("{name} finalists").trim()));
    let own: IndexMap<Key, &Trial> = explored
        .iter()
        .filter(|entrant| entrant.problem == problem)
        .map(|entrant| (entrant.planned.key, entrant))
        .collect();
    let is_further = |planned: &&Arc<PlannedPoint>| {
        !own.contains_key(&planned.key) && Key::of(&experiment.problem_of(&planned.case.point)) == problem
    };
    let further: Vec<Trial> = carried
        .iter()
        .filter(is_further)
        .map(|planned| bench.enter(Arc::clone(planned), problem, Stage::Explore))
        .collect();
    bench.finals(&own.into_values().chain(&further).collect::<Vec<_>>(), goal.better)
}

/// A group for each problem, except that problems which share a launch are measured as one.
fn form_groups(bench: &mut Sampler<'_>, problems: IndexMap<Key, Problem>, explorer: &Pruner) -> Vec<Vec<Trial>> {
    let mut groups: IndexMap<Key, Vec<Trial>> = IndexMap::new();
    for (key, problem) in problems {
        let group = groups.entry(problem.points[0].launch.unwrap_or(key)).or_default();
        // The baseline's readings must be known before the others' formulas are applied.
        let baseline = problem.points.iter().find(|planned| planned.baseline);
        baseline.into_iter().for_each(|planned| drop(bench.enter(Arc::clone(planned), key, Stage::Explore)));
        group.extend(problem.points.into_iter().map(|planned| bench.enter_exploring(planned, key, explorer)));
    }
    groups.into_values().collect()
}
