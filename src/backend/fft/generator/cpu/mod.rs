//! Writes C for a CPU, using the vector extensions of GCC and Clang.
//!
//! SIMD works across lines: each lane of a vector transforms a different line, so the butterflies need no shuffles. A
//! group of lines is gathered into vectors, goes through the Stockham passes between two buffers in cache, and is
//! scattered to its target. Short lines are grouped with their neighbours in the batch. A split line is viewed as a
//! matrix, whose columns fill the lanes in the first leg and whose rows do in the second.
//!
//! [`CpuWriter`] writes the calls, and `lanes.h` defines what they call:
//!
//! - `gather` and `scatter` move a group of lines into and out of vectors.
//! - `PASS` defines one Stockham pass. Its argument `done` is the pass's span.
//! - `twist` multiplies by the four-step twiddle factors.
//! - `fold_lanes` and `fold_line` convert between the spectrum of an even real line and that of the complex line of
//!   half the length. `complete` expands an odd real line, or half a spectrum, to a full complex line.
//! - `ask` prefetches, at the addresses in a `cursor`.

use std::fmt::Write;

use super::butterfly;
use super::plan::{Design, Leg, Traffic, Vectors};
use super::problem::{Direction, FftProblem};
use super::program::{GeneratedProgram, ProgramStep};
use super::roots::{Progression, RootBlock, RootTable};
use super::sweep::{BatchLoop, LineAccess, LineFormat, Sweep};

const CACHE_LINE: u64 = 64;

/// A set of lines, as the arguments of `gather` and `scatter` describe it. Distances count floating-point numbers.
#[derive(Clone, Copy)]
struct StridedLines<'a> {
    /// The C variable that points to the first line.
    pointer: &'a str,
    /// Elements in a line.
    count: u64,
    /// From one element to the next.
    stride: u64,
    /// From an element's real part to its imaginary part, or 0 if there is none.
    gap: u64,
    /// From one line to the next.
    pitch: u64,
}

/// A loop that applies one leg to `lines` lines, in groups of as many as a vector has lanes.
struct LegLoop<'a> {
    leg: &'a Leg,
    lines: u64,
    from: StridedLines<'a>,
    to: StridedLines<'a>,
    /// Statements to run before the passes, on the vectors `a`.
    before: String,
    /// Statements to run after the passes, on the vectors `done`.
    after: String,
    /// Bytes of the source and of the target to prefetch while each group is computed.
    prefetch: [u64; 2],
}

/// Writes the body of the function, and collects what has to be defined before it.
struct CpuWriter<'a> {
    problem: &'a FftProblem,
    vectors: Vectors,
    roots: RootTable,
    /// The arguments of each use of `PASS`.
    passes: Vec<String>,
    /// Where the free part of the work array starts, after the two buffers of vectors.
    scratch_start: u64,
    /// The length that the work array needs so far.
    work: u64,
}

/// Chooses the loop whose lines fill the lanes. Adjacent complex columns are best, because they can be loaded without a
/// transposition, provided that they fill more than half a vector. Otherwise it is the longest loop.
pub fn lane_loop(sweep: &Sweep, width: u64) -> usize {
    let score = |it: &BatchLoop| (it.from == 2 && 2 * it.count > width, it.count);
    (0..sweep.loops.len()).max_by_key(|index| score(&sweep.loops[*index])).unwrap_or(0)
}

