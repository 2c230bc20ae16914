//! What the intervals say of a point's standing: whether it meets the limits, and whether it is on its problem's front.

use super::{Claim, Evidence, Widen};
use crate::config::experiment::{Range, all_hold};
use crate::config::expr::{IntervalValue, PointLookup};
use crate::math::stats;
use crate::model::{Bindings, Phase, StopReason, describe_bindings};
use crate::results::run::{Ranking, Run};

#[derive(Clone, Copy)]
pub(super) struct Standing<'a> {
    pub run: &'a Run,
    pub widen: Widen<'a>,
}

impl Claim {
    /// For each limit, the claim that all of `points` meet it. A point that is `None` wasn't measured.
    pub fn of_limits(run: &Run, points: &[Option<usize>], widen: Widen<'_>) -> Vec<Self> {
        let (standing, varying) = (Standing { run, widen }, run.varying());
        let limits = &run.measured().goal.limits;
        let claim = |index: usize| {
            let limit = &limits[index];
            let (mut answers, mut evidence, mut read) = (Vec::new(), Vec::new(), Vec::new());
            for point in points {
                let Some(point) = point.filter(|point| run.points()[*point].failure.is_none()) else {
                    answers.push(None);
                    evidence.push(Evidence::Remark("a winner failed or wasn't measured".into()));
                    continue;
                };
                let phase = standing.latest_phase(point);
                let meets = standing.limit_answers(point, phase)[index];
                answers.push(meets);
                // Among several points, only those in doubt are worth showing.
                if meets == Some(true) && points.len() > 1 {
                    continue;
                }
                read.push(point);
                let name = describe_bindings(&run.bindings(point, &varying));
                for slot in &limit.metrics {
                    let (metric, estimate) = (&run.metrics()[*slot], run.estimate(point, phase, *slot));
                    let label = format!("at({name}).{}", metric.name);
                    evidence.extend(estimate.map(|estimate| Evidence::Figure(label, estimate, metric.unit.clone())));
                }
            }
            let holds = all_hold(answers);
            if holds == Some(true) && evidence.is_empty() {
                evidence.push(Evidence::Remark(format!("all {} points meet it", points.len())));
            }
            let (name, text) = (format!("subject_to.{}", limit.name), limit.expression.text().into());
            Self { name, text, holds, evidence, points: read }
        };
        (0..limits.len()).filter(|_| !points.is_empty()).map(claim).collect()
    }
}

impl Standing<'_> {
    /// Whether a point meets the limits throughout its intervals, or `None` if they leave that open.
    pub fn is_feasible(self, point: usize, phase: Phase) -> Option<bool> {
        all_hold(self.limit_answers(point, phase))
    }

    /// Whether a point is on its problem's front. The error says why the intervals can't tell.
    pub fn is_on_front(self, point: usize) -> Result<bool, &'static str> {
        let problem = &self.run.problems()[self.run.points()[point].problem];
        let front = Ranking::of(self.run).front(problem);
        if front.is_empty() {
            return Err("its problem has no front");
        }
        let mut settings = self.run.measured().settings(&self.run.groups()[problem.group], |problem| &problem.members);
        // Racing drops only what is clearly out, and leaves it too few samples for its intervals to show that.
        let is_dropped = |point: &usize| {
            self.run.points()[*point].stopped == StopReason::Raced && self.latest_phase(*point) == Phase::Explore
        };
        settings.retain(|setting| !setting.iter().any(is_dropped));
        // Under `objective.across`, a setting that fails in another problem is on no front either.
        let Some(own) = settings.iter().find(|setting| setting.contains(&point)) else { return Ok(false) };
        let feasible =
            |setting: &[usize]| all_hold(setting.iter().map(|it| self.is_feasible(*it, self.latest_phase(*it))));
        let ([best, worst], mut rivals) = (self.losses(own), settings.iter().filter(|setting| *setting != own));
        if front.contains(&point) {
            let is_open = feasible(own) != Some(true)
                || rivals.any(|it| feasible(it) != Some(false) && stats::dominates(&self.losses(it)[0], &worst));
            if is_open { Err("its medians are on the front, but its intervals leave that open") } else { Ok(true) }
        } else {
            let is_out = feasible(own) == Some(false)
                || rivals.any(|it| feasible(it) == Some(true) && stats::dominates(&self.losses(it)[1], &best));
            if is_out { Ok(false) } else { Err("it isn't listed on the front, but its intervals don't rule it out") }
        }
    }

    /// A finalist's samples from the exploration are biased, since it was chosen for them.
    fn latest_phase(self, point: usize) -> Phase {
        if self.run.points()[point].finals.is_empty() { Phase::Explore } else { Phase::Final }
    }

    /// Whether each limit holds throughout a point's intervals.
    fn limit_answers(self, point: usize, phase: Phase) -> Vec<Option<bool>> {
        let measured = self.run.measured();
        let ranges = measured.with_baseline(point, |point| self.intervals(point, phase));
        measured
            .goal
            .limits
            .iter()
            .map(|limit| measured.goal.limit_holds(limit, measured.figures(point, &ranges)))
            .collect()
    }

    /// The best and the worst that a setting's objectives may be, negated where higher is better.
    fn losses(self, setting: &[usize]) -> [Vec<f64>; 2] {
        let intervals: Vec<_> = setting.iter().map(|point| self.intervals(*point, self.latest_phase(*point))).collect();
        let (mut best, mut worst) = (Vec::new(), Vec::new());
        for (objective, better) in self.run.measured().goal.directions.iter().enumerate() {
            let mean = |end: fn((f64, f64)) -> f64| {
                let ends: Option<Vec<f64>> = intervals.iter().map(|ranges| ranges[objective].map(end)).collect();
                Some(better.loss(stats::geometric_mean(&ends?)?))
            };
            let (a, b) = mean(|range| range.0).zip(mean(|range| range.1)).unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
            best.push(a.min(b));
            worst.push(a.max(b));
        }
        [best, worst]
    }

    /// The widened interval of each of the goal's metrics.
    fn intervals(self, point: usize, phase: Phase) -> Vec<Range> {
        let (measured, function) = (self.run.measured(), if phase == Phase::Final { "best" } else { "at" });
        let widened = |(range, metric): (Range, &usize)| {
            let ((low, high), column) = (range?, self.run.metrics()[*metric].name.clone());
            let lookup = PointLookup { function: function.into(), arguments: Bindings::new(), column };
            match (self.widen)(&lookup, point, IntervalValue::between(low, high)) {
                IntervalValue::Between(low, high) => Some((low, high)),
                IntervalValue::Exactly(value) => value.as_f64().map(|value| (value, value)),
                IntervalValue::Unknown => None,
            }
        };
        measured.intervals(point, phase).into_iter().zip(&measured.goal.metrics).map(widened).collect()
    }
}
