//! `--on slurm`, on a real cluster.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::cluster::{Cluster, intercept};
use crate::lab::{Lab, column, signal, wait_until};

/// Each sample reads its own index. The third sample of a point waits while the file `hold` exists.
const FILE: &str = r#"
[params]
n = { from = 1, to = 8 }
[backend.command]
shell = """
if [ {{ sample }} = 2 ] && [ -e hold ]; then touch held-$SLURMD_NODENAME; while [ -e hold ]; do sleep 0.1; done; fi
echo {{ n }}/{{ sample }} >> taken; echo {{ 100 * n + sample }}"""
[metrics]
v = { regex = '(.+)' }
[measure]
warmup = 0
repeat = 4
[slurm]
jobs = 2
time = "10m"
"#;

/// Every sample is there once, and was taken once.
#[track_caller]
fn assert_whole(lab: &Lab, run: &str) {
    let mut readings: Vec<f64> =
        lab.rows(&format!("show {run} --samples")).iter().map(|row| row["v"].as_f64().unwrap()).collect();
    readings.sort_by(f64::total_cmp);
    assert_eq!(
        readings,
        (1..=8).flat_map(|n| (0..4).map(move |sample| f64::from(100 * n + sample))).collect::<Vec<_>>()
    );
    assert_eq!(lab.read("taken").lines().count(), 32);
    assert!(!lab.runner(&format!("show {run}")).exits(0).stderr.contains("unfinished"));
    assert!(lab.rows(&format!("show {run}")).iter().all(|row| row["status"] == "ok" && row["stopped"] == "done"));
}

fn held(cluster: &Cluster) -> Lab {
    let lab = cluster.lab(FILE);
    lab.write("hold", "");
    lab
}

fn await_both_jobs(lab: &Lab) {
    wait_until("both jobs are halfway", || lab.path("held-n1").exists() && lab.path("held-n2").exists());
}

fn release(lab: &Lab) {
    std::fs::remove_file(lab.path("hold")).unwrap();
}

fn await_empty_queue(lab: &Lab) {
    wait_until("the queue is empty", || lab.shell("squeue --noheader").exits(0).stdout.is_empty());
}

fn jobs_ever(lab: &Lab) -> usize {
    lab.shell("squeue --noheader --array --states=all").exits(0).stdout.lines().count()
}

fn distinct(rows: &[Value], name: &str) -> usize {
    rows.iter().map(|row| row[name].to_string()).collect::<HashSet<_>>().len()
}

#[test]
fn a_sweep_is_packed_into_a_few_jobs_and_grows_without_repeating_itself() {
    let cluster = Cluster::start();
    let lab = cluster.lab(FILE).env("SQUEUE_STATES", "PD").env("SBATCH_TIMELIMIT", "999");
    lab.runner("run e.toml --on slurm --out 'run %j' --set 'params.n={from=1,to=5}'")
        .exits(0)
        .says("an array of 2")
        .says("2 different nodes");
    assert_eq!(jobs_ever(&lab), 2);
    lab.runner("run e.toml --on slurm --out 'run %j'").exits(2).says("already holds a run");
    lab.runner("run e.toml --out 'run %j' --resume --set slurm.jobs=3").exits(0);
    assert_whole(&lab, "'run %j'");
    lab.runner("run e.toml --out 'run %j' --resume --set slurm.jobs=3").exits(0);
    assert_eq!(jobs_ever(&lab), 5);
    assert_eq!(distinct(&lab.rows("show 'run %j' --samples"), "node"), 2);

    lab.runner("publish 'run %j' --to pub").exits(0);
    lab.runner("reproduce pub --yes --on slurm --out again --set measure.metric=v --set reference.rtol=9000%")
        .exits(0)
        .says("an array of 3");
    assert_eq!(column(&lab.rows("show again"), "v"), column(&lab.rows("show pub"), "v"));
}

