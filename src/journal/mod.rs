//! The append-only record of a run. Everything else is derived from it.

mod history;
mod line;
mod reader;
mod samples;
mod writer;

use std::path::{Path, PathBuf};

pub use history::{Declared, History, Trace};
pub use reader::first_start;
pub use samples::Samples;
pub use writer::Journal;

/// The version of the format, which is the first line of every journal.
pub const FORMAT: u32 = 1;
pub const FILE_NAME: &str = "journal.jsonl";

/// The journals in a run's folder, by name.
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
