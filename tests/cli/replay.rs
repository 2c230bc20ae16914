//! `[backend.replay]`, and writing T4.

use serde_json::json;

use crate::lab::{Lab, assert_fault, column, project};

fn replaying(params: &str, file: &str) -> String {
    format!("{params}\nbackend.replay.file = '{file}'\nmeasure.repeat = 2\n")
}

const SMALL: &str = "params = { n = [1, 2, 3, 4], fast = true, unrecorded = 5 }";

#[test]
fn a_csv_reads_the_same_however_it_was_saved() {
    let lab = Lab::with(&replaying(SMALL, "r.csv"));
    for text in [
        "n,fast,ms,note\n1,true,1.5,fine\n2,true,,broke\n4,true,2,\n4,true,3,\n",
        "\u{feff}Run of May\r\n\r\nms;fast;n\r\n1,5;TRUE;1\r\n;;\r\n;1;2,0\r\n2;True;4\r\n3;1;4\r\n",
    ] {
        lab.write("r.csv", text);
        let rows = lab.run(1);
        assert_eq!(
            (column(&rows, "status"), column(&rows, "ms")),
            (json!(["ok", "failed", "unsupported", "ok"]), json!([1.5, null, null, 2.5]))
        );
    }
    for (text, cause) in [
        ("n,ms\n1,2\n2,3 ms\n", "r.csv:3"),
        ("n,ms\n1,\"1,234\"\n", "ambiguous"),
        ("N,ms\n1,2\n", "did you mean `N`"),
        ("n,ms\n", "no results"),
        ("{}", "neither"),
    ] {
        lab.write("r.csv", text);
        lab.runner("run e.toml").exits(2).says(cause);
    }
}

#[test]
fn kernel_tuners_own_files_are_read() {
    let lab = Lab::new();
    let script = project("tests/fixtures/kernel_tuner_files.py");
    lab.shell(&format!("python3 '{script}' cache.json && python3 '{script}' killed.json && gzip -k cache.json && head -c -40 killed.json > torn.json")).exits(0);
    let times = |file: &str, code| {
        lab.write("e.toml", replaying("params = { block_size_x = [16, 32, 64], shift = [0, 1] }", file));
        lab.run(code)
    };
    for file in ["cache.json", "cache.json.gz", "t4.json"] {
        let rows = times(file, 1);
        assert_eq!(column(&rows, "time"), json!([0.008, 0.009, 0.016, 0.017, null, null]), "{file}");
        assert_fault(&rows[4], "build_failed", "recorded as");
    }
    assert_eq!(column(&times("killed.json", 0), "twice"), json!([16.0, 18.0, null, null, null, null]));
    assert_eq!(column(&times("torn.json", 0), "twice"), json!([16.0, null, null, null, null, null]));
}

#[test]
fn older_spellings_of_those_formats_are_read() {
    let lab = Lab::with(&replaying("params.n = [1, 2]", "r.json"));
    for text in [
        r#"{"tune_params_keys": ["n"], "cache": {"1": {"n": 1, "time": 2, "power": NaN}, "2": {"n": 2, "time": "RuntimeFailedConfig"}}}"#,
        r#"{"metadata": {"timeunit": "miliseconds"}, "results": [{"configuration": {"n": 1}, "invalidity": "correct", "times": {"compilation": 5, "runtimes": [1, 2, 9]}},
            {"configuration": {"n": 2}, "invalidity": "runtime", "times": {}}]}"#,
    ] {
        lab.write("r.json", text);
        let rows = lab.run(1);
        assert_eq!((column(&rows, "status"), column(&rows, "time")), (json!(["ok", "failed"]), json!([0.002, null])));
    }
}

#[test]
fn t4_from_runner_fits_the_schema_and_replays() {
    let lab = Lab::with(&replaying(SMALL, "r.csv"));
    lab.write("r.csv", "n,time,size\n1,0.5,7\n2,,\n4,0.25,9\n");
    let before = lab.run(1);
    lab.runner("show e.toml --format t4 --out t4.json").exits(0);
    lab.shell("python3 -c \"import json, jsonschema; from kernel_tuner.file_utils import output_file_schema as s; jsonschema.validate(json.load(open('t4.json')), s('results')[1])\"").exits(0);
    lab.edit("e.toml", "r.csv", "t4.json");
    let after = lab.run(1);
    ["status", "time", "size"].into_iter().for_each(|name| assert_eq!(column(&before, name), column(&after, name)));
}
