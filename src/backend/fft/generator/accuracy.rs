//! How far a result is from the reference, and how far it may be.

use rustfft::num_complex::Complex64;

use super::problem::{Precision, Problem};

/// The worst of millions of rounding errors is about 5 times their mean size.
const PEAK_OVER_MEAN: f64 = 6.0;

/// Both errors are relative to the root mean square of the reference.
#[derive(Debug, Clone, Copy)]
pub struct Accuracy {
    pub mean: f64,
    /// One wrong twiddle factor spoils few elements of a long transform, so only this is sure to show it.
    pub peak: f64,
    /// The index of the element with that error.
    worst: usize,
}

impl Accuracy {
    pub fn measure(found: impl Iterator<Item = Complex64>, right: &[Complex64]) -> Self {
        let (mut errors, mut sizes, mut peak, mut worst) = (0.0, 0.0, 0.0, 0);
        for (index, (found, right)) in found.zip(right).enumerate() {
            let error = Some((found - right).norm_sqr()).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY);
            (errors, sizes) = (errors + error, sizes + right.norm_sqr());
            if error > peak {
                (peak, worst) = (error, index);
            }
        }
        let sizes = sizes.max(f64::MIN_POSITIVE);
        Self { mean: (errors / sizes).sqrt(), peak: (peak * right.len() as f64 / sizes).sqrt(), worst }
    }

    /// The most that `mean` may be. In double precision the reference's own error counts too, most at primes.
    fn bound(problem: &Problem) -> f64 {
        let unit = if problem.precision == Precision::Single { f64::from(f32::EPSILON) } else { 4.0 * f64::EPSILON };
        unit * (1.0 + (problem.points() as f64).log2().sqrt())
    }

    pub fn fault(&self, problem: &Problem) -> Option<String> {
        let (bound, each) = (Self::bound(problem), (problem.output.elements() / problem.batch) as usize);
        let element = format!("element {} of transform {}", self.worst % each, self.worst / each);
        if self.peak.is_infinite() {
            Some(format!("{element} was never written, or isn't finite"))
        } else if self.peak > PEAK_OVER_MEAN * bound {
            Some(format!(
                "{element} has an error of {:.1e}, beyond the bound of {:.1e}",
                self.peak,
                PEAK_OVER_MEAN * bound
            ))
        } else {
            (self.mean > bound).then(|| format!("its error is {:.1e}, beyond the bound of {bound:.1e}", self.mean))
        }
    }
}
