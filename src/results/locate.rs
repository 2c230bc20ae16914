//! Finds and creates the folders of runs, which are `results/runs/NAME-TIME`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::journal::{self, Part, Shard};
use crate::host::{disk, lock};
use crate::model::{Error, InvocationStart, Result};

pub fn runs_folder(results: &Path) -> PathBuf {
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

/// Chooses the folder for a shard that was started without `--out`.
///
/// The shard joins the file's newest run if that holds only other shards of the same partition. Otherwise it starts
/// a new run.
pub fn for_shard(results: &Path, file: &Path, shard: Shard) -> Result<PathBuf> {
    let runs = runs_folder(results);
    disk::create_folder(&runs)?;
    // The lock makes shards that start at the same time choose the same folder.
    let _lock = lock::lock_folder(&runs)?;
    let has_only_siblings = |folder: &PathBuf| {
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
        .filter(has_only_siblings);
    let folder = folder.map_or_else(|| new_run(results, file), Ok)?;
    journal::create_empty(Part::Shard(shard), &folder).map(|()| folder)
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

/// The newest run under `results` that was made from `file`, and whose first invocation satisfies `accept`.
pub fn newest_run(results: &Path, file: &Path, accept: impl Fn(&InvocationStart) -> bool) -> Option<PathBuf> {
    named_after(results, file).into_iter().rfind(|folder| is_of_file(folder, file, &accept) == Some(true))
}

/// The run folders whose names start with that of `file`, oldest first.
pub fn named_after(results: &Path, file: &Path) -> Vec<PathBuf> {
    let prefix = format!("{}-", stem(file));
    let entries = runs_folder(results).read_dir().into_iter().flatten().flatten();
    let mut folders: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
        .map(|entry| entry.path())
        .collect();
    folders.sort();
    folders
}

/// Whether the run was made from `file` and satisfies `accept`, or `None` if it hasn't started yet.
fn is_of_file(folder: &Path, file: &Path, accept: impl Fn(&InvocationStart) -> bool) -> Option<bool> {
    let start = journal::files_in(folder).iter().rev().find_map(|journal| journal::first_start(journal))?;
    Some(
        accept(&start)
            && folder
                .join(&start.file)
                .canonicalize()
                .is_ok_and(|made_from| file.canonicalize().is_ok_and(|file| made_from == file)),
    )
}
