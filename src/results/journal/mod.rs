//! The append-only record of a run, with one checksummed JSON record on each line.
//!
//! [`Journal`] is the only writer of a file. [`History`] reads one or more journals back, for resuming and for
//! analysis, and keeps the samples by column in [`Samples`]. A run that is split into shards has one journal for each
//! [`Part`]. With `--jobs`, a part also has one for each helper, and the jobs read each other's with a [`Follower`].

#[cfg(feature = "engine")]
mod follower;
#[cfg(feature = "engine")]
mod history;
#[cfg(feature = "engine")]
mod line;
mod part;
#[cfg(test)]
mod properties;
#[cfg(feature = "engine")]
mod reader;
#[cfg(feature = "engine")]
mod sample_details;
#[cfg(feature = "engine")]
mod samples;
#[cfg(feature = "engine")]
mod writer;

#[cfg(feature = "engine")]
use std::fs::File;
use std::path::{Path, PathBuf};

#[cfg(feature = "engine")]
use crate::model::{Error, Result};

#[cfg(feature = "engine")]
pub use follower::Follower;
#[cfg(feature = "engine")]
pub use history::{DeclaredPoint, History};
#[cfg(feature = "engine")]
pub use line::encode;
pub use part::Part;
#[cfg(feature = "engine")]
pub use part::{Shard, helper_journal, main_journal, missing_shards};
#[cfg(feature = "engine")]
pub use reader::{first_start, read};
#[cfg(feature = "engine")]
pub use samples::Samples;
#[cfg(feature = "engine")]
pub use writer::Journal;

/// The version of the format, which is the first line of every journal.
#[cfg(feature = "engine")]
pub const FORMAT: u32 = 1;
pub const FILE_NAME: &str = "journal.jsonl";

/// Creates a part's journal ahead of time, so that the run counts as unfinished until that part is done.
#[cfg(feature = "engine")]
pub fn create_empty(part: Part, folder: &Path) -> Result<()> {
    let path = part.journal(folder);
    File::options().append(true).create(true).open(&path).map(drop).map_err(|error| Error::unwritable(&path, error))
}

/// Whether the run is split into shards, and all of them are present and finished.
#[cfg(feature = "engine")]
pub fn are_shards_done(folder: &Path) -> bool {
    let shards: Vec<PathBuf> = Part::all_in(folder)
        .into_iter()
        .filter(|part| part.shard().is_some())
        .map(|part| part.journal(folder))
        .collect();
    !shards.is_empty()
        && missing_shards(&shards).is_empty()
        && shards.iter().all(|path| History::is_finished(path).unwrap_or(false))
}

/// The journals in a run's folder, sorted by name.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_journal = |path: &PathBuf| {
        path.file_name()
            .and_then(|name| name.to_str())
            .is_some_and(|name| name.starts_with("journal") && name.ends_with(".jsonl"))
    };
    let mut files: Vec<PathBuf> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_journal).collect();
    files.sort();
    files
}
