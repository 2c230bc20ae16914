//! Tests of the emulated GPU drivers themselves, and the run of `scripts/gpu-check` through them.

use serde_json::Value;

use crate::cuda::emulated;
use crate::project::{ONCE, RUNNER, TestProject, assert_all, assert_failure, capture, repo_path};

/// Runs the kernels of `tests/gpu/language.cu` that `names` lists as a TOML value. A correct one fills `y` with ones.
fn run_kernels(api: &str, names: &str, exit_code: i32) -> Vec<Value> {
    let project = TestProject::with(&format!(
        "params.kernel = {names}\n[backend.kernel]\ndevice = '{api}'\nsource = '{}'\nname = '{{{{ kernel }}}}'\n\
         size = [32, 8, 4]\nblock = [16, 4, 2]\nshared_memory = 512\nenergy = false\n\
         args.y = {{ type = 'f32', shape = 1024, min = 1, max = 1 }}\n{ONCE}",
        repo_path("tests/gpu/language.cu")
    ));
    emulated(project, api).run(exit_code)
}

fn check_language(api: &str) {
    let rows = run_kernels(api, "['reverses<float, 128>', 'reduces', 'converts', 'lacks_barrier', 'reads_stale']", 1);
    assert_all(&rows[..3], |row| row["status"] == "ok");
    rows[3..].iter().for_each(|row| assert_failure(row, "wrong", "is NaN"));
}

fn check_refusals(api: &str) {
    let client = repo_path("tests/gpu/refusals.py");
    capture(emulated(TestProject::new(), api).command("python3").args([&client, api])).exits(0);
}

fn check_everything(api: &str) {
    let project = emulated(TestProject::new(), api);
    let mut script = project.command(&repo_path("scripts/gpu-check"));
    let output = capture(script.env_remove("EMULATED_GPU_LOG").env_remove("OUT").args(["--small", RUNNER, api]));
    let output = output.exits(0).stdout_has("\n0 checks failed").stdout_has("ok      seven schemes agree");
    assert_eq!(output.stdout.contains("ok      messages in device memory"), cfg!(feature = "mpi"));
}

#[test]
fn cuda_kernels_run_as_the_language_says() {
    check_language("cuda");
}

#[test]
fn hip_kernels_run_as_the_language_says() {
    check_language("hip");
}

#[test]
fn accesses_that_a_gpu_would_fault_on_are_faults() {
    let rows = run_kernels("cuda", "['overruns_shared', 'reads_far', 'is_misaligned']", 1);
    rows.iter().zip(["700", "700", "716"]).for_each(|(row, error)| assert_failure(row, "crashed", error));
}

#[test]
fn the_cuda_driver_refuses_what_a_real_one_does() {
    check_refusals("cuda");
}

#[test]
fn the_hip_runtime_refuses_what_a_real_one_does() {
    check_refusals("hip");
}

#[test]
fn gpu_check_passes_on_cuda() {
    check_everything("cuda");
}

#[test]
fn gpu_check_passes_on_hip() {
    check_everything("hip");
}

#[test]
fn the_script_passes_on_the_exit_code_and_explains_its_usage() {
    let (project, script) = (emulated(TestProject::new(), "cuda"), repo_path("scripts/emulate-gpu"));
    let run = |arguments: &[&str]| capture(project.command(&script).args(arguments));
    run(&["cuda", "--", "sh", "-c", "exit 7"]).exits(7);
    run(&["opencl", "--", "true"]).exits(2).stderr_has("usage");
    run(&["cuda", "true"]).exits(2).stderr_has("usage");
}
