//! The stopping rule of the exploration. A trial stops once it has enough samples. With racing, it is also pruned as
//! soon as it can't win: if it clearly misses a limit, or is too far behind a leader in every objective. The
//! [`PruningState`] of each group of problems knows its leaders and its noise.

mod state;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use self::state::MIN_ROBUST_SAMPLES;
pub use self::state::PruningState;
use super::clock::Clock;
use super::rounds::StoppingRule;
use super::trial::{Candidate, Trial, TrialState};
use crate::config::experiment::{Experiment, Repeat};
use crate::config::expr::Expr;
use crate::model::{Better, Key, Metric, StopReason};

/// A sample is cut short at this multiple of the time of the leader's samples.
const CUTOFF_FACTOR: f64 = 3.0;

/// Under `search.total_time`, a point that hasn't been pruned gets [`MIN_ROBUST_SAMPLES`], unless they take more than
/// this factor times its allowance.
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
        let factor = if trial.readings.len() < MIN_ROBUST_SAMPLES { MAX_OVERRUN_FACTOR } else { 1.0 };
        !trial.readings.is_empty()
            && (trial.seconds_spent >= factor * self.seconds || self.clock.now() >= self.deadline)
    }
}

/// Stops each trial on its own: when it has enough samples or, with racing, when it can't win.
#[derive(Default)]
pub struct Pruner {
    uses_racing: bool,
    /// Whether a sample that takes longer has a worse score, so that slow samples may be cut short.
    is_timed: bool,
    /// For each group of problems, the state after the batches of its search that are finished.
    finished: HashMap<Key, PruningState>,
    /// For each group of problems that is being sampled, the state at the last update.
    current: HashMap<Key, PruningState>,
    /// Under `objective.across`, the settings that couldn't win at the last update. One trial alone doesn't show that.
    beaten_settings: Option<HashSet<Key>>,
    time: Option<PointTime>,
}

impl Pruner {
    pub fn new(experiment: &Experiment) -> Self {
        let layout = &experiment.layout;
        let objective = layout.objective.as_ref().filter(|_| experiment.search.uses_racing());
        let is_duration = |name: &str| layout.metric(name).is_some_and(Metric::is_duration);
        let is_timed = objective.zip(layout.objective_metric()).is_some_and(|(objective, metric)| {
            let formula = metric.expr.as_deref().and_then(|text| Expr::parse(text).ok());
            match objective.better {
                Better::Lower => metric.is_duration(),
                Better::Higher => metric.is_rate() || formula.is_some_and(|formula| formula.names().any(is_duration)),
            }
        });
        let beaten_settings = (!layout.across.is_empty()).then(HashSet::new);
        Self { uses_racing: objective.is_some(), is_timed, beaten_settings, ..Self::default() }
    }

    pub fn limit_time(&mut self, time: PointTime) {
        self.time = Some(time);
    }

    /// Reopens a trial that an earlier invocation stopped, if the current settings ask for more samples of it.
    pub fn reopen_if_unfinished(&self, trial: Trial) -> Trial {
        match trial.state {
            TrialState::Stopped(StopReason::Raced) if self.uses_racing => trial,
            TrialState::Stopped(StopReason::Raced) => trial.reopened(),
            TrialState::Stopped(_) if !trial.has_enough(&self.repeat(&trial)) => trial.reopened(),
            _ => trial,
        }
    }

    /// Keeps what a finished batch showed, so that later batches race against its leader too.
    pub fn add_finished(&mut self, trials: &[Trial]) {
        for (group, trials) in self.groups(trials) {
            learn(self.finished.entry(group).or_default(), &trials);
        }
    }

    /// The trials of each group of problems. Without racing there is nothing to learn from them. A setting with
    /// readings from another device is left out, since it could lead or trail by that device's speed alone.
    fn groups<'t>(&self, trials: &'t [Trial]) -> HashMap<Key, Vec<&'t Trial>> {
        let mut groups: HashMap<Key, Vec<&Trial>> = HashMap::new();
        let foreign: HashSet<Key> = trials.iter().filter(|it| it.has_foreign_readings).map(|it| it.setting).collect();
        for trial in trials.iter().filter(|trial| self.uses_racing && !foreign.contains(&trial.setting)) {
            groups.entry(trial.group).or_default().push(trial);
        }
        groups
    }

    fn is_beaten(&self, trial: &Trial) -> bool {
        match &self.beaten_settings {
            Some(settings) => settings.contains(&trial.setting),
            None if trial.has_foreign_readings => false,
            None => self.current.get(&trial.group).is_some_and(|it| cannot_win(it, &Candidate { trials: vec![trial] })),
        }
    }
}

/// Adds the trials of one group to its state, and returns the candidates among them.
fn learn<'t>(state: &mut PruningState, trials: &[&'t Trial]) -> Vec<Candidate<'t>> {
    let mut candidates = Candidate::all(trials.iter().copied());
    candidates.retain(|candidate| !candidate.has_failed());
    state.add(&Vec::from_iter(trials.iter().copied().filter(|trial| !trial.has_failed())), &candidates);
    candidates
}

/// A baseline is never pruned.
fn cannot_win(state: &PruningState, candidate: &Candidate) -> bool {
    let is_behind = || state.excess(candidate, 0.0).is_some_and(|excess| excess > 0.0);
    let misses_limit = || candidate.samples() >= MIN_ROBUST_SAMPLES && state.meets_limits(candidate) == Some(false);
    !candidate.is_baseline() && candidate.samples() > 0 && (is_behind() || misses_limit())
}

impl StoppingRule for Pruner {
    fn update(&mut self, trials: &[Trial]) {
        self.current.clear();
        self.beaten_settings.iter_mut().for_each(HashSet::clear);
        for (group, trials) in self.groups(trials) {
            let mut state = self.finished.get(&group).cloned().unwrap_or_default();
            let candidates = learn(&mut state, &trials);
            if let Some(beaten) = &mut self.beaten_settings {
                beaten.extend(candidates.iter().filter(|it| cannot_win(&state, it)).map(Candidate::key));
            }
            self.current.insert(group, state);
        }
    }

    fn should_stop(&self, trial: &Trial) -> Option<StopReason> {
        if trial.has_enough(&self.repeat(trial)) {
            Some(StopReason::Done)
        } else if self.is_beaten(trial) {
            Some(StopReason::Raced)
        } else {
            self.time.as_ref().is_some_and(|time| time.is_used_up(trial)).then_some(StopReason::Done)
        }
    }

    fn repeat(&self, trial: &Trial) -> Repeat {
        trial.case().measure.repeat
    }

    /// A slow sample alone proves nothing: it may have been disturbed, or may do more work. So a trial gets a cutoff
    /// only if its earlier readings are already twice as bad as the leader's. With several objectives or problems, a slow
    /// setting may make up for that elsewhere, so it gets none.
    fn cutoff(&self, trial: &Trial) -> Option<Duration> {
        let may_cut =
            self.is_timed && self.beaten_settings.is_none() && !trial.planned.baseline && !trial.has_foreign_readings;
        let state = self.current.get(&trial.group).filter(|_| may_cut)?;
        let (gap, leader_seconds) = state.gap(&Candidate { trials: vec![trial] })?;
        (gap > 2_f64.ln()).then(|| Duration::from_secs_f64(leader_seconds * CUTOFF_FACTOR))
    }
}
