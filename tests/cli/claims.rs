//! Tests of `[claims]` and `[reference]`, which check a run's results against statements and against known figures.

use serde_json::json;

use crate::project::{TestProject, column};

/// `v` is n, plus a fifth for each earlier sample. The point with kind "b" and n = 11 fails.
const EXPERIMENT: &str = r#"
[params]
kind = ["a", "b"]
n = [10, 11, 1024]
[backend.command]
shell = "echo {{ n + sample / 5 }}; {{ 'false' if kind == 'b' and n == 11 else 'true' }}"
[metrics]
v = { regex = '(.+)' }
[measure]
warmup = 0
repeat = 8
[objective]
minimize = "v"
per = "kind"
baseline = { n = 1024 }
"#;

#[test]
fn a_claim_is_decided_only_where_the_intervals_agree() {
    let claims = [
        ("at(kind='a', n=10).v < at(kind='a', n='1 KiB').v", "holds"),
        ("at(kind='a', n=10).v < at(kind='a', n=11).v", "inconclusive"),
        ("at(kind='a', n=10).v < '9 B'", "false"),
        ("best(kind='b').speedup > 50 and best(kind='b').n == 10", "holds"),
        ("baseline(kind='a').v_min == 1024", "holds"),
        ("at(kind='b', n=11).v > 0", "inconclusive"),
        ("at(kind='b', n=11).status == 'failed'", "holds"),
        ("at(n=10).v > 0", "inconclusive"),
        ("at(kind='c', n=10).v > 0", "inconclusive"),
    ];
    let lines: String =
        claims.iter().enumerate().map(|(index, (text, _))| format!("c{index} = \"{text}\"\n")).collect();
    let project = TestProject::with(&format!("{EXPERIMENT}[claims]\n{lines}"));
    let output = project.runner_ok("run e.toml").stdout_has("c0: holds").stdout_has("c2: false");
    output.stdout_has("give `kind` too").stdout_has("no such point");
    assert_eq!(project.column("show e.toml --claims", "verdict"), json!(claims.map(|(_, verdict)| verdict)));
    project.runner_ok("report e.toml --format markdown").stdout_has("c1: inconclusive");
}

#[test]
fn a_claim_about_a_problem_of_another_suite_is_left_out_unless_no_suite_has_it() {
    let claims = "[claims]\non_a = \"best(kind='a').v > 0\"\nboth = \"best(kind='a').v < 2 * at(kind='b', n=10).v\"\n\
        on_c = \"best(kind='c').v > 0\"\ntypo = \"best(kind='cc').v > 0\"\n\
        half_typo = \"best(kind='c').v > best(kind='cc').v\"\n[profile.other]\nparams.kind = ['a', 'c']";
    let project = TestProject::with(&format!("{EXPERIMENT}{claims}"));
    project.write("child.toml", "extends = 'e.toml'\nparams.kind = ['d']");
    for (arguments, judged) in [
        ("e.toml", vec!["on_a", "both"]),
        ("e.toml --profile other", vec!["on_a", "on_c"]),
        ("e.toml --set params.kind=c", vec!["on_c"]),
        ("e.toml --where \"kind == 'a'\"", vec!["on_a"]),
        ("child.toml", vec![]),
    ] {
        project.runner_ok(&format!("run {arguments}")).stdout_has("typo: inconclusive");
        let shown = project.column(&format!("show {} --claims", arguments.split(' ').next().unwrap()), "claim");
        assert_eq!(shown, json!([judged, vec!["typo", "half_typo"]].concat()), "{arguments}");
    }
}

#[test]
fn a_claim_that_can_never_be_evaluated_is_refused_at_load() {
    for (claim, cause) in [
        ("at(m=1).v > 0", "unknown parameter `m`"),
        ("best(kind='a').spedup > 1", "did you mean `speedup`"),
        ("v < 3", "at(n=8).v"),
        ("at(n=10).v * 2", "expected true or false"),
        ("best(kind=a).v > 1", "quote it"),
    ] {
        let project = TestProject::with(&format!("{EXPERIMENT}[claims]\nc = \"{claim}\""));
        project.runner("plan e.toml").exits(2).stderr_has(cause).stderr_has("e.toml:17");
    }
}

#[test]
fn reference_figures_are_compared_with_the_measured_ones() {
    let reference = "[reference]\nfile = 'r.csv'\nsource = 'A paper'\nhardware = 'An abacus'\nrtol = '5%'";
    let project = TestProject::with(&format!("{EXPERIMENT}{reference}"));
    project.write("r.csv", "kind,n,v,note\na,1024,1000,\na,11,0,zero\nb,,100,its best\nb,7,1,\n");
    project.runner_ok("run e.toml").stdout_has("An abacus");
    let rows = project.rows("show e.toml --reference");
    assert_eq!(column(&rows, "verdict"), json!(["within", "above", "below", "unmeasured"]));
    assert_eq!(rows[0]["measured_low"], 1024.0);
    project.runner_ok("report e.toml").stdout_has("A paper").stdout_has("its best");

    project.edit("e.toml", "rtol = '5%'", "atol = 12");
    project.runner_ok("run e.toml --resume");
    assert_eq!(project.column("show e.toml --reference", "verdict"), json!(["above", "within", "below", "unmeasured"]));
    project.runner("plan e.toml --set reference.rtol=0.1").exits(2).stderr_has("not both");
    project.write("r.csv", "kind,w\na,1\n");
    project.runner("plan e.toml").exits(2).stderr_has("unknown column `w`");
}
