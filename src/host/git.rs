//! Queries the git repository that holds an experiment, and exports its commits.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Job, Program, Supervisor, disk, tool};
use crate::model::{Error, GitState, Result};

/// The start of every git command. Hooks and the file system monitor are turned off, because a repository's settings
/// may point them at programs in the working tree, which an untrusted branch controls.
const GIT: [&str; 7] = [
    "git",
    "--no-optional-locks",
    "--literal-pathspecs",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.hooksPath=/dev/null",
];

/// The root of the repository that contains `folder`, found without running git.
pub fn repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists())
}

/// Runs git in `folder` and returns its output, or `None` if it fails or the folder isn't in a repository.
pub fn git_output(folder: &Path, args: &[&str]) -> Result<Option<String>> {
    if repository(folder).is_none() {
        return Ok(None);
    }
    tool::output_of(GIT.iter().chain(args), folder)
}

pub fn state(folder: &Path) -> Result<Option<GitState>> {
    let Some(status) = git_output(folder, &["status", "--porcelain=v2", "--branch", "--untracked-files=no"])? else {
        return Ok(None);
    };
    let header = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        // Git prints `(initial)` or `(detached)` where there is no value.
        (!value.starts_with('(')).then(|| value.to_owned())
    };
    Ok(Some(GitState {
        commit: header("# branch.oid "),
        branch: header("# branch.head "),
        dirty: status.lines().any(|line| !line.starts_with('#')),
    }))
}

/// Whether git tracks a file.
pub fn tracks(file: &Path) -> Result<bool> {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return Ok(false) };
    Ok(git_output(folder, &["ls-files", "--", &name.to_string_lossy()])?.is_some_and(|listed| !listed.is_empty()))
}

/// Resolves a revision to the ID of a commit.
pub fn commit(root: &Path, revision: &str) -> Result<Option<String>> {
    Ok(git_output(root, &["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])?
        .map(|id| id.trim().into()))
}

/// A commit with its parents, of which the first is the one that it was made on.
#[derive(Debug, Clone, Default)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub subject: String,
}

/// The commits that `git rev-list` selects with these arguments, newest first.
pub fn list_commits(root: &Path, selection: &[&str]) -> Result<Vec<Commit>> {
    let args = [&["rev-list", "--format=%H %P%x09%s"], selection, &["--"]].concat();
    let parse = |line: &str| {
        let (ids, subject) = line.split_once('\t')?;
        let mut ids = ids.split_whitespace().map(String::from);
        Some(Commit { id: ids.next()?, parents: ids.collect(), subject: subject.into() })
    };
    Ok(git_output(root, &args)?.unwrap_or_default().lines().filter_map(parse).collect())
}

/// Whether the clone lacks the older part of the history.
pub fn is_shallow(root: &Path) -> Result<bool> {
    Ok(git_output(root, &["rev-parse", "--is-shallow-repository"])?.is_some_and(|answer| answer.trim() == "true"))
}

/// The paths that a command prints with `-z`.
fn listed_paths(root: &Path, args: &[&str]) -> Result<Vec<PathBuf>> {
    Ok(git_output(root, args)?.unwrap_or_default().split_terminator('\0').map(PathBuf::from).collect())
}

/// The tracked files that `commit` lacks.
pub fn added_since(root: &Path, commit: &str) -> Result<Vec<PathBuf>> {
    // Unlike `git diff`, this never rewrites the index.
    listed_paths(root, &["diff-index", "-z", "--name-only", "--diff-filter=A", commit])
}

/// The name that a tracked file had in `commit`, if it has been renamed since.
pub fn former_name(root: &Path, commit: &str, file: &Path) -> Result<Option<PathBuf>> {
    let renames = listed_paths(root, &["diff-index", "-z", "-M", "--name-status", "--diff-filter=R", commit])?;
    Ok(renames.as_chunks().0.iter().find(|[_, _, new]| new == file).map(|[_, old, _]| old.clone()))
}

/// The files that git neither tracks nor ignores.
pub fn unadded(root: &Path) -> Result<Vec<PathBuf>> {
    listed_paths(root, &["ls-files", "-z", "--others", "--exclude-standard"])
}

/// Returns those of `files` that git doesn't track or, with `only_ignored`, that it ignores. Paths are relative to
/// `root`.
pub fn untracked(root: &Path, files: &[PathBuf], only_ignored: bool) -> Result<HashSet<PathBuf>> {
    let filter: &[&str] = if only_ignored { &["--ignored", "--exclude-standard"] } else { &[] };
    let mut untracked = HashSet::new();
    // Batches keep the command line within the kernel's limit.
    for batch in files.chunks(500) {
        let mut args = [&["ls-files", "-z", "--others"], filter, &["--"]].concat();
        args.extend(batch.iter().filter_map(|file| file.to_str()));
        untracked.extend(listed_paths(root, &args)?);
    }
    Ok(untracked)
}

/// Writes the files of a commit, and of its submodules, to a new folder. It uses a temporary index, so the repository
/// isn't changed.
pub fn export(root: &Path, commit: &str, to: &Path) -> Result<()> {
    disk::create_folder(to)?;
    let index = to.with_file_name(format!(".index-{commit}"));
    let read_tree = ["read-tree", "--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules", commit];
    let work_tree = to.to_string_lossy();
    let args = [&GIT[..], &["--work-tree", &work_tree], &read_tree].concat().into_iter().map(String::from).collect();
    let env = vec![("GIT_INDEX_FILE".into(), index.to_string_lossy().into())];
    let job = Job::new(vec![Program { env, ..Program::new(args, root) }], None);
    if let Some(failure) = Supervisor::start()?.run(&job)?.build_failure(&job) {
        return Err(Error::machine(format!("git can't check out {commit} of {}: {}", root.display(), failure.reason)));
    }
    drop(std::fs::remove_file(index));
    if !to.join(".gitmodules").exists() {
        return Ok(());
    }
    let listing = git_output(root, &["ls-tree", "-r", "-z", commit])?.unwrap_or_default();
    let mut submodules = listing
        .split('\0')
        .filter_map(|line| line.strip_prefix("160000 commit ")?.split_once('\t'))
        .filter(|(_, path)| root.join(path).join(".git").exists());
    submodules.try_for_each(|(commit, path)| export(&root.join(path), commit, &to.join(path)))
}

/// Turns an exported folder into a repository that tracks all its files, as the original repository did.
pub fn init_and_track_all(folder: &Path) -> Result<()> {
    tool::output_of(GIT.iter().chain(&["init", "--quiet", "--template="]), folder)?;
    git_output(folder, &["add", "--all", "--force", "--intent-to-add"]).map(drop)
}
