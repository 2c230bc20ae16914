//! Explores the points that a search strategy asks for, a batch at a time, until the budget or the time is used up.
//!
//! A search saves no state. Resuming runs it again from its seed, and since the points in the journal need no new
//! samples, it soon arrives where it stopped. If other limits or objectives lead it off that path, it first takes over
//! the rest of the journal's points. Under `search.total_time` the clock decides too, so `schedule` always tells the
//! strategy the journal's readings. So does `shared`, for a search that several jobs make together.
//!
//! A search is for a group of problems, which is one problem unless there is `objective.across`. It chooses points of
//! the first, and measures their settings in all.

mod shared;
mod space;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use self::shared::SharedState;
pub use self::shared::search_in_team;
use self::space::CommonSpace;
pub use self::space::SearchProblem;
use super::event::Event;
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::pruner::Pruner;
use super::rounds::run_rounds;
use super::sampler::Sampler;
use super::trial::{Baselines, Candidate, Stage, Trial};
use super::warm_start::{WarmStart, outcome};
use crate::config::experiment::StrategyName;
use crate::config::grid::GridSpace;
use crate::math::search::{BayesianSearch, Coordinates, Outcome, RandomSearch, SearchSpace, Strategy};
use crate::model::{Bindings, Error, Key, Record, Result, SearchBatch, SearchLimit};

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

    fn add_pending(&mut self, point: &[u32]) {
        self.visited.insert(point.into());
    }

    fn observe(&mut self, point: &[u32], _: Option<&Outcome>) {
        self.visited.insert(point.into());
    }
}

/// The group of problems that a search is for.
pub struct SearchTask<'a> {
    /// The values that name the group.
    pub group: Bindings,
    /// There is at least one.
    pub problems: Vec<SearchProblem<'a>>,
}

/// A search that is under way.
pub struct Search {
    pub strategy: Box<dyn Strategy>,
    /// The number of points to ask the strategy for at a time.
    pub batch_size: usize,
    /// The points to visit before the strategy is asked.
    pub queue: VecDeque<Arc<PlannedPoint>>,
    /// The points that it has visited, each with the outcome of its setting unless that failed.
    pub visited: Vec<(Arc<PlannedPoint>, Option<Outcome>)>,
    /// The trials of those settings in all problems.
    pub trials: Vec<Trial>,
    /// How many of the listed points are still to be visited, if there is a list.
    pub points_left: Option<usize>,
    /// The listed points whose settings all problems have, if there are several problems.
    common: Option<Vec<Coordinates>>,
    baselines: Baselines,
    /// The coordinates of a favourite that is the baseline, apart from parameters that don't apply to it.
    baseline_alias: Option<Coordinates>,
    shared: SharedState,
}

