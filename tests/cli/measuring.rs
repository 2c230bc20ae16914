//! The measuring loop. Programs print their own figures, so no test depends on a clock.

use std::collections::HashSet;

use serde_json::json;

use crate::lab::{Lab, assert_fault, column, number};

/// An experiment whose `time` is what a shell expression gives.
fn printing(params: &str, time: &str, rest: &str) -> Lab {
    Lab::with(&format!(
        "[params]\n{params}\n[backend.command]\nshell = '''{time}'''\n[metrics]\ntime = {{ regex = '^(.+)$' }}\n{rest}"
    ))
}

#[test]
fn warm_ups_come_first_and_every_round_is_a_fresh_shuffle() {
    let lab = printing(
        "n = [1, 2, 3, 4]",
        "echo {{ n }} | tee -a log",
        "[measure]\nwarmup = 2\nrepeat = 10\n[search]\nseed = 1",
    );
    lab.run(0);
    let log = lab.read("log").replace('\n', "");
    assert_eq!(log.len(), 4 * 12);
    let rounds: Vec<&[u8]> = log.as_bytes()[8..].chunks(4).collect();
    assert!(rounds.iter().all(|round| round.iter().collect::<HashSet<_>>().len() == 4), "{log}");
    assert!(rounds.iter().collect::<HashSet<_>>().len() > 4, "{log}");
    let samples = lab.rows("show e.toml --samples");
    assert_eq!(samples.iter().map(|row| row["n"].to_string()).collect::<String>(), log[8..]);
    assert_eq!(
        samples[39].to_string().split(',').take(3).collect::<Vec<_>>()[1..],
        ["\"phase\":\"explore\"", "\"round\":9"]
    );

    lab.run(0);
    assert_eq!(lab.read("log").replace('\n', ""), log.repeat(2), "the seed fixes the shuffle");
}

#[test]
fn a_steady_point_stops_early_and_a_noisy_one_runs_to_the_limit() {
    let lab = printing(
        "spread = [0, 30]",
        "echo $((100 + {{ sample }} % 2 * {{ spread }}))",
        "[measure]\nrepeat = { max = 24, time = '1h' }",
    );
    assert_eq!(column(&lab.run(0), "samples"), json!([8, 24]));
    lab.runner("run e.toml --set measure.repeat.time=1ns").exits(0).says("`time` is noisy");
    assert_eq!(column(&lab.rows("show e.toml"), "samples"), json!([8, 8]));
}

#[test]
fn the_winner_is_chosen_from_fresh_samples() {
    // `lucky` looks best while exploring only.
    let time = "echo {{ {'lucky': 5 if sample < 3 else 30, 'good': 10, 'twin': 10, 'slow': 80, 'worse': 90, 'default': 40}[name] }}";
    let lab = printing(
        "name = ['lucky', 'good', 'twin', 'slow', 'worse']",
        time,
        "[measure]\nrepeat = 3\n[objective]\nminimize = 'time'\nbaseline = { name = 'default' }",
    );
    lab.runner("run e.toml").exits(0).prints("Not told apart from it: name=twin");
    let [best] = &lab.rows("show e.toml --best")[..] else { panic!("one winner") };
    assert_eq!(
        ["name", "samples", "speedup", "speedup_low", "ties"].map(|name| best[name].clone()),
        [json!("good"), json!(6), json!(4.0), json!(4.0), json!(1)]
    );
    let finalists = lab.rows("query \"select distinct name from samples where phase = 'final' order by name\" e.toml");
    assert_eq!(column(&finalists, "name"), json!(["default", "good", "lucky", "twin"]));
}

#[test]
fn each_problem_has_a_winner_and_failures_never_win() {
    let lab = printing(
        "size = [1, 2]\nn = [1, 2, 3]",
        "test {{ n }} != 3 && echo {{ 1 if n == size else 2 }}",
        "rate = { expr = '1 / time' }\n[measure]\nrepeat = 2\n[objective]\nmaximize = 'rate'\nper = 'size'",
    );
    lab.run(0);
    assert_eq!(column(&lab.rows("show e.toml --best"), "n"), json!([1, 2]));
    lab.runner("run e.toml --where 'n == 3 or size == 1'").exits(1).prints("No winner for size=2");
}

#[test]
fn a_finalist_that_fails_gives_way() {
    let lab = printing(
        "n = [1, 2]",
        "test {{ n == 1 and sample > 3 }} = false && echo {{ n }}",
        "[measure]\nrepeat = 2\n[objective]\nminimize = 'time'\nfinalists = 1",
    );
    assert_fault(&lab.run(0)[0], "failed", "exit code 1");
    assert_eq!(lab.rows("show e.toml --best")[0]["n"], 2);
}

