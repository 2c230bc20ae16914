//! Tests of `runner run --against`, which compares the working tree with a git revision.

use serde_json::{Value, json};

use crate::project::{TestProject, assert_all, column, number};

const EXPERIMENT: &str = "params.n = [1, 2]\nmetrics.time.regex = '(.+)'\n[backend.command]\n\
    run = ['sh', 'job.sh', '{{ n }}', '{{ sample }}']\n";

/// A repository whose first commit has `job.sh`, and whose experiment file isn't committed.
fn repository(job: &str) -> TestProject {
    let project = TestProject::new();
    project.write("repo/bench/job.sh", job);
    project.write("repo/.gitignore", "*.dat\nprog\n");
    project.shell_ok("cd repo && git init -q && git add . && git commit -qm first");
    project.write("repo/bench/e.toml", EXPERIMENT);
    project
}

fn run_against_head(project: &TestProject, flags: &str, code: i32) -> Vec<Value> {
    project.rows_with_exit(&format!("run repo/bench/e.toml --against HEAD {flags}"), code)
}

#[test]
fn a_regression_is_found_in_the_fewest_rounds_and_the_working_tree_is_left_alone() {
    let project = repository("echo 100\n");
    project.write("repo/bench/job.sh", "echo $((90 + 10 * $1))\n");
    let state = || project.shell("cd repo && find . -type f -printf '%p %T@ %s\\n' | sort").stdout;
    let before = state();
    let rows = run_against_head(&project, "--out run", 1);
    assert_eq!((column(&rows, "verdict"), column(&rows, "ratio")), (json!(["same", "worse"]), json!([1.0, 1.1])));
    assert_eq!(state(), before);
    assert_eq!(project.path("cache/runner/checkouts").read_dir().unwrap().count(), 0);
    let points = project.rows("show run");
    assert_eq!(column(&points, "side"), json!(["old", "new", "old", "new"]));
    assert_eq!(column(&points, "samples"), json!([8, 8, 9, 9]));
    let samples = project.rows("show run --samples --where 'n == 2'");
    for pair in samples.chunks(2) {
        assert!(pair[0]["side"] != pair[1]["side"] && pair[0]["round"] == pair[1]["round"]);
    }
    assert_eq!(run_against_head(&project, "--out run --resume", 1), rows);
    assert_eq!(project.rows("show run --samples").len(), 34, "a settled comparison isn't measured again");
}

#[test]
fn a_noisy_comparison_runs_to_its_limit_but_never_stops_before_a_verdict_is_possible() {
    let project = repository("echo 100\n");
    project.write("repo/bench/job.sh", "echo $((90 + $2 % 2 * 20))\n");
    for (flags, rounds) in [("--max-rounds 30", 30), ("--max-time 1ns", 9), ("--max-rounds 2", 9)] {
        let rows = run_against_head(&project, flags, 0);
        assert_all(&rows, |row| row["verdict"] == "inconclusive");
        assert_all(&rows, |row| number(row, "ratio_low") < 1.0 && number(row, "ratio_high") > 1.0);
        assert_eq!(project.rows("show repo/bench/e.toml")[0]["samples"], rounds);
    }
}

#[test]
fn both_sides_get_ignored_inputs_and_identical_files_are_warned_of() {
    let project = repository("cat data/size.dat\n");
    project.write("repo/bench/data/size.dat", "100\n");
    project.write("repo/bench/e.toml", format!("{EXPERIMENT}inputs = ['data']\n"));
    project.runner_ok("run repo/bench/e.toml --against HEAD").stderr_has("identical files").stdout_has("2 same");
    project.write("repo/bench/job.sh", "echo 50\n");
    project.runner_ok("run repo/bench/e.toml --against HEAD").stdout_has("2 better").stderr_lacks("identical");
}

#[test]
fn each_side_is_built_from_its_own_source() {
    let project = repository("echo echo 100\n");
    project.write(
        "repo/bench/e.toml",
        "metrics.time.regex = '(.+)'\n[backend.command]\n\
         build = 'test -e prog || sh job.sh > prog'\nrun = ['sh', '-c', '. ./prog']\n",
    );
    project.write("repo/bench/job.sh", "echo echo 80\n");
    for _ in 0..2 {
        assert_eq!(run_against_head(&project, "", 0)[0]["ratio"], 0.8);
    }
}

#[test]
fn a_kernel_is_compiled_from_each_sides_source() {
    let project = repository("");
    project.write("repo/bench/k.c", "void k(float *y) { *y = 1; }\n");
    project.shell_ok("cd repo && git add bench/k.c && git commit -qm kernel");
    project.write("repo/bench/k.c", "void k(float *y) { *y = 2; }\n");
    let kernel = "[backend.kernel]\nsource = 'k.c'\nname = 'k'\nargs.y = { type = 'f32', shape = 1, max = 1.5 }\n";
    project.write("repo/bench/e.toml", kernel);
    let rows = run_against_head(&project, "", 1);
    assert!(rows[0]["verdict"] == "missing" && rows[0]["old"].is_f64() && rows[0]["new"].is_null(), "{rows:?}");
}

#[test]
fn an_unknown_revision_or_no_repository_exits_2() {
    repository("").runner("run repo/bench/e.toml --against=--help").exits(2).stderr_has("no revision");
    TestProject::with(EXPERIMENT).runner("run e.toml --against HEAD").exits(2).stderr_has("not in a git repository");
}

#[test]
fn a_metric_that_depends_on_a_baseline_is_refused() {
    let flags = "--set objective.baseline.n=1 --set metrics.a.expr=baseline.time/time --set metrics.b.expr=2*a \
        --set measure.metric=b";
    let line = format!("run repo/bench/e.toml --against HEAD {flags}");
    repository("echo 1\n").runner(&line).exits(2).stderr_has("relative to a baseline");
}
