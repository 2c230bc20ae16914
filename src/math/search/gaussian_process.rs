//! A Gaussian process that models the scores. Its covariance is the sum of a linear part, for the trends, and an
//! exponential kernel on the weighted distance between features.

use std::f64::consts::{SQRT_2, TAU};

use statrs::function::erf::erfc;

use super::cholesky::{Cholesky, add_scaled, dot};
use super::features::Distance;

/// A search gathers its samples where the scores are alike, so they understate how much scores vary elsewhere. The
/// estimated variance is multiplied by this in predictions.
const VARIANCE_INFLATION: f64 = 1.4;

/// A point in the form that the model takes.
#[derive(Clone)]
pub struct EncodedPoint {
    /// The point's position on each feature.
    pub positions: Vec<f32>,
    /// Each trend adds to the score with an unknown coefficient, whose prior variance equals that of the process.
    pub trends: Vec<f64>,
    /// The score that is expected before any reading.
    pub prior_mean: f64,
}

/// The hyperparameters of the kernel.
pub struct KernelParams {
    /// Each feature's own distance, and the weight of that in the whole.
    pub weights: Vec<(Distance, f64)>,
    /// The variance of the noise, as a fraction of the variance of the process.
    pub noise: f64,
}

pub struct GaussianProcess {
    kernel: KernelParams,
    /// Indexed by feature and then by sample, so that loops over the samples vectorise. So is `trends`.
    positions: Vec<Vec<f32>>,
    trends: Vec<Vec<f64>>,
    /// The Cholesky factor of the samples' covariance matrix `K`.
    factor: Cholesky,
    /// `K⁻¹` times the residuals. A point's mean is its prior mean plus the dot product of this and its covariances.
    alpha: Vec<f64>,
    variance: f64,
}

fn correlation(distance: f32) -> f64 {
    f64::from((-distance).exp())
}

impl GaussianProcess {
    pub fn new(kernel: KernelParams, samples: &[(EncodedPoint, f64)]) -> Self {
        let mut model = Self {
            positions: vec![Vec::new(); kernel.weights.len()],
            kernel,
            trends: vec![Vec::new(); samples.first().map_or(0, |(point, _)| point.trends.len())],
            factor: Cholesky::default(),
            alpha: Vec::new(),
            variance: 1.0,
        };
        for (point, _) in samples {
            model.add_pending(point);
        }
        let residuals: Vec<f64> = samples.iter().map(|(point, score)| score - point.prior_mean).collect();
        model.alpha = model.factor.solve(&residuals);
        // A pseudo-sample with variance 1 keeps the estimate positive when all scores are equal.
        model.variance = (dot(&residuals, &model.alpha) + 1.0) / (samples.len() + 1) as f64;
        model
    }

    /// Adds a point as if it had scored as predicted. This changes no mean, but removes the uncertainty near the point.
    pub fn add_pending(&mut self, point: &EncodedPoint) {
        self.factor.push(self.covariances(point), 1.0 + dot(&point.trends, &point.trends) + self.kernel.noise);
        self.positions.iter_mut().zip(&point.positions).for_each(|(column, &position)| column.push(position));
        self.trends.iter_mut().zip(&point.trends).for_each(|(column, &trend)| column.push(trend));
        self.alpha.push(0.0);
    }

    /// The weighted distance from a point to each of the first `count` samples.
    fn distances(&self, point: &EncodedPoint, count: usize) -> Vec<f32> {
        let mut distances = vec![0.0; count];
        let features = self.positions.iter().zip(&point.positions).zip(&self.kernel.weights);
        for ((column, &position), &(distance, weight)) in features {
            distance.add_to(&mut distances, std::iter::repeat_n(weight as f32, count), position, column);
        }
        distances
    }

    fn covariances(&self, point: &EncodedPoint) -> Vec<f64> {
        let mut covariances: Vec<f64> = self.distances(point, self.alpha.len()).into_iter().map(correlation).collect();
        for (column, &trend) in self.trends.iter().zip(&point.trends) {
            add_scaled(&mut covariances, trend, column);
        }
        covariances
    }

    pub fn predict(&self, point: &EncodedPoint) -> Prediction<'_> {
        let covariances = self.covariances(point);
        let mean = point.prior_mean + dot(&covariances, &self.alpha);
        Prediction { model: self, mean, covariances, solved: 0, variance_left: 1.0 + dot(&point.trends, &point.trends) }
    }

    /// The gradient of the log likelihood with respect to the logarithm of each weight, and then that of the noise.
    /// `samples` must be those that the model was built from.
    pub fn likelihood_gradient(&self, samples: &[(EncodedPoint, f64)]) -> (Vec<f64>, f64) {
        let mut by_feature = vec![vec![0.0_f32; samples.len()]; self.positions.len()];
        let mut by_noise = 0.0;
        for (row, (inverse, (point, _))) in self.factor.inverse().iter().zip(samples).enumerate() {
            let by_covariance = |column: usize| self.alpha[row] * self.alpha[column] / self.variance - inverse[column];
            by_noise += by_covariance(row) / 2.0;
            let by_distance: Vec<f32> = (self.distances(point, row).into_iter().enumerate())
                .map(|(column, distance)| (-by_covariance(column) * correlation(distance)) as f32)
                .collect();
            let features = self.positions.iter().zip(&point.positions).zip(&self.kernel.weights);
            for (sums, ((column, &position), (distance, _))) in by_feature.iter_mut().zip(features) {
                distance.add_to(sums, by_distance.iter().copied(), position, column);
            }
        }
        let by_weight = (by_feature.iter().zip(&self.kernel.weights))
            .map(|(sums, (_, weight))| weight * sums.iter().copied().map(f64::from).sum::<f64>());
        (by_weight.collect(), by_noise * self.kernel.noise)
    }
}

/// What a model predicts for one point.
///
/// The exact deviation takes time quadratic in the number of samples. But it only falls as each sample is taken into
/// account, so it is computed in steps, and most candidates are rejected after the first.
pub struct Prediction<'a> {
    model: &'a GaussianProcess,
    pub mean: f64,
    /// The point's covariance with each sample. The first `solved` have been through forward substitution.
    covariances: Vec<f64>,
    solved: usize,
    variance_left: f64,
}

impl Prediction<'_> {
    /// The exact mean, with the deviation that remains after at least the first `samples` samples.
    pub fn given(&mut self, samples: usize) -> ScoreDistribution {
        while self.solved < samples && !self.is_exact() {
            self.variance_left -= self.model.factor.forward_step(&mut self.covariances, self.solved).powi(2);
            self.solved += 1;
        }
        let variance = self.variance_left.max(1e-9) * self.model.variance * VARIANCE_INFLATION;
        ScoreDistribution { mean: self.mean, deviation: variance.sqrt() }
    }

    /// Whether all samples have been taken into account.
    pub fn is_exact(&self) -> bool {
        self.solved == self.covariances.len()
    }
}

/// A normal distribution of a point's score.
pub struct ScoreDistribution {
    pub mean: f64,
    pub deviation: f64,
}

impl ScoreDistribution {
    pub fn chance_above(&self, level: f64) -> f64 {
        erfc((level - self.mean) / self.deviation / SQRT_2) / 2.0
    }

    /// The expected value of `max(score - level, 0)`.
    pub fn expected_excess(&self, level: f64) -> f64 {
        let z = (self.mean - level) / self.deviation;
        self.deviation * (z * self.chance_above(level) + (-z * z / 2.0).exp() / TAU.sqrt())
    }
}
