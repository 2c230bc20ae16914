//! Reads how long threads ran and how long they waited for a core, from Linux's `/proc/PID/task/TID/schedstat`.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

/// Even on an idle machine, a thread may wait this long each time that it gets a core.
const WAKE_UP_LATENCY: Duration = Duration::from_micros(50);

/// The totals of one thread. They can be read until the thread is reaped, and are not passed on to its parent.
#[derive(Debug, Clone, Copy, Default)]
pub struct ThreadTimes {
    ran: Duration,
    /// The time that it was ready to run but had no core.
    pub waited: Duration,
    timeslices: u64,
}

impl ThreadTimes {
    pub fn read(path: impl AsRef<Path>) -> Option<Self> {
        // This is part of the cost of every launch, and `read_to_string` would make three more system calls.
        let mut line = [0; 64];
        let length = File::open(path).ok()?.read(&mut line).ok()?;
        let mut fields = str::from_utf8(&line[..length]).ok()?.split_whitespace().map(|field| field.parse().ok());
        let (ran, waited, timeslices) = (fields.next()??, fields.next()??, fields.next()??);
        Some(Self { ran: Duration::from_nanos(ran), waited: Duration::from_nanos(waited), timeslices })
    }

    #[allow(dead_code, reason = "the supervisor reads each thread only once")]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            ran: self.ran.saturating_sub(earlier.ran),
            waited: self.waited.saturating_sub(earlier.waited),
            timeslices: self.timeslices.saturating_sub(earlier.timeslices),
        }
    }
}

/// A summary of the times of several threads.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Waiting {
    pub total_run: Duration,
    pub total_wait: Duration,
    pub longest_wait: Duration,
    /// The longest that one thread either ran or waited.
    pub longest_runnable: Duration,
}

impl Waiting {
    pub fn add(&mut self, thread: ThreadTimes) {
        let waited = thread.waited.saturating_sub(WAKE_UP_LATENCY.mul_f64(thread.timeslices as f64));
        self.total_run += thread.ran;
        self.total_wait += waited;
        self.longest_wait = self.longest_wait.max(waited);
        self.longest_runnable = self.longest_runnable.max(thread.ran + waited);
    }
}
