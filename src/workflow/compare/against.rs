//! A git revision, checked out in a scratch folder to be measured beside the working tree.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::Export;
use crate::backend::Registry;
use crate::config::document::{Node, read_toml};
use crate::config::experiment::Case;
use crate::engine::LoadedExperiment;
use crate::host::{disk, git};
use crate::model::{Key, Point, Result};

pub struct Checkout {
    /// The experiment of the working tree, measuring the revision's files.
    pub subject: LoadedExperiment,
    /// Whether both sides run the same files, as far as can be seen.
    pub is_identical: bool,
    /// Whether the revision's own experiment file has other backend settings, which aren't used.
    pub has_other_settings: bool,
    _export: Export,
}

impl Checkout {
    pub fn new(working: &mut LoadedExperiment, points: &[Point], revision: &str, registry: &Registry) -> Result<Self> {
        let document = working.experiment.document.clone();
        let export = Export::new(&document.path, revision, &document.site.cache.join("checkouts"))?;
        let (root, tree) = (&export.root, &export.tree);
        disk::create_folder(&tree.join(disk::relative(document.folder(), root)))?;

        let (mut named, mut listed) = (BTreeSet::new(), BTreeSet::new());
        for point in points {
            let recipe = working.backend.recipe(&Case::new(&working.experiment, point.clone())?)?;
            named.extend(recipe.named.into_iter().chain(recipe.mentioned));
            listed.extend(recipe.listed);
        }
        let inside = |files: BTreeSet<PathBuf>| -> BTreeSet<PathBuf> {
            files.iter().filter_map(|file| Some(disk::tidy(file).strip_prefix(root).ok()?.to_owned())).collect()
        };
        let (named, listed) = (inside(named), inside(listed));
        let ignored = git::untracked(root, &named.union(&listed).cloned().collect::<Vec<_>>(), true)?;
        // A file that the command names must be there. A listed one that the revision lacks may be new source.
        let is_lent = |file: &&PathBuf| ignored.contains(*file) || (named.contains(*file) && !tree.join(file).exists());
        named.union(&listed).filter(is_lent).try_for_each(|file| export.lend(file))?;

        let hash = |path: PathBuf| File::open(path).and_then(Key::of_reader).ok();
        let are_equal = named.union(&listed).all(|file| hash(root.join(file)) == hash(tree.join(file)));
        let hides_its_sources =
            working.experiment.info.build.is_some_and(|keys| document.backend_table().get(keys.command).is_some())
                && named.is_empty()
                && listed.is_empty();
        let is_identical = are_equal && (!hides_its_sources || !git::differs(root, &export.commit)?);
        let settings = |file: &Path| {
            read_toml(file).ok().map(|file| ["backend", "override"].map(|key| file.get(key).map(Node::to_value)))
        };
        let then = settings(&tree.join(disk::relative(&document.path, root)));
        let has_other_settings = then.is_some() && then != settings(&document.path);
        let mut subject = working.moved(root, tree, registry)?;
        subject.revision = Some(export.commit.clone());
        Ok(Self { subject, is_identical, has_other_settings, _export: export })
    }
}
