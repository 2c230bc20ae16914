//! Decides when a final stage has had enough rounds.

use std::collections::{HashMap, HashSet};

use crate::config::experiment::{Range, Repeat};
use crate::engine::clock::Clock;
use crate::engine::rounds::StoppingRule;
use crate::engine::trial::{Baselines, Candidate, Trial};
use crate::math::stats::{self, MIN_INTERVAL_SAMPLES, Readings, Selection};
use crate::model::{Better, Key, StopReason};

/// While a limit is undecided, a stage goes on for [`Repeat::FINAL`]'s most rounds, and up to this many within its time.
const MAX_UNDECIDED_ROUNDS: usize = 100;

/// The part of `search.total_time` that one final stage has, as times on the clock.
pub struct FinalStageTime {
    pub clock: Clock,
    pub deadline: f64,
    /// The stage may go on until this, for as long as it lacks a winner, or its winner an interval.
    pub last_deadline: f64,
}

/// How the finalists stand, by the same tests that the results apply to the stage's samples.
pub struct Standing<'t> {
    /// Those that meet the limits throughout their intervals.
    pub confirmed: Vec<Candidate<'t>>,
    /// Those whose medians meet the limits, but whose intervals leave that open.
    undecided: Vec<Candidate<'t>>,
}

impl<'t> Standing<'t> {
    /// `explored` has the finalists' trials from the exploration.
    pub fn of(trials: &'t [Trial], explored: &[&Trial]) -> Self {
        let mut contenders: HashMap<Key, usize> = HashMap::new();
        trials.iter().for_each(|trial| *contenders.entry(trial.problem).or_default() += 1);
        let intervals = |trial: &Trial| -> Vec<Range> {
            let earlier = explored.iter().find(|earlier| earlier.planned.key == trial.planned.key);
            let interval = |metric: usize| {
                let fresh = stats::sorted(trial.values(metric).iter().copied());
                let earlier = earlier.map_or(&[][..], |earlier| earlier.values(metric));
                stats::fresh_limit_interval(&fresh, earlier, contenders[&trial.problem]).map(|it| (it.low, it.high))
            };
            (0..trial.goal().metrics.len()).map(interval).collect()
        };
        let (mut baseline_intervals, mut baseline_medians) = (Baselines::default(), Baselines::default());
        baseline_intervals.update(trials, intervals);
        baseline_medians.update(trials, Trial::medians);
        let candidates = Candidate::all(trials).into_iter().filter(|candidate| !candidate.has_failed());
        let (confirmed, mut undecided): (Vec<_>, Vec<_>) =
            candidates.partition(|candidate| candidate.meets_limits(intervals, &baseline_intervals) == Some(true));
        undecided.retain(|candidate| candidate.meets_limits(Trial::medians, &baseline_medians) == Some(true));
        Self { confirmed, undecided }
    }

    /// Whether the winner so far has an ordinary interval, but too few samples for one that allows for its choice.
    fn lacks_interval(&self) -> bool {
        let Some([better]) = self.confirmed.first().map(|first| &first.goal().directions[..]) else { return false };
        let readings = |candidate: &Candidate| {
            let samples = |trial: &&Trial| trial.scores.iter().map(|score| (*score, 0.0)).collect();
            Readings::across(&Vec::from_iter(candidate.trials.iter().map(samples)), *better == Better::Higher)
        };
        let readings: Vec<Readings> = self.confirmed.iter().map(readings).collect();
        Selection::among(&readings).is_some_and(|it| readings[it.best].lack_interval_of_best(it.contenders))
    }

    /// Whether confirming a finalist that is undecided would change the answer.
    fn is_open(&self) -> bool {
        let confirmed: Vec<Vec<f64>> = self.confirmed.iter().filter_map(Candidate::losses).collect();
        let is_better = |own: Vec<f64>| !confirmed.iter().any(|other| *other == own || stats::dominates(other, &own));
        self.undecided.iter().filter_map(Candidate::losses).any(is_better)
    }
}

/// Stops all finalists together, once each has enough samples, so that they share every round.
pub struct FinalStageRule<'t> {
    pub repeat: Repeat,
    /// `repeat.max` if the experiment sets `objective.repeat`. A default gives way to the needs of the winner's
    /// interval, and of undecided limits.
    pub max_rounds: Option<u32>,
    pub time: Option<&'t FinalStageTime>,
    /// The finalists' trials from the exploration.
    pub explored: &'t [&'t Trial],
    pub is_done: bool,
    /// Whether it is done only because another round wouldn't fit into its time.
    pub is_out_of_time: bool,
}

impl FinalStageRule<'_> {
    /// Whether the finalists need more rounds than their own precision calls for.
    fn needs_more(&self, trials: &[Trial], active: &[&Trial]) -> bool {
        let (standing, rounds) = (Standing::of(trials, self.explored), active[0].readings.len());
        let is_affordable = || active.iter().all(|trial| trial.seconds_spent < self.repeat.time.as_secs_f64());
        let may_go_on = self.max_rounds.is_some()
            || rounds < Repeat::FINAL.max as usize
            || (rounds < MAX_UNDECIDED_ROUNDS && is_affordable());
        standing.lacks_interval() || (may_go_on && standing.is_open())
    }

    fn has_time_for_round(&self, trials: &[Trial], active: &[&Trial]) -> bool {
        let (Some(time), rounds @ 1..) = (self.time, active[0].readings.len()) else { return true };
        let standing = Standing::of(trials, self.explored);
        let is_urgent = rounds < MIN_INTERVAL_SAMPLES || standing.confirmed.is_empty() || standing.lacks_interval();
        let seconds: f64 = active.iter().filter_map(|trial| trial.seconds_per_sample()).sum();
        time.clock.now() + seconds <= if is_urgent { time.last_deadline } else { time.deadline }
    }

    fn is_at_limit(&self, trial: &Trial) -> bool {
        self.max_rounds.is_some_and(|max| trial.readings.len() >= max as usize)
    }
}

impl StoppingRule for FinalStageRule<'_> {
    fn update(&mut self, trials: &[Trial]) {
        let active: Vec<&Trial> = trials.iter().filter(|trial| trial.is_active()).collect();
        let are_in_same_round = active.iter().map(|trial| trial.round).collect::<HashSet<_>>().len() == 1;
        let has_enough = are_in_same_round
            && active.iter().all(|trial| trial.has_enough(&self.repeat))
            && (self.is_at_limit(active[0]) || !self.needs_more(trials, &active));
        self.is_out_of_time |= are_in_same_round && !has_enough && !self.has_time_for_round(trials, &active);
        self.is_done = has_enough || self.is_out_of_time;
    }

    fn should_stop(&self, trial: &Trial) -> Option<StopReason> {
        (self.is_done || self.is_at_limit(trial)).then_some(StopReason::Done)
    }

    fn repeat(&self, _: &Trial) -> Repeat {
        self.repeat
    }

    fn needs_fresh_workers(&self) -> bool {
        true
    }
}
