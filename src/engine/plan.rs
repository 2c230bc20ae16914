//! Which points a run is to measure, by problem.

use indexmap::IndexMap;

use crate::document::parse_assignment;
use crate::error::{Error, Result};
use crate::experiment::Experiment;
use crate::expr::{Expr, Scope, Vocabulary};
use crate::grid::Point;
use crate::model::{Bindings, Key, Value};

/// `--where`.
#[derive(Debug, Clone)]
pub struct Filter(Expr);

impl Filter {
    pub fn parse(text: &str, known: &Vocabulary) -> Result<Self> {
        parse_assignment("--where", "where", &toml::Value::from(text).to_string())?
            .nearest("where")
            .expression(known)
            .map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.names()
    }

    pub fn keeps(&self, scope: &Scope) -> Result<bool> {
        self.0.holds(scope).map_err(|error| error.within("--where"))
    }
}

#[derive(Debug)]
pub struct Problem {
    pub values: Bindings,
    pub points: Vec<Point>,
    /// The index of the baseline among `points`.
    pub baseline: Option<usize>,
}

#[derive(Debug)]
pub struct Plan {
    pub problems: Vec<Problem>,
}

impl Plan {
    /// The grid's points that `filter` keeps, and the baseline of each of their problems.
    pub fn list(experiment: &Experiment, filter: Option<&Filter>) -> Result<Self> {
        let mut problems: IndexMap<Key, Problem> = IndexMap::new();
        for point in Self::filtered(experiment, filter)? {
            let values = experiment.problem_of(&point);
            problems
                .entry(Key::of(&values))
                .or_insert_with(|| Problem { values, points: Vec::new(), baseline: None })
                .points
                .push(point);
        }
        for problem in problems.values_mut() {
            let Some(baseline) = experiment.baseline_of(&problem.values)? else { continue };
            let index =
                problem.points.iter().position(|point| point.iter().zip(&baseline).all(|(a, b)| Value::matches(a, b)));
            problem.baseline = Some(index.unwrap_or(problem.points.len()));
            problem.points.extend(index.is_none().then_some(baseline));
        }
        Ok(Self { problems: problems.into_values().collect() })
    }

    /// The grid's points that `filter` keeps. Never empty.
    pub fn filtered(experiment: &Experiment, filter: Option<&Filter>) -> Result<Vec<Point>> {
        let points = experiment.grid.list()?;
        let Some(filter) = filter else { return Ok(points) };
        let mut kept = Vec::new();
        for point in points {
            if filter.keeps(&experiment.grid.scope(&point))? {
                kept.push(point);
            }
        }
        if kept.is_empty() {
            return Err(Error::input(format!("`--where {}` keeps no points", filter.0.text()))
                .help("see the grid's values with `runner plan`"));
        }
        Ok(kept)
    }
}
