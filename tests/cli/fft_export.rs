//! Exported FFTs, built into programs.

use crate::cuda::emulated;
use crate::fft::tuning;
use crate::project::{TestProject, repo_path};

const STRICT: &str = "-std=c99 -Wall -Wextra -Werror";
/// The folder of CUDA's wheels, for a shell.
pub const CUDA_TOOLKIT: &str = "$(echo \"$VIRTUAL_ENV\"/lib/python*/site-packages/nvidia/cu13)";
/// Problems with the macros that describe them to `check_export.c`. On a GPU, the first takes three kernels.
const SPLIT_PRIME: [&str; 2] = ["length = 73, batch = 3, convolution = 'rader', split = 8", "-DLENGTH=73 -DBATCH=3"];
const IN_PLACE: [&str; 2] = [
    "length = 74, batch = 2, inplace = true, precision = 'double', convolution = 'bluestein', split = 0",
    "-DLENGTH=74 -DBATCH=2 -DINPLACE -DDOUBLE",
];

/// A project that tunes only the default generated plan for a problem, which sets its `convolution` and `split`.
fn generating(problem: &str) -> TestProject {
    let project = tuning(&format!("[{{ {problem} }}]"));
    project.edit("e.toml", "search.budget = 2", "search.budget = 1\nparams.library = 'generated'");
    project.append("e.toml", "params.convolution = 'none'\nparams.split = 0\n");
    project
}

/// Tunes a problem on a GPU, exports it as `tuned`, and builds `a.out` from that. `libraries` are the compiler's further
/// arguments.
fn build(device: &str, [problem, macros]: [&str; 2], libraries: &str) -> TestProject {
    let project = if device == "opencl" { generating(problem) } else { emulated(generating(problem), device) };
    project.runner_ok(&format!("export e.toml --profile {device} --name tuned")).stdout_has("tuned_host.c");
    // The header needs no other, and lists the kernels for a launcher of the user's own.
    project.shell_ok("cc -fsyntax-only tuned.h && c++ -fsyntax-only -xc++ tuned.h && grep -q tuned_launches tuned.h");
    let (program, api) = (repo_path("tests/fixtures/check_export.c"), device.to_uppercase());
    project.shell_ok(&format!("cc {STRICT} -D{api} {macros} -I. '{program}' tuned_host.c {libraries} -lm"));
    project
}

/// The compiler's arguments for a program that uses NVRTC and the emulated driver.
pub fn cuda_libraries() -> String {
    format!(
        "-isystem {CUDA_TOOLKIT}/include -L{CUDA_TOOLKIT}/lib -Wl,--disable-new-dtags,-rpath,{CUDA_TOOLKIT}/lib \
         -l:libnvrtc.so.13 -L\"$EMULATED_GPU_BUILD/lib\" -lcuda"
    )
}

pub fn hip_libraries() -> String {
    format!(
        "-I'{}' -L\"$EMULATED_GPU_BUILD/lib\" -lamdhip64 -L\"$ROCM_PATH/lib\" -Wl,-rpath,\"$ROCM_PATH/lib\" -lhiprtc",
        repo_path("tests/gpu/include")
    )
}

/// Checks that an error of the driver in any of `calls` comes back from the function that made it.
fn assert_errors_are_returned(project: &TestProject, calls: [(&str, &str); 3]) {
    for (call, function) in calls {
        project
            .shell(&format!("EMULATED_GPU_FAIL='{call} 2' ./a.out"))
            .exits(1)
            .stdout_has(function)
            .stdout_has("gave 2");
    }
}

#[test]
fn an_exported_kernel_builds_into_a_c_program_and_is_accurate() {
    let project = tuning("[{ length = 360, batch = 3, istride = 2, odist = 400 }, { length = 23 }]");
    project.runner("export e.toml --for length=23").exits(1).stderr_has("has no source");
    project.runner("export e.toml --name tuned").exits(2).stderr_has("one problem");
    let generated = "--set params.library=generated --set params.traffic=stream";
    project
        .runner_ok(&format!("export e.toml --for length=360 {generated} --name tuned --out made"))
        .stdout_has("made/tuned.h");
    let program = repo_path("tests/fixtures/use_fft.c");
    for flags in ["-O3 -march=native", "-std=c99 -O1 -fsanitize=address,undefined"] {
        project
            .shell_ok(&format!("cc {flags} -Wall -Wextra -Werror -Imade '{program}' made/tuned.c -lm && ./a.out"))
            .stdout_has("right");
    }
    project.runner(&format!("export '{}'", repo_path("experiments/compress.toml"))).exits(2).stderr_has("no source");
}

#[test]
fn an_export_replaces_only_an_earlier_export_and_names_its_flags() {
    let project = generating("length = 8");
    project.write("mine.c", "int mine;");
    project.runner("export e.toml --name mine").exits(2).stderr_has("mine.c exists");
    assert!(project.read("mine.c") == "int mine;" && !project.path("mine.h").exists());
    for name in ["int", "main"] {
        project.runner(&format!("export e.toml --name {name}")).exits(2).stderr_has("has a meaning in C");
    }
    project.runner_ok("export e.toml --name tuned");
    project.runner_ok("export e.toml --name tuned --set 'backend.fft.flags=[\"-DFURTHER\"]'");
    assert!(project.read("tuned.h").contains("flags -DFURTHER"));
}

#[test]
fn a_threaded_export_is_accurate_with_and_without_openmp() {
    let project = generating("length = 1031, convolution = 'bluestein', split = 48");
    project.runner_ok("export e.toml --set params.threads=2 --name tuned");
    let program = repo_path("tests/fixtures/check_export.c");
    for (flag, has_threads) in [("-fopenmp", true), ("", false)] {
        let build = format!("cc {STRICT} {flag} -O1 -march=native -DLENGTH=1031 -DBATCH=1 -I. '{program}' tuned.c -lm");
        let output =
            project.shell_ok(&format!("{build} && OMP_DISPLAY_AFFINITY=true ./a.out 2>&1")).stdout_has("right");
        assert_eq!(output.stdout.lines().count(), if has_threads { 3 } else { 1 }, "OpenMP lists each thread");
    }
}

#[test]
fn an_opencl_export_runs_as_it_is() {
    for problem in [SPLIT_PRIME, IN_PLACE] {
        let project = build("opencl", problem, "-l:libOpenCL.so.1");
        project.shell_ok("./a.out").stdout_has("right");
        assert!(project.read("tuned.cl").contains("void tuned_0("));
    }
}

#[test]
fn a_cuda_export_runs_as_it_is() {
    let project = build("cuda", SPLIT_PRIME, &cuda_libraries());
    project.shell_ok("./a.out").stdout_has("right");
    // NVRTC doesn't know this architecture.
    project.shell_ok("EMULATED_GPU_ARCH=sm_990 ./a.out").stdout_has("right");
    let calls =
        [("cuMemAlloc_v2", "tuned_create"), ("cuLaunchKernel", "tuned_run"), ("cuModuleUnload", "tuned_destroy")];
    assert_errors_are_returned(&project, calls);
}

#[test]
fn a_hip_export_runs_as_it_is() {
    let project = build("hip", IN_PLACE, &hip_libraries());
    project.shell_ok("./a.out").stdout_has("right");
    let calls = [("hipMalloc", "tuned_create"), ("hipModuleLaunchKernel", "tuned_run"), ("hipFree", "tuned_destroy")];
    assert_errors_are_returned(&project, calls);
}
