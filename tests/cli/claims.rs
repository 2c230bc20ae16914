//! `[claims]` and `[reference]`.

use serde_json::json;

use crate::lab::{Lab, column};

/// `v` is n, plus a tenth for each sample.
const STEADY: &str = r#"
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
    let lab = Lab::with(&format!("{STEADY}[claims]\n{lines}"));
    lab.runner("run e.toml")
        .exits(0)
        .prints("c0: holds")
        .prints("c2: false")
        .prints("give `kind` too")
        .prints("no such point");
    assert_eq!(column(&lab.rows("show e.toml --claims"), "verdict"), json!(claims.map(|(_, verdict)| verdict)));
    lab.runner("report e.toml --format markdown").exits(0).prints("c1: inconclusive");
}

#[test]
fn a_claim_that_can_never_be_judged_is_refused_at_load() {
    for (claim, cause) in [
        ("at(m=1).v > 0", "unknown parameter `m`"),
        ("best(kind='a').spedup > 1", "did you mean `speedup`"),
        ("v < 3", "at(n=8).v"),
        ("at(n=10).v * 2", "expected true or false"),
        ("best(kind=a).v > 1", "quote it"),
    ] {
        Lab::with(&format!("{STEADY}[claims]\nc = \"{claim}\""))
            .runner("plan e.toml")
            .exits(2)
            .says(cause)
            .says("e.toml:17");
    }
}

#[test]
fn reference_figures_stand_beside_the_measured_ones() {
    let lab = Lab::with(&format!(
        "{STEADY}[reference]\nfile = 'r.csv'\nsource = 'A paper'\nhardware = 'An abacus'\nrtol = '5%'"
    ));
    lab.write("r.csv", "kind,n,v,note\na,1024,1000,\na,11,0,zero\nb,,100,its best\nb,7,1,\n");
    lab.runner("run e.toml").exits(0).prints("An abacus");
    let rows = lab.rows("show e.toml --reference");
    assert_eq!(column(&rows, "verdict"), json!(["within", "above", "below", "unmeasured"]));
    assert_eq!(rows[0]["measured_low"], 1024.0);
    lab.runner("report e.toml").exits(0).prints("A paper").prints("its best");

    lab.edit("e.toml", "rtol = '5%'", "atol = 12");
    lab.runner("run e.toml --resume").exits(0);
    assert_eq!(
        column(&lab.rows("show e.toml --reference"), "verdict"),
        json!(["above", "within", "below", "unmeasured"])
    );
    lab.runner("plan e.toml --set reference.rtol=0.1").exits(2).says("not both");
    lab.write("r.csv", "kind,w\na,1\n");
    lab.runner("plan e.toml").exits(2).says("unknown column `w`");
}
