//! Tables of comparisons.

use super::column::{Column, Role};
use super::frame::DataTable;
use super::points::param_column_name;
use crate::math::stats::{self, TestResult};
use crate::model::Bindings;
use crate::workflow::compare::Comparison;

pub(super) fn judgement_columns(judgements: &[Option<TestResult>], unit: Option<&str>) -> Vec<Column> {
    let column = |name: &str, part: fn(&TestResult) -> Option<f64>| {
        Column::numbers(name, judgements.iter().map(|judgement| part(judgement.as_ref()?)))
    };
    let mut columns = vec![
        column("old", |judgement| judgement.old).unit(unit),
        column("new", |judgement| judgement.new).unit(unit),
        column("ratio", |judgement| judgement.ratio).unit(Some(RATIO)),
        column("ratio_low", |judgement| Some(judgement.interval?.low)).unit(Some(RATIO)),
        column("ratio_high", |judgement| Some(judgement.interval?.high)).unit(Some(RATIO)),
        column("p_value", |judgement| judgement.p_value).role(Role::Detail),
        column("p_adjusted", |judgement| judgement.p_adjusted),
    ];
    let medians = judgements.iter().map(|judgement| judgement.and_then(|it| it.old.zip(it.new)));
    columns.extend(difference_column(medians, unit));
    columns
}

/// The column of new minus old. A table has it only if some pair has no ratio, for a value at or below zero.
pub(super) fn difference_column(
    pairs: impl Iterator<Item = Option<(f64, f64)>> + Clone,
    unit: Option<&str>,
) -> Option<Column> {
    let lacks_ratio = pairs.clone().flatten().any(|(old, new)| stats::ratio(new, old).is_none());
    lacks_ratio.then(|| Column::numbers("difference", pairs.map(|pair| pair.map(|(old, new)| new - old))).unit(unit))
}

/// The unit of a ratio of new to old. It is printed with three decimals, since changes of one percent matter.
pub const RATIO: &str = "ratio";

pub(super) fn binding_columns<'b>(names: &[String], rows: impl Iterator<Item = &'b Bindings> + Clone) -> Vec<Column> {
    names
        .iter()
        .map(|name| {
            Column::values(param_column_name(name, &[]), rows.clone().map(|row| row.get(name).cloned()))
                .role(Role::Setting)
        })
        .collect()
}

/// A row for each compared point, with its verdict.
pub fn comparison(Comparison { metric, params, rows, .. }: &Comparison) -> DataTable {
    let mut columns = binding_columns(params, rows.iter().map(|(values, _)| values));
    columns.extend(judgement_columns(
        &rows.iter().map(|(_, judgement)| Some(*judgement)).collect::<Vec<_>>(),
        metric.unit.as_deref(),
    ));
    columns.push(Column::values("verdict", rows.iter().map(|(_, judgement)| Some(judgement.verdict.name()))));
    DataTable::new(rows.len(), columns)
}
