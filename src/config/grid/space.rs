//! Presents a grid to a search strategy, with one dimension for each parameter that varies. A small grid is listed,
//! and a large one is sampled at random.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use super::axis::{Axis, AxisValues};
use super::walk::Walk;
use super::{Eligibility, Grid};
use crate::math::search::{Coordinates, SearchDimension, SearchSpace};
use crate::model::{Point, Result, Value};

/// The largest grid that is listed.
const MAX_LISTED: usize = 200_000;
/// How many random points are drawn to find the values of computed axes, if the grid isn't listed.
const DISCOVERY_DRAWS: usize = 2_000;

/// Converts between a grid's points and a search's coordinates, which are indices into each parameter's values.
pub struct GridSpace<'g> {
    grid: &'g Grid,
    walk: Walk<'g>,
    /// Some point of the grid. It supplies the parameters that don't vary.
    example: Point,
    levels: Vec<Levels>,
    dimensions: Vec<SearchDimension>,
    /// All the points, in order and as a set, if the grid is small enough.
    listed: Option<(Vec<Coordinates>, HashSet<Coordinates>)>,
    /// The listed points that the backend wants visited first.
    pub favourites: Vec<Coordinates>,
}

/// The distinct values of one parameter, sorted if they are all numbers.
struct Levels {
    slot: usize,
    values: Vec<Value>,
    indices: HashMap<ValueKey, u32>,
}

/// A value in a form that can be hashed, in which 2 and 2.0 are equal.
#[derive(PartialEq, Eq, Hash)]
enum ValueKey {
    Whole(i64),
    Other(String),
}

fn value_key(value: &Value) -> ValueKey {
    match value {
        Value::Int(whole) => ValueKey::Whole(*whole),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => ValueKey::Whole(*number as i64),
        other => ValueKey::Other(format!("{other:?}")),
    }
}

impl Levels {
    fn new<'v>(slot: usize, values: impl Iterator<Item = &'v Value>) -> Self {
        let mut distinct = IndexMap::new();
        values.for_each(|value| _ = distinct.entry(value_key(value)).or_insert(value));
        if distinct.values().all(|value| value.as_f64().is_some()) {
            distinct.sort_by(|_, a, _, b| a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(std::cmp::Ordering::Equal));
        }
        let values = distinct.values().copied().cloned().collect();
        Self { slot, values, indices: distinct.into_keys().zip(0..).collect() }
    }

    fn dimension(&self) -> SearchDimension {
        let numbers: Option<_> = self.values.iter().map(Value::as_f64).collect();
        numbers.map_or(SearchDimension::Categorical(self.values.len()), SearchDimension::Ordered)
    }
}

/// Returns the points that the backend doesn't reject, and its favourites among them. If it rejects every point, the
/// first is kept, so that the run reports the backend's reason.
fn filter_eligible(grid: &Grid, points: Vec<Point>) -> (Vec<Point>, Vec<Point>) {
    let (first, mut kept, mut favourites) = (points.first().cloned(), Vec::new(), IndexMap::new());
    for point in points {
        match grid.eligibility(&point) {
            Eligibility::Rejected(_) => continue,
            Eligibility::Favourite(key) if favourites.contains_key(&key) => continue,
            Eligibility::Favourite(key) => drop(favourites.insert(key, point.clone())),
            Eligibility::Ordinary => {}
        }
        kept.push(point);
    }
    kept.extend(first.filter(|_| kept.is_empty()));
    (kept, favourites.into_values().collect())
}

