//! Merges layers of settings with figment.
//!
//! figment's values have no spans and its tables sort their keys, but errors need their lines, and the order of keys
//! decides the order of parameters. So a layer provides figment with a [`Skeleton`] of its tree, in which each value is
//! the index of its node. figment merges the skeletons, which decides what is kept and what is replaced. The tree is
//! then built from the nodes whose indices are left.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use figment::providers::Serialized;
use figment::value::Dict;
use figment::{Figment, Metadata, Profile, Provider};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Node, NodeKind, TableEntry};
use crate::model::{Error, Result};

/// Exceptions to the usual merge, in which tables merge by key and any other value replaces the weaker one.
/// A table or a list is named by its own key, at whatever depth it is.
#[derive(Debug, Clone, Default)]
pub struct MergeRules {
    /// The tables whose entries are replaced whole, even if they are tables themselves.
    pub shallow_tables: &'static [&'static str],
    /// The lists to which a stronger layer appends.
    pub appended_lists: &'static [&'static str],
    /// By table, the keys that are alternatives. A layer that sets one clears all that weaker layers have set.
    /// A table may also be named by the last keys of its path, as in `command.services.*`, where `*` is any key.
    pub exclusive_keys: HashMap<String, &'static [&'static str]>,
}

/// What figment sees of a tree. `Figment::admerge` replaces numbers, concatenates arrays and merges maps by key.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Skeleton {
    /// A node that a stronger layer replaces whole.
    Leaf(usize),
    /// The lists to concatenate, weakest first.
    Lists(Vec<usize>),
    /// The tables that were merged, weakest first, and their entries. An entry of `None` has been cleared.
    Tables { tables: Vec<usize>, entries: BTreeMap<String, Option<Skeleton>> },
}

/// Converts between trees and skeletons for one merge.
struct Converter<'a> {
    rules: &'a MergeRules,
    /// The nodes that the indices in skeletons refer to.
    nodes: RefCell<Vec<&'a Node>>,
}

/// One tree, as a source of settings for figment.
struct Layer<'a, 'c>(&'a Node, &'c Converter<'a>);

impl Provider for Layer<'_, '_> {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.0.origin.source.name.clone())
    }

    fn data(&self) -> figment::Result<BTreeMap<Profile, Dict>> {
        Serialized::defaults(self.1.skeleton("", self.0)).data()
    }
}

impl MergeRules {
    /// Merges one or more tables, given weakest first. The result has the origin of the first.
    pub fn merge<'a>(&'a self, layers: impl IntoIterator<Item = &'a Node>) -> Result<Node> {
        let converter = Converter { rules: self, nodes: RefCell::default() };
        let merged = layers.into_iter().fold(Figment::new(), |weaker, root| weaker.admerge(Layer(root, &converter)));
        Ok(converter.tree("", &merged.extract().map_err(Error::input)?))
    }

    /// The name by which the rules know the entry `key` of the table that they know as `parent`.
    fn name_of(&self, parent: &str, key: &str) -> String {
        let begins_a_rule = |path: &String| {
            let mut rests = self.exclusive_keys.keys().filter_map(|rule| rule.strip_prefix(path.as_str()));
            rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        [format!("{parent}.{key}"), format!("{parent}.*")].into_iter().find(begins_a_rule).unwrap_or(key.into())
    }

    fn exclusive_in(&self, table: &str) -> &[&str] {
        self.exclusive_keys.get(table).copied().unwrap_or_default()
    }
}

impl<'a> Converter<'a> {
    fn index(&self, node: &'a Node) -> usize {
        self.nodes.borrow_mut().push(node);
        self.nodes.borrow().len() - 1
    }

    /// The skeleton of `node`, whose key is `name`.
    fn skeleton(&self, name: &str, node: &'a Node) -> Skeleton {
        match node.kind {
            NodeKind::Table(_) => {
                let (exclusive, mut entries) = (self.rules.exclusive_in(name), BTreeMap::new());
                if exclusive.iter().any(|key| node.get(key).is_some()) {
                    entries.extend(exclusive.iter().map(|key| (key.to_string(), None)));
                }
                for (key, TableEntry { node, .. }) in node.entries() {
                    let is_leaf = self.rules.shallow_tables.contains(&name) || exclusive.contains(&key);
                    let inner = if is_leaf {
                        Skeleton::Leaf(self.index(node))
                    } else {
                        self.skeleton(&self.rules.name_of(name, key), node)
                    };
                    entries.insert(key.into(), Some(inner));
                }
                Skeleton::Tables { tables: vec![self.index(node)], entries }
            }
            NodeKind::List(_) if self.rules.appended_lists.contains(&name) => Skeleton::Lists(vec![self.index(node)]),
            _ => Skeleton::Leaf(self.index(node)),
        }
    }

    /// The tree for a merged skeleton, whose key is `name`. A key keeps the position where it was first written,
    /// except for an exclusive key, which has that of the layer that set it last.
    fn tree(&self, name: &str, skeleton: &Skeleton) -> Node {
        let nodes = self.nodes.borrow();
        let (weakest, kind) = match skeleton {
            Skeleton::Leaf(index) => return nodes[*index].clone(),
            Skeleton::Lists(lists) => {
                (lists[0], NodeKind::List(lists.iter().flat_map(|index| nodes[*index].items()).cloned().collect()))
            }
            Skeleton::Tables { tables, entries } => {
                let mut table = IndexMap::new();
                for (key, written) in tables.iter().flat_map(|index| nodes[*index].entries()) {
                    let Some(inner) = &entries[key] else { continue };
                    let has_won = matches!(inner, Skeleton::Leaf(index) if std::ptr::eq(nodes[*index], &written.node));
                    let is_new = !table.contains_key(key) && (has_won || !self.rules.exclusive_in(name).contains(&key));
                    // An entry that is replaced whole also takes its key's origin from the stronger layer.
                    if is_new || (has_won && self.rules.shallow_tables.contains(&name)) {
                        let node = self.tree(&self.rules.name_of(name, key), inner);
                        table.insert(key.into(), TableEntry { key: written.key.clone(), node });
                    }
                }
                (tables[0], NodeKind::Table(table))
            }
        };
        Node { origin: nodes[weakest].origin.clone(), kind }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::document::parse_assignment;

    #[test]
    fn a_merged_tree_keeps_the_order_of_keys_and_the_origin_of_each_value() {
        let exclusive_keys = [("t".into(), &["x", "y"][..])].into();
        let rules = MergeRules { shallow_tables: &["s"], appended_lists: &["l"], exclusive_keys };
        let weak = parse_assignment("weak", "t", "{ x = 1, z = 1, s.k.a = 1, l = [1], b = [1] }").unwrap();
        let strong = parse_assignment("strong", "t", "{ y = 2, b = [2], l = [2], s.k.b = 2 }").unwrap();
        let merged = rules.merge([&weak, &strong]).unwrap();
        assert_eq!(merged.to_value().to_string(), r#"{"t":{"z":1,"s":{"k":{"b":2}},"l":[1,2],"b":[2],"y":2}}"#);
        let source = |path| merged.nearest(path).origin.source.name.as_str();
        assert_eq!(["t", "t.z", "t.s.k", "t.b"].map(source), ["weak", "weak", "strong", "strong"]);
    }
}
