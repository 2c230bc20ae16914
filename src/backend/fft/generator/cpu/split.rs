//! Writes the four-step algorithm for one line, which is viewed as a matrix.
//!
//! The first leg transforms its columns, multiplies them by twiddle factors, and transposes them into the work array.
//! There they lie as vectors, in the order in which the second leg loads them. That leg transforms the rows, and stores
//! each as a column of the target.

use super::lines::Lines;
use super::pass::{Pass, Place, passes};
use super::transfer::{Group, next_group};
use super::writer::{Region, Step, Writer};
use crate::backend::fft::generator::plan::Leg;
use crate::backend::fft::generator::roots::{Block, Progression, RootBlock};

/// A table of all twiddle factors is as large as the line. Beyond this size, loading it costs more than computing each
/// factor from two small tables.
const MAX_TABLE_BYTES: u64 = 32 << 10;

pub struct SplitLine<'a> {
    first: &'a Leg,
    second: &'a Leg,
    /// The address of the matrix.
    matrix: String,
    /// The vectors from one group of the second leg to the next.
    stride: u64,
    /// The addresses of the buffers for gathering and for the passes.
    buffers: [String; 2],
}

impl<'a> SplitLine<'a> {
    pub fn new(writer: &mut Writer<'_>, first: &'a Leg, second: &'a Leg) -> Self {
        let width = writer.lanes.width;
        // One more element keeps the groups in different cache sets.
        let stride = 2 * (second.length.next_multiple_of(width) + 1);
        let matrix = writer.allocate(first.length.next_multiple_of(width) * stride);
        let buffers = [first.length, first.length.max(second.length)].map(|count| writer.allocate_vectors(count));
        Self { first, second, matrix, stride, buffers }
    }

    pub fn transform(&self, writer: &mut Writer<'_>, from: &Lines, to: &Lines) -> Vec<Step> {
        let (from, to) = (from.columns(self.second.length), to.columns(self.first.length));
        let [gathered, buffer] = &self.buffers;
        let columns = writer.each_group(
            self.second.length,
            |writer, index| [next_group(writer, &from, index), None],
            |writer, index, count| {
                let group = Group::of(writer, &from, index, count);
                let (gather, source) = group.as_source(writer, gathered);
                gather + &self.first_leg(writer, source, index)
            },
        );
        let rows = writer.each_group(
            self.first.length,
            |writer, index| {
                let bytes = writer.bytes(self.stride * writer.lanes.width);
                let next = format!("(uintptr_t)({}) + ({index} + 1) * {bytes}", self.matrix);
                [Some(Region::contiguous(next, bytes)), next_group(writer, &to, index)]
            },
            |writer, index, count| {
                let start = format!("{} + {index} * {}", self.matrix, self.stride * writer.lanes.width);
                Group::of(writer, &to, index, count).fill(writer, self.second, Place::Vectors(&start), buffer)
            },
        );
        [columns, rows].concat()
    }

    /// Takes the group of columns with this index through the first leg, and into the matrix.
    fn first_leg(&self, writer: &mut Writer<'_>, source: Place<'_>, index: &str) -> String {
        let (leg, width, buffer) = (self.first, writer.lanes.width, Place::Vectors(&self.buffers[1]));
        let start = format!("{} + {index} * {}", self.matrix, 2 * width * width);
        let (factors, scales) = self.twiddles(writer, index);
        let arguments = |from| [&*start, from, &factors, scales.as_ref().unwrap_or(&factors)];
        let transposition = |kind, from| self.transposition(width, kind, from, scales.is_some());
        if let [radix] = leg.radices[..] {
            // A single butterfly's results go to the matrix while they are still in registers.
            let pass = Pass { leg, radix, span: 1, source, target: buffer }.loops(writer.problem, "results");
            let body = format!("value results[{}];\n{pass}{}", 2 * radix, transposition("UNROLLED", "results"));
            return writer.call(&body, &arguments(source.start()), 2 * radix);
        }
        let passes = passes(writer, leg, source, buffer.start(), buffer);
        passes + &writer.call(&transposition("ROLLED", "(const value *)from"), &arguments(buffer.start()), leg.length)
    }

    /// Writes a loop of this `kind` that moves the first leg's results from the vectors `from` to the matrix.
    fn transposition(&self, width: u64, kind: &str, from: &str, has_scales: bool) -> String {
        let square = |index: &str, count: u64| {
            let (to, k) = (format!("(value *)to + {index} * {}", self.stride), format!("{index} * {}", 2 * width));
            let twiddles = format!("(const value *)roots + {k}, scales + {k}, {}", u8::from(has_scales));
            format!("prefetch(&next, AHEAD, {count}), transpose_twiddled({to}, {from} + {k}, {count}, {twiddles});\n")
        };
        let (squares, rest) = (self.first.length / width, self.first.length % width);
        let whole =
            (squares > 0).then(|| format!("{kind} for (long s = 0; s < {squares}; s++)\n    {}", square("s", width)));
        whole.into_iter().chain((rest > 0).then(|| square(&squares.to_string(), rest))).collect()
    }

    /// The address of a vector of twiddle factors for each element of a group. If all groups share those, it also returns
    /// the address of the numbers that this group multiplies them by.
    fn twiddles(&self, writer: &mut Writer<'_>, index: &str) -> (String, Option<String>) {
        let (width, rows, order) = (writer.lanes.width, self.first.length, self.first.length * self.second.length);
        let (groups, lanes) = (self.second.length.div_ceil(width), writer.lanes.lines());
        if writer.bytes(2 * order) <= MAX_TABLE_BYTES {
            let table = writer.table(Block::Lanes { order, rows, groups, lanes });
            return (format!("{table} + {index} * {}", 2 * rows * width), None);
        }
        // Each factor is the product of one for the lane's place in its group and one for the group's first column.
        let firsts = Progression { start: 0, step: width, count: groups };
        let scales = writer.table(RootBlock::new(order, firsts, Progression::below(rows)));
        (
            writer.table(Block::Lanes { order, rows, groups: 1, lanes }),
            Some(format!("{scales} + {index} * {}", 2 * rows)),
        )
    }
}
