//! Counts points without listing them. Groups of axes that no expression links are counted separately, and their
//! counts are multiplied.

use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::IndexMap;

use super::axis::{Axis, AxisValues};
use super::walk::{Sink, Walk};
use super::{Formula, Grid};
use crate::model::{Result, Value};

#[derive(Debug, Clone, PartialEq)]
pub struct GridCounts {
    /// The points that the constraints keep.
    pub points: u128,
    /// The points that each constraint rejects. A point that breaks several counts only for the first to be applied.
    pub rejected: IndexMap<String, u128>,
}

/// Threads add to their shared count once for this many points, since doing so for each would be slow.
const BATCH: u128 = 1_024;

/// Counts the points of a walk, and stops it once there are more than `limit`.
struct Counter<'a> {
    kept: u128,
    rejected: Vec<u128>,
    /// The points kept on all threads, in units of [`BATCH`].
    batches: &'a AtomicU64,
    limit: u128,
}

impl Sink for Counter<'_> {
    fn keep(&mut self, _: &[Value]) -> bool {
        self.kept += 1;
        let on_all_threads = || u128::from(self.batches.fetch_add(1, Ordering::Relaxed)) * BATCH;
        self.kept <= self.limit && (!self.kept.is_multiple_of(BATCH) || on_all_threads() <= self.limit)
    }

    fn reject(&mut self, constraint: usize, points: impl FnOnce() -> u128) {
        self.rejected[constraint] = self.rejected[constraint].saturating_add(points());
    }

    fn merge(&mut self, later: Self) {
        self.kept += later.kept;
        self.rejected.iter_mut().zip(later.rejected).for_each(|(total, more)| *total = total.saturating_add(more));
    }
}

impl Grid {
    pub fn counts(&self) -> Result<GridCounts> {
        self.count_up_to(u128::MAX)
    }

    /// Whether counting is expected to take no more than a few seconds.
    pub fn is_cheap_to_count(&self) -> bool {
        // These lengths are guesses. An offered axis is short, since few of a backend's parameters apply to one point.
        let length = |axis: &&Axis| axis.len().unwrap_or(if let AxisValues::Offered = axis.values { 2 } else { 16 });
        let size = |group: &Vec<&Axis>| group.iter().map(length).fold(1, usize::saturating_mul);
        self.independent_groups().iter().all(|group| size(group) <= 100_000_000)
    }

    /// Counts the points. If the result has more than `limit`, counting may have stopped early.
    pub(super) fn count_up_to(&self, limit: u128) -> Result<GridCounts> {
        let mut points = 1_u128;
        let mut rejected = vec![0_u128; self.constraints.len()];
        // The first group has no axes. It applies the constraints that read only constants.
        for (index, group) in std::iter::once(Vec::new()).chain(self.independent_groups()).enumerate() {
            let batches = &AtomicU64::new(0);
            let new_counter = || Counter { kept: 0, rejected: vec![0; self.constraints.len()], batches, limit };
            let counter = Walk::over(self, group.into_iter(), index == 0).run(new_counter)?;
            let combinations = counter.rejected.iter().fold(counter.kept, |sum, count| sum.saturating_add(*count));
            for (total, in_group) in rejected.iter_mut().zip(counter.rejected) {
                *total = total.saturating_mul(combinations).saturating_add(in_group.saturating_mul(points));
            }
            points = points.saturating_mul(counter.kept);
        }
        let names = self.constraints.iter().map(|constraint| constraint.formula.name.clone());
        Ok(GridCounts { points, rejected: names.zip(rejected).collect() })
    }

    /// For each slot, whether a formula reads it, directly or through derived values.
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
    fn independent_groups(&self) -> Vec<Vec<&Axis>> {
        let axes: Vec<&Axis> = self.varying_axes().collect();
        let computed = axes.iter().filter(|axis| axis.len().is_none()).map(|axis| {
            let reads = axis.reads();
            (0..self.names.len()).map(|slot| slot == axis.slots[0] || reads.contains(&slot)).collect()
        });
        // Each axis starts with a label of its own. The groups of the axes that one expression links get one label.
        let mut labels: Vec<usize> = (0..axes.len()).collect();
        for needs in self.constraints.iter().map(|constraint| self.needs(&constraint.formula)).chain(computed) {
            let read = axes.iter().zip(&labels).filter(|(axis, _)| axis.slots.iter().any(|slot| needs[*slot]));
            let linked: Vec<usize> = read.map(|(_, label)| *label).collect();
            labels.iter_mut().filter(|label| linked.contains(label)).for_each(|label| *label = linked[0]);
        }
        let mut groups: IndexMap<usize, Vec<&Axis>> = IndexMap::new();
        labels.into_iter().zip(axes).for_each(|(label, axis)| groups.entry(label).or_default().push(axis));
        groups.into_values().collect()
    }
}
