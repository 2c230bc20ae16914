//! Google Benchmark's JSON, CSV and console table. `time` is its `real_time`.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::aggregates::find_aggregates;
use super::benchmark::{Entry, Namesakes, join_parts};
use super::documents::{entries, items, text};
use super::{CsvLayout, Harness, pattern};
use crate::config::sheet::Sheet;
use crate::model::{Result, units};

/// The numbers in a result that are no counters.
const BOOKKEEPING: [&str; 8] = [
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
    "real_time",
    "cpu_time",
];

fn counter_unit(name: &str) -> &'static str {
    match name {
        "bytes_per_second" => "B/s",
        "items_per_second" => "1/s",
        _ => "",
    }
}

/// Drops the aggregates from one program's rows, each of which is an entry and its iterations. Where only aggregates
/// were reported, the median stands for the repetitions.
fn without_aggregates(rows: Vec<(Entry, String)>) -> Vec<Entry> {
    let is_aggregate = find_aggregates(&Vec::from_iter(rows.iter().map(|(it, count)| (&*it.name, &**count))));
    let names: HashSet<String> = rows.iter().map(|(entry, _)| entry.name.clone()).collect();
    let is_repetition = find_repetitions(&rows, &is_aggregate);
    let (mut occurrences, mut kept) = (HashMap::<String, usize>::new(), Vec::new());
    for (index, (mut entry, _)) in rows.into_iter().enumerate() {
        if is_aggregate[index] {
            let Some(stem) = entry.name.strip_suffix("_median").filter(|stem| !names.contains(*stem)) else { continue };
            entry.name = stem.into();
        }
        let occurrence = occurrences.entry(entry.name.clone()).or_default();
        *occurrence += usize::from(!is_repetition[index]);
        entry.occurrence.get_or_insert(*occurrence);
        kept.push(entry);
    }
    kept
}

/// Which rows repeat the benchmark of an earlier one, as opposed to having the same name. A benchmark's repetitions
/// are followed by its `_stddev`, whose count is that of the successful ones.
fn find_repetitions(rows: &[(Entry, String)], is_aggregate: &[bool]) -> Vec<bool> {
    let (mut is_repetition, mut open) = (vec![false; rows.len()], HashMap::<&str, Vec<usize>>::new());
    for (index, (entry, count)) in rows.iter().enumerate() {
        if !is_aggregate[index] {
            let earlier = open.entry(&entry.name).or_default();
            // A benchmark that fails has no aggregates, however often it was repeated.
            is_repetition[index] =
                entry.outcome.is_err() && earlier.last().is_some_and(|it| rows[*it].0.outcome.is_err());
            earlier.push(index);
        } else if let Some(earlier) = entry.name.strip_suffix("_stddev").and_then(|stem| open.remove(stem)) {
            // Early versions print the iterations there.
            let is_iterations = earlier.iter().all(|it| rows[*it].1 == *count);
            let repetitions = count.parse().ok().filter(|_| !is_iterations).unwrap_or(usize::MAX);
            let mut successful = (0..earlier.len()).rev().filter(|it| rows[earlier[*it]].0.outcome.is_ok());
            let first = successful.nth(repetitions).map_or(0, |last_of_another| last_of_another + 1);
            earlier.iter().skip(first + 1).for_each(|it| is_repetition[*it] = true);
        }
    }
    is_repetition
}

pub fn from_json(documents: &[Json]) -> Result<Vec<Entry>, String> {
    let program = |document: &Json| {
        let results = items(&document["benchmarks"]);
        let is_aggregate = |result: &Json| result["run_type"] == "aggregate";
        let sampled: HashSet<_> = results.iter().filter(|it| !is_aggregate(it)).map(|it| it["name"].as_str()).collect();
        let (mut namesakes, mut rows) = (Namesakes::default(), Vec::new());
        for result in results {
            let stands_in = result["aggregate_name"] == "median" && !sampled.contains(&result["run_name"].as_str());
            if is_aggregate(result) && !stands_in {
                continue;
            }
            let name = text(result, if stands_in { "run_name" } else { "name" })?;
            let repetition = if stands_in { Some(u64::MAX) } else { result["repetition_index"].as_u64() };
            // Early versions mark aggregates only by their names.
            let count = result["iterations"].as_u64().map(|count| count.to_string()).unwrap_or_default();
            let mut entry = from_result(name, result);
            entry.occurrence = Some(repetition.map_or(1, |index| namesakes.next(name, index)));
            entry.program = document["context"]["executable"].as_str().map(String::from);
            rows.push((entry, count));
        }
        Ok(without_aggregates(rows))
    };
    documents.iter().map(program).collect::<Result<_, String>>().map(join_parts)
}

fn from_result(name: &str, result: &Json) -> Entry {
    if result["error_occurred"] == true {
        return Entry::failed(name, result["error_message"].as_str().unwrap_or("it reported an error"));
    }
    if result["skipped"] == true {
        return Entry::skipped(name, result["skip_message"].as_str().unwrap_or_default());
    }
    let unit = result["time_unit"].as_str().unwrap_or("ns");
    let mut entry = Entry::timed(name, Vec::from_iter(result["real_time"].as_f64()), None, unit);
    entry.add_counter("cpu_time", Vec::from_iter(result["cpu_time"].as_f64()), unit);
    for (key, value) in entries(result).filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str())) {
        entry.add_counter(key, Vec::from_iter(value.as_f64()), counter_unit(key));
    }
    entry
}

