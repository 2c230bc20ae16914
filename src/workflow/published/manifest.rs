//! `published.json`.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::document::read_text;
use crate::host::disk;
use crate::model::{Error, GitState, Machine, Result, limits};

pub const FILE_NAME: &str = "published.json";
pub const FORMAT: u32 = 1;

/// What a published folder holds, and where it came from.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    pub format: u32,
    /// The experiment file's path in its project. The resolved experiment has that path under `files/`.
    pub experiment: String,
    /// For settings that were written in another folder than the experiment's: the way there, by JSON pointer.
    pub folders: BTreeMap<String, String>,
    pub files: Vec<Entry>,
    /// Each machine that measured.
    pub machines: Vec<Machine>,
    /// Versions of compilers, drivers and libraries.
    pub tools: BTreeMap<String, String>,
    pub git: Option<GitState>,
}

/// A file that the experiment names.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Relative to the project, unless it lies `outside`.
    pub path: String,
    pub kept: Kept,
    pub bytes: u64,
    /// Of the original.
    pub blake3: String,
    pub executable: bool,
    /// Whether git held it.
    pub tracked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kept {
    /// Under `files/`.
    Copy,
    /// Under `files/`, with marks in place of the project's folder, the home folder and the user's name.
    Marked,
    /// Only by its hash. Reproducing needs the file.
    Hash,
    /// Only by its hash, since it is no part of the project.
    Outside,
}

/// Comes ahead of the checksums, which a later format may keep in another way.
pub fn check_version(folder: &Path) -> Result<()> {
    let path = folder.join(FILE_NAME);
    let text = Some(&path)
        .filter(|path| path.is_file() && !path.is_symlink())
        .and_then(|path| read_text(path, limits::RECORDING_BYTES).ok());
    match text.and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok()?["format"].as_u64()) {
        Some(version) if version > FORMAT.into() => {
            Err(Error::newer(&path, "publication", version.try_into().unwrap_or(u32::MAX), FORMAT))
        }
        _ => Ok(()),
    }
}

/// Whether a path stays within whatever folder it starts from.
pub fn stays_inside(path: &Path) -> bool {
    path.file_name().is_some()
        && path.components().all(|component| matches!(component, Component::Normal(name) if name != ".git"))
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let manifest: Self = serde_json::from_str(&read_text(&path, limits::RECORDING_BYTES)?)
            .map_err(|error| Error::unreadable(&path, error))?;
        let own = manifest
            .files
            .iter()
            .filter(|entry| entry.kept != Kept::Outside)
            .map(|entry| &entry.path)
            .chain([&manifest.experiment]);
        let mut escaping = own
            .filter(|path| !stays_inside(Path::new(path)))
            .chain(manifest.folders.values().filter(|way| !manifest.leads_inside(way)));
        match escaping.next() {
            Some(escape) => {
                Err(Error::input(format!("{} names `{escape}`, which lies outside its folder", path.display())))
            }
            None => Ok(manifest.clone()),
        }
    }

    /// Whether a way from the experiment's folder ends within the project.
    pub fn leads_inside(&self, way: &str) -> bool {
        stays_inside(&disk::tidy(&Path::new(&self.experiment).with_file_name(way).join("file")))
    }
}
