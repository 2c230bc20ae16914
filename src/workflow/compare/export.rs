//! Exports the files of a git revision into a temporary folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::host::temporary::Temporary;
use crate::host::{allowlist, disk, git};
use crate::model::{Error, Key, Result};

/// The files of a git revision. Dropping it deletes them.
pub struct RevisionExport {
    /// The top folder of the working tree.
    pub root: PathBuf,
    /// The top folder of the exported files.
    pub tree: PathBuf,
    pub commit: String,
    _folder: Temporary,
}

impl RevisionExport {
    /// Exports a revision of the repository that holds `file` into a new folder under `scratch`.
    ///
    /// `scratch` should be outside the repository. Otherwise a build tool that searches parent folders would find the
    /// working tree.
    pub fn new(file: &Path, revision: &str, scratch: &Path) -> Result<Self> {
        let root = git::repository(file).ok_or_else(|| {
            Error::input(format!("{} is not in a git repository", file.display()))
                .help("`--against` compares with a git revision; `runner compare` takes two runs")
        })?;
        let commit = git::commit(root, revision)?.ok_or_else(|| {
            Error::input(format!("git knows no revision `{revision}`"))
                .help("give a branch, a tag or a commit, and fetch it first")
        })?;
        disk::create_folder(scratch)?;
        let unwritable = |error| Error::unwritable(scratch, error);
        let folder = Temporary::folder_in(scratch).map_err(unwritable)?;
        let tree = folder.path().canonicalize().map_err(unwritable)?.join(root.file_name().unwrap_or("tree".as_ref()));
        git::export(root, &commit, &tree)?;
        Ok(Self { root: root.into(), tree, commit, _folder: folder })
    }

    /// The folder that holds this export and any others.
    pub fn scratch(&self) -> &Path {
        self.tree.ancestors().nth(2).unwrap_or(&self.tree)
    }

    /// A place beside the exported files, which is deleted with them.
    pub fn private_folder(&self, name: &str) -> PathBuf {
        self.tree.with_file_name(format!(".runner-{name}"))
    }

    /// Makes the exported paths in a message relative, since they are gone when it is read.
    pub fn without_tree(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.tree.display()), "")
    }

    /// Copies a file of the working tree, given relative to its top, into the export.
    ///
    /// A link would let the revision's commands write to the working tree. The copy gets the oldest possible
    /// modification time, so that `make` doesn't take it to be up to date.
    pub fn copy_from_working_tree(&self, file: &Path) -> Result<()> {
        let to = self.tree.join(file);
        to.parent().map(disk::create_folder).transpose()?;
        drop(fs::remove_file(&to));
        fs::copy(self.root.join(file), &to)
            .and_then(|_| File::open(&to)?.set_modified(SystemTime::UNIX_EPOCH))
            .map_err(|error| Error::unwritable(&to, error))
    }

    /// Whether a file's content differs between the working tree and the export. A file that can't be read, or that is
    /// outside the read allowlist, counts as absent.
    pub fn differs(&self, file: &Path) -> bool {
        let hash = |path: PathBuf| allowlist::allows(&path).then(|| File::open(path).and_then(Key::of_reader).ok())?;
        hash(self.root.join(file)) != hash(self.tree.join(file))
    }
}

/// Those of `paths` that are inside `folder`, relative to it.
pub fn paths_within<'a>(folder: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> BTreeSet<PathBuf> {
    paths.into_iter().filter_map(|path| Some(disk::normalize(path).strip_prefix(folder).ok()?.to_owned())).collect()
}
