//! Compares the points of a run with each other: winners, speed-ups and Pareto fronts.

use super::{Estimate, ProblemResult, Run};
use crate::math::stats::{self, Interval};
use crate::model::{Better, Phase, Status};

#[derive(Debug, Clone, Copy)]
pub struct Ranking<'r> {
    run: &'r Run,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Winner {
    pub point: usize,
    /// The finalists that are not significantly worse than it.
    pub ties: Vec<usize>,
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
        let (own, base) = (self.run.series(point, phase, metric), self.run.series(baseline, phase, metric));
        let (top, bottom) = if self.run.better(metric) == Better::Higher { (own, base) } else { (base, own) };
        let positive = |series: &[f64]| stats::median(series).filter(|median| *median > 0.0);
        let value = positive(&top)? / positive(&bottom)?;
        let exact = Interval { low: 1.0, high: 1.0 };
        let interval = if point == baseline { Some(exact) } else { stats::ratio_interval(&top, &bottom) };
        // The Hodges-Lehmann interval is that of the median of ratios, so it may have to grow to cover `value`.
        let cover = |Interval { low, high }| Interval { low: low.min(value), high: high.max(value) };
        Some(Estimate { value, interval: interval.filter(|_| top.len().min(bottom.len()) >= 6).map(cover) })
    }

    /// A problem's finalists, ordered by their samples in the final stage, best first.
    fn finalists(self, problem: &ProblemResult) -> Vec<usize> {
        let run = self.run;
        let Some((objective, metric)) = run.layout().objective.as_ref().zip(run.objective()) else { return Vec::new() };
        let scored = |point: &usize| Some((objective.better.loss(run.median(*point, Phase::Final, metric)?), *point));
        let mut ranked: Vec<(f64, usize)> = problem.finalists.iter().filter_map(scored).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        ranked.into_iter().map(|(_, point)| point).collect()
    }

    /// The winning point. This is cheaper than [`winner`](Self::winner), because it doesn't test for ties.
    pub fn leader(self, problem: &ProblemResult) -> Option<usize> {
        self.finalists(problem).first().copied()
    }

    /// The best finalist, and its ties by Mann-Whitney tests with Holm's correction.
    pub fn winner(self, problem: &ProblemResult) -> Option<Winner> {
        let (ranked, metric) = (self.finalists(problem), self.run.objective()?);
        let (point, rivals) = ranked.split_first()?;
        let series = |point: &usize| self.run.series(*point, Phase::Final, metric);
        let best = series(point);
        let p_values: Vec<f64> = rivals.iter().map(|rival| stats::mann_whitney(&best, &series(rival))).collect();
        let ties = rivals.iter().zip(stats::holm(&p_values)).filter(|(_, p)| *p > stats::ALPHA);
        Some(Winner { point: *point, ties: ties.map(|(rival, _)| *rival).collect() })
    }

    /// Whether the run's result is negative: a point failed or, when tuning, a problem has no winner.
    pub fn is_negative(self) -> bool {
        let (points, problems) = (self.run.points(), self.run.problems());
        let is_unsupported =
            |problem: &ProblemResult| problem.members.iter().all(|it| points[*it].status() == Status::Unsupported);
        let has_failed = match self.run.layout().objective {
            Some(_) => problems.iter().any(|problem| self.leader(problem).is_none() && !is_unsupported(problem)),
            None => points.iter().any(|point| point.status().is_fault()),
        };
        has_failed || points.iter().all(|point| point.failure.is_some())
    }

    /// Those of `points` that no other point of the same problem dominates in `metrics`.
    pub fn pareto(self, points: &[usize], metrics: &[usize]) -> Vec<usize> {
        let run = self.run;
        let losses = |point: &usize| {
            let loss = |metric: &usize| Some(run.better(*metric).loss(run.median(*point, Phase::Explore, *metric)?));
            Some((metrics.iter().map(loss).collect::<Option<Vec<f64>>>()?, *point))
        };
        let mut ranked: Vec<(Vec<f64>, usize)> = points.iter().filter_map(losses).collect();
        // In lexicographic order, a point can only be dominated by an earlier one.
        ranked.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
        let mut fronts: Vec<Vec<&(Vec<f64>, usize)>> = vec![Vec::new(); run.problems().len()];
        for entry @ (losses, point) in &ranked {
            let front = &mut fronts[run.points()[*point].problem];
            if !front.iter().rev().any(|(other, _)| other != losses && other.iter().zip(losses).all(|(a, b)| a <= b)) {
                front.push(entry);
            }
        }
        fronts.into_iter().flatten().map(|(_, point)| *point).collect()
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
