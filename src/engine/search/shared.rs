//! One job's share of a search that a team makes together.
//!
//! Each job has a strategy of its own, and tells it the same things: the outcome of every point in any journal, and
//! which points the other jobs are measuring. A point counts towards the budget from the moment when it is claimed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::{Search, SearchTask};
use crate::config::grid::GridSpace;
use crate::engine::event::Event;
use crate::engine::loaded::PlannedPoint;
use crate::engine::pruner::Pruner;
use crate::engine::sampler::Sampler;
use crate::engine::timed::{Timed, record_batch_time};
use crate::engine::trial::{Stage, Trial};
use crate::engine::warm_start::WarmStart;
use crate::math::search::SearchSpace;
use crate::model::{Key, PointRecord, Result, Value};

/// What a search has learnt from the team's journals, besides the points that it counts as visited.
#[derive(Default)]
pub struct SharedState {
    /// How many of the team's declarations it has read.
    declarations_read: usize,
    /// The ids of the cases that count towards the budget, whether they are visited or pending.
    counted: HashSet<Key>,
    /// Those of them that are unfinished.
    pub pending: Vec<Arc<PlannedPoint>>,
    /// Whether this job has measured the baseline on its own device.
    has_own_baseline: bool,
}

/// Takes part in all searches, beginning with another than the other jobs if there are enough. A job that explores
/// anything also measures the first baseline, so that there is one by which all jobs can be compared.
pub fn search_in_team(
    sampler: &mut Sampler,
    tasks: &[SearchTask<'_>],
    pruner: &mut Pruner,
    warm_start: &WarmStart,
) -> Result<()> {
    let Some(order) = sampler.recorder().team().map(|team| team.member.rotation(tasks.len())) else { return Ok(()) };
    let mut has_first_baseline = false;
    for index in order {
        let name = sampler.loaded().experiment.describe_problem(&tasks[index].group);
        sampler.emit(Event::Stage(&name));
        if tasks[index].run_shared(sampler, pruner, warm_start)?.has_explored
            && !std::mem::replace(&mut has_first_baseline, true)
            && let Some(baseline) = tasks[0].problems[0].baseline.filter(|_| index > 0)
        {
            tasks[0].explore(sampler, std::slice::from_ref(baseline), pruner)?;
        }
    }
    Ok(())
}

impl SearchTask<'_> {
    /// Explores points until the team has used up the budget or the time. The search then knows all that are finished.
    pub fn run_shared(&self, sampler: &mut Sampler, pruner: &mut Pruner, warm_start: &WarmStart) -> Result<SharedRun> {
        let Some(lattice) = self.lattice()? else { return Ok(SharedRun::default()) };
        let (mut search, mut has_explored) = (self.start(sampler, &lattice, warm_start)?, false);
        loop {
            let started = Instant::now();
            let batch = search.claim_batch(sampler, self, &lattice, search.batch_size)?;
            if batch.is_empty() {
                search.note_if_cut_short(sampler);
                let unfinished = search.unfinished(sampler, self)?;
                return Ok(SharedRun { trials: search.trials, unfinished, has_explored });
            }
            self.explore(sampler, &batch, pruner)?;
            has_explored = true;
            if sampler.loaded().experiment.search.time.is_some() {
                record_batch_time(sampler.recorder(), &batch, started.elapsed().as_secs_f64())?;
            }
        }
    }

    /// The point that a declaration stands for, if it is one of this search's and still the same measurement.
    fn recognise(
        &self,
        sampler: &mut Sampler,
        lattice: &GridSpace<'_>,
        declared: &PointRecord,
    ) -> Option<PlannedPoint> {
        let PointRecord { key, values, .. } = declared;
        let grid = &self.problems[0].grid;
        let params: Vec<Value> = grid.params().iter().map(|name| values.get(name).cloned()).collect::<Option<_>>()?;
        let point = grid.complete_point(&params).ok()?;
        lattice.locate_exactly(&point).filter(|coordinates| self.space(lattice, None).contains(coordinates))?;
        let own = sampler.loaded().identify(point, false).ok()?;
        // A point of this team keeps the key that its job gave it, which differs on another model of processor.
        let is_others = sampler.recorder().team().is_some_and(|team| !team.is_open(*key));
        (own.key == *key || is_others).then_some(PlannedPoint { key: *key, ..own })
    }
}

