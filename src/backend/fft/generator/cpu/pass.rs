//! Writes one pass of a leg: a loop of butterflies, each with its own loads, twiddle factors and stores.

use super::lines::Lines;
use super::writer::{Writer, indent};
use crate::backend::fft::generator::butterfly;
use crate::backend::fft::generator::plan::Leg;
use crate::backend::fft::generator::problem::FftProblem;
use crate::backend::fft::generator::roots::RootBlock;

/// Where a pass loads from or stores to.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// `count` lines whose elements lie next to each other's. Stores bypass the caches if it `streams`.
    Adjacent { lines: &'a Lines, count: u64, streams: bool },
    /// The address of a buffer of vectors.
    Vectors(&'a str),
}

pub struct Pass<'a> {
    pub leg: &'a Leg,
    pub radix: u64,
    /// The length of the transforms that it combines, which is 1 in the first pass.
    pub span: u64,
    pub source: Place<'a>,
    pub target: Place<'a>,
}

impl<'a> Place<'a> {
    pub fn start(self) -> &'a str {
        match self {
            Self::Adjacent { lines, .. } => &lines.start,
            Self::Vectors(start) => start,
        }
    }

    /// Declares `name` as a pointer to an element, given the C expressions for the place's address and the index.
    fn pointer(self, qualifier: &str, name: &str, address: &str, element: &str) -> String {
        let (kind, stride) =
            if let Self::Adjacent { lines, .. } = self { ("real", lines.stride) } else { ("value", 2) };
        format!("{qualifier}{kind} *const {name} = ({qualifier}{kind} *){address} + {stride}L * ({element});\n")
    }

    /// Declares the variables `re` and `im` as the element that is `offset` elements after `x`.
    fn load(self, offset: u64, re: &str, im: &str) -> String {
        match self {
            Self::Adjacent { lines, count, .. } => {
                format!("value {re}, {im}; load_adjacent(&{re}, &{im}, x + {}, {count});", offset * lines.stride)
            }
            Self::Vectors(_) => format!("value {re} = x[{}], {im} = x[{}];", 2 * offset, 2 * offset + 1),
        }
    }

    /// Stores them as the element that is `offset` elements after `y`.
    fn store(self, offset: u64, re: &str, im: &str) -> String {
        match self {
            Self::Adjacent { lines, count, streams } => {
                let streams = if streams { "is_aligned(to)" } else { "0" };
                format!("store_adjacent(y + {}, &{re}, &{im}, {count}, {streams});", offset * lines.stride)
            }
            Self::Vectors(_) => format!("y[{}] = {re}, y[{}] = {im};", 2 * offset, 2 * offset + 1),
        }
    }
}

impl Pass<'_> {
    pub fn call(&self, writer: &mut Writer<'_>) -> String {
        let roots = (self.span > 1).then(|| writer.table(RootBlock::of_pass(self.span, self.radix)));
        let arguments: Vec<&str> =
            [self.target.start(), self.source.start()].into_iter().chain(roots.as_deref()).collect();
        writer.call(&self.loops(writer.problem, "to"), &arguments, self.leg.length)
    }

    /// The loops over the butterflies, which load from `from` and store to the address `target`.
    pub fn loops(&self, problem: &FftProblem, target: &str) -> String {
        let Self { radix, span, leg: &Leg { length, .. }, .. } = *self;
        let is_first = span == 1;
        let (head, input, output) = if is_first {
            (format!("ROLLED for (unsigned j = 0; j < {}; j++)", length / radix), "j", self.digit_reversal())
        } else {
            let blocks = format!("ROLLED for (long first = 0; first < {length}; first += {})", span * radix);
            (format!("{blocks}\nROLLED for (long k = 0; k < {span}; k++)"), "first + k", "first + k".into())
        };
        let mut body =
            self.source.pointer("const ", "x", "from", input) + &self.target.pointer("", "y", target, &output);
        body.extend((!is_first).then(|| format!("const real *const w = roots + k * {};\n", 2 * (radix - 1))));
        body += &format!("prefetch(&next, AHEAD, {radix});\n");
        let load = |n: u64, re: &str, im: &str| match n {
            _ if is_first => self.source.load(n * (length / radix), re, im),
            0 => self.source.load(0, re, im),
            _ => format!(
                "{} ROTATE({re}, {im}, w[{}], w[{}]);",
                self.source.load(n * span, re, im),
                2 * n - 2,
                2 * n - 1
            ),
        };
        body += &butterfly::statements(radix, problem, &load, &|k, re, im| self.target.store(k * span, re, im));
        format!("{head} {{\n{}}}\n", indent(&body))
    }

    /// A C expression for the element at which the first pass stores the results of butterfly `j`. The last pass combines
    /// the transforms of the elements with each remainder modulo its radix, so that digit of `j` becomes the highest.
    fn digit_reversal(&self) -> String {
        let (mut sum, mut divisor) = (String::from("0"), 1);
        for (radix, span) in Vec::from_iter(self.leg.passes().skip(1)).into_iter().rev() {
            sum += &format!(" + j / {divisor} % {radix} * {span}");
            divisor *= radix;
        }
        sum
    }
}

/// Writes the passes that take one group of lines through a leg. `buffer` is a buffer of vectors other than the source,
/// and may be the target.
///
/// They are a mixed-radix Cooley-Tukey FFT with decimation in time. The first pass stores its results in digit-reversed
/// order, so that the others can work in place, and one buffer in the L1 cache is all that they need.
pub fn passes(writer: &mut Writer<'_>, leg: &Leg, source: Place<'_>, buffer: &str, target: Place<'_>) -> String {
    let pass = |(radix, span)| Pass {
        leg,
        radix,
        span,
        source: if span == 1 { source } else { Place::Vectors(buffer) },
        target: if span * radix == leg.length { target } else { Place::Vectors(buffer) },
    };
    leg.passes().map(|sizes| pass(sizes).call(writer)).collect()
}
