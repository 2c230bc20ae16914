//! Decides whether new readings are better than, worse than or the same as old ones, for many points at once.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::sequential::{log_evidence, sequential_interval};
use super::{ALPHA, Interval, holm, mann_whitney, median, ratio_interval, sorted};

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

/// How verdicts are reached: a change must be both statistically significant and larger than the threshold.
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
    /// The ratio of new to old.
    pub ratio: Option<f64>,
    /// The confidence interval of the ratio.
    pub interval: Option<Interval>,
    pub p_value: Option<f64>,
    /// The p-value after Holm's correction.
    pub p_adjusted: Option<f64>,
    pub verdict: Verdict,
}

impl VerdictRule {
    /// Compares each pair of old and new series, with Holm's correction across the pairs. The sequential test matches
    /// the readings of a pair by their position.
    pub fn compare<'a>(&self, pairs: impl IntoIterator<Item = (&'a [f64], &'a [f64])>) -> Vec<TestResult> {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut results: Vec<TestResult> = pairs.iter().map(|(old, new)| self.test_pair(old, new)).collect();
        let adjusted = holm(&results.iter().filter_map(|result| result.p_value).collect::<Vec<_>>());
        let tested = results.iter_mut().zip(pairs).filter(|(result, _)| result.p_value.is_some());
        for ((result, (old, new)), p) in tested.zip(&adjusted) {
            result.p_adjusted = Some(*p);
            // With ties, the normal approximation can call samples significant that are too small for any ordering of
            // them to be.
            let is_significant = *p <= ALPHA
                && (self.test == SignificanceTest::Sequential
                    || self.test.can_decide(old.len(), new.len(), adjusted.len()));
            result.verdict = self.verdict(result, is_significant);
        }
        results
    }

    /// Computes everything about a pair except the adjusted p-value and the verdict, which depend on the other pairs.
    fn test_pair(&self, old: &[f64], new: &[f64]) -> TestResult {
        let (sorted_old, sorted_new) = (sorted(old.iter().copied()), sorted(new.iter().copied()));
        let untested = TestResult {
            old: median(&sorted_old),
            new: median(&sorted_new),
            ratio: None,
            interval: None,
            p_value: None,
            p_adjusted: None,
            verdict: Verdict::Missing,
        };
        let Some((old_median, new_median)) = untested.old.zip(untested.new) else { return untested };
        let is_constant = sorted_old.iter().chain(&sorted_new).all(|value| *value == old_median)
            && sorted_old.len().min(sorted_new.len()) >= 4;
        let (ratio, interval) = match self.test {
            _ if is_constant && old_median <= 0.0 => (Some(1.0), Some(Interval { low: 1.0, high: 1.0 })),
            _ if sorted_old[0].min(sorted_new[0]) <= 0.0 => {
                (Some(new_median / old_median).filter(|ratio| ratio.is_finite()), None)
            }
            SignificanceTest::Sequential => {
                let ratios = sorted(old.iter().zip(new).map(|(old, new)| new / old));
                (median(&ratios), sequential_interval(&ratios))
            }
            _ => (Some(new_median / old_median), ratio_interval(&sorted_new, &sorted_old)),
        };
        let interval = interval
            .zip(ratio)
            .map(|(Interval { low, high }, ratio)| Interval { low: low.min(ratio), high: high.max(ratio) });
        TestResult { ratio, interval, p_value: Some(self.test.p_value(old, new)), ..untested }
    }

    fn verdict(&self, result: &TestResult, is_significant: bool) -> Verdict {
        let (old, new) = (result.old.unwrap_or_default(), result.new.unwrap_or_default());
        let change = result.ratio.filter(|_| old > 0.0).map_or((new - old) / old.abs(), |ratio| ratio - 1.0);
        // The small margin keeps a change of exactly the threshold from counting because of rounding.
        let threshold = self.threshold + 1e-12;
        let is_within_threshold = |Interval { low, high }| 1.0 - low <= threshold && high - 1.0 <= threshold;
        if is_significant && change.abs() > threshold {
            if (change > 0.0) == self.higher_is_better { Verdict::Better } else { Verdict::Worse }
        } else if result.interval.is_some_and(is_within_threshold) {
            Verdict::Same
        } else {
            Verdict::Inconclusive
        }
    }

    /// Whether the interval rules out any gain larger than the threshold.
    pub fn rules_out_gain(&self, result: &TestResult) -> bool {
        let largest_gain = |Interval { low, high }| if self.higher_is_better { high - 1.0 } else { 1.0 - low };
        result.interval.map(largest_gain).is_some_and(|gain| gain <= self.threshold)
    }
}

impl SignificanceTest {
    pub fn p_value(self, old: &[f64], new: &[f64]) -> f64 {
        match self {
            Self::MannWhitney => mann_whitney(old, new),
            Self::Mood => mood(old, new),
            Self::Sequential => {
                let (mut wins, mut rounds, mut max_evidence) = (0, 0, 0.0_f64);
                for (old, new) in old.iter().zip(new).filter(|(old, new)| old != new) {
                    (wins, rounds) = (wins + usize::from(new < old), rounds + 1);
                    max_evidence = max_evidence.max(log_evidence(wins, rounds));
                }
                (-max_evidence).exp()
            }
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

/// The p-value of Mood's median test, with SciPy's defaults: ties count as below, and Yates' correction applies.
fn mood(old: &[f64], new: &[f64]) -> f64 {
    let Some(middle) = median(&sorted(old.iter().chain(new).copied())) else { return 1.0 };
    let above = |values: &[f64]| values.iter().filter(|value| **value > middle).count() as f64;
    let (sizes, all_above) = ([old.len() as f64, new.len() as f64], above(old) + above(new));
    let total = sizes[0] + sizes[1];
    let deviation = ((above(old) - sizes[0] * all_above / total).abs() - 0.5).max(0.0);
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
    fn a_verdict_needs_both_significance_and_size() {
        let around = |centre: f64, spread: f64| -> Vec<f64> {
            (0..10).map(|index| centre + spread * f64::from(index * 7 % 10 - 5)).collect()
        };
        for test in [SignificanceTest::MannWhitney, SignificanceTest::Mood, SignificanceTest::Sequential] {
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(102.0, 0.01)), Verdict::Worse);
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(98.0, 0.01)), Verdict::Better);
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(100.5, 0.01)), Verdict::Same);
            assert_eq!(verdict(test, &around(100.0, 3.0), &around(102.0, -3.0)), Verdict::Inconclusive);
            assert_eq!(verdict(test, &[100.0; 3], &[200.0; 3]), Verdict::Inconclusive);
            assert_eq!(verdict(test, &[0.0; 10], &[0.0; 10]), Verdict::Same);
            assert_eq!(verdict(test, &[0.0; 10], &[1.0; 10]), Verdict::Worse);
            assert_eq!(verdict(test, &[], &[1.0]), Verdict::Missing);
        }
    }
}
