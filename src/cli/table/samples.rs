//! The table with a row for each sample, in the order taken.

use polars::prelude::UInt32Chunked;

use super::column::Column;
use super::frame::DataTable;
use super::points::{setting_columns, side_column};
use crate::model::Phase;
use crate::results::run::Run;

/// `for_query` adds the derived values, the point's status and the node, for SQL and `--where` to use. A run in
/// several parts always has the node, and one by several jobs the device. `selection` limits the table to some of its
/// rows.
pub fn samples(run: &Run, for_query: bool, selection: Option<&[u32]>) -> DataTable {
    let (samples, points) = (run.samples(), || run.points().iter());
    let mut point_of_sample = vec![u32::MAX; samples.len()];
    for (result, index) in points().zip(0..) {
        result.all_rows().for_each(|row| point_of_sample[row as usize] = index);
    }
    let mut rows: Vec<usize> = (0..samples.len()).filter(|row| point_of_sample[*row] != u32::MAX).collect();
    if let Some(selection) = selection {
        rows = selection.iter().map(|row| rows[*row as usize]).collect();
    }
    let codes =
        |code: &dyn Fn(usize) -> u32| UInt32Chunked::from_vec("".into(), rows.iter().map(|row| code(*row)).collect());
    let point_codes = codes(&|row| point_of_sample[row]);

    let width = if for_query { usize::MAX } else { run.layout().params.len() };
    let settings = setting_columns(run.layout(), width, points().map(|result| &result.point));
    let mut columns: Vec<Column> =
        settings.into_iter().chain(side_column(points())).map(|column| column.expand(&point_codes)).collect();
    let phases = Column::values("phase", [Phase::Explore, Phase::Final].map(|phase| Some(phase.name())));
    columns.push(phases.expand(&codes(&|row| (samples.phase[row] == Phase::Final).into())));
    columns.push(Column::values("round", rows.iter().map(|row| Some(samples.round[*row]))));
    for (metric, readings) in run.metrics().iter().zip(samples.metrics.values()) {
        let readings = rows.iter().map(|row| Some(readings[*row]));
        columns.push(Column::numbers(&metric.name, readings).unit(metric.unit.as_deref()));
    }
    for name in &run.layout().text_metrics {
        columns.push(Column::values(name, rows.iter().map(|row| samples.details.text(*row, name))));
    }
    if for_query {
        columns
            .push(Column::values("status", points().map(|result| Some(result.status().name()))).expand(&point_codes));
    }
    let is_in_parts = run.start().shard.is_some() || samples.nodes.len() > 1;
    if (for_query || is_in_parts) && columns.iter().all(|column| column.name != "node") {
        let nodes = Column::values("node", samples.nodes.iter().map(|node| Some(node.as_str())));
        columns.push(nodes.expand(&codes(&|row| samples.node[row])));
    }
    if samples.devices.iter().any(|name| !name.is_empty()) && columns.iter().all(|column| column.name != "device") {
        let names = samples.devices.iter().map(|name| Some(name.as_str()).filter(|name| !name.is_empty()));
        columns.push(Column::values("device", names).expand(&codes(&|row| samples.device[row])));
    }
    DataTable::new(rows.len(), columns)
}
