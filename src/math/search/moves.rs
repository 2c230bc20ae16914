//! Ways to get from one point to another. They keep to the grid, but may break constraints.

use rand::RngExt;
use rand_pcg::Pcg64;

use super::{Coordinates, Dimension, Space};

/// A longer axis is sampled rather than walked.
const MOST_LEVELS_WALKED: usize = 40;

pub fn any_point(space: &dyn Space, random: &mut Pcg64) -> Option<Coordinates> {
    match space.listed() {
        Some([]) => None,
        Some(listed) => Some(listed[random.random_range(0..listed.len())].clone()),
        None => space.draw(random),
    }
}

/// At most `limit` points that differ from `point` on one axis.
pub fn neighbours(dimensions: &[Dimension], point: &[u32], limit: usize, random: &mut Pcg64) -> Vec<Coordinates> {
    let mut changes = Vec::new();
    for (axis, dimension) in dimensions.iter().enumerate() {
        if dimension.levels() <= MOST_LEVELS_WALKED {
            changes.extend((0..dimension.levels() as u32).map(|level| (axis, level)));
        } else {
            changes.extend((0..MOST_LEVELS_WALKED).map(|_| (axis, other_level(dimension, point[axis], random))));
        }
    }
    changes.retain(|&(axis, level)| point[axis] != level);
    while changes.len() > limit {
        changes.swap_remove(random.random_range(0..changes.len()));
    }
    let changed = |(axis, level): (usize, u32)| {
        let mut neighbour = Coordinates::from(point);
        neighbour[axis] = level;
        neighbour
    };
    changes.into_iter().map(changed).collect()
}

/// One step along each of two axes, which follows a ridge where one size trades against another.
pub fn diagonal(dimensions: &[Dimension], point: &[u32], random: &mut Pcg64) -> Coordinates {
    let mut moved = Coordinates::from(point);
    let mut varying = varying_axes(dimensions);
    for _ in 0..varying.len().min(2) {
        let axis = varying.swap_remove(random.random_range(0..varying.len()));
        moved[axis] = stepped(&dimensions[axis], point[axis], 1, random);
    }
    moved
}

/// Changes a few axes at once, some to the levels of `mate`. That crosses gaps where constraints tie axes together.
pub fn mutant(dimensions: &[Dimension], point: &[u32], mate: &[u32], random: &mut Pcg64) -> Coordinates {
    let mut mutant = Coordinates::from(point);
    let varying = varying_axes(dimensions);
    for _ in 0..random.random_range(2..=4).min(varying.len()) {
        let axis = varying[random.random_range(0..varying.len())];
        let inherits = mate[axis] != point[axis] && random.random_bool(0.5);
        mutant[axis] = if inherits { mate[axis] } else { other_level(&dimensions[axis], point[axis], random) };
    }
    mutant
}

fn varying_axes(dimensions: &[Dimension]) -> Vec<usize> {
    (0..dimensions.len()).filter(|&axis| dimensions[axis].levels() > 1).collect()
}

/// Every scale of step is as likely as any other, so a long axis gets both leaps and fine steps.
fn other_level(dimension: &Dimension, level: u32, random: &mut Pcg64) -> u32 {
    let step = (dimension.levels() as f64).powf(random.random());
    stepped(dimension, level, step as i64, random)
}

/// Up or down an ordered axis, or to any other choice of a categorical one. The axis has two levels or more.
fn stepped(dimension: &Dimension, level: u32, step: i64, random: &mut Pcg64) -> u32 {
    let (levels, level) = (dimension.levels() as i64, i64::from(level));
    let moved = match dimension {
        Dimension::Categorical(_) => (level + random.random_range(1..levels)) % levels,
        Dimension::Ordered(_) => {
            let upwards = level == 0 || (level < levels - 1 && random.random_bool(0.5));
            (if upwards { level + step } else { level - step }).clamp(0, levels - 1)
        }
    };
    moved as u32
}
