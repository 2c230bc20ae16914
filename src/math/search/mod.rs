//! Search strategies: pure, seeded and driven by ask and tell. The same seed and the same calls give the same points.

mod acquisition;
mod auto;
mod cholesky;
mod features;
mod fit;
mod guide;
mod model;
mod moves;
mod random;
mod scores;
#[cfg(test)]
mod testing;

use rand_pcg::Pcg64;

/// One level index for each dimension.
pub type Coordinates = Box<[u32]>;

#[derive(Debug, Clone)]
pub enum Dimension {
    /// The values, ascending and distinct.
    Ordered(Vec<f64>),
    /// The number of choices.
    Categorical(usize),
}

impl Dimension {
    fn levels(&self) -> usize {
        match self {
            Self::Ordered(values) => values.len(),
            Self::Categorical(choices) => *choices,
        }
    }
}

/// A grid and its constraints. A strategy is shown the same space on every call.
pub trait Space {
    fn dimensions(&self) -> &[Dimension];
    /// Whether a point of the grid meets the constraints.
    fn contains(&self, point: &[u32]) -> bool;
    /// Every valid point, unless there are too many to list.
    fn listed(&self) -> Option<&[Coordinates]>;
    /// A random valid point, or `None` if none was found.
    fn draw(&self, random: &mut Pcg64) -> Option<Coordinates>;
}

pub trait Strategy {
    /// Up to `count` distinct valid points, never asked or told before. Empty when nothing is left to find.
    fn ask(&mut self, space: &dyn Space, count: usize) -> Vec<Coordinates>;
    /// `None` is a failed point. The point need not have been asked for.
    fn tell(&mut self, point: &[u32], reading: Option<f64>);
}

/// There is no budget here, so raising one continues the same search.
pub struct Settings {
    pub seed: u64,
    pub maximize: bool,
    /// Earlier runs, from other hardware or a neighbouring problem. Only order and ratios within a run mean anything.
    pub earlier: Vec<Vec<(Coordinates, f64)>>,
}

/// Uniform sampling without repeats.
pub fn random(settings: &Settings) -> Box<dyn Strategy> {
    Box::new(random::Random::new(settings.seed))
}

/// Bayesian optimisation with a Gaussian process that learns which axes matter, and in what way.
pub fn auto(settings: &Settings) -> Box<dyn Strategy> {
    Box::new(auto::Auto::new(settings))
}

fn is_on_grid(dimensions: &[Dimension], point: &[u32]) -> bool {
    point.len() == dimensions.len()
        && dimensions.iter().zip(point).all(|(dimension, &level)| (level as usize) < dimension.levels())
}

#[cfg(test)]
mod tests {
    use super::testing::{Grid, counting, kernel_grid, kernel_time, seeded, visit};
    use super::*;

    type Maker = fn(&Settings) -> Box<dyn Strategy>;
    const STRATEGIES: [Maker; 2] = [random, auto];

    fn level_sum(point: &[u32]) -> Option<f64> {
        Some(point.iter().copied().map(f64::from).sum())
    }

    #[test]
    fn the_seed_decides_the_points_and_a_longer_search_continues_a_shorter_one() {
        let grid = kernel_grid();
        for (strategy, batch) in STRATEGIES.into_iter().flat_map(|strategy| [(strategy, 1), (strategy, 4)]) {
            let points = |seed, budget| visit(strategy(&seeded(seed)), &grid, budget, batch, kernel_time);
            assert_eq!(points(1, 24), points(1, 40)[..24]);
            assert_ne!(points(1, 24), points(2, 24));
        }
    }

    #[test]
    fn a_small_space_is_visited_exactly_once_whether_listed_or_not() {
        for (strategy, grid) in STRATEGIES.into_iter().flat_map(|it| [(it, true), (it, false)]) {
            let grid = if grid { Grid::listing } else { Grid::unlisted };
            let count = |grid: Grid| visit(strategy(&seeded(0)), &grid, usize::MAX, 3, level_sum).len();
            assert_eq!(count(grid(vec![], |_| true)), 1);
            assert_eq!(count(grid(vec![counting(1), Dimension::Categorical(1)], |_| true)), 1);
            assert_eq!(count(grid(vec![counting(2)], |_| true)), 2);
            assert_eq!(count(grid(vec![counting(5), counting(5)], |_| false)), 0);
            assert_eq!(count(grid(vec![counting(30), Dimension::Categorical(30)], |it| it[0] == it[1])), 30);
        }
    }

    #[test]
    fn points_told_or_still_awaited_are_not_offered() {
        let grid = Grid::listing(vec![counting(10), counting(10)], |_| true);
        for strategy in STRATEGIES {
            let mut strategy = strategy(&seeded(0));
            (0..10).for_each(|level| strategy.tell(&[0, level], Some(f64::from(level))));
            assert!(strategy.ask(&grid, 0).is_empty());
            let mut points = [strategy.ask(&grid, 5), strategy.ask(&grid, usize::MAX)].concat();
            points.sort();
            let rest: Vec<Coordinates> = (10..100).map(|number| [number / 10, number % 10].into()).collect();
            assert_eq!(points, rest);
            assert!(strategy.ask(&grid, 1).is_empty());
        }
    }

    #[test]
    fn odd_readings_do_not_stop_a_search() {
        let grid = kernel_grid();
        let cases: [&[Option<f64>]; 6] = [
            &[None],
            &[Some(0.0)],
            &[Some(3.0), None],
            &[Some(-1.0), Some(0.0), Some(1.0)],
            &[Some(f64::MAX), Some(5e-324), Some(1.0)],
            &[Some(f64::NAN), Some(f64::INFINITY), Some(f64::MIN), Some(f64::MAX)],
        ];
        for (readings, maximize) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
            let read = |point: &[u32]| readings[point[0] as usize % readings.len()];
            assert_eq!(visit(auto(&Settings { maximize, ..seeded(0) }), &grid, 24, 2, read).len(), 24);
        }
    }

    #[test]
    fn points_off_the_grid_are_ignored() {
        let strays: Vec<(Coordinates, f64)> = vec![([].into(), 1.0), ([99; 6].into(), 2.0), ([0; 7].into(), 3.0)];
        let mut strategy = auto(&Settings { earlier: vec![vec![], strays.clone()], ..seeded(0) });
        strays.iter().for_each(|(point, reading)| strategy.tell(point, Some(*reading)));
        let points = |strategy| visit(strategy, &kernel_grid(), 20, 1, kernel_time);
        assert_eq!(points(strategy), points(auto(&seeded(0))));
    }
}
