//! Lists the commands and files of a published experiment, so that a user can decide whether to trust it.

use indexmap::{IndexMap, IndexSet};

use super::{count, printable};
use crate::config::document::{Node, to_inline_toml};
use crate::config::experiment::Case;
use crate::host::quote;
use crate::model::{Bindings, Result, Value};
use crate::workflow::published::{FileStorage, Manifest};

/// Lists every distinct setting that holds text, commands first, in at most `max_lines` lines.
pub fn commands(cases: &[Case], manifest: &Manifest, max_lines: usize) -> Result<String> {
    let commands = cases.first().map_or(&[][..], |case| case.experiment.info.commands);
    let mut settings: IndexMap<String, IndexSet<String>> =
        commands.iter().map(|key| ((*key).into(), IndexSet::new())).collect();
    for case in cases {
        let Value::Table(table) = case.preview_settings()? else { continue };
        // A setting that differs between samples or ranks is also shown as its template, which one value would hide.
        let written = case.backend_table();
        let is_counter = |path: &String| case.experiment.info.is_counter(path);
        let varies = |node: &Node| node.templates().iter().any(|(template, _)| template.paths().iter().any(is_counter));
        let varying: Bindings = written
            .entries()
            .filter(|(_, entry)| varies(&entry.node))
            .map(|(key, entry)| (key.into(), entry.node.to_value()))
            .collect();
        for (key, value) in table.iter().chain(&varying).filter(|(_, value)| holds_text(value)) {
            settings.entry(key.clone()).or_default().insert(match value {
                Value::List(words) if commands.contains(&key.as_str()) => {
                    words.iter().map(|word| quote(&word.to_string())).collect::<Vec<_>>().join(" ")
                }
                Value::Text(text) => text.trim().into(),
                value => to_inline_toml(&serde_json::json!(value)),
            });
        }
    }
    let lines = settings.iter().flat_map(|(key, values)| {
        values.iter().flat_map(move |value| value.lines().map(move |line| format!("  {key}: {line}")))
    });
    let files = manifest
        .files
        .iter()
        .filter(|entry| entry.kept != FileStorage::Outside)
        .map(|entry| format!("  file: {}", entry.path));
    let mut lines: Vec<String> = lines.chain(files).map(|line| printable(&line)).collect();
    if lines.len() > max_lines {
        let rest = lines.split_off(max_lines).len();
        lines.push(format!("  … and {} more, which are shown without `--yes`", count(rest as u64, "line")));
    }
    let backend = cases.first().map(|case| case.experiment.document.backend.as_str()).unwrap_or_default();
    Ok(format!(
        "The checksums hold. To measure {} with [backend.{backend}]:\n{}",
        count(cases.len() as u64, "point"),
        lines.join("\n")
    ))
}

fn holds_text(value: &Value) -> bool {
    match value {
        Value::Text(_) => true,
        Value::List(items) => items.iter().any(holds_text),
        Value::Table(entries) => !entries.is_empty(),
        _ => false,
    }
}
