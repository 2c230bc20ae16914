//! `run --jobs`, which measures several points at a time, and searches that several Slurm jobs share.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::cuda::emulated;
use crate::project::{RUNNER, TestProject, assert_all, kill, number, send_signal, wait_until};

/// Takes a point, a sample's index and a reading. It waits until as many jobs have begun as the file `jobs` says, so that
/// all take part however fast the machine is. The second sample of any point but `1,1` also waits while the file
/// `hold` exists.
const PROGRAM: &str = r#"#!/bin/sh
job=$SLURM_ARRAY_TASK_ID${CUDA_VISIBLE_DEVICES:-$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)}
touch "begun/$job"
while [ "$(ls begun | wc -l)" -lt "$(cat jobs)" ]; do sleep 0.02; done
if [ "$2" = 1 ] && [ "$1" != 1,1 ] && [ -e hold ]; then touch "held/$job"; while [ -e hold ]; do sleep 0.02; done; fi
echo "$1 $2 $job" >> taken
echo $(($3 * $(cat "slowness-$job" 2>/dev/null || echo 1)))
"#;

const GRID: &str = r#"
params.n = { from = 1, to = 12 }
backend.command.run = ["./program", "{{ n }}", "{{ sample }}", "{{ 100 + n }}"]
metrics.v = { regex = '(.+)' }
measure = { warmup = 0, repeat = 3, metric = "v" }
"#;

const SEARCH: &str = r#"
params = { x = { from = 1, to = 12 }, y = { from = 1, to = 12 } }
backend.command.run = ["./program", "{{ x }},{{ y }}", "{{ sample }}", "{{ 20 + (x - 9) * (x - 9) + (y - 4) * (y - 4) }}"]
metrics.v = { regex = '(.+)' }
measure = { warmup = 0, repeat = 2, metric = "v" }
objective = { minimize = "v", repeat = 6, baseline = { x = 1, y = 1 } }
search = { strategy = "auto", budget = 30, race = false, seed = 1 }
"#;

fn with_program(project: TestProject, jobs: usize) -> TestProject {
    project.write_executable("program", PROGRAM);
    project.write("jobs", jobs.to_string());
    project.shell_ok("mkdir begun held");
    project
}

/// A project on a machine without GPUs, whose program waits for 2 jobs.
fn on_cores(experiment: &str) -> TestProject {
    with_program(TestProject::with(experiment).env("CUDA_VISIBLE_DEVICES", "").env("HIP_VISIBLE_DEVICES", ""), 2)
}

/// A project that is given 3 GPUs, and whose program waits for 3 jobs.
fn on_gpus(experiment: &str) -> TestProject {
    with_program(TestProject::with(experiment).env("CUDA_VISIBLE_DEVICES", "44,42,47"), 3)
}

/// The point, the index and the job of each sample that the program has finished.
fn taken(project: &TestProject) -> Vec<[String; 3]> {
    let fields = |line: &str| Vec::from_iter(line.split(' ').map(String::from)).try_into().unwrap();
    project.read("taken").lines().map(fields).collect()
}

fn distinct(rows: &[Value], name: &str) -> Vec<String> {
    BTreeSet::from_iter(rows.iter().filter_map(|row| row[name].as_str().map(String::from))).into_iter().collect()
}

fn samples(project: &TestProject, condition: &str) -> Vec<Value> {
    project.rows(&format!("query \"select * from samples where {condition}\" e.toml"))
}

/// Checks that the run is finished with this many points, and that each but the baseline was explored exactly once.
#[track_caller]
fn assert_complete(project: &TestProject, points: usize, repeat: usize, baseline: &str) {
    project.runner_ok("show e.toml").stderr_lacks("unfinished").stderr_lacks("damaged");
    let rows = project.rows("show e.toml");
    assert_eq!(rows.len(), points);
    assert_all(&rows, |row| row["status"] == "ok" && row["stopped"] == "done");
    let mut counts = BTreeMap::new();
    let explored = taken(project).into_iter().filter(|[_, index, _]| index.parse::<usize>().unwrap() < repeat);
    explored.filter(|[point, ..]| point != baseline).for_each(|[point, ..]| *counts.entry(point).or_insert(0) += 1);
    let others = points - usize::from(!baseline.is_empty());
    assert_eq!(Vec::from_iter(counts.values().copied()), vec![repeat; others], "{counts:?}");
    let mut recorded = samples(project, "phase = 'explore'");
    recorded.retain(|row| row["n"] != json!(baseline.parse::<i64>().unwrap_or(0)) && (row["x"] != 1 || row["y"] != 1));
    assert_eq!(recorded.len(), others * repeat);
}

