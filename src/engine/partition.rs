//! Partitions a plan's points into shards. The partition depends on the plan alone, so every shard computes the same
//! one without talking to the others.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;

use super::plan::{PointIndex, RunPlan};
use crate::config::experiment::{Case, Experiment, JobShape};
use crate::model::{Key, Result};
use crate::results::journal::Shard;

/// The points that need the same shape of job. Each group is partitioned on its own.
#[derive(Default)]
pub struct ShardGroup {
    pub shape: JobShape,
    /// The points by the index of their problem, each with a hash of its parameters.
    problems: IndexMap<usize, Vec<(Key, PointIndex)>>,
    /// Whether a problem's points are compared with each other, so that they are best measured on one machine.
    keeps_problems_whole: bool,
    /// Whether a problem may be split all the same, which needs a job that could run the final stage of any problem.
    may_split_problems: bool,
    /// Whether its problems are searches that several shards can make together, as Slurm jobs can.
    may_share_searches: bool,
}

impl ShardGroup {
    /// Groups a plan's points by the key of their shape. Without `by_shape`, all are in one group under `None`.
    pub fn all(plan: &RunPlan, experiment: &Arc<Experiment>, by_shape: bool) -> Result<IndexMap<Option<Key>, Self>> {
        let (layout, shape_varies) = (&experiment.layout, by_shape && experiment.shape_varies());
        let mut groups: IndexMap<Option<Key>, Self> = IndexMap::new();
        let mut first_problems = HashMap::new();
        for (problem, planned) in plan.problems.iter().enumerate() {
            // The problems that share a setting under `objective.across` are partitioned as one.
            let first = *first_problems.entry(Key::of(&layout.group_of(&planned.values))).or_insert(problem);
            for (index, point) in plan.assignable_points(problem).iter().enumerate() {
                // Rendering a shape is slow, so one that doesn't vary is rendered only for the first point.
                let group = if shape_varies || groups.is_empty() {
                    let shape =
                        if by_shape { Case::new(experiment, point.clone())?.shape()? } else { JobShape::default() };
                    groups.entry(by_shape.then(|| shape.key())).or_insert_with(|| Self { shape, ..Self::default() })
                } else {
                    &mut groups[0]
                };
                let hash = Key::of(&&point[..layout.params.len()]);
                group.problems.entry(first).or_default().push((hash, (problem, index)));
            }
        }
        if layout.objective.is_some() {
            check_one_setup_per_problem(groups.values(), experiment)?;
        }
        let setups: Vec<_> =
            groups.values().map(|group| (group.shape.environment_key(), group.shape.partition.clone())).collect();
        let may_split = layout.objective.is_none() || setups.iter().all(|setup| *setup == setups[0]);
        for group in groups.values_mut() {
            group.keeps_problems_whole = layout.objective.is_some() || layout.has_baseline;
            group.may_split_problems = may_split && !layout.is_search;
            group.may_share_searches = may_split && layout.is_search && by_shape;
        }
        Ok(groups)
    }

    /// Whether each of `count` shards has all the searches, because there are too few to give each shard its own.
    pub fn shares_searches(&self, count: usize) -> bool {
        self.may_share_searches && self.problems.len() < count
    }

    /// The most shards that can have anything to do. They share a search only if they can share the experiment's folder.
    pub fn max_shards(&self, experiment: &Experiment, can_share_folder: bool) -> usize {
        match (self.may_share_searches, can_share_folder) {
            (true, true) => self.problems.len().saturating_mul(experiment.search.max_points()),
            (true, false) => self.problems.len(),
            (false, _) => self.point_count(),
        }
    }

    fn point_count(&self) -> usize {
        self.problems.values().map(Vec::len).sum()
    }

