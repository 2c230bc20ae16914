//! The keys of `[backend.command]`.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::document::{FilePath, OneOrMany, ShortOr, Word};

/// Any program. Templates here also see `rank`, `sample`, `build_dir` and `sample_dir`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CommandTable")]
pub struct Table {
    /// The program and its arguments. No shell is involved.
    pub run: Option<Vec<Word>>,
    /// A script for `sh`. Substituted values are quoted unless marked `| raw`.
    pub shell: Option<String>,
    /// Variables to set, on top of runner's own environment.
    #[serde(default)]
    pub env: IndexMap<String, Word>,
    /// Where commands run. By default the experiment file's folder.
    #[serde(skip_serializing)]
    pub cwd: Option<FilePath>,
    /// How many copies start together.
    pub procs: Option<NonZeroUsize>,
    /// Threads for each copy. It sets `OMP_NUM_THREADS` and its kin.
    pub threads: Option<NonZeroUsize>,
    /// Whether each copy gets cores of its own. On by default where `procs` or `threads` is given.
    pub pin: Option<bool>,
    /// Starts the program on this many ranks, through the site's MPI launcher.
    pub ranks: Option<NonZeroUsize>,
    /// Further arguments for the launcher.
    #[serde(default)]
    pub launcher_args: Vec<Word>,
    /// A line that the program prints once it has loaded. It then waits for a line on stdin, and is timed from there.
    pub ready: Option<String>,
    /// Runs once for each distinct rendering, ahead of measuring.
    pub build: Option<Script>,
    /// Lets builds run side by side. Only for builds that write nowhere but `build_dir`.
    #[serde(default, skip_serializing)]
    pub parallel_builds: bool,
    /// Runs before each sample, untimed. What it leaves running lives until after `teardown`.
    pub setup: Option<Script>,
    /// Runs after each sample, untimed, whatever became of it.
    pub teardown: Option<Script>,
    /// Files to render into `sample_dir`: each name with its template's path, or with `{ text = "…" }`.
    #[serde(default)]
    pub files: IndexMap<String, ShortOr<String, InlineFile>>,
    /// Files, globs and folders whose content is part of a measurement's identity.
    #[serde(default, skip_serializing)]
    pub inputs: OneOrMany<String>,
    /// A regex for a program that prints a line for each point. Groups named after parameters pick the point; the others are metrics.
    pub table: Option<String>,
}

/// A script for `sh`, or a program and its arguments.
pub type Script = ShortOr<String, Vec<Word>>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InlineFile {
    /// The file's content, as a template.
    pub text: String,
}

pub fn arguments(script: &Script) -> Vec<String> {
    match script {
        ShortOr::Short(text) => vec!["sh".into(), "-c".into(), text.clone()],
        ShortOr::Long(words) => words.iter().map(|word| word.0.clone()).collect(),
    }
}

impl Table {
    pub fn copies(&self) -> usize {
        self.procs.map_or(1, NonZeroUsize::get)
    }

    pub fn main_script(&self) -> Option<Script> {
        self.run.clone().map(ShortOr::Long).or_else(|| self.shell.clone().map(ShortOr::Short))
    }
}
