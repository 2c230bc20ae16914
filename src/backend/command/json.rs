//! Finds the JSON document in a program's output, and a value within it.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::values::PrintedValue;
use crate::model::units;

/// A JSON string, which can't span lines.
const STRING: &str = r#""(?:[^"\\\n]|\\.)*""#;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Reads the value at `path`, which is a JSON pointer or keys and indices joined by dots. `source` names the text in
/// messages.
pub fn read(text: &str, path: &str, source: &str) -> Result<PrintedValue, String> {
    let document = last_document(text, path).map_err(|cause| format!("{cause} in {source}"))?;
    let mut found = Vec::new();
    match document.pointer(path).filter(|_| !path.is_empty() || !document.is_object()) {
        Some(value) => found.push((value, path.into())),
        None => follow_dots(&document, path, "", &mut found),
    }
    // A path that starts with a key applies to a list's last object, as it does to the last of several lines.
    if let (true, Some(last)) =
        (found.is_empty(), document.as_array().and_then(|items| items.iter().enumerate().next_back()))
    {
        follow_dots(last.1, path, &format!("/{}", last.0), &mut found);
    }
    let (value, pointer) = match &found[..] {
        [] => return Err(format!("the last JSON document in {source} has no `{path}`")),
        [only] => only,
        [(.., one), (.., other), ..] => {
            return Err(format!("`{path}` in {source} is ambiguous; write the pointer `{one}` or `{other}`"));
        }
    };
    let text = match value {
        Json::String(text) => text.clone(),
        Json::Bool(flag) => flag.to_string(),
        Json::Null => return Err(format!("`{path}` in {source} is null, not a finite number")),
        _ => return Err(format!("`{path}` in {source} is a list or an object; name one value within it")),
    };
    let (stated_unit, is_unit_binding) = stated_unit(&document, pointer).unzip();
    Ok(PrintedValue { text, stated_unit, is_unit_binding: is_unit_binding == Some(true), ..PrintedValue::default() })
}

/// A value that a path leads to: itself and its JSON pointer.
type Found<'j> = (&'j Json, String);

/// Adds each value that `path` can mean. There may be several, because a key may itself hold dots.
fn follow_dots<'j>(parent: &'j Json, path: &str, pointer: &str, found: &mut Vec<Found<'j>>) {
    for end in path.match_indices('.').map(|(index, _)| index).chain([path.len()]) {
        let key = &path[..end];
        let Some(value) = parent.get(key).or_else(|| parent.get(key.parse::<usize>().ok()?)) else { continue };
        let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        match path.get(end + 1..) {
            Some(rest) => follow_dots(value, rest, &pointer, found),
            None => found.push((value, pointer)),
        }
    }
}

/// The unit that is stated beside a value, or beside the list or table that holds it, and whether it is stated for
/// that very key. `time_unit` is for `real_time`, `scoreUnit` for `score` and `scoreError`, and `unit` for any number.
fn stated_unit(document: &Json, mut pointer: &str) -> Option<(String, bool)> {
    let mut is_in_same_object = true;
    while let Some((parent, key)) = pointer.rsplit_once('/') {
        let key = key.to_lowercase();
        if key.rsplit_once('_').is_some_and(|(_, suffix)| units::is_known(suffix)) {
            return None;
        }
        let object = document.pointer(parent)?.as_object();
        let stated = object.into_iter().flatten().filter_map(|(name, unit)| {
            let name = name.to_lowercase();
            let stem = name.strip_suffix("unit").or(name.strip_suffix("units"))?.trim_end_matches('_');
            let applies =
                if stem.is_empty() { is_in_same_object } else { key.ends_with(stem) || key.starts_with(stem) };
            applies.then_some((stem.len(), unit.as_str()?))
        });
        if let Some((stem_length, unit)) = stated.max() {
            return Some((unit.into(), stem_length > 0));
        }
        (pointer, is_in_same_object) = (parent, is_in_same_object && object.is_none());
    }
    None
}

/// Parses JSON with its numbers as strings, so that they keep every digit. Python's `NaN` and `Infinity` pass too.
fn parse(text: &str) -> serde_json::Result<Json> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(r"{STRING}|(-?(?:[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|NaN|nan|Infinity|inf))"))
    });
    let quote =
        |found: &Captures<'_>| found.get(1).map_or_else(|| found[0].into(), |it| format!("\"{}\"", it.as_str()));
    serde_json::from_str(&TOKEN.replace_all(text, quote))
}

/// Pairs up the brackets of a text. Returns the end of each opening bracket's group by its position, and the position
/// of the last closing bracket that has no partner.
fn match_brackets(text: &str) -> (HashMap<usize, usize>, usize) {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"[\[\]{{}}]|{STRING}")));
    let (mut ends, mut last_stray, mut position) = (HashMap::new(), 0, 0);
    // Each kind has a stack of its own, so that a lone `[` in a log line can't upset the braces.
    let mut open: [Vec<usize>; 2] = Default::default();
    while let Some(token) = TOKEN.find_at(text, position) {
        position = token.end();
        let kind = usize::from(matches!(token.as_str(), "[" | "]"));
        match token.as_str() {
            "{" | "[" => open[kind].push(token.start()),
            "}" | "]" => match open[kind].pop() {
                Some(start) => _ = ends.insert(start, token.end()),
                None => last_stray = token.start(),
            },
            // Outside brackets, a quotation mark is part of a log line and need not open a string.
            _ if open.iter().all(Vec::is_empty) => position = token.start() + 1,
            _ => {}
        }
    }
    (ends, last_stray)
}

