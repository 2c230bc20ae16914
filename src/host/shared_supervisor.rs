//! One supervisor process for all the commands of a thread.

use std::cell::RefCell;
use std::os::fd::BorrowedFd;
use std::rc::{Rc, Weak};

use super::{FinishedJob, Job, Supervisor, WaitResult};
use crate::model::Result;

/// A handle to the thread's supervisor, which is started on first use.
///
/// A child starts on the same core as its supervisor. If the two sides of a comparison each had their own, their times
/// would differ according to which cores those supervisors happened to be on.
pub struct SharedSupervisor(Rc<RefCell<Option<Supervisor>>>);

impl Default for SharedSupervisor {
    fn default() -> Self {
        thread_local!(static LIVE: RefCell<Weak<RefCell<Option<Supervisor>>>> = RefCell::default());
        let shared = LIVE.with_borrow(Weak::upgrade).unwrap_or_default();
        LIVE.set(Rc::downgrade(&shared));
        Self(shared)
    }
}

impl SharedSupervisor {
    pub fn run(&self, job: &Job) -> Result<FinishedJob> {
        self.with(|supervisor| supervisor.run(job))
    }

    /// Runs a job, but ends it and returns `None` as soon as one of `interruptions` is readable.
    pub fn run_unless(&self, job: &Job, interruptions: &[BorrowedFd<'_>]) -> Result<Option<FinishedJob>> {
        let mut supervisor = self.take().map_or_else(Supervisor::start, Ok)?;
        supervisor.submit(job)?;
        let WaitResult::Finished(finished) = supervisor.wait(interruptions, None)? else { return Ok(None) };
        self.0.replace(Some(supervisor));
        Ok(Some(finished))
    }

    /// Runs a job even if a stop has been requested.
    pub fn run_to_end(&self, job: &Job) -> Result<FinishedJob> {
        self.with(|supervisor| supervisor.run_to_end(job))
    }

    /// After an error the supervisor is dropped, which ends the job's processes.
    fn with(&self, run: impl FnOnce(&mut Supervisor) -> Result<FinishedJob>) -> Result<FinishedJob> {
        let mut supervisor = self.take().map_or_else(Supervisor::start, Ok)?;
        let finished = run(&mut supervisor)?;
        self.0.replace(Some(supervisor));
        Ok(finished)
    }

    /// Removes the supervisor from shared use. The next job starts a new one.
    pub fn take(&self) -> Option<Supervisor> {
        self.0.take()
    }
}
