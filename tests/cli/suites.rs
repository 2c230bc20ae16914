//! `suite`: benchmarks that are found by running a harness. `harnesses.rs` tests the formats themselves.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::project::{ONCE, TestProject, assert_cells, assert_failure, column};

/// A suite in Go's format that prints the file `list`, or `list-N` at its Nth launch if there is one. Each line of a
/// list is a name and its nanoseconds.
const SCRIPT: &str = r#"echo >> launches; list=list-$(wc -l < launches); [ -e "$list" ] || list=list
awk -v scale="${1:-1}" '{ print "Benchmark" $1 "-8 \t 10 \t " $2 * scale " ns/op \t" $3, $4 }' "$list"
"#;
const SUITE: &str = "[backend.command]\nrun = ['sh', 'suite.sh']\nsuite = 'go'\n";

fn project(experiment: &str) -> TestProject {
    let project = TestProject::with(experiment);
    project.write("suite.sh", SCRIPT);
    project.write("list", "A 1000 16 B/op\nB 2000\n");
    project
}

fn launches(project: &TestProject) -> usize {
    project.read("launches").lines().count()
}

#[test]
fn one_launch_is_one_sample_and_finding_the_names_costs_none() {
    for (warmup, times) in [(0, [7e-6, 8e-6, 1e-6]), (1, [8e-6, 1e-6, 1e-6])] {
        let project = project(&format!("{SUITE}[measure]\nwarmup = {warmup}\nrepeat = 3\n"));
        project.write("list-1", "A 7000 16 B/op\nB 2000\n");
        project.write("list-2", "A 8000 16 B/op\nB 2000\n");
        let rows = project.run(0);
        assert_eq!(launches(&project), 3 + warmup);
        assert_cells(&rows[0], json!({"benchmark": "BenchmarkA", "samples": 3, "bytes_per_op": 16.0}));
        assert_cells(&rows[1], json!({"benchmark": "BenchmarkB", "time": 2e-6, "bytes_per_op": null}));
        let samples = "show e.toml --samples --where \"benchmark == 'BenchmarkA'\"";
        assert_eq!(project.column(samples, "time"), json!(times));
    }
}

#[test]
fn plan_starts_nothing_and_accepts_what_reads_benchmarks_and_counters() {
    let project = project(&format!(
        "derived.letter = 'benchmark[9]'\nconstraints.first = \"letter != 'B'\"\n\
         claims.lean = \"at(benchmark='BenchmarkA').bytes_per_op_max < 20\"\n\
         metrics.rate = {{ expr = 'bytes_per_op / time' }}\nmetrics.time.unit = 'us'\n{SUITE}{ONCE}"
    ));
    project.runner_ok("plan e.toml").stdout_has("<found>");
    assert_eq!(launches(&project), 0);
    project.runner_ok("run e.toml").stdout_has("holds");
    let rows = project.rows("show e.toml");
    assert_eq!(rows.len(), 1);
    assert_cells(&rows[0], json!({"letter": "A", "time": 1.0, "rate": 16.0}));
    project.edit("e.toml", "bytes_per_op /", "bytes_per_opp /");
    project.runner("run e.toml").exits(2).stderr_has("did you mean `bytes_per_op`");
}

#[test]
fn other_axes_are_tuned_for_each_benchmark_and_built_once() {
    let project = project(&format!(
        "params.scale = [2, 1]\nobjective = {{ minimize = 'time', baseline = {{ scale = 2 }}, repeat = 8 }}\n\
         [backend.command]\nsuite = 'go'\nbuild = 'echo >> builds; cp suite.sh {{{{ build_dir }}}}'\n\
         run = ['sh', '{{{{ build_dir }}}}/suite.sh', '{{{{ scale }}}}']\n{ONCE}"
    ));
    project.runner_ok("run e.toml");
    let winners = project.rows("show e.toml --best");
    assert_eq!(column(&winners, "benchmark"), json!(["BenchmarkA", "BenchmarkB"]));
    assert_eq!(column(&winners, "speedup"), json!([2.0, 2.0]));
    assert_eq!(project.read("builds"), "\n");
    project.runner_ok("report e.toml --out report.html");
    assert!(project.read("report.html").contains("BenchmarkB"));
    project.runner_ok("promote e.toml");
    assert_eq!(project.column("best e.toml --for benchmark=BenchmarkB", "scale"), json!([1]));
}

