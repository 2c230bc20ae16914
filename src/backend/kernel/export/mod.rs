//! Writes a point's kernel as an [`Export`], with a file of the flags that it was compiled with.
//!
//! The source has its template rendered, its own headers inlined and its macros defined, so it needs no other file of
//! the experiment. The exported function does one pass. `arguments` decides which values it takes from its caller.

mod arguments;
mod flags;

use indexmap::IndexSet;
use minijinja::{Value, context};

use self::arguments::Arguments;
use self::flags::{response_file, take_macros, with_absolute_paths};
use super::protocol::KernelTask;
use super::source::{ExternalNames, external_names, with_conditions_unchanged};
use crate::backend::compile::{DevicePoint, c, split_flags};
use crate::backend::device::gpu_options;
use crate::backend::device::protocol::{Api, Geometry, KernelLaunch};
use crate::backend::export::{Export, Template};
use crate::config::experiment::Case;
use crate::model::{Result, c_text, describe_bindings};

const TEMPLATES: [Template; 5] = [
    ("values.h", include_str!("values.h.jinja")),
    ("cpu.h", include_str!("cpu.h.jinja")),
    ("cpu.c", include_str!("cpu.c.jinja")),
    ("gpu.h", include_str!("gpu.h.jinja")),
    ("gpu.c", include_str!("gpu.c.jinja")),
];

/// What differs between the kinds of device.
struct Build {
    source: String,
    /// The text of the file of flags.
    flags: String,
    /// Further variables for the templates.
    variables: Value,
}

/// The name and the text of each file.
pub fn files(
    case: &Case,
    point: &DevicePoint<KernelTask>,
    name: Option<&str>,
    warnings: &mut IndexSet<String>,
) -> Result<Vec<(String, String)>> {
    let (task, routine) = (&point.task, &point.task.candidate);
    let name = &name.map_or_else(|| default_name(case, task), String::from);
    let build = if routine.unit.api == Api::Cpu { for_cpu(case, point, name, warnings)? } else { for_gpu(case, point) };
    let kernels: IndexSet<&str> = routine.launches.iter().map(|launch| launch.name.as_str()).collect();
    let arguments = Arguments::new(case, task)?;
    let launch = |launch: &KernelLaunch| {
        context! {
            kernel => launch.name.as_str(),
            kernel_index => kernels.get_index_of(launch.name.as_str()),
            shared_memory => launch.shared_memory,
            arguments => arguments.of_launch(launch),
            ..extents(launch.geometry.unwrap_or(Geometry::SINGLE))
        }
    };
    let swap = |pair: &[usize; 2]| pair.iter().map(|array| task.arrays[*array].name.as_str()).collect::<Value>();
    let value = |(param, value): (&String, _)| Value::from_iter([param.clone(), c_text::literal(value)]);
    let variables = context! {
        launches => routine.launches.iter().map(launch).collect::<Value>(),
        swaps => routine.swaps.iter().map(swap).collect::<Value>(),
        values => case.values().map(value).collect::<Value>(),
        ..context! { ..arguments.variables(), ..build.variables }
    };
    let kernels = Vec::from_iter(kernels);
    let setting = describe_bindings(case.values().filter(|(param, _)| case.experiment.is_tuned(param)));
    let problem = describe_bindings(&case.experiment.problem_of(&case.point));
    let export = Export {
        name,
        api: routine.unit.api,
        is_cpp: c::is_cpp(routine),
        source: &build.source,
        description: vec![format!(
            "The code of {}{}{problem}.",
            kernels.join(", "),
            if problem.is_empty() { "" } else { ", for " }
        )],
        kernels,
        setting: &format!("{setting}{}on {}", if setting.is_empty() { "" } else { ", " }, point.toolchain.device.name),
    };
    let mut files = export.files(&TEMPLATES, variables)?;
    files.push((format!("{name}.flags"), build.flags));
    Ok(files)
}

/// A name such as `transpose_tuned_n_100`, which differs from that of the user's source.
fn default_name(case: &Case, task: &KernelTask) -> String {
    let problem = case.experiment.problem_of(&case.point);
    let varying = problem.iter().filter(|(name, _)| !case.experiment.grid.is_constant(name));
    let suffix: String = varying.map(|(name, value)| format!("_{name}_{value}")).collect();
    c_text::identifier(&format!("{}_tuned{suffix}", function_name(&task.candidate.launches[0].name)))
}

