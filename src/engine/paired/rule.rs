//! Decides when each pair of a comparison has had enough rounds.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::config::experiment::Repeat;
use crate::engine::rounds::StoppingRule;
use crate::engine::trial::Trial;
use crate::math::stats::{SignificanceTest, TestResult, VerdictRule};
use crate::model::{Failure, Key, StopReason};

/// The number of rounds for a test that isn't sequential.
const FIXED_ROUNDS: u32 = 20;

/// How pairs are tested, and how long that may take.
#[derive(Debug, Clone, Copy)]
pub struct ComparisonOptions {
    pub rule: VerdictRule,
    /// The most rounds of a sequential test.
    pub max_rounds: u32,
    /// The limit on the wall time of a sequential test, from the end of the builds.
    pub max_time: Duration,
    /// Whether the comparison decides a promotion to the store. It then compares the objective in place of the primary
    /// metric, and a pair is decided as soon as a gain is ruled out.
    pub for_promotion: bool,
}

/// A limit of [`ComparisonOptions`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    Rounds,
    Time,
}

/// The test's result for one pair, and each side's readings in the order taken.
///
/// A side that failed has no readings, except that an old revision keeps those from before its failure. Otherwise one
/// that fails now and then would hide a regression.
#[derive(Debug)]
pub struct PairResult {
    pub judgement: TestResult,
    pub old: Vec<f64>,
    pub new: Vec<f64>,
    pub old_failure: Option<Failure>,
    pub new_failure: Option<Failure>,
    /// The limit that stopped the pair before its verdict was settled.
    pub limit: Option<Limit>,
}

/// The indices of a pair's old and new trials.
pub type PairIndices = [Option<usize>; 2];

/// Stops both sides of a pair in the same round, once the test has a verdict on the pair or a limit is reached.
pub struct ComparisonRule {
    options: ComparisonOptions,
    pairs: Vec<PairIndices>,
    /// The fewest rounds in which a sequential test of this many pairs can reach a verdict.
    min_rounds: u32,
    launches: u32,
    /// The points that need more samples.
    unfinished: HashSet<Key>,
    /// The seconds that the samples of earlier invocations took.
    earlier_seconds: f64,
    /// When this invocation began to measure, and when its last round ended.
    clock: Option<(Instant, Instant)>,
    is_out_of_time: bool,
}

/// The seconds that each launch's samples have taken. The rows of a launch all record its whole time.
fn seconds_by_launch(trials: &[Trial]) -> HashMap<Key, f64> {
    let mut launches = HashMap::new();
    for trial in trials {
        let seconds: &mut f64 = launches.entry(trial.planned.launch.unwrap_or(trial.planned.key)).or_default();
        *seconds = seconds.max(trial.seconds_spent);
    }
    launches
}

impl ComparisonRule {
    pub fn new(options: ComparisonOptions, pairs: Vec<PairIndices>, trials: &[Trial]) -> Self {
        let tested = pairs.iter().filter(|pair| pair.iter().all(Option::is_some)).count();
        let launches = seconds_by_launch(trials);
        let mut rule = Self {
            options,
            pairs,
            min_rounds: SignificanceTest::Sequential.samples_needed(tested.max(1)) as u32,
            launches: launches.len().max(1) as u32,
            unfinished: HashSet::new(),
            earlier_seconds: launches.values().sum(),
            clock: None,
            is_out_of_time: false,
        };
        rule.update(trials);
        rule
    }

    pub fn start_clock(&mut self) {
        self.clock = Some((Instant::now(), Instant::now()));
    }

    pub fn needs_samples(&self, trial: &Trial) -> bool {
        self.should_stop(trial).is_none()
    }

    /// `failure` gives the recorded failure of a trial.
    pub fn results(&self, trials: &[Trial], failure: impl Fn(&Trial) -> Option<Failure>) -> Vec<PairResult> {
        let readings = self.readings(trials);
        let judgements = self.options.rule.compare(readings.iter().copied());
        let result = |(index, judgement): (usize, TestResult)| {
            let (pair, (old, new)) = (&self.pairs[index], readings[index]);
            let [old_failure, new_failure] = pair.map(|index| failure(&trials[index?]));
            let is_open = working_sides(pair, trials).count() == 2 && !self.is_settled(&judgement);
            let limit = if new.len() as u32 >= self.options.max_rounds { Limit::Rounds } else { Limit::Time };
            let limit = is_open.then_some(limit);
            PairResult { judgement, old: old.into(), new: new.into(), old_failure, new_failure, limit }
        };
        judgements.into_iter().enumerate().map(result).collect()
    }

