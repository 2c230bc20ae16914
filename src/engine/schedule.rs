//! Shares `search.total_time` among the problems' searches and their final stages.
//!
//! The problems take turns at exploring. Each gets a first turn, and every later one goes to the problem that is least
//! settled. At the start of a turn, the other problems' readings become its warm start. The exploration ends when the
//! time left is what the final stages are expected to need, and those then share it.
//!
//! The journal has the time that each point took. A resumed run counts that for the points that are unchanged, and
//! tells the strategies their readings.
//!
//! Each job of a team has a scheduler of its own, and begins with another problem than the others if it can.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::clock::{Clock, GRACE};
use super::estimate::SetupTimes;
use super::event::Event;
use super::final_stage::{FinalStageCost, FinalStageTime, run_final_stage};
use super::jobs::Helpers;
use super::loaded::PlannedPoint;
use super::pruner::{PointTime, Pruner};
use super::sampler::Sampler;
use super::search::{Search, SearchTask};
use super::timed::{Timed, record_batch_time};
use super::trial::Trial;
use super::warm_start::WarmStart;
use crate::config::experiment::{Experiment, StrategyName};
use crate::config::grid::GridSpace;
use crate::math::search::Outcome;
use crate::model::{Key, Point, Result};

/// The share of the total time that is kept for the final stages, if they can use it.
const FINALS_SHARE: f64 = 1.0 / 3.0;
/// The share that is kept for them if they would otherwise have too few rounds for confidence intervals.
const MAX_FINALS_SHARE: f64 = 0.5;
/// A turn lasts this fraction of one problem's even share of the total time.
const TURN: f64 = 0.25;
/// A problem's first batch is small, because its cost is unknown. Two points are the fewest that can be compared.
const FIRST_BATCH: usize = 2;
/// Sampling is kept short enough for a search to visit at least this many points, if builds take the other half.
const TARGET_POINTS: usize = 30;
/// With fewer points than this, a lack of progress doesn't show that a problem is settled.
const MIN_SETTLED_POINTS: usize = 12;
/// Bounds on the relative gain that is expected of a search. Their ratio limits how unevenly the time is shared.
const EXPECTED_GAINS: (f64, f64) = (0.02, 0.1);

/// The search of one problem, or of a group that shares a setting, between its turns.
struct ScheduledSearch<'a> {
    task: &'a SearchTask<'a>,
    /// The key of its first problem, whose points stand for their settings.
    key: Key,
    search: Search,
    /// Stands for the problem in the results if the time runs out before its first turn.
    example: Point,
    /// The time that its exploration has taken, divided by the number of jobs.
    seconds: f64,
    jobs: usize,
    /// In a team, its lattice. It is kept because the other jobs' points may arrive during any problem's turn.
    lattice: Option<GridSpace<'a>>,
    /// How long one of its points may be sampled.
    point_seconds: f64,
    expected_gain: f64,
    final_stage: FinalStageCost,
    /// Whether it has run out of points, or reached `search.budget` or `search.time`.
    is_complete: bool,
}

