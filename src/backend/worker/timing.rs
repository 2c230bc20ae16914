//! How many passes make a sample.

use std::time::{Duration, Instant};

use crate::model::Failure;

/// Calibrated samples last this long, to outlast the clock's grain and the cost of a launch.
const SAMPLE: Duration = Duration::from_millis(2);
/// They stop growing here, counting the untimed restoring too.
const SAMPLE_WALL: Duration = Duration::from_millis(50);

/// `time` runs a number of passes.
pub fn calibrate(mut time: impl FnMut(u32) -> Result<Duration, Failure>) -> Result<u32, Failure> {
    let mut passes = 1;
    loop {
        let started = Instant::now();
        if time(passes)? >= SAMPLE || started.elapsed() >= SAMPLE_WALL || passes >= 1 << 20 {
            return Ok(passes);
        }
        passes *= 2;
    }
}
