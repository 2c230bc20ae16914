//! The Python package and the Python backend. The tests themselves are Python's, in `tests/python/`.

use crate::project::{TestProject, capture, repo_path};

fn pytest(file: &str) {
    let project = TestProject::new();
    let mut command = project.command("python3");
    command.args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp"]).arg(project.path("tests"));
    capture(command.arg(repo_path(&format!("tests/python/{file}")))).exits(0);
}

#[test]
fn the_backend_times_functions() {
    pytest("test_backend.py");
}

#[test]
fn the_worker_copies_arguments_and_checks_results() {
    pytest("test_worker.py");
}

#[test]
fn the_decorator_tunes_functions() {
    pytest("test_autotune.py");
}

#[test]
fn results_are_data_frames() {
    pytest("test_results.py");
}

#[test]
fn the_wheel_installs_and_runs() {
    pytest("test_wheel.py");
}
