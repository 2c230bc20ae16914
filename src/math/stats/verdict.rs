//! Decides whether new readings are better than, worse than or the same as old ones, for many points at once.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::rank::{holm, mann_whitney_above};
use super::sequential::{sequential_interval, sign_test_above};
use super::{ALPHA, Interval, median, ratio, ratio_interval, sorted};

/// This share of the threshold is added to it, so that rounding doesn't make a change of exactly that size count.
const ROUNDING: f64 = 1e-9;

/// A test of whether two series of readings differ.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SignificanceTest {
    MannWhitney,
    /// Mood's median test.
    Mood,
    /// A sequential sign test on paired rounds. It stays valid when it is repeated after every round.
    Sequential,
}

/// The conclusion for one pair of series. The variants are ordered with the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Worse,
    Better,
    /// The whole interval of the ratio is within the threshold.
    Same,
    Inconclusive,
    /// One side has no readings.
    Missing,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::Better => "better",
            Self::Same => "same",
            Self::Inconclusive => "inconclusive",
            Self::Missing => "missing",
        }
    }
}

/// How verdicts are reached: a change counts only if it is significantly larger than the threshold.
#[derive(Debug, Clone, Copy)]
pub struct VerdictRule {
    pub test: SignificanceTest,
    /// The smallest relative change that matters.
    pub threshold: f64,
    pub higher_is_better: bool,
}

/// The comparison of one pair of series.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TestResult {
    /// The median of the old readings.
    pub old: Option<f64>,
    /// The median of the new readings.
    pub new: Option<f64>,
    /// The ratio of new to old, if both are above zero.
    pub ratio: Option<f64>,
    /// The confidence interval of the ratio.
    pub interval: Option<Interval>,
    /// The p-value of the hypothesis that nothing changed.
    pub p_value: Option<f64>,
    /// The p-value of the hypothesis that the change is within the threshold, after Holm's correction.
    pub p_adjusted: Option<f64>,
    pub verdict: Verdict,
}

impl VerdictRule {
    /// Compares each pair of old and new series, with Holm's correction across the pairs. The sequential test matches
    /// the readings of a pair by their position.
    pub fn compare<'a>(&self, pairs: impl IntoIterator<Item = (&'a [f64], &'a [f64])>) -> Vec<TestResult> {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut results: Vec<TestResult> = pairs.iter().map(|(old, new)| self.test_pair(old, new)).collect();
        let adjusted = holm(&results.iter().filter_map(|result| result.p_adjusted).collect::<Vec<_>>());
        let tested = results.iter_mut().zip(pairs).filter(|(result, _)| result.p_adjusted.is_some());
        for ((result, (old, new)), p) in tested.zip(&adjusted) {
            result.p_adjusted = Some(*p);
            // With ties, the normal approximation can call samples significant that are too small for any ordering of
            // them to be.
            let is_significant = *p <= ALPHA
                && (self.test == SignificanceTest::Sequential
                    || self.test.can_decide(old.len(), new.len(), adjusted.len()));
            if is_significant {
                let is_better = (result.change() > 0.0) == self.higher_is_better;
                result.verdict = if is_better { Verdict::Better } else { Verdict::Worse };
            }
        }
        results
    }

    /// Tests one pair. Its `p_adjusted` still lacks Holm's correction, and its verdict is the one that stands if the
    /// change turns out not to be significant.
    fn test_pair(&self, old: &[f64], new: &[f64]) -> TestResult {
        let (sorted_old, sorted_new) = (sorted(old.iter().copied()), sorted(new.iter().copied()));
        let mut result = TestResult {
            old: median(&sorted_old),
            new: median(&sorted_new),
            ratio: None,
            interval: None,
            p_value: None,
            p_adjusted: None,
            verdict: Verdict::Missing,
        };
        let Some((old_median, new_median)) = result.old.zip(result.new) else { return result };
        (result.ratio, result.interval) =
            if self.test == SignificanceTest::Sequential && sorted_old[0].min(sorted_new[0]) > 0.0 {
                let ratios = sorted(old.iter().zip(new).map(|(old, new)| new / old));
                (median(&ratios), sequential_interval(&ratios))
            } else {
                (ratio(new_median, old_median), ratio_interval(&sorted_new, &sorted_old))
            };
        result.interval = result.interval.zip(result.ratio).map(|(interval, ratio)| interval.including(ratio));
        let threshold = self.threshold * (1.0 + ROUNDING);
        // Equal constants at or below zero have no ratio whose interval could show that they are the same.
        let are_equal_constants = old_median <= 0.0
            && old.iter().chain(new).all(|value| *value == old_median)
            && old.len().min(new.len()) >= 4;
        let is_same = are_equal_constants
            || result.interval.is_some_and(|Interval { low, high }| (1.0 - low).max(high - 1.0) <= threshold);
        let moved = |share: f64| old.iter().map(|old| old + share * old.abs()).collect::<Vec<_>>();
        let beyond_threshold = match result.change() {
            change if change > threshold => self.test.p_value_above(new, &moved(threshold)),
            change if change < -threshold => self.test.p_value_above(&moved(-threshold), new),
            _ => 1.0,
        };
        TestResult {
            p_value: Some(self.test.p_value(old, new)),
            p_adjusted: Some(beyond_threshold),
            verdict: if is_same { Verdict::Same } else { Verdict::Inconclusive },
            ..result
        }
    }

    /// Whether a comparison that is checked after every round has its answer. With `seeks_gain`, it is answer enough
    /// that there is no gain larger than the threshold.
    pub fn is_settled(&self, result: &TestResult, seeks_gain: bool) -> bool {
        let largest_gain = |Interval { low, high }| if self.higher_is_better { high - 1.0 } else { 1.0 - low };
        let rules_out_gain = result.interval.map(largest_gain).is_some_and(|gain| gain <= self.threshold);
        result.verdict < Verdict::Inconclusive || (seeks_gain && rules_out_gain)
    }
}

