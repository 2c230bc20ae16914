//! What the journals of a run add up to.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{Part, Samples, reader};
use crate::model::{
    End, FinalStage, InputFile, Key, Machine, Phase, Point, PointRecord, Record, Result, Side, Start, Status, limits,
};

#[derive(Debug, Default)]
pub struct History {
    /// The latest sitting's, and if possible that of one that measured.
    pub start: Option<Start>,
    /// The points of each journal's latest sitting, in the order planned.
    pub points: Vec<DeclaredPoint>,
    /// All that was measured, in any sitting.
    pub traces: HashMap<Key, Trace>,
    pub samples: Samples,
    /// The latest state of each heat, the latest heat last.
    pub heats: IndexMap<Key, FinalStage>,
    /// Seconds, by batch.
    pub batches: HashMap<Key, f64>,
    /// Whether the latest sitting of every journal measured all that it planned.
    pub finished: bool,
    /// Whether shards have left finals that no journal has taken up.
    pub lacks_finals: bool,
    /// The highest number of any sitting, even one that never started.
    pub sittings: u32,
    pub damage: Vec<String>,
    /// Those of each journal's latest sitting.
    pub machines: Vec<Machine>,
    pub files: IndexMap<String, InputFile>,
    /// When the sitting began that last recorded each heat.
    heat_times: HashMap<Key, i64>,
}

#[derive(Debug, Clone)]
pub struct DeclaredPoint {
    pub key: Key,
    pub point: Point,
    pub baseline: bool,
    pub side: Option<Side>,
    /// The index of its journal among those read.
    pub journal: usize,
    place: u32,
}

/// All that is recorded under one key.
#[derive(Debug, Default, Clone)]
pub struct Trace {
    /// Its rows among the samples.
    pub rows: Vec<u32>,
    pub end: Option<End>,
    pub labels: Vec<(String, String)>,
    /// How often it has failed in a final.
    pub falls: u32,
    /// When the sitting began that had the last word on it, which may be in any journal.
    as_of: i64,
}

impl Trace {
    /// Whether it was lost before anything was learnt of it.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
            && self
                .end
                .as_ref()
                .and_then(|end| end.failure.as_ref())
                .is_none_or(|failure| failure.status == Status::Lost)
    }
}

/// The part of reading that is particular to one journal file.
#[derive(Default)]
struct Invocation {
    start: Option<Start>,
    points: Vec<DeclaredPoint>,
    /// Points of a sitting whose start hasn't been seen yet.
    next: (u32, Vec<DeclaredPoint>),
    finished: bool,
    files: Vec<InputFile>,
    journal: usize,
    has_too_many_metrics: bool,
    /// In microseconds, and later than the sitting before, whatever the clock did.
    began: i64,
}

