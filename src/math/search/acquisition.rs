//! Finds the unvisited point with the highest expected improvement, among a bounded number of candidates.

use std::f64::consts::{SQRT_2, TAU};

use indexmap::IndexSet;
use rand::RngExt;
use rand_pcg::Pcg64;
use statrs::function::erf::erfc;

use super::gaussian_process::GaussianProcess;
use super::moves::{diagonal, mutate, neighbours, random_point};
use super::priors::Priors;
use super::{Coordinates, SearchSpace};

/// The number of best points whose neighbours are all candidates.
const EXPANDED_PARENTS: usize = 2;
const MAX_NEIGHBOURS: usize = 128;
const DIAGONALS: usize = 48;
const MUTANTS: usize = 128;
const LISTED_DRAWS: usize = 128;
/// A space that isn't listed gets fewer draws, since each may take many attempts to meet the constraints.
const UNLISTED_DRAWS: usize = 48;
const MAX_HILL_CLIMBING_STEPS: usize = 3;

/// What the readings so far say about the space. It is rebuilt for each batch.
pub struct Posterior {
    pub model: GaussianProcess,
    /// The best points so far, best first. Candidates are derived from them.
    pub parents: Vec<Coordinates>,
    /// The score that a candidate has to improve on.
    pub target: f64,
}

/// Returns the best of these candidates: points near the parents, the top points of earlier runs, and random points.
/// It then improves that point by hill climbing.
pub fn best_candidate(
    space: &dyn SearchSpace,
    priors: &Priors,
    Posterior { model, parents, target }: &Posterior,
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
    let draws = if space.listed().is_some() { LISTED_DRAWS } else { UNLISTED_DRAWS };
    candidates.extend((0..draws).map_while(|_| random_point(space, rng)));

    let improvement = |mean, deviation| expected_improvement(mean - target, deviation);
    let (mut seen, mut best, mut best_value) = (IndexSet::new(), None, f64::NEG_INFINITY);
    for step in 0..=MAX_HILL_CLIMBING_STEPS {
        let previous_best = best.clone();
        for point in candidates.drain(..) {
            if !visited.contains(&point)
                && seen.insert(point.clone())
                && space.contains(&point)
                && let Some(value) = model.acquisition_above(&priors.encode(&point), best_value, improvement)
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

/// The expected value of `max(X, 0)`, where `X` is normal with this mean and standard deviation.
fn expected_improvement(mean: f64, deviation: f64) -> f64 {
    let z = mean / deviation;
    mean * erfc(-z / SQRT_2) / 2.0 + deviation * (-z * z / 2.0).exp() / TAU.sqrt()
}
