//! Tests of `device = "hip"` without a GPU. The real hiprtc compiles the kernels, and an emulated runtime runs them.

use serde_json::json;

use crate::cuda::emulated;
use crate::project::{ONCE, TestProject, assert_cells, assert_failure, column, number};

const KERNELS: &str = "#include <hip/hip_runtime.h>
#include <stdint.h>
#define I int32_t(blockIdx.x * blockDim.x + threadIdx.x)
template <typename T, int value> __global__ void fill(int n, T *y) { if (I < n) y[I] = value; }
__global__ void illegal(int n, float *y) { y[1LL << 44] = 1; }
__launch_bounds__(64) __global__ void narrow(int n, float *y) {}
";

/// An experiment on the kernels of [`KERNELS`] that `names` lists as a TOML value.
fn kernel_project(names: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params.name = {names}\n[backend.kernel]\nsource = 'k.hip'\nname = '{{{{ name }}}}'\nsize = 1000\nblock = 96\n\
         passes = 2\nargs.n = {{ type = 'i32', value = 1000 }}\n\
         args.y = {{ type = 'f32', shape = 1000, min = 1, max = 1 }}\n{ONCE}"
    ));
    project.write("k.hip", KERNELS);
    emulated(project, "hip")
}

const FILL: &str = "'fill<float, 1>'";

#[test]
fn a_kernel_is_compiled_for_the_device_and_its_occupancy_counts_whole_wavefronts() {
    // Shared memory leaves room for two blocks. Their 96 threads take two wavefronts of 64, or three of 32.
    for (arch, lanes) in [("gfx90a", 128.0), ("gfx942", 128.0), ("gfx1100", 96.0)] {
        let project = kernel_project(FILL).env("EMULATED_GPU_ARCH", arch).env("EMULATED_GPU_LAUNCH_MS", "2");
        project.runner_ok("doctor").stdout_has(&format!("({arch})")).stdout_has("HIP 6.3, hiprtc");
        project.runner_ok("run e.toml --set backend.kernel.shared_memory=30000").stderr_has("Device: hip");
        let row = &project.rows("show e.toml")[0];
        assert_cells(row, json!({"time": 0.002, "shared_memory": 30_000.0, "occupancy": 2.0 * lanes / 2_048.0}));
        assert!(number(row, "registers") > 0.0 && row.get("energy").is_none(), "{row}");
    }
}

#[test]
fn a_hip_profile_applies_by_itself_and_sees_the_wavefront_size() {
    let project = kernel_project(FILL);
    project.edit("e.toml", "k.hip", "k.cu");
    project.write("k.cu", KERNELS);
    let profile = "[profile.hip]\nwhen = \"host.gpu_api == 'hip'\"\nbackend.kernel.device = 'hip'\n";
    project.append("e.toml", &format!("\n{profile}derived.lanes = 'device.warp_size'\n"));
    assert_cells(&project.run(0)[0], json!({"status": "ok", "lanes": 64}));
}

#[test]
fn a_fault_that_ends_the_worker_fails_only_its_point() {
    let project = kernel_project(&format!("['illegal', 'narrow', 'fill<float, 2>', 'absent', {FILL}]"));
    let rows = project.run(1);
    assert_eq!(column(&rows, "status"), json!(["crashed", "unsupported", "wrong", "build_failed", "ok"]));
    assert_failure(&rows[1], "unsupported", "only 64 threads");
    assert_failure(&rows[3], "build_failed", "undeclared identifier 'absent'");
    project.assert_no_live_processes();
}

#[test]
fn arguments_are_checked_against_the_code_object() {
    let project = kernel_project(FILL);
    for (setting, message) in [
        ("args.n.type=i64", "parameter 1 is a value of 4 bytes"),
        ("args.z={type='i32',value=1}", "it takes 2, and is given 3"),
    ] {
        project.runner(&format!("run e.toml --set \"backend.kernel.{setting}\"")).exits(1).stderr_has(message);
    }
    project.edit("k.hip", "(int n, T *y) { if (I < n)", "(T *n, T *y) {");
    project.runner("run e.toml").exits(1).stderr_has("parameter 1 is a pointer");
    assert!(!project.read("calls").contains("hipModuleLaunchKernel"));
}

#[test]
fn one_kernel_can_be_launched_twice_in_a_pass() {
    let project = kernel_project(FILL);
    project.edit("e.toml", "name = '{{ name }}'", "launch = [{ name = '{{ name }}' }, { name = '{{ name }}' }]");
    assert_eq!(project.run(0)[0]["status"], "ok");
}

#[test]
fn a_launch_beyond_the_limits_of_hip_is_unsupported() {
    for (setting, reason) in [("size=4294967296", "in the whole grid"), ("shared_memory=70000", "allows 65536")] {
        let project = kernel_project(FILL);
        project.runner(&format!("run e.toml --set backend.kernel.{setting}")).exits(1);
        assert_failure(&project.rows("show e.toml")[0], "unsupported", reason);
    }
}

#[test]
fn a_runtime_that_cannot_be_used_exits_3_with_a_remedy() {
    for (variable, value, cause) in
        [("EMULATED_GPU_FAIL", "hipInit 100", "/dev/kfd"), ("ROCM_PATH", "/nonexistent", "hiprtc (libhiprtc.so.6)")]
    {
        let project = kernel_project(FILL).env(variable, value);
        project.runner("run e.toml").exits(3).stderr_has(cause);
        project.runner_ok("plan e.toml").stderr_has("typical GPU");
    }
}
