//! Tests of `runner promote`, `runner best` and the store of tuned settings.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::project::{TestProject, assert_cells, column};

/// A project in which block b takes the time in the file `times/b`. That file isn't part of the point's identity, so a
/// test can change the times without making stored settings stale.
fn tunable_project() -> TestProject {
    let project = TestProject::with(
        "params = { n = [10, 9], block = [1, 2, 3], tag = \"it's\" }\nderived.twice = '2 * block'\n\
         backend.command.run = ['sh', 'job.sh', '{{ block }}']\nmetrics.time.regex = '(.+)'\nmeasure.repeat = 2\n\
         objective = { minimize = 'time', per = 'n', baseline = { block = 1 } }\n",
    );
    project.write("job.sh", "echo >> log; cat times/$1\n");
    set_times(&project, ["100", "90", "95"]);
    project
}

fn set_times(project: &TestProject, times: [&str; 3]) {
    times.iter().enumerate().for_each(|(index, time)| project.write(&format!("times/{}", index + 1), time));
}

fn promote(project: &TestProject, flags: &str) -> Vec<Value> {
    project.run(0);
    project.rows(&format!("promote e.toml {flags}"))
}

fn best_blocks(project: &TestProject, flags: &str) -> Value {
    project.column(&format!("best e.toml {flags}"), "block")
}

fn store_file(project: &TestProject) -> PathBuf {
    project.path("results/tuned/e").read_dir().unwrap().next().unwrap().unwrap().path()
}

#[test]
fn only_a_significant_gain_replaces_the_stored_setting() {
    let project = tunable_project();
    assert_eq!(column(&promote(&project, ""), "decision"), json!(["promoted", "promoted"]));
    let text = std::fs::read_to_string(store_file(&project)).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&lines[0]["format"], &lines[1]["problem"]["n"], &lines[2]["problem"]["n"]], [1, 9, 10]);
    assert_eq!(lines[1]["evidence"]["beat"]["speedup"], 1.1111);

    set_times(&project, ["100", "90", "89.5"]);
    assert_cells(&promote(&project, "")[0], json!({"decision": "kept", "picked": "block=2", "discarded": "block=3"}));
    assert_eq!(std::fs::read_to_string(store_file(&project)).unwrap(), text);

    set_times(&project, ["100", "90", "80"]);
    promote(&project, "--test mood --out merged");
    assert_eq!(
        (best_blocks(&project, "--no-tune"), best_blocks(&project, "--no-tune --store merged")),
        (json!([2, 2]), json!([3, 3]))
    );
    assert_eq!(project.rows("best e.toml --store merged")[0]["samples"], 20);
}

#[test]
fn the_baseline_is_stored_when_the_winner_is_slower_or_fails_on_promotion() {
    for (time, code) in [("105", 0), ("broken", 1)] {
        let project = tunable_project();
        project.run(0);
        set_times(&project, ["100", time, "95"]);
        project.runner("promote e.toml").exits(code).stdout_has("kept");
        assert_eq!(best_blocks(&project, "--no-tune"), json!([1, 1]));
    }
}

#[test]
fn best_tunes_only_what_is_missing_or_stale() {
    let project = tunable_project();
    let launches = || project.read("log").len();
    project.runner("best e.toml --no-tune").exits(1).stderr_has("n=10");
    assert_eq!((launches(), best_blocks(&project, "--for n=9")), (0, json!([2])));
    let for_one = launches();
    assert_eq!((best_blocks(&project, ""), launches()), (json!([2, 2]), 2 * for_one));
    assert_eq!(
        (best_blocks(&project, "--for n=77"), best_blocks(&project, "--for n=77 --no-tune")),
        (json!([2]), json!([2]))
    );

    set_times(&project, ["100", "90", "50"]);
    assert_eq!((best_blocks(&project, ""), best_blocks(&project, "--for n=9 --force")), (json!([2, 2]), json!([3])));
    project.append("job.sh", "# edited\n");
    project.runner("best e.toml --for n=10 --no-tune").exits(1).stderr_has("stale");
    assert_eq!(best_blocks(&project, "--for n=10"), json!([3]));
    project.runner("best e.toml --for block=1").exits(2).stderr_has("objective.per");
}

#[test]
fn a_lookup_ignores_only_the_parameters_in_objective_ignore() {
    let project = tunable_project();
    promote(&project, "");
    project.runner("best e.toml --for n=50 --no-tune").exits(1);
    let row = &project.rows("best e.toml --for n=50 --no-tune --set objective.ignore=n")[0];
    assert_cells(row, json!({"n": 50, "block": 2, "borrowed_from": "n=10", "time": null}));
}

#[test]
fn stored_settings_can_be_read_from_shell_c_and_rust() {
    let project = tunable_project();
    project.write("runner.toml", "");
    promote(&project, "");
    let script = "eval \"$(\"$RUNNER\" best e.toml --for n=9 --format shell)\"; echo $block $tag";
    assert_eq!(project.shell_ok(script).stdout, "2 it's\n");
    project.runner_ok("best e.toml --out tuned.h");
    project.write("use.c", "#include \"tuned.h\"\nint main(void) { return n_9_block + n_10_twice; }\n");
    project.shell("cc use.c && ./a.out").exits(6);
    let tuned = runner::Tuned::new(project.path("e.toml")).store(project.path("results/tuned"));
    assert_eq!(tuned.clone().with("n", 9).find().unwrap().unwrap().integer("twice"), Some(4));
    assert!(tuned.clone().with("n", 8).find().unwrap().is_none() && tuned.find().is_err());
}

