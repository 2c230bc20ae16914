//! Runs one job, from starting its processes until the last of their descendants has exited.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::schedstat::ThreadTimes;
use super::sys::{self, PollFd, Reaped};
use super::tree;
use super::wire::{Job, JobEnding, JobSummary, SupervisorEvent};

/// How long a descendant may outlive its parent before it counts as left running. Helper processes such as Python's
/// resource tracker exit just after their parent.
const BACKGROUND_EXIT_GRACE: Duration = Duration::from_millis(100);

/// The standard output or standard error of one copy.
struct Stream {
    pipe: PipeReader,
    /// Kept open so that the pipe never reports end-of-file. A program's exit then wakes the supervisor once, not once
    /// more for each pipe.
    _writer: PipeWriter,
    copy: usize,
    is_stderr: bool,
}

struct RunningCopy {
    /// `None` once the process has been reaped.
    pid: Option<i32>,
    /// The start of the line being printed. It is `None` if no ready line is expected, or once it has been seen.
    partial_line: Option<Vec<u8>>,
    /// The pipe on which the copy waits for the signal to start. It is `None` if the copy isn't waiting.
    stdin: Option<PipeWriter>,
}

struct RunningJob<'a> {
    job: &'a Job,
    /// Becomes readable when a child exits.
    child_signals: &'a File,
    events: &'a mut File,
    buffer: &'a mut [u8],
    copies: Vec<RunningCopy>,
    streams: Vec<Stream>,
    /// Whether runner has closed its end of the pipes.
    is_disconnected: bool,
}

