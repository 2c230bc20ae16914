//! The files whose content is part of a measurement's identity.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::Fingerprint;
use crate::config::experiment::Case;
use crate::host::{Program, allowlist, git};
use crate::model::{Error, Key, Result};

const INTERPRETERS: [&str; 20] = [
    "python", "pypy", "sh", "bash", "dash", "zsh", "ksh", "perl", "ruby", "node", "deno", "bun", "Rscript", "julia",
    "lua", "luajit", "php", "java", "octave", "torchrun",
];
const SOURCE_ENDINGS: [&str; 14] =
    ["c", "cc", "cpp", "cxx", "cu", "hip", "h", "hpp", "f", "f90", "F90", "rs", "go", "zig"];

/// Hashes files, each once.
#[derive(Default)]
pub struct Inputs {
    hashes: HashMap<PathBuf, Key>,
    listed: HashMap<PathBuf, Key>,
    tracked: HashMap<PathBuf, bool>,
    /// What has been met for the first time since the last recipe.
    met: Fingerprint,
    seen: HashSet<PathBuf>,
    mentioned: HashSet<PathBuf>,
    executables: HashMap<(String, PathBuf, Option<String>), Option<PathBuf>>,
}

impl Inputs {
    /// Notes a file that a point's settings name.
    pub fn name(&mut self, path: &Path) {
        if !self.seen.contains(path) {
            self.seen.insert(path.into());
            self.met.named.push(path.into());
        }
    }

    /// A recipe with the files that no earlier one had.
    pub fn recipe(&mut self, content: Key) -> Fingerprint {
        Fingerprint { content, ..std::mem::take(&mut self.met) }
    }

    pub fn hash(&mut self, path: &Path) -> Result<Key> {
        if let Some(hash) = self.hashes.get(path) {
            return Ok(*hash);
        }
        allowlist::check(path)?;
        let hash = File::open(path).and_then(Key::of_reader).map_err(|error| Error::unreadable(path, error))?;
        self.hashes.insert(path.into(), hash);
        Ok(hash)
    }

    /// A hash for each file, glob or folder under a backend's `inputs`.
    pub fn listed(&mut self, case: &Case, patterns: &[String]) -> Result<Vec<Key>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let folder = case.backend_table().nearest("inputs").origin.source.folder.clone();
        let results = &case.experiment.document.site.results;
        patterns
            .iter()
            .map(|pattern| self.pattern(&folder, pattern, results).map_err(|error| case.error_at("inputs", error)))
            .collect()
    }

    fn pattern(&mut self, folder: &Path, pattern: &str, results: &Path) -> Result<Key> {
        let literal = folder.join(pattern);
        if let Some(hash) = self.listed.get(&literal) {
            return Ok(*hash);
        }
        // A shared data set is no reason to refuse a review.
        if Path::new(pattern).is_absolute() && !allowlist::admits(&literal) {
            return Ok(Key::of(&pattern));
        }
        allowlist::check(&literal)?;
        let mut pending = vec![literal.clone()];
        if !literal.exists() {
            let escaped = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
            let matches = glob::glob(&escaped.to_string_lossy())
                .map_err(|error| Error::input(format!("`{pattern}` is not a glob: {error}")))?;
            pending = matches.flatten().collect();
            if !pending.iter().all(|path| allowlist::admits(path)) {
                return Err(allowlist::refusal(&literal));
            }
        }
        if pending.is_empty() {
            return Err(Error::input(format!("the input `{pattern}` matches no file"))
                .help("paths are relative to the file that names them"));
        }
        let mut files = Vec::new();
        while let Some(path) = pending.pop() {
            if path.is_file() {
                self.met.listed.push(path.clone());
                files.push((path.strip_prefix(folder).unwrap_or(&path).to_owned(), self.hash(&path)?));
            } else if path.is_dir() && !is_generated(&path, results) {
                allowlist::check(&path)?;
                let entries = path.read_dir().map_err(|error| Error::unreadable(&path, error))?.flatten();
                // A link to a folder may lead back up.
                pending
                    .extend(entries.map(|entry| entry.path()).filter(|inner| !(inner.is_symlink() && inner.is_dir())));
            }
        }
        files.sort();
        let hash = Key::of(&files);
        self.listed.insert(literal, hash);
        Ok(hash)
    }

    /// The files that count without being listed: the executable, a script given to an
    /// interpreter, a source file, and any file that git tracks. With `built`, an untracked local
    /// executable is the build's product, which the build's own inputs stand for.
    pub fn implied(&mut self, program: &Program, built: bool) -> Result<Vec<Key>> {
        let script = match program.args.as_slice() {
            [shell, flag, script] if flag == "-c" && is_interpreter(shell) => Some(script.as_str()),
            _ => None,
        };
        let lines = script.map_or_else(|| vec![program.args.clone()], simple_commands);
        let mut files = Vec::new();
        for words in &lines {
            let Some(name) = words.first() else { continue };
            if let Some(executable) = self.executable(name, program).filter(|path| allowlist::admits(path))
                && (!built || !name.contains('/') || self.is_tracked(&executable)?)
            {
                files.push(executable);
            }
            let mut awaits_script = false;
            for word in words {
                let path = program.cwd.join(
                    word.split_once('=').filter(|_| word.starts_with('-')).map_or(word.as_str(), |(_, value)| value),
                );
                if is_interpreter(word) {
                    awaits_script = true;
                } else if !allowlist::admits(&path) {
                    continue;
                } else if path.is_file()
                    && (std::mem::take(&mut awaits_script) || is_source(&path) || self.is_tracked(&path)?)
                {
                    files.push(path);
                } else if !built && path.is_file() {
                    self.met.mentioned.extend(self.mentioned.insert(path.clone()).then_some(path));
                }
            }
        }
        files.iter().for_each(|path| self.name(path));
        // A program may be executable and not readable.
        Ok(files.iter().filter_map(|path| self.hash(path).ok()).collect())
    }

    fn executable(&mut self, name: &str, program: &Program) -> Option<PathBuf> {
        let path = program.env.iter().find(|(variable, _)| variable == "PATH").map(|(_, path)| path.clone());
        let find = || Program { args: vec![name.into()], ..program.clone() }.executable();
        self.executables.entry((name.into(), program.cwd.clone(), path)).or_insert_with(find).clone()
    }

    fn is_tracked(&mut self, path: &Path) -> Result<bool> {
        if !self.tracked.contains_key(path) {
            self.tracked.insert(path.into(), git::tracks(path)?);
        }
        Ok(self.tracked[path])
    }
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|ending| SOURCE_ENDINGS.iter().any(|known| ending == *known))
}

/// Folders that change without the inputs changing.
fn is_generated(folder: &Path, results: &Path) -> bool {
    folder.ends_with(".git")
        || folder.ends_with("__pycache__")
        || !crate::results::journal::Part::all_in(folder).is_empty()
        || folder.canonicalize().is_ok_and(|real| real == results)
}

fn is_interpreter(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// The words of each command in a script, roughly, without the files that output is sent to.
fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let command = |text: &str| {
        let words = shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
        let written = |index: usize| words[index].contains('>') || (index > 0 && words[index - 1].ends_with('>'));
        let kept = (0..words.len())
            .filter(|index| !written(*index))
            .map(|index| words[index].trim_start_matches('<').to_owned());
        kept.skip_while(|word| {
            word.contains('=') || ["exec", "time", "env", "do", "then", "else"].contains(&word.as_str())
        })
        .collect()
    };
    script.split(['\n', ';', '|', '&', '(', ')']).map(command).collect()
}
