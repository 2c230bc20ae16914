//! What a release stored must open in every later one. The files under `tests/fixtures/formats/`
//! were written by the release that brought their format in, and are never changed.

use serde_json::json;

use crate::lab::{Lab, column, project};

fn stored() -> Lab {
    let lab = Lab::new();
    lab.shell(&format!("cp -r '{}'/. .", project("tests/fixtures/formats/1"))).exits(0);
    lab
}

/// On the processor that the fixtures' measurements belong to.
fn as_then(lab: &Lab, line: &str) -> crate::lab::Outcome {
    lab.shell(&format!(
        "unshare --map-root-user --mount sh -c 'mount --bind cpuinfo /proc/cpuinfo && \"$RUNNER\" {line}'"
    ))
}

#[test]
fn journals_of_format_1_open_whole_and_resume_without_measuring() {
    let lab = stored();
    for run in ["run", "shards", "published"] {
        let outcome = lab.runner(&format!("show {run}")).exits(0);
        assert_eq!(outcome.stderr, "");
        let rows = lab.rows(&format!("show {run}"));
        assert_eq!(column(&rows, "time"), json!([4.0, 2.0, null, 9.0, 8.0, 7.0]));
        assert_eq!(column(&rows, "status"), json!(["ok", "ok", "failed", "ok", "ok", "ok"]));
        assert_eq!(column(&lab.rows(&format!("show {run} --best")), "block"), json!([2, 4]));
        assert_eq!(lab.rows(&format!("show {run} --samples")).len(), 60);
        assert_eq!(column(&lab.rows(&format!("show {run} --claims")), "verdict"), json!(["holds"]));
        assert_eq!(column(&lab.rows(&format!("show {run} --reference")), "verdict"), json!(["within"]));
    }
    let samples = || lab.read("run/journal.jsonl").matches("\"sample\"").count();
    let before = samples();
    as_then(&lab, "run tune.toml --out run --resume").exits(0);
    assert_eq!(samples(), before);
}

#[test]
fn a_store_of_format_1_answers() {
    let lab = stored();
    as_then(&lab, "best tune.toml --store store --no-tune --for size=2 --format shell").exits(0).prints("block=4");
}

#[test]
fn a_published_folder_of_format_1_reproduces() {
    stored().runner("reproduce published --yes").exits(0).prints("5 reproduced").prints("1 holds");
}

#[test]
fn a_plugin_of_protocol_1_is_understood() {
    let lab = stored();
    lab.runner("run plugin.toml").exits(0);
    let rows = lab.rows("show plugin.toml");
    assert_eq!((&rows[0]["time"], &rows[0]["hits"], &rows[0]["place"]), (&json!(0.25), &json!(3.0), &json!("here")));
    lab.edit("exchange.jsonl", "\"protocol\":1", "\"protocol\":2");
    lab.runner("run plugin.toml").says("speaks protocol 2");
}

#[test]
fn each_fixture_fits_its_schema() {
    let script = r#"
import glob, json, sys, jsonschema
for name, pattern in [("journal", "*/journal*.jsonl"), ("store", "store/*/*.jsonl"), ("protocol", "exchange.jsonl")]:
    validator = jsonschema.Draft7Validator(json.load(open(f"{sys.argv[1]}/{name}.schema.json")))
    records = [json.loads(line) for path in glob.glob(pattern) for line in open(path)]
    assert records, name
    for record in records:
        validator.validate({key: value for key, value in record.items() if key != "crc"})
jsonschema.validate(json.load(open("published/published.json")), json.load(open(f"{sys.argv[1]}/published.schema.json")))
"#;
    Lab::finish(stored().command("python3").args(["-c", script, &project("schemas")])).exits(0);
}
