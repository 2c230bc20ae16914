//! Statistics as pure functions on slices. `docs/statistics.md` gives the reasons.

mod interval;
mod rank;
mod sequential;
#[cfg(test)]
mod simulations;
mod verdict;

pub use interval::{Interval, median, median_interval, sorted};
pub use rank::{holm, mann_whitney, ratio_interval};
pub use sequential::is_precise;
pub use verdict::{Judgement, Rule, Test, Verdict};

/// The error rate of every interval and verdict.
pub const ALPHA: f64 = 0.05;
