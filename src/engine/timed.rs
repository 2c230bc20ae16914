//! The lengths of time that a search keeps in the journal, so that its time limits hold across invocations and jobs.

use std::sync::Arc;

use serde::Serialize;

use super::loaded::PlannedPoint;
use super::recorder::Recorder;
use crate::model::{Key, Record, Result, SearchBatch};

/// A length of time in the journal. The hash of one of these is the id of its [`SearchBatch`].
#[derive(Serialize)]
pub enum Timed {
    /// A point's share of the time of its batch, including builds. It is divided by the number of jobs.
    Point(Key),
    /// A problem's `SetupTimes`.
    FirstSetup(Key),
    LaterSetup(Key),
    /// A whole exploration that the total time ended, with the hash of its points.
    Exploration(f64, Key),
}

impl Timed {
    pub fn read(&self, recorder: &Recorder) -> Option<f64> {
        recorder.history().batches.get(&Key::of(self)).copied()
    }

    pub fn record(&self, seconds: f64) -> Record {
        Record::Batch(SearchBatch { id: Key::of(self), seconds })
    }
}

/// Adds the time that a batch took to that of its points.
pub fn record_batch_time(recorder: &mut Recorder, batch: &[Arc<PlannedPoint>], seconds: f64) -> Result<()> {
    let share = seconds / (batch.len() * recorder.job_count()) as f64;
    let points = batch.iter().map(|planned| Timed::Point(planned.key));
    let records: Vec<Record> = points.map(|point| point.record(point.read(recorder).unwrap_or(0.0) + share)).collect();
    recorder.record(records)
}
