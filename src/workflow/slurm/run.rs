//! A run on Slurm as a login node sees it: starting or resuming it, submitting its jobs, and following them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;

use super::client::{self, SubmitResult};
use super::folder::SlurmFolder;
use super::job_plan::JobPlan;
use super::job_spec::JobSpec;
use super::monitor::{Monitor, cancel, wait_until_cancelled};
use super::script::BatchScript;
use super::status::{PartState, PartStatus, Snapshot};
use super::submissions::{Submission, SubmissionLog};
use crate::backend::Registry;
use crate::config::experiment::Layers;
use crate::engine::{Event, LoadedExperiment, Observer, PlaceholderJournal};
use crate::host::lock::Lock;
use crate::host::{disk, signals};
use crate::model::{Bindings, Error, Key, Result};
use crate::results::journal::{self, History, Part};

/// The states in which a part may have a job that is running or will run.
const MAY_STILL_MEASURE: [PartState; 3] = [PartState::Alive, PartState::Unknown, PartState::Unconfirmed];

/// Submits and follows the jobs of one run.
///
/// The grid may depend on host facts, which a login node can only guess for the compute nodes. So the jobs are planned
/// from a guess at first, and again once the first job has recorded the facts of its node.
pub struct SlurmRun<'a> {
    folder: SlurmFolder,
    spec: JobSpec,
    log: SubmissionLog,
    loaded: LoadedExperiment,
    plan: JobPlan,
    /// Whether the plan was made from a compute node's facts, and not from a guess.
    has_node_facts: bool,
    registry: &'a Registry,
    observer: &'a dyn Observer,
    /// The folder's lock on submitting. It is `None` only while the plan is merely being looked at.
    _lock: Option<Lock>,
}

impl<'a> SlurmRun<'a> {
    /// Starts a run, or resumes one in whatever state it was left. Nothing is submitted until [`follow`](Self::follow).
    ///
    /// `existing` is the run's folder, if that is already known. `choose_folder` is called only once the experiment has
    /// been checked.
    pub fn begin(
        layers: Layers,
        mut spec: JobSpec,
        (existing, choose_folder): (Option<&Path>, impl FnOnce() -> Result<PathBuf>),
        resume: bool,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        client::require()?;
        signals::install_handlers()?;
        let facts = existing.map(|run| SlurmFolder::of(run).facts()).transpose()?.flatten();
        let had_node_facts = facts.is_some();
        let (mut loaded, mut plan) = plan_jobs(layers, &spec, facts, &[], registry)?;
        // A file without a hash may be an output, so its coming into existence must not count as a change.
        spec.sources = Key::of(&Vec::from_iter(loaded.files.take_new().into_iter().filter(|file| file.hash.is_some())));

        let path = choose_folder()?;
        let folder = SlurmFolder::of(&path);
        let refuse = |what: &str, help: &str| Err(Error::input(format!("{} {what}", path.display())).help(help));
        if folder.run().to_string_lossy().contains('\\') {
            return refuse("has a backslash in its path, which Slurm drops", "choose another `--out`");
        }
        if !folder.exists() && !journal::files_in(&path).is_empty() {
            return refuse("already holds a run that wasn't made on Slurm", "choose another `--out`");
        }
        let Some(lock) = folder.try_lock(Part::Whole)? else {
            return refuse("is being followed by another runner", "`runner status` shows how far it is");
        };
        let (earlier, mut log) = (folder.spec()?, folder.submission_log()?);
        if !resume && (log.has_begun || !log.submissions.is_empty()) {
            return refuse("already holds a run", "continue it with `--resume`, or choose another `--out`");
        }

        // A source may have been edited while a job was queued, and restored since.
        let has_changed = earlier.as_ref().is_some_and(|earlier| earlier.key() != spec.key())
            || (resume && loaded.changed_file(&History::read(&journal::files_in(&path))?).is_some());
        let submitted: Vec<Part> = log.by_part().into_keys().collect();
        if folder.is_cancelled() {
            wait_until_cancelled(&folder, &mut log, &submitted)?;
        } else if Snapshot::take(&folder, &mut log, submitted)?.has_any(&MAY_STILL_MEASURE) {
            if has_changed || spec.retry_failed {
                observer.on_event(Event::Warning(
                    "jobs are still under way, so they go on as they were submitted; resume again when they are done, \
                     or `runner cancel` them first",
                ));
            }
            return Self::as_submitted(folder, Some(lock), registry, observer);
        }
        spec.has_changed = log.has_begun && (has_changed || earlier.is_some_and(|earlier| earlier.has_changed));
        folder.reset(&mut log, &spec, has_changed)?;
        if !log.first_parts.is_empty() {
            let options = spec.options(&loaded)?;
            plan = JobPlan::new(&mut loaded, &options, &log.first_parts)?;
        }
        let has_node_facts = had_node_facts && !has_changed;
        let run = Self { folder, spec, log, loaded, plan, has_node_facts, registry, observer, _lock: Some(lock) };
        run.prepare_journals().map(|()| run)
    }

