//! Combines the records of a run's journals into its current state.
//!
//! Samples count whichever invocation took them. The list of points is that of each journal's latest invocation. When
//! journals disagree about a point or a final stage, the invocation that started last wins.
//!
//! A helper's journal adds only measurements and, until its part's invocation has finished, the points that it claimed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{Part, Samples, reader};
use crate::model::{
    FinalStage, InputFile, InvocationStart, Key, Machine, Phase, Point, PointRecord, Record, Result, SamplingEnd,
    SearchLimit, Side, Status, StopReason, limits,
};

#[derive(Debug, Default)]
pub struct History {
    /// The start of the latest invocation. One that measured is preferred to a placeholder from a login node.
    pub start: Option<InvocationStart>,
    /// The points of each journal's latest invocation, in the order in which they were planned.
    pub points: Vec<DeclaredPoint>,
    /// Everything that any invocation measured, by the point's key.
    pub by_key: HashMap<Key, PointHistory>,
    pub samples: Samples,
    /// The last recorded state of each final stage, oldest stage first.
    pub final_stages: IndexMap<Key, FinalStage>,
    /// How many seconds each timed part of a search took.
    pub batches: HashMap<Key, f64>,
    /// Whether the latest invocation of every journal measured everything that it planned.
    pub finished: bool,
    /// Whether `search.total_time` ended the search of any of those invocations.
    pub out_of_time: bool,
    /// The limit that ended a grid of any of those invocations before its last point.
    pub grid_cut_by: Option<SearchLimit>,
    /// Whether shards have deferred final stages for which there is no journal yet.
    pub has_pending_finals: bool,
    /// The highest invocation number, counting one that was killed before it wrote its start.
    pub invocations: u32,
    pub damage: Vec<String>,
    /// The distinct machines of the journals' latest invocations.
    pub machines: Vec<Machine>,
    pub files: IndexMap<String, InputFile>,
    /// The experiment's own files of which the journals' latest invocations measured different versions.
    pub mixed_files: Vec<String>,
    /// The goal and the search version of every invocation. Each pair leads a search along a path of its own.
    pub search_paths: HashSet<(Key, Option<u32>)>,
    /// For each final stage, the start time of the invocation that last recorded it.
    final_stage_times: HashMap<Key, i64>,
}

/// A point that an invocation planned to measure.
#[derive(Debug, Clone)]
pub struct DeclaredPoint {
    pub key: Key,
    pub point: Point,
    pub baseline: bool,
    pub side: Option<Side>,
    /// The index of its journal among those read.
    pub journal: usize,
    /// Whether its shard has left some final stages to a job of their own.
    pub awaits_finals: bool,
    /// Its position in the whole grid, which orders the points of different shards.
    position: u32,
}

/// Everything that is recorded about one point.
#[derive(Debug, Default, Clone)]
pub struct PointHistory {
    /// Its rows among the samples.
    pub rows: Vec<u32>,
    pub end: Option<SamplingEnd>,
    /// The device of the job of a team that recorded `end`, if that is a failure of the exploration.
    pub failed_on: Option<String>,
    pub labels: Vec<(String, String)>,
    /// How many times it has failed in a final stage.
    pub final_failures: u32,
    /// The start time of the invocation that last updated this point, in any journal.
    updated_at: i64,
    /// The goal of the invocation that recorded `end`.
    ended_under: Key,
}

impl PointHistory {
    /// Whether nothing is known about the point: it has no sample, and no failure other than being lost.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
            && self
                .end
                .as_ref()
                .and_then(|end| end.failure.as_ref())
                .is_none_or(|failure| failure.status == Status::Lost)
    }
}

/// The latest invocation that has been read from one journal file.
#[derive(Default)]
pub(super) struct InvocationState {
    pub(super) start: Option<InvocationStart>,
    points: Vec<DeclaredPoint>,
    /// The number and points of an invocation whose start record hasn't been read yet.
    next: (u32, Vec<DeclaredPoint>),
    finished: bool,
    out_of_time: bool,
    grid_cut_by: Option<SearchLimit>,
    files: Vec<InputFile>,
    journal: usize,
    has_too_many_metrics: bool,
    /// Its start time in microseconds, adjusted to follow the previous invocation even if the clock went back.
    started_at: i64,
    /// The hash of its goal.
    goal: Key,
}

