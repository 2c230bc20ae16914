//! What all tests share: a temporary project folder to run runner in, and checks on what runner prints.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const RUNNER: &str = env!("CARGO_BIN_EXE_runner");
/// The runner that projects use. `scripts/with-mpi` names a copy that has another `runner-mpi` beside it.
static TESTED_RUNNER: LazyLock<String> = LazyLock::new(|| std::env::var("TESTED_RUNNER").unwrap_or(RUNNER.into()));
/// Settings that take one sample of each point, for tests that aren't about sampling.
pub const ONCE: &str = "[measure]\nwarmup = 0\nrepeat = 1\n";

/// How a finished program exited and what it printed. The checks return `self`, so that they can be chained.
#[derive(Debug)]
pub struct CommandOutput {
    /// The exit code, or -1 if a signal ended the program.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Checks the exit code, and that runner reported no internal error.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self.stderr_lacks("internal error")
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn stderr_lacks(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text), "`{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn stdout_lacks(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text), "`{text}` in:\n{}", self.stdout);
        self
    }
}

/// Runs a command to its end.
pub fn capture(command: &mut Command) -> CommandOutput {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    CommandOutput { code: output.status.code().unwrap_or(-1), stdout, stderr }
}

/// The absolute path of a file in this repository.
pub fn repo_path(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// One column of JSON rows, as a JSON array.
pub fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row.get(name).unwrap_or_else(|| panic!("no column {name} in {row}")).clone()).collect()
}

#[track_caller]
pub fn number(row: &Value, name: &str) -> f64 {
    row[name].as_f64().unwrap_or_else(|| panic!("{name} is not a number in {row}"))
}

/// Checks the cells of `row` that the JSON object `expected` names.
#[track_caller]
pub fn assert_cells(row: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&row[name], value, "{name} in {row}");
    }
}

#[track_caller]
pub fn assert_all(rows: &[Value], condition: impl Fn(&Value) -> bool) {
    assert_eq!(rows.iter().find(|row| !condition(row)), None, "this row doesn't meet the condition");
}

/// Checks that a point has this status, a reason that contains this text, and no statistics.
#[track_caller]
pub fn assert_failure(row: &Value, status: &str, reason: &str) {
    let has_reason = row["reason"].as_str().is_some_and(|text| text.contains(reason));
    assert!(row["status"] == status && has_reason, "expected {status} with `{reason}`: {row}");
    assert!(row["time"].is_null(), "a failure has no statistics: {row}");
}

/// Polls until the condition holds, and fails after a minute.
#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Sends a process the signal of this name, such as `TERM`.
pub fn send_signal(process_id: u32, name: &str) {
    capture(Command::new("sh").args(["-c", &format!("kill -{name} {process_id}")])).exits(0);
}

/// Sends SIGKILL, and waits until the process has ended.
pub fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// A temporary folder with its own settings, cache and results. Dropping it deletes the folder.
///
/// Programs run in the folder, with its path in `$PROJECT` and the runner binary in `$RUNNER`.
pub struct TestProject {
    folder: TempDir,
    env: Vec<(String, PathBuf)>,
}

impl TestProject {
    /// An empty project. Its path has spaces and an accent, so that every test exercises quoting.
    pub fn new() -> Self {
        Self { folder: tempfile::Builder::new().prefix("test é ").tempdir().unwrap(), env: Vec::new() }
    }

    /// A project whose `e.toml` holds `experiment`.
    pub fn with(experiment: &str) -> Self {
        let project = Self::new();
        project.write("e.toml", experiment);
        project
    }

    /// A project whose `e.toml` holds `experiment` and then [`ONCE`].
    pub fn once(experiment: &str) -> Self {
        Self::with(&format!("{experiment}\n{ONCE}"))
    }

