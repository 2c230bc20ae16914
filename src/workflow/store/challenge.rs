//! Measures each group's winner against the setting that it has to beat. A failure counts only once it has repeated,
//! because a single timeout or crash may be the machine's fault.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::group::{Group, Points, StoredPoints, geometric_means};
use super::verify::{Candidate, Measurement, forget_failures};
use crate::engine::{
    ComparisonOptions, Event, LoadedExperiment, Observer, Pair, PairResult, PairedComparison, RunOptions,
};
use crate::math::stats::{SignificanceTest, VerdictRule};
use crate::model::{Result, Status};

pub const STORED: &str = "stored setting";
pub const BASELINE: &str = "baseline";
/// The most comparisons of one pair whose failures are never confirmed.
const MAX_ATTEMPTS: u32 = 4;

/// A group's winner, and the setting that it has to beat.
pub struct Challenge {
    pub group: Group,
    pub winner: Points,
    /// The stored setting or else the baseline, with its name for messages.
    pub incumbent: Option<(Points, &'static str)>,
    /// It takes the place of a stored setting that fails.
    pub baseline: Option<Points>,
    /// The would-be incumbents that didn't pass the check of the limits, each with its name and the reason.
    pub exclusions: Vec<(&'static str, String)>,
    /// The settings that passed that check.
    pub verified: Vec<(Points, Measurement)>,
    pub record: FailureRecord,
}

pub struct ChallengeResult {
    /// The comparison that decides. Over several problems, it is one of geometric means.
    pub overall: PairResult,
    pub by_problem: Vec<PairResult>,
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
    /// Also returns the distinct settings that take part, for checking them against the limits.
    pub fn new(
        group: Group,
        winner: Candidate,
        stored: Option<StoredPoints>,
        baseline: Option<Points>,
    ) -> (Self, Vec<Candidate>) {
        // If the winner is the stale setting itself, it has to beat the baseline again under the current code.
        let stored = stored.filter(|stored| stored.is_current || stored.points != winner.points);
        let incumbent =
            stored.as_ref().map(|it| (it.points.clone(), STORED)).or(baseline.clone().map(|it| (it, BASELINE)));
        let others =
            stored.map(|it| (it.points, it.is_current)).into_iter().chain(baseline.clone().map(|it| (it, false)));
        let challenge = Self {
            group,
            winner: winner.points.clone(),
            incumbent,
            baseline,
            exclusions: Vec::new(),
            verified: Vec::new(),
            record: FailureRecord::default(),
        };
        let mut candidates = vec![winner];
        for (points, is_proven) in others {
            if candidates.iter().all(|known| known.points != points) {
                candidates.push(Candidate { points, is_proven });
            }
        }
        (challenge, candidates)
    }

    /// Why the stored setting didn't pass the check of the limits, if it didn't.
    pub fn stored_exclusion(&self) -> Option<&String> {
        self.exclusions.iter().find(|(name, _)| *name == STORED).map(|(_, why)| why)
    }

    /// The incumbent, unless that is the winner itself.
    pub fn rival(&self) -> Option<&Points> {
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
    mut options: ComparisonOptions,
    folder: impl Fn() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<ChallengeResult>> {
    // A sequential test would stop each problem of a group in another round, and their mean needs whole rounds.
    if options.rule.test == SignificanceTest::Sequential && challenges.iter().any(|it| it.winner.len() > 1) {
        options.rule.test = SignificanceTest::MannWhitney;
    }
    let run_options = RunOptions::fresh(loaded.experiment.grid.clone());
    let mut results: Vec<Option<ChallengeResult>> = challenges.iter().map(|_| None).collect();
    let mut pending: Vec<usize> = (0..challenges.len()).collect();
    while !pending.is_empty() {
        let mut pairs = Vec::new();
        for challenge in pending.iter().map(|index| &challenges[*index]) {
            let old = |problem: usize| challenge.rival().map(|points| points[problem].clone());
            pairs.extend(challenge.winner.iter().enumerate().map(|(at, new)| Pair { old: old(at), new: new.clone() }));
        }
        if results[pending[0]].is_some() {
            observer.on_event(Event::Note("Comparing again where a setting failed."));
            forget_failures(loaded, pairs.iter().flat_map(|pair| pair.old.iter().chain([&pair.new])))?;
        }
        let watcher = LossObserver { observer, has_lost: AtomicBool::new(false) };
        let measured = PairedComparison { loaded, old: None, pairs, options }.run(&run_options, &folder, &watcher)?;
        let (has_lost, mut measured) = (watcher.has_lost.into_inner(), measured.into_iter());
        for index in std::mem::take(&mut pending) {
            let by_problem: Vec<PairResult> = measured.by_ref().take(challenges[index].winner.len()).collect();
            let overall = overall(&by_problem, &options.rule);
            pending.extend(challenges[index].needs_another(&overall, has_lost).then_some(index));
            results[index] = Some(ChallengeResult { overall, by_problem });
        }
    }
    Ok(results.into_iter().flatten().collect())
}

fn overall(by_problem: &[PairResult], rule: &VerdictRule) -> PairResult {
    let means = |side: fn(&PairResult) -> &[f64]| geometric_means(&Vec::from_iter(by_problem.iter().map(side)));
    let (old, new) = (means(|pair| &pair.old), means(|pair| &pair.new));
    let judgement = if let [only] = by_problem { only.judgement } else { rule.compare([(&old[..], &new[..])])[0] };
    PairResult { judgement, old, new, old_failure: None, new_failure: None, limit: None }
}
