//! Compares the points of a run with each other: winners, speed-ups and Pareto fronts.

use super::points::Winner;
use super::{Estimate, ProblemResult, Run};
use crate::math::stats::{self, Interval};
use crate::model::{Phase, Status};

#[derive(Debug, Clone, Copy)]
pub struct Ranking<'r> {
    pub(super) run: &'r Run,
}

impl<'r> Ranking<'r> {
    pub fn of(run: &'r Run) -> Self {
        Self { run }
    }

    /// How many times better than its problem's baseline a point is, in the primary metric.
    pub fn speedup(self, point: usize, phase: Phase) -> Option<Estimate> {
        let run = self.run;
        self.gain(point, run.problems()[run.points()[point].problem].baseline?, phase, run.primary_metric())
    }

    /// How many times better `point` is than `baseline`, as a ratio of medians.
    pub fn gain(self, point: usize, baseline: usize, phase: Phase, metric: usize) -> Option<Estimate> {
        let run = self.run;
        let readings = |point: usize| run.points()[point].readings(phase, run.samples(), metric, run.better(metric));
        let (value, interval) = readings(point).gain(&readings(baseline), run.contenders(point, phase))?;
        let exact = Interval { low: 1.0, high: 1.0 };
        Some(Estimate { value, interval: if point == baseline { interval.and(Some(exact)) } else { interval } })
    }

    /// The winning point.
    pub fn leader(self, problem: &ProblemResult) -> Option<usize> {
        problem.winner.as_ref().map(|winner| winner.point)
    }

    /// The winning point with its ties.
    pub fn winner(self, problem: &ProblemResult) -> Option<Winner> {
        problem.winner.clone()
    }

    /// The points that answer a problem, best in the first objective first: the Pareto front of the finalists that meet
    /// the limits. With one objective, that is the winner alone.
    pub fn front(self, problem: &ProblemResult) -> &[usize] {
        &problem.front
    }

    /// Whether the run's result is negative: a point failed or, when tuning, a problem has no answer. It is also
    /// negative if the time ran out before a problem was begun.
    pub fn is_negative(self) -> bool {
        let (points, problems) = (self.run.points(), self.run.problems());
        let is_unsupported =
            |problem: &ProblemResult| problem.members.iter().all(|it| points[*it].status() == Status::Unsupported);
        let has_failed = match self.run.layout().objective {
            Some(_) => problems.iter().any(|problem| self.front(problem).is_empty() && !is_unsupported(problem)),
            None => points.iter().any(|point| point.status().is_fault()),
        };
        let has_skipped = self.run.is_out_of_time() && problems.iter().any(|problem| problem.members.is_empty());
        has_failed || has_skipped || points.iter().all(|point| point.failure.is_some())
    }

    /// Those of `points` that no other point of the same problem dominates in `metrics`.
    pub fn pareto(self, points: &[usize], metrics: &[usize]) -> Vec<usize> {
        let run = self.run;
        let losses = |point: &usize| {
            let loss = |metric: &usize| Some(run.better(*metric).loss(run.median(*point, Phase::Explore, *metric)?));
            Some((metrics.iter().map(loss).collect::<Option<Vec<f64>>>()?, *point))
        };
        let mut problems = vec![Vec::new(); run.problems().len()];
        points.iter().filter_map(losses).for_each(|entry| problems[run.points()[entry.1].problem].push(entry));
        problems.into_iter().flat_map(stats::pareto_front).collect()
    }

    /// The median of the named metric, or the speed-up if the name is `speedup`.
    pub fn figure(self, point: usize, phase: Phase, name: &str) -> Option<Estimate> {
        match self.run.metric(name) {
            Ok(metric) => self.run.estimate(point, phase, metric),
            Err(_) => self.speedup(point, phase).filter(|_| name == "speedup"),
        }
    }

    /// The unit of a [`figure`](Self::figure).
    pub fn unit(self, name: &str) -> Option<&'r str> {
        self.run.metric(name).map_or(Some("×"), |metric| self.run.metrics()[metric].unit.as_deref())
    }
}
