//! A run on Slurm as a login node sees it: submitting jobs, and giving parts up.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;

use super::client::{self, Submitted};
use super::folder::SlurmFolder;
use super::job_spec::JobSpec;
use super::ledger::{Ledger, Submission};
use super::script::Script;
use super::standing::{Phase, Standing, Survey};
use super::tasks::Tasks;
use crate::backend::Registry;
use crate::config::experiment::Layers;
use crate::engine::{Event, LoadedExperiment, Observer, Stub};
use crate::host::{disk, signals};
use crate::model::{Bindings, Error, Result};
use crate::results::journal::{self, Part};

pub struct Sweep<'a> {
    pub(super) desk: SlurmFolder,
    pub(super) ledger: Ledger,
    pub(super) tasks: Tasks,
    pub(super) observer: &'a dyn Observer,
    pub(super) order: JobSpec,
    pub(super) subject: LoadedExperiment,
    /// Whether the tasks rest on a compute node's facts.
    pub(super) knows_the_nodes: bool,
    pub(super) registry: &'a Registry,
    pub(super) _claim: Option<File>,
}

pub(super) fn plan(
    layers: Layers,
    order: &JobSpec,
    facts: Bindings,
    ledger: &Ledger,
    registry: &Registry,
) -> Result<(LoadedExperiment, Tasks)> {
    let mut subject = LoadedExperiment::of(layers.assuming(facts), registry)?;
    let options = order.options(&subject)?;
    Tasks::new(&mut subject, &options, &ledger.dealt).map(|tasks| (subject, tasks))
}

impl<'a> Sweep<'a> {
    pub(super) fn as_submitted(
        desk: SlurmFolder,
        claim: Option<File>,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let order =
            desk.order()?.ok_or_else(|| Error::input(format!("{} holds no run on Slurm", desk.run.display())))?;
        let (layers, ledger, known) = (order.layers(registry)?, desk.ledger()?, desk.facts()?);
        let guess = || client::guess_facts(&layers);
        let (subject, tasks) = plan(layers.clone(), &order, known.clone().map_or_else(guess, Ok)?, &ledger, registry)?;
        Ok(Self {
            desk,
            ledger,
            tasks,
            observer,
            order,
            subject,
            knows_the_nodes: known.is_some(),
            registry,
            _claim: claim,
        })
    }

    /// Submits the jobs that only a compute node's facts have shown to be needed, unless a waiting runner does.
    pub(super) fn complete(desk: &SlurmFolder, registry: &'a Registry, observer: &'a dyn Observer) -> Result<()> {
        let mut sweep = Self::as_submitted(desk.clone(), None, registry, observer)?;
        let unsubmitted = |sweep: &Self| -> Result<Vec<Part>> {
            let is_open = |part: &Part| !desk.report(*part).is_ok_and(|report| report.is_done);
            let ledger = desk.ledger()?;
            let submitted = ledger.by_part();
            Ok(sweep.tasks.parts().filter(|part| !submitted.contains_key(part)).filter(is_open).collect())
        };
        while !unsubmitted(&sweep)?.is_empty() {
            let Some(claim) = desk.claim(Part::Whole)? else {
                signals::pause(Duration::from_secs(1))?;
                continue;
            };
            sweep = Self::as_submitted(desk.clone(), Some(claim), registry, observer)?;
            sweep.arrange_journals()?;
            let mut parts = unsubmitted(&sweep)?;
            // Finals that are queued already wouldn't wait for the new jobs.
            parts
                .extend((sweep.tasks.contains(Part::Finals) && !parts.contains(&Part::Finals)).then_some(Part::Finals));
            let earlier = sweep.ledger.submissions.iter().filter_map(|submission| submission.id).collect();
            return sweep.submit(&parts, earlier);
        }
        Ok(())
    }

