//! Limits on an objective: `objective.subject_to`.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::project::{TestProject, assert_all, number};

/// The rate is 100 n, and p99 is n / 2 ms. Each launch leaves a line in `taken`.
const SERVER: &str = r#"
params.n = { from = 1, to = 8 }
backend.command.shell = "echo {{ n }} >> taken; echo rate {{ 100 * n }} p99 {{ n / 2 }}"
metrics.rate = { regex = 'rate (\S+)', unit = "1/s" }
metrics.p99 = { regex = 'p99 (\S+)', unit = "ms" }
measure = { warmup = 0, repeat = 2 }
[objective]
maximize = "rate"
repeat = 2
finalists = 3
subject_to = { prompt = "p99 < '2 ms'" }
"#;

fn limit(text: &str) -> String {
    format!("--set \"objective.subject_to.prompt={text}\"")
}

fn winners(project: &TestProject, name: &str) -> Value {
    project.column("show e.toml --best", name)
}

fn explored_samples(project: &TestProject) -> f64 {
    number(&project.rows("query \"select count(*) as n from samples where phase = 'explore'\" e.toml")[0], "n")
}

/// Replays 400 points. Speed grows with both parameters and memory with `x`, so a limit on memory binds `x`.
fn replayed(search: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params = {{ x = {{ from = 1, to = 20 }}, y = {{ from = 1, to = 20 }} }}\n\
         backend.replay = {{ file = 'r.csv', noise = '0.1%' }}\nmeasure.repeat = {{ min = 8, max = 8 }}\n\
         objective = {{ minimize = 'time', subject_to.prompt = 'memory < 105' }}\n[search]\nseed = 1\n{search}"
    ));
    let row =
        |(x, y): (i32, i32)| format!("{x},{y},{},{}\n", f64::from(100 + (y - 8).pow(2)) / f64::from(1000 * x), 10 * x);
    let rows: String = (0..400).map(|index| row((index / 20 + 1, index % 20 + 1))).collect();
    project.write("r.csv", format!("x,y,time,memory\n{rows}"));
    project
}

#[test]
fn the_winner_is_the_best_point_within_the_limits_and_the_others_keep_their_figures() {
    let project = TestProject::with(SERVER);
    project.runner_ok("plan e.toml").stdout_has("prompt: p99 < '2 ms'");
    let rows = project.run(0);
    assert_all(&rows, |row| row["status"] == "ok" && number(row, "rate") == 100.0 * number(row, "n"));
    assert_all(&rows, |row| row["feasible"] == (number(row, "n") < 4.0));
    assert_eq!(winners(&project, "n"), json!([3]));
    for (text, best) in [
        ("p99 <= '0.002 s'", 4),
        ("'1 ms' < p99 <= 3 and rate != 600", 5),
        ("p99 < 1 or rate == 700", 7),
        ("p99 < 4 - n / 2", 3),
        ("p99 / rate > 0 and not p99 > 1", 2),
    ] {
        project.runner_ok(&format!("run e.toml --resume {}", limit(text)));
        assert_eq!(winners(&project, "n"), json!([best]), "{text}");
    }
    assert_eq!(explored_samples(&project), 16.0);
}

#[test]
fn a_limit_reads_parameters_and_the_baseline_and_a_baseline_that_misses_it_cannot_win() {
    let project = TestProject::with(&format!("params.budget = [1.2, 2.7]\n{SERVER}per = 'budget'\nbaseline.n = 8"));
    project.runner_ok(&format!("run e.toml {}", limit("p99 < budget")));
    assert_eq!((winners(&project, "n"), winners(&project, "speedup")), (json!([2, 5]), json!([0.25, 0.625])));
    project.runner_ok(&format!("run e.toml --resume {}", limit("p99 <= 0.5 * baseline.p99")));
    assert_eq!(winners(&project, "n"), json!([4, 4]));
}

#[test]
fn a_noisy_baseline_meets_a_limit_that_is_relative_to_itself() {
    let project = TestProject::with(&format!("{}baseline.n = 1", SERVER.replace("n / 2 }}", "n + sample % 2 / 2 }}")));
    project.runner_ok(&format!("run e.toml --set objective.repeat=8 {}", limit("p99 < 1.01 * baseline.p99")));
    assert_eq!(winners(&project, "n"), json!([1]));
}

#[test]
fn one_slow_sample_does_not_make_a_point_infeasible() {
    let project = TestProject::with(&SERVER.replace("{{ n / 2 }}", "{{ 50 if sample == 0 else n / 2 }}"));
    project.runner_ok("run e.toml --set measure.repeat=8 --set search.race=true");
    assert_eq!(winners(&project, "n"), json!([3]));
}

