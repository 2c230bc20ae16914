//! What one invocation is asked to measure, and how.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Instant;

use super::jobs::LocalJob;
use super::plan::RunPlan;
use super::team::Member;
use crate::config::experiment::Experiment;
use crate::config::grid::Grid;
use crate::model::{Key, Point, Result, TeamInfo};
use crate::results::journal::Part;

#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The experiment's grid, or a narrowed one.
    pub grid: Grid,
    /// If given, the parameter values of the points to measure in place of the grid's.
    pub points: Option<Vec<Point>>,
    pub resume: bool,
    pub fail_fast: bool,
    pub retry_failed: bool,
    /// If given, the keys of the only problems to measure.
    pub only_problems: Option<HashSet<Key>>,
    pub part: Part,
    /// Whether to read the other parts' journals too. After a change of the grid, they may hold samples of points that
    /// are now this part's.
    pub reads_other_parts: bool,
    /// Whether a signal that stops runner also reaches the measured programs, as a scheduler's does.
    pub shares_signals: bool,
    /// Which job this process is, if there are several on this machine.
    pub job: Option<LocalJob>,
    /// In a Slurm job, an id that all the jobs have which were submitted for the same `runner run`.
    pub slurm_team: Option<Key>,
    /// The moment from which `search.total_time` counts.
    pub started: Instant,
    /// The store that `search.from_store` reads, if it is not the site's.
    pub store: Option<PathBuf>,
}

impl RunOptions {
    /// The options for a new run of all of `grid`, in one part.
    pub fn fresh(grid: Grid) -> Self {
        Self {
            grid,
            points: None,
            resume: false,
            fail_fast: false,
            retry_failed: false,
            only_problems: None,
            part: Part::Whole,
            reads_other_parts: false,
            shares_signals: false,
            job: None,
            slurm_team: None,
            started: Instant::now(),
            store: None,
        }
    }

    /// The number of this job, counted from 1, if it is a helper of the one that writes the part's own journal.
    pub fn helper_number(&self) -> Option<usize> {
        self.job.as_ref().filter(|job| job.is_helper()).map(|job| job.index + 1)
    }

    /// This job's place in its team, if it has one. `shares_search` is whether its shard shares a search with others.
    pub(super) fn member(&self, shares_search: bool) -> Option<Member> {
        let (job, shard) = (self.job.as_ref(), self.part.shard());
        let id = self.slurm_team.or(job.map(|job| job.team)).filter(|_| job.is_some() || shares_search)?;
        let (index, size) = job.map_or((0, 1), |job| (job.index, job.count()));
        let (shards_before, shards) = shard.filter(|_| shares_search).map_or((0, 1), |it| (it.number - 1, it.count));
        let names = [shard.map(|shard| format!("shard {}", shard.number)), job.map(|job| job.device().into())];
        let device = Vec::from_iter(names.into_iter().flatten()).join(", ");
        let (index, size) = (shards_before * size + index, shards * size);
        Some(Member { info: TeamInfo { id, device }, index, size, spans_nodes: shares_search })
    }

    /// Plans the whole run, of which `part` and `only_problems` later select a share.
    pub fn plan(&self, experiment: &Experiment) -> Result<RunPlan> {
        let Some(points) = &self.points else { return RunPlan::new(experiment, &self.grid) };
        RunPlan::of_points(
            experiment,
            points.iter().map(|params| self.grid.complete_point(params)).collect::<Result<_>>()?,
        )
    }
}
