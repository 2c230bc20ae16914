//! Runs installed tools for short queries, such as their version.

use std::path::Path;
use std::time::Duration;

use super::{Job, JobEnding, Program, Supervisor};
use crate::model::Result;

/// Runs a tool and returns its standard output, or `None` if it is missing or fails.
pub fn output_of<S: AsRef<str>>(args: impl IntoIterator<Item = S>, cwd: &Path) -> Result<Option<String>> {
    let program = Program::new(args.into_iter().map(|arg| arg.as_ref().to_owned()).collect(), cwd);
    let finished = Supervisor::start()?.run(&Job::new(vec![program], Some(Duration::from_secs(120))))?;
    Ok(matches!(finished.report.ending, JobEnding::Success | JobEnding::LeftChildren)
        .then(|| finished.outputs[0].stdout.text()))
}

/// The first line of `TOOL --version`.
pub fn version(tool: &[String], cwd: &Path) -> Result<Option<String>> {
    let output = output_of(tool.iter().map(String::as_str).chain(["--version"]), cwd)?;
    Ok(output.map(|text| text.lines().next().unwrap_or_default().trim().to_owned()))
}

/// Whether a file is directly inside one of the folders on the PATH.
pub fn is_on_path(file: &Path) -> bool {
    std::env::var_os("PATH")
        .is_some_and(|list| std::env::split_paths(&list).any(|folder| Some(&*folder) == file.parent()))
}
