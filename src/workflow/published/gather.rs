//! Collects the files that a run's experiment named.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::checksums::digest;
use super::manifest::{Entry, Kept, stays_inside};
use super::privacy::Identity;
use crate::backend;
use crate::config::experiment::{SITE_FILE, marked_folder};
use crate::host::{disk, git, tool};
use crate::model::{Error, InputFile, Result};
use crate::results::journal;
use crate::results::run::Run;

/// Beyond these, for one file and for all, a file is kept by its hash.
const FILE_BYTES: u64 = 1 << 20;
const TOTAL_BYTES: u64 = 16 << 20;

pub struct Gatherer<'a> {
    run: &'a Run,
    /// The experiment file, as it was found when the run was made.
    pub file: PathBuf,
    /// The folder that published paths start from.
    pub project: PathBuf,
    pub identity: Identity,
    pub warnings: Vec<String>,
    /// Within the project: the files that git doesn't track, and those of them that it ignores.
    untracked: [HashSet<PathBuf>; 2],
    room: u64,
}

impl<'a> Gatherer<'a> {
    pub fn new(run: &'a Run) -> Result<Self> {
        let real = run.folder().canonicalize().map_err(|error| Error::unreadable(run.folder(), error))?;
        let file = disk::tidy(&real.join(&run.start().file));
        let base = file.parent().unwrap_or(&file);
        let mut project = marked_folder(base).unwrap_or(base).to_owned();
        // Paths that lead out of the project must lead to the same files afterwards. Above the home folder they would tell its name.
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
        for path in run.files().map(|input| Path::new(&input.path)).filter(|path| path.is_relative()) {
            let path = disk::tidy(&base.join(path));
            let common = project.ancestors().find(|above| path.starts_with(above));
            let tells_name = |above: &Path| {
                Identity::new(Path::new("/")).is_named_in(&disk::relative(&project, above).to_string_lossy())
            };
            project = common
                .filter(|above| (*above == home || !home.starts_with(above)) && !tells_name(above))
                .unwrap_or(&project)
                .to_owned();
        }
        Ok(Self {
            run,
            identity: Identity::new(&project),
            file,
            project,
            warnings: Vec::new(),
            untracked: Default::default(),
            room: TOTAL_BYTES,
        })
    }

