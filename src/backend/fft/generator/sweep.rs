//! The row-column algorithm: a problem becomes one sweep of 1-D transforms for each dimension.
//!
//! All strides in this file count floating-point numbers, not elements.

use super::layout::Layout;
use super::problem::{Direction, FftProblem};
use super::program::ProgramArray;

/// How an array stores each line.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LineFormat {
    Complex,
    Real,
    /// The first `n / 2 + 1` values of a Hermitian spectrum. The others are their complex conjugates.
    Hermitian,
}

/// Where a sweep reads or writes its lines.
#[derive(Debug, Clone, Copy)]
pub struct LineAccess {
    pub array: ProgramArray,
    pub format: LineFormat,
    /// From one element of a line to the next.
    pub stride: u64,
}

/// A loop over lines: along the batch, or along a dimension that this sweep doesn't transform.
#[derive(Debug, Clone, Copy)]
pub struct BatchLoop {
    pub count: u64,
    /// From one line to the next in the source.
    pub from: u64,
    /// From one line to the next in the target.
    pub to: u64,
}

/// The 1-D transforms of all lines along one dimension.
#[derive(Debug, Clone)]
pub struct Sweep {
    /// The dimension's index in the problem's `length`.
    pub axis: usize,
    pub length: u64,
    pub source: LineAccess,
    pub target: LineAccess,
    /// The loops that visit every line, with the outermost first. There is always at least one.
    pub loops: Vec<BatchLoop>,
}

impl Sweep {
    /// A problem's sweeps, in the order in which they run. The sweep along the last dimension goes from the input to
    /// the output, and the others work in place on complex data. So they come after it, except in a complex-to-real
    /// transform, where they come first and overwrite the input.
    pub fn all(problem: &FftProblem) -> Vec<Self> {
        let (input, output) = ((ProgramArray::Input, &problem.input), (ProgramArray::Output, &problem.output));
        let last = problem.length.len() - 1;
        let columns = |array| (0..last).rev().map(move |axis| Self::new(problem, axis, array, array));
        let rows = Self::new(problem, last, input, output);
        if Self::starts_with_columns(problem) {
            columns(input).chain([rows]).collect()
        } else {
            [rows].into_iter().chain(columns(output)).collect()
        }
    }

    /// Whether the sweep along the last dimension comes last.
    pub fn starts_with_columns(problem: &FftProblem) -> bool {
        problem.real && problem.direction == Direction::Backward
    }

    fn new(problem: &FftProblem, axis: usize, from: (ProgramArray, &Layout), to: (ProgramArray, &Layout)) -> Self {
        let stride = |of: &Layout, index: usize| of.dimensions[index].stride.saturating_mul(of.numbers_per_element());
        let access = |(array, layout): (ProgramArray, &Layout)| {
            let format = match layout.is_complex {
                false => LineFormat::Real,
                true if problem.real && axis + 1 == problem.length.len() => LineFormat::Hermitian,
                true => LineFormat::Complex,
            };
            LineAccess { array, format, stride: stride(layout, axis + 1) }
        };
        let mut loops: Vec<BatchLoop> = Vec::new();
        for (index, dimension) in from.1.dimensions.iter().enumerate() {
            let inner = BatchLoop { count: dimension.count, from: stride(from.1, index), to: stride(to.1, index) };
            let extent = [inner.from, inner.to].map(|stride| stride.saturating_mul(inner.count));
            match loops.last_mut() {
                _ if index == axis + 1 || inner.count == 1 => {}
                // Two loops that step evenly through both arrays are merged into one.
                Some(outer) if [outer.from, outer.to] == extent => {
                    *outer = BatchLoop { count: outer.count.saturating_mul(inner.count), ..inner };
                }
                _ => loops.push(inner),
            }
        }
        loops.extend(loops.is_empty().then_some(BatchLoop { count: 1, from: 0, to: 0 }));
        loops.sort_by_key(|it| std::cmp::Reverse(it.from));
        Self { axis, length: problem.length[axis], source: access(from), target: access(to), loops }
    }

    /// The number of lines.
    pub fn lines(&self) -> u64 {
        super::product(self.loops.iter().map(|it| it.count))
    }

    /// Whether it transforms from or to real data.
    pub fn is_real(&self) -> bool {
        self.source.format != LineFormat::Complex
    }
}
