//! Tests of `--on slurm`, each on a real cluster of its own.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::cluster::{Cluster, intercept};
use crate::project::{TestProject, assert_all, kill, number, wait_until};

/// Each sample's reading identifies its point and its index. A point's third sample waits while the file `hold` exists.
const EXPERIMENT: &str = r#"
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

/// Checks that the run is finished, and that every sample was taken once and recorded once.
#[track_caller]
fn assert_complete(project: &TestProject, run: &str) {
    let mut readings: Vec<f64> =
        project.rows(&format!("show {run} --samples")).iter().map(|row| number(row, "v")).collect();
    readings.sort_by(f64::total_cmp);
    let expected = (1..=8).flat_map(|n| (0..4).map(move |sample| f64::from(100 * n + sample)));
    assert_eq!(readings, expected.collect::<Vec<_>>());
    assert_eq!(project.read("taken").lines().count(), 32);
    project.runner_ok(&format!("show {run}")).stderr_lacks("unfinished");
    assert!(project.rows(&format!("show {run}")).iter().all(|row| row["status"] == "ok" && row["stopped"] == "done"));
}

/// Starts a cluster, which runs for as long as the first value is kept, and makes a project that submits to it.
fn start(experiment: &str) -> (Cluster, TestProject) {
    let cluster = Cluster::start();
    let project = cluster.project(experiment);
    (cluster, project)
}

/// Like [`start`], for [`EXPERIMENT`] with jobs that pause halfway until [`unpause`] is called.
fn start_pausing() -> (Cluster, TestProject) {
    let (cluster, project) = start(EXPERIMENT);
    project.write("hold", "");
    (cluster, project)
}

fn wait_until_both_jobs_pause(project: &TestProject) {
    wait_until("both jobs are halfway", || project.path("held-n1").exists() && project.path("held-n2").exists());
}

fn unpause(project: &TestProject) {
    std::fs::remove_file(project.path("hold")).unwrap();
}

fn wait_until_queue_is_empty(project: &TestProject) {
    wait_until("the queue is empty", || project.shell_ok("squeue --noheader").stdout.is_empty());
}

fn submitted_jobs(project: &TestProject) -> usize {
    project.shell_ok("squeue --noheader --array --states=all").stdout.lines().count()
}

fn count_distinct(rows: &[Value], name: &str) -> usize {
    rows.iter().map(|row| row[name].to_string()).collect::<HashSet<_>>().len()
}

#[test]
fn a_sweep_is_packed_into_a_few_jobs_and_can_grow_without_repeating_samples() {
    let (_cluster, project) = start(EXPERIMENT);
    let project = project.env("SQUEUE_STATES", "PD").env("SBATCH_TIMELIMIT", "999");
    let output = project.runner_ok("run e.toml --on slurm --out 'run %j' --set 'params.n={from=1,to=5}'");
    output.stderr_has("an array of 2").stderr_has("2 different nodes");
    assert_eq!(submitted_jobs(&project), 2);
    project.runner("run e.toml --on slurm --out 'run %j'").exits(2).stderr_has("already holds a run");
    project.runner_ok("run e.toml --out 'run %j' --resume --set slurm.jobs=3");
    assert_complete(&project, "'run %j'");
    project.runner_ok("run e.toml --out 'run %j' --resume --set slurm.jobs=3");
    assert_eq!(submitted_jobs(&project), 5);
    assert_eq!(count_distinct(&project.rows("show 'run %j' --samples"), "node"), 2);

    project.runner_ok("publish 'run %j' --to pub");
    project
        .runner_ok("reproduce pub --yes --on slurm --out again --set measure.metric=v --set reference.rtol=9000%")
        .stderr_has("an array of 3");
    assert_eq!(project.column("show again", "v"), project.column("show pub", "v"));
}

