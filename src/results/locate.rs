//! Where runs live.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::journal::{self, Part, Shard};
use crate::host::{disk, lock};
use crate::model::{Error, Result, Start};

fn runs_folder(results: &Path) -> PathBuf {
    results.join("runs")
}

fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Makes a folder for a new run of `file`.
pub fn new_run(results: &Path, file: &Path) -> Result<PathBuf> {
    let runs = runs_folder(results);
    if !runs.join(".gitignore").exists() {
        disk::write(&runs.join(".gitignore"), b"*\n")?;
    }
    new_folder(&runs, &stem(file))
}

/// The folder for a shard that is given none: the newest of its file's, if only that shard's like are there, else a new one.
pub fn for_shard(results: &Path, file: &Path, shard: Shard) -> Result<PathBuf> {
    let runs = runs_folder(results);
    disk::create_folder(&runs)?;
    // Shards that start together must agree.
    let _turn = lock::wait_for(&runs);
    let awaits_it = |folder: &PathBuf| {
        let parts = Part::all_in(folder);
        let is_sibling = |part: &Part| {
            part.shard().map_or(*part == Part::Finals, |other| {
                other.count == shard.count && other.shape.is_none() && other != shard
            })
        };
        !parts.is_empty() && parts.iter().all(is_sibling)
    };
    let folder = named_after(results, file)
        .into_iter()
        .rfind(|folder| is_of_file(folder, file, |_| true) != Some(false))
        .filter(awaits_it);
    let folder = folder.map_or_else(|| new_run(results, file), Ok)?;
    journal::expect(Part::Shard(shard), &folder).map(|()| folder)
}

/// Makes a folder inside `parent`, named by `stem` and the time.
pub fn new_folder(parent: &Path, stem: &str) -> Result<PathBuf> {
    disk::create_folder(parent)?;
    loop {
        let folder = parent.join(format!("{stem}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f")));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(Error::unwritable(&folder, error)),
        }
    }
}

/// The newest run under `results` that was made from `file`, and whose first sitting `suits`.
pub fn newest_run(results: &Path, file: &Path, suits: impl Fn(&Start) -> bool) -> Option<PathBuf> {
    named_after(results, file).into_iter().rfind(|folder| is_of_file(folder, file, &suits) == Some(true))
}

/// The oldest first.
fn named_after(results: &Path, file: &Path) -> Vec<PathBuf> {
    let prefix = format!("{}-", stem(file));
    let entries = runs_folder(results).read_dir().into_iter().flatten().flatten();
    let mut folders: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
        .map(|entry| entry.path())
        .collect();
    folders.sort();
    folders
}

/// `None` until the run has started.
fn is_of_file(folder: &Path, file: &Path, suits: impl Fn(&Start) -> bool) -> Option<bool> {
    let start = journal::files_in(folder).iter().rev().find_map(|journal| journal::first_start(journal))?;
    Some(
        suits(&start)
            && folder
                .join(&start.file)
                .canonicalize()
                .is_ok_and(|made_from| file.canonicalize().is_ok_and(|file| made_from == file)),
    )
}
