//! RustFFT and realfft. They transform contiguous lines, so other lines are gathered for them.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use super::Executable;
use super::data::Arrays;
use crate::backend::device::Cpu;
use crate::backend::device::memory::Memory;
use crate::backend::fft::generator::{Direction, Layout, Problem};
use crate::model::Failure;

/// Lines gathered at a time, so that neighbouring columns share their cache lines.
const GATHERED: usize = 8;
/// Elements that are copied at a time, to be transformed in place while they are in cache.
const COPIED: usize = 2_048;

pub struct Plan<T: FftNum>(Mutex<Steps<T>>);

struct Steps<T: FftNum> {
    problem: Problem,
    rows: Rows<T>,
    /// Where each row starts in the input and in the output.
    starts: Vec<(usize, usize)>,
    columns: Vec<Columns<T>>,
    line: Vec<Complex<T>>,
    reals: Vec<T>,
    scratch: Vec<Complex<T>>,
}

/// The transform along the last dimension.
enum Rows<T> {
    Complex { fft: Arc<dyn Fft<T>>, is_packed: bool, copies_first: bool },
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

struct Columns<T> {
    fft: Arc<dyn Fft<T>>,
    starts: Vec<usize>,
    stride: usize,
}

/// # Safety
/// Nothing else may use the array while the slice lives, and `E` must consist of its numbers.
unsafe fn elements<'a, E>(memory: &Memory) -> &'a mut [E] {
    // SAFETY: the array is aligned to 64 bytes, and the rest is the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(memory.pointer().cast(), memory.len() / size_of::<E>()) }
}

fn gather<E: Copy>(line: &mut [E], array: &[E], stride: usize) {
    if stride == 1 {
        return line.copy_from_slice(&array[..line.len()]);
    }
    line.iter_mut().zip(0..).for_each(|(element, index)| *element = array[index * stride]);
}

/// Lets `fill` write a line: where it belongs if it is contiguous there, else in `spare`.
fn fill_line<E: Copy>(array: &mut [E], stride: usize, spare: &mut [E], fill: impl FnOnce(&mut [E])) {
    if stride == 1 {
        return fill(&mut array[..spare.len()]);
    }
    fill(spare);
    spare.iter().zip(0..).for_each(|(element, index)| array[index * stride] = *element);
}

impl<T: FftNum> Plan<T> {
    pub fn new(problem: &Problem, arrays: &Arrays<Cpu>) -> Self {
        let is_forward = problem.direction == Direction::Forward;
        let direction = if is_forward { FftDirection::Forward } else { FftDirection::Inverse };
        let (mut planner, rank) = (FftPlanner::new(), problem.length.len());
        let last = problem.length[rank - 1] as usize;
        let rows = match (problem.real, is_forward) {
            (true, true) => Rows::FromReal(RealFftPlanner::new().plan_fft_forward(last)),
            (true, false) => Rows::ToReal(RealFftPlanner::new().plan_fft_inverse(last)),
            (false, _) => Rows::Complex {
                fft: planner.plan_fft(last, direction),
                is_packed: problem.input.is_packed() && problem.output.is_packed(),
                copies_first: false,
            },
        };
        let spectrum: &Layout = if problem.real && !is_forward { &problem.input } else { &problem.output };
        let column = |along: usize| Columns {
            fft: planner.plan_fft(problem.length[along - 1] as usize, direction),
            starts: spectrum.lines(along).collect(),
            stride: spectrum.dimensions[along].stride as usize,
        };
        let columns: Vec<Columns<T>> = (1..rank).map(column).collect();
        let scratch = columns.iter().map(|columns| columns.fft.get_inplace_scratch_len()).chain([match &rows {
            Rows::Complex { fft, .. } => fft.get_inplace_scratch_len().max(fft.get_immutable_scratch_len()),
            Rows::FromReal(fft) => fft.get_scratch_len(),
            Rows::ToReal(fft) => fft.get_scratch_len(),
        }]);
        let line = columns.iter().map(|columns| GATHERED * columns.fft.len()).fold(last, usize::max);
        let zero = Complex::new(T::zero(), T::zero());
        let mut steps = Steps {
            problem: problem.clone(),
            starts: problem.input.lines(rank).zip(problem.output.lines(rank)).collect(),
            line: vec![zero; line],
            reals: vec![T::zero(); last],
            scratch: vec![zero; scratch.max().unwrap_or(0)],
            rows,
            columns,
        };
        steps.choose_call(arrays);
        Self(Mutex::new(steps))
    }
}

impl<T: FftNum> Steps<T> {
    /// RustFFT has two ways to leave the input as it is, and which is faster depends on the length.
    fn choose_call(&mut self, arrays: &Arrays<Cpu>) {
        if self.problem.inplace || !matches!(self.rows, Rows::Complex { is_packed: true, .. }) {
            return;
        }
        let mut time = |way: bool| {
            if let Rows::Complex { copies_first, .. } = &mut self.rows {
                *copies_first = way;
            }
            let started = Instant::now();
            self.transform_rows(&arrays.input, arrays.output());
            (started.elapsed(), way)
        };
        let (_, faster) = [false, true].repeat(3).into_iter().map(&mut time).min().unwrap_or_default();
        time(faster);
    }

