//! Learns the kernel: the most probable weights and noise, under log-normal priors.

use super::features::Features;
use super::model::{Kernel, Model, Site};

const USUAL_NOISE: f64 = 0.02;
/// Of each logarithm.
const PRIOR_VARIANCE: f64 = 1.0;
/// Keeps the covariance matrix well conditioned.
const FURTHEST_FROM_USUAL: f64 = 5.0;

/// The logarithm of a weight or of the noise.
struct Parameter {
    usual: f64,
    value: f64,
    /// Signed. It grows while the slope keeps its sign and shrinks when it flips, so there is no rate to choose.
    stride: f64,
}

/// Carries on from call to call, since one more reading moves the answer little.
pub struct Fit(Vec<Parameter>);

impl Fit {
    pub fn new(features: &Features) -> Self {
        let usual = features.usual_weights().iter().copied().chain([USUAL_NOISE]).map(f64::ln);
        Self(usual.map(|usual| Parameter { usual, value: usual, stride: 0.2 }).collect())
    }

    pub fn kernel(&self) -> Kernel {
        let mut weights: Vec<f64> = self.0.iter().map(|parameter| parameter.value.exp()).collect();
        let noise = weights.pop().unwrap_or_default();
        Kernel { weights, noise }
    }

    pub fn improve(&mut self, samples: &[(Site, f64)], steps: usize) {
        for _ in 0..steps {
            let slopes = Model::new(&self.kernel(), samples).likelihood_slopes(samples);
            for (Parameter { usual, value, stride }, likelihood_slope) in self.0.iter_mut().zip(slopes) {
                let slope = likelihood_slope - (*value - *usual) / PRIOR_VARIANCE;
                let growth = if slope * *stride > 0.0 { 1.3 } else { 0.5 };
                *stride = (stride.abs() * growth).clamp(0.05, 0.5).copysign(slope);
                *value = (*value + *stride).clamp(*usual - FURTHEST_FROM_USUAL, *usual + FURTHEST_FROM_USUAL);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Dimension;
    use super::*;

    #[test]
    fn the_axis_that_matters_gets_the_weight() {
        let features = Features::new(&[Dimension::Categorical(6), Dimension::Categorical(6)]);
        let sample = |number: u32| {
            let positions = features.positions(&[number / 6, number % 6]);
            (Site { positions, trends: vec![1.0], expected: 0.0 }, f64::from(number % 6) - 2.5)
        };
        let mut fit = Fit::new(&features);
        fit.improve(&(0..36).map(sample).collect::<Vec<_>>(), 20);
        let weights = fit.kernel().weights;
        assert!(weights[1] > 20.0 * weights[0], "{weights:?}");
    }
}
