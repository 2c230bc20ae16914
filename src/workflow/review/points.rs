//! Finds the points that a change to an experiment adds, removes or modifies.

use std::path::PathBuf;

use indexmap::IndexMap;

use crate::config::experiment::Case;
use crate::engine::{LoadedExperiment, RunPlan};
use crate::host::disk;
use crate::model::{Bindings, Key, Result};

/// The largest grid of a search whose points are all compared. Each has its settings rendered and its sources hashed on
/// both sides, which for a larger grid of kernels takes minutes.
const MAX_LISTED_POINTS: usize = 20_000;

#[derive(Debug, Clone, PartialEq)]
pub enum PointChangeKind {
    Added,
    Removed,
    /// Holds the aspects that changed, which are some of `command`, `source` and `measuring`.
    Changed(Vec<&'static str>),
}

pub struct PointChange {
    pub params: Bindings,
    pub change: PointChangeKind,
}

/// The experiment as it is in the working tree, or as it was at the revision.
pub struct ExperimentVersion {
    pub loaded: LoadedExperiment,
    /// The points, by the hash of their parameters.
    pub points: IndexMap<Key, PointDefinition>,
    pub problems: usize,
    /// The files of rows and of reference figures. They are read with the experiment, and are no point's source.
    pub grid_files: Vec<PathBuf>,
    /// Whether `points` is the whole grid. Otherwise it holds one example for each problem.
    pub is_listed: bool,
    /// Whether a `--where` may have left points out.
    pub is_narrowed: bool,
}

/// A point, with hashes of the aspects in which it can change.
pub struct PointDefinition {
    pub case: Case,
    /// Covers the backend's name, and its settings for this point.
    command: Key,
    /// Covers all that the backend's fingerprint does, including the content of the sources.
    fingerprint: Key,
    /// Covers the metrics, the checks, the `[measure]` settings and the number of nodes.
    measuring: Key,
}

impl ExperimentVersion {
    pub fn new(mut loaded: LoadedExperiment, condition: Option<&str>) -> Result<Self> {
        let (experiment, grid) = (loaded.experiment.clone(), loaded.grid_where(condition)?);
        let is_listed =
            !experiment.layout.is_search || (grid.is_cheap_to_count() && grid.list_up_to(MAX_LISTED_POINTS)?.is_some());
        let plan = if is_listed { RunPlan::whole(&experiment, &grid) } else { RunPlan::new(&experiment, &grid) }?;
        let grid_files = loaded.files.paths().map(|path| disk::normalize(path)).collect();
        let tree = experiment.document.to_json();
        let metrics = Key::of(&(&tree["metrics"], &tree["checks"], &experiment.layout.primary_metric));
        let (problems, mut points) = (plan.problems.len(), IndexMap::new());
        for point in plan.problems.into_iter().flat_map(|problem| problem.points).chain(plan.examples) {
            let case = Case::new(&experiment, point)?;
            let mut preview = serde_json::json!(case.preview_settings()?);
            preview.sort_all_objects();
            let command = Key::of(&(&experiment.document.backend, preview));
            let measuring = Key::of(&(metrics, format!("{:?}", case.measure), case.nodes));
            let fingerprint = loaded.fingerprint(&case)?.content;
            points.insert(case.id(), PointDefinition { case, command, fingerprint, measuring });
        }
        Ok(Self { loaded, points, problems, grid_files, is_listed, is_narrowed: condition.is_some() })
    }
}

/// Returns the points that differ between two versions, and the number of those that don't.
///
/// If a grid is too large to list, no point is reported as added or removed, since only examples are compared.
pub fn changes(
    old: Option<&ExperimentVersion>,
    new: Option<&ExperimentVersion>,
    sources_differ: bool,
) -> (Vec<PointChange>, usize) {
    let are_listed = [old, new].into_iter().flatten().all(|version| version.is_listed);
    let (mut changes, mut unchanged, no_points) = (Vec::new(), 0, IndexMap::new());
    let [old, new] = [old, new].map(|version| version.map_or(&no_points, |version| &version.points));
    let mut report = |PointDefinition { case, .. }: &PointDefinition, change| {
        let params = case.bindings().into_iter().take(case.experiment.layout.params.len()).collect();
        changes.extend(
            (are_listed || matches!(change, PointChangeKind::Changed(_))).then_some(PointChange { params, change }),
        );
    };
    for (id, after) in new {
        let Some(before) = old.get(id) else {
            report(after, PointChangeKind::Added);
            continue;
        };
        let (command, measuring) = (after.command != before.command, after.measuring != before.measuring);
        // The fingerprint covers the command and the metrics too. So a new fingerprint is attributed to the source only
        // if a source file differs, or if nothing else explains it.
        let source = after.fingerprint != before.fingerprint && (sources_differ || !(command || measuring));
        let aspects = [(command, "command"), (source, "source"), (measuring, "measuring")];
        match aspects.into_iter().filter(|(differs, _)| *differs).map(|(_, name)| name).collect::<Vec<_>>() {
            aspects if aspects.is_empty() => unchanged += 1,
            aspects => report(after, PointChangeKind::Changed(aspects)),
        }
    }
    old.iter()
        .filter(|(id, _)| !new.contains_key(*id))
        .for_each(|(_, before)| report(before, PointChangeKind::Removed));
    (changes, unchanged)
}
