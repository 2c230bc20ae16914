//! Tables of comparisons, promotions and stored settings.

use super::column::{Column, Role};
use super::frame::DataTable;
use super::points::{param_column_name, setting_columns};
use crate::config::experiment::Experiment;
use crate::math::stats::{self, TestResult};
use crate::model::{Bindings, Point, describe_bindings};
use crate::workflow::compare::Comparison;
use crate::workflow::store::{Decision, Promotion, StoredSetting};

fn judgement_columns(judgements: &[Option<TestResult>], unit: Option<&str>) -> Vec<Column> {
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

fn binding_columns<'b>(names: &[String], rows: impl Iterator<Item = &'b Bindings> + Clone) -> Vec<Column> {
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

/// A row for each problem, saying whether its winner replaced the stored settings.
pub fn promotions(experiment: &Experiment, promotions: &[Promotion]) -> DataTable {
    let layout = &experiment.layout;
    let describe = |point: &Point| {
        describe_bindings(layout.params.iter().zip(point).filter(|(name, _)| experiment.is_tuned(name)))
    };
    let text = |name: &str, point: fn(&Promotion) -> Option<&Point>| {
        Column::values(name, promotions.iter().map(|promotion| point(promotion).map(describe)))
    };
    let decision_name = |decision| match decision {
        Decision::Promoted => "promoted",
        Decision::Kept => "kept",
        Decision::Failed => "failed",
    };
    let mut columns = binding_columns(&layout.per, promotions.iter().map(|promotion| &promotion.problem));
    columns
        .push(Column::values("decision", promotions.iter().map(|promotion| Some(decision_name(promotion.decision)))));
    columns.extend([
        text("picked", |promotion| promotion.picked.as_ref()),
        text("discarded", |promotion| promotion.discarded.as_ref()),
    ]);
    let judgements: Vec<_> = promotions.iter().map(|promotion| promotion.judgement).collect();
    columns.extend(
        judgement_columns(&judgements, layout.objective_metric().and_then(|metric| metric.unit.as_deref()))
            .into_iter()
            .map(|column| column.role(Role::Detail)),
    );
    columns.push(Column::values("reason", promotions.iter().map(|promotion| Some(promotion.reason.as_str()))));
    DataTable::new(promotions.len(), columns)
}

/// A row for each problem's stored settings. An entry borrowed from another problem is shown without measurements,
/// since they were taken for that problem.
pub fn stored(experiment: &Experiment, answers: &[StoredSetting]) -> DataTable {
    let layout = &experiment.layout;
    let mut columns = setting_columns(layout, usize::MAX, answers.iter().map(|answer| &answer.point));
    columns
        .iter_mut()
        .zip(&layout.params)
        .filter(|(_, name)| experiment.is_tuned(name))
        .for_each(|(column, _)| column.role = Role::Plain);
    let evidence = || answers.iter().map(|answer| answer.is_exact.then_some(&answer.entry.evidence));
    columns.push(Column::values("status", answers.iter().map(|_| Some("ok"))));
    columns.push(Column::values("samples", evidence().map(|evidence| Some(evidence?.samples))));
    if let Some(metric) = layout.objective_metric() {
        let bound = |suffix: &str, end: usize| {
            Column::numbers(
                format!("{}_{suffix}", metric.name),
                evidence().map(|evidence| Some(evidence?.interval?[end])),
            )
            .role(Role::Detail)
        };
        let median =
            Column::numbers(&metric.name, evidence().map(|evidence| Some(evidence?.median))).role(Role::Estimate);
        columns.extend([median, bound("low", 0), bound("high", 1)].map(|column| column.unit(metric.unit.as_deref())));
    }
    columns.push(Column::values("tuned_on", answers.iter().map(|answer| Some(answer.entry.evidence.date.as_str()))));
    columns.push(Column::values(
        "borrowed_from",
        answers.iter().map(|answer| (!answer.is_exact).then(|| describe_bindings(&answer.entry.problem))),
    ));
    DataTable::new(answers.len(), columns)
}
