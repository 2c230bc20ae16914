//! Tests of which NVRTC is used, of the headers and flags that GPU compilers are given, and of timing and energy. The
//! compilers are real, and the drivers are emulated.

use serde_json::json;

use crate::cuda::emulated;
use crate::project::{ONCE, TestProject, assert_failure, number, repo_path};

const FILL: &str = "__global__ void k(float *y) { y[threadIdx.x] = 1; }";
/// The driver's version for each NVRTC that `scripts/setup` installs.
const DRIVERS: [&str; 2] = ["12040", "13000"];

/// An experiment on a kernel `k` that must fill its array with ones.
fn project(api: &str, source: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "[backend.kernel]\ndevice = '{api}'\nsource = 'k.cu'\nname = 'k'\nsize = 32\nblock = 32\npasses = 2\n\
         args.y = {{ type = 'f32', shape = 32, min = 1, max = 1 }}\n{ONCE}"
    ));
    project.write("k.cu", source);
    emulated(project, api)
}

/// Checks that a kernel compiles, by having the driver refuse to load it. The emulator can't run every header's code.
#[track_caller]
fn assert_compiles(project: TestProject, api: &str) {
    let call = if api == "hip" { "hipModuleLoadData" } else { "cuModuleLoadData" };
    assert_failure(&project.env("EMULATED_GPU_FAIL", format!("{call} 1")).run(1)[0], "failed", "error 1:");
}

/// Makes `toolkit/` a CUDA 12 installation that has only NVRTC, and names it in `CUDA_HOME`.
fn with_bare_toolkit(project: TestProject) -> TestProject {
    project.shell_ok("mkdir -p toolkit/lib && ln -s \"$VIRTUAL_ENV\"/lib/*/*/nvidia/cuda_nvrtc/lib/* toolkit/lib");
    project.env_path("CUDA_HOME", "toolkit")
}

#[test]
fn a_v100_gets_the_libraries_of_cuda_12_although_its_driver_is_for_13() {
    let project = project("cuda", FILL).env("EMULATED_GPU_DRIVER", "13000");
    project.runner_ok("doctor").stdout_has("NVRTC 13.").stdout_has("cuFFT 12.");
    let project = project.env("EMULATED_GPU_ARCH", "sm_70");
    project.runner_ok("doctor").stdout_has("NVRTC 12.").stdout_has("cuFFT 11.");
    assert_eq!(project.run(0)[0]["status"], "ok");
}

#[test]
fn the_toolkit_that_cuda_home_names_wins_over_a_newer_wheel() {
    let project = with_bare_toolkit(project("cuda", FILL).env("EMULATED_GPU_DRIVER", "13000"));
    project.runner_ok("doctor").stdout_has("NVRTC 12.");
    project.write("k.cu", format!("#include <cuda_runtime.h>\n{FILL}"));
    assert_eq!(project.run(0)[0]["status"], "ok");
    project.write("k.cu", format!("#include <cuda_fp16.h>\n{FILL}"));
    assert_failure(&project.run(1)[0], "build_failed", "pip install nvidia-cuda-runtime-cu12");
}

#[test]
fn the_headers_of_each_set_of_wheels_are_found() {
    let source = "#include <cuda.h>\n#include <cuda_runtime.h>\n#include <stdint.h>\n#include <cuda_fp16.h>\n\
        #include <cuda_bf16.h>\n#include <cuComplex.h>\n#include <cooperative_groups.h>\n#include <math.h>\n\
        __global__ void k(float *y) {\n\
        y[cooperative_groups::this_thread_block().thread_rank()] = __half2float(__float2half(int64_t(1)));\n}";
    for driver in DRIVERS {
        assert_compiles(project("cuda", source).env("EMULATED_GPU_DRIVER", driver), "cuda");
    }
}

