//! The final stage of tuning. The best of many noisy readings is biased in its own favour, so a problem's leaders are
//! measured again, with its baseline and in the same rounds. Only these new samples decide the winner.
//! Each round has fresh workers.
//!
//! To fit into `search.total_time`, a stage first gives up finalists, and then rounds.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::clock::Clock;
use super::edges::open_edges;
use super::estimate::SetupTimes;
use super::event::Event;
use super::loaded::PlannedPoint;
use super::pruner::{PruningState, noise_margin};
use super::rounds::{StoppingRule, run_rounds};
use super::sampler::Sampler;
use super::trial::{Stage, Trial, TrialState};
use crate::config::experiment::{Experiment, Repeat};
use crate::math::stats::{self, MIN_INTERVAL_SAMPLES, Readings, Selection};
use crate::model::{Better, FinalStage, Key, Phase, Record, Result, StopReason};
use crate::results::journal::History;

/// This many leaders are finalists however far apart they are, unless `objective.finalists` is lower.
pub const USUAL_FINALISTS: usize = 3;
/// The default of `objective.finalists`.
const MAX_FINALISTS: usize = 10;
/// A point within this gap of the leader, about 5%, counts as close however small the noise seemed.
const MIN_MARGIN: f64 = 0.05;

/// This many rounds give a winner its intervals, with up to 4 ties.
const LEAST_ROUNDS: u32 = 7;

/// The part of `search.total_time` that one final stage has, as times on the clock.
pub struct FinalStageTime {
    pub clock: Clock,
    pub deadline: f64,
    /// The stage may go on until this, for as long as its winner lacks an interval.
    pub last_deadline: f64,
}

/// The seconds that a problem's final stage is expected to take.
#[derive(Debug, Clone, Copy, Default)]
pub struct FinalStageCost {
    /// For one round of the fewest finalists, apart from restarting the workers.
    pub one_round: f64,
    /// For enough rounds of the two leaders and the baseline to give intervals.
    pub least: f64,
    /// For all the finalists and rounds that the experiment asks for.
    pub full: f64,
}

impl FinalStageCost {
    pub fn estimate(sampler: &mut Sampler, problem: Key, explored: &[Trial]) -> Result<Self> {
        let experiment = Arc::clone(&sampler.loaded().experiment);
        let Some(objective) = &experiment.layout.objective else { return Ok(Self::default()) };
        let candidates: Vec<&Trial> = explored.iter().filter(is_candidate).collect();
        let leaders = choose_leaders(&experiment, candidates.iter().copied(), objective.better);
        let Some(best) = leaders.first() else { return Ok(Self::default()) };
        let (repeat, setup) = (final_repeat(&experiment, best)?, sampler.estimate().setup_times(problem));
        let finalists = |count: usize| with_baseline(&leaders[..count.min(leaders.len())], &candidates);
        let all = finalists(leaders.len());
        let affordable = repeat.time.as_secs_f64() * all.len() as f64 / stage_seconds(&all, setup, 1);
        let warm = setup.map(|setup| SetupTimes { first: setup.later, ..setup });
        Ok(Self {
            one_round: stage_seconds(&finalists(1), warm, 1),
            least: stage_seconds(&finalists(2), setup, repeat.min.min(LEAST_ROUNDS)),
            full: stage_seconds(&all, setup, (affordable.ceil() as u32).clamp(repeat.min, repeat.max)),
        })
    }
}

/// The expected time of some rounds, going by the finalists' exploration. Points that need a setup need it in every
/// round, and others are warmed up only once.
fn stage_seconds(finalists: &[&Trial], setup: Option<SetupTimes>, rounds: u32) -> f64 {
    let samples = |trial: &&Trial| {
        let warmups = if setup.is_none() { trial.case().measure.warmup } else { 0 };
        trial.seconds_per_sample().unwrap_or(0.0) * (f64::from(rounds) + f64::from(warmups))
    };
    let SetupTimes { first, later } = setup.unwrap_or_default();
    finalists.iter().map(samples).sum::<f64>() + f64::from(rounds) * (first + later * (finalists.len() - 1) as f64)
}

