//! Writes the passes that take one group of lines through a leg.
//!
//! They are a mixed-radix Cooley-Tukey FFT with decimation in time. The first pass stores its results in digit-reversed
//! order, so that the others can work in place, and one buffer in the L1 cache is all that they need. Where the lines
//! are adjacent in memory, the first pass loads them itself and the last pass stores them.

use super::lines::Lines;
use super::writer::{Writer, indent};
use crate::backend::fft::generator::butterfly;
use crate::backend::fft::generator::plan::Leg;
use crate::backend::fft::generator::roots::RootBlock;

/// Where the first pass loads from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// This many adjacent lines.
    Adjacent(&'a Lines, u64),
    /// A buffer of vectors.
    Vectors(&'a str),
}

/// Where the result goes.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// It stays in the passes' buffer.
    Buffer,
    /// This many adjacent lines, and whether to bypass the caches.
    Adjacent(&'a Lines, u64, bool),
    Matrix(&'a MatrixColumns),
}

/// Where a group of a split line's first leg goes: it is multiplied by twiddle factors, and transposed into one block of
/// vectors for each group of the second leg.
pub struct MatrixColumns {
    /// The address of the group's part of the first block.
    pub start: String,
    /// Vectors from one block to the next.
    pub stride: u64,
    /// The address of a vector of twiddle factors for each element.
    pub factors: String,
    /// If all groups have the same `factors`, the address of the number that this group multiplies each by.
    pub scales: Option<String>,
}

/// Writes the calls that transform `source` into `target`. `buffer` is the address of a buffer of vectors other than
/// the source.
pub fn passes(writer: &mut Writer<'_>, leg: &Leg, source: Source<'_>, buffer: &str, target: Target<'_>) -> String {
    let (passes, length): (Vec<(u64, u64)>, u64) = (leg.passes().collect(), leg.length);
    let mut code = String::new();
    for (index, (radix, span)) in passes.iter().copied().enumerate() {
        let source = if index == 0 { source } else { Source::Vectors(buffer) };
        let target = if index + 1 == passes.len() { target } else { Target::Buffer };
        // A single butterfly's results go to the matrix while they are still in registers.
        if let (Target::Matrix(matrix), 1) = (target, passes.len()) {
            let butterfly = butterfly(writer, radix, source, ["0", "0"], [1, 1], Target::Buffer, "results");
            let body = format!(
                "value results[{}];\n{butterfly}{}",
                2 * radix,
                transposition(writer, radix, matrix, "results")
            );
            return call_transposition(writer, &body, source.start(), matrix, 2 * length);
        }
        let butterflies = length / radix;
        let (head, butterfly) = if index == 0 {
            let head = format!("ROLLED for (unsigned j = 0; j < {butterflies}; j++)");
            (
                head,
                butterfly(
                    writer,
                    radix,
                    source,
                    ["j", &digit_reversal(&passes)],
                    [butterflies, 1],
                    target,
                    "(value *)to",
                ),
            )
        } else {
            let head = format!(
                "ROLLED for (long first = 0; first < {length}; first += {})\nROLLED for (long k = 0; k < {span}; k++)",
                span * radix
            );
            (head, butterfly(writer, radix, source, ["first + k"; 2], [span; 2], target, "(value *)to"))
        };
        let roots = (index > 0).then(|| writer.table(RootBlock::of_pass(span, radix)));
        let to = if let Target::Adjacent(lines, ..) = target { &lines.start } else { buffer };
        let arguments: Vec<&str> = [to, source.start()].into_iter().chain(roots.as_deref()).collect();
        code += &writer.call(&format!("{head} {{\n{}}}\n", indent(&butterfly)), &arguments, length);
    }
    if let Target::Matrix(matrix) = target {
        let body = transposition(writer, length, matrix, "(const value *)from");
        code += &call_transposition(writer, &body, buffer, matrix, length);
    }
    code
}

impl<'a> Source<'a> {
    fn start(self) -> &'a str {
        match self {
            Self::Adjacent(lines, _) => &lines.start,
            Self::Vectors(start) => start,
        }
    }
}

/// A C expression for the element at which the first pass stores the results of butterfly `j`. The last pass combines the
/// transforms of the elements with each remainder modulo its radix, so that digit of `j` is the most significant here.
fn digit_reversal(passes: &[(u64, u64)]) -> String {
    let digits = passes[1..].iter().rev().scan(1, |divisor, (radix, span)| {
        Some(format!(" + j / {} % {radix} * {span}", std::mem::replace(divisor, *divisor * radix)))
    });
    digits.fold("0".into(), |sum: String, digit| sum + &digit)
}

/// Writes one butterfly. Its inputs and its outputs start at the elements `firsts`, and are `steps` elements apart.
fn butterfly(
    writer: &Writer<'_>,
    radix: u64,
    source: Source<'_>,
    firsts: [&str; 2],
    steps: [u64; 2],
    target: Target<'_>,
    buffer: &str,
) -> String {
    let has_twiddles = steps[1] > 1;
    let mut code = match source {
        Source::Adjacent(lines, _) => {
            format!("const real *const x = from + (long)({}) * {};\n", firsts[0], lines.stride)
        }
        Source::Vectors(_) => format!("const value *const x = (const value *)from + 2L * ({});\n", firsts[0]),
    };
    code += &match target {
        Target::Adjacent(lines, ..) => format!("real *const y = to + (long)({}) * {};\n", firsts[1], lines.stride),
        _ => format!("value *const y = {buffer} + 2L * ({});\n", firsts[1]),
    };
    code.extend(has_twiddles.then(|| format!("const real *const w = roots + k * {};\n", 2 * (radix - 1))));
    code += &format!("prefetch(&next, AHEAD, {radix});\n");
    let load = |n: u64, re: &str, im: &str| {
        let at = n * steps[0];
        let load = match source {
            Source::Adjacent(lines, count) => {
                format!("value {re}, {im}; load_adjacent(&{re}, &{im}, x + {}, {count});", at * lines.stride)
            }
            Source::Vectors(_) => format!("value {re} = x[{}], {im} = x[{}];", 2 * at, 2 * at + 1),
        };
        match has_twiddles && n > 0 {
            true => format!("{load} ROTATE({re}, {im}, w[{}], w[{}]);", 2 * n - 2, 2 * n - 1),
            false => load,
        }
    };
    let store = |k: u64, re: &str, im: &str| match (target, k * steps[1]) {
        (Target::Adjacent(lines, count, streams), at) => {
            let streams = if streams { "is_aligned(to)" } else { "0" };
            format!("store_adjacent(y + {}, &{re}, &{im}, {count}, {streams});", at * lines.stride)
        }
        (_, at) => format!("y[{}] = {re}, y[{}] = {im};", 2 * at, 2 * at + 1),
    };
    code + &butterfly::statements(radix, writer.problem, &load, &store)
}

/// Writes the statements that move `length` elements from the vectors `from` to the matrix.
fn transposition(writer: &Writer<'_>, length: u64, matrix: &MatrixColumns, from: &str) -> String {
    let width = writer.lanes.width;
    let square = |index: &str, count: u64| {
        let (k, has_scales) = (format!("{index} * {}", 2 * width), u8::from(matrix.scales.is_some()));
        format!(
            "prefetch(&next, AHEAD, {count}), transpose_twiddled((value *)to + {index} * {}, {from} + {k}, {count}, \
             (const value *)roots + {k}, scales + {k}, {has_scales});\n",
            matrix.stride
        )
    };
    let (squares, rest) = (length / width, length % width);
    let kind = if from == "results" { "UNROLLED" } else { "ROLLED" };
    let mut code = String::new();
    code.extend(
        (squares > 0).then(|| format!("{kind} for (long s = 0; s < {squares}; s++)\n    {}", square("s", width))),
    );
    code.extend((rest > 0).then(|| square(&squares.to_string(), rest)));
    code
}

fn call_transposition(writer: &mut Writer<'_>, body: &str, from: &str, matrix: &MatrixColumns, vectors: u64) -> String {
    let scales = matrix.scales.as_ref().unwrap_or(&matrix.factors);
    writer.call(body, &[&matrix.start, from, &matrix.factors, scales], vectors)
}
