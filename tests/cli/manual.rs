//! The manual's examples work, and its links lead somewhere.
//!
//! A block whose first line is a comment with a file's name is that file. The `sh` blocks of a page
//! run in order in one folder. Any other `toml` block is part of an experiment.

use std::fs;
use std::path::Path;

use crate::cluster::Cluster;
use crate::project::{TestProject, repo_path};

/// The commands whose answer depends on how the timings fall.
const WRAPPER: &str = r#"#!/bin/sh
"$RUNNER" "$@"
status=$?
case "$status $*" in "1 reproduce"* | "1 run"*--against* | "1 export"*) exit 0 ;; esac
exit $status
"#;

fn pages() -> Vec<String> {
    let names =
        fs::read_dir(repo_path("docs")).unwrap().map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]).collect()
}

/// Each with its language.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(repo_path(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.map(|(language, body)| (language.into(), body.into())).collect()
}

fn follow(page: &str, project: TestProject) {
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    let project =
        project.env("PATH", path).env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    project.write("bin/runner", WRAPPER);
    project
        .shell(&format!(
            "chmod +x bin/runner && cp -r '{}' . && git init -q && git add experiments && git commit -qm first",
            repo_path("experiments")
        ))
        .exits(0);
    for (language, body) in blocks(page) {
        let name = body
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("# ").or(line.strip_prefix("// ")))
            .filter(|name| name.contains('.') && !name.contains(' '));
        match (language.as_str(), name) {
            ("sh", _) => {
                let output = project.shell(&format!("set -e\n{body}"));
                assert_eq!(output.code, 0, "{page}:\n{body}\n{}{}", output.stdout, output.stderr);
            }
            (_, Some(name)) => {
                project.write(name, &body);
                name.ends_with(".toml").then(|| project.runner(&format!("plan {name}")).exits(0));
            }
            ("toml", None) => {
                // As a profile that isn't used, it has its keys checked and needs no context.
                let fragment: toml::Table = body.parse().unwrap();
                project.write(
                    "fragment.toml",
                    format!("backend.command.run = ['true']\nprofile.part = {}", toml::Value::from(fragment)),
                );
                project.runner("plan fragment.toml").exits(0);
            }
            _ => {}
        }
    }
}

#[test]
fn every_example_works() {
    let is_apart = |page: &String| {
        ["docs/slurm.md", "docs/python.md"].contains(&page.as_str())
            || (page == "docs/mpi.md" && !cfg!(feature = "mpi"))
    };
    pages().iter().filter(|page| !is_apart(page)).for_each(|page| follow(page, TestProject::new()));
}

#[test]
fn the_examples_for_slurm_work() {
    follow("docs/slurm.md", Cluster::start().project(""));
}

#[test]
fn the_examples_for_python_work() {
    follow("docs/python.md", TestProject::new().env("PYTHONPATH", repo_path("python")));
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
            .replace(' ', "-")
    };
    for page in pages() {
        let text = fs::read_to_string(repo_path(&page)).unwrap();
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                repo_path(&page).into()
            } else {
                Path::new(&repo_path(&page)).with_file_name(file)
            };
            let has_heading = || {
                fs::read_to_string(&path).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(path.exists() && (heading.is_empty() || has_heading()), "{page} links to {link}");
        }
    }
}
