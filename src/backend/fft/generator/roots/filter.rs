//! Computes the constants of a convolution, which the module `convolution` defines, in double precision.

use super::root;
use crate::backend::fft::generator::convolution::{Algorithm, Convolution, permutation};
use crate::backend::fft::generator::factors;
use crate::backend::fft::generator::problem::Direction;

/// Element `n` of the chirp for a dimension of `length`. The exponent is reduced in integers, so it loses no accuracy.
pub fn chirp(n: u64, length: u64, direction: Direction) -> [f64; 2] {
    root(n * n, 2 * length, direction.reversed())
}

/// The spectrum that a convolution multiplies by, in natural order. It includes the division by the length.
pub fn filter(convolution: Convolution, direction: Direction) -> impl Iterator<Item = [f64; 2]> {
    let Convolution { algorithm, length, padded } = convolution;
    let count = convolution.taps().min(padded);
    let mut taps: Vec<[f64; 2]> = match algorithm {
        Algorithm::Bluestein => (0..count).map(|m| chirp(m, length, direction.reversed())).collect(),
        Algorithm::Rader => {
            permutation(length).cycle().take(count as usize).map(|power| root(power, length, direction)).collect()
        }
    };
    taps.resize(padded as usize, [0.0; 2]);
    transform(taps, direction.reversed()).into_iter().map(move |element| element.map(|part| part / padded as f64))
}

/// A plain Stockham FFT. RustFFT isn't used, because it is the reference that the result is checked against, and because
/// the library also builds without it.
fn transform(mut from: Vec<[f64; 2]>, direction: Direction) -> Vec<[f64; 2]> {
    let length = from.len();
    let roots: Vec<[f64; 2]> = (0..length as u64).map(|power| root(power, length as u64, direction)).collect();
    let (mut to, mut span) = (from.clone(), 1);
    for radix in factors::primes(length as u64).into_iter().map(|radix| radix as usize) {
        let (butterflies, step) = (length / radix, length / (span * radix));
        // Each block of the result combines `radix` transforms of `span` points, which lie `butterflies` apart.
        for (block, results) in to.chunks_mut(span * radix).enumerate() {
            for (k, result) in results.iter_mut().enumerate() {
                let j = block * span + k % span;
                *result = from[j];
                for q in 1..radix {
                    let ([re, im], [cos, sin]) = (from[j + q * butterflies], roots[q * k * step % length]);
                    *result = [result[0] + (re * cos - im * sin), result[1] + (im * cos + re * sin)];
                }
            }
        }
        (from, to, span) = (to, from, span * radix);
    }
    from
}
