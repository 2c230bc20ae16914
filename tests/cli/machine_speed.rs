//! `reproduce` and `doctor` on a slower or noisier machine, and what to do after an interruption.
//!
//! The programs print their own figures, and the tests write the machine's state into the journals. No verdict
//! therefore depends on the machine that runs them.

use serde_json::{Value, json};

use crate::project::{TestProject, column, number, send_signal, wait_until};

const EXPERIMENT: &str = r#"
params.n = [1, 4]
backend.command.run = ["sh", "work.sh", "{{ n }}", "{{ sample }}"]
measure.repeat = 8
[metrics]
time = { regex = 'time=(\S+)' }
score = { expr = "1000 / time", better = "higher" }
steps = { regex = 'steps=(\S+)', better = "lower" }
[claims]
small_is_fast = "3 * at(n=1).time < at(n=4).time"
"#;
/// A percentage in the file `slow` scales the time of all points, and one in `slowN` that of point N.
const PROGRAM: &str = r#"
factor=$(cat "$PROJECT/slow$1" "$PROJECT/slow" 2>/dev/null | head -n 1)
echo "time=$(($1 * ${factor:-100} * (1000 + $2 % 3)))e-6 steps=$(cat "$PROJECT/steps" 2>/dev/null || echo 100)"
"#;

fn edit_journal(project: &TestProject, run: &str, edit: impl Fn(&mut Value)) {
    let path = format!("{run}/journal.jsonl");
    let edit_line = |line: &str| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record.as_object_mut().unwrap().shift_remove("crc");
        edit(&mut record);
        let text = record.to_string();
        format!("{{\"crc\":\"{:08x}\",{}\n", crc32fast::hash(text.as_bytes()), &text[1..])
    };
    project.write(&path, project.read(&path).lines().map(edit_line).collect::<String>());
}

/// Gives every sample a quiet machine of the usual speed, and then the fields of `state`.
fn set_machine(project: &TestProject, run: &str, state: &Value) {
    edit_journal(project, run, |record| {
        let Some(sample) = record.get_mut("sample") else { return };
        sample["probe"] = probe(1.0, 1.0, 1.0);
        sample["interference"] = json!({ "waited": 0.0 });
        state.as_object().unwrap().iter().for_each(|(field, value)| sample[field] = value.clone());
    });
}

fn probe(compute: f64, memory: f64, all_cores: f64) -> Value {
    json!({ "compute": compute, "memory": memory, "fastest_core": all_cores, "slowest_core": all_cores, "load": 0.0 })
}

fn speed(factor: f64) -> Value {
    json!({ "probe": probe(factor, factor, factor) })
}

fn busy() -> Value {
    json!({ "interference": { "waited": 0.5, "disturbed": true } })
}

/// A project with a run of `experiment` in `run`, which [`publish`] publishes.
fn measured(experiment: &str) -> TestProject {
    let project = TestProject::with(experiment);
    project.write("work.sh", PROGRAM);
    project.runner_ok("run e.toml --out run");
    project
}

fn publish(project: &TestProject, state: &Value) {
    set_machine(project, "run", state);
    project.shell_ok("rm -rf pub && \"$RUNNER\" publish run --to pub");
}

/// Measures `pub` again into `again`, after writing these files for the program to read.
fn measure_again(project: &TestProject, files: &[(&str, &str)]) {
    project.shell_ok("rm -rf again slow slow1 slow4 steps");
    files.iter().for_each(|(name, text)| project.write(name, text));
    assert!(project.runner("reproduce pub -y --out again").code <= 1);
}

/// It measures nothing, since `again` is complete.
const JUDGE: &str = "reproduce pub -y --out again --resume";

/// The verdicts on `time`, `score` and `steps` at the first point and on the claim, had the machine been in this state.
#[track_caller]
fn verdicts(project: &TestProject, state: &Value, exit: i32) -> Vec<String> {
    set_machine(project, "again", state);
    let rows = project.rows_with_exit(JUDGE, exit);
    let rows = rows.iter().filter(|row| row["n"] != 4);
    rows.map(|row| row["reason"].as_str().or(row["verdict"].as_str()).unwrap().into()).collect()
}

