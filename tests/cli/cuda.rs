//! `device = "cuda"` without a GPU: the real NVRTC compiles, and a fake driver takes the calls.

use serde_json::json;

use crate::lab::{Lab, assert_fault, column, number, project};

fn with_fake_driver(experiment: &str) -> Lab {
    add_fake_driver(Lab::with(experiment))
}

pub fn add_fake_driver(lab: Lab) -> Lab {
    let build = format!(
        "mkdir lib && cc -shared -fPIC -o lib/libcuda.so '{}' && cp lib/libcuda.so lib/libnvidia-ml.so.1",
        project("tests/fixtures/fake_cuda.c")
    );
    lab.shell(&build).exits(0);
    lab.write(
        "k.cu",
        ["fills", "illegal", "hangs", "greedy", "idle"]
            .map(|name| format!("__global__ void {name}(int n, float *y) {{ y[threadIdx.x] = n; }}\n"))
            .concat(),
    );
    let (folder, log) = (lab.path("lib"), lab.path("calls"));
    lab.env("LD_LIBRARY_PATH", folder).env("FAKE_CUDA_LOG", log)
}

const FILLING: &str = "[backend.kernel]\nsource = 'k.cu'\nname = '{{ name }}'\nsize = 1000\nblock = 128\npasses = 2\n\
    args.n = { type = 'i32', value = 1000 }\nargs.y = { type = 'f32', shape = 1000, min = 1, max = 1 }\n[measure]\nrepeat = 2\n";

#[test]
fn every_cuda_kernel_compiles_and_takes_its_arguments() {
    let lab = with_fake_driver("");
    let sizes = "--set params.nx=64 --set params.ny=64";
    lab.runner(&format!("run '{}' --profile quick {sizes} --out run", project("experiments/autotune.toml")))
        .exits(1)
        .says("Device: cuda, Fake GPU");
    let rows = lab.rows("show run");
    assert_eq!(rows.len(), 7 * 4);
    // They got as far as being launched, and the fake computes nothing.
    rows.iter().for_each(|row| assert_fault(row, "wrong", "should be"));
}

#[test]
fn a_launch_is_timed_by_events_and_reports_what_the_driver_tells() {
    let lab = with_fake_driver(&format!("params.name = 'fills'\n{FILLING}"));
    lab.runner("run e.toml --set backend.kernel.shared_memory=100000").exits(0).says("slowed by its power cap");
    let row = &lab.rows("show e.toml")[0];
    assert_eq!(
        ["time", "registers", "shared_memory", "occupancy", "clock"].map(|name| number(row, name)),
        [0.002, 40.0, 100_512.0, 0.5, 1500.0]
    );
    assert!(number(row, "energy") > 0.0);
    assert!(lab.read("calls").contains(
        "cuEventRecord\ncuLaunchKernel\ncuLaunchKernel\ncuEventRecord\ncuEventSynchronize\ncuEventElapsedTime\n"
    ));
    assert!(lab.read("calls").contains("cuFuncSetAttribute") && !lab.read("calls").contains("cuMemset"));
    lab.runner("run e.toml --set backend.kernel.cold_cache=true").exits(0);
    assert!(lab.read("calls").contains("cuMemsetD8_v2\ncuEventRecord\ncuLaunchKernel\ncuEventRecord\n"));
}

#[test]
fn a_poisoned_context_or_a_hang_costs_one_point() {
    let lab = with_fake_driver(&format!(
        "params.name = ['illegal', 'hangs', 'greedy', 'idle', 'absent', 'fills']\n{FILLING}[[override]]\nwhen = \"name == 'hangs'\"\nmeasure.timeout = '8s'\n"
    ));
    let rows = lab.run(1);
    let faults = [
        ("crashed", "illegal memory access"),
        ("timeout", "limit"),
        ("unsupported", "701"),
        ("wrong", "never written"),
        ("build_failed", "absent"),
    ];
    rows.iter().zip(faults).for_each(|(row, (status, reason))| assert_fault(row, status, reason));
    assert_eq!(rows[5]["samples"], 2);
    assert_eq!(
        lab.read("calls").matches("cuDevicePrimaryCtxRetain").count(),
        3,
        "a fresh worker after the fault and after the hang only"
    );
    lab.assert_no_survivors();
}

#[test]
fn the_kernels_of_the_hardware_check_compile() {
    let lab = with_fake_driver("");
    lab.runner(&format!("run '{}' --out faults", project("tests/gpu/faults.toml"))).exits(1);
    let statuses = column(&lab.rows("show faults"), "status");
    assert_eq!(statuses, json!(["wrong", "wrong", "wrong", "build_failed", "wrong", "unsupported", "wrong", "wrong"]));
    let settings = "--set params.nx=64 --set params.ny=64 --set params.block_width=8 --set params.block_height=8 --set objective.baseline.code=copy";
    lab.runner(&format!("run '{}' {settings} --out ceiling", project("tests/gpu/ceiling.toml"))).exits(0);
    assert_eq!(column(&lab.rows("show ceiling"), "status"), json!(["ok", "wrong"]));
    let plans = lab.rows(&format!("plan '{}' --where \"library == 'generated'\"", project("tests/gpu/fft.toml")));
    assert!(plans.len() == 30 && plans.iter().all(|row| row["reason"].is_null()), "{plans:?}");
}

#[test]
fn arguments_are_checked_against_the_ptx() {
    let lab = with_fake_driver(&format!("params.name = 'fills'\n{FILLING}"));
    lab.runner("run e.toml --set backend.kernel.args.n.type=i64")
        .exits(1)
        .says("parameter 1 is an integer or pointer of 4 bytes");
    lab.write("k.cu", "__global__ void fills(double2 n, float *y) { y[0] = n.y; }");
    lab.runner("run e.toml").exits(1).says("parameter 1 is a structure");
    assert!(!lab.read("calls").contains("cuLaunchKernel"));
}

#[test]
fn a_driver_that_cannot_be_used_exits_3_with_a_remedy() {
    for (variable, value, cause) in [
        ("FAKE_CUDA_INIT", "100", "finds no device"),
        ("FAKE_CUDA_INIT", "34", "stub"),
        ("FAKE_CUDA_VERSION", "11080", "upgrade"),
    ] {
        let lab = with_fake_driver(&format!("params.name = 'fills'\n{FILLING}")).env(variable, value);
        lab.runner("run e.toml").exits(3).says(cause);
        lab.runner("doctor").exits(0).prints(cause);
    }
}

#[test]
fn each_driver_gets_the_nvrtc_of_its_own_major_version() {
    for (driver, nvrtc) in [("12040", "NVRTC 12."), ("13000", "NVRTC 13.")] {
        let lab = with_fake_driver(&format!("params.name = 'fills'\n{FILLING}")).env("FAKE_CUDA_VERSION", driver);
        lab.runner("doctor").exits(0).prints(nvrtc);
        assert_eq!(lab.run(0)[0]["samples"], 2);
    }
}
