//! Which points a run is to measure, by problem.

use indexmap::IndexMap;

use crate::config::document::{Node, parse_assignment};
use crate::config::experiment::{Experiment, StrategyName};
use crate::config::grid::{Grid, Lattice};
use crate::math::search::Space;
use crate::model::{Bindings, Error, Key, Point, Result, Value};

/// `--where`, as a node that errors can point into.
pub fn condition(text: &str) -> Result<Node> {
    Ok(parse_assignment("--where", "where", &toml::Value::from(text).to_string())?.nearest("where").clone())
}

#[derive(Debug)]
pub struct Problem {
    pub values: Bindings,
    /// For a search, only the baseline.
    pub points: Vec<Point>,
    /// The index of the baseline among `points`.
    pub baseline: Option<usize>,
}

#[derive(Debug)]
pub struct Plan {
    pub problems: Vec<Problem>,
    /// For a search, one point of each problem, by which settings and tools can be checked ahead.
    pub examples: Vec<Point>,
}

impl Plan {
    /// `grid` is the experiment's, narrowed by any `--where`.
    pub fn new(experiment: &Experiment, grid: &Grid) -> Result<Self> {
        if experiment.layout.is_search {
            Self::to_search(experiment, grid)?.with_baselines(experiment)
        } else {
            Self::whole(experiment, grid)
        }
    }

    fn with_baselines(mut self, experiment: &Experiment) -> Result<Self> {
        for problem in &mut self.problems {
            let Some(baseline) = experiment.baseline_of(&problem.values)? else { continue };
            let index =
                problem.points.iter().position(|point| point.iter().zip(&baseline).all(|(a, b)| Value::matches(a, b)));
            problem.baseline = Some(index.unwrap_or(problem.points.len()));
            problem.points.extend(index.is_none().then_some(baseline));
        }
        Ok(self)
    }

    /// Every point, whatever the strategy.
    pub fn whole(experiment: &Experiment, grid: &Grid) -> Result<Self> {
        Self::of_points(experiment, grid.list()?)
    }

    pub fn of_points(experiment: &Experiment, points: Vec<Point>) -> Result<Self> {
        let mut problems: IndexMap<Key, Problem> = IndexMap::new();
        for point in points {
            let values = experiment.problem_of(&point);
            problems
                .entry(Key::of(&values))
                .or_insert_with(|| Problem { values, points: Vec::new(), baseline: None })
                .points
                .push(point);
        }
        Self { problems: problems.into_values().collect(), examples: Vec::new() }.with_baselines(experiment)
    }

    fn to_search(experiment: &Experiment, grid: &Grid) -> Result<Self> {
        let mut plan = Self { problems: Vec::new(), examples: Vec::new() };
        let table = experiment.document.root.nearest("search");
        for values in grid.combinations_of(&experiment.layout.per)? {
            let pinned = grid.pinned(&values);
            let Some(lattice) = Lattice::new(&pinned)? else { continue };
            if experiment.search.strategy == StrategyName::Grid && lattice.listed().is_none() {
                return Err(table
                    .error("this grid is too large to go through in order")
                    .help("set `strategy` to \"auto\" or \"random\""));
            }
            plan.examples.push(lattice.example().clone());
            plan.problems.push(Problem { values, points: Vec::new(), baseline: None });
        }
        match plan.problems.is_empty() {
            true if grid.is_cheap_to_count() => Err(grid.explain_emptiness(&grid.census()?)),
            true => Err(Error::input("no point that meets the constraints could be found by random tries")
                .help("loosen a constraint, or compute tightly bound parameters with `values` or under [derived]")
                .at(&experiment.document.root.nearest("constraints").origin)),
            false => Ok(plan),
        }
    }
}
