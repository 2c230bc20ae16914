//! Writes and verifies `checksums.b3`, the list of a published folder's hashes. `b3sum --check` reads it too.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::manifest::stays_inside;
use crate::config::document::read_text;
use crate::host::disk;
use crate::model::{Error, Result, limits};

pub const FILE_NAME: &str = "checksums.b3";
/// The files that git and file managers add to a folder. They don't need to be listed.
const IGNORED_NAMES: [&str; 3] = [".git", ".DS_Store", "Thumbs.db"];

/// A file's BLAKE3 hash, in hexadecimal.
pub fn hash_file(path: &Path) -> Result<String> {
    let hash = File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    hash.map(|hash| hash.to_string()).map_err(|error| Error::unreadable(path, error))
}

fn damage_error(path: &Path, what: &str) -> Error {
    Error::input(format!("{} {what}", path.display()))
        .help("the published folder is damaged or was edited: get a fresh copy, or publish the run again")
}

/// The files that the checksums cover, sorted and relative to `folder`. A symbolic link is an error, since it could
/// lead anywhere.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(inner) = pending.pop() {
        let unreadable = |error| Error::unreadable(&folder.join(&inner), error);
        for entry in folder.join(&inner).read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            match entry.file_type().map_err(unreadable)? {
                _ if inner.as_os_str().is_empty() && IGNORED_NAMES.iter().any(|name| entry.file_name() == *name) => {}
                kind if kind.is_dir() => pending.push(inner.join(entry.file_name())),
                kind if kind.is_file() => files.push(inner.join(entry.file_name())),
                _ => return Err(damage_error(&entry.path(), "is a link or a device, and not a plain file")),
            }
        }
    }
    files.retain(|file| file != Path::new(FILE_NAME));
    files.sort();
    Ok(files)
}

pub fn write(folder: &Path) -> Result<()> {
    let line = |file: &PathBuf| Ok(format!("{}  {}\n", hash_file(&folder.join(file))?, file.display()));
    let text = files_in(folder)?.iter().map(line).collect::<Result<String>>()?;
    disk::write_atomically(&folder.join(FILE_NAME), text.as_bytes())
}

/// Fails if a file has been changed, added or removed since the checksums were written.
pub fn verify(folder: &Path) -> Result<()> {
    let (present, list) = (files_in(folder)?, folder.join(FILE_NAME));
    if !list.exists() {
        return Err(damage_error(&list, "is missing"));
    }
    let text = read_text(&list, limits::RECORDING_BYTES)?;
    let mut listed = BTreeMap::new();
    for (line, number) in text.lines().zip(1_usize..) {
        let entry = line.split_once("  ").filter(|(hash, file)| hash.len() == 64 && stays_inside(Path::new(file)));
        let (hash, file) =
            entry.ok_or_else(|| damage_error(&list, &format!("names no file inside its folder on line {number}")))?;
        listed.insert(Path::new(file), hash);
    }
    for file in &present {
        match listed.remove(file.as_path()) {
            Some(hash) if hash == hash_file(&folder.join(file))? => {}
            Some(_) => return Err(damage_error(&folder.join(file), &format!("doesn't match its line in {FILE_NAME}"))),
            None if IGNORED_NAMES.iter().any(|name| file.ends_with(name)) => {}
            None => return Err(damage_error(&folder.join(file), &format!("isn't listed in {FILE_NAME}"))),
        }
    }
    listed.keys().next().map_or(Ok(()), |file| Err(damage_error(&folder.join(file), "is missing")))
}
