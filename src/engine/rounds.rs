//! Measures a group of trials in shuffled rounds, until a stopping rule has stopped them all. Every active trial gets
//! one sample before any gets the next, so a change in the machine's speed affects all of them alike.

use std::hash::Hash;
use std::time::Duration;

use indexmap::IndexMap;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::sampler::Sampler;
use super::trial::{Stage, Trial};
use crate::config::experiment::Repeat;
use crate::model::{Key, Result, Side, StopReason};

/// The fewest rounds in a block.
const MIN_BLOCK_ROUNDS: u32 = 4;
/// One start of a service can be lucky, so rounds that decide something span at least this many, whatever their rule.
const MIN_SERVICE_STARTS: u32 = 3;

/// Decides when each trial of a group has had enough samples. There is one for each use of the rounds: `Pruner` for
/// the exploration, `FinalStageRule` for a final stage, and `ComparisonRule` for a paired comparison.
pub trait StoppingRule {
    /// Updates the rule from the whole group. It is called between rounds, and after the exploration's warm-ups.
    fn update(&mut self, trials: &[Trial]);

    /// Why an active trial should stop now, or `None` if it should go on. It is also asked after each sample.
    fn should_stop(&self, trial: &Trial) -> Option<StopReason>;

    /// The limits on a trial's samples, from which the time left is estimated.
    fn repeat(&self, trial: &Trial) -> Repeat;

    /// The time after which a sample may be cut short, because it then shows that the trial can't win.
    fn cutoff(&self, _trial: &Trial) -> Option<Duration> {
        None
    }

    /// Whether each round must run in new worker processes. The samples of one process share its memory layout, which
    /// may favour one point throughout. A rule whose tests take rounds to be independent therefore needs this.
    fn needs_fresh_workers(&self) -> bool {
        false
    }
}

/// Samples `trials` until none is active. The order depends only on the run's seed and on the trials.
///
/// Switching between the backend's contexts is costly, so where the trials have several, each context gets a block of
/// rounds at a time. Blocks grow, so that the number of switches is logarithmic in the number of rounds. Rounds
/// with fresh workers pay that cost anyway, so they aren't put into blocks.
pub fn run_rounds(
    sampler: &mut Sampler,
    trials: &mut [Trial],
    stage: Stage,
    rule: &mut dyn StoppingRule,
) -> Result<()> {
    sampler.sample_baselines(trials, stage)?;
    loop {
        rule.update(trials);
        trials.iter_mut().try_for_each(|trial| stop_if_done(sampler, trial, stage, rule))?;
        let active = || (0..trials.len()).filter(|index| trials[*index].is_active());
        let samples_left = active().map(|index| trials[index].samples_left(&rule.repeat(&trials[index]))).sum();
        sampler.estimate().set_samples_left_in_group(samples_left);
        let Some(first_round) = active().map(|index| trials[index].round).min() else { return Ok(()) };

        let seed = Key::of(&(sampler.recorder().seed(), stage.id(), first_round, trials[0].problem, trials.len()));
        let mut random = Pcg64::seed_from_u64(seed.0);
        let contexts = shuffled_groups(active(), |index| trials[index].planned.context, &mut random);
        let contexts: Vec<_> = contexts.into_iter().flat_map(|it| split_by_services(it, trials, &mut random)).collect();
        let has_blocks = contexts.len() > 1 && !rule.needs_fresh_workers();
        let block_rounds = if has_blocks { MIN_BLOCK_ROUNDS.max(first_round / 2) } else { 1 };
        if rule.needs_fresh_workers() {
            sampler.restart_workers(trials);
        }
        for members in &contexts {
            for round in first_round..first_round + block_rounds {
                let due =
                    members.iter().copied().filter(|&index| trials[index].is_active() && trials[index].round <= round);
                // A trial without a launch key is launched alone, so its own index serves as its key.
                let launches = shuffled_groups(due, |index| trials[index].planned.launch.ok_or(index), &mut random);
                run_round(sampler, trials, &launches, stage, rule)?;
            }
            if contexts.len() > 1 {
                members.iter().for_each(|index| sampler.release(&mut trials[*index]));
            }
        }
        sampler.emit_backend_warnings();
    }
}

/// Warms up the launches that are cold, and then samples every launch once.
fn run_round(
    sampler: &mut Sampler,
    trials: &mut [Trial],
    launches: &[Vec<usize>],
    stage: Stage,
    rule: &mut dyn StoppingRule,
) -> Result<()> {
    let is_cold = |launch: &&Vec<usize>| launch.iter().any(|index| !trials[*index].is_warm);
    let cold: Vec<_> = launches.iter().filter(|launch| rule.needs_fresh_workers() || is_cold(launch)).collect();
    cold.iter().try_for_each(|launch| sampler.prepare(trials, launch, stage))?;
    // A rule with fresh workers reads no warm-ups, and testing every pair again for each context would be slow.
    if !cold.is_empty() && !rule.needs_fresh_workers() {
        rule.update(trials);
    }
    for launch in launches {
        // A failure at another point may have replaced the worker since this launch was prepared.
        sampler.prepare(trials, launch, stage)?;
        let cutoff = if let [only] = launch[..] { rule.cutoff(&trials[only]) } else { None };
        sampler.sample(trials, launch, stage, stage.phase(), cutoff)?;
        launch.iter().try_for_each(|index| stop_if_done(sampler, &mut trials[*index], stage, rule))?;
    }
    Ok(())
}

/// Whether a trial whose rounds have fresh workers has seen too few starts of its services to be judged.
pub fn lacks_service_starts(trial: &Trial) -> bool {
    trial.is_active() && trial.round < MIN_SERVICE_STARTS && trial.case().has_services()
}

fn stop_if_done(sampler: &mut Sampler, trial: &mut Trial, stage: Stage, rule: &dyn StoppingRule) -> Result<()> {
    let lacks_starts = rule.needs_fresh_workers() && lacks_service_starts(trial);
    let stopped = if trial.is_active() && !lacks_starts { rule.should_stop(trial) } else { None };
    stopped.map_or(Ok(()), |stopped| sampler.stop(trial, stage, stopped, None))
}

/// The two sides of a comparison share a context, but each has its own services. So they take turns, in random order.
fn split_by_services(members: Vec<usize>, trials: &[Trial], random: &mut Pcg64) -> Vec<Vec<usize>> {
    if !members.iter().any(|index| trials[*index].case().has_services()) {
        return vec![members];
    }
    shuffled_groups(members.into_iter(), |index| trials[index].planned.side == Some(Side::Old), random)
}

/// Groups indices by their keys, and shuffles the order of the groups.
fn shuffled_groups<K: Hash + Eq>(
    indices: impl Iterator<Item = usize>,
    key: impl Fn(usize) -> K,
    random: &mut Pcg64,
) -> Vec<Vec<usize>> {
    let mut groups: IndexMap<K, Vec<usize>> = IndexMap::new();
    indices.for_each(|index| groups.entry(key(index)).or_default().push(index));
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.shuffle(random);
    groups
}
