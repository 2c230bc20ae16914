//! A scratch folder to run runner in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const RUNNER: &str = env!("CARGO_BIN_EXE_runner");
/// One sample of each point, for tests that aren't about sampling.
pub const ONCE: &str = "[measure]\nwarmup = 0\nrepeat = 1\n";

pub struct Lab {
    folder: TempDir,
    env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("internal error"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }
}

/// A file of this repository.
pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// One column of JSON rows, as a JSON array.
pub fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row.get(name).unwrap_or_else(|| panic!("no column {name} in {row}")).clone()).collect()
}

#[track_caller]
pub fn number(row: &Value, name: &str) -> f64 {
    row[name].as_f64().unwrap_or_else(|| panic!("{name} is no number in {row}"))
}

#[track_caller]
pub fn assert_fault(row: &Value, status: &str, reason: &str) {
    assert!(
        row["status"] == status && row["reason"].as_str().is_some_and(|text| text.contains(reason)),
        "expected {status} with `{reason}`: {row}"
    );
    assert!(row["time"].is_null(), "a failure has no statistics: {row}");
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

impl Lab {
    pub fn new() -> Self {
        Self { folder: tempfile::Builder::new().prefix("lab é ").tempdir().unwrap(), env: Vec::new() }
    }

    /// A lab whose `e.toml` is `experiment`.
    pub fn with(experiment: &str) -> Self {
        let lab = Self::new();
        lab.write("e.toml", experiment);
        lab
    }

    pub fn env(mut self, name: &str, value: impl AsRef<Path>) -> Self {
        self.env.push((name.into(), value.as_ref().to_str().unwrap().into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Empty where the file doesn't exist.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "no `{from}` in {name}");
        self.write(name, self.read(name).replace(from, to));
    }

    /// A program that sees this lab's settings and none of the developer's.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("RUNNER_") || name.starts_with("GIT_")) {
            command.env_remove(name);
        }
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env("LAB", self.folder.path())
            .env("RUNNER", RUNNER);
        command
            .env("XDG_CONFIG_HOME", self.path("config"))
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("RUNNER_RESULTS", self.path("results"));
        command.envs(["AUTHOR", "COMMITTER"].into_iter().flat_map(|role| {
            [(format!("GIT_{role}_NAME"), "test"), (format!("GIT_{role}_EMAIL"), "test@example.com")]
        }));
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn finish(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs runner with arguments that are split as a shell would split them.
    pub fn runner(&self, line: &str) -> Outcome {
        Self::finish(self.command(RUNNER).args(shlex::split(line).unwrap()))
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(RUNNER)
            .args(shlex::split(line).unwrap())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    }

    pub fn shell(&self, script: &str) -> Outcome {
        Self::finish(self.command("sh").args(["-c", script]))
    }

    /// The rows that a command prints as JSON.
    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        serde_json::from_str(&self.runner(&format!("{line} --format json")).exits(0).stdout).unwrap()
    }

    /// Runs `e.toml`, expects an exit code, and returns its points.
    #[track_caller]
    pub fn run(&self, code: i32) -> Vec<Value> {
        self.runner("run e.toml").exits(code);
        self.rows("show e.toml")
    }

    /// The command lines of live processes that were started from this lab.
    pub fn survivors(&self) -> Vec<String> {
        let mark = format!("LAB={}", self.folder.path().display());
        let is_ours = |process: &PathBuf| {
            fs::read(process.join("environ"))
                .is_ok_and(|env| env.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes()))
        };
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        processes
            .filter(is_ours)
            .map(|process| fs::read_to_string(process.join("cmdline")).unwrap_or_default())
            .collect()
    }

    #[track_caller]
    pub fn assert_no_survivors(&self) {
        assert_eq!(self.survivors(), Vec::<String>::new());
    }
}
