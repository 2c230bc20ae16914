//! Statistics and search strategies. Everything here is pure: there is no I/O and no clock, and all randomness comes
//! from a seed. [`stats`] computes medians, intervals and verdicts from slices of readings. [`search`] has the
//! [`Strategy`](search::Strategy) trait and its implementations, which choose the points to measure next. [`steps`]
//! finds the changes of level in a history.

#[cfg(feature = "engine")]
pub mod search;
pub mod stats;
#[cfg(feature = "engine")]
pub mod steps;
