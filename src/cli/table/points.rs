//! Tables with a row for each point.

use indexmap::IndexSet;
use rayon::prelude::*;

use super::aggregate::{DETAILS, statistics};
use super::column::{Column, Role};
use super::export::internal_error;
use super::frame::DataTable;
use crate::model::{Metric, Phase, Point, Result, RunLayout, describe_bindings};
use crate::results::run::{Estimate, PointResult, Ranking, Run, SharedSetting};

/// The names of runner's own columns.
const RESERVED: [&str; 18] = [
    "status",
    "reason",
    "stopped",
    "samples",
    "speedup",
    "speedup_low",
    "speedup_high",
    "ties",
    "phase",
    "round",
    "old",
    "new",
    "ratio",
    "ratio_low",
    "ratio_high",
    "p_value",
    "p_adjusted",
    "verdict",
];

/// The name of a parameter's column. It gets the prefix `param_` if one of runner's own columns has that name.
pub fn param_column_name(name: &str, metrics: &[Metric]) -> String {
    let is_statistic = name.rsplit_once('_').is_some_and(|(metric, suffix)| {
        (DETAILS.contains(&suffix) || ["low", "high"].contains(&suffix))
            && metrics.iter().any(|known| known.name == metric)
    });
    if RESERVED.contains(&name) || is_statistic { format!("param_{name}") } else { name.into() }
}

/// A column for each of the first `width` parameters and derived values.
pub(super) fn setting_columns<'p>(
    layout: &RunLayout,
    width: usize,
    points: impl Iterator<Item = &'p Point> + Clone,
) -> Vec<Column> {
    let column = |(slot, name): (usize, &String)| {
        Column::values(param_column_name(name, &layout.metrics), points.clone().map(|point| Some(point[slot].clone())))
            .role(Role::Setting)
    };
    layout.params.iter().chain(&layout.derived).take(width).enumerate().map(column).collect()
}

/// The column that says which side of a paired comparison a point is on. Other runs have none.
pub(super) fn side_column<'r>(results: impl Iterator<Item = &'r PointResult>) -> Option<Column> {
    let sides: Vec<_> = results.map(|result| Some(result.side?.name())).collect();
    sides.iter().any(Option::is_some).then(|| Column::values("side", sides))
}

/// The settings of points that haven't been measured.
pub fn grid(layout: &RunLayout, points: &[Point]) -> DataTable {
    DataTable::new(points.len(), setting_columns(layout, usize::MAX, points.iter()))
}

/// A row for each point, from the samples of the exploration.
pub fn points(run: &Run) -> Result<DataTable> {
    all_points(run, true)
}

/// Like [`points`], with only the statistics that summaries show.
pub fn points_summary(run: &Run) -> Result<DataTable> {
    all_points(run, false)
}

/// A row for each winner, or each setting of a front, from the samples of the final stage.
pub fn best(run: &Run) -> Result<DataTable> {
    winners(run, true)
}

/// Like [`best`], with only the statistics that summaries show.
pub fn best_summary(run: &Run) -> Result<DataTable> {
    winners(run, false)
}

fn all_points(run: &Run, is_full: bool) -> Result<DataTable> {
    let points: Vec<usize> = (0..run.points().len()).collect();
    Ok(DataTable::new(points.len(), point_columns(run, &points, Phase::Explore, is_full)?))
}

fn winners(run: &Run, is_full: bool) -> Result<DataTable> {
    let ranking = Ranking::of(run);
    let shared = ranking.shared_settings();
    let points: Vec<usize> = match &shared[..] {
        [] => run.problems().iter().flat_map(|problem| ranking.front(problem)).copied().collect(),
        _ => shared.iter().flat_map(|setting| &setting.points).copied().collect(),
    };
    let mut columns = point_columns(run, &points, Phase::Final, is_full)?;
    if !run.layout().has_front() {
        let ties = |point: &usize| Some(run.problems()[run.points()[*point].problem].winner.as_ref()?.ties.len());
        columns.push(Column::values("ties", points.iter().map(ties)));
    }
    // With one objective, a summary has these figures in its headline.
    if !run.layout().across.is_empty() && (is_full || run.layout().has_front()) {
        shared_columns(run, &shared).into_iter().for_each(|column| add_own_column(&mut columns, column));
    }
    // A tuned setting is the answer, so it is shown even if every problem has the same value.
    run.varying().into_iter().for_each(|slot| columns[slot].role = Role::Plain);
    Ok(DataTable::new(points.len(), columns))
}