impl ScheduledSearch<'_> {
    fn has_begun(&self) -> bool {
        !self.search.visited.is_empty()
    }

    fn seconds_per_point(&self) -> f64 {
        self.seconds * self.jobs as f64 / self.search.visited.len().max(1) as f64
    }

    fn has_reached_limit(&self, experiment: &Experiment) -> bool {
        (self.search.queue.is_empty() && self.search.points_left == Some(0))
            || self.search.visited.len() >= experiment.search.max_points()
            || self.seconds >= experiment.search.max_seconds()
    }

    /// Up to `size` points: those of the queue, and then new ones from the strategy.
    fn next_batch(
        &mut self,
        sampler: &mut Sampler,
        lattice: &GridSpace<'_>,
        size: usize,
    ) -> Result<Vec<Arc<PlannedPoint>>> {
        let search = &mut self.search;
        if sampler.recorder().team().is_some() {
            return search.claim_batch(sampler, self.task, lattice, size);
        }
        let mut batch = Vec::from_iter(search.queue.drain(..size.min(search.queue.len())));
        while batch.len() < size {
            let mut asked = search.ask(sampler.loaded(), self.task, lattice, size - batch.len())?;
            if asked.is_empty() {
                break;
            }
            // The strategy hasn't been told of the queued points yet, so it may propose them again.
            asked.retain(|new| batch.iter().all(|queued| queued.key != new.key));
            batch.extend(asked);
        }
        Ok(batch)
    }

    /// In a team, takes in what all its jobs have measured. Returns whether that is anything new.
    fn learn(&mut self, sampler: &mut Sampler) -> Result<bool> {
        let Some(lattice) = &self.lattice else { return Ok(false) };
        sampler.recorder().catch_up()?;
        let has_news = self.search.learn(sampler, self.task, lattice)?;
        self.seconds = self.search.shared_seconds(sampler);
        Ok(has_news)
    }
}

/// Runs the searches and the final stages of all problems within the total time.
pub struct Scheduler<'a> {
    experiment: Arc<Experiment>,
    clock: Clock,
    total: f64,
    problems: Vec<ScheduledSearch<'a>>,
    pruner: Pruner,
    warm_start: WarmStart,
}

