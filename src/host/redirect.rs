//! Redirects the programs that start inside a copy of a folder from the original's files to the copy's.
//!
//! An environment variable or an argument may hold an absolute path into the original, as `PATH` often does. While a
//! [`Redirect`] is active, the supervisor's jobs get such paths replaced. That covers the builds, hooks and workers of
//! every backend, and it leaves the points' identities alone, which must not depend on where a temporary copy lies.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::supervisor::wire::{Job, Program};

/// Variables that describe the user or the tools, even if the original happens to be their value.
const KEPT_VARIABLES: [&str; 3] = ["HOME", "TMPDIR", "OLDPWD"];
const KEPT_PREFIXES: [&str; 3] = ["GIT_", "RUNNER_", "XDG_"];
/// Search paths keep the original's folder behind the copy's. Otherwise a program that the copy lacks would silently be
/// replaced by an installed one of the same name.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

#[derive(Debug, Default)]
pub struct Redirect {
    /// It applies to the programs whose working directory is inside this folder.
    pub scope: PathBuf,
    /// Each original folder with its copy. A path is replaced only if the copy has that file.
    pub folders: Vec<(PathBuf, PathBuf)>,
    /// Variables to set, whatever value they had.
    pub variables: Vec<(String, String)>,
    /// A folder to put first in `PYTHONPATH`.
    pub python_path: Option<PathBuf>,
}

/// Ends a redirect when it is dropped.
pub struct ActiveRedirect(Arc<Redirect>);

fn active() -> MutexGuard<'static, Vec<Arc<Redirect>>> {
    static ACTIVE: Mutex<Vec<Arc<Redirect>>> = Mutex::new(Vec::new());
    ACTIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for ActiveRedirect {
    fn drop(&mut self) {
        active().retain(|redirect| !Arc::ptr_eq(redirect, &self.0));
    }
}

/// A job with each of its programs changed by the redirect that has the narrowest scope around it.
pub(super) fn apply(job: &Job) -> Cow<'_, Job> {
    let (active, mut redirected) = (active().clone(), Cow::Borrowed(job));
    for (index, program) in job.copies.iter().enumerate() {
        let around = active.iter().filter(|redirect| program.cwd.starts_with(&redirect.scope));
        if let Some(redirect) = around.max_by_key(|redirect| redirect.scope.as_os_str().len()) {
            redirect.change(&mut redirected.to_mut().copies[index]);
        }
    }
    redirected
}

impl Redirect {
    pub fn activate(self) -> ActiveRedirect {
        let redirect = Arc::new(self);
        active().push(Arc::clone(&redirect));
        ActiveRedirect(redirect)
    }

    fn change(&self, program: &mut Program) {
        let inherited =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut variables: indexmap::IndexMap<String, String> = inherited.chain(program.env.clone()).collect();
        let mut set = |name: &str, value: String| {
            program.env.retain(|(known, _)| known != name);
            program.env.push((name.into(), value));
        };
        for (name, value) in variables.iter_mut().filter(|(name, _)| !is_kept(name)) {
            let moved = self.moved_list(value, SEARCH_PATHS.contains(&name.as_str()));
            if moved != *value {
                set(name, moved.clone());
                *value = moved;
            }
        }
        self.variables.iter().for_each(|(name, value)| set(name, value.clone()));
        if let Some(first) = &self.python_path {
            let rest = variables.get("PYTHONPATH").filter(|rest| !rest.is_empty()).map(|rest| format!(":{rest}"));
            set("PYTHONPATH", format!("{}{}", first.display(), rest.unwrap_or_default()));
        }
        program.args.iter_mut().for_each(|argument| *argument = self.moved_text(argument));
    }

    /// Replaces the paths in a variable's value, which may be a list with colons.
    fn moved_list(&self, list: &str, keeps_originals: bool) -> String {
        let entry = |entry: &str| match self.moved_text(entry) {
            moved if keeps_originals && moved != entry => format!("{moved}:{entry}"),
            moved => moved,
        };
        list.split(':').map(entry).collect::<Vec<_>>().join(":")
    }

    /// Replaces the paths in a word or a script. A text that is one path may also lead into an original through a link.
    fn moved_text(&self, text: &str) -> String {
        let moved = self.folders.iter().fold(text.to_owned(), |text, (from, to)| replace_folder(&text, from, to));
        let through_link = || {
            let real = Some(Path::new(text)).filter(|path| path.is_absolute())?.canonicalize().ok()?;
            let copy = self.folders.iter().find_map(|(from, to)| in_copy(to, real.strip_prefix(from).ok()?))?;
            copy.into_os_string().into_string().ok()
        };
        if moved == text { through_link().unwrap_or(moved) } else { moved }
    }
}

fn is_kept(variable: &str) -> bool {
    KEPT_VARIABLES.contains(&variable) || KEPT_PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
}

/// The real path of a file in a copy, unless the copy lacks it or only links to it.
fn in_copy(copy: &Path, inner: &Path) -> Option<PathBuf> {
    copy.join(inner).canonicalize().ok().filter(|real| real.starts_with(copy))
}

/// Replaces `from` with `to` wherever it starts a path to something that `to` has.
fn replace_folder(text: &str, from: &Path, to: &Path) -> String {
    let (Some(original), Some(copy)) = (from.to_str(), to.to_str()) else { return text.into() };
    let ends_path = |c: char| c.is_whitespace() || "'\"`;:,=|&<>()".contains(c);
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(original) {
        let end = start + original.len();
        let before = text[..start].rsplit(ends_path).next().unwrap_or_default();
        let after = text[end..].split(ends_path).next().unwrap_or_default();
        // A compiler's flag, such as `-I`, is joined to its path.
        let starts_path = before.is_empty() || (before.len() == 2 && before.starts_with('-'));
        let inner = if after.is_empty() { Some("") } else { after.strip_prefix('/') };
        if starts_path && inner.is_some_and(|inner| in_copy(to, Path::new(inner)).is_some()) {
            replaced.extend([&text[copied..start], copy]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_to_files_that_the_copy_has_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let copy = folder.path().canonicalize().unwrap();
        std::fs::create_dir(copy.join("src")).unwrap();
        let replace = |text: &str| replace_folder(text, Path::new("/w"), &copy).replace(copy.to_str().unwrap(), "/c");
        assert_eq!(replace("cd /w && cc -I/w/src '/w/src' --in=/w/src/"), "cd /c && cc -I/c/src '/c/src' --in=/c/src/");
        let others = "/w/data /w2/src /mnt/w/src";
        assert_eq!(replace(others), others);
    }
}
