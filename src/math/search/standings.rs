//! Compares the outcomes of a search: it scores them in each objective and limit, and finds the best.

use std::cmp::Ordering;

use super::Outcome;
use super::scores::{limit_scores, objective_scores};
use crate::math::stats::pareto_front;

pub struct Standings {
    /// The score of every outcome in each response. The responses are the objectives, followed by the limits.
    pub scores: Vec<Vec<f64>>,
    /// For each limit, the score that just meets it.
    pub thresholds: Vec<f64>,
    /// The indices of the feasible outcomes that no other dominates, one for each distinct set of scores.
    pub front: Vec<usize>,
    /// A single score for each outcome. It is 0 on the front, and falls with the distance behind the front and beyond
    /// each limit.
    pub merits: Vec<f64>,
}

impl Standings {
    /// An outcome is `None` if its point failed.
    pub fn new(outcomes: &[Option<&Outcome>]) -> Self {
        let count = |length: fn(&Outcome) -> usize| outcomes.iter().flatten().map(|it| length(it)).max().unwrap_or(0);
        let is_feasible = |outcome: &Option<&Outcome>| outcome.is_some_and(|it| it.limits.iter().all(|it| it.is_met));
        let mut is_eligible: Vec<bool> = outcomes.iter().map(is_feasible).collect();
        let (mut scores, mut thresholds) = (Vec::new(), Vec::new());
        for objective in 0..count(|outcome| outcome.losses.len()) {
            let loss =
                |outcome: &Option<&Outcome>| (*outcome)?.losses.get(objective).copied().filter(|it| it.is_finite());
            let losses: Vec<_> = outcomes.iter().map(loss).collect();
            // An earlier run may lack an objective altogether, and still has a front in the others.
            if losses.iter().any(Option::is_some) {
                is_eligible.iter_mut().zip(&losses).for_each(|(is_eligible, loss)| *is_eligible &= loss.is_some());
            }
            scores.push(objective_scores(&losses));
        }
        for limit in 0..count(|outcome| outcome.limits.len()) {
            let readings: Vec<_> = outcomes.iter().map(|outcome| (*outcome)?.limits.get(limit).copied()).collect();
            let (column, threshold) = limit_scores(&readings);
            scores.push(column);
            thresholds.push(threshold);
        }
        let mut standings = Self { scores, thresholds, front: Vec::new(), merits: Vec::new() };
        standings.front = standings.front_among((0..outcomes.len()).filter(|&index| is_eligible[index]));
        let merit = |index: usize| outcomes[index].map_or(f64::NEG_INFINITY, |_| standings.merit(index));
        standings.merits = (0..outcomes.len()).map(merit).collect();
        standings
    }

    pub fn objectives(&self) -> &[Vec<f64>] {
        &self.scores[..self.scores.len() - self.thresholds.len()]
    }

    pub fn limits(&self) -> &[Vec<f64>] {
        &self.scores[self.objectives().len()..]
    }

    /// An outcome's score in each objective.
    pub fn objectives_of(&self, index: usize) -> Vec<f64> {
        self.objectives().iter().map(|scores| scores[index]).collect()
    }

    fn front_among(&self, indices: impl Iterator<Item = usize>) -> Vec<usize> {
        let losses = |index: usize| self.objectives().iter().map(|scores| -scores[index]).collect();
        let mut items: Vec<(Vec<f64>, usize)> = indices.map(|index| (losses(index), index)).collect();
        items.sort_by(|left, right| left.0.partial_cmp(&right.0).unwrap_or(Ordering::Equal));
        items.dedup_by(|later, earlier| later.0 == earlier.0);
        pareto_front(items)
    }

    fn merit(&self, index: usize) -> f64 {
        // An outcome is behind another by what it lacks in the objective where it comes closest.
        let lead_over = |&other: &usize| {
            self.objectives().iter().map(|scores| scores[index] - scores[other]).fold(f64::NEG_INFINITY, f64::max)
        };
        let miss = |(scores, threshold): (&Vec<f64>, &f64)| (threshold - scores[index]).max(0.0);
        let misses: f64 = self.limits().iter().zip(&self.thresholds).map(miss).sum();
        self.front.iter().map(lead_over).fold(0.0, f64::min) - misses
    }
}

#[cfg(test)]
mod tests {
    use super::super::select_for_model;
    use super::super::testing::limited;
    use super::*;

    #[test]
    fn the_front_is_feasible_and_a_near_miss_ranks_above_a_far_one() {
        let outcomes = [
            limited(&[1.0, 1.0], 90.0, 10.0),
            limited(&[2.0, 8.0], 5.0, 10.0),
            limited(&[9.0, 9.0], 5.0, 10.0),
            limited(&[8.0, 2.0], 10.0, 10.0),
            limited(&[1.0, 1.0], 10.1, 10.0),
            limited(&[0.5, f64::NAN], 5.0, 10.0),
        ];
        let standings = Standings::new(&Vec::from_iter(outcomes.iter().map(Some).chain([None])));
        assert_eq!(standings.front, [1, 3]);
        let order = select_for_model(&standings.merits, 7);
        let place = |index| order.iter().position(|&other| other == index);
        assert!(place(3) < place(4) && place(4) < place(0) && place(1) < place(2) && order[6] == 6, "{order:?}");
    }
}
