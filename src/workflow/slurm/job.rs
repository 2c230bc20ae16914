//! What runs inside a Slurm job: it measures one part of the run, and reports its progress in the Slurm folder.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::folder::{PartReport, SlurmFolder};
use super::job_spec::JobSpec;
use super::run::SlurmRun;
use super::{client, time_limit};
use crate::backend::Registry;
use crate::engine::{self, Event, LoadedExperiment, LocalJob, Observer, RunOptions, host_facts};
use crate::host::{machine, signals};
use crate::model::{Cause, Error, Result};
use crate::results::journal::Part;

const REPORT_INTERVAL: Duration = Duration::from_secs(3);
const MAX_REPORTED_FAILURES: usize = 3;

/// How the measuring of a part has ended, if without an error.
enum Outcome {
    Done,
    /// The part is the final stages, and a shard is still unfinished.
    TooEarly,
    /// Nothing has been measured, since the process must first become this job of `--jobs`.
    Restart(Box<LocalJob>),
}

/// Keeps a part's report up to date, and passes every event on to the job's own output.
struct Reporter<'a> {
    folder: &'a SlurmFolder,
    part: Part,
    /// The report, and when it was last written.
    state: Mutex<(PartReport, Instant)>,
    output: &'a dyn Observer,
}

impl Observer for Reporter<'_> {
    fn on_event(&self, event: Event<'_>) {
        let (report, written) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let should_write = match event {
            Event::Progress { share, .. } => {
                report.share = share;
                written.elapsed() >= REPORT_INTERVAL
            }
            Event::Failed { point, failure, .. }
                if failure.status.is_fault() && report.failures.len() < MAX_REPORTED_FAILURES =>
            {
                report.failures.push(format!("{} at {point}: {}", failure.status.name(), failure.reason));
                true
            }
            Event::Warning(text) => report.add_warning(text),
            _ => false,
        };
        if should_write {
            *written = Instant::now();
            drop(self.folder.set_report(self.part, report));
        }
        self.output.on_event(event);
    }
}

/// Runs one task of the submission `name`, which measures whatever is missing of the task's part. Shortly before the
/// job's time limit it stops cleanly, and requeues the job if the part has tries left.
///
/// With `--jobs`, the process starts again as the first of those, and `job` says which one it is.
pub fn run_job(
    folder: &SlurmFolder,
    name: &str,
    job: Option<&LocalJob>,
    registry: &Registry,
    output: &dyn Observer,
) -> Result<()> {
    signals::install_handlers()?;
    let task: usize = std::env::var("SLURM_ARRAY_TASK_ID").ok().and_then(|index| index.parse().ok()).unwrap_or(0);
    let unseen = || Error::machine(format!("this node can't see the run in {}", folder.run().display()));
    let spec = folder.spec()?.ok_or_else(unseen)?;
    let submission = folder.submission_log()?.submissions.into_iter().find(|submission| submission.name == name);
    let Some((part, tries)) = submission.and_then(|own| Some((*own.parts.get(task)?, own.tries))) else {
        output.on_event(Event::Note("Another job has taken this one's place."));
        return Ok(());
    };
    if job.is_some_and(LocalJob::is_helper) {
        engine::run_as_helper(|relay| measure(&spec, folder, part, job, registry, relay).map(drop));
        return Ok(());
    }
    // An earlier job may still be measuring this part, on a node that Slurm has given up for dead.
    let lock = loop {
        match folder.try_lock(part)? {
            Some(lock) => break lock,
            None => signals::sleep(Duration::from_secs(1))?,
        }
    };
    let earlier = folder.report(part)?;
    let is_latest = folder
        .submission_log()
        .is_ok_and(|log| log.by_part().get(&part).is_some_and(|latest| latest.submission.name == name));
    if earlier.is_done || earlier.tries() >= tries || folder.is_cancelled() || !is_latest {
        output.on_event(Event::Note("There is nothing left for this job to do."));
        return Ok(());
    }
    let (starts, node) = (earlier.starts + 1, machine().name.clone());
    let report = PartReport { starts, node, submission: name.into(), ..earlier };
    folder.set_report(part, &report)?;

    let reporter = Reporter { folder, part, state: Mutex::new((report, Instant::now())), output };
    let deadline = time_limit::schedule_stop(&reporter)?;
    // Slurm signals every process of a job, so an error may be only the first effect of a signal that is still to reach
    // runner. If one arrives within a second, the job counts as interrupted.
    let or_interrupted = |error| signals::sleep(Duration::from_secs(1)).err().unwrap_or(error);
    let result = measure(&spec, folder, part, job, registry, &reporter).map_err(or_interrupted);
    let mut report = reporter.state.into_inner().unwrap_or_else(PoisonError::into_inner).0;
    match &result {
        Ok(Outcome::Done) => (report.is_done, report.share) = (true, 1.0),
        Ok(Outcome::TooEarly | Outcome::Restart(_)) => report.starts -= 1,
        Err(error) if error.cause() != Cause::Interrupted => report.error = Some((error.cause(), error.to_string())),
        Err(_) if deadline.is_some_and(|deadline| Instant::now() >= deadline) => {
            time_limit::note_stop(&mut report, part, folder.run(), output)?;
            if report.tries() < tries {
                folder.set_report(part, &report)?;
                signals::clear_stop_request();
                return client::requeue();
            }
        }
        Err(_) => {}
    }
    folder.set_report(part, &report)?;
    let Outcome::Restart(first) = result? else { return Ok(()) };
    drop(lock);
    Err(first.exec(Instant::now()))
}

fn measure(
    spec: &JobSpec,
    folder: &SlurmFolder,
    part: Part,
    job: Option<&LocalJob>,
    registry: &Registry,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let entered = job.map(LocalJob::enter).transpose()?;
    drop(std::env::set_current_dir(&spec.cwd));
    let layers = spec.layers(registry)?;
    let (mut facts, is_first) = folder.agree_on_facts(host_facts(layers.mentions("host.gpu"))?)?;
    // Every node keeps its own name.
    facts.shift_remove("name");
    let mut loaded = LoadedExperiment::of(layers.with_assumed_facts(facts), registry)?.in_job();
    if is_first && let Err(error) = SlurmRun::submit_after_replanning(folder, registry, observer) {
        let warning = format!("this node's facts call for further jobs, which `--resume` will submit: {error}");
        observer.on_event(Event::Warning(&warning));
    }
    if let Some(count) = spec.jobs.filter(|_| job.is_none())
        && let Some(first) = LocalJob::first(&loaded.experiment, count, observer)?
    {
        return Ok(Outcome::Restart(Box::new(first)));
    }
    let mut options = RunOptions { part, shares_signals: true, ..spec.options(&loaded)? };
    if let Some((job, started)) = entered {
        (options.job, options.started) = (Some(job), started);
    }
    let is_done = match part {
        Part::Finals => engine::run_shared_final_stages(&mut loaded, &options, folder.run(), observer)?,
        _ => engine::run(&mut loaded, &options, || Ok(folder.run().into()), observer).map(|()| true)?,
    };
    Ok(if is_done { Outcome::Done } else { Outcome::TooEarly })
}
