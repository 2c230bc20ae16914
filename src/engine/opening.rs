//! The start and the end of a sitting in the journal.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::assess::Assessor;
use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::Options;
use super::sampler::Sampler;
use crate::host::{disk, git, lock, machine, signals};
use crate::model::{Error, Finish, Record, Result, Share, Start};
use crate::results::journal::{self, History, Journal, Part};

impl<'a> Sampler<'a> {
    pub fn open(
        subject: &'a mut LoadedExperiment,
        options: &Options,
        folder: &Path,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        signals::catch()?;
        disk::create_folder(folder)?;
        let folder = folder.canonicalize().map_err(|error| Error::unwritable(folder, error))?;
        // Runners that start together and split the run differently must see each other's journals.
        let turn = lock::wait_for(&folder);
        options.check_folder(&folder)?;
        let path = options.part.journal(&folder);
        let mut journal = Journal::lock(&path)?;
        drop(turn);
        if !journal.is_empty() && !options.resume {
            return Err(Error::input(format!("{} already holds a run", folder.display()))
                .help("continue it with `--resume`, or choose another `--out`"));
        }
        let others: Vec<_> = journal::files_in(&folder).into_iter().filter(|other| *other != path).collect();
        let history = History::read(if options.reads_other_parts { &others } else { &[] })?.continued_in(&path)?;
        history.damage.iter().for_each(|damage| observer.notice(Event::Warning(damage)));
        journal.begin()?;
        // TOML holds 63 bits, and many readers of JSON fewer, so a chosen seed is kept short.
        let seed = subject
            .experiment
            .search
            .seed
            .or(history.start.as_ref().map(|start| start.seed))
            .or_else(|| others.iter().rev().find_map(|other| journal::first_start(other)).map(|start| start.seed))
            .unwrap_or_else(|| rand::random::<u32>().into());
        Ok(Self {
            old: None,
            threshold: None,
            assessor: Assessor::new(&subject.experiment),
            subject,
            journal,
            history,
            observer,
            scratch: folder.join(if options.part == Part::Whole {
                "scratch".into()
            } else {
                format!("scratch/{}", options.part)
            }),
            folder,
            seed,
            fail_fast: options.fail_fast,
            retry_failed: options.retry_failed,
            shares_signals: options.shares_signals,
            forecast: Default::default(),
            baselines: HashMap::new(),
            warned: HashSet::new(),
            declared: HashSet::new(),
        })
    }

    pub fn begin<'p>(
        &mut self,
        points: impl IntoIterator<Item = &'p Arc<PlannedPoint>>,
        share: Option<Share>,
    ) -> Result<()> {
        let start = Start {
            against: self.old.as_ref().and_then(|old| old.revision.clone()),
            git: git::state(self.subject.experiment.document.folder())?,
            share,
            threshold: self.threshold,
            ..start(self.subject, &self.folder, self.history.sittings + 1, self.seed)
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

pub fn start(subject: &LoadedExperiment, folder: &Path, sitting: u32, seed: u64) -> Start {
    let document = &subject.experiment.document;
    let frozen = document.freeze();
    Start {
        sitting,
        runner: env!("CARGO_PKG_VERSION").into(),
        time: now(),
        file: disk::relative(&document.path, folder).to_string_lossy().into(),
        profiles: document.request.profiles.clone(),
        sets: document.request.sets.clone(),
        against: None,
        threshold: None,
        experiment: frozen.tree,
        folders: frozen.folders,
        share: None,
        placeholder: false,
        layout: subject.experiment.layout.clone(),
        seed,
        git: None,
        machine: machine().clone(),
        tools: subject.tools.clone(),
    }
}

pub fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
