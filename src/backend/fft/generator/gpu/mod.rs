//! Writes a kernel for each leg, in CUDA or OpenCL. Threads hold their butterflies in registers, and
//! exchange them through local memory between passes.

mod shape;

use std::fmt::Write;

use self::shape::Shape;
pub use self::shape::{check, thread_counts};
use super::plan::{Design, Leg, LocalLayout, Threads};
use super::problem::{Precision, Problem};
use super::program::{Place, Program, Step, butterflies};
use super::roots::{Block, Roots, Run};
use super::sweep::{End, Form, Loop, Sweep};
use crate::backend::device::protocol::Geometry;

const CUDA: &str = "#define INLINE static __device__ __forceinline__
#define KERNEL(size) extern \"C\" __global__ __launch_bounds__(size)
#define GLOBAL
#define LOCAL __shared__
#define THREAD ((int)threadIdx.x)
#define BLOCK ((long)blockIdx.x)
#define BARRIER __syncthreads()
";

const OPENCL: &str = "#define INLINE static inline __attribute__((always_inline))
#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1)))
#define GLOBAL __global
#define LOCAL __local
#define THREAD ((int)get_local_id(0))
#define BLOCK ((long)get_group_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
";

const SHARED: &str = "#define UNROLLED _Pragma(\"unroll\")
#define ROTATE(re, im, at) { const pair w = *(GLOBAL const pair *)(roots + (at)); const value turned = re * w.x - im * w.y; im = im * w.x + re * w.y, re = turned; }

";

/// A twiddle factor between two legs is the product of one from a table of this many, and one from a coarse table.
const FINE_ROOTS: u64 = 256;

/// An end of a leg. Its element `n` of part `part` is element `n * steps[0] + part * steps[1]` of the sweep's line.
#[derive(Clone, Copy)]
struct Access {
    end: End,
    steps: [u64; 2],
}

struct Kernel<'a> {
    leg: &'a Leg,
    shape: Shape,
    layout: LocalLayout,
    /// The sweep's whole line, which has `length / leg.length` parts.
    length: u64,
    loops: Vec<Loop>,
    ends: [Access; 2],
    twists: bool,
}

