//! `plan --against`, and the workflow that posts it.

use serde_json::{Value, json};

use crate::lab::{Lab, project};

const FILE: &str = r#"
[params]
n = [1, 2, 3]
[backend.command]
build = "touch \"$LAB/started\""
run = ["sh", "work.sh", "{{ n }}", "table.txt", "local.dat"]
inputs = ["work.sh"]
[metrics]
time = { regex = '(.+)' }
[measure]
repeat = 6
[objective]
minimize = "time"
[claims]
quick = "best().time < 5"
[profile.quick]
"#;

fn repository() -> Lab {
    let lab = Lab::new().env("RUNNER_RESULTS", "");
    lab.write("repo/experiments/e.toml", FILE);
    lab.write("repo/experiments/work.sh", "echo $1");
    lab.write("repo/experiments/table.txt", "1");
    lab.shell("cd repo && git init -q -b main && git add . && git commit -qm one && touch experiments/local.dat")
        .exits(0);
    lab
}

fn changes(lab: &Lab) -> Value {
    let rows = lab.rows("plan repo/experiments/e.toml --against main");
    rows.iter().map(|row| json!([row["change"], row.get("n"), row["detail"]])).collect()
}

#[test]
fn each_kind_of_change_is_told_apart() {
    let lab = repository();
    lab.runner("plan repo/experiments/e.toml --against main")
        .exits(0)
        .prints("No changes.")
        .prints("3 points and 21 samples");
    lab.edit("repo/experiments/e.toml", "[1, 2, 3]", "[2, 3, 4]");
    lab.edit("repo/experiments/e.toml", "< 5", "< 4");
    let overrides =
        "[[override]]\nwhen = 'n == 2'\nbackend.command.env.A = 1\n[[override]]\nwhen = 'n == 3'\nmeasure.warmup = 0";
    lab.edit("repo/experiments/e.toml", "[profile.quick]", overrides);
    let found = changes(&lab);
    assert_eq!(
        found.as_array().unwrap()[..4],
        [
            json!(["changed", 2, "command"]),
            json!(["changed", 3, "measuring"]),
            json!(["added", 4, null]),
            json!(["removed", 1, null])
        ]
    );
    lab.runner("plan repo/experiments/e.toml --against main --format markdown")
        .exits(0)
        .prints("**1 point added, 1 point removed, 2 points changed; 0 as before.**")
        .prints("| claims.quick | \"best().time &lt; 5\" | \"best().time &lt; 4\" |");

    lab.shell("cd repo && git checkout -q . && echo 2 > experiments/table.txt").exits(0);
    assert_eq!(changes(&lab)[2], json!(["changed", 3, "source"]));
    assert_eq!(changes(&lab)[3], json!(["source", null, "experiments/table.txt"]));
    lab.shell("cd repo/experiments && mv e.toml new.toml").exits(0);
    lab.runner("plan repo/experiments/e.toml repo/experiments/new.toml --against main")
        .exits(0)
        .prints("3 points removed")
        .prints("3 points added");
    lab.runner("plan repo/experiments/new.toml --against nothing").exits(2).says("no revision");
    assert!(!lab.path("started").exists());
}

#[test]
fn published_results_go_stale_only_when_their_points_change() {
    let lab = repository();
    lab.shell("cd repo && \"$RUNNER\" run experiments/e.toml && \"$RUNNER\" publish experiments/e.toml --to results/paper && rm -r results/runs && git add results && git commit -qm two").exits(0);
    let plan = || lab.runner("plan repo/experiments/e.toml --against main").exits(0);
    lab.edit("repo/experiments/e.toml", "[1, 2, 3]", "[1, 2, 3, 4]");
    lab.edit(
        "repo/experiments/e.toml",
        "[profile.quick]",
        "[derived]\nunused = 'n'\n[[override]]\nwhen = 'n == 4'\nmeasure.warmup = 2",
    );
    lab.shell("mkdir -p repo/other/experiments && cp repo/experiments/*.txt repo/other/experiments && echo 'backend.command.run = [\"true\"]' > repo/other/experiments/e.toml").exits(0);
    assert!(!lab.runner("plan repo/other/experiments/e.toml --against main").exits(0).stdout.contains("stale"));
    lab.shell("cd repo/experiments && mv table.txt other.sh").exits(0);
    lab.runner("plan repo/experiments/e.toml --against main").exits(0).prints("experiments/table.txt is gone");
    lab.edit("repo/experiments/e.toml", "[\"work.sh\"]", "[\"*.sh\"]");
    plan().prints("experiments/other.sh is new");
    lab.edit("repo/experiments/e.toml", "[\"*.sh\"]", "[\"work.sh\"]");
    lab.shell("cd repo/experiments && mv other.sh table.txt").exits(0);
    assert!(!plan().prints("going by paper").stdout.contains("stale"));
    lab.edit("repo/experiments/e.toml", "[1, 2, 3, 4]", "[1, 2, 4]");
    plan().prints("results/paper: 1 of its 3 points are no longer on the grid");
    lab.edit("repo/experiments/e.toml", "\"local.dat\"", "\"-v\"");
    lab.write("repo/experiments/work.sh", "echo 7");
    plan()
        .prints("experiments/work.sh has changed; `backend.command.run` has changed")
        .prints("This makes 1 published result stale");
    lab.shell("cd repo && git commit -qam three").exits(0);
    plan().prints("stale before this change too");
}

