//! The output of each benchmark harness is read correctly, by `suite` and by `compare`. All but JMH really run.

use serde_json::{Value, json};

use crate::project::{TestProject, assert_failure, column, number, repo_path};

fn project() -> TestProject {
    let project = TestProject::new().env_path("GOCACHE", "cache/go");
    project.shell_ok(&format!("cp -r '{}'/* .", repo_path("tests/fixtures/suites")));
    project
}

/// Takes one sample of a suite, and returns its points in the order of their names.
#[track_caller]
fn measure(project: &TestProject, suite: &str, shell: &str, from: &str, code: i32) -> Vec<Value> {
    let keys = format!("suite = '{suite}'\nshell = '''{shell}'''\nfrom = '{from}'");
    project.write("e.toml", format!("[backend.command]\n{keys}\n[measure]\nwarmup = 0\nrepeat = 1\n"));
    let mut rows = project.run(code);
    rows.sort_by_key(|row| row["benchmark"].as_str().map(String::from));
    rows
}

/// Checks a column to within 0.1%, which allows for a harness's rounding.
#[track_caller]
fn assert_close(rows: &[Value], name: &str, expected: &[f64]) {
    let is_close = |(row, value): (&Value, &f64)| (number(row, name) / value - 1.0).abs() < 1e-3;
    assert!(rows.len() == expected.len() && rows.iter().zip(expected).all(is_close), "{name}: {rows:#?}");
}

#[test]
fn google_benchmark_in_each_format_with_repetitions_and_errors() {
    let project = project();
    project.shell_ok("g++ -c google.cc && g++ google.o -o bench -lbenchmark -pthread");
    for format in ["console", "json", "csv"] {
        for more in ["", "--benchmark_repetitions=3"] {
            let command = format!("./bench --benchmark_format={format} {more}");
            let rows = measure(&project, "google-benchmark", &command, "stdout", 0);
            assert_eq!(rows[0]["benchmark"], "lookup<int, long>/iterations:1/manual_time");
            assert_close(&rows, "time", &[0.25, 2e-3, 64e-6, 8e-6]);
            assert_close(&rows[2..], "bytes_per_second", &[1.024e9; 2]);
            // The CSV has columns only for the counters of its first benchmark, which this is.
            assert_close(&rows[2..], "swaps", &[1500.0; 2]);
        }
        let rows = measure(
            &project,
            "google-benchmark",
            &format!("BROKEN=1 ./bench --benchmark_format={format}"),
            "stdout",
            1,
        );
        assert_failure(&rows[1], "failed", "no such file");
        assert_eq!(column(&rows, "status"), json!(["ok", "failed", "ok", "ok"]));
    }
    let aggregates = "./bench --benchmark_repetitions=3 --benchmark_report_aggregates_only --benchmark_out=out.json";
    for from in ["stdout", "out.json"] {
        assert_close(&measure(&project, "google-benchmark", aggregates, from, 0), "time", &[0.25, 2e-3, 64e-6, 8e-6]);
    }

    project.shell_ok("./bench --benchmark_repetitions=9 --benchmark_out=old.json > old.txt");
    project.shell_ok("./bench --benchmark_repetitions=9 --benchmark_format=csv > old.csv");
    for line in ["old.json old.txt", "old.csv old.json"] {
        assert_eq!(project.column(&format!("compare {line}"), "verdict"), json!(vec!["same"; 4]));
    }
    project.runner_ok("init found.toml -- ./bench");
    assert!(project.read("found.toml").contains("suite = \"google-benchmark\""));
}

