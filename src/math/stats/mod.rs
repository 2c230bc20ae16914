//! Rank-based statistics, as pure functions on slices. `docs/statistics.md` explains why these methods were chosen.
//!
//! [`median_interval`] gives the confidence [`Interval`] of one series, and [`is_precise`] says when a series is long
//! enough. [`VerdictRule`] compares old and new series with a [`SignificanceTest`] and gives each pair a [`Verdict`].
//! [`Selection`] chooses the best of several finalists' [`Readings`]. A parameter called `sorted` must be in
//! ascending order, as [`sorted`] returns it.

#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "reading recordings needs only the median"))]
mod interval;
#[cfg(feature = "engine")]
mod rank;
#[cfg(feature = "engine")]
mod selection;
#[cfg(feature = "engine")]
mod sequential;
#[cfg(test)]
mod simulations;
#[cfg(feature = "engine")]
mod verdict;

#[cfg(feature = "engine")]
pub use interval::{
    Interval, fresh_limit_interval, geometric_mean, limit_interval, median_interval, median_interval_of_best, ratio,
};
pub use interval::{median, sorted};
#[cfg(feature = "engine")]
pub use rank::{mann_whitney, ratio_interval};
#[cfg(feature = "engine")]
pub use selection::{Readings, Selection, dominates, pareto_front};
#[cfg(feature = "engine")]
pub use sequential::is_precise;
#[cfg(feature = "engine")]
pub use verdict::{SignificanceTest, TestResult, Verdict, VerdictRule};

/// The error rate of every interval and verdict.
pub const ALPHA: f64 = 0.05;
/// The fewest samples that give a confidence interval.
#[cfg(feature = "engine")]
pub const MIN_INTERVAL_SAMPLES: usize = 6;
