//! The state of a C program while it is written: its functions, its memory, and the loops around the code at hand.
//!
//! # Threads
//!
//! Code is returned as a list of [`Step`]s. With one thread they are simply joined. With more, the outermost loop that
//! can keep all threads busy is *divided* among them, and everything inside it belongs to one thread. A loop around
//! that, such as a batch of one, is unrolled into steps, and each step ends before the next begins.

use std::fmt::Write;

use indexmap::IndexSet;

use super::lines::Lanes;
use crate::backend::fft::generator::plan::{Traffic, Vectors};
use crate::backend::fft::generator::problem::FftProblem;
use crate::backend::fft::generator::roots::{Block, RootTable};

pub const CACHE_LINE: u64 = 64;
/// Waking the threads for a step takes microseconds, so fewer points than this aren't worth dividing.
const MIN_DIVIDED_POINTS: u64 = 1 << 13;
/// The most iterations that are unrolled into steps, each of which has to be compiled.
const MAX_UNROLLED: u64 = 32;
const PARAMETERS: [&str; 4] = ["real *to", "const real *from", "const real *roots", "const real *scales"];

/// Some statements.
#[derive(Clone)]
pub struct Step {
    pub code: String,
    /// Whether every thread runs them, on its own share of a loop.
    pub is_divided: bool,
}

/// Memory to prefetch: `runs` runs of `bytes`, `stride` bytes apart.
#[derive(Clone)]
pub struct Region {
    /// A C expression for its address. It is an integer, since it may lie beyond an array's end.
    pub start: String,
    pub runs: u64,
    pub bytes: u64,
    pub stride: u64,
}

pub struct Writer<'a> {
    pub problem: &'a FftProblem,
    pub vectors: Vectors,
    pub lanes: Lanes,
    pub roots: RootTable,
    /// The parameters and bodies of the functions `part0`, `part1` and so on.
    functions: IndexSet<String>,
    /// The definitions of the macros `AHEAD1`, `AHEAD2` and so on, each of which is a region to read and one to write.
    regions: Vec<String>,
    /// The index of the macro that the code at hand prefetches by, or 0 for none.
    ahead: usize,
    /// The vectors that the code since the start of prefetching processes.
    processed: u64,
    /// The floating-point numbers of the work array that each thread has to itself, and those that all share.
    own: u64,
    shared: u64,
    /// The number of loops around the code at hand.
    depth: usize,
    /// Whether the code at hand is one thread's own, because there is only one or because a loop around it is divided.
    is_own: bool,
}

impl Step {
    pub fn of(code: String) -> Vec<Self> {
        vec![Self { code, is_divided: false }]
    }

    pub fn joined(steps: Vec<Self>) -> String {
        steps.into_iter().map(|step| step.code).collect()
    }
}

impl Region {
    pub fn contiguous(start: String, bytes: u64) -> Self {
        Self { start, runs: bytes.div_ceil(CACHE_LINE), bytes: CACHE_LINE, stride: CACHE_LINE }
    }
}

pub fn indent(code: &str) -> String {
    code.lines().filter(|line| !line.is_empty()).map(|line| format!("    {line}\n")).collect()
}

impl<'a> Writer<'a> {
    pub fn new(problem: &'a FftProblem, vectors: Vectors) -> Self {
        Self {
            problem,
            vectors,
            lanes: Lanes::new(vectors.width, problem.precision.bytes()),
            roots: RootTable::new(problem.direction),
            functions: IndexSet::new(),
            regions: Vec::new(),
            ahead: 0,
            processed: 0,
            own: 0,
            shared: 0,
            depth: 0,
            is_own: vectors.threads == 1,
        }
    }

    pub fn bytes(&self, numbers: u64) -> u64 {
        numbers.saturating_mul(self.problem.precision.bytes())
    }

    /// A C expression for the address of a block of constants.
    pub fn table(&mut self, block: impl Into<Block>) -> String {
        format!("roots + {}", self.roots.offset_of(block))
    }

    /// Reserves a part of the work array, and returns a C expression for its address. Threads share it unless the code at
    /// hand is one thread's own.
    pub fn allocate(&mut self, numbers: u64) -> String {
        let (name, used) = if self.is_own { ("own", &mut self.own) } else { ("work", &mut self.shared) };
        Self::reserve(name, used, numbers)
    }

    /// Reserves a buffer of `count` complex vectors for each thread.
    pub fn allocate_vectors(&mut self, count: u64) -> String {
        Self::reserve("own", &mut self.own, 2 * count * self.lanes.width)
    }

    fn reserve(name: &str, used: &mut u64, numbers: u64) -> String {
        /// It keeps parts whose size is a power of two from starting in the same cache set.
        const PADDING: u64 = 80;
        let start = std::mem::replace(used, used.saturating_add(numbers.next_multiple_of(16) + PADDING));
        format!("{name} + {start}")
    }

    /// The length of the work array.
    pub fn work(&self) -> u64 {
        self.own.saturating_mul(self.vectors.threads).saturating_add(self.shared)
    }

    /// A C expression for the part of the work array that belongs to a thread.
    pub fn own_part(&self, thread: &str) -> String {
        format!("work + {} + {thread} * {}", self.shared, self.own)
    }

