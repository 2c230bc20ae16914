use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use crate::config::expr::{Expr, Template, Vocabulary};
use crate::model::{Error, Origin, Result, Source, Value};

#[derive(Debug, Clone)]
pub struct Node {
    pub origin: Origin,
    pub kind: Kind,
}

#[derive(Debug, Clone)]
pub enum Kind {
    Scalar(Value),
    /// A string with markup, once [`Node::compile`] has seen it.
    Template(Template),
    List(Vec<Node>),
    Table(IndexMap<Arc<str>, Entry>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Origin,
    pub node: Node,
}

/// Keys of one table that exclude each other, so that a layer that sets one clears the other.
const RIVALS: [(&str, [&str; 2]); 3] =
    [("command", ["run", "shell"]), ("kernel", ["name", "launch"]), ("objective", ["minimize", "maximize"])];

impl Node {
    pub fn empty_table(origin: &Origin) -> Self {
        Self { origin: origin.clone(), kind: Kind::Table(IndexMap::new()) }
    }

    pub fn from_value(value: &Value, origin: &Origin) -> Self {
        let entry = |value| Entry { key: origin.clone(), node: Self::from_value(value, origin) };
        let kind = match value {
            Value::List(items) => Kind::List(items.iter().map(|item| Self::from_value(item, origin)).collect()),
            Value::Table(entries) => {
                Kind::Table(entries.iter().map(|(name, value)| (name.as_str().into(), entry(value))).collect())
            }
            scalar => Kind::Scalar(scalar.clone()),
        };
        Self { origin: origin.clone(), kind }
    }

    /// The plain value. A template gives its own text.
    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::Template(template) => template.text().into(),
            Kind::List(items) => Value::List(items.iter().map(Self::to_value).collect()),
            Kind::Table(_) => Value::Table(Arc::new(
                self.entries().map(|(name, entry)| (name.into(), entry.node.to_value())).collect(),
            )),
        }
    }

    /// A table's entries, and none for anything else.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let table = match &self.kind {
            Kind::Table(table) => Some(table),
            _ => None,
        };
        table.into_iter().flatten().map(|(name, entry)| (&**name, entry))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, Kind::Table(_))
    }

    pub fn expect_table(&self, what: &str) -> Result<&Self> {
        if self.is_table() {
            Ok(self)
        } else {
            Err(self
                .error(format!("{what} must be a table"))
                .help("write it as `key = value` lines under a [heading], or as `{ key = value }`"))
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.kind {
            Kind::Table(table) => table.get(key).map(|entry| &entry.node),
            _ => None,
        }
    }

    /// The node at a dotted path, or the nearest one above it: where to put an error about it.
    pub fn nearest(&self, path: &str) -> &Self {
        let mut node = self;
        for key in path.split('.') {
            match node.get(key) {
                Some(inner) => node = inner,
                None => break,
            }
        }
        node
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        match &mut self.kind {
            Kind::Table(table) => table.shift_remove(key).map(|entry| entry.node),
            _ => None,
        }
    }

    pub fn insert(&mut self, key: &str, node: Self) {
        if let Kind::Table(table) = &mut self.kind {
            table.insert(key.into(), Entry { key: node.origin.clone(), node });
        }
    }

    /// Makes paths that lay under the folder `from` lie under `to`.
    pub fn move_folder(&mut self, from: &Path, to: &Path, moved: &mut Vec<(Arc<Source>, Arc<Source>)>) {
        let source = &self.origin.source;
        if let Ok(inner) = source.folder.strip_prefix(from) {
            if moved.iter().all(|(old, _)| !Arc::ptr_eq(old, source)) {
                moved.push((
                    Arc::clone(source),
                    Arc::new(Source { name: source.name.clone(), text: source.text.clone(), folder: to.join(inner) }),
                ));
            }
            self.origin.source = moved
                .iter()
                .find(|(old, _)| Arc::ptr_eq(old, source))
                .map_or_else(|| Arc::clone(source), |(_, new)| Arc::clone(new));
        }
        match &mut self.kind {
            Kind::List(items) => items.iter_mut().for_each(|item| item.move_folder(from, to, moved)),
            Kind::Table(table) => table.values_mut().for_each(|entry| entry.node.move_folder(from, to, moved)),
            _ => {}
        }
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::input(message).at(&self.origin)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self).map_err(|error| error.at(&self.origin))
    }

    /// The entry `key` as a `T`, or the default where it is absent.
    pub fn section<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        self.get(key).map_or_else(|| Ok(T::default()), Self::parse)
    }

    /// A string as a bare expression over known names.
    pub fn expression(&self, known: &Vocabulary) -> Result<Expr> {
        let Kind::Scalar(Value::Text(text)) = &self.kind else {
            return Err(self.error("expected an expression in a string").help("put it in quotes, as in \"n * 2\""));
        };
        let expression = Expr::parse(text).and_then(|expression| known.check(expression.paths()).map(|()| expression));
        expression.map_err(|error| error.at(&self.origin))
    }

    /// Lays `stronger` over this node. Tables merge by key, except for the entries of a table
    /// called `params`, which are axes and are replaced whole. Lists called `override` add up.
    pub fn merge(&mut self, stronger: Self) {
        self.merge_as("", stronger);
    }

    /// [`merge`](Self::merge), for the table called `name`.
    pub fn merge_as(&mut self, name: &str, stronger: Self) {
        match (&mut self.kind, stronger.kind) {
            (Kind::Table(table), Kind::Table(entries)) => {
                for (_, pair) in RIVALS
                    .iter()
                    .filter(|(table, pair)| *table == name && pair.iter().any(|key| entries.contains_key(*key)))
                {
                    table.retain(|key, _| !pair.contains(&&**key));
                }
                for (key, entry) in entries {
                    match table.get_mut(&key) {
                        Some(weaker) if name != "params" => weaker.node.merge_as(&key, entry.node),
                        _ => drop(table.insert(key, entry)),
                    }
                }
            }
            (Kind::List(items), Kind::List(more)) if name == "override" => items.extend(more),
            (_, kind) => *self = Self { origin: stronger.origin, kind },
        }
    }
}
