//! What the outcomes so far say about the space, and from that, how much it is worth to measure a point: its expected
//! improvement of the front, times the chance that it meets every limit.

use super::gaussian_process::{GaussianProcess, Prediction};
use super::hypervolume::UndominatedRegion;
use super::priors::Priors;
use super::standings::Standings;

/// With one objective, only a gain beyond this score counts. Without it, a search that reaches a plateau goes on
/// measuring it, for gains that are sure but tiny.
const MIN_GAIN: f64 = 0.2;
/// A limit that is further than this beyond the best score is brought this near, so that chances don't round to zero.
const MAX_SHORTFALL: f64 = 1.5;
/// A longer front is thinned, to bound the time that each candidate takes.
const MAX_FRONT: usize = 100;
/// A candidate is first judged with this many samples, and then with four times as many each time that it passes.
const FIRST_SAMPLES: usize = 16;

/// It is rebuilt for each batch.
pub struct Posterior<'a> {
    priors: &'a Priors,
    /// A model of each response: the objectives, and then the limits.
    models: Vec<GaussianProcess>,
    thresholds: Vec<f64>,
    /// The scores that a candidate has to improve on.
    front: Vec<Vec<f64>>,
    /// `None` while no point is feasible.
    region: Option<UndominatedRegion>,
}

impl<'a> Posterior<'a> {
    pub fn new(priors: &'a Priors, models: Vec<GaussianProcess>, standings: &Standings) -> Self {
        let within_reach = |(scores, &threshold): (&Vec<f64>, &f64)| {
            threshold.min(scores.iter().copied().fold(f64::NEG_INFINITY, f64::max) + MAX_SHORTFALL)
        };
        let thresholds = standings.limits().iter().zip(&standings.thresholds).map(within_reach).collect();
        let (all, count) = (&standings.front, standings.front.len().min(MAX_FRONT));
        let spread = (0..count).map(|step| all[step * (all.len() - 1) / (count - 1).max(1)]);
        let front: Vec<_> = spread.map(|index| target(standings.objectives_of(index))).collect();
        Self { priors, models, thresholds, region: UndominatedRegion::new(&front), front }
    }

    /// Assumes that a point will score as predicted ("kriging believer"), which steers further points away from it.
    pub fn add_pending(&mut self, point: &[u32]) {
        let mut means = Vec::new();
        for (response, model) in self.models.iter_mut().enumerate() {
            let encoded = self.priors.encode(response, point);
            means.push(model.predict(&encoded).mean);
            model.add_pending(&encoded);
        }
        let limits = means.split_off(self.objectives());
        let means = target(means);
        let covers = |other: &Vec<f64>| other.iter().zip(&means).all(|(other, mean)| other >= mean);
        let is_feasible = limits.iter().zip(&self.thresholds).all(|(mean, threshold)| mean >= threshold);
        if is_feasible && !self.front.iter().any(covers) {
            self.front.push(means);
            self.region = UndominatedRegion::new(&self.front);
        }
    }

    /// The worth of measuring a point, if that is above `floor`. Until some point is feasible, it is only the chance of
    /// meeting the limits.
    pub fn acquisition_above(&self, point: &[u32], floor: f64) -> Option<f64> {
        let predict = |response: usize| self.models[response].predict(&self.priors.encode(response, point));
        let meets = |(response, &threshold)| predict(response).given(usize::MAX).chance_above(threshold);
        let chance: f64 = (self.objectives()..).zip(&self.thresholds).map(meets).product();
        let Some(region) = &self.region else { return (chance > floor).then_some(chance) };
        let mut predictions: Vec<Prediction> = (0..self.objectives()).map(predict).collect();
        let mut samples = FIRST_SAMPLES;
        // Fewer samples leave more uncertainty, and so overestimate the improvement.
        loop {
            let scores: Vec<_> = predictions.iter_mut().map(|prediction| prediction.given(samples)).collect();
            let worth = Some(chance * region.expected_improvement(&scores)).filter(|&worth| worth > floor)?;
            if predictions.iter().all(Prediction::is_exact) {
                return Some(worth);
            }
            samples *= 4;
        }
    }

    pub fn objectives(&self) -> usize {
        self.models.len() - self.thresholds.len()
    }
}

/// What has to be exceeded to improve on a point with these scores.
fn target(mut scores: Vec<f64>) -> Vec<f64> {
    if let [only] = &mut scores[..] {
        *only += MIN_GAIN;
    }
    scores
}
