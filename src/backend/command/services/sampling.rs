//! Takes a sample beside the running services, and decides which point is to blame when one of them dies.
//!
//! A death always fails a point, so that a server which keeps crashing can't pass. It is the point that was being
//! sampled, unless the one before it also kills a freshly started service. A service that dies between two samples
//! fails the point that it served last.

use std::time::{Duration, Instant};

use super::METRICS;
use crate::backend::command::CommandBackend;
use crate::backend::command::values::PrintedValue;
use crate::backend::{Readiness, Reading, SampleError, SampleRequest};
use crate::config::experiment::Case;
use crate::host::interference::CpuUsage;
use crate::host::{FinishedJob, Job, UsageMeter, signals};
use crate::model::{Failure, Result, Status};

/// How much later than its client runner may learn that a service has died.
const DEATH_LAG: Duration = Duration::from_millis(200);
/// The longest wait for a service to die of a suspected point.
const MAX_DEATH_DELAY: Duration = Duration::from_secs(5);

type Readings = Vec<Result<Reading, SampleError>>;

/// A launch that the running services have survived.
pub struct ServedLaunch {
    case: Case,
    request: SampleRequest,
    ended: Instant,
}

fn errors(outcome: &Result<Readings, SampleError>) -> impl Iterator<Item = &SampleError> {
    let of_points = outcome.iter().flatten().filter_map(|reading| reading.as_ref().err());
    outcome.as_ref().err().into_iter().chain(of_points)
}

impl CommandBackend {
    /// Launches the command that `cases` share, with its services running.
    pub fn launch_with_services(&mut self, cases: &[&Case], request: &SampleRequest) -> Result<Readings, SampleError> {
        let case = cases[0];
        if !case.has_services() {
            return self.launch(cases, request);
        }
        // The engine has prepared the point, but a service may have had to be started again since.
        if self.prepare_services(case)? == Readiness::Cold && !request.warmup {
            for _ in 0..case.measure.warmup {
                self.launch_with_services(cases, &SampleRequest { warmup: true, ..*request })?;
            }
        }
        self.services.usage.clear();
        let outcome = self.launch(cases, request);
        if errors(&outcome).any(|error| matches!(error, SampleError::Run(_))) {
            return outcome;
        }
        let previous = self.services.latest.take().filter(|previous| previous.case.id() != case.id());
        let delay = previous.as_ref().map(|previous| previous.ended.elapsed()).unwrap_or_default();
        let may_be_dying =
            errors(&outcome).next().is_some() || self.services.usage.iter().any(|(_, usage)| usage.has_lost_process);
        let patience = if may_be_dying { DEATH_LAG } else { Duration::ZERO };
        if let Some(mut death) = self.take_death(patience, "during a sample")? {
            if let Some(previous) = previous
                && self.kills_a_service(&previous, delay)?
            {
                return self.launch_with_services(cases, request);
            }
            if let Some(SampleError::Point(failure)) = errors(&outcome).next() {
                death.output += &format!("=== the command: {} ===\n{}", failure.reason, failure.output);
            }
            return Err(death.into());
        }
        self.services.latest = Some(ServedLaunch { case: case.clone(), request: *request, ended: Instant::now() });
        let was_abandoned = errors(&outcome).any(|error| match error {
            SampleError::Point(failure) => failure.status == Status::Timeout,
            error => matches!(error, SampleError::Cut),
        });
        let complete = |(case, reading): (&&Case, Result<Reading, SampleError>)| match reading {
            Ok(reading) => self.with_usage(case, reading),
            Err(error) => Err(self.with_logs(error)),
        };
        let outcome = outcome.map(|readings| cases.iter().zip(readings).map(complete).collect());
        let outcome = outcome.map_err(|error| self.with_logs(error));
        // A service may be stuck, or still be working for the command that was killed. That would slow the next point.
        if was_abandoned {
            self.stop_services();
        }
        outcome
    }

    /// Runs the measured job, and notes what it and the services used. It is ended early if a service dies, since many
    /// clients would wait for ever.
    pub fn run_client(&mut self, job: &Job) -> Result<FinishedJob, SampleError> {
        let running = &self.services.running;
        let meters: Vec<_> = running.values().map(|service| UsageMeter::start(&service.process)).collect();
        let endings: Vec<_> = running.values().map(|service| service.process.ending()).collect();
        let finished = self.supervisor.run_unless(job, &endings)?;
        let finished = finished.ok_or_else(|| Failure::failed("it was still running, and was ended"))?;
        self.services.usage = running.keys().cloned().zip(meters.into_iter().map(UsageMeter::finish)).collect();
        self.cpu_usage = CpuUsage::of_job(job, &finished.report);
        for ((name, usage), service) in self.services.usage.iter().zip(running.values()) {
            usage.add_to(&mut self.cpu_usage);
            if service.has_default_cores && usage.lacked_cores(finished.report.lifetime) {
                self.warnings.insert(format!(
                    "at some points service `{name}` has more busy threads than its half of the cores, which holds it \
                     back; give it `threads`, or `pin = false`"
                ));
            }
        }
        Ok(finished)
    }

