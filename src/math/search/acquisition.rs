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

/// On every second turn, returns the most promising untried step from the best point along a dense axis.
///
/// A model that favours powers of two expects little of the 9 next to a good 8, and so never learns that the axis is
/// smooth. A front has no single best point, and is found more slowly with these steps.
pub fn compass_step(
    space: &dyn SearchSpace,
    posterior: &Posterior<'_>,
    best: &[u32],
    visited: &IndexSet<Coordinates>,
) -> Option<Coordinates> {
    if posterior.objectives() > 1 || visited.len() < POINTS_BEFORE_COMPASS_STEPS || visited.len() % 2 == 1 {
        return None;
    }
    let steps = compass_steps(space.dimensions(), best).into_iter();
    let valued = (steps.filter(|point| !visited.contains(point) && space.contains(point)))
        .filter_map(|point| Some((posterior.acquisition_above(&point, f64::NEG_INFINITY)?, point)));
    valued.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, point)| point)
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
