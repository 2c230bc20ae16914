//! Counts points without listing them. Axes that no constraint links are counted apart and multiplied.

use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexMap;

use super::axis::{Axis, Choices};
use super::walk::{Sink, Walk};
use super::{Formula, Grid};
use crate::model::{Result, Value};

#[derive(Debug, Clone, PartialEq)]
pub struct GridCounts {
    pub points: u128,
    /// By constraint. A point that breaks several counts for the first to be applied.
    pub rejected: IndexMap<String, u128>,
}

struct Tally<'a> {
    kept: u128,
    rejected: Vec<u128>,
    /// Points kept on all threads, in units of [`Tally::BATCH`].
    batches: &'a AtomicU64,
    limit: u128,
}

impl Tally<'_> {
    const BATCH: u128 = 1_024;
}

impl Sink for Tally<'_> {
    fn keep(&mut self, _: &[Value]) -> bool {
        self.kept += 1;
        let everywhere = || u128::from(self.batches.fetch_add(1, Ordering::Relaxed)) * Self::BATCH;
        self.kept <= self.limit && (!self.kept.is_multiple_of(Self::BATCH) || everywhere() <= self.limit)
    }

    fn reject(&mut self, constraint: usize, points: impl FnOnce() -> u128) {
        self.rejected[constraint] = self.rejected[constraint].saturating_add(points());
    }

    fn absorb(&mut self, later: Self) {
        self.kept += later.kept;
        self.rejected.iter_mut().zip(later.rejected).for_each(|(total, more)| *total = total.saturating_add(more));
    }
}

impl Grid {
    pub fn census(&self) -> Result<GridCounts> {
        self.count(u128::MAX)
    }

    /// The census, unless there are more than `limit` points.
    pub fn census_up_to(&self, limit: u128) -> Result<Option<GridCounts>> {
        Ok(Some(self.count(limit)?).filter(|census| census.points <= limit))
    }

    /// Whether counting is sure to take no more than a few seconds.
    pub fn is_cheap_to_count(&self) -> bool {
        // A computed axis is taken to be of modest length, and few of those offered apply to any one point.
        let length = |axis: &&Axis| axis.len().unwrap_or(if matches!(axis.choices, Choices::Offered) { 2 } else { 16 });
        self.families().iter().all(|family| family.iter().map(length).fold(1, usize::saturating_mul) <= 100_000_000)
    }

    fn count(&self, limit: u128) -> Result<GridCounts> {
        let mut points = 1_u128;
        let mut rejected = vec![0_u128; self.constraints.len()];
        for (index, family) in std::iter::once(Vec::new()).chain(self.families()).enumerate() {
            let batches = AtomicU64::new(0);
            let new_tally = || Tally { kept: 0, rejected: vec![0; self.constraints.len()], batches: &batches, limit };
            let tally = Walk::over(self, family.into_iter(), index == 0).run(new_tally)?;
            let combinations = tally.rejected.iter().fold(tally.kept, |sum, count| sum.saturating_add(*count));
            for (total, here) in rejected.iter_mut().zip(tally.rejected) {
                *total = total.saturating_mul(combinations).saturating_add(here.saturating_mul(points));
            }
            points = points.saturating_mul(tally.kept);
        }
        Ok(GridCounts {
            points,
            rejected: self.constraints.iter().map(|rule| rule.formula.name.clone()).zip(rejected).collect(),
        })
    }

    /// Which slots a formula reads, directly or through derived values.
    pub(super) fn needs(&self, formula: &Formula) -> Vec<bool> {
        let mut needs = vec![false; self.names.len()];
        formula.reads.iter().for_each(|slot| needs[*slot] = true);
        for derived in self.derived.iter().rev() {
            if needs[derived.slot] {
                derived.formula.reads.iter().for_each(|slot| needs[*slot] = true);
            }
        }
        needs
    }

    /// The axes that aren't constants, grouped so that no expression reads from two groups.
    pub(super) fn families(&self) -> Vec<Vec<&Axis>> {
        let axes: Vec<&Axis> = self.axes.iter().filter(|axis| axis.len() != Some(1)).collect();
        let computed = axes.iter().filter(|axis| axis.len().is_none()).map(|axis| {
            let reads = axis.reads();
            (0..self.names.len()).map(|slot| slot == axis.slots[0] || reads.contains(&slot)).collect()
        });
        let mut family: Vec<usize> = (0..axes.len()).collect();
        for needs in self.constraints.iter().map(|rule| self.needs(&rule.formula)).chain(computed) {
            let linked: Vec<usize> = (0..axes.len())
                .filter(|index| axes[*index].slots.iter().any(|slot| needs[*slot]))
                .map(|index| family[index])
                .collect();
            family.iter_mut().filter(|label| linked.contains(label)).for_each(|label| *label = linked[0]);
        }
        let mut families: IndexMap<usize, Vec<&Axis>> = IndexMap::new();
        family.into_iter().zip(axes).for_each(|(label, axis)| families.entry(label).or_default().push(axis));
        families.into_values().collect()
    }
}
