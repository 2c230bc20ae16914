//! `--shard`, and `status` and `cancel` away from Slurm.

use serde_json::{Value, json};

use crate::lab::{Lab, column, wait_until};

const FILE: &str = r#"
[params]
kind = ["a", "b"]
n = { from = 1, to = 6 }
[backend.command]
shell = "echo {{ kind }}{{ n }} >> \"$LAB/taken\"; echo {{ n }}"
[metrics]
v = { regex = '(.+)' }
[measure]
warmup = 0
repeat = 2
"#;

/// Runs a shard as if on a node of its own.
fn shard(lab: &Lab, flags: &str, number: usize, count: usize) {
    lab.shell(&format!("SLURMD_NODENAME=n{number} \"$RUNNER\" run e.toml --shard {number}/{count} {flags}")).exits(0);
}

fn nodes(lab: &Lab, run: &str, condition: &str) -> Value {
    column(
        &lab.rows(&format!("query \"select count(distinct node) as nodes from samples where {condition}\" {run}")),
        "nodes",
    )
}

#[test]
fn shards_add_up_to_the_whole_run() {
    let lab = Lab::with(FILE);
    (1..3).for_each(|number| shard(&lab, "", number, 3));
    lab.runner("show e.toml").exits(0).says("unfinished");
    assert_eq!(column(&lab.rows("status e.toml"), "state"), json!(["done", "done", "missing"]));
    shard(&lab, "", 3, 3);
    let shown = lab.runner("show e.toml").exits(0);
    assert!(!shown.stderr.contains("unfinished"));
    assert_eq!(column(&lab.rows("show e.toml"), "n"), json!([1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6]));
    assert_eq!(
        column(&lab.rows("query 'select count(*) as n from samples group by node' e.toml"), "n"),
        json!([8, 8, 8])
    );

    lab.runner("run e.toml --resume --set \"claims.c=at(kind='a', n=1).v_max < 2\"").exits(0).prints("c: holds");
    lab.runner("run e.toml --resume --set params.n=7").exits(2).says("--shard I/3");

    // A grown grid is dealt anew, and what other shards measured still counts.
    (1..=3).for_each(|number| shard(&lab, "--resume --set 'params.n={from=1,to=8}'", number, 3));
    assert_eq!(column(&lab.rows("show e.toml"), "samples"), json!(vec![2; 16]));
    assert_eq!(lab.read("taken").lines().count(), 32);
}

#[test]
fn a_problem_stays_in_one_shard_or_has_its_final_on_one_node() {
    let lab = Lab::with(&format!(
        "{FILE}[objective]\nminimize = 'v'\nper = 'kind'\nbaseline.n = 6\n[metrics.gain]\nexpr = 'baseline.v / v'\n[checks]\nsane = 'gain >= 1'"
    ));
    (1..=2).for_each(|number| shard(&lab, "--out whole", number, 2));
    assert_eq!((nodes(&lab, "whole", "kind = 'a'"), nodes(&lab, "whole", "true")), (json!([1]), json!([2])));

    (1..=4).for_each(|number| shard(&lab, &format!("--out part{number}"), number, 4));
    lab.shell("mkdir all && cp part*/journal* all").exits(0);
    lab.runner("show all --best").exits(0).says("unfinished");
    lab.runner("run e.toml --out all --resume").exits(0);
    (1..=4).for_each(|number| shard(&lab, "--out together", number, 4));
    for run in ["whole", "all", "together"] {
        assert_eq!(column(&lab.rows(&format!("show {run} --best")), "gain"), json!([6.0, 6.0]));
        assert_eq!(column(&lab.rows(&format!("show {run}")), "samples"), json!(vec![2; 12]));
        assert_eq!(nodes(&lab, run, "phase = 'final' and kind = 'a'"), json!([1]));
    }
    assert_eq!(nodes(&lab, "all", "phase = 'explore' and kind = 'a'"), json!([2]));
}

#[test]
fn a_search_runs_whole_in_one_shard() {
    let lab = Lab::with(&format!(
        "{FILE}[objective]\nminimize = 'v'\nper = 'kind'\n[search]\nstrategy = 'random'\nbudget = 4"
    ));
    (1..=3).for_each(|number| shard(&lab, "--out run", number, 3));
    assert_eq!((lab.rows("show run").len(), lab.rows("show run --best").len()), (8, 2));
    assert_eq!(nodes(&lab, "run", "kind = 'b'"), json!([1]));
}

#[test]
fn shards_that_do_not_belong_together_are_noticed() {
    let lab = Lab::with(FILE);
    ["0/2", "3/2", "1", "a/b"]
        .iter()
        .for_each(|shard| drop(lab.runner(&format!("run e.toml --shard {shard}")).exits(2).says("from 1 to N")));
    shard(&lab, "--out run", 1, 2);
    lab.runner("run e.toml --out run --shard 1/2").exits(2).says("already holds a run");
    lab.runner("run e.toml --out run --shard 2/3").exits(2).says("in 2 shards");
    lab.runner("run e.toml --out run --resume").exits(2).says("--shard I/2");
    lab.shell("taskset -c 0 \"$RUNNER\" run e.toml --out run --shard 2/2 --set params.n=1").exits(0);
    lab.runner("report run --format markdown")
        .exits(0)
        .says("dealt from different grids")
        .prints("the nodes differ: the number of cores");
}

#[test]
fn a_local_run_can_be_watched_and_cancelled() {
    let lab = Lab::with("backend.command.shell = 'touch started; sleep 100'");
    let mut child = lab.spawn("run e.toml");
    wait_until("it has started", || lab.path("started").exists());
    lab.runner("status e.toml").exits(0).prints("running").prints("0 of 1");
    lab.runner("cancel e.toml").exits(0);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    lab.assert_no_survivors();
    lab.runner("status e.toml").exits(0).prints("stopped");
    lab.runner("cancel e.toml").exits(0).says("Nothing is running");
}
