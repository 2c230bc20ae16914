//! Writes tuned settings as shell variables or as a C header, under names that no two values share.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::c_lookup::c_lookup;
use super::labels::Labels;
use crate::config::experiment::Experiment;
use crate::host::quote;
use crate::model::{Bindings, Key, Value, c_text, describe_bindings};
use crate::workflow::store::{Borrowing, LookupTable, StoredSetting};

/// The name that says which problem a borrowed setting was tuned for, as the column of that name does in a table.
const BORROWED_FROM: &str = "borrowed_from";
/// Variables that a shell relies on, or won't let a script set.
const SHELL_VARIABLES: [&str; 11] =
    ["PATH", "HOME", "IFS", "PWD", "UID", "EUID", "PPID", "RANDOM", "SECONDS", "LINENO", "GROUPS"];

/// The text of a script or a header, and what its user should be told about it.
pub struct Definitions {
    pub text: String,
    pub notes: Vec<String>,
}

/// Makes generated names distinct, and returns a note on each problem that this renames.
///
/// Each name comes with the index of its problem. Names that are equal all get a hash of their problem as a suffix.
/// None of them keeps the plain name, which a program may have meant for another, and unlike a number, the hash stays
/// the same when the problems are reordered.
pub fn make_distinct(names: &mut [(String, usize)], problems: &[Bindings]) -> Vec<String> {
    let mut uses: HashMap<String, usize> = HashMap::new();
    names.iter().for_each(|(name, _)| *uses.entry(name.clone()).or_default() += 1);
    let mut renamed: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (name, problem) in names.iter_mut().filter(|(name, _)| uses[name] > 1) {
        let hash = Key::of(&problems[*problem].iter().collect::<BTreeMap<_, _>>());
        *name = format!("{name}_{:.8}", hash.to_string());
        renamed.entry(*problem).or_default().push(name.clone());
    }
    let params: Vec<String> = problems.iter().take(1).flat_map(Bindings::keys).cloned().collect();
    let labels = Labels::of_rows(&params, problems.iter());
    let note = |(problem, names): (usize, Vec<String>)| {
        let problem = labels.describe(&problems[problem]);
        format!("{problem} would share names with another problem, so it has {}", names.join(", "))
    };
    renamed.into_iter().map(note).collect()
}

/// A note on each setting that was tuned for another problem than the one that was asked for.
pub fn borrowing_notes(experiment: &Experiment, settings: &[StoredSetting]) -> Vec<String> {
    let note = |StoredSetting { point, entry, .. }: &StoredSetting| {
        let [asked, tuned] = [&experiment.problem_of(point), &entry.problem].map(describe_bindings);
        format!("{asked} was not tuned, and its setting is borrowed from {tuned}")
    };
    settings.iter().filter(|setting| !setting.is_exact).map(note).collect()
}

/// The definitions of each setting's `values`. If there are several problems, a name starts with its problem's values.
/// The problems of `objective.across` count as one.
fn define(
    experiment: &Experiment,
    settings: &[StoredSetting],
    values: impl Fn(&[&StoredSetting]) -> Bindings,
    line: impl Fn(&str, &Value) -> String,
) -> Definitions {
    let mut groups: IndexMap<Key, (Bindings, Vec<&StoredSetting>)> = IndexMap::new();
    for setting in settings {
        let group = experiment.layout.group_of(&experiment.problem_of(&setting.point));
        groups.entry(Key::of(&group)).or_insert_with(|| (group, Vec::new())).1.push(setting);
    }
    let (problems, groups): (Vec<Bindings>, Vec<_>) = groups.into_values().unzip();
    let (mut names, mut all_values) = (Vec::new(), Vec::new());
    for (index, (group, problem)) in groups.iter().zip(&problems).enumerate() {
        let prefix: String =
            problem.iter().filter(|_| groups.len() > 1).map(|(name, value)| format!("{name}_{value}_")).collect();
        let prefix = prefix.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        for (name, value) in values(group) {
            names.push((format!("{prefix}{name}"), index));
            all_values.push(value);
        }
    }
    let notes = [borrowing_notes(experiment, settings), make_distinct(&mut names, &problems)].concat();
    Definitions { text: names.iter().zip(&all_values).map(|((name, _), value)| line(name, value)).collect(), notes }
}

/// Writes only assignments, because a comment would break `eval $(…)` and `export $(…)`.
pub fn shell_variables(experiment: &Experiment, settings: &[StoredSetting]) -> Definitions {
    let values = |group: &[&StoredSetting]| {
        let mut values = StoredSetting::common_values(experiment, group);
        if let Some(setting) = group.iter().find(|setting| !setting.is_exact) {
            values.entry(BORROWED_FROM.into()).or_insert_with(|| describe_bindings(&setting.entry.problem).into());
        }
        values
    };
    let mut definitions =
        define(experiment, settings, values, |name, value| format!("{name}={}\n", quote(&value.to_string())));
    // With several problems, each name has a prefix.
    for name in experiment.grid.names().iter().filter(|name| SHELL_VARIABLES.contains(&name.as_str())) {
        let note = format!("the shell has its own `{name}`, which these assignments overwrite or can't change");
        let is_assigned = definitions.text.lines().any(|line| line.starts_with(&format!("{name}=")));
        definitions.notes.extend(is_assigned.then_some(note));
    }
    definitions
}

/// Defines only tuned and derived values, because a macro named after a constant such as `n` would break programs.
/// `lookup` adds a table and a function that searches it, whose names start with the given text.
pub fn c_header(
    experiment: &Experiment,
    settings: &[StoredSetting],
    lookup: Option<(&LookupTable, &str)>,
) -> Definitions {
    let is_wanted = |name: &String| experiment.is_tuned(name) || experiment.layout.derived.contains(name);
    let values = |group: &[&StoredSetting]| {
        StoredSetting::common_values(experiment, group).into_iter().filter(|(name, _)| is_wanted(name)).collect()
    };
    let Definitions { mut text, mut notes } =
        define(experiment, settings, values, |name, value| format!("#define {name} {}\n", c_text::literal(value)));
    let comments: String = notes.iter().map(|note| format!("/* {}. */\n", c_text::comment_text(note))).collect();
    if let Some((table, prefix)) = lookup {
        text += &c_lookup(experiment, table, prefix);
        if let Borrowing::Unknown(reason) = &table.borrowing {
            notes.push(format!(
                "`{prefix}_lookup` finds only the problems in its table, because {reason}; ask `runner best --for` about others"
            ));
        }
    }
    Definitions { text: format!("/* Tuned settings, written by `runner best`. */\n{comments}{text}"), notes }
}
