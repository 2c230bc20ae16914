//! The reference that plans are checked against: seeded random input, and its transform in double precision.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlannerScalar};

use super::problem::{Direction, FftProblem, Precision};

/// The elements of the input and the expected output, in the order of [`Layout::offsets`](super::Layout::offsets).
pub struct Reference {
    pub input: Vec<Complex64>,
    pub output: Vec<Complex64>,
}

impl Reference {
    pub fn new(problem: &FftProblem) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(problem.points());
        // Every number is exactly representable in the problem's precision, so a plan starts from the very same input.
        let mut draw = || match problem.precision {
            Precision::Single => f64::from(random.random::<f32>() - 0.5),
            Precision::Double => random.random::<f64>() - 0.5,
        };
        let element = |_| Complex64::new(draw(), if problem.input.is_complex { draw() } else { 0.0 });
        let mut input: Vec<Complex64> = (0..problem.input.elements()).map(element).collect();
        let last = problem.length[problem.length.len() - 1] as usize;
        let half_length = last / 2 + 1;
        // A real transform is computed as a complex one of the full length.
        let mut output = match (problem.real, problem.direction) {
            (true, Direction::Backward) => {
                make_hermitian(problem, &mut input);
                let full_row = |row: usize| {
                    let (own, mirror) =
                        (&input[row * half_length..][..half_length], &input[mirror_row(problem, row) * half_length..]);
                    own.iter().copied().chain((half_length..last).map(move |k| mirror[last - k].conj()))
                };
                (0..input.len() / half_length).flat_map(full_row).collect()
            }
            _ => input.clone(),
        };
        transform(problem, &mut output);
        match (problem.real, problem.direction) {
            (true, Direction::Forward) => {
                output = output.chunks(last).flat_map(|row| &row[..half_length]).copied().collect()
            }
            (true, Direction::Backward) => output.iter_mut().for_each(|element| element.im = 0.0),
            (false, _) => {}
        }
        Self { input, output }
    }
}

/// The row of the same transform whose frequencies are the negatives of this row's.
fn mirror_row(problem: &FftProblem, row: usize) -> usize {
    let (mut rest, mut mirror, mut inner) = (row, 0, 1);
    for length in problem.length.iter().rev().skip(1).map(|length| *length as usize) {
        mirror += (length - rest % length) % length * inner;
        (rest, inner) = (rest / length, inner * length);
    }
    mirror + rest * inner
}

/// Makes half a spectrum that of real data. Wherever both a frequency and its negative are stored, which is in the
/// first column and in the Nyquist column, their values must be complex conjugates.
fn make_hermitian(problem: &FftProblem, spectrum: &mut [Complex64]) {
    let last = problem.length[problem.length.len() - 1] as usize;
    let half_length = last / 2 + 1;
    for row in 0..spectrum.len() / half_length {
        for k in [0, last / 2].into_iter().filter(|k| (2 * k).is_multiple_of(last)) {
            let (own, mirror) = (row * half_length + k, mirror_row(problem, row) * half_length + k);
            spectrum[mirror] = if own == mirror { spectrum[own].re.into() } else { spectrum[own].conj() };
        }
    }
}

/// Transforms packed complex data in place. It uses RustFFT's scalar algorithms, which share no kernels with the SIMD
/// ones that compete as a candidate.
fn transform(problem: &FftProblem, data: &mut [Complex64]) {
    let direction = if problem.direction == Direction::Forward { FftDirection::Forward } else { FftDirection::Inverse };
    let (mut planner, mut inner) = (FftPlannerScalar::new(), 1);
    for length in problem.length.iter().rev().map(|length| *length as usize) {
        let fft = planner.plan_fft(length, direction);
        let mut scratch = vec![Complex64::ZERO; fft.get_inplace_scratch_len()];
        let mut line = vec![Complex64::ZERO; length];
        for block in data.chunks_mut(length * inner) {
            for start in 0..inner {
                line.iter_mut().zip(block[start..].iter().step_by(inner)).for_each(|(to, from)| *to = *from);
                fft.process_with_scratch(&mut line, &mut scratch);
                block[start..].iter_mut().step_by(inner).zip(&line).for_each(|(to, from)| *to = *from);
            }
        }
        inner *= length;
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use serde_json::json;

    use super::*;

    /// Converts a flat index to one index for each dimension, starting with the last.
    fn indices(mut flat: usize, extents: &[u64]) -> Vec<f64> {
        let mut next = |extent: &u64| {
            let index = flat % *extent as usize;
            flat /= *extent as usize;
            index as f64
        };
        extents.iter().rev().map(&mut next).collect()
    }

    /// Element `k` of the transform of one whole signal, as the sum that defines it.
    fn by_definition(problem: &FftProblem, signal: &[Complex64], k: &[f64], sign: f64) -> Complex64 {
        let term = |(n, x): (usize, &Complex64)| {
            let phases = indices(n, &problem.length).into_iter().zip(k).zip(problem.length.iter().rev());
            let turns: f64 = phases.map(|((n, k), length)| (n * k % *length as f64) / *length as f64).sum();
            x * Complex64::cis(sign * TAU * turns)
        };
        signal.iter().enumerate().map(term).sum()
    }

    #[test]
    fn the_reference_agrees_with_the_definition() {
        let lengths = json!([1, 2, 7, 23, 64, 100, 521, [4, 6], [5, 3], [6, 1], [3, 4, 5], [2, 5, 4]]);
        for length in lengths.as_array().unwrap() {
            for (direction, real) in [("forward", false), ("backward", false), ("forward", true), ("backward", true)] {
                let values = json!({ "length": length, "batch": 2, "direction": direction, "real": real });
                let problem = FftProblem::read(&serde_json::from_value(values.clone()).unwrap()).unwrap();
                let (Reference { input, output }, points) = (Reference::new(&problem), problem.points() as usize);
                // A backward real transform is correct if the forward transform of its result is N times its input.
                let is_inverted = real && direction == "backward";
                let (signals, spectra, layout, sign, scale) = match is_inverted {
                    true => (&output, &input, &problem.input, -1.0, points as f64),
                    false => (&input, &output, &problem.output, problem.direction.sign().into(), 1.0),
                };
                let extents: Vec<u64> = layout.dimensions[1..].iter().map(|dimension| dimension.count).collect();
                assert_eq!((signals.len(), spectra.len() as u64), (2 * points, layout.elements()));
                for (signal, spectrum) in signals.chunks(points).zip(spectra.chunks(spectra.len() / 2)) {
                    for (k, actual) in spectrum.iter().enumerate() {
                        let expected = by_definition(&problem, signal, &indices(k, &extents), sign) / scale;
                        assert!(
                            (expected - actual).norm() < 1e-13,
                            "{values}: element {k} is {actual}, not {expected}"
                        );
                    }
                }
            }
        }
    }
}
