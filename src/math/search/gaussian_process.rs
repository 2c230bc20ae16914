//! A Gaussian process over scores: linear trends, plus a part that is alike at points with alike features.

use super::cholesky::{Cholesky, add_scaled, dot};
use super::features::gap;

/// A point as the model sees it.
#[derive(Clone)]
pub struct Site {
    pub positions: Vec<f32>,
    /// Each adds to the score with an unknown factor, whose prior variance is the process's own.
    pub trends: Vec<f64>,
    /// The score expected before any reading.
    pub expected: f64,
}

#[derive(Clone)]
pub struct Kernel {
    /// One for each feature.
    pub weights: Vec<f64>,
    /// As a share of the process's variance.
    pub noise: f64,
}

pub struct Model {
    kernel: Kernel,
    /// By feature and then by site, so that the loops over sites vectorise. Likewise `trends`.
    positions: Vec<Vec<f32>>,
    trends: Vec<Vec<f64>>,
    factor: Cholesky,
    /// What each site's covariance with a point adds to that point's mean.
    pulls: Vec<f64>,
    variance: f64,
}

fn correlation(distance: f32) -> f64 {
    f64::from((-distance).exp())
}

impl Model {
    pub fn new(kernel: &Kernel, samples: &[(Site, f64)]) -> Self {
        let mut model = Self {
            kernel: kernel.clone(),
            positions: vec![Vec::new(); kernel.weights.len()],
            trends: vec![Vec::new(); samples.first().map_or(0, |(site, _)| site.trends.len())],
            factor: Cholesky::default(),
            pulls: Vec::new(),
            variance: 1.0,
        };
        for (site, _) in samples {
            model.await_reading(site);
        }
        let surprises: Vec<f64> = samples.iter().map(|(site, score)| score - site.expected).collect();
        model.pulls = model.factor.solve(&surprises);
        // One imagined sample of variance 1 keeps this positive when all scores are equal.
        model.variance = (dot(&surprises, &model.pulls) + 1.0) / (samples.len() + 1) as f64;
        model
    }

    /// Takes a site to read as predicted. That leaves the means alone and removes the doubt around it.
    pub fn await_reading(&mut self, site: &Site) {
        self.factor.push(self.covariances(site), 1.0 + dot(&site.trends, &site.trends) + self.kernel.noise);
        self.positions.iter_mut().zip(&site.positions).for_each(|(column, &position)| column.push(position));
        self.trends.iter_mut().zip(&site.trends).for_each(|(column, &trend)| column.push(trend));
        self.pulls.push(0.0);
    }

    fn distances(&self, site: &Site, count: usize) -> Vec<f32> {
        let mut distances = vec![0.0; count];
        for ((column, &position), &weight) in self.positions.iter().zip(&site.positions).zip(&self.kernel.weights) {
            for (distance, &other) in distances.iter_mut().zip(column) {
                *distance += weight as f32 * gap(position, other);
            }
        }
        distances
    }

    fn covariances(&self, site: &Site) -> Vec<f64> {
        let mut covariances: Vec<f64> = self.distances(site, self.pulls.len()).into_iter().map(correlation).collect();
        for (column, &trend) in self.trends.iter().zip(&site.trends) {
            add_scaled(&mut covariances, trend, column);
        }
        covariances
    }

    pub fn mean(&self, site: &Site) -> f64 {
        site.expected + dot(&self.covariances(site), &self.pulls)
    }

    /// `worth(mean, deviation)` at a site, if it is above `bar`. It must rise with the deviation: that only
    /// falls as samples are taken into account, so most sites are dismissed after a few.
    pub fn worth_above(&self, site: &Site, bar: f64, worth: impl Fn(f64, f64) -> f64) -> Option<f64> {
        let mut covariances = self.covariances(site);
        let mean = site.expected + dot(&covariances, &self.pulls);
        let worth = |doubt: f64| Some(worth(mean, (doubt.max(1e-9) * self.variance).sqrt())).filter(|&it| it > bar);
        let mut doubt = 1.0 + dot(&site.trends, &site.trends);
        for index in 0..covariances.len() {
            doubt -= self.factor.forward_step(&mut covariances, index).powi(2);
            // Asking costs about as much as a few steps.
            if index % 24 == 7 {
                worth(doubt)?;
            }
        }
        worth(doubt)
    }

    /// The slope of the log likelihood in the logarithm of each weight and then of the noise.
    /// `samples` are those that the model was made from.
    pub fn likelihood_slopes(&self, samples: &[(Site, f64)]) -> Vec<f64> {
        let mut by_feature = vec![vec![0.0_f32; samples.len()]; self.positions.len()];
        let mut by_noise = 0.0;
        for (row, (inverse, (site, _))) in self.factor.inverse().iter().zip(samples).enumerate() {
            let by_covariance = |column: usize| self.pulls[row] * self.pulls[column] / self.variance - inverse[column];
            by_noise += by_covariance(row) / 2.0;
            let by_distance: Vec<f32> = (self.distances(site, row).into_iter().enumerate())
                .map(|(column, distance)| (-by_covariance(column) * correlation(distance)) as f32)
                .collect();
            for ((sums, column), &position) in by_feature.iter_mut().zip(&self.positions).zip(&site.positions) {
                for ((sum, &other), slope) in sums.iter_mut().zip(column).zip(&by_distance) {
                    *sum += slope * gap(position, other);
                }
            }
        }
        (by_feature.iter().zip(&self.kernel.weights))
            .map(|(sums, weight)| weight * sums.iter().copied().map(f64::from).sum::<f64>())
            .chain([by_noise * self.kernel.noise])
            .collect()
    }
}