#[test]
fn a_strangers_branch_can_neither_start_anything_nor_have_outside_files_read() {
    let lab = repository();
    lab.write("secret.csv", "n\nhunter22\n");
    lab.write("repo/hooks/post-index-change", "#!/bin/sh\ntouch \"$LAB/started\"");
    lab.write("repo/k.c", format!("#include \"{}\"\nvoid k(void) {{}}", lab.path("secret.csv").display()));
    lab.shell("cd repo && chmod +x hooks/* && git config core.hooksPath \"$PWD/hooks\" && ln -s ../secret.csv link.csv && cp ../secret.csv .git/token.csv").exits(0);
    let command = "backend.command.run = ['true']\n";
    for file in [
        format!("{command}params.c.file = '../secret.csv'"),
        format!("{command}params.c.file = 'link.csv'"),
        format!("{command}params.c.file = '.git/token.csv'"),
        format!("{command}extends = '../secret.csv'"),
        format!("{command}reference.file = '../secret.csv'"),
        format!("{command}backend.command.inputs = ['../*.csv']"),
        format!("{command}backend.command.files.deck = '../secret.csv'"),
        "backend.replay.file = 'link.csv'".into(),
        "backend.kernel = { source = 'k.c', name = 'k', size = [1], block = [1] }".into(),
    ] {
        lab.write("repo/bad.toml", &file);
        let outcome = lab.runner("plan repo/bad.toml --against main").exits(2).says("lies outside");
        assert!(!(outcome.stdout + &outcome.stderr).contains("hunter22"), "{file}");
    }
    lab.write("repo/k.c", "void k(void) {}");
    lab.write("repo/runner.toml", "compiler = 'hooks/post-index-change'\ncache = '../planted'");
    lab.runner("plan repo/bad.toml --against main").exits(0);
    assert!(!lab.path("started").exists() && !lab.path("planted").exists());
}

/// The script of a step of the workflow.
fn step(workflow: &str, name: &str) -> String {
    let lines = workflow
        .split(&format!("- name: {name}\n"))
        .nth(1)
        .unwrap()
        .lines()
        .skip_while(|line| line.trim() != "run: |")
        .skip(1);
    lines.map_while(|line| line.strip_prefix("          ")).map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_workflow_posts_the_plan_and_fails_on_a_regression() {
    let workflow = std::fs::read_to_string(project(".github/workflows/review.yml")).unwrap();
    let setting =
        |name: &str| workflow.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().trim_matches('"');
    assert!(workflow.contains("\non: pull_request\n") && !workflow.contains("secrets."));
    let lab = repository();
    let summary = lab.path("summary.md");
    let lab = lab.env("GITHUB_STEP_SUMMARY", summary).env("BASE", "main").env("MEASURE", "experiments/e.toml");
    let lab = lab.env("PLAN", setting("PLAN: ")).env("FLAGS", setting("FLAGS: "));
    let run = |name: &str| {
        lab.write("step.sh", step(&workflow, name));
        lab.shell("cd repo && PATH=$(dirname \"$RUNNER\"):$PATH bash -eo pipefail ../step.sh")
    };
    lab.shell(
        "cd repo && git checkout -qb change && echo 'echo $1 # the same' > experiments/work.sh && git commit -qam same",
    )
    .exits(0);
    run("Plan").exits(0);
    run("Measure").exits(0);
    assert!(
        lab.read("summary.md").contains("3 points changed") && lab.read("summary.md").contains("3 same"),
        "{}",
        lab.read("summary.md")
    );
    lab.shell("cd repo && echo 'echo $(($1 * 2))' > experiments/work.sh && git commit -qam slower").exits(0);
    run("Measure").exits(1);
    assert!(lab.read("summary.md").contains("3 worse"));
    lab.edit("repo/experiments/e.toml", "\"local.dat\"", "\"-O0\"");
    run("Measure").exits(1);
    assert!(lab.read("summary.md").contains("that change is NOT measured"));
    // A comparison is no run to go on with.
    assert!(!lab.runner("run repo/experiments/e.toml --resume").exits(0).stderr.contains("resuming"));
}
