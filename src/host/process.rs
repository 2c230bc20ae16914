//! Running programs through a supervisor.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};

use super::capture::Capture;
use super::machine::WORKER_FLAG;
use super::supervisor::wire::{self, Ending, Event, Report};
use super::{own_executable, quote, signals};
use crate::model::number::without_colour;
use crate::model::{Error, Failure, Result, Status};

/// One process to start.
#[derive(Debug, Clone, Default)]
pub struct Program {
    pub args: Vec<String>,
    /// On top of runner's own environment.
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// Empty for any.
    pub cpus: Vec<usize>,
}

impl Program {
    pub fn new(args: Vec<String>, cwd: &Path) -> Self {
        Self { args, cwd: cwd.into(), ..Self::default() }
    }

    /// The file that would be run, found as a shell in `cwd` would find it.
    pub fn executable(&self) -> Option<PathBuf> {
        let declared = self.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.into());
        which::which_in(self.args.first()?, declared.or_else(|| std::env::var_os("PATH")), &self.cwd).ok()
    }

    /// A line that does the same when pasted into a shell.
    pub fn shell_line(&self) -> String {
        let cpus: Vec<String> = self.cpus.iter().map(usize::to_string).collect();
        let pin = (!cpus.is_empty()).then(|| format!("taskset -c {}", cpus.join(",")));
        let env = self.env.iter().map(|(name, value)| format!("{name}={}", quote(value)));
        let words: Vec<String> = env.chain(pin).chain(self.args.iter().map(|arg| quote(arg))).collect();
        format!("cd {} && {}", quote(&self.cwd.to_string_lossy()), words.join(" "))
    }
}

/// Processes that start together.
#[derive(Debug, Clone)]
pub struct Job {
    pub copies: Vec<Program>,
    pub timeout: Option<Duration>,
    /// How long processes get between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// The line by which a copy says that it is ready to be released and timed.
    pub ready: Option<String>,
    /// Whether processes that are left behind live on until the supervisor is dropped.
    pub linger: bool,
}

impl Job {
    pub fn new(copies: Vec<Program>, timeout: Option<Duration>) -> Self {
        Self { copies, timeout, grace: Duration::from_secs(1), ready: None, linger: false }
    }

    fn to_wire(&self) -> wire::Launch {
        let process = |program: &Program| wire::Process {
            program: program.args.first().cloned().unwrap_or_default().into(),
            args: program.args.iter().map(|arg| arg.clone().into()).collect(),
            env: program.env.iter().map(|(name, value)| format!("{name}={value}").into()).collect(),
            cwd: program.cwd.as_os_str().as_bytes().into(),
            cpus: program.cpus.iter().map(|cpu| *cpu as u64).collect(),
        };
        wire::Launch {
            copies: self.copies.iter().map(process).collect(),
            timeout: self.timeout.unwrap_or_default(),
            grace: self.grace,
            ready: self.ready.clone().unwrap_or_default().into(),
            linger: self.linger,
        }
    }
}

/// What one copy printed.
#[derive(Debug, Clone)]
pub struct Output {
    pub stdout: Capture,
    pub stderr: Capture,
}

impl Output {
    fn for_copies(count: usize) -> Vec<Self> {
        vec![Self { stdout: Capture::among(count), stderr: Capture::among(count) }; count]
    }

    /// Both streams, for a person to read.
    pub fn transcript(&self) -> String {
        let streams = [("stdout", self.stdout.text()), ("stderr", self.stderr.text())];
        streams
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(name, text)| format!("--- {name} ---\n{}\n", text.trim_end()))
            .collect()
    }

    /// The line most likely to say what went wrong.
    pub fn last_words(&self) -> Option<String> {
        let stderr = self.stderr.text();
        let text = if stderr.trim().is_empty() { self.stdout.text() } else { stderr };
        let telling = || text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
        let line = telling().find(|line| line.contains("error:")).or_else(|| telling().next_back())?;
        Some(without_colour(line).chars().filter(|c| !c.is_control()).take(300).collect())
    }
}

#[derive(Debug)]
pub struct Finished {
    pub report: Report,
    pub outputs: Vec<Output>,
}

impl Finished {
    /// Why the job failed, if it did, with the output and command of the copy at fault.
    pub fn failure(&self, job: &Job) -> Option<Failure> {
        let (copy, status, reason) = match self.report.ending {
            Ending::Success => return None,
            Ending::LeftChildren => (
                0,
                Status::Failed,
                "it left a process running in the background, which was ended; make it wait for its children".into(),
            ),
            Ending::TimedOut => (
                0,
                Status::Timeout,
                format!("it ran past the limit of {}", humantime::format_duration(job.timeout.unwrap_or_default())),
            ),
            Ending::NeverReady { copy } => (
                copy,
                Status::Failed,
                format!(
                    "it ended without printing `{}` and waiting for a line on stdin",
                    job.ready.as_deref().unwrap_or_default()
                ),
            ),
            Ending::NotStarted { errno } => {
                (0, Status::Failed, format!("it couldn't be started: {}", io::Error::from_raw_os_error(errno)))
            }
            Ending::Failed { copy, status } => {
                let status = ExitStatus::from_raw(status);
                let detail = self.outputs[copy].last_words().map(|line| format!(": {line}")).unwrap_or_default();
                match status.signal() {
                    Some(signal) => (copy, Status::Crashed, format!("killed by {}{detail}", signals::name(signal))),
                    None => (copy, Status::Failed, format!("exit code {}{detail}", status.code().unwrap_or_default())),
                }
            }
        };
        Some(self.blame(job, copy, Failure::new(status, reason)))
    }

