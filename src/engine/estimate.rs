//! Estimates how much of a run is left, at a constant cost for each sample.

use std::time::{Duration, Instant};

use super::event::Event;

/// Points are measured one group after another. The estimate assumes that each waiting point will need as many
/// samples as the average point so far, and that each sample will take the average time.
#[derive(Debug, Default)]
pub struct TimeEstimate {
    started: Option<Instant>,
    samples_taken: f64,
    samples_left_in_group: f64,
    points_started: f64,
    /// The points of later groups, including the expected finalists.
    points_waiting: f64,
}

impl TimeEstimate {
    pub fn set_points_waiting(&mut self, points: usize) {
        self.points_waiting = points as f64;
    }

    /// Starts a group that was counted as `expected` waiting points, and has `active` points that need samples.
    pub fn start_group(&mut self, expected: usize, active: usize) {
        self.started.get_or_insert_with(Instant::now);
        self.points_waiting = (self.points_waiting - expected as f64).max(0.0);
        self.points_started += active as f64;
    }

    pub fn set_samples_left_in_group(&mut self, samples: u64) {
        self.samples_left_in_group = samples as f64;
    }

    /// Counts samples that were just taken, and returns the new progress.
    pub fn add_samples(&mut self, samples: usize) -> Event<'static> {
        self.samples_taken += samples as f64;
        self.samples_left_in_group = (self.samples_left_in_group - samples as f64).max(0.0);
        let (taken, in_group) = (self.samples_taken, self.samples_left_in_group);
        let left = in_group + self.points_waiting * (taken + in_group) / self.points_started.max(1.0);
        let time = |started: Instant| Duration::try_from_secs_f64(started.elapsed().as_secs_f64() * left / taken).ok();
        Event::Progress { share: taken / (taken + left), left: self.started.and_then(time) }
    }
}
