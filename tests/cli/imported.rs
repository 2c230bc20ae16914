//! Tests that other tools' files mean what they say: their units count, their text stays text, and strays are refused.

use serde_json::{Value, json};

use crate::project::{TestProject, column, number};

const TRUE: &str = "\nbackend.command.run = ['true']\n";

/// A header and eight rows, in which `@` is `value` with a little noise.
fn samples(header: &str, row: &str, value: f64) -> String {
    let row = |index: u32| row.replace('@', &(value * (1.0 + f64::from(index) * 1e-4)).to_string()) + "\n";
    format!("{header}\n{}", (0..8).map(row).collect::<String>())
}

/// Compares `old.csv` with `new.csv`, and returns each point's ratio to two decimals.
#[track_caller]
fn ratios(project: &TestProject, flags: &str, code: i32) -> Vec<f64> {
    let rows = project.rows_with_exit(&format!("compare old.csv new.csv {flags}"), code);
    rows.iter().map(|row| (number(row, "ratio") * 100.0).round() / 100.0).collect()
}

#[test]
fn a_unit_counts_wherever_a_csv_states_it() {
    let project = TestProject::new();
    project.write("old.csv", samples("n,time", "1,@", 0.0015));
    for (header, row) in [
        ("n,time_ms", "1,@"),
        ("n,time (ms)", "1,@"),
        ("n,Time [ms]", "1,@"),
        ("N,TIME_MS", "1,@"),
        ("n,time in ms", "1,@"),
        ("n,time/ms", "1,@"),
        ("n,time_ms_per_op", "1,@"),
        ("n,time", "1,@ms"),
        ("n,time,unit", "1,@,ms"),
        ("n,Units,time", "1,ms,@"),
        ("n,time,time_unit,size,unit", "1,@,ms,4,MiB"),
        ("n,time\n,ms", "1,@"),
        ("# unit: ms\nn,time", "1,@"),
        ("Times in milliseconds\n\nn,time", "1,@"),
    ] {
        project.write("new.csv", samples(header, row, 3.0));
        assert_eq!(ratios(&project, "", 1), [2.0], "{header}");
    }
    project.write("new.csv", format!("n,time,unit\n{}", "1,3,ms\n1,3000,us\n1,0.003,s\n".repeat(3)));
    assert_eq!(ratios(&project, "", 1), [2.0]);
    project.write("new.csv", samples("n,TIME,bandwidth,unit", "1,@,7,MB/s", 0.003));
    assert_eq!(ratios(&project, "--by n", 1), [2.0]);
}

#[test]
fn units_that_are_missing_or_at_odds_are_refused() {
    let project = TestProject::new();
    project.write("old.csv", samples("n,time_s,delay_ms", "1,@,5", 1.0));
    for (text, flags, cause) in [
        ("n,time\n1,2ms\n1,3\n", "", "new.csv:3"),
        ("n,time,unit\n1,2,ms\n1,3,MiB\n", "", "new.csv:3"),
        ("n,time_ms,unit\n1,2,us\n", "", "the header says ms"),
        ("n,time_ms,time_us\n1,2,2000\n", "", "both `time_ms` and `time_us`"),
        ("n,time_min\n1,2\n", "", "unknown metric"),
        ("n,time (cycles)\n1,2\n", "", "can't be converted"),
        ("n,time,unit\n1,2,ticks\n", "", "can't be converted"),
        ("n,time\n1,1000\n", "", "gives no unit"),
        ("n,delay\n1,0.005\n", "--metric delay", "gives no unit"),
    ] {
        project.write("new.csv", text);
        project.runner(&format!("compare old.csv new.csv --by n {flags}")).exits(2).stderr_has(cause);
    }
    project.write("new.csv", "n,delay\n1,6\n");
    project.runner_ok("compare old.csv new.csv --by n --metric delay").stderr_has("so ms is assumed");
}

