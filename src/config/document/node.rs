//! The tree itself, and the ways to look things up in it.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use crate::config::expr::{Expr, KnownNames, Template};
use crate::model::{Error, Origin, Result, SourceText, Value};

/// A TOML value, with the place where it was written.
#[derive(Debug, Clone)]
pub struct Node {
    pub origin: Origin,
    pub kind: NodeKind,
}

#[derive(Debug, Clone)]
pub enum NodeKind {
    Scalar(Value),
    /// A string with template markup, after [`Node::compile`] has parsed it.
    Template(Template),
    List(Vec<Node>),
    Table(IndexMap<Arc<str>, TableEntry>),
}

#[derive(Debug, Clone)]
pub struct TableEntry {
    /// Where the key was written.
    pub key: Origin,
    pub node: Node,
}

impl TableEntry {
    /// An input error that points at the key.
    pub fn key_error(&self, message: impl Display) -> Error {
        Error::input(message).at(&self.key)
    }
}

impl Node {
    pub fn empty_table(origin: &Origin) -> Self {
        Self { origin: origin.clone(), kind: NodeKind::Table(IndexMap::new()) }
    }

    /// A tree in which every key and value has the same origin.
    pub fn from_value(value: &Value, origin: &Origin) -> Self {
        let entry = |value| TableEntry { key: origin.clone(), node: Self::from_value(value, origin) };
        let kind = match value {
            Value::List(items) => NodeKind::List(items.iter().map(|item| Self::from_value(item, origin)).collect()),
            Value::Table(table) => {
                NodeKind::Table(table.iter().map(|(key, it)| (key.as_str().into(), entry(it))).collect())
            }
            scalar => NodeKind::Scalar(scalar.clone()),
        };
        Self { origin: origin.clone(), kind }
    }

    /// The value without its origins. A template gives its unrendered text.
    pub fn to_value(&self) -> Value {
        let entries = self.entries().map(|(name, entry)| (name.into(), entry.node.to_value()));
        match &self.kind {
            NodeKind::Scalar(value) => value.clone(),
            NodeKind::Template(template) => template.text().into(),
            NodeKind::List(items) => Value::List(items.iter().map(Self::to_value).collect()),
            NodeKind::Table(_) => Value::Table(Arc::new(entries.collect())),
        }
    }

    fn as_table(&self) -> Option<&IndexMap<Arc<str>, TableEntry>> {
        if let NodeKind::Table(table) = &self.kind { Some(table) } else { None }
    }

    pub fn is_table(&self) -> bool {
        self.as_table().is_some()
    }

    /// Fails unless this is a table. `what` names the node in the error.
    pub fn expect_table(&self, what: &str) -> Result<&Self> {
        let help = "write it as `key = value` lines under a [heading], or as `{ key = value }`";
        if self.is_table() { Ok(self) } else { Err(self.error(format!("{what} must be a table")).help(help)) }
    }

    /// A list's items. Anything else has none.
    pub fn items(&self) -> &[Self] {
        if let NodeKind::List(items) = &self.kind { items } else { &[] }
    }

    /// A table's entries. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &TableEntry)> {
        self.as_table().into_iter().flatten().map(|(name, entry)| (&**name, entry))
    }

    /// The entries of the table at a dotted path, if there is one.
    pub fn entries_at(&self, path: &str) -> impl Iterator<Item = (&str, &TableEntry)> {
        self.find(path).into_iter().flat_map(Self::entries)
    }

    /// The entries of the table under `key`, which may be absent but may not be anything else.
    pub fn section_entries(&self, key: &str) -> Result<Vec<(&str, &TableEntry)>> {
        self.get(key).map_or(Ok(Vec::new()), |node| Ok(node.expect_table(&format!("`{key}`"))?.entries().collect()))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.as_table()?.get(key)?.node)
    }

    /// The node at a dotted path.
    pub fn find(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    /// The node at a dotted path, or else its nearest ancestor. An error about the path should point there.
    pub fn nearest(&self, path: &str) -> &Self {
        path.split('.').try_fold(self, |node, key| node.get(key).ok_or(node)).unwrap_or_else(|ancestor| ancestor)
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let NodeKind::Table(table) = &mut self.kind else { return None };
        Some(table.shift_remove(key)?.node)
    }

    /// Sets a key of a table. The key gets the origin of `node`.
    pub fn insert(&mut self, key: &str, node: Self) {
        if let NodeKind::Table(table) = &mut self.kind {
            table.insert(key.into(), TableEntry { key: node.origin.clone(), node });
        }
    }

    /// Makes relative paths that were written in files under `from` resolve as if those files were under `to`.
    /// `moved` pairs each source with its moved copy, so that a file's text is copied only once. Pass an empty list.
    pub fn move_folder(&mut self, from: &Path, to: &Path, moved: &mut Vec<(Arc<SourceText>, Arc<SourceText>)>) {
        let source = &self.origin.source;
        if let Ok(inner) = source.folder.strip_prefix(from) {
            let index = moved.iter().position(|(old, _)| Arc::ptr_eq(old, source)).unwrap_or(moved.len());
            if index == moved.len() {
                let copy = SourceText { name: source.name.clone(), text: source.text.clone(), folder: to.join(inner) };
                moved.push((Arc::clone(source), Arc::new(copy)));
            }
            self.origin.source = Arc::clone(&moved[index].1);
        }
        match &mut self.kind {
            NodeKind::List(items) => items.iter_mut().for_each(|item| item.move_folder(from, to, moved)),
            NodeKind::Table(table) => table.values_mut().for_each(|entry| entry.node.move_folder(from, to, moved)),
            _ => {}
        }
    }

    /// An input error that points at this value.
    pub fn error(&self, message: impl Display) -> Error {
        Error::input(message).at(&self.origin)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self).map_err(|error| error.at(&self.origin))
    }

    /// Parses the entry `key`, or gives the default if it is absent.
    pub fn section<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        self.get(key).map_or_else(|| Ok(T::default()), Self::parse)
    }

    /// Parses a string as an expression, and checks that it uses only `known` names.
    pub fn expression(&self, known: &KnownNames) -> Result<Expr> {
        let NodeKind::Scalar(Value::Text(text)) = &self.kind else {
            return Err(self.error("expected an expression in a string").help("put it in quotes, as in \"n * 2\""));
        };
        let expression = Expr::parse_with_units(text, &known.units, None)
            .and_then(|expression| known.check(expression.paths()).map(|()| expression));
        expression.map_err(|error| error.at(&self.origin))
    }
}
