//! Tests that luck, a process's memory layout and changes within the threshold decide nothing. The error rates
//! themselves are simulated in `src/math/stats/simulations.rs`.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::project::{TestProject, assert_cells, column, number};

/// A project whose program prints `cost`, with n = 0 as its baseline.
fn tuning(values: &str, cost: &str, rest: &str) -> TestProject {
    TestProject::with(&format!(
        "params.n = {values}\nmetrics.cost.regex = '(.+)'\nbackend.command.run = ['echo', '{{{{ {cost} }}}}']\n\
         objective.minimize = 'cost'\nobjective.baseline.n = 0\n{rest}"
    ))
}

fn best(project: &TestProject) -> Value {
    project.rows("show e.toml --best").remove(0)
}

#[test]
fn a_winners_intervals_widen_with_the_number_of_finalists_that_could_have_won() {
    // Each point's 20 final samples are 1001 to 1020, less 5 for n = 1.
    let cost = "1000 + sample - (5 if n == 1 else 0)";
    let project = tuning("[0, 1]", cost, "measure.repeat = 1\nobjective.repeat = 20\n");
    project.append("e.toml", "claims = { gain = 'best().speedup > 1', figure = 'best().cost < 1011' }");
    project.runner_ok("run e.toml");
    assert_cells(&best(&project), json!({"n": 1, "ties": 0, "cost_low": 1001.0, "cost_high": 1010.0}));
    assert!(number(&best(&project), "speedup_low") > 1.0);
    assert_eq!(project.column("show e.toml --claims", "verdict"), json!(["holds", "holds"]));

    project.edit("e.toml", "[0, 1]", "{ from = 0, to = 9 }");
    project.runner_ok("run e.toml").stdout_has("Nothing clearly beats the baseline");
    assert_cells(&best(&project), json!({"n": 1, "ties": 9, "cost_low": 999.0, "cost_high": 1012.0}));
    assert!(number(&best(&project), "speedup_low") <= 1.0);
    assert_eq!(project.column("show e.toml --claims", "verdict"), json!(["inconclusive", "inconclusive"]));
}

#[test]
fn a_final_stage_takes_the_rounds_that_its_winners_interval_needs() {
    let project = tuning("{ from = 0, to = 5 }", "1000 + sample", "measure.repeat = 1");
    for flags in ["", "--resume"] {
        project.runner_ok(&format!("run e.toml {flags}"));
        assert_cells(&best(&project), json!({"samples": 8, "cost_low": 1001.0, "cost_high": 1008.0}));
    }
    project.runner_ok("run e.toml --set objective.repeat=6");
    assert_cells(&best(&project), json!({"samples": 6, "cost_low": null}));
}

#[test]
fn a_final_stage_that_contradicts_the_exploration_says_so() {
    let project = tuning("[0, 1]", "100 if n == 1 else 91 if sample < 6 else 197", "measure.repeat = 6");
    let warning = "contradicts the exploration: n=1 was 1.97× as good as n=0 in the final stage, but 0.91× before";
    project.runner_ok("run e.toml").stderr_has(warning);
    project.edit("e.toml", "197", "95");
    project.runner_ok("run e.toml").stderr_lacks("contradicts");
}

#[test]
fn a_lead_that_the_rivals_waiting_explains_is_a_tie() {
    let project = tuning("[0, 1]", "(1000 if n == 1 else 1970) + sample", "measure.repeat = 6");
    project.runner_ok("run e.toml --out run").stdout_has("n=1 wins");
    let disturb_baseline = |line: &str| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record.as_object_mut().unwrap().shift_remove("crc");
        if record["sample"]["metrics"]["cost"].as_f64() > Some(1500.0) {
            record["sample"]["interference"] = json!({"waited": 0.55, "disturbed": true});
        }
        let text = record.to_string();
        format!("{{\"crc\":\"{:08x}\",{}\n", crc32fast::hash(text.as_bytes()), &text[1..])
    };
    let journal: String = project.read("run/journal.jsonl").lines().map(disturb_baseline).collect();
    project.write("run/journal.jsonl", journal);
    let best = &project.rows("show run --best")[0];
    assert!(best["ties"] == 1 && number(best, "speedup") > 1.9 && number(best, "speedup_low") < 0.9, "{best}");
}

