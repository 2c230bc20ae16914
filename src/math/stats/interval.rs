//! The median and its confidence interval.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::ALPHA;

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
    pub(super) fn including(self, value: f64) -> Self {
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
    let tail = ALPHA / (contenders + 1) as f64;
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
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median(&[]), None);
        assert_eq!(median(&[1.0, 2.0, 9.0]), Some(2.0));
        assert_eq!(median(&[1.0, 2.0, 4.0, 9.0]), Some(3.0));
    }
}
