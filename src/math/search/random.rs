//! Uniform sampling without repeats.

use indexmap::IndexSet;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Coordinates, Space, Strategy};

/// An unlisted space counts as exhausted after this many visited points are drawn in a row.
const REPEATS_BEFORE_GIVING_UP: usize = 10_000;
/// A draw that finds nothing has already tried hard.
const MISSES_BEFORE_GIVING_UP: usize = 3;

pub struct Random {
    random: Pcg64,
    visited: IndexSet<Coordinates>,
    /// Positions in the space's list that haven't been drawn.
    undrawn: Option<Vec<usize>>,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { random: Pcg64::seed_from_u64(seed), visited: IndexSet::new(), undrawn: None }
    }

    pub fn visited(&self) -> &IndexSet<Coordinates> {
        &self.visited
    }

    pub fn visit(&mut self, point: &[u32]) {
        self.visited.insert(point.into());
    }

    /// A valid point that wasn't visited, and now is.
    pub fn next(&mut self, space: &dyn Space) -> Option<Coordinates> {
        let point = match space.listed() {
            Some(listed) => self.next_listed(listed),
            None => self.next_drawn(space),
        }?;
        self.visit(&point);
        Some(point)
    }

    fn next_listed(&mut self, listed: &[Coordinates]) -> Option<Coordinates> {
        let undrawn = self.undrawn.get_or_insert_with(|| (0..listed.len()).collect());
        while !undrawn.is_empty() {
            let point = listed.get(undrawn.swap_remove(self.random.random_range(0..undrawn.len())))?;
            if !self.visited.contains(point) {
                return Some(point.clone());
            }
        }
        None
    }

    fn next_drawn(&mut self, space: &dyn Space) -> Option<Coordinates> {
        (0..REPEATS_BEFORE_GIVING_UP)
            .map_while(|_| (0..MISSES_BEFORE_GIVING_UP).find_map(|_| space.draw(&mut self.random)))
            .find(|point| !self.visited.contains(point))
    }
}

impl Strategy for Random {
    fn ask(&mut self, space: &dyn Space, count: usize) -> Vec<Coordinates> {
        (0..count).map_while(|_| self.next(space)).collect()
    }

    fn tell(&mut self, point: &[u32], _reading: Option<f64>) {
        self.visit(point);
    }
}
