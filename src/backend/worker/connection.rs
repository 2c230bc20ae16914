//! The connection to one running worker: starts its process, checks its greeting, and exchanges lines with timeouts.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, Shutdown, recv, shutdown, sockopt};
use serde::de::DeserializeOwned;

use super::listener::WorkerListener;
use super::protocol::{ADDRESS_VARIABLE, Hello, Numbered, Reply, Request, TOKEN_VARIABLE, VERSION};
use crate::backend::SampleError;
use crate::host::{Job, JobEnding, Supervisor, WaitResult};
use crate::model::{Error, Failure, Status, limits};

/// How long a worker whose socket has closed gets to exit by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a TCP client gets to send its greeting.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connection {
    process: WorkerProcess,
    socket: File,
    /// Bytes that have been received and are not yet parsed.
    unread: Vec<u8>,
    last_request_id: u64,
}

struct WorkerProcess {
    supervisor: Supervisor,
    job: Job,
    has_ended: bool,
}

impl WorkerProcess {
    /// Waits until one of `fds` is readable, and returns its index. Fails if the process ends or the deadline passes.
    fn wait(
        &mut self,
        fds: &[BorrowedFd<'_>],
        deadline: Instant,
        on_deadline: impl FnOnce() -> Failure,
    ) -> Result<usize, SampleError> {
        match self.supervisor.wait(fds, Some(deadline))? {
            WaitResult::Readable(index) => Ok(index),
            WaitResult::Deadline => Err(self.attach_output(on_deadline()).into()),
            WaitResult::Finished(finished) => {
                self.has_ended = true;
                let exited = || finished.annotate_failure(&self.job, 0, Failure::failed("it exited without answering"));
                let failure = finished.failure(&self.job).filter(|_| finished.report.ending != JobEnding::LeftChildren);
                // The command can't be repeated by hand, because a worker needs runner to connect to.
                Err(Failure { repeat: None, ..failure.unwrap_or_else(exited) }.into())
            }
        }
    }

    fn attach_output(&mut self, failure: Failure) -> Failure {
        if self.has_ended {
            return failure;
        }
        // The last of its output may still be in the pipe.
        let waited = self.supervisor.wait(&[], Some(Instant::now() + Duration::from_millis(10)));
        self.has_ended = matches!(waited, Ok(WaitResult::Finished(_)));
        failure.with_output(self.supervisor.take_output())
    }
}

fn timed_out(what: &str, limit: Duration) -> Failure {
    Failure::new(Status::Timeout, format!("{what} within the limit of {}", humantime::format_duration(limit)))
}

/// Whether the first bytes from a TCP client arrive in time and contain the token. They are left unread.
fn sends_token(socket: &File, token: &str) -> bool {
    let mut greeting = [0; 512];
    let peeked = sockopt::set_socket_timeout(socket, sockopt::Timeout::Recv, Some(GREETING_TIMEOUT))
        .and_then(|()| recv(socket, &mut greeting, RecvFlags::PEEK));
    peeked.is_ok_and(|(length, _)| String::from_utf8_lossy(&greeting[..length]).contains(token))
}

impl Connection {
    /// Starts the worker and waits for its greeting.
    pub fn open(mut job: Job, may_be_remote: bool, timeout: Duration) -> Result<Self, SampleError> {
        let no_socket = |error: io::Error| {
            Error::machine(format!("can't make a socket for the worker: {error}"))
                .help("set TMPDIR to a writable folder with a short path")
        };
        let listener = WorkerListener::open(may_be_remote).map_err(no_socket)?;
        let token = format!("{:032x}", rand::random::<u128>());
        let addresses = listener.addresses().map_err(no_socket)?;
        job.copies[0].env.extend([(ADDRESS_VARIABLE.into(), addresses), (TOKEN_VARIABLE.into(), token.clone())]);
        let mut process = WorkerProcess { supervisor: Supervisor::start()?, job, has_ended: false };
        process.supervisor.submit(&process.job)?;
        let deadline = Instant::now() + timeout;
        let socket = loop {
            let ready = process.wait(&listener.fds(), deadline, || timed_out("the worker didn't connect", timeout))?;
            let is_local = ready == 0;
            // Anyone can connect to the TCP port. A client without the token is ignored, so that it can't fail the
            // point.
            match listener.accept(is_local) {
                Ok(socket) if is_local || sends_token(&socket, &token) => break socket,
                Err(error) if is_local => return Err(no_socket(error).into()),
                _ => {}
            }
        };
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(timeout))
            .map_err(|error| no_socket(error.into()))?;
        let mut connection = Self { process, socket, unread: Vec::new(), last_request_id: 0 };
        let Hello::Hello { protocol, token: received } = connection.receive(deadline, timeout)?;
        if protocol != VERSION {
            let reason = format!("the worker speaks protocol {protocol}, and this runner speaks {VERSION}");
            return Err(Failure::failed(reason).into());
        }
        if received != token {
            return Err(Failure::failed(format!("the worker's greeting doesn't hold ${TOKEN_VARIABLE}")).into());
        }
        Ok(connection)
    }

