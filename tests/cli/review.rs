//! Tests of `runner plan --against`, and of the GitHub workflow that posts its output.

use serde_json::{Value, json};

use crate::project::{TestProject, repo_path};

const EXPERIMENT: &str = r#"
[params]
n = [1, 2, 3]
[backend.command]
build = "touch \"$PROJECT/started\""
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

fn repository() -> TestProject {
    let project = TestProject::new().env("RUNNER_RESULTS", "");
    project.write("repo/experiments/e.toml", EXPERIMENT);
    project.write("repo/experiments/work.sh", "echo $1");
    project.write("repo/experiments/table.txt", "1");
    project
        .shell_ok("cd repo && git init -q -b main && git add . && git commit -qm one && touch experiments/local.dat");
    project
}

const PLAN: &str = "plan repo/experiments/e.toml --against main";

/// The kind of change, the value of `n` and the detail of each row of the plan.
fn changes(project: &TestProject) -> Value {
    let rows = project.rows(PLAN);
    rows.iter().map(|row| json!([row["change"], row.get("n"), row["detail"]])).collect()
}

#[test]
fn each_kind_of_change_is_reported() {
    let project = repository();
    project.runner_ok(PLAN).stdout_has("No changes.").stdout_has("3 points and 21 samples");
    project.edit("repo/experiments/e.toml", "[1, 2, 3]", "[2, 3, 4]");
    project.edit("repo/experiments/e.toml", "< 5", "< 4");
    let overrides =
        "[[override]]\nwhen = 'n == 2'\nbackend.command.env.A = 1\n[[override]]\nwhen = 'n == 3'\nmeasure.warmup = 0";
    project.edit("repo/experiments/e.toml", "[profile.quick]", overrides);
    let expected =
        json!([["changed", 2, "command"], ["changed", 3, "measuring"], ["added", 4, null], ["removed", 1, null]]);
    assert_eq!(json!(changes(&project).as_array().unwrap()[..4]), expected);
    project
        .runner_ok(&format!("{PLAN} --format markdown"))
        .stdout_has("**1 point added, 1 point removed, 2 points changed; 0 as before.**")
        .stdout_has("| claims.quick | \"best().time &lt; 5\" | \"best().time &lt; 4\" |");

    project.shell_ok("cd repo && git checkout -q . && echo 2 > experiments/table.txt");
    assert_eq!(changes(&project)[2], json!(["changed", 3, "source"]));
    assert_eq!(changes(&project)[3], json!(["source", null, "experiments/table.txt"]));
    project.shell_ok("cd repo/experiments && mv e.toml new.toml");
    let output = project.runner_ok("plan repo/experiments/e.toml repo/experiments/new.toml --against main");
    output.stdout_has("3 points removed").stdout_has("3 points added");
    project.runner("plan repo/experiments/new.toml --against nothing").exits(2).stderr_has("no revision");
    assert!(!project.path("started").exists());
}

#[test]
fn published_results_go_stale_only_when_their_points_change() {
    let project = repository();
    project.shell_ok(
        "cd repo && \"$RUNNER\" run experiments/e.toml && \
         \"$RUNNER\" publish experiments/e.toml --to results/paper && rm -r results/runs && git add results && \
         git commit -qm two",
    );
    let plan = || project.runner_ok(PLAN);
    project.edit("repo/experiments/e.toml", "[1, 2, 3]", "[1, 2, 3, 4]");
    let harmless = "[derived]\nunused = 'n'\n[[override]]\nwhen = 'n == 4'\nmeasure.warmup = 2";
    project.edit("repo/experiments/e.toml", "[profile.quick]", harmless);
    project.shell_ok(
        "mkdir -p repo/other/experiments && cp repo/experiments/*.txt repo/other/experiments && \
         echo 'backend.command.run = [\"true\"]' > repo/other/experiments/e.toml",
    );
    project.runner_ok("plan repo/other/experiments/e.toml --against main").stdout_lacks("stale");
    project.shell_ok("cd repo/experiments && mv table.txt other.sh");
    plan().stdout_has("experiments/table.txt is gone");
    project.edit("repo/experiments/e.toml", "[\"work.sh\"]", "[\"*.sh\"]");
    plan().stdout_has("experiments/other.sh is new");
    project.edit("repo/experiments/e.toml", "[\"*.sh\"]", "[\"work.sh\"]");
    project.shell_ok("cd repo/experiments && mv other.sh table.txt");
    plan().stdout_has("going by paper").stdout_lacks("stale");
    project.edit("repo/experiments/e.toml", "[1, 2, 3, 4]", "[1, 2, 4]");
    plan().stdout_has("results/paper: 1 of its 3 points are no longer on the grid");
    project.edit("repo/experiments/e.toml", "\"local.dat\"", "\"-v\"");
    project.write("repo/experiments/work.sh", "echo 7");
    plan()
        .stdout_has("experiments/work.sh has changed; `backend.command.run` has changed")
        .stdout_has("This makes 1 published result stale");
    project.shell_ok("cd repo && git commit -qam three");
    plan().stdout_has("stale before this change too");
}

