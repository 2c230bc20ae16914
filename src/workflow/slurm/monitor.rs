//! Decides what to do about a run's jobs at each poll: wait, submit a part again, give it up, or cancel the run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::client;
use super::folder::SlurmFolder;
use super::job_plan::JobPlan;
use super::status::{PartState, PartStatus, Snapshot};
use super::submissions::SubmissionLog;
use crate::engine::{Event, Observer};
use crate::host::signals;
use crate::model::{Error, Result};
use crate::results::journal::Part;

/// The wait between calls of `squeue` is a tenth of the time so far, within these bounds.
const POLL_INTERVAL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));
/// The shortest wait between looks at the folder, which cost Slurm nothing.
const FOLDER_INTERVAL: Duration = Duration::from_millis(100);
/// How long a job must appear ended before that is acted on. Slurm may still requeue it, and a shared disk lags.
const ENDED_GRACE: Duration = Duration::from_secs(2);
/// How long a job that `sbatch` didn't confirm must be absent from the queue before it is submitted again.
const UNCONFIRMED_GRACE: Duration = Duration::from_secs(30);
/// How long `squeue` may keep failing before runner stops following the run.
const MAX_QUEUE_OUTAGE: Duration = Duration::from_secs(30 * 60);
const MAX_WARNINGS: usize = 100;
/// Parts of the reasons for which a job stays pending until somebody acts. `eld` matches both `Held` and `held`.
const STUCK_REASONS: [&str; 6] =
    ["PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "MaxWall", "BadConstraints", "eld"];

/// What is remembered from one poll to the next.
pub struct Monitor<'a> {
    folder: SlurmFolder,
    observer: &'a dyn Observer,
    started: Instant,
    /// Each part's state, and when it was first seen in that state.
    states: HashMap<Part, (PartState, Instant)>,
    /// The parts that won't be submitted again.
    abandoned: HashSet<Part>,
    warnings: HashSet<String>,
    /// When `squeue` began to fail, if it still does.
    outage_start: Option<Instant>,
}

impl<'a> Monitor<'a> {
    pub fn new(folder: SlurmFolder, observer: &'a dyn Observer) -> Self {
        let (states, abandoned, warnings) = Default::default();
        Self { folder, observer, started: Instant::now(), states, abandoned, warnings, outage_start: None }
    }

    /// Returns the parts to submit now. A part whose job was cancelled, or has used up its tries, is abandoned and
    /// passed to `mark_lost`. After an error that another try would only repeat, the whole run is cancelled.
    pub fn parts_to_submit(
        &mut self,
        snapshot: &Snapshot,
        plan: &JobPlan,
        mark_lost: impl Fn(Part, &PartStatus) -> Result<()>,
    ) -> Result<Vec<Part>> {
        self.check_queue_outage(snapshot)?;
        let mut due = Vec::new();
        let is_any_unknown = snapshot.has_any(&[PartState::Unconfirmed, PartState::Unknown]);
        let unfinished_shards =
            || snapshot.parts.iter().filter(|(part, status)| **part != Part::Finals && !status.is_done());
        for (&part, status) in &snapshot.parts {
            self.relay_problems(status)?;
            let (waited, is_finals, tries) =
                (self.time_in(part, status.state), part == Part::Finals, plan.shape(part).max_attempts());
            match status.state {
                _ if self.abandoned.contains(&part) => {}
                // The job for the final stages must depend on all the others, which needs their ids.
                PartState::Unsubmitted if is_finals && is_any_unknown && due.is_empty() => {}
                PartState::Unsubmitted => due.push(part),
                // That job exits at once if it finds a shard unfinished, so it isn't retried until the shards are done.
                _ if is_finals && unfinished_shards().any(|(shard, _)| !self.abandoned.contains(shard)) => {}
                // With a shard abandoned, they never will be.
                _ if is_finals && unfinished_shards().next().is_some() => {
                    status.submission.iter().try_for_each(|(name, _)| client::cancel(name))?;
                    self.abandoned.insert(part);
                }
                PartState::Unconfirmed if waited >= UNCONFIRMED_GRACE && status.tries >= tries => {
                    let error = Error::machine("sbatch gives no answer, and no job appears");
                    return self.abort(error.help("go on with `--resume` when Slurm is back"));
                }
                PartState::Unconfirmed if waited >= UNCONFIRMED_GRACE => due.push(part),
                PartState::Ended if waited >= ENDED_GRACE => {
                    self.check_that_runner_started(status)?;
                    let job = status.job_id().map_or_else(|| "a job".into(), |job| format!("job {job}"));
                    // The job for the final stages has an extra try, since it may have started too early once.
                    let consequence = if status.job_is("CANCELLED") || status.tries >= tries + u32::from(is_finals) {
                        mark_lost(part, status)?;
                        self.abandoned.insert(part);
                        " and isn't tried again, so its unfinished points are lost; `--resume` takes them up"
                    } else {
                        due.push(part);
                        "; what it left is submitted again"
                    };
                    self.warn(format!("{job} ended as `{}`{consequence}", status.label()));
                }
                _ => {}
            }
        }
        due.iter().for_each(|part| _ = self.states.remove(part));
        Ok(due)
    }

