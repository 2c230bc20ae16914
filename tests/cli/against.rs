//! `runner run --against`.

use serde_json::{Value, json};

use crate::lab::{Lab, column, number};

const EXPERIMENT: &str = "params.n = [1, 2]\nmetrics.time.regex = '(.+)'\n[backend.command]\nrun = ['sh', 'job.sh', '{{ n }}', '{{ sample }}']\n";

/// A repository whose first commit has `job.sh`, and whose experiment file isn't committed.
fn repository(job: &str) -> Lab {
    let lab = Lab::new();
    lab.write("repo/bench/job.sh", job);
    lab.write("repo/.gitignore", "*.dat\nprog\n");
    lab.shell("cd repo && git init -q && git add . && git commit -qm first").exits(0);
    lab.write("repo/bench/e.toml", EXPERIMENT);
    lab
}

fn against(lab: &Lab, flags: &str, code: i32) -> Vec<Value> {
    serde_json::from_str(
        &lab.runner(&format!("run repo/bench/e.toml --against HEAD --format json {flags}")).exits(code).stdout,
    )
    .unwrap()
}

#[test]
fn a_regression_is_found_in_the_fewest_rounds_and_the_working_tree_is_left_alone() {
    let lab = repository("echo 100\n");
    lab.write("repo/bench/job.sh", "echo $((90 + 10 * $1))\n");
    let state = || lab.shell("cd repo && find . -type f -printf '%p %T@ %s\\n' | sort").stdout;
    let before = state();
    let rows = against(&lab, "--out run", 1);
    assert_eq!((column(&rows, "verdict"), column(&rows, "ratio")), (json!(["same", "worse"]), json!([1.0, 1.1])));
    assert_eq!(state(), before);
    assert_eq!(lab.path("cache/runner/checkouts").read_dir().unwrap().count(), 0);
    let points = lab.rows("show run");
    assert_eq!(
        (column(&points, "side"), column(&points, "samples")),
        (json!(["old", "new", "old", "new"]), json!([8, 8, 9, 9]))
    );
    let samples = lab.rows("show run --samples --where 'n == 2'");
    assert!(
        samples.chunks(2).all(|round| round[0]["side"] != round[1]["side"] && round[0]["round"] == round[1]["round"])
    );
    assert_eq!(against(&lab, "--out run --resume", 1), rows);
    assert_eq!(lab.rows("show run --samples").len(), 34, "a settled comparison isn't measured again");
}

#[test]
fn noise_runs_to_the_limit_but_never_stops_before_a_verdict_is_possible() {
    let lab = repository("echo 100\n");
    lab.write("repo/bench/job.sh", "echo $((90 + $2 % 2 * 20))\n");
    for (flags, rounds) in [("--max-rounds 30", 30), ("--max-time 1ns", 9), ("--max-rounds 2", 9)] {
        let rows = against(&lab, flags, 0);
        assert!(
            rows.iter().all(|row| row["verdict"] == "inconclusive"
                && number(row, "ratio_low") < 1.0
                && number(row, "ratio_high") > 1.0),
            "{rows:?}"
        );
        assert_eq!(lab.rows("show repo/bench/e.toml")[0]["samples"], rounds);
    }
}

#[test]
fn both_sides_get_ignored_inputs_and_identical_files_are_warned_of() {
    let lab = repository("cat data/size.dat\n");
    lab.write("repo/bench/data/size.dat", "100\n");
    lab.write("repo/bench/e.toml", format!("{EXPERIMENT}inputs = ['data']\n"));
    lab.runner("run repo/bench/e.toml --against HEAD").exits(0).says("identical files").prints("2 same");
    lab.write("repo/bench/job.sh", "echo 50\n");
    let changed = lab.runner("run repo/bench/e.toml --against HEAD").exits(0).prints("2 better");
    assert!(!changed.stderr.contains("identical"));
}

#[test]
fn each_side_is_built_from_its_own_source() {
    let lab = repository("echo echo 100\n");
    lab.write("repo/bench/e.toml", "metrics.time.regex = '(.+)'\n[backend.command]\nbuild = 'test -e prog || sh job.sh > prog'\nrun = ['sh', '-c', '. ./prog']\n");
    lab.write("repo/bench/job.sh", "echo echo 80\n");
    for _ in 0..2 {
        assert_eq!(against(&lab, "", 0)[0]["ratio"], 0.8);
    }
}

#[test]
fn a_kernel_is_compiled_from_each_sides_source() {
    let lab = repository("");
    lab.write("repo/bench/k.c", "void k(float *y) { *y = 1; }\n");
    lab.shell("cd repo && git add bench/k.c && git commit -qm kernel").exits(0);
    lab.write("repo/bench/k.c", "void k(float *y) { *y = 2; }\n");
    lab.write(
        "repo/bench/e.toml",
        "[backend.kernel]\nsource = 'k.c'\nname = 'k'\nargs.y = { type = 'f32', shape = 1, max = 1.5 }\n",
    );
    let rows = against(&lab, "", 1);
    assert!(rows[0]["verdict"] == "missing" && rows[0]["old"].is_f64() && rows[0]["new"].is_null(), "{rows:?}");
}

#[test]
fn an_unknown_revision_or_no_repository_exits_2() {
    repository("").runner("run repo/bench/e.toml --against=--help").exits(2).says("no revision");
    Lab::with(EXPERIMENT).runner("run e.toml --against HEAD").exits(2).says("not in a git repository");
}

#[test]
fn a_metric_that_rests_on_a_baseline_is_refused() {
    let flags = "--set objective.baseline.n=1 --set metrics.a.expr=baseline.time/time --set metrics.b.expr=2*a --set measure.metric=b";
    repository("echo 1\n")
        .runner(&format!("run repo/bench/e.toml --against HEAD {flags}"))
        .exits(2)
        .says("relative to a baseline");
}
