//! Writes the code that moves a group of lines between memory and vectors, and decides what to prefetch for it.

use super::lines::Lines;
use super::pass::{Place, passes};
use super::writer::{CACHE_LINE, Region, Writer};
use crate::backend::fft::generator::plan::{Leg, Traffic};

/// Memory is prefetched at least this far ahead, which takes about as long to work through as a load from DRAM does.
const MIN_DISTANCE_BYTES: u64 = 4 << 10;
/// A larger part of an array isn't prefetched whole, because the L2 cache can't hold it beside the part being worked on.
const MAX_PREFETCHED_BYTES: u64 = 96 << 10;

/// One group of lines in memory.
pub struct Group {
    pub lines: Lines,
    /// How many lines it has.
    pub count: u64,
}

impl Group {
    /// The group whose index is the C expression `index`.
    pub fn of(writer: &Writer<'_>, lines: &Lines, index: &str, count: u64) -> Self {
        Self { lines: lines.advanced(index, lines.pitch * writer.lanes.width), count }
    }

    pub fn gather(&self, writer: &mut Writer<'_>, buffer: &str) -> String {
        let body = format!("gather((value *)to, from, {}, {}, &next, AHEAD);", self.lines.shape(), self.count);
        writer.call(&body, &[buffer, &self.lines.start], self.lines.count)
    }

    pub fn scatter(&self, writer: &mut Writer<'_>, buffer: &str) -> String {
        let streams = if self.streams(writer) { "is_aligned(to)" } else { "0" };
        let body = format!(
            "scatter((const value *)from, to, {}, {}, {streams}, &next, AHEAD);",
            self.lines.shape(),
            self.count
        );
        writer.call(&body, &[&self.lines.start, buffer], self.lines.count)
    }

    /// The source for a leg's passes, and the code that must run before them. That gathers the lines into `buffer`,
    /// unless the first pass can load them itself.
    pub fn as_source<'a>(&'a self, writer: &mut Writer<'_>, buffer: &'a str) -> (String, Place<'a>) {
        match self.lines.are_adjacent() {
            true => (String::new(), self.as_place(writer)),
            false => (self.gather(writer, buffer), Place::Vectors(buffer)),
        }
    }

    /// Writes a leg's passes, and whatever else it takes to get their result into these lines.
    pub fn fill(&self, writer: &mut Writer<'_>, leg: &Leg, source: Place<'_>, buffer: &str) -> String {
        if self.lines.are_adjacent() {
            return passes(writer, leg, source, buffer, self.as_place(writer));
        }
        passes(writer, leg, source, buffer, Place::Vectors(buffer)) + &self.scatter(writer, buffer)
    }

    fn as_place(&self, writer: &Writer<'_>) -> Place<'_> {
        Place::Adjacent { lines: &self.lines, count: self.count, streams: self.streams(writer) }
    }

    fn streams(&self, writer: &Writer<'_>) -> bool {
        can_stream(writer, &self.lines) && (self.count == writer.lanes.width || !self.lines.are_adjacent())
    }
}

/// Whether stores to these lines bypass the caches. That pays off only for whole cache lines that aren't read again.
pub fn can_stream(writer: &Writer<'_>, lines: &Lines) -> bool {
    let is_whole = |numbers: u64| writer.bytes(numbers).is_multiple_of(CACHE_LINE);
    let is_aligned = match lines.are_adjacent() {
        true => is_whole(lines.stride),
        false => lines.stride == 2 && lines.gap == 1 && is_whole(lines.pitch) && is_whole(2 * lines.count),
    };
    writer.vectors.traffic == Traffic::Stream && lines.is_final && is_aligned
}

/// What to prefetch of the group after the one whose index is the C expression `index`.
pub fn next_group(writer: &Writer<'_>, lines: &Lines, index: &str) -> Option<Region> {
    let (start, step) =
        (Group::of(writer, lines, index, 0).lines.start, writer.bytes(lines.pitch * writer.lanes.width));
    if can_stream(writer, lines) {
        None
    } else if lines.are_adjacent() {
        // Rows that don't start on a cache line reach into one more, which the group after that will need too.
        let skipped = if writer.bytes(lines.stride).is_multiple_of(CACHE_LINE) { 0 } else { CACHE_LINE - 1 };
        Some(Region {
            start: format!("(uintptr_t)({start}) + {}", step + skipped),
            runs: lines.count,
            bytes: step,
            stride: writer.bytes(lines.stride),
        })
    } else {
        let is_dense = lines.stride <= 2 && lines.pitch <= 2 * lines.count * lines.stride;
        is_dense.then(|| ahead_of(&start, step, step))
    }
}

/// What to prefetch while the `numbers` at `start` are worked on, in a loop that advances by `step` numbers.
pub fn next_part(writer: &Writer<'_>, start: &str, numbers: u64, step: u64) -> Option<Region> {
    let bytes = writer.bytes(numbers);
    (step > 0 && bytes <= MAX_PREFETCHED_BYTES).then(|| ahead_of(start, bytes, writer.bytes(step)))
}

fn ahead_of(start: &str, bytes: u64, step: u64) -> Region {
    Region::contiguous(format!("(uintptr_t)({start}) + {}", MIN_DISTANCE_BYTES.next_multiple_of(step.max(1))), bytes)
}
