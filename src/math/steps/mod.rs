//! Finds the steps in a series of figures: the places at which its level changes and stays changed.
//!
//! [`in_history`] takes one figure for each commit, and [`in_shared_rounds`] takes several readings of each. Both
//! estimate the noise from differences between neighbours, which steps hardly affect, and fit levels with
//! [`segmentation`]. A step is then kept only if it exceeds the threshold, and if the scatter of the values on its two
//! sides can't explain it, whatever the shape of that scatter. Figures above zero are fitted as logarithms.

mod segmentation;

use std::ops::{Range, RangeInclusive};

use self::segmentation::{gain, is_outlier, segment};
use super::stats::{median, sorted};

/// The median of the absolute values of a standard normal distribution.
const NORMAL_MAD: f64 = 0.6745;
/// The noise is at least this share of the threshold, since a smaller one would only reveal steps that don't count.
const MIN_NOISE_OF_THRESHOLD: f64 = 0.125;
/// The noise is at least this share of the values' range, which limits the number of levels to try.
const MIN_NOISE_OF_RANGE: f64 = 1e-5;
/// A step may be wherever its log likelihood is within this of the best.
const PLAUSIBLE_LOSS: f64 = 3.5;
/// A correlation between neighbours counts as at most this, so that large steps in a wandering series are still found.
const MAX_CORRELATION: f64 = 0.8;

/// A change of level. Positions are indices of commits in the series.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    /// The first position that has the new level.
    pub at: usize,
    /// The positions at which the new level may have begun, for all that the noise lets one tell.
    pub plausible: RangeInclusive<usize>,
    pub old: f64,
    pub new: f64,
}

/// The levels that fit a series.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fit {
    /// The median before the first step.
    pub first_level: f64,
    pub steps: Vec<Step>,
    /// A change in the last few figures, which may be outliers as well as the start of a new level.
    pub unconfirmed: Option<Step>,
    /// The relative size of a step that would probably be found if it lasted for a quarter of the series. Figures at or
    /// below zero have none.
    pub resolution: Option<f64>,
}

impl Fit {
    pub fn level_at(&self, position: usize) -> f64 {
        self.steps[..self.steps.partition_point(|step| step.at <= position)]
            .last()
            .map_or(self.first_level, |it| it.new)
    }
}

/// Finds the steps among finite figures that were measured at different times. `threshold` is the smallest relative
/// change that counts.
pub fn in_history(figures: &[f64], threshold: f64) -> Fit {
    let scale = Scale::of(figures);
    let values: Vec<f64> = figures.iter().map(|figure| scale.value(*figure)).collect();
    let noise = deviation(values.windows(2).map(|pair| pair[1] - pair[0])) / 2_f64.sqrt();
    let series = Series::new(&values, 1, noise, scale, threshold);
    let (mut inflation, mut segments) = (1.0, series.segments(1.0));
    // Where neighbours are alike, as when a machine is slow for some days, each says less than an independent one. A
    // fit with too many steps hides some of that likeness, so it is estimated again after each fit.
    while segments.len() > 1 {
        let needed = series.variance_inflation(&segments);
        if needed <= inflation * 1.05 {
            break;
        }
        (inflation, segments) = (needed, series.segments(needed));
    }
    let unconfirmed = segments.last().and_then(|last| series.trailing_change(last));
    Fit { unconfirmed, ..series.fit(&segments, inflation) }
}

/// Finds the steps among commits of which each has a finite reading from each of the same rounds.
pub fn in_shared_rounds(readings: &[Vec<f64>], threshold: f64) -> Fit {
    let rounds = readings.iter().map(Vec::len).min().unwrap_or(0);
    if rounds == 0 {
        return Fit::default();
    }
    let flat: Vec<f64> = readings.iter().flat_map(|commit| &commit[..rounds]).copied().collect();
    let scale = Scale::of(&flat);
    let mut values: Vec<f64> = flat.iter().map(|reading| scale.value(*reading)).collect();
    // The difference of two commits in one round is free of drift, and its change between rounds is free of steps.
    let gaps: Vec<f64> = values.iter().zip(&values[rounds..]).map(|(old, new)| new - old).collect();
    let noise = deviation(gaps.chunks(rounds).flat_map(|gaps| gaps.windows(2).map(|pair| pair[1] - pair[0]))) / 2.0;
    // One sweep of a median polish removes what all commits of a round have in common.
    let usual: Vec<f64> = values.chunks(rounds).map(|commit| middle(commit.iter().copied())).collect();
    for round in 0..rounds {
        let drift = middle(values.chunks(rounds).zip(&usual).map(|(commit, usual)| commit[round] - usual));
        values.chunks_mut(rounds).for_each(|commit| commit[round] -= drift);
    }
    let series = Series::new(&values, rounds, noise, scale, threshold);
    series.fit(&series.segments(1.0), 1.0)
}

fn middle(values: impl IntoIterator<Item = f64>) -> f64 {
    median(&sorted(values)).unwrap_or_default()
}