    /// Where each part stands. If nobody is following the run, the points of jobs that are gone are marked as lost.
    pub fn status(
        desk: SlurmFolder,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<IndexMap<Part, Standing>> {
        client::require()?;
        let mut ledger = desk.ledger()?;
        let done =
            Part::all_in(&desk.run).into_iter().filter(|part| desk.report(*part).is_ok_and(|report| report.is_done));
        let parts: BTreeSet<Part> = ledger.by_part().into_keys().chain(done).collect();
        let survey = Survey::take(&desk, &mut ledger, parts.into_iter())?;
        survey.silence.iter().for_each(|why| observer.notice(Event::Warning(&format!("squeue failed: {why}"))));
        let mut gone = survey.standings.iter().filter(|(_, standing)| standing.phase == Phase::Ended).peekable();
        if gone.peek().is_some()
            && !desk.is_cancelled()
            && let Ok(Some(claim)) = desk.claim(Part::Whole)
        {
            let sweep = Self::as_submitted(desk, Some(claim), registry, observer)?;
            gone.filter(|(part, _)| sweep.tasks.contains(**part))
                .try_for_each(|(part, standing)| sweep.give_up(*part, standing))?;
        }
        Ok(survey.standings)
    }

    /// Plans again once a job has told what its node is like.
    pub(super) fn learn_the_nodes(&mut self) -> Result<()> {
        let Some(facts) = self.desk.facts()?.filter(|_| !self.knows_the_nodes) else { return Ok(()) };
        (self.subject, self.tasks) =
            plan(self.order.layers(self.registry)?, &self.order, facts, &self.ledger, self.registry)?;
        self.knows_the_nodes = true;
        self.arrange_journals()
    }

    /// Gives every task a journal, and closes those of parts that are no longer wanted.
    pub(super) fn arrange_journals(&self) -> Result<()> {
        self.tasks.parts().try_for_each(|part| journal::expect(part, &self.desk.run))?;
        let others =
            Part::all_in(&self.desk.run).into_iter().chain([Part::Whole]).filter(|part| !self.tasks.contains(*part));
        others.rev().try_for_each(|part| Stub::open(&self.subject, &self.desk.run, part)?.map_or(Ok(()), Stub::retire))
    }

    /// Submits parts as arrays. The finals wait for the jobs in `alive`, and for those that are submitted here.
    pub(super) fn submit(&mut self, parts: &[Part], mut alive: Vec<u64>) -> Result<()> {
        let (limit, before) = (client::array_limit()?, self.ledger.submissions.len());
        for parts in Tasks::arrays(parts, limit) {
            // They can't be made to wait for a job whose id isn't known yet.
            if parts == [Part::Finals]
                && self.ledger.submissions[before..].iter().any(|submission| submission.id.is_none())
            {
                continue;
            }
            let (name, shape) = (format!("runner-{:012x}", rand::random::<u64>() >> 16), self.tasks.shape(parts[0]));
            let tasks = (limit > 0).then_some(parts.len());
            let script = Script {
                name: &name,
                shape,
                tasks,
                experiment: self.subject.experiment.document.folder(),
                run: &self.desk.run,
            };
            let path = self.desk.path(&format!("{name}.sh"));
            disk::write(&path, script.text().as_bytes())?;
            let mut submission = Submission { name, parts: parts.into(), tries: shape.tries(), id: None };
            self.ledger.submissions.push(submission.clone());
            self.ledger.dealt.extend(parts.first().filter(|part| !self.ledger.dealt.contains(part)));
            self.desk.set_ledger(&self.ledger)?;
            let answer =
                client::submit(&path, shape, tasks.is_some(), if parts == [Part::Finals] { &alive } else { &[] })?;
            self.ledger.submissions.pop();
            match answer {
                Submitted::As(id) => {
                    let what = if parts == [Part::Finals] {
                        "the finals".into()
                    } else {
                        format!("an array of {}", parts.len())
                    };
                    self.observer.notice(Event::Note(&format!("Submitted job {id}, {what}")));
                    (submission.id, self.ledger.has_begun) = (Some(id), true);
                    alive.push(id);
                }
                Submitted::Unanswered(words) => self.observer.notice(Event::Warning(&format!(
                    "sbatch gave no answer, so the job is looked for by its name: {words}"
                ))),
                Submitted::Rejected(words) => {
                    self.ledger
                        .submissions
                        .drain(before..)
                        .try_for_each(|submission| client::cancel(&submission.name))?;
                    self.desk.set_ledger(&self.ledger)?;
                    if !self.ledger.has_begun && self.ledger.submissions.is_empty() {
                        self.desk.withdraw();
                    }
                    return Err(Error::machine(format!("Slurm refused the job: {words}"))
                        .help(format!("its script is {}", path.display())));
                }
            }
            self.ledger.submissions.push(submission);
            self.desk.set_ledger(&self.ledger)?;
        }
        Ok(())
    }

    pub(super) fn give_up(&self, part: Part, standing: &Standing) -> Result<()> {
        let output =
            standing.submission.as_ref().map(|(name, task)| self.desk.output(name, *task)).filter(|path| path.exists());
        let output =
            output.map(|path| format!("; see {}", disk::relative(&path, &self.desk.run).display())).unwrap_or_default();
        let reason = format!("its Slurm job ended before the point was done: {}{output}", standing.state());
        Stub::open(&self.subject, &self.desk.run, part)?
            .map_or(Ok(()), |stub| stub.lose(self.tasks.points(part), &reason))
    }

    pub fn folder(&self) -> &Path {
        &self.desk.run
    }
}

/// Ends a run's jobs. What they measured is kept.
pub fn cancel(desk: &SlurmFolder) -> Result<()> {
    client::require()?;
    // First, so that a runner which is following the jobs doesn't submit them again.
    desk.set_cancelled(true)?;
    desk.ledger()?.submissions.iter().rev().try_for_each(|submission| client::cancel(&submission.name))
}