impl<'g> GridSpace<'g> {
    /// Returns `None` if no point can be found.
    pub fn new(grid: &'g Grid) -> Result<Option<Self>> {
        let walk = Walk::whole(grid);
        let listed = if grid.is_cheap_to_count() { grid.list_up_to(MAX_LISTED)? } else { None };
        let (listed, favourites) = listed.map(|points| filter_eligible(grid, points)).unzip();
        let mut random = Pcg64::seed_from_u64(0);
        let draws = match (&listed, grid.combinations()) {
            (Some(_), _) => 0,
            (None, Some(_)) => 1,
            (None, None) => DISCOVERY_DRAWS,
        };
        let drawn = (0..draws).map_while(|_| walk.draw(&mut random).transpose()).collect::<Result<Vec<_>>>()?;
        let seen = listed.as_ref().unwrap_or(&drawn);
        let Some(example) = seen.first().cloned() else { return Ok(None) };
        let mut levels = Vec::new();
        for axis in &grid.axes {
            levels.extend(axis.slots.iter().enumerate().map(|(offset, slot)| match &axis.values {
                AxisValues::Fixed(rows) if listed.is_none() => {
                    Levels::new(*slot, rows.iter().skip(offset).step_by(axis.slots.len()))
                }
                _ => Levels::new(*slot, seen.iter().map(|point| &point[*slot])),
            }));
        }
        levels.retain(|levels| levels.values.len() > 1);
        let dimensions = levels.iter().map(Levels::dimension).collect();
        let space = Self { grid, walk, example, levels, dimensions, listed: None, favourites: Vec::new() };
        let locate = |points: Vec<Point>| -> Vec<Coordinates> {
            points.iter().filter_map(|point| space.locate(|slot| Some(&point[slot]))).collect()
        };
        let listed = listed.map(locate).map(|all| (all.clone(), all.into_iter().collect()));
        let favourites = favourites.map(locate).unwrap_or_default();
        Ok(Some(Self { listed, favourites, ..space }))
    }

    pub fn example(&self) -> &Point {
        &self.example
    }

    /// The coordinates of a point, if the axes have its values. `value` gives the value in each slot.
    pub fn locate<'v>(&self, value: impl Fn(usize) -> Option<&'v Value>) -> Option<Coordinates> {
        self.levels.iter().map(|levels| levels.indices.get(&value_key(value(levels.slot)?)).copied()).collect()
    }

    /// The coordinates of exactly this point. A baseline may differ from the grid in a parameter that doesn't vary, and
    /// so has no dimension. [`locate`](Self::locate) would take it for a point of the grid.
    pub fn locate_exactly(&self, point: &[Value]) -> Option<Coordinates> {
        let mut constants = (0..self.grid.param_count).filter(|slot| self.levels.iter().all(|it| it.slot != *slot));
        let agrees = constants.all(|slot| value_key(&point[slot]) == value_key(&self.example[slot]));
        self.locate(|slot| Some(&point[slot])).filter(|_| agrees)
    }

    pub fn point(&self, coordinates: &[u32]) -> Result<Point> {
        let mut params = self.example[..self.grid.param_count].to_vec();
        for (levels, index) in self.levels.iter().zip(coordinates) {
            params[levels.slot] = levels.values[*index as usize].clone();
        }
        self.grid.complete_point(&params)
    }
}

impl SearchSpace for GridSpace<'_> {
    fn dimensions(&self) -> &[SearchDimension] {
        &self.dimensions
    }

    fn contains(&self, point: &[u32]) -> bool {
        if let Some((_, all)) = &self.listed {
            return all.contains(point);
        }
        // The levels of a fixed axis of one parameter are its values, so only rows and computed axes need checking.
        let should_check = |axis: &Axis| axis.slots.len() > 1 || axis.len().is_none();
        self.point(point).is_ok_and(|point| self.grid.contains_on_axes(&point, should_check))
    }

    fn listed(&self) -> Option<&[Coordinates]> {
        self.listed.as_ref().map(|(all, _)| all.as_slice())
    }

    fn draw(&self, random: &mut Pcg64) -> Option<Coordinates> {
        match self.listed() {
            Some(all) => all.choose(random).cloned(),
            None => (0..100)
                .map_while(|_| self.walk.draw(random).ok().flatten())
                .find_map(|point| self.locate(|slot| Some(&point[slot]))),
        }
    }
}
