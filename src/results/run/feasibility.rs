//! Says how points stand with the limits of `objective.subject_to`.

use super::decision::Setting;
use super::{ProblemResult, Ranking, Run};
use crate::config::experiment::Comparison;
use crate::math::stats;
use crate::model::{Phase, describe_bindings};

/// One limit, evaluated at one point.
#[derive(Debug, Clone)]
pub struct LimitCheck {
    pub name: String,
    pub text: String,
    /// Whether the medians meet it, or `None` if it can't be evaluated.
    pub holds: Option<bool>,
    /// Whether it holds throughout their intervals, or `None` if they leave that open.
    pub certainly_holds: Option<bool>,
    /// By how much the medians miss it. See [`Comparison::margin`].
    pub margin: Option<f64>,
    /// The metrics that it reads.
    pub metrics: Vec<usize>,
}

/// The point that came closest to meeting the limits, in a problem where none did.
#[derive(Debug, Clone)]
pub struct NearestMiss {
    /// Under `objective.across`, this is the worst point of the nearest setting, and may be of another problem.
    pub point: usize,
    pub phase: Phase,
    /// The limits that its medians miss or, if it is undecided, those that its intervals leave open.
    pub missed: Vec<LimitCheck>,
    /// Whether its medians meet every limit, and only their intervals don't.
    pub is_undecided: bool,
}

/// A limit that a plot of a metric can show as a line.
#[derive(Debug, Clone, PartialEq)]
pub struct LimitBound {
    pub name: String,
    pub metric: usize,
    /// In the metric's unit.
    pub value: f64,
    /// Whether the metric must stay below the value.
    pub is_upper: bool,
}

impl Ranking<'_> {
    /// Whether a point's medians meet the limits. It is `None` if there are no limits, or no figures to test them on.
    pub fn feasible(self, point: usize, phase: Phase) -> Option<bool> {
        let measured = Some(self.run.measured()).filter(|measured| !measured.goal.limits.is_empty())?;
        let medians = measured.with_baseline(point, |point| measured.medians(point, phase));
        measured.goal.holds(measured.figures(point, &medians))
    }

    pub fn limit_checks(self, point: usize, phase: Phase) -> Vec<LimitCheck> {
        let measured = self.run.measured();
        let medians = measured.with_baseline(point, |point| measured.medians(point, phase));
        let intervals = measured.with_baseline(point, |point| measured.intervals(point, phase));
        let [medians, intervals] = [&medians, &intervals].map(|ranges| measured.figures(point, ranges));
        let (goal, mut checks) = (measured.goal, Vec::new());
        for limit in &goal.limits {
            let holds = goal.limit_holds(limit, medians);
            let margin = goal.comparisons(limit, medians).iter().map(Comparison::margin).reduce(f64::max);
            checks.push(LimitCheck {
                name: limit.name.clone(),
                text: limit.expression.text().into(),
                holds,
                certainly_holds: goal.limit_holds(limit, intervals),
                margin: holds.and(margin),
                metrics: limit.metrics.clone(),
            });
        }
        checks
    }

    /// The bounds that the limits put on single metrics, where they are the same for all points of a problem.
    pub fn bounds(self, problem: &ProblemResult) -> Vec<LimitBound> {
        let (measured, mut found) = (self.run.measured(), Vec::new());
        let baseline = problem.baseline.map(|point| measured.medians(point, Phase::Explore)).unwrap_or_default();
        for limit in &measured.goal.limits {
            let at = |point: &usize| measured.goal.bounds(limit, &measured.points[*point].point, &baseline);
            let mut common = problem.members.first().map(at).unwrap_or_default();
            problem.members.iter().map(at).for_each(|own| common.retain(|bound| own.contains(bound)));
            let named = |(metric, value, is_upper)| LimitBound { name: limit.name.clone(), metric, value, is_upper };
            found.extend(common.into_iter().map(named));
        }
        found
    }

    /// The nearest miss of a problem that has no answer because of its limits. A finalist is judged by its fresh
    /// samples, and any other point by those of the exploration.
    pub fn nearest_miss(self, problem: &ProblemResult) -> Option<NearestMiss> {
        let measured = Some(self.run.measured()).filter(|it| !it.goal.limits.is_empty() && problem.front.is_empty())?;
        let mut misses = Vec::new();
        for setting in measured.settings(&self.run.groups()[problem.group], |problem| &problem.members) {
            let is_finalist = setting.iter().all(|point| !measured.points[*point].finals.is_empty());
            let phase = if is_finalist { Phase::Final } else { Phase::Explore };
            let Some(losses) = measured.losses(&setting, phase) else { continue };
            let (distance, miss) = self.miss(&setting, phase)?;
            if is_finalist || !miss.is_undecided {
                misses.push(((distance, losses), miss));
            } else if problem.finalists.is_empty() {
                // This setting may well win, once the problem has had its final stage.
                return None;
            }
        }
        let nearest = misses.into_iter().min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
        nearest.map(|(_, miss)| miss)
    }

    /// How a setting misses the limits at its worst point. The distance is the sum of the margins by which that point
    /// misses, and then its worst margin.
    fn miss(self, setting: &Setting, phase: Phase) -> Option<([f64; 2], NearestMiss)> {
        let at = |point: &usize| {
            let mut missed = self.limit_checks(*point, phase);
            let is_undecided = missed.iter().all(|check| check.holds == Some(true));
            missed.retain(|check| if is_undecided { check.certainly_holds } else { check.holds } != Some(true));
            let margins = || missed.iter().map(|check| check.margin.unwrap_or(f64::INFINITY));
            let distance = [margins().map(|it| it.max(0.0)).sum(), margins().fold(f64::NEG_INFINITY, f64::max)];
            (distance, NearestMiss { point: *point, phase, missed, is_undecided })
        };
        setting.iter().map(at).max_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal))
    }
}

/// Warns if a finalist would have changed an answer, but lies too near a limit for its samples to confirm it.
pub fn undecided_warning(run: &Run) -> Option<String> {
    let (measured, ranking) = (run.measured(), Ranking::of(run));
    let mut undecided = Vec::new();
    for group in run.groups().iter().filter(|_| !measured.goal.limits.is_empty()) {
        let losses = |setting: &Setting| measured.losses(setting, Phase::Final);
        let front: Vec<_> = measured.settings(group, |problem| &problem.front).iter().filter_map(losses).collect();
        for setting in measured.settings(group, |problem| &problem.finalists).iter().filter(|_| !front.is_empty()) {
            let is_better = |own: Vec<f64>| !front.iter().any(|other| *other == own || stats::dominates(other, &own));
            let miss = ranking.miss(setting, Phase::Final).filter(|_| losses(setting).is_some_and(is_better));
            undecided.extend(miss.filter(|(_, miss)| miss.is_undecided && !miss.missed.is_empty()).map(|it| it.1));
        }
    }
    let first = undecided.first()?;
    let others = match undecided.len() {
        1 => String::new(),
        count => format!(" (one of {count} such finalists)"),
    };
    Some(format!(
        "{}{others} would improve the answer, but lies too near the limit `{}` for its {} fresh samples to confirm \
         it; a higher `objective.repeat` with `--resume` may decide that",
        describe_bindings(&run.bindings(first.point, &run.varying())),
        first.missed[0].name,
        run.points()[first.point].finals.len(),
    ))
}
