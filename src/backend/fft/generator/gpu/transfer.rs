//! Writes a kernel's accesses to global memory, and the multiplications that go with them.
//!
//! In the generated code, `n` is an element's index in the line that the legs transform. With a convolution that isn't
//! the sweep's own line, in which the index is `i`.

use std::fmt::Write;

use super::kernel::{LegAccess, LegKernel};
use crate::backend::fft::generator::convolution::{Algorithm, Convolution};
use crate::backend::fft::generator::program::ProgramArray;
use crate::backend::fft::generator::roots::{Block, Progression, RootBlock, RootTable};
use crate::backend::fft::generator::sweep::{BatchLoop, LineAccess, LineFormat};

/// A full table of the four-step twiddle factors would be as large as a line. So each is computed as the product of an
/// entry from a fine table, which has this many consecutive powers, and one from a coarse table.
const FINE_ROOTS: u64 = 256;

/// The C expressions for the real and the imaginary part of the element that a thread is working on.
const REGISTERS: [&str; 2] = ["re[r]", "im[r]"];

fn indent(code: &str) -> String {
    code.lines().map(|line| format!("    {line}\n")).collect()
}

/// For element `n` of a convolution's input or output, writes the definition of `i`, and any multiplication.
fn index_and_factor(convolution: Convolution, roots: &mut RootTable) -> [String; 2] {
    match convolution.algorithm {
        Algorithm::Rader => {
            let table = roots.offset_of(Block::Permutation(convolution.length));
            [format!("const long i = (long)roots[{table} + n];"), String::new()]
        }
        Algorithm::Bluestein => {
            let table = roots.offset_of(Block::Chirp(convolution.length));
            ["const long i = n;".into(), format!("ROTATE(re[r], im[r], {table} + 2 * n)\n")]
        }
    }
}

