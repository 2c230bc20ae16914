//! Explores the points that a search strategy asks for, a batch at a time, until the budget or the time is used up.
//!
//! A search saves no state. Resuming runs it again from its seed, and since the points in the journal need no new
//! samples, it soon arrives where it stopped.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::event::Event;
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::pruner::Pruner;
use super::rounds::run_rounds;
use super::sampler::Sampler;
use super::trial::{Stage, Trial, TrialState};
use super::warm_start::WarmStart;
use crate::config::experiment::StrategyName;
use crate::config::grid::{Grid, GridSpace};
use crate::math::search::{self, Coordinates, SearchSpace, Strategy, StrategyOptions};
use crate::model::{Better, Bindings, Key, Phase, Record, Result, SearchBatch};

// Batch sizes don't depend on the number of cores, so that a seed gives the same points on every machine.
/// The batch size of `auto` when the backend builds in parallel. Otherwise it asks for one point at a time.
const PARALLEL_BUILD_BATCH: usize = 4;
/// The batch size of the strategies that don't learn from scores.
const UNGUIDED_BATCH: usize = 8;

/// The `grid` strategy, which asks for the points in the grid's own order.
#[derive(Default)]
struct GridOrder {
    next: usize,
    visited: HashSet<Coordinates>,
}

impl Strategy for GridOrder {
    fn ask(&mut self, space: &dyn SearchSpace, count: usize) -> Vec<Coordinates> {
        let rest = space.listed().unwrap_or_default().iter().skip(self.next).inspect(|_| self.next += 1);
        rest.filter(|point| !self.visited.contains(*point)).take(count).cloned().collect()
    }

    fn tell(&mut self, point: &[u32], _: Option<f64>) {
        self.visited.insert(point.into());
    }
}

/// The search of one problem.
pub struct SearchTask<'a> {
    /// The values that name the problem.
    pub problem: &'a Bindings,
    /// The grid of this problem alone.
    pub grid: &'a Grid,
    pub baseline: Option<&'a Arc<PlannedPoint>>,
    pub warm_start: &'a WarmStart,
}

