//! Chooses how many passes of a kernel make up one sample.
//!
//! On a busy machine a longer sample is more likely to be preempted, so rivals must get samples of equal length. A pass
//! can't be divided, so each point matches its samples to those of the slowest point that is near it in speed.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use crate::model::Failure;

/// A sample should last about this long, so that the clock's resolution and the cost of a launch don't matter.
const SAMPLE_TIME: Duration = Duration::from_millis(2);
/// A sample stops growing once it takes this long in all, including untimed work such as restoring the data.
const MAX_WALL_TIME: Duration = Duration::from_millis(50);
const MAX_PASSES: u32 = 1 << 20;
/// A point that is more than this many times slower is no rival, and matching its samples would waste time.
const RIVAL_FACTOR: f64 = 3.0;
/// How often calibration times its last batch. The fastest counts, since any of them may have been preempted.
const CALIBRATION_BATCHES: usize = 3;

thread_local! {
    /// The seconds per pass of the points that this worker has calibrated and not released.
    static LIVE_POINTS: RefCell<Vec<Weak<Cell<f64>>>> = RefCell::default();
}

/// What is known about the speed of a prepared point.
#[derive(Clone)]
pub struct Calibration {
    seconds_per_pass: Rc<Cell<f64>>,
    max_passes: u32,
}

impl Calibration {
    /// Times growing batches until one is long enough to scale from. `time` runs that many passes and returns their
    /// time.
    pub fn measure(mut time: impl FnMut(u32) -> Result<Duration, Failure>) -> Result<Self, Failure> {
        let (mut passes, mut batches) = (1, 0);
        let (mut timed, mut wall) = (Duration::MAX, Duration::MAX);
        while batches < CALIBRATION_BATCHES && (batches == 0 || wall < 2 * MAX_WALL_TIME) {
            let started = Instant::now();
            timed = timed.min(time(passes)?);
            (wall, batches) = (wall.min(started.elapsed()), batches + 1);
            if timed < SAMPLE_TIME / 2 && wall < MAX_WALL_TIME && passes < MAX_PASSES {
                (passes, batches, timed, wall) = (2 * passes, 0, Duration::MAX, Duration::MAX);
            }
        }
        let affordable = f64::from(passes) * MAX_WALL_TIME.div_duration_f64(wall).max(1.0);
        let seconds_per_pass = Rc::new(Cell::new(timed.as_secs_f64().max(1e-9) / f64::from(passes)));
        LIVE_POINTS.with_borrow_mut(|points| {
            points.retain(|point| point.strong_count() > 0);
            points.push(Rc::downgrade(&seconds_per_pass));
        });
        Ok(Self { seconds_per_pass, max_passes: (affordable as u32).min(MAX_PASSES) })
    }

    /// The number of passes for the next sample.
    pub fn passes(&self) -> u32 {
        let own = self.seconds_per_pass.get();
        let slowest_rival = LIVE_POINTS.with_borrow(|points| {
            let live = points.iter().filter_map(|point| Some(point.upgrade()?.get()));
            live.filter(|other| *other <= RIVAL_FACTOR * own).fold(own, f64::max)
        });
        let length = slowest_rival * (SAMPLE_TIME.as_secs_f64() / slowest_rival).ceil();
        ((length / own).round() as u32).clamp(1, self.max_passes)
    }

    /// Corrects the calibration if a sample was clearly faster, as when every one of its batches was preempted.
    pub fn update(&self, seconds_per_pass: f64) {
        if seconds_per_pass > 0.0 && seconds_per_pass < 0.8 * self.seconds_per_pass.get() {
            self.seconds_per_pass.set(seconds_per_pass);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calibrates a point whose pass takes `micros`. The batches numbered in `preempted` lose 8 ms each.
    fn calibrated(micros: u32, preempted: &[u32]) -> Calibration {
        let mut batches = 0..;
        let mut lost = || if preempted.contains(&batches.next().unwrap()) { 8_000 } else { 0 };
        let calibration = Calibration::measure(|passes| Ok(Duration::from_micros((passes * micros + lost()).into())));
        // The limit comes from the real clock, which this test must not depend on.
        Calibration { max_passes: MAX_PASSES, ..calibration.unwrap() }
    }

    #[test]
    fn rivals_get_samples_of_equal_length() {
        for (rivals, passes) in [([490, 510], [4, 4]), ([1_990, 2_010], [1, 1]), ([5_000, 10_000], [2, 1])] {
            let points = rivals.map(|micros| calibrated(micros, &[]));
            assert_eq!(points.each_ref().map(Calibration::passes), passes);
        }
        let (fast, _far_slower) = (calibrated(300, &[]), calibrated(20_000, &[]));
        assert_eq!(fast.passes(), 7);
    }

    #[test]
    fn a_preempted_calibration_does_not_shorten_the_samples() {
        assert_eq!(calibrated(30, &[0, 1, 4]).passes(), 67);
        let misled = calibrated(300, &[0, 1, 2]);
        assert_eq!(misled.passes(), 1);
        misled.update(300e-6);
        assert_eq!(misled.passes(), 7);
    }
}
