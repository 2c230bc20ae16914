//! Verdicts on many pairs of samples at once, which noise can't fake.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::sequential::{log_evidence, sequential_interval};
use super::{ALPHA, Interval, holm, mann_whitney, median, ratio_interval, sorted};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Test {
    MannWhitney,
    Mood,
    /// Counts the rounds that each side wins. It may be looked at after every round.
    Sequential,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Worse,
    Better,
    Same,
    Inconclusive,
    Missing,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::Better => "better",
            Self::Same => "same",
            Self::Inconclusive => "inconclusive",
            Self::Missing => "missing",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub test: Test,
    /// The least change that matters, as a share.
    pub threshold: f64,
    pub higher_is_better: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Judgement {
    /// Medians.
    pub old: Option<f64>,
    pub new: Option<f64>,
    /// New ÷ old.
    pub ratio: Option<f64>,
    pub interval: Option<Interval>,
    pub p_value: Option<f64>,
    pub p_adjusted: Option<f64>,
    pub verdict: Verdict,
}

impl Rule {
    /// Judges (old, new) samples, with Holm's correction. The sequential test pairs them by their order.
    pub fn judge<'a>(&self, pairs: impl IntoIterator<Item = (&'a [f64], &'a [f64])>) -> Vec<Judgement> {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut judgements: Vec<Judgement> = pairs.iter().map(|(old, new)| self.weigh(old, new)).collect();
        let adjusted = holm(&judgements.iter().filter_map(|judgement| judgement.p_value).collect::<Vec<_>>());
        let tested = judgements.iter_mut().zip(pairs).filter(|(judgement, _)| judgement.p_value.is_some());
        for ((judgement, (old, new)), p) in tested.zip(&adjusted) {
            judgement.p_adjusted = Some(*p);
            // With ties, the normal approximation can pass samples that no ordering could make significant.
            let is_significant = *p <= ALPHA
                && (self.test == Test::Sequential || self.test.can_decide(old.len(), new.len(), adjusted.len()));
            judgement.verdict = self.verdict(judgement, is_significant);
        }
        judgements
    }

    fn weigh(&self, old: &[f64], new: &[f64]) -> Judgement {
        let (before, after) = (sorted(old.iter().copied()), sorted(new.iter().copied()));
        let absent = Judgement {
            old: median(&before),
            new: median(&after),
            ratio: None,
            interval: None,
            p_value: None,
            p_adjusted: None,
            verdict: Verdict::Missing,
        };
        let Some((old_median, new_median)) = absent.old.zip(absent.new) else { return absent };
        let is_constant =
            before.iter().chain(&after).all(|value| *value == old_median) && before.len().min(after.len()) >= 4;
        let (ratio, interval) = match self.test {
            _ if is_constant && old_median <= 0.0 => (Some(1.0), Some(Interval { low: 1.0, high: 1.0 })),
            _ if before[0].min(after[0]) <= 0.0 => {
                (Some(new_median / old_median).filter(|ratio| ratio.is_finite()), None)
            }
            Test::Sequential => {
                let ratios = sorted(old.iter().zip(new).map(|(old, new)| new / old));
                (median(&ratios), sequential_interval(&ratios))
            }
            _ => (Some(new_median / old_median), ratio_interval(&after, &before)),
        };
        let interval = interval
            .zip(ratio)
            .map(|(Interval { low, high }, ratio)| Interval { low: low.min(ratio), high: high.max(ratio) });
        Judgement { ratio, interval, p_value: Some(self.test.p_value(old, new)), ..absent }
    }

    fn verdict(&self, judgement: &Judgement, is_significant: bool) -> Verdict {
        let (old, new) = (judgement.old.unwrap_or_default(), judgement.new.unwrap_or_default());
        let change = judgement.ratio.filter(|_| old > 0.0).map_or((new - old) / old.abs(), |ratio| ratio - 1.0);
        // So that a change of exactly the threshold doesn't count through rounding.
        let threshold = self.threshold + 1e-12;
        match judgement.interval {
            _ if is_significant && change.abs() > threshold => {
                if (change > 0.0) == self.higher_is_better {
                    Verdict::Better
                } else {
                    Verdict::Worse
                }
            }
            Some(Interval { low, high }) if 1.0 - low <= threshold && high - 1.0 <= threshold => Verdict::Same,
            _ => Verdict::Inconclusive,
        }
    }

    /// Whether the interval rules out a gain that matters.
    pub fn rules_out_gain(&self, judgement: &Judgement) -> bool {
        judgement.interval.is_some_and(|Interval { low, high }| {
            (if self.higher_is_better { high - 1.0 } else { 1.0 - low }) <= self.threshold
        })
    }
}

