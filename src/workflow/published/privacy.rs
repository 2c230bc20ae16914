//! Removes from text what reveals who measured and where their files are.
//!
//! A [`UserIdentity`] knows the user's names and folders, and redacts them in two ways:
//!
//! - A published folder must run again elsewhere, so [`UserIdentity::mark`] puts in placeholders that
//!   [`UserIdentity::unmark`] can fill in. [`UserIdentity::hide`] also removes the name from text that is only read.
//! - A report is only read, so [`UserIdentity::redact`] shortens every absolute path and replaces the name by `…`.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use crate::host;
use crate::model::Value;

pub const PROJECT_MARK: &str = "@@project@@";
pub const HOME_MARK: &str = "@@home@@";
const USER_MARK: &str = "@@user@@";
/// Accounts that identify nobody, and whose names are also ordinary words in a report.
const GENERIC_ACCOUNTS: [&str; 8] = ["root", "runner", "user", "admin", "ubuntu", "test", "build", "nobody"];

/// Captures what precedes a path, and the path. A path that starts with `..` reveals as much as an absolute one.
const PATH_PATTERN: &str =
    r#"(^|[\s'"`=:,;(\[{<>|@]|(?:^|\s)-[A-Za-z]|file://)((?:\.\./)*(?:\.\.|~\w+)?(?:/+[^\s/'"`:,;()\[\]{}<>]+)+)"#;
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATH_PATTERN).expect("the pattern is valid"));

/// The folders and names of the current user.
#[derive(Default)]
pub struct UserIdentity {
    /// The project and home folders, each with its placeholder. The longest comes first.
    folders: Vec<(String, &'static str)>,
    /// Every name of the account, which a published folder leaves out.
    names: Vec<String>,
    /// The home folder and the name that a report leaves out. Both come from the environment alone.
    home: Option<String>,
    login: Option<String>,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Replaces `needle` wherever `accepts` is true of the text before it and the text after it.
fn replace_where(text: &str, needle: &str, replacement: &str, accepts: impl Fn(&str, &str) -> bool) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(needle) {
        if accepts(&text[..start], &text[start + needle.len()..]) {
            replaced.extend([&text[copied..start], replacement]);
            copied = start + needle.len();
        }
    }
    replaced + &text[copied..]
}

impl UserIdentity {
    /// Pass `/` as `project` if there is none: the root folder is never replaced.
    pub fn new(project: &Path) -> Self {
        let home = std::env::home_dir().unwrap_or_default();
        let real_home = home.canonicalize().unwrap_or_default();
        let mut folders: Vec<_> = [(project, PROJECT_MARK), (&home, HOME_MARK), (&real_home, HOME_MARK)]
            .into_iter()
            .filter(|(folder, _)| folder.parent().is_some())
            .map(|(folder, mark)| (folder.to_string_lossy().trim_end_matches('/').to_owned(), mark))
            .collect();
        folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        let logins = || ["USER", "LOGNAME"].into_iter().filter_map(|variable| std::env::var(variable).ok());
        // `root` identifies nobody, and the word has other meanings.
        let names = logins().chain(host::user_name()).filter(|name| !name.is_empty() && name != "root").collect();
        let home = std::env::var("HOME").unwrap_or_default();
        let home = Some(home.trim_end_matches('/').to_owned()).filter(|home| home.starts_with('/'));
        let login = logins().find(|name| name.len() > 1).or_else(|| Some(home.as_ref()?.rsplit('/').next()?.into()));
        Self { folders, names, home, login }
    }

    /// Replaces the user's folders by placeholders, and the user's name where it is part of an absolute path.
    pub fn mark(&self, text: &str) -> String {
        let ends = |after: &str| !after.starts_with(|c| is_word(c) || c == '-');
        // A folder may directly follow a flag, as in `-I/home/me`.
        let starts = |before: &str| !before.ends_with(is_word) || before.trim_end_matches(is_word).ends_with('-');
        let text = self.folders.iter().fold(text.to_owned(), |text, (folder, mark)| {
            replace_where(&text, folder, mark, |before, after| starts(before) && ends(after))
        });
        let is_in_path = |before: &str, after: &str| {
            let word = before.rsplit(|c: char| c.is_whitespace() || "=:'\"".contains(c)).next().unwrap_or_default();
            word.starts_with('/') && !word.starts_with("//") && before.ends_with('/') && ends(after)
        };
        self.names.iter().fold(text, |text, name| replace_where(&text, name, USER_MARK, is_in_path))
    }

    /// Replaces the placeholders by this user's folders and name.
    pub fn unmark(&self, text: &str) -> String {
        let text = self.folders.iter().fold(text.to_owned(), |text, (folder, mark)| text.replace(mark, folder));
        text.replace(USER_MARK, self.names.first().map_or("root", String::as_str))
    }

    /// Like [`Self::mark`], but also replaces the user's name outside paths. That can't be undone, so use it only on
    /// text that a reproduction doesn't run.
    pub fn hide(&self, text: &str) -> String {
        let stands_alone = |before: &str, after: &str| {
            !before.ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic)
        };
        self.names.iter().fold(self.mark(text), |text, name| replace_where(&text, name, "user", stands_alone))
    }

