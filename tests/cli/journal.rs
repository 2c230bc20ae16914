//! Tests of the journal and of `--resume`: no sample is lost, and none is taken twice.

use serde_json::{Value, json};

use crate::project::{CommandOutput, ONCE, TestProject, column, send_signal, wait_until};

/// Six samples, each of which adds a line to the file `log`.
const EXPERIMENT: &str =
    "params.n = [1, 2]\nbackend.command.shell = 'echo {{ n }} >> log'\nmeasure = { warmup = 0, repeat = 3 }\n";

fn launches(project: &TestProject) -> usize {
    project.read("log").lines().count()
}

#[test]
fn a_run_records_what_it_takes_to_repeat_it() {
    let project = TestProject::with(EXPERIMENT);
    project.shell_ok("git init -q && git add e.toml && git commit -qm first && echo >> e.toml");
    project.runner_ok("run e.toml --out run --set measure.repeat=1");
    let journal = project.read("run/journal.jsonl");
    let records: Vec<Value> = journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let start = records.iter().find_map(|record| record.get("start")).unwrap();
    assert_eq!(start["experiment"]["measure"]["repeat"], 1);
    assert_eq!(start["git"]["commit"], project.shell("git rev-parse HEAD").stdout.trim());
    assert!(start["git"]["dirty"] == true && start["seed"].is_u64() && start["machine"]["cores"].is_u64(), "{start}");
}

#[test]
fn resuming_measures_only_what_is_missing() {
    let project = TestProject::with(EXPERIMENT);
    for (line, total) in [
        ("", 6),
        ("", 6),
        ("--set params.n=[3,2,1]", 9),
        ("--set params.n=[3,2,1] --set measure.repeat=4", 12),
        ("--set metrics.twice.expr=2*time", 12),
    ] {
        project.runner_ok(&format!("run e.toml --resume {line}"));
        assert_eq!(launches(&project), total, "{line}");
    }
    assert!(project.rows("show e.toml")[0]["twice"].is_f64(), "a new formula applies to old samples");
    project.runner_ok("run e.toml --resume --where 'n == 1'");
    assert_eq!(project.column("show e.toml", "samples"), json!([4, 4]));
}

#[test]
fn a_finished_tuning_run_resumes_to_the_same_answer_without_measuring() {
    let project = TestProject::with(&format!("{EXPERIMENT}objective.minimize = 'time'\n"));
    project.run(0);
    let (best, before) = (project.rows("show e.toml --best"), launches(&project));
    project.runner_ok("run e.toml --resume");
    assert_eq!((project.rows("show e.toml --best"), launches(&project)), (best, before));
}

#[test]
fn whatever_changes_a_measurement_changes_its_identity() {
    let project = TestProject::once(
        "[backend.command]\nrun = ['sh', 'job.sh', '--deck=tracked.txt', 'scratch.txt']\nenv.MODE = 'a'\n\
         inputs = ['data', '*.dat']",
    );
    project.write("job.sh", "echo >> log\n");
    ["tracked.txt", "scratch.txt", "data/deep/x", "y.dat"].iter().for_each(|name| project.write(name, ""));
    project.shell_ok("git init -q && git add tracked.txt");
    let mut expected = 0;
    for (change, new_launches) in [
        ("true", 1),
        ("touch job.sh", 0),
        ("echo >> scratch.txt", 0),
        ("echo >> job.sh", 1),
        ("echo >> tracked.txt", 1),
        ("echo >> data/deep/x", 1),
        ("touch z.dat", 1),
        ("sed -i s/\\'a\\'/1/ e.toml", 1),
    ] {
        project.shell_ok(change);
        project.runner_ok("run e.toml --resume");
        expected += new_launches;
        assert_eq!((launches(&project), project.rows("show e.toml --samples").len()), (expected, 1), "{change}");
    }
}

#[test]
fn a_moved_project_keeps_its_work() {
    let project = TestProject::new();
    project.write("a/e.toml", EXPERIMENT);
    project.runner_ok("run a/e.toml --out a/run");
    project.shell_ok("mv a b");
    project.runner_ok("run b/e.toml --out b/run --resume");
    assert_eq!(project.read("b/log").lines().count(), 6);
}

#[test]
fn failures_are_kept_unless_a_retry_is_asked_for_or_the_limit_is_raised() {
    let project = TestProject::with(&format!(
        "params.n = [1, 2]\nbackend.command.shell = 'test -e repaired || {{ test {{{{ n }}}} = 1 && sleep 60; }}'\n\
         {ONCE}timeout = '300ms'"
    ));
    assert_eq!(column(&project.run(1), "status"), json!(["timeout", "failed"]));
    project.write("repaired", "");
    for (flags, code, statuses) in [
        ("", 1, ["timeout", "failed"]),
        ("--set measure.timeout=1m", 1, ["ok", "failed"]),
        ("--retry-failed", 0, ["ok", "ok"]),
    ] {
        project.runner(&format!("run e.toml --resume {flags}")).exits(code);
        assert_eq!(project.column("show e.toml", "status"), json!(statuses));
    }
}

