//! Stores a merged tree as JSON or TOML, so that it can be read again in another folder or on another machine.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Node, NodeKind, parse};
use crate::host::disk;
use crate::model::{Result, SourceText, Value};

/// The top-level tables whose entries each get a heading of their own, such as `[profile.quick]`.
const GROUPING_TABLES: [&str; 2] = ["backend", "profile"];
/// The list of tables that is written under `[[…]]` headings. Other lists are written inline.
const LIST_WITH_HEADINGS: &str = "override";

/// A tree without its origins, except for what is needed to resolve its relative paths.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeSnapshot {
    pub tree: Json,
    /// For each setting that came from a file in another folder than the root's: the setting's JSON pointer, and the
    /// relative path to that folder.
    pub folders: BTreeMap<String, String>,
}

impl TreeSnapshot {
    pub fn of(root: &Node) -> Self {
        let (base, mut folders) = (&root.origin.source.folder, BTreeMap::new());
        root.clone().visit_settings("", &mut |pointer, node| {
            let folder = &node.origin.source.folder;
            if folder != base && node.may_hold_path() {
                folders.insert(pointer.into(), disk::relative(folder, base).to_string_lossy().into());
            }
        });
        Self { tree: serde_json::to_value(root.to_value()).unwrap_or_default(), folders }
    }

    /// Parses the tree as if it were a file called `name` in `folder`.
    pub fn restore(&self, name: &str, folder: &Path) -> Result<Node> {
        let mut root = parse::parse(SourceText { name: name.into(), text: self.to_toml(), folder: folder.into() })?;
        root.visit_settings("", &mut |pointer, node| {
            if let Some(relative) = self.folders.get(pointer) {
                node.move_folder(folder, &disk::normalize(&folder.join(relative)), &mut Vec::new());
            }
        });
        Ok(root)
    }

    /// The tree as a TOML file. The `toml` crate's writer isn't used, because it would change the order of keys.
    pub fn to_toml(&self) -> String {
        let mut text = String::new();
        write_table(&mut text, &[], &self.tree);
        text.trim_start().into()
    }
}

impl Node {
    /// Calls `visit` with each setting and its JSON pointer. Tables, and lists of tables, are descended into.
    fn visit_settings(&mut self, pointer: &str, visit: &mut dyn FnMut(&str, &mut Self)) {
        let children: Vec<(String, &mut Self)> = match &mut self.kind {
            NodeKind::Table(table) => {
                table.iter_mut().map(|(name, entry)| (name.to_string(), &mut entry.node)).collect()
            }
            NodeKind::List(items) if items.iter().any(Self::is_table) => {
                items.iter_mut().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => return visit(pointer, self),
        };
        for (name, child) in children {
            child.visit_settings(&format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), visit);
        }
    }

    fn may_hold_path(&self) -> bool {
        match &self.kind {
            NodeKind::Scalar(value) => matches!(value, Value::Text(_)),
            NodeKind::List(items) => items.iter().any(Self::may_hold_path),
            NodeKind::Template(_) | NodeKind::Table(_) => true,
        }
    }
}

fn write_table(text: &mut String, path: &[&str], table: &Json) {
    let entries = || table.as_object().into_iter().flatten();
    let is_grouping = |path: &[&str]| matches!(path, [name] if GROUPING_TABLES.contains(name));
    let is_section = |name: &str, value: &Json| {
        (path.is_empty() || is_grouping(path))
            && (value.is_object() || (name == LIST_WITH_HEADINGS && value[0].is_object()))
    };
    for (name, value) in entries().filter(|(name, value)| !is_section(name, value)) {
        let _ = writeln!(text, "{} = {}", quote_key(name), to_inline_toml(value));
    }
    for (name, value) in entries().filter(|(name, value)| is_section(name, value)) {
        let path = [path, &[name.as_str()]].concat();
        let heading = path.iter().map(|name| quote_key(name)).collect::<Vec<_>>().join(".");
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            if value.is_array() {
                let _ = writeln!(text, "\n[[{heading}]]");
            } else if !is_grouping(&path) {
                let _ = writeln!(text, "\n[{heading}]");
            }
            write_table(text, &path, item);
        }
    }
}

fn quote_key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { name.into() } else { Json::from(name).to_string().replace('\x7f', "\\u007f") }
}

/// A value in TOML syntax, with tables written inline.
pub fn to_inline_toml(value: &Json) -> String {
    match value {
        Json::Array(items) => format!("[{}]", items.iter().map(to_inline_toml).collect::<Vec<_>>().join(", ")),
        Json::Object(entries) => {
            let pairs = entries.iter().map(|(name, value)| format!("{} = {}", quote_key(name), to_inline_toml(value)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
        Json::String(text) => toml::Value::from(text.as_str()).to_string(),
        scalar => scalar.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::document::MergeRules;

    fn read(text: &str, folder: &str) -> Node {
        parse::parse(SourceText { name: "e.toml".into(), text: text.into(), folder: folder.into() }).unwrap()
    }

    #[test]
    fn a_restored_tree_has_the_same_order_types_and_folders() {
        let weak = "description = \"a\\n'''b\"\n[params]\nz = { from = 1, to = 2 }\n'a b' = 1.0\n\
                    [[override]]\nwhen = 'z'\n[backend.example]";
        let strong = "backend.example.source = 'k.c'\n[[override]]\nwhen = 'x'\nbackend.example.source = 'l.c'";
        let rules = MergeRules { appended_lists: &["override"], ..MergeRules::default() };
        let root = rules.merge([&read(weak, "/a/b"), &read(strong, "/a/c")]).unwrap();
        let restored = TreeSnapshot::of(&root).restore("e.toml", Path::new("/moved/b")).unwrap();
        assert_eq!(restored.nearest("params").to_value().to_string(), r#"{"z":{"from":1,"to":2},"a b":1.0}"#);
        assert_eq!(restored.to_value(), root.to_value());
        assert_eq!(restored.nearest("backend.example.source").origin.source.folder, Path::new("/moved/c"));
        assert_eq!(restored.nearest("description").origin.source.folder, Path::new("/moved/b"));
    }
}
