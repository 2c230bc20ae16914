//! Opens a run's journal, and records one invocation in it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::scratch;
use crate::config::experiment::{Experiment, Site};
use crate::host::probe::Prober;
use crate::host::{disk, git, lock, machine, signals, temporary};
use crate::model::{
    Error, InvocationFinish, InvocationStart, Key, Phase, PointRecord, Record, Result, SEARCH_VERSION, SearchLimit,
};
use crate::results::journal::{self, DeclaredPoint, History, Journal, Part};
use crate::results::locate;

/// Owns the locked journal of one part of a run, and the history that was read when it was opened.
pub struct Recorder {
    journal: Journal,
    history: History,
    folder: PathBuf,
    part: Part,
    seed: u64,
    /// The points that this invocation has recorded as its own.
    declared: HashSet<Key>,
    prober: Option<Prober>,
    /// What the finish record will say.
    finish: InvocationFinish,
}

impl Recorder {
    /// Locks and reads the journal of `options.part`. From here on, a signal asks for a clean stop.
    pub fn open(experiment: &Experiment, options: &RunOptions, folder: &Path, observer: &dyn Observer) -> Result<Self> {
        signals::install_handlers()?;
        disk::create_folder(folder)?;
        let folder = folder.canonicalize().map_err(|error| Error::unwritable(folder, error))?;
        // Two runners that start together and split the run differently must see each other's journals, so the folder
        // is locked from the check until the journal exists.
        let folder_lock = lock::lock_folder(&folder)?;
        check_same_split(options.part, &folder)?;
        let path = options.part.journal(&folder);
        let mut journal = Journal::lock(&path)?;
        drop(folder_lock);
        if !journal.is_empty() && !options.resume {
            return Err(already_holds(&folder, "a run", "--resume"));
        }
        let others: Vec<_> = journal::files_in(&folder).into_iter().filter(|other| *other != path).collect();
        let mut history = History::read(if options.reads_other_parts { &others } else { &[] })?.continued_in(&path)?;
        history.reopen_races_lost_under_other_goals(experiment.layout.goal_key());
        history.damage.iter().for_each(|damage| observer.on_event(Event::Warning(damage)));
        sweep(&experiment.document.site, &folder, options.part);
        journal.begin()?;
        let given_seed = experiment.search.seed.or(history.start.as_ref().map(|start| start.seed));
        let seed_of_others = || others.iter().rev().find_map(|other| Some(journal::first_start(other)?.seed));
        let seed = given_seed.or_else(seed_of_others).unwrap_or_else(random_seed);
        Ok(Self {
            journal,
            history,
            folder,
            part: options.part,
            seed,
            declared: HashSet::new(),
            prober: Some(Prober::default()),
            finish: InvocationFinish::default(),
        })
    }

    /// For one of many runs that are measured together, whose probes would add up to a large share of the time.
    pub fn without_probes(mut self) -> Self {
        self.prober = None;
        self
    }

    /// What earlier invocations recorded. The records of this invocation are not added to it.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Moves the points of the previous invocation out of the history.
    pub fn take_earlier_points(&mut self) -> Vec<DeclaredPoint> {
        std::mem::take(&mut self.history.points)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder in which the backend builds.
    pub fn scratch(&self) -> PathBuf {
        scratch::scratch_folder(&self.folder, self.part)
    }

    /// The seed of all shuffles and searches. It is kept across invocations unless the experiment sets another.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The start record of this invocation, for the caller to complete and pass to [`begin`](Self::begin).
    pub fn start_record(&self, loaded: &LoadedExperiment) -> Result<InvocationStart> {
        let git = git::state(loaded.experiment.document.folder())?;
        Ok(InvocationStart { git, ..start_record(loaded, &self.folder, self.history.invocations + 1, self.seed) })
    }

    /// Records the planned points and then `start`, which puts them in force.
    pub fn begin<'p>(
        &mut self,
        loaded: &mut LoadedExperiment,
        points: impl IntoIterator<Item = &'p Arc<PlannedPoint>>,
        start: InvocationStart,
    ) -> Result<()> {
        self.declare(points)?;
        self.record([Record::Start(Box::new(start))].into_iter().chain(loaded.files.take_record()))?;
        self.journal.sync()
    }

