//! Penalised segmentation: the best fit of constant levels to a series, where each change of level has a price.
//!
//! Values are in units of the noise. A level gains from each value near it, by the log likelihood of Student's t, and
//! nothing from one that is far off, so that outliers can't pay for a step (Fearnhead and Rigaill 2019, "Changepoint
//! detection in the presence of outliers"). Levels lie on a fine grid, on which the Viterbi algorithm finds the exact
//! optimum. A value touches only the levels near it, so the time is linear in the length of the series.

use std::ops::Range;

/// The number of levels in one unit of noise.
const RESOLUTION: usize = 4;
/// A value that is this many units of noise from a level is an outlier to it.
const OUTLIER_DISTANCE: usize = 5;
const REACH: usize = RESOLUTION * OUTLIER_DISTANCE;
const DEGREES_OF_FREEDOM: f64 = 4.0;

/// What a level gains from a value at this distance.
pub fn gain(distance: f64) -> f64 {
    let loss = |distance: f64| (DEGREES_OF_FREEDOM + 1.0) / 2.0 * (distance * distance / DEGREES_OF_FREEDOM).ln_1p();
    (loss(OUTLIER_DISTANCE as f64) - loss(distance)).max(0.0)
}

/// Whether a value at this distance from a level says nothing in favour of it.
pub fn is_outlier(distance: f64) -> bool {
    distance.abs() >= OUTLIER_DISTANCE as f64
}

/// Divides a series into segments. Each of its positions has `width` consecutive `values`, none of them below zero.
pub fn segment(values: &[f64], width: usize, penalty: f64) -> Vec<Range<usize>> {
    let gains: Vec<f64> = (0..=2 * REACH).map(|at| gain(at.abs_diff(REACH) as f64 / RESOLUTION as f64)).collect();
    let near = |value: &f64| {
        let first = (value * RESOLUTION as f64).round() as usize;
        first..first + gains.len()
    };
    // For each level, the score of the best fit that ends on it, and where the last segment of that fit starts.
    let mut levels = vec![(0.0, 0); values.iter().map(|value| near(value).end).max().unwrap_or(0)];
    let (mut best, mut starts) = ((0.0, 0), Vec::new());
    for (position, values) in values.chunks(width).enumerate() {
        // The best score never falls, so a level loses nothing by waiting for a value near it before it is stepped to.
        let after_step = (best.0 - penalty, position);
        for value in values {
            for (level, gain) in levels[near(value)].iter_mut().zip(&gains) {
                if level.0 < after_step.0 {
                    *level = after_step;
                }
                level.0 += gain;
                if level.0 > best.0 {
                    best = *level;
                }
            }
        }
        starts.push(best.1);
    }
    let (mut segments, mut end) = (Vec::new(), starts.len());
    while end > 0 {
        segments.push(starts[end - 1]..end);
        end = starts[end - 1];
    }
    segments.reverse();
    segments
}
