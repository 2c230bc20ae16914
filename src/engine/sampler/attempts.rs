//! Calls the backend for a sample, and calls it again if other work disturbed the attempt.

use super::Sampler;
use crate::backend::{Reading, SampleError, SampleRequest};
use crate::engine::retakes::Attempt;
use crate::engine::trial::Trial;
use crate::host::signals;
use crate::model::{Error, Result};

impl Sampler<'_> {
    /// Samples a launch until an attempt is undisturbed or the retakes are used up. Returns the attempt that waited
    /// least, and those that it replaces. An attempt that fails is never replaced, so a retake can't hide a fault.
    pub(super) fn take_with_retakes(
        &mut self,
        trials: &[&Trial],
        request: &SampleRequest,
    ) -> Result<(Attempt, Vec<Attempt>)> {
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
        let cases = self.step_limit.cases(&Vec::from_iter(trials.iter().map(|trial| &*trial.planned)));
        let loaded = &mut self.sides.of(&trials[0].planned).loaded;
        let attempt = loaded.launch(cases[0], request, |backend| self.meter.sample(backend, &cases, request))?;
        let simulated = attempt.readings.iter().flatten().filter_map(|reading| reading.elapsed).max();
        self.clock.add(simulated.unwrap_or_default().saturating_sub(attempt.elapsed).as_secs_f64());
        self.recorder.record(self.sides.new.loaded.files.take_record())?;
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
            !reading
                .as_ref()
                .is_ok_and(|reading| self.sides.of(&trial.planned).evaluator.evaluate(trial, reading).is_ok())
        })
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
    use crate::backend::{Backend, Fingerprint, Registry};
    use crate::config::experiment::{Capabilities, Case, ExperimentRequest};
    use crate::engine::{Event, LoadedExperiment, Observer, RunOptions};
    use crate::model::{Key, Metric};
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
