//! Tests that the files which a release stored open in every later release.
//!
//! The files under `tests/fixtures/formats/` were written by releases of runner. Never edit them.
//!
//! | Folder | Written by | Holds |
//! |---|---|---|
//! | `1` | The first release | One of each format, from a replay |
//! | `1-backends` | The first release | Runs of a command, a kernel, an FFT and MPI, whose identities are their own |
//! | `1-extended` | The second release | What that added to the formats |
//!
//! Write a new one as [`shell_on_fixture_cpu`] runs runner, and in namespaces whose host name is `fixture` and whose
//! project is `/srv/fixture`. Its commands must be its own scripts, since a point's identity has the hash of its program.

use serde_json::{Value, json};

use crate::project::{CommandOutput, TestProject, assert_cells, capture, column, number, repo_path};

/// The folder `1-extended` has `NAME.toml` and `runs/NAME` for each of these.
const EXTENDED_RUNS: [&str; 10] =
    ["across", "deadline", "fft", "front", "jobs", "python", "retakes", "rewritten", "service", "suite"];

fn fixture(folder: &str) -> TestProject {
    let project = TestProject::new().env("PYTHONPATH", repo_path("python")).allow_mpi_as_root();
    project.shell_ok(&format!("cp -r '{}/{folder}'/. .", repo_path("tests/fixtures/formats")));
    project
}

/// Runs a script with the fixture's `/proc/cpuinfo` and tools, so that runner takes its measurements to be from this machine.
fn shell_on_fixture_cpu(project: &TestProject, script: &str) -> CommandOutput {
    let script = format!("mount --bind cpuinfo /proc/cpuinfo && PATH=$PROJECT/bin:${{RUNNER%/*}}:$PATH && {script}");
    capture(project.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script]))
}

fn runner_on_fixture_cpu(project: &TestProject, line: &str) -> CommandOutput {
    shell_on_fixture_cpu(project, &format!("\"$RUNNER\" {line}"))
}

/// The records of one kind in all journals under a folder, read without runner.
fn records(project: &TestProject, folder: &str, kind: &str) -> Vec<Value> {
    let lines = project.shell_ok(&format!("find {folder} -name 'journal*.jsonl' | sort | xargs cat")).stdout;
    lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned()).collect()
}

/// Checks that a run shows every time that its journals hold, and has a report.
#[track_caller]
fn assert_opens_whole(project: &TestProject, run: &str) {
    let sorted_times = |rows: Vec<&Value>| {
        let mut times = Vec::from_iter(rows.into_iter().map(|row| number(row, "time")));
        times.sort_by(f64::total_cmp);
        times
    };
    let counts = |sample: &&Value| sample["phase"] != "warmup" && sample["replaced"] != true;
    let stored = records(project, &format!("{run} -maxdepth 1"), "sample");
    let stored = sorted_times(stored.iter().filter(counts).map(|sample| &sample["metrics"]).collect());
    assert!(!stored.is_empty(), "{run}");
    assert_eq!(sorted_times(project.rows(&format!("show {run} --samples")).iter().filter(counts).collect()), stored);
    project.runner_ok(&format!("report {run} --out report.html")).stderr_lacks("damaged");
}

/// Resumes `runs/NAME`, checks that its samples are kept, and returns how many it has gained.
#[track_caller]
fn resume(project: &TestProject, name: &str) -> usize {
    let run = format!("runs/{name}");
    let before = records(project, &run, "sample");
    runner_on_fixture_cpu(project, &format!("run {name}.toml --out {run} --resume")).exits(0);
    let after = records(project, &run, "sample");
    assert!(before.iter().all(|sample| after.contains(sample)), "{name}");
    after.len() - before.len()
}

/// Cuts a journal where a kill during its last sample would have left it.
fn drop_last_sample(project: &TestProject, journal: &str) {
    let text = project.read(journal);
    let line = text[..text.rfind("\"sample\":").unwrap()].rfind('\n').unwrap();
    project.write(journal, &text[..=line]);
}

fn stored_settings(project: &TestProject, arguments: &str) -> Vec<Value> {
    let line = format!("best {arguments} --store store --no-tune --format json");
    serde_json::from_str(&runner_on_fixture_cpu(project, &line).exits(0).stdout).unwrap()
}

