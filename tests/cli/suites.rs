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

/// A repository whose suite prints the file `out`, which has `old` in its one commit and `new` in the working tree.
fn repository(keys: &str, old: &str, new: &str) -> TestProject {
    let project = TestProject::new();
    project.write("repo/e.toml", format!("[backend.command]\nrun = ['cat', 'out']\nsuite = 'go'\n{keys}"));
    project.write("repo/out", old);
    project.shell_ok("cd repo && git init -q && git add . && git commit -qm first");
    project.write("repo/out", new);
    project
}

fn parse_in(package: &str, nanoseconds: u32) -> String {
    format!("pkg: {package}\nBenchmarkParse-2 10 {nanoseconds} ns/op\n")
}

#[test]
fn a_benchmark_is_matched_with_the_other_side_whatever_namesakes_each_has() {
    let (alone, both) = (parse_in("b", 100), parse_in("a", 100) + &parse_in("b", 900));
    for (old, new, code, names, verdicts) in [
        (&alone, &both, 1, ["BenchmarkParse (a)", "BenchmarkParse (b)"], ["missing", "worse"]),
        (&both, &alone, 0, ["BenchmarkParse", "BenchmarkParse (a)"], ["better", "missing"]),
    ] {
        let project = repository("", old, new);
        project.write("old.txt", old.repeat(8));
        project.write("new.txt", new.repeat(8));
        for line in ["run repo/e.toml --against HEAD", "compare old.txt new.txt"] {
            let rows = project.rows_with_exit(line, code);
            assert_eq!((column(&rows, "benchmark"), column(&rows, "verdict")), (json!(names), json!(verdicts)));
        }
    }
}

#[test]
fn a_benchmark_keeps_its_name_in_later_launches_and_on_resume() {
    let keys = "shell = 'cat out; cp later out'\nsuite = 'go'\n[measure]\nwarmup = 0\nrepeat = 8\n";
    let project = TestProject::with(&format!("[backend.command]\n{keys}"));
    project.write("out", parse_in("b", 1000));
    project.write("later", parse_in("a", 9000) + &parse_in("b", 1000));
    project.runner_ok("run e.toml --out run").stderr_has("`BenchmarkParse (a)` appeared");
    assert_cells(&project.rows("show run")[0], json!({"benchmark": "BenchmarkParse", "samples": 8, "time": 1e-6}));
    project.runner_ok("run e.toml --out fresh");
    assert_eq!(project.column("compare run fresh", "verdict"), json!(["missing", "same"]));

    project.runner_ok("run e.toml --out run --resume").stderr_lacks("no longer");
    let mut rows = project.rows("show run");
    rows.sort_by_key(|row| row["benchmark"].as_str().map(String::from));
    assert_eq!(column(&rows, "benchmark"), json!(["BenchmarkParse", "BenchmarkParse (a)"]));
    assert_eq!(column(&rows, "time"), json!([1e-6, 9e-6]));
}

#[test]
fn a_harness_that_gives_up_has_failed_although_a_pipe_hides_its_exit_status() {
    let (go, cargo) = ("BenchmarkA-2 1 500 ns/op", "test a ... bench: 100 ns/iter");
    for (suite, results, rest, reason) in [
        ("go", go, "panic: boom\n\ngoroutine 7 [running]:\nexit status 2\nFAIL\tx\t0.1s", "panic: boom"),
        ("go", go, "exit status 3\nFAIL\tx\t0.1s", "FAIL x"),
        ("go", go, "PASS\nok  \tx\t1s\nFAIL\ty [build failed]\nFAIL", "build failed"),
        ("cargo-bench", cargo, "error: bench failed, to rerun pass `--bench b`", "bench failed"),
    ] {
        let project = TestProject::once(&format!("[backend.command]\nsuite = '{suite}'\nshell = 'cat out | tee log'"));
        project.write("out", format!("{results}\n{rest}\n"));
        assert_failure(&project.run(1)[0], "failed", reason);
        project.runner("compare out out").exits(2).stderr_has(reason);
    }
    let project = TestProject::once("[backend.command]\nsuite = 'go'\nshell = 'cat out'");
    project.write("out", format!("panic: only logged\n{go}\nPASS\nok  \tx\t1s\n"));
    assert_eq!(project.run(0)[0]["time"], 5e-7);
}

#[test]
fn a_counters_direction_comes_from_its_name_and_is_never_assumed() {
    let line = |n: u32| format!("BenchmarkA-2 10 100 ns/op {n} ops/s {n} req/sec {n} p99-ns {n} hits {n} errors/s\n");
    let project = repository("", &line(900), &line(100));
    project.write("old.txt", line(900).repeat(8));
    project.write("new.txt", line(100).repeat(8));
    for (start, is_run) in
        [("run repo/e.toml --against HEAD --set measure.metric=", true), ("compare old.txt new.txt --metric ", false)]
    {
        for (metric, code, verdict) in [("ops_per_s", 1, "worse"), ("req_per_sec", 1, "worse"), ("p99_ns", 0, "better")]
        {
            assert_eq!(project.rows_with_exit(&format!("{start}{metric}"), code)[0]["verdict"], verdict, "{metric}");
        }
        for metric in ["hits", "errors_per_s"] {
            let remedy = if is_run { format!("metrics.{metric}.better") } else { "--better".into() };
            project.runner(&format!("{start}{metric}")).exits(2).stderr_has(&remedy);
        }
    }
    project.append("repo/e.toml", "[metrics]\nhits.better = 'higher'\n");
    let rows = project.rows_with_exit("run repo/e.toml --against HEAD --same-experiment --set measure.metric=hits", 1);
    assert_eq!(rows[0]["verdict"], "worse");
}

#[test]
fn a_suite_runs_against_each_setting_of_a_service() {
    let project = project(
        r#"
params.scale = [1, 3]
[backend.command]
shell = "kill -0 $(cat {{ services.db.dir }}/pid) && sh suite.sh $(cat {{ services.db.dir }}/scale)"
suite = "go"
[backend.command.services.db]
shell = "echo $$ > {{ services.db.dir }}/pid; echo up; exec sleep 600"
files.scale = { text = "{{ scale }}" }
ready = { line = "up" }
[measure]
repeat = 4
"#,
    );
    let rows = project.run(0);
    assert_eq!(column(&rows, "benchmark"), json!(["BenchmarkA", "BenchmarkB", "BenchmarkA", "BenchmarkB"]));
    assert_eq!(column(&rows, "time"), json!([1e-6, 2e-6, 3e-6, 6e-6]));
    assert_eq!(column(&rows, "samples"), json!([4, 4, 4, 4]));
    project.assert_no_live_processes();
}