fn point_columns(run: &Run, points: &[usize], phase: Phase, is_full: bool) -> Result<Vec<Column>> {
    let results = || points.iter().map(|point| &run.points()[*point]);
    let mut columns = setting_columns(run.layout(), usize::MAX, results().map(|result| &result.point));
    columns.extend(side_column(results()));
    let labels: IndexSet<&String> = results().flat_map(|result| &result.labels).map(|(name, _)| name).collect();
    for label in labels.into_iter().filter(|label| run.names().all(|name| name != *label) && run.metric(label).is_err())
    {
        let texts =
            results().map(|result| result.labels.iter().find(|(name, _)| name == label).map(|(_, text)| text.as_str()));
        columns.push(Column::values(param_column_name(label, run.metrics()), texts));
    }
    let is_final = phase == Phase::Final;
    let count = |result: &PointResult| if is_final { result.finals.len() } else { result.explore.len() };
    columns.extend([
        Column::values("status", results().map(|result| Some(result.status().name()))),
        Column::values("reason", results().map(|result| Some(result.failure.as_ref()?.reason.as_str()))),
        Column::values("stopped", results().map(|result| Some(if is_final { "done" } else { result.stopped.name() }))),
        Column::values("samples", results().map(|result| Some(count(result)))),
    ]);
    columns.extend(statistics(run, points, phase, is_full).map_err(internal_error)?);
    // A metric named `speedup` replaces the built-in one.
    if run.layout().has_baseline && run.metric("speedup").is_err() {
        let speedups: Vec<_> = points.par_iter().map(|point| Ranking::of(run).speedup(*point, phase)).collect();
        columns.extend(speedup_columns("speedup", &speedups));
    }
    if !run.layout().limits.is_empty() {
        let feasible: Vec<_> = points.par_iter().map(|point| Ranking::of(run).feasible(*point, phase)).collect();
        // Every winner is feasible, so a summary of winners doesn't say so.
        let role = if is_final { Role::Detail } else { Role::Plain };
        add_own_column(&mut columns, Column::values("feasible", feasible).role(role));
    }
    Ok(columns)
}

/// Adds one of runner's own columns. It gets the prefix `runner_` if a parameter or a metric has its name.
fn add_own_column(columns: &mut Vec<Column>, mut column: Column) {
    if columns.iter().any(|known| known.name == column.name) {
        column.name.insert_str(0, "runner_");
    }
    columns.push(column);
}

fn speedup_columns(name: &str, speedups: &[Option<Estimate>]) -> [Column; 3] {
    let column = |suffix: &str, part: fn(&Estimate) -> Option<f64>| {
        Column::numbers(format!("{name}{suffix}"), speedups.iter().map(|speedup| part(speedup.as_ref()?)))
            .unit(Some("×"))
    };
    [
        column("", |speedup| Some(speedup.value)).role(Role::Estimate),
        column("_low", |speedup| Some(speedup.interval?.low)).role(Role::Detail),
        column("_high", |speedup| Some(speedup.interval?.high)).role(Role::Detail),
    ]
}

/// The figures of settings that problems share, with a row for each of their points.
fn shared_columns(run: &Run, shared: &[SharedSetting]) -> Vec<Column> {
    let rows = || shared.iter().flat_map(|setting| setting.points.iter().map(move |_| setting));
    let worst_case = |setting: &SharedSetting| {
        let values = &run.problems()[run.points()[setting.worst?.0].problem].values;
        Some(describe_bindings(values.iter().filter(|(name, _)| run.layout().across.contains(name))))
    };
    let reference = |setting: &SharedSetting| Some(if setting.is_against_baseline { "baseline" } else { "own best" });
    let role = if shared.iter().all(|setting| setting.is_against_baseline) { Role::Detail } else { Role::Plain };
    let mut columns = Vec::from(speedup_columns("geomean_speedup", &Vec::from_iter(rows().map(|it| it.speedup))));
    columns.extend(speedup_columns("worst_speedup", &Vec::from_iter(rows().map(|it| Some(it.worst?.1)))));
    columns.push(Column::values("worst_case", rows().map(worst_case)));
    columns.push(Column::values("relative_to", rows().map(reference)).role(role));
    columns
}
