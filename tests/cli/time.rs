//! `runner time`, which compares commands without an experiment file.

use serde_json::json;

use crate::project::{TestProject, assert_failure, column};

const FEW: &str = "--set measure.warmup=0 --set measure.repeat=2";

#[test]
fn commands_run_in_shuffled_rounds_and_leave_no_files() {
    let project = TestProject::new();
    let rows = project.rows("time 'printf a >> log' 'printf b >> log' --set measure.repeat=30");
    assert_eq!(column(&rows, "command"), json!(["printf a >> log", "printf b >> log"]));
    assert_eq!(rows[0]["speedup"], 1.0);
    let log = project.read("log");
    let rounds: Vec<&[u8]> = log.as_bytes().chunks(2).collect();
    assert!(rounds.len() == 31 && rounds.iter().all(|round| round[0] != round[1]), "{log}");
    assert!(rounds.contains(&&b"ab"[..]) && rounds.contains(&&b"ba"[..]), "{log}");
    assert_eq!(project.shell_ok("ls").stdout, "cache\nlog\n");
}

#[test]
fn the_summary_names_the_fastest_and_a_failure_exits_1() {
    let project = TestProject::new();
    project
        .runner_ok("time 'sleep 0.2' true --set measure.repeat=5")
        .stdout_has("`true` is\n")
        .stdout_has("as fast as `sleep 0.2`");
    let rows = project.rows_with_exit(&format!("time true 'exit 3' true {FEW}"), 1);
    assert_eq!(column(&rows, "command"), json!(["true", "exit 3", "true #3"]));
    assert_failure(&rows[1], "failed", "exit code 3");
}

#[test]
fn parameters_stay_text_and_other_braces_stay_the_commands_own() {
    let project = TestProject::new();
    let command = r#"n=own; echo {n} ${n} ${#n} '{{.Id}}' {{ word }} "{word}" >> log"#;
    let line = format!("time {} --param n=1,2 --param 'word=a; b' {FEW}", shlex::try_quote(command).unwrap());
    assert_eq!(project.column(&line, "n"), json!([1, 2]));
    assert!(project.read("log").contains("2 own 3 {{.Id}} a; b a; b\n"), "{}", project.read("log"));
    let line = format!("time --param v=3.10,3.9 {FEW} -- touch 'file {{v}}'");
    project.runner_ok(&line);
    assert!(project.path("file 3.10").exists());
}

#[test]
fn the_saved_experiment_measures_the_same_from_any_folder() {
    let project = TestProject::new();
    let line = format!("time 'touch a{{n}}' 'touch b{{{{ n }}}}' --param n=1,2 {FEW} --save deep/e.toml");
    let timed = project.rows(&line);
    project.shell_ok("rm a1 a2 b1 b2");
    let again = project.rows("run deep/e.toml");
    project.shell_ok("rm a1 a2 b1 b2");
    for name in ["command", "n", "samples"] {
        assert_eq!(column(&timed, name), column(&again, name));
    }
    project.runner(&line).exits(2).stderr_has("already exists");
}

#[test]
fn mistakes_are_refused_and_wrong_guesses_point_to_time() {
    let project = TestProject::new();
    for (line, text) in [
        ("time true --param n=1,2", "no command uses the parameter `n`"),
        ("time 'echo {n}' --param n", "has no `=`"),
        ("time 'echo {command}' --param command=a", "column with the commands"),
        ("time ''", "a command is empty"),
        ("'sleep 1' 'sleep 2'", "runner time 'sleep 1' 'sleep 2'"),
        ("a b", "runner time a b"),
        ("run -- sleep 1", "runner time 'sleep 1'"),
        ("run -- true", "runner time true"),
        ("run 'sleep 1' 'sleep 2'", "runner time 'sleep 1' 'sleep 2'"),
        ("compare 'sleep 1' 'sleep 2'", "runner time 'sleep 1' 'sleep 2'"),
        ("e.toml", "runner run e.toml"),
    ] {
        project.runner(line).exits(2).stderr_has(text);
    }
    project.runner("run absent.toml").exits(2).stderr_lacks("runner time");
}
