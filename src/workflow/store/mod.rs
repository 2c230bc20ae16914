//! The tuning store: the best known setting of each problem, as sorted text that can be committed and merged.
//!
//! A [`StoreFile`] holds the entries for one experiment on one kind of hardware. [`Lookup`] finds the entry for a
//! problem and checks that it isn't stale, and [`Tuned`] offers that to Rust programs. A [`LookupTable`] lets
//! generated code do the same. [`promote`] adds a run's winners, each only after it has beaten the stored setting in
//! fresh samples.
//!
//! A promotion decides for one `group` of problems at a time. `verify` checks settings against the limits, `challenge`
//! measures a winner against its incumbent, and `winner` chooses between those two. With several objectives, `front`
//! merges two fronts instead. `decision` writes the result.

#[cfg(feature = "engine")]
mod challenge;
#[cfg(feature = "engine")]
mod decision;
#[cfg(feature = "engine")]
mod front;
#[cfg(feature = "engine")]
mod group;
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "a lookup never writes to the store"))]
mod lookup;
#[cfg(feature = "engine")]
mod promote;
#[cfg(feature = "engine")]
mod table;
mod tuned;
#[cfg(feature = "engine")]
mod verify;
#[cfg(feature = "engine")]
mod winner;

#[cfg(feature = "engine")]
pub use decision::{Decision, Promotion};
#[cfg(feature = "cli")]
pub use lookup::DISTANCE_SCALE;
#[cfg(feature = "engine")]
pub use lookup::{Lookup, StoredSetting};
#[cfg(feature = "engine")]
pub use promote::promote;
#[cfg(feature = "engine")]
pub use table::{Borrowing, Lending, LookupTable};
pub use tuned::{Setting, Tuned};

#[cfg(feature = "engine")]
pub use crate::results::store_file::{StoreFile, StoreLine, copy_store};