    /// The old and the new readings of each pair.
    fn readings<'t>(&self, trials: &'t [Trial]) -> Vec<(&'t [f64], &'t [f64])> {
        let of = |index: Option<usize>, is_old: bool| match index.map(|index| &trials[index]) {
            Some(trial) if self.options.for_promotion && !trial.has_failed() => &trial.scores[..],
            Some(trial) if !self.options.for_promotion && (is_old || !trial.has_failed()) => &trial.readings,
            _ => &[],
        };
        self.pairs.iter().map(|[old, new]| (of(*old, true), of(*new, false))).collect()
    }

    fn is_settled(&self, judgement: &TestResult) -> bool {
        self.options.rule.is_settled(judgement, self.options.for_promotion)
    }

    /// The time is up if another round like the last would pass the limit. The samples' own times count too, since a
    /// backend may simulate them.
    fn check_time(&mut self, trials: &[Trial]) {
        let mut seconds: f64 = seconds_by_launch(trials).values().sum();
        if let Some((started, last_round)) = &mut self.clock {
            seconds = seconds.max(self.earlier_seconds + (started.elapsed() + last_round.elapsed()).as_secs_f64());
            *last_round = Instant::now();
        }
        self.is_out_of_time |= seconds >= self.options.max_time.as_secs_f64();
    }
}

/// The trials of a pair that haven't failed.
fn working_sides<'t>(pair: &PairIndices, trials: &'t [Trial]) -> impl Iterator<Item = &'t Trial> + use<'t> {
    (*pair).into_iter().flatten().map(|index| &trials[index]).filter(|trial| !trial.has_failed())
}

impl StoppingRule for ComparisonRule {
    fn update(&mut self, trials: &[Trial]) {
        self.check_time(trials);
        let launches = |pair: &PairIndices| {
            pair.map(|index| index.map(|index| trials[index].planned.launch.unwrap_or(trials[index].planned.key)))
        };
        // A launch reports all its rows anyway, so they all go on until the last is decided.
        let mut open_launches = HashSet::new();
        for (pair, judgement) in self.pairs.iter().zip(self.options.rule.compare(self.readings(trials))) {
            let rounds = working_sides(pair, trials).map(|trial| trial.round).min().unwrap_or(u32::MAX);
            let is_decided = if working_sides(pair, trials).count() < 2 {
                rounds >= if self.is_out_of_time && !self.options.for_promotion { 1 } else { Repeat::FINAL.min }
            } else {
                self.options.rule.test == SignificanceTest::Sequential
                    && (self.is_settled(&judgement) || (self.is_out_of_time && rounds >= self.min_rounds))
            };
            open_launches.extend((!is_decided).then(|| launches(pair)));
        }
        self.unfinished.clear();
        for pair in &self.pairs {
            // A resumed run may find one side a sample ahead. The other catches up even if the pair is decided.
            let is_behind = |trial: &Trial| working_sides(pair, trials).any(|other| other.round > trial.round);
            let is_open = open_launches.contains(&launches(pair));
            let unfinished = working_sides(pair, trials).filter(|trial| is_open || is_behind(trial));
            self.unfinished.extend(unfinished.map(|trial| trial.planned.key));
        }
    }

    fn should_stop(&self, trial: &Trial) -> Option<StopReason> {
        (!self.unfinished.contains(&trial.planned.key) || trial.round >= self.repeat(trial).max)
            .then_some(StopReason::Done)
    }

    fn repeat(&self, _: &Trial) -> Repeat {
        let (min, max) = match self.options.rule.test {
            SignificanceTest::Sequential => (self.min_rounds, self.options.max_rounds.max(self.min_rounds)),
            _ => (FIXED_ROUNDS, FIXED_ROUNDS),
        };
        Repeat { min, max, time: self.options.max_time / self.launches, ..Repeat::FINAL }
    }

    fn needs_fresh_workers(&self) -> bool {
        true
    }
}
