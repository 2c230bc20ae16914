//! The error of a result relative to the reference, and the bounds that it must stay within.

use rustfft::num_complex::Complex64;

use super::problem::{FftProblem, Precision};

/// The largest of millions of rounding errors is about 5 times their root mean square, so this leaves a margin.
const PEAK_OVER_RMS: f64 = 6.0;

/// The root-mean-square and the largest error of a result. Both are relative to the reference's root mean square.
#[derive(Debug, Clone, Copy)]
pub struct Accuracy {
    pub rms: f64,
    /// One wrong twiddle factor spoils only a few elements of a long transform, which `rms` may not show.
    pub peak: f64,
    /// The index of the element with the largest error.
    worst: usize,
}

impl Accuracy {
    pub fn measure(actual: impl Iterator<Item = Complex64>, expected: &[Complex64]) -> Self {
        let (mut errors, mut magnitudes, mut peak, mut worst) = (0.0, 0.0, 0.0, 0);
        for (index, (actual, expected)) in actual.zip(expected).enumerate() {
            let error = Some((actual - expected).norm_sqr()).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY);
            (errors, magnitudes) = (errors + error, magnitudes + expected.norm_sqr());
            if error > peak {
                (peak, worst) = (error, index);
            }
        }
        let magnitudes = magnitudes.max(f64::MIN_POSITIVE);
        Self { rms: (errors / magnitudes).sqrt(), peak: (peak * expected.len() as f64 / magnitudes).sqrt(), worst }
    }

    /// The limit for `rms`, which grows with √log N as an FFT's rounding error does. In double precision it is wider,
    /// because the reference's own error counts too, most of all at prime lengths.
    fn bound(problem: &FftProblem) -> f64 {
        let unit = if problem.precision == Precision::Single { f64::from(f32::EPSILON) } else { 4.0 * f64::EPSILON };
        unit * (1.0 + (problem.points() as f64).log2().sqrt())
    }

    /// Fails with the reason if either error is too large.
    pub fn check(&self, problem: &FftProblem) -> Result<(), String> {
        let (bound, per_transform) = (Self::bound(problem), (problem.output.elements() / problem.batch) as usize);
        let element = format!("element {} of transform {}", self.worst % per_transform, self.worst / per_transform);
        let peak_bound = PEAK_OVER_RMS * bound;
        if self.peak.is_infinite() {
            Err(format!("{element} was never written, or isn't finite"))
        } else if self.peak > peak_bound {
            Err(format!("{element} has an error of {:.1e}, beyond the bound of {peak_bound:.1e}", self.peak))
        } else if self.rms > bound {
            Err(format!("its error is {:.1e}, beyond the bound of {bound:.1e}", self.rms))
        } else {
            Ok(())
        }
    }
}
