use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::{Finished, Job, Supervisor};
use crate::model::Result;

/// The one supervisor that times all of a thread's commands. A child starts on its supervisor's
/// core, so with one each, two sides of a comparison would differ by where their supervisors sit.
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
    pub fn run(&self, job: &Job) -> Result<Finished> {
        let mut supervisor = self.take().map_or_else(Supervisor::start, Ok)?;
        let finished = supervisor.run(job)?;
        self.0.replace(Some(supervisor));
        Ok(finished)
    }

    /// Takes it out of shared use. The next job starts another.
    pub fn take(&self) -> Option<Supervisor> {
        self.0.take()
    }
}
