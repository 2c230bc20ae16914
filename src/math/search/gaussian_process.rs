//! A Gaussian process that models the scores. Its covariance is the sum of a linear part, for the trends, and an
//! exponential kernel on the weighted distance between features.

use super::cholesky::{Cholesky, add_scaled, dot};
use super::features::feature_distance;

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
#[derive(Clone)]
pub struct KernelParams {
    /// The weight of each feature in the distance.
    pub weights: Vec<f64>,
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
    pub fn new(kernel: &KernelParams, samples: &[(EncodedPoint, f64)]) -> Self {
        let mut model = Self {
            kernel: kernel.clone(),
            positions: vec![Vec::new(); kernel.weights.len()],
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
        for ((column, &position), &weight) in self.positions.iter().zip(&point.positions).zip(&self.kernel.weights) {
            for (distance, &other) in distances.iter_mut().zip(column) {
                *distance += weight as f32 * feature_distance(position, other);
            }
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

    pub fn mean(&self, point: &EncodedPoint) -> f64 {
        point.prior_mean + dot(&self.covariances(point), &self.alpha)
    }

    /// Returns `acquisition(mean, deviation)` at a point, if that is above `threshold`.
    ///
    /// The exact deviation takes time quadratic in the number of samples. But it only falls as each sample is taken
    /// into account, so most points can be rejected after a few. This requires that `acquisition` increases with the
    /// deviation.
    pub fn acquisition_above(
        &self,
        point: &EncodedPoint,
        threshold: f64,
        acquisition: impl Fn(f64, f64) -> f64,
    ) -> Option<f64> {
        let mut covariances = self.covariances(point);
        let mean = point.prior_mean + dot(&covariances, &self.alpha);
        let value_with = |variance: f64| acquisition(mean, (variance.max(1e-9) * self.variance).sqrt());
        let mut variance_left = 1.0 + dot(&point.trends, &point.trends);
        for index in 0..covariances.len() {
            variance_left -= self.factor.forward_step(&mut covariances, index).powi(2);
            // The acquisition function costs as much as a few steps, so it isn't evaluated at each one.
            if index % 24 == 7 {
                Some(value_with(variance_left)).filter(|&value| value > threshold)?;
            }
        }
        Some(value_with(variance_left)).filter(|&value| value > threshold)
    }

    /// The gradient of the log likelihood with respect to the logarithm of each weight, and then that of the noise.
    /// `samples` must be those that the model was built from.
    pub fn likelihood_gradient(&self, samples: &[(EncodedPoint, f64)]) -> Vec<f64> {
        let mut by_feature = vec![vec![0.0_f32; samples.len()]; self.positions.len()];
        let mut by_noise = 0.0;
        for (row, (inverse, (point, _))) in self.factor.inverse().iter().zip(samples).enumerate() {
            let by_covariance = |column: usize| self.alpha[row] * self.alpha[column] / self.variance - inverse[column];
            by_noise += by_covariance(row) / 2.0;
            let by_distance: Vec<f32> = (self.distances(point, row).into_iter().enumerate())
                .map(|(column, distance)| (-by_covariance(column) * correlation(distance)) as f32)
                .collect();
            for ((sums, column), &position) in by_feature.iter_mut().zip(&self.positions).zip(&point.positions) {
                for ((sum, &other), derivative) in sums.iter_mut().zip(column).zip(&by_distance) {
                    *sum += derivative * feature_distance(position, other);
                }
            }
        }
        (by_feature.iter().zip(&self.kernel.weights))
            .map(|(sums, weight)| weight * sums.iter().copied().map(f64::from).sum::<f64>())
            .chain([by_noise * self.kernel.noise])
            .collect()
    }
}
