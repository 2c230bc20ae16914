//! Test helpers: synthetic search spaces, and a loop that runs a strategy on one.

use indexmap::IndexSet;
use rand::RngExt;

use super::*;

pub struct TestSpace {
    dimensions: Vec<SearchDimension>,
    allows: fn(&[u32]) -> bool,
    listed: Option<Vec<Coordinates>>,
}

impl TestSpace {
    pub fn unlisted(dimensions: Vec<SearchDimension>, allows: fn(&[u32]) -> bool) -> Self {
        Self { dimensions, allows, listed: None }
    }

    pub fn listing(dimensions: Vec<SearchDimension>, allows: fn(&[u32]) -> bool) -> Self {
        let points = dimensions.iter().fold(vec![Vec::new()], |prefixes: Vec<Vec<u32>>, dimension| {
            let levels = 0..dimension.levels() as u32;
            levels.flat_map(|level| prefixes.iter().map(move |prefix| [&prefix[..], &[level]].concat())).collect()
        });
        let listed = points.into_iter().filter(|point| allows(point)).map(Coordinates::from).collect();
        Self { dimensions, allows, listed: Some(listed) }
    }
}

impl SearchSpace for TestSpace {
    fn dimensions(&self) -> &[SearchDimension] {
        &self.dimensions
    }

    fn contains(&self, point: &[u32]) -> bool {
        assert!(is_on_grid(&self.dimensions, point), "{point:?} is off the grid");
        (self.allows)(point)
    }

    fn listed(&self) -> Option<&[Coordinates]> {
        self.listed.as_deref()
    }

    fn draw(&self, rng: &mut Pcg64) -> Option<Coordinates> {
        let mut level = |dimension: &SearchDimension| rng.random_range(0..dimension.levels() as u32);
        (0..100).map(|_| self.dimensions.iter().map(&mut level).collect::<Coordinates>()).find(|it| self.contains(it))
    }
}

/// An axis with the values 1 to `levels`.
pub fn integer_axis(levels: u32) -> SearchDimension {
    SearchDimension::Ordered((1..=levels).map(f64::from).collect())
}

pub fn auto(seed: u64) -> Box<dyn Strategy> {
    Box::new(BayesianSearch::new(seed))
}

pub fn random(seed: u64) -> Box<dyn Strategy> {
    Box::new(RandomSearch::new(seed))
}

pub fn warm(seed: u64, runs: Vec<EarlierRun>) -> Box<dyn Strategy> {
    let mut strategy = auto(seed);
    strategy.warm_start(runs);
    strategy
}

/// The outcome of a search with one objective and no limits.
pub fn single(loss: f64) -> Outcome {
    Outcome { losses: vec![loss], limits: Vec::new() }
}

/// An outcome under the limit `value <= bound`.
pub fn limited(losses: &[f64], value: f64, bound: f64) -> Outcome {
    Outcome { losses: losses.to_vec(), limits: vec![LimitReading { value, bound, is_met: value <= bound }] }
}

/// A space of about 15,000 points, for use with [`kernel_time`].
pub fn kernel_grid() -> TestSpace {
    let dimensions = vec![
        integer_axis(16),
        integer_axis(12),
        integer_axis(8),
        SearchDimension::Categorical(6),
        integer_axis(2),
        integer_axis(1),
    ];
    TestSpace::listing(dimensions, |point| (point[0] + 1) * (point[1] + 1) <= 100)
}

/// A synthetic kernel's time, with a minimum of 1. Two of the axes interact, and the points in one corner fail.
pub fn kernel_time(point: &[u32]) -> Option<f64> {
    let [x, y, tile] = [0, 1, 2].map(|axis| f64::from(point[axis]));
    let bowl = 1.0 + (x - 10.0).powi(2) / 30.0 + (y - tile - 1.0).abs() / 4.0 + (tile - 5.0).abs() / 6.0;
    let layout = [1.5, 1.2, 2.0, 1.0, 1.7, 1.3][point[3] as usize];
    (x + tile < 18.0).then_some(bowl * layout * (1.3 - 0.3 * f64::from(point[4])))
}

/// The same as [`run_with_outcomes`], for one objective and no limits.
pub fn run_search(
    strategy: Box<dyn Strategy>,
    space: &TestSpace,
    budget: usize,
    batch: usize,
    read: impl Fn(&[u32]) -> Option<f64>,
) -> Vec<Coordinates> {
    run_with_outcomes(strategy, space, budget, batch, |point| read(point).map(single))
}

/// Runs a search and returns the points that it visited, in order. Asserts that each one is valid and new.
pub fn run_with_outcomes(
    mut strategy: Box<dyn Strategy>,
    space: &TestSpace,
    budget: usize,
    batch: usize,
    read: impl Fn(&[u32]) -> Option<Outcome>,
) -> Vec<Coordinates> {
    let mut visited = IndexSet::new();
    while visited.len() < budget {
        let points = strategy.ask(space, batch);
        assert!(points.len() <= batch);
        if points.is_empty() {
            break;
        }
        for point in points {
            assert!(space.contains(&point), "{point:?} breaks a constraint");
            strategy.observe(&point, read(&point).as_ref());
            assert!(visited.insert(point), "a point was repeated");
        }
    }
    visited.into_iter().collect()
}