#[test]
fn a_point_that_misses_its_limit_in_fresh_samples_gives_way_to_the_next() {
    let project = TestProject::with(&SERVER.replace("{{ n / 2 }}", "{{ 9 if sample > 1 and n == 3 else n / 2 }}"));
    for finalists in [3, 1] {
        project.runner_ok(&format!("run e.toml --set objective.finalists={finalists}"));
        assert_eq!(winners(&project, "n"), json!([2]));
    }
}

#[test]
fn a_median_within_the_limit_is_not_enough_if_its_interval_reaches_past_it() {
    let project =
        TestProject::with(&SERVER.replace("{{ n / 2 }}", "{{ 2.1 if sample % 3 == 2 and n == 3 else n / 2 }}"));
    let run = project.runner_ok("run e.toml --set objective.repeat=9");
    run.stderr_has("n=3 would improve the answer, but lies too near the limit `prompt`");
    assert_eq!(winners(&project, "n"), json!([2]));
    project.runner("run e.toml --set objective.repeat=9 --set params.n=[3,4]").exits(1);
}

#[test]
fn without_a_feasible_point_the_run_is_negative_and_a_looser_limit_reuses_its_samples() {
    let project = TestProject::with(&format!("{SERVER}[claims]\nfast = 'best().rate > 0'"));
    project
        .runner(&format!("run e.toml {}", limit("p99 < 0.1")))
        .exits(1)
        .stdout_has("fast: inconclusive")
        .stdout_has("nearest miss is n=1");
    assert_eq!(project.read("taken").lines().count(), 16);
    project.runner_ok(&format!("run e.toml --resume {}", limit("p99 < 0.9")));
    assert_eq!((winners(&project, "n"), project.read("taken").lines().count()), (json!([1]), 18));
    // The finalists are the same, so their samples count too.
    project.runner_ok(&format!("run e.toml --resume {}", limit("p99 < 0.8")));
    project.runner(&format!("run e.toml --resume {}", limit("p99 < 0.1"))).exits(1);
    assert_eq!(project.read("taken").lines().count(), 18);
}

#[test]
fn claims_respect_limits() {
    let claims = "[claims]\nbest = 'best().n == 3'\nfast = 'best().rate > 300'\n\
                  feasible = 'at(n=3).feasible and not at(n=4).feasible'";
    let project = TestProject::with(&format!("{SERVER}{claims}"));
    let run = project.runner("run e.toml --set objective.repeat=6");
    run.stdout_has("best: holds").stdout_has("fast: false").stdout_has("feasible: holds");
}

#[test]
fn racing_goes_by_feasible_leaders_and_is_reviewed_when_the_limit_changes() {
    let project = replayed("race = true");
    project.runner_ok("run e.toml --where 'y == 8 or y == 20'");
    assert_eq!((winners(&project, "x"), winners(&project, "y")), (json!([10]), json!([8])));
    let stopped = |x: i32| project.column(&format!("show e.toml --where 'x == {x} and y == 8'"), "stopped");
    assert_eq!([4, 10, 20].map(stopped), [json!(["raced"]), json!(["done"]), json!(["raced"])]);

    let before = explored_samples(&project);
    project.runner_ok("run e.toml --where 'y == 8 or y == 20' --resume");
    assert_eq!(explored_samples(&project), before);
    for (bound, best) in [(45, 4), (205, 20)] {
        let flags = format!("--where 'y == 8 or y == 20' --resume {}", limit(&format!("memory < {bound}")));
        project.runner_ok(&format!("run e.toml {flags}"));
        assert_eq!((winners(&project, "x"), stopped(best)), (json!([best]), json!(["done"])));
    }
}

#[test]
fn every_search_keeps_to_a_limit_and_keeps_its_points_when_that_changes() {
    for search in
        ["strategy = 'auto'\nbudget = 40", "strategy = 'random'\nbudget = 40", "strategy = 'auto'\ntotal_time = 20"]
    {
        let project = replayed(search);
        let points = || project.rows("query 'select x, y from points' e.toml");
        let assert_best_within = |bound: f64| {
            let feasible = project.rows(&format!("show e.toml --where 'memory < {bound}'"));
            let least = feasible.iter().map(|row| number(row, "time")).fold(f64::MAX, f64::min);
            let winner = &project.rows("show e.toml --best")[0];
            assert!(number(winner, "memory") < bound && number(winner, "time") < 1.01 * least, "{search}: {winner}");
        };
        project.runner_ok("run e.toml");
        assert_best_within(105.0);
        let visited = points();
        for _ in 0..2 {
            project.runner_ok(&format!("run e.toml --resume {}", limit("memory < 75")));
            assert_best_within(75.0);
            assert_eq!(points(), visited, "{search}");
        }
        if search.contains("budget") {
            project.runner_ok(&format!("run e.toml --resume --set search.budget=45 {}", limit("memory < 75")));
            assert_eq!((points().len(), &points()[..40]), (45, &visited[..]), "{search}");
        }
    }
}