#[test]
fn formulas_and_checks_can_read_the_baseline() {
    let lab = printing(
        "threads = [4, 2, 1, 8]",
        "echo {{ {1: 12, 2: 6, 4: 4, 8: 0.5}[threads] }}",
        "efficiency = { expr = 'baseline.time / time / threads' }\n[checks]\nplausible = 'efficiency <= 1'\n[measure]\nwarmup = 0\nrepeat = 2\n[objective]\nbaseline = { threads = 1 }",
    );
    let rows = lab.run(1);
    assert_eq!(
        (column(&rows, "efficiency"), column(&rows, "speedup")),
        (json!([0.75, 1.0, 1.0, null]), json!([3.0, 2.0, 1.0, null]))
    );
    assert_fault(&rows[3], "wrong", "check `plausible` is false");
}

#[test]
fn failures_are_reported_at_once_and_fail_fast_stops_there() {
    let lab = printing("n = [1, 2, 3]", "echo {{ n }} >> log; exit 7", "");
    lab.runner("run e.toml --fail-fast").exits(1).says("exit code 7");
    assert_eq!(lab.read("log").lines().count(), 1);
    assert_eq!(lab.rows("show e.toml").len(), 1);
}

#[test]
fn drift_is_named_with_its_remedy() {
    printing("n = [1, 2]", "echo {{ 100 + 2 * sample }}", "[measure]\nrepeat = 15")
        .runner("run e.toml")
        .exits(0)
        .says("drifted by +")
        .says("measure.warmup");
    let steady = printing("n = [1, 2]", "echo 100", "[measure]\nrepeat = 15").runner("run e.toml").exits(0);
    assert!(!steady.stderr.contains("warning"), "{}", steady.stderr);
}

#[test]
fn racing_drops_hopeless_points_but_survives_one_bad_reading() {
    let time = "echo {{ n * 100 + sample % 2 }}$(test {{ n }} = 1 && test $(echo >> log; wc -l < log) = 2 && echo 0)";
    let lab = printing(
        "n = { from = 1, to = 8 }",
        time,
        "[measure]\nrepeat = 9\n[objective]\nminimize = 'time'\nbaseline = { n = 8 }\n[search]\nrace = true",
    );
    let rows = lab.run(0);
    assert_eq!(column(&rows, "stopped"), json!(["done", "raced", "raced", "raced", "raced", "raced", "raced", "done"]));
    assert!(rows[1..7].iter().all(|row| row["status"] == "ok" && number(row, "samples") <= 3.0), "{rows:?}");
    assert_eq!(lab.rows("show e.toml --best")[0]["n"], 1);
}

#[test]
fn racing_cuts_a_sample_that_runs_far_too_long() {
    let lab = Lab::with(
        "params.s = [0.05, 1.5]\nbackend.command.shell = 'sleep {{ s }}; echo {{ s }} >> log'\nmeasure.repeat = 2\nobjective.minimize = 'time'\nsearch.race = true",
    );
    let rows = lab.run(0);
    assert_eq!(
        (&rows[1]["status"], &rows[1]["stopped"], &rows[1]["samples"]),
        (&json!("ok"), &json!("raced"), &json!(0))
    );
    assert_eq!(lab.read("log").matches("1.5").count(), 1, "only the warm-up runs to its end");
}

#[test]
fn a_seeded_warm_up_does_not_pass_for_an_absence_of_noise() {
    // Point 1 is the best, but has an unlucky first seed.
    let lab = printing(
        "n = { from = 1, to = 8 }",
        "echo {{ 100 + n + ([20, -20, -5][sample % 3] if n == 1 else [0, 20, -20][sample % 3]) }}",
        "[measure]\nrepeat = 9\n[objective]\nminimize = 'time'\n[search]\nrace = true",
    );
    lab.run(0);
    assert_eq!(lab.rows("show e.toml --best")[0]["n"], 1);
}

#[test]
fn a_baseline_that_is_wrong_judges_no_other_point() {
    let lab = printing(
        "n = [0, 1]",
        "echo {{ n }}",
        "[checks]\npositive = 'time > 0'\nsame = 'time == baseline.time'\n[objective]\nbaseline = { n = 0 }",
    );
    assert_eq!(column(&lab.run(1), "status"), json!(["wrong", "ok"]));
}

#[test]
fn a_finalist_that_is_tried_again_shares_its_rounds() {
    let lab = printing(
        "n = [1, 2]",
        "test {{ n == 1 and sample > 3 }} = false -o -e mended && echo {{ n }}",
        "[measure]\nrepeat = 2\n[objective]\nminimize = 'time'",
    );
    lab.run(0);
    lab.write("mended", "");
    for flags in ["--retry-failed", ""] {
        lab.runner(&format!("run e.toml --resume {flags}")).exits(0);
        assert_eq!(lab.rows("show e.toml --samples --where \"n == 2 and phase == 'final'\"").len(), 12);
        assert_eq!(lab.rows("show e.toml --best")[0]["n"], 1);
    }
}