#[test]
fn a_benchmark_that_vanishes_fails_and_one_that_appears_is_measured_on_resume() {
    let project = project(&format!("{SUITE}[measure]\nwarmup = 0\nrepeat = 3\n"));
    project.write("list-1", "A 1000\nB 2000\n");
    project.write("list", "A 1000\nC 3000\n");
    project.runner("run e.toml").exits(1).stderr_has("`BenchmarkC` appeared");
    assert_failure(&project.rows("show e.toml")[1], "failed", "vanished");
    let resumed = project.runner("run e.toml --resume").exits(1);
    resumed.stderr_has("New in the suite: `BenchmarkC`").stderr_has("no longer reports `BenchmarkB`");
    assert_eq!(project.column("show e.toml", "time"), json!([1e-6, 3e-6, null]));
}

#[test]
fn resuming_keeps_results_through_a_bad_launch_and_drops_what_a_change_removed() {
    let project = project(&format!("{SUITE}inputs = 'version'\n{ONCE}"));
    project.write("version", "1");
    project.run(0);
    project.write("list", "");
    project.runner_ok("run e.toml --resume").stderr_has("a launch failed");
    assert_eq!(project.column("show e.toml", "time"), json!([1e-6, 2e-6]));
    project.write("list", "B 4000\n");
    project.write("version", "2");
    project.runner_ok("run e.toml --resume").stderr_has("the changed suite no longer reports `BenchmarkA`");
    assert_eq!(project.column("show e.toml", "time"), json!([4e-6]));
}

#[test]
fn a_launch_that_fails_or_has_no_benchmarks_is_a_failure() {
    for (keys, status, reason) in [
        ("shell = 'echo BenchmarkA 1 500 ns/op; exit 3'", "failed", "exit code 3"),
        ("shell = 'echo --- FAIL: BenchmarkA; echo panic: nil; exit 1'", "failed", "exit code 1"),
        ("shell = 'true'\nbuild = 'false'", "build_failed", "build:"),
        ("shell = 'echo PASS'", "failed", "no benchmarks"),
        ("shell = 'echo test a ... bench: 100 ns/iter'", "failed", "looks like that of `suite"),
        ("shell = 'true'\nfrom = 'absent'", "failed", "can't read"),
    ] {
        let rows = TestProject::once(&format!("[backend.command]\nsuite = 'go'\n{keys}")).run(1);
        assert_failure(&rows[0], status, reason);
    }
    let shell = "shell = '[ {{ n }} = 2 ] && sh suite.sh'";
    let rows = project(&format!("params.n = [1, 2]\n[backend.command]\nsuite = 'go'\n{shell}\n{ONCE}")).run(1);
    assert_eq!(column(&rows, "status"), json!(["failed", "failed", "ok", "ok"]));
}

#[test]
fn what_an_earlier_launch_wrote_is_never_read() {
    let with = |shell: &str, from: &str| {
        let keys = format!("suite = 'go'\nshell = '{shell}'\nfrom = '{from}'");
        let project = project(&format!("[backend.command]\n{keys}\n[measure]\nwarmup = 0\nrepeat = 2\n"));
        project.write("out/old.txt", "BenchmarkOld 1 900 ns/op\nBenchmarkA 1 900 ns/op\n");
        project
    };
    for from in ["out/old.txt", "out"] {
        assert_failure(&with("true", from).run(1)[0], "failed", "left from before");
        assert_failure(&with("[ -e launches ] || sh suite.sh > out/old.txt", from).run(1)[0], "failed", "left from");
        assert_eq!(column(&with("sh suite.sh >> out/old.txt", from).run(0), "time"), json!([1e-6, 2e-6]));
    }
    assert_eq!(column(&with("sh suite.sh > out/new.txt", "out").run(0), "time"), json!([1e-6, 2e-6]));
}

#[test]
fn listed_benchmarks_can_be_launched_alone() {
    let shell = "shell = 'sh suite.sh | grep -v {{ benchmark }}X'";
    let project = project(&format!("[backend.command]\nsuite = 'go'\n{shell}\n{ONCE}"));
    project.runner("plan e.toml").exits(2).stderr_has("list `benchmark` under [params]");
    project.append("e.toml", "[params]\nbenchmark = ['BenchmarkB', 'BenchmarkBB']\n");
    let rows = project.run(1);
    assert_eq!(rows[0]["time"], 2e-6);
    assert_failure(&rows[1], "failed", "did you mean `BenchmarkB`");
}

