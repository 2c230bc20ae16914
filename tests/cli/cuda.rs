//! Tests of `device = "cuda"` without a GPU. The real NVRTC compiles the kernels, and an emulated driver runs them.

use serde_json::json;

use crate::project::{TestProject, assert_cells, assert_failure, capture, number, repo_path};

/// `fills_late` writes past its array from its third launch on.
const KERNELS: &str = "#define KERNEL(name) __global__ void name(int n, float *y)
#define I int(blockIdx.x * blockDim.x + threadIdx.x)
__device__ int launches;
KERNEL(fills) { if (I < n) y[I] = 1; }
KERNEL(fills_late) { if (I < n) y[I] = 1; if (I == 0 && ++launches > 2) y[n] = 1; }
KERNEL(illegal) { y[1LL << 44] = 1; }
KERNEL(hangs) { while (*(volatile int *)&launches == 0) {} }
__launch_bounds__(64) KERNEL(narrow) {}
KERNEL(idle) {}
";

/// An experiment on the kernels of [`KERNELS`] that `names` lists as a TOML value.
fn kernel_project(names: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params.name = {names}\n[backend.kernel]\nsource = 'k.cu'\nname = '{{{{ name }}}}'\nsize = 1000\nblock = 128\n\
         passes = 2\nargs.n = {{ type = 'i32', value = 1000 }}\n\
         args.y = {{ type = 'f32', shape = 1000, min = 1, max = 1 }}\n[measure]\nrepeat = 2\n[[override]]\n\
         when = \"name == 'hangs'\"\nmeasure.timeout = '8s'\n"
    ));
    project.write("k.cu", KERNELS);
    emulated(project, "cuda")
}

/// Gives a project's programs the environment of `scripts/emulate-gpu API`. The driver logs its calls to `calls`.
pub fn emulated(project: TestProject, api: &str) -> TestProject {
    // All tests share the emulator's build, and the kernels that it has compiled for the CPU.
    let mut script = std::process::Command::new(repo_path("scripts/emulate-gpu"));
    script.args([api, "--", "env", "-0"]).env("EMULATED_GPU_CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/emulator"));
    let environment = capture(&mut script).exits(0).stdout;
    let variables = environment.split('\0').filter_map(|entry| entry.split_once('='));
    let is_wanted = |name: &str| ["LD_", "EMULATED_", "ROCM_PATH", "VIRTUAL_ENV"].iter().any(|it| name.starts_with(it));
    let project = variables.filter(|(name, _)| is_wanted(name)).fold(project, |it, (name, value)| it.env(name, value));
    project.env("CUDA_VISIBLE_DEVICES", "0").env("HIP_VISIBLE_DEVICES", "0").env_path("EMULATED_GPU_LOG", "calls")
}

#[test]
fn a_launch_is_timed_by_events_and_reports_the_drivers_metrics() {
    let project = kernel_project("'fills'").env("EMULATED_GPU_LAUNCH_MS", "2").env("EMULATED_GPU_THROTTLE", "4");
    project.runner_ok("run e.toml --set backend.kernel.shared_memory=100000").stderr_has("slowed by its power cap");
    let row = &project.rows("show e.toml")[0];
    // Two blocks fit in a multiprocessor's shared memory, and it has room for 2048 threads.
    assert_cells(row, json!({"time": 0.002, "shared_memory": 100_000.0, "occupancy": 0.125, "clock": 1500.0}));
    assert!(number(row, "energy") > 0.0 && (4.0..32.0).contains(&number(row, "registers")));
    let timed =
        "cuEventRecord\ncuLaunchKernel\ncuLaunchKernel\ncuEventRecord\ncuEventSynchronize\ncuEventElapsedTime\n";
    assert!(project.read("calls").contains(timed) && !project.read("calls").contains("cuMemset"));
    project.runner_ok("run e.toml --set backend.kernel.cold_cache=true");
    assert!(project.read("calls").contains("cuMemsetD8_v2\n"));
    assert_eq!(project.rows("show e.toml")[0]["time"], 0.002, "emptying the cache isn't timed");
}

#[test]
fn a_sticky_error_or_a_hang_fails_only_its_point() {
    let project = kernel_project("['illegal', 'hangs', 'narrow', 'idle', 'absent', 'fills']");
    let rows = project.run(1);
    let failures = [
        ("crashed", "illegal memory access"),
        ("timeout", "limit"),
        ("unsupported", "only 64 threads"),
        ("wrong", "never written"),
        ("build_failed", "absent"),
    ];
    rows.iter().zip(failures).for_each(|(row, (status, reason))| assert_failure(row, status, reason));
    assert_eq!(rows[5]["samples"], 2);
    let workers = project.read("calls").matches("cuDevicePrimaryCtxRetain").count();
    assert_eq!(workers, 3, "only the illegal access and the hang need a fresh worker");
    project.assert_no_live_processes();
}

