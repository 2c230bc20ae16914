//! Comparing two independent samples by rank.

use std::cell::RefCell;
use std::collections::HashMap;

use statrs::distribution::{ContinuousCDF, Normal};

use super::ALPHA;
use super::interval::{Interval, sorted};

/// The two-sided p-value of Mann and Whitney's test, with SciPy's defaults: exact where nothing is
/// tied and one side has at most 8 values, else normal, corrected for ties and continuity.
pub fn mann_whitney(left: &[f64], right: &[f64]) -> f64 {
    let pairs = (left.len() * right.len()) as f64;
    if pairs == 0.0 {
        return 1.0;
    }
    let ordered = sorted(right.iter().copied());
    let beaten =
        |value: &f64| ordered.partition_point(|other| other < value) + ordered.partition_point(|other| other <= value);
    let wins = left.iter().map(beaten).sum::<usize>() as f64 / 2.0;
    let fewer = wins.min(pairs - wins);
    let all = sorted(left.iter().chain(right).copied());
    let ties: f64 = all.chunk_by(|a, b| a == b).map(|run| (run.len() as f64).powi(3) - run.len() as f64).sum();
    let tail = if ties == 0.0 && left.len().min(right.len()) <= 8 {
        u_distribution(left.len(), right.len())[..=fewer as usize].iter().sum()
    } else {
        let count = all.len() as f64;
        let variance = pairs / 12.0 * (count + 1.0 - ties / (count * (count - 1.0)));
        if variance <= 0.0 {
            return 1.0;
        }
        Normal::standard().sf((pairs / 2.0 - fewer - 0.5) / variance.sqrt())
    };
    (2.0 * tail).min(1.0)
}

/// P(U = u) for u up to its mean, from the coefficients of the Gaussian binomial.
fn u_distribution(left: usize, right: usize) -> Vec<f64> {
    let (short, long) = (left.min(right), left.max(right));
    let mut chances = vec![0.0; short * long / 2 + 1];
    chances[0] = 1.0;
    for step in 1..=short {
        for u in (long + step..chances.len()).rev() {
            chances[u] -= chances[u - long - step];
        }
        for u in step..chances.len() {
            chances[u] += chances[u - step];
        }
        chances.iter_mut().for_each(|chance| *chance *= step as f64 / (long + step) as f64);
    }
    chances
}

/// The largest c with P(U < c) ≤ 2.5%.
fn critical_rank(left: usize, right: usize) -> usize {
    thread_local!(static KNOWN: RefCell<HashMap<(usize, usize), usize>> = RefCell::default());
    if left.min(right) > 50 {
        let pairs = (left * right) as f64;
        let spread = (pairs * (left + right + 1) as f64 / 12.0).sqrt();
        return (pairs / 2.0 + 0.5 + Normal::standard().inverse_cdf(ALPHA / 2.0) * spread) as usize;
    }
    let exact = || {
        let totals = u_distribution(left, right).into_iter().scan(0.0, |total, chance| {
            *total += chance;
            Some(*total)
        });
        totals.take_while(|total| *total <= ALPHA / 2.0 + 1e-12).count()
    };
    KNOWN.with_borrow_mut(|known| *known.entry((left, right)).or_insert_with(exact))
}

/// Hodges and Lehmann's 95% interval of `top ÷ bottom`, for sorted values above 0.
pub fn ratio_interval(top: &[f64], bottom: &[f64]) -> Option<Interval> {
    if *top.first()? <= 0.0 || *bottom.first()? <= 0.0 {
        return None;
    }
    let rank = critical_rank(top.len(), bottom.len());
    (rank > 0).then(|| Interval {
        low: nth_ratio(top, bottom, rank),
        high: nth_ratio(top, bottom, top.len() * bottom.len() + 1 - rank),
    })
}

/// The `rank`-th smallest of all ratios, found without listing them.
fn nth_ratio(top: &[f64], bottom: &[f64], rank: usize) -> f64 {
    // Positive floats are ordered like their bits, so bisecting the bits ends on an exact ratio.
    let mut low = (top[0] / bottom[bottom.len() - 1]).to_bits();
    let mut high = (top[top.len() - 1] / bottom[0]).to_bits();
    while low < high {
        let bound = f64::from_bits(low.midpoint(high));
        let (mut count, mut first) = (0, 0);
        let (mut largest_within, mut least_beyond) = (0.0_f64, f64::INFINITY);
        for value in top {
            while first < bottom.len() && value / bottom[first] > bound {
                first += 1;
            }
            count += bottom.len() - first;
            if let Some(divisor) = bottom.get(first) {
                largest_within = largest_within.max(value / divisor);
            }
            if first > 0 {
                least_beyond = least_beyond.min(value / bottom[first - 1]);
            }
        }
        if count >= rank { high = largest_within.to_bits() } else { low = least_beyond.to_bits() }
    }
    f64::from_bits(low)
}

/// Holm's adjusted p-values, in the order given.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut adjusted = vec![0.0; p_values.len()];
    let mut floor = 0.0_f64;
    for (position, index) in order.into_iter().enumerate() {
        floor = floor.max(p_values[index] * (p_values.len() - position) as f64).min(1.0);
        adjusted[index] = floor;
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn separated_samples_have_the_chance_of_two_orderings() {
        let p = mann_whitney(&[1.0, 2.0, 3.0, 4.0], &[5.0, 6.0, 7.0, 8.0]);
        assert!((p - 2.0 / 70.0).abs() < 1e-12);
        assert_eq!(mann_whitney(&[1.0; 9], &[1.0; 9]), 1.0);
    }

    #[test]
    fn critical_ranks_match_the_tables() {
        // Tables list the largest significant U, which is one less.
        assert_eq!([(3, 3), (4, 4), (8, 8), (20, 20), (5, 12)].map(|(n, m)| critical_rank(n, m)), [0, 1, 14, 128, 12]);
    }

    #[test]
    fn holm_steps_down_and_never_falls() {
        assert_eq!(holm(&[0.04, 0.01, 0.03]), [0.06, 0.03, 0.06]);
    }

    proptest! {
        #[test]
        fn a_ratio_by_rank_is_that_of_the_full_list(top in prop::collection::vec(1..40_u8, 1..12), bottom in prop::collection::vec(1..40_u8, 1..12)) {
            let (top, bottom) = (sorted(top.into_iter().map(f64::from)), sorted(bottom.into_iter().map(f64::from)));
            let all = sorted(top.iter().flat_map(|a| bottom.iter().map(move |b| a / b)));
            for (index, ratio) in all.iter().enumerate() {
                prop_assert_eq!(nth_ratio(&top, &bottom, index + 1), *ratio);
            }
        }
    }
}
