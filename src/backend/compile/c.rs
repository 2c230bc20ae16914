//! Compiles a routine written in C or C++ into a shared library.
//!
//! Each launch gets a generated entry point with one fixed signature, so that the worker can call any kernel.

use std::fmt::Write;
use std::time::Duration;

use super::Toolchain;
use crate::backend::device::artifact;
use crate::backend::device::protocol::{ElementType, KernelArgument, Packing, Routine};
use crate::host::temporary::Temporary;
use crate::host::{Job, Program, Supervisor, disk};
use crate::model::{Error, Failure, Result};

/// Declares the type that tells a kernel which block of the problem to work on.
const PRELUDE: &str = "typedef struct { long x0, x1, y0, y1, z0, z1; } runner_block;\n";

/// The flag that marks a routine as C++.
pub const CPP_FLAG: &str = "-xc++";

/// Declares what a `void *` is in C: a pointer that converts to any other.
const CPP_PRELUDE: &str =
    "struct runner_pointer { void *address; template <class T> operator T *() const { return (T *)address; } };\n";

const ARCH_FLAGS: &[&str] = match std::env::consts::ARCH.as_bytes() {
    // Compilers don't use 512-bit vectors unless they are asked to.
    b"x86_64" => &["-march=native", "-mprefer-vector-width=512"],
    b"aarch64" | b"powerpc64" => &["-mcpu=native"],
    _ => &[],
};

/// None of these flags changes a numerical result. The `-f` flags allow loops with `sqrt` or a branch to be vectorised.
const FLAGS: [&str; 8] = [
    "-O3",
    "-fPIC",
    "-shared",
    "-fno-semantic-interposition",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fopenmp-simd",
    // A build ID would differ between libraries that hold the same code.
    "-Wl,--build-id=none",
];

/// These make C check a kernel's arguments as C++ does.
const C_FLAGS: [&str; 3] =
    ["-Werror=incompatible-pointer-types", "-Werror=int-conversion", "-Werror=implicit-function-declaration"];

/// Whether a flag only serves to link the shared library, so that an export for a program leaves it out.
#[cfg(feature = "engine")]
pub fn is_for_library(flag: &str) -> bool {
    ["-shared", "-Wl,--build-id=none", "-Wl,-z,nodelete"].contains(&flag)
}

pub fn is_cpp(routine: &Routine) -> bool {
    routine.unit.flags.iter().any(|flag| flag == CPP_FLAG)
}

/// The complete source text and the compiler's arguments, apart from file names.
pub fn source_and_flags(routine: &Routine) -> (String, Vec<String>) {
    let is_cpp = is_cpp(routine);
    let (prelude, linkage) = if is_cpp { (CPP_PRELUDE, "extern \"C\" ") } else { ("", "") };
    let mut text = format!("{PRELUDE}{prelude}{}\n#line 1 \"arguments\"\n", routine.unit.source);
    for (index, launch) in routine.launches.iter().enumerate() {
        let block = launch.geometry.map(|_| "*runner_b".to_owned());
        let args = launch.args.iter().enumerate().map(|(slot, argument)| cast(argument, slot, is_cpp));
        let call = format!("{}({})", launch.name, block.into_iter().chain(args).collect::<Vec<_>>().join(", "));
        let parameters = "void **runner_a, const runner_block *runner_b";
        let _ = writeln!(text, "{linkage}void runner_entry_{index}({parameters}) {{ {call}; }}");
    }
    let mut flags: Vec<&str> = [&FLAGS[..], ARCH_FLAGS, if is_cpp { &[][..] } else { &C_FLAGS[..] }].concat();
    if routine.unit.flags.iter().any(|flag| flag == "-fopenmp") {
        // The library must never be unloaded: that would unload OpenMP's runtime too, and crash its idle threads.
        flags.push("-Wl,-z,nodelete");
    }
    // The source's extension tells the compiler its language. The flag would apply to object files that follow it.
    flags.extend(routine.unit.flags.iter().map(String::as_str).filter(|flag| *flag != CPP_FLAG));
    flags.extend(is_cpp.then_some("-lstdc++").into_iter().chain(["-lm"]));
    (text, flags.into_iter().map(String::from).collect())
}

