//! `table`: picks each point's line out of one launch's output.

use regex::{Captures, Regex};

use crate::config::experiment::Case;
use crate::model::{Metrics, Value, number};

pub fn group_names(regex: &Regex) -> impl Iterator<Item = &str> {
    regex.capture_names().flatten()
}

/// The metrics on the one line that is about `case`.
pub fn pick(regex: &Regex, lines: &[Captures<'_>], case: &Case) -> Result<Metrics, String> {
    let keys: Vec<(&str, &Value)> = group_names(regex).filter_map(|name| Some((name, case.get(name)?))).collect();
    let says = |line: &Captures<'_>, name: &str, value: &Value| {
        let text = line.name(name).map_or("", |group| group.as_str().trim());
        value.as_f64().map_or_else(|| text == value.to_string(), |wanted| number::parse(text) == Ok(wanted))
    };
    let own: Vec<&Captures<'_>> =
        lines.iter().filter(|line| keys.iter().all(|(name, value)| says(line, name, value))).collect();
    let [line] = own.as_slice() else {
        let wanted: Vec<String> = keys.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        return Err(format!("`table` finds {} lines for{}, among {} in all", own.len(), wanted.concat(), lines.len()));
    };
    let metric = |name: &str| {
        let text = line.name(name).map_or("", |group| group.as_str());
        number::parse(text).map(|value| (name.to_owned(), value)).map_err(|cause| format!("metric `{name}`: {cause}"))
    };
    group_names(regex).filter(|name| case.get(name).is_none()).map(metric).collect()
}