/// What a job knows of a search when nothing is left to claim.
#[derive(Default)]
pub struct SharedRun {
    pub trials: Vec<Trial>,
    pub unfinished: Vec<Arc<PlannedPoint>>,
    /// Whether this job has measured any of it.
    pub has_explored: bool,
}

impl Search {
    /// Claims up to this job's share of `size` points. The first batch also has the baseline. It returns none if the
    /// search has reached a limit or has no point left.
    pub fn claim_batch(
        &mut self,
        sampler: &mut Sampler,
        task: &SearchTask<'_>,
        lattice: &GridSpace<'_>,
        size: usize,
    ) -> Result<Vec<Arc<PlannedPoint>>> {
        let size = size.div_ceil(sampler.recorder().job_count());
        loop {
            sampler.recorder().catch_up()?;
            self.learn(sampler, task, lattice)?;
            // Choosing may take long, so it is done without the lock. Another job may then be first to claim a point.
            let mut batch = self.choose(sampler, task, lattice, size)?;
            if batch.is_empty() {
                return Ok(batch);
            }
            let _lock = sampler.recorder().lock_claims()?;
            self.learn(sampler, task, lattice)?;
            let mut room = self.room(sampler);
            let team = sampler.recorder().team();
            batch.retain(|planned| {
                if self.shared.counted.contains(&planned.case.id()) {
                    let is_pending = self.shared.pending.iter().any(|pending| pending.key == planned.key);
                    return is_pending && team.is_some_and(|team| team.is_open(planned.key));
                }
                room.checked_sub(1).inspect(|left| room = *left).is_some()
            });
            if batch.is_empty() {
                continue;
            }
            sampler.recorder().claim(&batch)?;
            batch.iter().for_each(|planned| self.count(lattice, planned));
            if !std::mem::replace(&mut self.shared.has_own_baseline, true) && !batch[0].baseline {
                batch.splice(..0, task.problems[0].baseline.cloned());
            }
            return Ok(batch);
        }
    }

    /// Chooses points that are unfinished and nobody's, or else new ones from the queue, or else from the strategy.
    fn choose(
        &mut self,
        sampler: &mut Sampler,
        task: &SearchTask<'_>,
        lattice: &GridSpace<'_>,
        size: usize,
    ) -> Result<Vec<Arc<PlannedPoint>>> {
        let (team, counted) = (sampler.recorder().team(), &self.shared.counted);
        let open = self.shared.pending.iter().filter(|planned| team.is_some_and(|team| team.is_open(planned.key)));
        let left_over: Vec<_> = open.take(size).cloned().collect();
        self.queue.retain(|planned| !counted.contains(&planned.case.id()));
        match size.min(self.room(sampler)) {
            size if size == 0 || !left_over.is_empty() => Ok(left_over),
            size if self.queue.is_empty() => self.ask(sampler.loaded(), task, lattice, size),
            size => Ok(self.queue.drain(..size.min(self.queue.len())).collect()),
        }
    }

    /// How many new points `search.budget` and `search.time` allow for.
    fn room(&self, sampler: &mut Sampler) -> usize {
        let settings = &Arc::clone(&sampler.loaded().experiment).search;
        if settings.time.is_some() && self.shared_seconds(sampler) >= settings.max_seconds() {
            return 0;
        }
        settings.max_points().saturating_sub(self.shared.counted.len())
    }

    /// The time that the team has spent on the visited points, divided by the number of its jobs.
    pub fn shared_seconds(&self, sampler: &mut Sampler) -> f64 {
        let recorder = &*sampler.recorder();
        let firsts = self.trials.iter().filter(|trial| trial.problem == self.trials[0].problem);
        // A search without a time limit has recorded only the time of its samples.
        let sampling = |trial: &Trial| trial.seconds_spent / recorder.job_count() as f64;
        firsts.map(|trial| Timed::Point(trial.planned.key).read(recorder).unwrap_or_else(|| sampling(trial))).sum()
    }

