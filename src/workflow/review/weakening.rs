//! Finds the edits after which an experiment's results prove less: checks, claims, limits and references that are gone
//! or easier to meet, and changes to what counts as better.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde_json::Value as Json;

use super::objectives;
use super::points::{ExperimentVersion, PointDefinition};
use super::settings::{self, Settings};
use super::strictness::{Strictness, words};
use crate::config::document::{Fraction, to_inline_toml};
use crate::model::{Key, Reference, ReferenceFigure, Tolerance};
use crate::results::run::Claim;

/// The tables whose entries are conditions on the results.
const CONDITION_TABLES: [&str; 3] = ["checks.", "objective.subject_to.", "claims."];

/// One way in which a change makes the evidence weaker, or may do so.
pub struct Weakening {
    /// The dotted key of the setting, or else a word for what is affected.
    pub subject: String,
    pub reason: String,
    /// For a claim that published results refute, its evaluation on them.
    pub refuted: Option<Claim>,
}

impl Weakening {
    pub(super) fn new(subject: &str, reason: impl Into<String>) -> Self {
        Self { subject: subject.into(), reason: reason.into(), refuted: None }
    }
}

pub fn between(old: &ExperimentVersion, new: &ExperimentVersion) -> Vec<Weakening> {
    let [old_tree, new_tree] = [old, new].map(|version| version.loaded.experiment.document.snapshot().tree);
    let base = [&old_tree, &new_tree].map(settings::flattened);
    let mut found = with_overrides(&base, [&old_tree, &new_tree]);
    // A profile may be how the experiment is run on other hardware, or in CI.
    for (name, profile) in new_tree["profile"].as_object().into_iter().flatten() {
        let layers = [&old_tree["profile"][name], profile];
        if layers[0] != layers[1] {
            let weakenings = with_overrides(&layered(&base, layers.map(|layer| vec![layer])), layers);
            add_new(&mut found, weakenings, &format!("with the profile {name}"));
        }
    }
    let [old_reference, new_reference] = [old, new].map(|version| &version.loaded.experiment.layout.reference);
    found.extend(reference_figures(old_reference, new_reference));
    found.extend(sampling(old, new));
    let [old_layout, new_layout] = [old, new].map(|version| &version.loaded.experiment.layout);
    found.extend(objectives::of_metrics(old_layout, new_layout).map(|(key, reason)| Weakening::new(&key, reason)));
    found
}

/// Compares the old and the new settings, first as they are and then under each override of `trees` that has changed.
fn with_overrides<'j>(base: &[Settings<'j>; 2], trees: [&'j Json; 2]) -> Vec<Weakening> {
    let overrides = trees.map(|tree| Vec::from_iter(tree["override"].as_array().into_iter().flatten()));
    let conditions: IndexSet<&str> = overrides.iter().flatten().filter_map(|layer| layer["when"].as_str()).collect();
    let mut found = of_settings(base);
    for when in conditions {
        let layers =
            overrides.each_ref().map(|all| Vec::from_iter(all.iter().copied().filter(|it| it["when"] == when)));
        if layers[0] != layers[1] {
            add_new(&mut found, of_settings(&layered(base, layers)), &format!("where {when}"));
        }
    }
    found
}

/// The old and the new settings, each with its own layers applied.
fn layered<'j>(base: &[Settings<'j>; 2], layers: [Vec<&'j Json>; 2]) -> [Settings<'j>; 2] {
    let mut both = base.clone();
    for (merged, layers) in both.iter_mut().zip(layers) {
        for layer in layers.into_iter().map(settings::flattened) {
            // A layer that has either key replaces all objectives.
            if objectives::KEYS.iter().any(|key| layer.contains_key(*key)) {
                merged.retain(|key, _| !objectives::KEYS.contains(&key.as_str()));
            }
            merged.extend(layer);
        }
    }
    both
}

/// Adds the weakenings that only a layer has, with a `scope` that says when they apply.
fn add_new(found: &mut Vec<Weakening>, of_layer: Vec<Weakening>, scope: &str) {
    for Weakening { subject, reason, .. } in of_layer {
        if !found.iter().any(|known| known.subject == subject && known.reason == reason) {
            found.push(Weakening::new(&subject, format!("{reason}, {scope}")));
        }
    }
}

