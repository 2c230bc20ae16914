//! Tests of `[backend.replay]`, and of writing results in the T4 format.

use serde_json::json;

use crate::project::{TestProject, assert_failure, column, repo_path};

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
