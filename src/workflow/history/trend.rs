//! Series of figures in the order of their commits, with the steps that were found in them.

use indexmap::IndexSet;

use crate::host::git::Commit;
use crate::math::steps::{Fit, Step};
use crate::model::{Better, Bindings, Metric};

/// One metric over a history of commits.
#[derive(Debug)]
pub struct Trend {
    pub metric: Metric,
    pub commits: Vec<Commit>,
    pub series: Vec<Series>,
    /// What a reader should know before trusting the steps.
    pub notes: Vec<String>,
}

/// The figures of one point on one kind of hardware, oldest first.
#[derive(Debug)]
pub struct Series {
    /// The values that tell it from the other series.
    pub name: Bindings,
    /// For each figure, the index of its commit in the trend.
    pub commits: Vec<usize>,
    pub figures: Vec<f64>,
    pub fit: Fit,
}

impl Trend {
    /// Every step with its series.
    pub fn steps(&self) -> impl Iterator<Item = (&Series, &Step)> + Clone {
        self.series.iter().flat_map(|series| series.fit.steps.iter().map(move |step| (series, step)))
    }

    /// The commit of one of a series' figures.
    pub fn commit(&self, series: &Series, position: usize) -> &Commit {
        &self.commits[series.commits[position]]
    }

    /// The range of commits that holds a step, in the form that `runner bisect` takes.
    pub fn range(&self, series: &Series, step: &Step) -> String {
        self.commit(series, step.plausible.start() - 1).range_to(self.commit(series, *step.plausible.end()))
    }

    /// Whether a step is for the worse, if the metric says which way is better.
    pub fn is_worse(&self, step: &Step) -> Option<bool> {
        self.metric.better.map(|better| (step.new > step.old) == (better == Better::Lower))
    }

    /// The names that any series has a value for.
    pub fn params(&self) -> IndexSet<&String> {
        self.series.iter().flat_map(|series| series.name.keys()).collect()
    }

    /// Those of [`params`](Self::params) whose values differ between series.
    pub fn varying(&self) -> IndexSet<&String> {
        let differs =
            |name: &&String| self.series.iter().any(|it| it.name.get(*name) != self.series[0].name.get(*name));
        self.params().into_iter().filter(differs).collect()
    }
}