    /// Whether the user's name would still be in `text` after [`Self::mark`].
    pub fn is_named_in(&self, text: &str) -> bool {
        self.hide(text) != self.mark(text)
    }

    /// Shortens each absolute path to its last two components, which tell files apart. Components that reveal where
    /// the path starts or whose it is are dropped even then.
    pub fn shorten_paths<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !text.contains('/') {
            return text.into();
        }
        let shorten = |found: &Captures<'_>| {
            let (before, path) = (&found[1], &found[2]);
            let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty() && *part != "..").collect();
            let home = self.home.as_deref().filter(|home| Path::new(path).starts_with(home));
            let is_url = before == ":" && path.starts_with("//");
            if is_url || (parts.len() < 2 && home.is_none()) {
                return found[0].to_owned();
            }
            let own = parts.iter().rposition(|part| self.login.as_deref() == Some(part)).map(|index| index + 1);
            let other = parts.iter().position(|part| ["home", "Users", "users"].contains(part)).map(|index| index + 2);
            let depths = [own, other, home.map(|home| home.matches('/').count()), parts.len().checked_sub(2)];
            let kept = parts.iter().skip(depths.into_iter().flatten().fold(1, usize::max));
            kept.fold(format!("{before}…"), |path, part| format!("{path}/{part}"))
        };
        // The pattern ends a path at a space, so a home folder that contains one is replaced first.
        match self.home.as_deref().filter(|home| home.contains(' ') && text.contains(home)) {
            Some(home) => PATH.replace_all(&text.replace(home, "…"), shorten).into_owned().into(),
            None => PATH.replace_all(text, shorten),
        }
    }

    /// Shortens paths, and replaces the user's name by `…` where it is a whole word, with or without a final `s`.
    pub fn redact(&self, text: &str) -> String {
        let text = self.shorten_paths(text);
        let login = self.login.as_deref().filter(|login| login.len() > 2 && !GENERIC_ACCOUNTS.contains(login));
        let Some(login) = login else { return text.into() };
        replace_where(&text, login, "…", |before, after| {
            let after = after.strip_prefix('s').unwrap_or(after);
            !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
        })
    }

    /// Shortens the paths in a value. The user's name is removed only from free text, because a setting may happen to
    /// be spelled like it, as `max` is.
    pub fn redact_value(&self, value: &mut Value, is_free_text: bool) {
        match value {
            Value::Text(text) if is_free_text => *value = self.redact(text).into(),
            Value::Text(text) if text.contains('/') => *value = Value::from(&*self.shorten_paths(text)),
            Value::List(_) | Value::Table(_) => *value = Value::from(&*self.shorten_paths(&value.to_string())),
            _ => {}
        }
    }
}

/// Applies `change` to every string and every key.
pub fn map_text(json: &mut Json, change: &dyn Fn(&str) -> String) {
    match json {
        Json::String(text) => *text = change(text),
        Json::Array(items) => items.iter_mut().for_each(|item| map_text(item, change)),
        Json::Object(entries) => {
            entries.values_mut().for_each(|value| map_text(value, change));
            *entries = std::mem::take(entries).into_iter().map(|(key, value)| (change(&key), value)).collect();
        }
        _ => {}
    }
}

/// Applies [`map_text`] to a copy of any value that can be stored as JSON.
pub fn mapped<T: Serialize + DeserializeOwned + Clone>(value: &T, change: &dyn Fn(&str) -> String) -> T {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    map_text(&mut json, change);
    serde_json::from_value(json).unwrap_or_else(|_| value.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folders_and_names_are_marked() {
        let folders = vec![("/home/ann/p".into(), PROJECT_MARK), ("/home/ann".into(), HOME_MARK)];
        let identity = UserIdentity { folders, names: vec!["ann".into()], ..Default::default() };
        let text = "cc -I/home/ann/inc /home/ann/p/a.c /home/anna/b /scratch/ann/c ann/d planned";
        let marked = "cc -I@@home@@/inc @@project@@/a.c /home/anna/b /scratch/@@user@@/c ann/d planned";
        assert_eq!(identity.mark(text), marked);
        assert_eq!(identity.unmark(&identity.mark(text)), text);
        assert_eq!(identity.hide("ann-laptop planned"), "user-laptop planned");
    }

    #[test]
    fn redaction_removes_paths_and_the_name_but_keeps_other_slashes() {
        let user =
            UserIdentity { home: Some("/nfs/staff/ada".into()), login: Some("ada".into()), ..Default::default() };
        for (text, redacted) in [
            ("cat: /data/sets/big/in.txt: gone", "cat: …/big/in.txt: gone"),
            ("input=/nfs/staff/ada/x", "input=…/x"),
            ("in '/nfs/staff/ada'", "in '…'"),
            ("cc -I/scratch/ada/lib", "cc -I…/lib"),
            ("2>/var/x/y/log", "2>…/y/log"),
            ("/home/bob/a.c:3", "…/a.c:3"),
            ("../../home/bob/a.c", "…/a.c"),
            ("ada@adas-laptop adapts", "…@…s-laptop adapts"),
        ] {
            assert_eq!(user.redact(text), redacted);
        }
        for kept in ["12 GB/s", "kernels/cpu.c", "a / b", "https://example.com/a/b", "</b></i>", "/O2"] {
            assert_eq!(user.shorten_paths(kept), kept);
        }
    }
}
