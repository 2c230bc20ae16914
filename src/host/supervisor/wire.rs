//! What runner and its supervisor say to each other. Both are built from this file, so the
//! encoding needs no version. Closing the supervisor's input ends it and all that it started.

#![allow(dead_code, reason = "the supervisor uses only one direction")]

use std::io::{self, Read, Write};
use std::time::Duration;

/// Start these processes together.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    pub copies: Vec<Process>,
    /// Zero for none.
    pub timeout: Duration,
    /// How long processes get between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// If not empty, the clock starts once every copy has printed this line.
    pub ready: Vec<u8>,
    /// Whether processes that are left behind live on until the supervisor ends.
    pub linger: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Process {
    pub program: Vec<u8>,
    /// With the name that the program sees first.
    pub args: Vec<Vec<u8>>,
    /// `NAME=value`, on top of runner's own.
    pub env: Vec<Vec<u8>>,
    pub cwd: Vec<u8>,
    /// Empty for any.
    pub cpus: Vec<u64>,
}

#[derive(Debug)]
pub enum Event {
    Output { copy: usize, is_stderr: bool, bytes: Vec<u8> },
    Done(Report),
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Report {
    pub ending: Ending,
    pub wall: Duration,
    pub user: Duration,
    pub system: Duration,
    /// Of the largest process, in bytes.
    pub max_rss: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Ending {
    #[default]
    Success,
    /// Every copy succeeded, but processes that they started went on.
    LeftChildren,
    TimedOut,
    /// With the status as `wait` gives it.
    Failed {
        copy: usize,
        status: i32,
    },
    NeverReady {
        copy: usize,
    },
    /// The supervisor couldn't make a pipe or a process.
    NotStarted {
        errno: i32,
    },
}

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

    fn list(&mut self, items: &[Vec<u8>]) {
        self.numbers(&[items.len() as u64]);
        items.iter().for_each(|item| self.bytes(item));
    }
}

fn number(input: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
}

fn duration(input: &mut impl Read) -> io::Result<Duration> {
    number(input).map(Duration::from_nanos)
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

fn bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; number(input)? as usize];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn list<R: Read, T>(input: &mut R, item: impl Fn(&mut R) -> io::Result<T>) -> io::Result<Vec<T>> {
    (0..number(input)?).map(|_| item(input)).collect()
}

impl Launch {
    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        let mut message = Encoder::default();
        message.numbers(&[self.copies.len() as u64]);
        for process in &self.copies {
            message.bytes(&process.program);
            message.list(&process.args);
            message.list(&process.env);
            message.bytes(&process.cwd);
            message.numbers(&[process.cpus.len() as u64]);
            message.numbers(&process.cpus);
        }
        message.numbers(&[nanos(self.timeout), nanos(self.grace)]);
        message.bytes(&self.ready);
        message.numbers(&[self.linger.into()]);
        output.write_all(&message.0)
    }

    pub fn read<R: Read>(input: &mut R) -> io::Result<Self> {
        let process = |input: &mut R| {
            Ok(Process {
                program: bytes(input)?,
                args: list(input, bytes)?,
                env: list(input, bytes)?,
                cwd: bytes(input)?,
                cpus: list(input, number)?,
            })
        };
        Ok(Self {
            copies: list(input, process)?,
            timeout: duration(input)?,
            grace: duration(input)?,
            ready: bytes(input)?,
            linger: number(input)? != 0,
        })
    }
}

impl Event {
    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        let mut message = Encoder::default();
        match self {
            Self::Output { copy, is_stderr, bytes } => {
                message.numbers(&[0, *copy as u64, (*is_stderr).into()]);
                message.bytes(bytes);
            }
            Self::Done(report) => {
                message.numbers(&match report.ending {
                    Ending::Success => [1, 0, 0],
                    Ending::LeftChildren => [2, 0, 0],
                    Ending::TimedOut => [3, 0, 0],
                    Ending::Failed { copy, status } => [4, copy as u64, status as u64],
                    Ending::NeverReady { copy } => [5, copy as u64, 0],
                    Ending::NotStarted { errno } => [6, 0, errno as u64],
                });
                message.numbers(&[nanos(report.wall), nanos(report.user), nanos(report.system), report.max_rss]);
            }
        }
        output.write_all(&message.0)
    }

    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        let (kind, copy, detail) = (number(input)?, number(input)? as usize, number(input)? as i32);
        let ending = match kind {
            0 => return Ok(Self::Output { copy, is_stderr: detail != 0, bytes: bytes(input)? }),
            1 => Ending::Success,
            2 => Ending::LeftChildren,
            3 => Ending::TimedOut,
            4 => Ending::Failed { copy, status: detail },
            5 => Ending::NeverReady { copy },
            _ => Ending::NotStarted { errno: detail },
        };
        Ok(Self::Done(Report {
            ending,
            wall: duration(input)?,
            user: duration(input)?,
            system: duration(input)?,
            max_rss: number(input)?,
        }))
    }
}
