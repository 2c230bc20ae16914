//! Solves a problem with RustFFT and realfft.
//!
//! Those libraries compute only one-dimensional transforms of contiguous data. So this file adds the row-column
//! algorithm for more dimensions, and copies strided lines into a contiguous buffer and back. A row is a line along the
//! last dimension, and a column is a line along any other.
//!
//! They have no threads either. Here each thread takes an equal share of the lines, as a program that uses them would
//! do, so a single one-dimensional transform runs on one thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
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

/// The start of a buffer. It can't be a reference, since in place the input and the output are the same buffer, and
/// since the lines of different threads may interleave.
#[derive(Clone, Copy)]
struct RawArray(*mut u8);

// SAFETY: its methods are unsafe, and require that threads use different elements.
unsafe impl Sync for RawArray {}

pub struct RustFftPlan<T: FftNum> {
    fft: RefCell<RowColumnFft<T>>,
    /// The time in the libraries' planners, without that for listing the lines and choosing a call.
    plan_time: Duration,
}

struct RowColumnFft<T: FftNum> {
    problem: FftProblem,
    rows: RowFft<T>,
    /// Where each row starts in the input and in the output.
    starts: Vec<(usize, usize)>,
    columns: Vec<ColumnFft<T>>,
    /// One for each thread.
    workspaces: Vec<Workspace<T>>,
}

#[derive(Clone)]
struct Workspace<T> {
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

/// The methods view the array as elements of type `E`, and use those that are `stride` apart from `start` on.
///
/// # Safety
/// The array must be a live buffer's that has those elements, nothing else may use them meanwhile, and `E` must be a
/// float or a pair of floats.
impl RawArray {
    /// The input and the output.
    fn both(arrays: &FftArrays<Cpu>) -> [Self; 2] {
        [&arrays.input, arrays.output()].map(|buffer| Self(buffer.as_raw().cast()))
    }

    unsafe fn slice<'a, E>(self, start: usize, count: usize) -> &'a mut [E] {
        unsafe { std::slice::from_raw_parts_mut(self.0.cast::<E>().add(start), count) }
    }

    unsafe fn element<'a, E>(self, index: usize) -> &'a mut E {
        unsafe { &mut *self.0.cast::<E>().add(index) }
    }

    unsafe fn gather<E: Copy>(self, start: usize, stride: usize, line: &mut [E]) {
        if stride == 1 {
            return line.copy_from_slice(unsafe { self.slice(start, line.len()) });
        }
        line.iter_mut().zip(0..).for_each(|(value, n)| *value = unsafe { *self.element(start + n * stride) });
    }

    /// Has `fill` write one line: directly if the line is contiguous, and otherwise by way of `buffer`.
    unsafe fn fill_line<E: Copy>(self, start: usize, stride: usize, buffer: &mut [E], fill: impl FnOnce(&mut [E])) {
        if stride == 1 {
            return fill(unsafe { self.slice(start, buffer.len()) });
        }
        fill(buffer);
        unsafe { self.scatter(start, stride, buffer) };
    }

