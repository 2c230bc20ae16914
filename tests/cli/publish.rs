//! `publish` and `reproduce`.

use std::fs;

use serde_json::json;

use crate::lab::{Lab, column};

/// The program prints its own time, which `$LAB/slow` multiplies.
const FILE: &str = r#"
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
const PROGRAM: &str = r#"#!/bin/sh
factor=$(cat "$LAB/slow$1" "$LAB/slow" 2>/dev/null | head -n 1)
echo "time=$(($1 * ${factor:-100} * (1000 + $2 % 3))) size=$(cat "$3" ../common/lib/part.txt | wc -c) noise=$$"
"#;

fn project() -> Lab {
    let lab = Lab::new();
    lab.write("home/ada/p/runs/e.toml", FILE);
    lab.write("home/ada/p/runs/work.sh", PROGRAM);
    lab.write("home/ada/p/runs/sizes.csv", "n\n1\n4\n");
    lab.write("home/ada/p/runs/data.txt", "abc");
    lab.write("home/ada/p/common/base.toml", "measure.repeat = 8\nbackend.command.inputs = ['lib']");
    lab.write("home/ada/p/common/lib/part.txt", "de");
    lab.shell("cd home/ada/p && chmod +x runs/work.sh && git init -q && git add . && git commit -qm one").exits(0);
    let home = lab.path("home/ada");
    lab.env("HOME", home).env("USER", "ada")
}

fn published() -> Lab {
    let lab = project();
    lab.runner("run home/ada/p/runs/e.toml --out run").exits(0);
    let outcome = lab.runner("publish run --to pub").exits(0);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    lab.shell("rm -r home/ada/p run").exits(0);
    lab
}

#[test]
fn a_published_folder_is_all_that_reproducing_needs() {
    let lab = published();
    assert!(lab.read("pub/README.md").contains("small_is_fast: holds"));
    assert_eq!(column(&lab.rows("show pub"), "time"), json!([100_100.0, 400_400.0]));
    let rows = lab.rows("reproduce pub --yes --out again");
    assert_eq!(column(&rows, "metric"), json!(["time", "size", "time", "size", null]));
    assert_eq!(column(&rows, "verdict"), json!(["reproduced", "reproduced", "reproduced", "reproduced", "holds"]));
    assert_eq!(column(&lab.rows("compare pub again"), "verdict"), json!(["same", "same"]));
    lab.runner("reproduce pub --yes --out again").exits(2).says("already holds a run");
    lab.runner("reproduce pub --yes --out pub/inside").exits(2).says("never changed");
    lab.runner("run pub/files/runs/e.toml --out pub --resume").exits(2);
    lab.runner("show pub").exits(0);
}

#[test]
fn nothing_runs_until_the_commands_are_agreed_to() {
    let lab = published();
    lab.runner("reproduce pub").exits(2).says("run: ./work.sh 4 0 data.txt").says("file: runs/work.sh").says("--yes");
    lab.shell("echo n | \"$RUNNER\" reproduce pub").exits(2);
    assert!(!lab.path("results").exists());
    lab.shell("echo y | \"$RUNNER\" reproduce pub").exits(0).prints("Reproduced.").says("This machine is like");
}

#[test]
fn figures_decide_on_like_hardware_and_claims_on_other() {
    let lab = published();
    lab.write("slow", "105");
    lab.runner("reproduce pub -y").exits(0);
    lab.write("slow", "130");
    lab.runner("reproduce pub -y").exits(1).prints("Not reproduced").prints("2 differs");
    lab.runner("reproduce pub -y --set reference.rtol=35%").exits(0).prints("held to 35%");
    lab.runner("reproduce pub -y --set host.cpu=Other").exits(0).says("→ Other").prints("the claims decide");
    lab.write("slow1", "400");
    lab.runner("reproduce pub -y --set host.cpu=Other --format markdown").exits(1).prints("small_is_fast: false");
}

#[test]
fn nothing_private_is_published() {
    let lab =
        project().env("TOKEN", "hunter22").env("RUNNER_COMPILER", "/opt/ada/cc").env("RUNNER_SLURM_ACCOUNT", "grant7");
    let home = lab.path("home/ada").display().to_string();
    lab.write("home/ada/p/runs/sizes.csv", "n\n1\n4\n5\n");
    lab.edit("home/ada/p/runs/work.sh", "factor=", &format!("test -f '{home}/p/runs/data.txt' || exit 9\n[ $1 != 5 ] || {{ echo $TOKEN $USER $PWD >&2; exit 1; }}\nfactor="));
    lab.runner(&format!("run home/ada/p/runs/e.toml --out run --set 'backend.command.env.DATA={home}/data'"))
        .exits(1)
        .says("hunter22");
    lab.runner("publish run --to pub").exits(0).says("uncommitted changes");
    lab.shell("grep -rE 'hunter22|grant7|\\bada\\b|lab é' pub").exits(1);
    lab.shell("rm -r home/ada/p").exits(0);
    lab.runner("reproduce pub -y").exits(0).prints("4 reproduced");
}

#[test]
fn a_damaged_folder_is_refused_by_the_files_name() {
    let lab = published();
    let listed = lab.read("pub/checksums.b3");
    let files: Vec<&str> = listed.lines().map(|line| &line[66..]).chain(["checksums.b3"]).collect();
    assert!(files.len() > 8, "{files:?}");
    for file in files {
        for damage in ["echo x >>", "rm"] {
            lab.shell(&format!("rm -rf copy && cp -r pub copy && {damage} copy/{file}")).exits(0);
            lab.runner("reproduce copy --yes").exits(2).says(file);
            lab.runner("show copy").exits(2).says(file);
        }
    }
    lab.shell("rm -rf copy && cp -r pub copy && cp pub/journal.jsonl copy/journal-2.jsonl").exits(0);
    lab.runner("show copy").exits(2).says("journal-2.jsonl isn't listed");
    lab.edit("copy/published.json", "\"format\": 1", "\"format\": 2");
    lab.runner("show copy").exits(2).says("publication format 2");
}

