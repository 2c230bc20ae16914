//! The samples of a run, stored by column because there may be millions.

use indexmap::{IndexMap, IndexSet};

use super::sample_details::SampleDetails;
use crate::model::units::Unit;
use crate::model::{Exact, Interference, Key, Metric, MetricRow, Phase, Probe, RunLayout, Sample, limits};

/// Samples in the order in which they were taken. In a metric's column, NaN stands for a missing value.
#[derive(Debug, Default)]
pub struct Samples {
    pub phase: Vec<Phase>,
    /// The final stage that each sample belongs to, or the default key if it belongs to none.
    pub final_stage: Vec<Key>,
    pub round: Vec<u32>,
    pub elapsed: Vec<f64>,
    pub interference: Vec<Option<Interference>>,
    /// An index into `nodes`.
    pub node: Vec<u32>,
    pub nodes: IndexSet<String>,
    /// An index into `devices`, where the empty name stands for a sample that no job of a team took.
    pub device: Vec<u32>,
    pub devices: IndexSet<String>,
    /// The number of cores of a job that had only some of the machine's.
    pub cores: Vec<Option<u32>>,
    pub metrics: IndexMap<String, Vec<f64>>,
    pub details: SampleDetails,
    /// Each probe of the machine's speed, with the row that it followed.
    pub probes: Vec<(u32, Probe)>,
}

impl Samples {
    pub fn len(&self) -> usize {
        self.phase.len()
    }

    /// Adds a sample. Returns `false` if some of its metrics were dropped because of the limit on columns.
    pub(super) fn push(&mut self, sample: &Sample) -> bool {
        let (row, mut is_complete) = (self.len(), true);
        self.phase.push(sample.phase);
        self.final_stage.push(sample.final_stage.unwrap_or_default());
        self.probes.extend(sample.probe.map(|probe| (row as u32, probe)));
        self.details.push(row, sample);
        self.cores.push(sample.cores);
        self.round.push(sample.round);
        self.elapsed.push(sample.elapsed);
        self.interference.push(sample.interference);
        push_name(&mut self.node, &mut self.nodes, &sample.node);
        push_name(&mut self.device, &mut self.devices, sample.device.as_deref().unwrap_or_default());
        self.metrics.values_mut().for_each(|column| column.push(f64::NAN));
        for (position, (name, value)) in sample.metrics.iter().enumerate() {
            if self.metrics.len() >= limits::COLUMNS && !self.metrics.contains_key(name) {
                is_complete = false;
                continue;
            }
            // Nearly every sample has the same metrics in the same order, which saves hashing.
            let column = match self.metrics.get_index_mut(position) {
                Some((known, column)) if known == name => column,
                _ => self.metrics.entry(name.into()).or_insert_with(|| vec![f64::NAN; row + 1]),
            };
            column[row] = value;
        }
        is_complete
    }

    pub fn device_of(&self, row: usize) -> &str {
        &self.devices[self.device[row] as usize]
    }

    /// The devices of those among `rows` that belong to the exploration, once for each.
    pub fn exploring_devices(&self, rows: &[u32]) -> impl Iterator<Item = &str> {
        let explored = rows.iter().map(|row| *row as usize).filter(|row| self.phase[*row] == Phase::Explore);
        explored.map(|row| self.device_of(row))
    }

    /// The share of its time that a sample lost to other work, or 0 unless it is a disturbed timing.
    pub fn disturbance(&self, row: usize) -> f64 {
        self.interference[row].filter(|it| it.disturbed).map_or(0.0, |it| it.waited.clamp(0.0, 0.99))
    }

    /// One sample's value for each of a layout's metrics, in the metric's present unit.
    pub fn row(&self, row: usize, layout: &RunLayout) -> MetricRow {
        let number = |metric: &Metric| {
            let value = self.metrics.get(&metric.name).map_or(f64::NAN, |column| column[row]);
            metric.convert(value, self.details.printed_unit(row, &metric.name))
        };
        MetricRow { numbers: layout.metrics.iter().map(number).collect(), exact: self.exact(row, layout) }
    }

    /// One sample's texts and large integers, by their slots in a row.
    pub fn exact(&self, row: usize, layout: &RunLayout) -> Vec<(usize, Exact)> {
        let exact = self.details.get(row).into_iter().flat_map(|details| &details.exact);
        exact.filter_map(|(name, value)| Some((layout.slot_for(name, value)?, value.clone()))).collect()
    }

    /// Brings the values to the present unit of their metric. A metric that declares no unit gets the one that they were
    /// printed with. This must be done once, after which `row` no longer applies.
    pub fn apply_units(&mut self, metrics: &mut [Metric]) {
        let may_convert = |it: &&mut Metric| it.measured_in.is_some() || self.details.has_printed_unit(&it.name);
        for metric in metrics.iter_mut().filter(may_convert) {
            let Some(column) = self.metrics.get_mut(&metric.name) else { continue };
            for (row, value) in column.iter_mut().enumerate() {
                let printed = self.details.printed_unit(row, &metric.name);
                metric.unit = metric.unit.take().or_else(|| Some(Unit::parse(printed?).base_name()));
                *value = metric.convert(*value, printed);
            }
        }
    }
}

/// Appends the index of `name` among `names` to a column. Most rows repeat the one before, which saves hashing.
fn push_name(column: &mut Vec<u32>, names: &mut IndexSet<String>, name: &str) {
    let repeated = column.last().copied().filter(|last| names[*last as usize] == name);
    column.push(repeated.unwrap_or_else(|| names.insert_full(name.into()).0 as u32));
}