pub fn generate(problem: &Problem, design: &Design, mapping: Threads, name: &str) -> Program {
    let real = problem.precision.c_type();
    let is_double = problem.precision == Precision::Double && !mapping.is_cuda;
    let extension = if is_double { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" } else { "" };
    let info = if mapping.is_cuda { CUDA } else { OPENCL };
    let source = format!(
        "{extension}typedef {real} value;\ntypedef {real}2 pair;\n{info}{SHARED}{}",
        butterflies(problem, design)
    );
    let mut program = Program { source, steps: Vec::new(), roots: Roots::new(problem.direction), work: 1 };
    for sweep in Sweep::all(problem) {
        let kernel = |leg, loops, ends, twists| {
            let shape = Shape::new(design, mapping, leg);
            Kernel { leg, shape, layout: mapping.layout, length: sweep.length, loops, ends, twists }
        };
        let access = |end, steps| Access { end, steps };
        let kernels = match &design.legs[sweep.axis][..] {
            [first, second] => {
                let work = End { place: Place::Work, form: Form::Complex, stride: 2 };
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
                let ends = [sweep.source, sweep.target].map(|end| access(end, [1, 0]));
                vec![kernel(&legs[0], sweep.loops.clone(), ends, false)]
            }
        };
        for kernel in kernels {
            let name = format!("{name}_{}", program.steps.len());
            program.source += &kernel.text(&name, &mut program.roots);
            let block = kernel.shape.threads * kernel.shape.transforms;
            let size = kernel.lines().div_ceil(kernel.shape.transforms).saturating_mul(block);
            program.steps.push(Step { name, geometry: Some(Geometry { size: [size, 1, 1], block: [block, 1, 1] }) });
        }
    }
    program
}

impl Kernel<'_> {
    fn parts(&self) -> u64 {
        self.length / self.leg.length
    }

    fn lines(&self) -> u64 {
        super::product(self.loops.iter().map(|it| it.count).chain([self.parts()]))
    }

    fn text(&self, name: &str, roots: &mut Roots) -> String {
        let Shape { threads, transforms, tile, .. } = self.shape;
        let passes: Vec<(u64, u64)> = self.leg.passes().collect();
        let held = passes.iter().map(|(radix, _)| radix * self.shape.share(self.leg, *radix)).max().unwrap_or(1);
        let mut code = format!(
            "KERNEL({}) void {name}(GLOBAL value *input, GLOBAL value *output, GLOBAL value *work, GLOBAL const value *roots) {{\n",
            threads * transforms
        );
        code.extend((tile > 0).then(|| format!("    LOCAL value tile[{tile}];\n")));
        let _ = writeln!(code, "    value re[{held}], im[{held}];");
        code += &self.each_element(0, &self.locate(0), &self.load());
        for (pass, (radix, done)) in passes.iter().copied().enumerate() {
            if pass > 0 {
                code += &self.exchange(pass);
                let at =
                    format!("{} + 2 * (j % {done} * {} + q - 1)", roots.place(Block::of_pass(done, radix)), radix - 1);
                code += &self.each_element(pass, "", &format!("if (q) ROTATE(re[r], im[r], {at})"));
            }
            code += &self.each_butterfly(pass, "", &format!("butterfly{radix}(re + h * {radix}, im + h * {radix});"));
        }
        code += &self.each_element(passes.len() - 1, &self.locate(1), &self.store(roots));
        code + "}\n\n"
    }

    /// Runs `body` for each butterfly `j` of this thread, on the block's line `slot`.
    fn each_butterfly(&self, pass: usize, preamble: &str, body: &str) -> String {
        let (Shape { threads, transforms, .. }, radix) = (self.shape, self.leg.radices[pass]);
        // Neighbouring threads take whatever lies closer in global memory: elements, or lines.
        let side = usize::from(pass > 0);
        let next_line = self.loops.last().map_or(0, |it| [it.from, it.to][side]);
        let Access { end, steps } = self.ends[side];
        let runs_across = if self.parts() > 1 { steps[0] > steps[1] } else { next_line < end.stride };
        let (thread, slot) = match runs_across {
            true => (format!("THREAD / {transforms}"), format!("THREAD % {transforms}")),
            false => (format!("THREAD % {threads}"), format!("THREAD / {threads}")),
        };
        let butterflies = self.leg.length / radix;
        let guard =
            if butterflies.is_multiple_of(threads) { String::new() } else { format!("if (j < {butterflies}) ") };
        let slot = if body.contains("slot") || !preamble.is_empty() {
            format!("        const int slot = {slot};\n")
        } else {
            String::new()
        };
        format!(
            "    {{\n{slot}{preamble}        UNROLLED for (int h = 0; h < {}; h++) {{\n            \
             const int j = {thread} + h * {threads};\n            {guard}{body}\n        }}\n    }}\n",
            self.shape.share(self.leg, radix)
        )
    }

    /// Runs `body` for each register `r`, which is element `q` of its butterfly.
    fn each_element(&self, pass: usize, preamble: &str, body: &str) -> String {
        let radix = self.leg.radices[pass];
        let body = body.replace('\n', "\n                ");
        let body = format!(
            "UNROLLED for (int q = 0; q < {radix}; q++) {{\n                const int r = h * {radix} + q;\n                {body}\n            }}"
        );
        self.each_butterfly(pass, preamble, &body)
    }

    /// The element of its line that a register holds before a pass.
    fn taken(&self, pass: usize) -> String {
        format!("(j + q * {})", self.leg.length / self.leg.radices[pass])
    }

    /// And after it.
    fn given(&self, pass: usize) -> String {
        let (radix, done) = self.leg.passes().nth(pass).unwrap_or((1, 1));
        format!("(j / {done} * {} + j % {done} + q * {done})", done * radix)
    }

    fn exchange(&self, pass: usize) -> String {
        let Shape { pitch, transforms, .. } = self.shape;
        let cell = |element: &str, part: u64| match self.layout {
            LocalLayout::Interleaved => format!("tile[2 * (slot * {pitch} + {element}) + {part}]"),
            LocalLayout::Planar => format!("tile[{} + slot * {pitch} + {element}]", part * pitch * transforms),
            LocalLayout::Halved => format!("tile[slot * {pitch} + {element}]"),
        };
        let parts = [(0, "re[r]"), (1, "im[r]")];
        let turns = parts.chunks(if self.layout == LocalLayout::Halved { 1 } else { 2 });
        let turn = |(index, parts): (usize, &[(u64, &str)])| {
            let (given, taken) = (self.given(pass - 1), self.taken(pass));
            let writes: Vec<String> = parts.iter().map(|(part, r)| format!("{} = {r};", cell(&given, *part))).collect();
            let reads: Vec<String> = parts.iter().map(|(part, r)| format!("{r} = {};", cell(&taken, *part))).collect();
            format!(
                "{}{}    BARRIER;\n{}",
                if pass > 1 || index > 0 { "    BARRIER;\n" } else { "" },
                self.each_element(pass - 1, "", &writes.join("\n")),
                self.each_element(pass, "", &reads.join("\n"))
            )
        };
        turns.enumerate().map(turn).collect()
    }

    /// Defines `start`, where the line lies in one of the ends. Slots past the last line read the first.
    fn locate(&self, side: usize) -> String {
        let (mut start, mut inner) = (self.ends[side].end.place.name().to_owned(), self.parts());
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

    fn load(&self) -> String {
        let Access { end: End { form, stride, .. }, steps: [element, part] } = self.ends[0];
        let length = self.length;
        let read = |index: &str| format!("const pair x = *(GLOBAL pair *)(start + {index} * {stride});");
        let body = match form {
            Form::Real => format!("re[r] = start[n * {stride}], im[r] = 0;"),
            Form::Complex => read("n") + "\nre[r] = x.x, im[r] = x.y;",
            Form::Half => {
                read(&format!("(2 * n > {length} ? {length} - n : n)"))
                    + &format!("\nre[r] = x.x, im[r] = 2 * n > {length} ? -x.y : x.y;")
            }
        };
        format!("const long n = {} * {element}L + part * {part};\n{body}", self.taken(0))
    }

    fn store(&self, roots: &mut Roots) -> String {
        let Access { end: End { form, stride, .. }, steps: [element, part] } = self.ends[1];
        let mut code =
            format!("const long k = {}, n = k * {element} + part * {part};\n", self.given(self.leg.radices.len() - 1));
        if self.twists {
            let coarse = Run { start: 0, step: FINE_ROOTS, count: self.length.div_ceil(FINE_ROOTS) };
            for (rows, operator) in [(Run::below(FINE_ROOTS), '%'), (coarse, '/')] {
                let table = roots.place(Block::of_powers(self.length, rows));
                let _ = writeln!(code, "ROTATE(re[r], im[r], {table} + 2 * (k * part {operator} {FINE_ROOTS}))");
            }
        }
        let write = format!("{{ pair y; y.x = re[r], y.y = im[r]; *(GLOBAL pair *)(start + n * {stride}) = y; }}");
        code + &match form {
            Form::Real => format!("if (wanted == line) start[n * {stride}] = re[r];"),
            Form::Complex => format!("if (wanted == line) {write}"),
            Form::Half => format!("if (wanted == line && 2 * n <= {}) {write}", self.length),
        }
    }
}
