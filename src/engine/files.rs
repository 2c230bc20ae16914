//! Tracks the files that an experiment names, so that the journal can record their paths and hashes.

use std::fs::File;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::backend::Fingerprint;
use crate::config::document::FilePath;
use crate::config::experiment::Document;
use crate::host::{disk, tool};
use crate::model::{InputFile, Key, Record};

pub struct FileTracker {
    /// The experiment's folder.
    base: PathBuf,
    /// The folders that the experiment's relative paths start from: its own, and those of its other layers.
    roots: Vec<PathBuf>,
    /// Each file, with whether its content is hashed. That of a file which a command only mentions is not.
    files: IndexMap<PathBuf, bool>,
    /// How many of `files` have been returned by [`take_new`](Self::take_new).
    taken: usize,
}

impl FileTracker {
    /// Starts with the files that belong to no one point: the rows of the grid, and the reference figures.
    pub fn new(document: &Document) -> Self {
        let (root, base) = (&document.root, document.folder());
        let folders = document.snapshot().folders.into_values().map(|folder| disk::normalize(&base.join(folder)));
        let roots = folders.filter(|folder| folder.parent().is_some()).chain([base.into()]).collect();
        let axes = root.get("params").into_iter().flat_map(|params| params.entries()).map(|(_, entry)| &entry.node);
        let named = axes.chain(root.get("reference")).filter_map(|table| table.get("file")?.parse::<FilePath>().ok());
        Self { base: base.into(), roots, files: named.map(|path| (path.0, true)).collect(), taken: 0 }
    }

    pub fn add(&mut self, fingerprint: &Fingerprint) {
        self.files.extend(fingerprint.named.iter().chain(&fingerprint.listed).map(|path| (path.clone(), true)));
        fingerprint.mentioned.iter().for_each(|path| _ = self.files.entry(path.clone()).or_insert(false));
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    /// Returns the files that were added since the last call, with the hashes of their current content.
    pub fn take_new(&mut self) -> Vec<InputFile> {
        let new = &self.files[std::mem::replace(&mut self.taken, self.files.len())..];
        let describe = |(path, is_hashed): (&PathBuf, &bool)| InputFile {
            path: self.portable_path(path).to_string_lossy().into(),
            hash: is_hashed.then(|| File::open(path).and_then(Key::of_reader).ok()).flatten(),
        };
        new.iter().map(describe).collect()
    }

    /// [`take_new`](Self::take_new) as a journal record, unless there are no new files.
    pub fn take_record(&mut self) -> Option<Record> {
        Some(self.take_new()).filter(|files| !files.is_empty()).map(Record::Files)
    }

    /// Makes the path of one of the experiment's own files relative to its folder. Other paths stay absolute.
    fn portable_path(&self, path: &Path) -> PathBuf {
        // A program on the PATH belongs to the site, even if it lies in a virtual environment inside the project.
        let is_tool = || path.parent() != Some(&self.base) && tool::is_on_path(path);
        let is_own = self.roots.iter().any(|root| path.starts_with(root)) && !is_tool();
        if is_own { disk::relative(&disk::normalize(path), &self.base) } else { disk::normalize(path) }
    }
}
