//! Collects the files that a run's experiment names, and decides for each whether to publish a copy or only its hash.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::checksums::hash_file;
use super::manifest::{FileStorage, ManifestFile, stays_inside};
use super::privacy::UserIdentity;
use crate::backend;
use crate::config::experiment::{SITE_FILE, find_project_root};
use crate::host::{disk, git, tool};
use crate::model::{Error, InputFile, Result};
use crate::results::journal;
use crate::results::run::Run;

/// The largest file that is copied.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The limit on all copied files together.
const MAX_TOTAL_BYTES: u64 = 16 << 20;

pub struct FileCollector<'a> {
    run: &'a Run,
    /// The path that the experiment file had when the run was made.
    pub file: PathBuf,
    /// The folder to which published paths are relative.
    pub project: PathBuf,
    pub identity: UserIdentity,
    pub warnings: Vec<String>,
    /// The run's files that git doesn't track. Outside a repository, these are all of them.
    untracked: HashSet<PathBuf>,
    /// The run's files that git ignores.
    ignored: HashSet<PathBuf>,
    copied_bytes: u64,
}

/// The absolute path that a run's experiment file had when the run was made.
pub fn experiment_file(run: &Run) -> Result<PathBuf> {
    let folder = run.folder().canonicalize().map_err(|error| Error::unreadable(run.folder(), error))?;
    Ok(disk::normalize(&folder.join(&run.start().file)))
}

/// The folder to which published paths are relative, for an experiment in `base`.
///
/// It is normally the project's folder. A relative path that leaves the project must still lead to its file after
/// unpacking, so a folder further up is chosen that holds both. That is not done if it would put the name of the home
/// folder or of the user into the published paths.
fn project_folder(run: &Run, base: &Path) -> PathBuf {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
    let (mut project, identity) = (find_project_root(base).unwrap_or(base), UserIdentity::new(Path::new("/")));
    for path in run.files().map(|input| Path::new(&input.path)).filter(|path| path.is_relative()) {
        let path = disk::normalize(&base.join(path));
        let reveals_name = |above: &Path| {
            (above != home && home.starts_with(above))
                || identity.is_named_in(&disk::relative(project, above).to_string_lossy())
        };
        let common = project.ancestors().find(|above| path.starts_with(above));
        project = common.filter(|above| !reveals_name(above)).unwrap_or(project);
    }
    project.to_owned()
}

impl<'a> FileCollector<'a> {
    pub fn new(run: &'a Run) -> Result<Self> {
        let file = experiment_file(run)?;
        let project = project_folder(run, file.parent().unwrap_or(&file));
        let paths = run.files().map(|input| disk::normalize(&file.with_file_name(&input.path)));
        let root = git::repository(&file).unwrap_or(&project);
        let (untracked, ignored) = if git::repository(root).is_some() {
            let inner: Vec<PathBuf> = paths.filter_map(|path| Some(path.strip_prefix(root).ok()?.into())).collect();
            let absolute = |paths: HashSet<PathBuf>| paths.iter().map(|path| root.join(path)).collect();
            (absolute(git::untracked(root, &inner, false)?), absolute(git::untracked(root, &inner, true)?))
        } else {
            (paths.collect(), HashSet::new())
        };
        let identity = UserIdentity::new(&project);
        Ok(Self { run, file, project, identity, warnings: Vec::new(), untracked, ignored, copied_bytes: 0 })
    }

