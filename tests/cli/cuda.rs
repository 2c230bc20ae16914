//! Tests of `device = "cuda"` without a GPU. The real NVRTC compiles the kernels, and a fake driver takes the calls.

use serde_json::json;

use crate::project::{TestProject, assert_cells, assert_failure, number, repo_path};

/// An experiment on the kernels of `k.cu`, which `names` lists as a TOML value.
fn kernel_project(names: &str) -> TestProject {
    add_fake_driver(TestProject::with(&format!(
        "params.name = {names}\n[backend.kernel]\nsource = 'k.cu'\nname = '{{{{ name }}}}'\nsize = 1000\nblock = 128\n\
         passes = 2\nargs.n = {{ type = 'i32', value = 1000 }}\n\
         args.y = {{ type = 'f32', shape = 1000, min = 1, max = 1 }}\n[measure]\nrepeat = 2\n[[override]]\n\
         when = \"name == 'hangs'\"\nmeasure.timeout = '8s'\n"
    )))
}

/// Builds the fake driver, which logs its calls to the file `calls`. Also writes `k.cu`, with a kernel for each name
/// that the fake reacts to.
pub fn add_fake_driver(project: TestProject) -> TestProject {
    let source = repo_path("tests/fixtures/fake_cuda.c");
    project.shell_ok(&format!("mkdir lib && cc -shared -fPIC -o lib/libcuda.so '{source}'"));
    project.shell_ok("cp lib/libcuda.so lib/libnvidia-ml.so.1");
    let kernel = |name| format!("__global__ void {name}(int n, float *y) {{ y[threadIdx.x] = n; }}\n");
    project.write("k.cu", ["fills", "fills_late", "illegal", "hangs", "greedy", "idle"].map(kernel).concat());
    project.env_path("LD_LIBRARY_PATH", "lib").env_path("FAKE_CUDA_LOG", "calls")
}

#[test]
fn every_cuda_kernel_compiles_and_takes_its_arguments() {
    let project = add_fake_driver(TestProject::new());
    let (file, sizes) = (repo_path("experiments/autotune.toml"), "--set params.nx=64 --set params.ny=64");
    let line = format!("run '{file}' --profile quick {sizes} --out run");
    project.runner(&line).exits(1).stderr_has("Device: cuda, Fake GPU");
    let rows = project.rows("show run");
    assert_eq!(rows.len(), 7 * 4);
    // The fake computes nothing, so a wrong answer shows that the kernel was launched.
    rows.iter().for_each(|row| assert_failure(row, "wrong", "should be"));
}

#[test]
fn a_launch_is_timed_by_events_and_reports_the_drivers_metrics() {
    let project = kernel_project("'fills'");
    project.runner_ok("run e.toml --set backend.kernel.shared_memory=100000").stderr_has("slowed by its power cap");
    let row = &project.rows("show e.toml")[0];
    assert_cells(row, json!({"time": 0.002, "registers": 40.0, "shared_memory": 100_512.0}));
    assert_cells(row, json!({"occupancy": 0.5, "clock": 1500.0}));
    assert!(number(row, "energy") > 0.0);
    let timed =
        "cuEventRecord\ncuLaunchKernel\ncuLaunchKernel\ncuEventRecord\ncuEventSynchronize\ncuEventElapsedTime\n";
    assert!(project.read("calls").contains(timed));
    assert!(project.read("calls").contains("cuFuncSetAttribute") && !project.read("calls").contains("cuMemset"));
    project.runner_ok("run e.toml --set backend.kernel.cold_cache=true");
    assert!(project.read("calls").contains("cuMemsetD8_v2\ncuEventRecord\ncuLaunchKernel\ncuEventRecord\n"));
}

#[test]
fn a_sticky_error_or_a_hang_fails_only_its_point() {
    let project = kernel_project("['illegal', 'hangs', 'greedy', 'idle', 'absent', 'fills']");
    let rows = project.run(1);
    let failures = [
        ("crashed", "illegal memory access"),
        ("timeout", "limit"),
        ("unsupported", "701"),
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
fn an_overrun_in_a_timed_pass_is_found_on_the_device() {
    let rows = kernel_project("['fills_late', 'fills']").run(1);
    assert_failure(&rows[0], "wrong", "in the timed passes: it wrote outside `y`");
    assert_eq!(rows[1]["samples"], 2);
}

#[test]
fn a_gpu_that_is_briefly_out_of_memory_is_tried_again() {
    for call in ["cuDevicePrimaryCtxRetain", "cuMemAlloc_v2", "cuModuleLoadData", "cuLaunchKernel"] {
        let project = kernel_project("'fills'").env("FAKE_CUDA_FULL", call);
        project.write("full", "2");
        assert_eq!((&project.run(0)[0]["samples"], project.read("full").trim()), (&json!(2), "0"), "{call}");
    }
}

#[test]
fn a_point_that_finds_no_free_memory_is_resumed_and_one_that_can_never_fit_is_not() {
    let project = kernel_project("['fills', 'idle']").env("FAKE_CUDA_FULL", "cuMemAlloc_v2");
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
fn the_kernels_of_scripts_gpu_check_compile() {
    let project = add_fake_driver(TestProject::new());
    project.runner(&format!("run '{}' --out faults", repo_path("tests/gpu/faults.toml"))).exits(1);
    let statuses = project.column("show faults", "status");
    assert_eq!(
        statuses,
        json!(["wrong", "wrong", "wrong", "build_failed", "wrong", "unsupported", "wrong", "unsupported"])
    );
    let settings = "--set params.nx=64 --set params.ny=64 --set params.block_width=8 --set params.block_height=8 \
        --set objective.baseline.code=copy";
    project.runner_ok(&format!("run '{}' {settings} --out ceiling", repo_path("tests/gpu/ceiling.toml")));
    assert_eq!(project.column("show ceiling", "status"), json!(["ok", "wrong"]));
    let plans = project.rows(&format!("plan '{}' --where \"library == 'generated'\"", repo_path("tests/gpu/fft.toml")));
    assert!(plans.len() == 30 && plans.iter().all(|row| row["reason"].is_null()), "{plans:?}");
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
        ("FAKE_CUDA_INIT", "100", "finds no device"),
        ("FAKE_CUDA_INIT", "34", "stub"),
        ("FAKE_CUDA_VERSION", "11080", "upgrade"),
    ] {
        let project = kernel_project("'fills'").env(variable, value);
        project.runner("run e.toml").exits(3).stderr_has(cause);
        project.runner_ok("doctor").stdout_has(cause);
    }
}

#[test]
fn each_driver_gets_the_nvrtc_of_its_own_major_version() {
    for (driver, nvrtc) in [("12040", "NVRTC 12."), ("13000", "NVRTC 13.")] {
        let project = kernel_project("'fills'").env("FAKE_CUDA_VERSION", driver);
        project.runner_ok("doctor").stdout_has(nvrtc);
        assert_eq!(project.run(0)[0]["samples"], 2);
    }
}
