//! Times work on a GPU with a pair of events, without the latency of launching it.
//!
//! An idle GPU records the first event at once, and then waits for the host to submit the kernel. That adds some
//! microseconds to a single launch, and a row of short kernels runs only as fast as the host can launch them.
//!
//! So the stream is held until the events and the work between them are all queued, as nvbench does. What holds it is a
//! host function, which both APIs have and which needs no compiler.
//!
//! A launch may itself wait for the stream: when the driver's queue is full, when code is loaded on first use, or under
//! `CUDA_LAUNCH_BLOCKING`. So work is queued in batches, and a hold gives up after a while. The first event comes after
//! the hold, so that costs only precision.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::driver::{DEFAULT_STREAM, Driver, Handle, output};
use crate::model::Failure;

/// The calls that are queued behind one hold. A queue takes about 1000 launches, and a library's call may make several.
const BATCH: usize = 128;
const HOLD_LIMIT: Duration = Duration::from_millis(50);
/// After this many holds in a row have failed, the cause isn't chance.
const PERSISTENT_FAILURES: u32 = 3;

pub struct Timer {
    driver: &'static Driver,
    events: [Handle; 2],
    /// Whether to hold the stream. It leaves the GPU idle between batches.
    pub holds_stream: Cell<bool>,
    failed_holds: Cell<u32>,
}

/// Runs on a thread of the driver's, and stops the stream until it returns.
unsafe extern "C" fn wait_for_release(release: *mut c_void) {
    // SAFETY: `Timer::hold` gave up this box, and the driver calls the function at most once.
    _ = unsafe { Box::from_raw(release.cast::<Receiver<()>>()) }.recv_timeout(HOLD_LIMIT);
}

impl Timer {
    pub fn new(driver: &'static Driver) -> Result<Self, Failure> {
        // SAFETY: the device is current. With no flags, an event records the time.
        let event = || output(|event| unsafe { driver.create_event(event, 0) });
        Ok(Self { driver, events: [event()?, event()?], holds_stream: true.into(), failed_holds: 0.into() })
    }

    /// Times `count` calls of `enqueue`, which gets the call's index and puts work on the default stream.
    pub fn time(&self, count: usize, enqueue: impl Fn(usize) -> Result<(), Failure>) -> Result<Duration, Failure> {
        let batch = if self.holds_stream.get() { BATCH } else { count.max(1) };
        let time = |first: usize| self.time_batch(|| (first..count).take(batch).try_for_each(&enqueue));
        (0..count).step_by(batch).map(time).sum()
    }

    fn time_batch(&self, enqueue: impl FnOnce() -> Result<(), Failure>) -> Result<Duration, Failure> {
        let (driver, [start, end]) = (self.driver, self.events);
        // An early return drops this, which releases the stream too.
        let release = self.holds_stream.get().then(|| self.hold());
        // SAFETY: the events are this device's.
        let milliseconds = unsafe {
            driver.record_event(start, DEFAULT_STREAM)?;
            enqueue()?;
            driver.record_event(end, DEFAULT_STREAM)?;
            if let Some(release) = release {
                self.failed_holds.update(|count| if release.send(()).is_ok() { 0 } else { count.saturating_add(1) });
            }
            // Waiting here attributes a crash to the kernel that caused it, and not to a later call.
            driver.wait_for_event(end)?;
            output(|milliseconds| driver.elapsed_time(milliseconds, start, end))?
        };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1_000.0).unwrap_or_default())
    }

    /// Holds the stream until something is sent. Sending fails if the stream isn't held by then.
    fn hold(&self) -> Sender<()> {
        let (sender, receiver) = channel();
        let receiver = Box::into_raw(Box::new(receiver));
        // SAFETY: the function takes the box over, unless it wasn't queued.
        unsafe {
            if self.driver.launch_on_host(DEFAULT_STREAM, wait_for_release, receiver.cast()).is_err() {
                drop(Box::from_raw(receiver));
            }
        }
        sender
    }

    pub fn warning(&self) -> Option<&'static str> {
        (self.failed_holds.get() >= PERSISTENT_FAILURES).then_some(
            "the GPU's times include the latency of launches, because they can't be queued ahead; run without a \
             profiler, CUDA_LAUNCH_BLOCKING and HIP_LAUNCH_BLOCKING",
        )
    }
}
