//! Claims, reference figures and reproductions as tables.

use super::{Column, RATIO, Role, Table, setting_columns};
use crate::model::describe_bindings;
use crate::results::run::{Claim, Ranking, ReferenceCheck, Run};
use crate::workflow::published::{Figure, Reproduction};

/// `evidence` puts a claim's figures into words.
pub fn claims(claims: &[&Claim], evidence: fn(&Claim) -> String) -> Table {
    let column = |name: &str, text: &dyn Fn(&Claim) -> String| {
        Column::values(name, claims.iter().map(|claim| Some(text(claim))))
    };
    let columns = vec![
        column("claim", &|claim| claim.name.clone()),
        column("verdict", &|claim| claim.verdict().into()),
        column("statement", &|claim| claim.text.clone()),
        column("evidence", &evidence),
    ];
    Table::new(claims.len(), columns)
}

/// The unit that all of these metrics have, if they share one.
fn shared_unit<'r>(mut units: impl Iterator<Item = Option<&'r str>>) -> Option<&'r str> {
    let first = units.next()?;
    first.filter(|_| units.all(|unit| unit == first))
}

pub fn bearings(run: &Run, bearings: &[ReferenceCheck<'_>]) -> Table {
    let unit = shared_unit(bearings.iter().map(|bearing| Ranking::of(run).unit(&bearing.figure.metric)));
    let numbers = |name: &str, part: fn(&ReferenceCheck<'_>) -> Option<f64>| {
        Column::numbers(name, bearings.iter().map(part)).unit(unit)
    };
    let columns = vec![
        Column::values("at", bearings.iter().map(|bearing| Some(describe_bindings(&bearing.figure.at)))),
        Column::values("metric", bearings.iter().map(|bearing| Some(bearing.figure.metric.as_str()))),
        numbers("measured", |bearing| Some(bearing.measured?.value)).role(Role::Estimate),
        numbers("measured_low", |bearing| Some(bearing.measured?.interval?.low)).role(Role::Detail),
        numbers("measured_high", |bearing| Some(bearing.measured?.interval?.high)).role(Role::Detail),
        numbers("reference", |bearing| Some(bearing.figure.value)),
        numbers("ratio", |bearing| Some(bearing.measured?.value / bearing.figure.value)).unit(Some("×")),
        Column::values("verdict", bearings.iter().map(|bearing| Some(bearing.verdict))),
        Column::values("note", bearings.iter().map(|bearing| bearing.figure.note.as_deref())),
    ];
    Table::new(bearings.len(), columns)
}

/// Some of a reproduction's figures. `run` is the published one.
pub fn figures(run: &Run, figures: &[&Figure]) -> Table {
    let unit = shared_unit(figures.iter().map(|figure| run.metrics()[figure.metric].unit.as_deref()));
    let numbers = |name: &str, unit, part: fn(&Figure) -> Option<f64>| {
        Column::numbers(name, figures.iter().map(|figure| part(figure))).unit(unit)
    };
    let mut columns = setting_columns(
        run.layout(),
        run.layout().params.len(),
        figures.iter().map(|figure| &run.points()[figure.point].point),
    );
    let own = [
        Column::values("metric", figures.iter().map(|figure| Some(run.metrics()[figure.metric].name.as_str()))),
        numbers("old", unit, |figure| Some(figure.published)),
        numbers("new", unit, |figure| figure.measured),
        numbers("ratio", Some(RATIO), |figure| Some(figure.measured? / figure.published)),
        numbers("ratio_low", Some(RATIO), |figure| Some(figure.interval?.low)),
        numbers("ratio_high", Some(RATIO), |figure| Some(figure.interval?.high)),
        Column::values("verdict", figures.iter().map(|figure| Some(figure.verdict.name()))),
    ];
    let clashing = columns
        .iter_mut()
        .filter(|column| ["metric", "claim", "published", "statement", "evidence"].contains(&column.name.as_str()));
    clashing.for_each(|column| column.name.insert_str(0, "param_"));
    columns.extend(own);
    Table::new(figures.len(), columns)
}

/// A reproduction's claims, each with its published verdict.
pub fn claims_again(reproduction: &Reproduction, evidence: fn(&Claim) -> String) -> Table {
    let mut table = claims(&reproduction.claims.iter().map(|(claim, _)| claim).collect::<Vec<_>>(), evidence);
    table.columns.insert(
        2,
        Column::values("published", reproduction.claims.iter().map(|(_, then)| then.as_ref().map(Claim::verdict))),
    );
    table
}
