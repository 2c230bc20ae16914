//! Shuffled rounds: every unfinished point of a group gets one sample before any gets the next.

use std::time::Duration;

use indexmap::IndexMap;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::sampler::Sampler;
use super::trial::{Stage, Trial};
use crate::config::experiment::Repeat;
use crate::model::{Key, Result, Stopped};

/// The fewest rounds that a context keeps its turn for.
const BLOCK_ROUNDS: u32 = 4;

/// Decides when the points of a group have been sampled enough.
pub trait StoppingRule {
    /// Looks at the whole group, between rounds.
    fn review(&mut self, entrants: &[Trial]);
    fn verdict(&self, entrant: &Trial) -> Option<Stopped>;
    fn repeat(&self, entrant: &Trial) -> Repeat;

    /// How long a sample may take before it shows that its point can't win.
    fn cutoff(&self, _entrant: &Trial) -> Option<Duration> {
        None
    }
}

impl Sampler<'_> {
    pub fn rounds(&mut self, entrants: &mut [Trial], stage: Stage, referee: &mut dyn StoppingRule) -> Result<()> {
        self.take_baselines_first(entrants, stage)?;
        loop {
            self.settle(entrants, stage, referee)?;
            let active = || (0..entrants.len()).filter(|index| entrants[*index].is_active());
            let Some(first_round) = active().map(|index| entrants[index].round).min() else { return Ok(()) };
            let mut random = Pcg64::seed_from_u64(
                Key::of(&(self.seed, stage.heat(), first_round, entrants[0].problem, entrants.len())).0,
            );
            let mut contexts = group(active(), |index| Some(entrants[index].planned.context));
            contexts.shuffle(&mut random);
            let switches = contexts.len() > 1;
            // Blocks grow, so that the number of switches does so only with the logarithm of the rounds.
            let rounds = first_round..first_round + if switches { BLOCK_ROUNDS.max(first_round / 2) } else { 1 };
            for members in contexts {
                for round in rounds.clone() {
                    let due = members
                        .iter()
                        .copied()
                        .filter(|index| entrants[*index].is_active() && entrants[*index].round <= round);
                    let mut visits = group(due, |index| entrants[index].planned.launch);
                    visits.shuffle(&mut random);
                    self.round(entrants, &visits, stage, referee)?;
                }
                for index in members.into_iter().filter(|_| switches) {
                    entrants[index].is_warm = false;
                    self.backend(&entrants[index].planned).release(&entrants[index].planned.case);
                }
            }
            self.pass_on_warnings();
        }
    }

    fn round(
        &mut self,
        entrants: &mut [Trial],
        visits: &[Vec<usize>],
        stage: Stage,
        referee: &mut dyn StoppingRule,
    ) -> Result<()> {
        let cold: Vec<&Vec<usize>> =
            visits.iter().filter(|visit| visit.iter().any(|index| !entrants[*index].is_warm)).collect();
        if !cold.is_empty() {
            cold.into_iter().try_for_each(|visit| self.make_ready(entrants, visit, stage))?;
            referee.review(entrants);
        }
        for visit in visits {
            // A fault at another point may have replaced the worker since.
            self.make_ready(entrants, visit, stage)?;
            let cutoff = if let [only] = visit.as_slice() { referee.cutoff(&entrants[*only]) } else { None };
            self.sample(entrants, visit, stage, false, cutoff)?;
            visit.iter().try_for_each(|index| self.apply_verdict(&mut entrants[*index], stage, referee))?;
        }
        Ok(())
    }

    fn settle(&mut self, entrants: &mut [Trial], stage: Stage, referee: &mut dyn StoppingRule) -> Result<()> {
        referee.review(entrants);
        entrants.iter_mut().try_for_each(|entrant| self.apply_verdict(entrant, stage, referee))?;
        let left = |entrant: &Trial| {
            u64::from(entrant.samples_left(&referee.repeat(entrant)))
                + if entrant.is_warm { 0 } else { entrant.planned.case.measure.warmup.into() }
        };
        self.forecast.revise(entrants.iter().filter(|entrant| entrant.is_active()).map(left).sum());
        Ok(())
    }

    fn apply_verdict(&mut self, entrant: &mut Trial, stage: Stage, referee: &dyn StoppingRule) -> Result<()> {
        match entrant.is_active().then(|| referee.verdict(entrant)).flatten() {
            Some(stopped) => self.stop(entrant, stage, stopped, None),
            None => Ok(()),
        }
    }

    /// Formulas and checks that read the baseline need a reading of it before any other point's.
    pub fn take_baselines_first(&mut self, entrants: &mut [Trial], stage: Stage) -> Result<()> {
        for index in (0..entrants.len()).filter(|_| self.assessor.needs_baseline).collect::<Vec<_>>() {
            if entrants[index].planned.baseline && !self.baselines.contains_key(&entrants[index].problem) {
                self.make_ready(entrants, &[index], stage)?;
                if !self.baselines.contains_key(&entrants[index].problem) {
                    self.sample(entrants, &[index], stage, true, None)?;
                }
            }
        }
        Ok(())
    }
}

/// Groups indices by a key, in order of first appearance. Those without one stand alone.
fn group<K: std::hash::Hash + Eq>(
    indices: impl Iterator<Item = usize>,
    key: impl Fn(usize) -> Option<K>,
) -> Vec<Vec<usize>> {
    let mut groups: IndexMap<Result<K, usize>, Vec<usize>> = IndexMap::new();
    indices.for_each(|index| groups.entry(key(index).ok_or(index)).or_default().push(index));
    groups.into_values().collect()
}
