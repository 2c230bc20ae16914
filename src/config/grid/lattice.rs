//! A grid as a search sees it: a dimension for each parameter that varies, listed only if it is small.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::axis::Choices;
use super::walk::Walk;
use super::{Eligibility, Grid};
use crate::math::search::{Coordinates, Dimension, Space};
use crate::model::{Point, Result, Value};

const MOST_LISTED: usize = 200_000;
/// Random points from which the values of computed axes are learnt, where the grid isn't listed.
const SURVEY: usize = 2_000;

pub struct Lattice<'g> {
    grid: &'g Grid,
    walk: Walk<'g>,
    /// Any point, for the parameters that don't vary.
    template: Point,
    levels: Vec<Levels>,
    dimensions: Vec<Dimension>,
    listed: Option<(Vec<Coordinates>, HashSet<Coordinates>)>,
    /// The listed points that the backend wants visited first.
    pub favourites: Vec<Coordinates>,
}

struct Levels {
    slot: usize,
    values: Vec<Value>,
    places: HashMap<Identity, u32>,
}

/// A value that can be hashed.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Whole(i64),
    Other(String),
}

fn identity(value: &Value) -> Identity {
    match value {
        Value::Int(whole) => Identity::Whole(*whole),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => Identity::Whole(*number as i64),
        other => Identity::Other(format!("{other:?}")),
    }
}

impl Levels {
    fn new<'v>(slot: usize, values: impl Iterator<Item = &'v Value>) -> Self {
        let mut distinct = IndexMap::new();
        values.for_each(|value| _ = distinct.entry(identity(value)).or_insert(value));
        if distinct.values().all(|value| value.as_f64().is_some()) {
            distinct.sort_by(|_, a, _, b| a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(std::cmp::Ordering::Equal));
        }
        Self {
            slot,
            values: distinct.values().copied().cloned().collect(),
            places: distinct.into_keys().zip(0..).collect(),
        }
    }

    fn dimension(&self) -> Dimension {
        self.values
            .iter()
            .map(Value::as_f64)
            .collect::<Option<_>>()
            .map_or(Dimension::Categorical(self.values.len()), Dimension::Ordered)
    }
}

/// The points that the backend doesn't reject, and its favourites. If it rejects all, one stays to say why.
fn screen(grid: &Grid, points: Vec<Point>) -> (Vec<Point>, Vec<Point>) {
    let (first, mut kept, mut favourites) = (points.first().cloned(), Vec::new(), IndexMap::new());
    for point in points {
        match grid.prospect(&point) {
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

impl<'g> Lattice<'g> {
    /// `None` where no point can be found.
    pub fn new(grid: &'g Grid) -> Result<Option<Self>> {
        let walk = Walk::whole(grid);
        let listed = if grid.is_cheap_to_count() { grid.list_up_to(MOST_LISTED)? } else { None };
        let (listed, favourites) = listed.map(|points| screen(grid, points)).unzip();
        let mut random = Pcg64::seed_from_u64(0);
        let draws = if grid.combinations().is_some() { 1 } else { SURVEY };
        let drawn = if listed.is_some() {
            Vec::new()
        } else {
            (0..draws).map_while(|_| walk.draw(&mut random).transpose()).collect::<Result<_>>()?
        };
        let seen = listed.as_ref().unwrap_or(&drawn);
        let Some(template) = seen.first().cloned() else { return Ok(None) };
        let mut levels = Vec::new();
        for axis in &grid.axes {
            levels.extend(axis.slots.iter().enumerate().map(|(offset, slot)| match &axis.choices {
                Choices::Fixed(rows) if listed.is_none() => {
                    Levels::new(*slot, rows.iter().skip(offset).step_by(axis.slots.len()))
                }
                _ => Levels::new(*slot, seen.iter().map(|point| &point[*slot])),
            }));
        }
        levels.retain(|levels| levels.values.len() > 1);
        let mut lattice = Self {
            grid,
            walk,
            template,
            dimensions: levels.iter().map(Levels::dimension).collect(),
            levels,
            listed: None,
            favourites: Vec::new(),
        };
        let locate = |points: Vec<Point>| -> Vec<Coordinates> {
            points.iter().filter_map(|point| lattice.locate(|slot| Some(&point[slot]))).collect()
        };
        let (coordinates, favourites) = (listed.map(locate), favourites.map(locate));
        lattice.listed = coordinates.map(|all| (all.clone(), all.into_iter().collect()));
        lattice.favourites = favourites.unwrap_or_default();
        Ok(Some(lattice))
    }

    pub fn example(&self) -> &Point {
        &self.template
    }

    /// The place of the point whose value in each slot is given, if the axes have those values.
    pub fn locate<'v>(&self, value: impl Fn(usize) -> Option<&'v Value>) -> Option<Coordinates> {
        self.levels.iter().map(|levels| levels.places.get(&identity(value(levels.slot)?)).copied()).collect()
    }

    pub fn point(&self, coordinates: &[u32]) -> Result<Point> {
        let mut params = self.template[..self.grid.params].to_vec();
        self.levels
            .iter()
            .zip(coordinates)
            .for_each(|(levels, place)| params[levels.slot] = levels.values[*place as usize].clone());
        self.grid.complete(&params)
    }
}

impl Space for Lattice<'_> {
    fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    fn contains(&self, point: &[u32]) -> bool {
        match &self.listed {
            Some((_, all)) => all.contains(point),
            // A lone parameter's levels are its axis, so only rows and computed axes need looking at.
            None => self
                .point(point)
                .is_ok_and(|point| self.grid.admits(&point, |axis| axis.slots.len() > 1 || axis.len().is_none())),
        }
    }

    fn listed(&self) -> Option<&[Coordinates]> {
        self.listed.as_ref().map(|(all, _)| all.as_slice())
    }

    fn draw(&self, random: &mut Pcg64) -> Option<Coordinates> {
        use rand::seq::IndexedRandom;
        match self.listed() {
            Some(all) => all.choose(random).cloned(),
            None => (0..100)
                .map_while(|_| self.walk.draw(random).ok().flatten())
                .find_map(|point| self.locate(|slot| Some(&point[slot]))),
        }
    }
}
