//! What the trials of one group have shown so far: how noisy each metric is, and which settings lead.
//!
//! Settings are compared by log losses: the logarithm of a score, negated where higher is better. A difference between
//! two is therefore a ratio of scores, and lower is always better.

use crate::config::experiment::Range;
use crate::engine::trial::{Baselines, Candidate, Trial};
use crate::math::stats::{self, Interval, MIN_INTERVAL_SAMPLES};

/// A trial is pruned when it is this many standard errors behind a leader.
const STANDARD_ERRORS: f64 = 3.0;
/// The fewest and the most differences between readings that the noise is estimated from.
const MIN_DIFFERENCES: usize = 5;
const MAX_DIFFERENCES: usize = 1_000;
/// The median absolute difference between two draws from a normal distribution, in standard deviations.
const MEDIAN_DIFFERENCE: f64 = 0.954;
/// It takes this many samples for a median to withstand an outlier.
pub const MIN_ROBUST_SAMPLES: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct PruningState {
    /// The settings that safely meet the limits, and that no other such dominates. With one objective, there is one.
    leaders: Vec<Leader>,
    /// For each of the goal's metrics.
    noises: Vec<Noise>,
    baselines: Baselines,
}

#[derive(Debug, Clone)]
struct Leader {
    log_losses: Vec<f64>,
    seconds_per_sample: f64,
}

#[derive(Debug, Clone, Default)]
struct Noise {
    /// Absolute differences of the logarithms of successive samples of a trial.
    sample_differences: Vec<f64>,
    /// The same between a warm-up and the first sample. They stand in until there are enough of the others.
    warmup_differences: Vec<f64>,
    /// The standard deviation of a reading's logarithm.
    deviation: Option<f64>,
}

impl Noise {
    fn add(&mut self, readings: &[f64], warmup: Option<f64>) {
        let difference = |a: f64, b: f64| Some((a / b).ln().abs()).filter(|difference| difference.is_finite());
        self.sample_differences.extend(readings.windows(2).take(8).filter_map(|pair| difference(pair[0], pair[1])));
        self.sample_differences.truncate(MAX_DIFFERENCES);
        // A warm-up has the same seed as the first sample, so two equal readings say nothing about the noise.
        let first = warmup.zip(readings.first()).and_then(|(warmup, first)| difference(warmup, *first));
        self.warmup_differences.extend(first.filter(|difference| *difference > 0.0));
        self.warmup_differences.truncate(MAX_DIFFERENCES);
    }

    /// The estimate is a median, so that outliers don't move it, and it is enlarged while there are few readings.
    fn estimate(&self) -> Option<f64> {
        let sources = [&self.sample_differences, &self.warmup_differences];
        let differences = sources.into_iter().find(|differences| differences.len() >= MIN_DIFFERENCES)?;
        let median = stats::median(&stats::sorted(differences.iter().copied()))?;
        Some(median / MEDIAN_DIFFERENCE * (1.0 + 4.0 / differences.len() as f64))
    }
}

