//! Estimates the smallest change that a comparison can detect on this machine, from a short measurement.

use std::f64::consts::{FRAC_PI_2, PI};
use std::time::{Duration, Instant};

use statrs::distribution::{ContinuousCDF, Normal};

use crate::host::probe::Prober;
use crate::math::stats::{self, ALPHA};

const MEASURING_TIME: Duration = Duration::from_millis(500);
/// The fewest samples, which a busy machine needs longer for.
const MIN_SAMPLES: usize = 20;
/// The length of the comparison that the estimate is for.
const COMPARISON_SECONDS: f64 = 60.0;

/// What a minute's paired comparison of a short program can detect.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NoiseEstimate {
    /// The median seconds of a sample.
    pub sample_seconds: f64,
    /// The typical relative difference between one sample and the next.
    pub scatter: f64,
    /// The smallest relative change that is found 19 times in 20.
    pub smallest_change: f64,
}

impl NoiseEstimate {
    /// It returns `None` where the probe can't run.
    pub fn measure() -> Option<Self> {
        let (mut prober, mut samples, started) = (Prober::default(), Vec::new(), Instant::now());
        while samples.len() < MIN_SAMPLES || started.elapsed() < MEASURING_TIME {
            samples.push(prober.time_sample()?);
        }
        Self::of(&samples)
    }

    /// Estimates from the times of successive samples, with the normal approximation to the sequential sign test.
    fn of(samples: &[f64]) -> Option<Self> {
        let sample_seconds = stats::median(&stats::sorted(samples.iter().copied())).filter(|seconds| *seconds > 0.0)?;
        let scatter = stats::median(&stats::sorted(samples.windows(2).map(|pair| (pair[1] / pair[0]).ln().abs())))?;
        let rounds = (COMPARISON_SECONDS / (2.0 * sample_seconds)).max(8.0);
        let quantile = |share: f64| Normal::standard().inverse_cdf(share);
        // The test's evidence reaches 1 / ALPHA when the count of wins is this many standard errors from a half.
        let boundary = (-2.0 * ALPHA.ln() + (2.0 * rounds / PI).ln()).sqrt();
        let error_of_median = scatter / quantile(0.75) * (FRAC_PI_2 / rounds).sqrt();
        let smallest_change = ((boundary + quantile(1.0 - ALPHA)) * error_of_median).exp_m1();
        Some(Self { sample_seconds, scatter, smallest_change })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::math::stats::SignificanceTest;

    #[test]
    fn the_sequential_test_finds_the_estimated_change_but_seldom_a_third_of_it() {
        let mut random = Pcg64::seed_from_u64(1);
        let mut samples = |count: usize, seconds: f64| -> Vec<f64> {
            let noise = Normal::new(0.0, 0.02).unwrap();
            (0..count).map(|_| seconds * noise.inverse_cdf(random.random()).exp()).collect()
        };
        let change = NoiseEstimate::of(&samples(2_000, 0.1)).unwrap().smallest_change;
        // A minute holds 300 rounds of two such samples.
        let mut found = |change: f64| {
            let p_values = (0..100)
                .map(|_| SignificanceTest::Sequential.p_value(&samples(300, 0.1), &samples(300, 0.1 * (1.0 + change))));
            p_values.filter(|p| *p <= ALPHA).count()
        };
        assert!(found(change) >= 90);
        assert!(found(change / 3.0) <= 40);
    }
}
