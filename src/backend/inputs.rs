//! Finds and hashes the files whose content is part of a measurement's identity.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::Fingerprint;
use crate::config::experiment::Case;
use crate::host::{Program, allowlist, disk, git};
use crate::model::{Error, Key, Result};
use crate::results::journal;

const INTERPRETERS: [&str; 20] = [
    "python", "pypy", "sh", "bash", "dash", "zsh", "ksh", "perl", "ruby", "node", "deno", "bun", "Rscript", "julia",
    "lua", "luajit", "php", "java", "octave", "torchrun",
];
const SOURCE_EXTENSIONS: [&str; 14] =
    ["c", "cc", "cpp", "cxx", "cu", "hip", "h", "hpp", "f", "f90", "F90", "rs", "go", "zig"];
const SETTINGS_EXTENSIONS: [&str; 9] = ["conf", "config", "cfg", "cnf", "ini", "properties", "toml", "yaml", "yml"];
/// Words that may come before the program in a shell command.
const SHELL_PREFIXES: [&str; 6] = ["exec", "time", "env", "do", "then", "else"];

/// Hashes each input file once, and collects the paths for the next [`Fingerprint`].
#[derive(Default)]
pub struct InputHasher {
    file_hashes: HashMap<PathBuf, Key>,
    pattern_hashes: HashMap<PathBuf, Key>,
    /// Whether git tracks each file that has been asked about.
    tracked: HashMap<PathBuf, bool>,
    /// The same for whether git ignores it.
    ignored: HashMap<PathBuf, bool>,
    /// Where each program is, by its name, the working directory and the `PATH` that the experiment sets.
    executables: HashMap<(String, PathBuf, Option<String>), Option<PathBuf>>,
    /// The files that have been seen for the first time since the last fingerprint.
    new_files: Fingerprint,
    all_named: HashSet<PathBuf>,
    all_mentioned: HashSet<PathBuf>,
}

impl InputHasher {
    /// Records a file that a point's settings name.
    pub fn record_named(&mut self, path: &Path) {
        if !self.all_named.contains(path) {
            self.all_named.insert(path.into());
            self.new_files.named.push(path.into());
        }
    }

    /// Makes a fingerprint that lists the files which no earlier fingerprint had.
    pub fn fingerprint(&mut self, content: Key) -> Fingerprint {
        Fingerprint { content, ..std::mem::take(&mut self.new_files) }
    }

    /// The files that have been hashed so far, with their hashes.
    pub fn hashed_files(&self) -> &HashMap<PathBuf, Key> {
        &self.file_hashes
    }

    pub fn hash_file(&mut self, path: &Path) -> Result<Key> {
        if let Some(hash) = self.file_hashes.get(path) {
            return Ok(*hash);
        }
        allowlist::check(path)?;
        let hash = File::open(path).and_then(Key::of_reader).map_err(|error| Error::unreadable(path, error))?;
        self.file_hashes.insert(path.into(), hash);
        Ok(hash)
    }