/// Finds the last JSON document among other output. If that one is malformed, neither a part of it nor an earlier
/// document stands in for it. A list without objects may be part of a log line, so it counts only if there is no
/// object.
fn last_document(text: &str, path: &str) -> Result<Json, String> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"\{\s*(?<key>["']|\w+\s*:|/[/*]|#|$)?|\[\s*(?:(?<nested>[\[{])|[-0-9"]|true|false|null|NaN)"#)
    });
    static HAS_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#""\s*:"#));
    if let Ok(whole) = parse(text) {
        return Ok(whole);
    }
    let first_key = path.trim_start_matches('/').split(['.', '/']).next().unwrap_or_default();
    let (ends, last_stray) = match_brackets(text);
    let (mut last, mut position, mut has_seen_object) = (None, 0, false);
    while let Some(opening) = OPENING.captures_at(text, position) {
        let start = opening.get_match().start();
        let is_opened = opening.name("key").is_some() || opening.name("nested").is_some_and(|it| it.as_str() == "{");
        let Some(end) = ends.get(&start).copied().or(is_opened.then_some(text.len())) else {
            position = start + 1;
            continue;
        };
        let (group, is_object) = (&text[start..end], text[start..].starts_with('{'));
        let is_inner = last_stray >= end && text[..start].trim_end().ends_with([':', ',']);
        let has_object = is_object || group.contains('{');
        let names_key = is_object && !first_key.is_empty() && group.contains(first_key) && group.contains(':');
        let has_list_item = |document: &Json| first_key.parse::<usize>().is_ok() && document.get(first_key).is_none();
        match parse(group) {
            Ok(_) if is_inner && has_object => last = Some(Err((start, "it lacks its beginning".into()))),
            Ok(document) if has_object || (has_list_item(&document) && !has_seen_object) => {
                (last, has_seen_object) = (Some(Ok(document)), has_object);
            }
            Err(error) if HAS_KEY.is_match(group) || names_key || (is_opened && !ends.contains_key(&start)) => {
                // The parser's column counts the quotes that were added, so only its line is of use.
                let line_start: usize =
                    group.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
                let cause = error.to_string().split(" at line").next().unwrap_or_default().to_owned();
                last = Some(Err((start + line_start, cause)));
            }
            _ => {}
        }
        position = end;
    }
    last.ok_or("there is no JSON object")?.map_err(|(position, cause): (usize, String)| {
        format!("the last JSON document is malformed ({cause}) on line {}", text[..position].matches('\n').count() + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str, path: &str) -> Result<String, String> {
        read(text, path, "stdout").map(|printed| printed.text)
    }

    #[test]
    fn every_value_can_be_reached() {
        for (text, path, expected) in [
            (r#"{"p": {"99.0": {"v": 7}}}"#, "p.99.0.v", "7"),
            (r#"{"a.b": 1, "a": {"b": 2}}"#, "/a/b", "2"),
            (r#"{"a/b": {"": [3, 4]}}"#, "/a~1b//1", "4"),
            (r#"{"/gc/heap": 5}"#, "/gc/heap", "5"),
            ("log [1]\n[{\"s\": 1}, {\"s\": 2}]\n[3] done", "0.s", "1"),
            (r#"[{"s": 1}, {"s": 2}]"#, "s", "2"),
            ("start\n[1.5, 2.50]\n", "/1", "2.50"),
            ("42\n", "", "42"),
            (
                r#"{"n": 340282366920938463463374607431768211455, "x": NaN}"#,
                "n",
                "340282366920938463463374607431768211455",
            ),
            (r#"{"s": "a: NaN, {1"}"#, "s", "a: NaN, {1"),
            ("[ 50%] 3\" disk { \n{\"t\": 1 2}\n[INFO] {\"t\": 3} {done} [0, 1) {'k': 1}", "t", "3"),
        ] {
            assert_eq!(value(text, path).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn nothing_stands_in_for_a_malformed_document() {
        for text in [
            r#"{"t": 9, "rms": 3%, "warmup": {"t": 1}}"#,
            r#"{"t": 9, "warmup": {"t": 1}"#,
            r#"{t: 9, warmup: {"t": 1}}"#,
            r#"{"t": 9}, "warmup": {"t": 1}}"#,
            r#"[{"t": 1}, {"t": 9},]"#,
            "{\"t\": 1}\n{\"t",
            "{\"t\": 1}\n{'t': 9}",
        ] {
            assert!(value(text, "t").is_err_and(|error| error.contains("malformed")), "{text}");
        }
        assert!(value(r#"{"a.b": 1, "a": {"b": 2}}"#, "a.b").unwrap_err().contains("`/a/b` or `/a.b`"));
    }
}