impl<'a> Scheduler<'a> {
    /// `carried` are the unchanged points of the previous invocation.
    pub fn new(
        sampler: &mut Sampler,
        total: f64,
        tasks: &'a [SearchTask<'a>],
        carried: &[Arc<PlannedPoint>],
        warm_start: WarmStart,
    ) -> Result<Self> {
        let (experiment, clock) = (Arc::clone(&sampler.loaded().experiment), sampler.clock().clone());
        let mut earlier: HashMap<Key, Vec<Arc<PlannedPoint>>> = HashMap::new();
        for planned in carried {
            earlier.entry(Key::of(&experiment.problem_of(&planned.case.point))).or_default().push(Arc::clone(planned));
        }
        let pruner = Pruner::new(&experiment);
        let mut scheduler = Self { experiment, clock, total, problems: Vec::new(), pruner, warm_start };
        let order = sampler.recorder().team().map(|team| Vec::from_iter(team.member.rotation(tasks.len())));
        for task in order.unwrap_or_else(|| Vec::from_iter(0..tasks.len())).into_iter().map(|index| &tasks[index]) {
            let earlier = earlier.remove(&Key::of(task.problems[0].values)).unwrap_or_default();
            scheduler.add(sampler, task, earlier, tasks.len() * task.problems.len())?;
        }
        (0..scheduler.problems.len()).try_for_each(|index| scheduler.take_stock(sampler, index))?;
        Ok(scheduler)
    }

    /// Adds one of `count` problems, with what the journal has on its `earlier` points.
    fn add(
        &mut self,
        sampler: &mut Sampler,
        task: &'a SearchTask<'a>,
        earlier: Vec<Arc<PlannedPoint>>,
        count: usize,
    ) -> Result<()> {
        let Some(lattice) = task.lattice()? else { return Ok(()) };
        let (key, mut search) = (Key::of(task.problems[0].values), task.start(sampler, &lattice, &self.warm_start)?);
        let settings = &self.experiment.search;
        let wanted = if settings.strategy == StrategyName::Grid { usize::MAX } else { TARGET_POINTS };
        let points = search.points_left.unwrap_or(wanted).min(settings.max_points()).clamp(1, wanted);
        let exploring = if self.experiment.layout.objective.is_some() { 1.0 - FINALS_SHARE } else { 1.0 };
        let point_seconds = self.total * exploring / count as f64 / points as f64 / 2.0;

        let (mut seen, mut finished, mut seconds) = (HashSet::new(), Vec::new(), 0.0);
        if sampler.recorder().team().is_some() {
            search.learn(sampler, task, &lattice)?;
            seconds = search.shared_seconds(sampler);
        } else {
            let known = std::mem::take(&mut search.queue).into_iter().chain(earlier);
            for planned in known.filter(|it| seen.insert(it.key)) {
                seconds += Timed::Point(planned.key).read(sampler.recorder()).unwrap_or(0.0);
                let trials = task.load_trials(sampler, std::slice::from_ref(&planned))?;
                let is_open = trials.iter().any(Trial::is_active);
                if is_open { search.queue.push_back(planned) } else { finished.extend(trials) }
            }
        }
        self.clock.add(seconds);
        self.pruner.add_finished(&finished);
        search.add(task, &lattice, finished);
        let recorder = &*sampler.recorder();
        if let Some((first, later)) = Timed::FirstSetup(key).read(recorder).zip(Timed::LaterSetup(key).read(recorder)) {
            sampler.estimate().restore_setup_times(key, SetupTimes { first, later });
        }
        self.problems.push(ScheduledSearch {
            task,
            key,
            search,
            example: lattice.example().clone(),
            seconds,
            jobs: sampler.recorder().job_count(),
            point_seconds,
            expected_gain: 0.0,
            final_stage: FinalStageCost::default(),
            is_complete: false,
            lattice: sampler.recorder().team().map(|_| lattice),
        });
        Ok(())
    }

    /// Updates all that follows from the points that a problem has visited.
    fn take_stock(&mut self, sampler: &mut Sampler, index: usize) -> Result<()> {
        let shares_readings = self.shares_readings();
        let problem = &mut self.problems[index];
        let visited = &problem.search.visited;
        if problem.has_reached_limit(&self.experiment) {
            problem.is_complete = true;
            problem.search.note_if_cut_short(sampler);
        }
        problem.final_stage = FinalStageCost::estimate(sampler, &problem.search.trials)?;
        let gains = (0..self.experiment.goal.directions.len()).map(|objective| expected_gain(visited, objective));
        problem.expected_gain = gains.fold(EXPECTED_GAINS.0, f64::max);
        if shares_readings {
            self.warm_start.update(&problem.task.group, visited);
        }
        Ok(())
    }

    fn shares_readings(&self) -> bool {
        self.problems.len() > 1 && self.experiment.search.strategy == StrategyName::Auto
    }

    /// Explores until the time that is left belongs to the final stages, and until the `helpers` have done so too.
    pub fn explore(&mut self, sampler: &mut Sampler, helpers: &Helpers) -> Result<()> {
        let exploration = |sampler: &mut Sampler, total| Timed::Exploration(total, sampler.recorder().points_hash());
        if exploration(sampler, self.total).read(sampler.recorder()).is_some() {
            sampler.emit(Event::Note("The search has used its `search.total_time`; raise that to visit more points."));
            sampler.recorder().note_out_of_time();
            return Ok(());
        }
        let budget = self.experiment.search.max_points();
        let waiting = self.problems.iter().map(|problem| problem.search.points_left.unwrap_or(budget).min(budget));
        let jobs = sampler.recorder().job_count();
        sampler.estimate().set_points_waiting(waiting.sum::<usize>() / jobs);
        helpers.start()?;
        self.take_turns(sampler)?;
        if helpers.wait()? {
            sampler.recorder().take_over()?;
            // A helper that was killed has left points unfinished.
            self.problems.iter_mut().for_each(|problem| problem.is_complete = false);
            (0..self.problems.len()).try_for_each(|index| self.take_stock(sampler, index))?;
            self.take_turns(sampler)?;
        }
        for problem in self.problems.iter().filter(|problem| problem.lattice.is_some()) {
            problem.search.unfinished(sampler, problem.task)?;
        }
        if self.problems.iter().all(|problem| problem.is_complete) {
            return Ok(());
        }
        for problem in self.problems.iter().filter(|problem| !problem.has_begun()) {
            let example = || sampler.loaded().identify(problem.example.clone(), false).map(Arc::new);
            let planned = problem.search.queue.front().cloned().map_or_else(example, Ok)?;
            sampler.recorder().declare([&planned])?;
        }
        let record = exploration(sampler, self.total).record(self.clock.now());
        sampler.recorder().note_out_of_time();
        sampler.recorder().record([record])
    }

    fn take_turns(&mut self, sampler: &mut Sampler) -> Result<()> {
        loop {
            for index in 0..self.problems.len() {
                if self.problems[index].learn(sampler)? {
                    self.take_stock(sampler, index)?;
                }
            }
            let Some(index) = self.next_problem() else { return Ok(()) };
            self.take_turn(sampler, index)?;
            self.take_stock(sampler, index)?;
        }
    }

    /// The problem whose turn is next, or `None` if the exploration is over.
    fn next_problem(&self) -> Option<usize> {
        if self.clock.is_overdue() {
            return None;
        }
        let open = || self.problems.iter().enumerate().filter(|(_, problem)| !problem.is_complete);
        // A problem is begun only if its final stage and those of the earlier ones can still have a round each.
        let (first_batch, _) = self.mean_and_sum(|problem| problem.seconds_per_point() * FIRST_BATCH as f64);
        let (own_round, other_rounds) = self.mean_and_sum(|problem| problem.final_stage.one_round);
        let now = self.clock.now();
        if let Some((index, _)) = open().find(|(_, problem)| !problem.has_begun()) {
            return (now + first_batch + own_round + other_rounds <= GRACE * self.total).then_some(index);
        }
        let left = self.exploration_end() - now;
        let gain_per_second = |problem: &ScheduledSearch| problem.expected_gain / problem.seconds.max(1e-9);
        let affordable = open().filter(|(_, problem)| problem.seconds_per_point() <= left);
        affordable.max_by(|a, b| gain_per_second(a.1).total_cmp(&gain_per_second(b.1))).map(|(index, _)| index)
    }

    /// The mean and the sum of a cost, over the problems that have begun.
    fn mean_and_sum(&self, cost: impl Fn(&ScheduledSearch) -> f64) -> (f64, f64) {
        let costs: Vec<f64> = self.problems.iter().filter(|problem| problem.has_begun()).map(cost).collect();
        let sum: f64 = costs.iter().sum();
        (sum / costs.len().max(1) as f64, sum)
    }

    /// The time on the clock after which the rest belongs to the final stages.
    fn exploration_end(&self) -> f64 {
        let of_all = |cost: fn(&ScheduledSearch) -> f64| self.mean_and_sum(cost).0 * self.problems.len() as f64;
        let full = of_all(|problem| problem.final_stage.full).min(FINALS_SHARE * self.total);
        self.total - full.max(of_all(|problem| problem.final_stage.least).min(MAX_FINALS_SHARE * self.total))
    }

    /// Explores a problem for at least one batch, and then for as long as its turn lasts.
    fn take_turn(&mut self, sampler: &mut Sampler, index: usize) -> Result<()> {
        let (mut started, deadline, shares_readings) =
            (self.clock.now(), self.exploration_end(), self.shares_readings());
        let turn_end = started + TURN * self.total / self.problems.len() as f64;
        let (experiment, problem) = (&self.experiment, &mut self.problems[index]);
        let task = problem.task;
        let Some(lattice) = task.lattice()? else { return Ok(()) };
        sampler.emit(Event::Stage(&experiment.describe_problem(&task.group)));
        if shares_readings {
            let earlier = self.warm_start.for_problem(&task.group, &lattice, &experiment.layout.params);
            problem.search.strategy.warm_start(earlier);
        }
        self.pruner.limit_time(PointTime { seconds: problem.point_seconds, deadline, clock: self.clock.clone() });
        loop {
            let is_first = !problem.has_begun();
            let affordable = ((deadline - started) / problem.seconds_per_point()) as usize;
            let size = if is_first { FIRST_BATCH } else { affordable.clamp(1, problem.search.batch_size) };
            let size = size.min(experiment.search.max_points().saturating_sub(problem.search.visited.len()));
            let batch = problem.next_batch(sampler, &lattice, size)?;
            if batch.is_empty() {
                problem.is_complete = true;
                return Ok(());
            }
            let mut trials = task.explore(sampler, &batch, &mut self.pruner)?;
            if is_first && experiment.layout.objective.is_some() {
                // The next batch then shows what a restart costs, which every round of the final stage will pay.
                sampler.restart_workers(&mut trials);
            }
            // A point that there was no time to sample doesn't count as visited.
            trials.retain(|trial| trial.has_failed() || !trial.readings.is_empty() || !self.clock.is_overdue());
            if sampler.recorder().team().is_none() {
                problem.search.add(task, &lattice, trials);
            }
            let now = self.clock.now();
            problem.seconds += now - started;
            record_times(sampler, problem.key, &batch, now - started)?;
            problem.learn(sampler)?;
            started = now;
            if now >= turn_end || now + problem.seconds_per_point() > deadline || problem.has_reached_limit(experiment)
            {
                return Ok(());
            }
        }
    }

    /// Each final stage gets the time for its least size, and an even part of the surplus. The cheapest comes first,
    /// so that what it leaves goes to those that can use it.
    pub fn run_final_stages(mut self, sampler: &mut Sampler) -> Result<()> {
        self.problems.sort_by(|a, b| a.final_stage.full.total_cmp(&b.final_stage.full));
        for (index, problem) in self.problems.iter().enumerate() {
            let (rest, now, own) = (&self.problems[index..], self.clock.now(), problem.final_stage.least);
            let all: f64 = rest.iter().map(|problem| problem.final_stage.least).sum();
            let deadline = |end: f64| match (end - now).max(0.0) {
                left if left < all => now + left * own / all,
                left => now + own + (left - all) / rest.len() as f64,
            };
            let (deadline, last_deadline) = (deadline(self.total), deadline(GRACE * self.total));
            let time = FinalStageTime { clock: self.clock.clone(), deadline, last_deadline };
            let name = self.experiment.describe_problem(&problem.task.group);
            let unfinished = problem.search.unfinished(sampler, problem.task)?;
            let group = Key::of(&problem.task.group);
            run_final_stage(sampler, group, &name, &problem.search.trials, &unfinished, Some(&time))?;
        }
        Ok(())
    }
}

