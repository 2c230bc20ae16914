//! A problem as one sweep for each dimension: many one-dimensional transforms along it.

use super::layout::Layout;
use super::problem::{Direction, Problem};
use super::program::Place;

/// What an array holds of each line.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Complex,
    Real,
    /// The first `n / 2 + 1` complex values. The others are their conjugates.
    Half,
}

/// Where a sweep reads or writes. Here and in a [`Loop`], strides count floating-point numbers.
#[derive(Debug, Clone, Copy)]
pub struct End {
    pub place: Place,
    pub form: Form,
    pub stride: u64,
}

/// A dimension along which lines follow each other.
#[derive(Debug, Clone, Copy)]
pub struct Loop {
    pub count: u64,
    pub from: u64,
    pub to: u64,
}

#[derive(Debug, Clone)]
pub struct Sweep {
    /// Its index in the problem's `length`.
    pub axis: usize,
    pub length: u64,
    pub source: End,
    pub target: End,
    /// The outermost first. There is at least one.
    pub loops: Vec<Loop>,
}

impl Sweep {
    /// In the order in which they run.
    pub fn all(problem: &Problem) -> Vec<Self> {
        let (input, output) = ((Place::Input, &problem.input), (Place::Output, &problem.output));
        let last = problem.length.len() - 1;
        let columns = |array| (0..last).rev().map(move |axis| Self::new(problem, axis, array, array));
        let rows = Self::new(problem, last, input, output);
        if problem.real && problem.direction == Direction::Backward {
            columns(input).chain([rows]).collect()
        } else {
            [rows].into_iter().chain(columns(output)).collect()
        }
    }

    fn new(problem: &Problem, axis: usize, from: (Place, &Layout), to: (Place, &Layout)) -> Self {
        let stride = |layout: &Layout, index: usize| layout.dimensions[index].stride.saturating_mul(layout.parts());
        let end = |(place, layout): (Place, &Layout)| {
            let form = match layout.is_complex {
                false => Form::Real,
                true if problem.real && axis + 1 == problem.length.len() => Form::Half,
                true => Form::Complex,
            };
            End { place, form, stride: stride(layout, axis + 1) }
        };
        let mut loops: Vec<Loop> = Vec::new();
        for (index, dimension) in from.1.dimensions.iter().enumerate() {
            let inner = Loop { count: dimension.count, from: stride(from.1, index), to: stride(to.1, index) };
            let whole = [inner.from, inner.to].map(|stride| stride.saturating_mul(inner.count));
            match loops.last_mut() {
                _ if index == axis + 1 || inner.count == 1 => {}
                Some(outer) if [outer.from, outer.to] == whole => {
                    *outer = Loop { count: outer.count.saturating_mul(inner.count), ..inner };
                }
                _ => loops.push(inner),
            }
        }
        loops.extend(loops.is_empty().then_some(Loop { count: 1, from: 0, to: 0 }));
        loops.sort_by_key(|it| std::cmp::Reverse(it.from));
        Self { axis, length: problem.length[axis], source: end(from), target: end(to), loops }
    }

    pub fn lines(&self) -> u64 {
        super::product(self.loops.iter().map(|it| it.count))
    }

    pub fn is_real(&self) -> bool {
        self.source.form != Form::Complex
    }
}
