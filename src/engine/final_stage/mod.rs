//! The final stage of tuning. The best of many noisy readings is biased in its own favour, so a problem's leaders are
//! measured again, with its baseline and in the same rounds. Only these new samples decide the winner or the front.
//! Each round has fresh workers. The problems that share a setting under `objective.across` share one stage.
//!
//! `leaders` and `devices` choose the finalists, and `rule` ends the stage. To fit into `search.total_time`, a stage
//! first gives up finalists, and then rounds.

mod devices;
mod leaders;
mod rule;

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use self::devices::add_device_leaders;
pub use self::leaders::USUAL_FINALISTS;
use self::leaders::choose_leaders;
pub use self::rule::FinalStageTime;
use self::rule::{FinalStageRule, Standing};
use super::edges::open_edges;
use super::estimate::SetupTimes;
use super::event::Event;
use super::loaded::PlannedPoint;
use super::recorder::Recorder;
use super::rounds::{StoppingRule, lacks_service_starts, run_rounds};
use super::sampler::Sampler;
use super::trial::{Candidate, Stage, Trial, TrialState};
use crate::config::experiment::{Experiment, Repeat};
use crate::math::stats::MIN_INTERVAL_SAMPLES;
use crate::model::{FinalStage, Key, Phase, Record, Result, StopReason};

