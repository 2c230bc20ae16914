//! The flags and headers that let a source written for nvcc or hipcc compile with NVRTC or hiprtc.

use std::path::{Path, PathBuf};

use crate::backend::device::protocol::Api;

/// The standard headers that kernels often include. The host's own don't compile as device code. What the empty ones
/// declare for a device, such as `printf`, is built into the compilers, and `cuda.h` is only for the host.
const STANDARD_HEADERS: [(&str, &str); 3] = [
    ("stdint.h cstdint inttypes.h stddef.h cstddef limits.h climits", include_str!("include/integers.h")),
    ("math.h cmath float.h cfloat", include_str!("include/floats.h")),
    ("stdio.h cstdio stdlib.h cstdlib string.h cstring assert.h cassert stdbool.h cuda.h", "\n"),
];
/// The vendors' headers whose device code is built into their compilers, so that a kernel needs no toolkit for them.
const CUDA_HEADERS: &str = "cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h";
const HIP_HEADERS: &str =
    "hip/hip_runtime.h hip/hip_fp16.h hip/hip_bfloat16.h hip/hip_complex.h hip/hip_cooperative_groups.h";

/// The include folders of the installation that has its compiler's library in `folder`.
pub fn include_folders(api: Api, folder: Option<&Path>) -> Vec<PathBuf> {
    let Some(folder) = folder else {
        // The loader found the library, so it is a distribution's.
        let marker = if api == Api::Hip { "hip" } else { "cuda_fp16.h" };
        return Some(PathBuf::from("/usr/include")).filter(|it| it.join(marker).exists()).into_iter().collect();
    };
    let relative: &[&str] = match api {
        Api::Hip => &["../include"],
        _ => &[
            // A toolkit, or the wheels of CUDA 13.
            "../include",
            // A conda environment.
            "../targets/x86_64-linux/include",
            "../targets/sbsa-linux/include",
            // The wheels of CUDA 12 have a folder each.
            "../../cuda_runtime/include",
            "../../cuda_cccl/include",
            "../../cuda_nvcc/include",
            "../../curand/include",
        ],
    };
    // CUDA 13 moved libcu++, CUB and Thrust into `cccl`.
    let folders = relative.iter().map(|path| folder.join(path)).flat_map(|path| [path.join("cccl"), path]);
    folders.filter_map(|path| path.canonicalize().ok()).collect()
}

/// The name and text of each header that the compiler is given in memory.
pub fn headers(api: Api, folders: &[PathBuf]) -> Vec<(&'static str, &'static str)> {
    let standard = STANDARD_HEADERS.iter().flat_map(|(names, text)| names.split(' ').map(|name| (name, *text)));
    let vendors = if api == Api::Hip { HIP_HEADERS } else { CUDA_HEADERS }.split(' ');
    let missing = vendors.filter(|name| !folders.iter().any(|folder| folder.join(name).exists()));
    standard.chain(missing.map(|name| (name, "\n"))).collect()
}

/// The compiler's arguments: the user's flags, the architecture unless they name one, and the include folders.
pub fn arguments(api: Api, flags: &[String], target: &str, folders: &[PathBuf]) -> Vec<String> {
    let (mut arguments, has_target) = device_flags(api, flags);
    if !has_target {
        arguments.push(format!("{}={target}", if api == Api::Hip { "--offload-arch" } else { "--gpu-architecture" }));
    }
    arguments.extend(folders.iter().map(|folder| format!("-I{}", folder.display())));
    arguments
}

/// The user's flags as the compiler gets them, and whether they name an architecture.
pub fn device_flags(api: Api, flags: &[String]) -> (Vec<String>, bool) {
    let (arguments, options) = match api {
        // clang otherwise names a symbol after a hash of the source, so that equal code would not look equal.
        Api::Hip => ([flags, &["-fuse-cuid=none".into()]].concat(), ["--offload-arch", "--gpu-architecture"]),
        _ => (without_host_flags(flags), ["--gpu-architecture", "-arch"]),
    };
    (arguments, flags.iter().any(|flag| options.iter().any(|option| flag.starts_with(option))))
}

/// Leaves out the flags that nvcc applies only to host code, since NVRTC rejects them. `-O3` is one of them: device
/// code is always optimised.
fn without_host_flags(flags: &[String]) -> Vec<String> {
    let (mut kept, mut flags) = (Vec::new(), flags.iter());
    while let Some(flag) = flags.next() {
        match flag.as_str() {
            "-O0" | "-O1" | "-O2" | "-O3" | "-g" | "-m64" => {}
            "-Xcompiler" | "--compiler-options" => drop(flags.next()),
            _ if flag.starts_with("-Xcompiler=") || flag.starts_with("--compiler-options=") => {}
            // What follows is for the assembler, whose `-O3` does apply to device code.
            "-Xptxas" | "--ptxas-options" => kept.extend([flag].into_iter().chain(flags.next()).cloned()),
            _ => kept.push(flag.clone()),
        }
    }
    kept
}
