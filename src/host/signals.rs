//! Turns signals such as Ctrl-C into a request to stop, and provides waits that such a request interrupts. Where a
//! signal ends runner instead, its temporary files are removed first.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvFlags, recv};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::low_level;

use super::temporary;
use crate::model::{Error, Result};

/// `timeout` sends a signal to its child and then to the child's group. A repeat within this time isn't a second
/// Ctrl-C.
const REPEAT_DELAY: Duration = Duration::from_millis(200);

struct StopRequest {
    is_set: Arc<AtomicBool>,
    /// Readable from the arrival of a signal until the request is cleared, so that it wakes every waiting thread.
    wake: UnixStream,
}

static STOP_REQUEST: OnceLock<StopRequest> = OnceLock::new();

/// Makes SIGINT, SIGTERM and SIGHUP remove the temporary files before they end runner. After [`install_handlers`], only
/// a second Ctrl-C ends it.
pub fn clean_up_on_signals() -> Result<()> {
    let install = || -> io::Result<()> {
        let (latest, (mut arrivals, writer)) = (Arc::new(AtomicUsize::new(0)), UnixStream::pair()?);
        // A shell's background job ignores SIGINT. That lasts until `install_handlers`, which stops for it regardless.
        let ignores_interrupt = is_ignored(SIGINT);
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| *signal == SIGINT || !is_ignored(*signal)) {
            signal_hook::flag::register_usize(signal, Arc::clone(&latest), signal as usize)?;
            low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        // A signal handler may not allocate, so a thread does the work. It sleeps until a signal arrives.
        let handle_arrivals = move || {
            let mut first = None;
            while arrivals.read_exact(&mut [0]).is_ok() {
                let signal = latest.load(Ordering::SeqCst) as i32;
                if STOP_REQUEST.get().is_some() {
                    if first.get_or_insert_with(Instant::now).elapsed() >= REPEAT_DELAY && signal == SIGINT {
                        temporary::remove_all_and_exit(|| low_level::exit(130));
                    }
                } else if signal != SIGINT || !ignores_interrupt {
                    temporary::remove_all_and_exit(|| drop(low_level::emulate_default_handler(signal)));
                }
            }
        };
        std::thread::Builder::new().spawn(handle_arrivals).map(drop)
    };
    install().map_err(install_error)
}

fn install_error(error: io::Error) -> Error {
    Error::machine(format!("can't handle signals: {error}"))
}

/// Makes SIGINT, SIGTERM and SIGHUP request a clean stop.
pub fn install_handlers() -> Result<()> {
    let install = || -> io::Result<StopRequest> {
        let is_set = Arc::new(AtomicBool::new(false));
        let (wake, wake_writer) = UnixStream::pair()?;
        // Under `nohup`, SIGHUP is ignored and must stay so.
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| *signal != SIGHUP || !is_ignored(SIGHUP)) {
            signal_hook::flag::register(signal, Arc::clone(&is_set))?;
            low_level::pipe::register(signal, wake_writer.try_clone()?)?;
        }
        // With a handler for SIGXFSZ, a write past the file size limit fails with an error and doesn't kill runner.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(StopRequest { is_set, wake })
    };
    if STOP_REQUEST.get().is_none() {
        let request = install().map_err(install_error)?;
        STOP_REQUEST.get_or_init(|| request);
    }
    Ok(())
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, this only fills in the zeroed structure.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Fails if a stop has been requested.
pub fn check() -> Result<()> {
    let is_requested = STOP_REQUEST.get().is_some_and(|request| request.is_set.load(Ordering::Relaxed));
    if is_requested { Err(Error::interrupted()) } else { Ok(()) }
}

/// Sleeps, and fails if a stop is requested meanwhile.
pub fn sleep(duration: Duration) -> Result<()> {
    wait(&[], Some(Instant::now() + duration)).map(drop)
}

/// Requests a stop, by raising SIGTERM.
pub fn request_stop() {
    drop(low_level::raise(SIGTERM));
}

/// Requests a stop at `deadline`.
pub fn stop_at(deadline: Instant) {
    std::thread::spawn(move || {
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        request_stop();
    });
}

/// Continues as if no stop had been requested.
pub fn clear_stop_request() {
    let Some(request) = STOP_REQUEST.get() else { return };
    request.is_set.store(false, Ordering::Relaxed);
    while recv(&request.wake, &mut [0; 64], RecvFlags::DONTWAIT).is_ok_and(|(read, _)| read > 0) {}
}

/// Returns the index of the first readable descriptor, or `None` at the deadline, and fails if a stop is requested. A
/// readable descriptor takes priority over a stop, so that a sample which has just finished is kept.
pub fn wait(fds: &[BorrowedFd<'_>], deadline: Option<Instant>) -> Result<Option<usize>> {
    let request = STOP_REQUEST.get().map(|request| request.wake.as_fd());
    loop {
        let mut polled: Vec<PollFd<'_>> =
            fds.iter().chain(&request).map(|fd| PollFd::from_borrowed_fd(*fd, PollFlags::IN)).collect();
        let remaining = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match poll(&mut polled, remaining.and_then(|remaining| Timespec::try_from(remaining).ok()).as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(Error::machine(format!("can't wait for a process: {error}"))),
        }
        if let Some(index) = polled[..fds.len()].iter().position(|fd| !fd.revents().is_empty()) {
            return Ok(Some(index));
        }
        check()?;
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(None);
        }
    }
}

/// The name of a signal, such as `SIGSEGV`.
pub fn name(signal: i32) -> String {
    low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), String::from)
}