/// Starts a run, and returns once each of its jobs is in the middle of a point.
fn start_and_hold(project: &TestProject, flags: &str, jobs: usize) -> std::process::Child {
    project.shell_ok("rm -f held/*; touch hold");
    let child = project.spawn(&format!("run e.toml {flags}"));
    wait_until("all jobs are held", || project.path("held").read_dir().unwrap().count() == jobs);
    child
}

fn release(project: &TestProject) {
    std::fs::remove_file(project.path("hold")).unwrap();
}

#[test]
fn jobs_share_a_grid_on_cores_of_their_own_and_see_the_whole_machines_facts() {
    let project = on_cores(&format!("{GRID}constraints.whole = 'host.cores >= 2'"));
    project.runner_ok("run e.toml --jobs 2").stderr_has("2 jobs: core");
    assert_complete(&project, 12, 3, "");
    assert_all(&samples(&project, "true"), |row| number(row, "v") == 100.0 + number(row, "n"));
    // Each job's program ran on the cores that its samples name.
    let jobs = BTreeSet::from_iter(taken(&project).into_iter().map(|[.., job]| job));
    let devices = distinct(&samples(&project, "true"), "device");
    assert_eq!(BTreeSet::from_iter(devices.iter().map(|name| name.split(' ').nth(1).unwrap().to_owned())), jobs);
    project.runner_ok("run e.toml --resume --jobs 2");
    project.runner_ok("run e.toml --resume");
    assert_complete(&project, 12, 3, "");
    project.runner_ok("publish e.toml --to public");
    assert_eq!(project.rows("show public --samples").len(), 36);
    project.assert_no_live_processes();
}

#[test]
fn a_job_with_a_slow_point_leaves_the_rest_to_the_others() {
    // Whichever point comes first waits for 9 others, which a fixed split would never finish.
    let command =
        "if mkdir first 2>/dev/null; then until [ $(cat taken | wc -l) -ge 9 ]; do sleep 0.02; done; fi; echo >> taken";
    let project = on_cores(&format!(
        "params.n = {{ from = 1, to = 12 }}\nbackend.command.shell = '{command}'\nmeasure = {{ warmup = 0, repeat = 1, timeout = '50s' }}"
    ));
    project.runner_ok("run e.toml --jobs 2").stderr_has("nothing shows that those are equally fast");
    assert_eq!(project.read("taken").lines().count(), 12);
}

#[test]
fn each_job_measures_the_baseline_and_a_slow_gpu_is_reported_and_does_not_decide_the_winner() {
    let project =
        on_gpus(&format!("{GRID}objective = {{ minimize = 'v', repeat = 6, baseline.n = 12 }}\nsearch.race = false"));
    project.runner_ok("run e.toml --jobs auto").stderr_has("3 jobs: GPU 44, GPU 42, GPU 47").stderr_lacks("disagree");
    assert_complete(&project, 12, 3, "12");
    let baseline = samples(&project, "n = 12 and phase = 'explore'");
    assert_eq!(
        (baseline.len(), distinct(&baseline, "device")),
        (9, ["GPU 42", "GPU 44", "GPU 47"].map(String::from).into())
    );
    // The finals come after everything else, and all on one GPU.
    let (all, finals) = (taken(&project), samples(&project, "phase = 'final'"));
    assert!(
        all[all.len() - finals.len()..].iter().all(|[_, index, job]| index.parse::<u32>().unwrap() >= 3 && job == "44")
    );

    // On a slow GPU, even the best point is behind all those of the fast one.
    project.shell_ok("rm begun/*; echo 2 > slowness-42; echo 4 > slowness-47");
    let output = project.runner_ok("run e.toml --jobs 3 --format json");
    let output =
        output.stderr_has("the jobs disagree about the baseline: its `v` is 300% higher on GPU 47 than on GPU 44");
    assert_eq!(serde_json::from_str::<Value>(&output.stdout).unwrap()[0]["n"], 1);
    // Each GPU's best was a finalist, unless the baseline shows it to be worse than another's.
    let finalists = BTreeSet::from_iter(samples(&project, "phase = 'final'").iter().map(|row| number(row, "n") as u32));
    let mut bests = BTreeMap::new();
    for row in samples(&project, "phase = 'explore' and n <= 5").iter().rev() {
        let best = bests.entry(row["device"].to_string()).or_insert(u32::MAX);
        *best = (*best).min(number(row, "n") as u32);
    }
    assert!(bests.values().all(|best| finalists.contains(best)), "{bests:?} {finalists:?}");
}

