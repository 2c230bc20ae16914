//! What a sitting is asked to do.

use std::collections::HashSet;
use std::path::Path;

use super::plan::Plan;
use crate::config::experiment::Experiment;
use crate::config::grid::Grid;
use crate::model::{Error, Key, Point, Result};
use crate::results::journal::Part;

#[derive(Debug, Clone)]
pub struct Options {
    /// The experiment's grid, or a part of it.
    pub grid: Grid,
    /// The parameters of the points to measure in place of the grid's.
    pub points: Option<Vec<Point>>,
    pub resume: bool,
    pub fail_fast: bool,
    pub retry_failed: bool,
    /// The keys of the only problems to measure.
    pub only: Option<HashSet<Key>>,
    pub part: Part,
    /// Whether other journals may hold samples of this part's points, as after a change of the grid.
    pub reads_other_parts: bool,
    /// Whether a signal that stops runner reaches the measured programs too, as a scheduler's does.
    pub shares_signals: bool,
}

impl Options {
    pub fn fresh(grid: Grid) -> Self {
        Self {
            grid,
            points: None,
            resume: false,
            fail_fast: false,
            retry_failed: false,
            only: None,
            part: Part::Whole,
            reads_other_parts: false,
            shares_signals: false,
        }
    }

    pub fn plan(&self, experiment: &Experiment) -> Result<Plan> {
        match &self.points {
            Some(points) => Plan::of_points(
                experiment,
                points.iter().map(|params| self.grid.complete(params)).collect::<Result<_>>()?,
            ),
            None => Plan::new(experiment, &self.grid),
        }
    }

    /// Refuses a folder whose run is split in another way.
    pub(super) fn check_folder(&self, folder: &Path) -> Result<()> {
        let parts = Part::all_in(folder);
        let is_foreign = |other: &&Part| match (self.part, other) {
            (Part::Whole, other) => **other != Part::Whole,
            (Part::Shard(own), Part::Whole) => own.shape.is_none(),
            (Part::Shard(own), Part::Shard(other)) => {
                own.shape.is_none() && (other.shape, other.count) != (None, own.count)
            }
            _ => false,
        };
        let Some(other) = parts.iter().find(is_foreign) else { return Ok(()) };
        let (held, flags) = match other.shard() {
            Some(shard) if shard.shape.is_none() => {
                (format!("a run in {} shards", shard.count), format!("--shard I/{} --resume", shard.count))
            }
            _ => ("a run".into(), "--resume".into()),
        };
        Err(Error::input(format!("{} already holds {held}", folder.display()))
            .help(format!("continue it with `{flags}`, or choose another `--out`")))
    }
}
