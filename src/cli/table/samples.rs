//! A row for each sample, in the order taken.

use std::sync::Arc;

use super::points::side_column;
use super::{Column, Table, setting_columns};
use crate::model::{Phase, Value};
use crate::results::run::Run;

/// With `for_sql`, also the derived values and the point's status. The node is given then, and for a run in parts.
pub fn samples(run: &Run, for_sql: bool) -> Table {
    let mut owners = vec![u32::MAX; run.samples().len()];
    for (index, outcome) in run.points().iter().enumerate() {
        outcome.all_rows().for_each(|row| owners[row as usize] = index as u32);
    }
    let rows: Vec<usize> = (0..owners.len()).filter(|row| owners[*row] != u32::MAX).collect();
    let places = |place: &dyn Fn(usize) -> u32| -> Arc<[u32]> { rows.iter().map(|row| place(*row)).collect() };
    let points = places(&|row| owners[row]);
    let width = if for_sql { usize::MAX } else { run.layout().params.len() };
    let settings = setting_columns(run.layout(), width, run.points().iter().map(|outcome| &outcome.point));
    let mut columns: Vec<Column> =
        settings.into_iter().chain(side_column(run.points().iter())).map(|column| column.via(&points)).collect();
    let phases = Column::values("phase", [Phase::Explore, Phase::Final].map(|phase| Some(phase.name())));
    columns.push(phases.via(&places(&|row| (run.samples().phase[row] == Phase::Final).into())));
    columns.push(Column::values("round", rows.iter().map(|row| Some(Value::Int(run.samples().round[*row].into())))));
    for (metric, readings) in run.metrics().iter().zip(run.samples().metrics.values()) {
        columns.push(
            Column::numbers(&metric.name, rows.iter().map(|row| Some(readings[*row]))).unit(metric.unit.as_deref()),
        );
    }
    if for_sql {
        columns.push(
            Column::values("status", run.points().iter().map(|outcome| Some(outcome.status().name()))).via(&points),
        );
    }
    let is_in_parts = run.start().share.is_some() || run.samples().nodes.len() > 1;
    if (for_sql || is_in_parts) && columns.iter().all(|column| column.name != "node") {
        columns.push(
            Column::values("node", run.samples().nodes.iter().map(|node| Some(node.as_str())))
                .via(&places(&|row| run.samples().node[row])),
        );
    }
    Table::new(rows.len(), columns)
}
