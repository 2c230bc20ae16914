//! Tuned settings: sorted text that is made to be committed, read in a diff and merged.

mod entry;
mod lookup;
mod promote;
mod shelf;

pub use entry::Line;
pub use lookup::{Answer, Lookup, Setting, Tuned};
pub use promote::{Decision, Promotion, promote};
pub use shelf::{Shelf, copy_store};
