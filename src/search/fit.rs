//! Learns the kernel: the most probable weights and noise, under log-normal priors.

use super::features::Features;
use super::model::{Kernel, Model, Site};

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
        let usual = features.usual_weights().chain([0.01]).map(f64::ln);
        Self(usual.map(|usual| Parameter { usual, value: usual, stride: 0.2 }).collect())
    }

    pub fn kernel(&self) -> Kernel {
        let mut weights: Vec<f64> = self.0.iter().map(|parameter| parameter.value.exp()).collect();
        let noise = weights.pop().unwrap_or_default();
        Kernel { weights, noise }
    }

    pub fn improve(&mut self, samples: &[(Site, f64)], steps: usize) {
        let spread: f64 = 1.0;
        for _ in 0..steps {
            let slopes = Model::new(&self.kernel(), samples).likelihood_slopes(samples);
            for (Parameter { usual, value, stride }, slope) in self.0.iter_mut().zip(slopes) {
                let slope = slope - (*value - *usual) / spread.powi(2);
                let growth = if slope * *stride > 0.0 { 1.3 } else { 0.5 };
                *stride = (stride.abs() * growth).clamp(0.05, 0.5).copysign(slope);
                *value = (*value + *stride).clamp(*usual - 5.0, *usual + 5.0);
            }
        }
    }
}