/// Runs a job and sends its output and its summary to `events`. An error means that runner has disconnected.
pub fn run(job: &Job, child_signals: &File, events: &mut File, buffer: &mut [u8]) -> io::Result<()> {
    let mut running =
        RunningJob { job, child_signals, events, buffer, copies: vec![], streams: vec![], is_disconnected: false };
    let mut summary = JobSummary::default();
    match running.start() {
        Ok(started) => summary = running.wait_for_copies(started),
        Err(error) => summary.ending = JobEnding::NotStarted { errno: error.raw_os_error().unwrap_or(0) },
    }
    if job.in_background {
        while summary.ending == JobEnding::Success && !running.is_disconnected && tree::has_children() {
            running.poll(None, true);
        }
    } else if summary.ending == JobEnding::Success && running.has_background_processes() {
        summary.ending = JobEnding::LeftChildren;
    }
    if job.in_background || (job.linger && summary.ending == JobEnding::LeftChildren) {
        // Report now, then discard output and reap exited children until runner disconnects.
        running.drain();
        running.is_disconnected |= SupervisorEvent::Done(summary).write(running.events).is_err();
        while !running.is_disconnected {
            running.poll(None, false);
            tree::has_children();
        }
    }
    tree::kill_all(job.grace, |pause| _ = running.poll(Some(pause), true));
    running.drain();
    if running.is_disconnected {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    SupervisorEvent::Done(summary).write(running.events)
}

impl RunningJob<'_> {
    /// Starts the copies and returns their start time. If there are several, each waits at a barrier until all exist.
    fn start(&mut self) -> io::Result<Instant> {
        let dev_null = File::open("/dev/null")?;
        let barrier = if self.job.copies.len() > 1 { Some(io::pipe()?) } else { None };
        let mut started = Instant::now();
        for (copy, program) in self.job.copies.iter().enumerate() {
            let (stdout, stderr) = (io::pipe()?, io::pipe()?);
            let stdin = if self.job.ready.is_some() { Some(io::pipe()?) } else { None };
            let input = stdin.as_ref().map_or(dev_null.as_raw_fd(), |(reader, _)| reader.as_raw_fd());
            let streams = [input, stdout.1.as_raw_fd(), stderr.1.as_raw_fd()];
            let pid;
            (pid, started) = sys::spawn(program, streams, barrier.as_ref().map(|(reader, _)| reader))?;
            self.streams.extend([
                Stream { pipe: stdout.0, _writer: stdout.1, copy, is_stderr: false },
                Stream { pipe: stderr.0, _writer: stderr.1, copy, is_stderr: true },
            ]);
            let stdin = stdin.map(|(_, writer)| writer);
            self.copies.push(RunningCopy { pid: Some(pid), partial_line: stdin.as_ref().map(|_| Vec::new()), stdin });
        }
        if let Some((_reader, mut release)) = barrier {
            started = Instant::now();
            release.write_all(&vec![0; self.copies.len()])?;
        }
        Ok(started)
    }

    /// Waits until every copy has succeeded, one has failed, or the time is up.
    fn wait_for_copies(&mut self, launched: Instant) -> JobSummary {
        let mut summary = JobSummary::default();
        let mut started = launched;
        while self.copies.iter().any(|copy| copy.pid.is_some()) && summary.ending == JobEnding::Success {
            let remaining = self.job.timeout.map(|timeout| timeout.saturating_sub(launched.elapsed()));
            if self.is_disconnected || remaining == Some(Duration::ZERO) {
                return JobSummary { ending: JobEnding::TimedOut, wall: started.elapsed(), ..summary };
            }
            self.poll(remaining, true);
            if self.copies.iter().all(|copy| copy.partial_line.is_none() && copy.stdin.is_some()) {
                started = Instant::now();
                for mut stdin in self.copies.iter_mut().filter_map(|copy| copy.stdin.take()) {
                    drop(stdin.write_all(b"go\n"));
                }
            }
            while let Some(pid) = sys::exited_child() {
                let (ended, times) = (Instant::now(), ThreadTimes::read(format!("/proc/{pid}/schedstat")));
                let Reaped::Child { status, usage } = sys::reap(pid) else { break };
                let Some(copy) = self.copies.iter().position(|copy| copy.pid == Some(pid)) else { continue };
                (summary.wall, summary.lifetime) = (ended - started, ended - launched);
                summary.waiting.add(times.unwrap_or_default());
                usage.add_to(&mut summary);
                self.copies[copy].pid = None;
                match summary.ending {
                    JobEnding::Success if status != 0 => summary.ending = JobEnding::Failed { copy, status },
                    JobEnding::Success if self.copies[copy].stdin.is_some() => {
                        summary.ending = JobEnding::NeverReady { copy }
                    }
                    _ => {}
                }
            }
        }
        summary
    }

    fn has_background_processes(&mut self) -> bool {
        let ended = Instant::now();
        while tree::has_children() {
            match BACKGROUND_EXIT_GRACE.checked_sub(ended.elapsed()) {
                Some(remaining) if !self.job.linger => self.poll(Some(remaining), true),
                _ => return true,
            };
        }
        false
    }

    /// Forwards the output that is still in the pipes. The loop is bounded, because a background process may never stop
    /// writing.
    fn drain(&mut self) {
        for _ in 0..64 {
            if !self.poll(Some(Duration::ZERO), true) {
                break;
            }
        }
    }

    /// Waits for output, a child's exit, a disconnection or the timeout. Reads any output, sends it to runner if
    /// `forward` is set, and returns whether there was some.
    fn poll(&mut self, timeout: Option<Duration>, forward: bool) -> bool {
        let requests = if self.is_disconnected { -1 } else { io::stdin().as_raw_fd() };
        let pipes = self.streams.iter().map(|stream| stream.pipe.as_raw_fd());
        let mut fds: Vec<PollFd> =
            [requests, self.child_signals.as_raw_fd()].into_iter().chain(pipes).map(PollFd::readable).collect();
        sys::wait_for(&mut fds, timeout);
        self.is_disconnected |= fds[0].is_ready();
        if fds[1].is_ready() {
            drop(self.child_signals.read(&mut self.buffer[..128]));
        }
        for index in (0..self.streams.len()).filter(|index| fds[index + 2].is_ready()) {
            let Stream { pipe, copy, is_stderr, .. } = &mut self.streams[index];
            let Ok(count @ 1..) = pipe.read(self.buffer) else { continue };
            let bytes = self.buffer[..count].to_vec();
            if !*is_stderr && let Some(ready) = &self.job.ready {
                self.copies[*copy].scan_for_ready_line(&bytes, ready.as_bytes());
            }
            if forward && !self.is_disconnected {
                let event = SupervisorEvent::Output { copy: *copy, is_stderr: *is_stderr, bytes };
                self.is_disconnected = event.write(self.events).is_err();
            }
        }
        fds[2..].iter().any(PollFd::is_ready)
    }
}

impl RunningCopy {
    fn scan_for_ready_line(&mut self, bytes: &[u8], ready: &[u8]) {
        let Some(line) = &mut self.partial_line else { return };
        for byte in bytes {
            match byte {
                b'\n' if line.trim_ascii() == ready => return self.partial_line = None,
                b'\n' => line.clear(),
                _ if line.len() < ready.len() + 80 => line.push(*byte),
                _ => {}
            }
        }
    }
}
