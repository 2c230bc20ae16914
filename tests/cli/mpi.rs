//! `[backend.mpi]`, and `ranks` for commands, on Open MPI.

use serde_json::json;

use crate::cuda::add_fake_driver;
use crate::lab::{Lab, ONCE, RUNNER, assert_fault, column, number, project, signal, wait_until};

fn mpi(experiment: &str) -> Lab {
    Lab::with(experiment)
        .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
        .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
        .env("CUDA_VISIBLE_DEVICES", "")
}

/// A sweep of `params`, each of which is also a key of the backend.
fn sweep(params: &[(&str, &str)], rest: &str) -> Lab {
    let line =
        |(name, values): &(&str, &str)| format!("params.{name} = {values}\nbackend.mpi.{name} = '{{{{ {name} }}}}'\n");
    mpi(&format!(
        "{}backend.mpi.launcher_args = ['--oversubscribe']\n{rest}\n{ONCE}",
        params.iter().map(line).collect::<String>()
    ))
}

const WITH_PAYLOADS: &str = "['ring', 'pingpong', 'bandwidth', 'bibandwidth', 'allreduce', 'bcast', 'alltoall']";

fn with_faults(lab: Lab) -> Lab {
    lab.shell(&format!("mpicc -shared -fPIC -o faulty.so '{}'", project("tests/fixtures/faulty_mpi.c"))).exits(0);
    lab.edit("e.toml", "'--oversubscribe'", "'--oversubscribe', '-x', 'LD_PRELOAD=./faulty.so'");
    lab
}

#[test]
fn every_benchmark_runs_on_one_two_and_three_ranks_with_one_launch_each() {
    let benchmarks = WITH_PAYLOADS.replace('[', "['hello', 'barrier', ");
    let lab = sweep(
        &[
            ("ranks", "[1, 2, 3]"),
            ("benchmark", &benchmarks),
            ("bytes", "[0, 3, 70000]"),
            ("staged", "[false, true]"),
            ("iterations", "3"),
        ],
        "",
    );
    lab.write("counting", "test \"$1\" = --version || echo >> launches\nexec mpirun \"$@\"\n");
    lab.shell("chmod +x counting").exits(0);
    let lab = lab.env("RUNNER_LAUNCHER", "./counting");
    lab.run(0).iter().for_each(|row| assert!(row["status"] == "ok" && number(row, "time") > 0.0, "{row}"));
    assert_eq!(lab.read("launches").len(), 3);
}

#[test]
fn figures_follow_the_usual_definitions() {
    let rows = sweep(
        &[
            ("benchmark", "['pingpong', 'bibandwidth', 'allreduce']"),
            ("bytes", "'1 KiB'"),
            ("each_message", "true"),
            ("thread_level", "'multiple'"),
        ],
        "",
    )
    .run(0);
    assert_eq!(
        [&rows[0], &rows[1]].map(|row| (number(row, "bandwidth") * number(row, "time")).round()),
        [1024.0, 2048.0]
    );
    assert!(["fastest_rank", "time", "slowest_rank"].map(|name| number(&rows[2], name)).is_sorted());
    assert!(
        ["p50", "p99", "slowest"].map(|name| number(&rows[0], name)).is_sorted() && number(&rows[0], "jitter") > 0.0
    );
    assert_eq!(rows[0]["source_host"], rows[0]["target_host"]);
}

#[test]
fn every_pool_takes_every_kind_of_message() {
    let messages = ("message", "['raw', 'inband', 'outband']");
    let params = [
        ("benchmark", "'tasks'"),
        ("pool", "['mpi', 'processes', 'threads']"),
        messages,
        ("bytes", "[0, 300000]"),
        ("chunk", "[1, 4]"),
    ];
    let rows = sweep(
        &params,
        "backend.mpi.workers = 2\nbackend.mpi.tasks = 5\nbackend.mpi.backoff = 0.001\nbackend.mpi.iterations = 2",
    )
    .run(0);
    rows.iter().for_each(|row| {
        assert_eq!(
            (number(row, "task_rate") * number(row, "time")).round(),
            if row["chunk"] == 1 { 10.0 } else { 12.0 },
            "{row}"
        )
    });
    let rows = sweep(&[("benchmark", "'pingpong'"), messages, ("bytes", "[0, 100, 300000]")], "").run(0);
    assert!(rows.iter().all(|row| row["status"] == "ok"));
}

