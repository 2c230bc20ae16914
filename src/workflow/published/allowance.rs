//! Applies what the machine can explain to the figures and the claims of a reproduction.

use std::collections::HashMap;

use super::conditions::{Conditions, MachineEffect, Reason};
use super::dependence::SpeedDependence;
use super::hardware::Hardware;
use crate::config::expr::{IntervalValue, PointLookup};
use crate::math::stats::Interval;
use crate::model::{Metric, Phase, Status};
use crate::results::run::{Claim, Run};

/// How much of the change between a published run and a new one may be the machine's. Points are those of the new run.
pub struct MachineAllowance<'r> {
    old: &'r Run,
    new: &'r Run,
    published_hardware: Hardware,
    hardware: Hardware,
    /// The published point for each new point that has one.
    old_points: HashMap<usize, usize>,
    pub published_conditions: Conditions,
    pub conditions: Conditions,
    /// For each metric of the new run.
    dependences: Vec<SpeedDependence>,
}

/// The phase whose samples give a point's figures.
///
/// A finalist was chosen because its exploration samples were good, so those are biased. Its samples from the final
/// stage are used instead.
pub fn figure_phase(run: &Run, point: usize) -> Phase {
    if run.points()[point].finals.is_empty() { Phase::Explore } else { Phase::Final }
}

impl<'r> MachineAllowance<'r> {
    pub fn new(old: (&'r Run, Hardware), new: (&'r Run, Hardware), old_points: HashMap<usize, usize>) -> Self {
        let ((old, published_hardware), (new, hardware)) = (old, new);
        let (published_conditions, conditions) = (Conditions::of_run(old), Conditions::of_run(new));
        let dependences = (0..new.metrics().len()).map(|metric| SpeedDependence::of(new, metric)).collect();
        Self { old, new, published_hardware, hardware, old_points, published_conditions, conditions, dependences }
    }

    pub fn is_like_hardware(&self) -> bool {
        self.published_hardware == self.hardware
    }

    pub fn dependence(&self, metric: usize) -> SpeedDependence {
        self.dependences[metric]
    }

    /// The range of factors that the machine can have put on a figure, and the reason to give for a change that way.
    /// `spread` is as for [`MachineEffect::between`].
    pub fn on_figure(&self, point: usize, metric: usize, has_grown: bool, spread: Option<f64>) -> (Interval, Reason) {
        let dependence = self.dependences[metric];
        // The spread of a ratio says nothing about that of its two times.
        let spread = spread.filter(|_| dependence != SpeedDependence::Ratio);
        let effect = |point: usize| {
            let old_phase = self.old_points.get(&point).map(|old| figure_phase(self.old, *old));
            self.effect(point, old_phase.unwrap_or(Phase::Explore), figure_phase(self.new, point), spread)
        };
        let (own, baseline) = (effect(point), effect(self.baseline(point)));
        let reason = match dependence {
            SpeedDependence::Ratio => own.union(baseline).reason(None),
            _ => own.reason(Some(has_grown == (dependence == SpeedDependence::Time))),
        };
        (dependence.factors(own.factors, baseline.factors), reason)
    }

    /// If a point timed out, and the machine can have slowed one of its published samples that far, the reason.
    pub fn explains_timeout(&self, point: usize) -> Option<Reason> {
        let (result, old_point) = (&self.new.points()[point], *self.old_points.get(&point)?);
        let limit = result.limit.filter(|_| result.status() == Status::Timeout)?;
        let old = Conditions::of_point(self.old, old_point, Phase::Explore)?;
        let effect = MachineEffect::between(&old, &self.conditions, self.lacks_cores(point), None);
        let elapsed = self.old.points()[old_point].all_rows().map(|row| self.old.samples().elapsed[row as usize]);
        let is_explained = elapsed.fold(0.0, f64::max) * effect.factors.high >= limit;
        (is_explained || effect.may_slow_without_bound()).then(|| effect.reason(Some(true)))
    }

    /// For each claim, the reason if it isn't false once its figures are widened by what the machine can explain.
    ///
    /// Claims are meant to carry over to other hardware. There, the difference in speed is therefore applied to all
    /// figures alike, which excuses a claim about a time but not one about a ratio.
    /// The claims are followed by one for each limit, which says that the `winners` meet it.
    pub fn on_claims(&self, winners: &[Option<usize>]) -> Vec<Option<Reason>> {
        let evaluate = |scale: f64| {
            let widen =
                |lookup: &PointLookup, point: usize, known: IntervalValue| self.widen(lookup, point, known, scale);
            [Claim::all_widened(self.new, &widen), Claim::of_limits(self.new, winners, &widen)].concat()
        };
        let Interval { low, high } = self.conditions.speed_factors(&self.published_conditions);
        let scales = [(high, Reason::Slower), (low, Reason::Faster)].into_iter().filter(|_| !self.is_like_hardware());
        let scaled: Vec<_> = scales.map(|(scale, reason)| (evaluate(scale), reason)).collect();
        let is_open = |claim: &Claim| claim.holds != Some(false);
        let reason = |(index, claim): (usize, &Claim)| {
            if !is_open(claim) {
                return scaled.iter().find(|(claims, _)| is_open(&claims[index])).map(|(_, reason)| *reason);
            }
            let points = claim.points.iter().flat_map(|point| [*point, self.baseline(*point)]);
            let effects =
                points.flat_map(|point| [Phase::Explore, Phase::Final].map(|it| self.effect(point, it, it, None)));
            effects.reduce(MachineEffect::union).map(|effect| effect.reason(None))
        };
        evaluate(1.0).iter().enumerate().map(reason).collect()
    }

