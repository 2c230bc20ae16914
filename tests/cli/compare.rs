//! Tests of `runner compare`, which compares two finished runs or files of samples.

use serde_json::{Value, json};

use crate::project::{TestProject, column, number, repo_path};

/// Makes a run in `out` in which point n reads about `times[n]`. Only point 3 is noisy.
fn measure(project: &TestProject, out: &str, times: &str, flags: &str) {
    project.write(
        "e.toml",
        format!(
            "params.n = {{ values = 'range({times} | length)' }}\nmeasure.repeat = 12\nmetrics.time.regex = '(.+)'\n\
             metrics.rate = {{ expr = '1 / time', better = 'higher' }}\n\
             backend.command.run = ['echo', \
             '{{{{ {times}[n] * (1 + (sample - 5.5) * (0.03 if n == 3 else 0.0001)) }}}}']\n"
        ),
    );
    project.runner_ok(&format!("run e.toml --out {out} {flags}"));
}

fn verdicts(project: &TestProject, line: &str, code: i32) -> Value {
    column(&project.rows_with_exit(&format!("compare {line}"), code), "verdict")
}

#[test]
fn p_values_match_scipy() {
    let project = TestProject::new();
    let script = repo_path("tests/fixtures/scipy_p_values.py");
    let expected: Value = serde_json::from_str(&project.shell_ok(&format!("python3 '{script}'")).stdout).unwrap();
    for test in ["mann-whitney", "mood"] {
        let rows = project.rows_with_exit(&format!("compare old.csv new.csv --test {test}"), 1);
        assert_eq!(rows.len(), 36);
        for (row, scipy) in rows.iter().zip(expected[test].as_array().unwrap()) {
            let ratio = number(row, "p_value") / scipy.as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 1e-6, "{test}: {row} against {scipy}");
        }
    }
}

#[test]
fn each_point_gets_its_verdict_in_the_metrics_own_direction() {
    let project = TestProject::new();
    measure(&project, "old", "[10, 10, 10, 10]", "");
    measure(&project, "new", "[9, 11, 10.05, 10.2, 10]", "");
    let expected = json!(["better", "worse", "same", "inconclusive", "missing"]);
    assert_eq!(verdicts(&project, "old new", 1), expected);
    assert_eq!(verdicts(&project, "old new --metric rate", 1), expected);
    assert_eq!(verdicts(&project, "old new --threshold 20%", 0), json!(["same", "same", "same", "same", "missing"]));
    let counts = "1 worse, 1 better, 1 same, 1 inconclusive, 1 missing";
    project.runner("compare old new").exits(1).stdout_has(counts).stderr_has("--against");
    let header = "n,old,new,ratio,ratio_low,ratio_high,p_value,p_adjusted,verdict\n0,10.0,9.0,0.9,";
    project.runner("compare old new --format csv").exits(1).stdout_has(header);
}

#[test]
fn too_few_samples_still_get_p_values_and_the_count_that_is_needed() {
    let project = TestProject::new();
    measure(&project, "old", "[10]", "--set measure.repeat=3");
    measure(&project, "new", "[20]", "--set measure.repeat=3");
    project.runner_ok("compare old new").stderr_has("each side needs 4");
    assert!((number(&project.rows("compare old new")[0], "p_value") - 0.1).abs() < 1e-12);
}

#[test]
fn a_side_may_be_a_csv_or_hyperfines_export_in_other_units() {
    let project = TestProject::new();
    measure(&project, "run", "[10, 10]", "");
    project.runner_ok("show run --samples --out samples.csv");
    let row = |index: u32| format!("{index};{},{index}5;{}\r\n", 10_000 - 2_000 * (index % 2), index % 2);
    let rows: String = (0..16).map(row).collect();
    project.write("sheet.csv", format!("\u{feff}Timings\r\ntrial;time_ms;n\r\n{rows}"));
    let result = |n: u32| {
        json!({"command": format!("old {n}"), "parameters": {"n": n.to_string()},
            "times": vec![10.0 - 2.0 * f64::from(n); 8], "exit_codes": [0]})
    };
    project.write("hyperfine.json", json!({"results": [result(0), result(1)]}).to_string());
    assert_eq!(verdicts(&project, "samples.csv run", 0), json!(["same", "same"]));
    for line in ["run sheet.csv", "run hyperfine.json"] {
        assert_eq!(verdicts(&project, line, 0), json!(["same", "better"]), "{line}");
    }
    assert_eq!(verdicts(&project, "hyperfine.json sheet.csv", 0), json!(["same", "same"]));
}

#[test]
fn differences_between_the_machines_are_listed() {
    let project = TestProject::new();
    measure(&project, "old", "[10]", "");
    let first_core = "$(grep -oP 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status)";
    project.shell_ok(&format!("taskset -c {first_core} \"$RUNNER\" run e.toml --out new"));
    project.runner_ok("compare old new").stderr_has("the number of cores differs").stderr_has("→ 1");
}

#[test]
fn sides_that_cannot_be_compared_exit_2() {
    let project = TestProject::new();
    measure(&project, "old", "[10]", "");
    measure(&project, "bytes", "[10]", "--set metrics.time.unit=B");
    project.write("other.csv", "n,time\n7,1\n");
    project.write("wider.csv", "n,threads,time\n0,1,5\n0,8,1\n");
    project.write("bad.csv", "n,time\n0,1\n0,fast\n");
    for (line, cause) in [
        ("old other.csv", "no point in common"),
        ("old old --metric tme", "`time`"),
        ("old other.csv --metric rate", "unknown metric"),
        ("old bytes", "can't be converted"),
        ("wider.csv old", "differ in `threads`"),
        ("old bad.csv", "bad.csv:3"),
    ] {
        project.runner(&format!("compare {line}")).exits(2).stderr_has(cause);
    }
}
