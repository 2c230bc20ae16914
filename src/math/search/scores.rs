//! Converts readings to the scores that the model fits. A higher score is always better.

/// Ranks are scored on a logarithmic scale. This offset flattens it within the best tenth, where noise may decide the
/// order.
const RANK_OFFSET: f64 = 0.1;

/// Returns scores with mean 0 and variance 1, or all zeros if the readings are equal. A failed point scores lowest.
///
/// Each score is the sum of two parts. Speed relative to the best preserves the size of a gain, and rank separates the
/// best points when they are close. Both compress the slow end, where differences are large but of no interest.
pub fn scores(readings: &[Option<f64>], maximize: bool) -> Vec<f64> {
    let signed = |reading: f64| if maximize { reading } else { -reading };
    // Readings are negated when minimising, so that higher is better from here on.
    let sorted = crate::math::stats::sorted(readings.iter().flatten().map(|&reading| signed(reading)));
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
    let speeds = standardised(readings.iter().map(|reading| speed(reading.map_or(worst, signed))).collect());
    let rank_scores =
        standardised(readings.iter().map(|reading| rank_score(reading.map_or(f64::NEG_INFINITY, signed))).collect());
    standardised(speeds.iter().zip(rank_scores).map(|(speed, rank_score)| speed + rank_score).collect())
}

fn standardised(values: Vec<f64>) -> Vec<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    values.iter().map(|value| if deviation > 1e-12 { (value - mean) / deviation } else { 0.0 }).collect()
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
        let computed = scores(&times, false);
        assert_eq!(select_for_model(&computed, 4), [2, 0, 3, 1]);
        assert_eq!(computed, scores(&times.map(|time| time.map(|time| time * 1024.0)), false));
        assert_eq!(computed, scores(&times.map(|time| time.map(f64::recip)), true));
        assert_eq!(select_for_model(&scores(&[Some(0.0), Some(-1.0), Some(1.0)], true), 3), [2, 0, 1]);
        assert_eq!(scores(&[Some(0.3); 7], false), [0.0; 7]);
    }

    #[test]
    fn a_long_history_keeps_its_best_and_a_spread_of_the_rest() {
        let scores: Vec<f64> = (0..12).map(f64::from).collect();
        assert_eq!(select_for_model(&scores, 6), [11, 10, 9, 8, 5, 2]);
    }
}
