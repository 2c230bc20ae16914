//! Writes C for a CPU. Lines are gathered into the lanes of vectors, transformed in cache, and scattered back.
//!
//! Short lines fill the lanes with their neighbours in the batch. A long one is split: it is taken
//! as a matrix whose columns fill the lanes, and then its rows do.

use std::fmt::Write;

use super::plan::{Design, Leg, Traffic, Vectors};
use super::problem::{Direction, Problem};
use super::program::{Program, Step, butterflies};
use super::roots::{Block, Roots, Run};
use super::sweep::{End, Form, Loop, Sweep};

const CACHE_LINE: u64 = 64;

/// Lines as `gather` and `scatter` take them.
#[derive(Clone, Copy)]
struct Lines<'a> {
    pointer: &'a str,
    count: u64,
    stride: u64,
    gap: u64,
    pitch: u64,
}

/// One leg over the lines along a loop, a vector's worth at a time.
struct Batch<'a> {
    leg: &'a Leg,
    lines: u64,
    from: Lines<'a>,
    to: Lines<'a>,
    /// Statements on the vectors `a` before the passes, and on `done` after them.
    before: String,
    after: String,
    /// Bytes to ask for during each group of lines, at `read` and at `write`.
    ahead: [u64; 2],
}

struct Writer<'a> {
    problem: &'a Problem,
    vectors: Vectors,
    roots: Roots,
    passes: Vec<String>,
    /// Where `work` is free, behind the two buffers of vectors, and how much is needed in all.
    spare: u64,
    work: u64,
}

/// The loop whose lines fill the lanes: one of neighbouring columns if it is long enough, else the longest.
pub fn lane_loop(sweep: &Sweep, width: u64) -> usize {
    let merit = |it: &Loop| (it.from == 2 && 2 * it.count > width, it.count);
    (0..sweep.loops.len()).max_by_key(|index| merit(&sweep.loops[*index])).unwrap_or(0)
}

pub fn generate(problem: &Problem, design: &Design, vectors: Vectors, name: &str) -> Program {
    let width = vectors.width;
    let longest = design.legs.iter().flatten().map(|leg| leg.length).max().unwrap_or(1);
    // A real line's transform has one more element, and a few after it keep the buffers in different cache sets.
    let buffer = (2 * (longest + 3) * width).next_multiple_of(16);
    let mut writer = Writer {
        problem,
        vectors,
        roots: Roots::new(problem.direction),
        passes: Vec::new(),
        spare: 2 * buffer,
        work: 2 * buffer,
    };
    let mut body: String =
        Sweep::all(problem).iter().map(|sweep| writer.sweep(sweep, &design.legs[sweep.axis])).collect();
    body.extend((vectors.traffic == Traffic::Stream).then_some("finish_streaming();"));
    let (real, bits) = (problem.precision.c_type(), 8 * problem.precision.bytes());
    let mut source = format!("#include <stdint.h>\n\ntypedef {real} real;\ntypedef int{bits}_t whole;\n");
    let _ = writeln!(source, "#define VECTOR_BYTES {}", width * problem.precision.bytes());
    let _ = writeln!(source, "#define WIDTH {width}\n#define SIGN ({})", problem.direction.sign());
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
    let _ = write!(source, "\n{}{}", include_str!("lanes.h"), butterflies(problem, design));
    writer.passes.iter().zip(0..).for_each(|(pass, index)| _ = writeln!(source, "PASS(pass{index}, {pass})"));
    let _ = write!(
        source,
        "\nstatic void {name}(real *input, real *output, real *work, const real *roots) {{\n    \
         value *const a = (value *)work, *const b = (value *)(work + {buffer});\n{}}}\n",
        indent(&body)
    );
    Program { source, steps: vec![Step { name: name.into(), geometry: None }], roots: writer.roots, work: writer.work }
}

fn indent(code: &str) -> String {
    code.lines().filter(|line| !line.is_empty()).map(|line| format!("    {line}\n")).collect()
}

