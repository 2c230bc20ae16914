//! Builds and first launches one side of a comparison at a time, so that a check can see what that side does.

use indexmap::IndexMap;

use crate::engine::sampler::Sampler;
use crate::engine::trial::{Stage, Trial};
use crate::model::{Key, Phase, Result, Side};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Build,
    /// The first launch of each point, which is a warm-up. Both sides have been built by then.
    Launch,
}

/// Watches the steps of one side, during which the other side runs nothing. An error stops the comparison.
pub trait SideCheck {
    fn begin(&mut self, step: Step) -> Result<()>;
    fn end(&mut self, step: Step) -> Result<()>;
}

#[derive(Default)]
pub struct SideChecks<'a> {
    pub old: Option<&'a mut dyn SideCheck>,
    pub new: Option<&'a mut dyn SideCheck>,
    /// A hash of how the working tree differs from the old side. It is part of every point's key, so that a comparison
    /// starts afresh after an edit to a file that the experiment uses without naming it.
    pub changes: Option<Key>,
}

impl SideChecks<'_> {
    pub(super) fn build(&mut self, sampler: &mut Sampler, trials: &[Trial]) -> Result<()> {
        for (side, check) in [(Side::Old, &mut self.old), (Side::New, &mut self.new)] {
            check.iter_mut().try_for_each(|check| check.begin(Step::Build))?;
            sampler.build(trials.iter().filter(|trial| trial.planned.side == Some(side)))?;
            check.iter_mut().try_for_each(|check| check.end(Step::Build))?;
        }
        Ok(())
    }

    /// Warms up each side that has a check.
    pub(super) fn launch(&mut self, sampler: &mut Sampler, trials: &mut [Trial]) -> Result<()> {
        for (side, check) in [(Side::Old, &mut self.old), (Side::New, &mut self.new)] {
            let Some(check) = check else { continue };
            let mut launches: IndexMap<Key, Vec<usize>> = IndexMap::new();
            for (index, trial) in trials.iter().enumerate().filter(|(_, trial)| trial.planned.side == Some(side)) {
                launches.entry(trial.planned.launch.unwrap_or(trial.planned.key)).or_default().push(index);
            }
            // Formulas and checks need the baseline's reading first.
            launches.sort_by_cached_key(|_, launch| launch.iter().all(|index| !trials[*index].planned.baseline));
            check.begin(Step::Launch)?;
            launches.values().try_for_each(|launch| warm_up(sampler, trials, launch))?;
            check.end(Step::Launch)?;
        }
        Ok(())
    }
}

fn warm_up(sampler: &mut Sampler, trials: &mut [Trial], launch: &[usize]) -> Result<()> {
    sampler.prepare(trials, launch, Stage::Explore)?;
    if launch.iter().all(|index| trials[*index].case().measure.warmup == 0) {
        sampler.sample(trials, launch, Stage::Explore, Phase::Warmup, None)?;
    }
    // Contexts may not fit into the machine together.
    for &index in launch {
        if trials[index].planned.context.is_some() {
            sampler.release(&mut trials[index]);
        }
    }
    Ok(())
}
