//! Fits the Gaussian process's hyperparameters: the maximum a posteriori weights and noise under log-normal priors,
//! found by resilient backpropagation (Rprop).

use super::features::Distance;
use super::gaussian_process::{EncodedPoint, GaussianProcess, KernelParams};

const PRIOR_NOISE: f64 = 0.02;
/// The prior variances of the logarithms of the noise and of each weight.
const NOISE_VARIANCE: f64 = 1.0;
const WEIGHT_VARIANCE: f64 = 0.5;
/// A bound on how far a logarithm can move, which keeps the covariance matrix well conditioned.
const MAX_DISTANCE_FROM_PRIOR: f64 = 5.0;

/// The logarithm of the factor by which a weight or the noise differs from its prior.
struct LogFactor {
    value: f64,
    /// The last step, with its sign. It grows while the slope keeps its sign and shrinks when the sign flips, so no
    /// learning rate is needed.
    step: f64,
}

impl Default for LogFactor {
    fn default() -> Self {
        Self { value: 0.0, step: 0.2 }
    }
}

impl LogFactor {
    fn climb(&mut self, likelihood_slope: f64, prior_variance: f64) {
        let slope = likelihood_slope - self.value / prior_variance;
        let growth = if slope * self.step > 0.0 { 1.3 } else { 0.5 };
        self.step = (self.step.abs() * growth).clamp(0.05, 0.5).copysign(slope);
        self.value = (self.value + self.step).clamp(-MAX_DISTANCE_FROM_PRIOR, MAX_DISTANCE_FROM_PRIOR);
    }
}

/// The state of the fit. It is kept between batches, since one more reading changes the result little.
#[derive(Default)]
pub struct KernelFit {
    weights: Vec<LogFactor>,
    noise: LogFactor,
}

impl KernelFit {
    /// Takes further steps, and returns the hyperparameters that it has then reached.
    pub fn improve(
        &mut self,
        priors: &[(Distance, f64)],
        samples: &[(EncodedPoint, f64)],
        steps: usize,
    ) -> KernelParams {
        // The features of earlier runs come last, and their number changes with the warm start.
        self.weights.resize_with(priors.len(), LogFactor::default);
        for _ in 0..steps {
            let (by_weight, by_noise) = GaussianProcess::new(self.kernel(priors), samples).likelihood_gradient(samples);
            self.weights.iter_mut().zip(by_weight).for_each(|(factor, slope)| factor.climb(slope, WEIGHT_VARIANCE));
            self.noise.climb(by_noise, NOISE_VARIANCE);
        }
        self.kernel(priors)
    }

    fn kernel(&self, priors: &[(Distance, f64)]) -> KernelParams {
        let weights =
            priors.iter().zip(&self.weights).map(|(&(distance, prior), it)| (distance, prior * it.value.exp()));
        KernelParams { weights: weights.collect(), noise: PRIOR_NOISE * self.noise.value.exp() }
    }
}

#[cfg(test)]
mod tests {
    use super::super::SearchDimension;
    use super::super::features::Features;
    use super::*;

    #[test]
    fn the_axis_that_matters_gets_the_weight() {
        let features = Features::new(&[SearchDimension::Categorical(6), SearchDimension::Categorical(6)]);
        let sample = |number: u32| {
            let positions = features.positions(&[number / 6, number % 6]);
            (EncodedPoint { positions, trends: vec![1.0], prior_mean: 0.0 }, f64::from(number % 6) - 2.5)
        };
        let samples: Vec<_> = (0..36).map(sample).collect();
        let weights = KernelFit::default().improve(features.prior_weights(), &samples, 20).weights;
        assert!(weights[1].1 > 20.0 * weights[0].1, "{weights:?}");
    }
}
