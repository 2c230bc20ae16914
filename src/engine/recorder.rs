//! Opens a run's journal, and records one invocation in it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::event::{Event, Observer};
use super::loaded::{LoadedExperiment, PlannedPoint};
use super::options::RunOptions;
use super::scratch;
use super::team::{Member, Team};
use crate::config::experiment::{Experiment, Site};
use crate::host::confinement::Confinement;
use crate::host::lock::Lock;
use crate::host::probe::Prober;
use crate::host::{disk, git, lock, machine, signals, temporary};
use crate::model::{
    Error, InvocationFinish, InvocationStart, Key, Phase, PointRecord, Record, Result, SEARCH_VERSION, SearchLimit,
};
use crate::results::journal::{self, DeclaredPoint, History, Journal, Part};
use crate::results::locate;

/// How long the helpers of a runner that was killed may take to notice that and stop.
const HELPER_STOP_TIME: Duration = Duration::from_secs(30);

/// Owns the locked journal of one part of a run, and the history that was read when it was opened.
pub struct Recorder {
    journal: Journal,
    /// The journal's path.
    path: PathBuf,
    history: History,
    folder: PathBuf,
    /// The number of this invocation.
    invocation: u32,
    /// In a helper, the start time of the first job. The records of all jobs count as equally recent.
    joined_at: Option<String>,
    team: Option<Team>,
    /// What this invocation measures on. The empty name stands for the whole machine.
    device: String,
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
        let main = options.part.journal(&folder);
        let path =
            options.helper_number().map_or_else(|| main.clone(), |number| journal::helper_journal(&main, number));
        let mut journal = Journal::lock(&path)?;
        drop(folder_lock);
        let history = if path != main {
            History::read(&[main])?
        } else if !journal.is_empty() && !options.resume {
            return Err(already_holds(&folder, "a run", "--resume"));
        } else {
            read_history(experiment, options, &folder, observer)?
        };
        sweep(&experiment.document.site, &path);
        journal.begin()?;
        // A helper is part of the invocation that its first job has begun.
        let joined = history.start.as_ref().filter(|_| options.helper_number().is_some());
        let invocation = joined.map_or(history.invocations + 1, |start| start.invocation);
        let given_seed = experiment.search.seed.or(history.start.as_ref().map(|start| start.seed));
        let seed_of_others = || {
            let others = journal::files_in(&folder).into_iter().filter(|other| *other != path);
            others.rev().find_map(|other| Some(journal::first_start(&other)?.seed))
        };
        Ok(Self {
            seed: given_seed.or_else(seed_of_others).unwrap_or_else(random_seed),
            joined_at: joined.map(|start| start.time.clone()),
            journal,
            path,
            history,
            folder,
            invocation,
            team: None,
            device: options.job.as_ref().map(|job| job.device().into()).unwrap_or_default(),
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

    /// What earlier invocations recorded. The records of this one are added only in a team, by catching up.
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
        scratch::scratch_folder(&self.path)
    }

    /// The seed of all shuffles and searches. It is kept across invocations unless the experiment sets another.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The start record of this invocation, for the caller to complete and pass to [`begin`](Self::begin).
    pub fn start_record(&self, loaded: &LoadedExperiment) -> Result<InvocationStart> {
        let git = git::state(loaded.experiment.document.folder())?;
        let start = start_record(loaded, &self.folder, self.invocation, self.seed);
        Ok(InvocationStart { git, time: self.joined_at.clone().unwrap_or(start.time), ..start })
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
        let new = points.into_iter().filter(|planned| self.declared.insert(planned.key));
        self.journal.append_all(new.map(|planned| point_record(planned, self.invocation)))
    }

    /// Makes this invocation, which must have begun, a job of a team. Its history then comes from all the journals.
    pub fn join(&mut self, member: Member, experiment: &Experiment) -> Result<()> {
        self.device.clone_from(&member.info.device);
        self.team = Some(Team::new(member, &self.folder, &self.path, experiment.layout.is_search));
        self.history.clear_measurements();
        self.catch_up()?;
        self.history.reopen_races_lost_under_other_goals(experiment.layout.goal_key());
        Ok(())
    }

    pub fn team(&self) -> Option<&Team> {
        self.team.as_ref()
    }

    pub fn device(&self) -> &str {
        &self.device
    }

    pub fn job_count(&self) -> usize {
        self.team().map_or(1, |team| team.member.size)
    }

    /// In a team, adds what its jobs have recorded since the last call to the history.
    pub fn catch_up(&mut self) -> Result<()> {
        self.team.iter_mut().try_for_each(|team| team.catch_up(&mut self.history))
    }

    /// Keeps the other jobs from claiming points until the guard is dropped, and catches up with their claims.
    pub fn lock_claims(&mut self) -> Result<Option<Lock>> {
        let lock = self.team().map(Team::lock).transpose()?;
        self.catch_up().map(|()| lock)
    }

    /// Tells the other jobs that this one measures some points. The claims must be locked.
    pub fn claim<'p>(&mut self, points: impl IntoIterator<Item = &'p Arc<PlannedPoint>>) -> Result<()> {
        self.journal.append_all(points.into_iter().map(|planned| {
            self.declared.insert(planned.key);
            self.team.iter_mut().for_each(|team| team.note_attempt(planned.key));
            point_record(planned, self.invocation)
        }))?;
        // Jobs on other nodes see only what has reached the file server.
        if self.team().is_some_and(|team| team.member.spans_nodes) { self.journal.sync() } else { Ok(()) }
    }

