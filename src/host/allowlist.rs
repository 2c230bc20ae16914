//! Keeps a stranger's experiment from having files read that lie outside its own folders.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use crate::model::{Error, Result};

thread_local!(static INSIDE: RefCell<Option<Vec<PathBuf>>> = const { RefCell::new(None) });

/// While it lives, this thread reads an experiment's files only from some folders.
pub struct ReadAllowlist(Option<Vec<PathBuf>>);

impl ReadAllowlist {
    pub fn around<P: AsRef<Path>>(folders: impl IntoIterator<Item = P>) -> Self {
        let real = folders.into_iter().filter_map(|folder| folder.as_ref().canonicalize().ok());
        Self(INSIDE.replace(Some(real.collect())))
    }
}

impl Drop for ReadAllowlist {
    fn drop(&mut self) {
        INSIDE.set(self.0.take());
    }
}

/// Whether a file may be read, once its links are followed. Git's own folder is outside, since it may hold a token.
pub fn admits(path: &Path) -> bool {
    INSIDE.with_borrow(|folders| {
        let Some(folders) = folders else { return true };
        // What is missing is judged by the folder that it would be in, so that errors don't tell what exists outside.
        let Some(real) = path.ancestors().find_map(|above| Path::new(".").join(above).canonicalize().ok()) else {
            return false;
        };
        let mut inner = folders.iter().filter_map(|folder| real.strip_prefix(folder).ok());
        inner.any(|inner| inner.iter().all(|name| name != ".git"))
    })
}

pub fn check(path: &Path) -> Result<()> {
    if admits(path) { Ok(()) } else { Err(refusal(path)) }
}

pub fn refusal(path: &Path) -> Error {
    Error::input(format!("{} lies outside the repository or published folder, so it isn't read", path.display()))
        .help("keep the files that an experiment names beside it")
}