#[test]
fn google_benchmarks_statistics_and_errors_are_no_samples() {
    let project = TestProject::new();
    let header = "Run on (4 X 3000 MHz CPU s)\nname,iterations,real_time,cpu_time,time_unit,bytes_per_second,\
                  items_per_second,label,error_occurred,error_message";
    let others = "\"BM_a_mean\",8,1,1,ns,9,,,,\n\"BM_a_stddev\",8,1,1,ns,9,,,,\n\"BM_a_cv\",8,0.01,0.01,,9,,,,\n\
                  \"BM_a_max\",8,1,1,ns,9,,,,\n\"BM_a_BigO\",,2,2,NlgN,,,,,\n\"BM_a_RMS\",,0.1,0.1,,,,,,\n\
                  \"BM_mean\",,,,,,,,true,\"no file\"\n";
    project.write("old.csv", samples(header, "\"BM_a\",1000,@,@,ns,@,,,,", 1500.0) + others);
    project.write("new.csv", samples(header, "\"BM_a\",500,@,@,us,@,,,,", 3.0) + others);
    // The rate fell, which is worse although its name ends in a unit of time.
    for flags in ["", "--metric cpu_time", "--metric bytes_per_second"] {
        let rows = project.rows_with_exit(&format!("compare old.csv new.csv {flags}"), 1);
        assert_eq!(column(&rows, "name"), json!(["BM_a", "BM_mean"]));
        assert_eq!(column(&rows, "verdict"), json!(["worse", "missing"]), "{flags}");
    }
}

#[test]
fn criterions_totals_and_jmhs_scores_are_read_in_their_own_terms() {
    let project = TestProject::new();
    let header = "group,function,value,throughput_num,throughput_type,sample_measured_value,unit,iteration_count";
    project.write("old.csv", samples(header, "fib,,20,,,@,ns,1000", 4e6));
    project.write("new.csv", samples(header, "fib,,20,,,@,ns,250", 2e6));
    assert_eq!(ratios(&project, "", 1), [2.0]);
    let header = "Benchmark,Mode,Threads,Samples,Score,Score Error (99.9%),Unit,Param: size";
    project.write("old.csv", samples(header, "sort,thrpt,1,5,@,NaN,ops/ms,8", 4.0));
    project.write("new.csv", samples(header, "sort,thrpt,1,9,@,NaN,ops/s,8", 2000.0));
    assert_eq!(ratios(&project, "", 1), [0.5]);
}

#[test]
fn a_name_that_suggests_higher_is_better_is_not_taken_for_a_time() {
    let project = TestProject::new();
    project.write("old.csv", samples("n,realtime_speed", "1,@", 2.0));
    project.write("new.csv", samples("n,realtime_speed", "1,@", 1.0));
    project.runner("compare old.csv new.csv --metric realtime_speed").exits(2).stderr_has("--better");
    assert_eq!(ratios(&project, "--metric realtime_speed --better higher", 1), [0.5]);
}

/// Makes a run with `values` of `v`, in which the time at the nth value is about `times[n]`.
fn measure(project: &TestProject, out: &str, values: &[&str], times: &[f64], flags: &str) {
    let rows: Vec<String> = values.iter().map(|value| format!("{{ v = {value} }}")).collect();
    let cases: String = values.iter().zip(times).map(|(value, time)| format!("{time} if v == {value} else ")).collect();
    project.write(
        "e.toml",
        format!(
            "params.case = [{}]\nmeasure.repeat = 8\nmetrics.time.regex = '(.+)'\n\
             backend.command.run = ['echo', '{{{{ ({cases}0) * (1 + sample / 10000) }}}}']\n",
            rows.join(", ")
        ),
    );
    project.runner_ok(&format!("run e.toml --out {out} {flags}"));
}

#[test]
fn runners_own_export_keeps_its_unit() {
    let project = TestProject::new();
    measure(&project, "old", &["1"], &[1500.0], "--set metrics.time.unit=us");
    measure(&project, "new", &["1"], &[3.0], "--set metrics.time.unit=ms");
    project.runner_ok("show old --samples --out old.csv");
    project.runner_ok("show new --samples --out new.csv");
    assert_eq!(ratios(&project, "", 1), [2.0]);
}

#[test]
fn values_that_look_alike_stay_apart_in_runs_and_their_exports() {
    let project = TestProject::new();
    let values = ["\"3.1\"", "\"3.10\"", "1", "\"1\""];
    measure(&project, "old", &values, &[1.0, 2.0, 3.0, 4.0], "");
    measure(&project, "new", &values, &[1.0, 3.0, 3.0, 5.0], "");
    project.runner_ok("show old --samples --out old.csv");
    for line in ["compare old new", "compare old.csv new"] {
        let rows = project.rows_with_exit(line, 1);
        assert_eq!(column(&rows, "v"), json!(["3.1", "3.10", 1, "1"]));
        assert_eq!(column(&rows, "verdict"), json!(["same", "worse", "same", "worse"]), "{line}");
    }
    assert_eq!(project.rows("query 'select v from samples group by v' old").len(), 4);
    assert_eq!(project.column("show old --where 'v == \"1\"'", "v"), json!(["1"]));
}

