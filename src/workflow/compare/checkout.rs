//! Prepares a git revision to be measured against the working tree, for `run --against`.

use std::collections::BTreeSet;
use std::path::Path;

use super::export::{RevisionExport, paths_within};
use crate::backend::Registry;
use crate::config::document::{Node, read_toml};
use crate::config::experiment::Case;
use crate::engine::LoadedExperiment;
use crate::host::{disk, git, signals};
use crate::model::{Point, Result};

/// The old side of `run --against`. Dropping it deletes the revision's files.
pub struct Checkout {
    /// The working tree's experiment, with its paths redirected to the revision's files.
    pub loaded: LoadedExperiment,
    /// Whether both sides run the same files, as far as the experiment names them.
    pub is_identical: bool,
    /// Whether the revision's own experiment file has different backend settings. Those are not measured.
    pub has_other_settings: bool,
    _export: RevisionExport,
}

impl Checkout {
    pub fn new(working: &mut LoadedExperiment, points: &[Point], revision: &str, registry: &Registry) -> Result<Self> {
        let document = working.experiment.document.clone();
        // A clean stop ends git before the files that it is writing are removed.
        signals::install_handlers()?;
        let export = RevisionExport::new(&document.path, revision, &document.site.cache.join("checkouts"))?;
        let (root, tree) = (&export.root, &export.tree);
        disk::create_folder(&tree.join(disk::relative(document.folder(), root)))?;

        // The files that the commands name, and with them those that are only listed as inputs.
        let (mut named, mut files) = (BTreeSet::new(), BTreeSet::new());
        for point in points {
            let fingerprint = working.fingerprint(&Case::new(&working.experiment, point.clone())?)?;
            named.extend(fingerprint.named.into_iter().chain(fingerprint.mentioned));
            files.extend(fingerprint.listed);
        }
        let (named, files) = (paths_within(root, &named), Vec::from_iter(paths_within(root, files.union(&named))));
        let ignored = git::untracked(root, &files, true)?;
        for file in &files {
            // A file that a command names has to exist. A listed file that the revision lacks may be a new source.
            if ignored.contains(file) || (named.contains(file) && !tree.join(file).exists()) {
                export.copy_from_working_tree(file)?;
            }
        }

        // If a build names none of its sources, any change in the repository may affect it.
        let has_unknown_sources = files.is_empty()
            && working.experiment.info.build.is_some_and(|keys| document.backend_table().get(keys.command).is_some());
        let is_identical = !files.iter().any(|file| export.differs(file))
            && (!has_unknown_sources || !git::differs(root, &export.commit)?);
        let settings = |file: &Path| {
            read_toml(file).ok().map(|file| ["backend", "override"].map(|key| file.get(key).map(Node::to_value)))
        };
        let old_settings = settings(&tree.join(disk::relative(&document.path, root)));
        let has_other_settings = old_settings.is_some() && old_settings != settings(&document.path);
        let mut loaded = working.relocated(root, tree, registry)?;
        loaded.revision = Some(export.commit.clone());
        Ok(Self { loaded, is_identical, has_other_settings, _export: export })
    }
}
