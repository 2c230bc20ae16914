//! What hyperfine exports and prints. `time` is the median of its runs, or their mean where only that is printed.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::benchmark::{Entry, Namesakes, join_parts};
use super::documents::{entries, items, numbers, plain};
use super::pattern;
use crate::config::result_sheet::ResultSheet;
use crate::model::{Error, Result};

const FAILED: &str = "its command exited with an error";

pub fn from_json(documents: &[Json]) -> Result<Vec<Entry>, String> {
    let lists: Vec<&[Json]> = documents.iter().map(|document| items(&document["results"])).collect();
    // It exports all results so far after each command, which on stdout gives a series of growing documents.
    let is_superseded = |index: usize| lists.get(index + 1).is_some_and(|next| next.starts_with(lists[index]));
    let complete = (0..lists.len()).filter(|index| !is_superseded(*index));
    complete.map(|index| from_results(lists[index])).collect::<Result<_, String>>().map(join_parts)
}

fn from_results(results: &[Json]) -> Result<Vec<Entry>, String> {
    let mut namesakes = Namesakes::default();
    let entry = |result: &Json| {
        let (name, mut times) = (result["command"].as_str().unwrap_or_default(), numbers(&result["times"])?);
        if times.is_empty() {
            times.extend(result["median"].as_f64().or(result["mean"].as_f64()));
        }
        let has_failed = items(&result["exit_codes"]).iter().any(|code| code.as_f64() != Some(0.0));
        // Exports are in seconds, whatever `--time-unit` was.
        let mut entry = if has_failed { Entry::failed(name, FAILED) } else { Entry::timed(name, times, None, "s") };
        entry.add_counter("user", Vec::from_iter(result["user"].as_f64()), "s");
        entry.add_counter("sys", Vec::from_iter(result["system"].as_f64()), "s");
        entry.add_counter("max_rss", numbers(&result["memory_usage_byte"]).unwrap_or_default(), "B");
        entry.params = entries(&result["parameters"]).map(|(key, value)| (key.clone(), plain(value))).collect();
        entry.scope = entry.params.iter().map(|(key, value)| format!("{key}={value}")).collect();
        entry.occurrence = Some(namesakes.next(&format!("{name} {:?}", entry.params), 0));
        Ok(entry)
    };
    results.iter().map(entry).collect()
}

pub fn from_csv(results: &ResultSheet) -> Result<Vec<Entry>> {
    let (sheet, mut rows) = (&results.sheet, Vec::new());
    for row in &sheet.rows {
        let mut result = serde_json::json!({ "parameters": {} });
        for (column, (key, cell)) in sheet.header.iter().zip(&row.cells).enumerate() {
            match (key.as_str(), key.strip_prefix("parameter_")) {
                (_, Some(name)) => result["parameters"][name] = cell.as_str().into(),
                ("command", _) => result[key] = cell.as_str().into(),
                ("median" | "user" | "system", _) => result[key] = sheet.number(row, column)?.into(),
                _ => {}
            }
        }
        rows.push(result);
    }
    from_results(&rows).map_err(Error::input)
}

pub fn from_text(text: &str) -> Vec<Entry> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*Benchmark #?([0-9]+): (.*)"));
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"Time \(.*?\): +([0-9.]+) (\p{L}+).*\[User: (.*?), System: (.*?)\]"));
    let (mut programs, mut found, mut namesakes, mut running) = (Vec::new(), Vec::new(), Namesakes::default(), None);
    for line in text.lines() {
        if let Some(heading) = NAME.captures(line) {
            let (_, [number, name]) = heading.extract();
            if number == "1" {
                programs.push(std::mem::take(&mut found));
                namesakes = Namesakes::default();
            }
            running = Some(name.trim_end());
        } else if let Some(figures) = TIME.captures(line)
            && let Some(name) = running.take()
        {
            let mut entry = Entry::printed(name, &figures[1], &figures[2]);
            entry.add_printed_counter("user", &figures[3]);
            entry.add_printed_counter("sys", &figures[4]);
            entry.occurrence = Some(namesakes.next(name, 0));
            found.push(entry);
        } else if let Some(last) = found.last_mut().filter(|_| line.contains("Ignoring non-zero exit code")) {
            last.outcome = Entry::failed("", FAILED).outcome;
        }
    }
    programs.push(found);
    join_parts(programs)
}
