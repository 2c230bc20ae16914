//! The clock by which a run keeps to `search.total_time`.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Work is planned to end at the total time. It may go on until this multiple of it, if a problem would otherwise lack
/// a final stage or that stage its intervals.
pub const GRACE: f64 = 1.1;
/// After this multiple of the total time, nothing more is started.
const OVERDUE: f64 = 1.15;
/// At this multiple, whatever is still running is ended. That leaves some of the promised 1.25 for cleaning up.
const LAST_MOMENT: f64 = 1.2;

/// Tells the seconds that a run has used. Its clones all tell the same time.
#[derive(Debug, Clone)]
pub struct Clock {
    started: Instant,
    total: Option<f64>,
    /// Seconds that count although they didn't pass in this process.
    added: Rc<Cell<f64>>,
}

impl Clock {
    pub fn new(started: Instant, total: Option<Duration>) -> Self {
        Self { started, total: total.map(|total| total.as_secs_f64()), added: Rc::default() }
    }

    pub fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64() + self.added.get()
    }

    /// `search.total_time` in seconds, if it applies.
    pub fn total(&self) -> Option<f64> {
        self.total
    }

    /// Counts time that an earlier invocation used, or that a backend has simulated, towards the total time.
    pub fn add(&self, seconds: f64) {
        if self.total.is_some() {
            self.added.set(self.added.get() + seconds.max(0.0));
        }
    }

    pub fn is_overdue(&self) -> bool {
        self.total.is_some_and(|total| self.now() >= OVERDUE * total)
    }

    /// The time limit for a build, preparation or sample that starts now, and may use this share of the time left.
    pub fn timeout(&self, share: f64) -> Option<Duration> {
        let seconds = share * (LAST_MOMENT * self.total? - self.now());
        Some(Duration::from_millis((seconds * 1e3).max(1.0) as u64))
    }
}
