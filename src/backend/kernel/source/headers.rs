//! Reads sources, and replaces each `#include` of the user's own headers by the header's text.
//!
//! A GPU toolkit's headers are far too large for that, and so are some other libraries. Those are left to the compiler,
//! and the source ends in a comment with their hash, so that it still changes when they do.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use super::lexer::{pattern, tokens};
use crate::config::document::read_text;
use crate::host::allowlist;
use crate::model::{Error, Key, Result, limits};

static INCLUDE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^[ \t]*#[ \t]*include[ \t]*(["<])([^">]+)[">]"#));
static HAS_INCLUDE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"__has_include\s*\(\s*(["<])([^">]+)[">]\s*\)"#));
static PRAGMA_ONCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once"));

/// An include folder that has one of these is part of CUDA or ROCm.
const TOOLKIT_FILES: [&str; 4] = ["cuda_runtime_api.h", "crt/host_defines.h", "cuda/std/version", "hip/hip_runtime.h"];

/// The identifiers in the headers that aren't inlined, apart from a toolkit's.
type Names = Arc<HashSet<String>>;

#[derive(Default)]
pub struct Headers {
    texts: HashMap<PathBuf, Arc<str>>,
    /// The hash and the names of the headers that aren't inlined, by the first of them and the include folders.
    libraries: HashMap<Key, (Key, Names)>,
    /// The headers among those that the user may edit.
    library_paths: HashSet<PathBuf>,
    /// The sources, each with its include folders, that pass the limits if those folders' headers are inlined.
    too_large: HashSet<Key>,
}

/// The state of inlining one source's headers.
struct Inlining<'a> {
    folders: &'a [PathBuf],
    /// Those of `folders` whose headers aren't inlined.
    left_folders: &'a [PathBuf],
    /// The stack of files that are being inlined.
    open: Vec<PathBuf>,
    whole: String,
    /// The headers in `left_folders` that `whole` includes.
    left: Vec<PathBuf>,
    is_too_large: bool,
}

