//! Estimates how much of a run is left, at a constant cost for each sample, and how long points take to set up.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::event::Event;
use crate::math::stats;
use crate::model::Key;

/// The setup time of a problem's points is the median of this many recent ones.
const RECENT_SETUPS: usize = 9;

/// The seconds that it takes to prepare a cold point and warm it up.
#[derive(Debug, Clone, Copy, Default)]
pub struct SetupTimes {
    /// For the first point after a restart of the workers.
    pub first: f64,
    /// For each further point.
    pub later: f64,
}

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
    /// For each problem, the time of a first setup and those of recent later ones.
    setups: HashMap<Key, (f64, Vec<f64>)>,
    /// The problems that have had no setup since their workers were restarted.
    restarted: HashSet<Key>,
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

    pub fn note_restart(&mut self, problems: impl Iterator<Item = Key>) {
        self.restarted.extend(problems);
    }

    /// A problem's very first setup may include work that is done only once, such as running a reference. So it stands
    /// for the first after a restart only until there has been one.
    pub fn add_setup(&mut self, problem: Key, seconds: f64) {
        let is_first = self.restarted.remove(&problem) || !self.setups.contains_key(&problem);
        let (first, later) = self.setups.entry(problem).or_default();
        if is_first {
            *first = seconds;
        } else {
            later.insert(0, seconds);
            later.truncate(RECENT_SETUPS);
        }
    }

    pub fn restore_setup_times(&mut self, problem: Key, times: SetupTimes) {
        self.setups.insert(problem, (times.first, vec![times.later]));
    }

    /// Returns `None` if no point of the problem has needed a setup.
    pub fn setup_times(&self, problem: Key) -> Option<SetupTimes> {
        let (first, later) = self.setups.get(&problem)?;
        Some(SetupTimes { first: *first, later: stats::median(&stats::sorted(later.iter().copied())).unwrap_or(0.0) })
    }

    /// Counts samples that were just taken, and returns the new progress.
    pub fn add_samples(&mut self, samples: usize, clock: &Clock) -> Event<'static> {
        self.samples_taken += samples as f64;
        self.samples_left_in_group = (self.samples_left_in_group - samples as f64).max(0.0);
        let (taken, in_group) = (self.samples_taken, self.samples_left_in_group);
        let left = in_group + self.points_waiting * (taken + in_group) / self.points_started.max(1.0);
        let mut share = taken / (taken + left);
        let mut seconds = self.started.map(|started| started.elapsed().as_secs_f64() * left / taken);
        if let Some(total) = clock.total() {
            share = share.max(clock.now() / total).min(1.0);
            seconds = seconds.map(|seconds| seconds.min(total - clock.now()).max(0.0));
        }
        Event::Progress { share, left: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) }
    }
}