pub fn generate(problem: &FftProblem, design: &Design, vectors: Vectors, name: &str) -> GeneratedProgram {
    let width = vectors.width;
    let longest = design.legs.iter().flatten().map(|leg| leg.length).max().unwrap_or(1);
    // A real line's spectrum has one extra element. Two more keep the buffers in different cache sets.
    let buffer = (2 * (longest + 3) * width).next_multiple_of(16);
    let (roots, work) = (RootTable::new(problem.direction), 2 * buffer);
    let mut writer = CpuWriter { problem, vectors, roots, passes: Vec::new(), scratch_start: work, work };
    let mut body: String =
        Sweep::all(problem).iter().map(|sweep| writer.sweep(sweep, &design.legs[sweep.axis])).collect();
    body.extend((vectors.traffic == Traffic::Stream).then_some("finish_streaming();"));
    let (real, bits) = (problem.precision.c_type(), 8 * problem.precision.bytes());
    let mut source = format!("#include <stdint.h>\n\ntypedef {real} real;\ntypedef int{bits}_t whole;\n");
    let _ = writeln!(source, "#define VECTOR_BYTES {}", width * problem.precision.bytes());
    let _ = writeln!(source, "#define WIDTH {width}\n#define SIGN ({})", problem.direction.sign());
    // The shuffle masks that interleave and de-interleave the lanes of two vectors.
    let orders: [(&str, &dyn Fn(u64) -> u64); 4] = [
        ("LOW_HALVES", &|lane| lane / 2 + lane % 2 * width),
        ("HIGH_HALVES", &|lane| (lane + width) / 2 + lane % 2 * width),
        ("EVENS", &|lane| 2 * lane),
        ("ODDS", &|lane| 2 * lane + 1),
    ];
    for (order, source_lane) in orders {
        let lanes: Vec<String> = (0..width).map(|lane| source_lane(lane).to_string()).collect();
        let _ = writeln!(source, "#define {order} {}", lanes.join(", "));
    }
    let _ = write!(source, "\n{}{}", include_str!("lanes.h"), butterfly::definitions(problem, design));
    writer.passes.iter().zip(0..).for_each(|(pass, index)| _ = writeln!(source, "PASS(pass{index}, {pass})"));
    let _ = write!(
        source,
        "\nstatic void {name}(real *input, real *output, real *work, const real *roots) {{\n    \
         value *const a = (value *)work, *const b = (value *)(work + {buffer});\n{}}}\n",
        indent(&body)
    );
    let steps = vec![ProgramStep { name: name.into(), geometry: None }];
    GeneratedProgram { source, steps, roots: writer.roots, work: writer.work }
}

fn indent(code: &str) -> String {
    code.lines().filter(|line| !line.is_empty()).map(|line| format!("    {line}\n")).collect()
}

/// Describes a sweep's source or target. An even real line is read as a complex one of half the length.
fn lines_of<'a>(pointer: &'a str, access: LineAccess, sweep: &Sweep, pitch: u64) -> StridedLines<'a> {
    let (length, stride) = (sweep.length, access.stride);
    let (count, stride, gap) = match access.format {
        LineFormat::Complex => (length, stride, 1),
        LineFormat::Hermitian => (length / 2 + 1, stride, 1),
        LineFormat::Real if length.is_multiple_of(2) => (length / 2, 2 * stride, stride),
        LineFormat::Real => (length, stride, 0),
    };
    StridedLines { pointer, count, stride, gap, pitch }
}

