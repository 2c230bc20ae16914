//! Writes C for a CPU, using the vector extensions of GCC and Clang.
//!
//! SIMD works across lines: each lane of a vector transforms a different line, so the butterflies need no shuffles.
//! Short lines are grouped with their neighbours in the batch. A split line is viewed as a matrix, whose columns fill
//! the lanes in the first leg and whose rows do in the second.
//!
//! From the outside in:
//!
//! | Module | Writes |
//! |---|---|
//! | `blocking` | The order of the sweeps, in blocks that fit the cache |
//! | `sweep` | The loops over a sweep's lines, and the folding of even real lines (`fold.h`) |
//! | `full_length` | Convolutions, and odd real lines (`full_length.h`) |
//! | `split` | The four-step algorithm |
//! | `transfer` | The moves of a group of lines between memory and vectors (`vectors.h`) |
//! | `pass` | A leg's passes |
//!
//! All of them use a [`Writer`], which also divides loops among threads and spreads prefetches over them.

mod blocking;
mod full_length;
mod lines;
mod pass;
mod split;
mod sweep;
mod transfer;
mod writer;

use std::fmt::Write;

pub use self::sweep::lane_loop;
use self::writer::{Step, Writer, indent};
use super::plan::{Design, Traffic, Vectors};
use super::problem::FftProblem;
use super::program::{GeneratedProgram, ProgramStep};
use crate::backend::device::protocol::Geometry;

pub fn generate(problem: &FftProblem, design: &Design, vectors: Vectors, name: &str) -> GeneratedProgram {
    let mut writer = Writer::new(problem, vectors);
    let parts = merged(blocking::sweeps(&mut writer, design));
    let mut source = prelude(&writer, design) + &writer.definitions();
    let fence = if vectors.traffic == Traffic::Stream { "    finish_streaming();\n" } else { "" };
    let mut steps = Vec::new();
    for (index, Step { code, is_divided }) in parts.iter().enumerate() {
        let name = if parts.len() == 1 { name.into() } else { format!("{name}_{index}") };
        let (block, thread) = if *is_divided { ("runner_block block, ", "block.x0") } else { ("", "0") };
        let _ = write!(
            source,
            "\nstatic void {name}({block}UNUSED real *input, UNUSED real *output, real *work, UNUSED const real *roots) {{\n    \
             UNUSED real *const own = {};\n    UNUSED cursor ahead = {{{{0, 0}}, {{0, 0}}}};\n{}{fence}}}\n",
            writer.own_part(thread),
            indent(code)
        );
        let geometry = is_divided.then_some(Geometry { size: [vectors.threads, 1, 1], block: [1; 3] });
        steps.push(ProgramStep { name, geometry });
    }
    GeneratedProgram { source, steps, work: writer.work(), roots: writer.roots }
}

/// Joins consecutive steps that one thread runs, since nothing has to wait between them.
fn merged(steps: Vec<Step>) -> Vec<Step> {
    let join = |steps: &[Step]| match steps {
        [single] => single.clone(),
        _ => Step {
            code: steps.iter().map(|step| format!("{{\n{}}}\n", indent(&step.code))).collect(),
            is_divided: false,
        },
    };
    steps.chunk_by(|a, b| !a.is_divided && !b.is_divided).map(join).collect()
}

/// The types, constants and functions that the generated code builds on.
fn prelude(writer: &Writer<'_>, design: &Design) -> String {
    let problem = writer.problem;
    let mut text = format!(
        "#include <stdint.h>\n\ntypedef {} real;\ntypedef int{}_t whole;\n#define SIGN ({})\n#define VECTOR_BYTES {}\n{}\n{}\n",
        problem.precision.c_type(),
        8 * problem.precision.bytes(),
        problem.direction.sign(),
        writer.bytes(writer.lanes.width),
        writer.lanes.definitions(),
        include_str!("vectors.h")
    );
    text.extend(problem.real.then_some(include_str!("fold.h")));
    if problem.real || design.convolutions.iter().any(Option::is_some) {
        // Each of these functions exists for a group of lines in vectors, and for one line.
        for (number, suffix) in [("value", "lanes"), ("real", "line")] {
            let header = include_str!("full_length.h");
            let _ = write!(
                text,
                "
#define NUMBER {number}
#define NAME(name) name##_{suffix}
{header}#undef NUMBER
#undef NAME
"
            );
        }
    }
    text
}