impl SearchTask<'_> {
    /// Returns the trials of all the points that it visited.
    pub fn run(&self, sampler: &mut Sampler, pruner: &mut Pruner) -> Result<Vec<Trial>> {
        let Some(lattice) = GridSpace::new(self.grid)? else { return Ok(Vec::new()) };
        let (mut strategy, batch_size) = self.choose_strategy(sampler, &lattice);
        let settings = &Arc::clone(&sampler.loaded().experiment).search;
        let (budget, time_limit) =
            (settings.budget(), settings.time.map_or(f64::INFINITY, |span| span.0.as_secs_f64()));
        let (mut batch, baseline_alias) = self.first_batch(sampler.loaded(), &lattice, budget)?;
        let (mut visited, mut seconds_used) = (Vec::new(), 0.0);
        loop {
            let started = Instant::now();
            if batch.is_empty() {
                // Even the last batch is asked for whole, so that a larger budget begins with the same points.
                for coordinates in strategy.ask(&lattice, batch_size).into_iter().take(budget - visited.len()) {
                    batch.push(Arc::new(sampler.loaded().identify(lattice.point(&coordinates)?, false)?));
                }
            }
            if batch.is_empty() {
                return Ok(visited);
            }
            let trials = explore_batch(sampler, &std::mem::take(&mut batch), Key::of(self.problem), pruner)?;
            // A batch that an earlier invocation measured counts with the time that it took then.
            let id = Key::of(&trials.iter().map(|trial| trial.planned.key).collect::<Vec<_>>());
            let recorded = sampler.recorder().history().batches.get(&id).copied();
            let seconds = recorded.unwrap_or(started.elapsed().as_secs_f64());
            if recorded.is_none() && time_limit.is_finite() {
                sampler.recorder().record([Record::Batch(SearchBatch { id, seconds })])?;
            }
            seconds_used += seconds;
            for trial in &trials {
                let has_failed = trial.state == TrialState::Failed(Phase::Explore);
                let alias = baseline_alias.clone().filter(|_| trial.planned.baseline);
                if let Some(coordinates) = alias.or_else(|| lattice.locate(|slot| Some(&trial.case().point[slot]))) {
                    strategy.tell(&coordinates, trial.score().or(trial.warmup_score).filter(|_| !has_failed));
                }
            }
            visited.extend(trials);
            if visited.len() >= budget || seconds_used >= time_limit {
                return Ok(visited);
            }
            if settings.budget.is_none() && time_limit.is_finite() {
                let points_left = (time_limit - seconds_used) / seconds_used * visited.len() as f64;
                sampler.estimate().set_points_waiting(points_left.min(1e9) as usize);
            }
        }
    }

    /// The strategy, and the number of points to ask it for at a time.
    fn choose_strategy(&self, sampler: &mut Sampler, lattice: &GridSpace<'_>) -> (Box<dyn Strategy>, usize) {
        let experiment = Arc::clone(&sampler.loaded().experiment);
        let earlier = self.warm_start.for_problem(self.problem, lattice, &experiment.layout.params);
        if earlier.is_empty() && !experiment.search.warm_start.is_empty() {
            sampler.emit(Event::Warning("the warm start has no point of this grid, so the search starts cold"));
        }
        let seed = Key::of(&(sampler.recorder().seed(), Key::of(self.problem))).0;
        let maximize = experiment.layout.objective.as_ref().is_some_and(|objective| objective.better == Better::Higher);
        let settings = StrategyOptions { seed, maximize, earlier_runs: earlier };
        match experiment.search.strategy {
            StrategyName::Auto if sampler.loaded().builds_in_parallel() => {
                (search::auto(&settings), PARALLEL_BUILD_BATCH)
            }
            StrategyName::Auto => (search::auto(&settings), 1),
            StrategyName::Random => (search::random(&settings), UNGUIDED_BATCH),
            StrategyName::Grid => (Box::<GridOrder>::default(), UNGUIDED_BATCH),
        }
    }

    /// The points to visit before the strategy is asked: the baseline, and the points that the backend wants visited
    /// first.
    ///
    /// A favourite may be the baseline, apart from parameters that don't apply to it. It is then left out, and its
    /// coordinates are returned so that the strategy can be told the baseline's score there.
    fn first_batch(
        &self,
        loaded: &mut LoadedExperiment,
        lattice: &GridSpace<'_>,
        budget: usize,
    ) -> Result<(Vec<Arc<PlannedPoint>>, Option<Coordinates>)> {
        let (mut batch, mut baseline_alias) = (Vec::from_iter(self.baseline.cloned()), None);
        let baseline = self.baseline.map(|planned| self.grid.eligibility(&planned.case.point));
        for coordinates in &lattice.favourites {
            let point = lattice.point(coordinates)?;
            if Some(self.grid.eligibility(&point)) == baseline {
                baseline_alias = Some(coordinates.clone());
            } else if batch.len() < budget {
                batch.push(Arc::new(loaded.identify(point, false)?));
            }
        }
        Ok((batch, baseline_alias))
    }
}

fn explore_batch(
    sampler: &mut Sampler,
    batch: &[Arc<PlannedPoint>],
    problem: Key,
    pruner: &mut Pruner,
) -> Result<Vec<Trial>> {
    let files = sampler.loaded().files.take_record();
    sampler.recorder().declare(batch)?;
    sampler.recorder().record(files)?;
    let mut trials: Vec<Trial> = batch
        .iter()
        .map(|planned| pruner.reopen_if_unfinished(sampler.load_trial(planned, problem, Stage::Explore)))
        .collect();
    sampler.build(&trials)?;
    sampler.estimate().start_group(trials.len(), trials.iter().filter(|trial| trial.is_active()).count());
    run_rounds(sampler, &mut trials, Stage::Explore, pruner)?;
    pruner.add_finished(&trials);
    Ok(trials)
}
