//! The final stage of tuning. The best of many noisy readings is biased in its own favour, so a problem's leaders are
//! measured again, with its baseline and in the same rounds. Only these new samples decide the winner.
//! Each round has fresh workers.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::event::Event;
use super::loaded::PlannedPoint;
use super::pruner::{PruningState, noise_margin};
use super::rounds::{StoppingRule, run_rounds};
use super::sampler::Sampler;
use super::trial::{Stage, Trial, TrialState};
use crate::config::experiment::{Experiment, Repeat};
use crate::math::stats::{self, MIN_INTERVAL_SAMPLES, Readings, Selection};
use crate::model::{Better, FinalStage, Key, Phase, Record, Result, StopReason};

/// This many leaders are finalists however far apart they are, unless `objective.finalists` is lower.
pub const USUAL_FINALISTS: usize = 3;
/// The default of `objective.finalists`.
const MAX_FINALISTS: usize = 10;
/// A point within this gap of the leader, about 5%, counts as close however small the noise seemed.
const MIN_MARGIN: f64 = 0.05;

/// Stops all finalists together, once each has enough samples, so that they share every round.
struct FinalStageRule {
    repeat: Repeat,
    /// `repeat.max` if the experiment sets `objective.repeat`. A default gives way to the needs of the winner's
    /// interval.
    max_rounds: Option<u32>,
    better: Better,
    is_done: bool,
}

impl FinalStageRule {
    /// Whether the winner so far has an ordinary interval, but too few samples for one that allows for its choice.
    fn lacks_interval(&self, trials: &[&Trial]) -> bool {
        let readings =
            |trial: &&Trial| Readings::new(trial.scores.iter().map(|it| (*it, 0.0)), self.better == Better::Higher);
        Selection::among(&trials.iter().map(readings).collect::<Vec<_>>()).is_some_and(|selection| {
            let scores = stats::sorted(trials[selection.best].scores.iter().copied());
            scores.len() >= MIN_INTERVAL_SAMPLES
                && stats::median_interval_of_best(&scores, selection.contenders).is_none()
        })
    }

    fn is_at_limit(&self, trial: &Trial) -> bool {
        self.max_rounds.is_some_and(|max| trial.readings.len() >= max as usize)
    }
}

