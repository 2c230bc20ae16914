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

    /// `driver_code` hashes the code that a point's hash lacks. It is slow, so it gets only points that are otherwise
    /// alike, until two of them differ.
    pub fn warnings(&self, mut driver_code: impl FnMut(&Case) -> Option<Key>) -> Vec<String> {
        let Some((case, _)) = self.points.values().next() else { return Vec::new() };
        let grid = &case.experiment.grid;
        let mut is_same =
            |[first, second]: [&Case; 2]| driver_code(first).is_some_and(|it| driver_code(second) == Some(it));
        let is_unused = |axis: &&str| {
            let pairs = grid.expand(axis).ok().and_then(|params| self.pairs_if_all_alike(&params, grid.params()));
            pairs.is_some_and(|pairs| pairs.into_iter().all(&mut is_same))
        };
        let warning = |axis| {
            format!(
                "the values of `{axis}` that were tried all compile to the same code and are launched alike, so only \
                 noise tells them apart; check that the source uses it"
            )
        };
        grid.axis_lengths().into_keys().filter(is_unused).map(warning).collect()
    }

    /// Pairs of points that differ only in the parameters of one `axis`, if there are enough and each has one hash.
    fn pairs_if_all_alike(&self, axis: &[String], params: &[String]) -> Option<Vec<[&Case; 2]>> {
        let (mut firsts, mut values, mut compared, mut pairs) =
            (HashMap::new(), HashSet::new(), HashSet::new(), Vec::new());
        for (case, work) in self.points.values() {
            let [value, others] = [true, false].map(|is_in_axis| {
                let chosen = params.iter().zip(&case.point).filter(|(name, _)| axis.contains(name) == is_in_axis);
                Key::of(&chosen.map(|(_, value)| value).collect::<Vec<&Value>>())
            });
            values.insert(value);
            let (first, first_value, first_work) = *firsts.entry(others).or_insert((case, value, *work));
            if first_work != *work {
                return None;
            }
            if first_value != value {
                compared.extend([first_value, value]);
                pairs.push([first, case]);
            }
        }
        (compared == values || pairs.len() >= ENOUGH_COMPARISONS).then_some(pairs)
    }
}