#[test]
fn versions_stay_apart_between_two_files() {
    let project = TestProject::new();
    let export = |versions: &[(&str, f64)]| {
        let result = |(version, time): &(&str, f64)| {
            json!({"command": "python", "parameters": {"v": version},
                "times": vec![*time; 8], "exit_codes": [0]})
        };
        json!({"results": versions.iter().map(result).collect::<Vec<_>>()}).to_string()
    };
    project.write("both.json", export(&[("3.1", 1.0), ("3.10", 2.0)]));
    project.write("early.json", export(&[("3.1", 1.0)]));
    project.write("late.csv", samples("v,time", "3.10,@", 2.0));
    let rows = project.rows("compare both.json late.csv");
    assert_eq!((column(&rows, "v"), column(&rows, "verdict")), (json!(["3.10", "3.1"]), json!(["same", "missing"])));
    project.runner("compare early.json late.csv").exits(2).stderr_has("no point in common");
}

/// Replays `text` for the given values of `v`, and returns the times.
#[track_caller]
fn replayed(project: &TestProject, values: &str, text: &str, code: i32) -> Value {
    project.write("e.toml", format!("params.v = {values}\nbackend.replay.file = 'recorded'\nmeasure.repeat = 2\n"));
    project.write("recorded", text);
    column(&project.run(code), "time")
}

#[test]
fn a_recording_is_matched_by_the_experiments_types() {
    let project = TestProject::new();
    assert_eq!(replayed(&project, "['3.1', '3.10']", "v,time\n3.10,2\n3.1,1\n", 0), json!([1.0, 2.0]));
    assert_eq!(replayed(&project, "['3.1', '3.10']", "v,time\n3.10,2\n", 0), json!([null, 2.0]));
    let big = "v,time\n9007199254740993,1\n9007199254740992,2\n";
    assert_eq!(replayed(&project, "[9007199254740992, 9007199254740993]", big, 0), json!([2.0, 1.0]));
    let cache = r#"{"tune_params_keys": ["v"], "cache": {"a": {"v": "1", "time": 2000}, "b": {"v": 1, "time": 1000}}}"#;
    assert_eq!(replayed(&project, "[1, '1']", cache, 0), json!([1.0, 2.0]));
    project.edit("e.toml", "[1, '1']", "[1000]");
    for (text, cause) in [("v,time\n1000,1\n1e3,2\n", "one value"), ("v,time\n1000,1\n#REF!,2\n", "recorded:3")] {
        project.write("recorded", text);
        project.runner("run e.toml").exits(2).stderr_has(cause);
    }
}

#[test]
fn a_recordings_units_count() {
    let project = TestProject::new();
    for text in ["v,time (ms)\n1,2\n2,500\n", "v,time,unit\n1,2000,us\n2,0.5,s\n", "v,time\n1,2ms\n2,0.5 s\n"] {
        assert_eq!(replayed(&project, "[1, 2]", text, 0), json!([0.002, 0.5]), "{text}");
    }
    project.append("e.toml", "metrics.time.unit = 'us'\n");
    assert_eq!(column(&project.run(0), "time"), json!([2000.0, 500_000.0]));

    // KTT writes every parameter as a string, and leaves the unit of time to the metadata.
    let result = |v: &str, correctness: u8, energy: f64, unit: &str| {
        json!({"configuration": {"v": v}, "times": {}, "invalidity": "correct", "correctness": correctness,
            "measurements": [{"name": "time", "value": 250, "unit": ""},
                {"name": "energy", "value": energy, "unit": unit}]})
    };
    let results =
        [result("0.500000", 1, 2.0, "J"), result("1.500000", 1, 500.0, "mJ"), result("2.500000", 0, 1.0, "J")];
    let t4 = json!({"metadata": {"timeunit": "microseconds"}, "results": results}).to_string();
    assert_eq!(replayed(&project, "[0.5, 1.5, 2.5]", &t4, 1), json!([0.000_25, 0.000_25, null]));
    assert_eq!(project.column("show e.toml", "energy"), json!([2.0, 0.5, null]));
}

