//! Tests of `[backend.command]`: arguments, builds, hooks, input files and metrics.

use serde_json::json;

use crate::project::{ONCE, TestProject, assert_cells, assert_failure, column, number};

/// Values that a shell, a template or a number parser could alter.
const SPECIAL_VALUES: &str = r#"["a b", "it's", "x=1,y=2", "$(touch pwned)", "007", "1+1", "{{ x }}", "", "*"]"#;

#[test]
fn values_reach_the_program_as_written() {
    for command in [
        r#"run = ["sh", "-c", 'printf "[%s]\n" "$1" >> log', "sh", "{{ v }}"]"#,
        r#"shell = 'printf "[%s]\n" {{ v }} >> log'"#,
    ] {
        let project = TestProject::once(&format!("params.v = {SPECIAL_VALUES}\n[backend.command]\n{command}"));
        project.run(0);
        let values: Vec<String> = serde_json::from_str(SPECIAL_VALUES).unwrap();
        let mut expected: Vec<String> = values.iter().map(|value| format!("[{value}]")).collect();
        let mut seen: Vec<String> = project.read("log").lines().map(String::from).collect();
        expected.sort();
        seen.sort();
        assert_eq!(seen, expected);
        assert!(!project.path("pwned").exists());
    }
}

#[test]
fn lists_are_spliced_and_booleans_are_lower_case() {
    let project = TestProject::once(
        "params.long = [true, false]\n[backend.command]\n\
         run = ['sh', '-c', 'echo $# $* $E >> ../log', 'sh', \"{{ ['--long', 2] if long else [] }}\"]\n\
         env.E = 'is {{ long }}'\ncwd = 'sub'",
    );
    project.write("sub/keep", "");
    project.run(0);
    assert_eq!(project.shell("sort log").stdout, "0 is false\n2 --long 2 is true\n");
}

#[test]
fn each_distinct_build_runs_once_ahead_and_hooks_surround_each_sample() {
    let project = TestProject::with(
        "[params]\nopt = [1, 2, 3]\nn = [1, 2]\n[backend.command]\nenv.N = '{{ n }}'\n\
         build = 'echo build >> log; test {{ opt }} != 3 && echo {{ opt }} > {{ build_dir }}/out'\n\
         setup = 'echo setup >> log; test ! -e {{ sample_dir }}/mark && touch {{ sample_dir }}/mark'\n\
         shell = 'echo run >> log; cat {{ build_dir }}/out {{ sample_dir }}/mark'\n\
         teardown = ['sh', '-c', 'echo teardown >> log']\n[metrics]\nbuilt = { regex = '(\\d)' }\n[measure]\n\
         warmup = 0\nrepeat = 2\n",
    );
    let rows = project.run(1);
    assert_eq!(column(&rows, "built"), json!([1.0, 1.0, 2.0, 2.0, null, null]));
    assert_failure(&rows[4], "build_failed", "exit code 1");
    assert_eq!(project.read("log"), "build\n".repeat(3) + &"setup\nrun\nteardown\n".repeat(8));
}

#[test]
fn builds_that_overwrite_each_other_are_warned_of() {
    let project = TestProject::with(
        "params.o = [1, 2]\n[backend.command]\nbuild = 'cc -O{{ o }} -o prog prog.c'\nrun = ['./prog']\n",
    );
    project.runner_ok("plan e.toml").stderr_has("build_dir");
}

#[test]
fn hooks_are_untimed_and_a_server_from_setup_lasts_for_its_sample() {
    let project = TestProject::once(
        "[backend.command]\nsetup = 'sleep 600 & echo $! > pid; sleep 2'\nshell = 'kill -0 $(cat pid)'\n\
         teardown = 'kill -0 $(cat pid)'",
    );
    assert!(number(&project.run(0)[0], "time") < 2.0);
    project.assert_no_live_processes();
}

#[test]
fn input_files_are_rendered_for_each_sample() {
    let project = TestProject::with(
        "params.n = 7\n[backend.command]\nshell = 'cat {{ sample_dir }}/in/deck {{ sample_dir }}/seed'\n\
         files = { 'in/deck' = 'deck.j2', seed = { text = 'seed {{ sample }}' } }\n[metrics]\n\
         size = { regex = 'size (\\d+)' }\nseed = { regex = 'seed (\\d+)' }\n[measure]\nrepeat = 2\n",
    );
    project.write("deck.j2", "size {{ n * 2 }}\n");
    assert_eq!(project.run(0)[0]["size"], 14.0);
    assert_eq!(project.column("show e.toml --samples", "seed"), json!([0.0, 1.0]));
    project.write("deck.j2", "size {{ n * 3 }}\n");
    project.runner_ok("run e.toml --resume");
    assert_eq!(project.rows("show e.toml")[0]["size"], 21.0);
}

