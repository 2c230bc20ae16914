//! The stopping rule of the exploration. A trial stops once it has enough samples. With racing, it is also pruned as
//! soon as it is too far behind its problem's leader to win.
//!
//! Racing compares log losses: the logarithm of a score, negated where higher is better. A difference between two is
//! therefore a ratio of scores, and lower is always better.

use std::collections::HashMap;
use std::time::Duration;

use super::clock::Clock;
use super::rounds::StoppingRule;
use super::trial::{Trial, TrialState};
use crate::config::experiment::{Experiment, Repeat};
use crate::config::expr::Expr;
use crate::math::stats;
use crate::model::{Better, Key, Metric, StopReason};

/// A trial is pruned when it is this many standard errors behind the leader.
const STANDARD_ERRORS: f64 = 3.0;
/// A sample is cut short at this multiple of the time of the leader's samples.
const CUTOFF_FACTOR: f64 = 3.0;
/// The fewest and the most differences between readings that the noise is estimated from.
const MIN_DIFFERENCES: usize = 5;
const MAX_DIFFERENCES: usize = 1_000;
/// The median absolute difference between two draws from a normal distribution, in standard deviations.
const MEDIAN_DIFFERENCE: f64 = 0.954;

/// Under `search.total_time`, a point that hasn't been pruned gets at least this many samples, unless they take more
/// than the factor times its allowance. It takes three for a median to withstand an outlier.
const MIN_HURRIED_SAMPLES: usize = 3;
const MAX_OVERRUN_FACTOR: f64 = 4.0;

/// How long a point may be sampled under `search.total_time`. This overrides `measure.repeat`.
pub struct PointTime {
    /// Its allowance.
    pub seconds: f64,
    /// The time on the clock after which a point gets only one sample.
    pub deadline: f64,
    pub clock: Clock,
}

impl PointTime {
    fn is_used_up(&self, trial: &Trial) -> bool {
        let factor = if trial.readings.len() < MIN_HURRIED_SAMPLES { MAX_OVERRUN_FACTOR } else { 1.0 };
        !trial.readings.is_empty()
            && (trial.seconds_spent >= factor * self.seconds || self.clock.now() >= self.deadline)
    }
}

/// What the trials of one problem have shown: which is best, and how noisy the readings are.
#[derive(Debug, Clone, Default)]
pub struct PruningState {
    leader: Option<Leader>,
    /// Absolute differences of log scores, between successive samples of a trial.
    sample_differences: Vec<f64>,
    /// The same between a warm-up and the first sample. They stand in until there are enough of the others.
    warmup_differences: Vec<f64>,
}

#[derive(Debug, Clone, Copy)]
struct Leader {
    log_loss: f64,
    seconds_per_sample: f64,
}

impl PruningState {
    pub fn add(&mut self, trial: &Trial, better: Better) {
        if let Some(log_loss) = trial.score().or(trial.warmup_score).and_then(|score| log_loss(score, better))
            && let Some(seconds_per_sample) = trial.seconds_per_sample()
            && self.leader.is_none_or(|leader| log_loss < leader.log_loss)
        {
            self.leader = Some(Leader { log_loss, seconds_per_sample });
        }
        let difference = |a: f64, b: f64| Some((a / b).ln().abs()).filter(|difference| difference.is_finite());
        self.sample_differences.extend(trial.scores.windows(2).take(8).filter_map(|pair| difference(pair[0], pair[1])));
        self.sample_differences.truncate(MAX_DIFFERENCES);
        // A warm-up has the same seed as the first sample, so two equal readings say nothing about the noise.
        let first = trial.warmup_score.zip(trial.scores.first()).and_then(|(warmup, first)| difference(warmup, *first));
        self.warmup_differences.extend(first.filter(|difference| *difference > 0.0));
        self.warmup_differences.truncate(MAX_DIFFERENCES);
    }

    /// Estimates the standard deviation of a log score. The estimate is a median, so that outliers don't move it, and
    /// it is enlarged while there are few readings.
    pub fn noise(&self) -> Option<f64> {
        let sources = [&self.sample_differences, &self.warmup_differences];
        let differences = sources.into_iter().find(|differences| differences.len() >= MIN_DIFFERENCES)?;
        let median = stats::median(&stats::sorted(differences.iter().copied()))?;
        Some(median / MEDIAN_DIFFERENCE * (1.0 + 4.0 / differences.len() as f64))
    }

    /// How far a trial's log loss is above the leader's. Interference only ever slows a sample, so a trial with fewer
    /// than three is taken at its best reading, and not at its median.
    pub fn gap(&self, trial: &Trial, better: Better) -> Option<f64> {
        let readings = trial.scores.iter().copied().chain(trial.warmup_score);
        let best = || readings.min_by(|a, b| better.loss(*a).total_cmp(&better.loss(*b)));
        let score = if trial.scores.len() < 3 { best() } else { trial.score() };
        Some(log_loss(score?, better)? - self.leader?.log_loss)
    }
}

