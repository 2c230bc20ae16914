//! Writes to a part's journal without measuring, as a login node does for a job that is unneeded or has died.

use std::collections::HashSet;
use std::path::Path;

use super::loaded::LoadedExperiment;
use super::recorder::{random_seed, record_finish, start_record};
use crate::model::{
    Failure, InvocationFinish, InvocationStart, Key, Phase, Point, PointRecord, Record, Result, SamplingEnd, Status,
    StopReason,
};
use crate::results::journal::{self, History, Journal, Part};

/// The locked journal of one part. Any start record that it writes is marked as a placeholder.
pub struct PlaceholderJournal<'a> {
    loaded: &'a LoadedExperiment,
    folder: &'a Path,
    journal: Journal,
    history: History,
}

impl<'a> PlaceholderJournal<'a> {
    /// Returns `None` while another runner is writing the journal.
    pub fn open(loaded: &'a LoadedExperiment, folder: &'a Path, part: Part) -> Result<Option<Self>> {
        let path = part.journal(folder);
        let Some(mut journal) = Journal::try_lock(&path)? else { return Ok(None) };
        let history = History::read(&part.journals(folder))?;
        journal.begin()?;
        Ok(Some(Self { loaded, folder, journal, history }))
    }

    /// Records the start of a new invocation, and returns its number.
    fn begin(&mut self) -> Result<u32> {
        let earlier = self.history.start.take().or_else(|| journal::first_start(&Part::Whole.journal(self.folder)));
        let (invocation, seed) = (self.history.invocations + 1, earlier.map_or_else(random_seed, |start| start.seed));
        let start = InvocationStart { placeholder: true, ..start_record(self.loaded, self.folder, invocation, seed) };
        self.journal.append(&Record::Start(Box::new(start))).map(|()| invocation)
    }

    /// Records that the part is finished and has no points. Its earlier samples still count for the other parts.
    pub fn mark_empty(mut self) -> Result<()> {
        if self.history.finished && self.history.start.as_ref().is_some_and(|start| start.placeholder) {
            return Ok(());
        }
        self.begin()?;
        record_finish(&mut self.journal, InvocationFinish::default())
    }

    /// Records the part's unfinished points as lost. `assigned` lists the points that it was to measure, each with
    /// whether it is a baseline, because a job that never started has declared none of them.
    pub fn mark_lost<'p>(mut self, assigned: impl Iterator<Item = (&'p Point, bool)>, reason: &str) -> Result<()> {
        let invocation = self.history.start.as_ref().map(|start| start.invocation).map_or_else(|| self.begin(), Ok)?;
        let (experiment, history) = (&self.loaded.experiment, &self.history);
        // A point's real key depends on the node that measures it, so an undeclared point gets a substitute.
        let lost_key = |point: &Point| Key::of(&("lost", point.get(..experiment.layout.params.len())));
        let declared: HashSet<Key> = history.points.iter().map(|declared| lost_key(&declared.point)).collect();
        let (mut records, mut keys) = (Vec::new(), Vec::from_iter(history.points.iter().map(|declared| declared.key)));
        for (point, baseline) in assigned.filter(|(point, _)| !declared.contains(&lost_key(point))) {
            let (key, side, position) = (lost_key(point), None, None);
            let values = experiment.grid.names().iter().cloned().zip(point.iter().cloned()).collect();
            records.push(Record::Point(PointRecord { invocation, key, values, baseline, side, position }));
            keys.push(key);
        }
        // In a shared search, another part may have finished a point that this one has declared.
        let recorded = History::read(&journal::files_in(self.folder))?.by_key;
        for key in keys.into_iter().filter(|key| recorded.get(key).is_none_or(|recorded| recorded.end.is_none())) {
            let (stopped, failure) = (StopReason::Unfinished, Some(Failure::new(Status::Lost, reason)));
            records.push(Record::End(SamplingEnd { key, phase: Phase::Explore, stopped, failure, limit: None }));
        }
        self.journal.append_all(records)?;
        self.journal.sync()
    }
}
