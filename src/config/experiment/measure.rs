//! `[measure]`: how often a point is sampled. Doc comments on its keys are shown by editors.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::document::{Fraction, ShortOr, TimeSpan};
use crate::model::{Error, Result};

/// How each point is sampled.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MeasureTable {
    /// How many samples to take and discard first. 1 by default.
    warmup: Option<u32>,
    /// How many samples to take: a count, or by default `{ min = 8, max = 100, precision = "1%", time = "3s" }`.
    repeat: Option<RepeatForm>,
    /// How many times to take a short sample again if other work on the machine disturbed it. By default 2 if the
    /// primary metric is a timing, but 0 if `repeat` is a fixed count.
    retakes: Option<u32>,
    /// The primary metric, which stopping rules, speed-ups and comparisons use.
    /// By default the objective's metric, else `time`.
    #[expect(dead_code, reason = "read once for the whole experiment")]
    metric: Option<String>,
    /// The time limit for one sample, build or preparation. "10m" by default.
    timeout: Option<TimeSpan>,
}

pub type RepeatForm = ShortOr<NonZeroU32, RepeatTable>;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepeatTable {
    /// The minimum number of samples.
    min: Option<NonZeroU32>,
    /// The maximum number of samples.
    max: Option<NonZeroU32>,
    /// After `min` samples, stop once the median is known to within this fraction, such as "1%".
    precision: Option<Fraction>,
    /// After `min` samples, stop once the samples have taken this long, such as "3s".
    time: Option<TimeSpan>,
}

/// `[measure]` for one point, with defaults filled in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measure {
    pub warmup: u32,
    pub repeat: Repeat,
    pub timeout: Duration,
    /// `measure.retakes`, if it is set.
    pub retakes: Option<u32>,
}

impl Measure {
    /// How many times a disturbed sample may be taken again. Unless the file says otherwise, a fixed count of samples
    /// is also the number of times that the program runs.
    pub fn max_retakes(&self) -> u32 {
        self.retakes.unwrap_or(if self.repeat.min == self.repeat.max { 0 } else { 2 })
    }
}

/// When to stop sampling a point: a [`RepeatTable`] with defaults filled in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Repeat {
    pub min: u32,
    pub max: u32,
    pub precision: f64,
    pub time: Duration,
}

impl Repeat {
    /// The default for `measure.repeat`.
    const EXPLORATION: Self = Self { min: 8, max: 100, precision: 0.01, time: Duration::from_secs(3) };
    /// The default for `objective.repeat`, which applies in the final stage.
    pub const FINAL: Self = Self { max: 20, ..Self::EXPLORATION };

    /// These defaults, with the file's settings applied. A default `min` or `max` gives way to an explicit other bound.
    pub fn with(self, form: Option<&RepeatForm>) -> Result<Self> {
        let table = match form {
            None => return Ok(self),
            Some(ShortOr::Short(count)) => return Ok(Self { min: count.get(), max: count.get(), ..self }),
            Some(ShortOr::Long(table)) => table,
        };
        let (min, max) = (table.min.map(NonZeroU32::get), table.max.map(NonZeroU32::get));
        let min = min.unwrap_or(self.min.min(max.unwrap_or(u32::MAX)));
        let max = max.unwrap_or(self.max.max(min));
        if min > max {
            let error = Error::input(format!("`min` ({min}) is above `max` ({max})"));
            return Err(error.help("lower `min` or raise `max`"));
        }
        let precision = table.precision.map_or(self.precision, |fraction| fraction.0);
        Ok(Self { min, max, precision, time: table.time.map_or(self.time, |span| span.0) })
    }
}

impl MeasureTable {
    pub fn resolve(&self) -> Result<Measure> {
        Ok(Measure {
            warmup: self.warmup.unwrap_or(1),
            repeat: Repeat::EXPLORATION.with(self.repeat.as_ref())?,
            timeout: self.timeout.map_or(Duration::from_secs(600), |span| span.0),
            retakes: self.retakes,
        })
    }
}
