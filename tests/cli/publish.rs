//! Tests of `runner publish` and `runner reproduce`.

use std::fs;

use serde_json::json;

use crate::project::{TestProject, assert_all, column};

const EXPERIMENT: &str = r#"
description = "Is small fast?"
extends = "../common/base.toml"
[params]
case = { file = "sizes.csv" }
[backend.command]
run = ["./work.sh", "{{ n }}", "{{ sample }}", "data.txt"]
[metrics]
time = { regex = 'time=(\S+)' }
size = { regex = 'size=(\S+)', better = "lower" }
noise = { regex = 'noise=(\S+)' }
[claims]
small_is_fast = "2 * at(n=1).time < at(n=4).time"
"#;
/// Prints its own time.
const PROGRAM: &str = r#"#!/bin/sh
echo "time=$(($1 * 100 * (1000 + $2 % 3))) size=$(cat "$3" ../common/lib/part.txt | wc -c) noise=$$"
"#;

/// A git repository in the home folder of the user `ada`, with an experiment whose files lie in two folders.
fn repository() -> TestProject {
    let project = TestProject::new();
    project.write("home/ada/p/runs/e.toml", EXPERIMENT);
    project.write_executable("home/ada/p/runs/work.sh", PROGRAM);
    project.write("home/ada/p/runs/sizes.csv", "n\n1\n4\n");
    project.write("home/ada/p/runs/data.txt", "abc");
    project.write("home/ada/p/common/base.toml", "measure.repeat = 8\nbackend.command.inputs = ['lib']");
    project.write("home/ada/p/common/lib/part.txt", "de");
    project.shell_ok("cd home/ada/p && git init -q && git add . && git commit -qm one");
    project.env_path("HOME", "home/ada").env("USER", "ada")
}

/// A project that has only the published folder `pub`. The repository and the run have been deleted.
fn published() -> TestProject {
    let project = repository();
    project.runner_ok("run home/ada/p/runs/e.toml --out run");
    project.runner_ok("publish run --to pub").stderr_lacks("warning");
    project.shell_ok("rm -r home/ada/p run");
    project
}

#[test]
fn a_published_folder_is_all_that_reproducing_needs() {
    let project = published();
    assert!(project.read("pub/README.md").contains("small_is_fast: holds"));
    assert_eq!(project.column("show pub", "time"), json!([100_100.0, 400_400.0]));
    let rows = project.rows("reproduce pub --yes --out again");
    assert_eq!(column(&rows, "metric"), json!(["time", "size", "time", "size", null]));
    assert_eq!(column(&rows, "verdict"), json!(["reproduced", "reproduced", "reproduced", "reproduced", "holds"]));
    assert_eq!(project.column("compare pub again", "verdict"), json!(["same", "same"]));
    project.runner("reproduce pub --yes --out again").exits(2).stderr_has("already holds a run");
    project.runner("reproduce pub --yes --out pub/inside").exits(2).stderr_has("never changed");
    project.runner("run pub/files/runs/e.toml --out pub --resume").exits(2);
    project.runner_ok("show pub");
}

#[test]
fn nothing_runs_until_the_user_confirms_the_commands() {
    let project = published();
    let output = project.runner("reproduce pub").exits(2).stderr_has("run: ./work.sh 4 0 data.txt");
    output.stderr_has("file: runs/work.sh").stderr_has("--yes");
    project.shell("echo n | \"$RUNNER\" reproduce pub").exits(2);
    assert!(!project.path("results").exists());
    project.shell_ok("echo y | \"$RUNNER\" reproduce pub").stdout_has("Reproduced.").stderr_has("This machine is like");
}

#[test]
fn nothing_private_is_published() {
    let project = repository()
        .env("TOKEN", "hunter22")
        .env("RUNNER_COMPILER", "/opt/ada/cc")
        .env("RUNNER_SLURM_ACCOUNT", "grant7");
    let home = project.path("home/ada").display().to_string();
    project.write("home/ada/p/runs/sizes.csv", "n\n1\n4\n5\n");
    project.edit(
        "home/ada/p/runs/work.sh",
        "echo ",
        &format!(
            "test -f '{home}/p/runs/data.txt' || exit 9\n\
             [ $1 != 5 ] || {{ echo $TOKEN $USER $PWD >&2; exit 1; }}\necho "
        ),
    );
    let line = format!("run home/ada/p/runs/e.toml --out run --set 'backend.command.env.DATA={home}/data'");
    project.runner(&line).exits(1).stderr_has("hunter22");
    project.runner_ok("publish run --to pub").stderr_has("uncommitted changes");
    project.shell("grep -rE 'hunter22|grant7|\\bada\\b|test é' pub").exits(1);
    project.shell_ok("rm -r home/ada/p");
    project.runner_ok("reproduce pub -y").stdout_has("4 reproduced");
}

#[test]
fn a_damaged_folder_is_refused_and_the_file_is_named() {
    let project = published();
    let listed = project.read("pub/checksums.b3");
    let files: Vec<&str> = listed.lines().map(|line| &line[66..]).chain(["checksums.b3"]).collect();
    assert!(files.len() > 8, "{files:?}");
    for file in files {
        for damage in ["echo x >>", "rm"] {
            project.shell_ok(&format!("rm -rf copy && cp -r pub copy && {damage} copy/{file}"));
            project.runner("reproduce copy --yes").exits(2).stderr_has(file);
            project.runner("show copy").exits(2).stderr_has(file);
        }
    }
    project.shell_ok("rm -rf copy && cp -r pub copy && cp pub/journal.jsonl copy/journal-2.jsonl");
    project.runner("show copy").exits(2).stderr_has("journal-2.jsonl isn't listed");
    project.edit("copy/published.json", "\"format\": 1", "\"format\": 2");
    project.runner("show copy").exits(2).stderr_has("publication format 2");
}