#[test]
fn journals_of_format_1_open_whole_and_resume_without_measuring() {
    let project = fixture("1");
    for run in ["run", "shards", "published"] {
        assert_opens_whole(&project, run);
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
fn unfinished_journals_of_format_1_are_completed() {
    let project = fixture("1");
    for (run, journal) in [("run", "journal.jsonl"), ("shards", "journal-finals.jsonl")] {
        let samples = || records(&project, run, "sample").iter().filter(|sample| sample["phase"] != "warmup").count();
        let whole = samples();
        drop_last_sample(&project, &format!("{run}/{journal}"));
        runner_on_fixture_cpu(&project, &format!("run tune.toml --out {run} --resume")).exits(0);
        assert_eq!(samples(), whole, "{run}");
        assert_eq!(project.column(&format!("show {run} --best"), "block"), json!([2, 4]));
    }
}

#[test]
fn a_store_of_format_1_can_be_looked_up() {
    let project = fixture("1");
    runner_on_fixture_cpu(&project, "best tune.toml --store store --no-tune --for size=2 --format shell")
        .exits(0)
        .stdout_has("block=4");
}

#[test]
fn a_published_folder_of_format_1_reproduces() {
    fixture("1").runner_ok("reproduce published --yes").stdout_has("5 reproduced").stdout_has("1 holds");
}

#[test]
fn a_plugin_of_protocol_1_is_understood() {
    let project = fixture("1");
    project.runner_ok("run plugin.toml");
    assert_cells(&project.rows("show plugin.toml")[0], json!({"time": 0.25, "hits": 3.0, "place": "here"}));
    project.edit("exchange.jsonl", "\"protocol\":1", "\"protocol\":2");
    project.runner("run plugin.toml").stderr_has("speaks protocol 2");
}

#[test]
fn the_first_release_s_runs_of_each_backend_open_whole() {
    let project = fixture("1-backends");
    for run in ["runs/command", "runs/kernel", "runs/fft", "runs/mpi", "published/kernel", "published/fft"] {
        assert_opens_whole(&project, run);
    }
    assert_eq!(project.column("show runs/command", "each"), json!([10.0, 10.0, null]));
    assert_cells(&project.rows("show runs/kernel --best")[0], json!({"tile": 256}));
    assert_cells(&project.rows("show runs/fft --best")[0], json!({"library": "generated", "radices": "[4,4]"}));
    assert_cells(&project.rows("show runs/mpi")[0], json!({"hosts": "0: fixture", "samples": 2}));
}

#[test]
fn the_first_release_s_commands_and_kernels_keep_their_samples_and_settings() {
    let project = fixture("1-backends");
    for name in ["command", "kernel"] {
        drop_last_sample(&project, &format!("runs/{name}/journal.jsonl"));
        assert_eq!(resume(&project, name), 1, "{name}");
    }
    assert_cells(&stored_settings(&project, "command.toml")[0], json!({"n": 1, "cost": 10.0}));
    assert_cells(&stored_settings(&project, "kernel.toml")[0], json!({"tile": 256, "time": 1.5601e-6}));
}

/// A generated plan's identity has its source, and that of RustFFT has runner's version, so both may be measured again.
#[test]
fn the_first_release_s_fft_plans_resume_and_are_tuned_again() {
    let project = fixture("1-backends");
    resume(&project, "fft");
    assert_eq!(project.column("show runs/fft", "status"), json!(["ok", "ok"]));
    runner_on_fixture_cpu(&project, "best fft.toml --store store --no-tune").exits(1).stderr_has("stale");
    runner_on_fixture_cpu(&project, "best fft.toml --store store").exits(0);
    assert_cells(&stored_settings(&project, "fft.toml")[0], json!({"length": 16, "batch": 64, "status": "ok"}));
}

#[test]
#[cfg(feature = "mpi")]
fn the_first_release_s_mpi_run_is_measured_again_only_with_other_tools() {
    let project = fixture("1-backends");
    let gained = resume(&project, "mpi");
    let starts = records(&project, "runs/mpi", "start");
    assert_eq!(gained, if starts[0]["tools"] == starts[1]["tools"] { 0 } else { 2 });
}

#[test]
fn the_first_release_s_published_kernels_and_ffts_are_measured_again() {
    let project = fixture("1-backends");
    for name in ["kernel", "fft"] {
        // Their times are those of another machine, so either verdict is right.
        let output = runner_on_fixture_cpu(&project, &format!("reproduce published/{name} --yes --out again/{name}"));
        assert!(output.code == 0 || output.code == 1, "{output:?}");
        assert_eq!(project.column(&format!("show again/{name}"), "status"), json!(["ok", "ok"]));
    }
}

#[test]
fn extended_journals_open_whole_and_resume_without_measuring() {
    let project = fixture("1-extended");
    for name in EXTENDED_RUNS {
        assert_opens_whole(&project, &format!("runs/{name}"));
        // A better generator may change an FFT's source, and so its identity.
        assert!(resume(&project, name) == 0 || name == "fft", "{name}");
    }
}

#[test]
fn a_run_of_several_jobs_keeps_its_devices_units_and_text() {
    let project = fixture("1-extended");
    for run in ["runs/jobs", "published/jobs"] {
        assert_eq!(project.column(&format!("show {run}"), "cost"), json!([1.0, 2.0, null, 4.0]));
        assert_eq!(project.column(&format!("show {run}"), "mode"), json!(["m1", "m2", null, "m4"]));
        let devices = format!("query 'select distinct device from samples order by device' {run}");
        assert_eq!(project.column(&devices, "device"), json!(["core 0", "core 1"]));
    }
    // The program printed its unit, so its samples follow a change of the metric's.
    project.edit("jobs.toml", "unit = \"ms\"", "unit = \"us\"");
    assert_eq!(resume(&project, "jobs"), 2, "the failed point is tried again, beside the baseline on its new device");
    assert_eq!(project.column("show runs/jobs", "cost"), json!([1000.0, 2000.0, null, 4000.0]));
}

#[test]
fn searches_keep_their_goals_and_why_they_ended() {
    let project = fixture("1-extended");
    assert_eq!(project.column("show runs/front --best", "level"), json!([2, 3]));
    assert_eq!(project.column("show runs/front", "feasible"), json!([true, false, true, true]));
    assert_eq!(project.column("show runs/across --best", "speedup"), json!([0.5, 3.0]));
    assert_eq!(project.column("show runs/across --claims", "verdict"), json!(["holds"]));
    let report = |name: &str| project.runner_ok(&format!("report runs/{name} --format markdown"));
    report("across").stdout_has("`search.budget` ran out");
    report("deadline").stdout_has("The time allowed for 12 points").stdout_has("fewer finalists or rounds");
}

#[test]
fn retakes_services_suites_functions_and_fft_plans_keep_their_values() {
    let project = fixture("1-extended");
    assert_eq!(project.column("show runs/retakes --samples", "waited"), json!([0.538, 0.619]));
    assert_eq!(project.column("show runs/service", "answer"), json!([7.0, 14.0]));
    let benchmarks = json!(["BenchmarkSum/n (one)", "BenchmarkSum/n (two)", "BenchmarkSize/n"]);
    assert_eq!(project.column("show runs/suite", "benchmark"), benchmarks);
    assert_eq!(project.column("show runs/suite", "bytes_per_op"), json!([72.0, 16.0, 8.0]));
    assert_eq!(project.column("show runs/python", "total"), json!([45.0, 4950.0]));
    let plan = json!({"length": 37, "convolution": "rader", "radices": "[6,6]", "threads": 2, "status": "ok"});
    assert_cells(&project.rows("show runs/fft --best")[0], plan);
}

#[test]
fn stored_fronts_and_shared_settings_can_be_looked_up() {
    let project = fixture("1-extended");
    assert_eq!(column(&stored_settings(&project, "front.toml"), "size"), json!([400.0, 300.0]));
    assert_eq!(column(&stored_settings(&project, "front.toml --where 'size < 350'"), "level"), json!([3]));
    assert_eq!(column(&stored_settings(&project, "across.toml"), "level"), json!([2, 2]));
}

#[test]
fn a_setting_that_autotune_stored_can_be_looked_up() {
    let script = "python3 -B -c 'import sys, tuned; print(sys.version_info[:2] == (3, 11), tuned.wait.best(n=1))'";
    let printed = shell_on_fixture_cpu(&fixture("1-extended"), script).exits(0).stdout;
    // The function's hash has its bytecode, so the entry is stale under any other version of Python.
    assert!(["True {'pause': 0.0}\n", "False None\n"].contains(&printed.as_str()), "{printed}");
}

#[test]
fn published_fronts_and_runs_of_several_jobs_reproduce() {
    let project = fixture("1-extended");
    let reproduce = |name: &str| {
        assert_opens_whole(&project, &format!("published/{name}"));
        project.runner_ok(&format!("reproduce published/{name} --yes"))
    };
    reproduce("front").stdout_has("2 reproduced").stdout_has("subject_to.small: holds");
    reproduce("jobs").stdout_has("3 reproduced").stderr_has("each job had 1 core");
}

#[test]
fn a_bisection_and_a_measured_trend_resume_without_measuring() {
    let project = fixture("1-extended");
    project.shell_ok("./commits.sh && mkdir results && mv trend results/runs");
    let samples = || records(&project, "bisection results", "sample");
    let before = samples();
    for line in ["bisect e.toml HEAD~2..HEAD --out ../bisection", "trend e.toml --measure HEAD~2..HEAD --rounds 8"] {
        let script = format!("cd repository && \"$RUNNER\" {line} --resume --format json");
        let rows: Value = serde_json::from_str(&shell_on_fixture_cpu(&project, &script).exits(0).stdout).unwrap();
        assert_cells(&rows[0], json!({"subject": "Change 3", "old": 2.0, "new": 3.0}));
    }
    assert_eq!(samples(), before);
}

#[test]
fn each_fixture_fits_its_schema() {
    let script = r#"
import glob, json, sys, jsonschema
patterns = {"journal": "journal*.jsonl", "store": "store/*/*.jsonl", "protocol": "exchange.jsonl", "published": "published.json"}
for name, pattern in patterns.items():
    validator = jsonschema.Draft7Validator(json.load(open(f"{sys.argv[1]}/{name}.schema.json")))
    paths = glob.glob(f"**/{pattern}", recursive=True)
    assert paths, name
    for path in paths:
        for record in map(json.loads, open(path) if path.endswith(".jsonl") else [open(path).read()]):
            validator.validate({key: value for key, value in record.items() if key != "crc"})
"#;
    capture(fixture(".").command("python3").args(["-c", script, &repo_path("schemas")])).exits(0);
}
