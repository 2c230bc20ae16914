//! The median and its confidence interval.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::Statistics;

use super::ALPHA;

/// A final stage tests its limits after every round, and is held again if no finalist meets them. Simulations show that
/// dividing the error rate by this makes up for both.
const REPEATED_TESTS: f64 = 4.0;

/// A confidence interval, which includes both its ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// The interval from the `rank`-th smallest value to the `rank`-th largest, counting from 1. Rank 0 gives `None`.
    pub(super) fn at_rank(sorted: &[f64], rank: usize) -> Option<Self> {
        Some(Self { low: sorted[rank.checked_sub(1)?], high: sorted[sorted.len() - rank] })
    }

    /// This interval, grown if necessary to hold `value`.
    pub fn including(self, value: f64) -> Self {
        Self { low: self.low.min(value), high: self.high.max(value) }
    }
}

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

pub fn median(sorted: &[f64]) -> Option<f64> {
    let upper = *sorted.get(sorted.len() / 2)?;
    Some(f64::midpoint(sorted[(sorted.len() - 1) / 2], upper))
}

/// The ratio of two figures. There is none unless both are above zero: -1 is not a tenth as good as -10.
pub fn ratio(numerator: f64, denominator: f64) -> Option<f64> {
    (numerator > 0.0 && denominator > 0.0).then(|| numerator / denominator)
}

/// The distribution-free 95% confidence interval of the median, from order statistics. It needs at least 6 values.
pub fn median_interval(sorted: &[f64]) -> Option<Interval> {
    median_interval_of_best(sorted, 1)
}

/// The interval of the median of a series that was chosen as the best of `contenders`. It needs 6 values for up to 2
/// contenders, 7 for up to 5, and 8 for up to 11.
pub fn median_interval_of_best(sorted: &[f64], contenders: usize) -> Option<Interval> {
    // Any contender may win with an interval that is too good, but being chosen makes one that is too bad no likelier.
    rank_interval(sorted, ALPHA / (contenders + 1) as f64)
}

/// The interval of a median that a limit is tested on, where any of `contenders` may pass that test by luck. It holds
/// the interval that is shown for the best of them.
///
/// With too few values for an interval from order statistics, Student's t interval stands in, grown to hold them all.
/// Values that are all equal therefore count as exact. A single value has no interval.
pub fn limit_interval(sorted: &[f64], contenders: usize) -> Option<Interval> {
    let (tail, count) = (ALPHA / REPEATED_TESTS / (contenders + 1) as f64, sorted.len() as f64);
    let [low, .., high] = *sorted else { return None };
    if low == high {
        return Some(Interval { low, high });
    }
    rank_interval(sorted, tail).or_else(|| {
        let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - tail);
        let (mean, radius) = (sorted.mean(), quantile * sorted.std_dev() / count.sqrt());
        Some(Interval { low, high }.including(mean - radius).including(mean + radius))
    })
}

/// The [`limit_interval`] of fresh values. A single one counts as exact if there are `earlier` values and all equal it.
pub fn fresh_limit_interval(sorted: &[f64], earlier: &[f64], contenders: usize) -> Option<Interval> {
    match *sorted {
        [only] if !earlier.is_empty() && earlier.iter().all(|it| *it == only) => Interval::at_rank(sorted, 1),
        _ => limit_interval(sorted, contenders),
    }
}

/// The geometric mean. There is none unless every value is above zero, but a single value is its own mean.
pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    match values {
        [only] => Some(*only),
        _ => Some(values.geometric_mean()).filter(|mean| *mean > 0.0),
    }
}

/// The interval between order statistics that misses the median on each side with a probability of at most `tail`.
fn rank_interval(sorted: &[f64], tail: f64) -> Option<Interval> {
    let binomial = Binomial::new(0.5, sorted.len() as u64).ok()?;
    Interval::at_rank(sorted, count_while(sorted.len() / 2, |k| binomial.cdf(k as u64) <= tail))
}

/// Counts the numbers in `0..end` that pass a test, by binary search. All that pass must precede all that fail.
pub(super) fn count_while(end: usize, passes: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, end);
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_the_tabulated_ranks() {
        let ranks = |count: u32| {
            median_interval(&sorted((1..=count).map(f64::from))).map(|interval| (interval.low, interval.high))
        };
        assert_eq!(ranks(5), None);
        assert_eq!(ranks(6), Some((1.0, 6.0)));
        assert_eq!(ranks(20), Some((6.0, 15.0)));
        assert_eq!(ranks(100), Some((40.0, 61.0)));
    }

    #[test]
    fn more_contenders_need_more_values() {
        let needed =
            |contenders| (0..20).find(|count| median_interval_of_best(&vec![1.0; *count], contenders).is_some());
        assert_eq!([1, 2, 3, 5, 6, 11, 12].map(needed), [6, 6, 7, 7, 8, 8, 9].map(Some));
    }

    #[test]
    fn a_limit_has_an_interval_from_two_values_on() {
        assert_eq!(limit_interval(&[3.0], 1), None);
        assert_eq!(limit_interval(&[3.0, 3.0], 10), Some(Interval { low: 3.0, high: 3.0 }));
        for count in 2..40 {
            let values = sorted((1..=count).map(f64::from));
            let limit = limit_interval(&values, 10).unwrap();
            let shown = median_interval_of_best(&values, 10).or(Interval::at_rank(&values, 1)).unwrap();
            assert!(limit.low <= shown.low && limit.high >= shown.high, "{count}");
        }
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median(&[]), None);
        assert_eq!(median(&[1.0, 2.0, 9.0]), Some(2.0));
        assert_eq!(median(&[1.0, 2.0, 4.0, 9.0]), Some(3.0));
    }
}