#[test]
fn the_best_point_wins_from_a_slow_gpu_however_few_finalists_there_are() {
    for baseline in ["", ", baseline.n = 12"] {
        let project = on_gpus(&format!("{GRID}objective = {{ minimize = 'v', repeat = 6, finalists = 1{baseline} }}"));
        // The best point is twice as slow until the final stage, and so is all else on the GPU that takes it.
        let slow_down = "[ $1 = 1 ] && [ $2 = 0 ] && echo 2 > slowness-$job\n[ $2 = 3 ] && rm -f slowness-*\ntouch";
        project.edit("program", "\ntouch", &format!("\n{slow_down}"));
        project.runner_ok("run e.toml --jobs 3 --where 'n <= 3 or n == 12'");
        assert_eq!(project.column("show e.toml --best", "n"), json!([1]));
    }
}

#[test]
fn a_final_stage_begins_again_on_another_device() {
    let project = on_gpus(&format!("{GRID}objective = {{ minimize = 'v', repeat = 6 }}"));
    // This holds the fourth round, and the rest would be 3 times as slow for whichever finalist comes next.
    project.edit("program", "\"$2\" = 1", "\"$2\" = 6");
    kill(start_and_hold(&project, "--jobs 3", 1));
    release(&project);
    project.write("slowness-44,42,47", "3");
    for flags in ["", "--jobs 3"] {
        project.runner_ok(&format!("run e.toml --resume {flags}"));
        let best = &project.rows("show e.toml --best")[0];
        assert_eq!((number(best, "n"), number(best, "v"), number(best, "samples")), (1.0, 303.0, 6.0));
    }
}

#[test]
fn jobs_have_services_of_their_own() {
    let project = on_cores(&format!(
        "{GRID}backend.command.services.s = {{ shell = 'echo {{{{ service_dir }}}} >> folders; echo up; sleep 600', ready.line = 'up' }}"
    ));
    project.runner_ok("run e.toml --jobs 2");
    assert!(BTreeSet::from_iter(project.read("folders").lines()).len() >= 2);
    assert_eq!(project.column("show e.toml", "status"), json!(vec!["ok"; 12]));
    project.assert_no_live_processes();
}

#[test]
fn a_gpu_on_which_the_baseline_fails_stops_the_run() {
    let project = on_gpus(&format!("{GRID}objective.baseline.n = 1"));
    project.append("program", "[ $job != 47 ]\n");
    project.runner("run e.toml --jobs 3").exits(3).stderr_has("but fails on GPU 47: exit code 1");
    project.assert_no_live_processes();
    project.runner_ok("run e.toml --jobs 2 --resume --retry-failed");
    assert_eq!(project.column("show e.toml", "status"), json!(vec!["ok"; 12]));
}

#[test]
fn killing_and_resuming_with_any_number_of_jobs_loses_and_doubles_nothing() {
    for (experiment, points, repeat, baseline) in [(GRID, 12, 3, ""), (SEARCH, 30, 2, "1,1")] {
        for last in ["", "--jobs 3"] {
            let project = on_gpus(experiment);
            for (flags, jobs) in [("--jobs 3", 3), ("--jobs 2 --resume", 2)] {
                let child = start_and_hold(&project, flags, jobs);
                project.runner("run e.toml --resume --jobs 2").exits(2).stderr_has("another runner is writing");
                kill(child);
                wait_until("the helpers have stopped", || project.live_processes().is_empty());
                project.runner_ok("show e.toml").stderr_has("unfinished");
            }
            release(&project);
            project.runner_ok(&format!("run e.toml --resume {last}"));
            assert_complete(&project, points, repeat, baseline);
        }
    }
}

