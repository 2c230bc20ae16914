//! Stops an untrusted experiment from making runner read files outside the experiment's own folders.
//!
//! Any code that reads a file which an experiment names must call [`check`] or [`allows`] first.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use crate::model::{Error, Result};

/// The canonical folders of each live guard. This is global, so that it also applies on rayon's threads.
static ACTIVE: RwLock<Vec<Arc<Vec<PathBuf>>>> = RwLock::new(Vec::new());

/// A guard that restricts reads to some folders, on every thread of the process, until it is dropped.
///
/// If several guards are alive, a file must be allowed by all of them, and they may be dropped in any order. A unit
/// test that creates one must run in a process of its own, or it will restrict the other tests.
pub struct ReadAllowlist(Arc<Vec<PathBuf>>);

impl ReadAllowlist {
    pub fn restrict_to<P: AsRef<Path>>(folders: impl IntoIterator<Item = P>) -> Self {
        let folders = Arc::new(folders.into_iter().filter_map(|folder| folder.as_ref().canonicalize().ok()).collect());
        ACTIVE.write().unwrap_or_else(PoisonError::into_inner).push(Arc::clone(&folders));
        Self(folders)
    }
}

impl Drop for ReadAllowlist {
    fn drop(&mut self) {
        ACTIVE.write().unwrap_or_else(PoisonError::into_inner).retain(|folders| !Arc::ptr_eq(folders, &self.0));
    }
}

/// Whether a file may be read, after following symbolic links. `.git` is never allowed, since it may hold a token.
pub fn allows(path: &Path) -> bool {
    ACTIVE.read().unwrap_or_else(PoisonError::into_inner).iter().all(|folders| {
        // A missing file is judged by its nearest existing ancestor, so that errors don't reveal what exists outside.
        let canonical = path.ancestors().find_map(|ancestor| Path::new(".").join(ancestor).canonicalize().ok());
        let mut relative = folders.iter().filter_map(|folder| canonical.as_ref()?.strip_prefix(folder).ok());
        relative.any(|relative| relative.iter().all(|name| name != ".git"))
    })
}

/// Fails if a file may not be read.
pub fn check(path: &Path) -> Result<()> {
    if allows(path) { Ok(()) } else { Err(denied_error(path)) }
}

pub fn denied_error(path: &Path) -> Error {
    Error::input(format!("{} lies outside the repository or published folder, so it isn't read", path.display()))
        .help("keep the files that an experiment names beside it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guards_nest_and_apply_to_every_thread() {
        // The allowlist is global, so the test runs again, alone, in a child process.
        if std::env::var_os("ALLOWLIST_TEST_CHILD").is_none() {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            let output = child.arg("allowlist::tests::guards_nest").env("ALLOWLIST_TEST_CHILD", "1").output().unwrap();
            return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
        }
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let allowed = || rayon::broadcast(|_| folders.each_ref().map(|folder| allows(&folder.path().join("file"))))[0];
        let outer = ReadAllowlist::restrict_to(&folders[..2]);
        drop(ReadAllowlist::restrict_to(&folders[..1]));
        assert_eq!(allowed(), [true, true, false]);
        let inner = ReadAllowlist::restrict_to(&folders[1..]);
        assert_eq!(allowed(), [false, true, false]);
        drop(outer);
        assert_eq!(allowed(), [false, true, true]);
        drop(inner);
        assert_eq!(allowed(), [true; 3]);
    }
}
