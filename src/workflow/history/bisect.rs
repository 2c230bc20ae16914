//! Searches a range of commits for those that made an experiment worse.
//!
//! Every decision rests on a paired comparison, so drift between one step of the search and the next does no harm. A
//! commit counts as slow if it has more than half of the range's regression. That decision may be wrong, so the answer
//! must pass a comparison with its parent. If it doesn't, the search is repeated with more rounds.

use std::collections::BTreeSet;

use super::revisions::{ComparedPoint, Revisions};
use crate::engine::ComparisonOptions;
use crate::math::stats::{TestResult, Verdict, VerdictRule};
use crate::model::{Bindings, Error, Result};

/// The most rounds for deciding on one commit, in each attempt. Later attempts go on from the samples of earlier ones.
const ATTEMPT_ROUNDS: [u32; 3] = [25, 100, 400];
/// A comparison that should show a regression gets this many times the rounds of one that only guides the search.
const CONFIRMATION_FACTOR: u32 = 4;
/// If a commit explains less than this share of a point's regression, the rest of the range is searched too.
const EXPLAINED_SHARE: f64 = 0.75;
const MAX_REGRESSIONS: usize = 8;

/// Points that are significantly worse at one commit than at an earlier one. Commits are indices into the range.
#[derive(Debug, Clone)]
pub struct Regression {
    pub from: usize,
    pub to: usize,
    /// The worst first.
    pub points: Vec<(Bindings, TestResult)>,
}

impl Regression {
    /// Whether it names a commit, and not just a range.
    pub fn is_one_commit(&self) -> bool {
        self.to == self.from + 1
    }

    fn result(&self, point: &Bindings) -> Option<&TestResult> {
        self.points.iter().find(|(own, _)| own == point).map(|(_, result)| result)
    }

    fn names(&self) -> Vec<Bindings> {
        self.points.iter().map(|(point, _)| point.clone()).collect()
    }
}

#[derive(Debug)]
pub struct Bisection {
    /// The comparison of the range's two ends.
    pub overall: Vec<(Bindings, TestResult)>,
    /// Oldest first.
    pub regressions: Vec<Regression>,
    /// The commits that were skipped, because they don't build or run.
    pub broken: BTreeSet<usize>,
    /// The regressions that are gone again within the range, each with the commit at which it is.
    pub reverted: Vec<(Regression, usize)>,
    /// Whether the search stopped at its limit on the number of regressions.
    pub has_more: bool,
}

impl Bisection {
    /// The points that are worse at the end of the range, and that no regression accounts for.
    pub fn unexplained(&self) -> impl Iterator<Item = &Bindings> {
        let worse = self.overall.iter().filter(|(_, result)| result.verdict == Verdict::Worse).map(|(point, _)| point);
        worse.filter(|point| self.regressions.iter().all(|regression| regression.result(point).is_none()))
    }

    /// Whether there is a regression, and commits have been named for all of it.
    pub fn is_answered(&self) -> bool {
        let are_named = !self.regressions.is_empty() && self.regressions.iter().all(Regression::is_one_commit);
        are_named && !self.has_more && self.unexplained().next().is_none()
    }

    /// Whether only commits that can't be measured keep a regression from naming one.
    pub fn is_blocked(&self, regression: &Regression) -> bool {
        (regression.from + 1..regression.to).all(|commit| self.broken.contains(&commit))
    }
}

/// `options` apply to each comparison.
pub fn bisect(revisions: &mut Revisions<'_>, options: ComparisonOptions) -> Result<Bisection> {
    let last = revisions.range.commits.len() - 1;
    let mut search = Search { revisions, options, broken: BTreeSet::new() };
    let mut overall = Vec::new();
    // A noisy point that hasn't changed would use up all the rounds, so it gets them only if no other is worse.
    for rounds in [ATTEMPT_ROUNDS[1], u32::MAX] {
        overall = search.compare_ends(last, rounds)?;
        if overall.iter().all(|(_, result)| result.verdict != Verdict::Inconclusive)
            || overall.iter().any(|(_, result)| result.verdict == Verdict::Worse)
        {
            break;
        }
    }
    let (mut pending, mut regressions) = (Vec::from_iter(search.worse_among(0, last, overall.clone())), Vec::new());
    let mut reverted = Vec::new();
    while regressions.len() + reverted.len() < MAX_REGRESSIONS
        && let Some(whole) = pending.pop()
    {
        let found = search.narrow(&whole)?;
        let Some(recovery) = search.recovery(&whole, &found)? else {
            pending.extend(search.unexplained(whole, &found)?);
            regressions.push(found);
            continue;
        };
        pending.extend(search.outside(&whole, [found.from, recovery])?);
        match search.confirm([found.from, recovery], &found.names(), ATTEMPT_ROUNDS[0])? {
            Some(_) => regressions.push(found),
            None => reverted.push((found, recovery)),
        }
    }
    regressions.sort_by_key(|regression| regression.to);
    Ok(Bisection { overall, regressions, broken: search.broken, reverted, has_more: !pending.is_empty() })
}