/// A kernel's name without its namespace and template arguments.
fn function_name(kernel: &str) -> &str {
    kernel.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(kernel).trim()
}

fn for_cpu(case: &Case, point: &DevicePoint<KernelTask>, name: &str, warnings: &mut IndexSet<String>) -> Result<Build> {
    let mut routine = point.task.candidate.clone();
    routine.unit.flags = split_flags(&routine.unit.flags, case.folder());
    let (source, mut flags) = c::source_and_flags(&routine);
    flags.retain(|flag| !c::is_for_library(flag));
    // The exports of several problems go into one program, where a C function would be defined twice, and where the
    // linker would keep only one version of a C++ template. So the source's own names get a prefix.
    let launches = point.task.routines().flat_map(|routine| &routine.launches);
    let kernels = Vec::from_iter(launches.map(|launch| function_name(&launch.name)));
    let ExternalNames { own: renamed, shared } =
        external_names(&c::preprocess(&routine, &point.toolchain)?, &kernels, c::is_cpp(&routine));
    warnings.extend(shared.iter().map(|definition| {
        format!(
            "`{definition}` can't get a prefix, so a program with this export and another copy of the source would have \
             only one version of it; make it `static`, or define it for a type of your own"
        )
    }));
    let source = with_conditions_unchanged(&source, &renamed, &format!("{name}__"));
    let variables = context! {
        flag_macros => take_macros(&mut flags),
        renamed => renamed.into_iter().collect::<Value>(),
        compiler => point.toolchain.c_compiler().join(" "),
        has_openmp => flags.iter().any(|flag| flag == "-fopenmp"),
        // Without the key `threads`, the number of cores on the machine that runs it applies.
        threads => case.backend_table().get("threads").map(|_| point.threads),
    };
    Ok(Build { source, flags: response_file(&with_absolute_paths(flags, case.folder())), variables })
}

fn for_gpu(case: &Case, point: &DevicePoint<KernelTask>) -> Build {
    let (unit, source) = (&point.task.candidate.unit, point.task.candidate.unit.source.clone());
    if unit.api == Api::Opencl {
        // An OpenCL driver takes all flags as one text, which it splits itself.
        let variables = context! { options => unit.flags.iter().map(String::as_str).collect::<Value>() };
        return Build { source, flags: unit.flags.join(" ") + "\n", variables };
    }
    let flags = with_absolute_paths(split_flags(&unit.flags, case.folder()), case.folder());
    let (options, has_target) = gpu_options::device_flags(unit.api, &flags);
    // The user's own headers are in the source already, so any directive that is left needs the toolkit's.
    let headers = gpu_options::headers(unit.api, &[]).into_iter().filter(|_| source.contains("include"));
    let variables = context! {
        options => options.into_iter().collect::<Value>(),
        has_target,
        headers => headers.map(|(name, text)| Value::from_iter([name, text])).collect::<Value>(),
    };
    let flags = response_file(&gpu_options::arguments(unit.api, &flags, &point.toolchain.device.arch, &[]));
    Build { source, flags, variables }
}

/// A launch's extents along x, y and z. `bounds` are those of the block numbered `runner_i`, with x varying fastest.
fn extents(geometry: Geometry) -> Value {
    let (Geometry { size, block }, grid) = (geometry, geometry.grid());
    let bounds = |axis: usize| {
        let (size, block, count) = (size[axis], block[axis], grid[axis]);
        let position = format!("runner_i / {} % {count}", grid[..axis].iter().product::<u64>());
        match count {
            1 => format!("0, {size}"),
            _ => format!("{position} * {block}, {position} == {} ? {size} : ({position} + 1) * {block}", count - 1),
        }
    };
    context! {
        grid => Value::from_iter(grid),
        block => Value::from_iter(block),
        global => (0..3).map(|axis| grid[axis] * block[axis]).collect::<Value>(),
        blocks => grid.iter().product::<u64>(),
        bounds => (0..3).map(bounds).collect::<Value>(),
    }
}
