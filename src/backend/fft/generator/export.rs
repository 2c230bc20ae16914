//! Writes a generated program as a header and a source file, for users to build into their own programs.

use std::fmt::Write;

use super::layout::Layout;
use super::plan::{Design, Mapping};
use super::problem::{Direction, FftProblem};
use super::program::{GeneratedProgram, ProgramStep};
use crate::backend::device::protocol::Api;

/// Returns the file name and the text of the header and of the source. `setting` says how the plan was chosen.
pub fn export_files(
    problem: &FftProblem,
    design: &Design,
    api: Api,
    name: &str,
    setting: &str,
) -> Vec<(String, String)> {
    let on_cpu = matches!(design.mapping, Mapping::Vectors(_));
    let entry = if on_cpu { format!("{name}_run") } else { name.into() };
    let program = GeneratedProgram::generate(problem, design, &entry);
    let (real, upper, [input, output]) = (problem.precision.c_type(), name.to_uppercase(), problem.array_lengths());
    let roots = roots_definition(problem, &program, name);
    let mut header = format!(
        "/* {}\n * Tuned by runner: {} */\n#ifndef {upper}_H\n#define {upper}_H\n\n\
         /* The sizes of the arrays, in {real}s. */\n#define {upper}_INPUT {input}L\n#define {upper}_OUTPUT {output}L\n\
         #define {upper}_WORK {}L\n\n",
        description(problem),
        setting.replace("*/", "* /"),
        // On a CPU, the wrapper aligns the work array itself, which takes up to 64 more bytes.
        program.work + if on_cpu { 16 } else { 0 },
    );
    let (extension, source) = match design.mapping {
        Mapping::Vectors(_) => {
            let (arrays, passed) = match (problem.inplace, problem.keeps_input()) {
                (true, _) => (format!("{real} *data"), "data, data"),
                (false, true) => (format!("const {real} *input, {real} *output"), "(real *)input, output"),
                (false, false) => (format!("{real} *input, {real} *output"), "input, output"),
            };
            let signature = format!("int {name}({arrays}, {real} *work)");
            let _ = write!(
                header,
                "/* No array need be aligned. With NULL for `work` it allocates its own, and returns -1 if it can't; otherwise 0.\n \
                 * Threads may call it at once, on arrays of their own. Compile with GCC or Clang and -O3 -march=native. */\n\
                 #ifdef __cplusplus\nextern \"C\"\n#endif\n{signature};\n"
            );
            let wrapper = format!(
                "{signature} {{\n    real *own = work ? NULL : malloc({upper}_WORK * sizeof(real));\n    \
                 if (!work && !own) return -1;\n    \
                 {entry}({passed}, (real *)(((uintptr_t)(work ? work : own) + 63) / 64 * 64), {name}_roots);\n    \
                 free(own);\n    return 0;\n}}\n"
            );
            ("c", format!("#include \"{name}.h\"\n\n#include <stdlib.h>\n{}\n{roots}\n{wrapper}", program.source))
        }
        Mapping::Threads(_) => {
            let launch = |step: &ProgramStep| {
                let (blocks, size) = step.geometry.map_or((1, 1), |geometry| (geometry.grid()[0], geometry.threads()));
                format!("    {{\"{}\", {blocks}, {size}}},\n", step.name)
            };
            let _ = write!(
                header,
                "/* Launch these in order, each with the device arrays (input, output, work, roots).{} */\n\
                 static const struct {{ const char *kernel; unsigned long blocks, threads; }} {name}_launches[{}] = {{\n{}}};\n\n\
                 /* Copy these to the device once. */\n{roots}",
                if problem.inplace { " The first two are the same." } else { "" },
                program.steps.len(),
                program.steps.iter().map(launch).collect::<String>(),
            );
            match api {
                Api::Cuda => ("cu", program.source),
                Api::Hip => ("hip", format!("#include <hip/hip_runtime.h>\n\n{}", program.source)),
                _ => ("cl", program.source),
            }
        }
    };
    vec![(format!("{name}.h"), header + "\n#endif\n"), (format!("{name}.{extension}"), source)]
}

/// Defines the twiddle factors as a C array.
fn roots_definition(problem: &FftProblem, program: &GeneratedProgram, name: &str) -> String {
    let numbers: Vec<String> = program.roots.values().into_iter().map(|it| problem.precision.literal(it)).collect();
    let rows: String = numbers.chunks(8).map(|row| format!("    {},\n", row.join(", "))).collect();
    let real = problem.precision.c_type();
    format!("static const {real} {name}_roots[{}] __attribute__((aligned(64))) = {{\n{rows}}};\n", numbers.len())
}

/// Describes the problem and its layouts, for the comment at the top of the header.
fn description(problem: &FftProblem) -> String {
    let array = |layout: &Layout| {
        let terms = layout.dimensions.iter().zip(["transform", "i", "j", "k"]);
        let (offsets, bounds): (Vec<_>, Vec<_>) =
            terms.map(|(it, index)| (format!("{} * {index}", it.stride), format!("{index} < {}", it.count))).unzip();
        let kind = if layout.is_complex { "complex (real part, imaginary part)" } else { "real" };
        format!("{kind} elements at {}, for {}", offsets.join(" + "), bounds.join(", "))
    };
    format!(
        "{} {} Fourier transforms of length {}, unscaled{}.\n * Input: {}.\n * Output: {}.",
        problem.batch,
        if problem.direction == Direction::Forward { "forward" } else { "backward" },
        problem.length.iter().map(u64::to_string).collect::<Vec<_>>().join(" x "),
        match (problem.inplace, problem.keeps_input()) {
            (true, _) => ", in place",
            (false, false) => ". The input may be overwritten",
            (false, true) => "",
        },
        array(&problem.input),
        array(&problem.output)
    )
}