#[test]
fn the_others_take_over_from_a_job_that_is_killed_and_an_interrupt_stops_all() {
    for (experiment, points, repeat, baseline) in [(GRID, 12, 3, ""), (SEARCH, 30, 2, "1,1")] {
        let project = on_gpus(experiment);
        let mut first = start_and_hold(&project, "--jobs 3", 3);
        send_signal(first.id(), "INT");
        assert_eq!(first.wait().unwrap().code(), Some(130));
        project.assert_no_live_processes();

        let mut first = start_and_hold(&project, "--jobs 3 --resume", 3);
        let children = project.shell_ok(&format!("cat /proc/{}/task/*/children", first.id())).stdout;
        let is_helper = |id: &&str| project.read(&format!("/proc/{id}/cmdline")).contains("--as-job");
        send_signal(children.split_whitespace().find(is_helper).unwrap().parse().unwrap(), "KILL");
        let held = || project.live_processes().iter().filter(|line| line.contains("./program")).count();
        wait_until("its program has been ended", || held() == 2);
        release(&project);
        assert_eq!(first.wait().unwrap().code(), Some(0));
        assert_complete(&project, points, repeat, baseline);
    }
}

#[test]
fn jobs_share_a_searchs_budget_and_its_model() {
    let project = on_gpus(SEARCH);
    let best = project.rows("run e.toml --jobs 3");
    assert_complete(&project, 30, 2, "1,1");
    assert_eq!(distinct(&samples(&project, "x = 1 and y = 1"), "device").len(), 3);
    assert!(number(&best[0], "v") <= 22.0, "{best:?}");
    project.runner_ok("run e.toml --resume");
    assert_complete(&project, 30, 2, "1,1");
    project.runner_ok("run e.toml --resume --jobs 2 --set search.budget=34");
    assert_eq!(project.rows("show e.toml").len(), 34);
}

#[test]
fn jobs_share_several_searches_and_their_total_time() {
    // A replay counts its recorded times, so the clock that the jobs keep to doesn't depend on this machine.
    let project = TestProject::with(
        "params = { size = [1, 2, 3], x = { from = 1, to = 200 } }\n\
         backend.replay = { file = 'r.csv', noise = '1%' }\nobjective = { minimize = 'time', per = ['size'], baseline.x = 1 }\n\
         search = { strategy = 'random', total_time = '300s' }",
    );
    let row = |size: u32| (1..=200).map(move |x| format!("{size},{x},{}\n", 1.0 + f64::from(x % 50) / 50.0));
    project.write("r.csv", format!("size,x,time\n{}", String::from_iter((1..=3).flat_map(row))));
    assert_eq!(project.rows("run e.toml --jobs 4").len(), 3);
    let seconds = project.column("query 'select sum(time) as seconds from samples group by device' e.toml", "seconds");
    assert!(seconds.as_array().unwrap().iter().all(|it| it.as_f64().unwrap() < 375.0), "{seconds}");
    let count = samples(&project, "true").len();
    project.runner_ok("run e.toml --jobs 2 --resume").stderr_has("has used its `search.total_time`");
    assert_eq!(samples(&project, "true").len(), count);

    project.edit("e.toml", "total_time = '300s'", "budget = 20");
    assert_eq!(project.rows("run e.toml --jobs 8").len(), 3);
    assert_eq!(
        project.column("query 'select count(*) as n from points group by size' e.toml", "n"),
        json!([20, 20, 20])
    );
}

#[test]
fn a_failure_in_any_job_is_reported_once_and_can_stop_all() {
    let project = on_gpus(GRID);
    project.append("program", "[ $job != 42 ]\n");
    // The others are slower, so that the broken GPU gets several points.
    project.edit(
        "program",
        "echo \"$1",
        "until [ $job = 42 ] || [ $(grep -c ' 42' taken) -ge $(cat enough) ]; do sleep 0.02; done\necho \"$1",
    );
    project.shell_ok("touch taken; echo 3 > enough");
    project.runner("run e.toml --jobs 3").stderr_has("points on GPU 42 have failed, while points on GPU 44 work");
    project.runner_ok("show e.toml").stderr_has("points on GPU 42 have failed");
    project.shell_ok("rm begun/*; echo 0 > enough");
    project.runner("run e.toml --jobs 3 --fail-fast").exits(1).stderr_has("stopped at the first failure");
    project.assert_no_live_processes();
    project.shell_ok("rm begun/*; : > taken");
    let output = project.runner("run e.toml --jobs 3 --resume --retry-failed").exits(1);
    let failed = project.rows("show e.toml").iter().filter(|row| row["status"] == "failed").count();
    assert_eq!(output.stderr.matches("failed at n").count(), failed);
    assert_eq!(taken(&project).iter().filter(|[.., job]| job == "42").count(), failed);
}

