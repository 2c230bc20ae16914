//! Writes CUDA or OpenCL source, with one kernel for each leg of each sweep.
//!
//! A block transforms several lines, with a group of threads for each ([`BlockShape`]). A thread loads the inputs of
//! its butterflies from global memory into registers. Between two Stockham passes, the threads exchange their values
//! through local memory, and after the last pass they store them. In a split sweep, the first kernel also multiplies by
//! the four-step twiddle factors and writes to the work array, and the second reads from there. [`LegKernel`] writes
//! one kernel. HIP takes the CUDA source: threads meet only at barriers, so the size of a warp doesn't matter.
//!
//! In the generated code, `slot` is a line's index in the block, `j` a butterfly's index in the line, `h` its index
//! among this thread's butterflies, `q` an element's index in the butterfly, and `r` the register that holds it.

mod shape;

use std::fmt::Write;

use self::shape::BlockShape;
pub use self::shape::{check, thread_counts};
use super::butterfly;
use super::plan::{Design, Leg, LocalLayout, Threads};
use super::problem::{FftProblem, Precision};
use super::program::{GeneratedProgram, ProgramArray, ProgramStep};
use super::roots::{Progression, RootBlock, RootTable};
use super::sweep::{BatchLoop, LineAccess, LineFormat, Sweep};
use crate::backend::device::protocol::Geometry;

/// The kernels are written in terms of these macros, so that the same text serves for both APIs.
const CUDA_MACROS: &str = "#define INLINE static __device__ __forceinline__
#define KERNEL(size) extern \"C\" __global__ __launch_bounds__(size)
#define GLOBAL
#define LOCAL __shared__
#define THREAD ((int)threadIdx.x)
#define BLOCK ((long)blockIdx.x)
#define BARRIER __syncthreads()
";

const OPENCL_MACROS: &str = "#define INLINE static inline __attribute__((always_inline))
#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1)))
#define GLOBAL __global
#define LOCAL __local
#define THREAD ((int)get_local_id(0))
#define BLOCK ((long)get_group_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
";

const COMMON_MACROS: &str = "#define UNROLLED _Pragma(\"unroll\")
#define ROTATE(re, im, at) { const pair w = *(GLOBAL const pair *)(roots + (at)); const value turned = re * w.x - im * w.y; im = im * w.x + re * w.y, re = turned; }

";

/// A full table of the four-step twiddle factors would be as large as a line. So each is computed as the product of an
/// entry from a fine table, which has this many consecutive powers, and one from a coarse table.
const FINE_ROOTS: u64 = 256;

/// How a leg's transforms lie in the lines that it reads or writes. A line of a split sweep holds several transforms of
/// each leg, which are called its parts. Element `n` of part `p` is element `n * steps[0] + p * steps[1]` of the line.
#[derive(Clone, Copy)]
struct LegAccess {
    line: LineAccess,
    steps: [u64; 2],
}

/// The kernel for one leg of a sweep.
struct LegKernel<'a> {
    leg: &'a Leg,
    shape: BlockShape,
    layout: LocalLayout,
    /// The length of the sweep's whole line.
    length: u64,
    loops: Vec<BatchLoop>,
    /// For the source and for the target.
    accesses: [LegAccess; 2],
    /// Whether it multiplies its output by the four-step twiddle factors, as the first of two legs does.
    applies_twiddles: bool,
}

