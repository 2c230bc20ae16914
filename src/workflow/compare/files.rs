//! Lists and classifies the files around a checkout.

use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Folders of other people's packages and tools, which a project may keep in its working tree.
const ENVIRONMENT_NAMES: [&str; 6] = ["node_modules", ".cargo", ".rustup", ".pixi", ".pyenv", ".cache"];
/// What marks a virtual environment of Python and one of conda.
const ENVIRONMENT_MARKS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
const PROGRAM_EXTENSIONS: [&str; 10] = ["a", "so", "jar", "class", "dll", "wasm", "js", "mjs", "py", "sh"];
const DOCUMENT_EXTENSIONS: [&str; 3] = ["md", "rst", "adoc"];

/// Up to `limit` files and links under `top`, nearest first. It enters the folders that `enters` accepts.
pub fn walk(top: &Path, limit: usize, enters: impl Fn(&Path) -> bool) -> Vec<(PathBuf, Metadata)> {
    let (mut files, mut folders) = (Vec::new(), VecDeque::from([top.to_owned()]));
    while let Some(folder) = folders.pop_front().filter(|_| files.len() < limit) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
            if !metadata.is_dir() {
                files.push((path, metadata));
            } else if !path.ends_with(".git") && enters(&path) {
                folders.push_back(path);
            }
        }
    }
    files
}

pub fn is_environment(folder: &Path) -> bool {
    ENVIRONMENT_NAMES.iter().any(|name| folder.ends_with(name))
        || ENVIRONMENT_MARKS.iter().any(|mark| folder.join(mark).exists())
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension == *known))
}

pub fn is_document(path: &Path) -> bool {
    has_extension(path, &DOCUMENT_EXTENSIONS)
}

/// Whether a file may be an experiment or one of its layers.
pub fn is_settings(path: &Path) -> bool {
    has_extension(path, &["toml"]) && !["Cargo.toml", "pyproject.toml"].iter().any(|name| path.ends_with(name))
}

/// Whether a file holds code, as opposed to data.
pub fn is_program(path: &Path, metadata: &Metadata) -> bool {
    let is_script = || starts_with(path, b"#!");
    // Some file systems mark every file as executable.
    let is_executable = || metadata.permissions().mode() & 0o111 != 0 && (is_compiled(path) || is_script());
    metadata.is_file() && (has_extension(path, &PROGRAM_EXTENSIONS) || is_executable())
}

pub fn is_compiled(path: &Path) -> bool {
    starts_with(path, b"\x7fELF")
}

fn starts_with<const N: usize>(path: &Path, magic: &[u8; N]) -> bool {
    let mut head = [0; N];
    File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok() && head == *magic
}

/// The text of a regular file, unless it is binary or too large to be a script or a build's settings.
pub fn small_text(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() < 1 << 20)?;
    fs::read_to_string(path).ok()
}

/// A file, and the bytecode that Python would read in its place.
pub fn with_bytecode(file: PathBuf) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Some(stem) = file.file_stem().filter(|_| has_extension(&file, &["py"])) {
        let prefix = format!("{}.", stem.to_string_lossy());
        let cached = file.with_file_name("__pycache__").read_dir().into_iter().flatten().flatten();
        files.extend(cached.filter(|it| it.file_name().to_string_lossy().starts_with(&prefix)).map(|it| it.path()));
    }
    files.push(file);
    files
}
