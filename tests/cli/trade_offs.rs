//! Tests of how limits, Pareto fronts and `objective.across` are shown and stored.

use serde_json::{Value, json};

use crate::project::{TestProject, assert_all, assert_cells, column, number, repo_path};

const LIMIT: &str = "objective = { minimize = 'time', subject_to = { small = \"size < '500 B'\" } }";
const FRONT: &str = "objective.minimize = ['time', 'size']";

/// A project in which level k has the time and the size in the file `figures/k`. That file isn't part of the point's
/// identity, so a test can change the figures without making stored settings stale. Level 3 is dominated by level 2.
fn levels(objective: &str) -> TestProject {
    let project = TestProject::with(&format!(
        "params.level = [1, 2, 3, 4]\nbackend.command.run = ['sh', '-c', 'cat figures/{{{{ level }}}}']\n\
         metrics.time = {{ regex = '^(\\S+)', unit = 's' }}\nmetrics.size = {{ regex = ' (\\S+)', unit = 'B' }}\n\
         measure = {{ repeat = 2, warmup = 0 }}\n{objective}\n"
    ));
    for (level, figures) in [(1, "1 900"), (2, "2 400"), (3, "3 450"), (4, "4 200")] {
        project.write(&format!("figures/{level}"), figures);
    }
    project
}

fn stored_levels(project: &TestProject, flags: &str) -> Value {
    project.column(&format!("best e.toml --no-tune {flags}"), "level")
}

fn store_text(project: &TestProject) -> String {
    project.shell_ok("cat results/tuned/e/*.jsonl").stdout
}

