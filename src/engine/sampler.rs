//! Calls the backend to build, prepare and sample points, and records each sample, stop and failure.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Clock;
use super::estimate::TimeEstimate;
use super::evaluator::Evaluator;
use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::recorder::Recorder;
use super::retakes::{Attempt, InterferenceMeter};
use super::trial::{Stage, Trial, TrialState};
use crate::backend::{Backend, Readiness, Reading, SampleError, SampleRequest};
use crate::config::experiment::Case;
use crate::host::{disk, machine, signals};
use crate::model::{Error, Failure, Key, Phase, Record, Result, Sample, SamplingEnd, Side, Status, StopReason};

/// How much later than the measured programs runner may receive a scheduler's signal.
const SIGNAL_LAG: Duration = Duration::from_millis(300);

/// Takes the samples that it is asked for. Which points to sample, and how often, is for its callers to decide.
///
/// Several methods take a `launch`: the indices of the trials that the backend samples together. It is a single index
/// unless one program reports on several points.
pub struct Sampler<'a> {
    loaded: &'a mut LoadedExperiment,
    /// Measures the old side of a comparison, if that side runs other code.
    old: Option<&'a mut LoadedExperiment>,
    recorder: Recorder,
    evaluator: Evaluator,
    /// The old side's experiment file may have other metrics, formulas and checks.
    old_evaluator: Option<Evaluator>,
    meter: InterferenceMeter,
    estimate: TimeEstimate,
    clock: Clock,
    /// The time limit that `search.total_time` sets for the current step.
    step_timeout: Option<Duration>,
    /// If a backend may have services running, whether it is that of the old code.
    old_has_services: Option<bool>,
    options: &'a RunOptions,
    observer: &'a dyn Observer,
    /// The backend's warnings that have been passed on.
    warnings: HashSet<String>,
}

impl<'a> Sampler<'a> {
    /// `recorder` must have begun the invocation.
    pub fn new(
        loaded: &'a mut LoadedExperiment,
        old: Option<&'a mut LoadedExperiment>,
        recorder: Recorder,
        options: &'a RunOptions,
        observer: &'a dyn Observer,
    ) -> Self {
        let (evaluator, estimate) = (Evaluator::new(&loaded.experiment), TimeEstimate::default());
        let meter = InterferenceMeter::new(&loaded.experiment);
        let (clock, step_timeout, warnings) = (Clock::new(options.started, None), None, HashSet::new());
        let old_evaluator = old.as_ref().map(|old| Evaluator::new(&old.experiment));
        Self {
            loaded,
            old,
            recorder,
            evaluator,
            old_evaluator,
            meter,
            estimate,
            clock,
            step_timeout,
            old_has_services: None,
            options,
            observer,
            warnings,
        }
    }

    /// Makes it keep to the clock's total time, by ending a step that would run far past it, and starting none then.
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn loaded(&mut self) -> &mut LoadedExperiment {
        self.loaded
    }

    pub fn recorder(&mut self) -> &mut Recorder {
        &mut self.recorder
    }

    pub fn estimate(&mut self) -> &mut TimeEstimate {
        &mut self.estimate
    }

    pub fn emit(&self, event: Event<'_>) {
        self.observer.on_event(event);
    }

    /// Makes a point's trial for a stage, with the samples and the state that earlier invocations recorded.
    pub fn load_trial(&mut self, planned: &Arc<PlannedPoint>, problem: Key, stage: Stage) -> Trial {
        let (history, mut trial) = (self.recorder.history(), Trial::new(Arc::clone(planned), problem));
        let Some(recorded) = history.by_key.get(&planned.key) else { return trial };
        side_of(planned, &mut self.evaluator, self.old_evaluator.as_mut()).replay(
            &mut trial,
            stage,
            &history.samples,
            &recorded.rows,
        );
        let Some(end) = &recorded.end else { return trial };
        let has_more_time = end.limit.is_some_and(|limit| planned.case.timeout().as_secs_f64() > limit);
        let is_redefined =
            |old: Key| ![planned.case.experiment.layout.definitions(), planned.case.ready_timeouts()].contains(&old);
        trial.state = match &end.failure {
            Some(failure) if self.options.retry_failed || failure.status == Status::Lost || has_more_time => {
                trial.state
            }
            Some(failure) if failure.definitions.is_some_and(is_redefined) => trial.state,
            Some(_) => TrialState::Failed(end.phase),
            None if stage == Stage::Explore => TrialState::Stopped(end.stopped),
            None => trial.state,
        };
        trial
    }