    /// As [`failure`](Self::failure), for a build. Daemons that build tools leave have been ended, and did no harm.
    pub fn build_failure(&self, job: &Job) -> Option<Failure> {
        let failure = self.failure(job).filter(|_| self.report.ending != Ending::LeftChildren)?;
        Some(if failure.status == Status::Timeout {
            failure
        } else {
            Failure { status: Status::BuildFailed, ..failure }
        })
    }

    /// Adds a copy's output and command to a failure.
    pub fn blame(&self, job: &Job, copy: usize, mut failure: Failure) -> Failure {
        if job.copies.len() > 1 && self.report.ending != Ending::TimedOut {
            failure.reason = format!("process {copy}: {}", failure.reason);
        }
        failure.repeat = Some(job.copies[copy].shell_line());
        failure.with_output(self.outputs[copy].transcript())
    }
}

/// A supervisor process. It runs one job at a time. Dropping it ends all that it started.
pub struct Supervisor {
    child: Child,
    events: Option<BufReader<ChildStdout>>,
    outputs: Vec<Output>,
}

static EXECUTABLE: LazyLock<io::Result<File>> = LazyLock::new(|| {
    let create = |flags| memfd_create("supervisor", MemfdFlags::CLOEXEC | flags);
    // Kernels before 6.3 refuse the flag, and some later ones need it.
    let mut file = File::from(create(MemfdFlags::EXEC).or_else(|_| create(MemfdFlags::empty()))?);
    let program = include_bytes!(concat!(env!("OUT_DIR"), "/supervisor"));
    super::disk::reserve(&file, 0, program.len() as u64)?;
    file.write_all(program)?;
    File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))
});

impl Supervisor {
    pub fn start() -> Result<Self> {
        if cfg!(fuzzing) {
            return Err(Error::machine("a fuzzer's input starts nothing"));
        }
        let spawn = |command: &mut Command| {
            command.arg0("supervisor").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
        };
        let small = EXECUTABLE
            .as_ref()
            .ok()
            .and_then(|file| spawn(&mut Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()))).ok());
        // Runner holds the same code, at the price of a few MiB under every `max_rss`.
        let child = small.map_or_else(|| spawn(Command::new(own_executable()).args([WORKER_FLAG, "supervise"])), Ok);
        let mut child =
            child.map_err(|error| Error::machine(format!("can't start the supervisor process: {error}")))?;
        let events = child.stdout.take().map(|events| BufReader::with_capacity(1 << 16, events));
        Ok(Self { child, events, outputs: Vec::new() })
    }

    /// Runs a job to its end.
    pub fn run(&mut self, job: &Job) -> Result<Finished> {
        self.begin(job)?;
        loop {
            if let Waited::Finished(finished) = self.wait(&[], None)? {
                return Ok(finished);
            }
        }
    }

    pub fn begin(&mut self, job: &Job) -> Result<()> {
        signals::check()?;
        self.outputs = Output::for_copies(job.copies.len());
        let requests = self.child.stdin.as_mut().ok_or_else(|| lost(io::ErrorKind::BrokenPipe.into()))?;
        job.to_wire().write(requests).map_err(lost)
    }

    /// Collects output until the job ends, one of `others` is readable or the deadline passes.
    pub fn wait(&mut self, others: &[BorrowedFd<'_>], deadline: Option<Instant>) -> Result<Waited> {
        let events = self.events.as_mut().ok_or_else(|| lost(io::ErrorKind::BrokenPipe.into()))?;
        loop {
            if events.buffer().is_empty() {
                let fds: Vec<BorrowedFd<'_>> = others.iter().copied().chain([events.get_ref().as_fd()]).collect();
                match signals::wait(&fds, deadline)? {
                    None => return Ok(Waited::Deadline),
                    Some(index) if index < others.len() => return Ok(Waited::Readable(index)),
                    Some(_) => {}
                }
            }
            match Event::read(events).map_err(lost)? {
                Event::Done(report) => {
                    return Ok(Waited::Finished(Finished { report, outputs: std::mem::take(&mut self.outputs) }));
                }
                Event::Output { copy, is_stderr: true, bytes } => self.outputs[copy].stderr.push(&bytes),
                Event::Output { copy, bytes, .. } => self.outputs[copy].stdout.push(&bytes),
            }
            // A flood must hide neither a stop nor the deadline.
            signals::check()?;
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Waited::Deadline);
            }
        }
    }

    /// What the running job has printed since this was last called.
    pub fn take_output(&mut self) -> String {
        let fresh = Output::for_copies(self.outputs.len());
        std::mem::replace(&mut self.outputs, fresh).iter().map(Output::transcript).collect()
    }
}

pub enum Waited {
    Finished(Finished),
    Readable(usize),
    Deadline,
}

fn lost(error: io::Error) -> Error {
    Error::machine(format!("the supervisor process was lost: {error}")).help("go on with `--resume`")
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // With both pipes closed it can't block, and it ends its whole tree before it exits.
        self.events = None;
        drop(self.child.wait());
    }
}
