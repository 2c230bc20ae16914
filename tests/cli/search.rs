//! Tests of searches with a budget, on synthetic spaces.

use serde_json::{Value, json};

use crate::project::{TestProject, assert_all, number};

/// A project that replays 1,800 points. The least time, 1, is at x = 21, y = 8 and layout "b". Points with y > 27 fail.
fn quadratic_space(search: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params = {{ x = {{ from = 1, to = 30 }}, y = {{ from = 1, to = 30 }}, layout = ['a', 'b'] }}\n\
         constraints.skip = 'x != y'\nbackend.replay.file = 'r.csv'\nobjective.minimize = 'time'\n[search]\nseed = 1\n\
         {search}"
    ));
    let row = |x: i32, y: i32, layout| {
        let time = 1.0 + f64::from((x - 21).pow(2) + (y - 8).pow(2)) / 100.0 + if layout == "a" { 0.5 } else { 0.0 };
        format!("{x},{y},{layout},{}\n", if y > 27 { String::new() } else { time.to_string() })
    };
    let rows = (0..1800).map(|index| row(index % 30 + 1, index / 30 % 30 + 1, ["a", "b"][index as usize / 900]));
    project.write("r.csv", format!("x,y,layout,time\n{}", rows.collect::<String>()));
    project
}

fn visited_points(project: &TestProject, flags: &str) -> Vec<Value> {
    project.runner_ok(&format!("run e.toml {flags}"));
    project.rows("query 'select x, y, layout from points' e.toml")
}

fn best_time(project: &TestProject) -> f64 {
    number(&project.rows("show e.toml --best")[0], "time")
}

#[test]
fn auto_finds_the_best_within_its_budget_and_plots_its_progress() {
    let project = quadratic_space("strategy = 'auto'\nbudget = 80");
    project.runner_ok("run e.toml").stdout_has("best so far: time").stdout_has("points visited");
    let rows = project.rows("show e.toml");
    assert_eq!(rows.len(), 80);
    assert!(rows.iter().all(|row| row["x"] != row["y"]) && rows.iter().any(|row| row["stopped"] == "raced"));
    assert_eq!(best_time(&project), 1.0);
}

#[test]
fn a_seed_fixes_the_points_and_a_resumed_search_goes_on_where_it_stopped() {
    for strategy in ["auto", "random", "grid"] {
        let project = quadratic_space(&format!("strategy = '{strategy}'\nbudget = 30"));
        let whole = visited_points(&project, "");
        assert_eq!(visited_points(&project, "--set search.budget=13"), whole[..13]);
        assert_eq!(visited_points(&project, "--resume"), whole, "{strategy}");
        assert_eq!(visited_points(&project, "--set search.seed=2") == whole, strategy == "grid");

        project.runner_ok("run e.toml --out cut");
        let journal = project.read("cut/journal.jsonl");
        project.write("cut/journal.jsonl", &journal.as_bytes()[..journal.len() / 3]);
        project.runner_ok("run e.toml --out cut --resume");
        assert_eq!(project.rows("query 'select x, y, layout from points' cut"), whole, "{strategy}");
    }
}

#[test]
fn each_problem_has_its_own_budget_which_includes_the_baseline() {
    let project = quadratic_space("strategy = 'auto'\nbudget = 9");
    let rows =
        visited_points(&project, "--set objective.per=layout --set objective.baseline={x=1,y=2} --where 'x > 10'");
    assert_eq!(rows.len(), 18);
    assert_eq!(rows.iter().filter(|row| number(row, "x") <= 10.0).count(), 2);
    assert_eq!(project.column("show e.toml --best", "layout"), json!(["a", "b"]));
}

#[test]
fn a_time_limit_ends_a_search_and_holds_across_invocations() {
    let project = TestProject::with(
        "params.n = { from = 1, to = 100000 }\nbackend.command.run = ['sleep', '0.01']\nmeasure.repeat = 1\n\
         objective.minimize = 'time'\nsearch = { strategy = 'auto', time = '300ms' }",
    );
    let visited = project.run(0).len();
    assert!((1..=15).contains(&visited), "{visited}");
    project.runner_ok("run e.toml --resume");
    assert_eq!(project.rows("show e.toml").len(), visited);
}

#[test]
fn a_warm_start_guides_the_search_but_its_points_are_not_reported() {
    let project = quadratic_space("strategy = 'auto'\nbudget = 5");
    project.runner_ok("run e.toml --out earlier --set search.budget=60");
    project.write("other.csv", project.read("r.csv"));
    project.write("r.csv", project.read("r.csv").replace(",1.", ",1.0"));
    visited_points(&project, "");
    let cold = best_time(&project);
    for source in ["earlier", "other.csv"] {
        assert_eq!(visited_points(&project, &format!("--set search.warm_start=[\\'{source}\\']")).len(), 5);
        assert!(best_time(&project) < 1.005 && best_time(&project) < cold, "{source}");
    }
    project.runner("run e.toml --set search.warm_start=[\\'absent\\']").exits(2).stderr_has("warm start");
}

#[test]
fn degenerate_searches_end_cleanly() {
    for strategy in ["auto", "random"] {
        let project = quadratic_space(&format!("strategy = '{strategy}'\nbudget = 50"));
        assert_eq!(visited_points(&project, "--set search.budget=1 --set params.y=[1,2]").len(), 1);
        assert_eq!(visited_points(&project, "--set params.x=[1,2] --set params.y=[1,2]").len(), 4);
        assert_eq!(visited_points(&project, "--set params.x=1 --set params.y=2 --set params.layout=a").len(), 1);
        project.runner("run e.toml --set params.y=[29,30]").exits(1).stdout_has("No winner");
        project.runner("run e.toml --set constraints.never=x>99").exits(2).stderr_has("`never` rejects");
    }
}

#[test]
fn a_grid_too_large_to_list_is_counted_and_searched() {
    let axes: String =
        ["a", "b", "c", "d", "e"].iter().map(|name| format!("{name} = {{ from = 1, to = 1000 }}\n")).collect();
    let project = TestProject::with(&format!(
        "[params]\n{axes}f = {{ values = '[a, a + 1]' }}\n[constraints]\nordered = 'b < c'\n[backend.command]\n\
         run = ['echo', '{{{{ a + b + c }}}}']\n[metrics]\nsum = {{ regex = '(.+)' }}\n[measure]\nrepeat = 1\n\
         [objective]\nminimize = 'sum'\n[search]\nstrategy = 'auto'\nbudget = 25"
    ));
    assert_eq!(project.runner_ok("plan e.toml --count").stdout, "999000000000000\n");
    let plan = project.runner_ok("plan e.toml");
    plan.stdout_has("ordered rejects 1,001,000,000,000,000 points").stdout_has("auto, within 25 points");
    let rows = project.run(0);
    assert_eq!(rows.len(), 25);
    assert_all(&rows, |row| number(row, "b") < number(row, "c"));
    assert_all(&rows, |row| [0.0, 1.0].contains(&(number(row, "f") - number(row, "a"))));
    project
        .runner("run e.toml --set constraints.never=a+b+c+d+e<0")
        .exits(2)
        .stderr_has("no point that meets the constraints");
}