#[test]
fn concurrent_writers_lose_no_entry() {
    let project = tunable_project();
    let writers: Vec<_> = (1..=6).map(|n| project.spawn(&format!("best e.toml --for n={n}"))).collect();
    writers.into_iter().for_each(|mut writer| assert!(writer.wait().unwrap().success()));
    assert_eq!(best_blocks(&project, "--no-tune --set params.n=[1,2,3,4,5,6]"), json!([2, 2, 2, 2, 2, 2]));
}

#[test]
fn a_damaged_or_newer_store_is_reported_and_never_overwritten() {
    let project = tunable_project();
    promote(&project, "");
    let good = std::fs::read_to_string(store_file(&project)).unwrap();
    let last = good.lines().last().unwrap();
    for (text, cause) in [
        (format!("{good}<<<<<<< HEAD\n"), "merge conflict"),
        (good[..good.len() - 20].to_owned(), ":3: the store is damaged"),
        (good.replace("\"format\":1", "\"format\":2"), "newer version"),
        (format!("{good}{last}\n"), "two lines"),
    ] {
        std::fs::write(store_file(&project), &text).unwrap();
        for line in ["promote e.toml", "best e.toml", "best e.toml --force"] {
            project.runner(line).exits(2).stderr_has(cause);
        }
        assert_eq!(std::fs::read_to_string(store_file(&project)).unwrap(), text);
    }
    std::fs::write(store_file(&project), format!("\u{feff}{}", good.replace('\n', "\r\n"))).unwrap();
    assert_eq!(best_blocks(&project, "--no-tune"), json!([2, 2]));
}

#[test]
fn a_narrowed_or_smaller_run_replaces_nothing_and_a_broken_setting_is_dropped() {
    let project = tunable_project();
    promote(&project, "");
    for flags in ["--set params.block=[1,3]", "--set params.block=[1,3] --set params.tag=quick"] {
        project.runner_ok(&format!("run e.toml {flags}"));
        project.runner_ok("promote e.toml");
        assert_eq!(best_blocks(&project, "--no-tune"), json!([2, 2]), "{flags}");
    }
    project.run(0);
    set_times(&project, ["100", "broken", "95"]);
    project.runner("promote e.toml").exits(1).stderr_has("was removed from the store");
    project.runner("best e.toml --no-tune").exits(1);
}

#[test]
fn an_outdated_runs_winner_must_beat_the_baseline_again() {
    let project = tunable_project();
    promote(&project, "");
    project.write("job.sh", "echo $1\n");
    project.runner_ok("promote e.toml").stderr_has("has changed since this run");
    assert_eq!(best_blocks(&project, "--no-tune"), json!([1, 1]));
}

/// A project that has stored block 2, and whose newest run was won by block 3. The file `fail/b` makes block b fail
/// once.
fn challenged_project(times: [&str; 3]) -> TestProject {
    let project = tunable_project();
    project.write("job.sh", "if rm fail/$1 2> /dev/null; then exit 1; fi; cat times/$1\n");
    project.edit("e.toml", "n = [10, 9]", "n = [10]");
    promote(&project, "");
    project.runner_ok("run e.toml --set params.block=[1,3]");
    set_times(&project, times);
    project
}

#[test]
fn one_failure_neither_removes_a_setting_nor_admits_a_worse_one() {
    let project = challenged_project(["100", "90", "95"]);
    let stored = std::fs::read_to_string(store_file(&project)).unwrap();
    project.write("fail/2", "");
    assert_cells(&project.rows("promote e.toml")[0], json!({"decision": "kept", "picked": "block=2"}));
    project.run(0);
    project.write("fail/2", "");
    project.runner_ok("promote e.toml").stderr_lacks("removed");
    assert_eq!(std::fs::read_to_string(store_file(&project)).unwrap(), stored);

    let project = challenged_project(["100", "90", "80"]);
    project.write("fail/3", "");
    assert_cells(&project.rows("promote e.toml")[0], json!({"decision": "promoted", "picked": "block=3"}));
}

#[test]
fn a_build_that_failed_once_is_tried_again() {
    let project = tunable_project();
    project.append("e.toml", "backend.command.build = '! rm fail-{{ block }} 2> /dev/null'\n");
    promote(&project, "");
    project.write("fail-2", "");
    project.runner_ok("promote e.toml");
    assert_eq!(best_blocks(&project, "--no-tune"), json!([2, 2]));
}

#[test]
fn the_successor_of_a_failing_setting_must_beat_the_baseline_and_the_removal_is_announced() {
    for (time, block) in [("95", 3), ("500", 1)] {
        let project = challenged_project(["100", "broken", time]);
        let output = project.runner_ok("promote e.toml").stderr_has("block=2 tag=");
        output.stderr_has("for n=10 was removed from the store, because it failed twice");
        assert_eq!(best_blocks(&project, "--no-tune"), json!([block]));
    }
}

#[test]
fn best_announces_the_removal_of_a_setting_that_has_left_the_grid() {
    let project = tunable_project();
    promote(&project, "");
    project.edit("e.toml", "[1, 2, 3]", "[1, 3]");
    project.runner_ok("best e.toml").stderr_has("was removed from the store, because the experiment has changed");
}