#[test]
fn a_changed_payload_is_wrong_in_every_benchmark() {
    let rows = with_faults(sweep(
        &[
            ("benchmark", &WITH_PAYLOADS.replace('[', "['tasks', ")),
            ("bytes", "7001"),
            ("iterations", "1"),
            ("warmup_iterations", "0"),
        ],
        "",
    ))
    .run(1);
    rows.iter().for_each(|row| assert_fault(row, "wrong", "arrived changed"));
}

#[test]
fn a_rank_that_dies_or_hangs_costs_its_point_and_leaves_nothing() {
    let lab = with_faults(sweep(
        &[("benchmark", "'pingpong'"), ("bytes", "[7002, 7003, 8]")],
        "override = [{ when = 'bytes == 7003', measure.timeout = '6s' }]",
    ));
    let rows = lab.run(1);
    assert_fault(&rows[0], "crashed", "signal 9");
    assert_fault(&rows[1], "timeout", "limit of 6s");
    assert_eq!(rows[2]["status"], "ok");
    lab.assert_no_survivors();

    let mut runner = lab.spawn("run e.toml --set params.bytes=7003");
    wait_until("the ranks are up", || lab.survivors().iter().filter(|line| line.contains("thread_level")).count() >= 3);
    signal(&runner, "KILL");
    runner.wait().unwrap();
    wait_until("the ranks have ended", || lab.survivors().is_empty());
}

#[test]
fn messages_past_2_gib_arrive_whole_and_what_cannot_fit_is_declined() {
    let rows = sweep(
        &[
            ("benchmark", "'bandwidth'"),
            ("bytes", "2147483655"),
            ("window", "1"),
            ("iterations", "1"),
            ("warmup_iterations", "0"),
        ],
        "",
    )
    .run(0);
    assert!(rows[0]["status"] == "ok" || rows[0]["reason"].to_string().contains("bytes of memory"), "{rows:?}");
    let rows = sweep(&[("benchmark", "'tasks'"), ("tasks", "1000000"), ("bytes", "['4 GiB']")], "").run(1);
    assert_fault(&rows[0], "unsupported", "bytes of memory");
    sweep(&[("benchmark", "'ring'"), ("bytes", "'5 GiB'")], "").runner("run e.toml").exits(2).says("limit of 4 GiB");
    sweep(&[("benchmark", "'pingpong'"), ("target", "2")], "").runner("run e.toml").exits(2).says("no rank 2");
}

#[test]
fn device_memory_goes_through_the_host_unless_mpi_is_cuda_aware() {
    let params = [
        ("benchmark", WITH_PAYLOADS),
        ("memory", "'device'"),
        ("staged", "[false, true]"),
        ("bytes", "100"),
        ("iterations", "2"),
        ("window", "2"),
    ];
    sweep(&params, "").run(1).iter().for_each(|row| assert_fault(row, "unsupported", "needs a GPU"));
    // The fake's device pointers are the host's, so any MPI can take them.
    let lab = add_fake_driver(sweep(&params, ""));
    lab.runner("run e.toml").exits(0).says("copied through the host");
    let downloads = lab.read("calls").matches("cuMemcpyDtoH").count();
    lab.write("calls", "");
    lab.runner("run e.toml --set backend.mpi.cuda_aware=true").exits(0);
    assert!(lab.rows("show e.toml").iter().all(|row| row["status"] == "ok" && row["cuda_aware"] == "yes"));
    assert!(
        lab.read("calls").matches("cuMemcpyDtoH").count() < downloads / 2 && lab.read("calls").contains("cuMemcpyDtoD")
    );
}

