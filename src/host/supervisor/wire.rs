//! The messages between runner and the supervisor, and their binary encoding. Both programs are built from this file,
//! so the encoding needs no version. Closing the supervisor's input stops it and everything that it started.

#![allow(dead_code, reason = "the supervisor uses only one direction")]

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use super::schedstat::Waiting;

/// Processes that start together and are timed together.
#[derive(Debug, Clone)]
pub struct Job {
    pub copies: Vec<Program>,
    /// A timeout of zero means the same as none.
    pub timeout: Option<Duration>,
    /// How long processes get between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// A line that each copy prints when it has finished setting up. Once all have, the clock starts and each copy is
    /// sent a line on its standard input. An empty line means the same as none.
    pub ready: Option<String>,
    /// Whether background processes that the copies leave behind keep running until the supervisor stops.
    pub linger: bool,
    /// Whether the job lasts for as long as any descendant of the copies does, as a server's must. Its end is reported
    /// at once, and what is left of it is killed when the supervisor stops.
    pub in_background: bool,
}

/// One process to start.
#[derive(Debug, Clone, Default)]
pub struct Program {
    /// The program's name, followed by its arguments.
    pub args: Vec<String>,
    /// Variables to set in addition to runner's own environment.
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// The CPUs to pin the process to. If there are none, it isn't pinned.
    pub cpus: Vec<usize>,
}

/// A message from the supervisor to runner.
#[derive(Debug)]
pub enum SupervisorEvent {
    Output { copy: usize, is_stderr: bool, bytes: Vec<u8> },
    Done(JobSummary),
}

/// How a job ended, and the resources that it used.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct JobSummary {
    pub ending: JobEnding,
    pub wall: Duration,
    pub user: Duration,
    pub system: Duration,
    /// The peak resident memory of the largest process, in bytes.
    pub max_rss: u64,
    /// The time from the launch, which is longer than `wall` if the copies had to get ready.
    pub lifetime: Duration,
    /// The main thread of each copy. The other threads and processes are gone before the supervisor can read theirs.
    pub waiting: Waiting,
    /// How often any of the job's threads had to give up its core.
    pub preemptions: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum JobEnding {
    #[default]
    Success,
    /// Every copy succeeded, but processes that they started were still running.
    LeftChildren,
    TimedOut,
    /// A copy failed. `status` is in the form that `wait` returns.
    Failed {
        copy: usize,
        status: i32,
    },
    /// A copy exited before the copies were told to start.
    NeverReady {
        copy: usize,
    },
    /// The supervisor couldn't create a pipe or a process.
    NotStarted {
        errno: i32,
    },
}

/// Builds a message from native-endian 64-bit numbers. Byte strings and lists start with their length.
#[derive(Default)]
struct Encoder(Vec<u8>);

impl Encoder {
    fn numbers(&mut self, numbers: &[u64]) {
        numbers.iter().for_each(|number| self.0.extend(number.to_ne_bytes()));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.numbers(&[bytes.len() as u64]);
        self.0.extend(bytes);
    }

    fn list<T>(&mut self, items: &[T], mut item: impl FnMut(&mut Self, &T)) {
        self.numbers(&[items.len() as u64]);
        items.iter().for_each(|value| item(self, value));
    }
}

fn number(input: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
}

fn duration(input: &mut impl Read) -> io::Result<Duration> {
    number(input).map(Duration::from_nanos)
}

fn to_nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

fn bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; number(input)? as usize];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn text(input: &mut impl Read) -> io::Result<String> {
    String::from_utf8(bytes(input)?).map_err(io::Error::other)
}

fn list<R: Read, T>(input: &mut R, item: impl Fn(&mut R) -> io::Result<T>) -> io::Result<Vec<T>> {
    (0..number(input)?).map(|_| item(input)).collect()
}

impl Job {
    pub(crate) fn write(&self, output: &mut impl Write) -> io::Result<()> {
        let mut message = Encoder::default();
        message.list(&self.copies, |message, program| {
            message.list(&program.args, |message, arg| message.bytes(arg.as_bytes()));
            message.list(&program.env, |message, (name, value)| {
                message.bytes(name.as_bytes());
                message.bytes(value.as_bytes());
            });
            message.bytes(program.cwd.as_os_str().as_encoded_bytes());
            message.list(&program.cpus, |message, cpu| message.numbers(&[*cpu as u64]));
        });
        message.numbers(&[to_nanos(self.timeout.unwrap_or_default()), to_nanos(self.grace)]);
        message.numbers(&[self.linger.into(), self.in_background.into()]);
        message.bytes(self.ready.as_deref().unwrap_or_default().as_bytes());
        output.write_all(&message.0)
    }

    pub(super) fn read<R: Read>(input: &mut R) -> io::Result<Self> {
        let program = |input: &mut R| {
            Ok(Program {
                args: list(input, text)?,
                env: list(input, |input| Ok((text(input)?, text(input)?)))?,
                cwd: OsString::from_vec(bytes(input)?).into(),
                cpus: list(input, |input| Ok(number(input)? as usize))?,
            })
        };
        Ok(Self {
            copies: list(input, program)?,
            timeout: Some(duration(input)?).filter(|timeout| !timeout.is_zero()),
            grace: duration(input)?,
            linger: number(input)? != 0,
            in_background: number(input)? != 0,
            ready: Some(text(input)?).filter(|line| !line.is_empty()),
        })
    }
}

impl SupervisorEvent {
    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        let mut message = Encoder::default();
        match self {
            Self::Output { copy, is_stderr, bytes } => {
                message.numbers(&[0, *copy as u64, (*is_stderr).into()]);
                message.bytes(bytes);
            }
            Self::Done(summary) => {
                message.numbers(&match summary.ending {
                    JobEnding::Success => [1, 0, 0],
                    JobEnding::LeftChildren => [2, 0, 0],
                    JobEnding::TimedOut => [3, 0, 0],
                    JobEnding::Failed { copy, status } => [4, copy as u64, status as u64],
                    JobEnding::NeverReady { copy } => [5, copy as u64, 0],
                    JobEnding::NotStarted { errno } => [6, 0, errno as u64],
                });
                let Waiting { total_run, total_wait, longest_wait, longest_runnable } = summary.waiting;
                message.numbers(&[summary.wall, summary.user, summary.system, summary.lifetime].map(to_nanos));
                message.numbers(&[total_run, total_wait, longest_wait, longest_runnable].map(to_nanos));
                message.numbers(&[summary.max_rss, summary.preemptions]);
            }
        }
        output.write_all(&message.0)
    }

    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        let (kind, copy, detail) = (number(input)?, number(input)? as usize, number(input)? as i32);
        let ending = match kind {
            0 => return Ok(Self::Output { copy, is_stderr: detail != 0, bytes: bytes(input)? }),
            1 => JobEnding::Success,
            2 => JobEnding::LeftChildren,
            3 => JobEnding::TimedOut,
            4 => JobEnding::Failed { copy, status: detail },
            5 => JobEnding::NeverReady { copy },
            _ => JobEnding::NotStarted { errno: detail },
        };
        let (wall, user, system, lifetime) = (duration(input)?, duration(input)?, duration(input)?, duration(input)?);
        let waiting = Waiting {
            total_run: duration(input)?,
            total_wait: duration(input)?,
            longest_wait: duration(input)?,
            longest_runnable: duration(input)?,
        };
        let (max_rss, preemptions) = (number(input)?, number(input)?);
        Ok(Self::Done(JobSummary { ending, wall, user, system, max_rss, lifetime, waiting, preemptions }))
    }
}
