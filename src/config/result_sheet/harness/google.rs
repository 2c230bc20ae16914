//! Google Benchmark's JSON, CSV and console table. `time` is its `real_time`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::benchmark::{Entry, Namesakes, join_parts};
use super::documents::{entries, items, text};
use super::pattern;
use crate::config::result_sheet::ResultSheet;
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

/// Which rows are computed from others, as `BM_sort_mean` and `BM_sort_BigO` are. A row is a name and its iterations.
pub fn find_aggregates(rows: &[(&str, &str)]) -> Vec<bool> {
    // Only a benchmark that was repeated has a `_stddev`. Statistics that users add have that row's count.
    let repeated: HashMap<&str, &str> =
        rows.iter().filter_map(|(name, count)| Some((name.strip_suffix("_stddev")?, *count))).collect();
    let is_aggregate = |(name, count): &(&str, &str)| {
        let Some((stem, statistic)) = name.rsplit_once('_') else { return false };
        let is_statistic =
            |repetitions: &&str| ["mean", "median", "stddev", "cv"].contains(&statistic) || repetitions == count;
        let is_fit = ["BigO", "RMS"].contains(&statistic) && count.is_empty();
        !repeated.contains_key(name) && (is_fit || repeated.get(stem).is_some_and(is_statistic))
    };
    rows.iter().map(is_aggregate).collect()
}

/// Drops the aggregates from one program's rows, each of which is an entry and its iterations. Where only aggregates
/// were reported, the median stands for the repetitions.
fn without_aggregates(rows: Vec<(Entry, String)>) -> Vec<Entry> {
    let is_aggregate = find_aggregates(&Vec::from_iter(rows.iter().map(|(it, count)| (&*it.name, &**count))));
    let names: HashSet<String> = rows.iter().map(|(entry, _)| entry.name.clone()).collect();
    let (mut namesakes, mut kept) = (Namesakes::default(), Vec::new());
    for ((mut entry, _), is_aggregate) in rows.into_iter().zip(is_aggregate) {
        if is_aggregate {
            let Some(stem) = entry.name.strip_suffix("_median").filter(|stem| !names.contains(*stem)) else { continue };
            entry.name = stem.into();
        }
        // A benchmark that fails has no aggregates, however often it was repeated.
        if entry.scope.is_empty() && entry.outcome.is_ok() && !names.contains(&format!("{}_stddev", entry.name)) {
            entry.scope = namesakes.next(&entry.name, 0);
        } else if entry.scope.is_empty() {
            entry.scope = vec!["#1".into()];
        }
        kept.push(entry);
    }
    kept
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
            let scope = result["repetition_index"].as_u64().map(|index| namesakes.next(name, index));
            let scope = scope.unwrap_or_else(|| vec!["#1".into()]);
            // Early versions mark aggregates only by their names.
            let count = result["iterations"].as_u64().map(|count| count.to_string()).unwrap_or_default();
            let mut entry = from_result(name, result).within(scope);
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

pub fn from_csv(results: &ResultSheet) -> Result<Vec<Entry>> {
    let (sheet, mut found) = (&results.sheet, Vec::new());
    for row in &sheet.rows {
        let mut result = serde_json::Map::new();
        for (column, (key, cell)) in sheet.header.iter().zip(&row.cells).enumerate() {
            let value = match key.as_str() {
                _ if cell.is_empty() => continue,
                "error_occurred" => cell.eq_ignore_ascii_case("true").into(),
                "name" | "time_unit" | "label" | "error_message" => cell.as_str().into(),
                "real_time" => sheet.number(row, column)?.into(),
                _ => sheet.number(row, column).ok().flatten().into(),
            };
            result.insert(key.clone(), value);
        }
        let result = Json::Object(result);
        found.push(from_result(result["name"].as_str().unwrap_or_default(), &result));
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
