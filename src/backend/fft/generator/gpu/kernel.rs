//! Writes one kernel: its passes, and the exchanges between them. `transfer` writes its accesses to global memory.
//!
//! In the generated code, `slot` is a line's index in the block, `j` a butterfly's index in the line, `h` its index
//! among this thread's butterflies, `q` an element's index in the butterfly, and `r` the register that holds it.

use std::fmt::Write;

use super::shape::BlockShape;
use crate::backend::fft::generator::convolution::Convolution;
use crate::backend::fft::generator::plan::{Leg, LocalLayout};
use crate::backend::fft::generator::product;
use crate::backend::fft::generator::roots::{RootBlock, RootTable};
use crate::backend::fft::generator::sweep::{BatchLoop, LineAccess, Sweep};

/// How a leg's transforms lie in the lines that it reads or writes. A line of a split sweep holds several transforms of
/// each leg, which are called its parts. Element `n` of part `p` is element `n * steps[0] + p * steps[1]` of the line.
#[derive(Clone, Copy)]
pub struct LegAccess {
    pub line: LineAccess,
    pub steps: [u64; 2],
}

/// The kernel for one leg of a sweep.
pub struct LegKernel<'a> {
    pub sweep: &'a Sweep,
    pub convolution: Option<Convolution>,
    /// Whether it transforms twice, and multiplies by the convolution's filter in between.
    pub applies_filter: bool,
    pub leg: &'a Leg,
    pub shape: BlockShape,
    pub layout: LocalLayout,
    /// The sweep's loops, with the distances in this kernel's source and target.
    pub loops: Vec<BatchLoop>,
    /// For the source and for the target.
    pub accesses: [LegAccess; 2],
}

impl LegKernel<'_> {
    /// The length that the sweep's legs multiply to.
    pub fn length(&self) -> u64 {
        self.convolution.map_or(self.sweep.length, |it| it.padded)
    }

    /// The number of this leg's transforms in each line of the sweep.
    pub fn parts(&self) -> u64 {
        self.length() / self.leg.length
    }

    /// The number of transforms that the kernel computes.
    pub fn lines(&self) -> u64 {
        product(self.loops.iter().map(|it| it.count).chain([self.parts()]))
    }

    pub fn text(&self, name: &str, roots: &mut RootTable) -> String {
        let (BlockShape { threads, transforms, tile, .. }, radices) = (self.shape, &self.leg.radices);
        let registers = radices.iter().map(|radix| radix * self.shape.butterflies(self.leg, *radix)).max().unwrap_or(1);
        let last = radices.len() - 1;
        let mut code = format!(
            "KERNEL({}) void {name}(GLOBAL value *input, GLOBAL value *output, GLOBAL value *work, GLOBAL const value *roots) {{\n",
            threads * transforms
        );
        code.extend((tile > 0).then(|| format!("    LOCAL value tile[{tile}];\n")));
        let _ = writeln!(code, "    value re[{registers}], im[{registers}];");
        code += &self.load(roots);
        code += &self.passes(false, roots);
        if let Some(convolution) = self.convolution.filter(|_| self.applies_filter) {
            code += &self.filter(convolution, roots);
            // If the last pass is shared out like the first, each thread already holds the inputs of its butterflies.
            if radices[0] != radices[last] || self.is_across_lines(0) != self.is_across_lines(last) {
                code += &self.exchange(last, 0, true);
            }
            code += &self.passes(true, roots);
        }
        code + &self.store(roots) + "}\n\n"
    }

    /// Writes the leg's Stockham passes. `is_tile_in_use` says whether threads may still be reading local memory.
    fn passes(&self, is_tile_in_use: bool, roots: &mut RootTable) -> String {
        let mut code = String::new();
        for (pass, (radix, span)) in self.leg.passes().enumerate() {
            if pass > 0 {
                code += &self.exchange(pass - 1, pass, is_tile_in_use || pass > 1);
                let table = roots.offset_of(RootBlock::of_pass(span, radix));
                let at = format!("{table} + 2 * (j % {span} * {} + q - 1)", radix - 1);
                code += &self.each_element(pass, "", &format!("if (q) ROTATE(re[r], im[r], {at})"));
            }
            code += &self.each_butterfly(pass, "", &format!("butterfly{radix}(re + h * {radix}, im + h * {radix});"));
        }
        code
    }

    /// Whether in a pass neighbouring threads take the same element of neighbouring lines, and not the elements of one
    /// line. They take whichever are closer together in global memory, so that their accesses coalesce.
    fn is_across_lines(&self, pass: usize) -> bool {
        let side = usize::from(pass > 0);
        let next_line = self.loops.last().map_or(0, |it| [it.from, it.to][side]);
        let LegAccess { line, steps } = self.accesses[side];
        if self.parts() > 1 { steps[0] > steps[1] } else { next_line < line.stride }
    }

    /// Writes a loop that runs `body` for each of a thread's butterflies in a pass, with `preamble` before it.
    fn each_butterfly(&self, pass: usize, preamble: &str, body: &str) -> String {
        let (BlockShape { threads, transforms, .. }, radix) = (self.shape, self.leg.radices[pass]);
        let (thread, slot) = match self.is_across_lines(pass) {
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
    pub fn each_element(&self, pass: usize, preamble: &str, body: &str) -> String {
        let radix = self.leg.radices[pass];
        let body = body.replace('\n', "\n                ");
        let body = format!(
            "UNROLLED for (int q = 0; q < {radix}; q++) {{\n                const int r = h * {radix} + q;\n                {body}\n            }}"
        );
        self.each_butterfly(pass, preamble, &body)
    }

    /// A C expression for the index, in its line, of the element that a register holds before a pass.
    pub fn input_index(&self, pass: usize) -> String {
        format!("(j + q * {})", self.leg.length / self.leg.radices[pass])
    }

    /// The same after the pass. Writing the element there is the Stockham permutation.
    pub fn output_index(&self, pass: usize) -> String {
        let (radix, span) = self.leg.passes().nth(pass).unwrap_or((1, 1));
        format!("(j / {span} * {} + j % {span} + q * {span})", span * radix)
    }

    /// Writes the exchange between two passes: store the results of one in local memory, wait, and load the inputs of
    /// the next.
    fn exchange(&self, previous: usize, next: usize, is_tile_in_use: bool) -> String {
        let BlockShape { pitch, transforms, .. } = self.shape;
        let cell = |element: &str, part: u64| match self.layout {
            LocalLayout::Interleaved => format!("tile[2 * (slot * {pitch} + {element}) + {part}]"),
            LocalLayout::Planar => format!("tile[{} + slot * {pitch} + {element}]", part * pitch * transforms),
            LocalLayout::Halved => format!("tile[slot * {pitch} + {element}]"),
        };
        let parts = [(0, "re[r]"), (1, "im[r]")];
        let rounds = parts.chunks(if self.layout == LocalLayout::Halved { 1 } else { 2 });
        let round = |(index, parts): (usize, &[(u64, &str)])| {
            let (written, read) = (self.output_index(previous), self.input_index(next));
            let writes: Vec<String> =
                parts.iter().map(|(part, r)| format!("{} = {r};", cell(&written, *part))).collect();
            let reads: Vec<String> = parts.iter().map(|(part, r)| format!("{r} = {};", cell(&read, *part))).collect();
            format!(
                "{}{}    BARRIER;\n{}",
                if is_tile_in_use || index > 0 { "    BARRIER;\n" } else { "" },
                self.each_element(previous, "", &writes.join("\n")),
                self.each_element(next, "", &reads.join("\n"))
            )
        };
        rounds.enumerate().map(round).collect()
    }
}
