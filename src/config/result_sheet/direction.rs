//! Which way a figure improves, as far as its unit or its name says.

use super::names::{is_time_name, split_unit};
use crate::model::units::Unit;
use crate::model::{Better, seconds_in};

/// Words that, in a metric's name, suggest that more is better.
const HIGHER_WORDS: [&str; 13] = [
    "throughput",
    "bandwidth",
    "speed",
    "speedup",
    "efficiency",
    "accuracy",
    "score",
    "uptime",
    "iops",
    "fps",
    "qps",
    "rps",
    "tps",
];
/// Words for what nobody wants more of. Their rate also rises when the same work is done faster, so it has no direction.
const UNWANTED_WORDS: [&str; 16] = [
    "alloc",
    "allocs",
    "allocations",
    "gc",
    "error",
    "errors",
    "failure",
    "failures",
    "fault",
    "faults",
    "miss",
    "misses",
    "drops",
    "retries",
    "timeouts",
    "stalls",
];

fn has_word(name: &str, test: impl Fn(&str) -> bool) -> bool {
    name.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(test)
}

/// Whether a name makes it likely, though not certain, that more is better.
pub fn suggests_higher(name: &str) -> bool {
    has_word(name, |word| HIGHER_WORDS.contains(&word) || word.ends_with("flops"))
}

/// `unit`, or if that is empty the one in a name such as `ops_per_sec` or `p99_ms`.
fn unit_of(name: &str, unit: &str) -> String {
    if unit.is_empty() { split_unit(name).1.unwrap_or_default() } else { unit.into() }
}

/// Higher for a rate, and lower for a time.
pub fn implied_direction(name: &str, unit: &str) -> Option<Better> {
    let unit = unit_of(name, unit);
    if Unit::parse(&unit).is_rate() {
        return (!has_word(name, |word| UNWANTED_WORDS.contains(&word))).then_some(Better::Higher);
    }
    (seconds_in(&unit).is_some() || (is_time_name(name) && !suggests_higher(name))).then_some(Better::Lower)
}

/// The direction of a harness's counter, among which sizes and allocations are costs too.
pub fn counter_direction(name: &str, unit: &str) -> Option<Better> {
    let is_size = Unit::parse(&unit_of(name, unit)).is_like(&Unit::parse("B")) && !suggests_higher(name);
    implied_direction(name, unit).or((is_size || name == "allocs_per_op").then_some(Better::Lower))
}
