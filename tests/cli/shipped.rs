//! Tests that the experiments in `experiments/` run and give the results that they are meant to.

use serde_json::{Value, json};

use crate::project::{CommandOutput, TestProject, assert_all, column, number, repo_path};

/// Runs a shipped experiment with `--profile quick` into the folder `run`, and checks that every point is `ok`.
/// It has no time budget, so the points don't depend on the machine's speed.
pub fn run_quick(project: &TestProject, name: &str, flags: &str) -> (CommandOutput, Vec<Value>) {
    let file = repo_path(&format!("experiments/{name}.toml"));
    let output =
        project.runner_ok(&format!("run '{file}' --out run {flags} --profile quick --set search.total_time=false"));
    let rows = project.rows("show run");
    assert_all(&rows, |row| row["status"] == "ok");
    (output, rows)
}

#[test]
fn the_main_job_names_a_winner_for_each_scheme() {
    let project = TestProject::new();
    let (output, rows) = run_quick(&project, "autotune", "--profile cpu --set search.budget=5");
    output.stderr_has("Device: cpu").stdout_has("block_width").stdout_has("Mcells/s");
    assert_eq!(rows.len(), 7 * 5);
    let schemes = json!(["lxf", "force", "hll", "hll2", "kp07", "kp07_dimsplit", "waf"]);
    assert_eq!(project.column("show run --best", "scheme"), schemes);
}

#[test]
fn the_main_job_measures_one_setting_beside_its_baseline() {
    let setting = "scheme == 'hll' and block_width == 512 and block_height == 32 and strip_width == 256 \
        and unroll == 2 and prefetch_rows == 1 and streaming and estimate_roots and not estimate_divisions";
    let flags = format!("--profile cpu --set search.strategy=grid --where \"{setting}\"");
    let (_, rows) = run_quick(&TestProject::new(), "autotune", &flags);
    assert_eq!(column(&rows, "block_width"), json!([128, 512]));
}

#[test]
fn threads_tries_every_split_of_the_cores() {
    let (output, rows) = run_quick(&TestProject::new(), "threads", "");
    output.stdout_has("moves/s").stdout_has("Best");
    assert_all(&rows, |row| number(row, "procs") * number(row, "threads") == number(row, "total_cores"));
    assert_all(&rows, |row| number(row, "moves") >= 4.0 * 9.0 * number(row, "procs"));
}

#[test]
fn scaling_has_a_baseline_for_each_size() {
    let (_, rows) = run_quick(&TestProject::new(), "scaling", "");
    assert_eq!(rows.iter().filter(|row| row["threads"] == 1 && row["speedup"] == 1.0).count(), 2);
    let ratio = |row: &Value| number(row, "efficiency") * number(row, "threads") / number(row, "speedup");
    assert_all(&rows, |row| (ratio(row) - 1.0).abs() < 0.5);
}

#[test]
fn the_smallest_compressed_output_is_on_the_pareto_front() {
    let project = TestProject::new();
    let least = |rows: &[Value]| rows.iter().map(|row| number(row, "size") as u64).min();
    let (_, rows) = run_quick(&project, "compress", "");
    assert_eq!((rows.len(), least(&project.rows("show run --pareto time,size"))), (8, least(&rows)));
}

#[test]
fn the_transpose_and_plugin_examples_run() {
    assert_eq!(run_quick(&TestProject::new(), "transpose", "").1.len(), 50);
    assert_eq!(run_quick(&TestProject::new(), "plugin", "").1.len(), 4);
}

#[test]
fn each_fft_suite_plans_and_the_quick_one_has_a_winner_for_each_problem() {
    let (project, file) = (TestProject::new(), repo_path("experiments/fft.toml"));
    let rustfft = |profile: &str| {
        project.rows(&format!("plan '{file}' --profile cpu {profile} --where \"library == 'rustfft'\""))
    };
    let lengths = column(&rustfft("--profile peers"), "length");
    assert_eq!(lengths, json!([64, 100, 243, 336, 512, 4096, 8192, 16807, 43008]));
    let suites = ["", "--profile real", "--profile large", "--profile multi", "--profile primes"];
    assert_eq!(suites.map(|suite| rustfft(suite).len()), [18, 18, 10, 6, 3]);
    let (_, rows) = run_quick(&project, "fft", "--profile cpu");
    let efforts: Vec<&Value> = rows.iter().filter(|row| row["real"] == true && row["library"] == "fftw").collect();
    assert_eq!((efforts.len(), project.rows("show run --best").len()), (4, 4));
}
