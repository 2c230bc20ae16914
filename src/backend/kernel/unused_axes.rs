//! Finds axes whose values all run the same code in the same way. Only noise ranks such values, and the usual cause is
//! a parameter that never reaches the source.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use crate::config::experiment::Case;
use crate::model::{Key, Value};

/// A search compares few points that differ in only one axis. This many will do, even if they miss some values.
const ENOUGH_COMPARISONS: usize = 8;

#[derive(Default)]
pub struct UnusedAxes {
    /// By each point's ID: the point, and a hash of its compiled code and of how that is run.
    points: IndexMap<Key, (Case, Key)>,
}

impl UnusedAxes {
    pub fn has(&self, case: &Case) -> bool {
        self.points.contains_key(&case.id())
    }

    pub fn add(&mut self, case: &Case, work: Key) {
        self.points.insert(case.id(), (case.clone(), work));
    }

    pub fn warnings(&self) -> Vec<String> {
        let Some((case, _)) = self.points.values().next() else { return Vec::new() };
        let grid = &case.experiment.grid;
        let is_unused = |axis: &&str| grid.expand(axis).is_ok_and(|params| self.is_unused(&params, grid.params()));
        let warning = |axis| {
            format!(
                "the values of `{axis}` that were tried all compile to the same code and are launched alike, so only \
                 noise tells them apart; check that the source uses it"
            )
        };
        grid.axis_lengths().into_keys().filter(is_unused).map(warning).collect()
    }

    /// Whether points that differ only in the parameters of one `axis` always do the same work.
    fn is_unused(&self, axis: &[String], params: &[String]) -> bool {
        let (mut firsts, mut values, mut compared, mut comparisons) =
            (HashMap::new(), HashSet::new(), HashSet::new(), 0);
        for (case, work) in self.points.values() {
            let [value, others] = [true, false].map(|is_in_axis| {
                let chosen = params.iter().zip(&case.point).filter(|(name, _)| axis.contains(name) == is_in_axis);
                Key::of(&chosen.map(|(_, value)| value).collect::<Vec<&Value>>())
            });
            values.insert(value);
            let (first_value, first_work) = *firsts.entry(others).or_insert((value, *work));
            if first_work != *work {
                return false;
            }
            if first_value != value {
                compared.extend([first_value, value]);
                comparisons += 1;
            }
        }
        compared == values || comparisons >= ENOUGH_COMPARISONS
    }
}
