//! Tests of `device = "opencl"`, on whichever device the machine has. In CI that is PoCL.

use serde_json::json;

use crate::project::{TestProject, assert_all, assert_failure, column, number, repo_path};
use crate::shallow_water::ODD_GRID;
use crate::shipped::run_quick;

/// A project whose kernel doubles an array by way of dynamic shared memory. The kernel gets its parameters as macros,
/// as it would from other tuners.
fn doubling_project(params: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "[params]\n{params}\n[backend.kernel]\nsource = 'k.cl'\nname = 'twice'\nsize = 4096\n\
         block = '{{{{ block_size_x }}}}'\nshared_memory = '{{{{ 4 * block_size_x }}}}'\nflags = ['-DTWO=2']\n\
         reference = {{ source = 'plain.cl', name = 'plain' }}\n[backend.kernel.args]\n\
         n = {{ type = 'i32', value = 4096 }}\nx = {{ type = 'f32', shape = 4096, fill = 'random', role = 'in' }}\n\
         y = {{ type = 'f32', shape = 4096 }}\n[measure]\nrepeat = 2\n"
    ));
    let kernel = "__kernel void twice(int n, __global const float *x, __global float *y, __local float *tile) {
        int i = get_global_id(0), t = get_local_id(0);
        tile[block_size_x - 1 - t] = x[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        body;
        y[i] = TWO * tile[block_size_x - 1 - t];
    }";
    let reference = "__kernel void plain(int n, __global const float *x, __global float *y) {
        y[get_global_id(0)] = 2 * x[get_global_id(0)];
    }";
    project.write("k.cl", kernel);
    project.write("plain.cl", reference);
    project
}

#[test]
fn every_gpu_kernel_agrees_with_the_reference() {
    let flags = format!("--profile opencl {ODD_GRID} --set params.block_width=[32] --set params.block_height=[8]");
    let (output, rows) = run_quick(&TestProject::new(), "autotune", &flags);
    output.stderr_has("Device: opencl");
    assert_eq!(rows.len(), 7 * 2);
    assert_all(&rows, |row| number(row, "shared_memory") >= 3.0 * 4.0 * 100.0);
}

#[test]
fn a_failure_on_the_device_fails_only_its_point() {
    let failures = [
        ("oops", "build_failed", "oops"),
        ("_Pragma(\"clang __debug crash\")", "build_failed", "compiler failed"),
        ("y[(1L << 44) + i] = 1", "crashed", ""),
        ("while (((volatile __global float *)x)[0] > 0) {}", "timeout", "limit"),
        ("if (i == 9) return", "wrong", "y[9] was never written"),
        ("if (i == 0) y[n] = 1", "wrong", "wrote outside `y`"),
    ];
    let bodies = json!([&failures.map(|(body, ..)| body)[..], &["i += 0"]].concat());
    let project = doubling_project(&format!("block_size_x = 64\nbody = {bodies}"));
    project.append("e.toml", "[[override]]\nwhen = \"'while' in body\"\nmeasure.timeout = '15s'\n");
    let rows = project.run(1);
    rows.iter().zip(failures).for_each(|(row, (_, status, reason))| assert_failure(row, status, reason));
    assert_eq!(rows[6]["samples"], 2);
    project.assert_no_live_processes();
}

#[test]
fn a_fault_in_a_timed_pass_is_found_on_the_device() {
    let bodies = json!(["if (n > 1) y[-1] = 1", "if (n > 1) ((__global float *)x)[0] = 7", "i += 0"]);
    let project = doubling_project(&format!("block_size_x = 64\nbody = {bodies}"));
    project.edit("e.toml", "{ type = 'i32', value = 4096 }", "{ type = 'pass' }");
    project.edit("e.toml", "size = 4096\n", "size = 4096\npasses = 3\n");
    let rows = project.run(1);
    assert_failure(&rows[0], "wrong", "in the timed passes: it wrote outside `y`");
    assert_failure(&rows[1], "wrong", "in the timed passes: `x` was changed");
    assert_eq!(rows[2]["samples"], 2);
}

#[test]
fn a_point_beyond_the_devices_limits_is_unsupported_and_not_compiled() {
    let project = doubling_project("block_size_x = { values = '[32, 2 * device.max_threads]' }\nbody = 'i += 0'");
    project.runner_ok("run e.toml --out run --set backend.kernel.cold_cache=true");
    let rows = project.rows("show run");
    assert_eq!(column(&rows, "status"), json!(["ok", "unsupported"]));
    assert_failure(&rows[1], "unsupported", "threads in a block");
    assert_eq!(project.path("cache/runner/kernels").read_dir().unwrap().count(), 2, "the reference and one candidate");
    assert!(project.read("run/journal.jsonl").contains("\"max_threads\""));
}

#[test]
fn arguments_that_do_not_fit_the_signature_are_named_before_launch() {
    let project = doubling_project("block_size_x = 32\nbody = 'i += 0'");
    for (set, cause) in [
        ("n.type=f32", "parameter 1 is `int`"),
        ("y.type=f64", "`y` is an array of f64"),
        ("more={type='i32',value=1}", "it takes 3, and is given 4"),
    ] {
        project.runner(&format!("run e.toml --set \"backend.kernel.args.{set}\"")).exits(1).stderr_has(cause);
    }
}

#[test]
fn a_missing_device_exits_3_but_can_be_planned_for() {
    let project = doubling_project("block_size_x = 32\nbody = 'i += 0'");
    project.runner("run e.toml --set backend.kernel.device_id=Z9000").exits(3).stderr_has("no opencl device `Z9000`");
    let project = project.env("OCL_ICD_VENDORS", "/nonexistent").env("CUDA_VISIBLE_DEVICES", "");
    project.runner("run e.toml").exits(3).stderr_has("pocl-opencl-icd");
    let main_job = repo_path("experiments/autotune.toml");
    project.runner(&format!("run '{main_job}' --profile cuda")).exits(3).stderr_has("CUDA driver");
    let count = project.runner_ok(&format!("plan '{main_job}' --profile cuda --count")).stdout;
    assert_eq!(count, format!("{}\n", 7 * 25 * 25));
    // Without a GPU, the main job is for the CPU.
    project.runner_ok(&format!("plan '{main_job}'")).stdout_has("streaming (2)");
}
