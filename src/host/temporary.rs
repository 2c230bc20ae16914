//! Files and folders that exist only for a while.
//!
//! A [`Temporary`] is removed when it is dropped, or when a signal ends runner. Its name says which process owns it, so
//! after `kill -9` a later runner can [`sweep`] it up without touching what is in use or what a user made.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::owner::Owner;

/// A name is this prefix, the owner, a hyphen and a number.
const PREFIX: &str = ".draft-";

struct Registry {
    paths: BTreeSet<PathBuf>,
    /// The folders that this process has swept. A cache may be large, so it is listed only once.
    swept: BTreeSet<PathBuf>,
    count: u64,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> =
        Mutex::new(Registry { paths: BTreeSet::new(), swept: BTreeSet::new(), count: 0 });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The path of a temporary file or folder.
#[derive(Debug)]
pub struct Temporary(PathBuf);

impl Temporary {
    /// An unused path in `parent`, for the caller or another program to create.
    pub fn path_in(parent: &Path) -> Self {
        sweep(parent);
        loop {
            let mut registry = registry();
            registry.count += 1;
            let path = parent.join(format!("{PREFIX}{}-{}", Owner::this_process(), registry.count));
            // An earlier process with the same PID may have left this name behind.
            if path.symlink_metadata().is_err() {
                registry.paths.insert(path.clone());
                return Self(path);
            }
        }
    }

    /// Creates a folder in `parent` that only this user can enter.
    pub fn folder_in(parent: &Path) -> io::Result<Self> {
        let folder = Self::path_in(&std::path::absolute(parent)?);
        DirBuilder::new().mode(0o700).create(&folder.0).map(|()| folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        registry().paths.remove(&self.0);
    }
}

/// Renames a temporary, or something inside one. It can't overlap with [`remove_all_and_exit`], so a folder is never
/// put in its place after a part of it has been removed.
pub fn persist(from: &Path, to: &Path) -> io::Result<()> {
    let _registry = registry();
    fs::rename(from, to)
}

/// Removes the temporaries in `folder` whose owners have ended.
pub fn sweep(folder: &Path) {
    if !registry().swept.insert(folder.into()) {
        return;
    }
    let owner = |name: &str| {
        let (owner, number) = name.strip_prefix(PREFIX)?.split_once('-')?;
        number.parse::<u64>().ok().and(Owner::parse(owner))
    };
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_str().and_then(owner).is_some_and(Owner::has_ended) {
            remove(&entry.path());
        }
    }
}

/// Removes this process's temporaries, and calls `exit`. Any thread that makes or drops one meanwhile is blocked.
pub fn remove_all_and_exit(exit: impl FnOnce()) {
    let registry = registry();
    for path in &registry.paths {
        // Another thread or a child may still be adding files.
        for _ in (0..100).take_while(|_| path.symlink_metadata().is_ok()) {
            remove(path);
        }
    }
    exit();
}

/// Symbolic links are removed, and never followed.
fn remove(path: &Path) {
    if fs::remove_file(path).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
        drop(fs::remove_dir_all(path));
    }
}