    /// Takes in all that this job's helpers have recorded, and their claims. They must have ended.
    pub fn take_over(&mut self) -> Result<()> {
        self.team.iter_mut().for_each(Team::take_over);
        self.catch_up()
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
            if let Record::Sample(sample) = &mut record {
                sample.device = (!self.device.is_empty()).then(|| self.device.clone());
                let is_confined = Confinement::current().is_some_and(|job| machine().cores < job.machine_cores);
                sample.cores = is_confined.then(|| machine().cores as u32);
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
        if self.journal.is_at(&self.path) {
            scratch::remove_unfinished(&self.path);
        }
    }
}

fn point_record(planned: &PlannedPoint, invocation: u32) -> Record {
    let PlannedPoint { ref case, key, baseline, side, position, .. } = *planned;
    Record::Point(PointRecord { invocation, key, values: case.bindings(), baseline, side, position })
}

/// Reads the journals of the part whose own journal has just been locked, and the others' if `options` ask for that.
fn read_history(
    experiment: &Experiment,
    options: &RunOptions,
    folder: &Path,
    observer: &dyn Observer,
) -> Result<History> {
    let (own, deadline) = (options.part.journals(folder), Instant::now() + HELPER_STOP_TIME);
    for helper in &own[..own.len() - 1] {
        while lock::is_held(helper) && Instant::now() < deadline {
            signals::sleep(Duration::from_millis(20))?;
        }
        let _stopped = Journal::lock(helper)?;
        scratch::remove_unfinished(helper);
    }
    let others =
        journal::files_in(folder).into_iter().filter(|other| options.reads_other_parts && !own.contains(other));
    let mut history = History::read(&Vec::from_iter(others))?.continued_in(&own)?;
    history.reopen_races_lost_under_other_goals(experiment.layout.goal_key());
    history.damage.iter().for_each(|damage| observer.on_event(Event::Warning(damage)));
    Ok(history)
}

/// Removes what killed runners have left in the usual places, and in the scratch folder of `journal`.
fn sweep(site: &Site, journal: &Path) {
    let slurm = journal.with_file_name("slurm");
    let folders = [std::env::temp_dir(), site.results.clone(), site.cache.join("checkouts"), slurm];
    folders.iter().for_each(|folder| temporary::sweep(folder));
    scratch::remove_unfinished(journal);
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
        team: None,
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