fn of_settings([old, new]: &[Settings<'_>; 2]) -> Vec<Weakening> {
    let of_key = |key: &String| {
        let reason = match CONDITION_TABLES.iter().find(|table| key.starts_with(**table)) {
            Some(table) => condition(key, table, old, new),
            None => Verification::of_key(key)?.weakening(key, old, new),
        };
        Some(Weakening::new(key, reason?))
    };
    let keys: IndexSet<&String> = old.keys().chain(new.keys()).collect();
    let of_objective = |(key, metric): (&str, &str)| {
        let reason = objectives::change((key, metric), old, new).or_else(|| changed_input(metric, false, old, new));
        Some(Weakening::new(key, reason?))
    };
    let objectives = objectives::all(old).into_iter().filter_map(of_objective);
    objectives.chain(keys.into_iter().filter_map(of_key)).chain(reference_tolerance(old, new)).collect()
}

/// Why the condition at `key` is weaker now, if it is. It may have moved to another name in its `table`.
fn condition(key: &str, table: &str, old: &Settings<'_>, new: &Settings<'_>) -> Option<String> {
    let (before, after) = (old.get(key)?.as_str()?, new.get(key).and_then(|value| value.as_str()));
    let others = new.iter().filter(|(key, _)| key.starts_with(table)).filter_map(|(_, value)| value.as_str());
    if after.into_iter().chain(others).any(|text| Strictness::of_edit(before, text) == Strictness::Kept) {
        // A claim uses parameters to name its points, and `findings` checks that those still exist.
        return changed_input(before, table != "claims.", old, new);
    }
    Some(match after {
        None => format!("removed; it was {before}"),
        Some(after) if Strictness::of_edit(before, after) == Strictness::Loosened => {
            format!("loosened from {before} to {after}")
        }
        Some(after) => format!("may be weaker: rewritten from {before} to {after}"),
    })
}

/// Names a changed definition that an expression or a template reads, directly or through formulas.
fn changed_input(text: &str, with_params: bool, old: &Settings<'_>, new: &Settings<'_>) -> Option<String> {
    let (mut names, mut done): (IndexSet<&str>, _) = (words(text).collect(), 0);
    while let Some(name) = names.get_index(done) {
        let [metric, derived, param] =
            [format!("metrics.{name}."), format!("derived.{name}"), format!("params.{name}")];
        // An axis gives other points when it changes, whereas a constant may serve as a tolerance.
        let is_constant = old.get(&param).is_some_and(|value| !value.is_array() && !value.is_object());
        let is_definition = |key: &&String| {
            key.strip_prefix(&metric).is_some_and(|rest| rest != "better")
                || (with_params && (**key == derived || (is_constant && **key == param)))
        };
        if let Some(key) = old.keys().chain(new.keys()).filter(is_definition).find(|key| old.get(*key) != new.get(*key))
        {
            return Some(format!("may be weaker: it depends on {key}, which has changed"));
        }
        names.extend([metric + "expr", derived].iter().filter_map(|key| old.get(key)?.as_str()).flat_map(words));
        done += 1;
    }
    None
}

/// A key with which a backend verifies a program's output. These names mean the same under any backend.
#[derive(Clone, Copy, PartialEq)]
enum Verification {
    /// An upper bound that has a default.
    Tolerance,
    UpperBound,
    LowerBound,
    /// Where the right answer comes from.
    Answer,
}

impl Verification {
    fn of_key(key: &str) -> Option<Self> {
        match key.split('.').collect::<Vec<_>>()[..] {
            ["backend", _, "rtol" | "atol"] | ["backend", _, "args", _, "rtol" | "atol"] => Some(Self::Tolerance),
            ["backend", _, "args", _, "max" | "conserve"] => Some(Self::UpperBound),
            ["backend", _, "args", _, "min"] | ["backend", _, "verify_passes"] => Some(Self::LowerBound),
            ["backend", _, "args", _, "expect"] | ["backend", _, "reference", "name"] => Some(Self::Answer),
            _ => None,
        }
    }

    fn weakening(self, key: &str, old: &Settings<'_>, new: &Settings<'_>) -> Option<String> {
        let is_tolerance = self == Self::Tolerance;
        // An array without a tolerance of its own has the backend's.
        let inherited = key.split_once(".args.").zip(key.rsplit_once('.')).filter(|_| is_tolerance);
        let inherited = inherited.map(|((table, _), (_, name))| format!("{table}.{name}")).unwrap_or_default();
        let [before, after] = [old, new].map(|settings| settings.get(key).or(settings.get(&inherited)).copied());
        let table = &key[..=key.rfind('.')?];
        let (before, after) = match (before, after) {
            _ if !old.keys().any(|key| key.starts_with(table)) => return None,
            (Some(before), Some(after)) if before == after => return changed_input(before.as_str()?, true, old, new),
            (Some(before), Some(after)) => (before, after),
            (Some(before), None) if is_tolerance => {
                return Some(format!("may be looser: the default replaces {}", to_inline_toml(before)));
            }
            (Some(before), None) => return Some(format!("removed; it was {}", to_inline_toml(before))),
            (None, after) => {
                let after = to_inline_toml(after.filter(|_| is_tolerance)?);
                return Some(format!("may be looser: {after} replaces the default"));
            }
        };
        let edit = format!("from {} to {}", to_inline_toml(before), to_inline_toml(after));
        match before.as_f64().zip(after.as_f64()) {
            Some((before, after)) => {
                let is_looser = if self == Self::LowerBound { after < before } else { after > before };
                is_looser.then(|| format!("loosened {edit}"))
            }
            None => Some(format!("may be weaker: changed {edit}")),
        }
    }
}

/// `reproduce` uses this tolerance too, so it counts even without reference figures.
fn reference_tolerance(old: &Settings<'_>, new: &Settings<'_>) -> Option<Weakening> {
    let tolerance = |settings: &Settings<'_>| {
        let share = |value: &&Json| serde_json::from_value::<Fraction>((*value).clone()).ok();
        let relative = settings.get("reference.rtol").and_then(share).map(|share| Tolerance::Relative(share.0));
        let absolute = settings.get("reference.atol").and_then(|value| value.as_f64()).map(Tolerance::Absolute);
        absolute.or(relative).unwrap_or_default()
    };
    let (old, new) = (tolerance(old), tolerance(new));
    let edit = match (old, new) {
        (Tolerance::Relative(old), Tolerance::Relative(new)) | (Tolerance::Absolute(old), Tolerance::Absolute(new)) => {
            (new > old).then_some("loosened")?
        }
        _ => "may be looser: changed",
    };
    let key = if matches!(new, Tolerance::Relative(_)) { "reference.rtol" } else { "reference.atol" };
    Some(Weakening::new(key, format!("{edit} from {old} to {new}")))
}

