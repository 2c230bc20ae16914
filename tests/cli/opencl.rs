//! `device = "opencl"`, on whatever device there is. In CI that is PoCL.

use serde_json::json;

use crate::lab::{Lab, assert_fault, column, number, project};
use crate::shallow_water::AWKWARD_GRID;
use crate::shipped::quick;

/// Reverses each block through dynamic shared memory. Its parameters are macros, as in other tuners.
fn reversing(params: &str) -> Lab {
    let lab = Lab::with(&format!(
        "[params]\n{params}\n[backend.kernel]\nsource = 'k.cl'\nname = 'twice'\nsize = 4096\nblock = '{{{{ block_size_x }}}}'\nshared_memory = '{{{{ 4 * block_size_x }}}}'\n\
         flags = ['-DTWO=2']\nreference = {{ source = 'plain.cl', name = 'plain' }}\n[backend.kernel.args]\nn = {{ type = 'i32', value = 4096 }}\n\
         x = {{ type = 'f32', shape = 4096, fill = 'random', role = 'in' }}\ny = {{ type = 'f32', shape = 4096 }}\n[measure]\nrepeat = 2\n"
    ));
    lab.write(
        "k.cl",
        "__kernel void twice(int n, __global const float *x, __global float *y, __local float *tile) {\n int i = get_global_id(0), t = get_local_id(0);\n\
         tile[block_size_x - 1 - t] = x[i];\n barrier(CLK_LOCAL_MEM_FENCE);\n body;\n y[i] = TWO * tile[block_size_x - 1 - t];\n}\n",
    );
    lab.write("plain.cl", "__kernel void plain(int n, __global const float *x, __global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }\n");
    lab
}

#[test]
fn every_gpu_kernel_agrees_with_the_reference() {
    let (outcome, rows) = quick(
        &Lab::new(),
        "autotune",
        &format!("--profile opencl {AWKWARD_GRID} --set params.block_width=[32] --set params.block_height=[8]"),
    );
    outcome.says("Device: opencl");
    assert_eq!(rows.len(), 7 * 2);
    assert!(rows.iter().all(|row| number(row, "shared_memory") >= 3.0 * 4.0 * 100.0));
}

#[test]
fn faults_on_the_device_cost_one_point() {
    let faults = [
        ("oops", "build_failed", "oops"),
        ("_Pragma(\"clang __debug crash\")", "build_failed", "compiler failed"),
        ("y[(1L << 44) + i] = 1", "crashed", ""),
        ("while (((volatile __global float *)x)[0] > 0) {}", "timeout", "limit"),
        ("if (i == 9) return", "wrong", "y[9] was never written"),
    ];
    let lab = reversing(&format!(
        "block_size_x = 64\nbody = {}",
        json!([&faults.map(|(body, ..)| body)[..], &["i += 0"]].concat())
    ));
    lab.write("e.toml", lab.read("e.toml") + "[[override]]\nwhen = \"'while' in body\"\nmeasure.timeout = '15s'\n");
    let rows = lab.run(1);
    rows.iter().zip(faults).for_each(|(row, (_, status, reason))| assert_fault(row, status, reason));
    assert_eq!(rows[5]["samples"], 2);
    lab.assert_no_survivors();
}

#[test]
fn a_point_beyond_the_device_is_declined_without_compiling() {
    let lab = reversing("block_size_x = { values = '[32, 2 * device.max_threads]' }\nbody = 'i += 0'");
    lab.runner("run e.toml --out run --set backend.kernel.cold_cache=true").exits(0);
    let rows = lab.rows("show run");
    assert_eq!(column(&rows, "status"), json!(["ok", "unsupported"]));
    assert_fault(&rows[1], "unsupported", "threads in a block");
    assert_eq!(lab.path("cache/runner/kernels").read_dir().unwrap().count(), 2, "the reference and one candidate");
    assert!(lab.read("run/journal.jsonl").contains("\"max_threads\""));
}

#[test]
fn arguments_that_do_not_fit_the_signature_are_named_before_launch() {
    let lab = reversing("block_size_x = 32\nbody = 'i += 0'");
    for (set, cause) in [
        ("n.type=f32", "parameter 1 is `int`"),
        ("y.type=f64", "`y` is an array of f64"),
        ("more={type='i32',value=1}", "it takes 3, and is given 4"),
    ] {
        lab.runner(&format!("run e.toml --set \"backend.kernel.args.{set}\"")).exits(1).says(cause);
    }
}

#[test]
fn a_device_that_is_not_there_exits_3_but_can_be_planned_for() {
    let lab = reversing("block_size_x = 32\nbody = 'i += 0'");
    lab.runner("run e.toml --set backend.kernel.device_id=Z9000").exits(3).says("no opencl device `Z9000`");
    let lab = lab.env("OCL_ICD_VENDORS", "/nonexistent").env("CUDA_VISIBLE_DEVICES", "");
    lab.runner("run e.toml").exits(3).says("pocl-opencl-icd");
    let main_job = project("experiments/autotune.toml");
    lab.runner(&format!("run '{main_job}' --profile cuda")).exits(3).says("CUDA driver");
    assert_eq!(
        lab.runner(&format!("plan '{main_job}' --profile cuda --count")).exits(0).stdout,
        format!("{}\n", 7 * 13 * 13)
    );
    assert_eq!(lab.rows(&format!("plan '{main_job}'")).len(), 7 * 12, "without a GPU the main job is for the CPU");
}
