//! Runner's side of the supervisor: starts it, sends it jobs, and turns their results into failures.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};

use super::capture::Capture;
use super::machine::WORKER_FLAG;
use super::supervisor::wire::{Job, JobEnding, JobSummary, Program, SupervisorEvent};
use super::{own_executable, quote, signals};
use crate::model::number::strip_escapes;
use crate::model::{Error, Failure, Result, Status};

impl Program {
    pub fn new(args: Vec<String>, cwd: &Path) -> Self {
        Self { args, cwd: cwd.into(), ..Self::default() }
    }

    /// The file that would be executed, searched for as a shell in `cwd` would.
    pub fn executable(&self) -> Option<PathBuf> {
        let declared = self.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.into());
        which::which_in(self.args.first()?, declared.or_else(|| std::env::var_os("PATH")), &self.cwd).ok()
    }

    /// A shell command that runs the program in the same way.
    pub fn shell_line(&self) -> String {
        let cpus: Vec<String> = self.cpus.iter().map(usize::to_string).collect();
        let pin = (!cpus.is_empty()).then(|| format!("taskset -c {}", cpus.join(",")));
        let env = self.env.iter().map(|(name, value)| format!("{name}={}", quote(value)));
        let words: Vec<String> = env.chain(pin).chain(self.args.iter().map(|arg| quote(arg))).collect();
        format!("cd {} && {}", quote(&self.cwd.to_string_lossy()), words.join(" "))
    }
}

impl Job {
    pub fn new(copies: Vec<Program>, timeout: Option<Duration>) -> Self {
        Self { copies, timeout, grace: Duration::from_secs(1), ready: None, linger: false, in_background: false }
    }
}

/// What one copy printed.
#[derive(Debug, Clone)]
pub struct ProcessOutput {
    pub stdout: Capture,
    pub stderr: Capture,
}

impl ProcessOutput {
    fn for_copies(count: usize) -> Vec<Self> {
        vec![Self { stdout: Capture::new(count), stderr: Capture::new(count) }; count]
    }

    /// Both streams, each under a heading.
    pub fn transcript(&self) -> String {
        let streams = [("stdout", self.stdout.text()), ("stderr", self.stderr.text())];
        let printed = streams.iter().filter(|(_, text)| !text.is_empty());
        printed.map(|(name, text)| format!("--- {name} ---\n{}\n", text.trim_end())).collect()
    }

    /// The line that is most likely to say what went wrong: the first with `error:`, or else the last. It comes from
    /// standard error, unless that is empty.
    pub fn error_line(&self) -> Option<String> {
        let stderr = self.stderr.text();
        let text = if stderr.trim().is_empty() { self.stdout.text() } else { stderr };
        let lines = || text.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
        lines().find(|line| line.contains("error:")).or_else(|| lines().next_back()).map(printable_line)
    }
}

/// A line of a program's output, made fit to be part of a failure's reason.
pub fn printable_line(line: &str) -> String {
    strip_escapes(line).chars().filter(|c| !c.is_control()).take(300).collect()
}

/// A job that has ended, with the output of each copy.
#[derive(Debug)]
pub struct FinishedJob {
    pub report: JobSummary,
    pub outputs: Vec<ProcessOutput>,
}

impl FinishedJob {
    /// Why the job failed, if it did, with the output and the command of the copy that failed.
    pub fn failure(&self, job: &Job) -> Option<Failure> {
        let (mut status, mut copy_at_fault) = (Status::Failed, 0);
        let reason = match self.report.ending {
            JobEnding::Success => return None,
            JobEnding::LeftChildren => {
                "it left a process running in the background, which was ended; make it wait for its children".into()
            }
            JobEnding::TimedOut => {
                status = Status::Timeout;
                format!("it ran past the limit of {}", humantime::format_duration(job.timeout.unwrap_or_default()))
            }
            JobEnding::NeverReady { copy } => {
                copy_at_fault = copy;
                let line = job.ready.as_deref().unwrap_or_default();
                format!("it ended without printing `{line}` and waiting for a line on stdin")
            }
            JobEnding::NotStarted { errno } => {
                format!("it couldn't be started: {}", io::Error::from_raw_os_error(errno))
            }
            JobEnding::Failed { copy, status: wait_status } => {
                copy_at_fault = copy;
                let exit = ExitStatus::from_raw(wait_status);
                let detail = self.outputs[copy].error_line().map(|line| format!(": {line}")).unwrap_or_default();
                if let Some(signal) = exit.signal() {
                    status = Status::Crashed;
                    format!("killed by {}{detail}", signals::name(signal))
                } else {
                    format!("exit code {}{detail}", exit.code().unwrap_or_default())
                }
            }
        };
        Some(self.annotate_failure(job, copy_at_fault, Failure::new(status, reason)))
    }

    /// Like [`failure`](Self::failure), for a build. Leaving a process in the background isn't a failure here, since
    /// build tools start daemons. Those have been killed by now.
    pub fn build_failure(&self, job: &Job) -> Option<Failure> {
        let failure = self.failure(job).filter(|_| self.report.ending != JobEnding::LeftChildren)?;
        let status = if failure.status == Status::Timeout { Status::Timeout } else { Status::BuildFailed };
        Some(Failure { status, ..failure })
    }

    /// Adds a copy's output and command to a failure.
    pub fn annotate_failure(&self, job: &Job, copy: usize, mut failure: Failure) -> Failure {
        if job.copies.len() > 1 && self.report.ending != JobEnding::TimedOut {
            failure.reason = format!("process {copy}: {}", failure.reason);
        }
        failure.repeat = Some(job.copies[copy].shell_line());
        failure.with_output(self.outputs[copy].transcript())
    }
}

