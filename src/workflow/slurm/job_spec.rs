//! What the jobs are to measure. It holds the experiment itself, so that a job which starts
//! tomorrow isn't changed by today's edits.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::backend::Registry;
use crate::config::document::Frozen;
use crate::config::experiment::{Layers, Request};
use crate::engine::{LoadedExperiment, Options};
use crate::model::{Bindings, Key, Point, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobSpec {
    files: Frozen,
    request: Request,
    pinned: Bindings,
    /// What paths in `--set` start from.
    pub cwd: PathBuf,
    /// `--where`.
    pub condition: Option<String>,
    pub points: Option<Vec<Point>>,
    pub fail_fast: bool,
    pub retry_failed: bool,
    /// A hash of the files that the experiment names.
    pub sources: Key,
    /// Whether an earlier order was dealt in another way.
    pub follows_another: bool,
}

impl JobSpec {
    pub fn of(layers: &Layers) -> Self {
        let (files, request, pinned) = layers.freeze();
        Self { files, request, pinned, cwd: std::env::current_dir().unwrap_or_default(), ..Self::default() }
    }

    /// Tells it from an order that calls for other measurements.
    pub fn key(&self) -> Key {
        Key::of(&(
            &self.files.tree,
            &self.request.profiles,
            &self.request.sets,
            &self.pinned,
            &self.condition,
            &self.points,
            self.sources,
        ))
    }

    pub fn layers(&self, registry: &Registry) -> Result<Layers> {
        let mut files = self.files.clone();
        if let Some(site) = files
            .tree
            .as_object_mut()
            .and_then(|tree| tree.entry("site").or_insert(serde_json::json!({})).as_object_mut())
        {
            site.entry("launcher").or_insert("srun".into());
        }
        let file = &self.request.file;
        let tree = files.thaw(&format!("{} (as submitted)", file.display()), file.parent().unwrap_or(file))?;
        Ok(Layers::of_tree(tree, None, &self.request, &registry.format())?.pinning(self.pinned.clone()))
    }

    pub fn options(&self, subject: &LoadedExperiment) -> Result<Options> {
        Ok(Options {
            points: self.points.clone(),
            resume: true,
            fail_fast: self.fail_fast,
            retry_failed: self.retry_failed,
            reads_other_parts: self.follows_another,
            ..Options::fresh(subject.grid_where(self.condition.as_deref())?)
        })
    }
}