/// Reads a text that starts with a CSV's header, and has that again for each further program or run.
pub fn from_csv(source: &Path, mut text: &str, may_repeat: bool) -> Result<Vec<Entry>> {
    let mut programs = Vec::new();
    while !text.is_empty() {
        let body = text.find('\n').map_or(text.len(), |end| end + 1);
        let end = CsvLayout::header_in(&text[body..], Harness::GoogleBenchmark).map_or(text.len(), |next| body + next);
        let rows = csv_rows(&Sheet::parse(source, &text[..end], &[])?)?;
        // Where every name recurs, a saved file has had its aggregates or its further headers removed.
        let mut counts: HashMap<&str, usize> = HashMap::new();
        rows.iter().filter(|(it, _)| it.outcome.is_ok()).for_each(|(it, _)| *counts.entry(&it.name).or_default() += 1);
        let is_edited = may_repeat && counts.iter().all(|(name, count)| *count > 1 && !name.ends_with("_stddev"));
        let mut entries = without_aggregates(rows);
        entries.iter_mut().filter(|_| is_edited).for_each(|entry| entry.occurrence = Some(1));
        programs.push(entries);
        text = &text[end..];
    }
    Ok(join_parts(programs))
}

/// Each row's entry and its iterations.
fn csv_rows(sheet: &Sheet) -> Result<Vec<(Entry, String)>> {
    let mut found = Vec::new();
    for row in &sheet.rows {
        let mut result = serde_json::Map::new();
        for (column, (key, cell)) in sheet.header.iter().zip(&row.cells).enumerate() {
            let value = match key.as_str() {
                _ if cell.is_empty() => continue,
                "error_occurred" => cell.eq_ignore_ascii_case("true").into(),
                "name" | "iterations" | "time_unit" | "label" | "error_message" => cell.as_str().into(),
                // The aggregates of a time of zero are no numbers.
                "real_time" if !cell.ends_with("nan") => sheet.number(row, column)?.into(),
                _ => sheet.number(row, column).ok().flatten().into(),
            };
            result.insert(key.clone(), value);
        }
        let result = Json::Object(result);
        let cell = |key: &str| result[key].as_str().unwrap_or_default();
        found.push((from_result(cell("name"), &result), cell("iterations").into()));
    }
    Ok(found)
}

pub fn from_text(text: &str) -> Vec<Entry> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*Benchmark +Time +CPU +Iterations(.*)"));
    static ROW: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^\s*(\S.*?) +([0-9][0-9.e+-]*) ([num]?s) +([0-9][0-9.e+-]*) ([num]?s) +([0-9]+)\b(.*)")
    });
    static SKIPPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(\S.*?) +(ERROR OCCURRED|SKIPPED): '(.*?)'?\s*$"));
    let (mut programs, mut columns): (Vec<Vec<_>>, Vec<&str>) = Default::default();
    for line in text.lines() {
        if let Some(found) = HEADER.captures(line) {
            columns = found.extract::<1>().1[0].split_whitespace().filter(|it| *it != "UserCounters...").collect();
            programs.push(Vec::new());
        } else if let Some((found, rows)) = SKIPPED.captures(line).zip(programs.last_mut()) {
            let (_, [name, kind, reason]) = found.extract();
            let entry = if kind == "SKIPPED" { Entry::skipped(name, reason) } else { Entry::failed(name, reason) };
            rows.push((entry, String::new()));
        } else if let Some((found, rows)) = ROW.captures(line).zip(programs.last_mut()) {
            let (_, [name, time, unit, cpu_time, cpu_unit, count, rest]) = found.extract();
            let mut entry = Entry::printed(name, time, unit);
            entry.add_printed_counter("cpu_time", &format!("{cpu_time} {cpu_unit}"));
            let named = rest.split_whitespace().filter_map(|word| word.split_once('='));
            for (counter, value) in columns.iter().copied().zip(rest.split_whitespace()).chain(named) {
                entry.add_counter(counter, Vec::from_iter(parse_counter(counter, value)), counter_unit(counter));
                // Only the table marks a counter as a rate, or as the inverse of one.
                if value.ends_with('s') && counter_unit(counter).is_empty() {
                    entry.direct_counter(counter, if value.ends_with("/s") { "1/s" } else { "s" });
                }
            }
            rows.push((entry, count.into()));
        }
    }
    join_parts(programs.into_iter().map(without_aggregates).collect())
}

/// Reads a counter such as `1.5k`, `20m` or `3.1Gi/s`. Bytes count in powers of 1024 even where the `i` is left out.
fn parse_counter(name: &str, printed: &str) -> Option<f64> {
    static COUNTER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(-?[0-9.]+(?:e[-+]?[0-9]+)?)([kKMGTPEmunpf]?)(i?)(?:/?s)?$"));
    let (_, [number, prefix, binary]) = COUNTER.captures(printed)?.extract();
    let kilo: f64 = if binary.is_empty() && name != "bytes_per_second" { 1e3 } else { 1024.0 };
    let factor = units::prefix_steps(prefix).map(|steps| kilo.powi(steps));
    Some(number.parse::<f64>().ok()? * factor.or_else(|| units::seconds_in(&format!("{prefix}s")))?)
}
