//! Loads the experiment file that a git revision has.

use std::path::{Path, PathBuf};

use super::export::RevisionExport;
use crate::backend::Registry;
use crate::config::experiment::{Experiment, ExperimentRequest, Layers};
use crate::engine::LoadedExperiment;
use crate::host::{disk, git};
use crate::model::{Error, Result};

/// Where the revision has the working tree's experiment file, which may have been renamed since.
pub fn find(export: &RevisionExport, working: &Path) -> Result<Option<PathBuf>> {
    let file = disk::relative(working, &export.root);
    if export.tree.join(&file).exists() {
        return Ok(Some(file));
    }
    git::former_name(&export.root, &export.commit, &file)
}

/// Loads an exported `file` with the profiles and the `--set` flags that `working` has.
pub fn load(
    export: &RevisionExport,
    file: &Path,
    working: &Experiment,
    registry: &Registry,
) -> Result<LoadedExperiment> {
    let request = ExperimentRequest { file: export.tree.join(file), ..working.document.request.clone() };
    let layers = Layers::read(&request, &registry.format())?;
    for name in request.profiles.iter().filter(|name| !layers.has_profile(name)) {
        add_profile(&request.file, name, &working.document.snapshot().tree["profile"][name])?;
    }
    let loaded = LoadedExperiment::load(&request, registry)?;
    // A path in `--set` is relative to the current folder, which is in the working tree.
    let has_paths_to_move = !request.sets.is_empty() && !export.tree.starts_with(&export.root);
    if has_paths_to_move { loaded.relocated(&export.root, &export.tree, registry) } else { Ok(loaded) }
}

/// Gives an exported file a profile that only the working tree defines, so that both sides measure the same thing.
fn add_profile(file: &Path, name: &str, profile: &serde_json::Value) -> Result<()> {
    let mut text = std::fs::read_to_string(file).map_err(|error| Error::unreadable(file, error))?;
    let table = toml::to_string(&serde_json::json!({ "profile": { name: profile } }));
    text.extend(["\n", &table.map_err(|error| Error::unwritable(file, error))?]);
    disk::write(file, text.as_bytes())
}
