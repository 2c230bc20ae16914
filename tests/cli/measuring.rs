//! Tests of the measuring loop. The programs print their own figures, so that the results don't depend on a clock.

use std::collections::HashSet;

use serde_json::json;

use crate::project::{TestProject, assert_all, assert_cells, assert_failure, column, number};

const RACING: &str = "[measure]\nrepeat = 9\n[search]\nrace = true\n";

/// A project whose metric `time` is what the shell script `time` prints. `rest` continues the `[metrics]` table.
fn prints_time(params: &str, time: &str, rest: &str) -> TestProject {
    TestProject::with(&format!(
        "[params]\n{params}\n[backend.command]\nshell = '''{time}'''\n[metrics]\ntime = {{ regex = '^(.+)$' }}\n{rest}"
    ))
}

#[test]
fn warm_ups_come_first_and_every_round_is_a_fresh_shuffle() {
    let settings = "[measure]\nwarmup = 2\nrepeat = 10\n[search]\nseed = 1";
    let project = prints_time("n = [1, 2, 3, 4]", "echo {{ n }} | tee -a log", settings);
    project.run(0);
    let log = project.read("log").replace('\n', "");
    assert_eq!(log.len(), 4 * 12);
    let rounds: Vec<&[u8]> = log.as_bytes()[8..].chunks(4).collect();
    assert!(rounds.iter().all(|round| round.iter().collect::<HashSet<_>>().len() == 4), "{log}");
    assert!(rounds.iter().collect::<HashSet<_>>().len() > 4, "{log}");
    let samples = project.rows("show e.toml --samples");
    assert_eq!(samples.iter().map(|row| row["n"].to_string()).collect::<String>(), log[8..]);
    let last = samples[39].to_string();
    assert_eq!(last.split(',').collect::<Vec<_>>()[1..3], ["\"phase\":\"explore\"", "\"round\":9"]);

    project.run(0);
    assert_eq!(project.read("log").replace('\n', ""), log.repeat(2), "the seed fixes the shuffle");
}

#[test]
fn a_steady_point_stops_early_and_a_noisy_one_runs_to_the_limit() {
    let time = "echo $((100 + {{ sample }} % 2 * {{ spread }}))";
    let project = prints_time("spread = [0, 30]", time, "[measure]\nrepeat = { max = 24, time = '1h' }");
    assert_eq!(column(&project.run(0), "samples"), json!([8, 24]));
    project.runner_ok("run e.toml --set measure.repeat.time=1ns").stderr_has("`time` is noisy");
    assert_eq!(project.column("show e.toml", "samples"), json!([8, 8]));
}

#[test]
fn the_winner_is_chosen_from_fresh_samples() {
    // `lucky` is the best only during exploration.
    let time = "echo {{ {'lucky': 5 if sample < 3 else 30, 'good': 10, 'twin': 10, 'slow': 80, 'worse': 90, 'default': \
        40}[name] }}";
    let settings = "[measure]\nrepeat = 3\n[objective]\nminimize = 'time'\nbaseline = { name = 'default' }";
    let project = prints_time("name = ['lucky', 'good', 'twin', 'slow', 'worse']", time, settings);
    project.runner_ok("run e.toml").stdout_has("Not told apart from it: name=twin");
    let [best] = &project.rows("show e.toml --best")[..] else { panic!("one winner") };
    assert_cells(best, json!({"name": "good", "samples": 6, "speedup": 4.0, "speedup_low": 4.0, "ties": 1}));
    let finalists =
        project.rows("query \"select distinct name from samples where phase = 'final' order by name\" e.toml");
    assert_eq!(column(&finalists, "name"), json!(["default", "good", "lucky", "twin"]));
}

#[test]
fn each_problem_has_a_winner_and_failures_never_win() {
    let settings = "rate = { expr = '1 / time' }\n[measure]\nrepeat = 2\n[objective]\nmaximize = 'rate'\nper = 'size'";
    let time = "test {{ n }} != 3 && echo {{ 1 if n == size else 2 }}";
    let project = prints_time("size = [1, 2]\nn = [1, 2, 3]", time, settings);
    project.run(0);
    assert_eq!(project.column("show e.toml --best", "n"), json!([1, 2]));
    project.runner("run e.toml --where 'n == 3 or size == 1'").exits(1).stdout_has("No winner for size=2");
}

#[test]
fn the_next_best_point_wins_when_a_finalist_fails() {
    let time = "test {{ n == 1 and sample > 3 }} = false && echo {{ n }}";
    let project =
        prints_time("n = [1, 2]", time, "[measure]\nrepeat = 2\n[objective]\nminimize = 'time'\nfinalists = 1");
    assert_failure(&project.run(0)[0], "failed", "exit code 1");
    assert_eq!(project.rows("show e.toml --best")[0]["n"], 2);
}