impl Test {
    pub fn p_value(self, old: &[f64], new: &[f64]) -> f64 {
        match self {
            Self::MannWhitney => mann_whitney(old, new),
            Self::Mood => mood(old, new),
            Self::Sequential => {
                let (mut wins, mut rounds, mut most) = (0, 0, 0.0_f64);
                for (old, new) in old.iter().zip(new).filter(|(old, new)| old != new) {
                    (wins, rounds) = (wins + usize::from(new < old), rounds + 1);
                    most = most.max(log_evidence(wins, rounds));
                }
                (-most).exp()
            }
        }
    }

    /// Whether sides of these sizes could differ significantly at all, among so many points.
    pub fn can_decide(self, old: usize, new: usize, points: usize) -> bool {
        let apart: Vec<f64> = (0..old.min(200) + new.min(200)).map(|rank| rank as f64).collect();
        let (low, high) = apart.split_at(old.min(200));
        self.p_value(low, high) * points as f64 <= ALPHA
    }

    /// The fewest samples a side with which they could.
    pub fn samples_needed(self, points: usize) -> usize {
        (1..200).find(|count| self.can_decide(*count, *count, points)).unwrap_or(200)
    }
}

/// Mood's median test, with SciPy's defaults: ties count as below, and Yates' correction applies.
fn mood(old: &[f64], new: &[f64]) -> f64 {
    let Some(middle) = median(&sorted(old.iter().chain(new).copied())) else { return 1.0 };
    let above = |values: &[f64]| values.iter().filter(|value| **value > middle).count() as f64;
    let (sizes, all_above) = ([old.len() as f64, new.len() as f64], above(old) + above(new));
    let total = sizes[0] + sizes[1];
    let gap = ((above(old) - sizes[0] * all_above / total).abs() - 0.5).max(0.0);
    let statistic = gap * gap * total.powi(3) / (sizes[0] * sizes[1] * all_above * (total - all_above));
    ChiSquared::new(1.0).ok().filter(|_| statistic.is_finite()).map_or(1.0, |chi| chi.sf(statistic))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(test: Test, old: &[f64], new: &[f64]) -> Verdict {
        Rule { test, threshold: 0.01, higher_is_better: false }.judge([(old, new)])[0].verdict
    }

    #[test]
    fn the_samples_needed_are_the_known_ones() {
        assert_eq!([1, 50, 500].map(|points| Test::MannWhitney.samples_needed(points)), [4, 7, 11]);
        assert_eq!([1, 50].map(|points| Test::Sequential.samples_needed(points)), [8, 14]);
    }

    #[test]
    fn a_verdict_needs_both_significance_and_size() {
        let around = |centre: f64, spread: f64| -> Vec<f64> {
            (0..10).map(|index| centre + spread * f64::from(index * 7 % 10 - 5)).collect()
        };
        for test in [Test::MannWhitney, Test::Mood, Test::Sequential] {
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(102.0, 0.01)), Verdict::Worse);
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(98.0, 0.01)), Verdict::Better);
            assert_eq!(verdict(test, &around(100.0, 0.01), &around(100.5, 0.01)), Verdict::Same);
            assert_eq!(verdict(test, &around(100.0, 3.0), &around(102.0, -3.0)), Verdict::Inconclusive);
            assert_eq!(verdict(test, &[100.0; 3], &[200.0; 3]), Verdict::Inconclusive);
            assert_eq!(verdict(test, &[0.0; 10], &[0.0; 10]), Verdict::Same);
            assert_eq!(verdict(test, &[0.0; 10], &[1.0; 10]), Verdict::Worse);
            assert_eq!(verdict(test, &[], &[1.0]), Verdict::Missing);
        }
    }
}
