//! One launch, from starting its copies to the last of their descendants.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::sys::{self, PollFd, Reaped};
use super::tree;
use super::wire::{Ending, Event, Launch, Report};

/// Helpers such as Python's resource tracker end just after their parent, and aren't strays.
const STRAY_AFTER: Duration = Duration::from_millis(100);

struct Stream {
    pipe: PipeReader,
    /// Held open, so that a program's end wakes the supervisor once and not for each pipe too.
    _writer: PipeWriter,
    copy: usize,
    is_stderr: bool,
}

struct Copy {
    /// Until it has been reaped.
    pid: Option<i32>,
    /// The start of the line being printed, until the copy has said that it is ready.
    awaited_line: Option<Vec<u8>>,
    stdin: Option<PipeWriter>,
}

struct Job<'a> {
    launch: &'a Launch,
    signals: &'a File,
    events: &'a mut File,
    buffer: &'a mut [u8],
    copies: Vec<Copy>,
    streams: Vec<Stream>,
    /// Whether runner has closed its end.
    abandoned: bool,
}

/// An error means that runner is gone.
pub fn run(launch: &Launch, signals: &File, events: &mut File, buffer: &mut [u8]) -> io::Result<()> {
    let mut job = Job { launch, signals, events, buffer, copies: Vec::new(), streams: Vec::new(), abandoned: false };
    let mut report = match job.start() {
        Ok(started) => job.watch(started),
        Err(error) => {
            Report { ending: Ending::NotStarted { errno: error.raw_os_error().unwrap_or(0) }, ..Report::default() }
        }
    };
    if report.ending == Ending::Success && job.has_strays() {
        report.ending = Ending::LeftChildren;
    }
    let lingers = launch.linger && report.ending == Ending::LeftChildren;
    if lingers {
        job.drain();
        job.abandoned |= Event::Done(report).write(job.events).is_err();
        while !job.abandoned {
            job.pump(None, false);
            tree::has_children();
        }
    }
    tree::end_all(launch.grace, |pause| {
        job.pump(Some(pause), true);
    });
    job.drain();
    if job.abandoned { Err(io::ErrorKind::BrokenPipe.into()) } else { Event::Done(report).write(job.events) }
}

impl Job<'_> {
    /// Starts the copies, and returns when they began.
    fn start(&mut self) -> io::Result<Instant> {
        let nothing = File::open("/dev/null")?;
        let gate = if self.launch.copies.len() > 1 { Some(io::pipe()?) } else { None };
        let mut started = Instant::now();
        for (copy, process) in self.launch.copies.iter().enumerate() {
            let (stdout, stderr) = (io::pipe()?, io::pipe()?);
            let stdin = if self.launch.ready.is_empty() { None } else { Some(io::pipe()?) };
            let input = stdin.as_ref().map_or(nothing.as_raw_fd(), |(reader, _)| reader.as_raw_fd());
            let pid;
            (pid, started) = sys::spawn(
                process,
                [input, stdout.1.as_raw_fd(), stderr.1.as_raw_fd()],
                gate.as_ref().map(|(reader, _)| reader),
            )?;
            self.streams.extend([
                Stream { pipe: stdout.0, _writer: stdout.1, copy, is_stderr: false },
                Stream { pipe: stderr.0, _writer: stderr.1, copy, is_stderr: true },
            ]);
            self.copies.push(Copy {
                pid: Some(pid),
                awaited_line: stdin.as_ref().map(|_| Vec::new()),
                stdin: stdin.map(|(_, writer)| writer),
            });
        }
        if let Some((_reader, mut opener)) = gate {
            started = Instant::now();
            opener.write_all(&vec![0; self.copies.len()])?;
        }
        Ok(started)
    }

    /// Waits until every copy has succeeded, or the first thing has gone wrong.
    fn watch(&mut self, launched: Instant) -> Report {
        let mut report = Report::default();
        let mut started = launched;
        while self.copies.iter().any(|copy| copy.pid.is_some()) && report.ending == Ending::Success {
            let left = (!self.launch.timeout.is_zero()).then(|| self.launch.timeout.saturating_sub(launched.elapsed()));
            if self.abandoned || left == Some(Duration::ZERO) {
                return Report { ending: Ending::TimedOut, wall: started.elapsed(), ..report };
            }
            self.pump(left, true);
            if self.copies.iter().all(|copy| copy.awaited_line.is_none() && copy.stdin.is_some()) {
                started = Instant::now();
                self.copies
                    .iter_mut()
                    .filter_map(|copy| copy.stdin.take())
                    .for_each(|mut stdin| drop(stdin.write_all(b"go\n")));
            }
            while let Reaped::Child { pid, status, usage } = sys::reap() {
                let Some(copy) = self.copies.iter().position(|copy| copy.pid == Some(pid)) else { continue };
                report.wall = started.elapsed();
                let (user, system, max_rss) = usage.totals();
                (report.user, report.system, report.max_rss) =
                    (report.user + user, report.system + system, report.max_rss.max(max_rss));
                self.copies[copy].pid = None;
                match report.ending {
                    Ending::Success if status != 0 => report.ending = Ending::Failed { copy, status },
                    Ending::Success if self.copies[copy].stdin.is_some() => report.ending = Ending::NeverReady { copy },
                    _ => {}
                }
            }
        }
        report
    }

    fn has_strays(&mut self) -> bool {
        let ended = Instant::now();
        while tree::has_children() {
            let Some(left) = STRAY_AFTER.checked_sub(ended.elapsed()).filter(|_| !self.launch.linger) else {
                return true;
            };
            self.pump(Some(left), true);
        }
        false
    }

    /// Passes on what is still in the pipes. A process that lingers may never stop filling them.
    fn drain(&mut self) {
        for _ in 0..64 {
            if !self.pump(Some(Duration::ZERO), true) {
                break;
            }
        }
    }

    /// Waits for something to happen and reads what output there is. Tells whether there was any.
    fn pump(&mut self, timeout: Option<Duration>, forward: bool) -> bool {
        let requests = if self.abandoned { -1 } else { io::stdin().as_raw_fd() };
        let pipes = self.streams.iter().map(|stream| stream.pipe.as_raw_fd());
        let mut fds: Vec<PollFd> =
            [requests, self.signals.as_raw_fd()].into_iter().chain(pipes).map(PollFd::readable).collect();
        sys::wait_for(&mut fds, timeout);
        self.abandoned |= fds[0].is_ready();
        if fds[1].is_ready() {
            drop(self.signals.read(&mut self.buffer[..128]));
        }
        for index in (0..self.streams.len()).filter(|index| fds[index + 2].is_ready()) {
            let Stream { pipe, copy, is_stderr, .. } = &mut self.streams[index];
            let Ok(count @ 1..) = pipe.read(self.buffer) else { continue };
            let bytes = self.buffer[..count].to_vec();
            if !*is_stderr {
                self.copies[*copy].look_for_ready(&bytes, &self.launch.ready);
            }
            if forward && !self.abandoned {
                self.abandoned =
                    Event::Output { copy: *copy, is_stderr: *is_stderr, bytes }.write(self.events).is_err();
            }
        }
        fds[2..].iter().any(PollFd::is_ready)
    }
}

impl Copy {
    fn look_for_ready(&mut self, bytes: &[u8], ready: &[u8]) {
        let Some(line) = &mut self.awaited_line else { return };
        for byte in bytes {
            match byte {
                b'\n' if line.trim_ascii() == ready => return self.awaited_line = None,
                b'\n' => line.clear(),
                _ if line.len() < ready.len() + 80 => line.push(*byte),
                _ => {}
            }
        }
    }
}
