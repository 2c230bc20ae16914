//! Nothing that was measured is lost, and nothing is measured twice.

use serde_json::{Value, json};

use crate::lab::{Lab, ONCE, Outcome, column, signal, wait_until};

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

/// Two offsets in each kind of line and, under `TEST_KILLS`, every offset of a sample.
#[test]
fn damage_is_reported_and_costs_only_the_damaged_line() {
    let lab = Lab::with(
        "params.n = [1, 2]\nbackend.replay.file = 't.csv'\nmeasure.repeat = 2\nobjective.minimize = 'time'\n",
    );
    lab.write("t.csv", "n,time\n1,5\n2,3\n");
    let line = "run e.toml --out run --resume --format json";
    let (answer, journal) = (lab.runner(line).exits(0).stdout, lab.read("run/journal.jsonl"));
    let samples =
        |journal: &str| journal.matches("\"explore\",\"round").count() + journal.matches("\"final\",").count();
    let is_thorough = std::env::var_os("TEST_KILLS").is_some();
    for kind in ["format", "point", "start", "files", "sample", "end", "heat", "finish"] {
        let within = journal.rfind(&format!("\",\"{kind}\":")).unwrap();
        let start = journal[..within].rfind('\n').map_or(0, |end| end + 1);
        let end = within + journal[within..].find('\n').unwrap();
        let offsets = if is_thorough && kind == "sample" { (start + 1..=end).collect() } else { vec![within, end] };
        for offset in offsets {
            let (cut, mut flipped) = (&journal.as_bytes()[..offset], journal.clone().into_bytes());
            flipped[offset] ^= 0x40;
            for (damaged, is_harmed) in [(cut, offset < end), (&flipped, true)] {
                lab.write("run/journal.jsonl", damaged);
                let outcome = lab.runner(line).exits(0);
                assert_eq!(outcome.stderr.contains("passed over"), is_harmed, "{kind} at {offset}: {outcome:?}");
                assert_eq!(outcome.stdout, answer, "{kind} at {offset}");
                let mended =
                    String::from_utf8_lossy(&std::fs::read(lab.path("run/journal.jsonl")).unwrap()).into_owned();
                let retaken = usize::from(kind == "sample" && offset < end);
                assert!(samples(&mended) <= samples(&journal) + retaken, "{kind} at {offset}");
            }
        }
    }
}

#[test]
fn of_runners_that_start_together_on_one_folder_none_repeats_a_sample() {
    for flags in [["", "", ""], ["--resume", "--resume", "--resume"], ["", "--shard 1/1", "--resume"]] {
        let lab = Lab::with(COUNTING);
        let runners = flags.map(|flags| lab.spawn(&format!("run e.toml --out run {flags}")));
        let codes = runners.map(|mut runner| runner.wait().unwrap().code().unwrap());
        assert!(codes.contains(&0) && codes.iter().all(|code| [0, 2].contains(code)), "{codes:?}");
        assert_eq!((launches(&lab), lab.rows("show run --samples").len()), (6, 6), "{flags:?}");
    }
}

/// Runs a script that may mount things over the folder `disk`, for itself alone.
fn with_mounts(lab: &Lab, script: &str) -> Outcome {
    lab.write("mounts.sh", script);
    lab.shell("mkdir -p disk && unshare --map-root-user --mount sh mounts.sh")
}

#[test]
fn a_disk_that_fills_up_keeps_every_sample_taken() {
    for pages in [1, 2, 5] {
        let lab = Lab::with(&COUNTING.replace("repeat = 3", "repeat = 80"));
        let script = format!(
            "mount -t tmpfs -o nr_blocks={pages} none disk || exit\n\
             \"$RUNNER\" run e.toml --out disk/run; code=$?; cp -r disk/run run; exit $code"
        );
        with_mounts(&lab, &script).exits(3).says("No space left").says("--resume");
        assert_eq!(lab.read("run/journal.jsonl").matches("\"sample\":").count(), launches(&lab), "{pages} pages");
        lab.runner("run e.toml --out run --resume").exits(0);
        assert_eq!((launches(&lab), lab.rows("show run --samples").len()), (160, 160));
    }
}

#[test]
fn a_full_or_read_only_disk_is_named_and_nothing_on_it_changes() {
    let lab = Lab::with(&format!("{COUNTING}objective.minimize = 'time'\n"));
    lab.runner("run e.toml --out run").exits(0);
    lab.runner("promote run --store kept/store").exits(0);
    lab.shell("cp -r run kept/run").exits(0);
    for (harm, cause) in [("cat /dev/zero > disk/filler", "No space left"), ("mount -o remount,ro disk", "Read-only")] {
        for line in ["run e.toml --out disk/new", "promote run --store disk/store", "publish run --to disk/published"] {
            let script = format!(
                "mount -t tmpfs -o size=1m none disk && cp -r kept/* disk || exit\n{harm} 2> harm.log\n\
                 \"$RUNNER\" {line}; code=$?\n\
                 diff -r -x filler -x new kept disk && \"$RUNNER\" show disk/run && exit $code"
            );
            let before = launches(&lab);
            with_mounts(&lab, &script).exits(3).says(cause);
            assert!(line.starts_with("promote") || launches(&lab) == before, "{line}");
        }
    }
}

#[test]
fn a_journal_whose_columns_make_no_sense_is_refused() {
    let lab = Lab::with(COUNTING);
    lab.runner("run e.toml --out run").exits(0);
    let journal = lab.read("run/journal.jsonl");
    let time = json!({ "name": "time" });
    for (key, value) in [("metrics", json!([])), ("metrics", json!([time, time])), ("params", json!(["time"]))] {
        let edited = |line: &str| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            record.as_object_mut().unwrap().shift_remove("crc");
            record.get_mut("start").into_iter().for_each(|start| start["layout"][key] = value.clone());
            let text = record.to_string();
            format!("{{\"crc\":\"{:08x}\",{}\n", crc32fast::hash(text.as_bytes()), &text[1..])
        };
        lab.write("run/journal.jsonl", journal.lines().map(edited).collect::<String>());
        lab.runner("show run").exits(2).says("no metric, or a column twice");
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
