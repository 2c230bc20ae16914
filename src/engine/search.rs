//! Explores the points that a search strategy asks for, a batch at a time, until the budget or the time is used up.
//!
//! A search saves no state. Resuming runs it again from its seed, and since the points in the journal need no new
//! samples, it soon arrives where it stopped. Under `search.total_time` the clock decides too, so `schedule` tells the
//! strategy the journal's readings instead.

use std::collections::{HashSet, VecDeque};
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

/// The problem that a search is for.
pub struct SearchTask<'a> {
    /// The values that name the problem.
    pub problem: &'a Bindings,
    /// The grid of this problem alone.
    pub grid: Grid,
    pub baseline: Option<&'a Arc<PlannedPoint>>,
}

/// A search that is under way.
pub struct Search {
    pub strategy: Box<dyn Strategy>,
    /// The number of points to ask the strategy for at a time.
    pub batch_size: usize,
    /// The points to visit before the strategy is asked.
    pub queue: VecDeque<Arc<PlannedPoint>>,
    pub visited: Vec<Trial>,
    /// How many of the lattice's listed points are still to be visited, if it has a list.
    pub points_left: Option<usize>,
    /// The coordinates of a favourite that is the baseline, apart from parameters that don't apply to it.
    baseline_alias: Option<Coordinates>,
}

impl SearchTask<'_> {
    /// Searches without a break, and returns the trials of all the points that it visited.
    pub fn run(&self, sampler: &mut Sampler, pruner: &mut Pruner, warm_start: &WarmStart) -> Result<Vec<Trial>> {
        let Some(lattice) = GridSpace::new(&self.grid)? else { return Ok(Vec::new()) };
        let mut search = self.start(sampler, &lattice, warm_start)?;
        let settings = &Arc::clone(&sampler.loaded().experiment).search;
        let (budget, time_limit, mut seconds_used) = (settings.max_points(), settings.max_seconds(), 0.0);
        loop {
            let started = Instant::now();
            let mut batch = Vec::from_iter(search.queue.drain(..));
            if batch.is_empty() {
                // Even the last batch is asked for whole, so that a larger budget begins with the same points.
                batch = search.ask(sampler.loaded(), &lattice, search.batch_size)?;
                batch.truncate(budget - search.visited.len());
            }
            if batch.is_empty() {
                return Ok(search.visited);
            }
            let trials = explore_batch(sampler, &batch, Key::of(self.problem), pruner)?;
            // A batch that an earlier invocation measured counts with the time that it took then.
            let id = Key::of(&trials.iter().map(|trial| trial.planned.key).collect::<Vec<_>>());
            let recorded = sampler.recorder().history().batches.get(&id).copied();
            let seconds = recorded.unwrap_or(started.elapsed().as_secs_f64());
            if recorded.is_none() && time_limit.is_finite() {
                sampler.recorder().record([Record::Batch(SearchBatch { id, seconds })])?;
            }
            seconds_used += seconds;
            search.add(&lattice, trials);
            if search.visited.len() >= budget || seconds_used >= time_limit {
                return Ok(search.visited);
            }
            if settings.budget.is_none() && time_limit.is_finite() {
                let points_left = (time_limit - seconds_used) / seconds_used * search.visited.len() as f64;
                sampler.estimate().set_points_waiting(points_left.min(1e9) as usize);
            }
        }
    }

    /// Begins the search. Its queue has the baseline, and the points that the backend wants visited first.
    pub fn start(&self, sampler: &mut Sampler, lattice: &GridSpace<'_>, warm_start: &WarmStart) -> Result<Search> {
        let (strategy, batch_size) = self.choose_strategy(sampler, lattice, warm_start);
        let (mut queue, mut baseline_alias) = (VecDeque::from_iter(self.baseline.cloned()), None);
        let baseline = self.baseline.map(|planned| self.grid.eligibility(&planned.case.point));
        for coordinates in &lattice.favourites {
            let point = lattice.point(coordinates)?;
            if Some(self.grid.eligibility(&point)) == baseline {
                baseline_alias = Some(coordinates.clone());
            } else if queue.len() < sampler.loaded().experiment.search.max_points() {
                queue.push_back(Arc::new(sampler.loaded().identify(point, false)?));
            }
        }
        let points_left = lattice.listed().map(<[_]>::len);
        Ok(Search { strategy, batch_size, queue, visited: Vec::new(), points_left, baseline_alias })
    }

    /// The strategy, and the number of points to ask it for at a time.
    fn choose_strategy(
        &self,
        sampler: &mut Sampler,
        lattice: &GridSpace<'_>,
        warm_start: &WarmStart,
    ) -> (Box<dyn Strategy>, usize) {
        let experiment = Arc::clone(&sampler.loaded().experiment);
        let earlier = warm_start.for_problem(self.problem, lattice, &experiment.layout.params);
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
}

impl Search {
    /// Asks the strategy for up to `count` points.
    pub fn ask(
        &mut self,
        loaded: &mut LoadedExperiment,
        lattice: &GridSpace<'_>,
        count: usize,
    ) -> Result<Vec<Arc<PlannedPoint>>> {
        let identify = |coordinates: Coordinates| Ok(Arc::new(loaded.identify(lattice.point(&coordinates)?, false)?));
        self.strategy.ask(lattice, count).into_iter().map(identify).collect()
    }

    /// Counts trials as visited, and tells the strategy their scores.
    pub fn add(&mut self, lattice: &GridSpace<'_>, trials: Vec<Trial>) {
        for trial in &trials {
            let has_failed = trial.state == TrialState::Failed(Phase::Explore);
            let alias = self.baseline_alias.clone().filter(|_| trial.planned.baseline);
            if let Some(coordinates) = alias.or_else(|| lattice.locate_exactly(&trial.case().point)) {
                self.strategy.tell(&coordinates, trial.score().or(trial.warmup_score).filter(|_| !has_failed));
                self.points_left =
                    self.points_left.map(|left| left.saturating_sub(lattice.contains(&coordinates).into()));
            }
        }
        self.visited.extend(trials);
    }
}

/// Builds and samples some points of a problem, in the same rounds.
pub fn explore_batch(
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
