//! `[backend.plugin]`, and backends added through the library.

use std::path::Path;

use serde_json::json;

use crate::lab::{Lab, RUNNER, assert_fault, column, project};

fn moody(moods: &[&str]) -> Lab {
    let plugin = project("tests/fixtures/moody_plugin.py");
    Lab::with(&format!(
        "params.mood = {}\nbackend.plugin.run = ['python3', '{plugin}']\nmeasure.repeat = 3\n[[override]]\nwhen = \"mood == 'stalls'\"\nmeasure.timeout = '3s'\n",
        json!(moods)
    ))
}

#[test]
fn a_plugin_that_misbehaves_costs_one_point() {
    let faults = [
        ("declines", "unsupported", "not today"),
        ("exits", "failed", "giving up"),
        ("crashes", "crashed", "SIGABRT"),
        ("stalls", "timeout", "didn't answer"),
        ("babbles", "failed", "broke the protocol"),
        ("miscounts", "failed", "answered request"),
        ("floods", "failed", "line of over"),
        ("forgets", "failed", "`time` wasn't reported"),
    ];
    let lab = moody(&[&faults.map(|(mood, ..)| mood)[..], &["fine"]].concat());
    let rows = lab.run(1);
    rows.iter().zip(faults).for_each(|(row, (_, status, reason))| assert_fault(row, status, reason));
    assert_eq!(
        ["samples", "time", "extra", "colour"].map(|name| rows[8][name].clone()),
        [json!(3), json!(0.5), json!(2.0), json!("red")]
    );
    lab.assert_no_survivors();
}

#[test]
fn one_warm_process_serves_all_points_and_its_messages_fit_the_schema() {
    let lab = moody(&["fine", "repeats", "declines"]);
    lab.run(0);
    assert_eq!(lab.read("messages").matches("hello").count(), 1);
    let script = "import json, sys, jsonschema\nfor line in open('messages'): jsonschema.validate(json.loads(line), json.load(open(sys.argv[1])))";
    let validate = format!("python3 -c \"{script}\" '{}'", project("schemas/protocol.schema.json"));
    lab.shell(&validate).exits(0);
    lab.write("messages", r#"{"id": 1, "type": "reading"}"#);
    lab.shell(&validate).exits(1);
}

#[test]
fn another_version_of_the_protocol_is_refused_by_name() {
    assert_fault(&moody(&["fine"]).env("VERSION", "2").run(1)[0], "failed", "protocol 2");
}

#[test]
fn a_rust_program_adds_a_backend() {
    let lab = Lab::new();
    let example = Path::new(RUNNER).with_file_name("examples/custom_backend");
    let output = Lab::finish(lab.command(example.to_str().unwrap()).args([
        "run",
        &project("examples/custom_backend.toml"),
        "--format",
        "json",
    ]))
    .exits(0);
    assert_eq!(column(&serde_json::from_str::<Vec<_>>(&output.stdout).unwrap(), "length"), json!([1000, 100_000]));
}