#[test]
fn host_facts_come_from_a_compute_node_and_users_text_stays_text() {
    let cluster = Cluster::start();
    let lab = cluster.lab(
        r#"
        params.cores = { values = "range(1, host.cores + 1)" }
        params.text = ["$(touch pwned); 'a' \"b\" # \\"]
        backend.command.shell = "test \"$GIVEN\" = {{ text }} && test {{ host.name }} = $SLURMD_NODENAME"
        measure.repeat = 1
        slurm = { setup = ["export GIVEN={{ text }}"], options = ["--comment={{ text }}"] }
        [[override]]
        when = "cores == 2"
        slurm.nodes = 2
        "#,
    );
    // Both the login node and Slurm say that there is one core.
    intercept(&lab, "sinfo", "echo 'main*|1|1|(null)'");
    intercept(&lab, "sbatch", "exec taskset -c 0,1 $real \"$@\"");
    lab.shell("taskset -c 0 \"$RUNNER\" run e.toml --on slurm").exits(0);
    let rows = lab.rows("show e.toml");
    assert!(rows.len() >= 2 && rows.iter().all(|row| row["status"] == "ok"), "{rows:?}");
    lab.shell("squeue --noheader --states=all --format='%D %k'").exits(0).prints("2 $(touch pwned); 'a' \"b\" # \\\n");
    assert!(!lab.path("pwned").exists());
    lab.runner("plan e.toml --on slurm --set 'slurm.account=\"a\\nrm x\"'").exits(2).says("line break");
    lab.runner("plan e.toml --on slurm --set slurm.time=30m --set host.cores=2")
        .exits(0)
        .prints("#SBATCH --nodes=2")
        .prints("At most 1.50 node-hours");
}

#[test]
fn finalists_from_several_jobs_meet_on_one_node() {
    let cluster = Cluster::start();
    let lab = cluster.lab(&format!("{FILE}[objective]\nminimize = 'v'"));
    lab.runner("run e.toml --on slurm --detach").exits(0).says("the finals");
    await_empty_queue(&lab);
    assert_eq!(column(&lab.rows("status e.toml"), "state"), json!(["done", "done", "done"]));
    assert_eq!(lab.rows("show e.toml --best")[0]["n"], 1);
    let nodes =
        |phase: &str| distinct(&lab.rows(&format!("show e.toml --samples --where \"phase == '{phase}'\"")), "node");
    assert_eq!((nodes("explore"), nodes("final")), (2, 1));
}