#[test]
fn a_path_in_a_published_folder_stays_inside_it() {
    let lab = published();
    lab.write("secret.csv", "n\n1\n");
    let secret = lab.path("secret.csv").display().to_string();
    for (file, from, to) in [
        ("published.json", "\"runs/data.txt\"", "\"../../escaped\"".to_owned()),
        ("published.json", "\"runs/e.toml\"", format!("\"{secret}\"")),
        ("published.json", "\"../common\"", "\"../../..\"".into()),
        ("files/runs/e.toml", "sizes.csv", secret.clone()),
        ("files/runs/e.toml", "\"lib\"", "\"../../..\"".into()),
    ] {
        lab.shell("rm -rf copy && cp -r pub copy").exits(0);
        let digest = || blake3::hash(&fs::read(lab.path(&format!("copy/{file}"))).unwrap()).to_string();
        let before = digest();
        lab.edit(&format!("copy/{file}"), from, &to);
        lab.edit("copy/checksums.b3", &before, &digest());
        lab.runner("reproduce copy --yes").exits(2).says("outside");
    }
    lab.shell("mv pub/files/runs/data.txt . && ln -s \"$LAB/data.txt\" pub/files/runs/").exits(0);
    lab.runner("reproduce pub --yes").exits(2).says("data.txt is a link");
}

#[test]
fn a_large_input_is_published_by_its_hash() {
    let lab = project();
    lab.write("home/ada/p/common/lib/part.txt", "x".repeat(2 << 20));
    lab.runner("run home/ada/p/runs/e.toml --out run").exits(0);
    lab.runner("publish run --to pub").exits(0).says("common/lib/part.txt is large");
    assert!(!lab.path("pub/files/common").exists());
    lab.runner("reproduce pub --yes").exits(3).says("common/lib/part.txt").says("--inputs");
    lab.runner("reproduce pub --yes --inputs home/ada/p").exits(0).prints("4 reproduced");
}

#[test]
fn publishing_warns_of_gaps_and_refuses_what_has_changed() {
    let lab = Lab::with("[backend.command]\nbuild = 'true'\nrun = ['sh', 'a.sh']\n[measure]\nrepeat = 2");
    lab.write("a.sh", "true");
    lab.runner("run e.toml --out run").exits(0);
    lab.shell("sed -i '$d' run/journal.jsonl").exits(0);
    let outcome = lab.runner("publish run").exits(0).says("unfinished").says("aren't in `inputs`");
    assert!(outcome.stdout.contains("results/e-"), "{}", outcome.stdout);
    lab.runner(&format!("publish run --to '{}'", outcome.stdout.trim())).exits(2).says("exists already");
    lab.write("a.sh", ":");
    lab.runner("publish run --to pub").exits(2).says("a.sh has changed");
    assert!(!lab.path("pub").exists());
}

#[test]
fn a_search_is_reproduced_by_its_winners_and_the_published_points_are_kept() {
    let lab = Lab::with(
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
    lab.runner("run e.toml --out run --set host.cores=64").exits(0);
    lab.runner("publish run --to pub").exits(0);
    let winner = lab.rows("show pub --best")[0]["n"].clone();
    assert_eq!(column(&lab.rows("reproduce pub -y --out few"), "n"), json!([500, winner]));
    assert_eq!(lab.rows("show few").len(), 2);
    let all = lab.rows("reproduce pub -y --all");
    assert_eq!(column(&all, "n"), column(&lab.rows("show pub"), "n"));
    assert!(all.iter().all(|row| row["verdict"] == "reproduced"), "{all:?}");
}

#[test]
fn what_git_ignores_is_published_only_if_it_is_asked_for() {
    let lab = Lab::with(
        "backend.command = { shell = '. ./.env; python3 ../main.py {{ sample }}', cwd = 'work', inputs = ['.'] }\nmeasure.repeat = 1",
    );
    lab.write("work/.env", "TOKEN=hunter22");
    lab.write("runner.toml", "slurm.account = 'grant7'");
    lab.write("main.py", "import helper");
    lab.write("helper.py", "");
    lab.write(".gitignore", ".env\nrunner.toml\nresults\ncache\n__pycache__\n");
    lab.shell("git init -q && git add . && git commit -qm one").exits(0);
    lab.runner("run e.toml").exits(0);
    lab.runner("publish e.toml --to results/all")
        .exits(0)
        .says("work/.env is hidden or ignored")
        .says("Copied 3 files");
    lab.shell("grep -rE 'hunter22|grant7' results/all").exits(1);

    lab.edit("e.toml", "'. ./.env; python3", "'python3");
    lab.runner("run e.toml --set backend.command.inputs=[]").exits(0);
    lab.runner("publish e.toml --to results/few").exits(0).says("main.py seems to need helper.py");
    lab.runner("run e.toml --set 'backend.command.inputs=[\"helper.py\"]'").exits(0);
    lab.runner("publish e.toml --to results/enough").exits(0);
    lab.runner("reproduce results/enough").exits(2).says("shell: python3 ../main.py {{ sample }}");
    lab.runner("reproduce results/enough -y --set reference.atol=100").exits(0);
}
