//! Searches within a budget, on spaces made up here.

use serde_json::{Value, json};

use crate::lab::{Lab, column, number};

/// 1,800 points whose least time, 1, is at x = 21, y = 8 and the layout "b". Those with y above 27 fail.
fn bowl(search: &str) -> Lab {
    let lab = Lab::with(&format!(
        "params = {{ x = {{ from = 1, to = 30 }}, y = {{ from = 1, to = 30 }}, layout = ['a', 'b'] }}\nconstraints.skip = 'x != y'\n\
         backend.replay.file = 'r.csv'\nobjective.minimize = 'time'\n[search]\nseed = 1\n{search}"
    ));
    let row = |x: i32, y: i32, layout| {
        let time = 1.0 + f64::from((x - 21).pow(2) + (y - 8).pow(2)) / 100.0 + if layout == "a" { 0.5 } else { 0.0 };
        format!("{x},{y},{layout},{}\n", if y > 27 { String::new() } else { time.to_string() })
    };
    lab.write(
        "r.csv",
        "x,y,layout,time\n".to_owned()
            + &(0..1800)
                .map(|index| row(index % 30 + 1, index / 30 % 30 + 1, ["a", "b"][index as usize / 900]))
                .collect::<String>(),
    );
    lab
}

fn visits(lab: &Lab, flags: &str) -> Vec<Value> {
    lab.runner(&format!("run e.toml {flags}")).exits(0);
    lab.rows("query 'select x, y, layout from points' e.toml")
}

fn best(lab: &Lab) -> f64 {
    number(&lab.rows("show e.toml --best")[0], "time")
}

#[test]
fn auto_finds_the_best_within_its_budget_and_plots_the_way() {
    let lab = bowl("strategy = 'auto'\nbudget = 80");
    lab.runner("run e.toml").exits(0).prints("best so far: time").prints("points visited");
    let rows = lab.rows("show e.toml");
    assert!(
        rows.len() == 80
            && rows.iter().all(|row| row["x"] != row["y"])
            && rows.iter().any(|row| row["stopped"] == "raced")
    );
    assert_eq!(best(&lab), 1.0);
}

#[test]
fn a_seed_fixes_the_points_and_a_resumed_search_goes_on_where_it_stopped() {
    for strategy in ["auto", "random", "grid"] {
        let lab = bowl(&format!("strategy = '{strategy}'\nbudget = 30"));
        let whole = visits(&lab, "");
        assert_eq!(visits(&lab, "--set search.budget=13"), whole[..13]);
        assert_eq!(visits(&lab, "--resume"), whole, "{strategy}");
        assert_eq!(visits(&lab, "--set search.seed=2") == whole, strategy == "grid");

        lab.runner("run e.toml --out cut").exits(0);
        let journal = lab.read("cut/journal.jsonl");
        lab.write("cut/journal.jsonl", &journal.as_bytes()[..journal.len() / 3]);
        lab.runner("run e.toml --out cut --resume").exits(0);
        assert_eq!(lab.rows("query 'select x, y, layout from points' cut"), whole, "{strategy}");
    }
}

#[test]
fn each_problem_has_its_own_budget_which_includes_the_baseline() {
    let lab = bowl("strategy = 'auto'\nbudget = 9");
    let rows = visits(&lab, "--set objective.per=layout --set objective.baseline={x=1,y=2} --where 'x > 10'");
    assert_eq!(rows.len(), 18);
    assert_eq!(rows.iter().filter(|row| number(row, "x") <= 10.0).count(), 2);
    assert_eq!(column(&lab.rows("show e.toml --best"), "layout"), json!(["a", "b"]));
}

#[test]
fn a_time_limit_ends_a_search_and_holds_across_sittings() {
    let lab = Lab::with(
        "params.n = { from = 1, to = 100000 }\nbackend.command.run = ['sleep', '0.01']\nmeasure.repeat = 1\nobjective.minimize = 'time'\nsearch = { strategy = 'auto', time = '300ms' }",
    );
    let visited = lab.run(0).len();
    assert!((1..=15).contains(&visited), "{visited}");
    lab.runner("run e.toml --resume").exits(0);
    assert_eq!(lab.rows("show e.toml").len(), visited);
}

#[test]
fn a_warm_start_guides_but_is_never_reported() {
    let lab = bowl("strategy = 'auto'\nbudget = 5");
    lab.runner("run e.toml --out earlier --set search.budget=60").exits(0);
    lab.write("other.csv", lab.read("r.csv"));
    lab.write("r.csv", lab.read("r.csv").replace(",1.", ",1.0"));
    visits(&lab, "");
    let cold = best(&lab);
    for source in ["earlier", "other.csv"] {
        assert_eq!(visits(&lab, &format!("--set search.warm_start=[\\'{source}\\']")).len(), 5);
        assert!(best(&lab) < 1.005 && best(&lab) < cold, "{source}");
    }
    lab.runner("run e.toml --set search.warm_start=[\\'absent\\']").exits(2).says("warm start");
}

#[test]
fn degenerate_searches_end_cleanly() {
    for strategy in ["auto", "random"] {
        let lab = bowl(&format!("strategy = '{strategy}'\nbudget = 50"));
        assert_eq!(visits(&lab, "--set search.budget=1 --set params.y=[1,2]").len(), 1);
        assert_eq!(visits(&lab, "--set params.x=[1,2] --set params.y=[1,2]").len(), 4);
        assert_eq!(visits(&lab, "--set params.x=1 --set params.y=2 --set params.layout=a").len(), 1);
        lab.runner("run e.toml --set params.y=[29,30]").exits(1).prints("No winner");
        lab.runner("run e.toml --set constraints.never=x>99").exits(2).says("`never` rejects");
    }
}

#[test]
fn a_grid_too_large_to_list_is_counted_and_searched() {
    let axes: String =
        ["a", "b", "c", "d", "e"].iter().map(|name| format!("{name} = {{ from = 1, to = 1000 }}\n")).collect();
    let lab = Lab::with(&format!(
        "[params]\n{axes}f = {{ values = '[a, a + 1]' }}\n[constraints]\nordered = 'b < c'\n[backend.command]\nrun = ['echo', '{{{{ a + b + c }}}}']\n[metrics]\nsum = {{ regex = '(.+)' }}\n\
         [measure]\nrepeat = 1\n[objective]\nminimize = 'sum'\n[search]\nstrategy = 'auto'\nbudget = 25"
    ));
    assert_eq!(lab.runner("plan e.toml --count").exits(0).stdout, "999000000000000\n");
    lab.runner("plan e.toml")
        .exits(0)
        .prints("ordered rejects 1,001,000,000,000,000 points")
        .prints("auto, within 25 points");
    let rows = lab.run(0);
    assert!(
        rows.len() == 25
            && rows.iter().all(|row| number(row, "b") < number(row, "c")
                && [0.0, 1.0].contains(&(number(row, "f") - number(row, "a"))))
    );
    lab.runner("run e.toml --set constraints.never=a+b+c+d+e<0").exits(2).says("no point that meets the constraints");
}
