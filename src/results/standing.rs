//! How the points of a run stand to one another.

use super::{Problem, Run};
use crate::model::{Better, Phase};
use crate::stats::{self, Interval};

/// A figure with its 95% interval, where there are samples enough for one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<Interval>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Winner {
    pub point: usize,
    /// The finalists that weren't told apart from it.
    pub ties: Vec<usize>,
}

impl Run {
    /// A point's readings of a metric, sorted.
    pub fn series(&self, point: usize, phase: Phase, metric: usize) -> Vec<f64> {
        let column = &self.samples.metrics[metric];
        stats::sorted(
            self.points[point].rows(phase).iter().map(|row| column[*row as usize]).filter(|value| !value.is_nan()),
        )
    }

    pub fn median(&self, point: usize, phase: Phase, metric: usize) -> Option<f64> {
        stats::median(&self.series(point, phase, metric))
    }

    pub fn better(&self, metric: usize) -> Better {
        self.metrics[metric].better.unwrap_or_default()
    }

    pub fn estimate(&self, point: usize, phase: Phase, metric: usize) -> Option<Estimate> {
        let series = self.series(point, phase, metric);
        stats::median(&series).map(|value| Estimate { value, interval: stats::median_interval(&series) })
    }

    /// Whether it looks for winners. A run of two sides only judges them.
    pub fn is_tuning(&self) -> bool {
        self.layout().goal.is_some() && self.points.first().is_none_or(|outcome| outcome.side.is_none())
    }

    /// The backend's name, and its table as the file had it.
    pub fn backend(&self) -> (&str, &serde_json::Value) {
        let first = self.start.experiment["backend"].as_object().and_then(|tables| tables.iter().next());
        first.map_or(("", &serde_json::Value::Null), |(name, table)| (name, table))
    }

    /// The metric that tuning goes by.
    pub fn objective(&self) -> Option<usize> {
        self.metric(&self.layout().goal.as_ref()?.metric).ok()
    }

    /// Which way a metric improves, where the objective or the metric says.
    pub fn direction(&self, metric: usize) -> Option<Better> {
        let goal = self.layout().goal.as_ref().filter(|_| self.objective() == Some(metric));
        goal.map(|goal| goal.better).or(self.metrics[metric].better)
    }

    /// How many times better than its problem's baseline a point is, in the watched metric.
    pub fn speedup(&self, point: usize, phase: Phase) -> Option<Estimate> {
        self.gain(point, self.problems[self.points[point].problem].baseline?, phase, self.watched())
    }

    /// How many times better than another a point is.
    pub fn gain(&self, point: usize, baseline: usize, phase: Phase, metric: usize) -> Option<Estimate> {
        let (own, base) = (self.series(point, phase, metric), self.series(baseline, phase, metric));
        let (top, bottom) = if self.better(metric) == Better::Higher { (own, base) } else { (base, own) };
        let positive = |series: &[f64]| stats::median(series).filter(|median| *median > 0.0);
        let value = positive(&top)? / positive(&bottom)?;
        let interval = if point == baseline {
            Some(Interval { low: 1.0, high: 1.0 })
        } else {
            stats::ratio_interval(&top, &bottom)
        };
        let interval = interval.filter(|_| top.len().min(bottom.len()) >= 6);
        // The interval belongs to the median of ratios, which can differ a little from the ratio of medians.
        Some(Estimate {
            value,
            interval: interval.map(|Interval { low, high }| Interval { low: low.min(value), high: high.max(value) }),
        })
    }

    /// A problem's finalists by their fresh samples, the best first.
    fn ranked(&self, problem: &Problem) -> Vec<usize> {
        let Some((goal, metric)) = self.layout().goal.as_ref().zip(self.objective()) else { return Vec::new() };
        let scored = |point: &usize| Some((goal.better.loss(self.median(*point, Phase::Final, metric)?), *point));
        let mut ranked: Vec<(f64, usize)> = problem.finalists.iter().filter_map(scored).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        ranked.into_iter().map(|(_, point)| point).collect()
    }

    /// The winner's point, without the cost of testing for ties.
    pub fn leader(&self, problem: &Problem) -> Option<usize> {
        self.ranked(problem).first().copied()
    }

    /// The best of a problem's finalists, by their fresh samples.
    pub fn winner(&self, problem: &Problem) -> Option<Winner> {
        let (ranked, metric) = (self.ranked(problem), self.objective()?);
        let (point, rivals) = ranked.split_first()?;
        let best = self.series(*point, Phase::Final, metric);
        let p_values: Vec<f64> =
            rivals.iter().map(|rival| stats::mann_whitney(&best, &self.series(*rival, Phase::Final, metric))).collect();
        let ties =
            rivals.iter().zip(stats::holm(&p_values)).filter(|(_, p)| *p > stats::ALPHA).map(|(rival, _)| *rival);
        Some(Winner { point: *point, ties: ties.collect() })
    }

    /// Of `points`, those that no other of their problem beats on all of `metrics`.
    pub fn pareto(&self, points: &[usize], metrics: &[usize]) -> Vec<usize> {
        let losses = |point: &usize| {
            let losses = metrics
                .iter()
                .map(|metric| Some(self.better(*metric).loss(self.median(*point, Phase::Explore, *metric)?)));
            Some((losses.collect::<Option<Vec<f64>>>()?, *point))
        };
        let mut ranked: Vec<(Vec<f64>, usize)> = points.iter().filter_map(losses).collect();
        // In this order only an earlier point can beat a later one.
        ranked.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
        let mut fronts: Vec<Vec<&(Vec<f64>, usize)>> = vec![Vec::new(); self.problems.len()];
        for entry @ (losses, point) in &ranked {
            let front = &mut fronts[self.points[*point].problem];
            if !front.iter().rev().any(|(other, _)| other != losses && other.iter().zip(losses).all(|(a, b)| a <= b)) {
                front.push(entry);
            }
        }
        fronts.into_iter().flatten().map(|(_, point)| *point).collect()
    }
}