#[test]
fn shards_keep_to_a_limit_and_to_a_changed_one() {
    for (count, per) in [(2, "--set objective.per=kind"), (3, "--set params.kind=a")] {
        let project = TestProject::with(&format!("params.kind = ['a', 'b']\n{SERVER}"));
        let best = || project.rows("show run --best").iter().map(|row| number(row, "n")).sum::<f64>();
        let problems = if count == 2 { 2.0 } else { 1.0 };
        for shard in 1..=count {
            project.runner_ok(&format!("run e.toml --out run --shard {shard}/{count} {per}"));
        }
        assert_eq!(best(), 3.0 * problems);
        for (text, expected) in [("p99 < 3.9", 7.0), ("p99 < 2", 3.0)] {
            project.runner_ok(&format!("run e.toml --out run --resume {per} {}", limit(text)));
            assert_eq!(best(), expected * problems);
        }
        project.runner_ok(&format!("run e.toml --out run --resume --shard 1/{count} {per} {}", limit("p99 < 9")));
        project.runner_ok("show run --best").stderr_has("the shards had different objectives or limits");
    }
}

#[test]
fn slurm_jobs_share_a_setting_within_the_limits() {
    let cluster = Cluster::start();
    let experiment = SERVER.replace("{{ n / 2 }}", "{{ n * load / 2 }}");
    let project = cluster.project(&format!("params.load = [1, 1.5]\n{experiment}across = 'load'\n[slurm]\njobs = 2"));
    project.runner_ok("run e.toml --on slurm");
    assert_eq!(winners(&project, "n"), json!([2, 2]));
    project.runner_ok(&format!("run e.toml --on slurm --resume {}", limit("p99 < 4")));
    assert_eq!((winners(&project, "n"), explored_samples(&project)), (json!([5, 5]), 32.0));
}

/// Each of 60 problems has ten fast points that are 0.1% over the limit, and one slow one that is far inside it.
#[test]
fn at_five_percent_noise_hardly_a_winner_truly_breaks_its_limit() {
    let project = TestProject::with(
        "params = { trial = { from = 1, to = 60 }, x = { from = 0, to = 10 } }\n\
         backend.replay = { file = 'r.csv', noise = '5%', seed = 1 }\nmeasure = { warmup = 0, repeat = 3 }\n\
         objective = { minimize = 'time', per = 'trial', subject_to.small = 'size < 1000' }",
    );
    let row = |(trial, x): (i32, i32)| format!("{trial},{x},{}\n", if x == 0 { "2,700" } else { "1,1001" });
    let rows: String = (0..660).map(|index| row((index / 11 + 1, index % 11))).collect();
    project.write("r.csv", format!("trial,x,time,size\n{rows}"));
    project.runner_ok("run e.toml");
    let breaking = project.rows("show e.toml --best").iter().filter(|row| row["x"] != 0).count();
    assert!(breaking <= 3, "{breaking} of 60");
}

#[test]
fn a_limit_that_cannot_work_is_refused() {
    let project = TestProject::with(&format!("metrics.note = {{ regex = '(r)', type = 'text' }}\n{SERVER}"));
    for (text, message) in [
        ("p98 < 2", "p99"),
        ("p99", "expected true or false"),
        ("p99 < '2 MiB'", "can't be converted"),
        ("n < 4", "[constraints]"),
        ("note == 'r'", "is text"),
        ("p99 < baseline.p99", "there is no baseline"),
        ("p99 | nonesuch < 2", "nonesuch"),
    ] {
        project.runner(&format!("run e.toml {}", limit(text))).exits(2).stderr_has(message);
    }
    project.runner("run e.toml --set 'objective.subject_to=p99 < 2'").exits(2).stderr_has("needs a name");
    project.edit("e.toml", "maximize = \"rate\"", "");
    project.runner("run e.toml").exits(2).stderr_has("`subject_to` needs something to look for");
    assert_eq!(project.read("taken"), "");
}
