//! A layered tree in a form that can be stored, and read again elsewhere.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Kind, Node, parse};
use crate::host::disk;
use crate::model::{Result, Source, Value};

/// For settings that were written in another folder than the experiment's: the way there, by JSON pointer.
pub type Folders = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    pub tree: Json,
    pub folders: Folders,
}

impl Frozen {
    pub fn of(root: &Node) -> Self {
        let base = root.origin.source.folder.clone();
        let mut folders = Folders::new();
        root.clone().visit_settings("", &mut |pointer, node| {
            let folder = &node.origin.source.folder;
            if *folder != base && node.may_hold_path() {
                folders.insert(pointer.into(), disk::relative(folder, &base).to_string_lossy().into());
            }
        });
        Self { tree: serde_json::to_value(root.to_value()).unwrap_or_default(), folders }
    }

    /// The tree as a file called `name` in `folder` would give it.
    pub fn thaw(&self, name: &str, folder: &Path) -> Result<Node> {
        let mut root = parse::parse(Source { name: name.into(), text: self.to_toml(), folder: folder.into() })?;
        root.visit_settings("", &mut |pointer, node| {
            if let Some(way) = self.folders.get(pointer) {
                node.move_folder(folder, &disk::tidy(&folder.join(way)), &mut Vec::new());
            }
        });
        Ok(root)
    }

    /// Keys keep their order, which TOML's own writer would change.
    pub fn to_toml(&self) -> String {
        let mut text = String::new();
        write_table(&mut text, &[], &self.tree);
        text.trim_start().into()
    }
}

impl Node {
    /// Visits what a layer sets as a whole: all but tables, and lists of them.
    fn visit_settings(&mut self, pointer: &str, visit: &mut dyn FnMut(&str, &mut Self)) {
        match &mut self.kind {
            Kind::Table(table) => table.iter_mut().for_each(|(name, entry)| {
                entry.node.visit_settings(&format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), visit)
            }),
            Kind::List(items) if items.iter().any(Self::is_table) => items
                .iter_mut()
                .enumerate()
                .for_each(|(index, item)| item.visit_settings(&format!("{pointer}/{index}"), visit)),
            _ => visit(pointer, self),
        }
    }

    fn may_hold_path(&self) -> bool {
        match &self.kind {
            Kind::Scalar(value) => matches!(value, Value::Text(_)),
            Kind::List(items) => items.iter().any(Self::may_hold_path),
            Kind::Template(_) | Kind::Table(_) => true,
        }
    }
}

fn write_table(text: &mut String, path: &[&str], table: &Json) {
    let entries = || table.as_object().into_iter().flatten();
    let has_headings = matches!(path, [] | ["backend" | "profile"]);
    let is_section = |name: &str, value: &Json| {
        has_headings && (value.is_object() || (name == "override" && value.get(0).is_some_and(Json::is_object)))
    };
    for (name, value) in entries().filter(|(name, value)| !is_section(name, value)) {
        let _ = writeln!(text, "{} = {}", key(name), inline(value));
    }
    for (name, value) in entries().filter(|(name, value)| is_section(name, value)) {
        let path = [path, &[name.as_str()]].concat();
        let heading = path.iter().map(|name| key(name)).collect::<Vec<_>>().join(".");
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            if value.is_array() {
                let _ = writeln!(text, "\n[[{heading}]]");
            } else if !matches!(path[..], ["backend" | "profile"]) {
                let _ = writeln!(text, "\n[{heading}]");
            }
            write_table(text, &path, item);
        }
    }
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { name.into() } else { Json::from(name).to_string().replace('\x7f', "\\u007f") }
}

/// A value as it is written in a file.
pub fn inline(value: &Json) -> String {
    match value {
        Json::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Json::Object(entries) => {
            let pairs: Vec<String> =
                entries.iter().map(|(name, value)| format!("{} = {}", key(name), inline(value))).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
        Json::String(text) => toml::Value::from(text.as_str()).to_string(),
        scalar => scalar.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, folder: &str) -> Node {
        parse::parse(Source { name: "e.toml".into(), text: text.into(), folder: folder.into() }).unwrap()
    }

    #[test]
    fn a_thawed_tree_has_the_same_order_types_and_folders() {
        let mut root = read(
            "description = \"a\\n'''b\"\n[params]\nz = { from = 1, to = 2 }\n'a b' = 1.0\n[[override]]\nwhen = 'z'\n[backend.kernel]",
            "/a/b",
        );
        root.merge(read(
            "backend.kernel.source = 'k.c'\n[[override]]\nwhen = 'x'\nbackend.kernel.source = 'l.c'",
            "/a/c",
        ));
        let thawed = Frozen::of(&root).thaw("e.toml", Path::new("/moved/b")).unwrap();
        assert_eq!(thawed.nearest("params").to_value().to_string(), r#"{"z":{"from":1,"to":2},"a b":1.0}"#);
        assert_eq!(thawed.to_value(), root.to_value());
        assert_eq!(thawed.nearest("backend.kernel.source").origin.source.folder, Path::new("/moved/c"));
        assert_eq!(thawed.nearest("description").origin.source.folder, Path::new("/moved/b"));
    }
}
