//! Compiles a routine written in C into a shared library.
//!
//! Each launch gets a generated entry point with one fixed signature, so that the worker can call any kernel.

use std::fmt::Write;
use std::time::Duration;

use super::Toolchain;
use crate::backend::device::artifact;
use crate::backend::device::protocol::{ElementType, KernelArgument, Routine};
use crate::host::temporary::Temporary;
use crate::host::{Job, Program, Supervisor, disk};
use crate::model::{Error, Failure, Result};

/// Declares the type that tells a kernel which block of the problem to work on.
const PRELUDE: &str = "typedef struct { long x0, x1, y0, y1, z0, z1; } runner_block;\n";

const ARCH_FLAGS: &[&str] = match std::env::consts::ARCH.as_bytes() {
    // Compilers don't use 512-bit vectors unless they are asked to.
    b"x86_64" => &["-march=native", "-mprefer-vector-width=512"],
    b"aarch64" | b"powerpc64" => &["-mcpu=native"],
    _ => &[],
};

/// None of these flags changes a numerical result. The `-f` flags allow loops with `sqrt` or a branch to be vectorised.
const FLAGS: [&str; 9] = [
    "-O3",
    "-fPIC",
    "-shared",
    "-fno-semantic-interposition",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fopenmp-simd",
    "-Werror=incompatible-pointer-types",
    "-Werror=int-conversion",
];

/// The complete source text and the compiler's arguments, apart from file names.
pub fn source_and_flags(routine: &Routine) -> (String, Vec<String>) {
    let mut text = format!("{PRELUDE}{}\n#line 1 \"arguments\"\n", routine.unit.source);
    for (index, launch) in routine.launches.iter().enumerate() {
        let block = launch.geometry.map(|_| "*runner_b".to_owned());
        let args = launch.args.iter().enumerate().map(|(slot, argument)| cast(argument, slot));
        let call = format!("{}({})", launch.name, block.into_iter().chain(args).collect::<Vec<_>>().join(", "));
        let _ =
            writeln!(text, "void runner_entry_{index}(void **runner_a, const runner_block *runner_b) {{ {call}; }}");
    }
    let mut flags: Vec<&str> =
        FLAGS.iter().chain(ARCH_FLAGS).copied().chain(["-Werror=implicit-function-declaration"]).collect();
    if routine.unit.flags.iter().any(|flag| flag == "-fopenmp") {
        // The library must never be unloaded: that would unload OpenMP's runtime too, and crash its idle threads.
        flags.push("-Wl,-z,nodelete");
    }
    flags.extend(routine.unit.flags.iter().map(String::as_str).chain(["-lm"]));
    (text, flags.into_iter().map(String::from).collect())
}

/// The C expression for an argument. It is cast to its declared type, so that the compiler checks it against the
/// kernel's signature.
fn cast(argument: &KernelArgument, slot: usize) -> String {
    let name = match argument.kind {
        ElementType::F32 => "float",
        ElementType::F64 => "double",
        // `long` and `long long` are different types of one size, and a kernel may use either.
        ElementType::I64 | ElementType::U64 if argument.is_array() => "void",
        ElementType::I8 => "signed char",
        ElementType::I16 => "short",
        ElementType::I32 | ElementType::Pass => "int",
        ElementType::I64 => "long",
        ElementType::U8 => "unsigned char",
        ElementType::U16 => "unsigned short",
        ElementType::U32 => "unsigned",
        ElementType::U64 => "unsigned long",
    };
    format!("{}({name} *)runner_a[{slot}]", if argument.is_array() { "" } else { "*" })
}

/// Writes the routine's artifact, or returns the failure if it doesn't compile.
pub fn compile(routine: &Routine, toolchain: &Toolchain, timeout: Duration) -> Result<Option<Failure>> {
    let artifact = &routine.unit.artifact;
    let (text, flags) = source_and_flags(routine);
    let source = artifact.with_extension("c");
    disk::write_atomically(&source, text.as_bytes())?;
    let draft = Temporary::path_in(artifact.parent().unwrap_or(artifact));
    let files = [source.to_string_lossy().into_owned(), "-o".into(), draft.path().to_string_lossy().into_owned()];
    let args = toolchain.c_compiler.iter().cloned().chain(files).chain(flags).collect();
    let job = Job::new(vec![Program::new(args, &toolchain.folder)], Some(timeout));
    let failure = Supervisor::start()?.run(&job)?.build_failure(&job);
    let library = std::fs::read(draft.path());
    if failure.is_none() {
        artifact::write(artifact, &library.map_err(|error| Error::unwritable(artifact, error))?)?;
    }
    Ok(failure)
}
