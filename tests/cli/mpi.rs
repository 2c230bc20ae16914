//! Tests of `[backend.mpi]`, on the MPI whose `mpirun` is first on the PATH. `scripts/test-mpi` runs them on each
//! library. `launchers` has the tests of `ranks` for commands, and of where ranks are placed.

mod launchers;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::cuda::emulated;
use crate::project::{
    ONCE, TestProject, assert_all, assert_failure, capture, column, kill, number, repo_path, wait_until,
};

static LAUNCHER_VERSION: LazyLock<String> = LazyLock::new(|| capture(Command::new("mpirun").arg("--version")).stdout);

/// Open MPI refuses to start more ranks than there are cores, and the other launchers don't.
fn is_open_mpi() -> bool {
    LAUNCHER_VERSION.contains("Open MPI")
}

fn is_intel_mpi() -> bool {
    LAUNCHER_VERSION.contains("Intel")
}

fn mpi(experiment: &str) -> TestProject {
    TestProject::with(experiment).allow_mpi_as_root().env("CUDA_VISIBLE_DEVICES", "")
}

/// A project that measures each point once. `params` holds `name = values` entries, separated by semicolons, and each
/// parameter sets the backend's key of the same name. `rest` holds further settings.
fn sweep(params: &str, rest: &str) -> TestProject {
    let lines = |entry: &str| {
        let name = entry.split_once(" = ").unwrap().0;
        format!("params.{entry}\nbackend.mpi.{name} = '{{{{ {name} }}}}'\n")
    };
    let params: String = params.split("; ").map(lines).collect();
    let oversubscribe = if is_open_mpi() { "'--oversubscribe'," } else { "" };
    mpi(&format!("{params}backend.mpi.launcher_args = [{oversubscribe}\n]\n{rest}\n{ONCE}"))
}

const PAYLOAD_BENCHMARKS: &str = "'ring', 'pingpong', 'bandwidth', 'bibandwidth', 'allreduce', 'bcast', 'alltoall'";

/// Preloads a library into the ranks that corrupts messages of 7001 bytes, dies at 7002 and hangs at 7003.
fn preload_faulty_mpi(project: TestProject) -> TestProject {
    project.shell_ok(&format!("mpicc -shared -fPIC -o faulty.so '{}'", repo_path("tests/fixtures/faulty_mpi.c")));
    project.edit("e.toml", "\n]", "'env', 'LD_PRELOAD=./faulty.so']");
    project
}

#[test]
fn every_benchmark_runs_on_one_two_and_three_ranks_with_one_launch_each() {
    let benchmarks = format!("ranks = [1, 2, 3]; benchmark = ['hello', 'barrier', {PAYLOAD_BENCHMARKS}]");
    let params = format!("{benchmarks}; bytes = [0, 3, 70000]; staged = [false, true]; iterations = 3");
    let project = sweep(&params, "").env("RUNNER_LAUNCHER", "./counting");
    project.write_executable("counting", "test \"$1\" = --version || echo >> launches\nexec mpirun \"$@\"\n");
    assert_all(&project.run(0), |row| row["status"] == "ok" && number(row, "time") > 0.0);
    assert_eq!(project.read("launches").len(), 3);
}

#[test]
fn figures_follow_the_usual_definitions() {
    let params = "benchmark = ['pingpong', 'bibandwidth', 'allreduce']; bytes = '1 KiB'; each_message = true";
    let rows = sweep(&format!("{params}; thread_level = 'multiple'"), "").run(0);
    let bytes = |row| (number(row, "bandwidth") * number(row, "time")).round();
    assert_eq!([bytes(&rows[0]), bytes(&rows[1])], [1024.0, 2048.0]);
    assert!(["fastest_rank", "time", "slowest_rank"].map(|name| number(&rows[2], name)).is_sorted());
    assert!(["p50", "p99", "slowest"].map(|name| number(&rows[0], name)).is_sorted());
    assert!(number(&rows[0], "jitter") > 0.0);
    assert_eq!(rows[0]["source_host"], rows[0]["target_host"]);
}

