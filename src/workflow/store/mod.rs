//! The tuning store: the best known setting of each problem, as sorted text that can be committed and merged.
//!
//! A [`StoreFile`] holds the entries for one experiment on one kind of hardware. [`Lookup`] finds the entry for a
//! problem and checks that it isn't stale, and [`Tuned`] offers that to other programs. [`promote`] adds a run's
//! winners, each only after it has beaten the stored setting in fresh samples.

#[cfg(feature = "engine")]
mod challenge;
mod entry;
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "a lookup never writes to the store"))]
mod file;
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "a lookup never writes to the store"))]
mod lookup;
#[cfg(feature = "engine")]
mod promote;

#[cfg(feature = "engine")]
pub use entry::StoreLine;
#[cfg(feature = "engine")]
pub use file::{StoreFile, copy_store};
#[cfg(feature = "engine")]
pub use lookup::{Lookup, StoredSetting};
pub use lookup::{Setting, Tuned};
#[cfg(feature = "engine")]
pub use promote::{Decision, Promotion, promote};
