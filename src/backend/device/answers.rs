//! Keeps what is slow to compute, such as a reference's answer, for the workers that follow this one.
//!
//! A final stage starts a new worker for every round. The folder belongs to runner's process, which removes it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::memory::Memory;
use crate::model::{Failure, Key};

/// Anything that takes less than this is computed again instead.
const MIN_TIME: Duration = Duration::from_millis(50);
const EXTENSION: &str = "arrays";

pub struct AnswerCache(pub PathBuf);

impl AnswerCache {
    pub fn path(&self, key: Key) -> PathBuf {
        self.0.join(key.to_string())
    }

    /// The arrays that `compute` gives, in this worker or gave in an earlier one.
    pub fn get_or_compute(
        &self,
        key: Key,
        compute: impl FnOnce() -> Result<Vec<Memory>, Failure>,
    ) -> Result<Vec<Memory>, Failure> {
        let path = self.path(key).with_extension(EXTENSION);
        if let Some(arrays) = read(&path) {
            return Ok(arrays);
        }
        let started = Instant::now();
        let arrays = compute()?;
        let bytes = arrays.iter().map(|array| array.len() as u64).sum();
        if started.elapsed() > MIN_TIME && self.make_room(bytes) && write(&path, &arrays).is_err() {
            drop(fs::remove_file(&path));
        }
        Ok(arrays)
    }

    /// Returns whether this many bytes fit, after removing the earlier arrays if need be. Compilers need the temporary
    /// folder too, and it may be in memory, so arrays get only an eighth of what is free.
    fn make_room(&self, bytes: u64) -> bool {
        let limit = rustix::fs::statvfs(&self.0).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize) / 8);
        let paths = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let files: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|it| it == EXTENSION)).collect();
        let used: u64 = files.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
        if bytes <= limit && used + bytes > limit {
            files.iter().for_each(|path| drop(fs::remove_file(path)));
        }
        bytes <= limit
    }
}

/// The file holds the number of arrays, and then each array after its length.
fn write(path: &Path, arrays: &[Memory]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(&arrays.len().to_ne_bytes())?;
    arrays.iter().try_for_each(|array| file.write_all(&array.len().to_ne_bytes()).and_then(|()| file.write_all(array)))
}

/// Returns `None` if the file is missing, or was cut short when its worker was killed.
fn read(path: &Path) -> Option<Vec<Memory>> {
    let file = File::open(path).ok()?;
    let number = || {
        let mut bytes = [0; size_of::<usize>()];
        (&file).read_exact(&mut bytes).ok().map(|()| usize::from_ne_bytes(bytes))
    };
    let array = |_| {
        let mut memory = Memory::zeroed(number()?).ok()?;
        (&file).read_exact(&mut memory).ok().map(|()| memory)
    };
    (0..number()?).map(array).collect()
}
