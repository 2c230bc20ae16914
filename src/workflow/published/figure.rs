//! Compares one published figure with the new one.

use super::allowance::{MachineAllowance, figure_phase};
use super::conditions::Reason;
use super::dependence::SpeedDependence;
use crate::math::stats::{self, Interval};
use crate::model::{Phase, StopReason, Tolerance};
use crate::results::run::Run;

/// Fewer samples than this can all have missed the machine's changes of speed by chance.
const MIN_SPREAD_SAMPLES: usize = 8;

/// The published and the new median of one metric at one point.
pub struct Figure {
    /// The point's index in the published run.
    pub point: usize,
    /// The metric's index in the published run.
    pub metric: usize,
    pub published: f64,
    pub measured: Option<f64>,
    /// The confidence interval of `measured / published`.
    pub interval: Option<Interval>,
    pub verdict: FigureVerdict,
    /// Why it is inconclusive, if it is.
    pub reason: Option<Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FigureVerdict {
    /// The new median is within the tolerance.
    Reproduced,
    /// The new median is outside the tolerance, but noise or the machine may be the reason.
    Inconclusive,
    /// The new median is outside the tolerance, and so is its whole interval, whatever the machine did.
    Differs,
    Failed,
    /// The point wasn't measured, or the backend declined it.
    Missing,
}

impl FigureVerdict {
    pub fn name(self) -> &'static str {
        ["reproduced", "inconclusive", "differs", "failed", "missing"][self as usize]
    }
}

impl Figure {
    /// Compares a metric at a published point with the same one at `new_point`. It returns `None` if the published
    /// point has no value of it.
    pub(super) fn compare(
        (old, point): (&Run, usize),
        (new, new_point): (&Run, Option<usize>),
        metric: usize,
        allowance: &MachineAllowance<'_>,
    ) -> Option<Self> {
        let (name, (before, was_complete)) = (&old.metrics()[metric].name, readings(old, point, metric));
        let published = stats::median(&before)?;
        let counterpart = new_point.zip(new.metric(name).ok());
        // A reproduction may declare another unit. If that can't be converted, the figure is missing.
        let factor =
            match (counterpart.and_then(|(_, it)| new.metrics()[it].unit.as_ref()), &old.metrics()[metric].unit) {
                (Some(from), Some(to)) => crate::model::units::conversion(from, to),
                _ => Some(1.0),
            };
        let counterpart = counterpart.filter(|_| factor.is_some());
        let (mut after, is_complete) =
            counterpart.map(|(point, metric)| readings(new, point, metric)).unwrap_or_default();
        after.iter_mut().for_each(|value| *value *= factor.unwrap_or(1.0));
        let measured = stats::median(&after);
        let are_positive = [&before, &after].iter().all(|series| series.first().is_some_and(|least| *least > 0.0));
        let interval = are_positive.then(|| stats::ratio_interval(&after, &before)).flatten();
        let spread_of =
            |series: &[f64]| (series.len() >= MIN_SPREAD_SAMPLES).then(|| series[series.len() - 1] / series[0]);
        let spread = spread_of(&before).zip(spread_of(&after)).filter(|_| are_positive).map(|(old, new)| old.max(new));
        let is_within_tolerance = |value: f64| tolerance(new, name).accepts(published, value);
        // An interval reaches into the tolerance if the ratio in it that is nearest to 1 does.
        let reaches_tolerance = |Interval { low, high }| is_within_tolerance(published * 1_f64.max(low).min(high));
        let by_machine = |median: f64| {
            let (point, metric) = counterpart?;
            if allowance.dependence(metric) == SpeedDependence::Independent {
                return None;
            } else if !allowance.is_like_hardware() {
                return Some(Reason::OtherHardware);
            }
            let (factors, reason) = allowance.on_figure(point, metric, median > published, spread);
            let explains = |Interval { low, high }| {
                reaches_tolerance(Interval { low: low / factors.high, high: high / factors.low })
            };
            // If it takes the interval to explain the change, and the interval alone does, then noise is the reason.
            let needs_both = |interval| explains(interval) && !reaches_tolerance(interval);
            let ratio = median / published;
            (explains(Interval { low: ratio, high: ratio }) || interval.is_some_and(needs_both)).then_some(reason)
        };
        let (verdict, reason) = match measured {
            None if new_point.is_some_and(|point| new.points()[point].status().is_fault()) => {
                (FigureVerdict::Failed, new_point.and_then(|point| allowance.explains_timeout(point)))
            }
            None => (FigureVerdict::Missing, None),
            Some(median) if is_within_tolerance(median) => (FigureVerdict::Reproduced, None),
            Some(median) => {
                // A point that racing dropped has too few samples to refute anything.
                let raced = (!(was_complete && is_complete)).then_some(Reason::Raced);
                let noise = interval.is_some_and(reaches_tolerance).then_some(Reason::Noise);
                (FigureVerdict::Differs, by_machine(median).or(raced).or(noise))
            }
        };
        let verdict = if reason.is_some() { FigureVerdict::Inconclusive } else { verdict };
        Some(Self { point, metric, published, measured, interval, verdict, reason })
    }
}

/// A point's sorted values of a metric, and whether its sampling was completed.
fn readings(run: &Run, point: usize, metric: usize) -> (Vec<f64>, bool) {
    let phase = figure_phase(run, point);
    (run.series(point, phase, metric), phase == Phase::Final || run.points()[point].stopped == StopReason::Done)
}

/// The tolerance for a metric. An absolute tolerance is in the unit of the reference's metrics, or of the primary
/// metric if there are no reference figures. Any other metric then gets the default tolerance.
fn tolerance(run: &Run, metric: &str) -> Tolerance {
    let reference = &run.layout().reference;
    let has_same_unit = match &reference.figures[..] {
        [] => metric == run.layout().primary_metric,
        figures => figures.iter().any(|figure| figure.metric == metric),
    };
    match reference.tolerance {
        Tolerance::Absolute(_) if !has_same_unit => Tolerance::default(),
        tolerance => tolerance,
    }
}
