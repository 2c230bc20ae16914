//! What the name of a column says about its figures.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::seconds_in;
use crate::model::units::is_known;

/// What a column such as `time_unit` gives the units of, in lower case. For `unit` itself, that is empty.
pub fn unit_column_subject(header: &str) -> Option<String> {
    let header = header.to_lowercase();
    let subject = header.strip_suffix("units").or(header.strip_suffix("unit"))?;
    Some(subject.trim_end_matches(['_', ' ', '-', '.']).into())
}

/// Splits a header such as `time_ms`, `time (ms)`, `time [us]` or `time in ms` into a name and a unit.
pub fn split_unit(header: &str) -> (&str, Option<String>) {
    static BRACKETS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(.+?)\s*[(\[](?:in )?\s*([^()\[\]\d][^()\[\]]*|1/\w+)[)\]]$").expect("the pattern is valid")
    });
    static SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(?:(.+?)(?:[_ ]in)?[_ /-])??(\p{L}+(?:(?:/|[_ ]per[_ ])\p{L}+)?)$")
            .expect("the pattern is valid")
    });
    if let Some(found) = BRACKETS.captures(header) {
        let (_, [name, unit]) = found.extract();
        return (name, Some(unit.trim().into()));
    }
    let Some(found) = SUFFIX.captures(header) else { return (header, None) };
    let unit = found[2].replace("_per_", "/").replace("_PER_", "/").replace(" per ", "/");
    let name = found.get(1).map(|name| name.as_str());
    match unit.split_once('/') {
        Some((name, unit))
            if is_time_name(name) && seconds_in(unit).is_some() && header.ends_with(&format!("/{unit}")) =>
        {
            (&header[..header.len() - unit.len() - 1], Some(unit.into()))
        }
        Some((top, bottom)) if is_known(top) || seconds_in(bottom).is_some_and(|seconds| seconds <= 1.0) => {
            (name.unwrap_or(header), Some(unit))
        }
        // In `time_min` and `tile_h`, the last word is more likely to mean something else.
        None if name.is_some() && is_known(&unit) && seconds_in(&unit).is_none_or(|seconds| seconds <= 1.0) => {
            (name.unwrap_or(header), Some(unit))
        }
        _ => (header, None),
    }
}

/// Whether a name such as `time`, `cpu_time` or `runtime_p99` says that its figure is a length of time.
pub fn is_time_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_time = |word: &str| {
        word.ends_with("time") || ["latency", "lat", "delay", "duration", "elapsed", "wall"].contains(&word)
    };
    let words = || name.split(|c: char| !c.is_alphanumeric());
    words().any(is_time) && !words().any(|word| ["unit", "factor", "ratio", "percent", "share"].contains(&word))
}