#[test]
fn runs_record_probes_and_published_folders_keep_them() {
    let project = measured(EXPERIMENT);
    project.runner_ok("publish run --to pub");
    let journal = project.read("pub/journal.jsonl");
    let records = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let samples: Vec<Value> = records.filter_map(|record| record.get("sample").cloned()).collect();
    let first = &samples[0]["probe"];
    assert!(["compute", "memory", "fastest_core"].iter().all(|part| number(first, part) > 0.0), "{first}");
    assert!(number(first, "slowest_core") >= number(first, "fastest_core"));
    project.runner_ok("reproduce pub -y").stdout_has("Reproduced.").stdout_has("its published time for arithmetic");
}

#[test]
fn a_slower_program_differs_unless_the_machine_explains_it() {
    let project = measured(EXPERIMENT);
    publish(&project, &json!({}));
    measure_again(&project, &[("slow", "130")]);
    let explained = |reason: &'static str| [reason, reason, "reproduced", "holds"];
    for state in [speed(1.0), speed(1.1), speed(0.5), json!({ "interference": { "waited": 0.02 } })] {
        assert_eq!(verdicts(&project, &state, 1), explained("differs"), "{state}");
    }
    project.runner(JUDGE).exits(1).stdout_has("Not reproduced.");
    project.runner_ok(&format!("{JUDGE} --set reference.rtol=35%")).stdout_has("held to 35%");
    for slower in [probe(1.3, 1.0, 1.0), probe(1.0, 1.3, 1.0), probe(1.0, 1.0, 2.0)] {
        assert_eq!(verdicts(&project, &json!({ "probe": slower }), 0), explained("slower machine"));
    }
    project.runner_ok(JUDGE).stdout_has("4 figures are inconclusive because the machine was at times slower");
    assert_eq!(verdicts(&project, &busy(), 0), explained("busy machine"));
    project.runner_ok(JUDGE).stdout_has("stop other work");

    // Where samples don't record their waiting, the load that the probe saw stands in for it.
    let mut loaded = json!({ "probe": probe(1.0, 1.0, 1.0), "interference": null });
    assert_eq!(verdicts(&project, &loaded, 1), explained("differs"));
    loaded["probe"]["load"] = json!(2.0);
    assert_eq!(verdicts(&project, &loaded, 0), explained("busy machine"));
}

#[test]
fn swings_of_the_probe_that_a_program_does_not_feel_explain_nothing() {
    let swing = |project: &TestProject, run: &str, base: f64| {
        set_machine(project, run, &json!({}));
        let count = std::cell::Cell::new(0);
        edit_journal(project, run, |record| {
            let Some(sample) = record.get_mut("sample") else { return };
            let factor = base * if count.replace(count.get() + 1) % 2 == 0 { 1.0 } else { 1.6 };
            sample["probe"] = probe(factor, factor, factor);
        });
    };
    let project = measured(EXPERIMENT);
    swing(&project, "run", 1.0);
    project.runner_ok("publish run --to pub");
    measure_again(&project, &[("slow", "130")]);
    swing(&project, "again", 1.0);
    assert_eq!(project.rows_with_exit(JUDGE, 1)[0]["verdict"], "differs");
    swing(&project, "again", 1.3);
    assert_eq!(project.rows_with_exit(JUDGE, 0)[0]["reason"], "slower machine");
}

#[test]
fn a_faster_machine_explains_better_figures() {
    let project = measured(EXPERIMENT);
    publish(&project, &json!({}));
    measure_again(&project, &[("slow", "70")]);
    assert_eq!(verdicts(&project, &speed(0.7), 0)[..2], ["faster machine"; 2]);
    assert_eq!(verdicts(&project, &speed(1.5), 1)[..2], ["differs"; 2]);
    assert_eq!(verdicts(&project, &busy(), 1)[..2], ["differs"; 2]);
    publish(&project, &busy());
    assert_eq!(verdicts(&project, &speed(1.0), 0)[..2], ["published while busy"; 2]);
}