#[cfg(feature = "mpi")]
#[test]
fn mpi_spans_both_nodes() {
    let cluster = Cluster::start();
    let lab = cluster.lab(
        r#"
        params.nodes = [1, 2]
        backend.mpi = { benchmark = "pingpong", iterations = 5 }
        measure.repeat = 2
        slurm = { nodes = "{{ nodes }}", time = 5 }
        "#,
    );
    let lab = lab.env("OMPI_MCA_btl", "self,tcp").env("OMPI_MCA_btl_tcp_if_include", "lo").env("OMPI_MCA_pml", "ob1");
    lab.runner("run e.toml --on slurm").exits(0);
    let rows = lab.rows("show e.toml");
    assert_eq!(column(&rows, "status"), json!(["ok", "ok"]));
    assert_eq!(rows.iter().map(|row| row["source_host"] == row["target_host"]).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_cancelled_run_keeps_its_samples_and_resumes() {
    let cluster = Cluster::start();
    let lab = held(&cluster);
    let mut waiting = lab.spawn("run e.toml --on slurm");
    await_both_jobs(&lab);
    assert_eq!(column(&lab.rows("status e.toml"), "state"), json!(["running", "running"]));
    lab.runner("run e.toml --resume").exits(2).says("followed by another runner");
    lab.runner("cancel e.toml").exits(0);
    assert_eq!(waiting.wait().unwrap().code(), Some(130));
    await_empty_queue(&lab);
    assert!(lab.rows("show e.toml").iter().all(|row| row["status"] == "ok" && row["samples"] == 2));
    release(&lab);
    lab.runner("run e.toml --resume").exits(0);
    assert_whole(&lab, "e.toml");
}

#[test]
fn a_killed_runner_resumes_without_submitting_again() {
    let cluster = Cluster::start();
    let lab = held(&cluster);
    let mut waiting = lab.spawn("run e.toml --on slurm");
    await_both_jobs(&lab);
    signal(&waiting, "KILL");
    waiting.wait().unwrap();
    let mut resumed = lab.spawn("run e.toml --resume");
    lab.shell("sleep 1").exits(0);
    release(&lab);
    assert_eq!(resumed.wait().unwrap().code(), Some(0));
    assert_whole(&lab, "e.toml");
    assert_eq!(jobs_ever(&lab), 2);

    // What a journal has lost is measured again, whatever its job reported.
    lab.shell("rm results/runs/*/journal-*-1-of-2.jsonl").exits(0);
    lab.runner("run e.toml --resume").exits(0);
    assert_eq!((lab.rows("show e.toml --samples").len(), jobs_ever(&lab)), (32, 3));
}

#[test]
fn a_requeued_job_and_a_dead_node_cost_no_sample() {
    let cluster = Cluster::start();
    let lab = held(&cluster);
    let mut waiting = lab.spawn("run e.toml --on slurm");
    await_both_jobs(&lab);
    lab.shell("rm held-n1 && scontrol requeue $(squeue --noheader --nodelist=n1 --format=%i)").exits(0);
    wait_until("the job has started again", || {
        lab.path("held-n1").exists() || lab.rows("status e.toml").iter().any(|row| row["starts"] == 2)
    });
    // The job on this node lives on, as one would behind a broken network, while Slurm starts it again elsewhere.
    cluster.kill_daemon("n2");
    wait_until("Slurm has given the node up", || {
        lab.shell("sinfo --noheader --nodes=n2 --format=%T").stdout.contains("down")
    });
    release(&lab);
    assert_eq!(waiting.wait().unwrap().code(), Some(0));
    assert_whole(&lab, "e.toml");
}

#[test]
fn a_job_stops_ahead_of_its_time_limit_and_goes_on_by_itself() {
    let cluster = Cluster::start();
    let lab = held(&cluster);
    // Slurm's shortest limit is a minute, so the first start is told that most of it has passed.
    intercept(
        &lab,
        "scontrol",
        "if [ \"$2\" = job ] && [ -e \"$LAB/hold\" ]; then echo RunTime=00:09:56 TimeLimit=00:10:00; else exec $real \"$@\"; fi",
    );
    lab.runner("run e.toml --on slurm --detach").exits(0);
    wait_until("both have stopped", || {
        lab.shell("grep -l 'ahead of the time limit' results/runs/*/slurm/*.out").stdout.lines().count() == 2
    });
    release(&lab);
    await_empty_queue(&lab);
    assert_whole(&lab, "e.toml");
}

#[test]
fn a_job_that_dies_is_tried_again_and_then_its_points_are_lost() {
    let cluster = Cluster::start();
    let lab = held(&cluster);
    let mut waiting = lab.spawn("run e.toml --on slurm --set slurm.retries=1");
    for _ in 0..2 {
        await_both_jobs(&lab);
        lab.shell("rm held-* && scancel --batch --signal=KILL --user=$(id -un) --state=running --full").exits(0);
        // A job that was killed outright then vanishes from the queue.
        intercept(&lab, "squeue", "$real \"$@\" | grep -v 'FAILED\\|CANCELLED' || true");
    }
    assert_eq!(waiting.wait().unwrap().code(), Some(1));
    assert_eq!(column(&lab.rows("show e.toml"), "status"), json!(vec!["lost"; 8]));
    release(&lab);
    lab.runner("run e.toml --resume --set slurm.retries=1").exits(0);
    assert_whole(&lab, "e.toml");
}

#[test]
fn a_job_that_never_starts_loses_its_points() {
    let cluster = Cluster::start();
    let lab = cluster.lab(FILE);
    lab.runner("run e.toml --on slurm --detach --set slurm.options=--hold").exits(0);
    lab.runner("status e.toml").exits(0).prints("pending").prints("JobHeldUser");
    lab.shell("scancel --user=$(id -un)").exits(0);
    lab.runner("status e.toml").exits(0).prints("8 lost");
    let outcome = lab.runner("run e.toml --resume").exits(0);
    assert!(!outcome.stderr.contains("earlier points"), "{}", outcome.stderr);
    assert_whole(&lab, "e.toml");
}

#[test]
fn silence_from_slurm_never_doubles_a_job() {
    let cluster = Cluster::start();
    let lab = cluster.lab(FILE);
    intercept(
        &lab,
        "sbatch",
        "$real \"$@\" >/dev/null; echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1",
    );
    intercept(
        &lab,
        "squeue",
        "echo >> \"$LAB/polls\"; [ $(wc -l < \"$LAB/polls\") -gt 3 ] && exec $real \"$@\"; echo 'Unable to contact slurm controller' >&2; exit 1",
    );
    lab.write("hold", "");
    let mut waiting = lab.spawn("run e.toml --on slurm");
    wait_until("squeue answers again", || lab.read("polls").len() > 4);
    release(&lab);
    assert_eq!(waiting.wait().unwrap().code(), Some(0));
    assert_eq!(jobs_ever(&lab), 2);
    assert_whole(&lab, "e.toml");
}

#[test]
fn what_cannot_work_is_told_with_its_cause() {
    let cluster = Cluster::start();
    let lab = cluster.lab(FILE);
    lab.runner("run e.toml --on slurm --out run --set slurm.partition=none").exits(3).says("invalid partition");
    lab.runner("show run").exits(2).says("holds no run");
    lab.runner("run e.toml --on slurm --fail-fast --set backend.command.shell=absent").exits(1).says("failed at n=");
    lab.runner("run e.toml --on slurm --out run --set 'slurm.setup=module load nothing'")
        .exits(3)
        .says("module: command not found");
    lab.runner("run e.toml --on slurm --set backend.command.ranks=2 --set site.launcher=absent")
        .exits(3)
        .says("`absent` is missing");
    lab.runner("run e.toml --on slurm --set slurm.options=--array=1-3").exits(2).says("--array");
    lab.runner("run e.toml --detach").exits(2).says("--on slurm");
    lab.shell("PATH=/nowhere \"$RUNNER\" run e.toml --on slurm").exits(3).says("no Slurm here");
    // The nodes don't see what is mounted in another namespace.
    lab.shell("mkdir local && unshare --map-root-user --mount sh -c 'mount -t tmpfs none local && \"$RUNNER\" run e.toml --on slurm --out local/run'")
        .exits(3)
        .says("the compute nodes can't see");
    await_empty_queue(&lab);
}

#[test]
fn the_first_job_submits_what_the_login_node_could_not_foresee() {
    let cluster = Cluster::start();
    let lab = cluster.lab(&format!("{FILE}setup = 'export CORES={{{{ host.cores }}}}'\n[objective]\nminimize = 'v'"));
    intercept(&lab, "sinfo", "echo 'main*|977|1|(null)'");
    lab.runner("run e.toml --on slurm --detach").exits(0);
    await_empty_queue(&lab);
    assert!(!lab.runner("show e.toml --best").exits(0).prints("\n1 ").stderr.contains("unfinished"));
    lab.runner("plan e.toml --on slurm --set 'slurm.setup=export N={{ n }}'").exits(2).says("finalists together");
}

#[test]
fn resuming_ends_jobs_that_outlived_a_cancel_and_notices_another_setup() {
    let cluster = Cluster::start();
    let lab = held(&cluster);
    lab.runner("run e.toml --on slurm --detach").exits(0);
    await_both_jobs(&lab);
    intercept(&lab, "scancel", "echo 'Socket timed out' >&2; exit 1");
    lab.runner("cancel e.toml").exits(3).says("Socket timed out");
    lab.shell("rm bin/scancel").exits(0);
    lab.runner("run e.toml --resume --detach").exits(0);
    assert_eq!(lab.shell("squeue --noheader --array").stdout.lines().count(), 2);
    release(&lab);
    lab.runner("run e.toml --resume").exits(0);
    assert_whole(&lab, "e.toml");
    lab.runner("run e.toml --resume --set slurm.setup=pwd").exits(0);
    assert_eq!(lab.read("taken").lines().count(), 64);
}
