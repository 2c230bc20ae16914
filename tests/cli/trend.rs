//! Tests of `runner trend`, on generated histories and on runs of a script that prints its own figures.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::bisect::{hash, printing, repository};
use crate::project::{TestProject, assert_cells, column, number};

/// A project whose `h.csv` has this header, and the lines that `rows` gives for each commit.
fn history(header: &str, commits: usize, mut rows: impl FnMut(usize) -> String) -> TestProject {
    let project = TestProject::new();
    project.write("h.csv", (0..commits).fold(format!("{header}\n"), |text, commit| text + &rows(commit) + "\n"));
    project
}

/// 100 before the commit `at`, and `new` from it on.
fn step(commit: usize, at: usize, new: u32) -> u32 {
    if commit < at { 100 } else { new }
}

/// A project with 60 series of 200 commits, whose figures are 100 plus what `noise` gives. The odd series rise by
/// `rise` at `c120`.
fn noisy_history(rise: f64, mut noise: impl FnMut(&mut Pcg64) -> f64) -> TestProject {
    let mut random = Pcg64::seed_from_u64(1);
    history("series,commit,time", 60 * 200, |row| {
        let (series, commit) = (row / 200, row % 200);
        let level = if series % 2 == 1 && commit >= 120 { 100.0 + rise } else { 100.0 };
        format!("s{series},c{commit},{}", level + noise(&mut random))
    })
}

fn normal(random: &mut Pcg64) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

#[track_caller]
fn assert_finds_the_planted_steps(project: &TestProject) {
    let index = |row: &Value, name: &str| row[name].as_str().unwrap()[1..].parse::<usize>().unwrap();
    let is_planted = |row: &Value| index(row, "series") % 2 == 1 && index(row, "commit").abs_diff(120) <= 3;
    let (planted, others): (Vec<Value>, Vec<Value>) = project.rows("trend h.csv").into_iter().partition(is_planted);
    assert!(planted.len() >= 28 && others.len() <= 2, "{} planted steps, and {others:?}", planted.len());
}

#[test]
fn steps_are_told_from_outliers_two_modes_rounding_and_correlated_noise() {
    let sometimes = |random: &mut Pcg64, share: f64, size: f64| if random.random_bool(share) { size } else { 0.0 };
    assert_finds_the_planted_steps(&noisy_history(3.0, |random| normal(random) + sometimes(random, 0.05, 40.0)));
    assert_finds_the_planted_steps(&noisy_history(20.0, |random| normal(random) + sometimes(random, 0.3, 10.0)));
    assert_finds_the_planted_steps(&noisy_history(15.0, |random| sometimes(random, 0.2, 5.0)));
    let mut state = 0.0;
    assert_finds_the_planted_steps(&noisy_history(8.0, |random| {
        state = 0.6 * state + normal(random);
        state
    }));
}

#[test]
fn a_step_has_its_series_its_first_commit_and_its_levels() {
    let rows = |c| format!("parse,c{c},{}\nrender,c{c},{}\nload,c{c},100", step(c, 12, 125), step(c, 5, 80));
    let project = history("name,commit,time (ms)", 20, rows);
    let expected = json!([
        {"name": "parse", "commit": "c12", "old": 100.0, "new": 125.0, "ratio": 1.25, "verdict": "worse", "range": "c11..c12", "subject": null},
        {"name": "render", "commit": "c5", "old": 100.0, "new": 80.0, "ratio": 0.8, "verdict": "better", "range": "c4..c5", "subject": null},
    ]);
    assert_eq!(json!(project.rows("trend h.csv")), expected);
    assert_eq!(project.column("trend h.csv --threshold 20%", "name"), json!(["parse"]));
    assert_eq!(project.column("trend h.csv --better higher", "verdict"), json!(["better", "worse"]));
    let text = project.runner_ok("trend h.csv").stdout_has("name=parse: time").stdout_has("125 ms  │");
    text.stdout_has("━━━━").stdout_has("time in 3 series over 20 commits: 2 steps, 1 worse and 1 better.");
}

