//! The `random` strategy: uniform sampling without repeats.

use indexmap::IndexSet;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Coordinates, Outcome, SearchSpace, Strategy};

/// A space that is too large to list counts as exhausted after this many draws in a row give visited points.
const MAX_REPEATED_DRAWS: usize = 10_000;
/// It also counts as exhausted after this many draws in a row find nothing. Each draw makes many attempts itself.
const MAX_FAILED_DRAWS: usize = 3;

pub struct RandomSearch {
    rng: Pcg64,
    visited: IndexSet<Coordinates>,
    /// The indices into the space's list of points that haven't been drawn yet.
    undrawn: Option<Vec<usize>>,
}

impl RandomSearch {
    pub fn new(seed: u64) -> Self {
        Self { rng: Pcg64::seed_from_u64(seed), visited: IndexSet::new(), undrawn: None }
    }

    pub fn visited(&self) -> &IndexSet<Coordinates> {
        &self.visited
    }

    pub fn mark_visited(&mut self, point: &[u32]) {
        self.visited.insert(point.into());
    }

    /// Returns a valid point that hasn't been visited, and marks it as visited.
    pub fn next(&mut self, space: &dyn SearchSpace) -> Option<Coordinates> {
        let point = match space.listed() {
            Some(listed) => self.next_listed(listed),
            None => self.next_drawn(space),
        };
        point.inspect(|point| self.mark_visited(point))
    }

    fn next_listed(&mut self, listed: &[Coordinates]) -> Option<Coordinates> {
        let undrawn = self.undrawn.get_or_insert_with(|| (0..listed.len()).collect());
        while !undrawn.is_empty() {
            let point = listed.get(undrawn.swap_remove(self.rng.random_range(0..undrawn.len())))?;
            if !self.visited.contains(point) {
                return Some(point.clone());
            }
        }
        None
    }

    fn next_drawn(&mut self, space: &dyn SearchSpace) -> Option<Coordinates> {
        (0..MAX_REPEATED_DRAWS)
            .map_while(|_| (0..MAX_FAILED_DRAWS).find_map(|_| space.draw(&mut self.rng)))
            .find(|point| !self.visited.contains(point))
    }
}

impl Strategy for RandomSearch {
    fn ask(&mut self, space: &dyn SearchSpace, count: usize) -> Vec<Coordinates> {
        (0..count).map_while(|_| self.next(space)).collect()
    }

    fn add_pending(&mut self, point: &[u32]) {
        self.mark_visited(point);
    }

    fn observe(&mut self, point: &[u32], _outcome: Option<&Outcome>) {
        self.mark_visited(point);
    }
}