#[test]
fn the_store_and_a_reference_file_tell_versions_apart() {
    let project = TestProject::with(
        "params = { v = ['3.1', '3.10'], width = [1, 2] }\nbackend.replay.file = 'r.csv'\nmeasure.repeat = 2\n\
         objective = { minimize = 'time', per = ['v'] }\nreference.file = 'reference.csv'\n",
    );
    project.write("r.csv", "v,width,time\n3.1,1,1\n3.1,2,2\n3.10,1,4\n3.10,2,3\n");
    project.write("reference.csv", "v,time\n3.10,3\n");
    project.runner_ok("run e.toml --out run");
    assert_eq!(project.column("show run --reference", "measured"), json!([3.0]));
    project.runner_ok("promote run");
    assert_eq!(project.column("best e.toml --no-tune --for v=3.1", "width"), json!([1]));
    assert_eq!(project.column("best e.toml --no-tune --for v=3.10", "width"), json!([2]));
}

fn project_with_rows(keys: &str) -> TestProject {
    TestProject::with(&format!("params.case = {{ file = 'rows.csv'{keys} }}{TRUE}"))
}

#[test]
fn a_column_of_rows_has_one_type_that_keeps_its_cells_apart() {
    let project = project_with_rows("");
    for (cells, values) in [
        ("3.1 3.10 4", json!(["3.1", "3.10", "4"])),
        ("3.9 3.10", json!(["3.9", "3.10"])),
        ("1.0 1.00", json!(["1.0", "1.00"])),
        ("1e3 1000", json!(["1e3", "1000"])),
        ("007 12", json!(["007", "12"])),
        ("1.2 1.2.3", json!(["1.2", "1.2.3"])),
        ("18446744073709551615 18446744073709551614 1", json!(["18446744073709551615", "18446744073709551614", "1"])),
        ("512 4k 1M", json!(["512", "4k", "1M"])),
        ("abc def 1e5", json!(["abc", "def", "1e5"])),
        ("0.10 0.25 1 1e-3", json!([0.1, 0.25, 1, 0.001])),
        ("64 auto 128 none", json!([64, "auto", 128, "none"])),
    ] {
        project.write("rows.csv", format!("v\n{}\n", cells.replace(' ', "\n")));
        assert_eq!(project.column("plan e.toml", "v"), values, "{cells}");
    }
}

