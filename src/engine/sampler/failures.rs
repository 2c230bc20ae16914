//! Records the failures of points, and tells them from failures of the whole run.

use std::time::Duration;

use super::Sampler;
use crate::backend::SampleError;
use crate::engine::event::Event;
use crate::engine::loaded::PlannedPoint;
use crate::engine::trial::{Stage, Trial, TrialState};
use crate::host::{disk, signals};
use crate::model::{Error, Failure, Phase, Record, Result, SamplingEnd, Status, StopReason};

/// How much later than the measured programs runner may receive a scheduler's signal.
const SIGNAL_LAG: Duration = Duration::from_millis(300);

impl Sampler<'_> {
    /// Acts on a step that gave no reading. `cutoff` is the time at which the backend was asked to cut it short.
    pub(super) fn handle_error(
        &mut self,
        trial: &mut Trial,
        stage: Stage,
        error: SampleError,
        cutoff: Option<Duration>,
    ) -> Result<()> {
        match error {
            SampleError::Run(error) => Err(error),
            SampleError::Cut => self.stop(trial, stage, StopReason::Raced, cutoff),
            SampleError::Point(failure) => self.fail(trial, stage.phase(), failure),
        }
    }

    /// Records that a trial has failed, unless the real cause is a signal or a full disk. Those end the run instead.
    fn fail(&mut self, trial: &mut Trial, phase: Phase, mut failure: Failure) -> Result<()> {
        let (PlannedPoint { case, key, side, .. }, status) = (&*trial.planned, failure.status);
        // The command that repeats the failure would name the old side's checkout, which is deleted after the run.
        failure.repeat.take_if(|_| self.sides.runs_old_code(&trial.planned));
        // A signal to the whole job also ends the program, possibly just before it reaches runner.
        if matches!(status, Status::Crashed | Status::Failed | Status::Lost | Status::BuildFailed) {
            let may_lag = self.options.shares_signals && status != Status::BuildFailed;
            signals::sleep(if may_lag { SIGNAL_LAG } else { Duration::ZERO })?;
        }
        // Programs also fail when the disk is full. Then this write fails too, before the point is blamed.
        let output = (!failure.output.is_empty()).then(|| self.recorder.folder().join(format!("failures/{key}.txt")));
        output.iter().try_for_each(|path| disk::write(path, failure.output.as_bytes()))?;
        // A service that didn't get ready in time says nothing about how long a sample takes.
        let is_own_timeout = status == Status::Timeout && failure.definitions.is_none();
        let limit = is_own_timeout.then(|| self.step_limit.timeout_of(case).as_secs_f64());
        if limit.is_some_and(|limit| limit < case.timeout().as_secs_f64()) {
            failure.reason += "; `search.total_time` left no more";
        }
        let end = SamplingEnd { key: *key, phase, stopped: StopReason::Done, failure: Some(failure.clone()), limit };
        self.recorder.record([Record::End(end)])?;
        let label = case.label() + &side.map(|side| format!(" ({})", side.name())).unwrap_or_default();
        self.emit(Event::Failed { point: &label, failure: &failure, output: output.as_deref() });
        trial.state = TrialState::Failed(phase);
        self.release(trial);
        if self.options.fail_fast && status.is_fault() {
            return Err(Error::negative("stopped at the first failure"));
        }
        Ok(())
    }
}