#[test]
fn a_signal_loses_no_sample_and_leaves_no_process() {
    for (name, code) in [("INT", Some(130)), ("TERM", Some(130)), ("KILL", None)] {
        let hang =
            "if [ {{ sample }} = 2 ] && [ ! -e hung ]; then trap \"\" TERM; setsid sleep 600 & touch hung; wait; fi";
        let project = TestProject::with(&EXPERIMENT.replace("echo", &format!("{hang}; echo")));
        let mut runner = project.spawn("run e.toml --out run");
        wait_until("the third round hangs", || project.path("hung").exists());
        project.runner("run e.toml --out run --resume").exits(2).stderr_has("another runner");
        send_signal(runner.id(), name);
        assert_eq!(runner.wait().unwrap().code(), code);
        wait_until("every process has ended", || project.live_processes().is_empty());
        let rows = project.rows("show run");
        assert_eq!(column(&rows, "samples"), json!([2, 2]));
        assert_eq!(column(&rows, "stopped"), json!(["unfinished", "unfinished"]));
        project.runner_ok("run e.toml --out run --resume");
        assert_eq!((launches(&project), project.rows("show run --samples").len()), (6, 6));
    }
}

#[test]
fn a_full_disk_stops_the_run_before_a_sample_that_could_not_be_kept() {
    let project = TestProject::with(&EXPERIMENT.replace("repeat = 3", "repeat = 100"));
    project.shell("ulimit -f 32; exec \"$RUNNER\" run e.toml --out run").exits(3).stderr_has("--resume");
    let kept = project.rows("show run --samples").len();
    assert!(kept > 10 && kept == launches(&project), "{kept} of {}", launches(&project));
    project.runner_ok("run e.toml --out run --resume");
    assert_eq!((launches(&project), project.rows("show run --samples").len()), (200, 200));
}

#[test]
fn a_run_is_never_overwritten_and_an_unwritable_folder_is_found_before_measuring() {
    let project = TestProject::with(EXPERIMENT);
    project.runner("run e.toml --out e.toml/run").exits(3).stderr_has("can't write");
    assert_eq!(launches(&project), 0);
    project.runner_ok("run e.toml --out run");
    let journal = project.read("run/journal.jsonl");
    project.runner("run e.toml --out run").exits(2).stderr_has("already holds a run");
    project.runner("show run --out run/journal.jsonl").exits(2);
    assert_eq!(project.read("run/journal.jsonl"), journal);
}

/// Cuts and corrupts the journal at two offsets in each kind of line. With `TEST_KILLS` set, it tries every offset in a
/// sample's line.
#[test]
fn damage_is_reported_and_only_the_damaged_line_is_lost() {
    let project = TestProject::with(
        "params.n = [1, 2]\nbackend.replay.file = 't.csv'\nmeasure.repeat = 2\nobjective.minimize = 'time'\n",
    );
    project.write("t.csv", "n,time\n1,5\n2,3\n");
    let line = "run e.toml --out run --resume --format json";
    let (answer, journal) = (project.runner_ok(line).stdout, project.read("run/journal.jsonl"));
    let samples =
        |journal: &str| journal.matches("\"explore\",\"round").count() + journal.matches("\"final\",").count();
    let is_thorough = std::env::var_os("TEST_KILLS").is_some();
    for kind in ["format", "point", "start", "files", "sample", "end", "heat", "finish"] {
        let inside = journal.rfind(&format!("\",\"{kind}\":")).unwrap();
        let start = journal[..inside].rfind('\n').map_or(0, |end| end + 1);
        let end = inside + journal[inside..].find('\n').unwrap();
        let offsets = if is_thorough && kind == "sample" { (start + 1..=end).collect() } else { vec![inside, end] };
        for offset in offsets {
            let (cut, mut flipped) = (&journal.as_bytes()[..offset], journal.clone().into_bytes());
            flipped[offset] ^= 0x40;
            for (damaged, is_damaged) in [(cut, offset < end), (&flipped, true)] {
                project.write("run/journal.jsonl", damaged);
                let output = project.runner_ok(line);
                assert_eq!(output.stderr.contains("passed over"), is_damaged, "{kind} at {offset}: {output:?}");
                assert_eq!(output.stdout, answer, "{kind} at {offset}");
                let bytes = std::fs::read(project.path("run/journal.jsonl")).unwrap();
                let retaken = usize::from(kind == "sample" && offset < end);
                assert!(samples(&String::from_utf8_lossy(&bytes)) <= samples(&journal) + retaken, "{kind} at {offset}");
            }
        }
    }
}

