//! Tests that bad input exits 2 before anything runs, with a message that gives the place, the cause and a remedy.

use crate::project::{TestProject, capture, repo_path};

/// A backend that creates the file `ran`, which shows whether anything was started.
const COMMAND: &str = "\n[backend.command]\nrun = ['touch', 'ran']\n";

#[test]
fn each_error_in_a_file_shows_its_line_cause_and_remedy() {
    for (text, line, cause, remedy) in [
        ("[mesure]", 1, "unknown key `mesure`", "did you mean `measure`"),
        ("[profile.unused]\nmeasure.repaet = 3", 2, "unknown key `repaet`", "`repeat`"),
        ("[[override]]\nwhen = 'false'\nbackend.command.evn.A = 1", 3, "unknown key `evn`", "`env`"),
        ("[measure]\nwarmup = 'two'", 2, "expected a whole number", "quotes"),
        ("[measure]\nrepeat = 0", 2, "1 or more", ""),
        ("[measure]\nrepeat = { min = 9, max = 3 }", 2, "above `max`", "lower `min`"),
        ("[measure]\ntimeout = 'soon'", 2, "not a length of time", "500ms"),
        ("[params]\nwidth = 1\n[derived]\na = 'widht * 2'", 4, "unknown name `widht`", "`width`"),
        ("[constraints]\nc = 'host.core > 1'", 2, "unknown name `host.core`", "`host.cores`"),
        ("[constraints]\nc = '1 > 0 && true'", 2, "syntax error", "`and`"),
        ("[params]\nn = { from = 3, to = 1 }", 2, "empty", "swap"),
        ("[params]\nn = { from = 1, to = 3, step = 0 }", 2, "never ends", "step"),
        ("[params]\nn = { from = 1, to = '4K', factor = 2 }", 2, "ambiguous", "KiB"),
        ("[params]\nn = { from = 1, to = 1_000_000_000_000 }", 2, "limit", "larger `step`"),
        ("[params]\nn = { values = 'range(10 ** 10)' }", 2, "limit", ""),
        (
            "[params]\na = { from = 1, to = 90000 }\nb = { from = 1, to = 99999 }",
            3,
            "more than 2000000 points",
            "narrow",
        ),
        ("[params]\nn = []", 2, "empty", "at least one"),
        ("[params]\ncase = [{ a = 1, b = 2 }, { a = 2 }]", 2, "row 2 has no `b`", "constant"),
        ("[params]\ntime = 1", 2, "both a parameter and a metric", "rename"),
        ("[derived]\na = 'b'\nb = 'a'", 2, "cycle: a → b → a", "define one"),
        ("[metrics]\na = { expr = 'a + 1' }", 2, "cycle", "define one"),
        ("extends = 'e.toml'", 1, "cycle", "remove one"),
        ("[params]\nn = [1, 2]\n[constraints]\nnever = 'n > 5'", 4, "`never` rejects 2", "loosen"),
        ("[params]\nn = [1, 0]\n[derived]\nq = '1 // n'", 4, "at n=0", ""),
        ("params.n = [1, 0]\nderived.q = '1 // n'\nconstraints.c = 'q > 0'", 2, "at n=0", ""),
        ("[objective]\nminimize = 'tme'", 2, "unknown metric `tme`", "`time`"),
        ("params = { a = [1, 2], b = [1, 2] }\nobjective.baseline = { a = 1 }", 2, "exactly one point", "`b`"),
        ("params.a = [1, 2]\nobjective.baseline = { a = '1' }", 2, "is a number", "quotes"),
        ("[checks]\nc = 'time | nofilter'", 2, "unknown filter", ""),
        ("[metrics]\nm = { regex = '(' }", 2, "invalid regex", "single quotes"),
        ("[metrics]\nm = { regex = '(a)', json = 'a' }", 2, "more than one source", "keep one"),
        ("[metrics]\nm = { expr = 'baseline.time' }", 2, "no baseline", "objective.baseline"),
        ("[params\n", 1, "invalid TOML", ""),
    ] {
        let project = TestProject::with(&format!("{text}{COMMAND}"));
        for command in ["plan", "run"] {
            let output = project.runner(&format!("{command} e.toml")).exits(2);
            output.stderr_has(&format!("e.toml:{line}:")).stderr_has(cause).stderr_has(remedy);
        }
        assert!(!project.path("ran").exists() && !project.path("results").exists(), "{text}");
    }
}

#[test]
fn backend_tables_are_checked_at_every_point() {
    for (table, cause) in [
        ("run = 'ls -l'", "expected a list"),
        ("run = []", "empty"),
        ("run = ['a']\nshell = 'b'", "both `run` and `shell`"),
        ("run = ['{{ m }}']", "unknown name `m`"),
        ("run = ['true']\nprocs = '{{ 2 - n }}'", "1 or more"),
        ("run = ['true']\ninputs = ['absent/*']", "matches no file"),
        ("run = ['true']\n[backend.plugin]\nrun = ['true']", "two backends"),
    ] {
        let project = TestProject::with(&format!("params.n = [1, 2]\n[backend.command]\n{table}"));
        project.runner("run e.toml").exits(2).stderr_has("e.toml:").stderr_has(cause);
    }
}

#[test]
fn bad_arguments_and_unreadable_files_exit_2() {
    let project = TestProject::with(&format!("profile.quick = {{}}{COMMAND}"));
    project.write("huge.toml", vec![b'#'; 17 << 20]);
    project.write("binary.toml", b"a = 1\n\xff\xfe\xfd");
    project.write("deep.toml", format!("params.a = {}", "[".repeat(100_000)));
    for (line, cause) in [
        ("run absent.toml", "absent.toml"),
        ("run huge.toml", "limit of 16 MiB"),
        ("run binary.toml", "binary.toml:2"),
        ("run deep.toml", "invalid TOML"),
        ("run e.toml --profile quik", "did you mean `quick`"),
        ("run e.toml --set measure", "has no `=`"),
        ("run e.toml --set measure.warmpu=1", "`warmup`"),
        ("run e.toml --where false", "`--where` rejects 1"),
        ("show e.toml", "has no run"),
        ("show .", "holds no run"),
    ] {
        project.runner(line).exits(2).stderr_has(cause);
    }
    assert!(!project.path("ran").exists());
}

#[test]
fn plan_starts_nothing_that_the_file_names() {
    let project = TestProject::with("[backend.command]\nbuild = 'touch ran'\nrun = ['touch', 'ran']\n");
    project.runner_ok("plan e.toml");
    assert!(!project.path("ran").exists());
}

#[test]
fn each_limit_holds_under_caps_on_memory_and_time() {
    capture(TestProject::new().command("python3").arg(repo_path("benches/limits.py"))).exits(0).stdout_has("refused");
}
