//! The tuning store: the best known setting of each problem, as sorted text that can be committed and merged.
//!
//! A [`StoreFile`] holds the entries for one experiment on one kind of hardware. [`Lookup`] finds the entry for a
//! problem and checks that it isn't stale, and [`Tuned`] offers that to other programs. [`promote`] adds a run's
//! winners, each only after it has beaten the stored setting in fresh samples.

mod entry;
mod file;
mod lookup;
mod promote;

pub use entry::StoreLine;
pub use file::{StoreFile, copy_store};
pub use lookup::{Lookup, Setting, StoredSetting, Tuned};
pub use promote::{Decision, Promotion, promote};
