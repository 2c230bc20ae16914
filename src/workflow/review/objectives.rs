//! Finds the edits that change what counts as better, after which a slower program can win or pass a comparison.

use serde_json::Value as Json;

use super::settings::Settings;
use crate::model::{Better, Metric, RunLayout};

pub const KEYS: [&str; 2] = ["objective.minimize", "objective.maximize"];

/// Each objective, as one of [`KEYS`] and a metric.
pub fn all<'j>(settings: &Settings<'j>) -> Vec<(&'static str, &'j str)> {
    let mut found = Vec::new();
    for (key, value) in KEYS.into_iter().filter_map(|key| Some((key, *settings.get(key)?))) {
        let metrics = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        found.extend(metrics.iter().filter_map(Json::as_str).map(|metric| (key, metric)));
    }
    found
}

/// What has become of one of the old objectives, unless it is still there.
pub fn change((key, metric): (&str, &str), old: &Settings<'_>, new: &Settings<'_>) -> Option<String> {
    let (before, after) = (all(old), all(new));
    let describe = |(key, metric): (&str, &str)| format!("{} {metric}", key.trim_start_matches("objective."));
    let was = describe((key, metric));
    if let Some(kept) = after.iter().find(|objective| objective.1 == metric) {
        return (kept.0 != key).then(|| format!("reversed from {was} to {}", describe(*kept)));
    }
    let added = after.iter().filter(|objective| before.iter().all(|known| known.1 != objective.1));
    let added: Vec<String> = added.copied().map(describe).collect();
    Some(match added.is_empty() {
        true => format!("removed; it was {metric}"),
        false => format!("changed from {was} to {}", added.join(" and ")),
    })
}

/// The other keys, each with its edit, that decide which metric a comparison judges and in which direction.
pub fn of_metrics<'l>(old: &'l RunLayout, new: &'l RunLayout) -> impl Iterator<Item = (String, String)> {
    let is_objective = |layout: &RunLayout, name: &str| layout.objectives().any(|objective| objective.metric == name);
    let (before, after) = (&old.primary_metric, &new.primary_metric);
    // The loss of an objective is listed already.
    let is_listed = is_objective(old, before) && !is_objective(new, before);
    let replaced = (before != after && !is_listed)
        .then(|| ("measure.metric".into(), format!("comparisons judge {after} in place of {before}")));
    let direction = |layout: &RunLayout, name: &str| {
        let stated = layout.objectives().find(|objective| objective.metric == name).map(|objective| objective.better);
        let implied = (layout.primary_metric == name).then_some(Better::Lower);
        stated.or(layout.metric(name)?.better).or(implied)
    };
    let word = |better: Better| if better == Better::Lower { "lower" } else { "higher" };
    let reversed = move |Metric { name, .. }: &Metric| {
        let (before, after) = (direction(old, name)?, direction(new, name)?);
        (before != after && !is_objective(old, name))
            .then(|| (format!("metrics.{name}.better"), format!("reversed from {} to {}", word(before), word(after))))
    };
    replaced.into_iter().chain(old.metrics.iter().filter_map(reversed))
}