    /// Returns a hash for each of `patterns`: the files, globs and folders under a backend's `inputs` key.
    pub fn hash_listed(&mut self, case: &Case, patterns: &[String]) -> Result<Vec<Key>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let folder = case.backend_table().nearest("inputs").origin.source.folder.clone();
        let results = &case.experiment.document.site.results;
        let hashes = patterns.iter().map(|pattern| self.hash_pattern(&folder, pattern, results));
        hashes.collect::<Result<_>>().map_err(|error| case.error_at("inputs", error))
    }

    /// Hashes the names and contents of the files that `pattern` matches, and of those in the folders that it matches.
    fn hash_pattern(&mut self, folder: &Path, pattern: &str, results: &Path) -> Result<Key> {
        let literal = folder.join(pattern);
        if let Some(hash) = self.pattern_hashes.get(&literal) {
            return Ok(*hash);
        }
        // A review may not read outside the project. An absolute path is usually a shared data set, so it is identified
        // by its name and the review goes on.
        if Path::new(pattern).is_absolute() && !allowlist::allows(&literal) {
            return Ok(Key::of(&pattern));
        }
        allowlist::check(&literal)?;
        let mut pending = vec![literal.clone()];
        if !literal.exists() {
            let escaped = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
            let matches = glob::glob(&escaped.to_string_lossy())
                .map_err(|error| Error::input(format!("`{pattern}` is not a glob: {error}")))?;
            pending = matches.flatten().collect();
            if !pending.iter().all(|path| allowlist::allows(path)) {
                return Err(allowlist::denied_error(&literal));
            }
        }
        if pending.is_empty() {
            return Err(Error::input(format!("the input `{pattern}` matches no file"))
                .help("paths are relative to the file that names them"));
        }
        let mut files = Vec::new();
        while let Some(path) = pending.pop() {
            if path.is_file() {
                self.new_files.listed.push(path.clone());
                files.push((path.strip_prefix(folder).unwrap_or(&path).to_owned(), self.hash_file(&path)?));
            } else if path.is_dir() && !is_generated(&path, results) {
                allowlist::check(&path)?;
                let entries = path.read_dir().map_err(|error| Error::unreadable(&path, error))?.flatten();
                // Links to folders are not followed, because they may form a loop.
                pending.extend(entries.map(|entry| entry.path()).filter(|it| !(it.is_symlink() && it.is_dir())));
            }
        }
        files.sort();
        let hash = Key::of(&files);
        self.pattern_hashes.insert(literal, hash);
        Ok(hash)
    }

    /// Hashes the files that a command depends on even if `inputs` doesn't list them: its executable, a script that it
    /// gives to an interpreter, and any argument that is a source file or is tracked by git.
    ///
    /// If the point `has_build`, an untracked executable that is given by a path is taken to be the build's product. It
    /// is not hashed, because the build's own inputs are.
    pub fn hash_implied(&mut self, program: &Program, has_build: bool) -> Result<Vec<Key>> {
        let commands = commands_of(program);
        let mut files = Vec::new();
        for (position, words) in commands.iter().filter(|words| !words.is_empty()).enumerate() {
            let name = &words[0];
            if let Some(executable) = self.executable(name, program).filter(|path| allowlist::allows(path))
                && (!has_build || !name.contains('/') || self.is_tracked(&executable)?)
            {
                self.record_executed(&executable, position == 0);
                files.push(executable);
            }
            let mut expects_script = false;
            for (index, word) in words.iter().enumerate() {
                let option = word.split_once('=').filter(|_| word.starts_with('-'));
                let path = program.cwd.join(option.map_or(word.as_str(), |(_, value)| value));
                if is_interpreter(word) {
                    expects_script = true;
                } else if !allowlist::allows(&path) || !path.is_file() {
                    continue;
                } else if std::mem::take(&mut expects_script) || is_source(&path) || self.is_tracked(&path)? {
                    self.record_executed(&path, position == 0 && index == 1 && is_interpreter(name));
                    files.push(path);
                } else if !has_build && self.all_mentioned.insert(path.clone()) {
                    self.new_files.mentioned.push(path);
                }
            }
        }
        files.iter().for_each(|path| self.record_named(path));
        // A file that can't be read is skipped, because a program may be executable without being readable.
        Ok(files.iter().filter_map(|path| self.hash_file(path).ok()).collect())
    }

    /// Hashes the configuration files among the arguments and variables of a server, after
    /// [`hash_implied`](Self::hash_implied). Also returns the words that name other files which aren't hashed.
    ///
    /// Those may be the server's outputs. So may one that git ignores, or it may hold a secret, which hashing it would
    /// get published.
    pub fn hash_settings_files(&mut self, program: &Program) -> Result<(Vec<Key>, Vec<String>)> {
        let arguments = commands_of(program).into_iter().flat_map(|words| words.into_iter().skip(1));
        let (mut hashes, mut others, script) = (Vec::new(), Vec::new(), program.args.join(" "));
        for word in arguments.chain(program.env.iter().map(|(_, value)| value.clone())) {
            let word = word.split_once('=').filter(|_| word.starts_with('-')).map_or(&*word, |(_, value)| value);
            let path = program.cwd.join(word);
            let is_written = [">", "> "].iter().any(|redirection| script.contains(&format!("{redirection}{word}")));
            if is_written || !allowlist::allows(&path) || !path.is_file() {
                continue;
            }
            let is_settings = path.extension().is_some_and(|it| SETTINGS_EXTENSIONS.iter().any(|known| it == *known));
            if is_settings && !self.is_ignored(&path)? {
                self.record_named(&path);
                hashes.extend(self.hash_file(&path).ok());
            } else if !self.file_hashes.contains_key(&path) && !self.all_named.contains(&path) {
                others.push(word.to_owned());
            }
        }
        Ok((hashes, others))
    }

    fn is_ignored(&mut self, path: &Path) -> Result<bool> {
        if !self.ignored.contains_key(path) {
            let real = disk::normalize(path);
            let inner = git::repository(&real).and_then(|root| Some((root, real.strip_prefix(root).ok()?.to_owned())));
            let ignored = inner.map(|(root, inner)| git::untracked(root, &[inner], true)).transpose()?;
            self.ignored.insert(path.into(), ignored.is_some_and(|paths| !paths.is_empty()));
        }
        Ok(self.ignored[path])
    }

    /// Only a script's first command counts, because it may write the program of a later one.
    fn record_executed(&mut self, path: &Path, is_executed_first: bool) {
        if is_executed_first && !self.all_named.contains(path) {
            self.new_files.executed.push(path.into());
        }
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

/// The words of each command that a program runs, which are several if it is a shell script.
fn commands_of(program: &Program) -> Vec<Vec<String>> {
    match program.args.as_slice() {
        [shell, flag, script] if flag == "-c" && is_interpreter(shell) => split_script(script),
        args => vec![args.to_vec()],
    }
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SOURCE_EXTENSIONS.iter().any(|known| extension == *known))
}

/// Whether a folder is one that changes while the inputs don't: git's data, Python's cache, a run, or the results.
fn is_generated(folder: &Path, results: &Path) -> bool {
    folder.ends_with(".git")
        || folder.ends_with("__pycache__")
        || !journal::Part::all_in(folder).is_empty()
        || folder.canonicalize().is_ok_and(|real| real == results)
}

/// Ignores the folder and the version, so `/usr/bin/python3.12` counts.
fn is_interpreter(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// Roughly splits a shell script into commands, and each command into words. Targets of output redirection are left
/// out, and so are leading assignments and keywords, so that the first word is the program.
fn split_script(script: &str) -> Vec<Vec<String>> {
    let is_prefix = |word: &String| word.contains('=') || SHELL_PREFIXES.contains(&word.as_str());
    let split_command = |text: &str| {
        let words = shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
        let is_output = |index: usize| words[index].contains('>') || (index > 0 && words[index - 1].ends_with('>'));
        let kept = (0..words.len()).filter(|index| !is_output(*index));
        kept.map(|index| words[index].trim_start_matches('<').to_owned()).skip_while(is_prefix).collect()
    };
    script.split(['\n', ';', '|', '&', '(', ')']).map(split_command).collect()
}
