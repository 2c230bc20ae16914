//! What git knows about the folder of an experiment.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Job, Program, Supervisor, disk, tool};
use crate::model::{Error, GitState, Result};

/// A repository's settings may name hooks and a monitor that lie in the working tree, and so are a branch's to choose.
const GIT: [&str; 7] = [
    "git",
    "--no-optional-locks",
    "--literal-pathspecs",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.hooksPath=/dev/null",
];

/// The top of the repository that holds `folder`, found without starting git.
pub fn repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

fn ask(folder: &Path, args: &[&str]) -> Result<Option<String>> {
    if repository(folder).is_none() {
        return Ok(None);
    }
    tool::ask(GIT.iter().chain(args), folder)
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

/// The commit that a revision names.
pub fn commit(root: &Path, revision: &str) -> Result<Option<String>> {
    Ok(ask(root, &["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])?
        .map(|id| id.trim().into()))
}

/// Whether tracked files differ from a commit's.
pub fn differs(root: &Path, commit: &str) -> Result<bool> {
    // Unlike `git diff`, this never rewrites the index. A file that was only touched counts as changed.
    Ok(ask(root, &["diff-index", "--name-only", commit])?.is_none_or(|names| !names.is_empty()))
}

/// Those of `files`, relative to `root`, that git doesn't track, or only those that it ignores.
pub fn untracked(root: &Path, files: &[PathBuf], only_ignored: bool) -> Result<HashSet<PathBuf>> {
    let mut ignored = HashSet::new();
    for files in files.chunks(500) {
        let names = files.iter().filter_map(|file| file.to_str());
        let listed = ask(
            root,
            &["ls-files", "-z", "--others"]
                .into_iter()
                .chain(["--ignored", "--exclude-standard"].into_iter().filter(|_| only_ignored))
                .chain(["--"])
                .chain(names)
                .collect::<Vec<_>>(),
        )?;
        ignored.extend(listed.unwrap_or_default().split_terminator('\0').map(PathBuf::from));
    }
    Ok(ignored)
}

/// Writes a commit's files, and its submodules', to a new folder. It has an index of its own, so the repository isn't touched.
pub fn export(root: &Path, commit: &str, to: &Path) -> Result<()> {
    disk::create_folder(to)?;
    let index = to.with_file_name(format!(".index-{commit}"));
    let args = [
        "--work-tree",
        &to.to_string_lossy(),
        "read-tree",
        "--reset",
        "-u",
        "--no-sparse-checkout",
        "--no-recurse-submodules",
        commit,
    ];
    let args = GIT.iter().chain(&args).map(|word| (*word).to_owned()).collect();
    let job = Job::new(
        vec![Program {
            env: vec![("GIT_INDEX_FILE".into(), index.to_string_lossy().into())],
            ..Program::new(args, root)
        }],
        None,
    );
    if let Some(failure) = Supervisor::start()?.run(&job)?.build_failure(&job) {
        return Err(Error::machine(format!("git can't check out {commit} of {}: {}", root.display(), failure.reason)));
    }
    drop(std::fs::remove_file(index));
    let listing = if to.join(".gitmodules").exists() {
        ask(root, &["ls-tree", "-r", "-z", commit])?.unwrap_or_default()
    } else {
        String::new()
    };
    let mut submodules = listing
        .split('\0')
        .filter_map(|line| line.strip_prefix("160000 commit ")?.split_once('\t'))
        .filter(|(_, path)| root.join(path).join(".git").exists());
    submodules.try_for_each(|(commit, path)| export(&root.join(path), commit, &to.join(path)))
}

/// Makes an export a repository that tracks all its files, as its original did.
pub fn adopt(folder: &Path) -> Result<()> {
    tool::ask(GIT.iter().chain(&["init", "--quiet", "--template="]), folder)?;
    ask(folder, &["add", "--all", "--force", "--intent-to-add"]).map(drop)
}