#[test]
fn pytest_benchmark_from_its_table_its_json_and_its_folder() {
    let project = project();
    let pytest = "python3 -m pytest -p no:cacheprovider test_speed.py";
    for (options, from) in [("", "stdout"), ("--benchmark-autosave", ".benchmarks")] {
        let rows = measure(&project, "pytest-benchmark", &format!("{pytest} {options}"), from, 0);
        assert_eq!(column(&rows, "benchmark"), json!(["test_open", "test_sort[large]", "test_sort[small list]"]));
        assert_close(&rows, "time", &[2.0, 64e-3, 8e-3]);
    }
    let rows =
        measure(&project, "pytest-benchmark", &format!("BROKEN=1 {pytest} --benchmark-json=o.json"), "o.json", 1);
    assert_failure(&rows[0], "failed", "no such file");
    assert_close(&rows[1..], "swaps", &[1500.0; 2]);
    assert_eq!(project.column("compare o.json o.json", "verdict"), json!(vec!["same"; 3]));
}

#[test]
fn criterion_from_what_it_prints_and_from_the_fresh_part_of_its_folder() {
    let target = format!("{}/criterion", env!("CARGO_TARGET_TMPDIR"));
    let project = project().env("CARGO_TARGET_DIR", target).env_path("CRITERION_HOME", "out");
    let bench = "cd criterion && env -u CARGO_BUILD_BUILD_DIR cargo bench --locked -q --bench timed --";
    for (options, from) in [("--save-baseline main", "out"), ("", "stdout"), ("--output-format bencher", "stdout")] {
        let rows = measure(&project, "criterion", &format!("{bench} {options}"), from, 0);
        assert_eq!(
            column(&rows, "benchmark"),
            json!(["a name that is too long to share its line", "sort/64", "sort/8"])
        );
        assert_close(&rows, "time", &[2e-3, 64e-6, 8e-6]);
        if !options.contains("bencher") {
            assert_close(&rows[1..], "bytes_per_second", &[1.024e9; 2]);
        }
    }
    assert_close(&measure(&project, "criterion", &format!("{bench} sort/8"), "out", 0), "time", &[8e-6]);
    assert_eq!(project.column("compare out/main out", "verdict"), json!(vec!["same"; 3]));
}

#[test]
fn go_as_text_and_as_json_with_output_between_name_and_figures() {
    let project = project().env("GOCACHE", format!("{}/go", env!("CARGO_TARGET_TMPDIR")));
    project.shell_ok("mkdir sum && mv sum_test.go sum && cd sum && go mod init sum");
    let test = "go test -bench . -benchtime 2x -benchmem";
    for options in ["", "-json", "-v -count 2 -cpu 3"] {
        let rows = measure(&project, "go", &format!("cd sum && {test} {options}"), "stdout", 0);
        let names = ["BenchmarkOpen", "BenchmarkSum/size=64", "BenchmarkSum/size=8", "BenchmarkTalkative"];
        assert_eq!(column(&rows, "benchmark"), json!(names), "{options}");
        assert_close(&rows, "time", &[2e-3, 64e-6, 8e-6, 250e-9]);
        assert_close(&rows[1..3], "probes_per_op", &[3.0; 2]);
    }
    let rows = measure(&project, "go", &format!("cd sum && BROKEN=1 {test}"), "stdout", 1);
    assert_failure(&rows[0], "failed", "no such file");
    assert_close(&rows[1..], "time", &[64e-6, 8e-6, 250e-9]);
}

#[test]
fn hyperfine_from_what_it_prints_and_exports() {
    let project = project();
    let hyperfine = "hyperfine -N -i -r 2 -L n 0.02 'sleep {n}' false";
    for (options, from) in
        [("2>&1", "stdout"), ("--export-json o.json", "o.json"), ("--export-json /dev/stdout", "stdout")]
    {
        let rows = measure(&project, "hyperfine", &format!("{hyperfine} {options}"), from, 1);
        assert_failure(&rows[0], "failed", "exited with an error");
        assert!(rows.len() == 2 && (0.02..10.0).contains(&number(&rows[1], "time")), "{rows:#?}");
    }
    let rows = measure(&project, "hyperfine", "hyperfine -N -r 2 'sleep 0.02' --export-csv o.csv", "o.csv", 0);
    assert!(number(&rows[0], "time") >= 0.02);
}