    /// Adds the services' metrics to a reading, except those whose names the experiment has for something else.
    fn with_usage(&mut self, case: &Case, mut reading: Reading) -> Result<Reading, SampleError> {
        for (service, usage) in &self.services.usage {
            let cpu = (!usage.discards_children).then(|| format!("{:.9}", usage.cpu.as_secs_f64()));
            for ((suffix, unit), text) in METRICS.into_iter().zip([cpu, Some(usage.memory.to_string())]) {
                let name = format!("{service}_{suffix}");
                let Some(text) = text else {
                    self.warnings.insert(format!(
                        "`{name}` isn't measured: the service ignores SIGCHLD, so Linux keeps no account of the CPU \
                         time of its child processes"
                    ));
                    continue;
                };
                let table = self.declared.get(&name).cloned().unwrap_or_default();
                if case.get(&name).is_none() && !self.has_own_metric(&name) {
                    let value = PrintedValue { text, unit: Some(unit.into()), ..PrintedValue::default() };
                    let value = self.values.read(&case.experiment, &name, &table, &value)?;
                    value.add_to(&mut reading, &name, &case.experiment.layout)?;
                }
            }
        }
        Ok(reading)
    }

    /// Adds the services' logs to a failure of the command. The command alone wouldn't repeat that failure, so it moves
    /// to the output, beside those of the services.
    fn with_logs(&self, error: SampleError) -> SampleError {
        let SampleError::Point(mut failure) = error else { return error };
        if let Some(line) = failure.repeat.take() {
            failure.output = format!("$ {line}\n{}", failure.output);
        }
        self.services.running.values().fold(failure, |failure, service| service.with_log(failure)).into()
    }

    /// The failure of a service that has ended, or that does within `patience`. All services are then stopped, because
    /// the others may have relied on it.
    fn take_death(&mut self, patience: Duration, when: &str) -> Result<Option<Failure>> {
        let services = &mut self.services;
        if services.running.is_empty() {
            return Ok(None);
        }
        let endings: Vec<_> = services.running.values().map(|service| service.process.ending()).collect();
        let ended = signals::wait(&endings, Some(Instant::now() + patience))?;
        let Some((name, service)) = ended.and_then(|index| services.running.get_index(index)) else { return Ok(None) };
        let death = service.death(when);
        services.addresses[name].keep_folder();
        services.retain(|_, _| false);
        Ok(Some(death))
    }

    /// Looks for a service that has died while no command ran. If it has served no point, `next` is blamed for that.
    pub(super) fn blame_for_idle_death(&mut self, next: Option<&Case>) -> Result<()> {
        let latest = self.services.latest.take();
        let next = next.filter(|case| self.services.prepared.contains(&case.id()));
        let when = if latest.is_some() { "after a sample" } else { "before its first sample" };
        match (self.take_death(Duration::ZERO, when)?, latest.as_ref().map(|launch| &launch.case).or(next)) {
            (None, _) => self.services.latest = latest,
            (Some(death), Some(case)) => self.blame(case, death),
            (Some(death), None) => _ = self.warnings.insert(death.reason),
        }
        Ok(())
    }

    /// The point may need no more samples, and then only the warning tells of the death.
    fn blame(&mut self, case: &Case, death: Failure) {
        self.warnings.insert(format!("at {}: {}", case.label(), death.reason));
        self.services.blamed.insert(case.id(), death);
    }

    /// Repeats a launch with fresh services, and blames its point if one dies within about `delay` of it.
    fn kills_a_service(&mut self, suspect: &ServedLaunch, delay: Duration) -> Result<bool> {
        let request = SampleRequest { warmup: true, cutoff: None, ..suspect.request };
        let outcome = self.prepare_services(&suspect.case).and_then(|_| self.launch(&[&suspect.case], &request));
        if let Err(SampleError::Run(error)) = outcome {
            return Err(error);
        }
        let death = self.take_death((delay + DEATH_LAG).min(MAX_DEATH_DELAY), "after a sample")?;
        Ok(death.map(|death| self.blame(&suspect.case, death)).is_some())
    }
}
