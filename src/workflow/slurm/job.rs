//! What runs inside a job.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::client;
use super::folder::{Report, SlurmFolder};
use super::sweep::Sweep;
use crate::backend::Registry;
use crate::engine::{self, Event, LoadedExperiment, Observer, Options, host_facts};
use crate::host::{machine, signals};
use crate::model::{Cause, Error, Result};
use crate::results::journal::Part;

const REPORT_EVERY: Duration = Duration::from_secs(3);
const MOST_FAILURES: usize = 3;
/// The most that is kept in hand for stopping.
const MARGIN: Duration = Duration::from_secs(60);

/// Keeps a part's report up to date.
struct Reporter<'a> {
    desk: &'a SlurmFolder,
    part: Part,
    state: Mutex<(Report, Instant)>,
    log: &'a dyn Observer,
}

impl Observer for Reporter<'_> {
    fn notice(&self, event: Event<'_>) {
        let (report, written) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let is_news = match event {
            Event::Progress { share, .. } => {
                report.share = share;
                written.elapsed() >= REPORT_EVERY
            }
            Event::Failed { point, failure, .. }
                if failure.status.is_fault() && report.failures.len() < MOST_FAILURES =>
            {
                report.failures.push(format!("{} at {point}: {}", failure.status.name(), failure.reason));
                true
            }
            _ => false,
        };
        if is_news {
            *written = Instant::now();
            drop(self.desk.set_report(self.part, report));
        }
        self.log.notice(event);
    }
}

/// Measures what is missing of the part that this task of the submission `name` stands for.
pub fn serve(desk: &SlurmFolder, name: &str, registry: &Registry, log: &dyn Observer) -> Result<()> {
    signals::catch()?;
    let variable = |name: &str| std::env::var(name).ok();
    let task: usize = variable("SLURM_ARRAY_TASK_ID").and_then(|index| index.parse().ok()).unwrap_or(0);
    let order = desk
        .order()?
        .ok_or_else(|| Error::machine(format!("this node can't see the run in {}", desk.run.display())))?;
    let is_mine = |part: &Part| {
        desk.ledger().is_ok_and(|ledger| ledger.by_part().get(part).is_some_and(|(latest, ..)| latest.name == name))
    };
    let submission = desk.ledger()?.submissions.into_iter().find(|submission| submission.name == name);
    let Some((part, tries)) = submission.and_then(|submission| Some((*submission.parts.get(task)?, submission.tries)))
    else {
        log.notice(Event::Note("Another job has taken this one's place."));
        return Ok(());
    };
    // A node that Slurm has given up may still be measuring.
    let _claim = loop {
        match desk.claim(part)? {
            Some(claim) => break claim,
            None => signals::pause(Duration::from_secs(1))?,
        }
    };
    let earlier = desk.report(part)?;
    if earlier.is_done || earlier.starts >= tries || desk.is_cancelled() || !is_mine(&part) {
        log.notice(Event::Note("There is nothing left for this job to do."));
        return Ok(());
    }
    let report =
        Report { starts: earlier.starts + 1, node: machine().name.clone(), submission: name.into(), ..earlier };
    desk.set_report(part, &report)?;
    let job = variable("SLURM_JOB_ID").unwrap_or_default();
    let deadline = client::time_left(&job)?.map(|left| Instant::now() + left - (left / 6).min(MARGIN));
    deadline.into_iter().for_each(signals::stop_at);

    let reporter = Reporter { desk, part, state: Mutex::new((report, Instant::now())), log };
    let measure = || {
        drop(std::env::set_current_dir(&order.cwd));
        let layers = order.layers(registry)?;
        let (mut facts, is_first) = desk.agree_on(host_facts(layers.mentions("host.gpu"))?)?;
        facts.shift_remove("name");
        let mut subject =
            LoadedExperiment { is_in_job: true, ..LoadedExperiment::of(layers.assuming(facts), registry)? };
        if is_first && let Err(error) = Sweep::complete(desk, registry, log) {
            log.notice(Event::Warning(&format!(
                "this node's facts call for further jobs, which `--resume` will submit: {error}"
            )));
        }
        let options = Options { part, shares_signals: true, ..order.options(&subject)? };
        match part {
            Part::Finals => engine::hold_finals(&mut subject, &options, &desk.run, &reporter),
            _ => engine::run(&mut subject, &options, || Ok(desk.run.clone()), &reporter).map(|()| true),
        }
    };
    // Slurm signals every process of a job, so an error may be only the first sign of being stopped.
    let outcome = measure().map_err(|error| signals::pause(Duration::from_secs(1)).err().unwrap_or(error));
    let mut report = reporter.state.into_inner().unwrap_or_else(PoisonError::into_inner).0;
    match &outcome {
        Ok(true) => (report.is_done, report.share) = (true, 1.0),
        Ok(false) => report.starts -= 1,
        Err(error) if error.cause() == Cause::Interrupted => {}
        Err(error) => report.error = Some((error.cause(), error.to_string())),
    }
    desk.set_report(part, &report)?;
    if outcome.is_err() && report.error.is_none() && deadline.is_some_and(|deadline| Instant::now() >= deadline) {
        log.notice(Event::Note("Stopped ahead of the time limit."));
        if report.starts < tries {
            signals::forget();
            return client::requeue(&job);
        }
    }
    outcome.map(drop)
}
