//! `[backend.command]`: arguments, builds, files and metrics.

use serde_json::json;

use crate::lab::{Lab, ONCE, assert_fault, column, number};

const AWKWARD: &str = r#"["a b", "it's", "x=1,y=2", "$(touch pwned)", "007", "1+1", "{{ x }}", "", "*"]"#;

#[test]
fn values_reach_the_program_as_written() {
    for command in [
        r#"run = ["sh", "-c", 'printf "[%s]\n" "$1" >> log', "sh", "{{ v }}"]"#,
        r#"shell = 'printf "[%s]\n" {{ v }} >> log'"#,
    ] {
        let lab = Lab::with(&format!("params.v = {AWKWARD}\n[backend.command]\n{command}\n{ONCE}"));
        lab.run(0);
        let mut expected: Vec<String> =
            serde_json::from_str::<Vec<String>>(AWKWARD).unwrap().iter().map(|value| format!("[{value}]")).collect();
        let mut seen: Vec<String> = lab.read("log").lines().map(String::from).collect();
        expected.sort();
        seen.sort();
        assert_eq!(seen, expected);
        assert!(!lab.path("pwned").exists());
    }
}

#[test]
fn lists_are_spliced_and_booleans_are_lower_case() {
    let lab = Lab::with(&format!(
        "params.long = [true, false]\n[backend.command]\nrun = ['sh', '-c', 'echo $# $* $E >> ../log', 'sh', \"{{{{ ['--long', 2] if long else [] }}}}\"]\nenv.E = 'is {{{{ long }}}}'\ncwd = 'sub'\n{ONCE}"
    ));
    lab.write("sub/keep", "");
    lab.run(0);
    assert_eq!(lab.shell("sort log").stdout, "0 is false\n2 --long 2 is true\n");
}

#[test]
fn each_distinct_build_runs_once_ahead_and_hooks_surround_each_sample() {
    let lab = Lab::with(
        "[params]\nopt = [1, 2, 3]\nn = [1, 2]\n[backend.command]\nenv.N = '{{ n }}'\n\
         build = 'echo build >> log; test {{ opt }} != 3 && echo {{ opt }} > {{ build_dir }}/out'\n\
         setup = 'echo setup >> log; test ! -e {{ sample_dir }}/mark && touch {{ sample_dir }}/mark'\n\
         shell = 'echo run >> log; cat {{ build_dir }}/out {{ sample_dir }}/mark'\nteardown = ['sh', '-c', 'echo teardown >> log']\n\
         [metrics]\nbuilt = { regex = '(\\d)' }\n[measure]\nwarmup = 0\nrepeat = 2\n",
    );
    let rows = lab.run(1);
    assert_eq!(column(&rows, "built"), json!([1.0, 1.0, 2.0, 2.0, null, null]));
    assert_fault(&rows[4], "build_failed", "exit code 1");
    assert_eq!(lab.read("log"), "build\n".repeat(3) + &"setup\nrun\nteardown\n".repeat(8));
}

#[test]
fn builds_that_overwrite_each_other_are_warned_of() {
    let lab =
        Lab::with("params.o = [1, 2]\n[backend.command]\nbuild = 'cc -O{{ o }} -o prog prog.c'\nrun = ['./prog']\n");
    lab.runner("plan e.toml").exits(0).says("build_dir");
}

#[test]
fn hooks_are_untimed_and_a_server_from_setup_lasts_for_its_sample() {
    let lab = Lab::with(&format!(
        "[backend.command]\nsetup = 'sleep 600 & echo $! > pid; sleep 2'\nshell = 'kill -0 $(cat pid)'\nteardown = 'kill -0 $(cat pid)'\n{ONCE}"
    ));
    assert!(number(&lab.run(0)[0], "time") < 2.0);
    lab.assert_no_survivors();
}

#[test]
fn decks_are_rendered_for_each_sample() {
    let lab = Lab::with(
        "params.n = 7\n[backend.command]\nshell = 'cat {{ sample_dir }}/in/deck {{ sample_dir }}/seed'\nfiles = { 'in/deck' = 'deck.j2', seed = { text = 'seed {{ sample }}' } }\n\
         [metrics]\nsize = { regex = 'size (\\d+)' }\nseed = { regex = 'seed (\\d+)' }\n[measure]\nrepeat = 2\n",
    );
    lab.write("deck.j2", "size {{ n * 2 }}\n");
    assert_eq!(lab.run(0)[0]["size"], 14.0);
    assert_eq!(column(&lab.rows("show e.toml --samples"), "seed"), json!([0.0, 1.0]));
    lab.write("deck.j2", "size {{ n * 3 }}\n");
    lab.runner("run e.toml --resume").exits(0);
    assert_eq!(lab.rows("show e.toml")[0]["size"], 21.0);
}

