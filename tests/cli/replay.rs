//! Tests of `[backend.replay]`, and of writing results in the T4 format.

use serde_json::json;

use crate::project::{TestProject, assert_failure, column, number, repo_path};

fn replay_experiment(params: &str, file: &str) -> String {
    format!("{params}\nbackend.replay.file = '{file}'\nmeasure.repeat = 2\n")
}

const PARAMS: &str = "params = { n = [1, 2, 3, 4], fast = true, unrecorded = 5 }";

#[test]
fn a_csv_reads_the_same_however_it_was_saved() {
    let project = TestProject::with(&replay_experiment(PARAMS, "r.csv"));
    for text in [
        "n,fast,ms,note\n1,true,1.5,fine\n2,true,,broke\n4,true,2,\n4,true,3,\n",
        "\u{feff}Run of May\r\n\r\nms;fast;n\r\n1,5;TRUE;1\r\n;;\r\n;1;2,0\r\n2;True;4\r\n3;1;4\r\n",
    ] {
        project.write("r.csv", text);
        let rows = project.run(1);
        assert_eq!(column(&rows, "status"), json!(["ok", "failed", "unsupported", "ok"]));
        assert_eq!(column(&rows, "ms"), json!([1.5, null, null, 2.5]));
    }
    for (text, cause) in [
        ("n,ms\n1,2\n2,3 ms\n", "r.csv:3"),
        ("n,ms\n1,\"1,234\"\n", "ambiguous"),
        ("N,ms\n1,2\n", "did you mean `N`"),
        ("n,ms\n", "no results"),
        ("{}", "neither"),
    ] {
        project.write("r.csv", text);
        project.runner("run e.toml").exits(2).stderr_has(cause);
    }
}

#[test]
fn kernel_tuners_own_files_are_read() {
    let project = TestProject::new();
    let script = repo_path("tests/fixtures/kernel_tuner_files.py");
    project.shell_ok(&format!(
        "python3 '{script}' cache.json && python3 '{script}' killed.json && \
         gzip -k cache.json && head -c -40 killed.json > torn.json"
    ));
    let times = |file: &str, code| {
        project.write("e.toml", replay_experiment("params = { block_size_x = [16, 32, 64], shift = [0, 1] }", file));
        project.run(code)
    };
    for file in ["cache.json", "cache.json.gz", "t4.json"] {
        let rows = times(file, 1);
        assert_eq!(column(&rows, "time"), json!([0.008, 0.009, 0.016, 0.017, null, null]), "{file}");
        assert_failure(&rows[4], "build_failed", "recorded as");
    }
    assert_eq!(column(&times("killed.json", 0), "twice"), json!([16.0, 18.0, null, null, null, null]));
    assert_eq!(column(&times("torn.json", 0), "twice"), json!([16.0, null, null, null, null, null]));
}

#[test]
fn older_versions_of_kernel_tuners_formats_are_read() {
    let project = TestProject::with(&replay_experiment("params.n = [1, 2]", "r.json"));
    for text in [
        r#"{"tune_params_keys": ["n"], "cache": {"1": {"n": 1, "time": 2, "power": NaN},
            "2": {"n": 2, "time": "RuntimeFailedConfig"}}}"#,
        r#"{"metadata": {"timeunit": "miliseconds"},
            "results": [{"configuration": {"n": 1}, "invalidity": "correct",
            "times": {"compilation": 5, "runtimes": [1, 2, 9]}},
            {"configuration": {"n": 2}, "invalidity": "runtime", "times": {}}]}"#,
    ] {
        project.write("r.json", text);
        let rows = project.run(1);
        assert_eq!((column(&rows, "status"), column(&rows, "time")), (json!(["ok", "failed"]), json!([0.002, null])));
    }
}

#[test]
fn t4_from_runner_fits_the_schema_and_replays() {
    let project = TestProject::with(&replay_experiment(PARAMS, "r.csv"));
    project.write("r.csv", "n,time,size\n1,0.5,7\n2,,\n4,0.25,9\n");
    let before = project.run(1);
    project.runner_ok("show e.toml --format t4 --out t4.json");
    project.shell_ok(
        "python3 -c \"import json, jsonschema; \
         from kernel_tuner.file_utils import output_file_schema as s; \
         jsonschema.validate(json.load(open('t4.json')), s('results')[1])\"",
    );
    project.edit("e.toml", "r.csv", "t4.json");
    let after = project.run(1);
    ["status", "time", "size"].into_iter().for_each(|name| assert_eq!(column(&before, name), column(&after, name)));
}

#[test]
fn an_objective_in_a_list_is_told_what_the_file_calls_it() {
    let project =
        TestProject::with(&replay_experiment("params.n = [1]\nobjective.minimize = ['size', 'time']", "r.csv"));
    project.write("r.csv", "n,size,time_ms\n1,7,2\n");
    project.runner("run e.toml").exits(2).stderr_has("calls this metric `time_ms`");
}

/// A project that replays 1,600 points. Their Pareto front is y = 30, along which `size` rises with x and `time` falls.
fn trade_off(objective: &str) -> TestProject {
    let project = TestProject::with(&replay_experiment(
        &format!(
            "params = {{ x = {{ from = 1, to = 40 }}, y = {{ from = 1, to = 40 }} }}\nobjective = {{ {objective} }}\n\
             search = {{ strategy = 'auto', budget = 40, seed = 1 }}"
        ),
        "r.csv",
    ));
    let row = |index: i32| {
        let (x, y) = (index / 40 + 1, index % 40 + 1);
        let waste = (y - 30).pow(2);
        format!("{x},{y},{},{}\n", 100 - 2 * x + waste, 10 + x + waste)
    };
    project.write("r.csv", format!("x,y,time,size\n{}", (0..1600).map(row).collect::<String>()));
    project
}

#[test]
fn auto_finds_the_best_recorded_point_under_a_limit() {
    let project = trade_off("minimize = 'time', subject_to = { small = 'size < 27.5' }");
    project.runner_ok("run e.toml --set search.budget=80");
    let winners = project.rows("show e.toml --best");
    assert_eq!((column(&winners, "x"), column(&winners, "y")), (json!([17]), json!([30])));
}

#[test]
fn auto_spends_its_budget_along_the_recorded_front() {
    let project = trade_off("minimize = ['time', 'size']");
    for seed in 1..=3 {
        project.runner_ok(&format!("run e.toml --set search.budget=70 --set search.seed={seed}"));
        // Random sampling would visit two such points, and a search that keeps to the power of two beside them none.
        let on_front = project.rows("show e.toml --where 'y == 30'");
        let xs: Vec<f64> = on_front.iter().map(|row| number(row, "x")).collect();
        assert!(xs.len() >= 20 && xs.iter().any(|&x| x <= 5.0) && xs.iter().any(|&x| x >= 36.0), "{xs:?}");
    }
}

#[test]
fn a_delay_passes_in_each_sample_and_leaves_the_readings_alone() {
    let project = TestProject::with(&(replay_experiment("params.n = [1]", "r.csv") + "backend.replay.delay = '500ms'"));
    project.write("r.csv", "n,ms\n1,1.5\n");
    let started = std::time::Instant::now();
    assert_eq!(column(&project.run(0), "ms"), json!([1.5]));
    assert!(started.elapsed().as_secs_f64() >= 2.0 * 0.5);
}
