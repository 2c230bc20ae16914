//! One live worker: its process, its socket, and lines with deadlines.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use rustix::net::{Shutdown, shutdown, sockopt};

use super::listener::WorkerListener;
use super::protocol::{ADDRESS_VARIABLE, Hello, Numbered, Reply, Request, TOKEN_VARIABLE, VERSION};
use crate::backend::SampleError;
use crate::host::{Ending, Job, Supervisor, Waited};
use crate::model::{Error, Failure, Status, limits};

/// How long a worker whose socket has closed gets to exit by itself.
const PARTING: Duration = Duration::from_secs(5);

pub struct Connection {
    process: Process,
    socket: File,
    unread: Vec<u8>,
    requests: u64,
}

struct Process {
    supervisor: Supervisor,
    job: Job,
    has_ended: bool,
}

impl Process {
    /// Waits until one of `fds` is readable, and returns its index.
    fn wait(
        &mut self,
        fds: &[BorrowedFd<'_>],
        deadline: Instant,
        late: impl FnOnce() -> Failure,
    ) -> Result<usize, SampleError> {
        match self.supervisor.wait(fds, Some(deadline))? {
            Waited::Readable(index) => Ok(index),
            Waited::Deadline => Err(self.with_output(late()).into()),
            Waited::Finished(finished) => {
                self.has_ended = true;
                let exited = || finished.blame(&self.job, 0, Failure::failed("it exited without answering"));
                let failure = finished
                    .failure(&self.job)
                    .filter(|_| finished.report.ending != Ending::LeftChildren)
                    .unwrap_or_else(exited);
                Err(Failure { repeat: None, ..failure }.into())
            }
        }
    }

    fn with_output(&mut self, failure: Failure) -> Failure {
        if self.has_ended {
            return failure;
        }
        // Its last words may still be on their way.
        self.has_ended = matches!(
            self.supervisor.wait(&[], Some(Instant::now() + Duration::from_millis(10))),
            Ok(Waited::Finished(_))
        );
        failure.with_output(self.supervisor.take_output())
    }
}

fn timed_out(what: &str, limit: Duration) -> Failure {
    Failure::new(Status::Timeout, format!("{what} within the limit of {}", humantime::format_duration(limit)))
}

/// Whether the first thing that a caller sends, and soon, holds the token. It is left to be read.
fn presents(socket: &File, token: &str) -> bool {
    let mut greeting = [0; 512];
    let peeked = sockopt::set_socket_timeout(socket, sockopt::Timeout::Recv, Some(PARTING))
        .and_then(|()| rustix::net::recv(socket, &mut greeting, rustix::net::RecvFlags::PEEK));
    peeked.is_ok_and(|(length, _)| String::from_utf8_lossy(&greeting[..length]).contains(token))
}

impl Connection {
    /// Starts the worker and waits for its greeting.
    pub fn open(mut job: Job, may_be_remote: bool, timeout: Duration) -> Result<Self, SampleError> {
        let no_socket = |error: io::Error| {
            Error::machine(format!("can't make a socket for the worker: {error}"))
                .help("set TMPDIR to a writable folder with a short path")
        };
        let door = WorkerListener::open(may_be_remote).map_err(no_socket)?;
        let token = format!("{:032x}", rand::random::<u128>());
        job.copies[0].env.extend([
            (ADDRESS_VARIABLE.into(), door.addresses().map_err(no_socket)?),
            (TOKEN_VARIABLE.into(), token.clone()),
        ]);
        let mut process = Process { supervisor: Supervisor::start()?, job, has_ended: false };
        process.supervisor.begin(&process.job)?;
        let deadline = Instant::now() + timeout;
        let socket = loop {
            let listener =
                process.wait(&door.listeners(), deadline, || timed_out("the worker didn't connect", timeout))?;
            // Anyone can reach a TCP port, and a stranger must not cost the point.
            match door.accept(listener) {
                Ok(socket) if listener == 0 || presents(&socket, &token) => break socket,
                Err(error) if listener == 0 => return Err(no_socket(error).into()),
                _ => {}
            }
        };
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(timeout))
            .map_err(|error| no_socket(error.into()))?;
        let mut connection = Self { process, socket, unread: Vec::new(), requests: 0 };
        let Hello::Hello { protocol, token: answer } = connection.receive(deadline, timeout)?;
        if protocol != VERSION {
            return Err(Failure::failed(format!(
                "the worker speaks protocol {protocol}, and this runner speaks {VERSION}"
            ))
            .into());
        }
        if answer != token {
            return Err(Failure::failed(format!("the worker's greeting doesn't hold ${TOKEN_VARIABLE}")).into());
        }
        Ok(connection)
    }

    /// After a fault the connection is of no more use.
    pub fn ask(&mut self, body: Request, timeout: Duration) -> Result<Reply, SampleError> {
        self.requests += 1;
        let deadline = Instant::now() + timeout;
        self.process.supervisor.take_output();
        let mut line = serde_json::to_vec(&Numbered { id: self.requests, body }).map_err(Error::machine)?;
        line.push(b'\n');
        // A worker that is gone fails the read that follows, which knows why.
        drop(self.socket.write_all(&line));
        let mut reply: Numbered<Reply> = self.receive(deadline, timeout)?;
        // A second answer to the last request is no fault of this point's.
        if reply.id == self.requests - 1 {
            reply = self.receive(deadline, timeout)?;
        }
        if reply.id != self.requests {
            return Err(self
                .explain(Failure::failed(format!(
                    "the worker answered request {} when {} was asked",
                    reply.id, self.requests
                )))
                .into());
        }
        Ok(reply.body)
    }

    /// Adds what the worker printed during the request.
    pub fn explain(&mut self, failure: Failure) -> Failure {
        self.process.with_output(failure)
    }

    fn receive<T: DeserializeOwned>(&mut self, deadline: Instant, timeout: Duration) -> Result<T, SampleError> {
        let mut searched = 0;
        let end = loop {
            let offset = self.unread[searched..].iter().position(|byte| *byte == b'\n');
            searched = offset.map_or(self.unread.len(), |offset| searched + offset);
            if searched > limits::MESSAGE_BYTES {
                return Err(Failure::failed(format!(
                    "the worker sent a line of over {} MiB",
                    limits::MESSAGE_BYTES >> 20
                ))
                .into());
            }
            if offset.is_some() {
                break searched;
            }
            self.process.wait(&[self.socket.as_fd()], deadline, || timed_out("the worker didn't answer", timeout))?;
            let mut chunk = [0; 1 << 14];
            match self.socket.read(&mut chunk) {
                Ok(count @ 1..) => self.unread.extend(&chunk[..count]),
                _ => {
                    _ = self
                        .process
                        .wait(&[], Instant::now() + PARTING, || Failure::failed("the worker closed its socket"))?
                }
            }
        };
        let line: Vec<u8> = self.unread.drain(..=end).collect();
        serde_json::from_slice(&line).map_err(|error| {
            let shown: String =
                String::from_utf8_lossy(&line).trim().chars().take(100).flat_map(char::escape_debug).collect();
            self.explain(Failure::failed(format!(
                "the worker broke the protocol ({error}) with: {}",
                shown.replace("\\\"", "\"")
            )))
            .into()
        })
    }

    /// Lets a sound worker finish by itself. Dropping the connection ends it at once.
    pub fn close(mut self) {
        let _ = shutdown(&self.socket, Shutdown::Both);
        drop(self.process.supervisor.wait(&[], Some(Instant::now() + PARTING)));
    }
}
