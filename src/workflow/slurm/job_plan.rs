//! Works out which jobs a run needs: the shards for each shape of job, and perhaps one job for the final stages.

use indexmap::IndexMap;

use crate::config::experiment::JobShape;
use crate::engine::{LoadedExperiment, PointIndex, RunOptions, RunPlan, ShardGroup};
use crate::model::{Point, Result};
use crate::results::journal::{Part, Shard};

/// The parts of a run, each with the shape of its job and its points.
pub struct JobPlan {
    plan: RunPlan,
    jobs: IndexMap<Part, (JobShape, Vec<PointIndex>)>,
}

impl JobPlan {
    /// Checks every point's settings, and plans the jobs. A shape that has a shard among `submitted` keeps that shard's
    /// count. Any other gets up to `slurm.jobs` shards, none of them empty.
    pub fn new(loaded: &mut LoadedExperiment, options: &RunOptions, submitted: &[Part]) -> Result<Self> {
        let experiment = loaded.experiment.clone();
        let plan = options.plan(&experiment)?;
        let points = plan.problems.iter().flat_map(|problem| &problem.points).chain(&plan.examples);
        let mut can_share_folder = experiment.layout.is_search;
        for point in points {
            let case = loaded.check(point.clone())?;
            can_share_folder = can_share_folder && loaded.backend.check_shared_folder(&case).is_ok();
        }
        let (mut jobs, mut splitting_shapes) = (IndexMap::new(), Vec::new());
        for (key, group) in ShardGroup::all(&plan, &experiment, true)? {
            let fixed = submitted.iter().filter_map(|part| part.shard()).find(|shard| shard.shape == key);
            let most = group.shape.jobs().min(group.max_shards(&experiment, can_share_folder));
            let mut shards = group.partition(fixed.map_or(most, |shard| shard.count));
            while fixed.is_none() && shards.iter().any(Vec::is_empty) {
                shards = group.partition(shards.iter().filter(|shard| !shard.is_empty()).count());
            }
            // The problems that share a setting may be in several jobs, even if none of them is split.
            let shares_settings = !experiment.layout.across.is_empty() && !experiment.layout.is_search;
            let is_split = shares_settings
                || group.shares_searches(shards.len())
                || shards.iter().any(|shard| plan.splits_a_problem(shard));
            splitting_shapes.extend(is_split.then(|| group.shape.clone()));
            let count = shards.len();
            for (number, points) in (1..).zip(shards) {
                jobs.insert(Part::Shard(Shard { shape: key, number, count }), (group.shape.clone(), points));
            }
        }
        // Any point of a problem that was split may become a finalist, so the final stages get the largest such shape.
        let gpus = |shape: &JobShape| shape.gpus.as_ref()?.0.rsplit(':').next()?.parse::<usize>().ok();
        let largest = splitting_shapes.into_iter().max_by_key(|shape| (shape.nodes(), gpus(shape), shape.cpus));
        if let Some(shape) = largest.filter(|_| experiment.layout.objective.is_some()) {
            jobs.insert(Part::Finals, (shape, Vec::new()));
        }
        Ok(Self { plan, jobs })
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.jobs.keys().copied()
    }

    pub fn contains(&self, part: Part) -> bool {
        self.jobs.contains_key(&part)
    }

    pub fn shape(&self, part: Part) -> &JobShape {
        &self.jobs[&part].0
    }

    /// A part's points, each with whether it is a baseline.
    pub fn points(&self, part: Part) -> impl Iterator<Item = (&Point, bool)> {
        self.jobs[&part].1.iter().map(|&(problem, index)| {
            (&self.plan.assignable_points(problem)[index], self.plan.problems[problem].baseline == Some(index))
        })
    }

    /// Groups parts into job arrays, each with one shape and at most `limit` tasks.
    pub fn arrays(parts: &[Part], limit: usize) -> impl Iterator<Item = &[Part]> {
        let shape = |part: &Part| part.shard().map(|shard| shard.shape);
        parts.chunk_by(move |a, b| shape(a) == shape(b)).flat_map(move |alike| alike.chunks(limit.max(1)))
    }
}
