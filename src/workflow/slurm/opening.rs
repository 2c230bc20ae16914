//! Starts a run on Slurm, or takes one up in whatever state it was left.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::client;
use super::folder::SlurmFolder;
use super::job_spec::JobSpec;
use super::ledger::Ledger;
use super::standing::{Phase, Survey};
use super::sweep::{Sweep, cancel, plan};
use super::tasks::Tasks;
use crate::backend::Registry;
use crate::config::experiment::Layers;
use crate::engine::{Event, Observer};
use crate::host::signals;
use crate::model::{Error, Key, Record, Result};
use crate::results::journal::{self, Part};

impl<'a> Sweep<'a> {
    /// `existing` is the run's folder if that is known. `folder` is asked only once the experiment is known to be in order.
    pub fn begin(
        layers: Layers,
        mut order: JobSpec,
        (existing, folder): (Option<&Path>, impl FnOnce() -> Result<PathBuf>),
        resume: bool,
        registry: &'a Registry,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        client::require()?;
        signals::catch()?;
        let known = existing.map(|run| SlurmFolder::of(run).facts()).transpose()?.flatten();
        let facts = known.clone().map_or_else(|| client::guess_facts(&layers), Ok)?;
        let (mut subject, tasks) = plan(layers, &order, facts, &Ledger::default(), registry)?;
        // A file with no hash may be an output, and its coming to exist is no change.
        let sources = subject.files.take_new().into_iter().filter(|file| file.hash.is_some());
        order.sources = Key::of(&sources.collect::<Vec<_>>());

        let folder = folder()?;
        let desk = SlurmFolder::of(&folder);
        let refuse = |what: &str, help: &str| Err(Error::input(format!("{} {what}", folder.display())).help(help));
        if desk.run.to_string_lossy().contains('\\') {
            return refuse("has a backslash in its path, which Slurm drops", "choose another `--out`");
        }
        if !desk.exists() && !journal::files_in(&folder).is_empty() {
            return refuse("already holds a run that wasn't made on Slurm", "choose another `--out`");
        }
        let Some(claim) = desk.claim(Part::Whole)? else {
            return refuse("is being followed by another runner", "`runner status` shows how far it is");
        };
        let (earlier, mut ledger) = (desk.order()?, desk.ledger()?);
        if !resume && (ledger.has_begun || !ledger.submissions.is_empty()) {
            return refuse("already holds a run", "continue it with `--resume`, or choose another `--out`");
        }
        let has_changed = earlier.as_ref().is_some_and(|earlier| earlier.key() != order.key());
        let parts: Vec<Part> = ledger.by_part().into_keys().collect();
        if desk.is_cancelled() {
            see_off(&desk, &mut ledger, &parts)?;
        } else if Survey::take(&desk, &mut ledger, parts.into_iter())?.is_live() {
            if has_changed || order.retry_failed {
                observer.notice(Event::Warning("jobs are still under way, so they go on as they were submitted; resume again when they are done, or `runner cancel` them first"));
            }
            return Self::as_submitted(desk, Some(claim), registry, observer);
        }
        order.follows_another =
            ledger.has_begun && (has_changed || earlier.is_some_and(|earlier| earlier.follows_another));
        renew(&desk, &mut ledger, &order, has_changed)?;
        let options = order.options(&subject)?;
        let tasks = if ledger.dealt.is_empty() { tasks } else { Tasks::new(&mut subject, &options, &ledger.dealt)? };
        let knows_the_nodes = known.is_some() && !has_changed;
        let sweep =
            Self { desk, ledger, tasks, observer, order, subject, knows_the_nodes, registry, _claim: Some(claim) };
        sweep.arrange_journals().map(|()| sweep)
    }
}

/// Forgets the earlier jobs, none of which is alive, and keeps only what is done and still holds.
fn renew(desk: &SlurmFolder, ledger: &mut Ledger, order: &JobSpec, has_changed: bool) -> Result<()> {
    ledger.submissions.clear();
    if has_changed {
        // The jobs may now be for other nodes.
        ledger.dealt.clear();
        desk.forget_facts();
    }
    let missing = journal::missing_shards(&journal::files_in(&desk.run)).into_iter().map(Part::Shard);
    for part in Part::all_in(&desk.run).into_iter().chain(missing).filter(|part| *part != Part::Whole) {
        // A part that is no longer wanted has an intact journal, and has never started.
        let report = desk.report(part)?;
        let has_stopped = !report.is_done && !report.node.is_empty();
        if has_changed || order.retry_failed || has_stopped || !is_intact(&part.journal(&desk.run)) {
            [part, Part::Finals].into_iter().for_each(|part| desk.drop_report(part));
        }
    }
    desk.set_ledger(ledger)?;
    desk.set_order(order)?;
    desk.set_cancelled(false)
}

/// Whether a journal bears out a report that says it is done.
fn is_intact(journal: &Path) -> bool {
    let mut is_finished = false;
    let damage = journal::read(journal, |record| is_finished = matches!(record, Record::Finish(_)));
    damage.is_ok_and(|damage| damage.is_none()) && is_finished
}

/// Makes sure that a cancelled run's jobs are gone, before they are forgotten.
fn see_off(desk: &SlurmFolder, ledger: &mut Ledger, parts: &[Part]) -> Result<()> {
    for _ in 0..60 {
        let survey = Survey::take(desk, ledger, parts.iter().copied())?;
        if survey.standings.values().all(|standing| !matches!(standing.phase, Phase::Alive | Phase::Unknown)) {
            return Ok(());
        }
        cancel(desk)?;
        signals::pause(Duration::from_secs(2))?;
    }
    Err(Error::machine("the jobs that were cancelled don't seem to end")
        .help("resume once `runner status` shows that they have"))
}