fn reference_figures(old: &Reference, new: &Reference) -> Option<Weakening> {
    let id = |figure: &ReferenceFigure| {
        let mut at = figure.at.clone();
        at.sort_keys();
        Key::of(&(at, &figure.metric))
    };
    let mut values: HashMap<Key, Vec<f64>> = HashMap::new();
    new.figures.iter().for_each(|figure| values.entry(id(figure)).or_default().push(figure.value));
    let removed = old.figures.iter().filter(|figure| !values.contains_key(&id(figure))).count();
    let is_changed = |figure: &&ReferenceFigure| values.get(&id(figure)).is_some_and(|it| !it.contains(&figure.value));
    let (changed, total) = (old.figures.iter().filter(is_changed).count(), old.figures.len());
    let reason = match (removed, changed) {
        (0, 0) => return None,
        _ if new.figures.is_empty() => "removed, so the results are no longer compared with it".into(),
        _ => format!("of its {total} figures, {removed} removed and {changed} changed"),
    };
    Some(Weakening::new("reference", reason))
}

/// Compares the points that both versions have. If there are none, as after a change to a constant, it compares the
/// first of each.
fn sampling(old: &ExperimentVersion, new: &ExperimentVersion) -> Option<Weakening> {
    let mut pairs: Vec<_> = new.points.iter().filter_map(|(id, after)| Some((old.points.get(id)?, after))).collect();
    if pairs.is_empty() {
        pairs.extend(old.points.values().zip(new.points.values()).next());
    }
    let reason = |(before, after): (&PointDefinition, &PointDefinition)| {
        let (old, new) = (before.case.measure.repeat, after.case.measure.repeat);
        if new.min < old.min {
            return Some(format!("the minimum number of samples falls from {} to {}", old.min, new.min));
        }
        let [before, after] = [old.precision, new.precision].map(Tolerance::Relative);
        (new.precision > old.precision && new.min < old.max)
            .then(|| format!("precision loosened from {before} to {after}"))
    };
    pairs.into_iter().find_map(reason).map(|reason| Weakening::new("measure.repeat", reason))
}
