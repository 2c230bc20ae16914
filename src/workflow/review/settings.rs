//! Finds the settings whose values differ between two versions of an experiment, once all layers are applied.

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::points::ExperimentVersion;
use crate::config::document::to_inline_toml;

/// The settings of a tree, by their dotted keys.
pub type Settings<'j> = IndexMap<String, &'j Json>;

/// A setting with its old and new values as TOML. A value is `None` in a version that doesn't set it.
pub struct SettingChange {
    /// The dotted key, such as `measure.warmup`.
    pub key: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl SettingChange {
    /// Whether it changes what the experiment looks for, or what it claims about the results.
    pub fn affects_findings(&self) -> bool {
        ["objective.", "claims.", "reference."].iter().any(|table| self.key.starts_with(table))
    }
}

pub fn changes(old: Option<&ExperimentVersion>, new: Option<&ExperimentVersion>) -> Vec<SettingChange> {
    let tree = |version: &ExperimentVersion| version.loaded.experiment.document.snapshot().tree;
    diff(&old.map(tree).unwrap_or_default(), &new.map(tree).unwrap_or_default())
}

/// The settings that differ between two trees. They are in the new tree's order, and the removed ones come last.
pub fn diff(old: &Json, new: &Json) -> Vec<SettingChange> {
    let [old, new] = [old, new].map(flattened);
    let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)));
    let change = |key: &String| {
        let [old, new] = [&old, &new].map(|settings| settings.get(key).map(|value| to_inline_toml(value)));
        SettingChange { key: key.clone(), old, new }
    };
    keys.filter(|key| old.get(*key) != new.get(*key)).map(change).collect()
}

pub fn flattened(tree: &Json) -> Settings<'_> {
    let mut settings = IndexMap::new();
    tree.as_object().into_iter().flatten().for_each(|(key, value)| flatten(key, value, &mut settings));
    settings
}

/// Adds each setting under `key` to `settings`, by its dotted key.
fn flatten<'j>(key: &str, value: &'j Json, settings: &mut Settings<'j>) {
    // An axis or a baseline is one setting, even if it is written as a table.
    let is_one_setting = key.rsplit('.').nth(1) == Some("params") || key.ends_with("objective.baseline");
    match value {
        Json::Object(entries) if !is_one_setting => {
            entries.iter().for_each(|(name, value)| flatten(&format!("{key}.{name}"), value, settings))
        }
        Json::Array(items) if key == "override" => {
            items.iter().zip(1..).for_each(|(item, number)| flatten(&format!("override[{number}]"), item, settings))
        }
        _ => drop(settings.insert(key.into(), value)),
    }
}
