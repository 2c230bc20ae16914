//! Deals a plan's points out to shards. It depends on the plan alone, so every shard finds the same split.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;

use super::plan::Plan;
use crate::config::experiment::{Case, Experiment, Shape};
use crate::model::{Key, Point, Result};

/// A problem's index in the plan, and a point's in the problem.
pub type PointIndex = (usize, usize);

/// The points that need one shape of job.
pub struct ShardGroup {
    pub shape: Shape,
    /// By problem. A search is one item, whatever it goes on to visit.
    problems: IndexMap<usize, Vec<(Key, PointIndex)>>,
    /// Whether a problem's points are compared with one another.
    keeps_problems: bool,
    /// Whether one job could hold the finals of any problem.
    may_split: bool,
}

impl Plan {
    /// A hash of all that is dealt.
    pub fn deck(&self) -> Key {
        Key::of(&self.problems.iter().map(|problem| (&problem.values, &problem.points)).collect::<Vec<_>>())
    }

    /// The points that a shard may be dealt: for a search, one that stands for the problem.
    pub fn seats(&self, problem: usize) -> &[Point] {
        match self.examples.get(problem) {
            Some(example) if self.problems[problem].points.is_empty() => std::slice::from_ref(example),
            _ => &self.problems[problem].points,
        }
    }

    /// By the key of their shape, or with `by_shape` off, all under `None`.
    pub fn piles(&self, experiment: &Arc<Experiment>, by_shape: bool) -> Result<IndexMap<Option<Key>, ShardGroup>> {
        let layout = &experiment.layout;
        let keeps_problems = layout.goal.is_some() || layout.has_baseline;
        let mut piles: IndexMap<Option<Key>, ShardGroup> = IndexMap::new();
        let varies = by_shape && experiment.shape_varies();
        for problem in 0..self.problems.len() {
            for (index, point) in self.seats(problem).iter().enumerate() {
                let pile = match piles.first_mut().filter(|_| !varies) {
                    Some((_, pile)) => pile,
                    None => {
                        let shape =
                            if by_shape { Case::new(experiment, point.clone())?.shape()? } else { Shape::default() };
                        let key = by_shape.then(|| shape.key());
                        piles.entry(key).or_insert_with(|| ShardGroup {
                            shape,
                            problems: IndexMap::new(),
                            keeps_problems,
                            may_split: true,
                        })
                    }
                };
                pile.problems
                    .entry(problem)
                    .or_default()
                    .push((Key::of(&&point[..layout.params.len()]), (problem, index)));
            }
        }
        if layout.goal.is_some() {
            check_finals(&piles, experiment)?;
            let first = piles.values().next().map(|pile| (pile.shape.software(), pile.shape.partition.clone()));
            let are_alike =
                piles.values().all(|pile| Some((pile.shape.software(), pile.shape.partition.clone())) == first);
            piles.values_mut().for_each(|pile| pile.may_split = are_alike);
        }
        Ok(piles)
    }
}

/// A problem's finalists are measured in one job, which can be set up in only one way.
fn check_finals(piles: &IndexMap<Option<Key>, ShardGroup>, experiment: &Experiment) -> Result<()> {
    let mut software = HashMap::new();
    let mut problems =
        piles.values().flat_map(|pile| pile.problems.keys().map(|problem| (*problem, pile.shape.software())));
    if problems.all(|(problem, own)| *software.entry(problem).or_insert(own) == own) {
        return Ok(());
    }
    Err(experiment.document.root.nearest("slurm.setup")
        .error("the points of a problem differ in `slurm.setup` or their type of GPU, so no job could measure its finalists together")
        .help("list the parameter that they differ by in `objective.per`, or load modules in the command's own `shell`"))
}

impl ShardGroup {
    pub fn len(&self) -> usize {
        self.problems.values().map(Vec::len).sum()
    }

    /// The seats of each of `count` shards, in the plan's order. Those at the end may have none.
    pub fn deal(&self, count: usize) -> Vec<Vec<PointIndex>> {
        // With fewer problems than shards, one that is larger than an even share doesn't fit.
        let fits = if !self.keeps_problems {
            1
        } else if self.problems.len() >= count || !self.may_split {
            usize::MAX
        } else {
            self.len().div_ceil(count)
        };
        let mut bundles: Vec<(Key, Vec<PointIndex>)> = Vec::new();
        for points in self.problems.values() {
            // By hash, so that no parameter goes hand in hand with the node.
            let mut points = points.clone();
            points.sort_unstable();
            let pieces = points.len().div_ceil(fits);
            let piece = |first: usize| {
                (points[first].0, points[first..].iter().step_by(pieces).map(|(_, seat)| *seat).collect())
            };
            bundles.extend((0..pieces).map(piece));
        }
        bundles.sort_by_key(|(key, seats)| (Reverse(seats.len()), *key));
        let mut hands = vec![Vec::new(); count];
        let mut lightest: BinaryHeap<_> = (0..count).map(|shard| Reverse((0, shard))).collect();
        for (_, seats) in bundles {
            let Some(mut next) = lightest.peek_mut() else { break };
            next.0.0 += seats.len();
            hands[next.0.1].extend(seats);
        }
        hands.iter_mut().for_each(|hand| hand.sort_unstable());
        hands
    }
}

/// Whether a hand has only some of a problem's points.
pub fn splits_a_problem(plan: &Plan, hand: &[PointIndex]) -> bool {
    hand.chunk_by(|a, b| a.0 == b.0).any(|seats| seats.len() < plan.seats(seats[0].0).len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pile(sizes: &[usize], keeps_problems: bool) -> ShardGroup {
        let points = |(problem, size): (usize, &usize)| {
            (problem, (0..*size).map(|index| (Key::of(&(problem, index)), (problem, index))).collect())
        };
        ShardGroup {
            shape: Shape::default(),
            problems: sizes.iter().enumerate().map(points).collect(),
            keeps_problems,
            may_split: true,
        }
    }

    proptest! {
        #[test]
        fn every_point_is_dealt_once(sizes in prop::collection::vec(1..40_usize, 1..8), count in 1..12_usize, keeps: bool) {
            let hands = pile(&sizes, keeps).deal(count);
            let mut dealt = hands.concat();
            dealt.sort_unstable();
            let all: Vec<PointIndex> = sizes.iter().enumerate().flat_map(|(problem, size)| (0..*size).map(move |index| (problem, index))).collect();
            prop_assert_eq!(dealt, all);
            let lengths = || hands.iter().map(Vec::len);
            if !keeps {
                prop_assert!(lengths().max().unwrap() - lengths().min().unwrap() <= 1);
            } else if sizes.len() >= count {
                let holders = |problem| hands.iter().filter(|hand| hand.iter().any(|seat| seat.0 == problem)).count();
                prop_assert!((0..sizes.len()).all(|problem| holders(problem) == 1));
            }
        }
    }
}
