//! Estimates the time left, in constant time for each sample.

use std::time::{Duration, Instant};

use super::event::Event;

#[derive(Debug, Default)]
pub struct TimeEstimate {
    first_sample: Option<Instant>,
    taken: f64,
    /// Samples expected in the group being measured.
    in_group: f64,
    /// Points of later groups, finalists included.
    waiting: f64,
    entered: f64,
}

impl TimeEstimate {
    pub fn expect(&mut self, points: usize) {
        self.waiting += points as f64;
    }

    pub fn expect_only(&mut self, points: usize) {
        self.waiting = points as f64;
    }

    /// Takes `expected` points off the waiting list, of which `active` turn out to need samples.
    pub fn enter(&mut self, expected: usize, active: usize) {
        self.first_sample.get_or_insert_with(Instant::now);
        self.waiting = (self.waiting - expected as f64).max(0.0);
        self.entered += active as f64;
    }

    pub fn revise(&mut self, samples_in_group: u64) {
        self.in_group = samples_in_group as f64;
    }

    pub fn count(&mut self, samples: usize) -> Event<'static> {
        self.taken += samples as f64;
        self.in_group = (self.in_group - samples as f64).max(0.0);
        let left = self.in_group + self.waiting * (self.taken + self.in_group) / self.entered.max(1.0);
        let seconds = self.first_sample.map(|first| first.elapsed().as_secs_f64() * left / self.taken);
        Event::Progress {
            share: self.taken / (self.taken + left),
            left: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        }
    }
}
