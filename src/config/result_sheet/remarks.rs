//! Finds the units that a CSV file states in its title and its comments.

use std::sync::LazyLock;

use regex::Regex;

use super::{is_time_name, is_unit};

/// Words that stand for all of a file's figures.
const ALL_FIGURES: [&str; 9] = ["", "all", "the", "value", "result", "figure", "number", "measurement", "benchmark"];

/// What a remark gives the unit of.
#[derive(PartialEq)]
pub enum Subject {
    All,
    Times,
    /// A word in lower case, which may be the name of a column.
    Other(String),
}

/// A phrase such as `unit: ms`, `times in ms` or `memory (MB)`.
pub struct StatedUnit {
    pub subject: Subject,
    pub unit: String,
}

pub fn stated_units(remarks: &str) -> Vec<StatedUnit> {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?i)(?:\b(?<subject>\w+?)[ _]+)??(?:(?:are|is|given|measured|reported) +)*",
            r"(?:units?\b(?: +(?:is|are|in))? *(?<colon>[:=])?[\s,;(\[]*|\bin +|[(\[](?:in +)?)",
            r"(?<unit>\p{L}+(?:(?:/| per )\p{L}+)?)\b[)\]]?",
        ))
        .expect("the pattern is valid")
    });
    // In `sampling interval in ms: 100`, the unit is that of the number which follows.
    static OWN_NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\s*[:=]?\s*[0-9][0-9.]*\s*(?:$|[,;])").expect("the pattern is valid"));
    let read = |line: &str, found: regex::Captures<'_>| {
        let (unit, rest) = (&found["unit"], &line[found.get(0)?.end()..]);
        let word = found.name("subject").map(|word| word.as_str().to_lowercase()).unwrap_or_default();
        let subject = match word.strip_suffix('s').unwrap_or(&word) {
            singular if ALL_FIGURES.contains(&singular) => Subject::All,
            singular if is_time_name(singular) || ["timing", "latencie"].contains(&singular) => Subject::Times,
            _ => Subject::Other(word),
        };
        let is_explicit = found.name("colon").is_some();
        let ends_clause = !rest.trim_start().starts_with(char::is_alphanumeric);
        let is_statement = is_unit(unit) && (ends_clause || !matches!(subject, Subject::Other(_)));
        ((is_explicit || is_statement) && !OWN_NUMBER.is_match(rest)).then(|| StatedUnit { subject, unit: unit.into() })
    };
    remarks.lines().flat_map(|line| PHRASE.captures_iter(line).filter_map(move |found| read(line, found))).collect()
}
