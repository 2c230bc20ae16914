//! FFTs of lengths with large prime factors.

use serde_json::{Value, json};

use crate::cuda::emulated;
use crate::fft::{run_and_assert_accurate, study, tuning};
use crate::project::{TestProject, column};

/// Each has a `convolution` and a `split`. Together they cover both algorithms with each way of reading and writing
/// lines, whole and split, and Rader's with and without padding.
const PROBLEMS: [&str; 12] = [
    "length = 521, batch = 5, convolution = 'rader', split = 0, inplace = true",
    "length = 83, batch = 19, convolution = 'rader', split = 0, real = true, direction = 'backward', ostride = 3",
    "length = 148, batch = 3, convolution = 'bluestein', split = 0, real = true, inplace = true, precision = 'double'",
    "length = 73, batch = 2, convolution = 'rader', split = 8, real = true, inplace = true, precision = 'double'",
    "length = 111, batch = 2, convolution = 'bluestein', split = 16, direction = 'backward', istride = 2",
    "length = [37, 74], batch = 2, convolution = 'rader', split = 0, real = true, direction = 'backward'",
    "length = 107, batch = 3, convolution = 'rader', split = 8, direction = 'backward', precision = 'double'",
    "length = 74, convolution = 'bluestein', split = 10, real = true, direction = 'backward', inplace = true",
    "length = 5, batch = 21, convolution = 'rader', split = 0, istride = 21, idist = 1",
    "length = [41, 6], convolution = 'bluestein', split = 0, inplace = true, precision = 'double'",
    "length = [23, 38], batch = 3, convolution = 'none', split = 0, real = true",
    "length = [4099, 2], convolution = 'bluestein', split = 0, precision = 'double'",
];

fn assert_accurate(device: &str, problems: &[&str]) {
    let project = TestProject::with(&study(problems, "library = 'generated'", device));
    let project = if matches!(device, "cuda" | "hip") { emulated(project, device) } else { project };
    run_and_assert_accurate(&project, problems.len());
}

/// The distinct values of a column, in their order.
fn distinct(rows: &[Value], value: impl Fn(&Value) -> Value) -> Value {
    rows.iter().map(value).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

#[test]
fn convolutions_are_accurate_on_a_cpu() {
    assert_accurate("cpu", &PROBLEMS);
}

#[test]
fn convolutions_are_accurate_on_opencl() {
    assert_accurate("opencl", &PROBLEMS);
}

#[test]
fn convolutions_are_accurate_on_cuda_and_hip() {
    assert_accurate("cuda", &PROBLEMS[2..4]);
    assert_accurate("hip", &PROBLEMS[4..6]);
}

#[test]
fn the_default_plan_solves_long_lengths() {
    for device in ["cpu", "opencl"] {
        assert_accurate(device, &["length = 65537", "length = 131074", "length = [16384, 2]"]);
    }
}

#[test]
fn the_algorithms_and_several_paddings_compete() {
    let project = tuning("[{ length = 64 }, { length = 23 }, { length = 74 }, { length = 521 }, { length = 997 }]");
    let rows = project.rows("plan e.toml --profile opencl");
    let of_length = |length: u64| Vec::from_iter(rows.iter().filter(|row| row["length"] == length).cloned());
    let algorithms = |length| distinct(&of_length(length), |row| row["convolution"].clone());
    assert_eq!(
        json!([64, 23, 74, 521].map(algorithms)),
        json!([["none"], ["none", "rader", "bluestein"], ["bluestein"], ["rader", "bluestein"]])
    );
    let paddings = |length| {
        let rader = Vec::from_iter(of_length(length).into_iter().filter(|row| row["convolution"] == "rader"));
        let radices = |row: &Value| serde_json::from_str::<Vec<u64>>(row["radices"].as_str().unwrap()).unwrap();
        distinct(&rader, |row| radices(row).iter().product::<u64>().into())
    };
    assert_eq!(json!([521, 997].map(paddings)), json!([[520], [2048, 2000, 2016]]));
}

#[test]
fn an_impossible_convolution_is_rejected_with_the_reason() {
    for (values, reason) in [
        ("length = 37, convolution = 'none'", "37 has a prime factor above 31"),
        ("length = 74, convolution = 'rader'", "needs a prime length"),
        ("length = 37, convolution = 'rader', radices = [8, 8]", "must multiply to 36, or to 71 or more"),
        ("length = 37, convolution = 'bluestein', radices = [9, 8]", "must multiply to 73 or more"),
        ("length = 37, convolution = 'bluestein', split = 11", "a split of 11 isn't a proper divisor"),
    ] {
        let project = TestProject::with(&study(&[values], "library = 'generated'", "opencl"));
        let reasons = column(&project.rows("plan e.toml --rejected"), "reason").to_string();
        assert!(reasons.contains(reason), "{values}: {reasons}");
    }
}

#[test]
fn a_users_own_parameter_named_convolution_changes_no_plan() {
    let project = TestProject::with(&study(&["length = 37"], "convolution = ['none', 'circular']", "cpu"));
    run_and_assert_accurate(&project, 2);
    let project = TestProject::with(&study(&["length = 37"], "convolution = [3, 5]", "opencl"));
    run_and_assert_accurate(&project, 2);
}
