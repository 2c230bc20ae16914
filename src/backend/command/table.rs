//! The keys of `[backend.command]`.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backend::to_strings;
use crate::config::document::{FilePath, OneOrMany, ShortOr, TimeSpan, Word};
use crate::config::result_sheet::harness::Harness;

/// Measures any program. Templates in this table can also use `rank`, `sample`, `build_dir`, `sample_dir` and
/// `services`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
// This struct is serialised into each point's identity, so its field names and their order must not change.
pub struct CommandTable {
    /// The program and its arguments. No shell is involved.
    pub run: Option<Vec<Word>>,
    /// A script for `sh`. Substituted values are quoted unless marked `| raw`.
    pub shell: Option<String>,
    /// Environment variables to set, in addition to runner's own.
    #[serde(default)]
    pub env: IndexMap<String, Word>,
    /// The working directory of the commands. The default is the experiment file's folder.
    #[serde(skip_serializing)]
    pub cwd: Option<FilePath>,
    /// How many copies of the program to start together.
    pub procs: Option<NonZeroUsize>,
    /// The number of threads for each copy. It sets `OMP_NUM_THREADS` and the like for other runtimes.
    pub threads: Option<NonZeroUsize>,
    /// Whether to pin each copy to its own cores. It is on by default if `procs` or `threads` is given.
    pub pin: Option<bool>,
    /// Starts the program on this many ranks, through the site's MPI launcher.
    pub ranks: Option<NonZeroUsize>,
    /// Further arguments for the launcher.
    #[serde(default)]
    pub launcher_args: Vec<Word>,
    /// A line that the program prints once it has loaded. It must then wait for a line on stdin, and is timed from
    /// there.
    pub ready: Option<String>,
    /// A command that runs before measuring. Points for which it renders the same share one build.
    pub build: Option<CommandLine>,
    /// Runs builds in parallel. Use it only if they write nowhere but in `build_dir`.
    #[serde(default, skip_serializing)]
    pub parallel_builds: bool,
    /// An untimed command that runs before each sample. Processes that it leaves running are ended after `teardown`.
    pub setup: Option<CommandLine>,
    /// An untimed command that runs after each sample, even a failed one.
    pub teardown: Option<CommandLine>,
    /// Files to render into `sample_dir`. Each key is a file's name, and its value is the path of a template or
    /// `{ text = "…" }`.
    #[serde(default)]
    pub files: IndexMap<String, ShortOr<String, InlineFile>>,
    /// Servers that keep running while the command is sampled, by name. Templates get their addresses as
    /// `services.NAME.port` and `services.NAME.dir`.
    #[serde(default, skip_serializing)]
    pub services: IndexMap<String, ServiceTable>,
    /// Files, globs and folders whose content is part of a measurement's identity.
    #[serde(default, skip_serializing)]
    pub inputs: OneOrMany<String>,
    /// A regex for a program that prints one line for each point. Groups that are named after parameters identify the
    /// point, and the other named groups are metrics.
    pub table: Option<String>,
    /// The benchmark harness that the command runs. Its benchmarks become the values of the parameter `benchmark`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<Harness>,
    /// Where the suite's results are: "stdout" (the default), "stderr", or a file or folder that each launch writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// A server that lives across samples and points, and restarts when this table renders differently. Its templates can
/// also use `port`, which is a free loopback port, `service_dir`, `build_dir` and `services`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
// This struct is serialised into each point's identity too.
pub struct ServiceTable {
    /// The program and its arguments. No shell is involved.
    pub run: Option<Vec<Word>>,
    /// A script for `sh`. Substituted values are quoted unless marked `| raw`.
    pub shell: Option<String>,
    /// Environment variables to set, in addition to runner's own.
    #[serde(default)]
    pub env: IndexMap<String, Word>,
    /// The working directory. The default is the experiment file's folder.
    #[serde(skip_serializing)]
    pub cwd: Option<FilePath>,
    /// Files to render into `service_dir`, which is empty at each start. Each key is a file's name, and its value is
    /// the path of a template or `{ text = "…" }`.
    #[serde(default)]
    pub files: IndexMap<String, ShortOr<String, InlineFile>>,
    /// The number of cores to set aside for it. By default the services share half of the cores.
    pub threads: Option<NonZeroUsize>,
    /// Whether it gets cores apart from the command's. It does by default.
    pub pin: Option<bool>,
    /// How to tell that it is ready. By default, runner waits for `port` if this table uses it.
    #[serde(default)]
    pub ready: ReadyTable,
    /// An untimed command that runs after each start, once the service is ready. It may load data, for example.
    pub setup: Option<CommandLine>,
}

/// The conditions for a service to be ready. All that are given must hold.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadyTable {
    /// Text that the service prints, anywhere in a line of stdout or stderr.
    pub line: Option<String>,
    /// `true` waits until the service's port accepts a connection. A number waits for that loopback port.
    pub port: Option<ReadyPort>,
    /// A script, or a program and its arguments, that is run again and again until it succeeds.
    pub command: Option<CommandLine>,
    /// How long to wait. By default `measure.timeout` if that is set, and otherwise "1m".
    #[serde(skip_serializing)]
    pub timeout: Option<TimeSpan>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected `true`, `false` or the number of a port")]
#[schemars(inline)]
pub enum ReadyPort {
    Own(bool),
    Number(u64),
}

/// A script for `sh`, or a program and its arguments.
pub type CommandLine = ShortOr<String, Vec<Word>>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InlineFile {
    /// The file's content, as a template.
    pub text: Word,
}

pub fn arguments(command: &CommandLine) -> Vec<String> {
    match command {
        ShortOr::Short(text) => vec!["sh".into(), "-c".into(), text.clone()],
        ShortOr::Long(words) => to_strings(words),
    }
}

fn main_command(run: Option<&Vec<Word>>, shell: Option<&String>) -> Option<CommandLine> {
    run.cloned().map(ShortOr::Long).or_else(|| shell.cloned().map(ShortOr::Short))
}

impl ServiceTable {
    pub fn main_command(&self) -> Option<CommandLine> {
        main_command(self.run.as_ref(), self.shell.as_ref())
    }

    /// The service's own command, and those of the others that are given, each with its key.
    pub fn commands(&self) -> impl Iterator<Item = (&'static str, CommandLine)> {
        let all = [self.main_command(), self.ready.command.clone(), self.setup.clone()];
        ["run", "ready.command", "setup"].into_iter().zip(all).filter_map(|(key, command)| Some((key, command?)))
    }
}

impl CommandTable {
    pub fn copies(&self) -> usize {
        self.procs.map_or(1, NonZeroUsize::get)
    }

    /// The command that is measured, from `run` or `shell`.
    pub fn main_command(&self) -> Option<CommandLine> {
        main_command(self.run.as_ref(), self.shell.as_ref())
    }

    /// The measured command, and those of the others that are given, each with its key.
    pub fn commands(&self) -> impl Iterator<Item = (&'static str, CommandLine)> {
        let all = [self.main_command(), self.build.clone(), self.setup.clone(), self.teardown.clone()];
        ["run", "build", "setup", "teardown"].into_iter().zip(all).filter_map(|(key, command)| Some((key, command?)))
    }
}
