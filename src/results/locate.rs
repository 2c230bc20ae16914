//! Where runs live.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::host::disk;
use crate::journal;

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

/// The newest run under `results` that was made from `file`.
pub fn newest_run(results: &Path, file: &Path) -> Option<PathBuf> {
    let (prefix, file) = (format!("{}-", stem(file)), file.canonicalize().ok()?);
    let entries = runs_folder(results).read_dir().ok()?.flatten();
    let mut folders: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
        .map(|entry| entry.path())
        .collect();
    folders.sort();
    let is_of_file = |folder: &PathBuf| {
        let start = journal::files_in(folder).iter().find_map(|journal| journal::first_start(journal));
        start.is_some_and(|start| folder.join(start.file).canonicalize().is_ok_and(|made_from| made_from == file))
    };
    folders.into_iter().rfind(is_of_file)
}
