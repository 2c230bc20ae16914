//! Rank-based comparison of two independent samples, and the correction for making many comparisons.

use std::cell::RefCell;
use std::collections::HashMap;

use statrs::distribution::{ContinuousCDF, Normal};

use super::ALPHA;
use super::interval::{Interval, sorted};

/// The two-sided p-value of the Mann-Whitney U test, with SciPy's defaults. It is exact if there are no ties and one
/// side has at most 8 values. Otherwise it uses the normal approximation, corrected for ties and continuity.
pub fn mann_whitney(left: &[f64], right: &[f64]) -> f64 {
    mann_whitney_above(left, right).min(mann_whitney_above(right, left))
}

/// The p-value of [`mann_whitney`] if `left` tends to be the larger, and otherwise 1.
pub(super) fn mann_whitney_above(left: &[f64], right: &[f64]) -> f64 {
    let pairs = (left.len() * right.len()) as f64;
    let ordered = sorted(right.iter().copied());
    let twice_wins =
        |value: &f64| ordered.partition_point(|other| other < value) + ordered.partition_point(|other| other <= value);
    let smaller_u = pairs - left.iter().map(twice_wins).sum::<usize>() as f64 / 2.0;
    if smaller_u >= pairs / 2.0 {
        return 1.0;
    }
    let all = sorted(left.iter().chain(right).copied());
    let ties: f64 = all.chunk_by(|a, b| a == b).map(|run| (run.len() as f64).powi(3) - run.len() as f64).sum();
    let tail = if ties == 0.0 && left.len().min(right.len()) <= 8 {
        u_distribution(left.len(), right.len())[..=smaller_u as usize].iter().sum()
    } else {
        let count = all.len() as f64;
        let variance = pairs / 12.0 * (count + 1.0 - ties / (count * (count - 1.0)));
        Normal::standard().sf((pairs / 2.0 - smaller_u - 0.5) / variance.sqrt())
    };
    (2.0 * tail).min(1.0)
}

/// P(U = u) for each u from 0 to the mean of U, from the coefficients of the Gaussian binomial.
fn u_distribution(left: usize, right: usize) -> Vec<f64> {
    let (short, long) = (left.min(right), left.max(right));
    let mut probabilities = vec![0.0; short * long / 2 + 1];
    probabilities[0] = 1.0;
    for step in 1..=short {
        for u in (long + step..probabilities.len()).rev() {
            probabilities[u] -= probabilities[u - long - step];
        }
        for u in step..probabilities.len() {
            probabilities[u] += probabilities[u - step];
        }
        probabilities.iter_mut().for_each(|probability| *probability *= step as f64 / (long + step) as f64);
    }
    probabilities
}

/// The largest c for which P(U < c) ≤ 2.5% ÷ `contenders`, given the two sample sizes.
fn critical_rank(left: usize, right: usize, contenders: usize) -> usize {
    thread_local!(static CACHE: RefCell<HashMap<[usize; 3], usize>> = RefCell::default());
    let tail = ALPHA / 2.0 / contenders as f64;
    if left.min(right) > 50 {
        let pairs = (left * right) as f64;
        let deviation = (pairs * (left + right + 1) as f64 / 12.0).sqrt();
        return (pairs / 2.0 + 0.5 + Normal::standard().inverse_cdf(tail) * deviation) as usize;
    }
    let exact = || {
        let mut total = 0.0;
        let in_tail = |probability: &f64| {
            total += probability;
            total <= tail + 1e-12
        };
        u_distribution(left, right).into_iter().take_while(in_tail).count()
    };
    CACHE.with_borrow_mut(|cache| *cache.entry([left, right, contenders]).or_insert_with(exact))
}

/// The Hodges-Lehmann 95% interval of the ratio of two samples. Both must be sorted. It is `None` if a value isn't
/// positive or if there are too few values.
pub fn ratio_interval(numerators: &[f64], denominators: &[f64]) -> Option<Interval> {
    ratio_interval_of_best(numerators, denominators, 1)
}

/// Like [`ratio_interval`], where one of the samples was chosen as the best of `contenders`.
pub(super) fn ratio_interval_of_best(numerators: &[f64], denominators: &[f64], contenders: usize) -> Option<Interval> {
    if *numerators.first()? <= 0.0 || *denominators.first()? <= 0.0 {
        return None;
    }
    let rank = critical_rank(numerators.len(), denominators.len(), contenders);
    (rank > 0).then(|| Interval {
        low: nth_ratio(numerators, denominators, rank),
        high: nth_ratio(numerators, denominators, numerators.len() * denominators.len() + 1 - rank),
    })
}

/// The `rank`-th smallest of all pairwise ratios, found without listing them.
fn nth_ratio(numerators: &[f64], denominators: &[f64], rank: usize) -> f64 {
    // Positive floats are ordered like their bits, so bisecting the bits ends on an exact ratio.
    let mut low = (numerators[0] / denominators[denominators.len() - 1]).to_bits();
    let mut high = (numerators[numerators.len() - 1] / denominators[0]).to_bits();
    while low < high {
        let bound = f64::from_bits(low.midpoint(high));
        let (mut count, mut first) = (0, 0);
        let (mut largest_below, mut smallest_above) = (0.0_f64, f64::INFINITY);
        for value in numerators {
            while first < denominators.len() && value / denominators[first] > bound {
                first += 1;
            }
            count += denominators.len() - first;
            if let Some(divisor) = denominators.get(first) {
                largest_below = largest_below.max(value / divisor);
            }
            if first > 0 {
                smallest_above = smallest_above.min(value / denominators[first - 1]);
            }
        }
        if count >= rank { high = largest_below.to_bits() } else { low = smallest_above.to_bits() }
    }
    f64::from_bits(low)
}

/// The p-values after the Holm-Bonferroni correction, in the order given.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut adjusted = vec![0.0; p_values.len()];
    let mut running_max = 0.0_f64;
    for (position, index) in order.into_iter().enumerate() {
        running_max = running_max.max(p_values[index] * (p_values.len() - position) as f64).min(1.0);
        adjusted[index] = running_max;
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn fully_separated_samples_have_the_exact_p_value() {
        let p = mann_whitney(&[1.0, 2.0, 3.0, 4.0], &[5.0, 6.0, 7.0, 8.0]);
        assert!((p - 2.0 / 70.0).abs() < 1e-12);
        assert_eq!(mann_whitney(&[1.0; 9], &[1.0; 9]), 1.0);
    }

    #[test]
    fn critical_ranks_match_the_tables() {
        // Tables list the largest significant U, which is one less.
        assert_eq!(
            [(3, 3), (4, 4), (8, 8), (20, 20), (5, 12)].map(|(n, m)| critical_rank(n, m, 1)),
            [0, 1, 14, 128, 12]
        );
    }

    #[test]
    fn holm_adjustment_keeps_the_order_of_p_values() {
        assert_eq!(holm(&[0.04, 0.01, 0.03]), [0.06, 0.03, 0.06]);
    }

    proptest! {
        #[test]
        fn nth_ratio_matches_the_full_sorted_list(left in vec(1..40_u8, 1..12), right in vec(1..40_u8, 1..12)) {
            let [left, right] = [left, right].map(|values| sorted(values.into_iter().map(f64::from)));
            let all = sorted(left.iter().flat_map(|a| right.iter().map(move |b| a / b)));
            for (index, ratio) in all.iter().enumerate() {
                prop_assert_eq!(nth_ratio(&left, &right, index + 1), *ratio);
            }
        }
    }
}
