//! Finds the unvisited point with the highest expected improvement, looking at a bounded number of candidates.

use std::f64::consts::{SQRT_2, TAU};

use indexmap::IndexSet;
use rand::RngExt;
use rand_pcg::Pcg64;
use statrs::function::erf::erfc;

use super::guide::Guides;
use super::model::Model;
use super::moves::{any_point, diagonal, mutant, neighbours};
use super::{Coordinates, Space};

/// How many of the best points have their neighbours tried.
const EXPANDED_PARENTS: usize = 2;
const MOST_NEIGHBOURS: usize = 128;
const DIAGONALS: usize = 48;
const MUTANTS: usize = 128;
const LISTED_DRAWS: usize = 128;
/// Fewer, since each may take many tries to meet the constraints.
const UNLISTED_DRAWS: usize = 48;
const MOST_CLIMBS: usize = 3;

pub struct Acquisition<'a> {
    pub space: &'a dyn Space,
    pub guides: &'a Guides,
    pub model: &'a Model,
    pub visited: &'a IndexSet<Coordinates>,
    /// The score to improve on.
    pub target: f64,
}

#[derive(Default)]
struct Contest {
    entered: IndexSet<Coordinates>,
    leader: Option<(Coordinates, f64)>,
}

impl Acquisition<'_> {
    /// The best point found around `parents`, among random draws, and by climbing from there.
    pub fn best_point(&self, parents: &[&[u32]], random: &mut Pcg64) -> Option<Coordinates> {
        let mut contest = Contest::default();
        for parent in parents.iter().take(EXPANDED_PARENTS) {
            self.enter_neighbours(&mut contest, parent, random);
            for _ in 0..DIAGONALS {
                self.enter(&mut contest, diagonal(self.space.dimensions(), parent, random));
            }
        }
        for favourite in &self.guides.favourites {
            self.enter(&mut contest, favourite.clone());
        }
        for _ in 0..if parents.is_empty() { 0 } else { MUTANTS } {
            let [parent, mate] = [(); 2].map(|()| parents[random.random_range(0..parents.len())]);
            self.enter(&mut contest, mutant(self.space.dimensions(), parent, mate, random));
        }
        let draws = if self.space.listed().is_some() { LISTED_DRAWS } else { UNLISTED_DRAWS };
        for point in (0..draws).map_while(|_| any_point(self.space, random)) {
            self.enter(&mut contest, point);
        }
        let mut climbed = None;
        for _ in 0..MOST_CLIMBS {
            let Some((point, _)) = contest.leader.clone() else { break };
            if climbed.as_ref() == Some(&point) {
                break;
            }
            self.enter_neighbours(&mut contest, &point, random);
            climbed = Some(point);
        }
        contest.leader.map(|(point, _)| point)
    }

    fn enter_neighbours(&self, contest: &mut Contest, point: &[u32], random: &mut Pcg64) {
        for neighbour in neighbours(self.space.dimensions(), point, MOST_NEIGHBOURS, random) {
            self.enter(contest, neighbour);
        }
    }

    fn enter(&self, contest: &mut Contest, point: Coordinates) {
        if self.visited.contains(&point) || !contest.entered.insert(point.clone()) || !self.space.contains(&point) {
            return;
        }
        let bar = contest.leader.as_ref().map_or(f64::NEG_INFINITY, |&(_, worth)| worth);
        let worth = |mean, deviation| expected_improvement(mean - self.target, deviation);
        if let Some(worth) = self.model.worth_above(&self.guides.site(&point), bar, worth) {
            contest.leader = Some((point, worth));
        }
    }
}

/// The mean of the positive part of a normal variable.
fn expected_improvement(mean: f64, deviation: f64) -> f64 {
    let z = mean / deviation;
    mean * erfc(-z / SQRT_2) / 2.0 + deviation * (-z * z / 2.0).exp() / TAU.sqrt()
}
