//! Edits, deletions and interruptions during a run lose nothing.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::project::{RUNNER, TestProject, column, kill, repo_path, send_signal, wait_until};

/// Each launch adds a line to `log`, runs the file `at-N` if it is the N-th, and prints 100 + x.
const SCRIPT: &str = "echo >> log; at=at-$(wc -l < log); if [ -e $at ]; then . ./$at; fi; echo $(($1 + 100))\n";
const EDIT: &str = "sed -i 's/+ 100/+ 200/' job.sh";
const HANG: &str = "touch hung; sleep 600";

/// Three points with four samples each. `keys` are further keys of `[backend.command]`.
fn project_with(keys: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params.x = [1, 2, 3]\nmetrics.time.regex = '(.+)'\nmeasure = {{ warmup = 0, repeat = 4, retakes = 0 }}\n\
         [backend.command]\nrun = ['sh', 'job.sh', '{{{{ x }}}}']\n{keys}\n"
    ));
    project.write("job.sh", SCRIPT);
    project
}

fn launches(project: &TestProject) -> usize {
    project.read("log").lines().count()
}

fn samples(project: &TestProject, run: &str) -> usize {
    project.rows(&format!("show {run} --samples")).len()
}

fn start_until_hung(project: &TestProject, line: &str) -> Child {
    let runner = project.spawn(line);
    wait_until("a launch hangs", || project.path("hung").exists());
    std::fs::remove_file(project.path("hung")).unwrap();
    runner
}