/// A handle to a supervisor process, which runs one job at a time. Dropping it kills everything that it started.
pub struct Supervisor {
    child: Child,
    events: Option<BufReader<ChildStdout>>,
    outputs: Vec<ProcessOutput>,
}

/// The supervisor program that `build.rs` compiled, as an in-memory file.
static SUPERVISOR_EXECUTABLE: LazyLock<io::Result<File>> = LazyLock::new(|| {
    let create = |flags| memfd_create("supervisor", MemfdFlags::CLOEXEC | flags);
    // Kernels before 6.3 reject the `EXEC` flag, and some later ones require it.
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
        let in_memory = SUPERVISOR_EXECUTABLE.as_ref().ok().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
        let child = in_memory.and_then(|path| spawn(&mut Command::new(path)).ok());
        // Where in-memory files can't be executed, runner's own executable acts as the supervisor. It is larger, so
        // every `max_rss` then reads at least a few MiB.
        let child = child.map_or_else(|| spawn(Command::new(own_executable()).args([WORKER_FLAG, "supervise"])), Ok);
        let mut child =
            child.map_err(|error| Error::machine(format!("can't start the supervisor process: {error}")))?;
        let events = child.stdout.take().map(|events| BufReader::with_capacity(1 << 16, events));
        Ok(Self { child, events, outputs: Vec::new() })
    }

    /// Runs a job and waits until it ends.
    pub fn run(&mut self, job: &Job) -> Result<FinishedJob> {
        self.submit(job)?;
        loop {
            if let WaitResult::Finished(finished) = self.wait(&[], None)? {
                return Ok(finished);
            }
        }
    }

    /// Like [`run`](Self::run), for a job that cleans up: it runs to its end even if a stop has been requested.
    pub fn run_to_end(&mut self, job: &Job) -> Result<FinishedJob> {
        self.send(job)?;
        loop {
            if let Some(finished) = self.receive()? {
                return Ok(finished);
            }
        }
    }

    /// Starts a job without waiting for it.
    pub fn submit(&mut self, job: &Job) -> Result<()> {
        signals::check()?;
        self.send(job)
    }

    fn send(&mut self, job: &Job) -> Result<()> {
        self.outputs = ProcessOutput::for_copies(job.copies.len());
        let requests = self.child.stdin.as_mut().ok_or_else(|| disconnected(io::ErrorKind::BrokenPipe.into()))?;
        super::redirect::apply(job).write(requests).map_err(disconnected)
    }

    /// Collects output until the job ends, one of `others` is readable or the deadline passes.
    pub fn wait(&mut self, others: &[BorrowedFd<'_>], deadline: Option<Instant>) -> Result<WaitResult> {
        loop {
            let events = self.events()?;
            if events.buffer().is_empty() {
                let fds: Vec<BorrowedFd<'_>> = others.iter().copied().chain([events.get_ref().as_fd()]).collect();
                match signals::wait(&fds, deadline)? {
                    None => return Ok(WaitResult::Deadline),
                    Some(index) if index < others.len() => return Ok(WaitResult::Readable(index)),
                    Some(_) => {}
                }
            }
            if let Some(finished) = self.receive()? {
                return Ok(WaitResult::Finished(finished));
            }
            // Continuous output must not delay a stop request or the deadline.
            signals::check()?;
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(WaitResult::Deadline);
            }
        }
    }

    fn events(&mut self) -> Result<&mut BufReader<ChildStdout>> {
        self.events.as_mut().ok_or_else(|| disconnected(io::ErrorKind::BrokenPipe.into()))
    }

    /// Hands the supervisor's events to another reader. The job can't be waited for through this handle afterwards.
    pub(super) fn take_events(&mut self) -> Result<BufReader<ChildStdout>> {
        self.events.take().ok_or_else(|| disconnected(io::ErrorKind::BrokenPipe.into()))
    }

    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Blocks until the supervisor's next event, and returns the job if that was its end.
    fn receive(&mut self) -> Result<Option<FinishedJob>> {
        match SupervisorEvent::read(self.events()?).map_err(disconnected)? {
            SupervisorEvent::Done(report) => {
                return Ok(Some(FinishedJob { report, outputs: std::mem::take(&mut self.outputs) }));
            }
            SupervisorEvent::Output { copy, is_stderr: true, bytes } => self.outputs[copy].stderr.push(&bytes),
            SupervisorEvent::Output { copy, bytes, .. } => self.outputs[copy].stdout.push(&bytes),
        }
        Ok(None)
    }

    /// What the running job has printed since this was last called.
    pub fn take_output(&mut self) -> String {
        let empty = ProcessOutput::for_copies(self.outputs.len());
        std::mem::replace(&mut self.outputs, empty).iter().map(ProcessOutput::transcript).collect()
    }
}

/// Why [`Supervisor::wait`] returned.
pub enum WaitResult {
    Finished(FinishedJob),
    /// The file descriptor with this index is readable.
    Readable(usize),
    Deadline,
}

fn disconnected(error: io::Error) -> Error {
    Error::machine(format!("the supervisor process was lost: {error}")).help("go on with `--resume`")
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // `wait` closes the supervisor's input, which makes it kill its whole tree and exit. Its output is closed
        // first, so that it can't block on writing.
        self.events = None;
        drop(self.child.wait());
    }
}
