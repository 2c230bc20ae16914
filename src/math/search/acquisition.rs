//! Finds the unvisited point with the highest acquisition value, among a bounded number of candidates.

use indexmap::IndexSet;
use rand::RngExt;
use rand_pcg::Pcg64;

use super::moves::{compass_steps, diagonal, mutate, neighbours, random_point};
use super::posterior::Posterior;
use super::priors::Priors;
use super::{Coordinates, SearchSpace};

/// The number of best points whose neighbours are all candidates.
const EXPANDED_PARENTS: usize = 2;
const MAX_NEIGHBOURS: usize = 128;
const DIAGONALS: usize = 32;
const MUTANTS: usize = 64;
const RANDOM_DRAWS: usize = 32;
const MAX_HILL_CLIMBING_STEPS: usize = 3;
/// Before this many points are visited, the best is seldom good enough to be worth refining.
const POINTS_BEFORE_COMPASS_STEPS: usize = 20;

/// On every second turn, returns the most promising untried step from the first parent along a dense axis.
///
/// A model that favours powers of two expects little of the 9 next to a good 8, and so never learns that the axis is
/// smooth. A front spreads along some axes by itself, so it takes steps only along those on which most parents agree.
pub fn compass_step(
    space: &dyn SearchSpace,
    posterior: &Posterior<'_>,
    parents: &[Coordinates],
    visited: &IndexSet<Coordinates>,
) -> Option<Coordinates> {
    if visited.len() < POINTS_BEFORE_COMPASS_STEPS || visited.len() % 2 == 1 {
        return None;
    }
    let first = parents.first()?;
    let is_worth_trying = |axis: usize, step: &[u32]| {
        let agreeing = parents.iter().filter(|parent| parent[axis] == first[axis]).count();
        let is_new_level = visited.iter().all(|point| point.get(axis) != Some(&step[axis]));
        posterior.objectives() == 1 || (2 * agreeing > parents.len() && is_new_level)
    };
    let steps = compass_steps(space.dimensions(), first).into_iter();
    let untried = steps.filter(|(axis, step)| is_worth_trying(*axis, step) && !visited.contains(step));
    let valued = (untried.filter(|(_, step)| space.contains(step)))
        .filter_map(|(_, step)| Some((posterior.acquisition_above(&step, f64::NEG_INFINITY)?, step)));
    valued.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, step)| step)
}

/// Returns the best of these candidates: points near the parents, the top points of earlier runs, and random points.
/// It then improves that point by hill climbing.
pub fn best_candidate(
    space: &dyn SearchSpace,
    priors: &Priors,
    posterior: &Posterior<'_>,
    parents: &[Coordinates],
    visited: &IndexSet<Coordinates>,
    rng: &mut Pcg64,
) -> Option<Coordinates> {
    let dimensions = space.dimensions();
    let mut candidates = Vec::new();
    for parent in parents.iter().take(EXPANDED_PARENTS) {
        candidates.extend(neighbours(dimensions, parent, MAX_NEIGHBOURS, rng));
        candidates.extend((0..DIAGONALS).map(|_| diagonal(dimensions, parent, rng)));
    }
    candidates.extend_from_slice(&priors.top_points);
    for _ in 0..if parents.is_empty() { 0 } else { MUTANTS } {
        let [parent, mate] = [(); 2].map(|()| &parents[rng.random_range(0..parents.len())]);
        candidates.push(mutate(dimensions, parent, mate, rng));
    }
    candidates.extend((0..RANDOM_DRAWS).map_while(|_| random_point(space, rng)));

    let (mut seen, mut best, mut best_value) = (IndexSet::new(), None, f64::NEG_INFINITY);
    for step in 0..=MAX_HILL_CLIMBING_STEPS {
        let previous_best = best.clone();
        for point in candidates.drain(..) {
            if !visited.contains(&point)
                && seen.insert(point.clone())
                && space.contains(&point)
                && let Some(value) = posterior.acquisition_above(&point, best_value)
            {
                (best, best_value) = (Some(point), value);
            }
        }
        if step == MAX_HILL_CLIMBING_STEPS || best == previous_best {
            break;
        }
        candidates = neighbours(dimensions, best.as_ref()?, MAX_NEIGHBOURS, rng);
    }
    best
}