/// The standard deviation of differences that are centred on zero, without their outliers. It is raised by its own
/// standard error, because too small a noise would make a short series seem full of steps.
fn deviation(differences: impl Iterator<Item = f64>) -> f64 {
    let sizes = sorted(differences.map(f64::abs));
    let rough = median(&sizes).unwrap_or_default() / NORMAL_MAD;
    let usual = &sizes[..sizes.partition_point(|size| *size <= 3.0 * rough)];
    let count = usual.len().max(1) as f64;
    (usual.iter().map(|size| size * size).sum::<f64>() / count).sqrt() * (1.0 + 1.0 / count.sqrt())
}

/// How figures become values whose differences are relative changes.
#[derive(Clone, Copy)]
enum Scale {
    Logarithmic,
    /// Some figure has no logarithm, so all are divided by this, the largest of their sizes.
    Linear(f64),
}

impl Scale {
    fn of(figures: &[f64]) -> Self {
        if figures.iter().all(|figure| *figure > 0.0) {
            return Self::Logarithmic;
        }
        Self::Linear(figures.iter().fold(f64::MIN_POSITIVE, |largest, figure| largest.max(figure.abs())))
    }

    fn value(self, figure: f64) -> f64 {
        if let Self::Linear(largest) = self { figure / largest } else { figure.ln() }
    }

    /// The inverse of [`Self::value`], without the digits that the way there and back adds to a round figure.
    fn figure(self, value: f64) -> f64 {
        let figure = if let Self::Linear(largest) = self { value * largest } else { value.exp() };
        format!("{figure:.11e}").parse().unwrap_or(figure)
    }
}

/// A series that is ready to be fitted.
struct Series {
    /// In units of the noise above the lowest value. Each position has `width` of them.
    values: Vec<f64>,
    width: usize,
    lowest: f64,
    noise: f64,
    scale: Scale,
    threshold: f64,
}

/// Consecutive positions, with the median of their values.
struct Segment {
    positions: Range<usize>,
    level: f64,
}

impl Series {
    fn new(values: &[f64], width: usize, noise: f64, scale: Scale, threshold: f64) -> Self {
        let lowest = values.iter().copied().fold(f64::INFINITY, f64::min);
        let range = values.iter().fold(0.0, |range: f64, value| range.max(value - lowest));
        let typical = if let Scale::Linear(_) = scale { middle(values.iter().map(|value| value.abs())) } else { 1.0 };
        let noise = noise.max(threshold * typical * MIN_NOISE_OF_THRESHOLD).max(range * MIN_NOISE_OF_RANGE).max(1e-12);
        let values = values.iter().map(|value| (value - lowest) / noise).collect();
        Self { values, width, lowest, noise, scale, threshold }
    }

    fn values_at(&self, positions: &Range<usize>) -> &[f64] {
        &self.values[positions.start * self.width..positions.end * self.width]
    }

    fn segment_at(&self, positions: Range<usize>) -> Segment {
        Segment { level: middle(self.values_at(&positions).iter().copied()), positions }
    }

    fn figure(&self, level: f64) -> f64 {
        self.scale.figure(self.lowest + level * self.noise)
    }

    /// The log likelihood that a step must gain. It grows with the number of places at which chance could make one.
    /// The constants keep false alarms rare on generated series of 24 to 2,000 figures, with many kinds of noise.
    fn penalty(&self) -> f64 {
        3.5 + 1.5 * ((self.values.len() / self.width).max(1) as f64).ln()
    }

    /// The segments of the best fit, after joining those that don't differ enough, the most alike first.
    fn segments(&self, inflation: f64) -> Vec<Segment> {
        let fitted = segment(&self.values, self.width, self.penalty() * inflation);
        let mut segments: Vec<Segment> = fitted.into_iter().map(|positions| self.segment_at(positions)).collect();
        let mut strengths: Vec<f64> = segments.windows(2).map(|pair| self.strength(&pair[0], &pair[1])).collect();
        while let Some(weakest) = (0..strengths.len()).min_by(|a, b| strengths[*a].total_cmp(&strengths[*b]))
            && strengths[weakest] < 1.0
        {
            let end = segments.remove(weakest + 1).positions.end;
            segments[weakest] = self.segment_at(segments[weakest].positions.start..end);
            strengths.remove(weakest);
            for index in weakest.saturating_sub(1)..strengths.len().min(weakest + 1) {
                strengths[index] = self.strength(&segments[index], &segments[index + 1]);
            }
        }
        segments
    }

    /// The size of a change as a multiple of the threshold. One of exactly that size stays below 1, despite rounding.
    fn size(&self, old: f64, new: f64) -> f64 {
        let (old, new) = (self.figure(old), self.figure(new));
        if old == new { 0.0 } else { ((new - old) / old).abs() / (self.threshold * (1.0 + 1e-9)) }
    }