pub fn generate(problem: &FftProblem, design: &Design, mapping: Threads, name: &str) -> GeneratedProgram {
    let real = problem.precision.c_type();
    let is_double = problem.precision == Precision::Double && !mapping.is_cuda;
    let extension = if is_double { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" } else { "" };
    let macros = if mapping.is_cuda { CUDA_MACROS } else { OPENCL_MACROS };
    let butterflies = butterfly::definitions(problem, design);
    let source =
        format!("{extension}typedef {real} value;\ntypedef {real}2 pair;\n{macros}{COMMON_MACROS}{butterflies}");
    let mut program = GeneratedProgram { source, steps: Vec::new(), roots: RootTable::new(problem.direction), work: 1 };
    for sweep in Sweep::all(problem) {
        let kernel = |leg, loops, accesses, applies_twiddles| {
            let shape = BlockShape::new(design, mapping, leg);
            LegKernel { leg, shape, layout: mapping.layout, length: sweep.length, loops, accesses, applies_twiddles }
        };
        let access = |line, steps| LegAccess { line, steps };
        let kernels = match &design.legs[sweep.axis][..] {
            [first, second] => {
                // The work array holds the intermediate result of every line, packed.
                let work = LineAccess { array: ProgramArray::Work, format: LineFormat::Complex, stride: 2 };
                let (mut into, mut out_of) = (sweep.loops.clone(), sweep.loops.clone());
                let mut size = 2 * sweep.length;
                for (into, out_of) in into.iter_mut().zip(&mut out_of).rev() {
                    (into.to, out_of.from, size) = (size, size, size.saturating_mul(into.count));
                }
                program.work = size;
                let (columns, rows) = ([second.length, 1], [1, second.length]);
                vec![
                    kernel(first, into, [access(sweep.source, columns), access(work, columns)], true),
                    kernel(second, out_of, [access(work, rows), access(sweep.target, [first.length, 1])], false),
                ]
            }
            legs => {
                let accesses = [sweep.source, sweep.target].map(|line| access(line, [1, 0]));
                vec![kernel(&legs[0], sweep.loops.clone(), accesses, false)]
            }
        };
        for kernel in kernels {
            let name = format!("{name}_{}", program.steps.len());
            program.source += &kernel.text(&name, &mut program.roots);
            let block = kernel.shape.threads * kernel.shape.transforms;
            let size = kernel.lines().div_ceil(kernel.shape.transforms).saturating_mul(block);
            program
                .steps
                .push(ProgramStep { name, geometry: Some(Geometry { size: [size, 1, 1], block: [block, 1, 1] }) });
        }
    }
    program
}

impl LegKernel<'_> {
    /// The number of this leg's transforms in each line of the sweep.
    fn parts(&self) -> u64 {
        self.length / self.leg.length
    }

    /// The number of transforms that the kernel computes.
    fn lines(&self) -> u64 {
        super::product(self.loops.iter().map(|it| it.count).chain([self.parts()]))
    }

    fn text(&self, name: &str, roots: &mut RootTable) -> String {
        let BlockShape { threads, transforms, tile, .. } = self.shape;
        let passes: Vec<(u64, u64)> = self.leg.passes().collect();
        let registers =
            passes.iter().map(|(radix, _)| radix * self.shape.butterflies(self.leg, *radix)).max().unwrap_or(1);
        let mut code = format!(
            "KERNEL({}) void {name}(GLOBAL value *input, GLOBAL value *output, GLOBAL value *work, GLOBAL const value *roots) {{\n",
            threads * transforms
        );
        code.extend((tile > 0).then(|| format!("    LOCAL value tile[{tile}];\n")));
        let _ = writeln!(code, "    value re[{registers}], im[{registers}];");
        code += &self.each_element(0, &self.line_start(0), &self.load());
        for (pass, (radix, span)) in passes.iter().copied().enumerate() {
            if pass > 0 {
                code += &self.exchange(pass);
                let at = format!(
                    "{} + 2 * (j % {span} * {} + q - 1)",
                    roots.offset_of(RootBlock::of_pass(span, radix)),
                    radix - 1
                );
                code += &self.each_element(pass, "", &format!("if (q) ROTATE(re[r], im[r], {at})"));
            }
            code += &self.each_butterfly(pass, "", &format!("butterfly{radix}(re + h * {radix}, im + h * {radix});"));
        }
        code += &self.each_element(passes.len() - 1, &self.line_start(1), &self.store(roots));
        code + "}\n\n"
    }

    /// Writes a loop that runs `body` for each of a thread's butterflies in a pass, with `preamble` before it.
    fn each_butterfly(&self, pass: usize, preamble: &str, body: &str) -> String {
        let (BlockShape { threads, transforms, .. }, radix) = (self.shape, self.leg.radices[pass]);
        // To coalesce accesses to global memory, neighbouring threads take whichever are closer together there: the
        // elements of one line, or the same element of neighbouring lines.
        let side = usize::from(pass > 0);
        let next_line = self.loops.last().map_or(0, |it| [it.from, it.to][side]);
        let LegAccess { line, steps } = self.accesses[side];
        let is_across_lines = if self.parts() > 1 { steps[0] > steps[1] } else { next_line < line.stride };
        let (thread, slot) = match is_across_lines {
            true => (format!("THREAD / {transforms}"), format!("THREAD % {transforms}")),
            false => (format!("THREAD % {threads}"), format!("THREAD / {threads}")),
        };
        let butterflies = self.leg.length / radix;
        let guard =
            if butterflies.is_multiple_of(threads) { String::new() } else { format!("if (j < {butterflies}) ") };
        let uses_slot = body.contains("slot") || !preamble.is_empty();
        let slot = if uses_slot { format!("        const int slot = {slot};\n") } else { String::new() };
        format!(
            "    {{\n{slot}{preamble}        UNROLLED for (int h = 0; h < {}; h++) {{\n            \
             const int j = {thread} + h * {threads};\n            {guard}{body}\n        }}\n    }}\n",
            self.shape.butterflies(self.leg, radix)
        )
    }

    /// Like `each_butterfly`, but runs `body` for each element of each butterfly.
    fn each_element(&self, pass: usize, preamble: &str, body: &str) -> String {
        let radix = self.leg.radices[pass];
        let body = body.replace('\n', "\n                ");
        let body = format!(
            "UNROLLED for (int q = 0; q < {radix}; q++) {{\n                const int r = h * {radix} + q;\n                {body}\n            }}"
        );
        self.each_butterfly(pass, preamble, &body)
    }

    /// A C expression for the index, in its line, of the element that a register holds before a pass.
    fn input_index(&self, pass: usize) -> String {
        format!("(j + q * {})", self.leg.length / self.leg.radices[pass])
    }

    /// The same after the pass. Writing the element there is the Stockham permutation.
    fn output_index(&self, pass: usize) -> String {
        let (radix, span) = self.leg.passes().nth(pass).unwrap_or((1, 1));
        format!("(j / {span} * {} + j % {span} + q * {span})", span * radix)
    }

    /// Writes the exchange before a pass: store the previous pass's results in local memory, wait, and load the inputs.
    fn exchange(&self, pass: usize) -> String {
        let BlockShape { pitch, transforms, .. } = self.shape;
        let cell = |element: &str, part: u64| match self.layout {
            LocalLayout::Interleaved => format!("tile[2 * (slot * {pitch} + {element}) + {part}]"),
            LocalLayout::Planar => format!("tile[{} + slot * {pitch} + {element}]", part * pitch * transforms),
            LocalLayout::Halved => format!("tile[slot * {pitch} + {element}]"),
        };
        let parts = [(0, "re[r]"), (1, "im[r]")];
        let rounds = parts.chunks(if self.layout == LocalLayout::Halved { 1 } else { 2 });
        let round = |(index, parts): (usize, &[(u64, &str)])| {
            let (written, read) = (self.output_index(pass - 1), self.input_index(pass));
            let writes: Vec<String> =
                parts.iter().map(|(part, r)| format!("{} = {r};", cell(&written, *part))).collect();
            let reads: Vec<String> = parts.iter().map(|(part, r)| format!("{r} = {};", cell(&read, *part))).collect();
            format!(
                "{}{}    BARRIER;\n{}",
                if pass > 1 || index > 0 { "    BARRIER;\n" } else { "" },
                self.each_element(pass - 1, "", &writes.join("\n")),
                self.each_element(pass, "", &reads.join("\n"))
            )
        };
        rounds.enumerate().map(round).collect()
    }

    /// Defines the pointer `start` to this slot's line in the source (`side` 0) or the target (1). In the last block,
    /// slots without a line of their own compute the first line and store nothing, so that they reach every barrier.
    fn line_start(&self, side: usize) -> String {
        let (mut start, mut inner) = (self.accesses[side].line.array.name().to_owned(), self.parts());
        for it in self.loops.iter().rev() {
            let _ = write!(start, " + line / {inner} % {} * {}", it.count, [it.from, it.to][side]);
            inner = inner.saturating_mul(it.count);
        }
        format!(
            "        const long wanted = BLOCK * {} + slot, line = wanted < {} ? wanted : 0, part = line % {};\n        \
             GLOBAL value *const start = {start};\n",
            self.shape.transforms,
            self.lines(),
            self.parts()
        )
    }

    /// Writes the load of one element. The upper half of a Hermitian line is the conjugate of its mirror image.
    fn load(&self) -> String {
        let LegAccess { line: LineAccess { format, stride, .. }, steps: [element, part] } = self.accesses[0];
        let length = self.length;
        let read = |index: &str| format!("const pair x = *(GLOBAL pair *)(start + {index} * {stride});");
        let body = match format {
            LineFormat::Real => format!("re[r] = start[n * {stride}], im[r] = 0;"),
            LineFormat::Complex => read("n") + "\nre[r] = x.x, im[r] = x.y;",
            LineFormat::Hermitian => {
                read(&format!("(2 * n > {length} ? {length} - n : n)"))
                    + &format!("\nre[r] = x.x, im[r] = 2 * n > {length} ? -x.y : x.y;")
            }
        };
        format!("const long n = {} * {element}L + part * {part};\n{body}", self.input_index(0))
    }

    /// Writes the store of one element, after any four-step twiddle factor.
    fn store(&self, roots: &mut RootTable) -> String {
        let LegAccess { line: LineAccess { format, stride, .. }, steps: [element, part] } = self.accesses[1];
        let mut code = format!(
            "const long k = {}, n = k * {element} + part * {part};\n",
            self.output_index(self.leg.radices.len() - 1)
        );
        if self.applies_twiddles {
            let coarse = Progression { start: 0, step: FINE_ROOTS, count: self.length.div_ceil(FINE_ROOTS) };
            for (rows, operator) in [(Progression::below(FINE_ROOTS), '%'), (coarse, '/')] {
                let table = roots.offset_of(RootBlock::of_powers(self.length, rows));
                let _ = writeln!(code, "ROTATE(re[r], im[r], {table} + 2 * (k * part {operator} {FINE_ROOTS}))");
            }
        }
        let write = format!("{{ pair y; y.x = re[r], y.y = im[r]; *(GLOBAL pair *)(start + n * {stride}) = y; }}");
        code + &match format {
            LineFormat::Real => format!("if (wanted == line) start[n * {stride}] = re[r];"),
            LineFormat::Complex => format!("if (wanted == line) {write}"),
            LineFormat::Hermitian => format!("if (wanted == line && 2 * n <= {}) {write}", self.length),
        }
    }
}