struct Search<'s, 'r> {
    revisions: &'s mut Revisions<'r>,
    options: ComparisonOptions,
    broken: BTreeSet<usize>,
}

impl Search<'_, '_> {
    fn limited_to(&self, rounds: u32) -> ComparisonOptions {
        ComparisonOptions { max_rounds: rounds.min(self.options.max_rounds), ..self.options }
    }

    /// The relative change from old to new, which is above zero for a regression.
    fn worsening(&self, result: &TestResult) -> f64 {
        let (old, new) = result.old.zip(result.new).unwrap_or_default();
        let change = result.ratio.map_or((new - old) / old.abs(), f64::ln);
        if self.options.rule.higher_is_better { -change } else { change }
    }

    fn compare_ends(&mut self, last: usize, rounds: u32) -> Result<Vec<(Bindings, TestResult)>> {
        let options = self.limited_to(rounds);
        let compared = self.revisions.compare([0, last], None, options)?;
        if compared.iter().all(|point| point.result.verdict == Verdict::Missing) {
            let failure = |side: usize| compared.iter().find_map(|point| Some((side, point.failures[side].as_ref()?)));
            let Some((side, reason)) = failure(0).or_else(|| failure(1)) else {
                return Err(Error::input("the two ends of the range have no point in common"));
            };
            let commit = self.revisions.range.commits[side * last].describe();
            return Err(Error::input(format!("the range's end {commit} can't be measured: {reason}"))
                .help("choose two ends that build and run; commits between them may be broken"));
        }
        Ok(compared.into_iter().map(|point| (point.point, point.result)).collect())
    }

    fn worse_among(&self, from: usize, to: usize, mut points: Vec<(Bindings, TestResult)>) -> Option<Regression> {
        points.retain(|(_, result)| result.verdict == Verdict::Worse);
        points.sort_by(|(_, a), (_, b)| self.worsening(b).total_cmp(&self.worsening(a)));
        (!points.is_empty()).then_some(Regression { from, to, points })
    }

    /// Those of `points` that a comparison shows to be worse at the second commit.
    fn confirm(&mut self, [from, to]: [usize; 2], points: &[Bindings], rounds: u32) -> Result<Option<Regression>> {
        let options = self.limited_to(rounds * CONFIRMATION_FACTOR);
        let compared = self.revisions.compare([from, to], Some(points), options)?;
        Ok(self.worse_among(from, to, compared.into_iter().map(|point| (point.point, point.result)).collect()))
    }

    /// The narrowest range within `whole` over which its worst point can be shown to get worse.
    fn narrow(&mut self, whole: &Regression) -> Result<Regression> {
        let (points, mut ranges) = (whole.names(), Vec::new());
        let has_worst = |found: &Regression| found.result(&points[0]).is_some();
        for rounds in ATTEMPT_ROUNDS {
            let is_certain;
            (ranges, is_certain) = self.halve([whole.from, whole.to], &whole.points[0], rounds)?;
            let Some(narrowest) = ranges.pop() else { break };
            if let Some(found) = self.confirm(narrowest, &points, rounds)?.filter(has_worst) {
                return Ok(found);
            }
            if is_certain || rounds >= self.options.max_rounds {
                break;
            }
        }
        while let Some(range) = ranges.pop() {
            if let Some(found) = self.confirm(range, &points, ATTEMPT_ROUNDS[0])?.filter(has_worst) {
                return Ok(found);
            }
        }
        Ok(whole.clone())
    }

