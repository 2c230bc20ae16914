//! The parts of a sample that aren't floating-point numbers: its labels, its exact integers and its printed units.

use indexmap::IndexSet;

use crate::model::{Exact, Sample};

/// The details of all samples. Most samples have none or repeat another's, so each distinct set is stored once.
#[derive(Debug, Default)]
pub struct SampleDetails {
    distinct: IndexSet<Details>,
    /// The rows that have details, in order, each with an index into `distinct`.
    rows: Vec<(u32, u32)>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Details {
    /// The labels, and the integers that their columns hold only rounded, by name.
    pub exact: Vec<(String, Exact)>,
    /// See [`Sample::units`].
    pub units: Vec<(String, String)>,
}

impl SampleDetails {
    pub(super) fn push(&mut self, row: usize, sample: &Sample) {
        let texts = sample.labels.iter().map(|(name, text)| (name.clone(), Exact::Text(text.clone())));
        let integers = sample.metrics.integers().iter().map(|(name, integer)| (name.clone(), Exact::Integer(*integer)));
        let details =
            Details { exact: texts.chain(integers).collect(), units: sample.units.clone().into_iter().collect() };
        if !details.exact.is_empty() || !details.units.is_empty() {
            self.rows.push((row as u32, self.distinct.insert_full(details).0 as u32));
        }
    }

    /// Whether any sample's value of a metric was printed with a unit.
    pub fn has_printed_unit(&self, metric: &str) -> bool {
        self.distinct.iter().flat_map(|details| &details.units).any(|(name, _)| name == metric)
    }

    pub fn printed_unit(&self, row: usize, metric: &str) -> Option<&str> {
        self.get(row)?.units.iter().find(|(name, _)| name == metric).map(|(_, unit)| unit.as_str())
    }

    pub fn get(&self, row: usize) -> Option<&Details> {
        let index = self.rows.binary_search_by_key(&(row as u32), |(row, _)| *row).ok()?;
        self.distinct.get_index(self.rows[index].1 as usize)
    }

    /// A sample's value of a text metric.
    pub fn text(&self, row: usize, name: &str) -> Option<&str> {
        self.get(row)?.exact.iter().find_map(|(known, value)| match value {
            Exact::Text(text) if known == name => Some(text.as_str()),
            _ => None,
        })
    }

    /// Whether some value of a metric is an integer that its column holds only rounded.
    pub fn is_rounded(&self, metric: &str) -> bool {
        let is_integer = |(name, value): &(String, Exact)| name == metric && matches!(value, Exact::Integer(_));
        self.distinct.iter().any(|details| details.exact.iter().any(is_integer))
    }
}
