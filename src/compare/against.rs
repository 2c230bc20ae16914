//! A git revision, checked out in a scratch folder to be measured beside the working tree.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

use crate::backend::Registry;
use crate::engine::Subject;
use crate::error::{Error, Result};
use crate::experiment::Case;
use crate::grid::Point;
use crate::host::{disk, git};
use crate::model::Key;

pub struct Checkout {
    /// The experiment of the working tree, measuring the revision's files.
    pub subject: Subject,
    /// Whether both sides run the same files, as far as can be seen.
    pub is_identical: bool,
    _folder: TempDir,
}

impl Checkout {
    pub fn new(working: &mut Subject, points: &[Point], revision: &str, registry: &Registry) -> Result<Self> {
        let document = working.experiment.document.clone();
        let outside = || {
            Error::input(format!("{} is not in a git repository", document.path.display()))
                .help("`--against` compares with a git revision; `runner compare` takes two runs")
        };
        let root = git::repository(document.folder()).ok_or_else(outside)?;
        let commit = git::commit(root, revision)?.ok_or_else(|| {
            Error::input(format!("git knows no revision `{revision}`"))
                .help("give a branch, a tag or a commit, and fetch it first")
        })?;
        // Outside the repository, so that build tools don't find the working tree above them.
        let scratch = document.site.cache.join("checkouts");
        disk::create_folder(&scratch)?;
        let folder = tempfile::tempdir_in(&scratch).map_err(|error| Error::unwritable(&scratch, error))?;
        let tree = folder
            .path()
            .canonicalize()
            .map_err(|error| Error::unwritable(&scratch, error))?
            .join(root.file_name().unwrap_or("tree".as_ref()));
        git::export(root, &commit, &tree)?;
        disk::create_folder(&tree.join(disk::relative(document.folder(), root)))?;

        let (mut named, mut listed) = (BTreeSet::new(), BTreeSet::new());
        for point in points {
            let recipe = working.backend.recipe(&Case::new(&working.experiment, point.clone())?)?;
            named.extend(recipe.named);
            listed.extend(recipe.listed);
        }
        let inside = |files: BTreeSet<PathBuf>| -> BTreeSet<PathBuf> {
            files.iter().filter_map(|file| Some(disk::tidy(file).strip_prefix(root).ok()?.to_owned())).collect()
        };
        let (named, listed) = (inside(named), inside(listed));
        let ignored = git::ignored(root, &named.union(&listed).cloned().collect::<Vec<_>>())?;
        // A file that the command names must be there. A listed one that the revision lacks may be new source.
        let is_lent = |file: &&PathBuf| ignored.contains(*file) || (named.contains(*file) && !tree.join(file).exists());
        named.union(&listed).filter(is_lent).try_for_each(|file| lend(&root.join(file), &tree.join(file)))?;

        let hash = |path: PathBuf| File::open(path).and_then(Key::of_reader).ok();
        let are_equal = named.union(&listed).all(|file| hash(root.join(file)) == hash(tree.join(file)));
        let hides_its_sources =
            document.backend_table().get("build").is_some() && named.is_empty() && listed.is_empty();
        let is_identical = are_equal && (!hides_its_sources || !git::differs(root, &commit)?);
        let mut subject = working.moved(root, &tree, registry)?;
        subject.revision = Some(commit);
        Ok(Self { subject, is_identical, _folder: folder })
    }
}

/// A copy, so that the old side can't write to the working tree, and an old one, so that `make` doesn't trust it.
fn lend(from: &Path, to: &Path) -> Result<()> {
    to.parent().map(disk::create_folder).transpose()?;
    drop(fs::remove_file(to));
    fs::copy(from, to)
        .and_then(|_| File::open(to)?.set_modified(SystemTime::UNIX_EPOCH))
        .map_err(|error| Error::unwritable(to, error))
}
