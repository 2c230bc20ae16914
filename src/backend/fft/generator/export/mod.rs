//! Writes a generated program as files for users to build into their own programs, from the templates in this folder.
//!
//! For a CPU they are a header and a C source. For a GPU they are a header, the kernels, and a launcher in C. That
//! compiles the kernels at run time, as runner did when it timed them, and so needs no GPU compiler to build.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value, context};

use super::layout::Layout;
use super::plan::Design;
use super::problem::{Direction, FftProblem};
use super::program::{GeneratedProgram, ProgramStep};
use crate::backend::device::protocol::Api;
use crate::model::{Error, Result};

const TEMPLATES: [(&str, &str); 9] = [
    ("header.h", include_str!("header.h.jinja")),
    ("roots.c", include_str!("roots.c.jinja")),
    ("cpu.h", include_str!("cpu.h.jinja")),
    ("cpu.c", include_str!("cpu.c.jinja")),
    ("gpu.h", include_str!("gpu.h.jinja")),
    ("host.c", include_str!("host.c.jinja")),
    ("cuda.c", include_str!("cuda.c.jinja")),
    ("hip.c", include_str!("hip.c.jinja")),
    ("opencl.c", include_str!("opencl.c.jinja")),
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
        name,
        NAME => name.to_uppercase(),
        api => api.name(),
        description => description(problem),
        setting => setting.replace("*/", "* /"),
        real => problem.precision.c_type(),
        inplace => problem.inplace,
        input,
        output,
        // On a CPU, the wrapper aligns the work array itself, which takes up to 64 more bytes.
        work => program.work + if api == Api::Cpu { 16 } else { 0 },
        ..context! { ..parameters(problem, api, name), ..program_variables(problem, &program) }
    };
    let render = |template: &str| {
        render(template, variables.clone()).map_err(|error| Error::machine(format!("can't write {template}: {error}")))
    };
    let (extension, include) = match api {
        Api::Cpu => return Ok(vec![(format!("{name}.h"), render("cpu.h")?), (format!("{name}.c"), render("cpu.c")?)]),
        Api::Cuda => ("cu", ""),
        Api::Hip => ("hip", "#include <hip/hip_runtime.h>\n\n"),
        Api::Opencl => ("cl", ""),
    };
    Ok(vec![
        (format!("{name}.h"), render("gpu.h")?),
        (format!("{name}.{extension}"), format!("{include}{}", program.source)),
        (format!("{name}_host.c"), render(&format!("{}.c", api.name()))?),
    ])
}

fn render(template: &str, variables: Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    TEMPLATES.into_iter().try_for_each(|(name, source)| environment.add_template(name, source))?;
    environment.get_template(template)?.render(variables)
}

/// The parameter lists of the exported functions, and the names of the arrays that they read `from` and write `to`.
fn parameters(problem: &FftProblem, api: Api, name: &str) -> Value {
    let array = if api == Api::Opencl { "struct _cl_mem" } else { problem.precision.c_type() };
    let (arrays, from, to) = match (problem.inplace, problem.keeps_input() && api != Api::Opencl) {
        (true, _) => (format!("{array} *data"), "data", "data"),
        (false, true) => (format!("const {array} *input, {array} *output"), "input", "output"),
        (false, false) => (format!("{array} *input, {array} *output"), "input", "output"),
    };
    let (device, stream) = match api {
        Api::Opencl => (", struct _cl_context *context, struct _cl_device_id *device", "_cl_command_queue *queue"),
        Api::Hip => ("", "ihipStream_t *stream"),
        Api::Cuda | Api::Cpu => ("", "CUstream_st *stream"),
    };
    context! {
        create_parameters => format!("{name}_plan **plan{device}"),
        run_parameters => format!("{name}_plan *plan, {arrays}, struct {stream}"),
        arrays,
        from,
        to,
    }
}

/// The program's steps, its source as it is and as C strings, and its twiddle factors as the rows of a C array.
fn program_variables(problem: &FftProblem, program: &GeneratedProgram) -> Value {
    let step = |ProgramStep { name, geometry }: &ProgramStep| {
        let (blocks, threads) = geometry.map_or((0, 0), |it| (it.grid()[0], it.threads()));
        context! { name => name.as_str(), blocks, threads }
    };
    let quoted = program.source.lines().map(|line| format!("    {:?}", format!("{line}\n")));
    let row = |row: &[f64]| {
        let numbers: Vec<String> = row.iter().map(|number| problem.precision.literal(*number)).collect();
        format!("    {},\n", numbers.join(", "))
    };
    context! {
        steps => Value::from_iter(program.steps.iter().map(step)),
        source => program.source.as_str(),
        quoted_source => quoted.collect::<Vec<_>>().join("\n"),
        roots => program.roots.values().chunks(8).map(row).collect::<String>(),
        root_count => program.roots.len(),
    }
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