impl StoppingRule for FinalStageRule {
    fn update(&mut self, trials: &[Trial]) {
        let active: Vec<&Trial> = trials.iter().filter(|trial| trial.is_active()).collect();
        let are_in_same_round = active.iter().map(|trial| trial.round).collect::<HashSet<_>>().len() == 1;
        self.is_done = are_in_same_round
            && active.iter().all(|trial| trial.has_enough(&self.repeat))
            && (self.is_at_limit(active[0]) || !self.lacks_interval(&active));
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

/// Runs the final stage of the problem called `name`, if the experiment has an objective. The finalists are chosen
/// from the problem's points among `explored` and `carried`, both of which may hold other problems' points too. If
/// every leader fails, the stage is run again with the next best.
pub fn run_final_stage(
    sampler: &mut Sampler,
    problem: Key,
    name: &str,
    explored: &[Trial],
    carried: &[Arc<PlannedPoint>],
) -> Result<()> {
    let experiment = Arc::clone(&sampler.loaded().experiment);
    let Some(objective) = &experiment.layout.objective else { return Ok(()) };
    sampler.emit(Event::Stage(format!("{name} finalists").trim()));
    let own: IndexMap<Key, &Trial> =
        explored.iter().filter(|trial| trial.problem == problem).map(|trial| (trial.planned.key, trial)).collect();
    let carried: Vec<Trial> = carried
        .iter()
        .filter(|planned| {
            !own.contains_key(&planned.key) && Key::of(&experiment.problem_of(&planned.case.point)) == problem
        })
        .map(|planned| sampler.load_trial(planned, problem, Stage::Explore))
        .collect();
    // A point that failed in an earlier final stage stays a candidate, so that resuming finds the same finalists.
    let is_candidate = |trial: &&Trial| trial.state != TrialState::Failed(Phase::Explore) && !trial.scores.is_empty();
    let candidates: Vec<&Trial> = own.into_values().chain(&carried).filter(is_candidate).collect();
    let mut failed = HashSet::new();
    loop {
        let remaining = candidates.iter().copied().filter(|trial| !failed.contains(&trial.planned.key));
        let leaders = choose_leaders(&experiment, remaining, objective.better);
        let Some(best) = leaders.first() else { return Ok(()) };
        let mut finalists = leaders.clone();
        finalists.extend(candidates.iter().filter(|trial| trial.planned.baseline));
        finalists.sort_by_key(|trial| trial.planned.key);
        finalists.dedup_by_key(|trial| trial.planned.key);
        let repeat = final_repeat(&experiment, best)?;
        let max_rounds = experiment.objective.repeat.is_some().then_some(repeat.max);
        let rule = FinalStageRule { repeat, max_rounds, better: objective.better, is_done: false };
        let measured = measure_finalists(sampler, &finalists, rule)?;
        failed.extend(measured.iter().filter(|trial| trial.has_failed()).map(|trial| trial.planned.key));
        if leaders.iter().any(|trial| !failed.contains(&trial.planned.key)) {
            return Ok(());
        }
    }
}

/// Takes the finalists' trials from the exploration, and returns their trials in the final stage.
fn measure_finalists(sampler: &mut Sampler, finalists: &[&Trial], mut rule: FinalStageRule) -> Result<Vec<Trial>> {
    let keys: Vec<Key> = finalists.iter().map(|trial| trial.planned.key).collect();
    // A finalist that is retried after a failure must share its rounds with the others. The number of retries is
    // therefore part of the stage's id, so that a retry starts a new stage for all of them.
    let history = sampler.recorder().history();
    let failures = |trial: &Trial| history.by_key.get(&trial.planned.key).map_or(0, |recorded| recorded.final_failures);
    let retries: u32 = finalists.iter().map(|trial| failures(trial).saturating_sub(trial.has_failed().into())).sum();
    let id = Key::of(&(&keys, retries));
    let stage = Stage::Final { id, first_index: finalists.iter().map(|trial| trial.round).max().unwrap_or(0) };
    let mut trials: Vec<_> =
        finalists.iter().map(|trial| sampler.load_trial(&trial.planned, trial.problem, stage)).collect();
    let record = |done| [Record::FinalStage(FinalStage { id, finalists: keys.clone(), done })];
    rule.update(&trials);
    if !rule.is_done {
        sampler.recorder().record(record(false))?;
        sampler.build(&trials)?;
        sampler.estimate().start_group(USUAL_FINALISTS, trials.len());
        run_rounds(sampler, &mut trials, stage, &mut rule)?;
    }
    sampler.recorder().record(record(true))?;
    Ok(trials)
}

/// The best few candidates, and those behind them that may have ranked lower only by noise. The best comes first.
fn choose_leaders<'t>(
    experiment: &Experiment,
    trials: impl Iterator<Item = &'t Trial>,
    better: Better,
) -> Vec<&'t Trial> {
    let mut ranked: Vec<_> = trials.filter_map(|trial| Some((better.loss(trial.score()?), trial))).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut state = PruningState::default();
    ranked.iter().for_each(|(_, trial)| state.add(trial, better));
    let noise = state.noise();
    let is_close = |trial: &Trial| {
        let margin = noise.map(|noise| noise_margin(noise, trial.scores.len()).max(MIN_MARGIN));
        state.gap(trial, better).zip(margin).is_none_or(|(gap, margin)| gap <= margin)
    };
    ranked.truncate(experiment.objective.finalists.map_or(MAX_FINALISTS, usize::from));
    let ranked = ranked.into_iter().map(|(_, trial)| trial).enumerate();
    ranked.filter_map(|(rank, trial)| (rank < USUAL_FINALISTS || is_close(trial)).then_some(trial)).collect()
}

/// `objective.repeat`, with defaults from the leader's `measure.repeat`. If the exploration has a fixed count of
/// samples then so has the final stage, but by default never too few for a confidence interval.
fn final_repeat(experiment: &Experiment, leader: &Trial) -> Result<Repeat> {
    let exploration = leader.case().measure.repeat;
    let min = exploration.min.max(MIN_INTERVAL_SAMPLES as u32);
    let max = if exploration.min == exploration.max { min } else { min.max(Repeat::FINAL.max) };
    Repeat { min, max, ..exploration }.with(experiment.objective.repeat.as_ref())
}
