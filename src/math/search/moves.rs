//! Ways to derive candidate points from known ones. The results are on the grid, but may violate its constraints.

use rand::RngExt;
use rand_pcg::Pcg64;

use super::{Coordinates, SearchDimension, SearchSpace};

/// On an axis with more levels than this, neighbours are sampled instead of enumerated.
const MAX_LEVELS_ENUMERATED: usize = 40;
/// The number of compass steps that span a long axis. Finer steps would gain too little to be worth a measurement.
const MAX_COMPASS_STEPS: usize = 64;

/// A random valid point, which may have been visited.
pub fn random_point(space: &dyn SearchSpace, rng: &mut Pcg64) -> Option<Coordinates> {
    match space.listed() {
        Some([]) => None,
        Some(listed) => Some(listed[rng.random_range(0..listed.len())].clone()),
        None => space.draw(rng),
    }
}

/// At most `limit` points that differ from `point` on one axis.
pub fn neighbours(dimensions: &[SearchDimension], point: &[u32], limit: usize, rng: &mut Pcg64) -> Vec<Coordinates> {
    let mut changes = Vec::new();
    for (axis, dimension) in dimensions.iter().enumerate() {
        if dimension.levels() <= MAX_LEVELS_ENUMERATED {
            changes.extend((0..dimension.levels() as u32).map(|level| (axis, level)));
        } else {
            changes.extend((0..MAX_LEVELS_ENUMERATED).map(|_| (axis, other_level(dimension, point[axis], rng))));
        }
    }
    changes.retain(|&(axis, level)| point[axis] != level);
    while changes.len() > limit {
        changes.swap_remove(rng.random_range(0..changes.len()));
    }
    changes.into_iter().map(|(axis, level)| with_level(point, axis, level)).collect()
}

/// The points one small step up and down each dense axis, as in a compass search. Each comes with its axis.
pub fn compass_steps(dimensions: &[SearchDimension], point: &[u32]) -> Vec<(usize, Coordinates)> {
    let mut found = Vec::new();
    for (axis, dimension) in dimensions.iter().enumerate().filter(|(_, dimension)| dimension.is_dense()) {
        let step = dimension.levels().div_ceil(MAX_COMPASS_STEPS) as u32;
        let levels = [point[axis].checked_sub(step), point[axis].checked_add(step)].into_iter().flatten();
        let on_axis = levels.filter(|&level| (level as usize) < dimension.levels());
        found.extend(on_axis.map(|level| (axis, with_level(point, axis, level))));
    }
    found
}

fn with_level(point: &[u32], axis: usize, level: u32) -> Coordinates {
    let mut changed = Coordinates::from(point);
    changed[axis] = level;
    changed
}

/// Takes one step along each of two axes. This follows a ridge on which one size trades off against another.
pub fn diagonal(dimensions: &[SearchDimension], point: &[u32], rng: &mut Pcg64) -> Coordinates {
    let mut moved = Coordinates::from(point);
    let mut varying = varying_axes(dimensions);
    for _ in 0..varying.len().min(2) {
        let axis = varying.swap_remove(rng.random_range(0..varying.len()));
        moved[axis] = step_along(&dimensions[axis], point[axis], 1, rng);
    }
    moved
}

/// Changes a few axes at once, some of them to the levels of `mate`. This reaches valid points that single steps can't,
/// where constraints tie axes together.
pub fn mutate(dimensions: &[SearchDimension], point: &[u32], mate: &[u32], rng: &mut Pcg64) -> Coordinates {
    let mut child = Coordinates::from(point);
    let varying = varying_axes(dimensions);
    for _ in 0..rng.random_range(2..=4).min(varying.len()) {
        let axis = varying[rng.random_range(0..varying.len())];
        let inherits = mate[axis] != point[axis] && rng.random_bool(0.5);
        child[axis] = if inherits { mate[axis] } else { other_level(&dimensions[axis], point[axis], rng) };
    }
    child
}

fn varying_axes(dimensions: &[SearchDimension]) -> Vec<usize> {
    (0..dimensions.len()).filter(|&axis| dimensions[axis].levels() > 1).collect()
}

/// Picks another level. The step size is log-uniform, so a long axis gets both large and small steps.
fn other_level(dimension: &SearchDimension, level: u32, rng: &mut Pcg64) -> u32 {
    let step = (dimension.levels() as f64).powf(rng.random());
    step_along(dimension, level, step as i64, rng)
}

/// Moves `step` levels up or down an ordered axis, or to any other choice of a categorical one. The axis must have at
/// least two levels.
fn step_along(dimension: &SearchDimension, level: u32, step: i64, rng: &mut Pcg64) -> u32 {
    let (levels, level) = (dimension.levels() as i64, i64::from(level));
    let moved = match dimension {
        SearchDimension::Categorical(_) => (level + rng.random_range(1..levels)) % levels,
        SearchDimension::Ordered(_) => {
            let upwards = level == 0 || (level < levels - 1 && rng.random_bool(0.5));
            (if upwards { level + step } else { level - step }).clamp(0, levels - 1)
        }
    };
    moved as u32
}
