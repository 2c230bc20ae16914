use statrs::distribution::{Binomial, DiscreteCDF};

use super::ALPHA;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// From the `rank`-th smallest value to the `rank`-th largest. Rank 0 bounds nothing.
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

/// The distribution-free 95% interval of the median. It needs 6 values.
pub fn median_interval(sorted: &[f64]) -> Option<Interval> {
    let below = Binomial::new(0.5, sorted.len() as u64).ok()?;
    Interval::at_rank(sorted, count_while(sorted.len() / 2, |k| below.cdf(k as u64) <= ALPHA / 2.0))
}

/// How many of `0..end` pass a test that passes up to some number and fails from there on.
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
        let ranks =
            |count: u32| median_interval(&sorted((1..=count).map(f64::from))).map(|found| (found.low, found.high));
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