#[test]
fn jmh_in_each_format_with_a_benchmark_that_threw() {
    let project = project();
    for (shell, from) in [("", "stdout"), ("; cp jmh.json out", "out"), ("; cp jmh.csv out", "out")] {
        let rows = measure(&project, "jmh", &format!("cat jmh.txt{shell}"), from, 1);
        assert_failure(&rows[0], "failed", "IOException");
        assert_eq!(rows[3]["benchmark"], "org.example.Lists.sort/size=8");
        assert_close(&rows[1..], "time", &[250e-6, 64e-6, 8e-6]);
        assert_close(&rows[3..], "gc_alloc_rate_norm", &[1500.0]);
    }
    assert_close(&project.rows("compare jmh.csv jmh.json"), "ratio", &[1.0; 3]);
}

#[test]
fn cargo_bench_keeps_the_namesakes_of_two_programs_apart() {
    let project = project();
    let first =
        "running 3 tests\ntest unit ... ignored\ntest sum  ... bench:   1,250.50 ns/iter (+/- 3.10) = 800 MB/s\n";
    let second = "running 2 tests\ntest open ... FAILED\ntest sum ... bench: 2,000,000 ns/iter (+/- 17)\n";
    project.write("out.txt", format!("\x1b[1m{first}{second}"));
    let rows = measure(&project, "cargo-bench", "cat out.txt; exit 101", "stdout", 1);
    assert_eq!(column(&rows, "benchmark"), json!(["open", "sum (1 of 2)", "sum (2 of 2)"]));
    assert_close(&rows[1..], "time", &[1250.5e-9, 2e-3]);
    assert_close(&rows[1..2], "bytes_per_second", &[8e8]);

    // Two programs with the same names are two in one launch, whereas a saved file may hold many launches.
    project.write("twice.txt", first.repeat(2));
    assert_eq!(measure(&project, "cargo-bench", "cat twice.txt", "stdout", 0).len(), 2);
    assert_eq!(project.column("compare twice.txt twice.txt", "benchmark"), json!(["sum"]));
    let named = |name: &str| format!("  Running benches/{name}.rs (target/release/deps/{name}-0a1b)\n{first}");
    project.write("named.txt", (named("a") + &named("b")).repeat(2));
    assert_eq!(project.column("compare named.txt named.txt", "benchmark"), json!(["sum (a)", "sum (b)"]));
}

#[test]
fn compare_gives_verdicts_on_times_and_counters_and_says_what_failed() {
    let project = project();
    let lines = |package: &str, time: u32, rate: u32| -> String {
        let line = |index: u32| format!("BenchmarkSum-{rate}\t10\t{} ns/op\t{rate}.0{index} MB/s\n", time + index);
        format!("pkg: {package}\n") + &(0..8).map(line).collect::<String>()
    };
    project.write("old.txt", lines("a", 1000, 4) + &lines("b", 5000, 4) + "BenchmarkOpen-4 1 900 ns/op\n");
    project.write("new.txt", lines("a", 2000, 8) + &lines("b", 5000, 8) + "--- FAIL: BenchmarkOpen\n");
    let rows = project.rows_with_exit("compare old.txt new.txt", 1);
    assert_eq!(column(&rows, "benchmark"), json!(["BenchmarkSum (a)", "BenchmarkSum (b)", "BenchmarkOpen"]));
    assert_eq!(column(&rows[..2], "verdict"), json!(["worse", "same"]));
    let by_rate = project.runner("compare old.txt new.txt --metric bytes_per_second");
    by_rate.stdout_has("2 better").stderr_has("`BenchmarkOpen` has no result in new.txt");
}