    /// Halves a range over which a point changes, until only broken commits are left within it. Returns the ranges on
    /// the way, and whether every decision was significant.
    fn halve(
        &mut self,
        [from, to]: [usize; 2],
        (point, result): &(Bindings, TestResult),
        rounds: u32,
    ) -> Result<(Vec<[usize; 2]>, bool)> {
        let half = Some(self.worsening(result) / 2.0).filter(|half| half.is_finite()).unwrap_or_default();
        let threshold = result.ratio.map_or(half.abs(), |ratio| (ratio.sqrt() - 1.0).abs());
        let options =
            ComparisonOptions { rule: VerdictRule { threshold, ..self.options.rule }, ..self.limited_to(rounds) };
        let (mut range, mut ranges, mut is_certain) = ([from, to], Vec::new(), true);
        while let Some(commit) = next_commit(range, &self.broken) {
            let mut compared = self.revisions.compare([from, commit], Some(std::slice::from_ref(point)), options)?;
            let result = match compared.pop() {
                Some(ComparedPoint { failures: [Some(reason), _], .. }) => {
                    let commit = self.revisions.range.commits[from].describe();
                    return Err(Error::negative(format!("{commit} ran before, but now it fails: {reason}")));
                }
                Some(point) if point.result.verdict != Verdict::Missing => point.result,
                point => {
                    let reason = point.and_then(|point| point.failures[1].clone());
                    self.revisions
                        .note(commit, &format!("is skipped: {}", reason.unwrap_or("it lacks the point".into())));
                    self.broken.insert(commit);
                    continue;
                }
            };
            let is_slow = self.worsening(&result) > half;
            is_certain &= result.verdict != Verdict::Inconclusive;
            range[usize::from(is_slow == (half >= 0.0))] = commit;
            ranges.push(range);
            let (kind, left) = (if is_slow { "bad" } else { "good" }, range[1] - range[0]);
            let ratio = result.ratio.map(|ratio| format!(" (ratio {ratio:.3})")).unwrap_or_default();
            self.revisions.note(commit, &format!("is {kind}{ratio}; {left} left"));
        }
        Ok((ranges, is_certain))
    }

    /// If what was found costs more than its whole range does, the later commit that takes most of the excess back.
    fn recovery(&mut self, whole: &Regression, found: &Regression) -> Result<Option<usize>> {
        let (point, total) = &whole.points[0];
        let exceeds = |part: &TestResult| EXPLAINED_SHARE * self.worsening(part) > self.worsening(total);
        if found.to == whole.to || !found.result(point).is_some_and(exceeds) {
            return Ok(None);
        }
        let options = self.limited_to(ATTEMPT_ROUNDS[1]);
        let mut later = self.revisions.compare([found.to, whole.to], Some(std::slice::from_ref(point)), options)?;
        let Some(later) = later.pop().filter(|later| later.result.verdict == Verdict::Better) else { return Ok(None) };
        let (ranges, _) = self.halve([found.to, whole.to], &(later.point, later.result), ATTEMPT_ROUNDS[0])?;
        Ok(Some(ranges.last().map_or(whole.to, |range| range[1])))
    }

    /// The regressions that are left in `whole` beside the one that was found in it.
    fn unexplained(&mut self, mut whole: Regression, found: &Regression) -> Result<Vec<Regression>> {
        if next_commit([found.from, found.to], &self.broken).is_some() {
            // The worst point changes gradually, so searching for more of its regression would find nothing either.
            whole.points.retain(|(point, _)| found.result(point).is_none());
            return Ok(Vec::from_iter((!whole.points.is_empty()).then_some(whole)));
        }
        whole.points.retain(|(point, total)| {
            found.result(point).is_none_or(|part| self.worsening(part) < EXPLAINED_SHARE * self.worsening(total))
        });
        self.outside(&whole, [found.from, found.to])
    }

    /// The regressions of the points of `whole` before and after a part of its range.
    fn outside(&mut self, whole: &Regression, [start, end]: [usize; 2]) -> Result<Vec<Regression>> {
        let mut rest = Vec::new();
        for [from, to] in [[end, whole.to], [whole.from, start]] {
            if from < to && !whole.points.is_empty() {
                rest.extend(self.confirm([from, to], &whole.names(), ATTEMPT_ROUNDS[0])?);
            }
        }
        Ok(rest)
    }
}

/// The commit to try next: the middle of the longest stretch of untried ones. Broken commits tend to come in rows, so
/// this gets away from them sooner than trying their neighbours would.
fn next_commit([from, to]: [usize; 2], broken: &BTreeSet<usize>) -> Option<usize> {
    let tried: Vec<usize> = [from].into_iter().chain(broken.range(from + 1..to).copied()).chain([to]).collect();
    let longest = tried.windows(2).max_by_key(|ends| ends[1] - ends[0])?;
    (longest[1] - longest[0] > 1).then(|| longest[0].midpoint(longest[1]))
}
