//! Solves a problem with RustFFT and realfft.
//!
//! Those libraries compute only one-dimensional transforms of contiguous data. So this file adds the row-column
//! algorithm for more dimensions, and copies strided lines into a contiguous buffer and back. A row is a line along the
//! last dimension, and a column is a line along any other.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use super::Executable;
use super::data::FftArrays;
use crate::backend::device::Cpu;
use crate::backend::fft::generator::{Direction, FftProblem, Layout};
use crate::model::Failure;

/// Columns that are copied at a time, so that neighbouring columns share the cache lines that are read.
const COLUMN_GROUP: usize = 8;
/// Elements that are copied to the output at a time, and then transformed in place while they are still in cache.
const COPY_CHUNK: usize = 2_048;

/// The content of a buffer. In place, the input and the output are the same one, so they can't be references.
type RawArray = *mut [u8];

pub struct RustFftPlan<T: FftNum>(RefCell<RowColumnFft<T>>);

struct RowColumnFft<T: FftNum> {
    problem: FftProblem,
    rows: RowFft<T>,
    /// Where each row starts in the input and in the output.
    starts: Vec<(usize, usize)>,
    columns: Vec<ColumnFft<T>>,
    line: Vec<Complex<T>>,
    reals: Vec<T>,
    scratch: Vec<Complex<T>>,
}

/// The transform along the last dimension. Packed complex rows need no gathering. For those, `copies_first` selects
/// between RustFFT's out-of-place call and a copy that is followed by its in-place call.
enum RowFft<T> {
    Complex { fft: Arc<dyn Fft<T>>, is_packed: bool, copies_first: bool },
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

/// The in-place transform along one of the other dimensions, with the offset of each column in the complex array.
struct ColumnFft<T> {
    fft: Arc<dyn Fft<T>>,
    starts: Vec<usize>,
    stride: usize,
}

/// Views an array as real or complex numbers. bytemuck can't do that here, because `Complex` doesn't implement `Pod`.
///
/// # Safety
/// The array must be a live buffer's, nothing else may use it while the slice is alive, and `E` must be a float or a
/// pair of floats.
unsafe fn elements<'a, E>(array: RawArray) -> &'a mut [E] {
    unsafe { std::slice::from_raw_parts_mut(array.cast(), array.len() / size_of::<E>()) }
}

/// Fills `line` with the first elements of `array` that are `stride` apart.
fn gather<E: Copy>(line: &mut [E], array: &[E], stride: usize) {
    if stride == 1 {
        return line.copy_from_slice(&array[..line.len()]);
    }
    line.iter_mut().zip(0..).for_each(|(element, index)| *element = array[index * stride]);
}

/// Has `fill` write one line of `array`: directly if the line is contiguous, and otherwise by way of `buffer`.
fn fill_line<E: Copy>(array: &mut [E], stride: usize, buffer: &mut [E], fill: impl FnOnce(&mut [E])) {
    if stride == 1 {
        return fill(&mut array[..buffer.len()]);
    }
    fill(buffer);
    buffer.iter().zip(0..).for_each(|(element, index)| array[index * stride] = *element);
}

impl<T: FftNum> RustFftPlan<T> {
    pub fn new(problem: &FftProblem, arrays: &FftArrays<Cpu>) -> Self {
        let is_forward = problem.direction == Direction::Forward;
        let direction = if is_forward { FftDirection::Forward } else { FftDirection::Inverse };
        let (mut planner, rank) = (FftPlanner::new(), problem.length.len());
        let last = problem.length[rank - 1] as usize;
        let rows = match (problem.real, is_forward) {
            (true, true) => RowFft::FromReal(RealFftPlanner::new().plan_fft_forward(last)),
            (true, false) => RowFft::ToReal(RealFftPlanner::new().plan_fft_inverse(last)),
            (false, _) => RowFft::Complex {
                fft: planner.plan_fft(last, direction),
                is_packed: problem.input.is_packed() && problem.output.is_packed(),
                copies_first: false,
            },
        };
        let spectrum: &Layout = if problem.real && !is_forward { &problem.input } else { &problem.output };
        let column = |along: usize| ColumnFft {
            fft: planner.plan_fft(problem.length[along - 1] as usize, direction),
            starts: spectrum.lines(along).collect(),
            stride: spectrum.dimensions[along].stride as usize,
        };
        let columns: Vec<ColumnFft<T>> = (1..rank).map(column).collect();
        let scratch = columns.iter().map(|columns| columns.fft.get_inplace_scratch_len()).chain([match &rows {
            RowFft::Complex { fft, .. } => fft.get_inplace_scratch_len().max(fft.get_immutable_scratch_len()),
            RowFft::FromReal(fft) => fft.get_scratch_len(),
            RowFft::ToReal(fft) => fft.get_scratch_len(),
        }]);
        let line = columns.iter().map(|columns| COLUMN_GROUP * columns.fft.len()).fold(last, usize::max);
        let zero = Complex::new(T::zero(), T::zero());
        let mut fft = RowColumnFft {
            problem: problem.clone(),
            starts: problem.input.lines(rank).zip(problem.output.lines(rank)).collect(),
            line: vec![zero; line],
            reals: vec![T::zero(); last],
            scratch: vec![zero; scratch.max().unwrap_or(0)],
            rows,
            columns,
        };
        fft.choose_faster_call(arrays);
        Self(RefCell::new(fft))
    }
}

impl<T: FftNum> RowColumnFft<T> {
    /// Times both settings of `copies_first` and keeps the faster, which depends on the length.
    fn choose_faster_call(&mut self, arrays: &FftArrays<Cpu>) {
        if self.problem.inplace || !matches!(self.rows, RowFft::Complex { is_packed: true, .. }) {
            return;
        }
        let mut time = |choice: bool| {
            if let RowFft::Complex { copies_first, .. } = &mut self.rows {
                *copies_first = choice;
            }
            let started = Instant::now();
            self.transform_rows(arrays.input.as_raw(), arrays.output().as_raw());
            (started.elapsed(), choice)
        };
        let (_, faster) = [false, true].repeat(3).into_iter().map(&mut time).min().unwrap_or_default();
        time(faster);
    }

