//! Writes a generated program as an [`Export`], from the templates in this folder.

use minijinja::{Value, context};

use super::layout::Layout;
use super::plan::Design;
use super::problem::{Direction, FftProblem};
use super::program::{GeneratedProgram, ProgramStep};
use crate::backend::device::protocol::Api;
use crate::backend::export::{Export, Template};
use crate::model::Result;

const TEMPLATES: [Template; 6] = [
    ("sizes.h", include_str!("sizes.h.jinja")),
    ("roots.c", include_str!("roots.c.jinja")),
    ("cpu.h", include_str!("cpu.h.jinja")),
    ("cpu.c", include_str!("cpu.c.jinja")),
    ("gpu.h", include_str!("gpu.h.jinja")),
    ("gpu.c", include_str!("gpu.c.jinja")),
];

/// Returns the name and the text of each file, starting with the header. `setting` says how the plan was chosen.
pub fn export_files(
    problem: &FftProblem,
    design: &Design,
    api: Api,
    name: &str,
    setting: &str,
) -> Result<Vec<(String, String)>> {
    let entry = if api == Api::Cpu { format!("{name}_run") } else { name.into() };
    let program = GeneratedProgram::generate(problem, design, &entry);
    let [input, output] = problem.array_lengths();
    let variables = context! {
        real => problem.precision.c_type(),
        inplace => problem.inplace,
        input,
        output,
        // On a CPU, the wrapper aligns the work array itself, which takes up to 64 more bytes.
        work => program.work + if api == Api::Cpu { 16 } else { 0 },
        ..context! { ..parameters(problem, api), ..program_variables(problem, &program) }
    };
    let kernels = program.steps.iter().map(|step| step.name.as_str()).collect();
    Export { name, api, is_cpp: false, source: &program.source, kernels, description: description(problem), setting }
        .files(&TEMPLATES, variables)
}

/// The arrays as parameters of the exported function, and the names of those that it reads `from` and writes `to`.
fn parameters(problem: &FftProblem, api: Api) -> Value {
    let array = if api == Api::Opencl { "struct _cl_mem" } else { problem.precision.c_type() };
    let (arrays, from, to) = match (problem.inplace, problem.keeps_input() && api != Api::Opencl) {
        (true, _) => (format!("{array} *data"), "data", "data"),
        (false, true) => (format!("const {array} *input, {array} *output"), "input", "output"),
        (false, false) => (format!("{array} *input, {array} *output"), "input", "output"),
    };
    context! { arrays, from, to }
}

/// The program's steps, and its twiddle factors as the rows of a C array.
fn program_variables(problem: &FftProblem, program: &GeneratedProgram) -> Value {
    let step = |ProgramStep { name, geometry }: &ProgramStep| {
        let (blocks, threads) = geometry.map_or((0, 0), |it| (it.grid()[0], it.threads()));
        context! { name => name.as_str(), blocks, threads }
    };
    let row = |row: &[f64]| {
        let numbers: Vec<String> = row.iter().map(|number| problem.precision.literal(*number)).collect();
        format!("    {},\n", numbers.join(", "))
    };
    context! {
        steps => Value::from_iter(program.steps.iter().map(step)),
        roots => program.roots.values().chunks(8).map(row).collect::<String>(),
        root_count => program.roots.len(),
    }
}

/// Describes the problem and its layouts, for the comment at the top of the header.
fn description(problem: &FftProblem) -> Vec<String> {
    let array = |layout: &Layout| {
        let terms = layout.dimensions.iter().zip(["transform", "i", "j", "k"]);
        let (offsets, bounds): (Vec<_>, Vec<_>) =
            terms.map(|(it, index)| (format!("{} * {index}", it.stride), format!("{index} < {}", it.count))).unzip();
        let kind = if layout.is_complex { "complex (real part, imaginary part)" } else { "real" };
        format!("{kind} elements at {}, for {}", offsets.join(" + "), bounds.join(", "))
    };
    let transforms = format!(
        "{} {} Fourier transforms of length {}, unscaled{}.",
        problem.batch,
        if problem.direction == Direction::Forward { "forward" } else { "backward" },
        problem.length.iter().map(u64::to_string).collect::<Vec<_>>().join(" x "),
        match (problem.inplace, problem.keeps_input()) {
            (true, _) => ", in place",
            (false, false) => ". The input may be overwritten",
            (false, true) => "",
        },
    );
    vec![transforms, format!("Input: {}.", array(&problem.input)), format!("Output: {}.", array(&problem.output))]
}
