//! Tables of the steps in a history, and of the commits that a bisection names.

use super::column::{Column, Role};
use super::frame::DataTable;
use super::verdicts::RATIO;
use crate::math::stats::{self, Verdict};
use crate::model::{Bindings, Metric};
use crate::workflow::history::{Bisection, CommitRange, Regression, Trend};

/// Puts a column for each parameter before the others. A parameter keeps its name, so one of the others that has the
/// same name gets a number.
fn with_params<'b>(
    names: &[&String],
    rows: impl Iterator<Item = &'b Bindings> + Clone,
    others: Vec<Column>,
) -> DataTable {
    let param = |name: &&String| Column::values(*name, rows.clone().map(|row| row.get(*name).cloned()));
    DataTable::new(rows.clone().count(), names.iter().map(param).chain(others))
}

/// A row for each step.
pub fn steps(trend: &Trend) -> DataTable {
    let (steps, unit) = (trend.steps(), trend.metric.unit.as_deref());
    let commits = || steps.clone().map(|(series, step)| trend.commit(series, step.at));
    let levels = || steps.clone().map(|(_, step)| (step.old, step.new));
    let verdict = |is_worse| if is_worse { Verdict::Worse } else { Verdict::Better }.name();
    let mut columns = vec![
        Column::values("commit", commits().map(|commit| Some(commit.id.as_str()))),
        Column::numbers("old", levels().map(|(old, _)| Some(old))).unit(unit),
        Column::numbers("new", levels().map(|(_, new)| Some(new))).unit(unit),
        Column::numbers("ratio", levels().map(|(old, new)| stats::ratio(new, old))).unit(Some(RATIO)),
    ];
    columns.extend(super::verdicts::difference_column(levels().map(Some), unit));
    columns.extend([
        Column::values("verdict", steps.clone().map(|(_, step)| trend.is_worse(step).map(verdict))),
        Column::values("range", steps.clone().map(|(series, step)| Some(trend.range(series, step)))),
        Column::values("subject", commits().map(|commit| Some(commit.subject.as_str()).filter(|it| !it.is_empty()))),
    ]);
    let (params, varying) = (Vec::from_iter(trend.params()), trend.varying());
    let mut table = with_params(&params, steps.clone().map(|(series, _)| &series.name), columns);
    (0..params.len()).filter(|it| !varying.contains(params[*it])).for_each(|it| table.set_role(it, Role::Detail));
    table
}

/// A row for each point of each commit that made it worse. Where only a range is known, each of its commits has a row
/// for the worst point, with the figures of the whole range and the verdict `inconclusive`.
pub fn culprits(bisection: &Bisection, range: &CommitRange, metric: &Metric) -> DataTable {
    let mut rows = Vec::new();
    for regression @ Regression { from, to, points } in &bisection.regressions {
        let points = if regression.is_one_commit() { &points[..] } else { &points[..1] };
        for commit in &range.commits[from + 1..=*to] {
            rows.extend(points.iter().map(|(point, result)| (regression, commit, point, result)));
        }
    }
    let (results, unit) = (|| rows.iter().map(|row| row.3), metric.unit.as_deref());
    let verdict = |it: &Regression| if it.is_one_commit() { Verdict::Worse } else { Verdict::Inconclusive }.name();
    let span = |it: &Regression| range.commits[it.from].range_to(&range.commits[it.to]);
    let ratio = |name, values: Vec<Option<f64>>, role| Column::numbers(name, values).unit(Some(RATIO)).role(role);
    let mut columns = vec![
        Column::values("commit", rows.iter().map(|row| Some(row.1.id.as_str()))),
        Column::values("subject", rows.iter().map(|row| Some(row.1.subject.as_str()))),
        Column::numbers("old", results().map(|result| result.old)).unit(unit),
        Column::numbers("new", results().map(|result| result.new)).unit(unit),
        ratio("ratio", results().map(|result| result.ratio).collect(), Role::Estimate),
        ratio("ratio_low", results().map(|result| Some(result.interval?.low)).collect(), Role::Detail),
        ratio("ratio_high", results().map(|result| Some(result.interval?.high)).collect(), Role::Detail),
    ];
    columns.extend(super::verdicts::difference_column(results().map(|result| result.old.zip(result.new)), unit));
    columns.extend([
        Column::values("verdict", rows.iter().map(|row| Some(verdict(row.0)))),
        Column::values("range", rows.iter().map(|row| Some(span(row.0)))).role(Role::Detail),
    ]);
    let params: Vec<&String> = bisection.overall.iter().take(1).flat_map(|(point, _)| point.keys()).collect();
    with_params(&params, rows.iter().map(|row| row.2), columns)
}