/// This many rounds give a winner its intervals, with up to 4 ties.
const LEAST_ROUNDS: u32 = 7;
/// How many stages may end without a leader that meets the limits. Each is another chance for one to pass by luck.
const MAX_UNCONFIRMED_STAGES: usize = 2;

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
    pub fn estimate(sampler: &mut Sampler, explored: &[Trial]) -> Result<Self> {
        let experiment = Arc::clone(&sampler.loaded().experiment);
        if experiment.layout.objective.is_none() {
            return Ok(Self::default());
        }
        let explored: Vec<&Trial> = explored.iter().collect();
        let leaders = choose_leaders(&experiment, &explored, &HashSet::new());
        let Some(best) = leaders.first().map(|best| best.trials[0]) else { return Ok(Self::default()) };
        let (repeat, setup) = (final_repeat(&experiment, best)?, sampler.estimate().setup_times(best.problem));
        let finalists = |count: usize| with_baseline(&leaders[..count.min(leaders.len())], &explored);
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

/// Runs the final stage of the group of problems called `name`, if the experiment has an objective. The finalists are
/// chosen from the group's points among `explored` and `carried`, both of which may hold other points too. If every
/// leader fails or misses the limits, the stage is run again with the next best.
pub fn run_final_stage(
    sampler: &mut Sampler,
    group: Key,
    name: &str,
    explored: &[Trial],
    carried: &[Arc<PlannedPoint>],
    time: Option<&FinalStageTime>,
) -> Result<()> {
    let experiment = Arc::clone(&sampler.loaded().experiment);
    if experiment.layout.objective.is_none() {
        return Ok(());
    }
    sampler.emit(Event::Stage(format!("{name} finalists").trim()));
    let own: IndexMap<Key, &Trial> =
        explored.iter().filter(|trial| trial.group == group).map(|trial| (trial.planned.key, trial)).collect();
    let carried: Vec<Trial> = carried
        .iter()
        .filter(|it| !own.contains_key(&it.key) && Key::of(&experiment.group_of(&it.case.point)) == group)
        .map(|it| sampler.load_trial(it, Key::of(&experiment.problem_of(&it.case.point)), Stage::Explore))
        .collect();
    let explored: Vec<&Trial> = own.into_values().chain(&carried).collect();
    let (mut excluded, mut unconfirmed_stages) = (HashSet::new(), 0);
    while unconfirmed_stages < MAX_UNCONFIRMED_STAGES {
        let mut leaders = choose_leaders(&experiment, &explored, &excluded);
        add_device_leaders(sampler, &experiment, &explored, &excluded, &mut leaders);
        let Some(best) = leaders.first() else { break };
        let repeat = final_repeat(&experiment, best.trials[0])?;
        let count = time.map_or(leaders.len(), |time| affordable_leaders(sampler, &leaders, &explored, repeat, time));
        let finalists = with_baseline(&leaders[..count], &explored);
        let is_reduced = finalists.len() < with_baseline(&leaders, &explored).len();
        let max_rounds = experiment.objective.repeat.is_some().then_some(repeat.max);
        let rule =
            FinalStageRule { repeat, max_rounds, time, explored: &finalists, is_done: false, is_out_of_time: false };
        let Some(measured) = measure_finalists(sampler, &finalists, is_reduced, rule)? else { break };
        let tried: HashSet<Key> = leaders[..count].iter().map(Candidate::key).collect();
        if Standing::of(&measured, &finalists).confirmed.iter().any(|candidate| tried.contains(&candidate.key())) {
            break;
        }
        let has_failed = |setting: &Key| measured.iter().any(|trial| trial.setting == *setting && trial.has_failed());
        if !tried.iter().all(has_failed) {
            // Without time for a further stage, one that is begun would only discard what this one has shown.
            let is_late = time.is_some_and(|time| time.clock.now() >= time.deadline);
            unconfirmed_stages += if is_late { MAX_UNCONFIRMED_STAGES } else { 1 };
        }
        excluded.extend(tried);
    }
    Ok(())
}

/// The finalists, which are the leaders' trials and any baselines that have been explored, in the order of their keys.
fn with_baseline<'t>(leaders: &[Candidate<'t>], explored: &[&'t Trial]) -> Vec<&'t Trial> {
    let mut finalists: Vec<&Trial> = leaders.iter().flat_map(|leader| leader.trials.iter().copied()).collect();
    let has_result = |trial: &Trial| trial.state != TrialState::Failed(Phase::Explore) && !trial.scores.is_empty();
    finalists.extend(explored.iter().filter(|trial| trial.planned.baseline && has_result(trial)));
    finalists.sort_by_key(|trial| trial.planned.key);
    finalists.dedup_by_key(|trial| trial.planned.key);
    finalists
}

/// How many of the leaders the time allows for. It is never so few that the stage would compare nothing.
fn affordable_leaders<'t>(
    sampler: &mut Sampler,
    leaders: &[Candidate<'t>],
    explored: &[&'t Trial],
    repeat: Repeat,
    time: &FinalStageTime,
) -> usize {
    let problems = leaders[0].trials.len();
    let (setup, recorder) = (sampler.estimate().setup_times(leaders[0].trials[0].problem), &*sampler.recorder());
    let finalists = |count: usize| with_baseline(&leaders[..count], explored);
    // An earlier invocation may have made this choice already.
    let is_begun = |count: &usize| {
        recorder.history().final_stages.get(&stage_id(recorder, &finalists(*count))).is_some_and(|stage| {
            stage.shortened_for == time.clock.total() || (*count == leaders.len() && stage.shortened_for.is_none())
        })
    };
    let fits = |count: &usize| {
        let rounds = if *count > USUAL_FINALISTS { repeat.min } else { repeat.min.min(LEAST_ROUNDS) };
        time.clock.now() + stage_seconds(&finalists(*count), setup, rounds) <= time.deadline
    };
    let fewest = (1..leaders.len()).find(|count| finalists(*count).len() > problems).unwrap_or(leaders.len());
    let counts = || (fewest..=leaders.len()).rev();
    counts().find(is_begun).or_else(|| counts().find(fits)).unwrap_or(fewest)
}

/// A finalist that is retried after a failure must share its rounds with the others. The number of retries is therefore
/// part of the stage's id, so that a retry starts a new stage for all of them. So does resuming on another device.
fn stage_id(recorder: &Recorder, finalists: &[&Trial]) -> Key {
    let (history, device) = (recorder.history(), recorder.device());
    let keys: Vec<Key> = finalists.iter().map(|trial| trial.planned.key).collect();
    let failures = |trial: &Trial| history.by_key.get(&trial.planned.key).map_or(0, |recorded| recorded.final_failures);
    let retries: u32 = finalists.iter().map(|trial| failures(trial).saturating_sub(trial.has_failed().into())).sum();
    let is_begun_elsewhere = |id: Key| {
        let mut rows = keys.iter().filter_map(|key| history.by_key.get(key)).flat_map(|recorded| &recorded.rows);
        let is_foreign =
            |row: usize| history.samples.final_stage[row] == id && history.samples.device_of(row) != device;
        history.final_stages.get(&id).is_some_and(|stage| !stage.done) && rows.any(|row| is_foreign(*row as usize))
    };
    let mut id = Key::of(&(&keys, retries));
    while is_begun_elsewhere(id) || history.final_stages.contains_key(&Key::of(&id)) {
        id = Key::of(&id);
    }
    id
}

/// Takes the finalists' trials from the exploration, and returns their trials in the final stage. It returns `None` if
/// the total time ran out before the stage could compare them all.
fn measure_finalists(
    sampler: &mut Sampler,
    finalists: &[&Trial],
    is_reduced: bool,
    mut rule: FinalStageRule,
) -> Result<Option<Vec<Trial>>> {
    let id = stage_id(sampler.recorder(), finalists);
    let (clock, history) = (sampler.clock().clone(), sampler.recorder().history());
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
    if !rule.is_done || trials.iter().any(lacks_service_starts) {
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

/// `objective.repeat`, with defaults from the leader's `measure.repeat`. If the exploration has a fixed count of
/// samples then so has the final stage, but by default never too few for a confidence interval.
fn final_repeat(experiment: &Experiment, leader: &Trial) -> Result<Repeat> {
    let exploration = leader.case().measure.repeat;
    let min = exploration.min.max(MIN_INTERVAL_SAMPLES as u32);
    let max = if exploration.min == exploration.max { min } else { min.max(Repeat::FINAL.max) };
    Repeat { min, max, ..exploration }.with(experiment.objective.repeat.as_ref())
}
