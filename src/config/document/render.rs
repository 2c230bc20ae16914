//! Trees whose strings are templates.

use super::{Entry, Kind, Node};
use crate::config::expr::{Scope, Template, take_room};
use crate::model::{Result, Value, limits};

impl Node {
    /// Turns strings with markup into templates. Those under a key in `scripts` are for a shell.
    pub fn compile(&mut self, scripts: &[&str]) -> Result<()> {
        match &mut self.kind {
            Kind::Table(table) => table.iter_mut().try_for_each(|(name, entry)| match entry.node.kind {
                Kind::Scalar(_) if scripts.contains(&&**name) => entry.node.compile_string(Template::parse_shell),
                _ => entry.node.compile(&[]),
            }),
            Kind::List(items) => items.iter_mut().try_for_each(|item| item.compile(&[])),
            _ => self.compile_string(Template::parse),
        }
    }

    fn compile_string(&mut self, parse: fn(&str) -> Result<Template>) -> Result<()> {
        if let Kind::Scalar(Value::Text(text)) = &self.kind
            && Template::has_markup(text)
        {
            self.kind = Kind::Template(parse(text).map_err(|error| error.at(&self.origin))?);
        }
        Ok(())
    }

    /// Every template in the tree, with the node that holds it.
    pub fn templates(&self) -> Vec<(&Template, &Self)> {
        match &self.kind {
            Kind::Scalar(_) => Vec::new(),
            Kind::Template(template) => vec![(template, self)],
            Kind::List(items) => items.iter().flat_map(Self::templates).collect(),
            Kind::Table(table) => table.values().flat_map(|entry| entry.node.templates()).collect(),
        }
    }

    /// The tree with values in place of templates. A list that lands in a list is spliced in.
    pub fn render(&self, scope: &Scope) -> Result<Self> {
        self.render_within(scope, &mut { limits::RESULT_VALUES })
    }

    fn render_within(&self, scope: &Scope, room: &mut usize) -> Result<Self> {
        let kind = match &self.kind {
            Kind::Scalar(_) => return Ok(self.clone()),
            Kind::Template(template) => {
                let value = template.value(scope).map_err(|error| error.at(&self.origin))?;
                take_room(room, limits::weight(&value)).map_err(|error| error.at(&self.origin))?;
                return Ok(Self::from_value(&value, &self.origin));
            }
            Kind::List(items) => {
                let mut rendered = Vec::with_capacity(items.len());
                for item in items {
                    match (&item.kind, item.render_within(scope, room)?) {
                        (Kind::Template(_), Self { kind: Kind::List(spliced), .. }) => rendered.extend(spliced),
                        (_, node) => rendered.push(node),
                    }
                }
                Kind::List(rendered)
            }
            Kind::Table(table) => {
                let mut render =
                    |entry: &Entry| Ok(Entry { key: entry.key.clone(), node: entry.node.render_within(scope, room)? });
                Kind::Table(
                    table
                        .iter()
                        .map(|(name, entry)| render(entry).map(|entry| (name.clone(), entry)))
                        .collect::<Result<_>>()?,
                )
            }
        };
        Ok(Self { origin: self.origin.clone(), kind })
    }
}
