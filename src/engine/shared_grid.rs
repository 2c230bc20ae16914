//! One job's share of the exploration of a grid.
//!
//! Jobs claim points in batches that shrink as the grid runs out, which is guided self-scheduling. The points of a
//! large batch share their rounds, and the small batches at the end keep any job from being left with much to do.

use std::sync::Arc;

use indexmap::IndexMap;

use super::loaded::PlannedPoint;
use super::pruner::Pruner;
use super::rounds::run_rounds;
use super::sampler::Sampler;
use super::trial::{Stage, Trial};
use crate::model::{Key, Result};

/// Trials that one job measures together, because they share a launch or, under `objective.across`, a setting.
struct Bundle {
    /// The index of its group.
    group: usize,
    trials: Vec<Trial>,
}

impl Bundle {
    fn key(&self) -> Key {
        self.trials[0].planned.key
    }
}

pub struct SharedGrid {
    /// The bundles that need samples, and that no job had claimed at the last look.
    open: Vec<Bundle>,
    /// For each group, the baselines that this job has yet to measure, each with the key of its problem.
    baselines: Vec<Vec<(Arc<PlannedPoint>, Key)>>,
}

impl SharedGrid {
    /// Takes the groups of trials that a single job would measure one after another.
    pub fn new(groups: Vec<Vec<Trial>>) -> Self {
        let mut grid = Self { open: Vec::new(), baselines: Vec::new() };
        for (group, trials) in groups.into_iter().enumerate() {
            let (baselines, others): (Vec<_>, Vec<_>) = trials.into_iter().partition(|trial| trial.planned.baseline);
            grid.baselines.push(baselines.into_iter().map(|trial| (trial.planned, trial.problem)).collect());
            let mut bundles: IndexMap<Key, Vec<Trial>> = IndexMap::new();
            others
                .into_iter()
                .for_each(|it| bundles.entry(it.planned.launch.unwrap_or(it.setting)).or_default().push(it));
            // Bundles are taken in the order of their hashes, so that no parameter is confounded with the device.
            bundles.sort_unstable_keys();
            let unfinished = bundles.into_values().filter(|trials| trials.iter().any(Trial::is_active));
            grid.open.extend(unfinished.map(|trials| Bundle { group, trials }));
        }
        grid
    }

    pub fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    /// Claims and explores points until none is left. With them, it measures their baselines on its own device. It also
    /// measures the first group's, so that there is one by which all jobs can be compared.
    pub fn explore(mut self, sampler: &mut Sampler, mut pruner: Pruner) -> Result<()> {
        loop {
            let mut groups: IndexMap<usize, Vec<Trial>> = IndexMap::new();
            self.claim(sampler)?.into_iter().for_each(|it| groups.entry(it.group).or_default().extend(it.trials));
            if groups.is_empty() {
                return Ok(());
            }
            groups.entry(0).or_default();
            for (group, trials) in &mut groups {
                for (planned, problem) in std::mem::take(&mut self.baselines[*group]) {
                    let pooled = sampler.load_trial(&planned, problem, Stage::Explore);
                    trials.push(sampler.on_own_device(pooled));
                }
            }
            sampler.build(groups.values().flatten())?;
            for trials in groups.values_mut() {
                sampler.estimate().start_group(0, trials.len());
                run_rounds(sampler, trials, Stage::Explore, &mut pruner)?;
                pruner.add_finished(trials);
            }
        }
    }

    /// Claims half of an even share of the bundles that are open, and keeps groups whole if that holds several. A job
    /// that is alone claims all.
    fn claim(&mut self, sampler: &mut Sampler) -> Result<Vec<Bundle>> {
        let recorder = sampler.recorder();
        let _lock = recorder.lock_claims()?;
        let Some(team) = recorder.team() else { return Ok(std::mem::take(&mut self.open)) };
        self.open.retain(|bundle| team.is_open(bundle.key()));
        let (jobs, open) = (team.member.size, &self.open);
        let share = if jobs == 1 { open.len() } else { open.len().div_ceil(2 * jobs) };
        let ends_group = |count: &usize| open.get(*count).is_none_or(|next| next.group != open[count - 1].group);
        let count = (1..=share).rfind(ends_group).unwrap_or(share);
        let claimed: Vec<Bundle> = self.open.drain(..count).collect();
        recorder.claim(claimed.iter().map(|bundle| &bundle.trials[0].planned))?;
        let waiting: usize = self.open.iter().map(|bundle| bundle.trials.len()).sum();
        sampler.estimate().set_points_waiting(waiting / jobs);
        Ok(claimed)
    }
}
