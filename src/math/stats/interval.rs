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
    let binomial = Binomial::new(0.5, sorted.len() as u64).ok()?;
    Interval::at_rank(sorted, count_while(sorted.len() / 2, |k| binomial.cdf(k as u64) <= ALPHA / 2.0))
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
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median(&[]), None);
        assert_eq!(median(&[1.0, 2.0, 9.0]), Some(2.0));
        assert_eq!(median(&[1.0, 2.0, 4.0, 9.0]), Some(3.0));
    }
}