#[test]
fn planning_an_untrusted_branch_starts_nothing_and_reads_no_outside_file() {
    let project = repository();
    project.write("secret.csv", "n\nhunter22\n");
    project.write("repo/hooks/post-index-change", "#!/bin/sh\ntouch \"$PROJECT/started\"");
    project.write("repo/k.c", format!("#include \"{}\"\nvoid k(void) {{}}", project.path("secret.csv").display()));
    project.shell_ok(
        "cd repo && chmod +x hooks/* && git config core.hooksPath \"$PWD/hooks\" && \
         ln -s ../secret.csv link.csv && cp ../secret.csv .git/token.csv",
    );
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
        project.write("repo/bad.toml", &file);
        let output = project.runner("plan repo/bad.toml --against main").exits(2).stderr_has("lies outside");
        assert!(!(output.stdout + &output.stderr).contains("hunter22"), "{file}");
    }
    project.write("repo/k.c", "void k(void) {}");
    project.write("repo/runner.toml", "compiler = 'hooks/post-index-change'\ncache = '../planted'");
    project.runner_ok("plan repo/bad.toml --against main");
    assert!(!project.path("started").exists() && !project.path("planted").exists());
}

/// The `run` script of the workflow's step with this name.
fn step(workflow: &str, name: &str) -> String {
    let (_, rest) = workflow.split_once(&format!("- name: {name}\n")).unwrap();
    let lines = rest.lines().skip_while(|line| line.trim() != "run: |").skip(1);
    lines.map_while(|line| line.strip_prefix("          ")).map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_workflow_posts_the_plan_and_fails_on_a_regression() {
    let workflow = std::fs::read_to_string(repo_path(".github/workflows/review.yml")).unwrap();
    let setting =
        |name: &str| workflow.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().trim_matches('"');
    assert!(workflow.contains("\non: pull_request\n") && !workflow.contains("secrets."));
    let project = repository().env_path("GITHUB_STEP_SUMMARY", "summary.md");
    let project = project.env("BASE", "main").env("MEASURE", "experiments/e.toml");
    let project = project.env("PLAN", setting("PLAN: ")).env("FLAGS", setting("FLAGS: "));
    let run = |name: &str| {
        project.write("step.sh", step(&workflow, name));
        project.shell("cd repo && PATH=$(dirname \"$RUNNER\"):$PATH bash -eo pipefail ../step.sh")
    };
    project.write("repo/experiments/work.sh", "echo $1 # the same\n");
    project.shell_ok("cd repo && git checkout -qb change && git commit -qam same");
    run("Plan").exits(0);
    run("Measure").exits(0);
    let summary = project.read("summary.md");
    assert!(summary.contains("3 points changed") && summary.contains("3 same"), "{summary}");
    project.shell_ok("cd repo && echo 'echo $(($1 * 2))' > experiments/work.sh && git commit -qam slower");
    run("Measure").exits(1);
    assert!(project.read("summary.md").contains("3 worse"));
    project.edit("repo/experiments/e.toml", "\"local.dat\"", "\"-O0\"");
    run("Measure").exits(1);
    assert!(project.read("summary.md").contains("that change is NOT measured"));
    // `--resume` must not pick up the run that `--against` made.
    project.runner_ok("run repo/experiments/e.toml --resume").stderr_lacks("resuming");
}
