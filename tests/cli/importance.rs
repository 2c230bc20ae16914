//! Tests of the section on which knobs mattered, and of the warning for a winner on the edge of an axis.

use crate::project::{CommandOutput, TestProject};

/// A project that replays `time` for the parameters `a`, `b`, `c` and `d`, which run from 1 to their `levels`.
fn replayed(levels: [u32; 4], settings: &str, time: impl Fn([f64; 4]) -> f64) -> TestProject {
    let axis = |(name, levels)| format!("params.{name} = {{ from = 1, to = {levels} }}\n");
    let axes: String = ["a", "b", "c", "d"].into_iter().zip(levels).map(axis).collect();
    let project = TestProject::with(&format!("{axes}backend.replay.file = 'r.csv'\n{settings}"));
    let row = |mut index: u32| {
        let point = levels.map(|levels| {
            let level = index % levels;
            index /= levels;
            f64::from(level + 1)
        });
        format!("{},{}\n", point.map(|value| value.to_string()).join(","), time(point))
    };
    project.write("r.csv", format!("a,b,c,d,time\n{}", (0..levels.iter().product()).map(row).collect::<String>()));
    project
}

/// The knobs in the summary's table, each with its effect.
fn effects(output: &CommandOutput) -> Vec<(String, f64)> {
    let (_, section) = output.stdout.split_once("Which knobs mattered\n").expect(&output.stdout);
    let row = |line: &str| {
        let (knob, rest) = line.split_once("  ")?;
        Some((knob.into(), rest.split_whitespace().next()?.trim_end_matches('×').parse().ok()?))
    };
    section.lines().take_while(|line| !line.is_empty()).filter_map(row).collect()
}

#[track_caller]
fn assert_effects(output: &CommandOutput, expected: &[(&str, f64)]) {
    let found = effects(output);
    let matches = |(found, expected): (&(String, f64), &(&str, f64))| {
        found.0 == expected.0 && (found.1 / expected.1 - 1.0).abs() < 0.05
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(matches), "{}", output.stdout);
}

#[test]
fn the_summary_and_the_reports_rank_the_knobs_and_name_those_without_an_effect() {
    let time = |[_, b, c, _]: [f64; 4]| c * (1.0 + 0.1 * (b - 1.0));
    let project = replayed([3, 3, 4, 1], "backend.replay.noise = '2%'\nmeasure.repeat = 3", time);
    let output = project.runner_ok("run e.toml").stdout_has("No clear effect on time in 36 points: a.");
    assert_effects(&output, &[("c", 4.0), ("b", 1.2)]);
    let markdown = project.runner_ok("report e.toml --format markdown");
    markdown.stdout_has("### Which knobs mattered").stdout_has("| knob | effect |").stdout_has("points: a.");
    project.runner_ok("report e.toml").stdout_has("Which knobs mattered").stdout_has("Gaussian process");
    project.runner_ok("run e.toml --where a==1").stdout_lacks("knobs");
}

#[test]
fn eight_points_are_enough_and_a_pure_interaction_counts() {
    let settings = "backend.replay.noise = '1%'\nmeasure.repeat = 5";
    let project = replayed([2, 2, 2, 1], settings, |[a, b, ..]| if a == b { 1.0 } else { 2.0 });
    let output = project.runner_ok("run e.toml").stdout_has("8 points: c.");
    assert!(effects(&output).iter().map(|(_, effect)| (effect - 2.0).abs() < 0.1).eq([true; 2]), "{output:?}");
    let project = replayed([2, 2, 2, 1], settings, |[a, b, c, _]| a * a * b + c);
    assert_eq!(effects(&project.runner_ok("run e.toml")).len(), 3);
}

#[test]
fn noise_credits_no_knob() {
    for (seed, settings) in (0..).zip(["measure.repeat = 1", "measure.repeat = 8", "search.strategy = 'auto'"]) {
        let common = format!("backend.replay.noise = '20%'\nbackend.replay.seed = {seed}\nobjective.minimize = 'time'");
        let project = replayed([3, 3, 3, 1], &format!("{common}\nsearch.seed = 1\n{settings}"), |_| 1.0);
        let output = project.runner_ok("run e.toml").stdout_has("points: a, b, c.").stderr_lacks("edge");
        assert_effects(&output, &[]);
    }
}

#[test]
fn a_search_credits_no_knob_that_only_came_along_with_a_good_region() {
    let time = |[a, b, ..]: [f64; 4]| 1.0 + (a - b).abs() / 3.0 + (a - 9.0).powi(2) / 20.0;
    let settings =
        "backend.replay.noise = '2%'\nobjective.minimize = 'time'\nsearch = { strategy = 'auto', budget = 50 }";
    let project = replayed([12, 12, 4, 3], settings, time);
    for seed in 1..=3 {
        project.runner_ok(&format!("run e.toml --set search.seed={seed}")).stdout_has(" points: c, d.");
    }
}

#[test]
fn problems_are_no_knobs_and_each_has_its_own_effect() {
    let settings = "objective = { minimize = 'time', per = 'a' }\nmeasure.repeat = 1";
    let project = replayed([2, 3, 4, 1], settings, |[a, b, ..]| 100.0 * a * b.powf(a - 1.0));
    let output = project.runner_ok("run e.toml").stdout_has("1.00× to 3.00×").stdout_has("24 points: c.");
    assert_effects(&output, &[("b", 3_f64.sqrt())]);
}