#[test]
fn rounded_times_and_cut_files_give_no_figure() {
    let project = project();
    project.write(
        "out.txt",
        "Benchmark  Time  CPU  Iterations\nfast  0.000 ms  0.000 ms  9\nslow  0.043 ms  0.043 ms  9\n",
    );
    let rows = measure(&project, "google-benchmark", "cat out.txt", "stdout", 0);
    assert_failure(&rows[0], "unsupported", "--benchmark_format=json");
    project.runner_ok("compare out.txt out.txt").stderr_has("fewer than three digits");
    project.shell_ok("head -n 12 jmh.json > cut.json");
    project.runner("compare cut.json jmh.json").exits(2).stderr_has("cut short");
}

#[test]
fn google_benchmarks_of_one_name_stay_apart_and_rates_keep_their_direction() {
    let project = project();
    project.shell_ok("g++ namesakes.cc -o bench -lbenchmark -pthread");
    let names = json!(["twin/iterations:1/manual_time (1 of 2)", "twin/iterations:1/manual_time (2 of 2)"]);
    for format in ["console", "json", "csv"] {
        let bench = format!("./bench --benchmark_format={format}");
        for more in ["", "--benchmark_repetitions=3", "--benchmark_repetitions=3 --benchmark_report_aggregates_only"] {
            let rows = measure(&project, "google-benchmark", &format!("{bench} {more}"), "stdout", 0);
            assert_close(&rows, "time", &[1e-3, 5e-3]);
        }
        let bench = format!("{bench} --benchmark_repetitions=8");
        project.shell_ok(&format!("{bench} > old.{format} && SLOW=1 {bench} > new.{format}"));
        let compare = format!("compare old.{format} new.{format}");
        let rows = project.rows_with_exit(&compare, 1);
        assert_eq!((column(&rows, "benchmark"), column(&rows, "verdict")), (names.clone(), json!(["same", "worse"])));
        let by_rate = project.runner(&format!("{compare} --metric rate"));
        // Only the table says that a counter is a rate.
        if format == "console" {
            by_rate.exits(1).stdout_has("1 worse");
        } else {
            by_rate.exits(2).stderr_has("--better higher");
        }
    }
}

#[test]
fn gos_ending_is_ignored_only_where_it_is_the_number_of_processors() {
    let project = project();
    let write = |file: &str, names: &[&str], time: u32| {
        project
            .write(file, String::from_iter(names.iter().map(|it| format!("Benchmark{it} 9 {time} ns/op\n"))).repeat(8));
    };
    for (old, new, shared) in [
        (&["Size/n-10"][..], &["Size/n-1000"][..], 0),
        (&["A/n-10", "B/n-10"], &["A/n-1000", "B/n-1000"], 0),
        (&["A/n-10", "B/n-10"], &["A/n-10", "A/n-1000"], 1),
        (&["A/n-10-8"], &["A/n-10-8", "B-8"], 1),
        (&["A/n-10-8", "B-8"], &["A/n-10", "B"], 2),
        (&["A/n-10-8", "B-8"], &["A/n-10-4", "B-4"], 2),
    ] {
        write("old.txt", old, 100);
        write("new.txt", new, 200);
        if shared == 0 {
            project.runner("compare old.txt new.txt").exits(2).stderr_has("no point in common");
        } else {
            let rows = project.rows_with_exit("compare old.txt new.txt", 1);
            assert_eq!(rows.iter().filter(|row| row["verdict"] == "worse").count(), shared, "{old:?} {new:?}");
        }
    }
    write("old.txt", &["B-2"], 100);
    project.write("new.txt", "--- FAIL: BenchmarkB-2\n    x_test.go:9: boom\nFAIL\nexit status 1\nFAIL\tx\t1s\n");
    project.runner("compare old.txt new.txt").stderr_has("`BenchmarkB` has no result in new.txt: x_test.go:9: boom");
    project.write("new.txt", "FAIL\tx [build failed]\nFAIL\n");
    project.runner("compare old.txt new.txt").exits(2).stderr_has("did not finish");
}
