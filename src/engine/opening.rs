//! The start and the end of a sitting in the journal.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::assess::Assessor;
use super::bench::Bench;
use super::event::{Event, Observer};
use super::sitting::Options;
use super::subject::{Planned, Subject};
use crate::error::{Error, Result};
use crate::host::{disk, git, machine, signals};
use crate::journal::{self, History, Journal};
use crate::model::{Finish, Record, Start};

impl<'a> Bench<'a> {
    pub fn open(
        subject: &'a mut Subject,
        options: &Options,
        folder: &Path,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        signals::catch()?;
        disk::create_folder(folder)?;
        let folder = folder.canonicalize().map_err(|error| Error::unwritable(folder, error))?;
        let path = folder.join(journal::FILE_NAME);
        let mut journal = Journal::lock(&path)?;
        if !journal.is_empty() && !options.resume {
            return Err(Error::input(format!("{} already holds a run", folder.display()))
                .help("continue it with `--resume`, or choose another `--out`"));
        }
        let history = History::read(&[path])?;
        history.damage.iter().for_each(|damage| observer.notice(Event::Warning(damage)));
        journal.begin()?;
        // TOML holds 63 bits, and many readers of JSON fewer, so a chosen seed is kept short.
        let seed = subject
            .experiment
            .search
            .seed
            .or(history.start.as_ref().map(|start| start.seed))
            .unwrap_or_else(|| rand::random::<u32>().into());
        Ok(Self {
            old: None,
            assessor: Assessor::new(&subject.experiment),
            subject,
            journal,
            history,
            observer,
            folder,
            seed,
            fail_fast: options.fail_fast,
            retry_failed: options.retry_failed,
            forecast: Default::default(),
            baselines: HashMap::new(),
            warned: HashSet::new(),
            declared: HashSet::new(),
        })
    }

    pub fn begin<'p>(&mut self, points: impl IntoIterator<Item = &'p Arc<Planned>>) -> Result<()> {
        let experiment = &self.subject.experiment;
        let start = Start {
            sitting: self.history.sittings + 1,
            runner: env!("CARGO_PKG_VERSION").into(),
            time: now(),
            file: disk::relative(&experiment.document.path, &self.folder).to_string_lossy().into(),
            profiles: experiment.document.request.profiles.clone(),
            sets: experiment.document.request.sets.clone(),
            against: self.old.as_ref().and_then(|old| old.revision.clone()),
            experiment: experiment.document.to_json(),
            layout: experiment.layout.clone(),
            seed: self.seed,
            git: git::state(experiment.document.folder())?,
            machine: machine().clone(),
            tools: self.subject.tools.clone(),
        };
        self.declare(points, Some(start))?;
        self.journal.sync()
    }

    /// Closes the sitting, if all was `measured`.
    pub fn finish(&mut self, measured: Result<()>) -> Result<()> {
        self.pass_on_warnings();
        measured?;
        self.journal.append(&Record::Finish(Finish { time: now() }))?;
        self.journal.sync()
    }
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
