//! Decides each group of problems by the samples of its final stage: which finalists meet the limits, and which of
//! those win.
//!
//! What is compared is a *setting*: one point in each problem of the group. Without `objective.across`, a group has one
//! problem, and a setting is one point.

use indexmap::IndexMap;

use super::points::{PointResult, ProblemResult, Winner};
use crate::config::experiment::{Figures, Goal, Range};
use crate::math::stats::{self, Readings, Selection};
use crate::model::{Better, Phase, RunLayout, Value};
use crate::results::journal::Samples;

/// The points of one setting, in the order of its group's problems.
pub type Setting = Vec<usize>;

/// The parts of a run that its decisions rest on.
#[derive(Clone, Copy)]
pub struct Measured<'r> {
    pub layout: &'r RunLayout,
    pub goal: &'r Goal,
    pub points: &'r [PointResult],
    pub problems: &'r [ProblemResult],
    pub samples: &'r Samples,
}

/// The answer to one problem.
pub struct Decision {
    pub problem: usize,
    pub winner: Option<Winner>,
    pub front: Vec<usize>,
}

/// The indices of the problems of each group.
pub fn groups(problems: &[ProblemResult]) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); problems.iter().map(|problem| problem.group + 1).max().unwrap_or(0)];
    problems.iter().enumerate().for_each(|(index, problem)| groups[problem.group].push(index));
    groups
}

impl Measured<'_> {
    /// The answer to each problem of a group, or nothing if no finalist qualifies.
    pub fn decide(self, group: &[usize]) -> Vec<Decision> {
        let mut settings = self.settings(group, |problem| &problem.finalists);
        settings.retain(|setting| setting.iter().all(|point| self.meets_limits(*point, Phase::Final) == Some(true)));
        let (selection, front) = match self.goal.directions.len() {
            0 => return Vec::new(),
            1 => {
                let readings = settings.iter().map(|setting| self.readings(setting, Phase::Final, 0));
                let Some(selection) = Selection::among(&readings.collect::<Vec<_>>()) else { return Vec::new() };
                (Some(selection.clone()), vec![selection.best])
            }
            _ => {
                let losses = |index: usize| Some((self.losses(&settings[index], Phase::Final)?, index));
                (None, stats::pareto_front((0..settings.len()).filter_map(losses).collect()))
            }
        };
        let decision = |(position, problem): (usize, &usize)| {
            let points = |indices: &[usize]| indices.iter().map(|index| settings[*index][position]).collect();
            let winner = selection.as_ref().map(|Selection { best, ties, contenders }| Winner {
                point: settings[*best][position],
                ties: points(ties),
                contenders: *contenders,
            });
            Decision { problem: *problem, winner, front: points(&front) }
        };
        group.iter().enumerate().map(decision).collect()
    }

    /// The settings that have a point which is `ok` among the `members` of every problem of a group.
    pub fn settings(self, group: &[usize], members: fn(&ProblemResult) -> &[usize]) -> Vec<Setting> {
        let points = group.iter().flat_map(|problem| members(&self.problems[*problem]));
        let points = points.copied().filter(|point| self.points[*point].failure.is_none());
        if group.len() == 1 {
            return points.map(|point| vec![point]).collect();
        }
        let mut settings: IndexMap<Vec<String>, Setting> = IndexMap::new();
        for point in points {
            let values = self.layout.params.iter().zip(&self.points[point].point);
            let values = values.filter(|(name, _)| !self.layout.across.contains(name)).map(|(_, value)| value);
            settings.entry(values.map(Value::match_key).collect()).or_default().push(point);
        }
        let is_complete = |setting: &Setting| setting.iter().map(|point| &self.points[*point].problem).eq(group);
        settings.into_values().filter(is_complete).collect()
    }

    /// A setting's readings of the objective with this index.
    pub fn readings(self, setting: &[usize], phase: Phase, objective: usize) -> Readings {
        let metric = self.goal.metrics[objective];
        let samples = |point: &usize| self.points[*point].with_waiting(phase, self.samples, metric).collect();
        let problems: Vec<Vec<(f64, f64)>> = setting.iter().map(samples).collect();
        Readings::across(&problems, self.goal.directions[objective] == Better::Higher)
    }

    /// A setting's median of each objective, negated where higher is better.
    pub fn losses(self, setting: &[usize], phase: Phase) -> Option<Vec<f64>> {
        (0..self.goal.directions.len()).map(|objective| self.readings(setting, phase, objective).loss()).collect()
    }

    /// Whether a point meets the limits throughout its intervals, or `None` if they leave that open.
    pub fn meets_limits(self, point: usize, phase: Phase) -> Option<bool> {
        if self.goal.limits.is_empty() {
            return Some(true);
        }
        self.goal.holds(self.figures(point, &self.with_baseline(point, |point| self.intervals(point, phase))))
    }

    /// What limits are evaluated on, given the result of [`with_baseline`](Self::with_baseline).
    pub fn figures<'f>(&'f self, point: usize, [own, baseline]: &'f [Vec<Range>; 2]) -> Figures<'f> {
        let is_baseline = self.problems[self.points[point].problem].baseline == Some(point);
        Figures { point: &self.points[point].point, own, baseline, is_baseline }
    }

    /// Some figures of a point, and the same of its problem's baseline.
    pub fn with_baseline(self, point: usize, figures: impl Fn(usize) -> Vec<Range>) -> [Vec<Range>; 2] {
        [figures(point), self.problems[self.points[point].problem].baseline.map(&figures).unwrap_or_default()]
    }

    /// A point's median of each of the goal's metrics.
    pub fn medians(self, point: usize, phase: Phase) -> Vec<Range> {
        let median = |metric: &usize| stats::median(&self.points[point].series(phase, &self.samples.metrics[*metric]));
        self.goal.metrics.iter().map(median).map(|median| median.zip(median)).collect()
    }

    /// The interval of each of those medians that limits are tested on.
    pub fn intervals(self, point: usize, phase: Phase) -> Vec<Range> {
        let result = &self.points[point];
        let contenders = if phase == Phase::Final { self.problems[result.problem].finalists.len() } else { 1 };
        let interval = |metric: &usize| {
            let series = |phase| result.series(phase, &self.samples.metrics[*metric]);
            let earlier = if phase == Phase::Final { series(Phase::Explore) } else { Vec::new() };
            stats::fresh_limit_interval(&series(phase), &earlier, contenders).map(|it| (it.low, it.high))
        };
        self.goal.metrics.iter().map(interval).collect()
    }
}