#[test]
fn standard_headers_work_with_every_compiler() {
    let source = "#include <assert.h>\n#include <float.h>\n#include <limits.h>\n#include <math.h>\n#include <stdio.h>\n\
        #include <stdint.h>\n#include <stdlib.h>\n#include <cmath>\n#include <cstdint>\n\
        constexpr float huge = INFINITY;\n\
        static_assert(sizeof(std::int64_t) == 8 && uint8_t(-1) == UINT8_MAX && INT_MIN + INT_MAX == -1, \"\");\n\
        static_assert(huge > FLT_MAX && 1 + FLT_EPSILON > 1 && 1 + FLT_EPSILON / 2 == 1, \"\");\n\
        __global__ void k(float *y) { *y = std::isnan(NAN) * std::sqrt(*y) + fabs(M_PI) + std::pow(*y, 2); }";
    for driver in DRIVERS {
        assert_compiles(project("cuda", source).env("EMULATED_GPU_DRIVER", driver), "cuda");
    }
    assert_compiles(project("hip", source), "hip");
}

#[test]
fn flags_for_the_host_are_left_out_and_the_others_reach_nvrtc() {
    let project = project("cuda", &FILL.replace("= 1", "= ONE"));
    project.edit(
        "e.toml",
        "passes = 2",
        "flags = ['-O3 -DONE=1', '-Xcompiler', '-Wall', '-Xptxas', '-O3']\npasses = 2",
    );
    assert_eq!(project.run(0)[0]["status"], "ok");
    project.edit("e.toml", "'-Xcompiler', ", "");
    assert_failure(&project.run(1)[0], "build_failed", "-Wall");
}

#[test]
fn the_stream_is_held_while_each_batch_is_queued() {
    for (api, prefix, launch) in [("cuda", "cu", "cuLaunchKernel"), ("hip", "hip", "hipModuleLaunchKernel")] {
        let project = project(api, FILL).env("EMULATED_GPU_LAUNCH_MS", "2");
        // That is more launches than the driver's queue holds.
        project.runner_ok("run e.toml --set backend.kernel.passes=1300 --set backend.kernel.energy=false");
        assert_eq!(project.rows("show e.toml")[0]["time"], 0.002);
        let launches = format!("{launch}\n").repeat(128);
        let batch = format!("{prefix}LaunchHostFunc\n{prefix}EventRecord\n{launches}{prefix}EventRecord\n");
        assert_eq!(project.read("calls").matches(&batch).count(), 10);
    }
}

#[test]
fn a_stream_that_cannot_be_held_is_timed_with_a_warning() {
    let project = project("cuda", FILL);
    project.runner_ok("run e.toml --set measure.repeat=4").stderr_lacks("latency");
    let project = project.env("EMULATED_GPU_FAIL", "cuLaunchHostFunc 801");
    project.runner_ok("run e.toml --set measure.repeat=4").stderr_has("include the latency of launches");
}

#[test]
fn energy_is_within_two_percent_and_is_not_reported_under_mig() {
    let project = project("cuda", FILL);
    let row = &project.run(0)[0];
    // The emulated counter rises at 250 W. The bound holds at any speed, since a slow reader takes a longer interval.
    assert!((number(row, "energy") / number(row, "time") / 250.0 - 1.0).abs() < 0.021, "{row}");
    let project = project.env("EMULATED_GPU_MIG", "1");
    project.runner_ok("run e.toml").stderr_has("isn't measured under MIG");
    assert_eq!(project.rows("show e.toml")[0]["energy"], json!(null));
}

#[test]
fn nvidias_opencl_is_not_held_to_the_block_size_that_it_reports() {
    let project = TestProject::with(&format!(
        "params.width = [256, 512, 1024]\n[backend.kernel]\nsource = 'k.cl'\nname = 'k'\nsize = 1024\n\
         block = '{{{{ width }}}}'\nargs.y = {{ type = 'f32', shape = 1024, min = 1, max = 1 }}\n{ONCE}"
    ));
    project.write("k.cl", "__kernel void k(__global float *y) { y[get_global_id(0)] = 1; }");
    let source = repo_path("tests/fixtures/nvidia_opencl.c");
    project.shell_ok(&format!("cc -shared -fPIC -o quirks.so '{source}' -Wl,--no-as-needed -l:libOpenCL.so.1"));
    let rows = project.env_path("OPENCL_DYLIB_PATH", "quirks.so").run(0);
    assert!(rows[0]["status"] == "ok" && rows[1]["status"] == "ok", "{rows:?}");
    assert_failure(&rows[2], "unsupported", "too many registers");
}
