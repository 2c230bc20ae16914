//! Loads trials from the journal, and decides which recorded failures are tried again.

use std::sync::Arc;

use super::Sampler;
use crate::config::experiment::Case;
use crate::engine::loaded::PlannedPoint;
use crate::engine::trial::{Stage, Trial, TrialState};
use crate::model::{Failure, Key, Phase, Status};

impl Sampler<'_> {
    /// Makes a point's trial for a stage, with the samples and the state that earlier invocations recorded.
    pub fn load_trial(&mut self, planned: &Arc<PlannedPoint>, problem: Key, stage: Stage) -> Trial {
        let (history, mut trial) = (self.recorder.history(), Trial::new(Arc::clone(planned), problem));
        let Some(recorded) = history.by_key.get(&planned.key) else { return trial };
        self.sides.of(planned).evaluator.replay(&mut trial, stage, &history.samples, &recorded.rows);
        trial.has_foreign_readings = stage == Stage::Explore
            && history.samples.exploring_devices(&recorded.rows).any(|device| device != self.recorder.device());
        let Some(end) = &recorded.end else { return trial };
        // What another job of this invocation has just tried isn't tried again.
        let is_new =
            end.phase == Phase::Explore && self.recorder.team().is_some_and(|it| it.ended_on(end.key).is_some());
        let retries = |failure| self.options.retry_failed || may_be_mended(failure, end.limit, &planned.case);
        trial.state = match &end.failure {
            Some(failure) if !is_new && retries(failure) => trial.state,
            Some(_) => TrialState::Failed(end.phase),
            None if stage == Stage::Explore => TrialState::Stopped(end.stopped),
            None => trial.state,
        };
        trial
    }

    /// A new trial of the same point, with only those samples of the exploration that were taken on one device.
    pub fn on_device(&mut self, pooled: &Trial, device: &str) -> Trial {
        let (history, mut trial) = (self.recorder.history(), Trial::new(Arc::clone(&pooled.planned), pooled.problem));
        let rows = history.by_key.get(&trial.planned.key).into_iter().flat_map(|recorded| &recorded.rows);
        let rows: Vec<u32> = rows.copied().filter(|row| history.samples.device_of(*row as usize) == device).collect();
        self.sides.new.evaluator.replay(&mut trial, Stage::Explore, &history.samples, &rows);
        trial
    }

    /// Makes a baseline's trial count only the samples of this job's device, since each job of a team measures it. That
    /// goes for one which has just failed on another device too. Any other trial is returned as it is.
    pub fn on_own_device(&mut self, pooled: Trial) -> Trial {
        let Some(team) = self.recorder.team().filter(|_| pooled.planned.baseline) else { return pooled };
        let device = team.member.info.device.clone();
        let stays_failed = pooled.has_failed() && team.ended_on(pooled.planned.key).is_none_or(|it| it == device);
        if stays_failed { pooled } else { self.on_device(&pooled, &device) }
    }
}

/// Whether the cause of a recorded failure may be gone. `limit` is the time in seconds that it ran out of, if it did.
fn may_be_mended(failure: &Failure, limit: Option<f64>, case: &Case) -> bool {
    failure.status == Status::Lost
        || limit.is_some_and(|limit| case.timeout().as_secs_f64() > limit)
        || failure.definitions.is_some_and(|then| then != blamed_settings(failure, case))
}

/// The present hash of the settings that [`Failure::definitions`] stands for. A timeout that has one is that of a
/// service which didn't get ready, and any other such failure is that of a metric.
fn blamed_settings(failure: &Failure, case: &Case) -> Key {
    if failure.status == Status::Timeout { case.ready_timeouts() } else { case.experiment.layout.definitions() }
}