impl InvocationState {
    /// Adds the points of a helper that belongs to this invocation. One that has finished has declared them all itself.
    fn add_claims(&mut self, helper: Self) {
        let number = |state: &Self| state.start.as_ref().map(|start| start.invocation);
        if !self.finished && number(self) == number(&helper) {
            let journal = self.journal;
            self.points.extend(helper.points.into_iter().map(|point| DeclaredPoint { journal, ..point }));
        }
    }
}

impl History {
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let mut history = Self::default();
        history.add(files)?;
        Ok(history)
    }

    /// Whether one journal's latest invocation measured everything that it planned.
    pub fn is_finished(path: &Path) -> Result<bool> {
        let mut is_finished = false;
        reader::read(path, |record| is_finished = matches!(record, Record::Finish(_)))?;
        Ok(is_finished)
    }

    /// Adds the journals of the part that is about to be written. Of those read so far, only the measurements are kept.
    pub fn continued_in(self, own: &[PathBuf]) -> Result<Self> {
        let Self { by_key, samples, final_stages, batches, final_stage_times, .. } = self;
        let mut history = Self { by_key, samples, final_stages, batches, final_stage_times, ..Self::default() };
        history.add(own)?;
        Ok(history)
    }

    /// Forgets all measurements, so that a [`Follower`](super::Follower) can read them again.
    pub fn clear_measurements(&mut self) {
        (self.by_key, self.samples, self.batches) = Default::default();
    }

    /// Forgets that points were raced out under other objectives or limits, since they may be able to win now.
    pub fn reopen_races_lost_under_other_goals(&mut self, goal: Key) {
        for point in self.by_key.values_mut().filter(|point| point.ended_under != goal) {
            point.end.take_if(|end| end.stopped == StopReason::Raced && end.failure.is_none());
        }
    }

    fn add(&mut self, files: &[PathBuf]) -> Result<()> {
        let (mut grid_hashes, has_finals) =
            (HashSet::new(), files.iter().any(|path| Part::of_journal(path) == Some(Part::Finals)));
        let (mut shard_goals, mut helpers) = (HashSet::new(), Vec::new());
        self.finished = super::missing_shards(files).is_empty();
        for (journal, path) in files.iter().enumerate() {
            let mut invocation = InvocationState { journal, ..InvocationState::default() };
            let damage = reader::read(path, |record| self.apply(record, &mut invocation))?;
            self.damage.extend(damage);
            if invocation.has_too_many_metrics {
                self.damage.push(format!(
                    "{}: metrics past the first {} were passed over",
                    path.display(),
                    limits::COLUMNS
                ));
            }
            if super::main_journal(path) != *path {
                helpers.push((super::main_journal(path), invocation));
                continue;
            }
            helpers.drain(..).filter(|(main, _)| main == path).for_each(|(_, helper)| invocation.add_claims(helper));
            let awaits_finals = invocation.start.iter().flat_map(|it| it.shard).any(|it| it.defers_final_stage);
            invocation.points.iter_mut().for_each(|point| point.awaits_finals = awaits_finals);
            self.finished &= invocation.finished;
            self.out_of_time |= invocation.out_of_time;
            self.grid_cut_by = self.grid_cut_by.or(invocation.grid_cut_by);
            if invocation.start.as_ref().is_some_and(|start| start.team.is_some()) {
                // A claim declares a point again.
                let mut seen = HashSet::new();
                invocation.points.retain(|point| seen.insert(point.key));
            }
            self.points.append(&mut invocation.points);
            invocation.files.into_iter().for_each(|file| self.add_file(file));
            if let Some(start) = invocation.start.as_ref().filter(|start| !start.placeholder) {
                grid_hashes.extend(start.shard.map(|share| share.grid_hash));
                shard_goals.extend(start.shard.map(|_| invocation.goal));
                self.has_pending_finals |= !has_finals && awaits_finals;
                if !self.machines.contains(&start.machine) {
                    self.machines.push(start.machine.clone());
                }
            }
            let rank = |start: &InvocationStart| (!start.placeholder, start.time.clone());
            self.start = self.start.take().into_iter().chain(invocation.start).max_by_key(rank);
        }
        if grid_hashes.len() > 1 {
            self.finished = false;
            self.damage.push("the shards were dealt from different grids, so points may be missing or measured twice; give all the same file and flags, and fix host facts with `--set host.cores=…`".into());
        }
        if shard_goals.len() > 1 {
            self.finished = false;
            self.damage.push("the shards had different objectives or limits; resume each with the same".into());
        }
        self.mixed_files.retain(|path| !self.files[path].rewritten);
        if let Some(path) = self.mixed_files.first() {
            self.finished = false;
            self.damage.push(format!(
                "the shards measured different versions of {path}, so their points can't be compared; resume with one"
            ));
        }
        // This leaves a number for the next invocation.
        self.invocations = self.invocations.min(u32::MAX - 1);
        self.points.sort_by_key(|declared| declared.position);
        self.final_stages.sort_by_cached_key(|id, _| self.final_stage_times.get(id).copied());
        Ok(())
    }

    fn add_file(&mut self, mut file: InputFile) {
        if let Some(known) = self.files.get(&file.path) {
            // A program on the PATH has an absolute path, and may differ between nodes.
            let differs = known.hash.zip(file.hash).is_some_and(|(known, hash)| known != hash);
            self.mixed_files.extend((differs && Path::new(&file.path).is_relative()).then(|| file.path.clone()));
            file.rewritten |= known.rewritten;
        }
        self.files.insert(file.path.clone(), file);
    }

    pub(super) fn apply(&mut self, record: Record, invocation: &mut InvocationState) {
        match record {
            Record::Format(_) => {}
            Record::Point(PointRecord { invocation: number, key, values, baseline, side, position }) => {
                self.invocations = self.invocations.max(number);
                let (point, position) = (values.into_values().collect(), position.unwrap_or(u32::MAX));
                let (journal, awaits_finals) = (invocation.journal, false);
                let declared = DeclaredPoint { key, point, baseline, side, journal, awaits_finals, position };
                match &invocation.start {
                    Some(start) if start.invocation == number => invocation.points.push(declared),
                    _ if invocation.next.0 == number => invocation.next.1.push(declared),
                    _ => invocation.next = (number, vec![declared]),
                }
            }
            Record::Start(start) => {
                self.invocations = self.invocations.max(start.invocation);
                let (number, points) = std::mem::take(&mut invocation.next);
                let points = if number == start.invocation { points } else { Vec::new() };
                let started_at =
                    start.time.parse().map_or(0, jiff::Timestamp::as_microsecond).max(invocation.started_at + 1);
                let goal = start.layout.goal_key();
                // The path of a search by several jobs depends on their timing, so no version can replay it.
                self.search_paths.insert((goal, start.search_version.filter(|_| start.team.is_none())));
                *invocation = InvocationState {
                    goal,
                    start: Some(*start),
                    points,
                    started_at,
                    journal: invocation.journal,
                    ..InvocationState::default()
                };
            }
            Record::Files(files) => invocation.files.extend(files),
            Record::Sample(sample) if sample.replaced => {}
            Record::Sample(sample) => {
                let point = self.by_key.entry(sample.key).or_default();
                point.rows.push(self.samples.len() as u32);
                let reopens = sample.phase == Phase::Explore
                    || (sample.phase == Phase::Final
                        && point.end.as_ref().is_some_and(|end| end.phase == Phase::Final));
                if reopens && invocation.started_at >= point.updated_at {
                    (point.end, point.updated_at) = (None, invocation.started_at);
                }
                invocation.has_too_many_metrics |= !self.samples.push(&sample);
                if !sample.labels.is_empty() {
                    point.labels = sample.labels.into_iter().collect();
                }
            }
            Record::End(end) => {
                let point = self.by_key.entry(end.key).or_default();
                point.final_failures += u32::from(end.phase == Phase::Final);
                if invocation.started_at >= point.updated_at {
                    let has_failed =
                        end.phase == Phase::Explore && end.failure.as_ref().is_some_and(|it| it.status != Status::Lost);
                    let team = invocation.start.as_ref().and_then(|start| start.team.as_ref());
                    point.failed_on = team.filter(|_| has_failed).map(|team| team.device.clone());
                    (point.end, point.updated_at) = (Some(end), invocation.started_at);
                    point.ended_under = invocation.goal;
                }
            }
            Record::Batch(batch) => _ = self.batches.insert(batch.id, batch.seconds),
            Record::FinalStage(stage)
                if self.final_stage_times.get(&stage.id).is_some_and(|time| *time > invocation.started_at) => {}
            Record::FinalStage(stage) => {
                self.final_stage_times.insert(stage.id, invocation.started_at);
                self.final_stages.shift_remove(&stage.id);
                self.final_stages.insert(stage.id, stage);
            }
            Record::Finish(finish) => {
                invocation.finished = true;
                (invocation.out_of_time, invocation.grid_cut_by) = (finish.out_of_time, finish.grid_cut_by);
            }
        }
    }
}