fn names_in(project: &TestProject, folder: &str) -> Vec<String> {
    let entries = project.path(folder).read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

#[test]
fn an_edit_stops_the_run_and_only_earlier_samples_count() {
    // The second launch is a point's first, and the eighth isn't.
    for launch in [2, 8] {
        let project = project_with("");
        project.write(&format!("at-{launch}"), EDIT);
        project.runner("run e.toml --out run").exits(2).stderr_has("job.sh was changed during the run");
        assert_eq!(samples(&project, "run"), launch - 1);
        project.runner("publish run --to published").exits(2).stderr_has("job.sh has changed");
        project.write("job.sh", SCRIPT);
        project.runner_ok("run e.toml --out run --resume");
        assert_eq!((project.column("show run", "time"), launches(&project)), (json!([101.0, 102.0, 103.0]), 13));
    }
}

#[test]
fn a_script_that_is_saved_in_every_launch_is_not_taken_for_an_output() {
    let project = project_with("");
    (1..=12).for_each(|launch| project.write(&format!("at-{launch}"), "echo '#' >> job.sh"));
    project.runner("run e.toml --out run").exits(2).stderr_has("job.sh was changed");
}

#[test]
fn a_sample_is_taken_again_if_a_file_was_edited_and_restored_during_it() {
    let project = project_with("");
    project.write("at-5", format!("cp job.sh kept; {EDIT}; cp kept job.sh; echo 999; exit"));
    project.runner_ok("run e.toml --out run");
    let times = project.column("show run --samples", "time");
    assert!(times.as_array().unwrap().iter().all(|time| time.as_f64().unwrap() < 104.0), "{times}");
    assert_eq!((launches(&project), samples(&project, "run")), (13, 12));
}

#[test]
fn a_change_to_any_of_many_inputs_is_noticed() {
    for change in ["echo >> data/$n", "rm data/$n", "echo > new; mv new data/$n"] {
        for (launch, name) in [(1, 0), (5, 99)] {
            let project = project_with("inputs = ['data/0', 'data/?', 'data/??']");
            (0..100).for_each(|name| project.write(&format!("data/{name}"), "old"));
            project.write(&format!("at-{launch}"), format!("n={name}; {change}"));
            project.runner("run e.toml --out run").exits(2).stderr_has(&format!("data/{name} was changed"));
            assert_eq!(project.read("run/journal.jsonl").matches("\"sample\":").count(), launch - 1, "{change}");
        }
    }
}

#[test]
fn a_source_that_is_edited_during_its_build_stops_the_run() {
    let project = project_with("build = 'cat a.c; test -e edited || { touch edited; echo >> a.c; }'");
    project.write("a.c", "");
    project.runner("run e.toml --out run").exits(2).stderr_has("a.c was changed");
    assert_eq!(launches(&project), 0);
}

#[test]
fn inputs_that_the_experiment_writes_itself_are_no_edits() {
    for keys in [
        "inputs = ['log']",
        "setup = 'cp template job.sh; echo \"# {{ x }}\" >> job.sh'",
        "build = 'echo {{ x }} > a.c; cat a.c'",
        "inputs = ['a.o']\nbuild = 'grep -q new a.o || printf \"new\\000\" > a.o'",
        "inputs = ['a.o']\nsetup = 'grep -q new a.o || printf \"new\\000\" > a.o'",
    ] {
        let project = project_with(keys);
        ["log", "a.c", "a.o"].iter().for_each(|name| project.write(name, ""));
        project.write("template", SCRIPT);
        project.runner_ok("run e.toml --out run");
        assert_eq!(samples(&project, "run"), 12, "{keys}");
        project.runner_ok("publish run --to published").stderr_has("is rewritten by the experiment");
    }
}

#[test]
fn an_edit_is_noticed_by_a_plugin_a_comparison_and_a_promotion() {
    let run = json!(["python3", repo_path("experiments/programs/timeit_plugin.py")]);
    let project = TestProject::with(&format!(
        "[backend.plugin]\nrun = {run}\ninputs = 'data'\nsettings.statement = '''import os\n\
         if os.path.exists(\"once\"): os.rename(\"once\", \"data\")'''"
    ));
    project.write("data", "old");
    project.write("once", "new");
    project.runner("run e.toml").exits(2).stderr_has("data was changed");

    let project = project_with("");
    project.shell_ok("git init -q && git add . && git commit -qm first && touch log");
    project.write("job.sh", format!("{SCRIPT}\n"));
    project.write("at-5", EDIT);
    project.runner("run e.toml --against HEAD").exits(2).stderr_has("job.sh was changed");

    let project = project_with("[objective]\nminimize = 'time'");
    project.run(0);
    project.write(&format!("at-{}", launches(&project) + 2), EDIT);
    project.runner("promote e.toml").exits(2).stderr_has("job.sh was changed");
    project.runner("best e.toml --no-tune").exits(1);
}

#[test]
fn shards_that_measured_different_versions_make_no_result() {
    let project = project_with("[objective]\nminimize = 'time'");
    project.runner_ok("run e.toml --out run --shard 1/2");
    project.shell_ok(EDIT);
    project.runner_ok("run e.toml --out run --shard 2/2");
    project.runner("show run").stderr_has("different versions of job.sh");
    project.runner("publish run --to published").exits(2).stderr_has("different versions of job.sh");
    project.runner("promote run").exits(2).stderr_has("different versions of job.sh");
    project.runner("run e.toml --out run --resume").exits(2);
    project.runner_ok("run e.toml --out run --shard 1/2 --resume");
    assert_eq!(project.column("show run", "time"), json!([201.0, 202.0, 203.0]));
    project.runner_ok("publish run --to published");
}

#[test]
fn a_journal_that_is_replaced_by_an_earlier_copy_is_completed() {
    for replace in ["mv copy run/journal.jsonl", "cp copy run/journal.jsonl", ": > run/journal.jsonl"] {
        let project = project_with("");
        project.write("at-3", "cp run/journal.jsonl copy");
        project.write("at-6", replace);
        project.write("at-9", "\"$RUNNER\" run e.toml --out run --resume 2> second");
        project.runner_ok("run e.toml --out run").stderr_lacks("passed over");
        assert_eq!((launches(&project), samples(&project, "run")), (12, 12), "{replace}");
        assert!(project.read("second").contains("another runner"), "{replace}");
    }
}

#[test]
fn a_deleted_run_is_restored_and_no_point_is_blamed() {
    for (delete, kept) in [("rm -r run", 6), ("mv run moved", 6), ("rm -r run; exit 1", 5)] {
        let project = project_with("");
        project.write("at-6", delete);
        project.runner("run e.toml --out run").exits(3).stderr_has("was deleted or moved").stderr_has("--resume");
        assert_eq!(samples(&project, "run"), kept);
        project.runner_ok("run e.toml --out run --resume");
        assert_eq!((launches(&project), samples(&project, "run")), (18 - kept, 12), "{delete}");
    }
}

#[test]
fn another_writers_records_are_left_alone() {
    for write in ["echo other >> run/journal.jsonl", "echo other > other; mv other run/journal.jsonl"] {
        let project = project_with("");
        project.write("at-6", format!("{write}; cp run/journal.jsonl expected"));
        project.runner("run e.toml --out run").exits(3).stderr_has("run-rescued-");
        assert_eq!(project.read("run/journal.jsonl"), project.read("expected"));
        project.shell_ok("mv run-rescued-* rescued");
        project.runner_ok("run e.toml --out rescued --resume");
        assert_eq!((launches(&project), samples(&project, "rescued")), (12, 12), "{write}");
    }
}

fn without_locks(project: TestProject) -> (TestProject, tempfile::TempDir) {
    // `LD_PRELOAD` can't hold the project's path, which has spaces.
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("no_locks.so");
    project.shell_ok(&format!(
        "cc -shared -fPIC '{}' -o {}",
        repo_path("tests/fixtures/no_locks.c"),
        library.display()
    ));
    (project.env("LD_PRELOAD", library), folder)
}

#[test]
fn without_locks_a_run_still_has_one_writer() {
    let (project, _library) = without_locks(project_with(""));
    [3, 6].iter().for_each(|launch| project.write(&format!("at-{launch}"), HANG));
    let runner = start_until_hung(&project, "run e.toml --out run");
    project.runner("run e.toml --out run --resume").exits(2).stderr_has("another runner");
    project.runner_ok("status run").stdout_has("running");
    kill(runner);
    let mut runner = start_until_hung(&project, "run e.toml --out run --resume");
    project.runner_ok("cancel run");
    assert_eq!(runner.wait().unwrap().code(), Some(130));

    // Whether a holder on another machine is alive can be told only from the age of its lease.
    project.write("run/journal.jsonl.lease", "aaaaaabbbbbbcccccc1");
    project.runner("run e.toml --out run --resume").exits(2).stderr_has("another runner");
    project.shell_ok("touch -d '1 hour ago' run/journal.jsonl.lease");
    project.runner_ok("run e.toml --out run --resume");
    assert_eq!((samples(&project, "run"), names_in(&project, "run")), (12, vec!["journal.jsonl".into()]));
}

#[test]
fn without_locks_a_writer_of_the_store_waits_for_another() {
    let (project, _library) = without_locks(project_with("[objective]\nminimize = 'time'"));
    project.run(0);
    project.write("results/tuned/e/.lease", "aaaaaabbbbbbcccccc1");
    let mut writer = project.spawn("promote e.toml");
    let is_measured = "grep -q finish results/runs/*/promotions/*/journal.jsonl";
    wait_until("the comparison has ended", || project.shell(is_measured).code == 0);
    project.runner("best e.toml --no-tune").exits(1);
    std::fs::remove_file(project.path("results/tuned/e/.lease")).unwrap();
    assert!(writer.wait().unwrap().success());
    assert_eq!(project.column("best e.toml --no-tune", "x"), json!([1]));
}

/// Starts `reproduce`, and returns once it has unpacked the experiment and is waiting for consent.
fn start_preview(project: &TestProject) -> Child {
    let mut command = project.command(RUNNER);
    let mut child =
        command.args(["reproduce", "published"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("[y/N]")));
    child
}

#[test]
fn temporary_folders_are_removed_on_a_signal_and_swept_after_a_kill() {
    let project = project_with("").env_path("TMPDIR", "tmp");
    let users = [".draft-notes", ".draft-x1-2"];
    users.iter().for_each(|name| project.write(&format!("tmp/{name}/file"), ""));
    project.runner_ok("run e.toml --out run");
    project.runner_ok("publish run --to published");
    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let mut preview = start_preview(&project);
        // Waiting for a child closes its input, which would answer the question.
        let _input = preview.stdin.take();
        assert_eq!(names_in(&project, "tmp").len(), 3);
        send_signal(preview.id(), name);
        assert_eq!(preview.wait().unwrap().signal(), Some(number));
        assert_eq!(names_in(&project, "tmp"), users);
    }
    let preview = start_preview(&project);
    project.runner_ok("run e.toml");
    assert_eq!(names_in(&project, "tmp").len(), 3, "a live process keeps its folder");
    kill(preview);
    project.runner_ok("run e.toml");
    assert_eq!(names_in(&project, "tmp"), users);
}

