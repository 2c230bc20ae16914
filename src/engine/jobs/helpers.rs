//! Starts the jobs other than the first, and passes on what they report. Their samples go into their own journals.
//!
//! A helper prints its messages as lines of JSON. It stops when its input is closed, which also happens if the first
//! job is killed.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::local_job::LocalJob;
use crate::engine::event::{Event, Observer};
use crate::host::signals;
use crate::model::{Cause, Error, Failure, Result};

/// How often the first job looks for a signal while it waits for the helpers.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
enum Message {
    Failed {
        point: String,
        failure: Failure,
        output: Option<PathBuf>,
    },
    Warning(String),
    /// The error that has stopped a helper. It stops the other jobs too.
    Error(Cause, String),
}

/// The helpers of an invocation, of which there are none unless it is the first of several jobs. As an observer, it
/// passes on their messages along with the invocation's own events, and thus between its samples.
pub struct Helpers<'a> {
    jobs: Vec<LocalJob>,
    started: Instant,
    observer: &'a dyn Observer,
    state: Mutex<State>,
    /// The warnings so far. All jobs may give the same one.
    warnings: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct State {
    /// It is disconnected once all helpers have ended.
    messages: Option<Receiver<Message>>,
    /// The other end of every helper's input.
    input: Option<PipeWriter>,
    error: Option<Error>,
}

impl<'a> Helpers<'a> {
    pub fn new(job: Option<&LocalJob>, run: &Path, started: Instant, observer: &'a dyn Observer) -> Self {
        let jobs = job.filter(|job| !job.is_helper()).into_iter().flat_map(|job| job.helpers(run)).collect();
        Self { jobs, started, observer, state: Mutex::default(), warnings: Mutex::default() }
    }

    pub fn start(&self) -> Result<()> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        let failed = |error| Error::machine(format!("can't start the jobs: {error}"));
        let ((reader, writer), (sender, receiver)) = (io::pipe().map_err(failed)?, mpsc::channel());
        *self.state() = State { messages: Some(receiver), input: Some(writer), error: None };
        for job in &self.jobs {
            let (command, input) = (job.command(self.started)?, reader.try_clone().map_err(failed)?);
            let (device, sender) = (job.device().to_owned(), sender.clone());
            // The interference meter takes the children of the measuring thread for workers, so another starts them.
            std::thread::Builder::new().spawn(move || follow(command, input, &device, &sender)).map_err(failed)?;
        }
        Ok(())
    }

    /// Waits until the helpers have ended. Returns whether there were any.
    pub fn wait(&self) -> Result<bool> {
        while self.receive(SIGNAL_INTERVAL) {
            signals::check()?;
        }
        signals::check().map(|()| !self.jobs.is_empty())
    }

    /// Stops any helpers that are left. Returns the invocation's `result`, or the error of a helper that has caused it.
    pub fn finish(&self, result: Result<()>) -> Result<()> {
        self.state().input = None;
        while self.receive(SIGNAL_INTERVAL) {}
        let is_interrupted = result.as_ref().is_err_and(|error| error.cause() == Cause::Interrupted);
        let Some(error) = self.state().error.take().filter(|_| is_interrupted) else { return result };
        signals::clear_stop_request();
        Err(error)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pass_on(&self, event: Event<'_>) {
        let is_new = |text: &str| self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(text.into());
        if self.jobs.is_empty() || !matches!(event, Event::Warning(text) if !is_new(text)) {
            self.observer.on_event(event);
        }
    }

    /// Passes on the messages that have arrived, after waiting up to `timeout` for one. Returns whether more may come.
    fn receive(&self, timeout: Duration) -> bool {
        let State { messages: Some(messages), error: first_error, .. } = &mut *self.state() else { return false };
        let first = messages.recv_timeout(timeout);
        let is_connected = !matches!(first, Err(RecvTimeoutError::Disconnected));
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Failed { point, failure, output } => {
                    self.pass_on(Event::Failed { point: &point, failure: &failure, output: output.as_deref() });
                }
                Message::Warning(text) => self.pass_on(Event::Warning(&text)),
                Message::Error(Cause::Interrupted, _) => {}
                Message::Error(cause, text) => _ = first_error.get_or_insert(Error::new(cause, text)),
            }
        }
        is_connected
    }
}

impl Observer for Helpers<'_> {
    fn on_event(&self, event: Event<'_>) {
        self.receive(Duration::ZERO);
        self.pass_on(event);
    }
}

/// Runs one helper to its end, and sends on its messages.
fn follow(mut command: Command, input: PipeReader, device: &str, sender: &Sender<Message>) {
    let send = |message: Message| {
        let is_error = matches!(message, Message::Error(..));
        drop(sender.send(message));
        if is_error {
            signals::request_stop();
        }
    };
    let run = || -> io::Result<ExitStatus> {
        let mut child = command.stdin(input).stdout(Stdio::piped()).spawn()?;
        let lines = child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).split(b'\n'));
        lines.map_while(io::Result::ok).filter_map(|line| serde_json::from_slice(&line).ok()).for_each(send);
        child.wait()
    };
    match run() {
        Ok(status) if status.success() || signals::check().is_err() => {}
        Ok(status) => {
            send(Message::Warning(format!("the job on {device} ended early ({status}); the others take over")))
        }
        Err(error) => send(Message::Error(Cause::Machine, format!("can't start the job on {device}: {error}"))),
    }
}

/// Sends a helper's failures and warnings to the first job.
struct Relay;

impl Relay {
    fn send(message: &Message) {
        // A backend may have printed part of a line. If the first job is gone, this one is about to stop.
        drop(writeln!(io::stdout().lock(), "\n{}", serde_json::to_string(message).unwrap_or_default()));
    }
}

impl Observer for Relay {
    fn on_event(&self, event: Event<'_>) {
        Self::send(&match event {
            Event::Failed { point, failure, output } => {
                Message::Failed { point: point.into(), failure: failure.clone(), output: output.map(Path::to_owned) }
            }
            Event::Warning(text) => Message::Warning(text.into()),
            _ => return,
        });
    }
}

/// The helper's side: calls `measure`, whose events and error go to the first job.
pub fn run_as_helper(measure: impl FnOnce(&dyn Observer) -> Result<()>) {
    std::thread::spawn(|| {
        drop(io::copy(&mut io::stdin(), &mut io::sink()));
        signals::request_stop();
    });
    if let Err(error) = signals::install_handlers().and_then(|()| measure(&Relay)) {
        Relay::send(&Message::Error(error.cause(), error.to_string()));
    }
}
