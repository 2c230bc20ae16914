//! Decides after which of a point's samples its arrays are read back and checked.
//!
//! On large arrays a check can take longer than the sample, above all on a GPU. Only then are some samples left out.

use std::time::{Duration, Instant};

use crate::backend::prefixed;
use crate::model::{Failure, Status};

/// A check that takes less than this, or less than a tenth of a sample, is always made.
const NEGLIGIBLE: Duration = Duration::from_millis(5);

/// Says of a wrong result that it came after the point had been verified.
pub fn in_timed_passes(failure: Failure) -> Failure {
    if failure.status == Status::Wrong { prefixed("in the timed passes: ", failure) } else { failure }
}

#[derive(Default)]
pub struct CheckSchedule {
    samples: u32,
    is_cheap: bool,
}

impl CheckSchedule {
    /// Counts a sample, and returns whether to check it. Samples 1, 2, 4, 8 and so on are always checked.
    pub fn next_is_due(&mut self) -> bool {
        self.samples += 1;
        self.is_cheap || self.samples.is_power_of_two()
    }

    /// Notes what a check has cost. It has just ended, and followed a sample that began at `sample_started`.
    pub fn note_cost(&mut self, sample_started: Instant, check_started: Instant) {
        self.is_cheap |= check_started.elapsed() < NEGLIGIBLE.max((check_started - sample_started) / 10);
    }
}
