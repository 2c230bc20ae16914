//! Journals, recordings and runs.

pub mod journal;
pub mod locate;
pub mod recording;
pub mod run;
