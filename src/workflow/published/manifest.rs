//! Defines and reads `published.json`, the manifest of a published folder.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::document::read_text;
use crate::host::disk;
use crate::model::{Error, GitState, Machine, Result, limits};

pub const FILE_NAME: &str = "published.json";
/// The version of the published folder's format.
pub const FORMAT: u32 = 1;

/// What a published folder holds, and where it came from.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// The version of the published folder's format.
    pub format: u32,
    /// The experiment file's path in its project. The resolved experiment has that path under `files/`.
    pub experiment: String,
    /// The folders of the settings that came from a file in another folder than the experiment's. A key is a setting's
    /// JSON pointer, and its value is that folder, relative to the experiment's.
    pub folders: BTreeMap<String, String>,
    pub files: Vec<ManifestFile>,
    /// The machines on which the samples were taken.
    pub machines: Vec<Machine>,
    /// The versions of compilers, drivers and libraries.
    pub tools: BTreeMap<String, String>,
    pub git: Option<GitState>,
}

/// A file that the experiment names.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Entry")]
pub struct ManifestFile {
    /// The path, which is relative to the project unless `kept` is `outside`.
    pub path: String,
    pub kept: FileStorage,
    pub bytes: u64,
    /// The BLAKE3 hash of the original file, before any placeholders were put in.
    pub blake3: String,
    pub executable: bool,
    /// Whether git tracked the file.
    pub tracked: bool,
}

/// How a file is kept in the published folder.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Kept")]
pub enum FileStorage {
    /// An exact copy is under `files/`.
    Copy,
    /// A copy is under `files/`, with placeholders for the project's folder, the home folder and the user's name.
    Marked,
    /// Only its hash is recorded. Whoever reproduces the run needs a copy of the file.
    Hash,
    /// Only its hash is recorded, because the file is outside the project.
    Outside,
}

/// Fails if a folder has a newer format than this version of runner reads.
///
/// Call this before verifying the checksums, since a later format may store them differently. It ignores a manifest
/// that can't be read, which that verification then reports.
pub fn check_version(folder: &Path) -> Result<()> {
    let path = folder.join(FILE_NAME);
    let text = (path.is_file() && !path.is_symlink()).then(|| read_text(&path, limits::RECORDING_BYTES).ok()).flatten();
    match text.and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok()?["format"].as_u64()) {
        Some(version) if version > FORMAT.into() => {
            Err(Error::newer_format(&path, "publication", version.try_into().unwrap_or(u32::MAX), FORMAT))
        }
        _ => Ok(()),
    }
}

/// Whether a path is relative, stays inside the folder that it starts from, and doesn't enter `.git`.
pub fn stays_inside(path: &Path) -> bool {
    path.file_name().is_some()
        && path.components().all(|component| matches!(component, Component::Normal(name) if name != ".git"))
}

impl Manifest {
    /// Reads a folder's manifest. It fails if a path in it would make unpacking write outside its own folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let manifest: Self = serde_json::from_str(&read_text(&path, limits::RECORDING_BYTES)?)
            .map_err(|error| Error::unreadable(&path, error))?;
        let files = manifest.files.iter().filter(|entry| entry.kept != FileStorage::Outside).map(|entry| &entry.path);
        let escaping_file = files.chain([&manifest.experiment]).find(|file| !stays_inside(Path::new(file)));
        match escaping_file.or(manifest.folders.values().find(|folder| !manifest.is_in_project(folder))) {
            Some(name) => {
                Err(Error::input(format!("{} names `{name}`, which lies outside its folder", path.display())))
            }
            None => Ok(manifest),
        }
    }

    /// Whether a folder, given relative to the experiment's folder, is the project's folder or inside it.
    pub fn is_in_project(&self, folder: &str) -> bool {
        stays_inside(&disk::normalize(&Path::new(&self.experiment).with_file_name(folder).join("file")))
    }
}