#[test]
fn the_page_has_a_chart_for_each_series_and_keeps_text_as_text() {
    let project = history("name,commit,time", 20, |c| format!("<b>a,<i>{c},{}\nb,<i>{c},100", step(c, 12, 125)));
    project.runner_ok("trend h.csv --out h.html");
    let page = project.read("h.html");
    assert_eq!((page.matches("<figure").count(), page.matches("<circle").count()), (2, 41));
    assert!(page.contains("commit=&lt;i&gt;12: 100 → 125") && !page.contains("<b>a") && !page.contains("<i>1"));
}

#[test]
fn columns_that_name_a_series_are_told_from_those_that_describe_a_commit() {
    let rows = |c: usize| {
        let (machine, scale) = if c < 20 { ("old", 1) } else { ("new", 3) };
        let row = |n: u32, repeat: u32| {
            let time = scale * n * step(c, if n == 1 { 10 } else { 99 }, 150) + repeat;
            format!("c{c},{},job {c},{machine},{n},{time},{}", ["ann", "bo"][c % 2], n * step(c, 10, 7))
        };
        [row(1, 0), row(1, 0), row(1, 50), row(2, 0)].join("\n")
    };
    let project = history("commit,author,log,machine,n,time,allocs", 30, rows);
    let rows = project.rows("trend h.csv");
    assert_eq!(rows[0].as_object().unwrap().keys().take(3).collect::<Vec<_>>(), ["machine", "n", "commit"]);
    assert_eq!(rows.len(), 1);
    assert_cells(&rows[0], json!({"machine": "old", "n": 1, "commit": "c10", "ratio": 1.5}));
    assert_eq!(project.column("trend h.csv --by n", "commit"), json!(["c10", "c20", "c20"]));
    assert_eq!(project.column("trend h.csv --metric allocs", "ratio"), json!([0.07, 0.07]));
}

#[test]
fn commits_are_ordered_by_git_or_else_by_their_dates() {
    let project = repository(["true"; 8]);
    let row = |c: usize| format!("{},{}\n", &hash(&project, &format!("c{c}"))[..9], step(c, 4, 200));
    project.write("repo/h.csv", format!("commit,time\n{}", [7, 0, 6, 1, 5, 2, 4, 3].map(row).concat()));
    assert_cells(&project.rows("trend repo/h.csv")[0], json!({"subject": "change 4", "ratio": 2.0}));
    let newest_first = |row| format!("c{},2025-01-{:02},{}", 11 - row, 1 + (11 - row) / 3, step(11 - row, 7, 200));
    let rows = history("commit,date,time", 12, newest_first).rows("trend h.csv");
    assert_eq!((column(&rows, "commit"), column(&rows, "ratio")), (json!(["c7"]), json!([2.0])));
}

#[test]
fn a_change_at_the_very_end_is_mentioned_but_is_no_step_yet() {
    let project = history("commit,time", 30, |c| format!("c{c},{}", step(c, 29, 150)));
    project.runner_ok("trend h.csv").stdout_has("no step").stdout_has("+50.0% since c29");
}

#[test]
fn a_history_that_is_too_noisy_to_show_a_step_says_so() {
    let project = history("commit,time", 8, |c| format!("c{c},{}", [100, 160, 110, 170, 190, 120, 200, 130][c]));
    project.runner_ok("trend h.csv").stdout_has("no step").stdout_has("The noise may hide a step of up to about");
    history("commit,time", 8, |c| format!("c{c},100")).runner_ok("trend h.csv").stdout_lacks("noise");
}

#[test]
fn figures_at_or_below_zero_have_a_difference_and_no_ratio() {
    let rows = history("commit,errors", 20, |c| format!("c{c},{}", 100 - step(c, 8, 97))).rows("trend h.csv");
    assert_cells(&rows[0], json!({"commit": "c8", "old": 0.0, "ratio": null, "difference": 3.0, "verdict": null}));
}

#[test]
fn a_file_that_is_no_history_is_refused_with_the_cause() {
    let project = TestProject::new();
    for (text, cause) in [
        ("version,time\n1,2\n", "no column `commit`"),
        ("commit,time\n", "no figures"),
        ("commit,time\na,1\nb,2\n", "no series has 3 commits"),
        ("commit,time\na,1\n,2\n", "h.csv:3"),
        ("commit,time\na,1\nb,fast\n", "h.csv:3"),
        ("commit,size,speed\na,1,2\n", "`--metric`, among: size, speed"),
    ] {
        project.write("h.csv", text);
        project.runner("trend h.csv").exits(2).stderr_has(cause);
    }
    project.runner("trend h.csv --where n==1").exits(2).stderr_has("need `--measure`");
    project.runner("trend h.csv --measure a..b").exits(2).stderr_has("one experiment file");
}