/// The elements of a sweep's end, for a leg of `length` complex numbers.
fn lines_of<'a>(pointer: &'a str, end: End, sweep: &Sweep, pitch: u64) -> Lines<'a> {
    let (length, stride) = (sweep.length, end.stride);
    let (count, stride, gap) = match end.form {
        Form::Complex => (length, stride, 1),
        Form::Half => (length / 2 + 1, stride, 1),
        Form::Real if length.is_multiple_of(2) => (length / 2, 2 * stride, stride),
        Form::Real => (length, stride, 0),
    };
    Lines { pointer, count, stride, gap, pitch }
}

impl Writer<'_> {
    fn sweep(&mut self, sweep: &Sweep, legs: &[Leg]) -> String {
        let mut loops = sweep.loops.clone();
        let body = match legs {
            [first, second] => self.split(sweep, first, second),
            _ => self.whole(sweep, &legs[0], loops.remove(lane_loop(sweep, self.vectors.width))),
        };
        let start = |end: End, stride: fn(&Loop) -> u64| {
            let terms = loops.iter().zip(0..).map(|(it, index)| format!(" + i{index} * {}", stride(it)));
            end.place.name().to_owned() + &terms.collect::<String>()
        };
        let (from, to) = (start(sweep.source, |it| it.from), start(sweep.target, |it| it.to));
        let heads: String =
            loops.iter().zip(0..).map(|(it, i)| format!("for (long i{i} = 0; i{i} < {}; i{i}++) ", it.count)).collect();
        format!("{heads}{{\n    const real *from = {from};\n    real *to = {to};\n{}}}\n", indent(&body))
    }

    /// Bytes from one stretch of lines to the next, if they are worth asking for ahead.
    fn stretch(&self, lines: Lines<'_>, step: u64, lines_in_step: u64) -> u64 {
        let is_dense = lines.stride <= 2 && step <= 2 * lines_in_step * lines.count * lines.stride;
        if self.vectors.traffic != Traffic::Plain && is_dense { step * self.problem.precision.bytes() } else { 0 }
    }

    fn cursors(&self, stretches: [u64; 2]) -> String {
        format!("uintptr_t read = (uintptr_t)from + {}, write = (uintptr_t)to + {};\n", stretches[0], stretches[1])
    }

    fn fold_roots(&mut self, sweep: &Sweep) -> u64 {
        self.roots.place(Block::of_powers(sweep.length, Run::below(sweep.length / 4 + 1)))
    }

    fn whole(&mut self, sweep: &Sweep, leg: &Leg, lanes: Loop) -> String {
        let (from, to) =
            (lines_of("from", sweep.source, sweep, lanes.from), lines_of("to", sweep.target, sweep, lanes.to));
        let (mut before, mut after) = (String::new(), String::new());
        if sweep.is_real() && leg.length == sweep.length {
            before = format!("complete(a, {});\n", leg.length);
        } else if sweep.is_real() {
            let is_forward = self.problem.direction == Direction::Forward;
            let (code, lines) = if is_forward { (&mut after, "done") } else { (&mut before, "a") };
            *code =
                format!("fold_lanes({lines}, 2, {lines}, 2, {}, roots + {});\n", leg.length, self.fold_roots(sweep));
        }
        let width = self.vectors.width;
        let ahead = [from, to].map(|lines| self.stretch(lines, lines.pitch * width, width));
        self.cursors(ahead) + &self.batch(&Batch { leg, lines: lanes.count, from, to, before, after, ahead })
    }

    fn split(&mut self, sweep: &Sweep, first: &Leg, second: &Leg) -> String {
        let (width, length) = (self.vectors.width, first.length * second.length);
        let (mut from, to) = (lines_of("from", sweep.source, sweep, 0), lines_of("to", sweep.target, sweep, 0));
        let next = sweep.loops[sweep.loops.len() - 1];
        let stretches = [self.stretch(from, next.from, 1), self.stretch(to, next.to, 1)];
        // Rows an odd number of vectors apart don't share cache sets.
        let row = ((2 * first.length).div_ceil(width) | 1) * width;
        let size = (row * second.length).next_multiple_of(16);
        let mut code = format!("real *const matrix = work + {};\n", self.spare);
        let _ = writeln!(code, "uintptr_t read = (uintptr_t)from + {}, write = (uintptr_t)to;", stretches[0]);
        self.work = self.work.max(self.spare + size);
        if sweep.source.form == Form::Half {
            let roots = self.fold_roots(sweep);
            let _ = writeln!(code, "real *const folded = matrix + {size};");
            let _ = writeln!(code, "fold_line(folded, 2, from, {}, {length}, roots + {roots});", from.stride);
            from = Lines { pointer: "folded", stride: 2, ..from };
            self.work = self.work.max(self.spare + size + 2 * length);
        }
        let groups = [second, first].map(|leg| leg.length.div_ceil(width));
        let (elements, starts) = (Run::below(first.length), Run { start: 0, step: width, count: groups[0] });
        let firsts = self.roots.place(Block { order: length, rows: starts, columns: elements, is_planar: false });
        let distances =
            self.roots.place(Block { order: length, rows: elements, columns: Run::below(width), is_planar: true });
        let matrix = |count, stride, pitch| Lines { pointer: "matrix", count, stride, gap: 1, pitch };
        code += &self.batch(&Batch {
            leg: first,
            lines: second.length,
            from: Lines { count: first.length, stride: from.stride * second.length, pitch: from.stride, ..from },
            to: matrix(first.length, 2, row),
            before: String::new(),
            after: format!(
                "twist(done, {0}, roots + {firsts} + line / WIDTH * 2 * {0}, roots + {distances});\n",
                first.length
            ),
            ahead: [0, stretches[1].div_ceil(groups[0])],
        });
        code += &self.batch(&Batch {
            leg: second,
            lines: first.length,
            from: matrix(second.length, row, 2),
            to: Lines { count: second.length, stride: to.stride * first.length, pitch: to.stride, ..to },
            before: String::new(),
            after: String::new(),
            ahead: [stretches[0].div_ceil(groups[1]), 0],
        });
        if sweep.target.form == Form::Half {
            let roots = self.fold_roots(sweep);
            let _ = writeln!(code, "fold_line(to, {0}, to, {0}, {length}, roots + {roots});", to.stride);
        }
        code
    }

    fn batch(&mut self, batch: &Batch<'_>) -> String {
        let Batch { leg, lines, mut ahead, .. } = *batch;
        let streams = self.vectors.traffic == Traffic::Stream;
        if streams {
            ahead[1] = 0;
        }
        let streams = u8::from(streams && batch.to.pointer == "to");
        let (width, mut buffers, mut passes) = (self.vectors.width, ["a", "b"], String::new());
        // The gathering, each pass and the scattering ask for equal shares.
        let phases = leg.radices.len() as u64 + 2;
        let [read, write] = ahead.map(|bytes| bytes.div_ceil(phases).next_multiple_of(CACHE_LINE));
        let cursor = |phase: u64| format!("(cursor){{read + {}, write + {}}}", phase * read, phase * write);
        for ((radix, done), phase) in leg.passes().zip(1..) {
            let roots = if done > 1 { self.roots.place(Block::of_pass(done, radix)) } else { 0 };
            let [from, to] = buffers;
            let _ = writeln!(passes, "pass{}({to}, {from}, roots + {roots}, {});", self.passes.len(), cursor(phase));
            self.passes.push(format!("{}, {radix}, {done}, {read}, {write}", leg.length));
            buffers.reverse();
        }
        let transfer = |call: &str, Lines { pointer, count, stride, gap, pitch }: Lines<'_>, phase| {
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
            transfer("gather(a", batch.from, 0),
            batch.before.clone(),
            passes,
            batch.after.clone(),
            transfer(&format!("scatter(done, {streams}"), batch.to, phases - 1),
        ];
        format!(
            "ROLLED for (long line = 0; line < {lines}; line += WIDTH, read += {}, write += {}) {{\n{}}}\n",
            ahead[0],
            ahead[1],
            indent(&body.concat())
        )
    }
}
