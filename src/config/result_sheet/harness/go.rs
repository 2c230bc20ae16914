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
    remove_processor_count(&mut entries);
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

/// Removes an ending such as `-8`, which is GOMAXPROCS, if all results have the same. A benchmark then has one name on
/// every machine, and also when it fails before the ending is printed.
fn remove_processor_count(entries: &mut [Entry]) {
    let ending = |entry: &Entry| {
        let (_, count) = entry.name.rsplit_once('-')?;
        count.parse::<u16>().is_ok_and(|count| count > 1).then(|| format!("-{count}"))
    };
    let endings: Vec<_> = entries.iter().filter(|entry| entry.outcome.is_ok()).map(ending).collect();
    let Some(Some(shared)) = endings.first().filter(|first| endings.iter().all(|it| it == *first)) else { return };
    for entry in entries.iter_mut().filter(|entry| entry.name.ends_with(shared)) {
        entry.name.truncate(entry.name.len() - shared.len());
    }
}
