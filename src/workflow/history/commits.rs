//! Lists the commits of a range, and puts recorded commits into the order of their repository.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::host::git::{self, Commit};
use crate::model::{Error, Result};

/// The number of digits to which a hash is shortened.
const SHORT_DIGITS: usize = 7;
/// How far back a branch is followed.
const MAX_COUNT: &str = "--max-count=100000";

// The ID of a commit that git doesn't know is whatever a CSV file calls it.
impl Commit {
    /// The start of a whole hash. Any other ID stays as it is.
    pub fn short(&self) -> &str {
        if self.id.len() >= 40 && is_hash(&self.id) { &self.id[..SHORT_DIGITS] } else { &self.id }
    }

    /// The short ID and the subject, as `git log --oneline` has them.
    pub fn describe(&self) -> String {
        format!("{} {}", self.short(), self.subject).trim_end().into()
    }

    /// The range from this commit to a later one, as git writes it.
    pub fn range_to(&self, later: &Self) -> String {
        format!("{}..{}", self.short(), later.short())
    }
}

fn is_hash(id: &str) -> bool {
    id.len() >= SHORT_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The commits from `A` to `B` of a range `A..B`, with both ends. Each is a parent of the next, and the first parent
/// wherever that leads to `A`, so a merged branch counts as one commit.
#[derive(Debug)]
pub struct CommitRange {
    root: PathBuf,
    pub commits: Vec<Commit>,
}

impl CommitRange {
    /// Reads a range in the repository that holds `file`. As in git, an end that is left out is `HEAD`.
    pub fn read(file: &Path, range: &str) -> Result<Self> {
        let root = git::repository(file)
            .ok_or_else(|| Error::input(format!("{} is not in a git repository", file.display())))?;
        let (from, to) = range.split_once("..").filter(|(_, to)| !to.starts_with('.')).ok_or_else(|| {
            Error::input(format!("`{range}` is not a range of commits"))
                .help("write the older and the newer revision with two dots between them, as in `v1.2..HEAD`")
        })?;
        let [from, to] = [from, to].map(|end| if end.is_empty() { "HEAD" } else { end });
        let resolve = |revision: &str| {
            git::commit(root, revision)?.ok_or_else(|| {
                Error::input(format!("git knows no revision `{revision}`"))
                    .help("give a branch, a tag or a commit, and fetch it first")
            })
        };
        let (first, last) = (resolve(from)?, resolve(to)?);
        if first == last {
            return Err(Error::input(format!("`{from}` and `{to}` are the same commit")));
        }
        let between = git::list_commits(root, &["--ancestry-path", &format!("{first}..{last}")])?;
        let known = between.into_iter().chain(git::list_commits(root, &["--max-count=1", &first])?);
        let mut known: HashMap<String, Commit> = known.map(|commit| (commit.id.clone(), commit)).collect();
        let (mut commits, mut next) = (Vec::new(), known.remove(&last));
        while let Some(commit) = next {
            next = commit.parents.iter().find_map(|parent| known.remove(parent));
            commits.push(commit);
        }
        commits.reverse();
        if commits.first().is_none_or(|commit| commit.id != first) {
            return Err(Error::input(format!("`{from}` is not an ancestor of `{to}`"))
                .help("put the older revision first; `git merge-base` gives the ancestor of two branches"));
        }
        Ok(Self { root: root.into(), commits })
    }

    /// If a commit is a merge, the range of the branch that it merged.
    pub fn merged_branch(&self, index: usize) -> Result<Option<String>> {
        let (Some(before), commit) = (index.checked_sub(1), &self.commits[index]) else { return Ok(None) };
        let before = &self.commits[before].id;
        let Some(tip) = commit.parents.iter().find(|parent| *parent != before) else { return Ok(None) };
        let base = git::git_output(&self.root, &["merge-base", before, tip])?;
        let commit = |id: &str| Commit { id: id.trim().into(), ..Commit::default() };
        Ok(base.map(|base| commit(&base).range_to(&commit(tip))))
    }
}

/// A commit with its distance from the start of a branch, if it is on that branch.
type Place = Option<(usize, Commit)>;

/// Finds recorded commits on the line of first parents from `HEAD` or from `newest`, whichever has more of them.
///
/// There is no answer if git can't order the commits: if they aren't hashes, if most are on neither line, or if a
/// shallow clone may be the reason that some are missing.
pub fn find_on_branch(root: &Path, ids: &[&str], newest: &str) -> Result<Option<Vec<Place>>> {
    if !ids.iter().all(|id| is_hash(id)) {
        return Ok(None);
    }
    let found_from = |tip: &str| -> Result<Vec<Place>> {
        let line = git::list_commits(root, &["--first-parent", MAX_COUNT, tip])?;
        let mut by_start: HashMap<&str, Vec<(usize, &Commit)>> = HashMap::new();
        for (distance, commit) in line.iter().rev().enumerate() {
            by_start.entry(&commit.id[..SHORT_DIGITS]).or_default().push((distance, commit));
        }
        let find = |id: &&str| {
            let id = id.to_lowercase();
            let found = by_start.get(&id[..SHORT_DIGITS])?.iter().find(|(_, commit)| commit.id.starts_with(&id));
            found.map(|(distance, commit)| (*distance, (*commit).clone()))
        };
        Ok(ids.iter().map(find).collect())
    };
    let count = |found: &[Place]| found.iter().flatten().count();
    let mut found = found_from("HEAD")?;
    if count(&found) == ids.len() {
        return Ok(Some(found));
    }
    let other = found_from(newest)?;
    if count(&other) > count(&found) {
        found = other;
    }
    Ok((count(&found) == ids.len() || (!git::is_shallow(root)? && 2 * count(&found) >= ids.len())).then_some(found))
}
