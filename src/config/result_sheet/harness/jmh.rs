//! JMH's JSON, CSV and final table. `time` is its score, or the score's reciprocal in throughput mode.
//!
//! A benchmark's name is its method's, followed by its parameters, as in `org.example.Sort.run/size=100`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::benchmark::Entry;
use super::documents::{entries, items, numbers, plain, text};
use super::pattern;
use crate::config::sheet::Sheet;
use crate::model::Result;

fn full_name<'p>(method: &str, params: impl IntoIterator<Item = (&'p str, String)>) -> String {
    let params: BTreeMap<_, _> = params.into_iter().filter(|(_, value)| !["", "N/A"].contains(&&**value)).collect();
    params.iter().fold(method.into(), |name, (key, value)| format!("{name}/{key}={value}"))
}

/// JMH means 1024 × 1024 bytes by the `MB` of its allocation rates.
fn counter_unit(unit: &str) -> &str {
    if unit == "MB/sec" { "MiB/s" } else { unit }
}

pub fn from_json(documents: &[Json]) -> Result<Vec<Entry>, String> {
    // There are no figures for single iterations in the mode `sample`, and some counters have "NaN".
    let samples = |metric: &Json| {
        let raw = numbers(&metric["rawData"]).ok().filter(|raw| !raw.is_empty());
        raw.unwrap_or_else(|| Vec::from_iter(metric["score"].as_f64()))
    };
    let entry = |result: &Json| {
        let params = entries(&result["params"]).map(|(key, value)| (key.as_str(), plain(value)));
        let (name, score) = (full_name(text(result, "benchmark")?, params), &result["primaryMetric"]);
        let mut entry = Entry::timed(&name, samples(score), score["score"].as_f64(), text(score, "scoreUnit")?);
        for (counter, metric) in entries(&result["secondaryMetrics"]) {
            let unit = counter_unit(metric["scoreUnit"].as_str().unwrap_or_default());
            // The score of a counter such as `gc.count` is the sum of its iterations.
            entry.add_counter(counter, Vec::from_iter(metric["score"].as_f64()), unit);
        }
        Ok(entry.within(vec![plain(&result["mode"]), format!("threads={}", result["threads"])]))
    };
    documents.iter().flat_map(items).map(entry).collect()
}

/// Adds a row of a table. A row such as `run:gc.count` holds a counter of the benchmark above it.
fn add_row(found: &mut Vec<Entry>, method: &str, score: Option<f64>, unit: &str, entry: impl FnOnce() -> Entry) {
    match (method.split_once(':'), found.last_mut()) {
        (Some((_, counter)), Some(last)) => last.add_counter(counter, Vec::from_iter(score), counter_unit(unit)),
        _ => found.push(entry()),
    }
}

pub fn from_csv(sheet: &Sheet) -> Result<Vec<Entry>> {
    let column = |name: &str| sheet.header.iter().position(|header| header == name);
    let mut found = Vec::new();
    for row in &sheet.rows {
        let cell = |name: &str| column(name).map_or("", |column| row.cells[column].as_str());
        let params = sheet.header.iter().filter_map(|it| Some((it.strip_prefix("Param: ")?, cell(it).to_owned())));
        let score = sheet.number(row, column("Score").unwrap_or_default());
        let score = if cell("Benchmark").contains(':') { score.ok().flatten() } else { score? };
        add_row(&mut found, cell("Benchmark"), score, cell("Unit"), || {
            Entry::timed(&full_name(cell("Benchmark"), params), Vec::from_iter(score), None, cell("Unit"))
                .within(vec![cell("Mode").into(), format!("threads={}", cell("Threads"))])
        });
    }
    Ok(found)
}

pub fn from_text(text: &str) -> Vec<Entry> {
    static HEADER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\bBenchmark +((?:\(\w+\) +)*)Mode +Cnt +Score +Error +Units"));
    // Build tools put a word such as `[info]` before each line. A score that is too small reads `≈ 10⁻⁴`.
    static ROW: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^\s*(?:\[\w+\] )?(\S+)(.*?) +(thrpt|avgt|sample|ss) +(?:[0-9]+ +)?",
            r"([0-9]+[.,][0-9]+|[≈~?] ?\S+)(?: +\S+ +\S+)? +(\S+)\s*$",
        ))
    });
    let methods: Vec<&str> = text.lines().filter_map(|line| Some(line.split_once("# Benchmark: ")?.1.trim())).collect();
    let (mut found, mut params): (_, Option<Vec<&str>>) = (Vec::new(), None);
    for line in text.lines() {
        if let Some(header) = HEADER.captures(line) {
            params =
                Some(header.extract::<1>().1[0].split_whitespace().map(|it| it.trim_matches(['(', ')'])).collect());
        } else if let Some((row, params)) = ROW.captures(line).zip(params.as_ref()) {
            let (_, [method, values, mode, score, unit]) = row.extract();
            // The decimal mark is the locale's, and thousands aren't grouped.
            let score = if score.starts_with(['≈', '~', '?']) { "0".into() } else { score.replace(',', ".") };
            let values = values.split("  ").map(str::trim).filter(|value| !value.is_empty()).map(String::from);
            let value = score.parse().ok().filter(|_| score != "0" || row[4].ends_with(" 0"));
            add_row(&mut found, method, value, unit, || {
                let name = full_name(expand(method, &methods), params.iter().copied().zip(values));
                Entry::printed(&name, &score, unit).within(vec![mode.into()])
            });
        }
    }
    found
}

/// The method that the table calls `short`. It leaves out the packages that all share, or keeps only their initials.
fn expand<'t>(short: &'t str, methods: &[&'t str]) -> &'t str {
    let fits = |method: &&&str| {
        let fits = |(full, part): (&str, &str)| full == part || (part.len() == 1 && full.starts_with(part));
        method.rsplit('.').zip(short.rsplit('.')).all(fits)
    };
    let first = methods.iter().find(fits);
    first.filter(|first| methods.iter().filter(fits).all(|other| other == *first)).map_or(short, |method| method)
}

/// Adds the benchmarks that threw an exception. JMH leaves them out of its results, and still exits with 0.
pub fn add_failures(found: &mut Vec<Entry>, console: &str) {
    let (mut method, mut name, mut lines) = ("", String::new(), console.lines());
    while let Some(line) = lines.next() {
        if let Some((_, rest)) = line.split_once("# Benchmark: ") {
            method = rest.trim();
            name = method.into();
        } else if let Some((_, list)) = line.split_once("# Parameters: (") {
            let pairs = list.trim_end().strip_suffix(')').unwrap_or(list).split(", ");
            let params = pairs.filter_map(|pair| pair.split_once(" = ")).map(|(key, value)| (key, value.to_owned()));
            name = full_name(method, params);
        } else if !name.is_empty() && (line.contains("<failure") || line.contains("<forked VM failed")) {
            let failure = Entry::failed(&name, lines.clone().map(str::trim).find(|it| !it.is_empty()).unwrap_or(line));
            match found.iter_mut().find(|entry| entry.name == name) {
                Some(entry) if entry.outcome.is_ok() => entry.outcome = failure.outcome,
                Some(_) => {}
                None => found.push(failure),
            }
        }
    }
}