    /// Puts `body` into a function, and returns a call of it. In `body`, the [`PARAMETERS`] stand for the `arguments`,
    /// `next` is the prefetching cursor, and `AHEAD` the regions to prefetch. `vectors` is the number of vectors that it
    /// reports to `prefetch` in all.
    ///
    /// The compiler allocates registers better for a loop that is a function of its own.
    pub fn call(&mut self, body: &str, arguments: &[&str], vectors: u64) -> String {
        self.processed = self.processed.saturating_add(vectors);
        let (parameters, body) =
            (PARAMETERS[..arguments.len()].join(", "), body.replace("AHEAD", &format!("AHEAD{}", self.ahead)));
        let (index, _) = self.functions.insert_full(format!(
            "(cursor *ahead, {parameters}) {{
    cursor next = *ahead;
{}    \
             ahead->done[0] = next.done[0], ahead->done[1] = next.done[1];
}}",
            indent(&body)
        ));
        format!(
            "part{index}(&ahead, {});
",
            arguments.join(", ")
        )
    }

    /// The functions that have been called, and the macros that they use.
    pub fn definitions(&self) -> String {
        let mut text = String::from("#define AHEAD0 (region){0, 0, 0, 0}, (region){0, 0, 0, 0}\n");
        self.regions.iter().zip(1..).for_each(|(regions, index)| _ = writeln!(text, "#define AHEAD{index} {regions}"));
        self.functions.iter().zip(0..).for_each(|(it, index)| {
            _ = writeln!(
                text,
                "
NOINLINE void part{index}{it}"
            )
        });
        text
    }

    /// Spreads the prefetching of a region to read and one to write evenly over `body`, unless code around it already
    /// prefetches.
    pub fn prefetching(
        &mut self,
        regions: [Option<Region>; 2],
        body: impl FnOnce(&mut Self) -> Vec<Step>,
    ) -> Vec<Step> {
        let is_wanted = self.vectors.traffic != Traffic::Plain && regions.iter().any(Option::is_some);
        if !is_wanted || self.ahead > 0 || !self.is_own {
            return body(self);
        }
        (self.ahead, self.processed) = (self.regions.len() + 1, 0);
        let code = Step::joined(body(self));
        let [read, written] = regions.map(|region| region.unwrap_or_else(|| Region::contiguous("0".into(), 0)));
        let literal = |it: &Region| format!("(region){{{}, {}, {}, {}}}", it.runs, it.bytes, it.stride, self.processed);
        self.regions.push(format!("{}, {}", literal(&read), literal(&written)));
        self.ahead = 0;
        Step::of(format!("ahead = (cursor){{{{{}, {}}}, {{0, 0}}}};\n{code}", read.start, written.start))
    }

    /// Writes a loop of `count` independent iterations around `body`, which is given the name of the index. `points` is
    /// the size of an iteration if it has loops of its own that threads could divide, and otherwise 0.
    pub fn repeat(&mut self, count: u64, points: u64, body: impl FnOnce(&mut Self, &str) -> Vec<Step>) -> Vec<Step> {
        let (index, threads, was_own) = (format!("n{}", self.depth), self.vectors.threads, self.is_own);
        // In the last round, some threads have no iteration left.
        let wastes_time = count.next_multiple_of(threads) > count + count / 8;
        let is_unrolled = !was_own && wastes_time && points >= MIN_DIVIDED_POINTS && count <= MAX_UNROLLED;
        let before = std::mem::take(&mut self.processed);
        (self.depth, self.is_own) = (self.depth + 1, !is_unrolled);
        let steps = body(self, &index);
        (self.depth, self.is_own) = (self.depth - 1, was_own);
        self.processed = self.processed.saturating_mul(count).saturating_add(before);
        if is_unrolled {
            let at =
                |value, step: &Step| Step { code: format!("const long {index} = {value};\n{}", step.code), ..*step };
            return (0..count).flat_map(|value| steps.iter().map(move |step| at(value, step))).collect();
        }
        let [first, end] = match was_own {
            true => ["0".into(), count.to_string()],
            false => ["block.x0", "block.x1"].map(|thread| format!("{thread} * {count} / {threads}")),
        };
        let body = indent(&Step::joined(steps));
        let code = format!("ROLLED for (long {index} = {first}; {index} < {end}; {index}++) {{\n{body}}}\n");
        vec![Step { code, is_divided: !was_own }]
    }

    /// Writes a loop over groups of as many of `lines` lines as a vector has lanes. `body` is given the group's index and
    /// the number of lines in it, which is lower in the last group. `regions` says what to prefetch during a group.
    pub fn each_group(
        &mut self,
        lines: u64,
        regions: impl FnOnce(&Self, &str) -> [Option<Region>; 2],
        body: impl Fn(&mut Self, &str, u64) -> String,
    ) -> Vec<Step> {
        let width = self.lanes.width;
        self.repeat(lines.div_ceil(width), 0, |writer, group| {
            writer.prefetching(regions(writer, group), |writer| {
                Step::of(match (lines / width, lines % width) {
                    (_, 0) => body(writer, group, width),
                    (0, rest) => body(writer, group, rest),
                    (full, rest) => {
                        let (whole, processed) = (indent(&body(writer, group, width)), writer.processed);
                        let last = indent(&body(writer, group, rest));
                        writer.processed = processed;
                        format!("if ({group} < {full}) {{\n{whole}}} else {{\n{last}}}\n")
                    }
                })
            })
        })
    }
}