#[test]
fn host_facts_come_from_a_compute_node_and_the_users_text_is_quoted() {
    let (_cluster, project) = start(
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
    intercept(&project, "sinfo", "echo 'main*|1|1|(null)|1:1:1'");
    intercept(&project, "sbatch", "exec taskset -c 0,1 $real \"$@\"");
    project.shell_ok("taskset -c 0 \"$RUNNER\" run e.toml --on slurm");
    let rows = project.rows("show e.toml");
    assert!(rows.len() >= 2 && rows.iter().all(|row| row["status"] == "ok"), "{rows:?}");
    project
        .shell_ok("squeue --noheader --states=all --format='%D %k'")
        .stdout_has("2 $(touch pwned); 'a' \"b\" # \\\n");
    assert!(!project.path("pwned").exists());
    project.runner("plan e.toml --on slurm --set 'slurm.account=\"a\\nrm x\"'").exits(2).stderr_has("line break");
    let plan = project.runner_ok("plan e.toml --on slurm --set slurm.time=30m --set host.cores=2");
    plan.stdout_has("#SBATCH --nodes=2").stdout_has("At most 1.50 node-hours");
}

#[test]
fn finalists_from_several_jobs_are_measured_on_one_node() {
    let (_cluster, project) = start(&format!("{EXPERIMENT}[objective]\nminimize = 'v'"));
    project.runner_ok("run e.toml --on slurm --detach").stderr_has("the finals");
    wait_until_queue_is_empty(&project);
    assert_eq!(project.column("status e.toml", "state"), json!(["done", "done", "done"]));
    assert_eq!(project.rows("show e.toml --best")[0]["n"], 1);
    let nodes = |phase: &str| {
        count_distinct(&project.rows(&format!("show e.toml --samples --where \"phase == '{phase}'\"")), "node")
    };
    assert_eq!((nodes("explore"), nodes("final")), (2, 1));
}

#[cfg(feature = "mpi")]
#[test]
fn mpi_spans_both_nodes() {
    let (_cluster, project) = start(
        r#"
        params.nodes = [1, 2]
        backend.mpi = { benchmark = "pingpong", iterations = 5 }
        measure.repeat = 2
        slurm = { nodes = "{{ nodes }}", time = 5 }
        "#,
    );
    let project =
        project.env("OMPI_MCA_btl", "self,tcp").env("OMPI_MCA_btl_tcp_if_include", "lo").env("OMPI_MCA_pml", "ob1");
    project.runner_ok("run e.toml --on slurm");
    let rows = project.rows("show e.toml");
    assert_eq!(crate::project::column(&rows, "status"), json!(["ok", "ok"]));
    assert_eq!(rows.iter().map(|row| row["source_host"] == row["target_host"]).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_cancelled_run_keeps_its_samples_and_resumes() {
    let (_cluster, project) = start_pausing();
    let mut runner = project.spawn("run e.toml --on slurm");
    wait_until_both_jobs_pause(&project);
    assert_eq!(project.column("status e.toml", "state"), json!(["running", "running"]));
    project.runner("run e.toml --resume").exits(2).stderr_has("followed by another runner");
    project.runner_ok("cancel e.toml");
    assert_eq!(runner.wait().unwrap().code(), Some(130));
    wait_until_queue_is_empty(&project);
    assert_all(&project.rows("show e.toml"), |row| row["status"] == "ok" && row["samples"] == 2);
    unpause(&project);
    project.runner_ok("run e.toml --resume");
    assert_complete(&project, "e.toml");
}

#[test]
fn a_killed_runner_resumes_without_submitting_again() {
    let (_cluster, project) = start_pausing();
    let runner = project.spawn("run e.toml --on slurm");
    wait_until_both_jobs_pause(&project);
    kill(runner);
    let mut resumed = project.spawn("run e.toml --resume");
    project.shell_ok("sleep 1");
    unpause(&project);
    assert_eq!(resumed.wait().unwrap().code(), Some(0));
    assert_complete(&project, "e.toml");
    assert_eq!(submitted_jobs(&project), 2);

    // The samples of a deleted journal are taken again, although its job reported success.
    project.shell_ok("rm results/runs/*/journal-*-1-of-2.jsonl");
    project.runner_ok("run e.toml --resume");
    assert_eq!((project.rows("show e.toml --samples").len(), submitted_jobs(&project)), (32, 3));
}

#[test]
fn a_requeued_job_and_a_dead_node_lose_no_sample() {
    let (cluster, project) = start_pausing();
    let mut runner = project.spawn("run e.toml --on slurm");
    wait_until_both_jobs_pause(&project);
    project.shell_ok("rm held-n1 && scontrol requeue $(squeue --noheader --nodelist=n1 --format=%i)");
    wait_until("the job has started again", || {
        project.path("held-n1").exists() || project.rows("status e.toml").iter().any(|row| row["starts"] == 2)
    });
    // The job on n2 keeps running, as it would behind a broken network, while Slurm starts it again on n1.
    cluster.kill_daemon("n2");
    let node_state = || project.shell("sinfo --noheader --nodes=n2 --format=%T").stdout;
    wait_until("Slurm has marked the node down", || node_state().contains("down"));
    unpause(&project);
    assert_eq!(runner.wait().unwrap().code(), Some(0));
    assert_complete(&project, "e.toml");
}

#[test]
fn a_job_stops_ahead_of_its_time_limit_and_continues_automatically() {
    let (_cluster, project) = start_pausing();
    // Slurm's shortest limit is a minute. To avoid waiting, tell the job on its first start that its time is nearly up.
    let script = "if [ \"$2\" = job ] && [ -e \"$PROJECT/hold\" ]; then echo RunTime=00:09:56 TimeLimit=00:10:00; \
        else exec $real \"$@\"; fi";
    intercept(&project, "scontrol", script);
    project.runner_ok("run e.toml --on slurm --detach");
    let stopped = || project.shell("grep -l 'ahead of the time limit' results/runs/*/slurm/*.out").stdout;
    wait_until("both have stopped", || stopped().lines().count() == 2);
    unpause(&project);
    wait_until_queue_is_empty(&project);
    assert_complete(&project, "e.toml");
}

#[test]
fn a_stop_at_the_time_limit_restarts_only_its_own_task_and_uses_a_retry_only_without_progress() {
    let (_cluster, project) = start_pausing();
    // Once a task has been restarted, it is told that its time is up.
    let script = "if [ \"$2\" = job ] && [ -n \"$SLURM_RESTART_COUNT\" ]; then echo RunTime=10:00 TimeLimit=10:00; \
        else exec $real \"$@\"; fi";
    intercept(&project, "scontrol", script);
    project.runner_ok("run e.toml --on slurm --detach --set slurm.retries=1");
    wait_until_both_jobs_pause(&project);
    // The last task is the one whose job id is also that of the array.
    project.shell_ok("squeue --noheader --array --format='%i %A'").stdout_has("1_1 1\n");
    project.shell_ok("scontrol requeue 1_1");
    // Its second start is the last that `retries` allows. That one stops with samples to show, and the third with none.
    wait_until("the task has ended", || !project.shell_ok("squeue --noheader --array").stdout.contains("1_1"));
    project.shell_ok("cat results/runs/*/slurm/*-1.out").stdout_has("uses up a retry; raise `slurm.time`");
    unpause(&project);
    wait_until_queue_is_empty(&project);
    assert_eq!(project.column("status e.toml", "starts"), json!([1, 3]));
    project.runner_ok("status e.toml").stdout_has("4 lost");
}

#[test]
fn jobs_and_their_steps_keep_their_settings_where_slurm_exports_no_environment() {
    let (_cluster, project) = start(
        r#"
        backend.command = { shell = "srun --ntasks=1 printenv GIVEN", env.GIVEN = "7" }
        metrics.v.regex = '(.+)'
        measure.warmup = 0
        "#,
    );
    let project =
        project.env("SBATCH_EXPORT", "NONE").env("SLURM_EXPORT_ENV", "NONE").env("RUNNER_MEASURE_REPEAT", "2");
    // With `--export=NONE`, slurmd logs in as the user to get an environment, which only root can do.
    let options = ["--export=NONE"].into_iter().filter(|_| rustix::process::geteuid().is_root());
    for option in options.chain(["--requeue"]) {
        project.runner_ok(&format!("run e.toml --on slurm --set slurm.options={option}"));
        assert_eq!(project.column("show e.toml --samples", "v"), json!([7.0, 7.0]));
    }
}

#[test]
fn a_job_that_dies_is_tried_again_and_then_its_points_are_lost() {
    let (_cluster, project) = start_pausing();
    let mut runner = project.spawn("run e.toml --on slurm --set slurm.retries=1");
    for _ in 0..2 {
        wait_until_both_jobs_pause(&project);
        project.shell_ok("rm held-* && scancel --batch --signal=KILL --user=$(id -un) --state=running --full");
        // Hide the killed jobs, as if Slurm had already dropped them from the queue.
        intercept(&project, "squeue", "$real \"$@\" | grep -v 'FAILED\\|CANCELLED' || true");
    }
    assert_eq!(runner.wait().unwrap().code(), Some(1));
    assert_eq!(project.column("show e.toml", "status"), json!(vec!["lost"; 8]));
    unpause(&project);
    project.runner_ok("run e.toml --resume --set slurm.retries=1");
    assert_complete(&project, "e.toml");
}

#[test]
fn a_job_that_never_starts_loses_its_points() {
    let (_cluster, project) = start(EXPERIMENT);
    project.runner_ok("run e.toml --on slurm --detach --set slurm.options=--hold");
    project.runner_ok("status e.toml").stdout_has("pending").stdout_has("JobHeldUser");
    project.shell_ok("scancel --user=$(id -un)");
    project.runner_ok("status e.toml").stdout_has("8 lost");
    project.runner_ok("run e.toml --resume").stderr_lacks("earlier points");
    assert_complete(&project, "e.toml");
}

#[test]
fn a_missing_reply_from_slurm_never_submits_a_job_twice() {
    let (_cluster, project) = start_pausing();
    let submits_but_fails =
        "$real \"$@\" >/dev/null; echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1";
    let fails_three_times = "echo >> \"$PROJECT/polls\"; [ $(wc -l < \"$PROJECT/polls\") -gt 3 ] && exec $real \"$@\"; \
        echo 'Unable to contact slurm controller' >&2; exit 1";
    intercept(&project, "sbatch", submits_but_fails);
    intercept(&project, "squeue", fails_three_times);
    let mut runner = project.spawn("run e.toml --on slurm");
    wait_until("squeue answers again", || project.read("polls").len() > 4);
    unpause(&project);
    assert_eq!(runner.wait().unwrap().code(), Some(0));
    assert_eq!(submitted_jobs(&project), 2);
    assert_complete(&project, "e.toml");
}

#[test]
fn each_failure_to_submit_or_start_is_reported_with_its_cause() {
    let (_cluster, project) = start(EXPERIMENT);
    let submit = |flags: &str| project.runner(&format!("run e.toml --on slurm {flags}"));
    submit("--out run --set slurm.partition=none").exits(3).stderr_has("invalid partition");
    project.runner("show run").exits(2).stderr_has("holds no run");
    submit("--fail-fast --set backend.command.shell=absent").exits(1).stderr_has("failed at n=");
    submit("--out run --set 'slurm.setup=module load nothing'").exits(3).stderr_has("module: command not found");
    submit("--set backend.command.ranks=2 --set site.launcher=absent").exits(3).stderr_has("`absent` is missing");
    submit("--set slurm.options=--array=1-3").exits(2).stderr_has("--array");
    project.runner("run e.toml --detach").exits(2).stderr_has("--on slurm");
    project.shell("PATH=/nowhere \"$RUNNER\" run e.toml --on slurm").exits(3).stderr_has("no Slurm here");
    // The nodes don't see what is mounted in another namespace.
    let run = "mount -t tmpfs none local && \"$RUNNER\" run e.toml --on slurm --out local/run";
    let script = format!("mkdir local && unshare --map-current-user --keep-caps --mount sh -c '{run}'");
    project.shell(&script).exits(3).stderr_has("the compute nodes can't see");
    wait_until_queue_is_empty(&project);
}

#[test]
fn the_first_job_submits_the_jobs_that_depend_on_host_facts() {
    let (_cluster, project) =
        start(&format!("{EXPERIMENT}setup = 'export CORES={{{{ host.cores }}}}'\n[objective]\nminimize = 'v'"));
    intercept(&project, "sinfo", "echo 'main*|977|1|(null)|977:1:1'");
    project.runner_ok("run e.toml --on slurm --detach");
    wait_until_queue_is_empty(&project);
    project.runner_ok("show e.toml --best").stdout_has("\n1 ").stderr_lacks("unfinished");
    project
        .runner("plan e.toml --on slurm --set 'slurm.setup=export N={{ n }}'")
        .exits(2)
        .stderr_has("finalists together");
}

#[test]
fn resuming_ends_jobs_that_outlived_a_cancel_and_measures_again_after_a_changed_setup() {
    let (_cluster, project) = start_pausing();
    project.runner_ok("run e.toml --on slurm --detach");
    wait_until_both_jobs_pause(&project);
    intercept(&project, "scancel", "echo 'Socket timed out' >&2; exit 1");
    project.runner("cancel e.toml").exits(3).stderr_has("Socket timed out");
    project.shell_ok("rm bin/scancel");
    project.runner_ok("run e.toml --resume --detach");
    assert_eq!(project.shell("squeue --noheader --array").stdout.lines().count(), 2);
    unpause(&project);
    project.runner_ok("run e.toml --resume");
    assert_complete(&project, "e.toml");
    project.runner_ok("run e.toml --resume --set slurm.setup=pwd");
    assert_eq!(project.read("taken").lines().count(), 64);
}

#[test]
fn an_edit_stops_the_jobs_and_undoing_it_keeps_their_samples() {
    let (_cluster, project) = start_pausing();
    project.edit("e.toml", "[metrics]", "inputs = 'data'\n[metrics]");
    project.write("data", "old");
    project.runner_ok("run e.toml --on slurm --detach");
    wait_until_both_jobs_pause(&project);
    project.write("data", "new");
    unpause(&project);
    wait_until("both jobs have ended", || project.shell("squeue --noheader").stdout.is_empty());
    project.shell_ok("grep -q 'data was changed during the run' results/runs/*/slurm/*.out");
    assert_eq!(project.rows("show e.toml --samples").len(), 16);
    project.write("data", "old");
    project.runner_ok("run e.toml --resume");
    assert_eq!((project.rows("show e.toml --samples").len(), project.read("taken").lines().count()), (32, 34));
}
