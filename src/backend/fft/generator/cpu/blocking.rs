//! Orders the sweeps of a transform in several dimensions so that each finds its data in the cache.
//!
//! All sweeps are applied to a few members of the batch before the next members are touched. If even one member is too
//! large for the cache, the same is done for the planes of a 3-D transform and the two sweeps within them.

use super::sweep::SweepPlan;
use super::transfer::next_part;
use super::writer::{Step, Writer};
use crate::backend::fft::generator::layout::Layout;
use crate::backend::fft::generator::plan::Design;
use crate::backend::fft::generator::problem::FftProblem;
use crate::backend::fft::generator::sweep::Sweep;

/// Blocks are made no larger than this where that is possible, so that they stay in the L1 cache.
const BLOCK_BYTES: u64 = 32 << 10;
/// A smaller block has too few lines to fill the lanes.
const MIN_BLOCK_BYTES: u64 = 8 << 10;

/// Writes all sweeps of the writer's problem.
pub fn sweeps(writer: &mut Writer<'_>, design: &Design) -> Vec<Step> {
    from_axis(writer, design, writer.problem, 0, &["input".into(), "output".into()])
}

/// Writes the sweeps from the axis `first` on, for the part `problem` whose input and output are at `starts`. They all
/// loop over the layout's dimension with the index `first`, which is the batch or the axis before.
fn from_axis(
    writer: &mut Writer<'_>,
    design: &Design,
    problem: &FftProblem,
    first: usize,
    starts: &[String; 2],
) -> Vec<Step> {
    let Some(block) = block_of(writer, problem, first) else {
        return write(writer, design, problem, |axis| axis >= first, starts);
    };
    let size = block.input.dimensions[first].count;
    let count = problem.input.dimensions[first].count / size;
    let steps = [&block.input, &block.output].map(|it| size * it.dimensions[first].stride * it.numbers_per_element());
    writer.repeat(count, block.output.elements(), |writer, index| {
        let starts = [0, 1].map(|side| format!("{} + {index} * {}", starts[side], steps[side]));
        let next = |side: usize, layout: &Layout| {
            let is_dense = steps[side] <= 2 * layout.elements() * layout.numbers_per_element();
            next_part(writer, &starts[side], steps[side], steps[side]).filter(|_| count > 1 && is_dense)
        };
        let regions = [next(0, &block.input), next(1, &block.output).filter(|_| !problem.inplace)];
        writer.prefetching(regions, |writer| {
            let outer = write(writer, design, &block, |axis| axis == first, &starts);
            let inner = from_axis(writer, design, &block, first + 1, &starts);
            if Sweep::starts_with_columns(problem) { [outer, inner] } else { [inner, outer] }.concat()
        })
    })
}

fn write(
    writer: &mut Writer<'_>,
    design: &Design,
    problem: &FftProblem,
    includes: impl Fn(usize) -> bool,
    starts: &[String; 2],
) -> Vec<Step> {
    let sweeps = Sweep::all(problem).into_iter().filter(|sweep| includes(sweep.axis));
    sweeps.flat_map(|sweep| SweepPlan::new(&sweep, design).write(writer, starts)).collect()
}

/// The part of a problem that is finished before the next, with fewer indices along one dimension of its layouts.
fn block_of(writer: &Writer<'_>, problem: &FftProblem, dimension: usize) -> Option<FftProblem> {
    let is_one_sweep = dimension + 1 >= problem.length.len();
    let is_outermost = |layout: &Layout| {
        let (outer, [own, inner @ ..]) = layout.dimensions.split_at(dimension) else { return false };
        outer.iter().all(|it| it.count == 1) && (own.count == 1 || inner.iter().all(|it| it.stride <= own.stride))
    };
    if is_one_sweep || !is_outermost(&problem.input) || !is_outermost(&problem.output) {
        return None;
    }
    let count = problem.output.dimensions[dimension].count;
    let bytes = writer.bytes(problem.output.elements() / count * problem.output.numbers_per_element());
    let fitting = BLOCK_BYTES / bytes;
    let size = (1..=fitting.max(1)).rev().find(|size| count.is_multiple_of(*size))?;
    let mut block = problem.clone();
    [&mut block.input, &mut block.output].into_iter().for_each(|layout| layout.dimensions[dimension].count = size);
    (size * bytes >= MIN_BLOCK_BYTES).then_some(block)
}
