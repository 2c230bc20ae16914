//! The points that a change adds, removes or alters.

use std::path::PathBuf;

use indexmap::IndexMap;

use crate::config::experiment::Case;
use crate::engine::{LoadedExperiment, Plan};
use crate::host::disk;
use crate::model::{Bindings, Key, Result};

/// A search's grid is listed up to this size.
const MOST_LISTED: usize = 200_000;

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Added,
    Removed,
    /// In its `command`, its `source` or its `measuring`.
    Altered(Vec<&'static str>),
}

pub struct PointChange {
    pub params: Bindings,
    pub change: Change,
}

/// The experiment at one revision.
pub struct Side {
    pub subject: LoadedExperiment,
    pub points: IndexMap<Key, Definition>,
    pub problems: usize,
    /// Rows and reference figures.
    pub grid_files: Vec<PathBuf>,
    pub is_listed: bool,
}

pub struct Definition {
    pub case: Case,
    command: Key,
    /// All that the backend's recipe covers.
    content: Key,
    measuring: Key,
}

impl Side {
    pub fn new(mut subject: LoadedExperiment, condition: Option<&str>) -> Result<Self> {
        let (experiment, grid) = (subject.experiment.clone(), subject.grid_where(condition)?);
        let is_listed =
            !experiment.layout.is_search || (grid.is_cheap_to_count() && grid.list_up_to(MOST_LISTED)?.is_some());
        let plan = if is_listed { Plan::whole(&experiment, &grid) } else { Plan::new(&experiment, &grid) }?;
        let grid_files = subject.files.paths().map(|path| disk::tidy(path)).collect();
        let tree = experiment.document.to_json();
        let judging = Key::of(&(&tree["metrics"], &tree["checks"], &experiment.layout.watched));
        let (problems, mut points) = (plan.problems.len(), IndexMap::new());
        for point in plan.problems.into_iter().flat_map(|problem| problem.points).chain(plan.examples) {
            let case = Case::new(&experiment, point)?;
            let mut outline = serde_json::json!(case.outline()?);
            outline.sort_all_objects();
            let command = Key::of(&(&experiment.document.backend, outline));
            let measuring = Key::of(&(judging, format!("{:?}", case.measure), case.nodes));
            points.insert(case.id(), Definition { content: subject.recipe(&case)?.content, command, measuring, case });
        }
        Ok(Self { subject, points, problems, grid_files, is_listed })
    }
}

/// With how many points are as they were. A search that can't be listed has none added or removed.
pub fn changes(old: Option<&Side>, new: Option<&Side>, sources_differ: bool) -> (Vec<PointChange>, usize) {
    let are_listed = [old, new].into_iter().flatten().all(|side| side.is_listed);
    let (mut changes, mut unchanged) = (Vec::new(), 0);
    let mut note = |definition: &Definition, change| {
        let params =
            definition.case.bindings().into_iter().take(definition.case.experiment.layout.params.len()).collect();
        changes.extend((are_listed || matches!(change, Change::Altered(_))).then_some(PointChange { params, change }));
    };
    for (id, now) in new.iter().flat_map(|side| &side.points) {
        let Some(then) = old.and_then(|side| side.points.get(id)) else {
            note(now, Change::Added);
            continue;
        };
        let (command, measuring) = (now.command != then.command, now.measuring != then.measuring);
        // A recipe covers the command and the metrics too.
        let source = now.content != then.content && (sources_differ || !(command || measuring));
        let aspects = [(command, "command"), (source, "source"), (measuring, "measuring")];
        match aspects.into_iter().filter(|(differs, _)| *differs).map(|(_, name)| name).collect::<Vec<_>>() {
            aspects if aspects.is_empty() => unchanged += 1,
            aspects => note(now, Change::Altered(aspects)),
        }
    }
    let gone = old
        .iter()
        .flat_map(|side| &side.points)
        .filter(|(id, _)| new.is_none_or(|side| !side.points.contains_key(*id)));
    gone.for_each(|(_, then)| note(then, Change::Removed));
    (changes, unchanged)
}
