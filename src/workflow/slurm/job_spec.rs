//! The description of what a run's jobs are to measure.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::backend::Registry;
use crate::config::document::TreeSnapshot;
use crate::config::experiment::{ExperimentRequest, Layers};
use crate::engine::{JobCount, LoadedExperiment, RunOptions};
use crate::model::{Bindings, Key, Point, Result};

/// An experiment and the command line that it was submitted with. It holds a copy of the experiment's settings, so
/// that editing the files doesn't affect a job that is still queued.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobSpec {
    files: TreeSnapshot,
    request: ExperimentRequest,
    /// The host facts that hold on any node.
    pinned: Bindings,
    /// The folder that relative paths in `--set` start from.
    pub(super) cwd: PathBuf,
    /// The text of `--where`.
    pub condition: Option<String>,
    /// If given, the points to measure in place of the grid's.
    pub points: Option<Vec<Point>>,
    pub fail_fast: bool,
    pub retry_failed: bool,
    /// The value of `--jobs`, which applies inside each Slurm job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<JobCount>,
    /// Tells the jobs that follow this spec from those that were submitted before it was written.
    #[serde(default)]
    pub(super) team: Key,
    /// A hash of the files that the experiment names.
    pub(super) sources: Key,
    /// Whether the run has ever had jobs for a different spec. Its shards were then different too, so a point's samples
    /// may be in any journal.
    #[serde(rename = "follows_another")]
    pub(super) has_changed: bool,
}

impl JobSpec {
    pub fn of(layers: &Layers) -> Self {
        let (files, request, pinned) = layers.snapshot();
        let (cwd, team) = (std::env::current_dir().unwrap_or_default(), Key(rand::random()));
        Self { files, request, pinned, cwd, team, ..Self::default() }
    }

    /// A hash of the fields that decide what is measured.
    pub(super) fn key(&self) -> Key {
        let Self { files, request, pinned, condition, points, sources, .. } = self;
        Key::of(&(&files.tree, &request.profiles, &request.sets, pinned, condition, points, sources))
    }

    /// The experiment's layers as they were submitted, with `srun` as the default MPI launcher.
    pub(super) fn layers(&self, registry: &Registry) -> Result<Layers> {
        let (mut files, file) = (self.files.clone(), &self.request.file);
        if let Some(tree) = files.tree.as_object_mut()
            && let Some(site) = tree.entry("site").or_insert(serde_json::json!({})).as_object_mut()
        {
            site.entry("launcher").or_insert("srun".into());
        }
        let tree = files.restore(&format!("{} (as submitted)", file.display()), file.parent().unwrap_or(file))?;
        Ok(Layers::from_tree(tree, None, &self.request, &registry.format())?.with_pinned_facts(self.pinned.clone()))
    }

    /// A job always resumes, since an earlier try may have measured some of its points.
    pub(super) fn options(&self, loaded: &LoadedExperiment) -> Result<RunOptions> {
        Ok(RunOptions {
            points: self.points.clone(),
            resume: true,
            fail_fast: self.fail_fast,
            retry_failed: self.retry_failed,
            reads_other_parts: self.has_changed,
            slurm_team: Some(self.team),
            ..RunOptions::fresh(loaded.grid_where(self.condition.as_deref())?)
        })
    }
}
