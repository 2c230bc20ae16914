//! Tests of `search.total_time`. Most replay samples of 10 to 100 seconds, so that the simulated time dwarfs the real.

use serde_json::{Value, json};

use crate::project::{TestProject, assert_all, assert_failure, column, number};

const HOUR: f64 = 3_600.0;

/// A project that replays three problems of 900 points each, with `time` giving a point's time.
fn replayed(time: impl Fn(&str, f64, f64) -> f64) -> TestProject {
    let project = TestProject::with(
        "params = { kind = ['a', 'b', 'c'], x = { from = 1, to = 30 }, y = { from = 1, to = 30 } }\n\
         backend.replay = { file = 'r.csv', noise = '1%' }\nmeasure.warmup = 0\n\
         objective = { minimize = 'time', per = 'kind', baseline = { x = 1, y = 1 } }\n\
         search = { strategy = 'auto', total_time = '3h', seed = 1 }",
    );
    let row = |index: u32| {
        let (kind, x, y) = (["a", "b", "c"][index as usize / 900], index % 30 + 1, index / 30 % 30 + 1);
        format!("{kind},{x},{y},{}\n", time(kind, x.into(), y.into()))
    };
    project.write("r.csv", format!("kind,x,y,time\n{}", (0..2_700).map(row).collect::<String>()));
    project
}

/// The least time, 10, is at x = 21 and y = 8.
fn bowl(_: &str, x: f64, y: f64) -> f64 {
    10.0 + ((x - 21.0).powi(2) + (y - 8.0).powi(2)) / 20.0
}

fn query(project: &TestProject, sql: &str) -> Vec<Value> {
    project.rows(&format!("query \"{sql}\" run"))
}

/// The simulated seconds of the samples that meet an SQL condition.
fn seconds(project: &TestProject, condition: &str) -> f64 {
    number(&query(project, &format!("select sum(time) as seconds from samples where {condition}"))[0], "seconds")
}

#[track_caller]
fn assert_takes_about(project: &TestProject, total: f64) {
    let share = seconds(project, "time > 0") / total;
    assert!((0.8..=1.25).contains(&share), "the run took {share} of its time");
}

#[test]
fn a_run_takes_its_total_time_on_fast_and_slow_machines_and_every_problem_has_intervals() {
    for slowness in [1.5, 4.0] {
        let project = replayed(|kind, x, y| slowness * bowl(kind, x, y));
        project.runner_ok("run e.toml --out run").stdout_has("The time allowed for").stderr_lacks("total_time");
        assert_takes_about(&project, 3.0 * HOUR);
        let winners = project.rows("show run --best");
        assert_eq!(column(&winners, "kind"), json!(["a", "b", "c"]));
        assert_all(&winners, |row| number(row, "time") < 12.0 * slowness && number(row, "speedup_low") > 2.0);
    }
}

#[test]
fn a_short_time_shortens_the_final_stages_and_then_says_what_is_missing() {
    let project = replayed(bowl);
    let run = |time: &str| {
        drop(std::fs::remove_dir_all(project.path("run")));
        project.runner(&format!("run e.toml --out run --set search.total_time={time}"))
    };
    run("12m").exits(0).stdout_has("3 of 3 problems").stdout_has("3 final stages had fewer").stderr_has("luck may");
    assert_takes_about(&project, 720.0);
    assert_all(&project.rows("show run --best"), |row| row["time_low"].is_null());
    project.runner_ok("report run --format markdown").stdout_has("too few final rounds");

    let output = run("3m").exits(1).stderr_has("ran out before anything was measured in");
    output.stdout_has("No winner for kind=c: `search.total_time` ran out before its search began");
    assert!(seconds(&project, "time > 0") <= 1.25 * 180.0);
    assert_eq!(project.rows("show run --best")[0]["kind"], "a");

    run("1ns").exits(1).stdout_has("Nothing has been measured").stderr_has("in 3 of 3 problems");
    project.runner_ok("run e.toml --out run --resume --set search.total_time=1h").stdout_has("3 of 3 problems");
}

#[test]
fn a_problem_that_still_improves_gets_more_time_than_a_settled_one() {
    // No model can predict this problem, and it keeps offering better points, a few at a time.
    let rugged = |x: f64, y: f64| 1.0 + 12.0 * ((x * 12.9898 + y * 78.233).sin() * 43_758.5).rem_euclid(1.0).sqrt();
    let project = replayed(|kind, x, y| if kind == "b" { rugged(x, y) } else { 10.0 });
    project.runner_ok("run e.toml --out run --set search.strategy=random");
    let explored = |kind: &str| seconds(&project, &format!("phase = 'explore' and kind = '{kind}'"));
    assert!(explored("b") > 1.5 * explored("a").max(explored("c")));
}

#[test]
fn a_problem_starts_from_the_best_point_of_the_one_before() {
    let project = replayed(bowl);
    project.runner_ok("run e.toml --out run --set search.budget=15 --set search.total_time=100h");
    let points = |kind: &str, order: &str| {
        query(&project, &format!("select x, y from points where kind = '{kind}' and (x > 1 or y > 1) {order}"))
    };
    assert_eq!(points("b", "")[0], points("a", "order by time")[0]);
    assert_eq!(project.rows("show run").len(), 45);
}

