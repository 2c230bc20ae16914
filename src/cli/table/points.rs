//! A row for each point.

use indexmap::IndexSet;
use rayon::prelude::*;

use super::frame::{AGGREGATES, aggregate};
use super::{Column, Role, Table};
use crate::backend;
use crate::model::{Layout, Metric, Phase, Point, Result};
use crate::results::run::{Estimate, PointResult, Ranking, Run};

/// Columns that runner's own tables have.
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

/// A parameter's column, which gives way to one of runner's own.
pub fn param_column_name(name: &str, metrics: &[Metric]) -> String {
    let is_statistic = name.rsplit_once('_').is_some_and(|(metric, suffix)| {
        (AGGREGATES.contains(&suffix) || ["low", "high"].contains(&suffix))
            && metrics.iter().any(|known| known.name == metric)
    });
    if RESERVED.contains(&name) || is_statistic { format!("param_{name}") } else { name.into() }
}

/// The first `width` of the parameters and derived values.
pub(super) fn setting_columns<'p>(
    layout: &Layout,
    width: usize,
    points: impl Iterator<Item = &'p Point> + Clone,
) -> Vec<Column> {
    let column = |(slot, name): (usize, &String)| {
        Column::values(param_column_name(name, &layout.metrics), points.clone().map(|point| Some(point[slot].clone())))
            .role(Role::Setting)
    };
    layout.params.iter().chain(&layout.derived).take(width).enumerate().map(column).collect()
}

/// Only for a run of two sides.
pub(super) fn side_column<'o>(outcomes: impl Iterator<Item = &'o PointResult>) -> Option<Column> {
    let sides: Vec<_> = outcomes.map(|outcome| Some(outcome.side?.name())).collect();
    sides.iter().any(Option::is_some).then(|| Column::values("side", sides))
}

/// Points that haven't been measured.
pub fn grid(layout: &Layout, points: &[Point]) -> Table {
    Table::new(points.len(), setting_columns(layout, usize::MAX, points.iter()))
}

pub fn points(run: &Run, members: &[usize], phase: Phase) -> Result<Table> {
    let outcomes = || members.iter().map(|member| &run.points()[*member]);
    let group = outcomes()
        .enumerate()
        .flat_map(|(index, outcome)| outcome.rows(phase).iter().map(move |_| index as u32))
        .collect();
    let readings = |column: &Vec<f64>| {
        outcomes().flat_map(|outcome| outcome.rows(phase)).map(|row| column[*row as usize]).collect()
    };
    let aggregates = aggregate(members.len(), group, run.samples().metrics.values().map(readings).collect())?;
    Ok(points_with(run, members, phase, aggregates.into_iter().enumerate().map(|(slot, four)| (slot, four.into()))))
}

/// Whether summaries show a metric. They leave out those that the backend calls secondary, unless they were selected.
pub fn is_summary_metric(run: &Run, metric: usize) -> bool {
    [run.primary_metric(), run.shown_metric()].contains(&metric)
        || !backend::info(run.backend().0).secondary_metrics.contains(&run.metrics()[metric].name.as_str())
}

/// Every point, with only the figures that the gist shows.
pub fn overview(run: &Run) -> Table {
    gist_of(run, &(0..run.points().len()).collect::<Vec<_>>(), Phase::Explore)
}

fn gist_of(run: &Run, members: &[usize], phase: Phase) -> Table {
    points_with(
        run,
        members,
        phase,
        (0..run.metrics().len()).filter(|slot| is_summary_metric(run, *slot)).map(|slot| (slot, Vec::new())),
    )
}