/// Measures the commits with these tags, in this order.
fn run_at(project: &TestProject, tags: &str, flags: &str) {
    let run = format!("\"$RUNNER\" run e.toml --set measure.repeat=1 {flags}");
    project.shell_ok(&format!(
        "set -e; cd repo; for tag in {tags}; do git checkout -q $tag; {run}; done; git checkout -q main"
    ));
}

#[test]
fn an_experiments_runs_and_published_folders_are_read_in_commit_order() {
    let project = repository(printing(&[100, 100, 100, 100, 130, 130, 130, 130]));
    run_at(&project, "c5 c0 c7 c1 c6 c2 c4", "");
    project.shell_ok(
        "\"$RUNNER\" publish repo/e.toml --to results/history/c4 && rm -r \"$(ls -d results/runs/* | tail -1)\"",
    );
    project.write("repo/job.sh", "echo 999\n");
    project.runner_ok("run repo/e.toml --set measure.repeat=1");
    let range = format!("{}..{}", &hash(&project, "c2")[..7], &hash(&project, "c4")[..7]);
    let expected = json!({"n": 1, "commit": hash(&project, "c4"), "subject": "change 4", "ratio": 1.3, "range": range});
    let rows = project.rows("trend repo/e.toml");
    assert_eq!(rows.len(), 1);
    assert_cells(&rows[0], expected);
    project
        .runner_ok("trend repo/e.toml")
        .stdout_has("over 7 commits")
        .stderr_has("1 of 8 runs are left out as made with uncommitted");
    project.runner("trend repo/e.toml --metric tim").exits(2).stderr_has("did you mean `time`");
}

#[test]
fn a_change_of_hardware_starts_a_new_series() {
    let project = repository(printing(&[100, 100, 100, 300, 300, 300]));
    run_at(&project, "c0 c1 c2", "");
    project.shell_ok(
        "set -e; cd repo; for tag in c3 c4 c5; do git checkout -q $tag; \
         taskset -c \"$(taskset -cp $$ | sed 's/.*[ ,-]//')\" \"$RUNNER\" run e.toml --set measure.repeat=1; done",
    );
    project.runner_ok("trend repo/e.toml").stdout_has("in 2 series over 6 commits: no step").stdout_has("hardware=");
}

#[test]
fn a_range_is_measured_in_shared_rounds_so_that_drift_makes_no_step() {
    // Every launch is 1% of the first one slower than the one before it.
    let job =
        |level| format!("echo >> \"$PROJECT/launches\"; echo $(({level} * (100 + $(wc -l < \"$PROJECT/launches\"))))");
    let project = repository([job(100), job(100), "exit 1".into(), job(100), job(120), job(100)]);
    let rows = project.rows("trend repo/e.toml --measure c0..c5 --threshold 5%");
    assert_eq!(column(&rows, "subject"), json!(["change 4", "change 5"]));
    assert!((number(&rows[0], "ratio") - 1.2).abs() < 0.03, "{rows:?}");
    let again = project.runner_ok("trend repo/e.toml --measure c0..c5 --threshold 5% --resume --format json");
    assert_eq!(serde_json::from_str::<Vec<Value>>(&again.stdout).unwrap(), rows);
    again.stderr_has(&format!("left out there: {}", &hash(&project, "c2")[..7]));
    assert_eq!(project.read("launches").len(), 5 * 21, "each commit has one warm-up and 20 samples");
    assert_eq!(project.path("cache/runner/checkouts").read_dir().unwrap().count(), 0);
}

#[test]
fn of_a_long_range_evenly_spaced_commits_are_measured() {
    let project = repository(printing(&[100, 100, 100, 120, 120]));
    let line = "trend repo/e.toml --measure c0..c4 --max-commits 3 --rounds 4";
    let range = format!("{}..{}", &hash(&project, "c2")[..7], &hash(&project, "c4")[..7]);
    project.runner_ok(line).stdout_has(&range).stderr_has("only 3 of the 5 commits");
}
