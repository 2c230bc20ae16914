//! Tests of `--shard`, and of `status` and `cancel` without Slurm.

use serde_json::{Value, json};

use crate::project::{TestProject, wait_until};

const EXPERIMENT: &str = r#"
[params]
kind = ["a", "b"]
n = { from = 1, to = 6 }
[backend.command]
shell = "echo {{ kind }}{{ n }} >> \"$PROJECT/taken\"; echo {{ n }}"
[metrics]
v = { regex = '(.+)' }
[measure]
warmup = 0
repeat = 2
"#;

/// Runs some of `count` shards one after another, each as if on a node of its own.
fn run_shards(project: &TestProject, flags: &str, numbers: impl IntoIterator<Item = usize>, count: usize) {
    for number in numbers {
        project.shell_ok(&format!("SLURMD_NODENAME=n{number} \"$RUNNER\" run e.toml --shard {number}/{count} {flags}"));
    }
}

/// The number of nodes that took the samples which meet an SQL condition, as a column of one row.
fn nodes(project: &TestProject, run: &str, condition: &str) -> Value {
    let query = format!("select count(distinct node) as nodes from samples where {condition}");
    project.column(&format!("query \"{query}\" {run}"), "nodes")
}

#[test]
fn shards_add_up_to_the_whole_run() {
    let project = TestProject::with(EXPERIMENT);
    run_shards(&project, "", 1..=2, 3);
    project.runner_ok("show e.toml").stderr_has("unfinished");
    assert_eq!(project.column("status e.toml", "state"), json!(["done", "done", "missing"]));
    run_shards(&project, "", [3], 3);
    project.runner_ok("show e.toml").stderr_lacks("unfinished");
    assert_eq!(project.column("show e.toml", "n"), json!([1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6]));
    assert_eq!(project.column("query 'select count(*) as n from samples group by node' e.toml", "n"), json!([8, 8, 8]));

    project.runner_ok("run e.toml --resume --set \"claims.c=at(kind='a', n=1).v_max < 2\"").stdout_has("c: holds");
    project.runner("run e.toml --resume --set params.n=7").exits(2).stderr_has("--shard I/3");

    // A larger grid is partitioned again, and samples that other shards took are reused.
    run_shards(&project, "--resume --set 'params.n={from=1,to=8}'", 1..=3, 3);
    assert_eq!(project.column("show e.toml", "samples"), json!(vec![2; 16]));
    assert_eq!(project.read("taken").lines().count(), 32);
}

#[test]
fn a_problem_stays_in_one_shard_or_has_its_final_stage_on_one_node() {
    let project = TestProject::with(&format!(
        "{EXPERIMENT}[objective]\nminimize = 'v'\nper = 'kind'\nbaseline.n = 6\n[metrics.gain]\n\
         expr = 'baseline.v / v'\n[checks]\nsane = 'gain >= 1'"
    ));
    run_shards(&project, "--out whole", 1..=2, 2);
    assert_eq!((nodes(&project, "whole", "kind = 'a'"), nodes(&project, "whole", "true")), (json!([1]), json!([2])));

    (1..=4).for_each(|number| run_shards(&project, &format!("--out part{number}"), [number], 4));
    project.shell_ok("mkdir all && cp part*/journal* all");
    project.runner_ok("show all --best").stderr_has("unfinished");
    project.runner_ok("run e.toml --out all --resume");
    run_shards(&project, "--out together", 1..=4, 4);
    for run in ["whole", "all", "together"] {
        assert_eq!(project.column(&format!("show {run} --best"), "gain"), json!([6.0, 6.0]));
        assert_eq!(project.column(&format!("show {run}"), "samples"), json!(vec![2; 12]));
        assert_eq!(nodes(&project, run, "phase = 'final' and kind = 'a'"), json!([1]));
    }
    assert_eq!(nodes(&project, "all", "phase = 'explore' and kind = 'a'"), json!([2]));
}

#[test]
fn a_search_runs_whole_in_one_shard() {
    let tuning = "[objective]\nminimize = 'v'\nper = 'kind'\n[search]\nstrategy = 'random'\nbudget = 4";
    let project = TestProject::with(&format!("{EXPERIMENT}{tuning}"));
    run_shards(&project, "--out run", 1..=3, 3);
    assert_eq!((project.rows("show run").len(), project.rows("show run --best").len()), (8, 2));
    assert_eq!(nodes(&project, "run", "kind = 'b'"), json!([1]));
}

#[test]
fn mismatched_shards_are_refused_or_reported() {
    let project = TestProject::with(EXPERIMENT);
    for shard in ["0/2", "3/2", "1", "a/b"] {
        project.runner(&format!("run e.toml --shard {shard}")).exits(2).stderr_has("from 1 to N");
    }
    run_shards(&project, "--out run", [1], 2);
    project.runner("run e.toml --out run --shard 1/2").exits(2).stderr_has("already holds a run");
    project.runner("run e.toml --out run --shard 2/3").exits(2).stderr_has("in 2 shards");
    project.runner("run e.toml --out run --resume").exits(2).stderr_has("--shard I/2");
    project.shell_ok("taskset -c 0 \"$RUNNER\" run e.toml --out run --shard 2/2 --set params.n=1");
    let report = project.runner_ok("report run --format markdown");
    report.stderr_has("dealt from different grids").stdout_has("the nodes differ: the number of cores");
}

#[test]
fn status_and_cancel_work_on_a_local_run() {
    let project = TestProject::with("backend.command.shell = 'touch started; sleep 100'");
    let mut child = project.spawn("run e.toml");
    wait_until("it has started", || project.path("started").exists());
    project.runner_ok("status e.toml").stdout_has("running").stdout_has("0 of 1");
    project.runner_ok("cancel e.toml");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    project.assert_no_live_processes();
    project.runner_ok("status e.toml").stdout_has("stopped");
    project.runner_ok("cancel e.toml").stderr_has("Nothing is running");
}

#[test]
fn a_shard_names_its_own_problems_that_have_no_winner() {
    let tuning = format!("{EXPERIMENT}[objective]\nminimize = 'v'\nper = 'kind'\n");
    let project = TestProject::with(&tuning.replace("\"b\"]", "\"b\", \"c\"]"));
    let shard = |number: usize, out: &str, set: &str| {
        let line = format!("run e.toml --out {out} --shard {number}/3 --set search.budget=6 --set \"{set}\"");
        project.runner_ok(&line).stderr_has("This shard is done")
    };
    // The second shard finds the first one's problem in the folder too.
    for number in [1, 2] {
        let output =
            shard(number, "failed", "checks.large='v > 9'").stderr_has("in this shard: 6 points ran but missed");
        assert_eq!(output.stderr.matches("No winner for kind=").count(), 1, "{}", output.stderr);
    }
    shard(1, "late", "search.total_time='1ns'").stderr_has("in this shard: `search.total_time` ran out");
    shard(1, "fine", "checks.large='v > 0'").stderr_lacks("No winner");
    // These shards share their problems, whose final stages come later.
    project.runner_ok("run e.toml --out split --shard 1/7").stderr_has("This shard is done").stderr_lacks("No winner");
}