impl SearchTask<'_> {
    /// The first problem's lattice, or `None` if it has no point.
    pub fn lattice(&self) -> Result<Option<GridSpace<'_>>> {
        GridSpace::new(&self.problems[0].grid)
    }

    fn space<'s>(&'s self, lattice: &'s GridSpace<'s>, listed: Option<&'s [Coordinates]>) -> CommonSpace<'s> {
        CommonSpace { lattice, others: &self.problems[1..], listed }
    }

    /// Searches without a break, and returns the trials of all the points that it visited. `earlier` are points of the
    /// first problem that another search has visited, in their order. They count towards the budget.
    pub fn run(
        &self,
        sampler: &mut Sampler,
        pruner: &mut Pruner,
        warm_start: &WarmStart,
        earlier: &[Arc<PlannedPoint>],
    ) -> Result<Vec<Trial>> {
        let Some(lattice) = self.lattice()? else { return Ok(Vec::new()) };
        let mut search = self.start(sampler, &lattice, warm_start)?;
        let settings = &Arc::clone(&sampler.loaded().experiment).search;
        let (budget, time_limit, mut seconds_used) = (settings.max_points(), settings.max_seconds(), 0.0);
        let is_in_space = |planned: &&Arc<PlannedPoint>| {
            lattice.locate_exactly(&planned.case.point).is_some_and(|point| self.space(&lattice, None).contains(&point))
        };
        let mut unvisited: HashSet<Key> = earlier.iter().filter(is_in_space).map(|planned| planned.key).collect();
        loop {
            let started = Instant::now();
            let mut batch = Vec::from_iter(search.queue.drain(..));
            if batch.is_empty() {
                // Even the last batch is asked for whole, so that a larger budget begins with the same points.
                batch = search.ask(sampler.loaded(), self, &lattice, search.batch_size)?;
            }
            batch.truncate(budget - search.visited.len());
            let is_new = |planned: &Arc<PlannedPoint>| !planned.baseline && !unvisited.contains(&planned.key);
            let takes_over = !unvisited.is_empty() && batch.iter().any(is_new);
            if takes_over {
                search.queue.extend(batch.iter().filter(|planned| is_new(planned)).cloned());
                batch.retain(|planned| planned.baseline);
                batch.extend(earlier.iter().filter(|planned| unvisited.contains(&planned.key)).cloned());
            }
            if batch.is_empty() {
                return Ok(search.trials);
            }
            batch.iter().for_each(|planned| _ = unvisited.remove(&planned.key));
            let trials = self.explore(sampler, &batch, pruner)?;
            // A batch that an earlier invocation measured counts with the time that it took then.
            let id = Key::of(&trials.iter().map(|trial| trial.planned.key).collect::<Vec<_>>());
            let recorded = sampler.recorder().history().batches.get(&id).copied();
            let sampling: f64 = trials.iter().filter(|_| takes_over).map(|trial| trial.seconds_spent).sum();
            let seconds = recorded.unwrap_or(started.elapsed().as_secs_f64().max(sampling));
            if recorded.is_none() && time_limit.is_finite() {
                sampler.recorder().record([Record::Batch(SearchBatch { id, seconds })])?;
            }
            seconds_used += seconds;
            search.add(self, &lattice, trials);
            if search.visited.len() >= budget || seconds_used >= time_limit {
                search.note_if_cut_short(sampler);
                if takes_over {
                    sampler.emit(Event::Note(
                        "The earlier points have used up the search's budget; raise that to visit more points.",
                    ));
                }
                return Ok(search.trials);
            }
            if settings.budget.is_none() && time_limit.is_finite() {
                let points_left = (time_limit - seconds_used) / seconds_used * search.trials.len() as f64;
                sampler.estimate().set_points_waiting(points_left.min(1e9) as usize);
            }
        }
    }

    /// Begins the search. Its queue has the baseline, the stored settings of similar problems, and the points that the
    /// backend wants visited first.
    pub fn start(&self, sampler: &mut Sampler, lattice: &GridSpace<'_>, warm_start: &WarmStart) -> Result<Search> {
        let (experiment, first) = (Arc::clone(&sampler.loaded().experiment), &self.problems[0]);
        let common = self.space(lattice, None).list();
        let space = self.space(lattice, common.as_deref());
        if space.listed().is_some_and(<[_]>::is_empty) {
            let across = experiment.layout.across.join("`, `");
            return Err(Error::input(format!("no setting is on the grid for every value of `{across}`"))
                .help("look for constraints or axes that depend on it, or move it to `objective.per`")
                .at(&experiment.document.root.nearest("objective.across").origin));
        }
        let (strategy, batch_size) = self.choose_strategy(sampler, lattice, warm_start);
        let (mut queue, mut baseline_alias) = (VecDeque::from_iter(first.baseline.cloned()), None);
        let baseline = first.baseline.map(|planned| first.grid.eligibility(&planned.case.point));
        let stored = warm_start.stored.for_problem(&self.group, lattice);
        for coordinates in stored.iter().chain(lattice.favourites.iter().filter(|point| !stored.contains(point))) {
            let point = lattice.point(coordinates)?;
            let is_alias = lattice.favourites.contains(coordinates) && Some(first.grid.eligibility(&point)) == baseline;
            if is_alias || first.baseline.is_some_and(|planned| planned.case.point == point) {
                baseline_alias = Some(coordinates.clone());
            } else if queue.len() < experiment.search.max_points() && space.contains(coordinates) {
                queue.push_back(Arc::new(sampler.loaded().identify(point, false)?));
            }
        }
        Ok(Search {
            strategy,
            batch_size,
            queue,
            visited: Vec::new(),
            trials: Vec::new(),
            points_left: space.listed().map(<[_]>::len),
            common,
            baselines: Baselines::default(),
            baseline_alias,
            shared: SharedState::default(),
        })
    }

    /// The strategy, and the number of points to ask it for at a time.
    fn choose_strategy(
        &self,
        sampler: &mut Sampler,
        lattice: &GridSpace<'_>,
        warm_start: &WarmStart,
    ) -> (Box<dyn Strategy>, usize) {
        let experiment = Arc::clone(&sampler.loaded().experiment);
        let earlier = warm_start.for_problem(&self.group, lattice, &experiment.layout.params);
        if earlier.is_empty() && !experiment.search.warm_start.is_empty() {
            sampler.emit(Event::Warning("the warm start has no point of this grid, so the search starts cold"));
        }
        // With one seed, all jobs of a team would begin by asking for the same points.
        let job = sampler.recorder().team().map_or(0, |team| team.member.index as u64);
        let seed = Key::of(&(sampler.recorder().seed(), Key::of(&self.group))).0.wrapping_add(job);
        let (mut strategy, batch_size): (Box<dyn Strategy>, usize) = match experiment.search.strategy {
            StrategyName::Auto if sampler.loaded().builds_in_parallel() => {
                (Box::new(BayesianSearch::new(seed)), PARALLEL_BUILD_BATCH)
            }
            StrategyName::Auto => (Box::new(BayesianSearch::new(seed)), 1),
            StrategyName::Random => (Box::new(RandomSearch::new(seed)), UNGUIDED_BATCH),
            StrategyName::Grid => (Box::<GridOrder>::default(), UNGUIDED_BATCH),
        };
        strategy.warm_start(earlier);
        (strategy, batch_size)
    }

    /// Makes the trials of some points of the first problem, and of their settings in the other problems.
    pub fn load_trials(&self, sampler: &mut Sampler, points: &[Arc<PlannedPoint>]) -> Result<Vec<Trial>> {
        let mut trials = Vec::new();
        for first in points {
            trials.push(sampler.load_trial(first, Key::of(self.problems[0].values), Stage::Explore));
            for problem in &self.problems[1..] {
                let planned = problem.plan(sampler.loaded(), first)?;
                trials.extend(planned.map(|it| sampler.load_trial(&it, Key::of(problem.values), Stage::Explore)));
            }
        }
        Ok(trials)
    }

    /// Builds and samples the settings of some points of the first problem, in the same rounds.
    pub fn explore(
        &self,
        sampler: &mut Sampler,
        batch: &[Arc<PlannedPoint>],
        pruner: &mut Pruner,
    ) -> Result<Vec<Trial>> {
        let trials = self.load_trials(sampler, batch)?;
        let reopen = |trial| pruner.reopen_if_unfinished(sampler.on_own_device(trial));
        let mut trials: Vec<Trial> = trials.into_iter().map(reopen).collect();
        let files = sampler.loaded().files.take_record();
        sampler.recorder().declare(trials.iter().map(|trial| &trial.planned))?;
        sampler.recorder().record(files)?;
        sampler.build(&trials)?;
        sampler.estimate().start_group(trials.len(), trials.iter().filter(|trial| trial.is_active()).count());
        run_rounds(sampler, &mut trials, Stage::Explore, pruner)?;
        pruner.add_finished(&trials);
        Ok(trials)
    }
}