impl Headers {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.texts.keys().chain(&self.library_paths)
    }

    pub fn read(&mut self, path: &Path) -> Result<Arc<str>> {
        if !self.texts.contains_key(path) {
            self.texts.insert(path.into(), read_text(path, limits::FILE_BYTES)?.into());
        }
        Ok(Arc::clone(&self.texts[path]))
    }

    /// The source `text`, which is at `path`, with its headers. Also returns the names in those that aren't inlined.
    pub fn inline(&mut self, text: &str, path: &Path, folders: &[PathBuf]) -> Result<(String, Names)> {
        let is_toolkit = |folder: &&PathBuf| TOOLKIT_FILES.iter().any(|file| folder.join(file).exists());
        let toolkits: Vec<PathBuf> = folders.iter().filter(is_toolkit).cloned().collect();
        let key = Key::of(&(path, folders));
        for left_folders in [&toolkits[..], folders].into_iter().skip(self.too_large.contains(&key).into()) {
            let (open, whole, left) = (vec![path.into()], String::new(), Vec::new());
            let mut state = Inlining { folders, left_folders, open, whole, left, is_too_large: false };
            self.append(text, &mut state)?;
            if state.is_too_large {
                self.too_large.insert(key);
            } else if state.left.is_empty() {
                return Ok((state.whole, Names::default()));
            } else {
                let (hash, names) = self.library(state.left, folders, &toolkits)?;
                return Ok((format!("{}// Further headers: {hash}\n", state.whole), names));
            }
        }
        let limit = format!("{} MiB or {} levels", limits::FILE_BYTES >> 20, limits::NESTING);
        Err(Error::input(format!("with its headers, the source is past the limit of {limit}"))
            .help("put a large library in a folder of its own, and name that with `-I` under `flags`"))
    }

    /// Appends `text`, which is that of the last open file, with its headers. `#line` marks keep the compiler's
    /// messages pointing at the right lines.
    fn append(&mut self, text: &str, state: &mut Inlining<'_>) -> Result<()> {
        let path = state.open.last().cloned().unwrap_or_default();
        let line_mark =
            |number: usize| format!("#line {number} {:?}\n", path.file_name().unwrap_or_default().to_string_lossy());
        state.is_too_large |= state.whole.len() as u64 > limits::FILE_BYTES || state.open.len() > limits::NESTING;
        state.whole += &line_mark(1);
        let mut is_in_comment = false;
        for (index, line) in text.lines().enumerate() {
            if state.is_too_large {
                break;
            }
            let include = (!is_in_comment).then(|| INCLUDE.captures(line)).flatten();
            let code = line.split("//").next().unwrap_or_default();
            is_in_comment =
                code.rfind("/*").map_or(is_in_comment && !line.contains("*/"), |start| !line[start..].contains("*/"));
            match include.and_then(|include| find(&include, &path, state.folders)) {
                Some((folder, header)) if folder.is_none_or(|folder| !state.left_folders.contains(folder)) => {
                    self.append_header(header, state)?;
                    state.whole += &line_mark(index + 2);
                }
                found => {
                    state.left.extend(found.map(|(_, header)| header));
                    // The compiler gets a copy of the source in another folder, so it wouldn't find these headers.
                    let answer = |test: &Captures<'_>| {
                        find(test, &path, state.folders).map_or_else(|| test[0].to_owned(), |_| "(1)".into())
                    };
                    let line = HAS_INCLUDE.replace_all(line, answer);
                    state.whole.extend([&line, "\n"]);
                }
            }
        }
        Ok(())
    }

    fn append_header(&mut self, header: PathBuf, state: &mut Inlining<'_>) -> Result<()> {
        if state.open.contains(&header) {
            return Ok(());
        }
        let text = self.read(&header)?;
        // `#pragma once` has no effect in inlined text, so it is replaced by an include guard.
        let guard = PRAGMA_ONCE.is_match(&text).then(|| format!("RUNNER_ONCE_{}", Key::of_bytes(text.as_bytes())));
        state.whole.extend(guard.as_ref().map(|guard| format!("#ifndef {guard}\n#define {guard}\n")));
        state.open.push(header);
        self.append(&PRAGMA_ONCE.replace_all(&text, ""), state)?;
        state.open.pop();
        state.whole.extend(guard.map(|_| "#endif\n"));
        Ok(())
    }

    /// Hashes the headers in `pending` and all that they include, and collects their names.
    fn library(
        &mut self,
        mut pending: Vec<PathBuf>,
        folders: &[PathBuf],
        toolkits: &[PathBuf],
    ) -> Result<(Key, Names)> {
        let key = Key::of(&(&pending, folders));
        if let Some(known) = self.libraries.get(&key) {
            return Ok(known.clone());
        }
        let toolkits: Vec<PathBuf> = toolkits.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        let (mut seen, mut hashes, mut names) = (HashSet::new(), Vec::new(), HashSet::new());
        while let Some(path) = pending.pop() {
            if !seen.insert(path.clone()) {
                continue;
            }
            allowlist::check(&path)?;
            let bytes = std::fs::read(&path).map_err(|error| Error::unreadable(&path, error))?;
            let text = String::from_utf8_lossy(&bytes);
            hashes.push(Key::of_bytes(&bytes));
            pending.extend(INCLUDE.captures_iter(&text).filter_map(|include| Some(find(&include, &path, folders)?.1)));
            if !toolkits.iter().any(|folder| path.starts_with(folder)) {
                names.extend(tokens(&text).map(String::from));
                self.library_paths.insert(path);
            }
        }
        Ok(self.libraries.entry(key).or_insert((Key::of(&hashes), names.into())).clone())
    }
}

/// The header that a match of [`INCLUDE`] or [`HAS_INCLUDE`] in the file at `path` names, with its include folder
/// unless it lies beside that file.
fn find<'a>(include: &Captures<'_>, path: &Path, folders: &'a [PathBuf]) -> Option<(Option<&'a PathBuf>, PathBuf)> {
    let header_in = |folder: &Path| folder.join(&include[2]).canonicalize().ok().filter(|header| header.is_file());
    let beside = path.parent().filter(|_| &include[1] == "\"").and_then(header_in).map(|header| (None, header));
    beside.or_else(|| folders.iter().find_map(|folder| Some((Some(folder), header_in(folder)?))))
}

/// The folders that `-Ifolder` or `-I folder` name among `flags`.
pub fn include_folders(flags: &[String], base: &Path) -> Vec<PathBuf> {
    let folder = |(index, flag): (usize, &String)| match flag.strip_prefix("-I")? {
        "" => Some(base.join(flags.get(index + 1).map_or("", String::as_str))),
        folder => Some(base.join(folder)),
    };
    flags.iter().enumerate().filter_map(folder).collect()
}
