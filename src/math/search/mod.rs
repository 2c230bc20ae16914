//! Search strategies, which choose the points to measure when a grid is too large to measure in full.
//!
//! A [`Strategy`] is driven by ask and tell: the engine asks for points of a [`SearchSpace`], measures them, and
//! reports each [`Outcome`]. The same seed and the same calls always give the same points, which is how a search is
//! resumed. There are two strategies, [`RandomSearch`] and [`BayesianSearch`]. The second models every response, which
//! is an objective or a limit, in these steps:
//!
//! 1. `scores` normalises the readings, and `standings` finds the best points.
//! 2. `features` and `priors` encode the points, and `gaussian_process` and `fit` model their scores.
//! 3. `posterior` and `hypervolume` say how much it is worth to measure a point.
//! 4. `acquisition` picks the best of the candidates that `moves` proposes, or a small step from the best point.
//!
//! Afterwards, [`importance`] says which dimensions the readings depended on.

mod acquisition;
mod auto;
mod cholesky;
mod features;
mod fit;
mod gaussian_process;
mod hypervolume;
mod importance;
mod moves;
mod posterior;
mod priors;
mod random;
mod scores;
mod standings;
#[cfg(test)]
mod testing;

use rand_pcg::Pcg64;

pub use self::auto::BayesianSearch;
pub use self::importance::{Errors, Observation, importance};
pub use self::random::RandomSearch;
pub use self::scores::select_for_model;

/// A point, as the index of its level on each dimension.
pub type Coordinates = Box<[u32]>;

/// One axis of a search space.
#[derive(Debug, Clone)]
pub enum SearchDimension {
    /// A numeric axis, with its values in ascending order and without duplicates.
    Ordered(Vec<f64>),
    /// An axis without an order, with its number of choices.
    Categorical(usize),
}

impl SearchDimension {
    /// Whether it has so many ordered values that a search will try few of them, and must find the best by their order.
    fn is_dense(&self) -> bool {
        matches!(self, Self::Ordered(values) if values.len() > 16)
    }

    fn levels(&self) -> usize {
        match self {
            Self::Ordered(values) => values.len(),
            Self::Categorical(choices) => *choices,
        }
    }
}

/// A grid and its constraints. A strategy must be given the same space on every call.
pub trait SearchSpace {
    fn dimensions(&self) -> &[SearchDimension];
    /// Whether a point of the grid meets the constraints.
    fn contains(&self, point: &[u32]) -> bool;
    /// Every valid point, unless there are too many to list.
    fn listed(&self) -> Option<&[Coordinates]>;
    /// A random valid point, or `None` if none was found.
    fn draw(&self, rng: &mut Pcg64) -> Option<Coordinates>;
}

/// What was measured at a point. All outcomes of a search list the same objectives and limits in the same order.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// Each objective's value, negated if it is maximised, so that lower is better. It is NaN if there is none.
    pub losses: Vec<f64>,
    pub limits: Vec<LimitReading>,
}

/// The two sides of a limit at one point, in the order in which `value <= bound` meets it. They are NaN if the limit
/// isn't a comparison of numbers.
#[derive(Debug, Clone, Copy)]
pub struct LimitReading {
    pub value: f64,
    pub bound: f64,
    pub is_met: bool,
}

/// The outcomes of a run on other hardware or on a similar problem.
pub type EarlierRun = Vec<(Coordinates, Outcome)>;

pub trait Strategy {
    /// Returns up to `count` distinct valid points that are neither pending nor observed. The result is empty when no
    /// such point can be found. Each is pending until it is observed, so several jobs can share a strategy.
    fn ask(&mut self, space: &dyn SearchSpace, count: usize) -> Vec<Coordinates>;
    /// Reports that a point which didn't come from `ask` is being measured. It does nothing to an observed point.
    fn add_pending(&mut self, point: &[u32]);
    /// Reports a point's outcome, or `None` if the point failed. Any point may be reported, in any order.
    fn observe(&mut self, point: &[u32], outcome: Option<&Outcome>);
    /// Sets the runs that guide the search, in place of any that did. Only the order and the ratios of the readings
    /// within each run are used.
    fn warm_start(&mut self, _runs: Vec<EarlierRun>) {}
}

fn is_on_grid(dimensions: &[SearchDimension], point: &[u32]) -> bool {
    point.len() == dimensions.len()
        && dimensions.iter().zip(point).all(|(dimension, &level)| (level as usize) < dimension.levels())
}