#[test]
fn a_checkout_is_removed_on_ctrl_c_and_swept_after_a_kill() {
    let project = project_with("");
    project.shell_ok("git init -q && git add . && git commit -qm first");
    [2, 4].iter().for_each(|launch| project.write(&format!("at-{launch}"), HANG));
    for (signal, left) in [("INT", 0), ("KILL", 1)] {
        let mut runner = start_until_hung(&project, "run e.toml --against HEAD");
        send_signal(runner.id(), signal);
        runner.wait().unwrap();
        assert_eq!(names_in(&project, "cache/runner/checkouts").len(), left);
    }
    project.run(0);
    assert!(names_in(&project, "cache/runner/checkouts").is_empty());
}

#[test]
fn an_unfinished_runs_scratch_keeps_only_what_repeats_a_failure() {
    for signal in ["INT", "KILL"] {
        let project = project_with("build = 'true'\nenv.OUT = '{{ sample_dir }}'");
        project.write("at-1", "exit 1");
        project.write("at-3", HANG);
        let mut runner = start_until_hung(&project, "run e.toml");
        let scratch = format!("results/runs/{}/scratch", names_in(&project, "results/runs")[1]);
        project.write(&format!("{scratch}/build-notes/file"), "");
        project.runner_ok("run e.toml --out other");
        assert_eq!(names_in(&project, &scratch).len(), 4, "a live run keeps its folders");
        send_signal(runner.id(), signal);
        runner.wait().unwrap();
        if signal == "KILL" {
            project.runner_ok("run e.toml --out later");
        }
        let names = names_in(&project, &scratch);
        assert!(names.len() == 2 && names[0] == "build-notes" && names[1].starts_with("sample-"), "{names:?}");
        assert!(column(&project.rows("show e.toml"), "status").to_string().contains("failed"));
    }
}

#[test]
fn a_promotion_and_a_shared_final_stage_get_builds_of_their_own() {
    let project = project_with("build = 'cp job.sh \"{{ build_dir }}\"'\n[objective]\nminimize = 'time'");
    project.edit("e.toml", "'job.sh', '{{ x }}'", "'{{ build_dir }}/job.sh', '{{ x }}'");
    project.runner_ok("best e.toml").stderr_lacks("failed");
    project.runner_ok("run e.toml --out run --shard 1/2");
    project.runner_ok("run e.toml --out run --shard 2/2").stderr_lacks("failed");
    assert_eq!(project.column("show run --best", "x"), json!([1]));
}