#[test]
fn every_pool_takes_every_kind_of_message() {
    let messages = "message = ['raw', 'inband', 'outband']";
    let pools = "benchmark = 'tasks'; pool = ['mpi', 'processes', 'threads']";
    let settings =
        "backend.mpi.workers = 2\nbackend.mpi.tasks = 5\nbackend.mpi.backoff = 0.001\nbackend.mpi.iterations = 2";
    for row in sweep(&format!("{pools}; {messages}; bytes = [0, 300000]; chunk = [1, 4]"), settings).run(0) {
        let tasks = (number(&row, "task_rate") * number(&row, "time")).round();
        assert_eq!(tasks, if row["chunk"] == 1 { 10.0 } else { 12.0 }, "{row}");
    }
    let rows = sweep(&format!("benchmark = 'pingpong'; {messages}; bytes = [0, 100, 300000]"), "").run(0);
    assert_all(&rows, |row| row["status"] == "ok");
}

#[test]
fn a_changed_payload_is_wrong_in_every_benchmark() {
    let params =
        format!("benchmark = ['tasks', {PAYLOAD_BENCHMARKS}]; bytes = 7001; iterations = 1; warmup_iterations = 0");
    let rows = preload_faulty_mpi(sweep(&params, "")).run(1);
    rows.iter().for_each(|row| assert_failure(row, "wrong", "arrived changed"));
}

#[test]
fn a_rank_that_dies_or_hangs_fails_only_its_point_and_leaves_no_process() {
    let timeout = "override = [{ when = 'bytes == 7003', measure.timeout = '6s' }]";
    let project = preload_faulty_mpi(sweep("benchmark = 'pingpong'; bytes = [7002, 7003, 8]", timeout));
    let rows = project.run(1);
    assert_failure(&rows[0], "crashed", "signal 9");
    assert_failure(&rows[1], "timeout", "limit of 6s");
    assert_eq!(rows[2]["status"], "ok");
    project.assert_no_live_processes();

    let runner = project.spawn("run e.toml --set params.bytes=7003");
    let mpi_processes = || project.live_processes().iter().filter(|line| line.contains("thread_level")).count();
    wait_until("the ranks are up", || mpi_processes() >= 3);
    kill(runner);
    wait_until("the ranks have ended", || project.live_processes().is_empty());
}

#[test]
fn messages_past_2_gib_arrive_whole_and_those_too_large_are_refused() {
    let params = "benchmark = 'bandwidth'; bytes = 2147483655; window = 1; iterations = 1; warmup_iterations = 0";
    let project = sweep(params, "");
    project.runner("run e.toml");
    let rows = project.rows("show e.toml");
    assert!(rows[0]["status"] == "ok" || rows[0]["reason"].to_string().contains("bytes of memory"), "{rows:?}");
    let rows = sweep("benchmark = 'tasks'; tasks = 1000000; bytes = ['4 GiB']", "").run(1);
    assert_failure(&rows[0], "unsupported", "bytes of memory");
    sweep("benchmark = 'ring'; bytes = '5 GiB'", "").runner("run e.toml").exits(2).stderr_has("limit of 4 GiB");
    sweep("benchmark = 'pingpong'; target = 2", "").runner("run e.toml").exits(2).stderr_has("no rank 2");
}

#[test]
fn device_memory_goes_through_the_host_unless_mpi_is_cuda_aware() {
    let params = format!(
        "benchmark = [{PAYLOAD_BENCHMARKS}]; memory = 'device'; staged = [false, true]; bytes = 100; iterations = 2; \
         window = 2"
    );
    sweep(&params, "").run(1).iter().for_each(|row| assert_failure(row, "unsupported", "needs a GPU"));
    let project = emulated(sweep(&params, ""), "cuda");
    project.runner_ok("run e.toml").stderr_has("copied through the host");
    let downloads = project.read("calls").matches("cuMemcpyDtoH").count();
    project.write("calls", "");
    // If the host can reach device memory, any MPI is as good as CUDA-aware.
    let project = project.env("EMULATED_GPU_UNIFIED", "1");
    project.runner_ok("run e.toml --set backend.mpi.cuda_aware=true");
    assert_all(&project.rows("show e.toml"), |row| row["status"] == "ok" && row["cuda_aware"] == "yes");
    assert!(project.read("calls").matches("cuMemcpyDtoH").count() < downloads / 2);
    assert!(project.read("calls").contains("cuMemcpyDtoD"));
}