#[test]
fn keys_that_do_not_fit_a_suite_are_refused() {
    for (keys, cause) in [
        ("suite = 'gobench'", "google-benchmark"),
        ("from = 'out.json'", "`from` needs `suite`"),
        ("suite = 'go'\nprocs = 2", "neither `table` nor `procs`"),
    ] {
        let project = TestProject::with(&format!("[backend.command]\nrun = ['true']\n{keys}"));
        project.runner("plan e.toml").exits(2).stderr_has(cause);
    }
}

#[test]
fn shards_publishing_and_reproducing_work_as_usual() {
    let project = project(&format!("{SUITE}inputs = 'list'\n[measure]\nwarmup = 0\nrepeat = 8\n"));
    project.runner_ok("run e.toml --out run --shard 1/2");
    project.runner_ok("run e.toml --out run --shard 2/2");
    assert_eq!(project.column("show run", "time"), json!([1e-6, 2e-6]));
    project.runner_ok("publish run --to published");
    project.runner_ok("reproduce published --yes --out again");
    assert_eq!(project.column("show again", "bytes_per_op"), json!([16.0, null]));
}

#[test]
fn a_job_on_slurm_finds_the_benchmarks_itself() {
    let cluster = Cluster::start();
    let project = cluster.project(&format!("params.n = [1, 2]\nslurm.jobs = 2\n{SUITE}{ONCE}"));
    project.write("suite.sh", SCRIPT);
    project.write("list", "A 1000\nB 2000\n");
    project.runner_ok("run e.toml --on slurm");
    assert_eq!(project.column("show e.toml", "time"), json!([1e-6, 2e-6, 1e-6, 2e-6]));
}

#[test]
fn against_compares_the_shared_benchmarks_and_lists_the_others() {
    let project = TestProject::new();
    project.write("repo/e.toml", SUITE);
    project.write("repo/suite.sh", SCRIPT.replace("launches", "\"$PROJECT/launches\""));
    project.write("repo/list", "A 1000\nB 2000\nGone 500\n");
    project.shell_ok("cd repo && git init -q && git add . && git commit -qm first");
    project.write("repo/list", "New 700\nA 1000\nB 3000\n");
    let rows = project.rows_with_exit("run repo/e.toml --against HEAD", 1);
    assert_eq!(column(&rows, "benchmark"), json!(["BenchmarkNew", "BenchmarkA", "BenchmarkB", "BenchmarkGone"]));
    assert_eq!(column(&rows[1..3], "verdict"), json!(["same", "worse"]));

    project.write("repo/list", "");
    project.runner("run repo/e.toml --against HEAD").exits(1).stderr_has("no benchmarks");
    project.shell_ok("cd repo && git commit -qam second && git checkout -q HEAD~ list");
    project.runner_ok("run repo/e.toml --against HEAD").stderr_has("no benchmarks");
}

#[test]
fn init_recognises_the_commands_of_harnesses() {
    let results = "{{ sample_dir }}/results.json";
    for (command, suite, from) in [
        ("./bench --benchmark_filter=sort", "google-benchmark", ""),
        ("./bench --benchmark_out=o.json", "google-benchmark", "o.json"),
        ("python3 -m pytest --benchmark-json o.json", "pytest-benchmark", "o.json"),
        ("pytest speed", "pytest-benchmark", ""),
        ("cargo +nightly bench", "cargo-bench", ""),
        ("go test -bench=. -count 2", "go", ""),
        ("java -jar target/benchmarks.jar", "jmh", results),
        ("hyperfine -N true", "hyperfine", results),
        ("go test", "", ""),
        ("pytest", "", ""),
    ] {
        let project = TestProject::new();
        project.write("speed/test_a.py", "def test_a(benchmark):\n    benchmark(len, [])\n");
        project.runner_ok(&format!("init e.toml -- {command}"));
        let file: Value = toml::from_str(&project.read("e.toml")).unwrap();
        let key = |name: &str| file["backend"]["command"][name].as_str().unwrap_or_default();
        assert_eq!((key("suite"), key("from")), (suite, from), "{command}");
    }
}
