//! A git revision's files, in a scratch folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

use crate::host::{disk, git};
use crate::model::{Error, Result};

pub struct Export {
    /// The top of the working tree, and its counterpart.
    pub root: PathBuf,
    pub tree: PathBuf,
    pub commit: String,
    _folder: TempDir,
}

impl Export {
    /// Of the repository that holds `file`. `scratch` is outside it, so that build tools don't find the working tree above them.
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
        let folder = tempfile::tempdir_in(scratch).map_err(unwritable)?;
        let tree = folder.path().canonicalize().map_err(unwritable)?.join(root.file_name().unwrap_or("tree".as_ref()));
        git::export(root, &commit, &tree)?;
        Ok(Self { root: root.into(), tree, commit, _folder: folder })
    }

    /// Gives it a file of the working tree: a copy, so that it can't write there, and an old one, so that `make` doesn't trust it.
    pub fn lend(&self, file: &Path) -> Result<()> {
        let to = self.tree.join(file);
        to.parent().map(disk::create_folder).transpose()?;
        drop(fs::remove_file(&to));
        fs::copy(self.root.join(file), &to)
            .and_then(|_| File::open(&to)?.set_modified(SystemTime::UNIX_EPOCH))
            .map_err(|error| Error::unwritable(&to, error))
    }
}