#[test]
fn what_is_missing_or_mismatched_exits_3() {
    let lab = || sweep(&[("benchmark", "'hello'")], "");
    lab().env("RUNNER_LAUNCHER", "no-such-launcher").runner("run e.toml").exits(3).says("apt install openmpi-bin");
    lab().env("RUNNER_LAUNCHER", "mpirun.mpich").runner("run e.toml").exits(3).says("from another MPI");
    let alone = lab();
    std::fs::hard_link(RUNNER, alone.path("runner"))
        .or_else(|_| std::fs::copy(RUNNER, alone.path("runner")).map(drop))
        .unwrap();
    alone.shell("PATH=/usr/bin:/bin ./runner run e.toml").exits(3).says("--features mpi");

    // A wrapper hides its family, so only the ranks themselves can tell.
    let disguised = mpi("backend.mpi.benchmark = 'hello'").env("RUNNER_LAUNCHER", "./wrapper");
    disguised.write("wrapper", "test \"$1\" = --version || exec mpirun.mpich \"$@\"\n");
    disguised.shell("chmod +x wrapper").exits(0);
    assert_fault(&disguised.run(1)[0], "failed", "from another MPI");
}

#[test]
fn open_mpis_refusals_are_explained() {
    let too_many = mpi("backend.mpi = { benchmark = 'hello', ranks = '{{ 64 * host.cores }}' }");
    assert_fault(&too_many.run(1)[0], "unsupported", "--oversubscribe");
    let lab = Lab::with("backend.mpi.benchmark = 'hello'");
    let as_root = if lab.shell("id -u").stdout.trim() == "0" { "" } else { "unshare --map-root-user" };
    lab.shell(&format!("unset OMPI_ALLOW_RUN_AS_ROOT; {as_root} \"$RUNNER\" run e.toml"))
        .exits(3)
        .says("OMPI_ALLOW_RUN_AS_ROOT=1");
}

#[test]
fn a_users_program_gets_its_ranks_threads_and_cores_under_either_mpi() {
    for launcher in ["mpirun.openmpi", "mpirun.mpich"] {
        let lab = mpi(&format!(
            "params.ranks = [1, 2]\n[backend.command]\nranks = '{{{{ ranks }}}}'\nthreads = '{{{{ 2 // ranks }}}}'\nshell = 'echo t=$OMP_NUM_THREADS; grep Cpus_allowed_list /proc/self/status >> cpus{{{{ ranks }}}}'\n\
             [metrics]\ntotal = {{ regex = 't=(\\d)', take = 'sum' }}\n{ONCE}"
        ));
        let lab = lab.env("RUNNER_LAUNCHER", launcher);
        assert_eq!(column(&lab.run(0), "total"), json!([2.0, 2.0]), "{launcher}");
        assert_eq!(
            lab.shell("sort -u cpus1 cpus2").stdout.lines().count(),
            3,
            "{launcher}: three different sets of cores"
        );
    }
}

#[test]
fn the_shipped_experiments_run() {
    for name in ["hello", "ring", "pingpong", "bandwidth", "collectives", "tasks", "pairs"] {
        let lab = mpi("");
        lab.runner(&format!("run '{}' --profile quick --out run", project(&format!("experiments/mpi/{name}.toml"))))
            .exits(0);
        assert!(
            lab.rows("show run")
                .iter()
                .all(|row| row["status"] == if row["memory"] == "device" { "unsupported" } else { "ok" }),
            "{name}"
        );
    }
}

#[test]
fn pairs_finds_the_slow_link_among_three_hosts() {
    let lab = mpi("");
    let settings = "--set params.ranks=3 --set params.memory=host --set params.staged=false --set report.outliers.factor=8 \
        --set 'backend.mpi.launcher_args=[\"--host\", \"10.0.0.1,10.0.0.2,10.0.0.3\"]'";
    let command = format!(
        "sh '{}' start \"$RUNNER\" run '{}' --profile quick {settings}",
        project("tests/fixtures/three_hosts.sh"),
        project("experiments/mpi/pairs.toml")
    );
    let outcome = lab.shell(&command).exits(0).prints("source ↓  target →");
    let mut slow: Vec<&str> = outcome.stdout.lines().filter_map(|line| Some(line.split_once("× worse: ")?.1)).collect();
    slow.sort_unstable();
    assert_eq!(
        slow,
        [
            "source=0 target=2 source_host=host1 target_host=host3",
            "source=1 target=2 source_host=host2 target_host=host3"
        ],
        "{}",
        outcome.stdout
    );
    lab.assert_no_survivors();
}