#[test]
fn a_launch_that_lacks_resources_is_unsupported() {
    let project = kernel_project("'fills'").env("EMULATED_GPU_FAIL", "cuLaunchKernel 701");
    assert_failure(&project.run(1)[0], "unsupported", "701");
}

#[test]
fn an_overrun_in_a_timed_pass_is_found_on_the_device() {
    let rows = kernel_project("['fills_late', 'fills']").run(1);
    assert_failure(&rows[0], "wrong", "in the timed passes: it wrote outside `y`");
    assert_eq!(rows[1]["samples"], 2);
}

#[test]
fn a_gpu_that_is_briefly_out_of_memory_is_tried_again() {
    for call in ["cuDevicePrimaryCtxRetain", "cuMemAlloc_v2", "cuModuleLoadData", "cuLaunchKernel"] {
        let project = kernel_project("'fills'").env("EMULATED_GPU_FAIL", format!("{call} 2 full"));
        project.write("full", "2");
        assert_eq!((&project.run(0)[0]["samples"], project.read("full").trim()), (&json!(2), "0"), "{call}");
    }
}

#[test]
fn a_point_that_finds_no_free_memory_is_resumed_and_one_that_can_never_fit_is_not() {
    let project = kernel_project("['fills', 'idle']").env("EMULATED_GPU_FAIL", "cuMemAlloc_v2 2 full");
    // Its array fits on the device once, but the reference needs a copy.
    let settings = "args.y.shape = 1_200_000_000, reference.name = 'fills'";
    project.append("e.toml", &format!("[[override]]\nwhen = \"name == 'idle'\"\nbackend.kernel = {{ {settings} }}\n"));
    project.write("full", "1000");
    let rows = project.run(1);
    assert_failure(&rows[0], "lost", "`--resume` tries again");
    assert_failure(&rows[1], "unsupported", "9600000000 bytes of memory");
    project.write("full", "0");
    project.runner_ok("run e.toml --resume");
    assert_eq!(project.column("show e.toml", "status"), json!(["ok", "unsupported"]));
}

#[test]
fn a_damaged_cubin_is_compiled_again() {
    let project = kernel_project("'fills'");
    project.run(0);
    project.shell_ok("truncate -s 10 cache/runner/kernels/*.cuda");
    assert_eq!(project.run(0)[0]["samples"], 2);
}

#[test]
fn a_device_that_is_newer_than_nvrtc_gets_ptx() {
    assert_eq!(kernel_project("'fills'").env("EMULATED_GPU_ARCH", "sm_990").run(0)[0]["samples"], 2);
}

#[test]
fn arguments_are_checked_against_the_ptx() {
    let project = kernel_project("'fills'");
    let output = project.runner("run e.toml --set backend.kernel.args.n.type=i64").exits(1);
    output.stderr_has("parameter 1 is an integer or pointer of 4 bytes");
    project.write("k.cu", "__global__ void fills(double2 n, float *y) { y[0] = n.y; }");
    project.runner("run e.toml").exits(1).stderr_has("parameter 1 is a structure");
    assert!(!project.read("calls").contains("cuLaunchKernel"));
}

#[test]
fn a_driver_that_cannot_be_used_exits_3_with_a_remedy() {
    for (variable, value, cause) in [
        ("EMULATED_GPU_FAIL", "cuInit 100", "finds no device"),
        ("EMULATED_GPU_FAIL", "cuInit 34", "stub"),
        ("EMULATED_GPU_DRIVER", "11080", "upgrade"),
    ] {
        let project = kernel_project("'fills'").env(variable, value);
        project.runner("run e.toml").exits(3).stderr_has(cause);
        project.runner_ok("doctor").stdout_has(cause);
    }
}

#[test]
fn each_driver_gets_the_nvrtc_of_its_own_major_version() {
    for (driver, nvrtc) in [("12040", "NVRTC 12."), ("13000", "NVRTC 13.")] {
        let project = kernel_project("'fills'").env("EMULATED_GPU_DRIVER", driver);
        project.runner_ok("doctor").stdout_has(nvrtc);
        assert_eq!(project.run(0)[0]["samples"], 2);
    }
}
