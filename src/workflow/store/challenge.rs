//! Measures each problem's winner against the setting that it has to beat. A failure counts only once it has repeated,
//! because a single timeout or crash may be the machine's fault.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::entry::StoreEntry;
use crate::config::experiment::Case;
use crate::engine::{
    ComparisonOptions, Event, LoadedExperiment, Observer, Pair, PairResult, PairedComparison, RunOptions,
};
use crate::model::{Bindings, Point, Result, Status};

pub const STORED: &str = "stored setting";
pub const BASELINE: &str = "baseline";
/// The most comparisons of one pair whose failures are never confirmed.
const MAX_ATTEMPTS: u32 = 4;

/// A problem's winner, and the setting that it has to beat.
pub struct Challenge {
    pub problem: Bindings,
    pub winner: Point,
    /// The stored setting or else the baseline, with its name for messages.
    pub incumbent: Option<(Point, &'static str)>,
    /// It takes the place of a stored setting that fails.
    pub baseline: Option<Point>,
    /// What the store held before measuring, to detect a concurrent writer.
    pub stored: Option<StoreEntry>,
    pub record: FailureRecord,
}

#[derive(Default)]
pub struct FailureRecord {
    attempts: u32,
    /// In how many comparisons in a row the incumbent and the winner have failed.
    streaks: [u32; 2],
    /// Whether the stored setting has failed repeatedly.
    pub stored_fails: bool,
}

impl FailureRecord {
    /// Whether a side failed in the last comparison, and not in the one before.
    pub fn is_unconfirmed(&self) -> bool {
        self.streaks.contains(&1)
    }
}

impl Challenge {
    /// The incumbent, unless that is the winner itself.
    pub fn rival(&self) -> Option<&Point> {
        self.incumbent.as_ref().map(|(point, _)| point).filter(|point| **point != self.winner)
    }

    /// Takes note of a comparison's failures, and returns whether another is needed. If it `has_lost` a point, the
    /// machine is at fault, so none of its failures confirms an earlier one.
    fn needs_another(&mut self, result: &PairResult, has_lost: bool) -> bool {
        let failed = [self.rival().is_some() && result.old.is_empty(), result.new.is_empty()];
        let stored_side = usize::from(self.rival().is_none());
        let record = &mut self.record;
        record.attempts += 1;
        let earlier = if has_lost { [0; 2] } else { record.streaks };
        record.streaks = [0, 1].map(|side| if failed[side] { earlier[side] + 1 } else { 0 });
        if record.is_unconfirmed() {
            return record.attempts < MAX_ATTEMPTS;
        }
        let Some((stored, STORED)) = self.incumbent.clone().filter(|_| failed[stored_side]) else { return false };
        *record = FailureRecord { stored_fails: true, ..FailureRecord::default() };
        let Some(baseline) = self.baseline.take().filter(|it| !failed[1] && *it != stored && *it != self.winner) else {
            return false;
        };
        self.incumbent = Some((baseline, BASELINE));
        true
    }
}

/// Passes events on, and notes whether a point was lost, as it is when the machine stays out of memory.
struct LossObserver<'a> {
    observer: &'a dyn Observer,
    has_lost: AtomicBool,
}

impl Observer for LossObserver<'_> {
    fn on_event(&self, event: Event<'_>) {
        let is_loss = matches!(event, Event::Failed { failure, .. } if failure.status == Status::Lost);
        self.has_lost.fetch_or(is_loss, Ordering::Relaxed);
        self.observer.on_event(event);
    }
}

/// Returns the last comparison of each challenge. `folder` gives a new folder for the journal of each attempt.
pub fn measure(
    challenges: &mut [Challenge],
    loaded: &mut LoadedExperiment,
    options: ComparisonOptions,
    folder: impl Fn() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<PairResult>> {
    let run_options = RunOptions::fresh(loaded.experiment.grid.clone());
    let mut results: Vec<Option<PairResult>> = challenges.iter().map(|_| None).collect();
    let mut pending: Vec<usize> = (0..challenges.len()).collect();
    while !pending.is_empty() {
        let pair =
            |index: &usize| Pair { old: challenges[*index].rival().cloned(), new: challenges[*index].winner.clone() };
        let pairs: Vec<Pair> = pending.iter().map(pair).collect();
        if results[pending[0]].is_some() {
            observer.on_event(Event::Note("Comparing again where a setting failed."));
            // A backend remembers a failed build, which would then seem to have failed again.
            let points = pairs.iter().flat_map(|pair| pair.old.iter().chain([&pair.new]));
            let cases = points.map(|point| Case::new(&loaded.experiment, point.clone())).collect::<Result<Vec<_>>>()?;
            loaded.backend.forget_builds(&Vec::from_iter(&cases));
            loaded.backend.restart();
        }
        let watcher = LossObserver { observer, has_lost: AtomicBool::new(false) };
        let measured = PairedComparison { loaded, old: None, pairs, options }.run(&run_options, &folder, &watcher)?;
        let has_lost = watcher.has_lost.into_inner();
        for (index, result) in std::mem::take(&mut pending).into_iter().zip(measured) {
            pending.extend(challenges[index].needs_another(&result, has_lost).then_some(index));
            results[index] = Some(result);
        }
    }
    Ok(results.into_iter().flatten().collect())
}
