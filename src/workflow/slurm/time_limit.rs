//! Stops a job cleanly ahead of its time limit, and decides whether that stop uses up a retry.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use super::client;
use super::folder::PartReport;
use crate::engine::{Event, Observer};
use crate::host::signals;
use crate::model::{Key, Phase, Result};
use crate::results::journal::{History, Part};

/// A job stops ahead of its time limit by a sixth of its time, but by no more than this.
const MAX_STOP_MARGIN: Duration = Duration::from_secs(60);

/// Requests a stop shortly before the job's time limit, if it has one, and returns the time of that stop.
pub fn schedule_stop(output: &dyn Observer) -> Result<Option<Instant>> {
    let left = client::time_left()?.unwrap_or_else(|reason| {
        let warning = format!("scontrol failed, so this job can't stop ahead of its time limit: {reason}");
        output.on_event(Event::Warning(&warning));
        None
    });
    let deadline = left.map(|left| Instant::now() + left - (left / 6).min(MAX_STOP_MARGIN));
    Ok(deadline.inspect(|deadline| signals::stop_at(*deadline)))
}

/// Counts a stop as a continuation if the part has got further than at any stop before. Otherwise the stop uses up a
/// retry, because a job whose next sample outlasts the time limit would requeue itself for ever.
pub fn note_stop(report: &mut PartReport, part: Part, run: &Path, output: &dyn Observer) -> Result<()> {
    let work_done = work_done(part, run)?;
    if work_done > report.work_done {
        (report.continuations, report.work_done) = (report.continuations + 1, work_done);
        output.on_event(Event::Note("Stopped ahead of the time limit."));
    } else {
        let warning = "a job stopped ahead of the time limit without getting any further, which uses up a retry; raise `slurm.time`";
        report.add_warning(warning);
        output.on_event(Event::Warning(warning));
    }
    Ok(())
}

/// Counts the rounds that the part's points have been sampled in, and the points that have ended.
///
/// Work that each start repeats must not raise the count. So it leaves out warm-ups, the rounds of a final stage that
/// began again, and points that are no longer planned, as when `slurm.setup` builds a different program each time.
fn work_done(part: Part, run: &Path) -> Result<u64> {
    let History { points, by_key, samples, .. } = History::read(&part.journals(run))?;
    let planned: HashSet<Key> = points.iter().map(|point| point.key).collect();
    // The journal of the final stages declares no points, since the shards have done so.
    let current = by_key.iter().filter(|(key, _)| part == Part::Finals || planned.contains(key));
    let work = current.map(|(_, point)| {
        let rounds = |phase: Phase| {
            let rows = point.rows.iter().map(|row| *row as usize).filter(|row| samples.phase[*row] == phase);
            rows.map(|row| u64::from(samples.round[row]) + 1).max().unwrap_or(0)
        };
        rounds(Phase::Explore) + rounds(Phase::Final) + u64::from(point.end.is_some() && !point.is_empty())
    });
    Ok(work.sum())
}