#[test]
fn metrics_come_from_every_source() {
    let lab = Lab::with(&format!(
        "backend.command.run = ['sh', 'job.sh', '{{{{ sample_dir }}}}']\n{ONCE}[metrics]\n\
         fortran = {{ regex = '^t = (.*)$' }}\nlast = {{ regex = 'step (\\d)', take = 'last' }}\nmean = {{ regex = 'step (\\d)', take = 'mean' }}\n\
         err = {{ regex = 'e (\\S+)', from = 'stderr' }}\ndeep = {{ json = 'a.b.1' }}\nfiled = {{ json = 'x', from = 'out.json' }}\n\
         bytes = {{ file_size = '{{{{ sample_dir }}}}/five' }}\nsum = {{ expr = 'deep + bytes' }}\n"
    ));
    lab.write("job.sh", r#"printf 't = \033[1m1.5D+02\033[0m\r\nstep 1 step 2 \377 step 6\n{"a": {"b": [0, 1]}}\nlog {oops\n{"loss": NaN,\n "a": {"b": [3, 4]}}\n'; echo e .5 >&2; echo '{"x": 9}' > out.json; printf 12345 > "$1/five""#);
    let row = &lab.run(0)[0];
    assert_eq!(
        ["fortran", "last", "mean", "err", "deep", "filed", "bytes", "sum"].map(|name| number(row, name)),
        [150.0, 6.0, 3.0, 0.5, 4.0, 9.0, 5.0, 9.0]
    );
}

#[test]
fn a_doubtful_metric_fails_the_point() {
    let lab = Lab::with(&format!(
        "params.text = ['', 'v=1 v=2', 'v=1,234', 'v=nan']\nbackend.command.run = ['echo', '{{{{ text }}}}']\nmetrics.v.regex = 'v=(\\S+)'\n{ONCE}"
    ));
    for (row, reason) in
        lab.run(1).iter().zip(["matches nothing", "matches 2 times", "ambiguous", "not a finite number"])
    {
        assert_fault(row, "failed", reason);
    }
    let stale = Lab::with(&format!(
        "backend.command.run = ['true']\nmetrics.v = {{ regex = '(1)', from = 'old.txt' }}\n{ONCE}"
    ));
    stale.write("old.txt", "1");
    assert_fault(&stale.run(1)[0], "failed", "left from before");
}

#[test]
fn a_table_gives_many_points_from_one_launch() {
    let lab = Lab::with(
        "[params]\nmode = [1, 2]\nsize = [1, 4, 16]\n[backend.command]\nshell = 'echo >> log; printf \"# Size Latency\\n1 {{ mode }}.5\\n4   {{ mode }}.75\\n8 9\\n\"'\n\
         table = '^(?<size>\\d+)\\s+(?<latency>\\S+)$'\n[measure]\nrepeat = 3\nmetric = 'latency'\n[objective]\nper = 'size'\n",
    );
    lab.run(1);
    let rows = lab.rows("query 'select * from points order by mode, size' e.toml");
    assert_eq!(column(&rows, "latency"), json!([1.5, 1.75, null, 2.5, 2.75, null]));
    assert_fault(&rows[2], "failed", "0 lines for size=16");
    assert_eq!(lab.read("log").len(), 2 * 4);
}

#[test]
fn a_failure_keeps_its_output_and_a_command_that_repeats_it() {
    let lab = Lab::with(&format!(
        "params.v = \"it's a=b, c\"\n[backend.command]\nrun = ['sh', '-c', 'cat \"$2\"; echo \"$1|$E\"; exit 3', 'sh', '{{{{ v }}}}', '{{{{ sample_dir }}}}/deck']\nenv.E = 'x y'\nfiles.deck.text = 'deck|'\n{ONCE}"
    ));
    let outcome = lab.runner("run e.toml").exits(1);
    let after = |label: &str| outcome.stderr.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    assert!(lab.read(after("  output: ")).contains("deck|it's a=b, c|x y"));
    assert_eq!(lab.shell(&format!("cd /; {}", after("  repeat: "))).exits(3).stdout, "deck|it's a=b, c|x y\n");
}

#[test]
fn init_writes_a_file_that_runs_the_command() {
    let lab = Lab::new();
    lab.runner("init").exits(0);
    lab.runner("plan experiment.toml").exits(0);
    lab.runner("init").exits(2).says("already exists");
    lab.write("solver", "#!/bin/sh\necho \"$@\" > args\n");
    lab.shell("chmod +x solver").exits(0);
    lab.runner("init deep/e.toml -- ./solver --size 100 --id 007 --tol=0.5 '{{ x }}'").exits(0);
    lab.runner("run deep/e.toml --profile quick --set params.size=[200]").exits(0).says("near the cost of a launch");
    assert_eq!(lab.read("args"), "--size 200 --id 007 --tol=0.5 {{ x }}\n");
}