/// `metrics` has the place of each metric to show, and the columns of its aggregates.
fn points_with(
    run: &Run,
    members: &[usize],
    phase: Phase,
    metrics: impl Iterator<Item = (usize, Vec<Vec<Option<f64>>>)>,
) -> Table {
    let outcomes = || members.iter().map(|member| &run.points()[*member]);
    let mut columns = setting_columns(run.layout(), usize::MAX, outcomes().map(|outcome| &outcome.point));
    columns.extend(side_column(outcomes()));
    let labels: IndexSet<&String> = outcomes().flat_map(|outcome| &outcome.labels).map(|(name, _)| name).collect();
    for label in labels.into_iter().filter(|label| run.names().all(|name| name != *label) && run.metric(label).is_err())
    {
        let texts = outcomes()
            .map(|outcome| outcome.labels.iter().find(|(name, _)| name == label).map(|(_, text)| text.as_str()));
        columns.push(Column::values(param_column_name(label, run.metrics()), texts));
    }
    let count = |outcome: &PointResult| {
        if phase == Phase::Final { outcome.finals.len() } else { outcome.explore.len() }
    };
    columns.extend([
        Column::values("status", outcomes().map(|outcome| Some(outcome.status().name()))),
        Column::values(
            "reason",
            outcomes().map(|outcome| outcome.failure.as_ref().map(|failure| failure.reason.as_str())),
        ),
        Column::values(
            "stopped",
            outcomes().map(|outcome| Some(if phase == Phase::Final { "done" } else { outcome.stopped.name() })),
        ),
        Column::values("samples", outcomes().map(|outcome| Some(count(outcome)))),
    ]);
    for (slot, aggregates) in metrics {
        let (metric, median) = (&run.metrics()[slot], |member: &usize| run.estimate(*member, phase, slot));
        let unit = metric.unit.as_deref();
        columns.extend(estimate_columns(
            &metric.name,
            unit,
            if is_summary_metric(run, slot) { Role::Estimate } else { Role::Detail },
            &members.par_iter().map(median).collect::<Vec<_>>(),
        ));
        let detail = |(suffix, values)| {
            Column::numbers(format!("{}_{suffix}", metric.name), values).unit(unit).role(Role::Detail)
        };
        columns.extend(AGGREGATES.into_iter().zip(aggregates).map(detail));
    }
    // A metric of that name says how the user wants it computed.
    if run.layout().has_baseline && run.metric("speedup").is_err() {
        columns.extend(estimate_columns(
            "speedup",
            Some("×"),
            Role::Estimate,
            &members.par_iter().map(|member| Ranking::of(run).speedup(*member, phase)).collect::<Vec<_>>(),
        ));
    }
    Table::new(members.len(), columns)
}

fn estimate_columns(name: &str, unit: Option<&str>, role: Role, estimates: &[Option<Estimate>]) -> [Column; 3] {
    let column = |suffix: &str, part: fn(&Estimate) -> Option<f64>| {
        Column::numbers(format!("{name}{suffix}"), estimates.iter().map(|estimate| part(estimate.as_ref()?))).unit(unit)
    };
    [
        column("", |estimate| Some(estimate.value)).role(role),
        column("_low", |estimate| Some(estimate.interval?.low)).role(Role::Detail),
        column("_high", |estimate| Some(estimate.interval?.high)).role(Role::Detail),
    ]
}

/// A row for each winner, from the finalists' fresh samples.
pub fn best(run: &Run) -> Result<Table> {
    let (members, ties) = winners(run);
    Ok(with_ties(run, points(run, &members, Phase::Final)?, ties))
}

/// The same, with only the figures that the gist shows.
pub fn best_overview(run: &Run) -> Table {
    let (members, ties) = winners(run);
    with_ties(run, gist_of(run, &members, Phase::Final), ties)
}

/// Each winner, and how many tie with it.
fn winners(run: &Run) -> (Vec<usize>, Vec<usize>) {
    run.problems()
        .par_iter()
        .filter_map(|problem| Ranking::of(run).winner(problem))
        .map(|winner| (winner.point, winner.ties.len()))
        .unzip()
}

fn with_ties(run: &Run, mut table: Table, ties: Vec<usize>) -> Table {
    table.columns.push(Column::values("ties", ties.into_iter().map(Some)));
    // A setting that was tuned is the answer, even where every problem has the same one.
    run.varying().into_iter().for_each(|slot| table.columns[slot].role = Role::Plain);
    table
}