impl History {
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let mut history = Self::default();
        history.add(files)?;
        Ok(history)
    }

    /// Whether one journal's latest sitting measured all that it planned.
    pub fn is_finished(path: &Path) -> Result<bool> {
        let mut is_finished = false;
        reader::read(path, |record| is_finished = matches!(record, Record::Finish(_)))?;
        Ok(is_finished)
    }

    /// Turns to the journal that is about to be written. Of the others, only what they measured is kept.
    pub fn continued_in(self, own: &Path) -> Result<Self> {
        let Self { traces, samples, heats, batches, heat_times, .. } = self;
        let mut history = Self { traces, samples, heats, batches, heat_times, ..Self::default() };
        history.add(&[own.into()])?;
        Ok(history)
    }

    fn add(&mut self, files: &[PathBuf]) -> Result<()> {
        let (mut decks, has_finals) =
            (HashSet::new(), files.iter().any(|path| Part::of_journal(path) == Some(Part::Finals)));
        self.finished = super::missing_shards(files).is_empty();
        for (journal, path) in files.iter().enumerate() {
            let mut sitting = Invocation { journal, ..Invocation::default() };
            let damage = reader::read(path, |record| self.take(record, &mut sitting))?;
            self.damage.extend(damage);
            if sitting.has_too_many_metrics {
                self.damage.push(format!(
                    "{}: metrics past the first {} were passed over",
                    path.display(),
                    limits::COLUMNS
                ));
            }
            self.finished &= sitting.finished;
            self.points.append(&mut sitting.points);
            self.files.extend(sitting.files.into_iter().map(|file| (file.path.clone(), file)));
            if let Some(start) = sitting.start.as_ref().filter(|start| !start.placeholder) {
                decks.extend(start.share.map(|share| share.deck));
                self.lacks_finals |= !has_finals && start.share.is_some_and(|share| share.leaves_finals);
                if !self.machines.contains(&start.machine) {
                    self.machines.push(start.machine.clone());
                }
            }
            let rank = |start: &Start| (!start.placeholder, start.time.clone());
            self.start = self.start.take().into_iter().chain(sitting.start).max_by_key(rank);
        }
        if decks.len() > 1 {
            self.finished = false;
            self.damage.push("the shards were dealt from different grids, so points may be missing or measured twice; give all the same file and flags, and fix host facts with `--set host.cores=…`".into());
        }
        // The next sitting needs a number too.
        self.sittings = self.sittings.min(u32::MAX - 1);
        self.points.sort_by_key(|declared| declared.place);
        self.heats.sort_by_cached_key(|id, _| self.heat_times.get(id).copied());
        Ok(())
    }

    fn take(&mut self, record: Record, sitting: &mut Invocation) {
        match record {
            Record::Format(_) => {}
            Record::Point(PointRecord { sitting: number, key, values, baseline, side, place }) => {
                self.sittings = self.sittings.max(number);
                let (point, place) = (values.into_values().collect(), place.unwrap_or(u32::MAX));
                let declared = DeclaredPoint { key, point, baseline, side, journal: sitting.journal, place };
                match &sitting.start {
                    Some(start) if start.sitting == number => sitting.points.push(declared),
                    _ if sitting.next.0 == number => sitting.next.1.push(declared),
                    _ => sitting.next = (number, vec![declared]),
                }
            }
            Record::Start(start) => {
                self.sittings = self.sittings.max(start.sitting);
                let (number, points) = std::mem::take(&mut sitting.next);
                let points = if number == start.sitting { points } else { Vec::new() };
                let began = start.time.parse().map_or(0, jiff::Timestamp::as_microsecond).max(sitting.began + 1);
                *sitting = Invocation {
                    start: Some(*start),
                    points,
                    began,
                    journal: sitting.journal,
                    ..Invocation::default()
                };
            }
            Record::Files(files) => sitting.files.extend(files),
            Record::Sample(sample) => {
                let trace = self.traces.entry(sample.key).or_default();
                trace.rows.push(self.samples.len() as u32);
                let reopens = sample.phase == Phase::Explore
                    || (sample.phase == Phase::Final
                        && trace.end.as_ref().is_some_and(|end| end.phase == Phase::Final));
                if reopens && sitting.began >= trace.as_of {
                    (trace.end, trace.as_of) = (None, sitting.began);
                }
                sitting.has_too_many_metrics |= !self.samples.push(&sample);
                if !sample.labels.is_empty() {
                    trace.labels = sample.labels.into_iter().collect();
                }
            }
            Record::End(end) => {
                let trace = self.traces.entry(end.key).or_default();
                trace.falls += u32::from(end.phase == Phase::Final);
                if sitting.began >= trace.as_of {
                    (trace.end, trace.as_of) = (Some(end), sitting.began);
                }
            }
            Record::Batch(batch) => _ = self.batches.insert(batch.id, batch.seconds),
            Record::FinalStage(heat) if self.heat_times.get(&heat.id).is_some_and(|time| *time > sitting.began) => {}
            Record::FinalStage(heat) => {
                self.heat_times.insert(heat.id, sitting.began);
                self.heats.shift_remove(&heat.id);
                self.heats.insert(heat.id, heat);
            }
            Record::Finish(_) => sitting.finished = true,
        }
    }
}