impl Search {
    /// For a search that has reached `search.budget` or `search.time`. The other strategies are meant to leave points
    /// out, but `grid` has then seen only the start of the grid.
    pub fn note_if_cut_short(&self, sampler: &mut Sampler) {
        let experiment = Arc::clone(&sampler.loaded().experiment);
        let pending = self.shared.pending.len();
        if experiment.search.strategy == StrategyName::Grid && self.points_left.is_none_or(|left| left > pending) {
            let has_used_budget = self.visited.len() + pending >= experiment.search.max_points();
            sampler.recorder().note_cut_grid(if has_used_budget { SearchLimit::Budget } else { SearchLimit::Time });
        }
    }

    /// Asks the strategy for up to `count` points.
    pub fn ask(
        &mut self,
        loaded: &mut LoadedExperiment,
        task: &SearchTask<'_>,
        lattice: &GridSpace<'_>,
        count: usize,
    ) -> Result<Vec<Arc<PlannedPoint>>> {
        let identify = |coordinates: Coordinates| Ok(Arc::new(loaded.identify(lattice.point(&coordinates)?, false)?));
        self.strategy.ask(&task.space(lattice, self.common.as_deref()), count).into_iter().map(identify).collect()
    }

    /// Counts the settings of some trials as visited, and tells the strategy their outcomes.
    pub fn add(&mut self, task: &SearchTask<'_>, lattice: &GridSpace<'_>, trials: Vec<Trial>) {
        self.baselines.update(&trials, Trial::medians);
        let complete = Candidate::all(&trials).into_iter().filter(|it| it.trials.len() == task.problems.len());
        let candidates: HashMap<Key, Candidate> = complete.map(|candidate| (candidate.key(), candidate)).collect();
        let first_problem = Key::of(task.problems[0].values);
        for trial in trials.iter().filter(|trial| trial.problem == first_problem) {
            let outcome = candidates.get(&trial.setting).and_then(|candidate| {
                Some(outcome(candidate.losses_by(Trial::latest_estimate)?, &candidate.comparisons(&self.baselines)))
            });
            if let Some(coordinates) = self.coordinates_of(lattice, &trial.planned) {
                self.strategy.observe(&coordinates, outcome.as_ref());
                let is_listed = || task.space(lattice, None).contains(&coordinates);
                self.points_left = self.points_left.map(|left| left.saturating_sub(is_listed().into()));
            }
            self.visited.push((Arc::clone(&trial.planned), outcome));
        }
        self.trials.extend(trials);
    }

    fn coordinates_of(&self, lattice: &GridSpace<'_>, planned: &PlannedPoint) -> Option<Coordinates> {
        let alias = self.baseline_alias.clone().filter(|_| planned.baseline);
        alias.or_else(|| lattice.locate_exactly(&planned.case.point))
    }
}