#[test]
fn resuming_counts_the_time_that_is_used() {
    let project = replayed(bowl);
    project.runner_ok("run e.toml --out run --set search.total_time=1h");
    let (samples, winners) = (project.rows("show run --samples"), project.rows("show run --best"));
    let resume = |flags: &str| project.runner_ok(&format!("run e.toml --out run --resume {flags}"));
    resume("--set search.total_time=1h").stderr_has("has used its `search.total_time`");
    assert_eq!((project.rows("show run --samples"), project.rows("show run --best")), (samples, winners));

    let journal = project.read("run/journal.jsonl");
    let first_final = journal.find(r#""phase":"final""#).unwrap();
    for cut in [first_final / 2, first_final + 2_000] {
        project.write("run/journal.jsonl", &journal.as_bytes()[..cut]);
        resume("--set search.total_time=1h").stdout_has("3 of 3 problems");
        assert_takes_about(&project, HOUR);
    }

    let (points, finals) = (project.rows("show run").len(), seconds(&project, "phase = 'final'"));
    resume("");
    assert!(project.rows("show run").len() > 2 * points);
    assert_takes_about(&project, 3.0 * HOUR + finals);

    // After a change, the earlier points are gone, and so is the time that they took.
    project.edit("e.toml", "'1%'", "'2%'");
    resume("--set search.total_time=1h");
    assert_takes_about(&project, HOUR);
}

#[test]
fn a_grid_is_measured_in_full_if_it_fits_and_warns_if_not() {
    let project = replayed(bowl);
    let grid = "run e.toml --set search.strategy=grid --set measure.repeat=9";
    project.runner_ok(&format!("{grid} --where 'x == 21 and y == 8'")).stdout_lacks("time allowed");
    let rows = project.rows("show e.toml");
    assert_eq!((column(&rows, "x"), column(&rows, "samples")), (json!([1, 1, 1, 21, 21, 21]), json!(vec![9; 6])));
    project.runner_ok(&format!("{grid} --out run")).stderr_has("ran out before every point of the grid was measured");
    assert_takes_about(&project, 3.0 * HOUR);
}

#[test]
fn each_shard_has_the_whole_time_for_its_problems() {
    let project = replayed(bowl);
    for shard in 1..=3 {
        project.runner_ok(&format!("run e.toml --out run --shard {shard}/3 --set search.total_time=30m"));
    }
    assert_takes_about(&project, 1.5 * HOUR);
    assert_eq!(project.rows("show run --best").len(), 3);
}

#[test]
fn a_program_that_would_overrun_the_total_time_is_ended() {
    let project = TestProject::with(
        "params.n = 1\nbackend.command.run = ['sleep', '500']\nobjective.minimize = 'time'\nsearch.total_time = '6s'",
    );
    assert_failure(&project.run(1)[0], "timeout", "`search.total_time` left no more");
    project.assert_no_live_processes();
}

#[test]
fn plan_shows_the_total_time_and_reproduce_needs_none() {
    let project = replayed(bowl);
    project.runner_ok("plan e.toml").stdout_has("auto, within 3 h 0 min for the whole run");
    project.shell_ok("git init -q && git add . && git commit -qm first");
    project.runner_ok("plan e.toml --against HEAD --format markdown").stdout_has("up to about 3 h 0 min");
    project.runner_ok("plan e.toml --set search.total_time=false").stdout_has("within 200 points for each problem\n");
    project.runner("plan e.toml --set search.total_time=0").exits(2).stderr_has("not a length of time above 0");
    project.runner_ok("run e.toml --out run --set search.total_time=1h");
    project.runner_ok("publish run --to pub");
    assert!(project.read("pub/README.md").contains("The time allowed for"));
    project.runner_ok("reproduce pub --yes --out again");
    assert_eq!(project.rows("show again").len(), 6);
}

#[test]
fn a_budget_or_a_time_that_cuts_a_grid_short_gets_a_warning() {
    let project = TestProject::once(
        "params.a = { from = 1, to = 12 }\nbackend.command.run = ['echo', '{{ 100 - a }}']\nmetrics.v.regex = '(.+)'\n\
         objective = { minimize = 'v', finalists = 2, repeat = 1 }",
    );
    let cut = "ran out before every point of the grid was measured";
    for (search, key) in [
        ("budget=11", Some("budget")),
        ("budget=11,total_time='1h'", Some("budget")),
        ("time='1ns'", Some("time")),
        ("time='1ns',total_time='1h'", Some("time")),
        ("budget=12", None),
        ("budget=12,total_time='1h'", None),
        ("budget=4,strategy='random'", None),
    ] {
        let output = project.runner_ok(&format!("run e.toml --set \"search={{{search}}}\""));
        match key {
            Some(key) => output.stderr_has(&format!("`search.{key}` {cut}")),
            None => output.stderr_lacks(cut),
        };
    }
    project.runner_ok("run e.toml --out run --set search.budget=3");
    project.runner_ok("report run --format markdown").stdout_has(cut);
    project.runner_ok("run e.toml --out run --resume --set search.budget=12").stderr_lacks(cut);
}