#[test]
fn rows_are_one_knob_and_values_below_zero_give_differences() {
    let project = TestProject::with(
        "[params]\ncase = [{ name = 'x', n = 1 }, { name = 'y', n = 4 }]\nb = [0, 1, 2]\nc = ['p', 'q']\n\
         [backend.command]\nrun = ['echo', 'v={{ 10 * n - 20 + 3 * b }}']\n[metrics]\nv = { regex = 'v=(.+)' }\n\
         [measure]\nwarmup = 0\nrepeat = 3\nmetric = 'v'",
    );
    assert_effects(&project.runner_ok("run e.toml"), &[("name with n", 30.0), ("b", 6.0)]);
    project.runner_ok("run e.toml --where b==0").stdout_lacks("knobs");
}

/// Minimises an expression over `x` and `y`, whose axes are among the settings.
fn minimize(expression: &str, settings: &str) -> CommandOutput {
    let project = TestProject::once(&format!(
        "{settings}\nbackend.command.run = ['echo', 'v={{{{ {expression} }}}}']\nmetrics.v.regex = 'v=(.+)'\n\
         objective.minimize = 'v'"
    ));
    let output = project.runner_ok("run e.toml");
    let report = project.runner_ok("report e.toml --format markdown");
    assert_eq!(report.stdout.contains("edge of the grid"), output.stderr.contains("edge of the grid"));
    output
}

#[test]
fn a_winner_on_the_edge_of_an_axis_gets_a_warning() {
    minimize("64 / x", "params.x = [2, 4, 8]")
        .stderr_has("the winner is on the edge of the grid, with the largest `x`, 8");
    minimize("64 / x", "params.x.values = '[2, 4, 8] if host.name else [1]'").stderr_has("largest `x`");
    minimize("x", "params.x = [0.5, 0.25, 0.75]").stderr_has("the smallest `x`, 0.25; a smaller value may be better");
    let problems = "params = { x = [2, 4, 8], y = [1, 2] }\nobjective.per = 'y'\nconstraints.fits = 'x * y <= 16'";
    minimize("64 / x", problems).stderr_has("the winner for y=1 is on the edge");
    // All finalists have x = 8, so only the exploration shows that it matters.
    minimize("6400 / x + y", "params = { x = [2, 4, 8], y = { from = 1, to = 6 } }").stderr_has("largest `x`");
}

#[test]
fn quantities_and_axes_that_read_other_parameters_have_edges_too() {
    let sizes = "params.x = ['1 MiB', '256 KiB', '512 KiB']";
    minimize("1 if \"M\" in x else 2", sizes).stderr_has("the largest `x`, 1 MiB");
    minimize("1 if \"256\" in x else 2", sizes).stderr_has("the smallest `x`, 256 KiB");
    minimize("1 if \"M\" in x else 2", &format!("{sizes}\nconstraints.fits = \"'MiB' not in x or x == '1 MiB'\""))
        .stderr_lacks("edge");
    minimize("1 if x == \"1s\" else 2", "params.x = ['250ms', '500ms', '1s']").stderr_has("the largest `x`, 1s");
    minimize("1 if x == \"100%\" else 2", "params.x = ['25%', '50%', '100%']").stderr_lacks("edge");
    let axis = |top: &str| format!("params = {{ n = 32, x.values = 'powers_of_two(4, {top})' }}");
    minimize("x", &axis("n")).stderr_has("the smallest `x`, 4");
    minimize("64 / x", &axis("min(n, 16)")).stderr_has("the largest `x`, 16");
    for top in ["n", "max(n, 32)", "min(n, 32)"] {
        minimize("64 / x", &axis(top)).stderr_lacks("edge");
    }
}

#[test]
fn an_edge_that_is_pointless_to_pass_gets_no_warning() {
    for (expression, settings) in [
        ("(x - 4) * (x - 4)", "params.x = [2, 4, 8]"),
        ("x", "params.x = [1, 2, 4]"),
        ("x", "params.x = [0, 8, 16]"),
        ("2 - x", "params.x = [0.25, 0.5, 1.0]"),
        ("64 / x", "params.x = [4, 8]"),
        ("64 / x", "params.x = [2, 4, 8]\nconstraints.fits = 'x < 10'"),
        ("64 / x", "params.x = { values = '[2, 4, 8 * host.cores]' }"),
        ("5 if x == 2 else 1", "params.x = [8, 4, 2]"),
    ] {
        minimize(expression, settings).stderr_lacks("edge");
    }
}

#[test]
fn a_few_points_that_are_far_better_are_not_taken_for_disturbed_samples() {
    let time = |[a, b, c, _]: [f64; 4]| if (a, b) == (3.0, 2.0) { 1.0 } else { 10.0 } * (1.0 + c / 10.0);
    for settings in ["measure.repeat = 2", "backend.replay.noise = '2%'\nmeasure.repeat = 1"] {
        let output = replayed([4, 4, 3, 1], settings, time).runner_ok("run e.toml");
        let knobs: Vec<String> = effects(&output).into_iter().map(|(knob, _)| knob).collect();
        assert!(knobs.iter().take(2).filter(|knob| *knob != "c").count() == 2, "{}", output.stdout);
    }
}

#[test]
fn the_effect_on_an_exact_metric_includes_its_isolated_extremes() {
    let time = |[a, b, ..]: [f64; 4]| if a == 12.0 { 20.0 } else { 1.0 + a / 100.0 } * b;
    let settings = "measure.repeat = 2\nconstraints.once = 'a < 12 or (b == 1 and c == 1)'";
    let output = replayed([12, 2, 2, 1], settings, time).runner_ok("run e.toml");
    assert!(matches!(&effects(&output)[0], (knob, effect) if knob == "a" && *effect > 10.0), "{}", output.stdout);
}