    /// Opens a run with the job spec that is in its folder, whatever the experiment's files say now.
    fn as_submitted(
        folder: SlurmFolder,
        lock: Option<Lock>,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let no_run = || Error::input(format!("{} holds no run on Slurm", folder.run().display()));
        let spec = folder.spec()?.ok_or_else(no_run)?;
        let (layers, log, facts) = (spec.layers(registry)?, folder.submission_log()?, folder.facts()?);
        let has_node_facts = facts.is_some();
        let (loaded, plan) = plan_jobs(layers, &spec, facts, &log.first_parts, registry)?;
        Ok(Self { folder, spec, log, loaded, plan, has_node_facts, registry, observer, _lock: lock })
    }

    /// Submits the jobs that only a compute node's facts have shown to be needed. The first job calls this, because no
    /// runner may be following the run. If one is, it holds the lock, and this waits until it has submitted them.
    pub(super) fn submit_after_replanning(
        folder: &SlurmFolder,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<()> {
        let unlocked = Self::as_submitted(folder.clone(), None, registry, observer)?;
        while !unlocked.unsubmitted_parts()?.is_empty() {
            if let Some(lock) = folder.try_lock(Part::Whole)? {
                let mut run = Self::as_submitted(folder.clone(), Some(lock), registry, observer)?;
                run.prepare_journals()?;
                let mut parts = run.unsubmitted_parts()?;
                // A job for the final stages that is already queued wouldn't wait for the new jobs, so it is replaced.
                parts.extend(Some(Part::Finals).filter(|part| run.plan.contains(*part) && !parts.contains(part)));
                let earlier = run.log.submissions.iter().filter_map(|submission| submission.id).collect();
                return run.submit(&parts, earlier);
            }
            signals::sleep(Duration::from_secs(1))?;
        }
        Ok(())
    }

    fn unsubmitted_parts(&self) -> Result<Vec<Part>> {
        let log = self.folder.submission_log()?;
        let submitted = log.by_part();
        Ok(self.plan.parts().filter(|part| !submitted.contains_key(part) && !self.folder.is_part_done(*part)).collect())
    }

    /// Returns the status of each part. If no runner is following the run, it also marks the unfinished points of jobs
    /// that have ended as lost.
    pub fn status(
        folder: SlurmFolder,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<IndexMap<Part, PartStatus>> {
        client::require()?;
        let mut log = folder.submission_log()?;
        let done = Part::all_in(folder.run()).into_iter().filter(|part| folder.is_part_done(*part));
        let parts: BTreeSet<Part> = log.by_part().into_keys().chain(done).collect();
        let Snapshot { parts, queue_error } = Snapshot::take(&folder, &mut log, parts)?;
        queue_error.iter().for_each(|error| observer.on_event(Event::Warning(&format!("squeue failed: {error}"))));
        let ended = || parts.iter().filter(|(_, status)| status.state == PartState::Ended);
        if ended().next().is_some()
            && !folder.is_cancelled()
            && let Ok(Some(lock)) = folder.try_lock(Part::Whole)
        {
            let run = Self::as_submitted(folder, Some(lock), registry, observer)?;
            ended()
                .filter(|(part, _)| run.plan.contains(**part))
                .try_for_each(|(part, status)| run.mark_lost(*part, status))?;
        }
        Ok(parts)
    }

    /// Submits the jobs that are missing. With `wait`, it returns once every part is done or has been given up.
    /// Otherwise it returns as soon as Slurm has confirmed a job for each.
    pub fn follow(&mut self, wait: bool) -> Result<()> {
        let mut monitor = Monitor::new(self.folder.clone(), self.observer);
        loop {
            if self.folder.is_cancelled() {
                cancel(&self.folder)?;
                return Err(Error::interrupted().with_context("the run was cancelled"));
            }
            self.replan_with_node_facts()?;
            let snapshot = Snapshot::take(&self.folder, &mut self.log, self.plan.parts())?;
            let due = monitor.parts_to_submit(&snapshot, &self.plan, |part, status| self.mark_lost(part, status))?;
            let unfinished = monitor.unfinished_parts(&snapshot);
            if unfinished.is_empty() {
                // The job that finished last may also have been the first to record its node's facts.
                self.replan_with_node_facts()?;
                if self.plan.parts().all(|part| snapshot.parts.contains_key(&part)) {
                    break;
                }
                continue;
            }
            if !due.is_empty() && !self.folder.is_cancelled() {
                let alive = snapshot.parts.values().filter(|status| status.state == PartState::Alive);
                let ids: HashSet<u64> = alive.filter_map(|status| Some(status.entry.as_ref()?.id)).collect();
                self.submit(&due, ids.into_iter().collect())?;
            }
            let latest = self.log.by_part();
            if !wait
                && unfinished.iter().all(|part| latest.get(part).is_some_and(|latest| latest.submission.id.is_some()))
            {
                break;
            }
            monitor.show_progress(&snapshot);
            monitor.wait_for_next_poll(&unfinished)?;
        }
        self.folder.set_submission_log(&self.log)
    }

    /// The run's folder.
    pub fn folder(&self) -> &Path {
        self.folder.run()
    }

    /// Plans the jobs again if a job has recorded its node's facts since they were planned.
    fn replan_with_node_facts(&mut self) -> Result<()> {
        let facts @ Some(_) = self.folder.facts()?.filter(|_| !self.has_node_facts) else { return Ok(()) };
        let layers = self.spec.layers(self.registry)?;
        (self.loaded, self.plan) = plan_jobs(layers, &self.spec, facts, &self.log.first_parts, self.registry)?;
        self.has_node_facts = true;
        self.prepare_journals()
    }

    /// Creates a journal for each planned part, and marks the journals of all other parts as empty.
    fn prepare_journals(&self) -> Result<()> {
        self.plan.parts().try_for_each(|part| journal::create_empty(part, self.folder()))?;
        let all = Part::all_in(self.folder()).into_iter().chain([Part::Whole]);
        for part in all.filter(|part| !self.plan.contains(*part)).rev() {
            PlaceholderJournal::open(&self.loaded, self.folder(), part)?
                .map_or(Ok(()), PlaceholderJournal::mark_empty)?;
        }
        Ok(())
    }

    /// Submits parts as job arrays. The job for the final stages waits for them, and for the jobs in `alive`.
    fn submit(&mut self, parts: &[Part], mut alive: Vec<u64>) -> Result<()> {
        let (array_limit, first_new) = (client::array_limit()?, self.log.submissions.len());
        for parts in JobPlan::arrays(parts, array_limit) {
            let is_finals = parts == [Part::Finals];
            // A job can't depend on one whose id is still unknown, so a later poll submits this one.
            if is_finals && self.log.submissions[first_new..].iter().any(|submission| submission.id.is_none()) {
                continue;
            }
            let (name, shape) = (format!("runner-{:012x}", rand::random::<u64>() >> 16), self.plan.shape(parts[0]));
            let (tasks, experiment) =
                ((array_limit > 0).then_some(parts.len()), self.loaded.experiment.document.folder());
            let script = BatchScript { name: &name, shape, tasks, experiment, run: self.folder() }.text();
            let (path, index) = (self.folder.path(&format!("{name}.sh")), self.log.submissions.len());
            disk::write(&path, script.as_bytes())?;
            self.log.add(Submission { name, parts: parts.into(), tries: shape.max_attempts(), id: None });
            self.folder.set_submission_log(&self.log)?;
            match client::submit(&path, shape, tasks.is_some(), if is_finals { &alive } else { &[] })? {
                SubmitResult::Accepted(id) => {
                    let what = if is_finals { "the finals".into() } else { format!("an array of {}", parts.len()) };
                    self.observer.on_event(Event::Note(&format!("Submitted job {id}, {what}")));
                    (self.log.submissions[index].id, self.log.has_begun) = (Some(id), true);
                    alive.push(id);
                }
                SubmitResult::Unconfirmed(message) => {
                    let warning = format!("sbatch gave no answer, so the job is looked for by its name: {message}");
                    self.observer.on_event(Event::Warning(&warning));
                }
                SubmitResult::Rejected(message) => {
                    // The jobs that this call has already submitted are cancelled too.
                    self.log.submissions.pop();
                    self.log
                        .submissions
                        .drain(first_new..)
                        .try_for_each(|submission| client::cancel(&submission.name))?;
                    self.folder.set_submission_log(&self.log)?;
                    if !self.log.has_begun && self.log.submissions.is_empty() {
                        self.folder.discard_run();
                    }
                    let error = Error::machine(format!("Slurm refused the job: {message}"));
                    return Err(error.help(format!("its script is {}", path.display())));
                }
            }
            self.folder.set_submission_log(&self.log)?;
        }
        Ok(())
    }

    /// Records the unfinished points of a part as lost, because its job has ended.
    fn mark_lost(&self, part: Part, status: &PartStatus) -> Result<()> {
        let mut reason = format!("its Slurm job ended before the point was done: {}", status.label());
        let output = status.submission.as_ref().map(|(name, task)| self.folder.output_path(name, *task));
        if let Some(output) = output.filter(|path| path.exists()) {
            reason += &format!("; see {}", disk::relative(&output, self.folder()).display());
        }
        let journal = PlaceholderJournal::open(&self.loaded, self.folder(), part)?;
        journal.map_or(Ok(()), |journal| journal.mark_lost(self.plan.points(part), &reason))
    }
}

/// Loads the experiment as a compute node would see it, and plans its jobs. Without a node's `facts`, they are guessed.
fn plan_jobs(
    layers: Layers,
    spec: &JobSpec,
    facts: Option<Bindings>,
    submitted: &[Part],
    registry: &Registry,
) -> Result<(LoadedExperiment, JobPlan)> {
    let facts = facts.map_or_else(|| client::guess_facts(&layers), Ok)?;
    let mut loaded = LoadedExperiment::of(layers.with_assumed_facts(facts), registry)?;
    let options = spec.options(&loaded)?;
    JobPlan::new(&mut loaded, &options, submitted).map(|plan| (loaded, plan))
}