#[test]
fn a_program_may_have_had_any_core_of_a_virtual_machine() {
    let (project, mut uneven) = (measured(EXPERIMENT), speed(1.0));
    uneven["probe"]["slowest_core"] = json!(1.5);
    publish(&project, &uneven);
    measure_again(&project, &[("slow", "130")]);
    for (is_virtual, exit, verdict) in [(false, 1, "differs"), (true, 0, "slower machine")] {
        edit_journal(&project, "run", |record| {
            record.get_mut("start").into_iter().for_each(|start| start["machine"]["is_virtual"] = json!(is_virtual));
        });
        publish(&project, &uneven);
        assert_eq!(verdicts(&project, &uneven, exit)[0], verdict);
    }
}

#[test]
fn the_machine_never_explains_a_count() {
    let project = measured(&format!("{EXPERIMENT}few_steps = 'at(n=1).steps < 110'"));
    publish(&project, &json!({}));
    measure_again(&project, &[("steps", "130")]);
    for state in [speed(2.0), busy()] {
        assert_eq!(verdicts(&project, &state, 1)[2..], ["differs", "holds", "false"]);
    }
}

#[test]
fn a_claim_is_false_only_beyond_what_the_machine_explains() {
    let project = measured(EXPERIMENT);
    publish(&project, &json!({}));
    measure_again(&project, &[("slow1", "200")]);
    assert_eq!(verdicts(&project, &speed(1.2), 1)[3], "false");
    assert_eq!(verdicts(&project, &speed(2.0), 0)[3], "inconclusive");
    assert_eq!(verdicts(&project, &busy(), 0)[3], "inconclusive");
    project.runner_ok(JUDGE).stdout_has("2 figures and 1 claim are inconclusive because this machine was busy");
}

#[test]
fn a_busy_machine_refutes_no_claim_about_a_winner_or_a_speedup() {
    let claims = "winner = 'best().n == 1'\npays = 'best().speedup > 2'";
    let project = measured(&format!("{EXPERIMENT}{claims}\n[objective]\nminimize = 'time'\nbaseline = {{ n = 4 }}"));
    publish(&project, &json!({}));
    measure_again(&project, &[("slow1", "500")]);
    assert_eq!(verdicts(&project, &speed(1.0), 1)[3..], ["false"; 3]);
    assert_eq!(verdicts(&project, &busy(), 0)[3..], ["inconclusive"; 3]);
}

#[test]
fn fewer_cores_or_nodes_refute_no_claim_about_speed() {
    let project = measured(EXPERIMENT);
    publish(&project, &json!({}));
    measure_again(&project, &[("slow1", "200")]);
    assert_eq!(verdicts(&project, &speed(1.0), 1)[3], "false");
    let first_cpu = "$(sed -n 's/^Cpus_allowed_list:\\s*\\([0-9]*\\).*/\\1/p' /proc/self/status)";
    let on_one_core = project.shell_ok(&format!("taskset -c {first_cpu} \"$RUNNER\" {JUDGE}"));
    on_one_core.stdout_has("small_is_fast: inconclusive").stdout_has("because this run had fewer cores");

    edit_journal(&project, "run", |record| {
        record.pointer_mut("/start/machine/nodes").into_iter().for_each(|nodes| *nodes = json!(2));
    });
    publish(&project, &json!({}));
    project.runner_ok(JUDGE).stderr_has("number of nodes: 2 → 1").stdout_has("small_is_fast: inconclusive");
}

#[test]
fn on_other_hardware_the_claims_decide_and_lead() {
    let project = measured(&format!("{EXPERIMENT}is_quick = 'at(n=4).time < 0.5'"));
    publish(&project, &json!({}));
    let elsewhere = format!("{JUDGE} --set host.cpu=Other");
    measure_again(&project, &[("slow", "120")]);
    set_machine(&project, "again", &speed(1.0));
    let output = project.runner_ok(&elsewhere).stderr_has("→ Other").stdout_lacks("Reproduced");
    output.stdout_has("Claims hold; figures are not comparable.").stdout_has("4 inconclusive");

    // A machine of a third of the speed explains a time, but not a ratio.
    measure_again(&project, &[("slow", "300"), ("slow1", "600")]);
    set_machine(&project, "again", &speed(3.0));
    let output = project.runner(&elsewhere).exits(1);
    output.stdout_has("small_is_fast: false").stdout_has("is_quick: inconclusive");
}

