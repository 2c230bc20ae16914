//! The GitHub action, against a local mock of the API. The scenarios are in `tests/action/`, in the language of the
//! action's own scripts.

use crate::project::{TestProject, capture, repo_path};

fn scenarios(class: &str) {
    let (project, script) = (TestProject::new(), repo_path("tests/action/scenarios.py"));
    capture(project.command("python3").args(["-B", &script, class])).exits(0).stderr_lacks("Ran 0 tests");
}

#[test]
fn a_pull_request_is_judged_against_its_base() {
    scenarios("Review");
}

#[test]
fn one_comment_is_kept_up_to_date() {
    scenarios("Comment");
}

#[test]
fn runner_is_downloaded_or_built_and_cached() {
    scenarios("Install");
}
