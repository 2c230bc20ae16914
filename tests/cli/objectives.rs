//! Several objectives, and one setting for many problems.

use std::collections::BTreeSet;

use serde_json::json;

use crate::project::{TestProject, assert_all, number};

/// Replays a compressor. A higher level is slower and smaller, and any `waste` makes it slower alone.
fn compressor(objective: &str, search: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params = {{ level = {{ from = 1, to = 14 }}, waste = [0, 1, 2] }}\nbackend.replay.file = 'r.csv'\n\
         metrics.speed.expr = '1 / time'\n[objective]\n{objective}\n[search]\nseed = 1\n{search}"
    ));
    let row =
        |(level, waste): (i32, i32)| format!("{level},{waste},{},{}\n", level * (1 + 3 * waste), 200 - 10 * level);
    let rows: String = (0..42).map(|index| row((index / 3 + 1, index % 3))).collect();
    project.write("r.csv", format!("level,waste,time,size\n{rows}"));
    project
}

/// The levels of the points without waste that were measured in a final stage.
fn fresh_levels(project: &TestProject) -> BTreeSet<i64> {
    let rows = project.rows("query \"select level from samples where phase = 'final' and waste = 0\" e.toml");
    rows.iter().map(|row| number(row, "level") as i64).collect()
}

#[test]
fn the_whole_front_is_measured_afresh_and_racing_spares_it() {
    for (objective, search) in [
        ("minimize = ['time', 'size']", "race = true"),
        ("minimize = 'size'\nmaximize = 'speed'", "strategy = 'random'"),
        ("maximize = ['speed']\nminimize = ['size']", "strategy = 'auto'"),
        ("minimize = ['time', 'size']", "strategy = 'auto'\ntotal_time = '1h'"),
    ] {
        let claims = "[claims]\nfront = 'at(level=14, waste=0).on_front and not at(level=1, waste=1).on_front'";
        let project = compressor(objective, &format!("{search}\n{claims}"));
        project.runner_ok("run e.toml").stdout_has("front: holds");
        assert_eq!(fresh_levels(&project), (1..=14).collect(), "{search}");
        let front = project.rows("show e.toml --best");
        assert!(front.len() == 14 && front.iter().all(|row| row["waste"] == 0), "{search}: {front:?}");
        let rows = project.rows("show e.toml");
        assert_all(&rows, |row| row["waste"] != 0 || row["stopped"] == "done");
        assert!(rows.iter().any(|row| row["stopped"] == "raced"), "{search}");
        let journal = project.rows("show e.toml --samples").len();
        project.runner_ok("run e.toml --resume");
        assert_eq!(project.rows("show e.toml --samples").len(), journal, "{search}");
    }
}

#[test]
fn a_front_keeps_to_limits_and_to_a_number_of_finalists() {
    let objective = "minimize = ['time', 'size']\nsubject_to.small = 'size <= 150'";
    let claims = "[claims]\nfront = 'at(level=5, waste=0).on_front and not at(level=4, waste=0).on_front'";
    let project = compressor(objective, claims);
    project.runner_ok("run e.toml").stdout_has("front: holds");
    project.runner("run e.toml --set objective.subject_to.small='size < 1'").exits(1);
    project.runner_ok("run e.toml --set objective.finalists=3");
    assert_eq!(fresh_levels(&project), [5, 9, 14].into());
}

#[test]
fn objectives_that_cannot_work_are_refused() {
    for (objective, message) in [
        ("minimize = ['time', 'sise']", "`size`"),
        ("minimize = ['time', 'size']\nmaximize = 'size'", "`size` is an objective twice"),
        ("minimize = ['time', 'size']\n[claims]\nc = 'best().time < 1'", "no single `best`"),
        ("across = 'level'", "`across` needs something to look for"),
        ("minimize = 'time'\nacross = 'levl'", "`level`"),
        ("minimize = 'time'\nacross = 'level'\nper = 'level'", "in both `per` and `across`"),
        ("minimize = 'time'\nacross = 'level'\nbaseline.level = 1", "or from `across`"),
    ] {
        compressor(objective, "").runner("run e.toml").exits(2).stderr_has(message);
    }
}

/// Replays five tiles on two sizes, on two machines of which `b` is slow with tile 3. Tile 1 is the baseline, 2 is best
/// for the small size, 4 for the large one and in total time, 5 fails on the large one, and 3 has the best geometric
/// mean speed-up: √(8 × 2) = 4.
fn tiles(rest: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params = {{ machine = 'a', n = [1, 100], tile = [1, 2, 3, 4, 5] }}\nbackend.replay.file = 'r.csv'\n\
         [objective]\nminimize = 'time'\nacross = 'n'\nbaseline.tile = 1\n{rest}"
    ));
    let rows = "1,1,16,1\n1,2,1,1\n1,3,2,1\n1,4,16,1\n1,5,0.1,1\n100,1,1600,1\n100,2,3200,2\n100,3,800,9\n100,4,400,3\n100,5,,";
    let on = |machine: &str| rows.lines().map(|row| format!("{machine},{row}\n")).collect::<String>();
    project.write("r.csv", format!("machine,n,tile,time,memory\n{}{}", on("a"), on("b").replace(",3,2,", ",3,20,")));
    project
}

