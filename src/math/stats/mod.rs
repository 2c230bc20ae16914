//! Rank-based statistics, as pure functions on slices. `docs/statistics.md` explains why these methods were chosen.
//!
//! [`median_interval`] gives the confidence [`Interval`] of one series, and [`is_precise`] says when a series is long
//! enough. [`VerdictRule`] compares old and new series with a [`SignificanceTest`] and gives each pair a [`Verdict`]. A
//! parameter called `sorted` must be in ascending order, as [`sorted`] returns it.

mod interval;
mod rank;
mod sequential;
#[cfg(test)]
mod simulations;
mod verdict;

pub use interval::{Interval, median, median_interval, sorted};
pub use rank::{holm, mann_whitney, ratio_interval};
pub use sequential::is_precise;
pub use verdict::{SignificanceTest, TestResult, Verdict, VerdictRule};

/// The error rate of every interval and verdict.
pub const ALPHA: f64 = 0.05;