#[test]
fn runners_that_start_together_on_one_folder_repeat_no_sample() {
    for flags in [["", "", ""], ["--resume", "--resume", "--resume"], ["", "--shard 1/1", "--resume"]] {
        let project = TestProject::with(EXPERIMENT);
        let runners = flags.map(|flags| project.spawn(&format!("run e.toml --out run {flags}")));
        let codes = runners.map(|mut runner| runner.wait().unwrap().code().unwrap());
        assert!(codes.contains(&0) && codes.iter().all(|code| [0, 2].contains(code)), "{codes:?}");
        assert_eq!((launches(&project), project.rows("show run --samples").len()), (6, 6), "{flags:?}");
    }
}

/// Runs a script in its own mount namespace, where it can mount a file system on the folder `disk`.
fn with_mounts(project: &TestProject, script: &str) -> CommandOutput {
    project.write("mounts.sh", script);
    project.shell("mkdir -p disk && unshare --map-root-user --mount sh mounts.sh")
}

#[test]
fn a_disk_that_fills_up_keeps_every_sample_taken() {
    for pages in [1, 2, 5] {
        let project = TestProject::with(&EXPERIMENT.replace("repeat = 3", "repeat = 80"));
        let script = format!(
            "mount -t tmpfs -o nr_blocks={pages} none disk || exit\n\
             \"$RUNNER\" run e.toml --out disk/run; code=$?; cp -r disk/run run; exit $code"
        );
        with_mounts(&project, &script).exits(3).stderr_has("No space left").stderr_has("--resume");
        let kept = project.read("run/journal.jsonl").matches("\"sample\":").count();
        assert_eq!(kept, launches(&project), "{pages} pages");
        project.runner_ok("run e.toml --out run --resume");
        assert_eq!((launches(&project), project.rows("show run --samples").len()), (160, 160));
    }
}

#[test]
fn a_full_or_read_only_disk_is_named_and_nothing_on_it_changes() {
    let project = TestProject::with(&format!("{EXPERIMENT}objective.minimize = 'time'\n"));
    project.runner_ok("run e.toml --out run");
    project.runner_ok("promote run --store kept/store");
    project.shell_ok("cp -r run kept/run");
    for (damage, cause) in
        [("cat /dev/zero > disk/filler", "No space left"), ("mount -o remount,ro,bind disk", "Read-only")]
    {
        for line in ["run e.toml --out disk/new", "promote run --store disk/store", "publish run --to disk/published"] {
            let script = format!(
                "mount -t tmpfs -o size=1m none disk && cp -r kept/* disk || exit\n{damage} 2> damage.log\n\
                 \"$RUNNER\" {line}; code=$?\n\
                 diff -r -x filler -x new kept disk && \"$RUNNER\" show disk/run && exit $code"
            );
            let before = launches(&project);
            with_mounts(&project, &script).exits(3).stderr_has(cause);
            assert!(line.starts_with("promote") || launches(&project) == before, "{line}");
        }
    }
}

#[test]
fn a_journal_with_no_metric_or_a_repeated_column_is_refused() {
    let project = TestProject::with(EXPERIMENT);
    project.runner_ok("run e.toml --out run");
    let journal = project.read("run/journal.jsonl");
    let time = json!({ "name": "time" });
    for (key, value) in [("metrics", json!([])), ("metrics", json!([time, time])), ("params", json!(["time"]))] {
        let edited = |line: &str| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            record.as_object_mut().unwrap().shift_remove("crc");
            record.get_mut("start").into_iter().for_each(|start| start["layout"][key] = value.clone());
            let text = record.to_string();
            format!("{{\"crc\":\"{:08x}\",{}\n", crc32fast::hash(text.as_bytes()), &text[1..])
        };
        project.write("run/journal.jsonl", journal.lines().map(edited).collect::<String>());
        project.runner("show run").exits(2).stderr_has("no metric, or a column twice");
    }
}

#[test]
fn a_newer_journal_is_refused_by_its_version() {
    let project = TestProject::with(EXPERIMENT);
    let line = format!("{{\"crc\":\"{:08x}\",\"format\":99}}\n", crc32fast::hash(br#"{"format":99}"#));
    project.write("run/journal.jsonl", &line);
    project.runner("show run").exits(2).stderr_has("format 99");
    project.runner("run e.toml --out run --resume").exits(2).stderr_has("upgrade");
    assert_eq!(project.read("run/journal.jsonl"), line);
}