    /// Records that points belong to this invocation, unless it has already done so.
    pub fn declare<'p>(&mut self, points: impl IntoIterator<Item = &'p Arc<PlannedPoint>>) -> Result<()> {
        let invocation = self.history.invocations + 1;
        self.journal.append_all(points.into_iter().filter(|planned| self.declared.insert(planned.key)).map(|planned| {
            let PlannedPoint { ref case, key, baseline, side, position, .. } = **planned;
            Record::Point(PointRecord { invocation, key, values: case.bindings(), baseline, side, position })
        }))
    }

    /// A hash of the points that this invocation has declared so far, whatever their order.
    pub fn points_hash(&self) -> Key {
        Key::of(&self.declared.iter().collect::<BTreeSet<_>>())
    }

    /// Notes, for the finish record, that `search.total_time` has ended the search.
    pub fn note_out_of_time(&mut self) {
        self.finish.out_of_time = true;
    }

    /// Notes, for the finish record, that a limit has ended a problem's grid before its last point.
    pub fn note_cut_grid(&mut self, limit: SearchLimit) {
        self.finish.grid_cut_by = Some(limit);
    }

    /// Reserves disk space for the next sample, so that a full disk stops the run before the sample is taken.
    pub fn reserve_space(&mut self) -> Result<()> {
        self.journal.reserve_space()
    }

    /// Appends records. A sample gets a probe of the machine's speed if one is due. A warm-up never does, because it
    /// isn't published, and because the probe would undo it.
    pub fn record(&mut self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        self.journal.append_all(records.into_iter().map(|mut record| {
            if let Record::Sample(sample) = &mut record
                && matches!(sample.phase, Phase::Explore | Phase::Final)
                && !sample.replaced
            {
                sample.probe = self.prober.as_mut().and_then(Prober::probe_if_due);
            }
            record
        }))
    }

    /// Records that the invocation has measured all that it planned.
    pub fn finish(mut self) -> Result<()> {
        record_finish(&mut self.journal, self.finish.clone())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // If the journal has been replaced, the folder may be another runner's by now.
        if self.journal.is_at(&self.part.journal(&self.folder)) {
            scratch::remove_unfinished(&self.folder, self.part);
        }
    }
}

/// Removes what killed runners have left in the usual places, and in this part of the run.
fn sweep(site: &Site, run: &Path, part: Part) {
    let folders = [std::env::temp_dir(), site.results.clone(), site.cache.join("checkouts"), run.join("slurm")];
    folders.iter().for_each(|folder| temporary::sweep(folder));
    scratch::remove_unfinished(run, part);
    scratch::sweep_runs(&locate::runs_folder(&site.results));
}

/// Refuses a folder whose run is split into parts in a way that `part` doesn't fit.
fn check_same_split(part: Part, folder: &Path) -> Result<()> {
    let conflicts = |other: &Part| match (part, *other) {
        (Part::Whole, other) => other != Part::Whole,
        (Part::Shard(own), Part::Whole) => own.shape.is_none(),
        (Part::Shard(own), Part::Shard(other)) => {
            own.shape.is_none() && (other.shape, other.count) != (None, own.count)
        }
        _ => false,
    };
    let Some(other) = Part::all_in(folder).into_iter().find(conflicts) else { return Ok(()) };
    Err(match other.shard().filter(|shard| shard.shape.is_none()).map(|shard| shard.count) {
        Some(count) => {
            already_holds(folder, &format!("a run in {count} shards"), &format!("--shard I/{count} --resume"))
        }
        None => already_holds(folder, "a run", "--resume"),
    })
}

fn already_holds(folder: &Path, run: &str, flags: &str) -> Error {
    Error::input(format!("{} already holds {run}", folder.display()))
        .help(format!("continue it with `{flags}`, or choose another `--out`"))
}

/// A seed of only 32 bits, because a TOML integer holds 63 and many JSON readers keep fewer.
pub fn random_seed() -> u64 {
    rand::random::<u32>().into()
}

/// A start record with the fields that every kind of invocation has.
pub fn start_record(loaded: &LoadedExperiment, folder: &Path, invocation: u32, seed: u64) -> InvocationStart {
    let document = &loaded.experiment.document;
    let frozen = document.snapshot();
    InvocationStart {
        invocation,
        runner_version: env!("CARGO_PKG_VERSION").into(),
        time: now(),
        file: disk::relative(&document.path, folder).to_string_lossy().into(),
        profiles: document.request.profiles.clone(),
        sets: document.request.sets.clone(),
        against: None,
        threshold: None,
        experiment: frozen.tree,
        folders: frozen.folders,
        shard: None,
        placeholder: false,
        layout: loaded.experiment.layout.clone(),
        seed,
        search_version: loaded.experiment.layout.is_search.then_some(SEARCH_VERSION),
        git: None,
        machine: machine().clone(),
        tools: loaded.tool_versions().clone(),
        benchmarks: loaded.benchmark_names(),
    }
}

pub fn record_finish(journal: &mut Journal, finish: InvocationFinish) -> Result<()> {
    journal.append(&Record::Finish(InvocationFinish { time: now(), ..finish }))?;
    journal.sync()
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
