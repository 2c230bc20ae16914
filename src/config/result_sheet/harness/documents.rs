//! Finds the JSON documents of harnesses in a text that may hold other output too, or several of them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Deserializer, Value as Json};

use super::{Harness, pattern};
use crate::model::number::replace_bare_nan;

/// A document that starts as a harness's does, but is no valid JSON.
pub struct BrokenDocument {
    pub harness: Harness,
    pub cause: serde_json::Error,
}

pub fn find(text: &str) -> Result<Vec<(Harness, Json)>, BrokenDocument> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?<google>\{\s*"context"\s*:\s*\{\s*"date")|(?<pytest>\{\s*"machine_info"\s*:)|"#,
            r#"(?<jmh>\[\s*\{\s*"jmhVersion"\s*:)|(?<hyperfine>\{\s*"results"\s*:\s*\[\s*\{\s*"command"\s*:)|"#,
            r#"(?m:^)[ \t]*(?:\{\s*"|\[\s*\{)"#,
        ))
    });
    if !text.contains('{') {
        return Ok(Vec::new());
    }
    let text = replace_bare_nan(text);
    let (mut documents, mut position) = (Vec::new(), 0);
    while let Some(found) = OPENING.captures_at(&text, position) {
        let opening = found.get_match();
        let mut values = Deserializer::from_str(&text[opening.start()..]).into_iter::<Json>();
        position = opening.end();
        match values.next() {
            Some(Ok(json)) => {
                position = opening.start() + values.byte_offset();
                documents.extend(writer_of(&json).map(|harness| (harness, json)));
            }
            Some(Err(cause)) => {
                let groups = [
                    ("google", Harness::GoogleBenchmark),
                    ("pytest", Harness::PytestBenchmark),
                    ("jmh", Harness::Jmh),
                    ("hyperfine", Harness::Hyperfine),
                ];
                match groups.into_iter().find(|(group, _)| found.name(group).is_some()) {
                    Some((_, harness)) => return Err(BrokenDocument { harness, cause }),
                    // All that follows is part of this other document.
                    None if cause.is_eof() => break,
                    None => {}
                }
            }
            None => break,
        }
    }
    Ok(documents)
}

fn writer_of(json: &Json) -> Option<Harness> {
    let first = &json["benchmarks"][0];
    if json["benchmarks"].is_array() && (json["machine_info"].is_object() || first["stats"].is_object()) {
        Some(Harness::PytestBenchmark)
    } else if json["benchmarks"].is_array() && (json["context"].is_object() || first["name"].is_string()) {
        Some(Harness::GoogleBenchmark)
    } else if json[0]["primaryMetric"].is_object() {
        Some(Harness::Jmh)
    } else {
        let first = &json["results"][0];
        let is_timed_command = first["command"].is_string() && !first["mean"].is_null();
        (first["times"].is_array() || is_timed_command).then_some(Harness::Hyperfine)
    }
}

pub fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

/// The numbers in a list, or in a list of such lists.
pub fn numbers(json: &Json) -> Result<Vec<f64>, String> {
    let leaves = items(json).iter().flat_map(|item| item.as_array().map_or(std::slice::from_ref(item), Vec::as_slice));
    leaves.map(|leaf| leaf.as_f64().ok_or_else(|| format!("the time {leaf} is not a number"))).collect()
}

/// The text under `key` of a benchmark's object.
pub fn text<'j>(benchmark: &'j Json, key: &str) -> Result<&'j str, String> {
    benchmark[key].as_str().ok_or_else(|| format!("a benchmark has no `{key}`"))
}

/// A value as text, without the quotes of a string.
pub fn plain(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), String::from)
}