#[test]
fn across_chooses_the_setting_with_the_best_geometric_mean_with_every_strategy() {
    let claims = "[claims]\ntile = 'best().tile == 3'\nmean = '3.99 < best().speedup < 4.01'\n\
                  worst = 'best().worst_speedup == 2'\neach = 'best(n=1).speedup == 8'\nvague = 'best().time > 0'";
    for search in
        ["", "race = true", "strategy = 'random'", "strategy = 'auto'", "strategy = 'auto'\ntotal_time = '1h'"]
    {
        let project = tiles(&format!("{claims}\n[search]\n{search}"));
        for flags in ["", "--resume"] {
            let run = project.runner_ok(&format!("run e.toml {flags}"));
            let run = run.stdout_has("tile: holds").stdout_has("mean: holds").stdout_has("worst: holds");
            run.stdout_has("each: holds").stdout_has("vague: inconclusive");
            assert_eq!(project.rows("show e.toml").len(), 10);
        }
    }
}

#[test]
fn across_needs_no_baseline_and_may_have_several_objectives() {
    let project = tiles("");
    project.edit("e.toml", "baseline.tile = 1", "");
    // The best times are 0.1 and 400, and tile 3 takes 2 and 800.
    project.runner_ok("run e.toml").stdout_has("0.05");
    assert_eq!(project.column("show e.toml --best", "tile"), json!([3, 3]));
    project.runner_ok("run e.toml --resume --set \"objective.minimize=['time','memory']\"");
    let front: BTreeSet<i64> =
        project.rows("show e.toml --best").iter().map(|row| number(row, "tile") as i64).collect();
    assert_eq!(front, [1, 2, 3].into());
}

#[test]
fn across_works_within_each_value_of_per_and_under_limits_in_every_problem() {
    let project = tiles("per = 'machine'");
    let flags = "--set \"params.machine=['a','b']\"";
    project.runner_ok(&format!("plan e.toml {flags}")).stdout_has("minimize time per machine across n");
    project.runner_ok(&format!("run e.toml {flags}"));
    assert_eq!(project.column("show e.toml --best", "tile"), json!([3, 3, 2, 2]));
    project.runner_ok(&format!("run e.toml {flags} --resume --set 'objective.subject_to.small=memory < 5'"));
    assert_eq!(project.column("show e.toml --best", "tile"), json!([2, 2, 2, 2]));
}

#[test]
fn a_setting_that_some_problem_lacks_cannot_win_and_costs_no_budget() {
    let project = tiles("[constraints]\nfits = 'tile != 3 or n > 1'");
    for (flags, points) in [("", 9), ("--set search.strategy=random --set search.budget=4", 8)] {
        project.runner_ok(&format!("run e.toml {flags}"));
        assert_eq!(project.column("show e.toml --best", "tile"), json!([2, 2]));
        assert_eq!(project.rows("show e.toml").len(), points);
    }
    project.edit("e.toml", "baseline.tile = 1", "");
    project.edit("e.toml", "tile != 3 or n > 1", "(tile < 3) == (n == 1)");
    project.runner("run e.toml").exits(1).stderr_has("for every value of `n`");
    project.runner("run e.toml --set search.strategy=auto").exits(2).stderr_has("for every value of `n`");
}

#[test]
fn an_interrupted_search_for_one_setting_visits_the_same_points() {
    let project = compressor("minimize = 'time'\nacross = 'waste'", "strategy = 'auto'\nbudget = 12");
    let points = || project.rows("query 'select level, waste from points' run");
    project.runner_ok("run e.toml --out run");
    let (whole, journal) = (points(), project.read("run/journal.jsonl"));
    assert_eq!(whole.len(), 36);
    project.write("run/journal.jsonl", &journal.as_bytes()[..journal.len() / 3]);
    project.runner_ok("run e.toml --out run --resume");
    assert_eq!(points(), whole);
}

#[test]
fn a_point_without_a_geometric_mean_fails_until_across_is_removed() {
    let project = tiles("");
    project.edit("r.csv", "a,1,2,1,", "a,1,2,0,");
    project.runner_ok("run e.toml").stderr_has("`objective.across` needs values above 0");
    project.edit("e.toml", "across", "per");
    project.runner_ok("run e.toml --resume");
    assert_eq!(project.column("show e.toml --best", "tile"), json!([2, 4]));
}

#[test]
fn shards_find_the_same_setting() {
    for search in ["race = true", "strategy = 'random'"] {
        let project = tiles(&format!("[search]\n{search}"));
        (1..=3).for_each(|shard| _ = project.runner_ok(&format!("run e.toml --out run --shard {shard}/3")));
        assert_eq!(project.column("show run --best", "tile"), json!([3, 3]), "{search}");
    }
}
