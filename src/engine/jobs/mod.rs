//! The processes of `run --jobs`, which measure on one machine at the same time.
//!
//! Runner gives each job a `Device`, and then replaces itself by the first job, confined to its device. That job is an
//! ordinary invocation. While it explores it has [`Helpers`], which are the same command line as the other jobs, each
//! with a journal of its own. They all share out the points as a `Team`. When the helpers have ended, the first job
//! measures whatever they left, and runs the final stages alone.

mod demands;
mod helpers;
mod local_job;
mod placement;

pub use self::helpers::{Helpers, run_as_helper};
pub use self::local_job::LocalJob;
pub use self::placement::JobCount;
