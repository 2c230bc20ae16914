//! Loads trials from the journal, and decides which recorded failures are tried again.

use std::sync::Arc;

use super::Sampler;
use crate::config::experiment::Case;
use crate::engine::loaded::PlannedPoint;
use crate::engine::trial::{Stage, Trial, TrialState};
use crate::model::{Failure, Key, Status};

impl Sampler<'_> {
    /// Makes a point's trial for a stage, with the samples and the state that earlier invocations recorded.
    pub fn load_trial(&mut self, planned: &Arc<PlannedPoint>, problem: Key, stage: Stage) -> Trial {
        let (history, mut trial) = (self.recorder.history(), Trial::new(Arc::clone(planned), problem));
        let Some(recorded) = history.by_key.get(&planned.key) else { return trial };
        self.sides.of(planned).evaluator.replay(&mut trial, stage, &history.samples, &recorded.rows);
        let Some(end) = &recorded.end else { return trial };
        trial.state = match &end.failure {
            Some(failure) if self.options.retry_failed || may_be_mended(failure, end.limit, &planned.case) => {
                trial.state
            }
            Some(_) => TrialState::Failed(end.phase),
            None if stage == Stage::Explore => TrialState::Stopped(end.stopped),
            None => trial.state,
        };
        trial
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
