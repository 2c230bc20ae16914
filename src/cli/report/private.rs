//! Takes absolute paths and the user's name out of a report, which is made to be passed on.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Block, Report};
use crate::model::Value;

/// Accounts that name nobody, and whose names are also ordinary words of a report.
const IMPERSONAL: [&str; 8] = ["root", "runner", "user", "admin", "ubuntu", "test", "build", "nobody"];

/// What stands before a path, and the path. One that climbs out by `..` gives as much away as an absolute one.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(^|[\s'"`=:,;(\[{<>|@]|(?:^|\s)-[A-Za-z]|file://)((?:\.\./)*(?:\.\.|~\w+)?(?:/+[^\s/'"`:,;()\[\]{}<>]+)+)"#,
    )
    .expect("the pattern is valid")
});

pub struct Privacy {
    home: Option<String>,
    user: Option<String>,
}

impl Privacy {
    pub fn of_this_user() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| value.len() > 1);
        let home =
            variable("HOME").map(|home| home.trim_end_matches('/').to_owned()).filter(|home| home.starts_with('/'));
        let user = variable("USER").or(variable("LOGNAME")).or_else(|| Some(home.as_ref()?.rsplit('/').next()?.into()));
        Self { home, user }
    }

    pub fn clean(&self, report: &mut Report) {
        let text = |text: &mut String| *text = self.without_paths(text).into();
        let prose = |prose: &mut String| *prose = self.without_name(&self.without_paths(prose));
        text(&mut report.title);
        report.context.iter_mut().for_each(prose);
        for chart in report.charts_mut() {
            let axes = std::iter::once(&mut chart.x).chain(&mut chart.y).flat_map(|axis| &mut axis.values);
            axes.chain(chart.fixed.values_mut()).for_each(|value| self.clean_value(value, false));
            chart.guides.iter_mut().for_each(|guide| text(&mut guide.name));
        }
        for block in report.sections.iter_mut().flat_map(|section| &mut section.blocks) {
            match block {
                Block::Answer(answer) => answer.remarks.iter_mut().chain([&mut answer.headline]).for_each(text),
                Block::Text(words) | Block::Warning(words) => prose(words),
                Block::Facts(facts) => facts.iter_mut().for_each(|(name, fact)| {
                    text(name);
                    prose(fact);
                }),
                Block::Table(table) | Block::Listing(table) | Block::WideTable(table) => {
                    // A setting that is spelled like the user, such as `max`, must stay what it is.
                    table
                        .edit_values(|name, value| self.clean_value(value, name == "reason" || name.ends_with("host")));
                }
                Block::Plots(_) => {}
            }
        }
    }

    fn clean_value(&self, value: &mut Value, is_prose: bool) {
        match value {
            Value::Text(text) if is_prose => *value = self.without_name(&self.without_paths(text)).into(),
            Value::Text(text) if text.contains('/') => *value = Value::from(&*self.without_paths(text)),
            Value::List(_) | Value::Table(_) => *value = Value::from(&*self.without_paths(&value.to_string())),
            _ => {}
        }
    }

    /// A path keeps its last two names, which tell files apart, but none that says where or whose it is.
    fn without_paths<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !text.contains('/') {
            return text.into();
        }
        let shorten = |found: &Captures<'_>| {
            let (before, path) = (&found[1], &found[2]);
            let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty() && *name != "..").collect();
            let in_home = self.home.as_deref().filter(|home| std::path::Path::new(path).starts_with(home));
            let is_address = before == ":" && path.starts_with("//");
            if is_address || (names.len() < 2 && in_home.is_none()) {
                return found[0].to_owned();
            }
            let own = names.iter().rposition(|name| self.user.as_deref() == Some(name)).map(|place| place + 1);
            let anyones =
                names.iter().position(|name| ["home", "Users", "users"].contains(name)).map(|place| place + 2);
            let depths =
                [own, anyones, in_home.map(|home| home.matches('/').count()), Some(names.len().saturating_sub(2))];
            let kept = names.iter().skip(depths.into_iter().flatten().fold(1, usize::max));
            kept.fold(format!("{before}…"), |path, name| format!("{path}/{name}"))
        };
        // The pattern ends a path at a space.
        match self.home.as_deref().filter(|home| home.contains(' ') && text.contains(home)) {
            Some(home) => PATH.replace_all(&text.replace(home, "…"), shorten).into_owned().into(),
            None => PATH.replace_all(text, shorten),
        }
    }

    fn without_name(&self, text: &str) -> String {
        let user =
            self.user.as_deref().filter(|user| user.len() > 2 && !IMPERSONAL.contains(user) && text.contains(user));
        let Some(user) = user else { return text.into() };
        let (mut cleaned, mut end) = (String::new(), 0);
        for (start, _) in text.match_indices(user) {
            let (before, after) = (&text[..start], &text[start + user.len()..]);
            let after_word = after.strip_prefix('s').unwrap_or(after);
            if !before.ends_with(char::is_alphanumeric) && !after_word.starts_with(char::is_alphanumeric) {
                cleaned.extend([&text[end..start], "…"]);
                end = start + user.len();
            }
        }
        cleaned + &text[end..]
    }
}

#[cfg(test)]
mod tests {
    use super::Privacy;

    #[test]
    fn paths_and_the_name_go_and_other_slashes_stay() {
        let privacy = Privacy { home: Some("/nfs/staff/ada".into()), user: Some("ada".into()) };
        for (text, cleaned) in [
            ("cat: /data/sets/big/in.txt: gone", "cat: …/big/in.txt: gone"),
            ("input=/nfs/staff/ada/x", "input=…/x"),
            ("in '/nfs/staff/ada'", "in '…'"),
            ("cc -I/scratch/ada/lib", "cc -I…/lib"),
            ("2>/var/x/y/log", "2>…/y/log"),
            ("/home/bob/a.c:3", "…/a.c:3"),
            ("../../home/bob/a.c", "…/a.c"),
            ("ada@adas-laptop adapts", "…@…s-laptop adapts"),
        ] {
            assert_eq!(privacy.without_name(&privacy.without_paths(text)), cleaned);
        }
        for kept in ["12 GB/s", "kernels/cpu.c", "a / b", "https://example.com/a/b", "</b></i>", "/O2"] {
            assert_eq!(privacy.without_paths(kept), kept);
        }
    }
}
