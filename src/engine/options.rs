//! What one invocation is asked to measure, and how.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Instant;

use super::plan::RunPlan;
use crate::config::experiment::Experiment;
use crate::config::grid::Grid;
use crate::model::{Key, Point, Result};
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
            started: Instant::now(),
            store: None,
        }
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
