//! The `table` key: finds each point's line in the output of a program that measures several points in one launch.

use regex::{Captures, Regex};

use crate::config::experiment::Case;
use crate::model::{Metrics, Value, number};

pub fn group_names(regex: &Regex) -> impl Iterator<Item = &str> {
    regex.capture_names().flatten()
}

/// Finds the line whose parameter groups have the values of `case`, and returns its other groups as metrics. It is an
/// error if there isn't exactly one such line.
pub fn pick(regex: &Regex, lines: &[Captures<'_>], case: &Case) -> Result<Metrics, String> {
    let keys: Vec<(&str, &Value)> = group_names(regex).filter_map(|name| Some((name, case.get(name)?))).collect();
    let has_value = |line: &Captures<'_>, name: &str, value: &Value| {
        let text = line.name(name).map_or("", |group| group.as_str().trim());
        value.as_f64().map_or_else(|| text == value.to_string(), |wanted| number::parse(text) == Ok(wanted))
    };
    let matching: Vec<&Captures<'_>> =
        lines.iter().filter(|line| keys.iter().all(|(name, value)| has_value(line, name, value))).collect();
    let [line] = matching.as_slice() else {
        let wanted: Vec<String> = keys.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        return Err(format!(
            "`table` finds {} lines for{}, among {} in all",
            matching.len(),
            wanted.concat(),
            lines.len()
        ));
    };
    let metric = |name: &str| {
        let text = line.name(name).map_or("", |group| group.as_str());
        number::parse(text).map(|value| (name.to_owned(), value)).map_err(|cause| format!("metric `{name}`: {cause}"))
    };
    group_names(regex).filter(|name| case.get(name).is_none()).map(metric).collect()
}