#[test]
fn a_build_outside_build_dir_runs_once_for_all_jobs() {
    let project = on_cores(&format!("{GRID}backend.command.build = 'echo built >> builds'"));
    project.runner_ok("run e.toml --jobs 2");
    assert_eq!(project.read("builds"), "built\n");
}

#[test]
fn what_jobs_cannot_share_is_refused_before_anything_is_measured() {
    let cores = std::thread::available_parallelism().unwrap();
    let cases: [(&str, &str); _] = [
        ("backend.command = { run = ['true'], threads = 500 }", "it needs 500 cores, and each job has"),
        ("backend.command = { run = ['true'], env.OMP_NUM_THREADS = '{{ 250 * n }}' }", "it needs 250 cores"),
        ("params.t.values = '[host.cores]'\nbackend.command.run = ['true']", "counts on `host.cores`"),
        (&format!("params.threads = [{cores}]\nbackend.command.run = ['true']"), &*format!("`threads` is {cores}")),
        ("backend.command = { run = ['true'], services.s.run = ['serve', '8123'] }", "no address of its own"),
        ("backend.command = { run = ['./out'], build = 'echo {{ n }} > out' }", "the builds may overwrite each other"),
        (
            "backend.command.shell = 'echo 1 > out'\nmetrics.v = { regex = '(.)', from = 'out' }",
            "would use the file out",
        ),
        (
            "params.port = 8123\nbackend.command = { run = ['true'], services.s.run = ['serve', '{{ port }}'] }",
            "on port 8123",
        ),
    ];
    for (settings, message) in cases {
        let project = on_cores(&format!("params.n = [1, 2]\n{settings}"));
        project.runner("run e.toml --jobs 2 --out r").exits(2).stderr_has(message);
        assert!(!project.path("r").exists());
    }
    for (settings, message) in [
        ("backend.command = { run = ['true'], env.CUDA_VISIBLE_DEVICES = '0' }", "this table sets it too"),
        ("backend.command.shell = 'CUDA_VISIBLE_DEVICES=0 true'", "this table sets it too"),
        ("params.gpus = [1, 2]\nbackend.command.run = ['true']", "`gpus` is 2, and each job has one GPU"),
    ] {
        on_gpus(settings).runner("run e.toml --jobs 2").exits(2).stderr_has(message);
    }
    let mpi = on_cores("backend.mpi = { benchmark = 'pingpong', bytes = 1 }");
    cfg!(feature = "mpi").then(|| mpi.runner("run e.toml --jobs 2").exits(2).stderr_has("share the links"));
    let project = on_cores(GRID);
    project.runner("run e.toml --jobs 500").exits(2).stderr_has("500 jobs need a core each");
    project.runner("run e.toml --jobs 0").exits(2).stderr_has("give a number from 1");
    project.write("jobs", "1");
    project.runner_ok("run e.toml --jobs auto").stderr_has("takes one job");
}

#[test]
fn kernels_get_a_gpu_each_of_those_that_runner_was_given() {
    let experiment = "params.block = [32, 64, 96, 128]\nobjective.baseline.block = 32\n[backend.kernel]\nsource = 'k.cu'\nname = 'fill'\n\
         size = 384\nblock = '{{ block }}'\npasses = 2\nargs.y = { type = 'f32', shape = 384, min = 1, max = 1 }\n\
         [measure]\nrepeat = 2";
    for (api, variable) in [("cuda", "CUDA_VISIBLE_DEVICES"), ("hip", "HIP_VISIBLE_DEVICES")] {
        let project = emulated(TestProject::with(experiment), api).env("EMULATED_GPU_COUNT", "4").env(variable, "3,1");
        project.write(
            "k.cu",
            "extern \"C\" __global__ void fill(float *y) { y[blockIdx.x * blockDim.x + threadIdx.x] = 1; }",
        );
        let run = |flags: &str| project.runner(&format!("run e.toml --set backend.kernel.device={api} {flags}"));
        run("--jobs 3").exits(2).stderr_has("GPUs for only 2");
        run("--jobs auto").exits(0).stderr_has("2 jobs: GPU 3, GPU 1");
        assert_eq!(project.column("show e.toml", "status"), json!(vec!["ok"; 4]));
        let count = samples(&project, "true").len();
        run("--resume").exits(0).stderr_lacks("changed");
        assert_eq!(samples(&project, "true").len(), count);
    }
}