#[test]
fn a_folder_without_probes_is_still_judged() {
    let project = measured(EXPERIMENT);
    publish(&project, &json!({ "probe": null, "interference": null }));
    measure_again(&project, &[("slow", "130")]);
    assert_eq!(verdicts(&project, &speed(2.0), 1)[0], "differs");
    project.runner(JUDGE).exits(1).stdout_has("The published run has no probe");
    assert_eq!(verdicts(&project, &busy(), 0)[0], "busy machine");
}

#[test]
fn a_timeout_on_a_busy_machine_is_inconclusive() {
    let project = measured(EXPERIMENT);
    publish(&project, &json!({}));
    measure_again(&project, &[]);
    let key = project.read("again/journal.jsonl").lines().find_map(|line| {
        let record: Value = serde_json::from_str(line).unwrap();
        (record["point"]["values"]["n"] == 1).then(|| record["point"]["key"].clone())
    });
    edit_journal(&project, "again", |record| {
        if let Some(end) = record.get_mut("end").filter(|end| Some(&end["key"]) == key.as_ref()) {
            (end["failure"], end["limit"]) = (json!({ "status": "timeout", "reason": "too slow" }), json!(600.0));
        }
    });
    assert_eq!(verdicts(&project, &speed(1.5), 1)[0], "failed");
    assert_eq!(verdicts(&project, &busy(), 0)[0], "busy machine");
}

#[test]
fn doctor_reports_the_noise() {
    let rows = TestProject::new().rows("doctor");
    let noise = &rows[rows.len() - 4..];
    assert_eq!(column(noise, "what"), json!(["governor", "turbo", "load", "smallest change"]));
    let has_governor = std::path::Path::new("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor").exists();
    assert_eq!(noise[0]["state"] != "unknown", has_governor);
    let leading_number = |row: &Value| row["detail"].as_str()?.split([' ', '%']).next()?.parse::<f64>().ok();
    assert!(leading_number(&noise[2]).is_some() && leading_number(&noise[3]) > Some(0.0), "{noise:?}");
}

/// Runs a command until its program waits at the file `hold`, interrupts it, and returns what it printed.
fn interrupt(project: &TestProject, line: &str) -> String {
    project.shell_ok("touch hold && rm -f held");
    let mut command = project.command("sh");
    let mut child = command.args(["-c", &format!("exec \"$RUNNER\" {line} 2>said")]).spawn().unwrap();
    wait_until("the program waits", || project.path("held").exists());
    send_signal(child.id(), "TERM");
    assert_eq!(child.wait().unwrap().code(), Some(130), "{}", project.read("said"));
    project.shell_ok("rm hold");
    project.read("said")
}

#[test]
fn the_advice_after_an_interruption_works() {
    let project = TestProject::with(&format!("{EXPERIMENT}[objective]\nminimize = 'time'\nbaseline = {{ n = 4 }}"));
    let hold = "if [ $2 = 3 ] && [ -e \"$PROJECT/hold\" ]; then touch \"$PROJECT/held\"; sleep 60; fi";
    project.write("work.sh", format!("{hold}{PROGRAM}"));
    project.write(".gitignore", "*\n");
    project.shell_ok("git init -q && git add -f e.toml work.sh && git commit -qm one");
    project.runner_ok("run e.toml --out run");
    project.runner_ok("publish run --to pub");
    let count_runs = || project.path("results/runs").read_dir().unwrap().count();
    for line in ["reproduce pub -y", "run e.toml", "run e.toml --against HEAD --max-rounds 8"] {
        assert!(interrupt(&project, line).contains("repeat the command with `--resume`"));
        let runs = count_runs();
        project.runner_ok(&format!("{line} --resume"));
        assert_eq!(count_runs(), runs, "{line} began a new run");
    }
    // The store starts with the slower setting, so that promoting the faster one has to measure.
    for line in ["best e.toml --set params.n=[4]", "promote run"] {
        let said = interrupt(&project, line);
        assert!(said.contains("repeat the command,") && !said.contains("--resume"), "{said}");
        project.runner_ok(line);
    }
}
