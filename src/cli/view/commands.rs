//! Lists the commands and files of a published experiment, so that a user can decide whether to trust it.

use indexmap::{IndexMap, IndexSet};

use super::{count, printable};
use crate::config::document::{Node, to_inline_toml};
use crate::config::experiment::{Case, SERVICES};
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
        let own = table.iter().chain(&varying).filter(|(key, _)| *key != SERVICES || !case.has_services());
        for (key, value) in own.filter(|(_, value)| holds_text(value)) {
            settings.entry(key.clone()).or_default().insert(describe_setting(value, commands.contains(&key.as_str())));
        }
        for (name, service) in services(case, &table) {
            for (key, value) in service.iter().filter(|(_, value)| holds_text(value)) {
                let text = describe_setting(value, commands.contains(&key.as_str()));
                settings.entry(format!("{SERVICES}.{name}.{key}")).or_default().insert(text);
            }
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

/// The name and settings of each of a point's services, from the `preview` of its backend's table.
pub(super) fn services<'p>(case: &Case, preview: &'p Bindings) -> Vec<(&'p String, &'p Bindings)> {
    let as_table = |value: &'p Value| if let Value::Table(table) = value { Some(&**table) } else { None };
    let services = preview.get(SERVICES).and_then(as_table).filter(|_| case.has_services());
    services.into_iter().flatten().filter_map(|(name, service)| Some((name, as_table(service)?))).collect()
}

/// A setting's value as text. A command that is a list is written as a shell would take it.
pub(super) fn describe_setting(value: &Value, is_command: bool) -> String {
    match value {
        Value::List(words) if is_command => {
            words.iter().map(|word| quote(&word.to_string())).collect::<Vec<_>>().join(" ")
        }
        Value::Text(text) => text.trim().into(),
        value => to_inline_toml(&serde_json::json!(value)),
    }
}

fn holds_text(value: &Value) -> bool {
    match value {
        Value::Text(_) => true,
        Value::List(items) => items.iter().any(holds_text),
        Value::Table(entries) => !entries.is_empty(),
        _ => false,
    }
}
