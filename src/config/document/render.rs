//! Compiles a tree's strings into templates, and renders them.

use super::{Node, NodeKind, TableEntry};
use crate::config::expr::{Scope, Template, consume_budget};
use crate::model::{Result, Value, limits};

impl Node {
    /// Turns the strings that have markup into templates. A string at one of the dotted paths in `scripts` is a shell
    /// script, so the values that are put into it will be quoted. In a path, `*` stands for any table's key.
    pub fn compile(&mut self, scripts: &[&str]) -> Result<()> {
        match &mut self.kind {
            NodeKind::Table(table) => table.iter_mut().try_for_each(|(name, entry)| match entry.node.kind {
                NodeKind::Scalar(_) if scripts.contains(&&**name) => entry.node.compile_string(Template::parse_shell),
                _ => {
                    let paths = scripts.iter().filter_map(|path| path.split_once('.'));
                    let inner = paths.filter(|(first, _)| ["*", &**name].contains(first)).map(|(_, rest)| rest);
                    entry.node.compile(&Vec::from_iter(inner))
                }
            }),
            NodeKind::List(items) => items.iter_mut().try_for_each(|item| item.compile(&[])),
            _ => self.compile_string(Template::parse),
        }
    }

    fn compile_string(&mut self, parse: fn(&str) -> Result<Template>) -> Result<()> {
        if let NodeKind::Scalar(Value::Text(text)) = &self.kind
            && Template::has_markup(text)
        {
            self.kind = NodeKind::Template(parse(text).map_err(|error| error.at(&self.origin))?);
        }
        Ok(())
    }

    /// Every template in the tree, with the node that holds it.
    pub fn templates(&self) -> Vec<(&Template, &Self)> {
        match &self.kind {
            NodeKind::Scalar(_) => Vec::new(),
            NodeKind::Template(template) => vec![(template, self)],
            NodeKind::List(items) => items.iter().flat_map(Self::templates).collect(),
            NodeKind::Table(table) => table.values().flat_map(|entry| entry.node.templates()).collect(),
        }
    }

    /// The tree with each template replaced by its value. If an item of a list renders to a list, it is spliced in.
    pub fn render(&self, scope: &Scope) -> Result<Self> {
        self.render_within(scope, &mut { limits::RESULT_VALUES })
    }

    /// `remaining` is how many more values the templates may produce.
    fn render_within(&self, scope: &Scope, remaining: &mut usize) -> Result<Self> {
        let kind = match &self.kind {
            NodeKind::Scalar(_) => return Ok(self.clone()),
            NodeKind::Template(template) => {
                let value = template.value(scope).map_err(|error| error.at(&self.origin))?;
                consume_budget(remaining, limits::weight(&value)).map_err(|error| error.at(&self.origin))?;
                return Ok(Self::from_value(&value, &self.origin));
            }
            NodeKind::List(items) => {
                let mut rendered = Vec::with_capacity(items.len());
                for item in items {
                    match (&item.kind, item.render_within(scope, remaining)?) {
                        (NodeKind::Template(_), Self { kind: NodeKind::List(spliced), .. }) => rendered.extend(spliced),
                        (_, node) => rendered.push(node),
                    }
                }
                NodeKind::List(rendered)
            }
            NodeKind::Table(table) => {
                let entries = table.iter().map(|(name, TableEntry { key, node })| {
                    Ok((name.clone(), TableEntry { key: key.clone(), node: node.render_within(scope, remaining)? }))
                });
                NodeKind::Table(entries.collect::<Result<_>>()?)
            }
        };
        Ok(Self { origin: self.origin.clone(), kind })
    }
}
