//! Stored results, and what they add up to.
//!
//! The [`journal`] is the append-only record of a run, and everything else is derived from it. [`run::Run`] reads a
//! run's journals into points, problems and samples, which [`run::Ranking`] and the other analyses borrow.
//! [`recording`] reads the result files of other tools, and [`locate`] finds and creates the folders of runs.
//! [`store_file`] reads and writes the files of the tuning store.

pub mod journal;
#[cfg(feature = "engine")]
pub mod locate;
pub mod recording;
#[cfg(feature = "engine")]
pub mod run;
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "a lookup never writes to the store"))]
pub mod store_file;
