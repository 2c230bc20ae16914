//! Converts readings to the scores that the model fits. A higher score is always better.

use super::LimitReading;
use crate::math::stats::sorted;

/// Ranks are scored on a logarithmic scale. This offset flattens it within the best tenth, where noise may decide the
/// order.
const RANK_OFFSET: f64 = 0.1;
/// Values that deviate by less than this differ only by rounding.
const MIN_DEVIATION: f64 = 1e-12;

/// Returns scores with mean 0 and variance 1, or all zeros if the losses are equal. A failed point scores lowest.
///
/// Each score is the sum of two parts. The root of the speed relative to the best preserves the size of a gain, and
/// rank separates the best points when they are close. Both compress the slow end, where differences are large but of
/// no interest.
pub fn objective_scores(losses: &[Option<f64>]) -> Vec<f64> {
    // Losses are negated, so that higher is better from here on.
    let readings: Vec<_> = losses.iter().map(|loss| loss.map(|loss| -loss)).collect();
    let sorted = sorted(readings.iter().flatten().copied());
    let (Some(&worst), Some(&best)) = (sorted.first(), sorted.last()) else { return vec![0.0; readings.len()] };
    let speed = |value: f64| match (worst > 0.0, best < 0.0) {
        (true, _) => value / best,
        (_, true) => best / value,
        // Ratios are meaningless when the readings include zero or have both signs.
        _ => 0.0,
    };
    let rank_score = |value: f64| {
        let ahead = sorted.len() - sorted.partition_point(|&other| other <= value);
        -(ahead as f64 / sorted.len() as f64 + RANK_OFFSET).ln()
    };
    let speeds = standardised(readings.iter().map(|reading| speed(reading.unwrap_or(worst)).sqrt()).collect());
    let rank_scores =
        standardised(readings.iter().map(|reading| rank_score(reading.unwrap_or(f64::NEG_INFINITY))).collect());
    standardised(speeds.iter().zip(rank_scores).map(|(speed, rank_score)| speed + rank_score).collect())
}

/// Returns scores with mean 0 and variance 1 for how far each point is inside a limit, and the score that just meets
/// it. A point without a reading scores lowest.
///
/// Distances are taken between the logarithms of the two sides where they have any. Large ones are compressed, so that
/// the model spends its accuracy near the limit.
pub fn limit_scores(readings: &[Option<LimitReading>]) -> (Vec<f64>, f64) {
    let has_logarithms = readings.iter().flatten().all(|it| !(it.value <= 0.0 || it.bound <= 0.0));
    let distance = |it: &LimitReading| {
        let difference = if has_logarithms { it.value.ln() - it.bound.ln() } else { it.value - it.bound };
        difference.is_normal().then_some(difference.abs())
    };
    let distances = sorted(readings.iter().flatten().filter_map(distance));
    let typical = distances.get(distances.len() / 2).copied().unwrap_or(1.0);
    // A limit without sides, or with equal ones as in `errors <= 0`, only says whether it is met.
    let margin = |it: &LimitReading| {
        let size = distance(it).map_or(1.0, |distance| distance / typical).min(1e9).asinh();
        if it.is_met { size } else { -size }
    };
    let worst = readings.iter().flatten().map(margin).fold(0.0, f64::min);
    let margins: Vec<f64> = readings.iter().map(|reading| reading.as_ref().map_or(worst, margin)).collect();
    let (mean, deviation) = mean_and_deviation(&margins);
    (standardised(margins), -mean / deviation.max(MIN_DEVIATION))
}

fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
}

fn standardised(values: Vec<f64>) -> Vec<f64> {
    let (mean, deviation) = mean_and_deviation(&values);
    values.iter().map(|value| if deviation > MIN_DEVIATION { (value - mean) / deviation } else { 0.0 }).collect()
}

/// Returns at most `limit` indices into `scores`, best first. If there are more scores than that, half of the indices
/// are the best ones and the other half are spread evenly over the rest.
pub fn select_for_model(scores: &[f64], limit: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&left, &right| scores[right].total_cmp(&scores[left]));
    if order.len() > limit {
        let rest = order.split_off(limit / 2);
        let wanted = limit - order.len();
        order.extend((0..wanted).map(|step| rest[step * rest.len() / wanted]));
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_keep_the_order_and_ignore_the_unit() {
        let times = [Some(2.0), None, Some(1.0), Some(8.0)];
        let computed = objective_scores(&times);
        assert_eq!(select_for_model(&computed, 4), [2, 0, 3, 1]);
        assert_eq!(computed, objective_scores(&times.map(|time| time.map(|time| time * 1024.0))));
        assert_eq!(computed, objective_scores(&times.map(|time| time.map(|time| -time.recip()))));
        assert_eq!(select_for_model(&objective_scores(&[Some(0.0), Some(1.0), Some(-1.0)]), 3), [2, 0, 1]);
        assert_eq!(objective_scores(&[Some(0.3); 7]), [0.0; 7]);
    }

    #[test]
    fn a_limit_is_met_exactly_by_the_scores_above_its_threshold() {
        let cases = [([1.0, 2.0, 3.0, 900.0], 2.0), ([0.0, 0.0, 1.0, 5.0], 0.0), ([-9.0, -2.0, 0.0, 4.0], -1.0)];
        for (values, bound) in cases.into_iter().chain([([f64::NAN; 4], f64::NAN)]) {
            let reading = |index: usize| Some(LimitReading { value: values[index], bound, is_met: index < 2 });
            let (scores, threshold) = limit_scores(&[reading(0), reading(1), reading(2), reading(3), None]);
            assert_eq!(Vec::from_iter(scores.iter().map(|&it| it > threshold)), [true, true, false, false, false]);
            assert!(bound.is_nan() || scores[2] > scores[3]);
        }
    }

    #[test]
    fn a_long_history_keeps_its_best_and_a_spread_of_the_rest() {
        let scores: Vec<f64> = (0..12).map(f64::from).collect();
        assert_eq!(select_for_model(&scores, 6), [11, 10, 9, 8, 5, 2]);
    }
}
