//! Lists the points that a run is to measure, grouped by problem.

use indexmap::IndexMap;

use crate::config::experiment::{Experiment, StrategyName};
use crate::config::grid::{Grid, GridSpace};
use crate::math::search::SearchSpace;
use crate::model::{Bindings, Error, Key, Point, Result, Value};

/// A problem's index in the plan, and a point's index among that problem's assignable points.
pub type PointIndex = (usize, usize);

#[derive(Debug)]
pub struct PlannedProblem {
    /// The values that name the problem.
    pub values: Bindings,
    /// For a search, only the baseline, since the other points are chosen along the way.
    pub points: Vec<Point>,
    /// The index of the baseline among `points`.
    pub baseline: Option<usize>,
}

#[derive(Debug)]
pub struct RunPlan {
    pub problems: Vec<PlannedProblem>,
    /// For a search, one point of each problem, with which the settings and tools can be checked before measuring.
    pub examples: Vec<Point>,
}

impl RunPlan {
    /// Plans a search or the whole grid, as the experiment says. `grid` is the experiment's, narrowed by any `--where`.
    pub fn new(experiment: &Experiment, grid: &Grid) -> Result<Self> {
        if experiment.layout.is_search { Self::of_search(experiment, grid) } else { Self::whole(experiment, grid) }
    }

    /// Plans every point of `grid`, even if the experiment is a search.
    pub fn whole(experiment: &Experiment, grid: &Grid) -> Result<Self> {
        Self::of_points(experiment, grid.list()?)
    }

    pub fn of_points(experiment: &Experiment, points: Vec<Point>) -> Result<Self> {
        let mut problems: IndexMap<Key, PlannedProblem> = IndexMap::new();
        for point in points {
            let values = experiment.problem_of(&point);
            let problem = problems.entry(Key::of(&values));
            problem.or_insert(PlannedProblem { values, points: Vec::new(), baseline: None }).points.push(point);
        }
        Self { problems: problems.into_values().collect(), examples: Vec::new() }.with_baselines(experiment)
    }

    fn of_search(experiment: &Experiment, grid: &Grid) -> Result<Self> {
        let (mut problems, mut examples, root) = (Vec::new(), Vec::new(), &experiment.document.root);
        for values in grid.combinations_of(&experiment.layout.per)? {
            let pinned = grid.pinned(&values);
            let Some(lattice) = GridSpace::new(&pinned)? else { continue };
            if experiment.search.strategy == StrategyName::Grid && lattice.listed().is_none() {
                let error = root.nearest("search").error("this grid is too large to go through in order");
                return Err(error.help("set `strategy` to \"auto\" or \"random\""));
            }
            examples.push(lattice.example().clone());
            problems.push(PlannedProblem { values, points: Vec::new(), baseline: None });
        }
        if !problems.is_empty() {
            Self { problems, examples }.with_baselines(experiment)
        } else if grid.is_cheap_to_count() {
            Err(grid.empty_error(&grid.counts()?))
        } else {
            Err(Error::input("no point that meets the constraints could be found by random tries")
                .help("loosen a constraint, or compute tightly bound parameters with `values` or under [derived]")
                .at(&root.nearest("constraints").origin))
        }
    }

    /// Finds each problem's baseline among its points, or adds it to them.
    fn with_baselines(mut self, experiment: &Experiment) -> Result<Self> {
        for problem in &mut self.problems {
            let Some(baseline) = experiment.baseline_for_problem(&problem.values)? else { continue };
            let index =
                problem.points.iter().position(|point| point.iter().zip(&baseline).all(|(a, b)| Value::matches(a, b)));
            problem.baseline = Some(index.unwrap_or(problem.points.len()));
            problem.points.extend(index.is_none().then_some(baseline));
        }
        Ok(self)
    }

    /// A hash of all the problems and points. Shards record it, to show that they were split from the same grid.
    pub fn grid_hash(&self) -> Key {
        Key::of(&self.problems.iter().map(|problem| (&problem.values, &problem.points)).collect::<Vec<_>>())
    }

    /// The points of a problem that can be assigned to shards. A search has a single one, which stands for the whole
    /// problem: its baseline, or else its example.
    pub fn assignable_points(&self, problem: usize) -> &[Point] {
        match self.examples.get(problem) {
            Some(example) if self.problems[problem].points.is_empty() => std::slice::from_ref(example),
            _ => &self.problems[problem].points,
        }
    }

    /// Whether a shard, whose points are in order, has only some of the points of a problem.
    pub fn splits_a_problem(&self, shard: &[PointIndex]) -> bool {
        shard.chunk_by(|a, b| a.0 == b.0).any(|points| points.len() < self.assignable_points(points[0].0).len())
    }
}
