//! Statistics and search strategies.

pub mod search;
pub mod stats;