    /// Takes in what the recorder has caught up with. Returns whether any point has been finished since the last call.
    pub fn learn(&mut self, sampler: &mut Sampler, task: &SearchTask<'_>, lattice: &GridSpace<'_>) -> Result<bool> {
        self.count_declared(sampler, task, lattice);
        let (experiment, visited) = (Arc::clone(&sampler.loaded().experiment), self.visited.len());
        let pruner = Pruner::new(&experiment);
        for planned in std::mem::take(&mut self.shared.pending) {
            let trials = task.load_trials(sampler, std::slice::from_ref(&planned))?;
            let team = sampler.recorder().team();
            // The settings may ask for more samples than an earlier invocation took, unless the clock decides that.
            let is_final = |trial: &Trial| {
                experiment.search.total_time.is_some()
                    || team.is_some_and(|it| it.ended_on(trial.planned.key).is_some())
            };
            let reopen = |trial: Trial| if is_final(&trial) { trial } else { pruner.reopen_if_unfinished(trial) };
            let trials: Vec<Trial> = trials.into_iter().map(reopen).collect();
            if trials.iter().any(Trial::is_active) {
                self.shared.pending.push(planned);
            } else {
                declare(sampler, &trials)?;
                self.add(task, lattice, trials);
            }
        }
        Ok(self.visited.len() > visited)
    }

    /// Counts the baseline, and the points that have been declared since the last call. One that an earlier invocation
    /// declared but didn't get to only joins the queue.
    fn count_declared(&mut self, sampler: &mut Sampler, task: &SearchTask<'_>, lattice: &GridSpace<'_>) {
        let first = &task.problems[0];
        first.baseline.into_iter().for_each(|baseline| self.count(lattice, baseline));
        // The other points' formulas need a reading of the baseline, which loading it gives them.
        for problem in &task.problems {
            problem
                .baseline
                .into_iter()
                .for_each(|it| drop(sampler.load_trial(it, Key::of(problem.values), Stage::Explore)));
        }
        let Some(team) = sampler.recorder().team() else { return };
        let new = &team.declared()[std::mem::replace(&mut self.shared.declarations_read, team.declared().len())..];
        let is_own = |it: &&PointRecord| first.values.iter().all(|(name, value)| it.values.get(name) == Some(value));
        let mut keys = HashSet::new();
        let new: Vec<PointRecord> = new.iter().filter(is_own).filter(|it| keys.insert(it.key)).cloned().collect();
        for declared in &new {
            let Some(planned) = task.recognise(sampler, lattice, declared).map(Arc::new) else { continue };
            let recorder = sampler.recorder();
            let is_begun = recorder.history().by_key.get(&planned.key).is_some_and(|recorded| !recorded.is_empty());
            if is_begun || recorder.team().is_some_and(|team| team.is_claimed(planned.key)) {
                self.count(lattice, &planned);
            } else if self.queue.iter().all(|queued| queued.key != planned.key) {
                self.queue.push_back(planned);
            }
        }
    }

    /// Counts a point towards the budget as pending, unless it counts already.
    fn count(&mut self, lattice: &GridSpace<'_>, planned: &Arc<PlannedPoint>) {
        if self.shared.counted.insert(planned.case.id()) {
            self.coordinates_of(lattice, planned).into_iter().for_each(|point| self.strategy.add_pending(&point));
            self.shared.pending.push(Arc::clone(planned));
        }
    }

    /// The points of all problems whose settings are unfinished. They may still become finalists, so they are declared.
    pub fn unfinished(&self, sampler: &mut Sampler, task: &SearchTask<'_>) -> Result<Vec<Arc<PlannedPoint>>> {
        let Some(team) = sampler.recorder().team() else {
            let queued = task.load_trials(sampler, &Vec::from_iter(self.queue.iter().cloned()))?;
            return Ok(queued.into_iter().map(|trial| trial.planned).collect());
        };
        // Declaring a point that is another job's would claim it.
        let own = Vec::from_iter(self.shared.pending.iter().filter(|it| team.is_open(it.key)).cloned());
        let trials = task.load_trials(sampler, &own)?;
        declare(sampler, &trials)?;
        Ok(trials.into_iter().map(|trial| trial.planned).collect())
    }
}

/// Declares the points that this job has learnt of, if it is the one that must.
fn declare(sampler: &mut Sampler, trials: &[Trial]) -> Result<()> {
    let Some(team) = sampler.recorder().team() else { return Ok(()) };
    let own: Vec<_> = trials.iter().map(|trial| &trial.planned).filter(|it| team.must_declare(it.key)).collect();
    let files = sampler.loaded().files.take_record();
    sampler.recorder().declare(own)?;
    sampler.recorder().record(files)
}
