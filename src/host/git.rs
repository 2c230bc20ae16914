//! What git knows about the folder of an experiment.

use std::path::Path;

use super::tool;
use crate::error::Result;
use crate::model::GitState;

/// The top of the repository that holds `folder`, found without starting git.
pub fn repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

fn ask(folder: &Path, args: &[&str]) -> Result<Option<String>> {
    if repository(folder).is_none() {
        return Ok(None);
    }
    tool::ask(
        ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"].iter().chain(args),
        folder,
    )
}

pub fn state(folder: &Path) -> Result<Option<GitState>> {
    let Some(status) = ask(folder, &["status", "--porcelain=v2", "--branch", "--untracked-files=no"])? else {
        return Ok(None);
    };
    let header = |name: &str| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .filter(|value| !value.starts_with('('))
            .map(String::from)
    };
    Ok(Some(GitState {
        commit: header("# branch.oid "),
        branch: header("# branch.head "),
        dirty: status.lines().any(|line| !line.starts_with('#')),
    }))
}

pub fn tracks(file: &Path) -> Result<bool> {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return Ok(false) };
    Ok(ask(folder, &["ls-files", "--", &name.to_string_lossy()])?.is_some_and(|listed| !listed.is_empty()))
}