#[test]
fn a_path_that_leaves_a_published_folder_is_refused() {
    let project = published();
    project.write("secret.csv", "n\n1\n");
    let secret = project.path("secret.csv").display().to_string();
    for (file, from, to) in [
        ("published.json", "\"runs/data.txt\"", "\"../../escaped\"".to_owned()),
        ("published.json", "\"runs/e.toml\"", format!("\"{secret}\"")),
        ("published.json", "\"../common\"", "\"../../..\"".into()),
        ("files/runs/e.toml", "sizes.csv", secret.clone()),
        ("files/runs/e.toml", "\"lib\"", "\"../../..\"".into()),
    ] {
        project.shell_ok("rm -rf copy && cp -r pub copy");
        let digest = || blake3::hash(&fs::read(project.path(&format!("copy/{file}"))).unwrap()).to_string();
        let before = digest();
        project.edit(&format!("copy/{file}"), from, &to);
        project.edit("copy/checksums.b3", &before, &digest());
        project.runner("reproduce copy --yes").exits(2).stderr_has("outside");
    }
    project.shell_ok("mv pub/files/runs/data.txt . && ln -s \"$PROJECT/data.txt\" pub/files/runs/");
    project.runner("reproduce pub --yes").exits(2).stderr_has("data.txt is a link");
}

#[test]
fn a_large_input_is_published_by_its_hash() {
    let project = repository();
    project.write("home/ada/p/common/lib/part.txt", "x".repeat(2 << 20));
    project.runner_ok("run home/ada/p/runs/e.toml --out run");
    project.runner_ok("publish run --to pub").stderr_has("common/lib/part.txt is large");
    assert!(!project.path("pub/files/common").exists());
    project.runner("reproduce pub --yes").exits(3).stderr_has("common/lib/part.txt").stderr_has("--inputs");
    project.runner_ok("reproduce pub --yes --inputs home/ada/p").stdout_has("4 reproduced");
}

#[test]
fn publishing_warns_of_an_incomplete_run_and_refuses_changed_files() {
    let project = TestProject::with("[backend.command]\nbuild = 'true'\nrun = ['sh', 'a.sh']\n[measure]\nrepeat = 2");
    project.write("a.sh", "true");
    project.runner_ok("run e.toml --out run");
    project.shell_ok("sed -i '$d' run/journal.jsonl");
    let output = project.runner_ok("publish run").stderr_has("unfinished").stderr_has("aren't in `inputs`");
    let output = output.stdout_has("results/e-");
    project.runner(&format!("publish run --to '{}'", output.stdout.trim())).exits(2).stderr_has("exists already");
    project.write("a.sh", ":");
    project.runner("publish run --to pub").exits(2).stderr_has("a.sh has changed");
    assert!(!project.path("pub").exists());
}

#[test]
fn a_search_is_reproduced_by_its_winners_and_the_published_points_are_kept() {
    let project = TestProject::with(
        r#"
        params.n = { values = "range(1, 10 * host.cores)" }
        derived.share = "host.cores"
        backend.command.shell = "echo {{ n * share }}"
        metrics.v = { regex = '(.+)' }
        measure.repeat = 2
        objective = { minimize = "v", baseline = { n = 500 } }
        search = { strategy = "random", budget = 12, race = false }
        "#,
    );
    project.runner_ok("run e.toml --out run --set host.cores=64");
    project.runner_ok("publish run --to pub");
    let winner = project.rows("show pub --best")[0]["n"].clone();
    assert_eq!(project.column("reproduce pub -y --out few", "n"), json!([500, winner]));
    assert_eq!(project.rows("show few").len(), 2);
    let all = project.rows("reproduce pub -y --all");
    assert_eq!(column(&all, "n"), project.column("show pub", "n"));
    assert_all(&all, |row| row["verdict"] == "reproduced");
}

#[test]
fn what_git_ignores_is_published_only_if_it_is_asked_for() {
    let project = TestProject::with(
        "backend.command = { shell = '. ./.env; python3 ../main.py {{ sample }}', cwd = 'work', inputs = ['.'] }\n\
         measure.repeat = 1",
    );
    project.write("work/.env", "TOKEN=hunter22");
    project.write("runner.toml", "slurm.account = 'grant7'");
    project.write("main.py", "import helper");
    project.write("helper.py", "");
    project.write(".gitignore", ".env\nrunner.toml\nresults\ncache\n__pycache__\n");
    project.shell_ok("git init -q && git add . && git commit -qm one");
    project.runner_ok("run e.toml");
    let output = project.runner_ok("publish e.toml --to results/all");
    output.stderr_has("work/.env is hidden or ignored").stderr_has("Copied 3 files");
    project.shell("grep -rE 'hunter22|grant7' results/all").exits(1);

    project.edit("e.toml", "'. ./.env; python3", "'python3");
    project.runner_ok("run e.toml --set backend.command.inputs=[]");
    project.runner_ok("publish e.toml --to results/few").stderr_has("main.py seems to need helper.py");
    project.runner_ok("run e.toml --set 'backend.command.inputs=[\"helper.py\"]'");
    project.runner_ok("publish e.toml --to results/enough");
    project.runner("reproduce results/enough").exits(2).stderr_has("shell: python3 ../main.py {{ sample }}");
    project.runner_ok("reproduce results/enough -y --set reference.atol=100");
}