#[test]
fn a_significant_change_is_no_verdict_unless_it_is_significantly_beyond_the_threshold() {
    let project = TestProject::new();
    // The new side is worse in every sample, by 0.5% to 1.7%.
    project.write("old.sh", "echo $((1000 + $1 % 2))\n");
    project.write("new.sh", "echo $((1006 + $1 * 5 % 12))\n");
    project.write("e.toml", "metrics.cost.regex = '(.+)'\nbackend.command.run = ['sh', 'job.sh', '{{ sample }}']\n");
    project.append("e.toml", "measure.metric = 'cost'");
    project.shell_ok("cp old.sh job.sh && git init -q && git add job.sh && git commit -qm first");
    project.runner_ok("run e.toml --out old --set measure.repeat=12");
    project.shell_ok("cp new.sh job.sh");
    project.runner_ok("run e.toml --out new --set measure.repeat=12");
    for line in ["compare old new", "run e.toml --against HEAD --max-rounds 24"] {
        let row = &project.rows(line)[0];
        assert!(number(row, "ratio") > 1.01 && number(row, "p_value") < 0.01 && number(row, "p_adjusted") > 0.05);
        assert_eq!(row["verdict"], "inconclusive");
        assert_eq!(
            column(&project.rows_with_exit(&format!("{line} --threshold 0.3%"), 1), "verdict"),
            json!(["worse"])
        );
    }
}

/// A plug-in in which one of two equal points is 10% slower for the life of a process, as by its memory layout.
const PLUGIN: &str = r#"
import json, os, socket
with open("starts", "a") as starts:
    worker = starts.tell()
    starts.write("x")
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["RUNNER_WORKER_ADDRESS"].removeprefix("unix:"))
def send(**message):
    connection.sendall(json.dumps(message).encode() + b"\n")
send(type="hello", protocol=1, token=os.environ["RUNNER_WORKER_TOKEN"])
times = {}
for request in map(json.loads, connection.makefile()):
    if request["type"] == "prepare":
        times[request["point"]] = 1.1 if (worker + request["params"]["n"]) % 2 else 1.0
    if request["type"] == "sample":
        send(id=request["id"], type="reading", metrics={"time": times[request["point"]], "worker": worker})
    else:
        send(id=request["id"], type="ready")
"#;

#[test]
fn each_round_of_a_final_stage_or_a_comparison_has_a_worker_of_its_own() {
    let project = TestProject::with(
        "params.n = [0, 1]\nbackend.plugin.run = ['python3', '-S', 'plugin.py']\nmeasure.repeat = 2\n\
         objective = { minimize = 'time', baseline = { n = 0 }, repeat = 7 }",
    );
    project.write("plugin.py", PLUGIN);
    let workers = |run: &str, filter: &str| -> HashSet<u64> {
        let rows = project.rows(&format!("show {run} --samples --where \"{filter}\""));
        rows.iter().map(|row| number(row, "worker") as u64).collect()
    };
    project.runner_ok("run e.toml --out run").stdout_has("Nothing clearly beats the baseline");
    assert_eq!(workers("run", "phase == 'explore'"), HashSet::from([0]));
    assert_eq!(workers("run", "phase == 'final' and n == 1"), (1..=7).collect());
    assert_eq!(project.rows("promote run --max-rounds 10")[0]["decision"], "kept");
    assert_eq!(project.read("starts").len(), 18);

    project.shell_ok("git init -q && git add plugin.py && git commit -qm first");
    // The sides count their workers separately, and the old side has one more for its first launch. One apart, they
    // are never slow in the same round.
    project.write("starts", "");
    let line = "run e.toml --against HEAD --max-rounds 9 --out against";
    assert_eq!(project.rows(line)[0]["verdict"], "inconclusive");
    assert_eq!(workers("against", "side == 'new'").len(), 9);
    assert_eq!(workers("against", "side == 'old'").len(), 9);
    project.assert_no_live_processes();
}