    /// The columns are complex, so a complex-to-real transform does them first, in its input.
    fn transform(&mut self, input: RawArray, output: RawArray) {
        if matches!(self.rows, RowFft::ToReal(_)) {
            self.transform_columns(input);
            self.transform_rows(input, output);
        } else {
            self.transform_rows(input, output);
            self.transform_columns(output);
        }
    }

    fn transform_rows(&mut self, input: RawArray, output: RawArray) {
        let Self { problem, rows, starts, line, reals, scratch, .. } = self;
        let [from, to] =
            [&problem.input, &problem.output].map(|it| it.dimensions[problem.length.len()].stride as usize);
        let (last, half_length) = (reals.len(), reals.len() / 2 + 1);
        // SAFETY: the caller holds the buffers, and nothing else runs on them. In place, where the two arrays are one,
        // each input line is copied out before the output's slice is made.
        unsafe {
            match rows {
                RowFft::Complex { fft, is_packed: true, .. } if problem.inplace => {
                    fft.process_with_scratch(elements(output), scratch);
                }
                RowFft::Complex { fft, is_packed: true, copies_first: false } => {
                    fft.process_immutable_with_scratch(elements(input), elements(output), scratch);
                }
                RowFft::Complex { fft, is_packed: true, .. } => {
                    let chunk = COPY_CHUNK.next_multiple_of(last);
                    for (from, to) in elements(input).chunks(chunk).zip(elements(output).chunks_mut(chunk)) {
                        to.copy_from_slice(from);
                        fft.process_with_scratch(to, scratch);
                    }
                }
                RowFft::Complex { fft, .. } => starts.iter().for_each(|(source, target)| {
                    gather(&mut line[..last], &elements(input)[*source..], from);
                    fft.process_with_scratch(&mut line[..last], scratch);
                    let array = &mut elements(output)[*target..];
                    line[..last].iter().zip(0..).for_each(|(element, index)| array[index * to] = *element);
                }),
                // realfft reports only wrong lengths, which can't happen here, and imaginary parts that should be zero,
                // which it then ignores.
                RowFft::FromReal(fft) => starts.iter().for_each(|(source, target)| {
                    gather(reals, &elements(input)[*source..], from);
                    fill_line(&mut elements(output)[*target..], to, &mut line[..half_length], |spectrum| {
                        let _ = fft.process_with_scratch(reals, spectrum, scratch);
                    });
                }),
                RowFft::ToReal(fft) => starts.iter().for_each(|(source, target)| {
                    gather(&mut line[..half_length], &elements(input)[*source..], from);
                    fill_line(&mut elements(output)[*target..], to, reals, |signal| {
                        let _ = fft.process_with_scratch(&mut line[..half_length], signal, scratch);
                    });
                }),
            }
        }
    }

    fn transform_columns(&mut self, array: RawArray) {
        // SAFETY: the caller holds the buffer, and nothing else runs on it.
        let array: &mut [Complex<T>] = unsafe { elements(array) };
        for ColumnFft { fft, starts, stride } in &self.columns {
            let length = fft.len();
            for group in starts.chunks(COLUMN_GROUP) {
                let lines = &mut self.line[..group.len() * length];
                for n in 0..length {
                    group.iter().zip(0..).for_each(|(at, line)| lines[line * length + n] = array[at + n * stride]);
                }
                fft.process_with_scratch(lines, &mut self.scratch);
                for n in 0..length {
                    group.iter().zip(0..).for_each(|(at, line)| array[at + n * stride] = lines[line * length + n]);
                }
            }
        }
    }
}

impl<T: FftNum> Executable<Cpu> for RustFftPlan<T> {
    fn run(&self, cpu: &Cpu, arrays: &mut FftArrays<Cpu>, passes: u32) -> Result<Duration, Failure> {
        let fft = &mut *self.0.borrow_mut();
        Ok(cpu.time(move || {
            let (input, output) = (arrays.input.as_raw(), arrays.output().as_raw());
            (0..passes).for_each(|_| fft.transform(input, output));
        }))
    }
}
