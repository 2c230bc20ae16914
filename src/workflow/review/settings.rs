//! The keys that a change sets to something else, once all layers are applied.

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::points::Side;
use crate::config::document::inline;

pub struct Setting {
    /// Dotted.
    pub key: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Setting {
    /// Whether it bears on what the results are said to show.
    pub fn is_finding(&self) -> bool {
        ["objective.", "claims.", "reference."].iter().any(|table| self.key.starts_with(table))
    }
}

pub fn changes(old: Option<&Side>, new: Option<&Side>) -> Vec<Setting> {
    let tree =
        |side: Option<&Side>| side.map(|side| side.subject.experiment.document.freeze().tree).unwrap_or_default();
    between(&tree(old), &tree(new))
}

pub fn between(old: &Json, new: &Json) -> Vec<Setting> {
    let [old, new] = [old, new].map(|tree| {
        let mut settings = IndexMap::new();
        tree.as_object().into_iter().flatten().for_each(|(key, value)| flatten(key, value, &mut settings));
        settings
    });
    let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)));
    keys.filter(|key| old.get(*key) != new.get(*key))
        .map(|key| Setting {
            key: key.clone(),
            old: old.get(key).map(|value| inline(value)),
            new: new.get(key).map(|value| inline(value)),
        })
        .collect()
}

fn flatten<'j>(key: &str, value: &'j Json, settings: &mut IndexMap<String, &'j Json>) {
    // An axis is one setting, however it is written.
    let is_whole = key.rsplit('.').nth(1) == Some("params") || key.ends_with("objective.baseline");
    match value {
        Json::Object(entries) if !is_whole => {
            entries.iter().for_each(|(name, value)| flatten(&format!("{key}.{name}"), value, settings))
        }
        Json::Array(items) if key == "override" => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| flatten(&format!("override[{}]", index + 1), item, settings));
        }
        _ => drop(settings.insert(key.into(), value)),
    }
}
