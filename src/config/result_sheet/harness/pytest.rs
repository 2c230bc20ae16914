//! pytest-benchmark's JSON and its tables. `time` is the median of its rounds.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::benchmark::Entry;
use super::documents::{entries, items, numbers, text};
use super::pattern;

pub fn from_json(documents: &[Json]) -> Result<Vec<Entry>, String> {
    let entry = |result: &Json| {
        let (name, stats) = (text(result, "name")?, &result["stats"]);
        // Only some of its options save the time of each round.
        let mut samples = numbers(&stats["data"])?;
        if samples.is_empty() {
            samples.extend(stats["median"].as_f64().or(stats["mean"].as_f64()));
        }
        let mut entry = Entry::timed(name, samples, stats["median"].as_f64(), "s");
        for (key, value) in entries(&result["extra_info"]) {
            entry.add_counter(key, Vec::from_iter(value.as_f64()), "");
        }
        let place = result["fullname"].as_str().unwrap_or_default();
        Ok(entry.within(vec![place.strip_suffix(name).unwrap_or(place).trim_end_matches(':').into()]))
    };
    documents.iter().flat_map(|document| items(&document["benchmarks"])).map(entry).collect()
}

pub fn from_text(text: &str) -> Vec<Entry> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*Name \(time in (\S+)\)(.*)"));
    // A figure is followed by its ratio to the best, and the heading `OPS` by its unit.
    static REMARK: LazyLock<Regex> = LazyLock::new(|| pattern(r" \((?:>?[0-9.]+|inf|nan|\w?ops/s)\)"));
    let (mut found, mut table, mut seen) = (Vec::new(), None, HashSet::new());
    for line in text.lines() {
        if let Some(header) = HEADER.captures(line) {
            let (_, [unit, columns]) = header.extract();
            let columns: Vec<String> = REMARK.replace_all(columns, "").split_whitespace().map(String::from).collect();
            let time = ["Median", "Mean", "Min"].iter().find_map(|name| columns.iter().position(|it| it == name));
            table = time.map(|time| (unit, columns.len(), time));
        } else if line.trim_start().starts_with("Legend:") {
            table = None;
            seen.clear();
        } else if let Some((unit, width, time)) = table {
            let line = REMARK.replace_all(line, "");
            let words: Vec<&str> = line.split_whitespace().collect();
            let Some((name, cells)) = words.len().checked_sub(width).map(|count| words.split_at(count)) else {
                continue;
            };
            if name.is_empty() || !cells.iter().all(|cell| cell.starts_with(|c: char| c.is_ascii_digit())) {
                continue;
            }
            let name = name.join(" ");
            // The rows are sorted by time, so their order doesn't say which of two namesakes is which.
            found.push(if seen.insert(name.clone()) {
                Entry::printed(&name, &cells[time].replace(',', ""), unit)
            } else {
                Entry::failed(&name, "several benchmarks have this name; add `--benchmark-name=long`")
            });
        }
    }
    // With `--benchmark-compare`, the tables also have rows from earlier runs.
    if found.iter().any(|entry| entry.name.ends_with(" (NOW)")) {
        found.retain(|entry| entry.name.ends_with(" (NOW)"));
        found.iter_mut().for_each(|entry| entry.name.truncate(entry.name.len() - " (NOW)".len()));
    }
    found
}

/// Fails the benchmarks that pytest's summary lists. A test that fails after it was timed still has its figures.
pub fn add_failures(found: &mut Vec<Entry>, console: &str) {
    static FAILED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:FAILED|ERROR) (\S.*?::(?:\w+::)*(\w+(?:\[.*?\])?))(?: - (.*))?$"));
    for failed in console.lines().filter_map(|line| FAILED.captures(line)) {
        let (path, name) = (&failed[1], &failed[2]);
        let failure = Entry::failed(name, failed.get(3).map_or("the test failed", |reason| reason.as_str()));
        let is_it = |entry: &Entry| entry.name == name || entry.name == path;
        if found.iter().any(is_it) {
            found.iter_mut().filter(|it| is_it(it)).for_each(|entry| entry.outcome = failure.outcome.clone());
        } else {
            found.push(failure);
        }
    }
}