impl TestResult {
    /// The change from old to new, as a share of the old figure's size.
    fn change(&self) -> f64 {
        let (old, new) = (self.old.unwrap_or_default(), self.new.unwrap_or_default());
        self.ratio.map_or((new - old) / old.abs(), |ratio| ratio - 1.0)
    }
}

impl SignificanceTest {
    /// The two-sided p-value of the hypothesis that the two series don't differ.
    pub fn p_value(self, old: &[f64], new: &[f64]) -> f64 {
        self.p_value_above(new, old).min(self.p_value_above(old, new))
    }

    /// The two-sided p-value if `left` tends to be the larger, and otherwise 1.
    fn p_value_above(self, left: &[f64], right: &[f64]) -> f64 {
        match self {
            Self::MannWhitney => mann_whitney_above(left, right),
            Self::Mood => mood_above(left, right),
            Self::Sequential => sign_test_above(left, right),
        }
    }

    /// Whether series of these lengths could differ significantly at all, after correcting for `points` comparisons.
    pub fn can_decide(self, old: usize, new: usize, points: usize) -> bool {
        let separated: Vec<f64> = (0..old.min(200) + new.min(200)).map(|rank| rank as f64).collect();
        let (low, high) = separated.split_at(old.min(200));
        self.p_value(low, high) * points as f64 <= ALPHA
    }

    /// The fewest samples on each side for which [`can_decide`](Self::can_decide) is true.
    pub fn samples_needed(self, points: usize) -> usize {
        (1..200).find(|count| self.can_decide(*count, *count, points)).unwrap_or(200)
    }
}

/// The p-value of Mood's median test if `left` has more than its share above the common median, and otherwise 1. It
/// has SciPy's defaults: ties count as below, and Yates' correction applies.
fn mood_above(left: &[f64], right: &[f64]) -> f64 {
    let Some(middle) = median(&sorted(left.iter().chain(right).copied())) else { return 1.0 };
    let above = |values: &[f64]| values.iter().filter(|value| **value > middle).count() as f64;
    let (sizes, all_above) = ([left.len() as f64, right.len() as f64], above(left) + above(right));
    let total = sizes[0] + sizes[1];
    let deviation = (above(left) - sizes[0] * all_above / total - 0.5).max(0.0);
    let statistic = deviation * deviation * total.powi(3) / (sizes[0] * sizes[1] * all_above * (total - all_above));
    ChiSquared::new(1.0).ok().filter(|_| statistic.is_finite()).map_or(1.0, |chi| chi.sf(statistic))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(test: SignificanceTest, old: &[f64], new: &[f64]) -> Verdict {
        VerdictRule { test, threshold: 0.01, higher_is_better: false }.compare([(old, new)])[0].verdict
    }

    #[test]
    fn the_samples_needed_are_the_known_ones() {
        assert_eq!([1, 50, 500].map(|points| SignificanceTest::MannWhitney.samples_needed(points)), [4, 7, 11]);
        assert_eq!([1, 50].map(|points| SignificanceTest::Sequential.samples_needed(points)), [8, 14]);
    }

    #[test]
    fn a_verdict_needs_a_change_that_is_significantly_larger_than_the_threshold() {
        let around = |centre: f64, spread: f64| -> Vec<f64> {
            (0..10).map(|index| centre + spread * f64::from(index * 7 % 10 - 5)).collect()
        };
        for test in [SignificanceTest::MannWhitney, SignificanceTest::Mood, SignificanceTest::Sequential] {
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(102.0, 0.01)), Verdict::Worse);
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(98.0, 0.01)), Verdict::Better);
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(100.5, 0.01)), Verdict::Same);
            assert_eq!(verdict(test, &around(100.0, 3.0), &around(102.0, -3.0)), Verdict::Inconclusive);
            // Every new reading is above every old one, and the median by over 1%, but not significantly so.
            assert_eq!(verdict(test, &around(100.0, 0.1), &around(101.15, -0.1)), Verdict::Inconclusive);
            assert_eq!(verdict(test, &[100.0; 10], &[101.0; 10]), Verdict::Same);
            assert_eq!(verdict(test, &around(-100.0, 0.01), &around(-102.0, 0.01)), Verdict::Better);
            assert_eq!(verdict(test, &around(-100.0, 0.01), &around(-100.5, 0.01)), Verdict::Inconclusive);
            assert_eq!(verdict(test, &[100.0; 3], &[200.0; 3]), Verdict::Inconclusive);
            assert_eq!(verdict(test, &[0.0; 10], &[0.0; 10]), Verdict::Same);
            assert_eq!(verdict(test, &[0.0; 10], &[1.0; 10]), Verdict::Worse);
            assert_eq!(verdict(test, &[], &[1.0]), Verdict::Missing);
        }
    }

    #[test]
    fn figures_at_or_below_zero_have_no_ratio() {
        let rule = VerdictRule { test: SignificanceTest::Sequential, threshold: 0.01, higher_is_better: false };
        for (old, new) in [(-10.0, -1.0), (0.0, 0.0), (5.0, 0.0), (-1.0, 1.0)] {
            let result = rule.compare([(&[old; 8][..], &[new; 8][..])])[0];
            assert_eq!((result.ratio, result.interval), (None, None));
        }
    }
}
