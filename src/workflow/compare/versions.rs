//! Measures two versions of an experiment in the same rounds, matching their points by their parameters.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::isolation::IsolationCheck;
use super::units::infer_direction;
use crate::config::experiment::Experiment;
use crate::config::grid::Grid;
use crate::engine::{
    ComparisonOptions, LoadedExperiment, Observer, Pair, PairResult, PairedComparison, RunOptions, RunPlan, SideCheck,
    SideChecks,
};
use crate::model::{Bindings, Error, Metric, Point, Result, Value};

/// One side of [`compare_versions`]: the working tree, or a checkout with its check.
pub struct Version<'a> {
    pub loaded: &'a mut LoadedExperiment,
    pub points: &'a [Point],
    pub isolation: Option<&'a mut IsolationCheck>,
}

/// The points that meet `condition`, as far as they are known without running anything.
pub fn planned_points(loaded: &LoadedExperiment, condition: Option<&str>) -> Result<Vec<Point>> {
    let (experiment, grid) = (&loaded.experiment, loaded.grid_where(condition)?);
    if experiment.layout.is_search && grid.list_up_to(experiment.search.budget())?.is_none() {
        return Err(Error::input("a comparison measures every point, and this grid has more than the search's budget")
            .help("choose the points with `--where`"));
    }
    Ok(RunPlan::whole(experiment, &grid)?.problems.into_iter().flat_map(|problem| problem.points).collect())
}

/// As [`planned_points`], for a revision. The condition may select only points that it doesn't have yet.
pub(super) fn points_if_any(loaded: &LoadedExperiment, condition: Option<&str>) -> Result<Vec<Point>> {
    let has_none = condition.is_some() && loaded.grid_where(condition)?.first()?.is_none();
    if has_none { Ok(Vec::new()) } else { planned_points(loaded, condition) }
}

/// The points that meet `condition`. Finding those of a suite builds and launches it.
pub fn list_points(
    loaded: &mut LoadedExperiment,
    condition: Option<&str>,
    observer: &dyn Observer,
) -> Result<Vec<Point>> {
    // A grid that is too large is refused before anything is launched.
    planned_points(loaded, condition)?;
    loaded.find_benchmarks(&loaded.grid_where(condition)?, observer)?;
    planned_points(loaded, condition)
}

/// Returns the parameters and the result of each point: first the new side's, and then those that only the old has.
pub fn compare_versions(
    old: Version<'_>,
    new: Version<'_>,
    options: ComparisonOptions,
    run_options: &RunOptions,
    folder: impl FnOnce() -> Result<PathBuf>,
    observer: &dyn Observer,
) -> Result<Vec<(Bindings, PairResult)>> {
    let (before, after) = (old.loaded.experiment.clone(), new.loaded.experiment.clone());
    // A suite that can't be launched has no counters yet.
    let knows_metrics = !old.points.iter().chain(new.points).flatten().any(Grid::is_not_yet_found);
    check_metric(if knows_metrics { &before } else { &after }, &after)?;
    let changes = old.isolation.as_ref().filter(|_| new.isolation.is_none()).and_then(|it| it.working_changes());
    let shared: Vec<&String> = after.layout.params.iter().filter(|name| before.layout.params.contains(name)).collect();
    let (old_groups, new_groups) = (group(&before, old.points, &shared), group(&after, new.points, &shared));
    let (mut partners, mut is_matched) = (vec![None; new.points.len()], vec![false; old.points.len()]);
    // Points that differ only in a parameter which the other side lacks have no one partner.
    for (key, news) in &new_groups {
        if let (Some([old_index]), [new_index]) = (old_groups.get(key).map(Vec::as_slice), &news[..]) {
            (partners[*new_index], is_matched[*old_index]) = (Some(old.points[*old_index].clone()), true);
        }
    }
    let pairs = partners.into_iter().zip(new.points).map(|(old, new)| Pair { old, new: new.clone() }).collect();
    let unmatched = old.points.iter().zip(is_matched).filter(|(_, is_matched)| !is_matched);
    let only_old: Vec<Point> = unmatched.map(|(point, _)| point.clone()).collect();
    let rows: Vec<Bindings> = (new.points.iter().map(|point| parameters(&after, point)))
        .chain(only_old.iter().map(|point| parameters(&before, point)))
        .collect();
    let checks = SideChecks {
        changes,
        old: old.isolation.map(|check| check as &mut dyn SideCheck),
        new: new.isolation.map(|check| check as &mut dyn SideCheck),
    };
    let comparison = PairedComparison { loaded: new.loaded, old: Some(old.loaded), pairs, options };
    Ok(rows.into_iter().zip(comparison.run_checked(only_old, checks, run_options, folder, observer)?).collect())
}

fn parameters(experiment: &Experiment, point: &[Value]) -> Bindings {
    experiment.layout.params.iter().cloned().zip(point.iter().cloned()).collect()
}

/// The indices of the points, by their values of `names`.
fn group(experiment: &Experiment, points: &[Point], names: &[&String]) -> IndexMap<Vec<String>, Vec<usize>> {
    let mut groups: IndexMap<_, Vec<usize>> = IndexMap::new();
    for (index, point) in points.iter().enumerate() {
        let values = parameters(experiment, point);
        groups.entry(names.iter().map(|name| values[*name].match_key()).collect()).or_default().push(index);
    }
    groups
}

/// Refuses a primary metric whose figures can't be compared between the two experiments.
fn check_metric(old: &Experiment, new: &Experiment) -> Result<()> {
    let name = &new.layout.primary_metric;
    // Each side would be divided by one reading of its own baseline, so that reading's noise would bias all rounds.
    if new.formulas.depends_on_baseline(name, &new.layout) {
        return Err(Error::input(format!(
            "`{name}` is relative to a baseline, so two revisions can't be compared by it"
        ))
        .help("compare what it is computed from, as with `--set measure.metric=time`"));
    }
    let [before, after] = [old, new].map(|experiment| experiment.layout.metric(&experiment.layout.primary_metric));
    let direction = |metric: &Metric| infer_direction(metric, metric, false, &mut Vec::new()).ok();
    let turns = |before, after| direction(before).zip(direction(after)).is_some_and(|(before, after)| before != after);
    let difference = match before.zip(after) {
        _ if old.layout.primary_metric != *name => "has another primary metric",
        Some((before, after)) if before.unit != after.unit => "gives it another unit",
        Some((before, after)) if turns(before, after) => "takes the other direction to be better",
        Some((before, after)) if before.expr != after.expr => "computes it differently",
        _ => return Ok(()),
    };
    Err(Error::input(format!("the sides can't be compared by `{name}`, because the old experiment file {difference}"))
        .help("choose a metric that is the same in both with `--set measure.metric=NAME`, or pass `--same-experiment`"))
}
