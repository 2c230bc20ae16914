//! Tests of `[backend.plugin]`, and of backends that are added through the library.

use std::path::Path;

use serde_json::json;

use crate::project::{RUNNER, TestProject, assert_cells, assert_failure, capture, column, repo_path};

/// A project with a point for each of the behaviours of `faulty_plugin.py`.
fn faulty_plugin(behaviours: &[&str]) -> TestProject {
    let plugin = repo_path("tests/fixtures/faulty_plugin.py");
    TestProject::with(&format!(
        "params.behaviour = {}\nbackend.plugin.run = ['python3', '{plugin}']\nmeasure.repeat = 3\n[[override]]\n\
         when = \"behaviour == 'hangs'\"\nmeasure.timeout = '3s'\n",
        json!(behaviours)
    ))
}

#[test]
fn a_plugin_that_misbehaves_fails_only_that_point() {
    let failures = [
        ("declines", "unsupported", "not today"),
        ("exits", "failed", "giving up"),
        ("crashes", "crashed", "SIGABRT"),
        ("hangs", "timeout", "didn't answer"),
        ("sends_garbage", "failed", "broke the protocol"),
        ("sends_wrong_id", "failed", "answered request"),
        ("sends_endless_line", "failed", "line of over"),
        ("omits_time", "failed", "`time` wasn't reported"),
    ];
    let project = faulty_plugin(&[&failures.map(|(behaviour, ..)| behaviour)[..], &["works"]].concat());
    let rows = project.run(1);
    rows.iter().zip(failures).for_each(|(row, (_, status, reason))| assert_failure(row, status, reason));
    assert_cells(&rows[8], json!({"samples": 3, "time": 0.5, "extra": 2.0, "colour": "red"}));
    project.assert_no_live_processes();
}

#[test]
fn a_plugin_that_dies_between_requests_fails_the_point_that_caused_it() {
    for (behaviour, status, reason) in [
        ("exits_afterwards", "failed", "after it had answered, on the next request: exit code 1: giving up"),
        ("hangs_afterwards", "timeout", "after it had answered"),
        ("crashes_in_time", "crashed", "SIGABRT"),
    ] {
        let project = faulty_plugin(&[behaviour, "works", "works too", "works as well"]);
        // Without a warm-up, the next request is another point's.
        project.edit(
            "e.toml",
            "measure.repeat = 3",
            "measure = { repeat = 3, warmup = 0, timeout = '3s' }\nsearch.seed = 1",
        );
        let rows = project.run(1);
        assert_failure(&rows[0], status, reason);
        assert_eq!(column(&rows[1..], "samples"), json!([3, 3, 3]), "{behaviour}");
    }
}

#[test]
fn one_warm_process_serves_all_points_and_its_messages_fit_the_schema() {
    let project = faulty_plugin(&["works", "replies_twice", "declines"]);
    project.run(0);
    assert_eq!(project.read("messages").matches("hello").count(), 1);
    let script = "import json, sys, jsonschema\n\
        for line in open('messages'): jsonschema.validate(json.loads(line), json.load(open(sys.argv[1])))";
    let validate = format!("python3 -c \"{script}\" '{}'", repo_path("schemas/protocol.schema.json"));
    project.shell_ok(&validate);
    project.write("messages", r#"{"id": 1, "type": "reading"}"#);
    project.shell(&validate).exits(1);
}

#[test]
fn another_version_of_the_protocol_is_refused_by_name() {
    assert_failure(&faulty_plugin(&["works"]).env("VERSION", "2").run(1)[0], "failed", "protocol 2");
}

#[test]
fn a_rust_program_adds_a_backend() {
    let project = TestProject::new();
    let example = Path::new(RUNNER).with_file_name("examples/custom_backend");
    let arguments = ["run", &repo_path("examples/custom_backend.toml"), "--format", "json"];
    let output = capture(project.command(example.to_str().unwrap()).args(arguments)).exits(0);
    assert_eq!(column(&serde_json::from_str::<Vec<_>>(&output.stdout).unwrap(), "length"), json!([1000, 100_000]));
}