#[test]
fn a_point_that_misses_a_limit_keeps_its_figures_and_is_plotted_beyond_the_line() {
    let project = levels(LIMIT);
    let summary = project.runner_ok("run e.toml").stdout_has("level=2 wins").stdout_has("3 of 4 points met the limits");
    let summary = summary.stdout_has("size at 400 B against `small`").stdout_has("┊ small: size < '500 B'");
    let row_of = |mark: char| {
        let mut rows = summary.stdout.lines().filter_map(|line| line.split_once('│')).map(|(_, row)| row);
        rows.find(|row| row.contains(mark)).unwrap()
    };
    assert!(row_of('*').find('*') < row_of('*').find('┊') && row_of('x').find('┊') < row_of('x').find('x'));

    let rows = project.rows("show e.toml");
    assert_eq!(column(&rows, "feasible"), json!([false, true, true, true]));
    assert_cells(&rows[0], json!({"status": "ok", "time": 1.0, "size": 900.0}));
    assert_eq!(project.column("show e.toml --where 'not feasible'", "level"), json!([1]));
    assert_eq!(project.column("query 'select level from points where feasible' e.toml", "level"), json!([2, 3, 4]));
    assert_eq!(project.column("show e.toml --pareto time,size", "level"), json!([2, 4]));
    let page = project.runner_ok("report e.toml").stdout_has("time against size").stdout_has("size &lt; '500 B'");
    assert_eq!([r#"class="limit""#, r#"class="hollow bad""#].map(|it| page.stdout.matches(it).count()), [1, 1]);
    project.runner_ok("report e.toml --format markdown").stdout_has("x misses a limit");
}

#[test]
fn the_column_feasible_needs_limits_and_yields_to_a_users_name() {
    assert!(levels(FRONT).run(0)[0].get("feasible").is_none());
    let project = levels(&format!("{LIMIT}\nderived.feasible = '10 * level'"));
    assert_cells(&project.run(0)[0], json!({"feasible": 10, "runner_feasible": false}));
    assert_eq!(project.column("show e.toml --where 'feasible == 10'", "level"), json!([1]));
    let project = levels(&format!("{LIMIT}\nmetrics.feasible.expr = 'size + 1'"));
    assert_cells(&project.run(0)[0], json!({"feasible": 901.0, "runner_feasible": false}));
}

#[test]
fn without_a_feasible_point_the_nearest_miss_is_named_and_nothing_is_stored() {
    let project = levels(&LIMIT.replace("500", "100"));
    let miss = "The nearest miss is level=4, with size at 200 B against `small`";
    project.runner("run e.toml").exits(1).stdout_has(miss).stdout_has("X nearest miss");
    project.runner("show e.toml --best").stderr_has(miss);
    project.runner_ok("report e.toml").stdout_has("The nearest miss is level=4");
    project.runner("promote e.toml").exits(1).stdout_has("failed");
    project.runner("best e.toml").exits(1).stderr_has(miss);
    assert!(!project.path("results/tuned/e").exists());
}

#[test]
fn the_store_follows_a_limit_that_changes() {
    let project = levels(LIMIT);
    assert_cells(&project.rows("best e.toml")[0], json!({"level": 2, "time": 2.0, "size": 400.0}));
    project.edit("e.toml", "500 B", "300 B");
    project.runner("best e.toml --no-tune").exits(1).stderr_has("stale");
    project.runner("promote e.toml").exits(2).stderr_has("--resume");
    project.runner_ok("run e.toml --resume");
    // The stored setting is faster than the new winner, and must lose all the same.
    project.runner_ok("promote e.toml");
    assert_eq!(stored_levels(&project, ""), json!([4]));
    project.edit("e.toml", "300 B", "1 kB");
    assert_eq!(project.column("best e.toml", "level"), json!([1]));
}

#[test]
fn a_setting_holds_only_for_the_facts_that_its_limits_read() {
    for limit in [
        "subject_to.l = 'size < 250 * host.cores'",
        "subject_to.l = \"size < 250 * host['cores']\"",
        "subject_to.l = 'share < 250'",
        "subject_to.l = 'size < cap'\n[derived]\ncap = '250 * host.cores'",
    ] {
        let formula = if limit.contains("share") { "metrics.share.expr = 'size / host.cores'" } else { "" };
        let project = levels(&format!("{formula}\n[objective]\nminimize = 'time'\n{limit}"));
        assert_eq!(project.column("best e.toml --set host.cores=2", "level"), json!([2]), "{limit}");
        project.runner("best e.toml --no-tune --set host.cores=1").exits(1);
        assert_eq!(project.column("best e.toml --set host.cores=1", "level"), json!([4]), "{limit}");
    }
    let project = levels(&LIMIT.replace("'500 B'", "250 * host.cores"));
    project.runner_ok("best e.toml --set host.cores=2");
    assert_eq!(stored_levels(&project, "--set host.cores=2 --set host.name=other"), json!([2]));
}

#[test]
fn a_setting_is_stale_once_the_baseline_that_its_limit_reads_changes() {
    let project = levels(
        "objective = { minimize = 'time', baseline = { level = 4 }, subject_to.near = 'size < 2.1 * baseline.size' }",
    );
    assert_eq!(project.column("best e.toml", "level"), json!([2]));
    project.edit("e.toml", "cat figures/{{ level }}", "cat figures/{{ level }}{{ \"b\" if level == 4 else \"\" }}");
    project.runner("best e.toml --no-tune").exits(1);
}

#[test]
fn trying_another_limit_evicts_nothing() {
    let project = levels(&format!("{LIMIT}\nprofile.loose.objective.subject_to.small = 'size < 1000'"));
    let tighter = "--set \"objective.subject_to.small='size < 300'\"";
    project.runner_ok("best e.toml");
    project.runner_ok(&format!("run e.toml {tighter}"));
    project.runner_ok("promote e.toml").stderr_lacks("removed");
    assert_eq!(project.column("best e.toml --profile loose", "level"), json!([1]));
    assert_eq!([stored_levels(&project, ""), stored_levels(&project, tighter)], [json!([2]), json!([4])]);
}

#[test]
fn a_reproduction_checks_that_winners_and_fronts_still_meet_their_limits() {
    for objective in ["'time'", "['time', 'size']"] {
        let project = TestProject::with(&format!(
            "params.level = [1, 2, 3]\nbackend.command.shell = 'echo {{{{ level }}}} $((700 - 100 * {{{{ level }}}} + ${{ADD:-0}}))'\n\
             metrics.time = {{ regex = '^(\\S+)', unit = 's' }}\nmetrics.size = {{ regex = ' (\\S+)', unit = 'B' }}\n\
             measure = {{ repeat = 2, warmup = 0 }}\n\
             objective = {{ minimize = {objective}, subject_to.small = 'size < 510' }}\n"
        ));
        project.run(0);
        project.runner_ok("publish e.toml --to out");
        project.runner_ok("reproduce out --yes").stdout_has("subject_to.small: holds");
        let broken = project.shell("ADD=20 \"$RUNNER\" reproduce out --yes").exits(1).stdout_has("Not reproduced");
        broken.stdout_has("subject_to.small: false").stdout_has("at(level=2).size = 520 B").stdout_lacks("differs");
    }
}

#[test]
fn a_near_tie_is_neither_on_the_front_nor_off_it() {
    // Levels 1 and 2 have one size, and times that overlap. Level 3 is clearly dominated, and level 4 clearly is not.
    let claims: String = (1..=4).map(|level| format!("claims.c{level} = 'at(level={level}).on_front'\n")).collect();
    let project = levels(&format!("{FRONT}\n{claims}"));
    project.edit("e.toml", "cat figures/{{ level }}", "sh figures/{{ level }}");
    project.edit("e.toml", "repeat = 2", "repeat = 8");
    for (level, time, size) in [(1, 100, 400), (2, 101, 400), (3, 300, 500), (4, 400, 200)] {
        let script = format!("echo >> calls{level}; echo $(({time} + $(wc -l < calls{level}) % 2 * 10)) {size}");
        project.write(&format!("figures/{level}"), script);
    }
    project.run(0);
    let verdicts = project.column("show e.toml --claims", "verdict");
    assert_eq!(verdicts, json!(["inconclusive", "inconclusive", "false", "holds"]));
}

#[test]
fn export_writes_the_setting_that_a_condition_picks_from_a_front() {
    let project = TestProject::with(
        "params = { length = 8, library = 'generated', width = { offered = true } }\nbackend.fft.device = 'cpu'\n\
         search = { strategy = 'auto', budget = 1 }\nmeasure.repeat = 2\nmetrics.constant.expr = '0 * time + 1'\n\
         objective = { minimize = ['time', 'constant'], repeat = 6 }\n",
    );
    project.runner("export e.toml").exits(2).stderr_has("--where");
    project.runner("export e.toml --where time").exits(2).stderr_has("not a condition");
    project.runner("export e.toml --where 'constant > 1' --out none").exits(1).stderr_has("no stored setting");
    assert!(!project.path("none").exists());
    project.runner_ok("export e.toml --no-tune --where 'constant < 2' --name picked --out made");
    project.shell_ok("cc -c made/picked.c");
}

#[test]
fn a_search_that_an_earlier_release_began_resumes_without_losing_or_repeating_a_sample() {
    let project = TestProject::new();
    let [fixture, cpu] = ["earlier_search/.", "formats/1/cpuinfo"].map(|it| repo_path(&format!("tests/fixtures/{it}")));
    project.shell_ok(&format!("cp -r '{fixture}' '{cpu}' ."));
    let journal = project.read("run/journal.jsonl");
    let lines: Vec<&str> = journal.split_inclusive('\n').collect();
    let samples = || project.rows("query 'select x, y, phase, round from samples' run");
    let all = samples();
    // The journal is cut where an interruption would have left it: early, late, and not at all.
    for length in [lines.len() / 4, lines.len() / 2, lines.len() - 6, lines.len()] {
        project.write("run/journal.jsonl", lines[..length].concat());
        let before = samples();
        let resume = "mount --bind cpuinfo /proc/cpuinfo && \"$RUNNER\" run e.toml --out run --resume";
        project.shell_ok(&format!("unshare --map-root-user --mount sh -c '{resume}'"));
        let after = samples();
        assert!(before.iter().all(|sample| after.contains(sample)), "{length}: {after:?}");
        assert_all(&after, |sample| after.iter().filter(|other| *other == sample).count() == 1);
        assert_eq!(project.rows("show run").len(), 12);
        assert!(length < lines.len() || after == all);
    }
}

#[test]
fn neither_a_baseline_nor_a_winner_that_misses_a_limit_is_stored() {
    let project = levels(&LIMIT.replace("minimize", "baseline = { level = 1 }, minimize"));
    project.run(0);
    project.write("figures/2", "2 600");
    project.runner("promote e.toml").exits(1).stdout_has("the winner misses the limit `small`");
    project.runner("best e.toml --no-tune").exits(1);
    project.write("figures/2", "2 400");
    project.runner_ok("promote e.toml").stdout_has("the baseline misses the limit `small`");
    assert_eq!(stored_levels(&project, ""), json!([2]));
    project.write("figures/2", "2 600");
    project.runner("promote e.toml").exits(1).stderr_has("removed from the store");
    project.runner("best e.toml --no-tune").exits(1);
}

#[test]
fn a_limit_on_the_baseline_is_checked_in_a_promotion_and_is_never_borrowed() {
    let project = levels(
        "params.n = [1]\n[objective]\nminimize = 'time'\nper = 'n'\nignore = 'n'\nbaseline = { level = 4 }\n\
         subject_to = { near = 'size < 2.1 * baseline.size' }",
    );
    assert_eq!(project.column("best e.toml", "level"), json!([2]));
    project.runner("best e.toml --no-tune --for n=2").exits(1);
}

#[test]
fn a_front_is_listed_plotted_and_stored_and_a_condition_picks_from_it() {
    let project = levels(FRONT);
    let summary = project.runner_ok("run e.toml").stdout_has("The Pareto front of time and size has 3 settings.");
    summary.stdout_has("Best in size: level=4").stdout_has("lower left is better").stdout_has("● Pareto front");
    assert_eq!(project.column("show e.toml --best", "level"), json!([1, 2, 4]));
    assert_eq!(project.runner_ok("report e.toml").stdout.matches(r#"class="step s0""#).count(), 4);

    assert_eq!(project.column("promote e.toml", "decision"), json!(["promoted", "promoted", "promoted"]));
    assert_eq!(project.column("best e.toml --no-tune", "size"), json!([900.0, 400.0, 200.0]));
    assert_eq!(stored_levels(&project, "--where \"size < '0.5 kB'\""), json!([2]));
    assert_eq!(stored_levels(&project, "--where \"time_high < '2500 ms'\""), json!([2]));
    assert_eq!(stored_levels(&project, "--where 'level > 1'"), json!([2]));
    assert_eq!(project.runner_ok("best e.toml --where 'size < 300' --format shell").stdout, "level=4\n");
    project.runner("best e.toml --where 'size < 100'").exits(1).stderr_has("no stored setting meets");
    project.runner("best e.toml --where 'sise < 100'").exits(2).stderr_has("did you mean `size`");
    for value in ["size", "size - 400", "level", "size and time"] {
        project.runner(&format!("best e.toml --where '{value}'")).exits(2).stderr_has("is not a condition");
    }
    project.runner("best e.toml --format shell").exits(2).stderr_has("--where");

    project.write("runner.toml", "");
    let tuned = runner::Tuned::new(project.path("e.toml")).store(project.path("results/tuned"));
    let small = tuned.front().unwrap().into_iter().find(|setting| setting.median("size") < Some(500.0));
    assert!(small.unwrap().integer("level") == Some(2) && tuned.find().is_err());
}

#[test]
fn a_stored_front_changes_only_for_a_real_gain_or_a_limit() {
    let project = levels(FRONT);
    project.runner_ok("best e.toml");
    let before = store_text(&project);
    project.write("figures/3", "1.995 401");
    project.run(0);
    assert_eq!(project.column("promote e.toml", "decision"), json!(["kept", "kept", "kept", "discarded"]));
    assert_eq!(store_text(&project), before);

    project.write("figures/3", "1.5 300");
    project.runner_ok("run e.toml --set params.level=[3]");
    project.runner_ok("promote e.toml");
    assert_eq!(stored_levels(&project, ""), json!([1, 3, 4]));
    project.append("e.toml", "objective.subject_to.quick = 'time < 3'\n");
    project.runner("best e.toml --no-tune").exits(1);
    assert_eq!(project.column("best e.toml", "level"), json!([1, 3]));
}

/// Block 2 is 8 times as fast as the baseline for n=1 and half as fast for n=2. Block 3 is the best for n=2.
fn shared_project() -> TestProject {
    let project = TestProject::with(
        "params = { n = [1, 2], block = [1, 2, 3] }\n\
         backend.command.run = ['sh', '-c', 'cat times/{{ n }}-{{ block }}']\nmetrics.time.regex = '(.+)'\n\
         measure = { repeat = 2, warmup = 0 }\n\
         objective = { minimize = 'time', across = 'n', baseline = { block = 1 } }\n",
    );
    for (name, time) in [("1-1", "8"), ("1-2", "1"), ("1-3", "8"), ("2-1", "100"), ("2-2", "200"), ("2-3", "50")] {
        project.write(&format!("times/{name}"), time);
    }
    project
}

#[test]
fn a_shared_setting_is_shown_with_its_geometric_mean_and_its_worst_case() {
    let project = shared_project();
    let summary = project.runner_ok("run e.toml").stdout_has("block=2 wins across n");
    summary.stdout_has("geometric mean speed-up of 2.00×").stdout_has("Its worst case is n=2, at 0.50×");
    let rows = project.rows("show e.toml --best");
    assert_eq!((column(&rows, "block"), column(&rows, "speedup")), (json!([2, 2]), json!([8.0, 0.5])));
    assert_all(&rows, |row| (number(row, "geomean_speedup") - 2.0).abs() < 1e-9);
    assert_cells(&rows[0], json!({"worst_speedup": 0.5, "worst_case": "n=2"}));
}

#[test]
fn a_shared_setting_is_stored_and_replaced_as_a_whole() {
    let project = shared_project();
    assert_eq!(project.column("best e.toml --for n=2", "block"), json!([2]));
    assert_eq!(project.runner_ok("best e.toml --no-tune --format shell").stdout, "block=2\n");
    assert_cells(&project.rows("best e.toml --no-tune --for n=9")[0], json!({"block": 2, "borrowed_from": "n=2"}));

    project.write("times/2-3", "10");
    project.run(0);
    assert_cells(&project.rows("promote e.toml")[0], json!({"decision": "promoted", "picked": "block=3"}));
    assert_eq!(project.column("best e.toml --no-tune", "block"), json!([3, 3]));
    project.edit("e.toml", "n = [1, 2]", "n = [1]");
    project.runner("best e.toml --no-tune").exits(1);
}

fn run_quick(project: &TestProject, name: &str) -> Vec<Value> {
    project.runner_ok(&format!("run '{}' --out run --profile quick", repo_path(&format!("experiments/{name}.toml"))));
    let rows = project.rows("show run");
    assert_all(&rows, |row| row["status"] == "ok");
    rows
}

#[test]
fn zstds_front_gives_up_speed_for_size() {
    let project = TestProject::new();
    run_quick(&project, "compress_front");
    let front = project.rows("show run --best");
    let trades = |pair: &[Value]| ["speed", "size"].iter().all(|it| number(&pair[0], it) >= number(&pair[1], it));
    assert!(front.len() > 1 && front.windows(2).all(trades), "{front:?}");
}

#[test]
fn zstds_conditional_knob_varies_only_when_it_applies() {
    let project = TestProject::new();
    let rows = run_quick(&project, "compress_limit");
    assert_eq!(rows.len(), 3 * (1 + 3));
    assert_all(&rows, |row| (row["long"] == false) == (row["long_match"] == 0));
    assert_all(&rows, |row| row["feasible"] == (number(row, "shrinkage") >= 10.0));
    assert!(rows.iter().any(|row| row["feasible"] == false));
    assert!(number(&project.rows("show run --best")[0], "shrinkage") >= 10.0);
}
