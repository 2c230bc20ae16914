//! The shipped experiments run, and answer their questions.

use serde_json::{Value, json};

use crate::lab::{Lab, Outcome, column, number, project};

/// Runs a shipped experiment's quick form into `run`, and expects every point to be `ok`.
pub fn quick(lab: &Lab, name: &str, flags: &str) -> (Outcome, Vec<Value>) {
    let outcome = lab
        .runner(&format!("run '{}' --out run {flags} --profile quick", project(&format!("experiments/{name}.toml"))))
        .exits(0);
    let rows = lab.rows("show run");
    rows.iter().for_each(|row| assert_eq!(row["status"], "ok", "{row}"));
    (outcome, rows)
}

#[test]
fn the_main_job_names_a_winner_for_each_scheme() {
    let lab = Lab::new();
    let (outcome, rows) = quick(&lab, "autotune", "--profile cpu");
    outcome.says("Device: cpu").prints("block_width →").prints("Mcells/s");
    assert_eq!(rows.len(), 7 * 12);
    assert_eq!(
        column(&lab.rows("show run --best"), "scheme"),
        json!(["lxf", "force", "hll", "hll2", "kp07", "kp07_dimsplit", "waf"])
    );
}

#[test]
fn threads_tries_every_split_of_the_cores() {
    let (outcome, rows) = quick(&Lab::new(), "threads", "");
    outcome.prints("moves/s").prints("Best");
    assert!(rows.iter().all(|row| number(row, "procs") * number(row, "threads") == number(row, "total_cores")
        && number(row, "moves") >= 4.0 * 9.0 * number(row, "procs")));
}

#[test]
fn scaling_has_a_baseline_for_each_size() {
    let (_, rows) = quick(&Lab::new(), "scaling", "");
    assert_eq!(rows.iter().filter(|row| row["threads"] == 1 && row["speedup"] == 1.0).count(), 2);
    assert!(
        rows.iter()
            .all(|row| (number(row, "efficiency") * number(row, "threads") / number(row, "speedup") - 1.0).abs() < 0.5),
        "{rows:?}"
    );
}

#[test]
fn the_smallest_output_is_on_the_compressors_front() {
    let lab = Lab::new();
    let least = |rows: &[Value]| rows.iter().map(|row| number(row, "size") as u64).min();
    let (_, rows) = quick(&lab, "compress", "");
    assert_eq!((rows.len(), least(&lab.rows("show run --pareto time,size"))), (8, least(&rows)));
}

#[test]
fn the_examples_to_copy_run() {
    assert_eq!(quick(&Lab::new(), "transpose", "").1.len(), 50);
    assert_eq!(quick(&Lab::new(), "plugin", "").1.len(), 4);
}

#[test]
fn each_fft_suite_plans_and_the_quick_one_has_a_winner_for_each_problem() {
    let (lab, file) = (Lab::new(), project("experiments/fft.toml"));
    let rustfft =
        |profile: &str| lab.rows(&format!("plan '{file}' --profile cpu {profile} --where \"library == 'rustfft'\""));
    assert_eq!(
        column(&rustfft("--profile peers"), "length"),
        json!([64, 100, 243, 336, 512, 4096, 8192, 16807, 43008])
    );
    let sizes =
        ["", "--profile real", "--profile large", "--profile multi", "--profile primes"].map(|it| rustfft(it).len());
    assert_eq!(sizes, [18, 18, 10, 6, 3]);
    let (_, rows) = quick(&lab, "fft", "--profile cpu");
    let efforts: Vec<&Value> = rows.iter().filter(|row| row["real"] == true && row["library"] == "fftw").collect();
    assert_eq!((efforts.len(), lab.rows("show run --best").len()), (4, 4));
}