#[test]
fn a_stray_cell_is_refused_by_its_place_unless_its_column_is_text() {
    let (project, declared) = (project_with_rows(""), project_with_rows(", text = ['alpha']"));
    let unused = project_with_rows(", columns = ['n']");
    for stray in ["#DIV/0!", "n/a", "NaN", "1 000", "1\u{a0}000", "-", "5%", "1O", "2024-01-02"] {
        let text = format!("n,alpha\n64,0.50\n\n128,{stray}\n256,2\n");
        [&project, &declared, &unused].iter().for_each(|project| project.write("rows.csv", &text));
        project
            .runner("plan e.toml")
            .exits(2)
            .stderr_has("rows.csv:4: column `alpha`")
            .stderr_has("text = [\"alpha\"]");
        assert_eq!(declared.column("plan e.toml", "alpha"), json!(["0.50", stray, "2"]));
        assert_eq!(unused.column("plan e.toml", "n"), json!([64, 128, 256]));
    }
    for (text, cause) in [("on\nTRUE\nfalse\ntrue\n", "one value"), ("name\nlxf\n#REF!\n", "rows.csv:3")] {
        project.write("rows.csv", text);
        project.runner("plan e.toml").exits(2).stderr_has(cause);
    }
    project.edit("e.toml", "rows.csv", "rows.json");
    project.write("rows.json", r#"[{"n": 1}, {"n": "n/a"}]"#);
    project.runner("plan e.toml").exits(2).stderr_has("row 2: column `n`");
}

#[test]
fn flags_and_toml_do_not_turn_a_version_into_a_number_or_a_list_into_text() {
    let project = TestProject::with(&format!("params = {{ v = ['3.8', '3.9'], n = 'auto' }}{TRUE}"));
    assert_eq!(project.column("plan e.toml --set params.v=[3.1,3.10]", "v"), json!(["3.1", "3.10"]));
    assert_eq!(project.column("plan e.toml --set params.v=3.10 --set params.n=0.10", "n"), json!([0.1]));
    assert_eq!(project.column("plan e.toml --set params.n=[a-z]+", "n")[0], "[a-z]+");
    for (set, cause) in
        [("params.n=[1,2", "invalid TOML"), ("params.n=[a,b]", "invalid TOML"), ("params.n=[3.1,3.10]", "one number")]
    {
        project.runner(&format!("plan e.toml --set {set}")).exits(2).stderr_has(cause);
    }
    project.append("e.toml", "objective.baseline.v = 3.10\n");
    project.runner("plan e.toml").exits(2).stderr_has("put it in quotes");
}

#[test]
fn a_large_integer_matches_no_float_that_it_only_rounds_to() {
    let float = runner::Value::Float(9_007_199_254_740_992.0);
    assert!(runner::Value::Int(9_007_199_254_740_992).matches(&float));
    assert!(!runner::Value::Int(9_007_199_254_740_993).matches(&float));
}

#[test]
fn a_column_of_units_counts_whatever_its_units_are() {
    let project = TestProject::new();
    for (old, new, value) in
        [("Mcycles", "Gcycles", 1.8), ("ms.", "sec.", 1.8), ("[ms]", "[s]", 1.8), ("ops/s", "ops/s", 450.0)]
    {
        for (header, row) in [("name,time,unit", "a,@,U"), ("name,unit,time", "a,U,@")] {
            project.write("old.csv", samples(header, &row.replace('U', old), 900.0));
            project.write("new.csv", samples(header, &row.replace('U', new), value));
            assert_eq!(ratios(&project, "", 1), [if old == new { 0.5 } else { 2.0 }], "{header} in {old}");
        }
    }
    project.write("new.csv", "name,time,speed,unit\na,1,2,ops/s\n");
    project.runner("compare old.csv new.csv").exits(2).stderr_has("`time_unit` or `speed_unit`");
    assert_eq!(replayed(&project, "[1, 2]", "v,time,unit\n1,900,cycles\n2,2,kcycles\n", 0), json!([900.0, 2000.0]));
}

#[test]
fn a_sample_that_failed_is_no_improvement() {
    let project = TestProject::new();
    project.write("old.csv", samples("v,time", "1,@", 2.0));
    for (header, row) in [
        ("v,time,status", "1,@,failed"),
        ("v,Status,time", "1,TIMEOUT,@"),
        ("v,time,exit_code", "1,@,1"),
        ("v,time,error_occurred", "1,0,true"),
        ("v,time", "1,-@"),
    ] {
        let text = samples(header, row, 0.1);
        project.write("new.csv", &text);
        let output = project.runner_ok("compare old.csv new.csv");
        output.stdout_has("1 missing").stderr_has("8 of 8 samples of new.csv failed");
        assert_eq!(replayed(&project, "[1]", &text, 1), json!([null]), "{header}");
    }
    project.write("new.csv", samples("v,time,status", "1,@,ok", 4.0) + &"1,0.1,failed\n".repeat(9));
    assert_eq!(ratios(&project, "", 1), [2.0]);
    project.write("new.csv", "v,time,status\n1,2,odd\n");
    project.runner("compare old.csv new.csv").exits(2).stderr_has("whether `odd` means");
}

#[test]
fn a_remark_gives_a_unit_only_to_what_it_speaks_of() {
    let project = TestProject::new();
    project.write("old.csv", samples("n,time_s", "1,@", 2.0));
    for (above, below, value) in [
        ("# sampling interval in ms: 100", "", 4.0),
        ("# Model built in ms office", "", 4.0),
        ("# run finished in 30 seconds", "", 4.0),
        ("# warmup in seconds 5; unit: ms", "", 4e3),
        ("# timeout: 10 s, all times are in ms", "", 4e3),
        ("Sort benchmark (ms)", "", 4e3),
        ("", "# times in us", 4e6),
    ] {
        project.write("new.csv", samples(&format!("{above}\nn,time"), "1,@", value) + below);
        assert_eq!(ratios(&project, "", 1), [2.0], "{above}{below}");
    }
    for (text, cause) in
        [("# unit: ms\nn,time\n1,2\n# unit: us\n", "both in"), ("# pause in ms\nn,time\n1,2\n", "`pause`")]
    {
        project.write("new.csv", text);
        project.runner("compare old.csv new.csv").exits(2).stderr_has(cause);
    }
    project.write("old.csv", samples("# unit: MB\nn,mem", "1,@", 900.0));
    project.write("new.csv", samples("# unit: GB\nn,mem", "1,@", 1.8));
    assert_eq!(ratios(&project, "--metric mem", 1), [2.0]);
}

#[test]
fn a_reference_file_is_converted_to_the_metrics_unit() {
    let project = TestProject::with(
        "params.x = [2]\nbackend.command.run = ['echo', '2']\nmetrics.gap = { regex = '(.+)', unit = 'ms' }\n\
         measure.repeat = 2\nreference.file = 'r.csv'\n",
    );
    for text in [
        "x,gap\n2,3\n",
        "# Times in s\nx,gap\n2,0.003\n",
        "# unit: us\nx,gap\n2,3000\n",
        "x,gap (us)\n2,3000\n",
        "x,gap,unit\n2,3000,us\n",
    ] {
        project.write("r.csv", text);
        project.runner("run e.toml");
        assert_eq!(project.column("show e.toml --reference", "reference"), json!([3.0]), "{text}");
    }
    project.write("r.csv", "x,gap\n2,3 MB\n");
    project.runner("plan e.toml").exits(2).stderr_has("the metric is in ms");
}

#[test]
fn a_set_that_every_row_overrides_is_refused() {
    let project = project_with_rows("");
    project.append("e.toml", "params.n = 5\n");
    project.write("rows.csv", "k,n\n1,1\n2,2\n");
    assert_eq!(project.column("plan e.toml", "n"), json!([1, 2]));
    project.runner("plan e.toml --set params.n=99").exits(2).stderr_has("every row of `case` has its own `n`");
    project.write("rows.csv", "k,n\n1,1\n2,\n");
    assert_eq!(project.column("plan e.toml --set params.n=99", "n"), json!([1, 99]));
}

#[test]
fn hashes_stay_text_and_units_and_totals_are_no_rows() {
    let project = project_with_rows("");
    project.write("rows.csv", "v\nabc1234\n1234e56\n");
    assert_eq!(project.column("plan e.toml", "v"), json!(["abc1234", "1234e56"]));
    for (text, cause) in [
        ("n,k\n1,2\n2,4\nTotal,6\n", "rows.csv:4"),
        ("n,k\n1,2\n2,4\nAverage,3\n", "rows.csv:4"),
        ("name,k\na,2\nb,4\nTotal,6\n", "totals"),
        ("n,k\n,ms\n1,2\n", "`ms` is a unit"),
        ("n\n1.0\n1\n", "numbers of line 2"),
    ] {
        project.write("rows.csv", text);
        project.runner("plan e.toml").exits(2).stderr_has(cause);
    }
    let project = project_with_rows(", columns = ['n']");
    project.write("rows.csv", "n,time\n,ms\n1,2\n");
    assert_eq!(project.column("plan e.toml", "n"), json!([1]));
}

#[test]
fn samples_are_not_pooled_over_fractions_that_both_files_share() {
    let project = TestProject::new();
    project.write("old.csv", samples("alpha,time", "0.5,@", 1.0) + "0.75,9\n");
    project.write("new.csv", samples("alpha,time", "0.5,@", 2.0) + "0.75,9\n");
    project.runner("compare old.csv new.csv").exits(2).stderr_has("whether `alpha` is a parameter");
    assert_eq!(ratios(&project, "--by alpha", 1), [2.0, 1.0]);
}

#[test]
fn a_file_that_cannot_be_used_gets_its_own_cause() {
    let project = TestProject::with("params.x = [1]\nbackend.replay.file = 'r.csv'\nobjective.minimize = 'time'\n");
    for (text, cause) in [("x,time_ms\n1,2\n", "calls this metric `time_ms`"), ("x,time\n1,2\n1,n/a\n", "cell empty")] {
        project.write("r.csv", text);
        project.runner("run e.toml").exits(2).stderr_has(cause);
    }
    project.write("jmh.json", r#"[{"benchmark": "sort", "primaryMetric": {"score": 1}}]"#);
    project.runner("compare jmh.json jmh.json").exits(2).stderr_has("no `scoreUnit`");
}
