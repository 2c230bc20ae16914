//! Expected hypervolume improvement: how much a point is expected to add to the region that the Pareto front dominates.
//! With one objective, this is plain expected improvement.
//!
//! The region that isn't dominated yet is divided into boxes. The objectives are modelled independently, so the volume
//! that a point is expected to cover in a box is the product of the lengths that it is expected to cover on its sides.

use std::ops::Range;

use super::gaussian_process::ScoreDistribution;
use crate::math::stats::sorted;

/// Volume is counted from this far below the front's lowest score in each objective. That gives a worth to a point
/// that extends one end of the front.
const REFERENCE_MARGIN: f64 = 0.5;
/// The number of boxes grows exponentially with that of the objectives, so only the largest are kept.
const MAX_BOXES: usize = 256;

/// For each objective, a range of indices into its levels. An end past the last level means that there is no bound.
type Sides = Vec<Range<usize>>;

/// The part of score space that a front doesn't dominate.
pub struct UndominatedRegion {
    /// For each objective, the reference point's score and then the front's, in ascending order.
    levels: Vec<Vec<f64>>,
    boxes: Vec<Sides>,
}

impl UndominatedRegion {
    /// `front` has the scores of each point. The result is `None` if it is empty.
    pub fn new(front: &[Vec<f64>]) -> Option<Self> {
        let levels_of = |objective: usize| {
            let mut levels = sorted(front.iter().map(|scores| scores[objective]));
            levels.dedup();
            levels.insert(0, levels[0] - REFERENCE_MARGIN);
            levels
        };
        let levels: Vec<Vec<f64>> = (0..front.first()?.len()).map(levels_of).collect();
        let corner = |scores: &Vec<f64>| -> Vec<usize> {
            scores.iter().zip(&levels).map(|(score, levels)| levels.partition_point(|level| level < score)).collect()
        };
        let mut corners: Vec<_> = front.iter().map(corner).collect();
        // In this order, each point of a front of two objectives adds just one box.
        corners.sort_by(|left, right| right.cmp(left));
        let mut region = Self { boxes: vec![levels.iter().map(|levels| 0..levels.len()).collect()], levels };
        corners.iter().for_each(|corner| region.remove_below(corner));
        Some(region)
    }

    /// Removes what a point dominates, given the index of its level in each objective.
    fn remove_below(&mut self, corner: &[usize]) {
        let mut boxes = Vec::new();
        for mut rest in std::mem::take(&mut self.boxes) {
            if rest.iter().zip(corner).any(|(side, &level)| side.start >= level) {
                boxes.push(rest);
                continue;
            }
            // Cut off the part beyond the corner in each objective in turn. What then remains is dominated.
            for (objective, &level) in corner.iter().enumerate() {
                if level < rest[objective].end {
                    let mut beyond = rest.clone();
                    (beyond[objective].start, rest[objective].end) = (level, level);
                    boxes.push(beyond);
                }
            }
        }
        if boxes.len() > MAX_BOXES {
            let mut sized: Vec<_> = boxes.into_iter().map(|sides| (self.volume(&sides), sides)).collect();
            sized.sort_by(|left, right| right.0.total_cmp(&left.0));
            boxes = sized.into_iter().take(MAX_BOXES).map(|(_, sides)| sides).collect();
        }
        self.boxes = boxes;
    }

    /// The volume of a box, in which a side without a bound ends just past the last level.
    fn volume(&self, sides: &Sides) -> f64 {
        let length = |(side, levels): (&Range<usize>, &Vec<f64>)| {
            levels.get(side.end).copied().unwrap_or(levels[side.end - 1] + REFERENCE_MARGIN) - levels[side.start]
        };
        sides.iter().zip(&self.levels).map(length).product()
    }

    /// The volume of the region that a point with these scores is expected to dominate.
    pub fn expected_improvement(&self, scores: &[ScoreDistribution]) -> f64 {
        let excesses = |(levels, score): (&Vec<f64>, &ScoreDistribution)| -> Vec<f64> {
            levels.iter().map(|&level| score.expected_excess(level)).chain([0.0]).collect()
        };
        let excesses: Vec<_> = self.levels.iter().zip(scores).map(excesses).collect();
        let length = |(side, excesses): (&Range<usize>, &Vec<f64>)| excesses[side.start] - excesses[side.end];
        self.boxes.iter().map(|sides| sides.iter().zip(&excesses).map(length).product::<f64>()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn improvement(front: &[&[f64]], means: &[f64], deviation: f64) -> f64 {
        let region = UndominatedRegion::new(&Vec::from_iter(front.iter().map(|scores| scores.to_vec()))).unwrap();
        region.expected_improvement(&Vec::from_iter(means.iter().map(|&mean| ScoreDistribution { mean, deviation })))
    }

    #[test]
    fn a_certain_point_gains_the_volume_that_it_alone_dominates() {
        let gains = |front: &[&[f64]], point: &[f64], volume: f64| {
            assert!((improvement(front, point, 1e-9) - volume).abs() < 1e-6, "{point:?}");
        };
        gains(&[&[1.0]], &[3.0], 2.0);
        let front: [&[f64]; 3] = [&[0.0, 4.0], &[4.0, 0.0], &[1.0, 1.0]];
        gains(&front, &[0.5, 0.5], 0.0);
        gains(&front, &[2.0, 3.0], 5.0);
        gains(&front, &[6.0, 0.0], 2.0 * REFERENCE_MARGIN);
        gains(&front, &[9.0, -1.0], 0.0);
        // The cube from -0.5 to 1, less the three arms of the front, which share the cube up to 0.
        gains(&[&[2.0, 0.0, 0.0], &[0.0, 2.0, 0.0], &[0.0, 0.0, 2.0]], &[1.0; 3], 3.375 - 3.0 * 0.25 - 0.125);
    }

    #[test]
    fn with_one_objective_it_is_expected_improvement() {
        assert!((improvement(&[&[1.0]], &[1.0], 2.0) - 2.0 / std::f64::consts::TAU.sqrt()).abs() < 1e-9);
    }

    #[test]
    fn many_objectives_take_a_bounded_number_of_boxes() {
        let point = |number: u32| (1..=8).map(|objective| f64::from(number * objective % 61)).collect();
        let region = UndominatedRegion::new(&Vec::from_iter((1..61).map(point))).unwrap();
        assert_eq!(region.boxes.len(), MAX_BOXES);
    }
}