#[test]
fn a_cpu_kernel_is_resumed_whatever_the_number_of_jobs() {
    let project = on_cores(
        "params.n = [1, 2, 3, 4]\nmeasure.repeat = 2\n[backend.kernel]\nsource = 'k.c'\nname = 'fill'\npasses = 2\n\
         args.y = { type = 'f32', shape = 1, min = 1, max = 1 }",
    );
    project.write("k.c", "void fill(float *y) { y[0] = 1; }");
    project.runner_ok("run e.toml --jobs 2");
    project.runner_ok("run e.toml --resume").stderr_lacks("changed");
    assert_all(&samples(&project, "true"), |row| row["device"].is_string());
}

#[test]
fn a_search_on_slurm_uses_all_its_jobs_within_one_budget() {
    let cluster = Cluster::start();
    let project = with_program(cluster.project(&format!("{SEARCH}slurm = {{ jobs = 2, time = '10m' }}")), 2);
    project.edit("program", "${CUDA_VISIBLE_DEVICES:-$(sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/self/status)}", "");
    let best = project.rows("run e.toml --on slurm");
    assert_complete(&project, 30, 2, "1,1");
    assert!(number(&best[0], "v") <= 22.0, "{best:?}");
    assert_eq!(distinct(&samples(&project, "phase = 'explore' and x = 1 and y = 1"), "device"), ["shard 1", "shard 2"]);
    assert_eq!(distinct(&samples(&project, "phase = 'final'"), "node").len(), 1);
    // Other jobs, which split the run differently, go on from all those journals.
    project.runner_ok("run e.toml --resume --set search.budget=36 --set slurm.jobs=3");
    assert_eq!(project.rows("show e.toml").len(), 36);
    assert_eq!(samples(&project, "phase = 'explore' and (x > 1 or y > 1)").len(), 35 * 2);
}

#[test]
fn a_search_whose_points_would_overwrite_each_others_files_keeps_to_one_slurm_job() {
    let cluster = Cluster::start();
    for (build, jobs) in
        [("make X={{ x }}", "# 1 job "), ("make X={{ x }} OUT={{ build_dir }}", "# 4 jobs that search together")]
    {
        let experiment = format!("{SEARCH}backend.command.build = '{build}'\nslurm = {{ jobs = 4, time = '10m' }}");
        with_program(cluster.project(&experiment), 1).runner_ok("plan e.toml --on slurm").stdout_has(jobs);
    }
}

#[test]
fn each_slurm_job_can_have_several_jobs() {
    let cluster = Cluster::start();
    let slurm = "slurm = { jobs = 2, time = '10m', setup = 'export CUDA_VISIBLE_DEVICES=44,42' }";
    let project = with_program(cluster.project(&format!("{GRID}{slurm}")), 4);
    project.runner_ok("run e.toml --on slurm --jobs auto");
    assert_complete(&project, 12, 3, "");
    let devices = ["shard 1, GPU 42", "shard 1, GPU 44", "shard 2, GPU 42", "shard 2, GPU 44"];
    assert_eq!(distinct(&samples(&project, "true"), "device"), devices);
}

/// A point reads as many times higher as its job has cores, so `n = 1` is best on any number of them.
const BY_CORES: &str = r#"
params.n = { from = 1, to = 12 }
backend.command.shell = "echo $(({{ 100 + 10 * n }} * $(nproc)))"
metrics.v = { regex = '(.+)' }
measure = { warmup = 0, repeat = 6, metric = "v" }
objective = { minimize = "v", finalists = 3 }
"#;

