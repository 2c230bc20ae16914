//! The files that an experiment names, as the journal records them.

use std::fs::File;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::backend::Fingerprint;
use crate::config::document::FilePath;
use crate::config::experiment::Document;
use crate::host::{disk, tool};
use crate::model::{InputFile, Key};

pub struct Files {
    base: PathBuf,
    /// The folders that relative paths start from.
    origins: Vec<PathBuf>,
    /// Each with whether its content counts.
    all: IndexMap<PathBuf, bool>,
    recorded: usize,
}

impl Files {
    /// With those that are read ahead of any point: rows and reference figures.
    pub fn of(document: &Document) -> Self {
        let (root, base) = (&document.root, document.folder());
        let folders = document.freeze().folders.into_values().map(|folder| disk::tidy(&base.join(folder)));
        let axes = root.get("params").into_iter().flat_map(|params| params.entries()).map(|(_, entry)| &entry.node);
        let named = axes.chain(root.get("reference")).filter_map(|table| table.get("file")?.parse::<FilePath>().ok());
        Self {
            base: base.into(),
            origins: folders.filter(|folder| folder.parent().is_some()).chain([base.into()]).collect(),
            all: named.map(|path| (path.0, true)).collect(),
            recorded: 0,
        }
    }

    pub fn note(&mut self, recipe: &Fingerprint) {
        self.all.extend(recipe.named.iter().chain(&recipe.listed).map(|path| (path.clone(), true)));
        recipe.mentioned.iter().for_each(|path| _ = self.all.entry(path.clone()).or_insert(false));
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.all.keys()
    }

    /// Those that haven't been taken yet, as they are now.
    pub fn take_new(&mut self) -> Vec<InputFile> {
        let new = &self.all[std::mem::replace(&mut self.recorded, self.all.len())..];
        new.iter()
            .map(|(path, counts)| InputFile {
                path: self.portable(path).to_string_lossy().into(),
                hash: counts.then(|| File::open(path).and_then(Key::of_reader).ok()).flatten(),
            })
            .collect()
    }

    fn portable(&self, path: &Path) -> PathBuf {
        let tidy = disk::tidy(path);
        // A program in a project's own virtual environment is still the site's.
        let is_tool = || path.parent() != Some(&self.base) && tool::is_on_path(path);
        if self.origins.iter().any(|origin| path.starts_with(origin)) && !is_tool() {
            disk::relative(&tidy, &self.base)
        } else {
            tidy
        }
    }
}
