//! Works out the mean power from an energy counter that is updated only every 20 to 100 ms.
//!
//! Readings at arbitrary times would be far off, so the interval starts at one update and ends at a later one. An
//! update is known only to lie between two readings. The interval grows until that uncertainty is a small part of it.

use std::ops::Range;

/// The shortest interval, in seconds.
const MIN_INTERVAL: f64 = 0.08;
/// The largest relative error in the interval's length.
const TOLERANCE: f64 = 0.02;
/// After this many seconds without a precise interval, the counter is taken not to work.
const TIME_LIMIT: f64 = 3.0;

/// A counter's value, and the span of time in which it was read or changed, in seconds from the start.
pub struct CounterValue {
    pub joules: f64,
    pub time: Range<f64>,
}

/// The mean power in watts. It takes readings until it has enough, and returns `None` if they end before that.
pub fn mean_power(mut readings: impl Iterator<Item = CounterValue>) -> Option<f64> {
    let (mut previous, mut updates) = (readings.next()?, Vec::new());
    for reading in readings.take_while(|reading| reading.time.end < TIME_LIMIT) {
        if reading.joules != previous.joules {
            let update = CounterValue { joules: reading.joules, time: previous.time.start..reading.time.end };
            if let Some(watts) = updates.iter().find_map(|first| power_between(first, &update)) {
                return Some(watts);
            }
            updates.push(update);
        }
        previous = reading;
    }
    None
}

fn power_between(first: &CounterValue, last: &CounterValue) -> Option<f64> {
    let (shortest, longest) = (last.time.start - first.time.end, last.time.end - first.time.start);
    let interval = shortest.midpoint(longest);
    let is_precise = interval >= MIN_INTERVAL && longest - interval <= TOLERANCE * interval;
    (is_precise && last.joules > first.joules).then(|| (last.joules - first.joules) / interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Readings, `gap` seconds apart, of a counter at 250 W that is updated every `period` seconds.
    fn readings(period: f64, phase: f64, gap: f64) -> impl Iterator<Item = CounterValue> {
        (0..).map(move |index| {
            let time = f64::from(index) * gap;
            CounterValue { joules: 250.0 * period * (time / period + phase).floor(), time: time..time + 1e-4 }
        })
    }

    #[test]
    fn the_error_is_within_the_tolerance_however_slowly_the_counter_is_read() {
        for (period, gap) in [(0.02, 0.0007), (0.02, 0.011), (0.1, 0.0007), (0.1, 0.013), (0.047, 0.03)] {
            for phase in (0..50).map(|step| f64::from(step) / 50.0) {
                let watts = mean_power(readings(period, phase, gap)).unwrap();
                assert!((watts / 250.0 - 1.0).abs() <= TOLERANCE, "{watts} W for {period}, {phase} and {gap}");
            }
        }
    }

    #[test]
    fn a_counter_that_is_stuck_or_read_too_rarely_gives_no_figure() {
        assert_eq!(mean_power(readings(100.0, 0.0, 0.001)), None);
        assert_eq!(mean_power(readings(0.02, 0.0, 0.2)), None);
    }
}
