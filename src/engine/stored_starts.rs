//! Reads `search.from_store`: the stored settings of similar problems, with which a search begins.

use std::path::Path;

use crate::config::experiment::Experiment;
use crate::config::grid::GridSpace;
use crate::math::search::{Coordinates, SearchSpace};
use crate::model::{Bindings, Result, Value};
use crate::results::store_file::{StoreEntry, StoreFile};

/// The most stored settings that one search begins with. The rest of its budget is for its own points.
const MAX_STARTS: usize = 3;
/// The most settings that are adapted to a problem in order to find those, since each costs a pass over its grid.
const MAX_ADAPTED: usize = 8;

#[derive(Default)]
pub struct StoredStarts {
    /// They may be stale, since a setting that was once good is still worth measuring.
    entries: Vec<StoreEntry>,
    params: Vec<String>,
    /// `objective.ignore`: the parameters that are said to make little difference to the best setting.
    ignored: Vec<String>,
}

impl StoredStarts {
    /// Without `store`, it reads the site's store.
    pub fn read(experiment: &Experiment, store: Option<&Path>) -> Result<Self> {
        if !experiment.search.from_store || !experiment.layout.is_search {
            return Ok(Self::default());
        }
        let entries = StoreFile::new(experiment, store).read()?;
        Ok(Self {
            entries: entries.sorted().into_iter().flat_map(StoreEntry::members).collect(),
            params: experiment.layout.params.clone(),
            ignored: experiment.objective.ignore.as_slice().to_vec(),
        })
    }

    /// The points of a problem's lattice to visit first, beginning with that of the most similar stored problem.
    pub fn for_problem(&self, problem: &Bindings, lattice: &GridSpace<'_>) -> Vec<Coordinates> {
        let mut ranked = Vec::new();
        for entry in &self.entries {
            let gap = |(name, value): (&String, &Value)| entry.problem.get(name).map_or(1.0, |it| distance(it, value));
            let differences = problem.iter().filter(|pair| !self.ignored.contains(pair.0) && gap(*pair) > 0.0).count();
            let own = lattice.locate(|slot| entry.setting.get(&self.params[slot])).filter(|it| lattice.contains(it));
            ranked.push(((differences, own.is_none()), problem.iter().map(gap).sum::<f64>(), own, &entry.setting));
        }
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let adapted = ranked.into_iter().take(MAX_ADAPTED);
        let mut starts = Vec::new();
        for point in adapted.filter_map(|(.., own, setting)| own.or_else(|| self.most_like(setting, lattice))) {
            if !starts.contains(&point) {
                starts.push(point);
            }
            if starts.len() == MAX_STARTS {
                break;
            }
        }
        starts
    }

    /// The point that is nearest to a setting, and the first of several such. A lattice that isn't listed has none.
    fn most_like(&self, setting: &Bindings, lattice: &GridSpace<'_>) -> Option<Coordinates> {
        let gap = |coordinates: &Coordinates| {
            let point = lattice.point(coordinates).ok()?;
            let values = self.params.iter().zip(point.iter());
            Some(values.filter_map(|(name, value)| Some(distance(setting.get(name)?, value))).sum::<f64>())
        };
        let gaps = lattice.listed()?.iter().filter_map(|point| Some((gap(point)?, point)));
        gaps.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, point)| point.clone())
    }
}

/// How unlike two values are, from 0 to 1. Numbers are compared by their ratio, and lists item by item.
fn distance(a: &Value, b: &Value) -> f64 {
    match (a, b) {
        _ if a.matches(b) => 0.0,
        (Value::List(a), Value::List(b)) => {
            let shared: f64 = a.iter().zip(b.iter()).map(|(a, b)| distance(a, b)).sum();
            (shared + a.len().abs_diff(b.len()) as f64) / a.len().max(b.len()).max(1) as f64
        }
        _ => a.as_f64().zip(b.as_f64()).map_or(1.0, |(a, b)| (a.asinh() - b.asinh()).abs().tanh()),
    }
}
