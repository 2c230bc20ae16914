//! Tests that the files which a release stored open in every later release.
//!
//! The files under `tests/fixtures/formats/` were written by the release that introduced their format. Never edit them.

use serde_json::json;

use crate::project::{CommandOutput, TestProject, assert_cells, capture, column, repo_path};

fn format_1_project() -> TestProject {
    let project = TestProject::new();
    project.shell_ok(&format!("cp -r '{}'/. .", repo_path("tests/fixtures/formats/1")));
    project
}

/// Runs runner with the fixtures' `/proc/cpuinfo`, so that it takes their measurements to be from this machine.
fn runner_on_fixture_cpu(project: &TestProject, line: &str) -> CommandOutput {
    let script = format!("mount --bind cpuinfo /proc/cpuinfo && \"$RUNNER\" {line}");
    project.shell(&format!("unshare --map-root-user --mount sh -c '{script}'"))
}

#[test]
fn journals_of_format_1_open_whole_and_resume_without_measuring() {
    let project = format_1_project();
    for run in ["run", "shards", "published"] {
        assert_eq!(project.runner_ok(&format!("show {run}")).stderr, "");
        let rows = project.rows(&format!("show {run}"));
        assert_eq!(column(&rows, "time"), json!([4.0, 2.0, null, 9.0, 8.0, 7.0]));
        assert_eq!(column(&rows, "status"), json!(["ok", "ok", "failed", "ok", "ok", "ok"]));
        assert_eq!(project.column(&format!("show {run} --best"), "block"), json!([2, 4]));
        assert_eq!(project.rows(&format!("show {run} --samples")).len(), 60);
        assert_eq!(project.column(&format!("show {run} --claims"), "verdict"), json!(["holds"]));
        assert_eq!(project.column(&format!("show {run} --reference"), "verdict"), json!(["within"]));
    }
    let samples = || project.read("run/journal.jsonl").matches("\"sample\"").count();
    let before = samples();
    runner_on_fixture_cpu(&project, "run tune.toml --out run --resume").exits(0);
    assert_eq!(samples(), before);
    runner_on_fixture_cpu(&project, "run tune.toml --out run --resume --jobs 2").exits(0);
    assert_eq!(project.rows("show run --samples").len(), 60);
}

#[test]
fn a_store_of_format_1_can_be_looked_up() {
    let project = format_1_project();
    runner_on_fixture_cpu(&project, "best tune.toml --store store --no-tune --for size=2 --format shell")
        .exits(0)
        .stdout_has("block=4");
}

#[test]
fn a_published_folder_of_format_1_reproduces() {
    format_1_project().runner_ok("reproduce published --yes").stdout_has("5 reproduced").stdout_has("1 holds");
}

#[test]
fn a_plugin_of_protocol_1_is_understood() {
    let project = format_1_project();
    project.runner_ok("run plugin.toml");
    assert_cells(&project.rows("show plugin.toml")[0], json!({"time": 0.25, "hits": 3.0, "place": "here"}));
    project.edit("exchange.jsonl", "\"protocol\":1", "\"protocol\":2");
    project.runner("run plugin.toml").stderr_has("speaks protocol 2");
}

#[test]
fn each_fixture_fits_its_schema() {
    let script = r#"
import glob, json, sys, jsonschema
schema = lambda name: json.load(open(f"{sys.argv[1]}/{name}.schema.json"))
for name, pattern in [("journal", "*/journal*.jsonl"), ("store", "store/*/*.jsonl"), ("protocol", "exchange.jsonl")]:
    validator = jsonschema.Draft7Validator(schema(name))
    records = [json.loads(line) for path in glob.glob(pattern) for line in open(path)]
    assert records, name
    for record in records:
        validator.validate({key: value for key, value in record.items() if key != "crc"})
jsonschema.validate(json.load(open("published/published.json")), schema("published"))
"#;
    capture(format_1_project().command("python3").args(["-c", script, &repo_path("schemas")])).exits(0);
}
