//! Chooses the best of several finalists, and gives its figures intervals that allow for that choice.
//!
//! The finalist with the best samples was partly chosen for its luck, so its ordinary intervals miss the truth too
//! often. They are widened by Bonferroni's correction for the number of *contenders*: the finalists that luck could
//! have put first. A clear winner is the only contender, and keeps the ordinary intervals.

use super::interval::{Interval, geometric_mean, median, median_interval_of_best, ratio, sorted};
use super::rank::{holm, mann_whitney_above, ratio_interval_of_best};
use super::{ALPHA, MIN_INTERVAL_SAMPLES};

/// One point's readings of one metric.
#[derive(Debug, Clone)]
pub struct Readings {
    /// Sorted, and without missing values.
    measured: Vec<f64>,
    /// The same without the time that each sample spent waiting for a core, if any did.
    net: Option<Vec<f64>>,
    higher_is_better: bool,
}

/// The outcome of a choice among finalists, which are given by their index.
#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    pub best: usize,
    /// The finalists that are not significantly worse than the best, in the order of their medians.
    pub ties: Vec<usize>,
    /// How many finalists luck could have put first, including the best.
    pub contenders: usize,
}

impl Readings {
    /// Takes each sample's value, and the share of its time that it lost to other work.
    pub fn new(samples: impl Iterator<Item = (f64, f64)> + Clone, higher_is_better: bool) -> Self {
        let samples = samples.filter(|(value, _)| !value.is_nan());
        let mut readings = Self { measured: sorted(samples.clone().map(|it| it.0)), net: None, higher_is_better };
        // A figure that is the same in every sample doesn't depend on timing.
        if !readings.is_constant() && samples.clone().any(|(_, waited)| waited > 0.0) {
            let net = |(value, waited): (f64, f64)| {
                let running = (1.0 - waited).max(0.01);
                if higher_is_better == (value > 0.0) { value / running } else { value * running }
            };
            readings.net = Some(sorted(samples.map(net)));
        }
        readings
    }

    /// The readings of one setting in several problems, as the geometric mean of each round. `problems` has the samples
    /// of each in the order of the rounds, as [`new`](Self::new) takes them.
    pub fn across(problems: &[Vec<(f64, f64)>], higher_is_better: bool) -> Self {
        let round = |round: usize| {
            let (values, waited): (Vec<f64>, Vec<f64>) = problems.iter().map(|samples| samples[round]).unzip();
            (geometric_mean(&values).unwrap_or(f64::NAN), waited.iter().sum::<f64>() / waited.len() as f64)
        };
        Self::new((0..problems.iter().map(Vec::len).min().unwrap_or(0)).map(round), higher_is_better)
    }

    /// The median, negated if higher is better.
    pub fn loss(&self) -> Option<f64> {
        median(&self.measured).map(|median| if self.higher_is_better { -median } else { median })
    }

    /// Whether they are enough for an ordinary interval, but too few for one that allows for a choice.
    pub fn lack_interval_of_best(&self, contenders: usize) -> bool {
        self.measured.len() >= MIN_INTERVAL_SAMPLES && median_interval_of_best(&self.measured, contenders).is_none()
    }

    /// How many times better these readings are than `baseline`, as a ratio of medians with its interval. The interval
    /// also spans that of the readings without their waiting, since a ratio that waiting made is not the points' own.
    pub fn gain(&self, baseline: &Self, contenders: usize) -> Option<(f64, Option<Interval>)> {
        let (top, bottom) = if self.higher_is_better { (self, baseline) } else { (baseline, self) };
        let value = ratio(median(&top.measured)?, median(&bottom.measured)?)?;
        let interval = || {
            // The Hodges-Lehmann interval is that of the median of ratios, so it may have to grow to cover `value`.
            let measured = ratio_interval_of_best(&top.measured, &bottom.measured, contenders)?.including(value);
            if top.net.is_none() && bottom.net.is_none() {
                return Some(measured);
            }
            let net = ratio_interval_of_best(top.net(), bottom.net(), contenders)?;
            Some(measured.including(net.low).including(net.high))
        };
        Some((value, (top.measured.len().min(bottom.measured.len()) >= MIN_INTERVAL_SAMPLES).then(interval).flatten()))
    }