    /// Extends what a claim read of a point to all that it might have been on the published machine. `scale` is a
    /// further factor that the machine has put on all times.
    fn widen(&self, lookup: &PointLookup, point: usize, known: IntervalValue, scale: f64) -> IntervalValue {
        let (run, column) = (self.new, lookup.column.as_str());
        let phase = if lookup.function == "best" { Phase::Final } else { Phase::Explore };
        if let Some(slot) = run.names().position(|name| name == column) {
            let differs = |rival: usize| run.points()[rival].point[slot] != run.points()[point].point[slot];
            let is_open = phase == Phase::Final && self.possible_winners(point).into_iter().any(differs);
            return if is_open { IntervalValue::Unknown } else { known };
        }
        let name = column.rsplit_once('_').filter(|_| run.metric(column).is_err()).map_or(column, |(name, _)| name);
        let dependence = match (run.metric(name), name) {
            (Ok(metric), _) => self.dependences[metric],
            (_, "speedup") if self.dependences[run.primary_metric()] != SpeedDependence::Independent => {
                SpeedDependence::Ratio
            }
            (_, "status") if self.explains_timeout(point).is_some() => return IntervalValue::Unknown,
            (_, "ties") if !self.possible_winners(point).is_empty() => return IntervalValue::Unknown,
            _ => return known,
        };
        let figure = match &known {
            _ if dependence == SpeedDependence::Independent => None,
            IntervalValue::Between(low, high) => Some(Interval { low: *low, high: *high }),
            IntervalValue::Exactly(value) => value.as_f64().map(|value| Interval { low: value, high: value }),
            IntervalValue::Unknown => None,
        };
        let widened = figure.map(|figure| self.without_machine(figure, point, phase, dependence, scale));
        widened.map_or(known, |Interval { low, high }| IntervalValue::between(low, high))
    }

    /// Divides a figure by each factor that the machine can have put on it.
    fn without_machine(
        &self,
        figure: Interval,
        point: usize,
        phase: Phase,
        dependence: SpeedDependence,
        scale: f64,
    ) -> Interval {
        let [own, baseline] = [point, self.baseline(point)].map(|point| {
            let Interval { low, high } = self.effect(point, phase, phase, None).factors;
            Interval { low: low * scale, high: high * scale }
        });
        let Interval { low, high } = dependence.factors(own, baseline);
        // Which factor gives which end depends on the figure's sign.
        Interval { low: (figure.low / high).min(figure.low / low), high: (figure.high / low).max(figure.high / high) }
    }

    /// The other points of a winner's problem that the machine can have kept from winning.
    fn possible_winners(&self, winner: usize) -> Vec<usize> {
        let run = self.new;
        let objective = run.objective().filter(|metric| self.dependences[*metric] != SpeedDependence::Independent);
        let losses = |point: usize| {
            let (metric, phase) = (objective?, figure_phase(run, point));
            let median = run.median(point, phase, metric).map(|value| Interval { low: value, high: value })?;
            let Interval { low, high } = self.without_machine(median, point, phase, self.dependences[metric], 1.0);
            let [a, b] = [low, high].map(|value| run.direction(metric).unwrap_or_default().loss(value));
            Some(Interval { low: a.min(b), high: a.max(b) })
        };
        let worst = losses(winner).map_or(f64::NEG_INFINITY, |losses| losses.high);
        let may_win = |rival: &usize| {
            losses(*rival).is_some_and(|losses| losses.low < worst) || self.explains_timeout(*rival).is_some()
        };
        let members = run.problems()[run.points()[winner].problem].members.iter().copied();
        members.filter(|rival| *rival != winner).filter(may_win).collect()
    }

    /// The machine's effect on a point's time. Where the published speed is unknown or is that of other hardware, only
    /// the drift within the new run counts.
    fn effect(&self, point: usize, old_phase: Phase, new_phase: Phase, spread: Option<f64>) -> MachineEffect {
        let conditions = |run: &Run, point: usize, phase: Phase| {
            Conditions::of_point(run, point, phase).or_else(|| Conditions::of_point(run, point, Phase::Explore))
        };
        let old = self.old_points.get(&point).and_then(|point| conditions(self.old, *point, old_phase));
        let old = old.unwrap_or(self.published_conditions);
        let old = if old.has_probe() && self.is_like_hardware() { old } else { old.with_speed_of(&self.conditions) };
        let new = conditions(self.new, point, new_phase).unwrap_or(self.conditions);
        MachineEffect::between(&old, &new, self.lacks_cores(point), spread)
    }

    /// Whether the published point may have used more cores than there are now.
    fn lacks_cores(&self, point: usize) -> bool {
        let (published, present) = (&self.published_hardware, &self.hardware);
        present.nodes < published.nodes || (present.cores < published.cores && !self.was_serial(point))
    }

    /// Whether the published point kept at most one core in use. That is known only of a command that runner timed as a
    /// whole, since a part that a program times itself may be parallel and short.
    fn was_serial(&self, point: usize) -> bool {
        let old = self.old;
        let median = |name: &str| old.median(*self.old_points.get(&point)?, Phase::Explore, old.metric(name).ok()?);
        let is_own_timing = |(metric, dependence): (&Metric, &SpeedDependence)| {
            *dependence != SpeedDependence::Independent
                && metric.expr.is_none()
                && old.start().experiment["metrics"].get(&metric.name).is_some()
        };
        let cores_used = || Some((median("user")? + median("sys")?) / median("wall")?);
        // The margin is for the rounding of processor times.
        cores_used().is_some_and(|cores| cores <= 1.02)
            && median("time") == median("wall")
            && !self.new.metrics().iter().zip(&self.dependences).any(is_own_timing)
    }

    /// The baseline of a point's problem, or the point itself if there is none.
    fn baseline(&self, point: usize) -> usize {
        self.new.problems()[self.new.points()[point].problem].baseline.unwrap_or(point)
    }
}