    /// Returns the points of each of `count` shards, in the plan's order. The last shards may be empty.
    ///
    /// Each problem is cut into bundles, and the bundles are balanced by longest-processing-time-first scheduling: the
    /// largest bundle that is left goes to the shard with the fewest points.
    pub fn partition(&self, count: usize) -> Vec<Vec<PointIndex>> {
        if self.shares_searches(count) {
            let mut all: Vec<PointIndex> = self.problems.values().flatten().map(|(_, index)| *index).collect();
            all.sort_unstable();
            return vec![all; count];
        }
        let max_bundle = if !self.keeps_problems_whole {
            1
        } else if self.problems.len() >= count || !self.may_split_problems {
            usize::MAX
        } else {
            // Whole problems would leave shards idle, so those that are larger than an even share are split.
            self.point_count().div_ceil(count)
        };
        let mut bundles: Vec<(Key, Vec<PointIndex>)> = Vec::new();
        for mut points in self.problems.values().cloned() {
            // Points are taken in the order of their hashes, so that no parameter is confounded with the node.
            points.sort_unstable();
            let step = points.len().div_ceil(max_bundle);
            let bundle = |first: usize| points[first..].iter().step_by(step).map(|(_, index)| *index).collect();
            bundles.extend((0..step).map(|first| (points[first].0, bundle(first))));
        }
        bundles.sort_by_key(|(hash, bundle)| (Reverse(bundle.len()), *hash));
        let mut shards = vec![Vec::new(); count];
        let mut by_size: BinaryHeap<_> = (0..count).map(|shard| Reverse((0, shard))).collect();
        for (_, bundle) in bundles {
            let Some(Reverse((size, shard))) = by_size.pop() else { break };
            by_size.push(Reverse((size + bundle.len(), shard)));
            shards[shard].extend(bundle);
        }
        shards.iter_mut().for_each(|shard| shard.sort_unstable());
        shards
    }
}

/// What one shard measures.
#[derive(Default)]
pub struct ShardPoints {
    /// In the plan's order.
    pub points: Vec<PointIndex>,
    /// See [`ShardGroup::shares_searches`].
    pub shares_searches: bool,
}

pub fn points_of_shard(plan: &RunPlan, experiment: &Arc<Experiment>, shard: Shard) -> Result<ShardPoints> {
    let groups = ShardGroup::all(plan, experiment, shard.shape.is_some())?;
    let of_group = |group: &ShardGroup| ShardPoints {
        points: group.partition(shard.count).swap_remove(shard.number - 1),
        shares_searches: group.shares_searches(shard.count),
    };
    Ok(groups.get(&shard.shape).map(of_group).unwrap_or_default())
}

/// A problem's finalists are measured in one job, so all of its points must need the same software and type of GPU.
fn check_one_setup_per_problem<'g>(
    groups: impl Iterator<Item = &'g ShardGroup>,
    experiment: &Experiment,
) -> Result<()> {
    let mut first_setups = HashMap::new();
    let mut setups =
        groups.flat_map(|group| group.problems.keys().map(|problem| (*problem, group.shape.environment_key())));
    if setups.all(|(problem, setup)| *first_setups.entry(problem).or_insert(setup) == setup) {
        return Ok(());
    }
    let message = "the points of a problem differ in `slurm.setup` or their type of GPU, so no job could measure its \
                   finalists together";
    let help =
        "list the parameter that they differ by in `objective.per`, or load modules in the command's own `shell`";
    Err(experiment.document.root.nearest("slurm.setup").error(message).help(help))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_point_is_in_exactly_one_shard(
            sizes in prop::collection::vec(1..40_usize, 1..8), count in 1..12_usize, keeps_problems_whole: bool,
        ) {
            let points = |problem: usize| (0..sizes[problem]).map(move |index| (problem, index));
            let hashed = |problem| (problem, points(problem).map(|point| (Key::of(&point), point)).collect());
            let (problems, shape) = ((0..sizes.len()).map(hashed).collect(), JobShape::default());
            let group = ShardGroup { shape, problems, keeps_problems_whole, may_split_problems: true, ..ShardGroup::default() };
            let shards = group.partition(count);
            let mut assigned = shards.concat();
            assigned.sort_unstable();
            prop_assert_eq!(assigned, (0..sizes.len()).flat_map(points).collect::<Vec<_>>());
            let lengths = || shards.iter().map(Vec::len);
            if !keeps_problems_whole {
                prop_assert!(lengths().max().unwrap() - lengths().min().unwrap() <= 1);
            } else if sizes.len() >= count {
                let holders = |problem| shards.iter().filter(|shard| shard.iter().any(|at| at.0 == problem)).count();
                prop_assert!((0..sizes.len()).all(|problem| holders(problem) == 1));
            }
        }
    }
}