    /// Sets an environment variable for every program that is started from now on.
    pub fn env(mut self, name: &str, value: impl AsRef<Path>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Sets an environment variable to the absolute path of a file in the project.
    pub fn env_path(self, name: &str, file: &str) -> Self {
        let path = self.path(file);
        self.env(name, path)
    }

    pub fn allow_mpi_as_root(self) -> Self {
        self.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and creates the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_executable(&self, name: &str, content: &str) {
        self.write(name, content);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The text of a file, or an empty string if it doesn't exist.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, self.read(name) + text);
    }

    /// Replaces every `from` in a file with `to`, and fails if there is none.
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "no `{from}` in {name}");
        self.write(name, self.read(name).replace(from, to));
    }

    /// A command that sees this project's settings and none of the developer's.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("RUNNER_") || name.starts_with("GIT_")) {
            command.env_remove(name);
        }
        let folder = self.folder.path();
        command.current_dir(folder).stdin(Stdio::null()).env("PROJECT", folder).env("RUNNER", &*TESTED_RUNNER);
        command.env("XDG_CONFIG_HOME", self.path("config")).env("XDG_CACHE_HOME", self.path("cache"));
        command.env("RUNNER_RESULTS", self.path("results"));
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        command.envs(self.env.iter().cloned());
        // A shell starts background jobs with SIGINT ignored. A test that sends it would then wait for ever.
        let restore_interrupt = || {
            // SAFETY: `signal` is async-signal-safe, and the default action runs no code of ours.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: The closure neither allocates nor takes a lock.
        unsafe { command.pre_exec(restore_interrupt) };
        command
    }

    /// Runs runner with arguments that are split as a shell would split them.
    pub fn runner(&self, line: &str) -> CommandOutput {
        capture(self.command(&TESTED_RUNNER).args(shlex::split(line).unwrap()))
    }

    /// Runs runner, and checks that it exits 0.
    #[track_caller]
    pub fn runner_ok(&self, line: &str) -> CommandOutput {
        self.runner(line).exits(0)
    }

    /// Starts runner in the background, and discards its output.
    pub fn spawn(&self, line: &str) -> Child {
        let arguments = shlex::split(line).unwrap();
        self.command(&TESTED_RUNNER).args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    pub fn shell(&self, script: &str) -> CommandOutput {
        capture(self.command("sh").args(["-c", script]))
    }

    /// Runs a shell script, and checks that it exits 0.
    #[track_caller]
    pub fn shell_ok(&self, script: &str) -> CommandOutput {
        self.shell(script).exits(0)
    }

    /// Runs runner with `--format json`, checks its exit code, and returns the rows that it prints.
    #[track_caller]
    pub fn rows_with_exit(&self, line: &str, code: i32) -> Vec<Value> {
        serde_json::from_str(&self.runner(&format!("{line} --format json")).exits(code).stdout).unwrap()
    }

    /// The rows that runner prints for a command that must exit 0.
    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        self.rows_with_exit(line, 0)
    }

    /// One column of [`Self::rows`], as a JSON array.
    #[track_caller]
    pub fn column(&self, line: &str, name: &str) -> Value {
        column(&self.rows(line), name)
    }

    /// Runs `e.toml`, checks the exit code, and returns its points.
    #[track_caller]
    pub fn run(&self, code: i32) -> Vec<Value> {
        self.runner("run e.toml").exits(code);
        self.rows("show e.toml")
    }

    /// The command lines of the live processes that were started from this project, directly or not.
    pub fn live_processes(&self) -> Vec<String> {
        let variable = format!("PROJECT={}", self.folder.path().display());
        let is_ours = |process: &PathBuf| {
            let environment = fs::read(process.join("environ")).unwrap_or_default();
            environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
        };
        let ours = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(is_ours);
        ours.map(|process| fs::read_to_string(process.join("cmdline")).unwrap_or_default()).collect()
    }

    #[track_caller]
    pub fn assert_no_live_processes(&self) {
        assert_eq!(self.live_processes(), Vec::<String>::new());
    }
}
