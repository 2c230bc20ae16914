//! Chooses how many passes of a kernel make up one sample.

use std::time::{Duration, Instant};

use crate::model::Failure;

/// A sample should last at least this long, so that the clock's resolution and the cost of a launch don't matter.
const MIN_SAMPLE_TIME: Duration = Duration::from_millis(2);
/// A sample stops growing once it takes this long in all, including untimed work such as restoring the data.
const MAX_WALL_TIME: Duration = Duration::from_millis(50);
const MAX_PASSES: u32 = 1 << 20;

/// Doubles the number of passes until a sample is long enough. `time` runs that many passes and returns their time.
pub fn calibrate(mut time: impl FnMut(u32) -> Result<Duration, Failure>) -> Result<u32, Failure> {
    let mut passes = 1;
    loop {
        let started = Instant::now();
        if time(passes)? >= MIN_SAMPLE_TIME || started.elapsed() >= MAX_WALL_TIME || passes >= MAX_PASSES {
            return Ok(passes);
        }
        passes *= 2;
    }
}
