//! The samples of a run, stored by column because there may be millions.

use indexmap::{IndexMap, IndexSet};

use crate::model::{Interference, Key, Phase, Probe, Sample, limits};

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
    pub metrics: IndexMap<String, Vec<f64>>,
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
        self.round.push(sample.round);
        self.elapsed.push(sample.elapsed);
        self.interference.push(sample.interference);
        let same_node = self.node.last().copied().filter(|last| self.nodes[*last as usize] == sample.node);
        self.node.push(same_node.unwrap_or_else(|| self.nodes.insert_full(sample.node.clone()).0 as u32));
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

    /// The share of its time that a sample lost to other work, or 0 unless it is a disturbed timing.
    pub fn disturbance(&self, row: usize) -> f64 {
        self.interference[row].filter(|it| it.disturbed).map_or(0.0, |it| it.waited.clamp(0.0, 0.99))
    }

    /// One sample's value for each of `names`.
    pub fn row<'a>(&self, row: usize, names: impl IntoIterator<Item = &'a String>) -> Vec<f64> {
        names.into_iter().map(|name| self.metrics.get(name).map_or(f64::NAN, |column| column[row])).collect()
    }
}
