//! Removes the folders for builds and samples that an interrupted or killed invocation leaves in its run's `scratch`.
//!
//! Their paths are fixed, because the command that repeats a failure names them. So it is the lock on a journal
//! that tells whether they are in use.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::host::lock;
use crate::results::journal::{self, History, Journal};

/// Each journal of a run has a scratch folder of its own, which is named after it.
pub fn scratch_folder(journal: &Path) -> PathBuf {
    let stem = journal.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.trim_start_matches("journal").trim_start_matches(['-', '.']);
    let mut folder = journal.with_file_name("scratch");
    folder.extend((!name.is_empty()).then_some(name));
    folder
}

/// Removes a journal's folders unless its last invocation finished, except those that are needed to repeat a failure.
/// The caller must hold the lock on the journal.
pub fn remove_unfinished(journal: &Path) {
    let folders = unfinished_folders(journal);
    let Some(Ok(history)) = (!folders.is_empty()).then(|| History::read(&[journal.into()])) else { return };
    let failures = history.by_key.values().filter_map(|point| point.end.as_ref()?.failure.as_ref());
    let commands: Vec<&String> = failures.filter_map(|failure| failure.repeat.as_ref()).collect();
    for folder in folders {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if !commands.iter().any(|command| command.contains(&*name)) {
            drop(fs::remove_dir_all(&folder));
        }
    }
}

/// Does the same for the runs in `runs` that were killed, and that nobody is resuming.
pub fn sweep_runs(runs: &Path) {
    let folders = runs.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    // Locks may hold only on one node of a cluster, so a run on Slurm is left to its own jobs.
    for run in folders.filter(|run| run.join("scratch").exists() && !run.join("slurm").exists()) {
        for journal in journal::files_in(&run) {
            if !unfinished_folders(&journal).is_empty()
                && !lock::is_held(&journal)
                && let Ok(Some(_locked)) = Journal::try_lock(&journal)
            {
                remove_unfinished(&journal);
            }
        }
    }
}

/// The folders named `build-KEY`, `sample-KEY` or `service-KEY`. Anything else may be a user's, or a cache of another
/// backend.
fn unfinished_folders(journal: &Path) -> Vec<PathBuf> {
    if ends_finished(journal) {
        return Vec::new();
    }
    let is_own = |name: &str| {
        let key = ["build-", "sample-", "service-"].iter().find_map(|prefix| name.strip_prefix(prefix));
        key.is_some_and(|key| key.len() == 16 && u64::from_str_radix(key, 16).is_ok())
    };
    let scratch = scratch_folder(journal);
    let entries = [scratch.join("old"), scratch].into_iter().filter_map(|side| side.read_dir().ok()).flatten();
    entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_own)).map(|entry| entry.path()).collect()
}

/// Reads only the end of the journal, since this is asked of every earlier run.
fn ends_finished(journal: &Path) -> bool {
    let mut tail = [0; 80];
    let read = |file: File| file.read_exact_at(&mut tail, file.metadata()?.len().saturating_sub(80));
    File::open(journal).and_then(read).is_ok() && String::from_utf8_lossy(&tail).contains("\",\"finish\":")
}