    /// Copies what is small into `into`.
    pub fn gather(&mut self, into: &Path) -> Result<Vec<Entry>> {
        let paths: Vec<PathBuf> = self.run.files().map(|input| self.path_of(input)).collect();
        let root = git::repository(&self.file).unwrap_or(&self.project);
        let inner: Vec<PathBuf> = paths.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.into())).collect();
        let listed = |only_ignored| {
            Ok::<_, Error>(git::untracked(root, &inner, only_ignored)?.iter().map(|path| root.join(path)).collect())
        };
        self.untracked = if git::repository(root).is_some() {
            [listed(false)?, listed(true)?]
        } else {
            [paths.iter().cloned().collect(), HashSet::new()]
        };
        let mut entries: Vec<Entry> = Vec::new();
        for input in self.run.files() {
            entries.extend(self.take(input, into)?);
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        self.warnings.extend(left_behind(&entries, &self.project, into));
        Ok(entries)
    }

    fn path_of(&self, input: &InputFile) -> PathBuf {
        disk::tidy(&self.file.with_file_name(&input.path))
    }

    /// What is kept from git, or hidden, may hold a secret. It is copied only if the experiment asks for it by name.
    fn may_be_private(&self, input: &InputFile, path: &Path, entry: &Entry) -> bool {
        let is_hidden = self.untracked[0].contains(path) && entry.path.split('/').any(|name| name.starts_with('.'));
        let is_asked_for = input.hash.is_some()
            && (entry.executable
                || names(&self.run.start().experiment, path, backend::info(self.run.backend().0).scripts));
        (is_hidden || self.untracked[1].contains(path)) && !is_asked_for
    }

    fn was_written_by_the_run(&self, metadata: &fs::Metadata) -> bool {
        let ended = journal::files_in(self.run.folder())
            .iter()
            .filter_map(|path| path.metadata().and_then(|file| file.modified()).ok())
            .max();
        (humantime::parse_rfc3339(&self.run.start().time).ok()..=ended).contains(&metadata.modified().ok())
    }

    fn take(&mut self, input: &InputFile, into: &Path) -> Result<Option<Entry>> {
        let path = self.path_of(input);
        // A program from the PATH is the site's, even in a virtual environment within the project.
        let is_tool = Path::new(&input.path).is_absolute() && tool::is_on_path(&path);
        let inner = path.strip_prefix(&self.project).ok().filter(|inner| stays_inside(inner) && !is_tool);
        let began = humantime::parse_rfc3339(&self.run.start().time).ok();
        let metadata = match (fs::metadata(&path), input.hash) {
            _ if path == self.file || path.ends_with(SITE_FILE) => return Ok(None),
            // What a command only mentions, and has changed, is its output.
            (Ok(metadata), None) if metadata.modified().ok() > began || inner.is_none() => return Ok(None),
            (Ok(metadata), _) => metadata,
            (Err(_), None) => return Ok(None),
            (Err(error), _) if inner.is_some() => {
                return Err(
                    Error::unreadable(&path, error).help("publishing needs the files that the run was made from")
                );
            }
            (Err(_), _) => return Ok(None),
        };
        let mut entry = Entry {
            path: self.identity.mark(&inner.unwrap_or(&path).to_string_lossy()),
            kept: Kept::Outside,
            bytes: metadata.len(),
            blake3: digest(&path)?,
            executable: metadata.permissions().mode() & 0o100 != 0,
            tracked: inner.is_some() && !self.untracked[0].contains(&path),
        };
        let has_changed = input.hash.is_some_and(|hash| !entry.blake3.starts_with(&hash.to_string()));
        if inner.is_none() {
            if !entry.executable {
                self.warnings
                    .push(format!("{} lies outside the project, so it is published only by its hash", path.display()));
            }
            return Ok((!has_changed).then_some(entry));
        }
        if has_changed && self.was_written_by_the_run(&metadata) {
            self.warnings.push(format!("{} changed during the run, and is published as it is now", entry.path));
        } else if has_changed {
            return Err(Error::input(format!("{} has changed since it was measured", path.display()))
                .help("undo the change, or measure it with `runner run --resume`"));
        }
        entry.kept = self.copy(input, &path, &entry, &into.join(&entry.path))?;
        Ok(Some(entry))
    }

    fn copy(&mut self, input: &InputFile, path: &Path, entry: &Entry, to: &Path) -> Result<Kept> {
        let may_be_private = self.may_be_private(input, path, entry);
        let mut by_hash = |why: &str| {
            self.warnings.push(format!(
                "{} {why}, so it is published only by its hash; whoever reproduces needs a copy",
                entry.path
            ));
            Ok(Kept::Hash)
        };
        if may_be_private {
            return by_hash("is hidden or ignored by git, and `inputs` doesn't name it");
        }
        if entry.bytes > FILE_BYTES.min(self.room) {
            return by_hash("is large");
        }
        if entry.path.contains(|c: char| c.is_control() || c == '\\') {
            return by_hash("has an odd name");
        }
        let bytes = fs::read(path).map_err(|error| Error::unreadable(path, error))?;
        let text = String::from_utf8_lossy(&bytes);
        let marked = self.identity.mark(&text);
        let kept = if marked == text { Kept::Copy } else { Kept::Marked };
        if kept == Kept::Marked && (text.as_bytes() != bytes || text.contains('\0')) {
            return by_hash("holds one of your paths and isn't text");
        }
        if self.identity.is_named_in(&text) {
            self.warnings.push(format!("{} mentions your user name", entry.path));
        }
        self.room -= entry.bytes;
        disk::write_atomically(to, if kept == Kept::Marked { marked.as_bytes() } else { &bytes }).map(|()| kept)
    }
}

/// Whether some setting is, as a whole, a path to a file of this name.
fn names(tree: &Json, path: &Path, scripts: &[&str]) -> bool {
    match tree {
        Json::String(text) => Path::new(text).file_name() == path.file_name(),
        Json::Array(items) => items.iter().any(|item| names(item, path, scripts)),
        Json::Object(entries) => entries
            .iter()
            .any(|(key, value)| !(value.is_string() && scripts.contains(&key.as_str())) && names(value, path, scripts)),
        _ => false,
    }
}

/// Warns of files that a published source seems to import or include from beside it.
fn left_behind(entries: &[Entry], project: &Path, copies: &Path) -> Vec<String> {
    let published: HashSet<PathBuf> = entries.iter().map(|entry| project.join(&entry.path)).collect();
    let mut warnings = Vec::new();
    for entry in entries.iter().filter(|entry| matches!(entry.kept, Kept::Copy | Kept::Marked)) {
        let text = fs::read_to_string(copies.join(&entry.path)).unwrap_or_default();
        let lines = text
            .lines()
            .map(str::trim_start)
            .filter(|line| ["import ", "from ", "#include", "source ", ". "].iter().any(|word| line.starts_with(word)));
        let words = lines
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)))
            .filter(|word| word.contains(char::is_alphanumeric));
        let beside = words
            .flat_map(|word| [word.to_owned(), format!("{word}.py")])
            .map(|name| disk::tidy(&project.join(&entry.path).with_file_name(name)));
        let mut absent = beside.filter(|path| path.starts_with(project) && !published.contains(path) && path.is_file());
        warnings.extend(absent.next().map(|path| {
            format!(
                "{} seems to need {}, which isn't published; list it in `inputs`, and resume",
                entry.path,
                disk::relative(&path, project).display()
            )
        }));
    }
    warnings
}
