//! Stopping on request, and waiting in a way that notices it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::model::{Error, Result};

struct Alarm {
    raised: Arc<AtomicBool>,
    /// Readable from when a signal comes until it is forgotten, so that it wakes every waiter.
    wake: UnixStream,
}

static ALARM: OnceLock<Alarm> = OnceLock::new();

/// From here on, Ctrl-C and its kin ask for a clean stop. A second Ctrl-C exits at once.
pub fn catch() -> Result<()> {
    let install = || -> io::Result<Alarm> {
        let raised = Arc::new(AtomicBool::new(false));
        let (wake, ring) = UnixStream::pair()?;
        signal_hook::flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&raised))?;
        // Under `nohup`, a hang-up is meant to change nothing.
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| *signal != SIGHUP || !is_ignored(SIGHUP)) {
            signal_hook::flag::register(signal, Arc::clone(&raised))?;
            signal_hook::low_level::pipe::register(signal, ring.try_clone()?)?;
        }
        // A write past the file size limit then fails, as on a full disk, and doesn't kill.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(Alarm { raised, wake })
    };
    if ALARM.get().is_none() {
        let alarm = install().map_err(|error| Error::machine(format!("can't handle signals: {error}")))?;
        ALARM.get_or_init(|| alarm);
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

/// Fails once a stop has been asked for.
pub fn check() -> Result<()> {
    if ALARM.get().is_some_and(|alarm| alarm.raised.load(Ordering::Relaxed)) {
        Err(Error::interrupted())
    } else {
        Ok(())
    }
}

/// Sleeps, and fails if a stop is asked for meanwhile.
pub fn pause(length: Duration) -> Result<()> {
    wait(&[], Some(Instant::now() + length)).map(drop)
}

/// Asks for a stop at a set time.
pub fn stop_at(deadline: Instant) {
    std::thread::spawn(move || {
        std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        drop(signal_hook::low_level::raise(SIGTERM));
    });
}

/// Goes on as if no stop had been asked for.
pub fn forget() {
    let Some(alarm) = ALARM.get() else { return };
    alarm.raised.store(false, Ordering::Relaxed);
    while rustix::net::recv(&alarm.wake, &mut [0; 64], rustix::net::RecvFlags::DONTWAIT).is_ok_and(|(read, _)| read > 0)
    {
    }
}

/// The index of the first readable descriptor, or `None` at the deadline. What is readable wins
/// over a stop, so that a sample which has just finished is kept.
pub fn wait(fds: &[BorrowedFd<'_>], deadline: Option<Instant>) -> Result<Option<usize>> {
    let alarm = ALARM.get().map(|alarm| alarm.wake.as_fd());
    loop {
        let mut polled: Vec<PollFd<'_>> =
            fds.iter().chain(&alarm).map(|fd| PollFd::from_borrowed_fd(*fd, PollFlags::IN)).collect();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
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

/// `SIGSEGV`, for a signal's number.
pub fn name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), String::from)
}