    unsafe fn scatter<E: Copy>(self, start: usize, stride: usize, line: &[E]) {
        line.iter().zip(0..).for_each(|(value, n)| unsafe { *self.element(start + n * stride) = *value });
    }
}

/// Gives each workspace an equal share of `lines`, and runs `work` on the shares in the current thread pool.
fn share_out<T: Send, L: Sync>(
    workspaces: &mut [Workspace<T>],
    lines: &[L],
    work: impl Fn(&mut Workspace<T>, &[L]) + Sync,
) {
    if workspaces.len() == 1 || lines.len() == 1 {
        return work(&mut workspaces[0], lines);
    }
    let shares = lines.par_chunks(lines.len().div_ceil(workspaces.len()));
    shares.zip(workspaces).for_each(|(share, workspace)| work(workspace, share));
}

impl<T: FftNum> RustFftPlan<T> {
    pub fn new(cpu: &Cpu, problem: &FftProblem, threads: usize, arrays: &FftArrays<Cpu>) -> Self {
        let is_forward = problem.direction == Direction::Forward;
        let direction = if is_forward { FftDirection::Forward } else { FftDirection::Inverse };
        let (started, mut planner, rank) = (Instant::now(), FftPlanner::new(), problem.length.len());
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
        let others =
            Vec::from_iter(problem.length[..rank - 1].iter().map(|it| planner.plan_fft(*it as usize, direction)));
        let plan_time = started.elapsed();
        let spectrum: &Layout = if problem.real && !is_forward { &problem.input } else { &problem.output };
        let column = |(along, fft)| ColumnFft {
            fft,
            starts: spectrum.lines(along).collect(),
            stride: spectrum.dimensions[along].stride as usize,
        };
        let columns: Vec<ColumnFft<T>> = (1..rank).zip(others).map(column).collect();
        let scratch = columns.iter().map(|columns| columns.fft.get_inplace_scratch_len()).chain([match &rows {
            RowFft::Complex { fft, .. } => fft.get_inplace_scratch_len().max(fft.get_immutable_scratch_len()),
            RowFft::FromReal(fft) => fft.get_scratch_len(),
            RowFft::ToReal(fft) => fft.get_scratch_len(),
        }]);
        let line = columns.iter().map(|columns| COLUMN_GROUP * columns.fft.len()).fold(last, usize::max);
        let zero = Complex::new(T::zero(), T::zero());
        let scratch = vec![zero; scratch.max().unwrap_or(0)];
        let workspace = Workspace { line: vec![zero; line], reals: vec![T::zero(); last], scratch };
        let mut fft = RowColumnFft {
            problem: problem.clone(),
            starts: problem.input.lines(rank).zip(problem.output.lines(rank)).collect(),
            workspaces: vec![workspace; threads],
            rows,
            columns,
        };
        let arrays = RawArray::both(arrays);
        cpu.time(|| fft.choose_faster_call(&arrays));
        Self { fft: RefCell::new(fft), plan_time }
    }
}

impl<T: FftNum> RowColumnFft<T> {
    /// Times both settings of `copies_first` and keeps the faster, which depends on the length.
    fn choose_faster_call(&mut self, [input, output]: &[RawArray; 2]) {
        if self.problem.inplace || !matches!(self.rows, RowFft::Complex { is_packed: true, .. }) {
            return;
        }
        let mut time = |choice: bool| {
            if let RowFft::Complex { copies_first, .. } = &mut self.rows {
                *copies_first = choice;
            }
            let started = Instant::now();
            self.transform_rows(*input, *output);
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
        let Self { problem, rows, starts, workspaces, .. } = self;
        // SAFETY: the caller holds the buffers, and no two rows have an element in common.
        share_out(workspaces, starts, |workspace, starts| unsafe {
            rows.transform(problem, [input, output], starts, workspace);
        });
    }

    fn transform_columns(&mut self, array: RawArray) {
        for columns in &self.columns {
            // SAFETY: the caller holds the buffer, and no two columns have an element in common.
            share_out(&mut self.workspaces, &columns.starts, |workspace, starts| unsafe {
                columns.transform(array, starts, workspace);
            });
        }
    }
}

impl<T: FftNum> RowFft<T> {
    /// Transforms the rows that begin at `starts`, which follow each other in the problem.
    ///
    /// # Safety
    /// The arrays must be the problem's, and nothing else may use these rows meanwhile.
    unsafe fn transform(
        &self,
        problem: &FftProblem,
        [input, output]: [RawArray; 2],
        starts: &[(usize, usize)],
        Workspace { line, reals, scratch }: &mut Workspace<T>,
    ) {
        let [from, to] =
            [&problem.input, &problem.output].map(|it| it.dimensions[problem.length.len()].stride as usize);
        let (last, half_length) = (reals.len(), reals.len() / 2 + 1);
        // SAFETY: in place, where the two arrays are one, each input line is copied out before the output is written.
        unsafe {
            let packed = |array: RawArray| array.slice::<Complex<T>>(starts[0].0, starts.len() * last);
            match self {
                Self::Complex { fft, is_packed: true, .. } if problem.inplace => {
                    fft.process_with_scratch(packed(output), scratch);
                }
                Self::Complex { fft, is_packed: true, copies_first: false } => {
                    fft.process_immutable_with_scratch(packed(input), packed(output), scratch);
                }
                Self::Complex { fft, is_packed: true, .. } => {
                    let chunk = COPY_CHUNK.next_multiple_of(last);
                    for (from, to) in packed(input).chunks(chunk).zip(packed(output).chunks_mut(chunk)) {
                        to.copy_from_slice(from);
                        fft.process_with_scratch(to, scratch);
                    }
                }
                Self::Complex { fft, .. } => starts.iter().for_each(|(source, target)| {
                    input.gather(*source, from, &mut line[..last]);
                    fft.process_with_scratch(&mut line[..last], scratch);
                    output.scatter(*target, to, &line[..last]);
                }),
                // realfft reports only wrong lengths, which can't happen here, and imaginary parts that should be zero,
                // which it then ignores.
                Self::FromReal(fft) => starts.iter().for_each(|(source, target)| {
                    input.gather(*source, from, reals);
                    output.fill_line(*target, to, &mut line[..half_length], |spectrum| {
                        let _ = fft.process_with_scratch(reals, spectrum, scratch);
                    });
                }),
                Self::ToReal(fft) => starts.iter().for_each(|(source, target)| {
                    input.gather(*source, from, &mut line[..half_length]);
                    output.fill_line(*target, to, reals, |signal| {
                        let _ = fft.process_with_scratch(&mut line[..half_length], signal, scratch);
                    });
                }),
            }
        }
    }
}

impl<T: FftNum> ColumnFft<T> {
    /// Transforms the columns that begin at `starts`.
    ///
    /// # Safety
    /// The array must be the problem's complex one, and nothing else may use these columns meanwhile.
    unsafe fn transform(&self, array: RawArray, starts: &[usize], Workspace { line, scratch, .. }: &mut Workspace<T>) {
        let length = self.fft.len();
        // SAFETY: the caller guarantees the columns, and each reference is dropped before the next is made.
        let element = |start: &usize, n: usize| unsafe { array.element::<Complex<T>>(start + n * self.stride) };
        for group in starts.chunks(COLUMN_GROUP) {
            let lines = &mut line[..group.len() * length];
            for n in 0..length {
                group.iter().zip(0..).for_each(|(start, line)| lines[line * length + n] = *element(start, n));
            }
            self.fft.process_with_scratch(lines, scratch);
            for n in 0..length {
                group.iter().zip(0..).for_each(|(start, line)| *element(start, n) = lines[line * length + n]);
            }
        }
    }
}

impl<T: FftNum> Executable<Cpu> for RustFftPlan<T> {
    fn run(&self, cpu: &Cpu, arrays: &mut FftArrays<Cpu>, passes: u32) -> Result<Duration, Failure> {
        let fft = &mut *self.fft.borrow_mut();
        Ok(cpu.time(move || {
            let [input, output] = RawArray::both(arrays);
            (0..passes).for_each(|_| fft.transform(input, output));
        }))
    }

    fn first_plan_time(&self) -> Option<Duration> {
        Some(self.plan_time)
    }
}