    /// How clearly two segments differ. From 1 on, there is a step between them.
    ///
    /// Noise that has two modes, or few distinct values, now and then stays on one of them for a while. So this also
    /// asks how unlikely the shorter segment is to lie on its own side of the midpoint as often as it does, given how
    /// often the longer one strays there (Chernoff's bound).
    fn strength(&self, old: &Segment, new: &Segment) -> f64 {
        let (short, long) = if old.positions.len() < new.positions.len() { (old, new) } else { (new, old) };
        let is_near_short = |value: &f64| (value - short.level).abs() < (value - long.level).abs();
        let [short_values, long_values] = [short, long].map(|segment| self.values_at(&segment.positions));
        let count_near = |values: &[f64]| values.iter().filter(|value| is_near_short(value)).count() as f64;
        let (length, strays) = (short_values.len() as f64, count_near(long_values));
        let (own, stray) = (count_near(short_values) / length, strays / long_values.len() as f64);
        let term = |own: f64, stray: f64| if own > 0.0 { own * (own / stray).ln() } else { 0.0 };
        let divergence = if own > stray { term(own, stray) + term(1.0 - own, 1.0 - stray) } else { 0.0 };
        // Where one stray value is often followed by another, those after the first are less of a surprise.
        let repeats = long_values.windows(2).filter(|pair| pair.iter().all(is_near_short)).count() as f64;
        let persistence = repeats / (strays + 1.0);
        let weight = if persistence > stray { persistence.ln() / stray.ln() } else { 1.0 };
        let surprise = (1.0 + (length - 1.0) * weight) * divergence;
        (surprise / self.penalty()).min(self.size(old.level, new.level))
    }

    /// How many times the variance of a long mean exceeds that of independent values, if the residuals are a
    /// first-order autoregression. Their correlation counts only as far as it exceeds its standard error.
    fn variance_inflation(&self, segments: &[Segment]) -> f64 {
        let residuals = segments.iter().flat_map(|segment| {
            self.values_at(&segment.positions).iter().map(|value| (value - segment.level).clamp(-2.0, 2.0))
        });
        let residuals: Vec<f64> = residuals.collect();
        let covariance = |lag: usize| residuals.iter().zip(&residuals[lag..]).map(|(a, b)| a * b).sum::<f64>();
        let count = residuals.len() as f64;
        let correlation = covariance(1) / covariance(0).max(count * 0.25) - 1.0 / count.sqrt();
        let correlation = correlation.clamp(0.0, MAX_CORRELATION);
        (1.0 + correlation) / (1.0 - correlation)
    }

    fn fit(&self, segments: &[Segment], inflation: f64) -> Fit {
        let steps = segments.windows(2).map(|pair| self.step(&pair[0], &pair[1], inflation)).collect();
        let first_level = segments.first().map(|first| self.figure(first.level)).unwrap_or_default();
        // A step of d gains d² n p (1 - p) / 2 if a share p of n values follows it. Twice the penalty is seldom missed.
        let step = (4.0 * self.penalty() * inflation / (self.values.len() as f64 * 0.25 * 0.75)).sqrt();
        let resolution = matches!(self.scale, Scale::Logarithmic).then(|| (step * self.noise).exp_m1());
        Fit { first_level, steps, unconfirmed: None, resolution }
    }

    /// The step between two neighbouring segments, with the range in which it may lie.
    fn step(&self, old: &Segment, new: &Segment, inflation: f64) -> Step {
        let favours_new = |position: usize| -> f64 {
            let values = self.values_at(&(position..position + 1)).iter();
            values.map(|value| gain(value - new.level) - gain(value - old.level)).sum()
        };
        // The number of positions by which the step can move without losing much likelihood.
        let slack = |losses: &mut dyn Iterator<Item = f64>| {
            let totals = losses.scan(0.0, |total, loss| {
                *total += loss;
                Some(*total)
            });
            (1..).zip(totals).filter(|(_, total)| *total <= PLAUSIBLE_LOSS * inflation).last().map_or(0, |it| it.0)
        };
        let earlier = slack(&mut old.positions.clone().skip(1).rev().map(|position| -favours_new(position)));
        let later = slack(&mut (new.positions.start..new.positions.end - 1).map(favours_new));
        let at = new.positions.start;
        Step { at, plausible: at - earlier..=at + later, old: self.figure(old.level), new: self.figure(new.level) }
    }

    /// The outliers at the very end of a segment, if they are all on one side, and further out than its other values.
    fn trailing_change(&self, last: &Segment) -> Option<Step> {
        let values = self.values_at(&last.positions);
        let direction = (values.last()? - last.level).signum();
        let excess = |value: &f64| (value - last.level) * direction;
        let count = values.iter().rev().take_while(|value| excess(value) > 0.0 && is_outlier(excess(value))).count();
        let (at, usual) = (last.positions.end - count, &values[..values.len() - count]);
        let (old, new) = (self.segment_at(last.positions.start..at), self.segment_at(at..last.positions.end));
        let stands_out = count > 0 && !usual.is_empty() && usual.iter().all(|value| excess(value) < excess(&new.level));
        (stands_out && self.size(old.level, new.level) >= 1.0).then(|| self.step(&old, &new, 1.0))
    }
}
