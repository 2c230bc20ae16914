//! Nothing that was measured is lost, and nothing is measured twice.

use serde_json::{Value, json};

use crate::lab::{Lab, ONCE, column, signal, wait_until};

const COUNTING: &str =
    "params.n = [1, 2]\nbackend.command.shell = 'echo {{ n }} >> log'\nmeasure = { warmup = 0, repeat = 3 }\n";

fn launches(lab: &Lab) -> usize {
    lab.read("log").lines().count()
}

#[test]
fn a_run_records_what_it_takes_to_repeat_it() {
    let lab = Lab::with(COUNTING);
    lab.shell("git init -q && git add e.toml && git commit -qm first && echo >> e.toml").exits(0);
    lab.runner("run e.toml --out run --set measure.repeat=1").exits(0);
    let lines: Vec<Value> =
        lab.read("run/journal.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let start = lines.iter().find_map(|line| line.get("start")).unwrap();
    assert_eq!(start["experiment"]["measure"]["repeat"], 1);
    assert_eq!(start["git"]["commit"], lab.shell("git rev-parse HEAD").stdout.trim());
    assert!(start["git"]["dirty"] == true && start["seed"].is_u64() && start["machine"]["cores"].is_u64(), "{start}");
}

#[test]
fn resuming_measures_only_what_is_missing() {
    let lab = Lab::with(COUNTING);
    for (line, total) in [
        ("", 6),
        ("", 6),
        ("--set params.n=[3,2,1]", 9),
        ("--set params.n=[3,2,1] --set measure.repeat=4", 12),
        ("--set metrics.twice.expr=2*time", 12),
    ] {
        lab.runner(&format!("run e.toml --resume {line}")).exits(0);
        assert_eq!(launches(&lab), total, "{line}");
    }
    assert!(lab.rows("show e.toml")[0]["twice"].is_f64(), "a new formula applies to old samples");
    lab.runner("run e.toml --resume --where 'n == 1'").exits(0);
    assert_eq!(column(&lab.rows("show e.toml"), "samples"), json!([4, 4]));
}

#[test]
fn a_finished_tuning_run_resumes_to_the_same_answer_without_measuring() {
    let lab = Lab::with(&format!("{COUNTING}objective.minimize = 'time'\n"));
    lab.run(0);
    let (best, before) = (lab.rows("show e.toml --best"), launches(&lab));
    lab.runner("run e.toml --resume").exits(0);
    assert_eq!((lab.rows("show e.toml --best"), launches(&lab)), (best, before));
}

#[test]
fn whatever_changes_a_measurement_changes_its_identity() {
    let lab = Lab::with(&format!(
        "[backend.command]\nrun = ['sh', 'job.sh', '--deck=tracked.txt', 'scratch.txt']\nenv.MODE = 'a'\ninputs = ['data', '*.dat']\n{ONCE}"
    ));
    for (name, content) in
        [("job.sh", "echo >> log\n"), ("tracked.txt", ""), ("scratch.txt", ""), ("data/deep/x", ""), ("y.dat", "")]
    {
        lab.write(name, content);
    }
    lab.shell("git init -q && git add tracked.txt").exits(0);
    let mut expected = 0;
    for (change, counts) in [
        ("true", 1),
        ("touch job.sh", 0),
        ("echo >> scratch.txt", 0),
        ("echo >> job.sh", 1),
        ("echo >> tracked.txt", 1),
        ("echo >> data/deep/x", 1),
        ("touch z.dat", 1),
        ("sed -i s/\\'a\\'/1/ e.toml", 1),
    ] {
        lab.shell(change).exits(0);
        lab.runner("run e.toml --resume").exits(0);
        expected += counts;
        assert_eq!((launches(&lab), lab.rows("show e.toml --samples").len()), (expected, 1), "{change}");
    }
}

#[test]
fn a_moved_project_keeps_its_work() {
    let lab = Lab::new();
    lab.write("a/e.toml", COUNTING);
    lab.runner("run a/e.toml --out a/run").exits(0);
    lab.shell("mv a b").exits(0);
    lab.runner("run b/e.toml --out b/run --resume").exits(0);
    assert_eq!(lab.read("b/log").lines().count(), 6);
}

#[test]
fn failures_are_kept_unless_a_retry_is_asked_for_or_the_limit_is_raised() {
    let lab = Lab::with(&format!(
        "params.n = [1, 2]\nbackend.command.shell = 'test -e mended || {{ test {{{{ n }}}} = 1 && sleep 60; }}'\n{ONCE}timeout = '300ms'"
    ));
    assert_eq!(column(&lab.run(1), "status"), json!(["timeout", "failed"]));
    lab.write("mended", "");
    for (flags, code, statuses) in [
        ("", 1, ["timeout", "failed"]),
        ("--set measure.timeout=1m", 1, ["ok", "failed"]),
        ("--retry-failed", 0, ["ok", "ok"]),
    ] {
        lab.runner(&format!("run e.toml --resume {flags}")).exits(code);
        assert_eq!(column(&lab.rows("show e.toml"), "status"), json!(statuses));
    }
}

#[test]
fn a_signal_loses_no_sample_and_leaves_no_process() {
    for (name, code) in [("INT", Some(130)), ("TERM", Some(130)), ("KILL", None)] {
        let hang =
            "if [ {{ sample }} = 2 ] && [ ! -e hung ]; then trap \"\" TERM; setsid sleep 600 & touch hung; wait; fi";
        let lab = Lab::with(&COUNTING.replace("echo", &format!("{hang}; echo")));
        let mut runner = lab.spawn("run e.toml --out run");
        wait_until("the third round hangs", || lab.path("hung").exists());
        lab.runner("run e.toml --out run --resume").exits(2).says("another runner");
        signal(&runner, name);
        assert_eq!(runner.wait().unwrap().code(), code);
        wait_until("every process has ended", || lab.survivors().is_empty());
        let rows = lab.rows("show run");
        assert_eq!(
            (column(&rows, "samples"), column(&rows, "stopped")),
            (json!([2, 2]), json!(["unfinished", "unfinished"]))
        );
        lab.runner("run e.toml --out run --resume").exits(0);
        assert_eq!((launches(&lab), lab.rows("show run --samples").len()), (6, 6));
    }
}

#[test]
fn a_full_disk_stops_the_run_before_a_sample_that_could_not_be_kept() {
    let lab = Lab::with(&COUNTING.replace("repeat = 3", "repeat = 100"));
    lab.shell("ulimit -f 32; exec \"$RUNNER\" run e.toml --out run").exits(3).says("--resume");
    let kept = lab.rows("show run --samples").len();
    assert!(kept > 10 && kept == launches(&lab), "{kept} of {}", launches(&lab));
    lab.runner("run e.toml --out run --resume").exits(0);
    assert_eq!((launches(&lab), lab.rows("show run --samples").len()), (200, 200));
}

#[test]
fn a_run_is_never_overwritten_and_a_bad_target_is_found_first() {
    let lab = Lab::with(COUNTING);
    lab.runner("run e.toml --out e.toml/run").exits(3).says("can't write");
    assert_eq!(launches(&lab), 0);
    lab.runner("run e.toml --out run").exits(0);
    let journal = lab.read("run/journal.jsonl");
    lab.runner("run e.toml --out run").exits(2).says("already holds a run");
    lab.runner("show run --out run/journal.jsonl").exits(2);
    assert_eq!(lab.read("run/journal.jsonl"), journal);
}

#[test]
fn damage_is_reported_and_costs_only_the_damaged_line() {
    let lab = Lab::with(COUNTING);
    lab.runner("run e.toml --out run").exits(0);
    let journal = lab.read("run/journal.jsonl");
    let last = journal.rfind("\"sample\"").unwrap();
    let line_end = last + journal[last..].find('\n').unwrap();
    let flipped = |at: usize| [&journal[..at], "?", &journal[at + 1..]].concat();
    for (damaged, kept) in [(journal[..last + 40].to_owned(), 5), (flipped(last + 40), 5), (flipped(line_end), 6)] {
        lab.write("run/journal.jsonl", damaged);
        lab.runner("show run").exits(0).says("passed over");
        assert_eq!(lab.rows("show run --samples").len(), kept);
        lab.runner("run e.toml --out run --resume").exits(0);
        assert_eq!(lab.rows("show run --samples").len(), 6);
    }
}

#[test]
fn a_newer_journal_is_refused_by_its_version() {
    let lab = Lab::with(COUNTING);
    let line = format!("{{\"crc\":\"{:08x}\",\"format\":99}}\n", crc32fast::hash(br#"{"format":99}"#));
    lab.write("run/journal.jsonl", &line);
    lab.runner("show run").exits(2).says("format 99");
    lab.runner("run e.toml --out run --resume").exits(2).says("upgrade");
    assert_eq!(lab.read("run/journal.jsonl"), line);
}