impl LegKernel<'_> {
    /// Writes the loads before the first pass.
    pub fn load(&self, roots: &mut RootTable) -> String {
        let LegAccess { line, steps: [element, part] } = self.accesses[0];
        let body = match self.convolution.filter(|_| line.array != ProgramArray::Work) {
            None => self.read(line, "start", "n", REGISTERS),
            Some(convolution) => {
                let [index, factor] = index_and_factor(convolution, roots);
                let read = indent(&format!("{index}\n{}\n{factor}", self.read(line, "start", "i", REGISTERS)));
                format!("re[r] = im[r] = 0;\nif (n < {}) {{\n{read}}}", convolution.count())
            }
        };
        let body = format!("const long n = {} * {element}L + part * {part};\n{body}", self.input_index(0));
        self.each_element(0, &(self.choose_line() + &self.pointer("start", line, &self.loops, 0)), &body)
    }

    /// Writes the multiplication between a convolution's two transforms, where Rader's algorithm also handles element 0.
    pub fn filter(&self, convolution: Convolution, roots: &mut RootTable) -> String {
        let (last, sweep) = (self.leg.radices.len() - 1, self.sweep);
        let mut preamble = self.choose_line();
        let mut body = format!("ROTATE(re[r], im[r], {} + 2 * n)", roots.offset_of(Block::Filter(convolution)));
        if convolution.algorithm == Algorithm::Rader {
            preamble += &self.pointer("source", sweep.source, &sweep.loops, 0);
            preamble += &self.pointer("target", sweep.target, &sweep.loops, 1);
            let first = indent(&format!(
                "value first_re, first_im;\n{}\nre[r] += first_re, im[r] += first_im;\n{}",
                self.read(sweep.source, "source", "n", ["first_re", "first_im"]),
                self.write(sweep.target, "target", "n", ["first_re + sum_re", "first_im + sum_im"])
            ));
            body = format!("const value sum_re = re[r], sum_im = im[r];\n{body}\nif (n == 0) {{\n{first}}}");
        }
        let body = format!("const long n = {} * {}L + part;\n{body}", self.output_index(last), self.parts());
        self.each_element(last, &preamble, &body)
    }

    /// Writes the stores after the last pass. What goes to the work array is multiplied by the four-step twiddle factors.
    pub fn store(&self, roots: &mut RootTable) -> String {
        let (LegAccess { line, steps: [element, part] }, last) = (self.accesses[1], self.leg.radices.len() - 1);
        let mut body = format!("const long k = {}, n = k * {element} + part * {part};\n", self.output_index(last));
        if line.array == ProgramArray::Work {
            let coarse = Progression { start: 0, step: FINE_ROOTS, count: self.length().div_ceil(FINE_ROOTS) };
            for (rows, operator) in [(Progression::below(FINE_ROOTS), '%'), (coarse, '/')] {
                let table = roots.offset_of(RootBlock::of_powers(self.length(), rows));
                let _ = writeln!(body, "ROTATE(re[r], im[r], {table} + 2 * (k * part {operator} {FINE_ROOTS}))");
            }
        }
        body += &match self.convolution.filter(|_| line.array != ProgramArray::Work) {
            None => self.write(line, "start", "n", REGISTERS),
            Some(convolution) => {
                let [index, factor] = index_and_factor(convolution, roots);
                let write = indent(&format!("{index}\n{factor}{}", self.write(line, "start", "i", REGISTERS)));
                format!("if (n < {}) {{\n{write}}}", convolution.count())
            }
        };
        self.each_element(last, &(self.choose_line() + &self.pointer("start", line, &self.loops, 1)), &body)
    }

    /// Defines this slot's `line` and `part`. In the last block, slots without a line of their own compute the first
    /// line and store nothing, so that they reach every barrier.
    fn choose_line(&self) -> String {
        format!(
            "        const long wanted = BLOCK * {} + slot, line = wanted < {} ? wanted : 0, part = line % {};\n",
            self.shape.transforms,
            self.lines(),
            self.parts()
        )
    }

    /// Defines a pointer to this slot's line in the source (`side` 0) or the target (1) of `loops`.
    fn pointer(&self, name: &str, line: LineAccess, loops: &[BatchLoop], side: usize) -> String {
        let (mut start, mut inner) = (line.array.name().to_owned(), self.parts());
        for it in loops.iter().rev() {
            let _ = write!(start, " + line / {inner} % {} * {}", it.count, [it.from, it.to][side]);
            inner = inner.saturating_mul(it.count);
        }
        format!("        GLOBAL value *const {name} = {start};\n")
    }

    /// Writes the load of element `n` of the line at `start`. The upper half of a Hermitian line is the conjugate of its
    /// mirror image.
    fn read(&self, LineAccess { format, stride, .. }: LineAccess, start: &str, n: &str, [re, im]: [&str; 2]) -> String {
        let length = self.sweep.length;
        let read = |index: &str| format!("const pair x = *(GLOBAL pair *)({start} + {index} * {stride});");
        match format {
            LineFormat::Real => format!("{re} = {start}[{n} * {stride}], {im} = 0;"),
            LineFormat::Complex => format!("{}\n{re} = x.x, {im} = x.y;", read(n)),
            LineFormat::Hermitian => {
                let read = read(&format!("(2 * {n} > {length} ? {length} - {n} : {n})"));
                format!("{read}\n{re} = x.x, {im} = 2 * {n} > {length} ? -x.y : x.y;")
            }
        }
    }

    /// Writes the store of element `n` of the line at `start`.
    fn write(
        &self,
        LineAccess { format, stride, .. }: LineAccess,
        start: &str,
        n: &str,
        [re, im]: [&str; 2],
    ) -> String {
        let write = format!("{{ pair y; y.x = {re}, y.y = {im}; *(GLOBAL pair *)({start} + {n} * {stride}) = y; }}");
        match format {
            LineFormat::Real => format!("if (wanted == line) {start}[{n} * {stride}] = {re};"),
            LineFormat::Complex => format!("if (wanted == line) {write}"),
            LineFormat::Hermitian => format!("if (wanted == line && 2 * {n} <= {}) {write}", self.sweep.length),
        }
    }
}