#[test]
fn the_best_point_wins_if_a_run_is_resumed_on_another_number_of_cores() {
    let baseline = "--set objective.baseline.n=12";
    let search = "--set search.strategy=random --set search.budget=12";
    for settings in ["", baseline, &format!("{baseline} {search}")] {
        // The best points are those that get the whole machine, and so the worst readings.
        for (first, second) in [("--jobs 2 --where 'n >= 5'", ""), ("--where 'n < 5 or n == 12'", "--jobs 2")] {
            let project = on_cores(BY_CORES);
            project.runner_ok(&format!("run e.toml {settings} {first}")).stderr_lacks("numbers of cores");
            let earlier = samples(&project, "phase = 'explore' and n < 12").len();
            let output = project.runner_ok(&format!("run e.toml --resume {settings} {second}"));
            let output =
                output.stderr_has("samples were taken on different numbers of cores").stderr_lacks("contradicts");
            assert_eq!(output.stderr.contains("on the whole machine than on core"), !settings.is_empty());
            assert_eq!(project.column("show e.toml --best", "n"), json!([1]), "{settings} {first}");
            project.runner_ok("show e.toml").stderr_has("numbers of cores").stderr_lacks("unfinished");
            let explored = samples(&project, "phase = 'explore' and n < 12");
            let rounds = BTreeSet::from_iter(explored.iter().map(|row| format!("{} {}", row["n"], row["round"])));
            assert!(explored.len() > earlier && rounds.len() == explored.len());
            let count = samples(&project, "true").len();
            project.runner_ok(&format!("run e.toml --resume {settings}"));
            assert_eq!(samples(&project, "true").len(), count);
        }
    }
}

#[test]
fn a_point_with_samples_from_two_devices_is_judged_on_each() {
    // The best point begins on a slow device, and has most of its samples from there.
    let project = on_cores(BY_CORES);
    project.runner_ok("run e.toml --set measure.repeat=4 --where 'n == 1'");
    project.runner_ok("run e.toml --resume --jobs 2");
    assert_eq!(samples(&project, "phase = 'explore' and n = 1").len(), 6);
    assert_eq!(project.column("show e.toml --best", "n"), json!([1]));
}

#[test]
fn a_published_run_says_how_many_cores_its_jobs_had() {
    let project = on_cores(BY_CORES);
    project.runner_ok("run e.toml --jobs 2");
    project.runner_ok("run e.toml --resume");
    project.runner_ok("publish e.toml --to public");
    assert!(project.read("public/README.md").contains("for each of several jobs"));
    project.runner_ok("reproduce public --yes").stderr_has("each job had").stdout_has("The hardware differs");
    let device = distinct(&samples(&project, "true"), "device").remove(0);
    let cores = device.split(' ').nth(1).unwrap();
    let output = project.shell_ok(&format!("taskset -c {cores} {RUNNER} reproduce public --yes"));
    output.stderr_lacks("each job had").stdout_has("The hardware is alike");
}

#[test]
fn the_warnings_of_slurm_jobs_reach_the_user_once() {
    let cluster = Cluster::start();
    let slurm = "slurm = { jobs = 2, time = '10m', setup = 'export CUDA_VISIBLE_DEVICES=44' }";
    let project = with_program(cluster.project(&format!("{GRID}{slurm}")), 1);
    for command in ["run e.toml --on slurm --jobs 2", "run e.toml --resume --jobs 2", "show e.toml"] {
        let output = project.runner_ok(command);
        assert_eq!(output.stderr.matches("there are 2 jobs, and GPUs for only 1").count(), 1, "{}", output.stderr);
    }
    project.runner_ok("report e.toml --format markdown").stdout_has("GPUs for only 1");
}

#[test]
fn promoting_a_slurm_run_warns_only_of_what_differs() {
    let cluster = Cluster::start();
    let project = cluster.project(&format!("{}slurm.time = '10m'", BY_CORES.replace("$(nproc)", "1")));
    project.runner_ok("run e.toml --on slurm --where 'n < 3'");
    project.runner_ok("promote e.toml").stderr_lacks("another setting may be best");
    project.runner_ok("run e.toml --on slurm --where 'n < 3' --set slurm.setup=pwd");
    project.runner_ok("promote e.toml").stderr_has("had a `slurm.setup`");
}
