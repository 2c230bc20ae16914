//! Fits the Gaussian process's hyperparameters: the maximum a posteriori weights and noise under log-normal priors,
//! found by resilient backpropagation (Rprop).

use super::features::Features;
use super::gaussian_process::{EncodedPoint, GaussianProcess, KernelParams};

const PRIOR_NOISE: f64 = 0.02;
/// The prior variance of each hyperparameter's logarithm.
const PRIOR_VARIANCE: f64 = 1.0;
/// A bound on how far a logarithm can move, which keeps the covariance matrix well conditioned.
const MAX_DISTANCE_FROM_PRIOR: f64 = 5.0;

/// The logarithm of a weight or of the noise.
struct LogParameter {
    prior: f64,
    value: f64,
    /// The last step, with its sign. It grows while the slope keeps its sign and shrinks when the sign flips, so no
    /// learning rate is needed.
    step: f64,
}

/// The state of the fit. It is kept between batches, since one more reading changes the result little.
pub struct KernelFit(Vec<LogParameter>);

impl KernelFit {
    pub fn new(features: &Features) -> Self {
        let prior = features.prior_weights().iter().copied().chain([PRIOR_NOISE]).map(f64::ln);
        Self(prior.map(|prior| LogParameter { prior, value: prior, step: 0.2 }).collect())
    }

    pub fn kernel(&self) -> KernelParams {
        let mut weights: Vec<f64> = self.0.iter().map(|parameter| parameter.value.exp()).collect();
        let noise = weights.pop().unwrap_or_default();
        KernelParams { weights, noise }
    }

    pub fn improve(&mut self, samples: &[(EncodedPoint, f64)], steps: usize) {
        for _ in 0..steps {
            let gradient = GaussianProcess::new(&self.kernel(), samples).likelihood_gradient(samples);
            for (LogParameter { prior, value, step }, likelihood_slope) in self.0.iter_mut().zip(gradient) {
                let slope = likelihood_slope - (*value - *prior) / PRIOR_VARIANCE;
                let growth = if slope * *step > 0.0 { 1.3 } else { 0.5 };
                *step = (step.abs() * growth).clamp(0.05, 0.5).copysign(slope);
                *value = (*value + *step).clamp(*prior - MAX_DISTANCE_FROM_PRIOR, *prior + MAX_DISTANCE_FROM_PRIOR);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::SearchDimension;
    use super::*;

    #[test]
    fn the_axis_that_matters_gets_the_weight() {
        let features = Features::new(&[SearchDimension::Categorical(6), SearchDimension::Categorical(6)]);
        let sample = |number: u32| {
            let positions = features.positions(&[number / 6, number % 6]);
            (EncodedPoint { positions, trends: vec![1.0], prior_mean: 0.0 }, f64::from(number % 6) - 2.5)
        };
        let mut fit = KernelFit::new(&features);
        fit.improve(&(0..36).map(sample).collect::<Vec<_>>(), 20);
        let weights = fit.kernel().weights;
        assert!(weights[1] > 20.0 * weights[0], "{weights:?}");
    }
}
