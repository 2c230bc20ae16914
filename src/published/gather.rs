//! Collects the files that a run's experiment named.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::checksums::digest;
use super::manifest::{Entry, Kept, stays_inside};
use super::privacy::Identity;
use crate::error::{Error, Result};
use crate::experiment::marked_folder;
use crate::host::{disk, tool};
use crate::model::InputFile;
use crate::results::Run;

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
    room: u64,
}

impl<'a> Gatherer<'a> {
    pub fn new(run: &'a Run) -> Result<Self> {
        let real = run.folder.canonicalize().map_err(|error| Error::unreadable(&run.folder, error))?;
        let file = disk::tidy(&real.join(&run.start.file));
        let base = file.parent().unwrap_or(&file);
        let mut project = marked_folder(base).unwrap_or(base).to_owned();
        // Paths that lead out of the project must lead to the same files afterwards. Above the home folder they would tell its name.
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
        for path in run.files.iter().map(|input| Path::new(&input.path)).filter(|path| path.is_relative()) {
            let path = disk::tidy(&base.join(path));
            let common = project.ancestors().find(|above| path.starts_with(above));
            project = common.filter(|above| *above == home || !home.starts_with(above)).unwrap_or(&project).to_owned();
        }
        Ok(Self { run, identity: Identity::new(&project), file, project, warnings: Vec::new(), room: TOTAL_BYTES })
    }

    /// Copies what is small into `into`.
    pub fn gather(&mut self, into: &Path) -> Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        for input in &self.run.files {
            entries.extend(self.take(input, into)?);
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        Ok(entries)
    }

    fn take(&mut self, input: &InputFile, into: &Path) -> Result<Option<Entry>> {
        let path = disk::tidy(&self.file.with_file_name(&input.path));
        // A program from the PATH is the site's, even in a virtual environment within the project.
        let is_tool = Path::new(&input.path).is_absolute() && tool::is_on_path(&path);
        let inner = path.strip_prefix(&self.project).ok().filter(|inner| stays_inside(inner) && !is_tool);
        let began = humantime::parse_rfc3339(&self.run.start.time).ok();
        let metadata = match (fs::metadata(&path), input.hash) {
            _ if path == self.file => return Ok(None),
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
        };
        let has_changed = input.hash.is_some_and(|hash| !entry.blake3.starts_with(&hash.to_string()));
        if inner.is_none() {
            if !entry.executable {
                self.warnings
                    .push(format!("{} lies outside the project, so it is published only by its hash", path.display()));
            }
            return Ok((!has_changed).then_some(entry));
        }
        if has_changed {
            return Err(Error::input(format!("{} has changed since it was measured", path.display()))
                .help("undo the change, or measure it with `runner run --resume`"));
        }
        entry.kept = self.copy(&path, &entry, &into.join(&entry.path))?;
        Ok(Some(entry))
    }

    fn copy(&mut self, path: &Path, entry: &Entry, to: &Path) -> Result<Kept> {
        let mut by_hash = |why: &str| {
            self.warnings.push(format!(
                "{} {why}, so it is published only by its hash; whoever reproduces needs a copy",
                entry.path
            ));
            Ok(Kept::Hash)
        };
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