    /// Has the backend do the builds of the active trials. Each part of a run has a scratch folder of its own.
    pub fn build<'t>(&mut self, trials: impl IntoIterator<Item = &'t Trial>) -> Result<()> {
        let active = trials.into_iter().filter(|trial| trial.is_active()).map(|trial| &*trial.planned);
        let (old, new): (Vec<_>, Vec<_>) = active.partition(|planned| self.runs_old_code(planned));
        let (observer, scratch) = (self.observer, self.recorder.scratch());
        self.set_step_timeout(Stage::Explore);
        for (points, scratch) in [(old, scratch.join("old")), (new, scratch)] {
            let Some(first) = points.first() else { continue };
            let cases: Vec<_> = points.iter().map(|planned| self.limited(&planned.case)).collect();
            let cases: Vec<&Case> = cases.iter().map(|case| &**case).collect();
            self.loaded_for(first)
                .build(&cases, &scratch, &|done, total| observer.on_event(Event::Building { done, total }))?;
        }
        self.emit_backend_warnings();
        self.recorder.record(self.loaded.files.take_record())
    }

    /// Prepares the active trials of a launch, and warms them up if any is cold.
    pub fn prepare(&mut self, trials: &mut [Trial], launch: &[usize], stage: Stage) -> Result<()> {
        let (started, mut warmups, mut is_cold) = (self.clock.now(), 0, false);
        for &index in launch {
            self.begin_step(trials, &[index], stage);
            let trial = &mut trials[index];
            if trial.is_active() {
                signals::check()?;
                self.stop_services_of_other_side(&trial.planned);
                let case = self.limited(trial.case());
                match self.loaded_for(&trial.planned).prepare(&case) {
                    Ok(Readiness::Warm) if trial.is_warm => {}
                    Ok(readiness) => {
                        warmups = warmups.max(trial.case().measure.warmup);
                        is_cold |= readiness == Readiness::Cold;
                    }
                    Err(error) => self.handle_error(trial, stage, error, None)?,
                }
                trial.is_warm = true;
            }
        }
        (0..warmups).try_for_each(|_| self.sample(trials, launch, stage, Phase::Warmup, None))?;
        let seconds = (self.clock.now() - started) / launch.len() as f64;
        if is_cold && self.clock.total().is_some() {
            self.estimate.add_setup(trials[launch[0]].problem, seconds);
        }
        // Final stages and comparisons keep restarting their workers, so their time limits must count that.
        if is_cold && (stage != Stage::Explore || trials[launch[0]].planned.side.is_some()) {
            launch.iter().for_each(|index| trials[*index].setup_seconds += seconds);
        }
        Ok(())
    }

    /// Takes a warm-up sample of each baseline that formulas or checks read, unless it has a reading already. No other
    /// point of its problem can be evaluated before that.
    pub fn sample_baselines(&mut self, trials: &mut [Trial], stage: Stage) -> Result<()> {
        for index in 0..trials.len() {
            if trials[index].planned.baseline
                && self.evaluator_for(&trials[index]).lacks_baseline(trials[index].problem)
            {
                self.prepare(trials, &[index], stage)?;
                // Preparing has usually warmed it up, which gives the reading.
                if self.evaluator_for(&trials[index]).lacks_baseline(trials[index].problem) {
                    self.sample(trials, &[index], stage, Phase::Warmup, None)?;
                }
            }
        }
        Ok(())
    }

    /// Takes one sample of each active trial of a launch. `phase` is the stage's own, or else [`Phase::Warmup`].
    pub fn sample(
        &mut self,
        trials: &mut [Trial],
        launch: &[usize],
        stage: Stage,
        phase: Phase,
        cutoff: Option<Duration>,
    ) -> Result<()> {
        self.begin_step(trials, launch, stage);
        let active: Vec<usize> = launch.iter().copied().filter(|index| trials[*index].is_active()).collect();
        let Some(first) = active.first().map(|index| &trials[*index]) else { return Ok(()) };
        signals::check()?;
        self.recorder.reserve_space()?;
        let index = first.round + if let Stage::Final { first_index, .. } = stage { first_index } else { 0 };
        let request = SampleRequest { index, warmup: phase == Phase::Warmup, cutoff };
        let launched: Vec<&Trial> = active.iter().map(|index| &trials[*index]).collect();
        let (Attempt { readings, elapsed, interference }, replaced) = self.take_with_retakes(&launched, &request)?;
        // The time limits count the retakes too.
        let elapsed = elapsed + replaced.iter().map(|attempt| attempt.elapsed).sum();
        // The good samples are recorded first, because handling an error may end the run.
        let (mut samples, mut errors) = (Vec::new(), Vec::new());
        for Attempt { readings, elapsed, interference } in replaced {
            for (trial, reading) in launched.iter().zip(readings.into_iter().flatten()) {
                let sample = new_sample(trial, reading, stage, phase, trial.round, elapsed.as_secs_f64());
                samples.push(Record::Sample(Sample { interference, replaced: true, ..sample }));
            }
        }
        for (&index, reading) in active.iter().zip(readings) {
            match reading.and_then(|reading| self.add_reading(&mut trials[index], reading, stage, phase, elapsed)) {
                Ok(sample) => samples.push(Record::Sample(Sample { interference, ..sample })),
                Err(error) => errors.push((index, error)),
            }
        }
        self.recorder.record(samples)?;
        errors
            .into_iter()
            .try_for_each(|(index, error)| self.handle_error(&mut trials[index], stage, error, cutoff))?;
        self.observer.on_event(self.estimate.add_samples(active.len(), &self.clock));
        Ok(())
    }

    /// Stops sampling a trial. `cutoff` is the time at which its last sample was cut short, if it was.
    pub fn stop(
        &mut self,
        trial: &mut Trial,
        stage: Stage,
        stopped: StopReason,
        cutoff: Option<Duration>,
    ) -> Result<()> {
        // A finalist gets no end record, which would replace that of its exploration. The final stage's own record
        // says that it is done.
        if stage == Stage::Explore {
            let (key, limit) = (trial.planned.key, cutoff.map(|cutoff| cutoff.as_secs_f64()));
            self.recorder.record([Record::End(SamplingEnd {
                key,
                phase: Phase::Explore,
                stopped,
                failure: None,
                limit,
            })])?;
        }
        trial.state = TrialState::Stopped(stopped);
        self.release(trial);
        Ok(())
    }

    /// Lets the backend free what it holds for a trial, which then needs a new warm-up.
    pub fn release(&mut self, trial: &mut Trial) {
        trial.is_warm = false;
        self.backend(&trial.planned).release(trial.case());
    }

    /// Releases every trial and ends the workers of both sides, so that later samples get a new memory layout. A trial
    /// is warmed up again only if its backend then reports it as cold.
    pub fn restart_workers(&mut self, trials: &mut [Trial]) {
        trials.iter().for_each(|trial| self.backend(&trial.planned).release(trial.case()));
        self.estimate.note_restart(trials.iter().map(|trial| trial.problem));
        self.loaded.backend.restart();
        self.old.iter_mut().for_each(|old| old.backend.restart());
    }

    /// Passes on each of the backend's warnings once.
    pub fn emit_backend_warnings(&mut self) {
        for warning in self.loaded.take_warnings() {
            if self.warnings.insert(warning.clone()) {
                self.emit(Event::Warning(&warning));
            }
        }
    }

    /// Ends the invocation. It is recorded as finished only if `result`, that of the measuring, is no error.
    pub fn finish(mut self, result: Result<()>) -> Result<()> {
        self.loaded.backend.finish();
        self.emit_backend_warnings();
        result.and_then(|()| self.recorder.finish())
    }

    /// Sets the time limit for preparing or sampling a launch. If no time is left, its trials stay unfinished.
    fn begin_step(&mut self, trials: &mut [Trial], launch: &[usize], stage: Stage) {
        self.set_step_timeout(stage);
        for &index in launch {
            if trials[index].is_active() && self.clock.is_overdue() {
                trials[index].state = TrialState::Stopped(StopReason::Unfinished);
                self.release(&mut trials[index]);
            }
        }
    }

    /// A step before the final stages may take only half of the time left, since a final stage would repeat it.
    fn set_step_timeout(&mut self, stage: Stage) {
        let precedes_finals = stage == Stage::Explore && self.loaded.experiment.layout.objective.is_some();
        self.step_timeout = self.clock.timeout(if precedes_finals { 0.5 } else { 1.0 });
    }

    /// A case whose time limit is no longer than that of the current step.
    fn limited<'c>(&self, case: &'c Case) -> Cow<'c, Case> {
        let mut case = Cow::Borrowed(case);
        if let Some(timeout) = self.step_timeout {
            let case = case.to_mut();
            (case.measure.timeout, case.time_left) = (case.timeout().min(timeout), Some(timeout));
        }
        case
    }

    /// The services of two revisions never run together. They would share cores, and perhaps a port or a data folder.
    fn stop_services_of_other_side(&mut self, planned: &PlannedPoint) {
        let is_old = self.runs_old_code(planned);
        match (self.old_has_services.take_if(|other| *other != is_old), &mut self.old) {
            (Some(true), Some(old)) => old.backend.restart(),
            (Some(_), _) => self.loaded.backend.restart(),
            (None, _) => {}
        }
        if planned.case.has_services() {
            self.old_has_services = Some(is_old);
        }
    }

    fn runs_old_code(&self, planned: &PlannedPoint) -> bool {
        self.old.is_some() && planned.side == Some(Side::Old)
    }

    fn backend(&mut self, planned: &PlannedPoint) -> &mut dyn Backend {
        &mut *self.loaded_for(planned).backend
    }

    fn loaded_for(&mut self, planned: &PlannedPoint) -> &mut LoadedExperiment {
        side_of(planned, self.loaded, self.old.as_deref_mut())
    }

    fn evaluator_for(&mut self, trial: &Trial) -> &mut Evaluator {
        side_of(&trial.planned, &mut self.evaluator, self.old_evaluator.as_mut())
    }

    /// Samples a launch until an attempt is undisturbed or the retakes are used up. Returns the attempt that waited
    /// least, and those that it replaces. An attempt that fails is never replaced, so a retake can't hide a fault.
    fn take_with_retakes(&mut self, trials: &[&Trial], request: &SampleRequest) -> Result<(Attempt, Vec<Attempt>)> {
        let retakes = if request.warmup { 0 } else { trials[0].case().measure.max_retakes() };
        let (mut kept, mut replaced) = (self.attempt(trials, request)?, Vec::new());
        if retakes == 0 || !kept.is_worth_retaking() || self.has_error(trials, &kept) {
            return Ok((kept, replaced));
        }
        while kept.is_worth_retaking() && replaced.len() < retakes as usize && signals::check().is_ok() {
            let retake = self.attempt(trials, request)?;
            let has_error = self.has_error(trials, &retake);
            let is_kept = has_error || !retake.is_disturbed() || retake.waited() <= kept.waited();
            replaced.push(if is_kept { std::mem::replace(&mut kept, retake) } else { retake });
            if has_error {
                break;
            }
        }
        Ok((kept, replaced))
    }

    /// Calls the backend once.
    fn attempt(&mut self, trials: &[&Trial], request: &SampleRequest) -> Result<Attempt> {
        let cases: Vec<_> = trials.iter().map(|trial| self.limited(trial.case())).collect();
        let cases: Vec<&Case> = cases.iter().map(|case| &**case).collect();
        let loaded = side_of(&trials[0].planned, self.loaded, self.old.as_deref_mut());
        let attempt = loaded.launch(cases[0], request, |backend| self.meter.sample(backend, &cases, request))?;
        let simulated = attempt.readings.iter().flatten().filter_map(|reading| reading.elapsed).max();
        self.clock.add(simulated.unwrap_or_default().saturating_sub(attempt.elapsed).as_secs_f64());
        self.recorder.record(self.loaded.files.take_record())?;
        if self.options.shares_signals {
            // A program that received the signal may have exited early with success, so its reading is discarded.
            signals::check()?;
        }
        if attempt.readings.len() != cases.len() {
            return Err(wrong_count_error(&cases[0].experiment.document.backend, attempt.readings, cases.len()));
        }
        Ok(attempt)
    }

    /// Whether any point of an attempt has no reading, or one that fails a check.
    fn has_error(&mut self, trials: &[&Trial], attempt: &Attempt) -> bool {
        trials.iter().zip(&attempt.readings).any(|(trial, reading)| {
            !reading.as_ref().is_ok_and(|reading| self.evaluator_for(trial).evaluate(trial, reading).is_ok())
        })
    }

    /// Evaluates a reading and adds it to its trial. Returns the sample to record.
    fn add_reading(
        &mut self,
        trial: &mut Trial,
        reading: Reading,
        stage: Stage,
        phase: Phase,
        elapsed: Duration,
    ) -> Result<Sample, SampleError> {
        let evaluation = self.evaluator_for(trial).evaluate(trial, &reading)?;
        let (round, elapsed) = (trial.round, reading.elapsed.unwrap_or(elapsed).as_secs_f64());
        let elapsed = elapsed + if phase == Phase::Warmup { 0.0 } else { std::mem::take(&mut trial.setup_seconds) };
        trial.add(phase, round, evaluation, elapsed);
        Ok(new_sample(trial, reading, stage, phase, round, elapsed))
    }

    fn handle_error(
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
        failure.repeat.take_if(|_| self.runs_old_code(&trial.planned));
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
        let limit = is_own_timeout.then(|| self.limited(case).timeout().as_secs_f64());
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

/// Chooses `old` for a point of the old side, if that side has one of its own.
fn side_of<'l, T>(planned: &PlannedPoint, new: &'l mut T, old: Option<&'l mut T>) -> &'l mut T {
    old.filter(|_| planned.side == Some(Side::Old)).unwrap_or(new)
}

fn new_sample(trial: &Trial, reading: Reading, stage: Stage, phase: Phase, round: u32, elapsed: f64) -> Sample {
    let (key, side, node) = (trial.planned.key, trial.planned.side, machine().name.clone());
    let Reading { metrics, labels, units, iterations, .. } = reading;
    Sample {
        key,
        phase,
        final_stage: stage.id(),
        side,
        round,
        iterations,
        node,
        elapsed,
        metrics,
        labels,
        units,
        probe: None,
        interference: None,
        replaced: false,
    }
}

/// The error for a launch that didn't give one reading for each point. The readings can't be matched with the points,
/// so none is kept. If the backend itself asked to stop the run, its own error says more.
fn wrong_count_error(backend: &str, readings: Vec<Result<Reading, SampleError>>, expected: usize) -> Error {
    let count = readings.len();
    for reading in readings {
        if let Err(SampleError::Run(error)) = reading {
            return error;
        }
    }
    Error::machine(format!("backend `{backend}` returned the wrong number of readings: {count}, not {expected}"))
        .help("`sample_together` must return one for each case; earlier samples are kept, so go on with `--resume`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::{Fingerprint, Registry};
    use crate::config::experiment::{Capabilities, Case, ExperimentRequest};
    use crate::model::Metric;
    use crate::results::journal::{self, History};

    /// Samples its two points in one launch. From the third round on, it returns this many readings.
    struct Miscounting(usize);

    impl Backend for Miscounting {
        fn offer(&self, _: &[String]) -> Capabilities {
            Capabilities::new(vec![Metric::time()])
        }

        fn recipe(&mut self, _: &Case) -> Result<Fingerprint> {
            Ok(Fingerprint { launch: Some(Key::default()), ..Fingerprint::default() })
        }

        fn sample(&mut self, _: &Case, _: &SampleRequest) -> Result<Reading, SampleError> {
            Ok(Reading::new([("time", 1.0)]))
        }

        fn sample_together(&mut self, cases: &[&Case], request: &SampleRequest) -> Vec<Result<Reading, SampleError>> {
            vec![self.sample(cases[0], request); if request.index < 2 { 2 } else { self.0 }]
        }
    }

    impl Observer for () {
        fn on_event(&self, _: Event<'_>) {}
    }

    #[test]
    fn a_wrong_number_of_readings_stops_the_run_and_keeps_earlier_samples() {
        let folder = tempfile::tempdir().unwrap();
        let (file, out) = (folder.path().join("e.toml"), folder.path().join("run"));
        std::fs::write(&file, "params.n = [1, 2]\nbackend.test = {}\nmeasure = { warmup = 0, repeat = 5 }").unwrap();
        let request = ExperimentRequest { file, ..ExperimentRequest::default() };
        // Each invocation resumes the one before, and only the last has a backend that counts correctly.
        for (count, samples) in [(0, 4), (1, 4), (3, 4), (2, 10)] {
            let registry = Registry::default().with::<serde_json::Value, _>("test", move || Miscounting(count));
            let mut loaded = LoadedExperiment::load(&request, &registry).unwrap();
            let options = RunOptions { resume: true, ..RunOptions::fresh(loaded.experiment.grid.clone()) };
            let error = crate::engine::run(&mut loaded, &options, || Ok(out.clone()), &()).err();
            let expected = format!("backend `test` returned the wrong number of readings: {count}, not 2");
            assert_eq!(error.map(|error| error.to_string().starts_with(&expected)), (count != 2).then_some(true));
            let history = History::read(&journal::files_in(&out)).unwrap();
            assert_eq!((history.samples.len(), history.finished), (samples, count == 2));
        }
    }
}