impl CpuWriter<'_> {
    /// Writes one sweep, as loops that point `from` and `to` at each set of lines in turn.
    fn sweep(&mut self, sweep: &Sweep, legs: &[Leg]) -> String {
        let mut loops = sweep.loops.clone();
        let body = match legs {
            [first, second] => self.split(sweep, first, second),
            _ => self.unsplit(sweep, &legs[0], loops.remove(lane_loop(sweep, self.vectors.width))),
        };
        let start = |access: LineAccess, stride: fn(&BatchLoop) -> u64| {
            let terms = loops.iter().zip(0..).map(|(it, index)| format!(" + i{index} * {}", stride(it)));
            access.array.name().to_owned() + &terms.collect::<String>()
        };
        let (from, to) = (start(sweep.source, |it| it.from), start(sweep.target, |it| it.to));
        let heads: String =
            loops.iter().zip(0..).map(|(it, i)| format!("for (long i{i} = 0; i{i} < {}; i{i}++) ", it.count)).collect();
        format!("{heads}{{\n    const real *from = {from};\n    real *to = {to};\n{}}}\n", indent(&body))
    }

    /// The bytes from one group of lines to the next, which is `step` numbers away and has `lines_in_step` lines. It is
    /// 0, which turns prefetching off, if the design asks for none or if the lines use less than half of that range.
    fn prefetch_distance(&self, lines: StridedLines<'_>, step: u64, lines_in_step: u64) -> u64 {
        let is_dense = lines.stride <= 2 && step <= 2 * lines_in_step * lines.count * lines.stride;
        if self.vectors.traffic != Traffic::Plain && is_dense { step * self.problem.precision.bytes() } else { 0 }
    }

    /// The offset of the twiddle factors for `fold_lanes` and `fold_line`.
    fn real_twiddles(&mut self, sweep: &Sweep) -> u64 {
        self.roots.offset_of(RootBlock::of_powers(sweep.length, Progression::below(sweep.length / 4 + 1)))
    }

    /// Writes a sweep that has one leg. `lanes` is the loop whose lines fill the lanes.
    fn unsplit(&mut self, sweep: &Sweep, leg: &Leg, lanes: BatchLoop) -> String {
        let (from, to) =
            (lines_of("from", sweep.source, sweep, lanes.from), lines_of("to", sweep.target, sweep, lanes.to));
        let (mut before, mut after) = (String::new(), String::new());
        if sweep.is_real() && leg.length == sweep.length {
            before = format!("complete(a, {});\n", leg.length);
        } else if sweep.is_real() {
            let is_forward = self.problem.direction == Direction::Forward;
            let (code, lines) = if is_forward { (&mut after, "done") } else { (&mut before, "a") };
            let roots = self.real_twiddles(sweep);
            *code = format!("fold_lanes({lines}, 2, {lines}, 2, {}, roots + {roots});\n", leg.length);
        }
        let width = self.vectors.width;
        let prefetch = [from, to].map(|lines| self.prefetch_distance(lines, lines.pitch * width, width));
        format!("uintptr_t read = (uintptr_t)from + {}, write = (uintptr_t)to + {};\n", prefetch[0], prefetch[1])
            + &self.leg_loop(&LegLoop { leg, lines: lanes.count, from, to, before, after, prefetch })
    }

    /// Writes the four-step algorithm for one line. The first leg goes from the source to `matrix` in the work array,
    /// and the second from there to the target.
    fn split(&mut self, sweep: &Sweep, first: &Leg, second: &Leg) -> String {
        let (width, length) = (self.vectors.width, first.length * second.length);
        let (mut from, to) = (lines_of("from", sweep.source, sweep, 0), lines_of("to", sweep.target, sweep, 0));
        let next = sweep.loops[sweep.loops.len() - 1];
        let ahead = [self.prefetch_distance(from, next.from, 1), self.prefetch_distance(to, next.to, 1)];
        // Each row is padded to an odd number of vectors, so that rows fall into different cache sets.
        let row = ((2 * first.length).div_ceil(width) | 1) * width;
        let size = (row * second.length).next_multiple_of(16);
        let mut code = format!("real *const matrix = work + {};\n", self.scratch_start);
        let _ = writeln!(code, "uintptr_t read = (uintptr_t)from + {}, write = (uintptr_t)to;", ahead[0]);
        self.work = self.work.max(self.scratch_start + size);
        if sweep.source.format == LineFormat::Hermitian {
            let roots = self.real_twiddles(sweep);
            let _ = writeln!(code, "real *const folded = matrix + {size};");
            let _ = writeln!(code, "fold_line(folded, 2, from, {}, {length}, roots + {roots});", from.stride);
            from = StridedLines { pointer: "folded", stride: 2, ..from };
            self.work = self.work.max(self.scratch_start + size + 2 * length);
        }
        let groups = [second, first].map(|leg| leg.length.div_ceil(width));
        let (elements, starts) =
            (Progression::below(first.length), Progression { start: 0, step: width, count: groups[0] });
        // Each four-step twiddle factor is the product of one for a group's first lane and one for the lane's offset.
        let mut add =
            |rows, columns, is_planar| self.roots.offset_of(RootBlock { order: length, rows, columns, is_planar });
        let (firsts, distances) = (add(starts, elements, false), add(elements, Progression::below(width), true));
        let matrix = |count, stride, pitch| StridedLines { pointer: "matrix", count, stride, gap: 1, pitch };
        code += &self.leg_loop(&LegLoop {
            leg: first,
            lines: second.length,
            from: StridedLines { count: first.length, stride: from.stride * second.length, pitch: from.stride, ..from },
            to: matrix(first.length, 2, row),
            before: String::new(),
            after: format!(
                "twist(done, {0}, roots + {firsts} + line / WIDTH * 2 * {0}, roots + {distances});\n",
                first.length
            ),
            prefetch: [0, ahead[1].div_ceil(groups[0])],
        });
        code += &self.leg_loop(&LegLoop {
            leg: second,
            lines: first.length,
            from: matrix(second.length, row, 2),
            to: StridedLines { count: second.length, stride: to.stride * first.length, pitch: to.stride, ..to },
            before: String::new(),
            after: String::new(),
            prefetch: [ahead[0].div_ceil(groups[1]), 0],
        });
        if sweep.target.format == LineFormat::Hermitian {
            let roots = self.real_twiddles(sweep);
            let _ = writeln!(code, "fold_line(to, {0}, to, {0}, {length}, roots + {roots});", to.stride);
        }
        code
    }

    /// Writes the loop over groups of lines: gather, one call for each pass, scatter.
    fn leg_loop(&mut self, leg_loop: &LegLoop<'_>) -> String {
        let LegLoop { leg, lines, mut prefetch, .. } = *leg_loop;
        let streams = self.vectors.traffic == Traffic::Stream;
        if streams {
            prefetch[1] = 0;
        }
        let streams = u8::from(streams && leg_loop.to.pointer == "to");
        let (width, mut buffers, mut passes) = (self.vectors.width, ["a", "b"], String::new());
        // Prefetching is spread evenly over the gather, the passes and the scatter.
        let phases = leg.radices.len() as u64 + 2;
        let [read, write] = prefetch.map(|bytes| bytes.div_ceil(phases).next_multiple_of(CACHE_LINE));
        let cursor = |phase: u64| format!("(cursor){{read + {}, write + {}}}", phase * read, phase * write);
        for ((radix, span), phase) in leg.passes().zip(1..) {
            let roots = if span > 1 { self.roots.offset_of(RootBlock::of_pass(span, radix)) } else { 0 };
            let [from, to] = buffers;
            let _ = writeln!(passes, "pass{}({to}, {from}, roots + {roots}, {});", self.passes.len(), cursor(phase));
            self.passes.push(format!("{}, {radix}, {span}, {read}, {write}", leg.length));
            buffers.reverse();
        }
        // The last group may have fewer lines than lanes.
        let transfer = |call: &str, StridedLines { pointer, count, stride, gap, pitch }: StridedLines<'_>, phase| {
            let head = format!("{call}, {pointer} + line * {pitch}, {count}, {stride}, {gap}, {pitch}");
            let with = |lanes| format!("{head}, {lanes}, {}, {read}, {write});\n", cursor(phase));
            match (lines / width, lines % width) {
                (_, 0) => with(width),
                (0, rest) => with(rest),
                (_, rest) => format!("if (line < {}) {}else {}", lines - rest, with(width), with(rest)),
            }
        };
        let body = [
            format!("value *const done = {};\n", buffers[0]),
            transfer("gather(a", leg_loop.from, 0),
            leg_loop.before.clone(),
            passes,
            leg_loop.after.clone(),
            transfer(&format!("scatter(done, {streams}"), leg_loop.to, phases - 1),
        ];
        format!(
            "ROLLED for (long line = 0; line < {lines}; line += WIDTH, read += {}, write += {}) {{\n{}}}\n",
            prefetch[0],
            prefetch[1],
            indent(&body.concat())
        )
    }
}