#[test]
fn metrics_come_from_every_source() {
    let project = TestProject::with(&format!(
        "backend.command.run = ['sh', 'job.sh', '{{{{ sample_dir }}}}']\n{ONCE}[metrics]\n\
         fortran = {{ regex = '^t = (.*)$' }}\nlast = {{ regex = 'step (\\d)', take = 'last' }}\n\
         mean = {{ regex = 'step (\\d)', take = 'mean' }}\nerr = {{ regex = 'e (\\S+)', from = 'stderr' }}\n\
         deep = {{ json = 'a.b.1' }}\nfiled = {{ json = 'x', from = 'out.json' }}\n\
         bytes = {{ file_size = '{{{{ sample_dir }}}}/five' }}\nsum = {{ expr = 'deep + bytes' }}\n"
    ));
    let job = r#"printf 't = \033[1m1.5D+02\033[0m\r\nstep 1 step 2 \377 step 6\n'
        printf '{"a": {"b": [0, 1]}}\nlog {oops\n{"loss": NaN,\n "a": {"b": [3, 4]}}\n'
        echo e .5 >&2; echo '{"x": 9}' > out.json; printf 12345 > "$1/five""#;
    project.write("job.sh", job);
    let row = &project.run(0)[0];
    assert_cells(row, json!({"fortran": 150.0, "last": 6.0, "mean": 3.0, "err": 0.5}));
    assert_cells(row, json!({"deep": 4.0, "filed": 9.0, "bytes": 5.0, "sum": 9.0}));
}

#[test]
fn a_missing_ambiguous_or_stale_metric_fails_the_point() {
    let project = TestProject::once(
        "params.text = ['', 'v=1 v=2', 'v=1,234', 'v=nan']\nbackend.command.run = ['echo', '{{ text }}']\n\
         metrics.v.regex = 'v=(\\S+)'",
    );
    let reasons = ["matches nothing", "matches 2 times", "ambiguous", "not a finite number"];
    for (row, reason) in project.run(1).iter().zip(reasons) {
        assert_failure(row, "failed", reason);
    }
    let stale = TestProject::once("backend.command.run = ['true']\nmetrics.v = { regex = '(1)', from = 'old.txt' }");
    stale.write("old.txt", "1");
    assert_failure(&stale.run(1)[0], "failed", "left from before");
}

#[test]
fn a_table_gives_many_points_from_one_launch() {
    let project = TestProject::with(
        "[params]\nmode = [1, 2]\nsize = [1, 4, 16]\n[backend.command]\n\
         shell = 'echo >> log; printf \"# Size Latency\\n1 {{ mode }}.5\\n4   {{ mode }}.75\\n8 9\\n\"'\n\
         table = '^(?<size>\\d+)\\s+(?<latency>\\S+)$'\n[measure]\nrepeat = 3\nmetric = 'latency'\n[objective]\n\
         per = 'size'\n",
    );
    project.run(1);
    let rows = project.rows("query 'select * from points order by mode, size' e.toml");
    assert_eq!(column(&rows, "latency"), json!([1.5, 1.75, null, 2.5, 2.75, null]));
    assert_failure(&rows[2], "failed", "0 lines for size=16");
    assert_eq!(project.read("log").len(), 2 * 4);
}

#[test]
fn a_failure_keeps_its_output_and_a_command_that_repeats_it() {
    let project = TestProject::once(
        "params.v = \"it's a=b, c\"\n[backend.command]\n\
         run = ['sh', '-c', 'cat \"$2\"; echo \"$1|$E\"; exit 3', 'sh', '{{ v }}', '{{ sample_dir }}/deck']\n\
         env.E = 'x y'\nfiles.deck.text = 'deck|'",
    );
    let output = project.runner("run e.toml").exits(1);
    let after = |label: &str| output.stderr.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    assert!(project.read(after("  output: ")).contains("deck|it's a=b, c|x y"));
    assert_eq!(project.shell(&format!("cd /; {}", after("  repeat: "))).exits(3).stdout, "deck|it's a=b, c|x y\n");
}

#[test]
fn init_writes_a_file_that_runs_the_command() {
    let project = TestProject::new();
    project.runner_ok("init");
    project.runner_ok("plan experiment.toml");
    project.runner("init").exits(2).stderr_has("already exists");
    project.write_executable("solver", "#!/bin/sh\necho \"$@\" > args\n");
    project.runner_ok("init deep/e.toml -- ./solver --size 100 --id 007 --tol=0.5 '{{ x }}'");
    project
        .runner_ok("run deep/e.toml --profile quick --set params.size=[200]")
        .stderr_has("near the cost of a launch");
    assert_eq!(project.read("args"), "--size 200 --id 007 --tol=0.5 {{ x }}\n");
}