/// Stops all finalists together, once each has enough samples, so that they share every round.
struct FinalStageRule<'t> {
    repeat: Repeat,
    /// `repeat.max` if the experiment sets `objective.repeat`. A default gives way to the needs of the winner's
    /// interval.
    max_rounds: Option<u32>,
    better: Better,
    time: Option<&'t FinalStageTime>,
    is_done: bool,
    /// Whether it is done only because another round wouldn't fit into its time.
    is_out_of_time: bool,
}

impl FinalStageRule<'_> {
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

    fn has_time_for_round(&self, trials: &[&Trial]) -> bool {
        let (Some(time), rounds @ 1..) = (self.time, trials[0].readings.len()) else { return true };
        let needs_more = rounds < MIN_INTERVAL_SAMPLES || self.lacks_interval(trials);
        let seconds: f64 = trials.iter().filter_map(|trial| trial.seconds_per_sample()).sum();
        time.clock.now() + seconds <= if needs_more { time.last_deadline } else { time.deadline }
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
            && (self.is_at_limit(active[0]) || !self.lacks_interval(&active));
        self.is_out_of_time |= are_in_same_round && !has_enough && !self.has_time_for_round(&active);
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

/// Runs the final stage of the problem called `name`, if the experiment has an objective. The finalists are chosen
/// from the problem's points among `explored` and `carried`, both of which may hold other problems' points too. If
/// every leader fails, the stage is run again with the next best.
pub fn run_final_stage(
    sampler: &mut Sampler,
    problem: Key,
    name: &str,
    explored: &[Trial],
    carried: &[Arc<PlannedPoint>],
    time: Option<&FinalStageTime>,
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
    let candidates: Vec<&Trial> = own.into_values().chain(&carried).filter(is_candidate).collect();
    let mut failed = HashSet::new();
    loop {
        let remaining = candidates.iter().copied().filter(|trial| !failed.contains(&trial.planned.key));
        let leaders = choose_leaders(&experiment, remaining, objective.better);
        let Some(best) = leaders.first() else { return Ok(()) };
        let repeat = final_repeat(&experiment, best)?;
        let count = time.map_or(leaders.len(), |time| affordable_leaders(sampler, &leaders, &candidates, repeat, time));
        let finalists = with_baseline(&leaders[..count], &candidates);
        let is_reduced = finalists.len() < with_baseline(&leaders, &candidates).len();
        let (max_rounds, better) = (experiment.objective.repeat.is_some().then_some(repeat.max), objective.better);
        let rule = FinalStageRule { repeat, max_rounds, better, time, is_done: false, is_out_of_time: false };
        let Some(measured) = measure_finalists(sampler, &finalists, is_reduced, rule)? else { return Ok(()) };
        failed.extend(measured.iter().filter(|trial| trial.has_failed()).map(|trial| trial.planned.key));
        if leaders[..count].iter().any(|trial| !failed.contains(&trial.planned.key)) {
            return Ok(());
        }
    }
}

/// A point that failed in an earlier final stage stays a candidate, so that resuming finds the same finalists.
fn is_candidate(trial: &&Trial) -> bool {
    trial.state != TrialState::Failed(Phase::Explore) && !trial.scores.is_empty()
}

/// The finalists, which are the leaders and any baseline among the candidates, in the order of their keys.
fn with_baseline<'t>(leaders: &[&'t Trial], candidates: &[&'t Trial]) -> Vec<&'t Trial> {
    let mut finalists = leaders.to_vec();
    finalists.extend(candidates.iter().filter(|trial| trial.planned.baseline));
    finalists.sort_by_key(|trial| trial.planned.key);
    finalists.dedup_by_key(|trial| trial.planned.key);
    finalists
}

/// How many of the leaders the time allows for. It is never so few that the stage would compare nothing.
fn affordable_leaders(
    sampler: &mut Sampler,
    leaders: &[&Trial],
    candidates: &[&Trial],
    repeat: Repeat,
    time: &FinalStageTime,
) -> usize {
    let (setup, history) = (sampler.estimate().setup_times(leaders[0].problem), sampler.recorder().history());
    let finalists = |count: usize| with_baseline(&leaders[..count], candidates);
    // An earlier invocation may have made this choice already.
    let is_begun = |count: &usize| {
        history.final_stages.get(&stage_id(history, &finalists(*count))).is_some_and(|stage| {
            stage.shortened_for == time.clock.total() || (*count == leaders.len() && stage.shortened_for.is_none())
        })
    };
    let fits = |count: &usize| {
        let rounds = if *count > USUAL_FINALISTS { repeat.min } else { repeat.min.min(LEAST_ROUNDS) };
        time.clock.now() + stage_seconds(&finalists(*count), setup, rounds) <= time.deadline
    };
    let fewest = (1..leaders.len()).find(|count| finalists(*count).len() > 1).unwrap_or(leaders.len());
    let counts = || (fewest..=leaders.len()).rev();
    counts().find(is_begun).or_else(|| counts().find(fits)).unwrap_or(fewest)
}

/// A finalist that is retried after a failure must share its rounds with the others. The number of retries is therefore
/// part of the stage's id, so that a retry starts a new stage for all of them.
fn stage_id(history: &History, finalists: &[&Trial]) -> Key {
    let keys: Vec<Key> = finalists.iter().map(|trial| trial.planned.key).collect();
    let failures = |trial: &Trial| history.by_key.get(&trial.planned.key).map_or(0, |recorded| recorded.final_failures);
    let retries: u32 = finalists.iter().map(|trial| failures(trial).saturating_sub(trial.has_failed().into())).sum();
    Key::of(&(&keys, retries))
}

/// Takes the finalists' trials from the exploration, and returns their trials in the final stage. It returns `None` if
/// the total time ran out before the stage could compare them all.
fn measure_finalists(
    sampler: &mut Sampler,
    finalists: &[&Trial],
    is_reduced: bool,
    mut rule: FinalStageRule,
) -> Result<Option<Vec<Trial>>> {
    let (clock, history) = (sampler.clock().clone(), sampler.recorder().history());
    let id = stage_id(history, finalists);
    let shortened_for = history.final_stages.get(&id).filter(|stage| stage.done).and_then(|stage| stage.shortened_for);
    rule.is_out_of_time = shortened_for.is_some() && shortened_for == clock.total();
    let stage = Stage::Final { id, first_index: finalists.iter().map(|trial| trial.round).max().unwrap_or(0) };
    let mut trials: Vec<_> =
        finalists.iter().map(|trial| sampler.load_trial(&trial.planned, trial.problem, stage)).collect();
    clock.add(trials.iter().map(|trial| trial.seconds_spent).sum());
    let record = |done, is_short: bool| {
        let edges = if done { open_edges(&finalists[0].case().experiment, finalists) } else { Vec::new() };
        let finalists = finalists.iter().map(|trial| trial.planned.key).collect();
        [Record::FinalStage(FinalStage {
            id,
            finalists,
            done,
            shortened_for: clock.total().filter(|_| is_short),
            edges,
        })]
    };
    rule.update(&trials);
    if !rule.is_done {
        if clock.is_overdue() {
            return Ok(None);
        }
        sampler.recorder().record(record(false, is_reduced))?;
        sampler.build(&trials)?;
        sampler.estimate().start_group(USUAL_FINALISTS, trials.len());
        run_rounds(sampler, &mut trials, stage, &mut rule)?;
        // A finalist that the clock has ended or passed over must not lose by that.
        if clock.is_overdue() && trials.iter().any(|trial| trial.readings.is_empty() || trial.has_failed()) {
            return Ok(None);
        }
    }
    let is_cut = trials.iter().any(|trial| trial.state == TrialState::Stopped(StopReason::Unfinished));
    sampler.recorder().record(record(true, is_reduced || rule.is_out_of_time || is_cut))?;
    Ok(Some(trials))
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
