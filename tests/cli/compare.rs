//! `runner compare`.

use serde_json::{Value, json};

use crate::lab::{Lab, column, number, project};

/// A run in which point n reads about `times[n]`, steadily except for point 3.
fn measure(lab: &Lab, out: &str, times: &str, flags: &str) {
    lab.write(
        "e.toml",
        format!(
            "params.n = {{ values = 'range({times} | length)' }}\nmeasure.repeat = 12\nmetrics.time.regex = '(.+)'\nmetrics.rate = {{ expr = '1 / time', better = 'higher' }}\n\
             backend.command.run = ['echo', '{{{{ {times}[n] * (1 + (sample - 5.5) * (0.03 if n == 3 else 0.0001)) }}}}']\n"
        ),
    );
    lab.runner(&format!("run e.toml --out {out} {flags}")).exits(0);
}

fn verdicts(lab: &Lab, line: &str, code: i32) -> Value {
    let rows: Vec<Value> =
        serde_json::from_str(&lab.runner(&format!("compare {line} --format json")).exits(code).stdout).unwrap();
    column(&rows, "verdict")
}

#[test]
fn p_values_are_scipys() {
    let lab = Lab::new();
    let expected: Value = serde_json::from_str(
        &lab.shell(&format!("python3 '{}'", project("tests/fixtures/scipy_p_values.py"))).exits(0).stdout,
    )
    .unwrap();
    for test in ["mann-whitney", "mood"] {
        let rows: Vec<Value> = serde_json::from_str(
            &lab.runner(&format!("compare old.csv new.csv --test {test} --format json")).exits(1).stdout,
        )
        .unwrap();
        assert_eq!(rows.len(), 36);
        for (row, theirs) in rows.iter().zip(expected[test].as_array().unwrap()) {
            assert!(
                (number(row, "p_value") / theirs.as_f64().unwrap() - 1.0).abs() < 1e-6,
                "{test}: {row} against {theirs}"
            );
        }
    }
}

#[test]
fn each_point_gets_its_verdict_in_the_metrics_own_direction() {
    let lab = Lab::new();
    measure(&lab, "old", "[10, 10, 10, 10]", "");
    measure(&lab, "new", "[9, 11, 10.05, 10.2, 10]", "");
    let expected = json!(["better", "worse", "same", "inconclusive", "missing"]);
    assert_eq!(
        [verdicts(&lab, "old new", 1), verdicts(&lab, "old new --metric rate", 1)],
        [expected.clone(), expected]
    );
    assert_eq!(verdicts(&lab, "old new --threshold 20%", 0), json!(["same", "same", "same", "same", "missing"]));
    lab.runner("compare old new")
        .exits(1)
        .prints("1 worse, 1 better, 1 same, 1 inconclusive, 1 missing")
        .says("--against");
    let header = "n,old,new,ratio,ratio_low,ratio_high,p_value,p_adjusted,verdict\n0,10.0,9.0,0.9,";
    lab.runner("compare old new --format csv").exits(1).prints(header);
}

#[test]
fn too_few_samples_still_get_p_values_and_a_count() {
    let lab = Lab::new();
    measure(&lab, "old", "[10]", "--set measure.repeat=3");
    measure(&lab, "new", "[20]", "--set measure.repeat=3");
    lab.runner("compare old new").exits(0).says("each side needs 4");
    assert!((number(&lab.rows("compare old new")[0], "p_value") - 0.1).abs() < 1e-12);
}

#[test]
fn a_side_may_be_a_csv_or_hyperfines_export_in_other_units() {
    let lab = Lab::new();
    measure(&lab, "run", "[10, 10]", "");
    lab.runner("show run --samples --out samples.csv").exits(0);
    let rows = |line: fn(u32, u32) -> String| (0..16).map(|index| line(index % 2, index)).collect::<String>();
    lab.write(
        "sheet.csv",
        format!(
            "\u{feff}Timings\r\ntrial;time_ms;n\r\n{}",
            rows(|n, index| format!("{index};{},{index}5;{n}\r\n", 10_000 - 2_000 * n))
        ),
    );
    let result = |n: u32| json!({"command": format!("old {n}"), "parameters": {"n": n.to_string()}, "times": vec![10.0 - 2.0 * f64::from(n); 8], "exit_codes": [0]});
    lab.write("hyperfine.json", json!({"results": [result(0), result(1)]}).to_string());
    assert_eq!(verdicts(&lab, "samples.csv run", 0), json!(["same", "same"]));
    for line in ["run sheet.csv", "run hyperfine.json"] {
        assert_eq!(verdicts(&lab, line, 0), json!(["same", "better"]), "{line}");
    }
    assert_eq!(verdicts(&lab, "hyperfine.json sheet.csv", 0), json!(["same", "same"]));
}

#[test]
fn differences_between_the_machines_are_listed() {
    let lab = Lab::new();
    measure(&lab, "old", "[10]", "");
    lab.shell(
        "taskset -c $(grep -oP 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status) \"$RUNNER\" run e.toml --out new",
    )
    .exits(0);
    lab.runner("compare old new").exits(0).says("the number of cores differs").says("→ 1");
}

#[test]
fn sides_that_cannot_be_compared_exit_2() {
    let lab = Lab::new();
    measure(&lab, "old", "[10]", "");
    measure(&lab, "bytes", "[10]", "--set metrics.time.unit=B");
    lab.write("other.csv", "n,time\n7,1\n");
    lab.write("wider.csv", "n,threads,time\n0,1,5\n0,8,1\n");
    lab.write("bad.csv", "n,time\n0,1\n0,fast\n");
    for (line, cause) in [
        ("old other.csv", "no point in common"),
        ("old old --metric tme", "`time`"),
        ("old other.csv --metric rate", "unknown metric"),
        ("old bytes", "can't be converted"),
        ("wider.csv old", "differ in `threads`"),
        ("old bad.csv", "bad.csv:3"),
    ] {
        lab.runner(&format!("compare {line}")).exits(2).says(cause);
    }
}
