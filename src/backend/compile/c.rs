//! Compiles C into a shared library, with an entry point of one fixed form for each launch.

use std::fmt::Write;
use std::time::Duration;

use super::Toolchain;
use crate::backend::device::protocol::{Argument, Routine, Type};
use crate::host::{Job, Program, Supervisor, disk};
use crate::model::{Error, Failure, Result};

const PRELUDE: &str = "typedef struct { long x0, x1, y0, y1, z0, z1; } runner_block;\n";

const TUNING: &[&str] = match std::env::consts::ARCH.as_bytes() {
    // Compilers hold back from the widest vectors unless asked.
    b"x86_64" => &["-march=native", "-mprefer-vector-width=512"],
    b"aarch64" | b"powerpc64" => &["-mcpu=native"],
    _ => &[],
};

/// None of these changes a result. The `-f` flags let loops with `sqrt` or a branch vectorise.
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

/// The whole text and the arguments that the compiler gets, but for file names.
pub fn input(routine: &Routine) -> (String, Vec<String>) {
    let mut text = format!("{PRELUDE}{}\n#line 1 \"arguments\"\n", routine.unit.source);
    for (index, launch) in routine.launches.iter().enumerate() {
        let block = launch.geometry.map(|_| "*runner_b".to_owned());
        let args: Vec<String> = block
            .into_iter()
            .chain(launch.args.iter().enumerate().map(|(slot, argument)| cast(argument, slot)))
            .collect();
        let _ = writeln!(
            text,
            "void runner_entry_{index}(void **runner_a, const runner_block *runner_b) {{ {}({}); }}",
            launch.name,
            args.join(", ")
        );
    }
    let mut flags: Vec<&str> =
        FLAGS.iter().chain(TUNING).copied().chain(["-Werror=implicit-function-declaration"]).collect();
    if routine.unit.flags.iter().any(|flag| flag == "-fopenmp") {
        // Unloading OpenMP's runtime under its idle threads would crash them.
        flags.push("-Wl,-z,nodelete");
    }
    (
        text,
        flags.into_iter().map(String::from).chain(routine.unit.flags.iter().cloned()).chain(["-lm".into()]).collect(),
    )
}

/// The argument with its C type, so that the compiler checks it against the kernel's signature.
fn cast(argument: &Argument, slot: usize) -> String {
    let name = match argument.kind {
        Type::F32 => "float",
        Type::F64 => "double",
        // `long` and `long long` are different types of one size, and a kernel may use either.
        Type::I64 | Type::U64 if argument.is_array() => "void",
        Type::I8 => "signed char",
        Type::I16 => "short",
        Type::I32 | Type::Pass => "int",
        Type::I64 => "long",
        Type::U8 => "unsigned char",
        Type::U16 => "unsigned short",
        Type::U32 => "unsigned",
        Type::U64 => "unsigned long",
    };
    format!("{}({name} *)runner_a[{slot}]", if argument.is_array() { "" } else { "*" })
}

pub fn compile(routine: &Routine, toolchain: &Toolchain, timeout: Duration) -> Result<Option<Failure>> {
    let artifact = &routine.unit.artifact;
    let (text, flags) = input(routine);
    let source = artifact.with_extension("c");
    disk::write_atomically(&source, text.as_bytes())?;
    // Other runners may be compiling the same file, and none must load half of one.
    let draft = artifact.with_extension(format!("{:08x}.draft", rand::random::<u32>()));
    let files = [source.to_string_lossy().into_owned(), "-o".into(), draft.to_string_lossy().into_owned()];
    let job = Job::new(
        vec![Program::new(toolchain.compiler.iter().cloned().chain(files).chain(flags).collect(), &toolchain.folder)],
        Some(timeout),
    );
    let failure = Supervisor::start()?.run(&job)?.build_failure(&job);
    match &failure {
        Some(failure) if failure.output.contains("No space left on device") => {
            return Err(Error::unwritable(artifact, "no space left on device"));
        }
        Some(_) => drop(std::fs::remove_file(&draft)),
        None => disk::publish_draft(&draft, artifact)?,
    }
    Ok(failure)
}