/// Records the time that a batch took, and what is now known of its problem's setup times.
fn record_times(sampler: &mut Sampler, problem: Key, batch: &[Arc<PlannedPoint>], seconds: f64) -> Result<()> {
    record_batch_time(sampler.recorder(), batch, seconds)?;
    let Some(SetupTimes { first, later }) = sampler.estimate().setup_times(problem) else { return Ok(()) };
    sampler.recorder().record([Timed::FirstSetup(problem).record(first), Timed::LaterSetup(problem).record(later)])
}

/// The relative gain in one objective that a search is expected to make if it goes on for as long again. It is taken to
/// be the gain that the second half of its feasible points made over the first.
fn expected_gain(visited: &[(Arc<PlannedPoint>, Option<Outcome>)], objective: usize) -> f64 {
    let (least, most) = EXPECTED_GAINS;
    let best = |visited: &[(_, Option<Outcome>)]| {
        let outcomes = visited.iter().filter_map(|(_, outcome)| outcome.as_ref());
        let feasible = outcomes.filter(|outcome| outcome.limits.iter().all(|limit| limit.is_met));
        feasible.map(|outcome| outcome.losses[objective]).min_by(f64::total_cmp)
    };
    match (best(&visited[..visited.len() / 2]), best(visited)) {
        _ if visited.len() < MIN_SETTLED_POINTS => most,
        (Some(before), Some(now)) if now < before => ((before - now) / before.abs().max(now.abs())).clamp(least, most),
        (None, _) if visited.iter().any(|(_, outcome)| outcome.is_some()) => most,
        _ => least,
    }
}