    fn transform(&mut self, input: &Memory, output: &Memory) {
        if matches!(self.rows, Rows::ToReal(_)) {
            self.transform_columns(input);
            self.transform_rows(input, output);
        } else {
            self.transform_rows(input, output);
            self.transform_columns(output);
        }
    }

    fn transform_rows(&mut self, input: &Memory, output: &Memory) {
        let Self { problem, rows, starts, line, reals, scratch, .. } = self;
        let [from, to] =
            [&problem.input, &problem.output].map(|it| it.dimensions[problem.length.len()].stride as usize);
        let (last, kept) = (reals.len(), reals.len() / 2 + 1);
        // SAFETY: only this plan is running. In place, a line is copied out before the slice to write it is made.
        unsafe {
            match rows {
                Rows::Complex { fft, is_packed: true, .. } if problem.inplace => {
                    fft.process_with_scratch(elements(output), scratch);
                }
                Rows::Complex { fft, is_packed: true, copies_first: false } => {
                    fft.process_immutable_with_scratch(elements(input), elements(output), scratch);
                }
                Rows::Complex { fft, is_packed: true, .. } => {
                    let chunk = COPIED.next_multiple_of(last);
                    for (from, to) in elements(input).chunks(chunk).zip(elements(output).chunks_mut(chunk)) {
                        to.copy_from_slice(from);
                        fft.process_with_scratch(to, scratch);
                    }
                }
                Rows::Complex { fft, .. } => starts.iter().for_each(|(source, target)| {
                    gather(&mut line[..last], &elements(input)[*source..], from);
                    fft.process_with_scratch(&mut line[..last], scratch);
                    let array = &mut elements(output)[*target..];
                    line[..last].iter().zip(0..).for_each(|(element, index)| array[index * to] = *element);
                }),
                // Their only errors are for lengths, which fit, and for imaginary parts, which they then ignore.
                Rows::FromReal(fft) => starts.iter().for_each(|(source, target)| {
                    gather(reals, &elements(input)[*source..], from);
                    fill_line(&mut elements(output)[*target..], to, &mut line[..kept], |spectrum| {
                        let _ = fft.process_with_scratch(reals, spectrum, scratch);
                    });
                }),
                Rows::ToReal(fft) => starts.iter().for_each(|(source, target)| {
                    gather(&mut line[..kept], &elements(input)[*source..], from);
                    fill_line(&mut elements(output)[*target..], to, reals, |signal| {
                        let _ = fft.process_with_scratch(&mut line[..kept], signal, scratch);
                    });
                }),
            }
        }
    }

    fn transform_columns(&mut self, memory: &Memory) {
        // SAFETY: only this plan is running.
        let array: &mut [Complex<T>] = unsafe { elements(memory) };
        for Columns { fft, starts, stride } in &self.columns {
            let length = fft.len();
            for starts in starts.chunks(GATHERED) {
                let lines = &mut self.line[..starts.len() * length];
                for index in 0..length {
                    starts
                        .iter()
                        .zip(0..)
                        .for_each(|(at, line)| lines[line * length + index] = array[at + index * stride]);
                }
                fft.process_with_scratch(lines, &mut self.scratch);
                for index in 0..length {
                    starts
                        .iter()
                        .zip(0..)
                        .for_each(|(at, line)| array[at + index * stride] = lines[line * length + index]);
                }
            }
        }
    }
}

impl<T: FftNum> Executable<Cpu> for Plan<T> {
    fn run(&self, cpu: &Cpu, arrays: &Arrays<Cpu>, passes: u32) -> Result<Duration, Failure> {
        let steps = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(cpu.time(|| (0..passes).for_each(|_| steps.transform(&arrays.input, arrays.output()))))
    }
}
