//! Takes out of published text what tells who measured, and where their files lie.

use std::path::Path;

use serde_json::Value as Json;

use crate::host;

pub const PROJECT_MARK: &str = "@@project@@";
pub const HOME_MARK: &str = "@@home@@";
const USER_MARK: &str = "@@user@@";

/// The folders and names of whoever publishes or reproduces.
pub struct Identity {
    /// Each with its mark, the longest first.
    folders: Vec<(String, &'static str)>,
    names: Vec<String>,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Replaces `needle` where `fits` accepts the text before and after it.
fn replace(text: &str, needle: &str, by: &str, fits: impl Fn(&str, &str) -> bool) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in
        text.match_indices(needle).filter(|(start, _)| fits(&text[..*start], &text[start + needle.len()..]))
    {
        replaced.extend([&text[done..start], by]);
        done = start + needle.len();
    }
    replaced + &text[done..]
}

impl Identity {
    pub fn new(project: &Path) -> Self {
        let home = std::env::home_dir();
        let homes = [home.clone(), home.and_then(|home| home.canonicalize().ok())]
            .into_iter()
            .flatten()
            .map(|home| (home, HOME_MARK));
        let folders = [(project.to_owned(), PROJECT_MARK)]
            .into_iter()
            .chain(homes)
            .filter(|(folder, _)| folder.parent().is_some());
        let mut folders: Vec<_> =
            folders.map(|(folder, mark)| (folder.to_string_lossy().trim_end_matches('/').to_owned(), mark)).collect();
        folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        let names =
            ["USER", "LOGNAME"].iter().filter_map(|variable| std::env::var(variable).ok()).chain(host::user_name());
        // Every machine has a root, and the word has other meanings.
        Self { folders, names: names.filter(|name| !name.is_empty() && name != "root").collect() }
    }

    /// Puts marks in place of folders, and of the user's name within a path.
    pub fn mark(&self, text: &str) -> String {
        let ends = |after: &str| !after.starts_with(|c| is_word(c) || c == '-');
        // As in `-I/home/me`.
        let starts = |before: &str| !before.ends_with(is_word) || before.trim_end_matches(is_word).ends_with('-');
        let text = self.folders.iter().fold(text.to_owned(), |text, (folder, mark)| {
            replace(&text, folder, mark, |before, after| starts(before) && ends(after))
        });
        let is_in_path = |before: &str, after: &str| {
            let is_absolute = before
                .rsplit(|c: char| c.is_whitespace() || "=:'\"".contains(c))
                .next()
                .is_some_and(|word| word.starts_with('/') && !word.starts_with("//"));
            is_absolute && before.ends_with('/') && ends(after)
        };
        self.names.iter().fold(text, |text, name| replace(&text, name, USER_MARK, is_in_path))
    }

    /// The reverse, for this user.
    pub fn unmark(&self, text: &str) -> String {
        let text = self.folders.iter().fold(text.to_owned(), |text, (folder, mark)| text.replace(mark, folder));
        text.replace(USER_MARK, self.names.first().map_or("root", String::as_str))
    }

    /// For text that nothing is run by, so that the user's name can go wherever it stands.
    pub fn hide(&self, text: &str) -> String {
        let stands_alone = |before: &str, after: &str| {
            !before.ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic)
        };
        self.names.iter().fold(self.mark(text), |text, name| replace(&text, name, "user", stands_alone))
    }

    /// Whether marking leaves the user's name in.
    pub fn is_named_in(&self, text: &str) -> bool {
        self.hide(text) != self.mark(text)
    }
}

/// Changes every string and key.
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

/// [`map_text`] for anything that is stored as JSON.
pub fn mapped<T: serde::Serialize + serde::de::DeserializeOwned + Clone>(
    value: &T,
    change: &dyn Fn(&str) -> String,
) -> T {
    let mut json = serde_json::to_value(value).unwrap_or_default();
    map_text(&mut json, change);
    serde_json::from_value(json).unwrap_or_else(|_| value.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folders_and_names_are_marked() {
        let identity = Identity {
            folders: vec![("/home/ann/p".into(), PROJECT_MARK), ("/home/ann".into(), HOME_MARK)],
            names: vec!["ann".into()],
        };
        let text = "cc -I/home/ann/inc /home/ann/p/a.c /home/anna/b /scratch/ann/c ann/d planned";
        assert_eq!(
            identity.mark(text),
            "cc -I@@home@@/inc @@project@@/a.c /home/anna/b /scratch/@@user@@/c ann/d planned"
        );
        assert_eq!(identity.unmark(&identity.mark(text)), text);
        assert_eq!(identity.hide("ann-laptop planned"), "user-laptop planned");
    }
}