    /// The parts that are neither done nor abandoned.
    pub fn unfinished_parts(&self, snapshot: &Snapshot) -> Vec<Part> {
        let parts = snapshot.parts.iter().filter(|(part, status)| !status.is_done() && !self.abandoned.contains(part));
        parts.map(|(part, _)| *part).collect()
    }

    pub fn show_progress(&self, snapshot: &Snapshot) {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        snapshot.parts.values().for_each(|status| *counts.entry(status.label()).or_default() += 1);
        let counts: Vec<String> = counts.iter().map(|(label, count)| format!("{count} {label}")).collect();
        self.observer.on_event(Event::Stage(&format!("jobs: {}", counts.join(", "))));
        let total: f64 = snapshot.parts.values().map(|status| status.report.share).sum();
        self.observer.on_event(Event::Progress { share: total / snapshot.parts.len() as f64, left: None });
    }

    /// Returns early if the folder shows that the run was cancelled, or that all of `unfinished` are now done.
    pub fn wait_for_next_poll(&self, unfinished: &[Part]) -> Result<()> {
        let interval = (self.started.elapsed() / 10).clamp(POLL_INTERVAL.0, POLL_INTERVAL.1);
        let until = Instant::now() + interval;
        while Instant::now() < until && !self.folder.is_cancelled() {
            signals::sleep(FOLDER_INTERVAL.max(interval / 20))?;
            if unfinished.iter().all(|part| self.folder.is_part_done(*part)) {
                break;
            }
        }
        Ok(())
    }

    /// Notes a part's current state, and returns how long it has been in it.
    fn time_in(&mut self, part: Part, state: PartState) -> Duration {
        let unchanged = self.states.get(&part).filter(|(known, _)| *known == state);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| *since);
        self.states.insert(part, (state, since));
        since.elapsed()
    }

    /// Passes on a part's failed points and warnings, and warns of a job that is stuck. An error in it aborts the run.
    fn relay_problems(&mut self, status: &PartStatus) -> Result<()> {
        status.report.failures.iter().chain(&status.report.warnings).for_each(|text| self.warn(text.clone()));
        if let Some((cause, message)) = &status.report.error {
            return self.abort(Error::new(*cause, format!("on {}: {message}", status.report.node)));
        }
        if let Some(reason) = status.reason().filter(|reason| STUCK_REASONS.iter().any(|stuck| reason.contains(stuck)))
        {
            self.warn(format!(
                "Slurm won't start a job as things are: {reason}; `runner cancel`, mend [slurm], and resume"
            ));
        }
        Ok(())
    }

    /// Aborts the run if a job's script ran but never got as far as runner, since another try would fail the same way.
    fn check_that_runner_started(&self, status: &PartStatus) -> Result<()> {
        let Some((name, task)) = &status.submission else { return Ok(()) };
        if status.report.submission == *name || !(status.job_is("FAILED") || status.job_is("COMPLETED")) {
            return Ok(());
        }
        let (output, run) = (self.folder.output_path(name, *task), self.folder.run().display());
        let Ok(bytes) = std::fs::read(&output) else {
            let error = Error::machine(format!("the compute nodes can't see {run}: a job ended without a trace there"));
            return self.abort(
                error.help("put the results on a shared file system, with `--out` or `results` in runner.toml"),
            );
        };
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        let tail = lines[lines.len().saturating_sub(5)..].join("\n");
        self.abort(Error::machine(format!("a job ended before runner could start in it:\n{tail}")).help(format!(
            "check `slurm.setup`, and that the nodes can see runner and the experiment; the output is in {}",
            output.display()
        )))
    }

    fn check_queue_outage(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Some(reason) = &snapshot.queue_error else {
            self.outage_start = None;
            return Ok(());
        };
        if self.outage_start.get_or_insert_with(Instant::now).elapsed() > MAX_QUEUE_OUTAGE {
            let error = Error::machine(format!("squeue keeps failing: {reason}"));
            return Err(error.help("the jobs are left alone; go on with `--resume`"));
        }
        self.warn(format!("squeue failed, so nothing is submitted until it answers: {reason}"));
        Ok(())
    }

    fn abort<T>(&self, error: Error) -> Result<T> {
        cancel(&self.folder).and(Err(error))
    }

    /// Gives each distinct warning once.
    fn warn(&mut self, text: String) {
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(text.clone()) {
            self.observer.on_event(Event::Warning(&text));
        }
    }
}

/// Cancels a run's jobs. What they have measured is kept.
pub fn cancel(folder: &SlurmFolder) -> Result<()> {
    client::require()?;
    // The mark comes first, so that a runner that is following the jobs doesn't submit them again.
    folder.mark_cancelled()?;
    folder.submission_log()?.submissions.iter().rev().try_for_each(|submission| client::cancel(&submission.name))
}

/// Waits until the jobs of a cancelled run have ended, and meanwhile keeps cancelling any that haven't.
pub fn wait_until_cancelled(folder: &SlurmFolder, log: &mut SubmissionLog, parts: &[Part]) -> Result<()> {
    for _ in 0..60 {
        if !Snapshot::take(folder, log, parts.iter().copied())?.has_any(&[PartState::Alive, PartState::Unknown]) {
            return Ok(());
        }
        cancel(folder)?;
        signals::sleep(Duration::from_secs(2))?;
    }
    let error = Error::machine("the jobs that were cancelled don't seem to end");
    Err(error.help("resume once `runner status` shows that they have"))
}