/// The largest gap that noise can explain, for a trial with this many samples.
pub fn noise_margin(noise: f64, samples: usize) -> f64 {
    STANDARD_ERRORS * noise * (2.0 / samples as f64).sqrt()
}

fn log_loss(score: f64, better: Better) -> Option<f64> {
    (score > 0.0).then(|| better.loss(score.ln()))
}

/// Stops each trial on its own: when it has enough samples or, with racing, when it can't win.
#[derive(Default)]
pub struct Pruner {
    /// The direction of the objective, or `None` without racing.
    better: Option<Better>,
    /// Whether a sample that takes longer has a worse score, so that slow samples may be cut short.
    is_timed: bool,
    /// For each problem, the state after the batches of its search that are finished.
    finished: HashMap<Key, PruningState>,
    /// For each problem of the current group, the state at the last update and its noise.
    current: HashMap<Key, (PruningState, Option<f64>)>,
    time: Option<PointTime>,
}

impl Pruner {
    pub fn new(experiment: &Experiment) -> Self {
        let layout = &experiment.layout;
        let better =
            layout.objective.as_ref().filter(|_| experiment.search.uses_racing()).map(|objective| objective.better);
        let is_duration = |name: &str| layout.metric(name).is_some_and(Metric::is_duration);
        let is_timed = better.zip(layout.objective_metric()).is_some_and(|(better, metric)| {
            let formula = metric.expr.as_deref().and_then(|text| Expr::parse(text).ok());
            match better {
                Better::Lower => metric.is_duration(),
                Better::Higher => metric.is_rate() || formula.is_some_and(|formula| formula.names().any(is_duration)),
            }
        });
        Self { better, is_timed, ..Self::default() }
    }

    pub fn limit_time(&mut self, time: PointTime) {
        self.time = Some(time);
    }

    /// Reopens a trial that an earlier invocation stopped, if the current settings ask for more samples of it.
    pub fn reopen_if_unfinished(&self, trial: Trial) -> Trial {
        match trial.state {
            TrialState::Stopped(StopReason::Raced) if self.better.is_some() => trial,
            TrialState::Stopped(StopReason::Raced) => trial.reopened(),
            TrialState::Stopped(_) if !trial.has_enough(&self.repeat(&trial)) => trial.reopened(),
            _ => trial,
        }
    }

    /// Keeps what a finished batch showed, so that later batches race against its leader too.
    pub fn add_finished(&mut self, trials: &[Trial]) {
        let Some(better) = self.better else { return };
        for trial in trials.iter().filter(|trial| !trial.has_failed()) {
            self.finished.entry(trial.problem).or_default().add(trial, better);
        }
    }

    fn cannot_win(&self, trial: &Trial) -> bool {
        let compared = self.compare_with_leader(trial).filter(|_| !trial.scores.is_empty());
        compared.is_some_and(|(gap, _, noise)| noise.is_some_and(|noise| gap > noise_margin(noise, trial.scores.len())))
    }

    /// A trial's gap, its problem's leader and the noise there. A baseline has none, since it is never pruned.
    fn compare_with_leader(&self, trial: &Trial) -> Option<(f64, Leader, Option<f64>)> {
        let (state, noise) = self.current.get(&trial.problem).filter(|_| !trial.planned.baseline)?;
        Some((state.gap(trial, self.better?)?, state.leader?, *noise))
    }
}

impl StoppingRule for Pruner {
    fn update(&mut self, trials: &[Trial]) {
        let Some(better) = self.better else { return };
        self.current.clear();
        for trial in trials.iter().filter(|trial| !trial.has_failed()) {
            let initial = || (self.finished.get(&trial.problem).cloned().unwrap_or_default(), None);
            self.current.entry(trial.problem).or_insert_with(initial).0.add(trial, better);
        }
        self.current.values_mut().for_each(|(state, noise)| *noise = state.noise());
    }

    fn should_stop(&self, trial: &Trial) -> Option<StopReason> {
        if trial.has_enough(&self.repeat(trial)) {
            Some(StopReason::Done)
        } else if self.cannot_win(trial) {
            Some(StopReason::Raced)
        } else {
            self.time.as_ref().is_some_and(|time| time.is_used_up(trial)).then_some(StopReason::Done)
        }
    }

    fn repeat(&self, trial: &Trial) -> Repeat {
        trial.case().measure.repeat
    }

    /// A slow sample alone proves nothing: it may have been disturbed, or may do more work. So a trial gets a cutoff
    /// only if its earlier readings are already twice as bad as the leader's.
    fn cutoff(&self, trial: &Trial) -> Option<Duration> {
        let (gap, leader, _) = self.compare_with_leader(trial)?;
        (self.is_timed && gap > 2_f64.ln()).then(|| Duration::from_secs_f64(leader.seconds_per_sample * CUTOFF_FACTOR))
    }
}
