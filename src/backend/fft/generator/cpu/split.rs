//! Writes the four-step algorithm for one line, which is viewed as a matrix.
//!
//! The first leg transforms its columns, multiplies them by twiddle factors, and transposes them into the work array.
//! There they lie as vectors, in the order in which the second leg loads them. That leg transforms the rows, and stores
//! each as a column of the target.

use super::leg::{self, MatrixColumns, Source, Target};
use super::lines::Lines;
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
                let (group, matrix) = (Group::of(writer, &from, index, count), self.matrix_columns(writer, index));
                let (gather, source) = group.as_source(writer, gathered);
                gather + &leg::passes(writer, self.first, source, buffer, Target::Matrix(&matrix))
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
                Group::of(writer, &to, index, count).fill(writer, self.second, Source::Vectors(&start), buffer)
            },
        );
        [columns, rows].concat()
    }

    /// Where the first leg's group with this index goes, and its twiddle factors.
    fn matrix_columns(&self, writer: &mut Writer<'_>, index: &str) -> MatrixColumns {
        let (width, rows, order) = (writer.lanes.width, self.first.length, self.first.length * self.second.length);
        let (groups, lanes) = (self.second.length.div_ceil(width), writer.lanes.lines());
        let (factors, scales) = if writer.bytes(2 * order) <= MAX_TABLE_BYTES {
            let table = writer.table(Block::Lanes { order, rows, groups, lanes });
            (format!("{table} + {index} * {}", 2 * rows * width), None)
        } else {
            // Each factor is the product of one for the lane's place in its group and one for the group's first column.
            let firsts = Progression { start: 0, step: width, count: groups };
            let scales =
                writer.table(RootBlock { order, rows: firsts, columns: Progression::below(rows), is_planar: false });
            (
                writer.table(Block::Lanes { order, rows, groups: 1, lanes }),
                Some(format!("{scales} + {index} * {}", 2 * rows)),
            )
        };
        MatrixColumns {
            start: format!("{} + {index} * {}", self.matrix, 2 * width * width),
            stride: self.stride,
            factors,
            scales,
        }
    }
}
