//! Tuned settings: sorted text that is made to be committed, read in a diff and merged.

mod entry;
mod file;
mod lookup;
mod promote;

pub use entry::Line;
pub use file::{StoreFile, copy_store};
pub use lookup::{Answer, Lookup, Setting, Tuned};
pub use promote::{Decision, Promotion, promote};