pub fn number_type(kind: ElementType) -> &'static str {
    match kind {
        ElementType::F16 => "_Float16",
        ElementType::Bf16 => "__bf16",
        ElementType::F32 => "float",
        ElementType::F64 => "double",
        ElementType::I8 => "signed char",
        ElementType::I16 => "short",
        ElementType::I32 | ElementType::Pass => "int",
        ElementType::I64 => "long",
        ElementType::U8 => "unsigned char",
        ElementType::U16 => "unsigned short",
        ElementType::U32 => "unsigned",
        ElementType::U64 => "unsigned long",
    }
}

/// The C expression for an argument. It is cast to its declared type, so that the compiler checks it against the
/// kernel's signature.
fn cast(argument: &KernelArgument, slot: usize, is_cpp: bool) -> String {
    let number = number_type(argument.kind);
    let address = format!("runner_a[{slot}]");
    // A kernel has several types to choose from for these, as it has `long` and `long long` for 64-bit integers.
    let has_many_names = argument.packing.is_some()
        || matches!(argument.kind, ElementType::I64 | ElementType::U64 | ElementType::F16 | ElementType::Bf16);
    let packed = match argument.packing {
        _ if argument.is_array() && !has_many_names => return format!("({number} *){address}"),
        _ if argument.is_array() => return if is_cpp { format!("runner_pointer{{{address}}}") } else { address },
        None | Some(Packing::Vector(1)) => return format!("*({number} *){address}"),
        Some(Packing::Complex) => format!("{number} _Complex"),
        Some(Packing::Vector(_)) => format!("{number} __attribute__((vector_size({})))", argument.data_type().bytes()),
    };
    // The value is copied, because its bytes aren't aligned as a vector must be.
    format!("({{ {packed} runner_v; __builtin_memcpy(&runner_v, {address}, sizeof runner_v); runner_v; }})")
}

/// Writes the routine's artifact, or returns the failure if it doesn't compile.
pub fn compile(routine: &Routine, toolchain: &Toolchain, timeout: Duration) -> Result<Option<Failure>> {
    let artifact = &routine.unit.artifact;
    let (text, flags) = source_and_flags(routine);
    let source = artifact.with_extension(if is_cpp(routine) { "cpp" } else { "c" });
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
    Ok(failure.map(|failure| with_vector_help(routine, failure)))
}

/// The routine's source after the preprocessor, with its line markers and its `#define` lines.
#[cfg(feature = "engine")]
pub fn preprocess(routine: &Routine, toolchain: &Toolchain) -> Result<String> {
    let (text, flags) = source_and_flags(routine);
    let parent = std::env::temp_dir();
    let folder = Temporary::folder_in(&parent).map_err(|error| Error::unwritable(&parent, error))?;
    let [source, output] = [if is_cpp(routine) { "in.cpp" } else { "in.c" }, "out"].map(|it| folder.path().join(it));
    disk::write(&source, text.as_bytes())?;
    let own = ["-E", "-dD", "-w", &source.to_string_lossy(), "-o", &output.to_string_lossy()].map(String::from);
    crate::host::tool::output_of(toolchain.c_compiler.iter().chain(&own).chain(&flags), &toolchain.folder)?
        .ok_or_else(|| Error::machine("the C compiler can't preprocess the kernel"))?;
    let bytes = std::fs::read(&output).map_err(|error| Error::unreadable(&output, error))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Adds the remedy to a failure that may come from passing an array of numbers for a pointer to vectors. Tuners that
/// don't check a signature accept that.
fn with_vector_help(routine: &Routine, mut failure: Failure) -> Failure {
    // These are GCC's words for C and for C++, and Clang's.
    const MISMATCHES: [&str; 3] = ["incompatible pointer type", "cannot convert", "no matching function"];
    const VECTOR_TYPES: [&str; 5] = ["vector_size", "ext_vector_type", "__m128", "__m256", "__m512"];
    let is_mismatch = |line: &str| line.contains("arguments:") && MISMATCHES.iter().any(|words| line.contains(words));
    let mut arguments = routine.launches.iter().flat_map(|launch| &launch.args);
    if failure.output.lines().any(is_mismatch)
        && VECTOR_TYPES.iter().any(|word| routine.unit.source.contains(word))
        && arguments.any(|argument| argument.is_array() && argument.packing.is_none())
    {
        failure.reason += "; for a pointer to vectors, give the array a `type` such as \"f32x4\" or \
                           \"f32x{{ vecsize }}\", and a `shape` that counts vectors";
    }
    failure
}
