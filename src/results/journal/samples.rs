use indexmap::{IndexMap, IndexSet};

use crate::model::{Key, Phase, Sample, limits};

/// Samples in the order taken, by column, since there may be millions. NaN stands for missing.
#[derive(Debug, Default)]
pub struct Samples {
    pub phase: Vec<Phase>,
    /// The default key for a sample that isn't final.
    pub heat: Vec<Key>,
    pub round: Vec<u32>,
    pub elapsed: Vec<f64>,
    /// An index into `nodes`.
    pub node: Vec<u32>,
    pub nodes: IndexSet<String>,
    pub metrics: IndexMap<String, Vec<f64>>,
}

impl Samples {
    pub fn len(&self) -> usize {
        self.phase.len()
    }

    /// Returns whether there was a column for each of its metrics.
    pub(super) fn push(&mut self, sample: &Sample) -> bool {
        let (row, mut is_whole) = (self.len(), true);
        self.phase.push(sample.phase);
        self.heat.push(sample.heat.unwrap_or_default());
        self.round.push(sample.round);
        self.elapsed.push(sample.elapsed);
        let same_node = self.node.last().copied().filter(|last| self.nodes[*last as usize] == sample.node);
        self.node.push(same_node.unwrap_or_else(|| self.nodes.insert_full(sample.node.clone()).0 as u32));
        self.metrics.values_mut().for_each(|column| column.push(f64::NAN));
        for (position, (name, value)) in sample.metrics.iter().enumerate() {
            if self.metrics.len() >= limits::COLUMNS && !self.metrics.contains_key(name) {
                is_whole = false;
                continue;
            }
            // Nearly every sample has the same metrics in the same order, which saves hashing.
            let column = match self.metrics.get_index_mut(position) {
                Some((known, column)) if known == name => column,
                _ => self.metrics.entry(name.into()).or_insert_with(|| vec![f64::NAN; row + 1]),
            };
            column[row] = value;
        }
        is_whole
    }

    /// One sample's value for each of `names`.
    pub fn row<'a>(&self, row: usize, names: impl IntoIterator<Item = &'a String>) -> Vec<f64> {
        names.into_iter().map(|name| self.metrics.get(name).map_or(f64::NAN, |column| column[row])).collect()
    }
}
