//! Finds what a checkout's build has written into the home folder, whose path a script can compute in countless ways.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::files;

/// The search takes the nearest files first, and goes no further than this.
const MAX_FILES: usize = 20_000;
const MAX_DEPTH: usize = 3;
/// File times advance in ticks of up to this length.
const TICK: Duration = Duration::from_millis(10);

/// The files that a build has written, each with its change time.
#[derive(Default)]
pub struct HomeProducts(HashMap<PathBuf, SystemTime>);

pub fn change_time(path: &Path) -> Option<SystemTime> {
    let metadata = path.metadata().ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32))
}

fn home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

impl HomeProducts {
    /// Adds the files that have changed since a build `started`, in the folders that `enters` accepts.
    pub fn add_since(&mut self, started: SystemTime, enters: impl Fn(&Path) -> bool) {
        let Some(home) = home().filter(|home| enters(home)) else { return };
        let deepest = home.components().count() + MAX_DEPTH;
        let found = files::walk(&home, MAX_FILES, |folder| folder.components().count() <= deepest && enters(folder));
        for (path, _) in found.into_iter().filter(|(_, metadata)| metadata.len() > 0) {
            self.0.extend(change_time(&path).filter(|changed| *changed + TICK >= started).map(|time| (path, time)));
        }
    }

    /// The files that the two sides may share, each with its change time now. Tools keep their caches in hidden
    /// folders, so a file in one of those counts only if the other side's build has written it again.
    pub fn suspects(&self) -> HashMap<PathBuf, SystemTime> {
        let home = home().unwrap_or_default();
        let is_in_cache = |path: &Path| {
            let folders = path.parent().and_then(|folder| folder.strip_prefix(&home).ok());
            folders.into_iter().flatten().any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let suspect = |(path, written): (&PathBuf, &SystemTime)| {
            change_time(path).filter(|now| now != written || !is_in_cache(path)).map(|now| (path.clone(), now))
        };
        self.0.iter().filter_map(suspect).collect()
    }
}