#[test]
fn formulas_and_checks_can_read_the_baseline() {
    let project = prints_time(
        "threads = [4, 2, 1, 8]",
        "echo {{ {1: 12, 2: 6, 4: 4, 8: 0.5}[threads] }}",
        "efficiency = { expr = 'baseline.time / time / threads' }\n[checks]\nplausible = 'efficiency <= 1'\n[measure]\n\
         warmup = 0\nrepeat = 2\n[objective]\nbaseline = { threads = 1 }",
    );
    let rows = project.run(1);
    assert_eq!(column(&rows, "efficiency"), json!([0.75, 1.0, 1.0, null]));
    assert_eq!(column(&rows, "speedup"), json!([3.0, 2.0, 1.0, null]));
    assert_failure(&rows[3], "wrong", "check `plausible` is false");
}

#[test]
fn failures_are_reported_at_once_and_fail_fast_stops_there() {
    let project = prints_time("n = [1, 2, 3]", "echo {{ n }} >> log; exit 7", "");
    project.runner("run e.toml --fail-fast").exits(1).stderr_has("exit code 7");
    assert_eq!(project.read("log").lines().count(), 1);
    assert_eq!(project.rows("show e.toml").len(), 1);
}

#[test]
fn drift_is_reported_with_a_remedy() {
    let run = |time| prints_time("n = [1, 2]", time, "[measure]\nrepeat = 15").runner_ok("run e.toml");
    run("echo {{ 100 + 2 * sample }}").stderr_has("drifted by +").stderr_has("measure.warmup");
    run("echo 100").stderr_lacks("warning");
}

#[test]
fn racing_prunes_slow_points_but_not_for_one_bad_reading() {
    let time = "echo {{ n * 100 + sample % 2 }}$(test {{ n }} = 1 && test $(echo >> log; wc -l < log) = 2 && echo 0)";
    let objective = "[objective]\nminimize = 'time'\nbaseline = { n = 8 }\n";
    let project = prints_time("n = { from = 1, to = 8 }", time, &format!("{RACING}{objective}"));
    let rows = project.run(0);
    assert_eq!(column(&rows, "stopped"), json!(["done", "raced", "raced", "raced", "raced", "raced", "raced", "done"]));
    assert_all(&rows[1..7], |row| row["status"] == "ok" && number(row, "samples") <= 3.0);
    assert_eq!(project.rows("show e.toml --best")[0]["n"], 1);
}

#[test]
fn racing_stops_a_sample_that_runs_far_too_long() {
    let project = TestProject::with(
        "params.s = [0.05, 1.5]\nbackend.command.shell = 'sleep {{ s }}; echo {{ s }} >> log'\nmeasure.repeat = 2\n\
         objective.minimize = 'time'\nsearch.race = true",
    );
    assert_cells(&project.run(0)[1], json!({"status": "ok", "stopped": "raced", "samples": 0}));
    assert_eq!(project.read("log").matches("1.5").count(), 1, "only the warm-up runs to its end");
}

#[test]
fn racing_does_not_take_a_repeated_seed_for_an_absence_of_noise() {
    // Point 1 is the best, but reads badly at sample index 0, which both its warm-up and its first sample have.
    let time = "echo {{ 100 + n + ([20, -20, -5][sample % 3] if n == 1 else [0, 20, -20][sample % 3]) }}";
    let project = prints_time("n = { from = 1, to = 8 }", time, &format!("{RACING}[objective]\nminimize = 'time'"));
    project.run(0);
    assert_eq!(project.rows("show e.toml --best")[0]["n"], 1);
}

#[test]
fn a_wrong_baseline_is_not_used_to_check_other_points() {
    let checks = "[checks]\npositive = 'time > 0'\nsame = 'time == baseline.time'\n[objective]\nbaseline = { n = 0 }";
    assert_eq!(column(&prints_time("n = [0, 1]", "echo {{ n }}", checks).run(1), "status"), json!(["wrong", "ok"]));
}

#[test]
fn a_retried_finalist_shares_its_rounds_with_the_others() {
    let time = "test {{ n == 1 and sample > 3 }} = false -o -e fixed && echo {{ n }}";
    let project = prints_time("n = [1, 2]", time, "[measure]\nrepeat = 2\n[objective]\nminimize = 'time'");
    project.run(0);
    project.write("fixed", "");
    for flags in ["--retry-failed", ""] {
        project.runner_ok(&format!("run e.toml --resume {flags}"));
        assert_eq!(project.rows("show e.toml --samples --where \"n == 2 and phase == 'final'\"").len(), 12);
        assert_eq!(project.rows("show e.toml --best")[0]["n"], 1);
    }
}
