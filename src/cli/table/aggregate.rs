//! The statistics of each point's samples.
//!
//! One `group_by` gives the count, mean, standard deviation, minimum and maximum. The median and the ends of its
//! interval are order statistics. Computing those inside the `group_by` would sort or copy each group in unoptimised
//! code, and Polars's own median rounds differently from `stats::median`. So the counts are turned into ranks, and
//! Polars gathers the readings at those ranks from a column that is already sorted within each point.

use std::collections::HashMap;

use indexmap::IndexSet;
use polars::prelude::{
    ChunkTake, DataFrame, Float64Chunked, IdxCa, IntoColumn, IntoLazy, NewChunkedArray, PolarsResult, col,
};
use polars::series::IsSorted;
use rayon::prelude::*;

use super::column::{Column, Role};
use crate::backend;
use crate::math::stats;
use crate::model::Phase;
use crate::results::run::{Ranking, Run, is_negligible_waiting};

/// The suffixes of the columns that a full table has for each metric, after the median and its interval.
pub const DETAILS: [&str; 4] = ["mean", "stdev", "min", "max"];

/// Whether summaries show a metric. They leave out those that the backend calls secondary, unless they were selected.
/// They show `waited` only if the machine was busy.
pub fn is_summary_metric(run: &Run, metric: usize) -> bool {
    [run.primary_metric(), run.shown_metric()].contains(&metric)
        || run.objectives().contains(&metric)
        || limit_metrics(run).contains(&metric)
        || !(backend::info(run.backend().0).secondary_metrics.contains(&run.metrics()[metric].name.as_str())
            || is_negligible_waiting(run, metric))
}

/// The metrics that the run's limits read.
pub fn limit_metrics(run: &Run) -> IndexSet<usize> {
    let checks = run.points().first().map(|_| Ranking::of(run).limit_checks(0, Phase::Explore));
    checks.into_iter().flatten().flat_map(|check| check.metrics).collect()
}

/// The columns of statistics, with a row for each of `points`. Unless `is_full`, only those that summaries show.
pub fn statistics(run: &Run, points: &[usize], phase: Phase, is_full: bool) -> PolarsResult<Vec<Column>> {
    let metrics: Vec<usize> =
        (0..run.metrics().len()).filter(|metric| is_full || is_summary_metric(run, *metric)).collect();
    let details = if is_full { &DETAILS[..] } else { &[] };
    let groups = group_by_point(run, points, phase, &metrics, details)?;
    // A point without samples has no group.
    let mut group_of_point = vec![None; points.len()];
    groups["point"].u32()?.into_no_null_iter().zip(0..).for_each(|(point, group)| {
        group_of_point[point as usize] = Some(group);
    });
    let group_of_point = IdxCa::from_iter_options("".into(), group_of_point.into_iter());
    let contenders: Vec<usize> = points.iter().map(|point| run.contenders(*point, phase)).collect();

    let columns_of = |index: &usize| {
        let (metric, mut columns) = (&run.metrics()[*index], Vec::new());
        let counts = groups.column(&format!("{index}_count"))?.idx()?.take(&group_of_point)?;
        let sorted = points.par_iter().flat_map_iter(|point| run.series(*point, phase, *index)).collect();
        let [below, above, low, high] =
            order_statistics(&Float64Chunked::from_vec("".into(), sorted), &counts, &contenders)?;
        let medians = below.iter().zip(above.iter()).map(|(below, above)| Some(below?.midpoint(above?)));
        let role = if is_summary_metric(run, *index) { Role::Estimate } else { Role::Detail };
        columns.push(Column::numbers(&metric.name, medians).role(role));
        let mut add = |suffix: &str, values: Float64Chunked| {
            columns.push(Column::numbers(format!("{}_{suffix}", metric.name), values.iter()).role(Role::Detail));
        };
        add("low", low);
        add("high", high);
        for suffix in details {
            add(suffix, groups.column(&format!("{index}_{suffix}"))?.f64()?.take(&group_of_point)?);
        }
        PolarsResult::Ok(columns.into_iter().map(|column| column.unit(metric.unit.as_deref())))
    };
    Ok(metrics.iter().map(columns_of).collect::<PolarsResult<Vec<_>>>()?.into_iter().flatten().collect())
}

/// A row for each point that has samples. The column `point` indexes `points`, and the others are named after a
/// metric's index and a statistic, as in `0_count`.
fn group_by_point(
    run: &Run,
    points: &[usize],
    phase: Phase,
    metrics: &[usize],
    details: &[&str],
) -> PolarsResult<DataFrame> {
    let rows = || points.iter().map(|point| run.points()[*point].rows(phase));
    let keys = rows().zip(0..).flat_map(|(rows, key)| std::iter::repeat_n(key, rows.len())).collect();
    let mut keys = IdxCa::from_vec("point".into(), keys);
    // Sorted keys let Polars group by slicing, without a hash table.
    keys.set_sorted_flag(IsSorted::Ascending);
    let (mut columns, mut aggregates) = (vec![keys.into_column()], Vec::new());
    for metric in metrics {
        let (name, all) = (metric.to_string(), &run.samples().metrics[*metric]);
        // The readings stay in the order taken, since the last digits of a sum depend on the order.
        let readings = rows().flatten().map(|row| Some(all[*row as usize]).filter(|reading| !reading.is_nan()));
        columns.push(Float64Chunked::from_iter_options(name.as_str().into(), readings).into_column());
        let expressions =
            [col(&name).count(), col(&name).mean(), col(&name).std(1), col(&name).min(), col(&name).max()];
        let named = expressions.into_iter().zip(["count"].iter().chain(details));
        aggregates.extend(named.map(|(expression, suffix)| expression.alias(format!("{name}_{suffix}"))));
    }
    DataFrame::new_infer_height(columns)?.lazy().group_by([col("point")]).agg(aggregates).collect()
}

/// For each point: its two middle readings, and the low and high ends of its median's interval.
/// `sorted` holds each point's readings in turn, in ascending order, and `counts` says how many each has.
/// `contenders` is each point's [`Run::contenders`].
fn order_statistics(
    sorted: &Float64Chunked,
    counts: &IdxCa,
    contenders: &[usize],
) -> PolarsResult<[Float64Chunked; 4]> {
    let (mut ranks_by_count, mut start) = (HashMap::new(), 0);
    let mut rows: [Vec<Option<u32>>; 4] = Default::default();
    for (count, &contenders) in counts.iter().map(Option::unwrap_or_default).zip(contenders) {
        let ranks = ranks_by_count.entry((count, contenders)).or_insert_with(|| ranks(count, contenders));
        rows.iter_mut().zip(ranks).for_each(|(rows, rank)| rows.push(rank.map(|rank| start + rank)));
        start += count;
    }
    let [below, above, low, high] =
        rows.map(|rows| sorted.take(&IdxCa::from_iter_options("".into(), rows.into_iter())));
    Ok([below?, above?, low?, high?])
}

/// The zero-based ranks of those four order statistics among `count` readings, where they exist.
fn ranks(count: u32, contenders: usize) -> [Option<u32>; 4] {
    // The interval of the numbers 0, 1, 2... is a pair of ranks.
    let interval = stats::median_interval_of_best(&(0..count).map(f64::from).collect::<Vec<_>>(), contenders);
    let (low, high) = interval.map(|interval| (interval.low as u32, interval.high as u32)).unzip();
    [count.checked_sub(1).map(|last| last / 2), (count > 0).then_some(count / 2), low, high]
}
