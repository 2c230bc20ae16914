//! The problems that share one setting. Without `objective.across`, each problem is a group of its own.

use super::lookup::Lookup;
use crate::math::stats;
use crate::model::{Bindings, Point, Result};
use crate::results::store_file::{Entries, StoreEntry};

/// A setting, as its point in each problem of a [`Group`].
pub type Points = Vec<Point>;

pub struct Group {
    /// The values that its problems have in common.
    pub values: Bindings,
    pub problems: Vec<Bindings>,
    /// What the store held for each problem before measuring, to detect a concurrent writer.
    pub stored: Vec<Option<StoreEntry>>,
}

/// A setting from the store that the experiment still allows.
pub struct StoredPoints {
    pub points: Points,
    /// Whether it was stored for the current code, objectives and limits.
    pub is_current: bool,
}

impl Group {
    pub fn of(lookup: &Lookup<'_>, problem: &Bindings) -> Result<Self> {
        let problems = lookup.group_of(problem)?;
        let stored = problems.iter().map(|problem| lookup.entries.get(problem).cloned()).collect();
        Ok(Self { values: lookup.loaded.experiment.layout.group_of(problem), problems, stored })
    }

    /// The setting's points, if the experiment allows it in every problem.
    pub fn points(&self, lookup: &Lookup<'_>, setting: &Bindings, is_off_grid: bool) -> Result<Option<Points>> {
        let point = if is_off_grid { Lookup::point_off_the_axes } else { Lookup::point };
        self.problems.iter().map(|problem| point(lookup, problem, setting)).collect()
    }

    /// The baseline, if there is one and it is the same setting in every problem.
    pub fn baseline(&self, lookup: &Lookup<'_>) -> Result<Option<Points>> {
        let experiment = &lookup.loaded.experiment;
        let points: Option<Points> =
            self.problems.iter().map(|problem| experiment.baseline_for_problem(problem)).collect::<Result<_>>()?;
        Ok(points.filter(|points| points.windows(2).all(|it| lookup.setting_of(&it[0]) == lookup.setting_of(&it[1]))))
    }

    pub fn first_stored(&self) -> Option<&StoreEntry> {
        self.stored.iter().flatten().next()
    }

    /// The stored setting, or each setting of a stored front.
    pub fn stored_points(&self, lookup: &mut Lookup<'_>, is_off_grid: bool) -> Result<Vec<StoredPoints>> {
        let mut found = Vec::new();
        for member in self.first_stored().into_iter().flat_map(StoreEntry::members) {
            let Some(points) = self.points(lookup, &member.setting, is_off_grid)? else { continue };
            let mut is_current = true;
            for (point, stored) in points.iter().zip(&self.stored) {
                let same = stored.iter().flat_map(StoreEntry::members).find(|it| it.setting == member.setting);
                is_current &= same.map_or(Ok(false), |same| lookup.is_current(point, same.code))?;
            }
            found.push(StoredPoints { points, is_current });
        }
        Ok(found)
    }

    /// Whether the store still holds what it held before measuring.
    pub fn is_untouched(&self, entries: &Entries) -> bool {
        self.problems.iter().zip(&self.stored).all(|(problem, stored)| entries.get(problem) == stored.as_ref())
    }
}

/// Joins a setting's series in each problem into one: the geometric mean of each round. It is empty if a series is, or
/// if there are several and a reading is at or below zero.
pub fn geometric_means(series: &[&[f64]]) -> Vec<f64> {
    if let [only] = series {
        return only.to_vec();
    }
    let rounds = series.iter().map(|readings| readings.len()).min().unwrap_or(0);
    let mean = |round: usize| {
        let logs = series.iter().map(|readings| stats::ratio(readings[round], 1.0).map(f64::ln));
        Some((logs.sum::<Option<f64>>()? / series.len() as f64).exp())
    };
    (0..rounds).map(mean).collect::<Option<_>>().unwrap_or_default()
}
