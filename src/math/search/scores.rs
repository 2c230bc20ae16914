//! Turns readings into the scores that the model fits, where higher is better.

/// Rank counts logarithmically, except within this share of the top, where noise may decide it.
const LEADING_SHARE: f64 = 0.1;

/// Scores with mean 0 and variance 1, or all 0 if nothing tells them apart. A failure scores lowest.
///
/// Each blends speed, which keeps the size of a gain, with rank, which separates the leaders when they are close.
/// Both flatten the slow end, where the differences are large and of no interest.
pub fn scores(readings: &[Option<f64>], maximize: bool) -> Vec<f64> {
    let merit = |reading: f64| if maximize { reading } else { -reading };
    let mut sorted: Vec<f64> = readings.iter().flatten().map(|&reading| merit(reading)).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let (Some(&worst), Some(&best)) = (sorted.first(), sorted.last()) else { return vec![0.0; readings.len()] };
    let speed = |merit: f64| match (worst > 0.0, best < 0.0) {
        (true, _) => merit / best,
        (_, true) => best / merit,
        // Ratios mean nothing across zero.
        _ => 0.0,
    };
    let standing = |merit: f64| {
        let ahead = sorted.len() - sorted.partition_point(|&other| other <= merit);
        -(ahead as f64 / sorted.len() as f64 + LEADING_SHARE).ln()
    };
    let speeds = standardised(readings.iter().map(|reading| speed(reading.map_or(worst, merit))).collect());
    let standings =
        standardised(readings.iter().map(|reading| standing(reading.map_or(f64::NEG_INFINITY, merit))).collect());
    standardised(speeds.iter().zip(standings).map(|(speed, standing)| speed + standing).collect())
}

fn standardised(values: Vec<f64>) -> Vec<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    values.iter().map(|value| if deviation > 1e-12 { (value - mean) / deviation } else { 0.0 }).collect()
}

/// Positions in `scores`, best first. Beyond `limit`, half are the best and half are spread over the rest.
pub fn most_telling(scores: &[f64], limit: usize) -> Vec<usize> {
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
        let found = scores(&times, false);
        assert_eq!(most_telling(&found, 4), [2, 0, 3, 1]);
        assert_eq!(found, scores(&times.map(|time| time.map(|time| time * 1024.0)), false));
        assert_eq!(found, scores(&times.map(|time| time.map(f64::recip)), true));
        assert_eq!(most_telling(&scores(&[Some(0.0), Some(-1.0), Some(1.0)], true), 3), [2, 0, 1]);
        assert_eq!(scores(&[Some(0.3); 7], false), [0.0; 7]);
    }

    #[test]
    fn a_long_history_keeps_its_best_and_a_spread_of_the_rest() {
        let scores: Vec<f64> = (0..12).map(f64::from).collect();
        assert_eq!(most_telling(&scores, 6), [11, 10, 9, 8, 5, 2]);
    }
}
