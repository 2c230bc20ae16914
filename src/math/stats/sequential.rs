//! A confidence sequence for the median, based on Robbins' (1970) mixture martingale. Unlike an ordinary confidence
//! interval, it keeps its error rate when it is checked after every sample.

use statrs::function::factorial::ln_binomial;

use super::ALPHA;
use super::interval::{Interval, count_while, median};

/// The log likelihood ratio of a coin with a uniformly distributed bias against a fair coin, after `successes` in
/// `trials`.
fn log_evidence(successes: usize, trials: usize) -> f64 {
    trials as f64 * 2_f64.ln() - (trials as f64 + 1.0).ln() - ln_binomial(trials as u64, successes as u64)
}

/// The p-value of the sequential sign test that `left` tends to be larger than `right` at the same position. It is 1 ÷
/// the greatest evidence at any length at which `left` was ahead, so it stays valid however often it is checked. Like
/// a two-sided p-value, it leaves half of its error rate to the opposite direction.
pub(super) fn sign_test_above(left: &[f64], right: &[f64]) -> f64 {
    let (mut wins, mut losses, mut evidence, mut greatest) = (0.0, 0.0, 0.0_f64, 0.0_f64);
    for (left, right) in left.iter().zip(right).filter(|(left, right)| left != right) {
        *(if left > right { &mut wins } else { &mut losses }) += 1.0;
        // This is the step of `log_evidence` from one more trial.
        evidence += f64::ln(2.0 * if left > right { wins } else { losses } / (wins + losses + 1.0));
        if wins > losses {
            greatest = greatest.max(evidence);
        }
    }
    (-greatest).exp()
}

/// An interval for the median that is valid at all sample counts simultaneously. It needs at least 8 values.
pub fn sequential_interval(sorted: &[f64]) -> Option<Interval> {
    let count = sorted.len();
    Interval::at_rank(sorted, count_while(count.div_ceil(2), |k| log_evidence(k, count) >= -ALPHA.ln()))
}

/// Whether both ends of the sequential interval are within the fraction `precision` of the median.
pub fn is_precise(sorted: &[f64], precision: f64) -> bool {
    let (Some(middle), Some(interval)) = (median(sorted), sequential_interval(sorted)) else { return false };
    (middle - interval.low).max(interval.high - middle) <= precision * middle.abs()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::stats::sorted;

    #[test]
    fn the_sequential_interval_has_the_known_ranks() {
        let rank = |count: u32| sequential_interval(&sorted((1..=count).map(f64::from))).map(|interval| interval.low);
        assert_eq!([7, 8, 20, 100].map(rank), [None, Some(1.0), Some(4.0), Some(35.0)]);
    }

    #[test]
    fn the_sign_test_has_the_evidence_of_its_best_moment_in_its_own_direction() {
        let left: Vec<f64> = [-1.0; 2].into_iter().chain([1.0; 18]).chain([-1.0; 5]).collect();
        assert!((sign_test_above(&left, &[0.0; 25]).ln() + log_evidence(18, 20)).abs() < 1e-9);
        assert!((sign_test_above(&[0.0; 25], &left).ln() + log_evidence(2, 2)).abs() < 1e-9);
    }

    #[test]
    fn both_ends_of_the_interval_must_be_near_the_median() {
        assert!(is_precise(&[99.5, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.5], 0.01));
        assert!(!is_precise(&[100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 100.0, 101.5], 0.01));
    }
}
