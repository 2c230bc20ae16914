//! Tracks the files that an experiment names, so that the journal can record their paths and hashes, and so that a
//! change to one of them is noticed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexMap;

use crate::backend::Fingerprint;
use crate::config::document::FilePath;
use crate::config::experiment::Document;
use crate::host::{FileWatch, disk, tool};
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
    /// The files whose content is part of some point's identity, in the same order as in `watch`.
    inputs: IndexMap<PathBuf, TrackedInput>,
    /// How many of `inputs` have been hashed.
    hashed: usize,
    watch: FileWatch,
    /// The inputs that have been found to be rewritten since the last [`take_new`](Self::take_new).
    newly_rewritten: Vec<usize>,
}

#[derive(Default)]
pub struct TrackedInput {
    /// The hash of the content that points were identified with. It is unknown if the file changed before it was read.
    original: Option<Key>,
    /// See [`Fingerprint::executed`].
    pub is_executed: bool,
    /// Whether the experiment's own commands write it. It is then no longer watched.
    is_rewritten: bool,
}

impl FileTracker {
    /// Starts with the files that belong to no one point: the rows of the grid, and the reference figures.
    pub fn new(document: &Document) -> Self {
        let (root, base) = (&document.root, document.folder());
        let folders = document.snapshot().folders.into_values().map(|folder| disk::normalize(&base.join(folder)));
        let roots = folders.filter(|folder| folder.parent().is_some()).chain([base.into()]).collect();
        let axes = root.get("params").into_iter().flat_map(|params| params.entries()).map(|(_, entry)| &entry.node);
        let named = axes.chain(root.get("reference")).filter_map(|table| table.get("file")?.parse::<FilePath>().ok());
        Self {
            base: base.into(),
            roots,
            files: named.map(|path| (path.0, true)).collect(),
            taken: 0,
            inputs: IndexMap::new(),
            hashed: 0,
            watch: FileWatch::default(),
            newly_rewritten: Vec::new(),
        }
    }

    /// Adds the files of a fingerprint that the backend began to compute at `started`.
    pub fn add(&mut self, fingerprint: &Fingerprint, started: SystemTime) {
        for path in fingerprint.named.iter().chain(&fingerprint.listed) {
            if !self.inputs.contains_key(path) {
                self.files.insert(path.clone(), true);
                self.inputs.insert(path.clone(), TrackedInput::default());
                self.watch.add(path, started);
            }
        }
        for path in &fingerprint.executed {
            self.inputs.get_mut(path).into_iter().for_each(|input| input.is_executed = true);
        }
        fingerprint.mentioned.iter().for_each(|path| _ = self.files.entry(path.clone()).or_insert(false));
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    /// Returns the files that were added or found to be rewritten since the last call, with their hashes.
    pub fn take_new(&mut self) -> Vec<InputFile> {
        self.hash_new_inputs();
        let rewritten = std::mem::take(&mut self.newly_rewritten);
        let new = &self.files[std::mem::replace(&mut self.taken, self.files.len())..];
        let describe = |(path, is_hashed): (&PathBuf, &bool)| {
            let input = self.inputs.get(path);
            InputFile {
                path: self.portable_path(path).to_string_lossy().into(),
                hash: input.and_then(|input| input.original).or_else(|| is_hashed.then(|| hash(path)).flatten()),
                rewritten: input.is_some_and(|input| input.is_rewritten),
            }
        };
        new.iter().chain(rewritten.iter().map(|index| (self.input(*index).0, &true))).map(describe).collect()
    }

    /// [`take_new`](Self::take_new) as a journal record, unless there are no new files.
    pub fn take_record(&mut self) -> Option<Record> {
        Some(self.take_new()).filter(|files| !files.is_empty()).map(Record::Files)
    }

    /// Reads the inputs that were added since the last call. Only a command that measures needs to.
    pub fn hash_new_inputs(&mut self) {
        for index in std::mem::replace(&mut self.hashed, self.inputs.len())..self.inputs.len() {
            self.inputs[index].original = hash(self.input(index).0).filter(|_| self.watch.is_untouched(index));
        }
    }

    /// The indices of the inputs that have been written, replaced or deleted since the last call.
    pub fn take_touched(&mut self) -> Vec<usize> {
        self.watch.take_touched(|index| !self.inputs[index].is_rewritten)
    }

    pub fn input(&self, index: usize) -> (&PathBuf, &TrackedInput) {
        self.inputs.get_index(index).expect("the index comes from the watch")
    }

    /// Whether an input's content is now other than that which points were identified with.
    pub fn differs(&self, index: usize) -> bool {
        let (path, input) = self.input(index);
        input.original.is_none() || hash(path) != input.original
    }

    /// Notes that the experiment's own commands write an input.
    pub fn mark_rewritten(&mut self, index: usize) {
        self.inputs[index].is_rewritten = true;
        self.newly_rewritten.push(index);
    }

    /// Stops watching the inputs that the experiment is known to be allowed to write.
    pub fn expect_rewrites(&mut self, may_write: impl Fn(&Path) -> bool) {
        self.inputs.iter_mut().for_each(|(path, input)| input.is_rewritten |= may_write(path));
    }

    /// Makes the path of one of the experiment's own files relative to its folder. Other paths stay absolute.
    pub fn portable_path(&self, path: &Path) -> PathBuf {
        // A program on the PATH belongs to the site, even if it lies in a virtual environment inside the project.
        let is_tool = || path.parent() != Some(&self.base) && tool::is_on_path(path);
        let is_own = self.roots.iter().any(|root| path.starts_with(root)) && !is_tool();
        if is_own { disk::relative(&disk::normalize(path), &self.base) } else { disk::normalize(path) }
    }
}

pub fn hash(path: &Path) -> Option<Key> {
    File::open(path).and_then(Key::of_reader).ok()
}
