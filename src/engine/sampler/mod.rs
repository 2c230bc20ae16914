//! Calls the backend to build, prepare and sample points, and records each sample, stop and failure.
//!
//! [`Sampler`] has further methods in `resume`, which loads trials from the journal, in `attempts`, which retakes
//! disturbed samples, and in `failures`.

mod attempts;
mod failures;
mod resume;
mod sides;
mod step_limit;

use std::collections::HashSet;
use std::time::Duration;

use self::sides::Sides;
use self::step_limit::StepLimit;
use super::clock::Clock;
use super::estimate::TimeEstimate;
use super::event::{Event, Observer};
use super::loaded::LoadedExperiment;
use super::options::RunOptions;
use super::recorder::Recorder;
use super::retakes::{Attempt, InterferenceMeter};
use super::trial::{Stage, Trial, TrialState};
use crate::backend::{Readiness, Reading, SampleError, SampleRequest};
use crate::host::{machine, signals};
use crate::model::{Phase, Record, Result, Sample, SamplingEnd, StopReason};

/// Takes the samples that it is asked for. Which points to sample, and how often, is for its callers to decide.
///
/// Several methods take a `launch`: the indices of the trials that the backend samples together. It is a single index
/// unless one program reports on several points.
pub struct Sampler<'a> {
    sides: Sides<'a>,
    recorder: Recorder,
    meter: InterferenceMeter,
    estimate: TimeEstimate,
    clock: Clock,
    step_limit: StepLimit,
    options: &'a RunOptions,
    observer: &'a dyn Observer,
    /// The backend's warnings that have been passed on.
    warnings: HashSet<String>,
}

impl<'a> Sampler<'a> {
    /// `recorder` must have begun the invocation. `old` measures the old side of a comparison, if that runs other code.
    pub fn new(
        loaded: &'a mut LoadedExperiment,
        old: Option<&'a mut LoadedExperiment>,
        recorder: Recorder,
        options: &'a RunOptions,
        observer: &'a dyn Observer,
    ) -> Self {
        Self {
            meter: InterferenceMeter::new(&loaded.experiment),
            sides: Sides::new(loaded, old),
            recorder,
            estimate: TimeEstimate::default(),
            clock: Clock::new(options.started, None),
            step_limit: StepLimit::default(),
            options,
            observer,
            warnings: HashSet::new(),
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
        self.sides.new.loaded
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

    /// Has the backend do the builds of the active trials. Each part of a run has a scratch folder of its own.
    pub fn build<'t>(&mut self, trials: impl IntoIterator<Item = &'t Trial>) -> Result<()> {
        let active = trials.into_iter().filter(|trial| trial.is_active()).map(|trial| &*trial.planned);
        let (old, new): (Vec<_>, Vec<_>) = active.partition(|planned| self.sides.runs_old_code(planned));
        let (observer, scratch) = (self.observer, self.recorder.scratch());
        self.set_step_timeout(Stage::Explore);
        for (points, scratch) in [(old, scratch.join("old")), (new, scratch)] {
            let Some(first) = points.first() else { continue };
            let progress = |done, total| observer.on_event(Event::Building { done, total });
            self.sides.of(first).loaded.build(&self.step_limit.cases(&points), &scratch, &progress)?;
        }
        self.emit_backend_warnings();
        self.recorder.record(self.sides.new.loaded.files.take_record())
    }

    /// Prepares the active trials of a launch, and warms them up if any is cold.
    pub fn prepare(&mut self, trials: &mut [Trial], launch: &[usize], stage: Stage) -> Result<()> {
        let (started, mut warmups, mut is_cold) = (self.clock.now(), 0, false);
        for &index in launch {
            self.begin_step(trials, &[index], stage);
            let trial = &mut trials[index];
            if trial.is_active() {
                signals::check()?;
                self.sides.switch_to(&trial.planned);
                let case = self.step_limit.cases(&[&trial.planned])[0];
                match self.sides.of(&trial.planned).loaded.prepare(case) {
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
            if trials[index].planned.baseline && self.lacks_baseline(&trials[index]) {
                self.prepare(trials, &[index], stage)?;
                // Preparing has usually warmed it up, which gives the reading.
                if self.lacks_baseline(&trials[index]) {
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
        self.step_limit.release(&trial.planned);
        self.sides.of(&trial.planned).loaded.backend.release(trial.case());
    }

    /// Releases every trial and ends the workers of both sides, so that later samples get a new memory layout. A trial
    /// is warmed up again only if its backend then reports it as cold.
    pub fn restart_workers(&mut self, trials: &mut [Trial]) {
        trials.iter().for_each(|trial| self.sides.of(&trial.planned).loaded.backend.release(trial.case()));
        self.estimate.note_restart(trials.iter().map(|trial| trial.problem));
        self.sides.restart();
    }

    /// Passes on each of the backend's warnings once.
    pub fn emit_backend_warnings(&mut self) {
        for warning in self.sides.new.loaded.take_warnings() {
            if self.warnings.insert(warning.clone()) {
                self.emit(Event::Warning(&warning));
            }
        }
    }

    /// Ends the invocation. It is recorded as finished only if `result`, that of the measuring, is no error.
    pub fn finish(mut self, result: Result<()>) -> Result<()> {
        self.sides.new.loaded.backend.finish();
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
        let precedes_finals = stage == Stage::Explore && self.sides.new.loaded.experiment.layout.objective.is_some();
        self.step_limit.set(self.clock.timeout(if precedes_finals { 0.5 } else { 1.0 }));
    }

    fn lacks_baseline(&mut self, trial: &Trial) -> bool {
        self.sides.of(&trial.planned).evaluator.lacks_baseline(trial.problem)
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
        let evaluation = self.sides.of(&trial.planned).evaluator.evaluate(trial, &reading)?;
        let (round, elapsed) = (trial.round, reading.elapsed.unwrap_or(elapsed).as_secs_f64());
        let elapsed = elapsed + if phase == Phase::Warmup { 0.0 } else { std::mem::take(&mut trial.setup_seconds) };
        trial.add(phase, round, evaluation, elapsed);
        Ok(new_sample(trial, reading, stage, phase, round, elapsed))
    }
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
        device: None,
        cores: None,
        probe: None,
        interference: None,
        replaced: false,
    }
}
