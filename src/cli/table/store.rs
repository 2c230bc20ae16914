//! Tables of promotions and of stored settings.

use super::column::{Column, Role};
use super::frame::DataTable;
use super::points::setting_columns;
use super::verdicts::{binding_columns, judgement_columns};
use crate::config::experiment::Experiment;
use crate::model::{Metric, Point, describe_bindings};
use crate::workflow::store::{Decision, Promotion, StoredSetting};

/// A row for each problem, saying whether its winner replaced the stored settings. A front has a row for each setting.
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
        Decision::Discarded => "discarded",
        Decision::Failed => "failed",
    };
    let per: Vec<String> = layout.per.iter().filter(|name| !layout.across.contains(name)).cloned().collect();
    let mut columns = binding_columns(&per, promotions.iter().map(|promotion| &promotion.problem));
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
    let is_objective = |metric: &Metric| layout.objectives().any(|objective| objective.metric == metric.name);
    let is_stored = |metric: &Metric| evidence().flatten().any(|evidence| evidence.figures.contains_key(&metric.name));
    for (slot, metric) in layout.metrics.iter().enumerate().filter(|(_, it)| is_objective(it) || is_stored(it)) {
        let figures = || evidence().map(|evidence| evidence?.figure(&metric.name));
        let bound = |suffix: &str, end: usize| {
            Column::numbers(format!("{}_{suffix}", metric.name), figures().map(|figure| Some(figure?.interval?[end])))
                .role(Role::Detail)
        };
        let role =
            if is_objective(metric) || experiment.goal.metrics.contains(&slot) { Role::Estimate } else { Role::Detail };
        let median = Column::numbers(&metric.name, figures().map(|figure| Some(figure?.median))).role(role);
        columns.extend([median, bound("low", 0), bound("high", 1)].map(|column| column.unit(metric.unit.as_deref())));
    }
    columns.push(Column::values("tuned_on", answers.iter().map(|answer| Some(answer.entry.evidence.date.as_str()))));
    columns.push(Column::values(
        "borrowed_from",
        answers.iter().map(|answer| (!answer.is_exact).then(|| describe_bindings(&answer.entry.problem))),
    ));
    DataTable::new(answers.len(), columns)
}
