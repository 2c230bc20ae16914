//! Tables of claims, reference checks and reproductions.

use super::column::{Column, Role};
use super::frame::DataTable;
use super::points::setting_columns;
use super::verdicts::{RATIO, difference_column};
use crate::math::stats;
use crate::model::describe_bindings;
use crate::results::run::{Claim, Ranking, ReferenceCheck, Run};
use crate::workflow::published::{Figure, Reproduction};

/// A row for each claim. `evidence` describes the figures behind a claim's verdict.
pub fn claims(claims: &[&Claim], evidence: fn(&Claim) -> String) -> DataTable {
    let column = |name: &str, text: &dyn Fn(&Claim) -> String| {
        Column::values(name, claims.iter().map(|claim| Some(text(claim))))
    };
    let columns = vec![
        column("claim", &|claim| claim.name.clone()),
        column("verdict", &|claim| claim.verdict().into()),
        column("statement", &|claim| claim.text.clone()),
        column("evidence", &evidence),
    ];
    DataTable::new(claims.len(), columns)
}

/// The unit that all of these metrics have, if they share one.
fn shared_unit<'r>(mut units: impl Iterator<Item = Option<&'r str>>) -> Option<&'r str> {
    let first = units.next()?;
    first.filter(|_| units.all(|unit| unit == first))
}

/// A row for each reference figure, beside the measured one.
pub fn reference_checks(run: &Run, checks: &[ReferenceCheck<'_>]) -> DataTable {
    let unit = shared_unit(checks.iter().map(|check| Ranking::of(run).unit(&check.figure.metric)));
    let numbers = |name: &str, part: fn(&ReferenceCheck<'_>) -> Option<f64>| {
        Column::numbers(name, checks.iter().map(part)).unit(unit)
    };
    let mut columns = vec![
        Column::values("at", checks.iter().map(|check| Some(describe_bindings(&check.figure.at)))),
        Column::values("metric", checks.iter().map(|check| Some(check.figure.metric.as_str()))),
        numbers("measured", |check| Some(check.measured?.value)).role(Role::Estimate),
        numbers("measured_low", |check| Some(check.measured?.interval?.low)).role(Role::Detail),
        numbers("measured_high", |check| Some(check.measured?.interval?.high)).role(Role::Detail),
        numbers("reference", |check| Some(check.figure.value)),
        numbers("ratio", |check| stats::ratio(check.measured?.value, check.figure.value)).unit(Some("×")),
    ];
    let pairs = checks.iter().map(|check| Some((check.figure.value, check.measured?.value)));
    columns.extend(difference_column(pairs, unit));
    columns.extend([
        Column::values("verdict", checks.iter().map(|check| Some(check.verdict))),
        Column::values("note", checks.iter().map(|check| check.figure.note.as_deref())),
    ]);
    DataTable::new(checks.len(), columns)
}

/// A row for each of `figures`, comparing its published and reproduced values. `run` is the published run.
pub fn reproduced_figures(run: &Run, figures: &[&Figure]) -> DataTable {
    let unit = shared_unit(figures.iter().map(|figure| run.metrics()[figure.metric].unit.as_deref()));
    let numbers = |name: &str, unit, part: fn(&Figure) -> Option<f64>| {
        Column::numbers(name, figures.iter().map(|figure| part(figure))).unit(unit)
    };
    let mut columns = setting_columns(
        run.layout(),
        run.layout().params.len(),
        figures.iter().map(|figure| &run.points()[figure.point].point),
    );
    let figure_columns = [
        Column::values("metric", figures.iter().map(|figure| Some(run.metrics()[figure.metric].name.as_str()))),
        numbers("old", unit, |figure| Some(figure.published)),
        numbers("new", unit, |figure| figure.measured),
        numbers("ratio", Some(RATIO), |figure| stats::ratio(figure.measured?, figure.published)),
        numbers("ratio_low", Some(RATIO), |figure| Some(figure.interval?.low)),
        numbers("ratio_high", Some(RATIO), |figure| Some(figure.interval?.high)),
    ];
    // These names are taken by this table, or by the table of claims that is stacked under it.
    let clashing = columns
        .iter_mut()
        .filter(|column| ["metric", "claim", "published", "statement", "evidence"].contains(&column.name.as_str()));
    clashing.for_each(|column| column.name.insert_str(0, "param_"));
    columns.extend(figure_columns);
    columns.extend(difference_column(figures.iter().map(|figure| Some((figure.published, figure.measured?))), unit));
    columns.push(Column::values("verdict", figures.iter().map(|figure| Some(figure.verdict.name()))));
    columns.push(Column::values("reason", figures.iter().map(|figure| Some(figure.reason?.name()))));
    DataTable::new(figures.len(), columns)
}

/// A reproduction's claims, each with its published verdict.
pub fn reproduced_claims(reproduction: &Reproduction, evidence: fn(&Claim) -> String) -> DataTable {
    let table = claims(&reproduction.claims.iter().map(|(claim, _)| claim).collect::<Vec<_>>(), evidence);
    let verdicts = reproduction.claims.iter().map(|(_, published)| published.as_ref().map(Claim::verdict));
    table.edit_columns(|columns| columns.insert(2, Column::values("published", verdicts)))
}