impl PruningState {
    /// Learns from some trials of the group, and from the `candidates` among them.
    pub fn add<'c, 't: 'c>(&mut self, trials: &[&Trial], candidates: impl IntoIterator<Item = &'c Candidate<'t>>) {
        for trial in trials {
            self.noises.resize_with(trial.goal().metrics.len(), Noise::default);
            for (metric, noise) in self.noises.iter_mut().enumerate() {
                noise.add(trial.values(metric), trial.warmup(metric));
            }
        }
        self.noises.iter_mut().for_each(|noise| noise.deviation = noise.estimate());
        let mut baselines = std::mem::take(&mut self.baselines);
        baselines.update(trials.iter().copied(), |trial| self.ranges(trial));
        self.baselines = baselines;
        candidates.into_iter().for_each(|candidate| self.add_leader(candidate));
    }

    fn add_leader(&mut self, candidate: &Candidate) {
        let is_as_good = |one: &[f64], other: &[f64]| one.iter().zip(other).all(|(one, other)| one <= other);
        if let Some(log_losses) = log_losses(candidate, Trial::latest_estimate)
            && let Some(seconds_per_sample) = candidate.trials.iter().map(|trial| trial.seconds_per_sample()).sum()
            && !self.leaders.iter().any(|leader| is_as_good(&leader.log_losses, &log_losses))
            && self.is_safe(candidate)
        {
            self.leaders.retain(|leader| !is_as_good(&log_losses, &leader.log_losses));
            self.leaders.push(Leader { log_losses, seconds_per_sample });
        }
    }

    /// Whether a setting is so far inside the limits that a final stage should confirm it. Only such a one may put
    /// others out of the race.
    pub fn is_safe(&self, candidate: &Candidate) -> bool {
        let is_settled = |trial: &&Trial| !trial.is_active() || trial.scores.len() >= MIN_INTERVAL_SAMPLES;
        candidate.goal().limits.is_empty()
            || (candidate.trials.iter().all(is_settled) && self.meets_limits(candidate) == Some(true))
    }

    /// Whether a setting meets the limits whatever the noise has done to its figures, or `None` if that is open.
    pub fn meets_limits(&self, candidate: &Candidate) -> Option<bool> {
        candidate.meets_limits(|trial| self.ranges(trial), &self.baselines)
    }

    /// Where a final stage may find each median of a trial. That goes by the group's noise, as if the trial had no more
    /// samples than the shortest stage, and by the trial's own scatter, which may be greater.
    fn ranges(&self, trial: &Trial) -> Vec<Range> {
        let range = |(metric, noise): (usize, &Noise)| {
            let sorted = stats::sorted(trial.values(metric).iter().copied());
            let (median, count) = (stats::median(&sorted)?, sorted.len());
            let own = if count >= MIN_INTERVAL_SAMPLES {
                stats::limit_interval(&sorted, 1)?
            } else {
                let all = Interval { low: sorted[0], high: sorted[count - 1] };
                noise.deviation.map(|_| all.including(trial.warmup(metric).unwrap_or(median)))?
            };
            let factor = noise_margin(noise.deviation.unwrap_or(0.0), count.min(MIN_INTERVAL_SAMPLES)).exp();
            let Interval { low, high } = own.including(median / factor).including(median * factor);
            Some((low, high))
        };
        self.noises.iter().enumerate().map(range).collect()
    }

    /// By how much more than noise can explain a setting trails some leader in every objective. Above 0, it can't win.
    /// The allowance for noise is at least `min_margin`.
    pub fn excess(&self, candidate: &Candidate, min_margin: f64) -> Option<f64> {
        let own = log_losses(candidate, hopeful_estimate)?;
        let deviations: Vec<f64> =
            self.noises.get(..own.len())?.iter().map(|it| it.deviation).collect::<Option<_>>()?;
        let behind = |leader: &Leader| {
            let gaps = own.iter().zip(&leader.log_losses).map(|(own, leader)| own - leader).zip(&deviations);
            // An objective in which two settings are exactly equal leaves the decision to the others.
            let gaps = gaps.filter(|(gap, deviation)| *gap != 0.0 || **deviation > 0.0);
            let excess =
                |(gap, deviation): (f64, &f64)| gap - noise_margin(*deviation, candidate.samples()).max(min_margin);
            gaps.map(excess).reduce(f64::min).unwrap_or(-min_margin)
        };
        self.leaders.iter().map(behind).reduce(f64::max)
    }

    /// With one objective, how far a setting's log loss is above the leader's, and the time of the leader's samples.
    pub fn gap(&self, candidate: &Candidate) -> Option<(f64, f64)> {
        let (leader, own) = (self.leaders.first()?, log_losses(candidate, hopeful_estimate)?);
        (own.len() == 1).then(|| (own[0] - leader.log_losses[0], leader.seconds_per_sample))
    }
}

/// Interference only ever slows a sample, so a trial with few is taken at its best reading, and not at its median.
fn hopeful_estimate(trial: &Trial, objective: usize) -> Option<f64> {
    let (better, readings) = (trial.goal().directions[objective], trial.values(objective));
    if readings.len() >= MIN_ROBUST_SAMPLES {
        return trial.median(objective);
    }
    readings.iter().copied().chain(trial.warmup(objective)).min_by(|a, b| better.loss(*a).total_cmp(&better.loss(*b)))
}

/// The largest gap that noise can explain, for a trial with this many samples.
fn noise_margin(noise: f64, samples: usize) -> f64 {
    STANDARD_ERRORS * noise * (2.0 / samples as f64).sqrt()
}

/// There are none unless every objective is above zero.
fn log_losses(candidate: &Candidate, figure: fn(&Trial, usize) -> Option<f64>) -> Option<Vec<f64>> {
    let losses = candidate.losses_by(|trial, objective| figure(trial, objective).filter(|figure| *figure > 0.0))?;
    Some(losses.into_iter().map(|loss| loss.abs().ln() * loss.signum()).collect())
}
