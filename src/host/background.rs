//! A program that keeps running while samples are taken, such as a server.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::capture::Capture;
use super::process::{FinishedJob, ProcessOutput, Supervisor};
use super::supervisor::wire::{Job, JobEnding, JobSummary, Program, SupervisorEvent};
use super::{scheduler, signals};
use crate::model::number::strip_escapes;
use crate::model::{Error, Failure, Result};

/// How long a server gets to shut down after SIGTERM.
const GRACE: Duration = Duration::from_secs(3);
/// How much of a line is kept from one piece of output to the next, when a text is looked for.
const MAX_LINE_BYTES: usize = 4_096;

/// A program under a supervisor of its own. It counts as running for as long as any of its descendants does, so it may
/// put itself in the background. Dropping this ends them all.
///
/// A thread keeps reading its output, because a server that logs to a full pipe would stall in the middle of a sample.
pub struct BackgroundJob {
    job: Job,
    supervisor: Supervisor,
    state: Arc<Mutex<State>>,
    /// Reaches its end when the program has ended.
    ended: PipeReader,
}

struct State {
    output: ProcessOutput,
    /// The text that is looked for, until it has been printed.
    awaited: Option<String>,
    /// The unfinished line of standard output, and that of standard error.
    partial_lines: [Vec<u8>; 2],
    /// It stays `None` if the supervisor itself is killed.
    report: Option<JobSummary>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn add_output(&mut self, is_stderr: bool, bytes: &[u8]) {
        if is_stderr { &mut self.output.stderr } else { &mut self.output.stdout }.push(bytes);
        let Some(awaited) = &self.awaited else { return };
        let line = &mut self.partial_lines[usize::from(is_stderr)];
        line.extend(bytes);
        if strip_escapes(&String::from_utf8_lossy(line)).contains(awaited) {
            self.awaited = None;
        }
        let start = line.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        line.drain(..start.max(line.len().saturating_sub(MAX_LINE_BYTES)));
    }
}

fn read_events(mut events: impl Read, state: &Mutex<State>) {
    while let Ok(event) = SupervisorEvent::read(&mut events) {
        match event {
            SupervisorEvent::Output { is_stderr, bytes, .. } => lock(state).add_output(is_stderr, &bytes),
            SupervisorEvent::Done(report) => return lock(state).report = Some(report),
        }
    }
}

impl BackgroundJob {
    /// Starts a program, and watches both its streams for the text `awaited`.
    pub fn start(program: Program, awaited: Option<String>) -> Result<Self> {
        let job = Job { grace: GRACE, in_background: true, ..Job::new(vec![program], None) };
        let mut supervisor = Supervisor::start()?;
        supervisor.submit(&job)?;
        let output = ProcessOutput { stdout: Capture::for_log(), stderr: Capture::for_log() };
        let state = Arc::new(Mutex::new(State { output, awaited, partial_lines: Default::default(), report: None }));
        let cannot_follow = |error: io::Error| Error::machine(format!("can't follow a process's output: {error}"));
        let (ended, alive) = io::pipe().map_err(cannot_follow)?;
        let (events, shared) = (supervisor.take_events()?, Arc::clone(&state));
        let follow = move || {
            read_events(events, &shared);
            drop(alive);
        };
        std::thread::Builder::new().spawn(follow).map_err(cannot_follow)?;
        Ok(Self { job, supervisor, state, ended })
    }

    pub fn has_printed_awaited(&self) -> bool {
        lock(&self.state).awaited.is_none()
    }

    /// A descriptor that becomes readable when the program has ended.
    pub fn ending(&self) -> BorrowedFd<'_> {
        self.ended.as_fd()
    }

    /// Whether the program has ended, or does so within `patience`.
    pub fn ends_within(&self, patience: Duration) -> Result<bool> {
        Ok(signals::wait(&[self.ending()], Some(Instant::now() + patience))?.is_some())
    }

    /// How the program ended, which it must have. Even a clean exit is a failure, since it was meant to keep running.
    pub fn failure(&self) -> Failure {
        let state = lock(&self.state);
        let failure = match state.report {
            None => Failure::failed("its supervisor process was killed"),
            Some(report) if report.ending == JobEnding::Success => {
                let detail = state.output.error_line().map(|line| format!(": {line}"));
                Failure::failed(format!("exit code 0{}", detail.unwrap_or_default()))
            }
            Some(report) => {
                let finished = FinishedJob { report, outputs: vec![state.output.clone()] };
                finished.failure(&self.job).unwrap_or_else(|| Failure::failed("it has ended"))
            }
        };
        failure.with_output(String::new())
    }

    pub fn output(&self) -> ProcessOutput {
        lock(&self.state).output.clone()
    }

    pub fn program(&self) -> &Program {
        &self.job.copies[0]
    }

    /// Moves all its threads to `cpus`, unless they were given those already.
    pub fn pin(&mut self, cpus: &[usize]) {
        if self.program().cpus != cpus {
            scheduler::pin(&scheduler::descendants_of(self.supervisor_id()), cpus);
            self.job.copies[0].cpus = cpus.into();
        }
    }

    pub(super) fn supervisor_id(&self) -> u32 {
        self.supervisor.id()
    }
}