    /// Sends a request and waits for its reply. After an error the connection must not be used again.
    pub fn send(&mut self, body: Request, timeout: Duration) -> Result<Reply, SampleError> {
        self.last_request_id += 1;
        let (id, deadline) = (self.last_request_id, Instant::now() + timeout);
        // Discard earlier output, so that a failure shows only what this request printed.
        self.process.supervisor.take_output();
        let mut line = serde_json::to_vec(&Numbered { id, body }).map_err(Error::machine)?;
        line.push(b'\n');
        // If the worker has died, the read below fails too, and reports how it died.
        drop(self.socket.write_all(&line));
        let mut reply: Numbered<Reply> = self.receive(deadline, timeout)?;
        // Skip a duplicate reply to the previous request, because this point is not to blame for it.
        if reply.id == id - 1 {
            reply = self.receive(deadline, timeout)?;
        }
        if reply.id != id {
            let reason = format!("the worker answered request {} when {id} was asked", reply.id);
            return Err(self.attach_output(Failure::failed(reason)).into());
        }
        Ok(reply.body)
    }

    /// Whether the worker has yet to read all that was sent to it.
    pub fn has_unread_request(&self) -> bool {
        let mut bytes: libc::c_int = 0;
        // SAFETY: on a socket this request is `SIOCOUTQ`, which writes one integer.
        unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) == 0 && bytes > 0 }
    }

    /// Adds what the worker printed during the last request to `failure`.
    pub fn attach_output(&mut self, failure: Failure) -> Failure {
        self.process.attach_output(failure)
    }

    /// Reads and parses one line. `timeout` is only for the message if the deadline passes.
    fn receive<T: DeserializeOwned>(&mut self, deadline: Instant, timeout: Duration) -> Result<T, SampleError> {
        let mut searched = 0;
        let end = loop {
            let offset = self.unread[searched..].iter().position(|byte| *byte == b'\n');
            searched = offset.map_or(self.unread.len(), |offset| searched + offset);
            if searched > limits::MESSAGE_BYTES {
                let reason = format!("the worker sent a line of over {} MiB", limits::MESSAGE_BYTES >> 20);
                return Err(Failure::failed(reason).into());
            }
            if offset.is_some() {
                break searched;
            }
            self.process.wait(&[self.socket.as_fd()], deadline, || timed_out("the worker didn't answer", timeout))?;
            let mut chunk = [0; 1 << 14];
            if let Ok(count @ 1..) = self.socket.read(&mut chunk) {
                self.unread.extend(&chunk[..count]);
            } else {
                // The socket is closed. This wait always fails, with the process's exit status if it ends in time.
                let closed = || Failure::failed("the worker closed its socket");
                self.process.wait(&[], Instant::now() + EXIT_TIMEOUT, closed)?;
            }
        };
        let line: Vec<u8> = self.unread.drain(..=end).collect();
        serde_json::from_slice(&line).map_err(|error| {
            let shown: String =
                String::from_utf8_lossy(&line).trim().chars().take(100).flat_map(char::escape_debug).collect();
            let reason = format!("the worker broke the protocol ({error}) with: {}", shown.replace("\\\"", "\""));
            self.attach_output(Failure::failed(reason)).into()
        })
    }

    /// Closes the socket and gives the worker time to exit by itself. Dropping the connection kills it at once instead.
    pub fn close(mut self) {
        let _ = shutdown(&self.socket, Shutdown::Both);
        drop(self.process.supervisor.wait(&[], Some(Instant::now() + EXIT_TIMEOUT)));
    }
}