#[cfg(test)]
mod tests {
    use super::testing::{TestSpace, auto, integer_axis, kernel_grid, kernel_time, limited, random, run_search};
    use super::testing::{run_with_outcomes, single, warm};
    use super::*;

    type Constructor = fn(u64) -> Box<dyn Strategy>;
    const STRATEGIES: [Constructor; 2] = [random, auto];

    fn level_sum(point: &[u32]) -> Option<f64> {
        Some(point.iter().copied().map(f64::from).sum())
    }

    #[test]
    fn the_seed_decides_the_points_and_a_longer_search_continues_a_shorter_one() {
        let grid = kernel_grid();
        for (strategy, batch) in STRATEGIES.into_iter().flat_map(|strategy| [(strategy, 1), (strategy, 4)]) {
            let points = |seed, budget| run_search(strategy(seed), &grid, budget, batch, kernel_time);
            assert_eq!(points(1, 24), points(1, 40)[..24]);
            assert_ne!(points(1, 24), points(2, 24));
        }
    }

    #[test]
    fn a_small_space_is_visited_exactly_once_whether_listed_or_not() {
        for (strategy, is_listed) in STRATEGIES.into_iter().flat_map(|new| [(new, true), (new, false)]) {
            let grid = if is_listed { TestSpace::listing } else { TestSpace::unlisted };
            let count = |grid: TestSpace| run_search(strategy(0), &grid, usize::MAX, 3, level_sum).len();
            assert_eq!(count(grid(vec![], |_| true)), 1);
            assert_eq!(count(grid(vec![integer_axis(1), SearchDimension::Categorical(1)], |_| true)), 1);
            assert_eq!(count(grid(vec![integer_axis(2)], |_| true)), 2);
            assert_eq!(count(grid(vec![integer_axis(5), integer_axis(5)], |_| false)), 0);
            assert_eq!(count(grid(vec![integer_axis(30), SearchDimension::Categorical(30)], |at| at[0] == at[1])), 30);
        }
    }

    #[test]
    fn reported_and_pending_points_are_not_proposed() {
        let grid = TestSpace::listing(vec![integer_axis(10), integer_axis(10)], |_| true);
        for strategy in STRATEGIES {
            let mut strategy = strategy(0);
            (0..10).for_each(|level| strategy.observe(&[0, level], Some(&single(f64::from(level)))));
            (0..10).for_each(|level| strategy.add_pending(&[1, level]));
            assert!(strategy.ask(&grid, 0).is_empty());
            let mut points = [strategy.ask(&grid, 5), strategy.ask(&grid, usize::MAX)].concat();
            points.sort();
            let rest: Vec<Coordinates> = (20..100).map(|number| [number / 10, number % 10].into()).collect();
            assert_eq!(points, rest);
            assert!(strategy.ask(&grid, 1).is_empty());
        }
    }

    #[test]
    fn extreme_readings_do_not_stop_a_search() {
        let grid = kernel_grid();
        let cases: [&[Option<f64>]; 6] = [
            &[None],
            &[Some(0.0)],
            &[Some(3.0), None],
            &[Some(-1.0), Some(0.0), Some(1.0)],
            &[Some(f64::MAX), Some(5e-324), Some(1.0)],
            &[Some(f64::NAN), Some(f64::INFINITY), Some(f64::MIN), Some(f64::MAX)],
        ];
        for (readings, sign) in cases.into_iter().flat_map(|case| [(case, 1.0), (case, -1.0)]) {
            let read = |level: u32| readings[level as usize % readings.len()].map(|reading| sign * reading);
            assert_eq!(run_search(auto(0), &grid, 24, 2, |point| read(point[0])).len(), 24);
            let outcome = |at: &[u32]| Some(limited(&[read(at[0])?, read(at[1])?], read(at[2])?, read(at[3])?));
            assert_eq!(run_with_outcomes(auto(0), &grid, 24, 2, outcome).len(), 24);
        }
    }

    #[test]
    fn points_off_the_grid_are_ignored() {
        let off_grid: EarlierRun =
            vec![([].into(), single(1.0)), ([99; 6].into(), single(2.0)), ([0; 7].into(), single(3.0))];
        let mut strategy = warm(0, vec![vec![], off_grid.clone()]);
        off_grid.iter().for_each(|(point, outcome)| strategy.observe(point, Some(outcome)));
        strategy.add_pending(&[98; 6]);
        let points = |strategy| run_search(strategy, &kernel_grid(), 20, 1, kernel_time);
        assert_eq!(points(strategy), points(auto(0)));
    }
}