#[test]
fn device_memory_can_be_on_a_hip_device() {
    let params = "benchmark = 'pingpong'; memory = 'device'; device = ['auto', 'hip', 'cuda']; staged = true";
    let project = emulated(sweep(params, "backend.mpi.iterations = 2"), "hip").env("CUDA_VISIBLE_DEVICES", "");
    let rows = project.run(0);
    assert_eq!(column(&rows, "status"), json!(["ok", "ok", "unsupported"]));
    assert!(project.read("calls").contains("hipMemcpyDtoD"));
}

#[test]
fn device_memory_that_is_taken_for_now_is_waited_for() {
    let params = "benchmark = 'pingpong'; memory = 'device'; bytes = [100, '2 MiB']; iterations = 2";
    let project = emulated(sweep(params, ""), "cuda").env("EMULATED_GPU_MEMORY", "1048576");
    let project = project.env("EMULATED_GPU_FAIL", "cuMemGetInfo_v2 2 full");
    project.write("full", "5");
    let rows = project.run(0);
    assert_eq!(rows[0]["status"], "ok");
    assert_failure(&rows[1], "unsupported", "more than it has");
}

#[test]
fn a_missing_or_mismatched_launcher_or_worker_exits_3() {
    let hello = || sweep("benchmark = 'hello'", "");
    let other = if is_open_mpi() { "mpirun.mpich" } else { "mpirun.openmpi" };
    for (launcher, cause) in [("no-such-launcher", "apt install openmpi-bin"), (other, "from another MPI")] {
        hello().env("RUNNER_LAUNCHER", launcher).runner("run e.toml").exits(3).stderr_has(cause);
    }
    // A copy of runner has no `runner-mpi` beside it.
    let alone = hello();
    alone.shell_ok("cp \"$RUNNER\" runner");
    alone.shell("PATH=/usr/bin:/bin ./runner run e.toml").exits(3).stderr_has("--features mpi");

    // A wrapper hides which MPI the launcher belongs to, so only the ranks can detect the mismatch.
    let wrapped = mpi("backend.mpi.benchmark = 'hello'").env("RUNNER_LAUNCHER", "./wrapper");
    wrapped.write_executable("wrapper", &format!("test \"$1\" = --version || exec {other} \"$@\"\n"));
    assert_failure(&wrapped.run(1)[0], "failed", "from another MPI");
}

#[test]
fn the_shipped_experiments_run() {
    for name in ["hello", "ring", "pingpong", "bandwidth", "collectives", "tasks", "pairs"] {
        let (project, file) = (mpi(""), repo_path(&format!("experiments/mpi/{name}.toml")));
        project.runner_ok(&format!("run '{file}' --profile quick --out run"));
        for row in project.rows("show run") {
            assert_eq!(row["status"], if row["memory"] == "device" { "unsupported" } else { "ok" }, "{name}");
        }
    }
}

#[test]
fn pairs_finds_the_slow_link_among_three_hosts() {
    let project = mpi("");
    let settings = "--set params.ranks=3 --set params.memory=host --set params.staged=false \
        --set report.outliers.factor=8 --set 'backend.mpi.launcher_args=[\"-host\", \"10.0.0.1,10.0.0.2,10.0.0.3\"]'";
    let (script, file) = (repo_path("tests/fixtures/three_hosts.sh"), repo_path("experiments/mpi/pairs.toml"));
    let command = format!("sh '{script}' start \"$RUNNER\" run '{file}' --profile quick {settings}");
    let output = project.shell_ok(&command).stdout_has("source ↓  target →");
    let mut slow: Vec<&str> = output.stdout.lines().filter_map(|line| Some(line.split_once("× worse: ")?.1)).collect();
    slow.sort_unstable();
    let into_host3 = |source| format!("source={source} target=2 source_host=host{} target_host=host3", source + 1);
    assert_eq!(slow, [0, 1].map(into_host3), "{}", output.stdout);
    project.assert_no_live_processes();
}
