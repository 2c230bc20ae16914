//! What `go test -bench` prints, with or without `-json`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::Value as Json;

use super::benchmark::Entry;
use super::pattern;

/// The lines above the results that say what was measured where.
const CONFIGURATION: [&str; 4] = ["pkg", "goos", "goarch", "cpu"];

pub fn from_text(text: &str) -> Vec<Entry> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(Benchmark(?:[^\s\p{Ll}]\S*)?)(\s.*|$)"));
    static FIGURES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:^|\s)[0-9]+((?:\s+(?:-?[0-9][0-9.e+-]*|NaN|[+-]Inf) +[^\s0-9]\S*)+)\s*$"));
    static ENDING: LazyLock<Regex> = LazyLock::new(|| pattern(r"--- (FAIL|SKIP): (Benchmark\S*)"));
    let text = printed_text(text);
    let lines: Vec<&str> = text.lines().collect();
    let (mut entries, mut configuration, mut running) = (Vec::new(), BTreeMap::new(), None);
    for (index, mut line) in lines.iter().copied().enumerate() {
        let mut is_on_own_line = false;
        if let Some((key, value)) = line.split_once(": ").filter(|(key, _)| CONFIGURATION.contains(key)) {
            configuration.insert(key, value.trim().to_owned());
        } else if let Some(found) = NAME.captures(line) {
            let (_, [name, rest]) = found.extract();
            (running, line, is_on_own_line) = (Some(name), rest, true);
        }
        let entry = if let Some(found) = ENDING.captures(line) {
            running = None;
            let message =
                |index: Option<usize>| lines.get(index?).filter(|it| it.starts_with("  ") && it.contains(".go:"));
            // With `-v`, the message comes before this line.
            let reason = message(Some(index + 1)).or(message(index.checked_sub(1))).map(|line| line.trim());
            match &found[1] {
                "FAIL" => Entry::failed(&found[2], reason.unwrap_or("it failed")),
                _ => Entry::skipped(&found[2], reason.unwrap_or_default()),
            }
        } else {
            // What a benchmark prints comes between its name and its figures.
            let figures = FIGURES.captures(line).filter(|_| is_on_own_line || line.contains(" ns/op"));
            let Some((found, name)) = figures.zip(running) else { continue };
            running = None;
            from_figures(name, &found[1])
        };
        entries.push(entry.within(configuration.values().cloned().collect()));
    }
    // A benchmark fails with any of its sub-benchmarks, and isn't one itself.
    let names: Vec<String> = entries.iter().filter(|it| it.outcome.is_err()).map(|it| it.name.clone()).collect();
    let is_parent = |name: &str| names.iter().any(|it| it.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')));
    entries.retain(|entry| entry.outcome.is_ok() || !is_parent(&entry.name));
    mark_processor_count(&mut entries);
    entries
}

/// Joins the output that `-json` has wrapped in events. Those of different packages may be interleaved.
fn printed_text(text: &str) -> Cow<'_, str> {
    let mut packages: IndexMap<String, String> = IndexMap::new();
    let events = text.lines().filter(|line| line.starts_with('{')).flat_map(serde_json::from_str::<Json>);
    for event in events.filter(|event| event["Action"] == "output") {
        packages.entry(event["Package"].to_string()).or_default().push_str(event["Output"].as_str().unwrap_or(""));
    }
    if packages.is_empty() { text.into() } else { packages.into_values().collect() }
}

/// `figures` are pairs of a number and a unit, as in `44.6 ns/op  336.59 MB/s`.
fn from_figures(name: &str, figures: &str) -> Entry {
    let words: Vec<&str> = figures.split_whitespace().collect();
    let pairs = words.as_chunks::<2>().0;
    let Some([time, unit]) = pairs.iter().find(|[_, unit]| ["ns/op", "sec/op"].contains(unit)) else {
        return Entry::skipped(name, "it reports no ns/op");
    };
    let mut entry = Entry::printed(name, time, unit);
    for [value, label] in pairs.iter().filter(|[_, label]| label != unit) {
        let (counter, unit) = match *label {
            "B/op" => ("bytes_per_op", "B"),
            "MB/s" => ("bytes_per_second", "MB/s"),
            // The label is the name, so a custom figure keeps the scale that it states.
            custom => (custom, ""),
        };
        entry.add_counter(counter, Vec::from_iter(value.parse().ok()), unit);
    }
    entry
}

/// Notes an ending such as `-8` if all results have the same. It is GOMAXPROCS, unless that is 1, when none is printed.
/// A function's name has no hyphen, so the ending is in doubt only where all results are of sub-benchmarks.
fn mark_processor_count(entries: &mut [Entry]) {
    let ending = |entry: &Entry| {
        let (_, count) = entry.name.rsplit_once('-')?;
        count.parse::<u16>().is_ok_and(|count| count > 1).then(|| format!("-{count}"))
    };
    // A benchmark may fail before its ending is printed.
    let is_proof = |entry: &Entry| !entry.name.contains('/') && ending(entry).is_some();
    let endings: Vec<_> = entries.iter().filter(|it| it.outcome.is_ok() || is_proof(it)).map(ending).collect();
    let Some(Some(shared)) = endings.first().filter(|first| endings.iter().all(|it| it == *first)) else { return };
    let is_ambiguous = !entries.iter().any(is_proof);
    for entry in entries {
        entry.stem = entry.name.strip_suffix(shared.as_str()).map(String::from);
        entry.is_ambiguous = is_ambiguous && entry.stem.is_some();
    }
}

/// The line that shows that a package crashed, or failed without blaming a benchmark.
pub fn fatal_line(text: &str) -> Option<String> {
    static CRASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\t)((?:panic|fatal error): .*|signal: .*)"));
    static STACK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^goroutine [0-9]+ .*\["));
    static VERDICT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(ok|FAIL)\s+\S"));
    let text = printed_text(text);
    let (mut crash, mut test, mut is_blamed) = (None, None, false);
    for line in text.lines() {
        crash = crash.or_else(|| Some(CRASH.captures(line)?.get(1)?.as_str()));
        is_blamed |= line.contains("--- FAIL: Benchmark");
        test = test.or(line.starts_with("--- FAIL: Test").then_some(line));
        if line.starts_with("FAIL") && VERDICT.is_match(line) && (crash.is_some() || !is_blamed) {
            return Some(crash.or(test).unwrap_or(line).replace('\t', " "));
        } else if crash.is_some() && STACK.is_match(line) {
            return crash.map(String::from);
        } else if VERDICT.is_match(line) || line == "PASS" {
            (crash, test, is_blamed) = (None, None, false);
        }
    }
    // A test program that is run without `go test` gets no verdict. What it logs after `PASS` is no crash.
    crash.filter(|_| !text.lines().any(|line| line == "PASS")).or(test).map(String::from)
}

/// Whether a text has the lines that `go test` prints around its results, of which there may be none.
pub fn has_frame(text: &str) -> bool {
    static FRAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^(?:goos: \w+|FAIL\t\S+(?:\t[0-9.]+s| \[\w+ failed\]))\r?$"));
    FRAME.is_match(text)
}