    /// Copies the files that can be published into the folder `into`, and returns the manifest's list of all files.
    pub fn collect(&mut self, into: &Path) -> Result<Vec<ManifestFile>> {
        let mut entries: Vec<ManifestFile> = Vec::new();
        for input in self.run.files() {
            entries.extend(self.collect_file(input, into)?);
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        self.warnings.extend(missing_import_warnings(&entries, &self.project, into));
        Ok(entries)
    }

    /// Whether a file may hold a secret, because git ignores it or because it is both hidden and untracked. A program
    /// doesn't count, and nor does a file that a setting names explicitly.
    fn may_be_private(&self, input: &InputFile, path: &Path, entry: &ManifestFile) -> bool {
        let is_hidden = self.untracked.contains(path) && entry.path.split('/').any(|name| name.starts_with('.'));
        let is_requested = input.hash.is_some() && (entry.executable || names_file(&self.run.start().experiment, path));
        (is_hidden || self.ignored.contains(path)) && !is_requested
    }

    fn was_modified_during_run(&self, metadata: &fs::Metadata) -> bool {
        let journals = journal::files_in(self.run.folder());
        let ended = journals.iter().filter_map(|path| path.metadata().and_then(|file| file.modified()).ok()).max();
        (humantime::parse_rfc3339(&self.run.start().time).ok()..=ended).contains(&metadata.modified().ok())
    }

    /// Copies one file if it can be published, and returns its entry. It returns `None` for a file that doesn't belong
    /// in the manifest, and fails if a source has changed or disappeared since the run.
    fn collect_file(&mut self, input: &InputFile, into: &Path) -> Result<Option<ManifestFile>> {
        let path = disk::normalize(&self.file.with_file_name(&input.path));
        // A program on the PATH belongs to the site, even if it is in a virtual environment inside the project.
        let is_tool = Path::new(&input.path).is_absolute() && tool::is_on_path(&path);
        let inner = path.strip_prefix(&self.project).ok().filter(|inner| stays_inside(inner) && !is_tool);
        let started = humantime::parse_rfc3339(&self.run.start().time).ok();
        let metadata = match (fs::metadata(&path), input.hash) {
            _ if path == self.file || path.ends_with(SITE_FILE) => return Ok(None),
            // A file without a hash is only mentioned by a command. If it is newer than the run, it is an output.
            (Ok(metadata), None) if metadata.modified().ok() > started || inner.is_none() => return Ok(None),
            (Ok(metadata), _) => metadata,
            (Err(error), Some(_)) if inner.is_some() => {
                let error = Error::unreadable(&path, error);
                return Err(error.help("publishing needs the files that the run was made from"));
            }
            (Err(_), _) => return Ok(None),
        };
        let mut entry = ManifestFile {
            path: self.identity.mark(&inner.unwrap_or(&path).to_string_lossy()),
            kept: FileStorage::Outside,
            bytes: metadata.len(),
            blake3: hash_file(&path)?,
            executable: metadata.permissions().mode() & 0o100 != 0,
            tracked: inner.is_some() && !self.untracked.contains(&path),
        };
        let has_changed = input.hash.is_some_and(|hash| !entry.blake3.starts_with(&hash.to_string()));
        if inner.is_none() {
            if !entry.executable {
                self.warnings
                    .push(format!("{} lies outside the project, so it is published only by its hash", path.display()));
            }
            return Ok((!has_changed).then_some(entry));
        }
        if has_changed && input.rewritten && self.was_modified_during_run(&metadata) {
            self.warnings.push(format!("{} is rewritten by the experiment, and is published as it is now", entry.path));
        } else if has_changed {
            return Err(Error::input(format!("{} has changed since it was measured", path.display()))
                .help("undo the change, or measure it with `runner run --resume`"));
        }
        entry.kept = self.copy(input, &path, &entry, &into.join(&entry.path))?;
        Ok(Some(entry))
    }

    /// Copies a file of the project to `to`, with placeholders for private paths. If the file can't be published, it
    /// adds a warning instead. The result says which happened.
    fn copy(&mut self, input: &InputFile, path: &Path, entry: &ManifestFile, to: &Path) -> Result<FileStorage> {
        let (name, may_be_private) = (&entry.path, self.may_be_private(input, path, entry));
        let mut hash_only = |why: &str| {
            self.warnings
                .push(format!("{name} {why}, so it is published only by its hash; whoever reproduces needs a copy"));
            Ok(FileStorage::Hash)
        };
        if may_be_private {
            return hash_only("is hidden or ignored by git, and `inputs` doesn't name it");
        }
        if entry.bytes > MAX_FILE_BYTES.min(MAX_TOTAL_BYTES - self.copied_bytes) {
            return hash_only("is large");
        }
        // The list of checksums can't hold such a name.
        if name.contains(|c: char| c.is_control() || c == '\\') {
            return hash_only("has an odd name");
        }
        let bytes = fs::read(path).map_err(|error| Error::unreadable(path, error))?;
        let text = String::from_utf8_lossy(&bytes);
        let marked = self.identity.mark(&text);
        let kept = if marked == text { FileStorage::Copy } else { FileStorage::Marked };
        if kept == FileStorage::Marked && (text.as_bytes() != bytes || text.contains('\0')) {
            return hash_only("holds one of your paths and isn't text");
        }
        if self.identity.is_named_in(&text) {
            self.warnings.push(format!("{name} mentions your user name"));
        }
        self.copied_bytes += entry.bytes;
        disk::write_atomically(to, if kept == FileStorage::Marked { marked.as_bytes() } else { &bytes }).map(|()| kept)
    }
}

/// Whether the whole value of some setting in `tree` is a path with the same file name as `path`. The strings under
/// a key that may hold a shell script don't count, in any table: `. ./.env` must not publish `.env`.
fn names_file(tree: &Json, path: &Path) -> bool {
    match tree {
        Json::String(text) => Path::new(text).file_name() == path.file_name(),
        Json::Array(items) => items.iter().any(|item| names_file(item, path)),
        Json::Object(entries) => entries
            .iter()
            .any(|(key, value)| !(value.is_string() && backend::is_script_key(key)) && names_file(value, path)),
        _ => false,
    }
}

/// Warns of each copied source that seems to import or include a nearby file which isn't published.
fn missing_import_warnings(entries: &[ManifestFile], project: &Path, copies: &Path) -> Vec<String> {
    const IMPORT_PREFIXES: [&str; 5] = ["import ", "from ", "#include", "source ", ". "];
    let published: HashSet<PathBuf> = entries.iter().map(|entry| project.join(&entry.path)).collect();
    let warning = |entry: &ManifestFile| {
        let text = fs::read_to_string(copies.join(&entry.path)).ok()?;
        let missing = text
            .lines()
            .filter(|line| IMPORT_PREFIXES.iter().any(|prefix| line.trim_start().starts_with(prefix)))
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)))
            .filter(|word| word.contains(char::is_alphanumeric))
            .flat_map(|word| [word.to_owned(), format!("{word}.py")])
            .map(|name| disk::normalize(&project.join(&entry.path).with_file_name(name)))
            .find(|path| path.starts_with(project) && !published.contains(path) && path.is_file())?;
        let (source, missing) = (&entry.path, disk::relative(&missing, project));
        let missing = missing.display();
        Some(format!("{source} seems to need {missing}, which isn't published; list it in `inputs`, and resume"))
    };
    entries
        .iter()
        .filter(|entry| matches!(entry.kept, FileStorage::Copy | FileStorage::Marked))
        .filter_map(warning)
        .collect()
}