    fn net(&self) -> &[f64] {
        self.net.as_ref().unwrap_or(&self.measured)
    }

    fn is_constant(&self) -> bool {
        self.measured.first() == self.measured.last()
    }
}

impl Selection {
    /// Chooses the finalist with the best median, or the first of equals. Finalists without readings are left out.
    ///
    /// A rival is told apart by Mann-Whitney tests with Holm's correction. It must be worse both as measured and
    /// without its waiting, so that other work on the machine can't be what decided.
    pub fn among(finalists: &[Readings]) -> Option<Self> {
        let sign = if finalists.first()?.higher_is_better { -1.0 } else { 1.0 };
        let loss = |(index, readings): (usize, &Readings)| Some((readings.loss()?, index));
        let mut ranked: Vec<(f64, usize)> = finalists.iter().enumerate().filter_map(loss).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (&(_, best), rivals) = ranked.split_first()?;
        let is_tied = |series: fn(&Readings) -> &[f64]| -> Vec<bool> {
            let p_value = |(_, rival): &(f64, usize)| {
                let (best, rival) = (series(&finalists[best]), series(&finalists[*rival]));
                if sign > 0.0 { mann_whitney_above(rival, best) } else { mann_whitney_above(best, rival) }
            };
            holm(&rivals.iter().map(p_value).collect::<Vec<_>>()).into_iter().map(|p| p > ALPHA).collect()
        };
        let measured = is_tied(|readings| &readings.measured);
        let net = if finalists.iter().any(|it| it.net.is_some()) { is_tied(Readings::net) } else { measured.clone() };
        let mut selection = Self { best, ties: Vec::new(), contenders: 1 };
        for ((&(_, rival), measured), net) in rivals.iter().zip(measured).zip(net) {
            selection.ties.extend((measured || net).then_some(rival));
            // Luck has no part in a choice between exact figures.
            let is_exact = finalists[best].is_constant() && finalists[rival].is_constant();
            selection.contenders += usize::from(measured && !is_exact);
        }
        Some(selection)
    }
}

/// Whether the losses `one` are at least as low as `other` in every objective, and lower in some.
pub fn dominates(one: &[f64], other: &[f64]) -> bool {
    one != other && one.iter().zip(other).all(|(one, other)| one <= other)
}

/// The items that no other dominates, in the lexicographic order of their losses.
pub fn pareto_front<T>(mut items: Vec<(Vec<f64>, T)>) -> Vec<T> {
    // In this order, an item can only be dominated by an earlier one.
    items.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
    let mut front: Vec<(Vec<f64>, T)> = Vec::new();
    for item in items {
        if !front.iter().rev().any(|(other, _)| dominates(other, &item.0)) {
            front.push(item);
        }
    }
    front.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten readings within 1% of `centre`, each of which waited for this share of its time.
    fn around(centre: f64, waited: f64, higher_is_better: bool) -> Readings {
        Readings::new((0..10).map(|step| (centre * (1.0 + 0.001 * f64::from(step)), waited)), higher_is_better)
    }

    #[test]
    fn only_finalists_that_could_have_won_are_contenders() {
        let finalists = [2.0, 1.0005, 1.0, 3.0].map(|centre| around(centre, 0.0, false));
        assert_eq!(Selection::among(&finalists), Some(Selection { best: 2, ties: vec![1], contenders: 2 }));
        let exact = [(); 3].map(|()| Readings::new([(1.0, 0.5); 6].into_iter(), false));
        assert_eq!(Selection::among(&exact), Some(Selection { best: 0, ties: vec![1, 2], contenders: 1 }));
    }

    #[test]
    fn a_lead_that_waiting_explains_is_a_tie() {
        for (higher_is_better, rival) in [(false, 2.0), (true, 0.5)] {
            for (waited, is_explained) in [(0.55, true), (0.2, false)] {
                let finalists = [around(1.0, 0.0, higher_is_better), around(rival, waited, higher_is_better)];
                assert_eq!(Selection::among(&finalists).unwrap().ties.len(), usize::from(is_explained));
                let (gain, interval) = finalists[0].gain(&finalists[1], 1).unwrap();
                assert!((gain - 2.0).abs() < 1e-9 && (interval.unwrap().low < 1.0) == is_explained);
            }
        }
    }
}
