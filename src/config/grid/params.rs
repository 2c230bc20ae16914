//! Reads the forms of `[params]` into axes.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::axis::{self, Axis, Choices};
use super::range::Range;
use super::{AxisProvider, Formula, rows};
use crate::config::document::{Entry, FilePath, Kind, Node, Word};
use crate::config::expr::{Scope, Vocabulary};
use crate::model::{Bindings, Error, Origin, Result, Value, limits};

/// A constant, a list of values or of rows, a range, an expression, rows from a file, or the backend's values.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it gives the schema; the forms are told apart by their keys, for better errors")]
pub enum ParamForm {
    Constant(Word),
    List(Vec<Value>),
    Range(Range),
    Values(ValuesForm),
    File(FileForm),
    Offered(OfferedForm),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfferedForm {
    /// Takes the values that the backend finds worth trying, given the earlier parameters.
    offered: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValuesForm {
    /// A list, or an expression that yields one from host facts and earlier parameters.
    #[expect(dead_code, reason = "read from the tree, which knows its place")]
    values: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileForm {
    /// A CSV, TOML or JSON file of rows.
    file: FilePath,
    /// The columns to take. By default all.
    columns: Option<Vec<String>>,
}

enum Parsed<'a> {
    Values(Vec<Value>),
    Expression(&'a Node),
    Rows(Vec<Bindings>),
    Offered,
}

impl Parsed<'_> {
    fn weight(&self) -> usize {
        match self {
            Self::Values(values) => values.iter().map(limits::weight).sum(),
            Self::Expression(_) | Self::Offered => 0,
            // A row's table takes several times the room of its values.
            Self::Rows(rows) => rows.iter().map(|row| 8 + 4 * row.values().map(limits::weight).sum::<usize>()).sum(),
        }
    }
}

/// The parameters' names in the file's order, and their axes.
pub fn read(
    entries: &[(&str, &Entry)],
    facts: &Bindings,
    menu: Option<&dyn AxisProvider>,
) -> Result<(Vec<String>, Vec<Axis>)> {
    let mut room = limits::GRID_VALUES;
    let mut take_room = |weight: usize, entry: &Entry| {
        let message = || format!("the axes have more than {} values together", limits::GRID_VALUES);
        room.checked_sub(weight).map(|left| room = left).ok_or_else(|| entry.node.error(message()))
    };
    let parsed = entries
        .iter()
        .map(|(_, entry)| parse(&entry.node, menu).and_then(|form| take_room(form.weight(), entry).map(|()| form)));
    let parsed = parsed.collect::<Result<Vec<_>>>()?;
    let mut constants = IndexMap::new();
    let mut in_rows = IndexMap::new();
    for ((name, entry), form) in entries.iter().zip(&parsed) {
        match form {
            Parsed::Values(values) if values.len() == 1 => drop(constants.insert(*name, &values[0])),
            Parsed::Rows(rows) => {
                for key in rows.iter().flat_map(IndexMap::keys) {
                    if let Some(other) = in_rows.insert(key.as_str(), *name).filter(|other| other != name) {
                        return Err(Error::input(format!("`{key}` is in the rows of both `{other}` and `{name}`"))
                            .help("keep it in one")
                            .at(&entry.key));
                    }
                }
            }
            _ => {}
        }
    }
    let mut names: Vec<String> = Vec::new();
    let mut axes = Vec::new();
    for ((name, entry), form) in entries.iter().zip(&parsed) {
        let keys: Vec<&str> = match form {
            Parsed::Rows(_) => in_rows.iter().filter(|(_, group)| *group == name).map(|(key, _)| *key).collect(),
            _ => vec![name],
        };
        if let Parsed::Rows(rows) = form {
            take_room(rows.len() * keys.len(), entry)?;
        }
        let choices = match (form, in_rows.get(name)) {
            (Parsed::Rows(rows), _) => Some(fixed(
                rows::flatten(rows, &keys, &constants).map_err(|error| error.at(&entry.node.origin))?,
                keys.len(),
                entry,
            )?),
            (_, Some(_)) if constants.contains_key(name) => None,
            (_, Some(group)) => {
                let error = Error::input(format!("`{name}` is an axis, and also a key in the rows of `{group}`"));
                return Err(error.help("only a constant can stand in for what a row leaves out").at(&entry.key));
            }
            (Parsed::Values(values), None) => Some(fixed(values.clone(), 1, entry)?),
            (Parsed::Expression(node), None) => Some(computed(name, node, entry, &names, facts)?),
            (Parsed::Offered, None) => match menu.map(AxisProvider::names).unwrap_or_default() {
                offered if offered.contains(name) => Some(Choices::Offered),
                offered => return Err(Error::unknown("offered parameter", name, offered).at(&entry.key)),
            },
        };
        if let (Parsed::Expression(_), Some(Choices::Fixed(values))) = (form, &choices) {
            take_room(values.iter().map(limits::weight).sum(), entry)?;
        }
        let default =
            |key: &&str| constants.get(key).filter(|_| in_rows.contains_key(key)).map(|value| (*value).clone());
        let defaults = keys.iter().map(default).collect();
        let mut slots = Vec::new();
        for key in keys {
            check_name(key, &entry.key, names.len())?;
            slots.push(names.iter().position(|known| known == key).unwrap_or(names.len()));
            if slots.last() == Some(&names.len()) {
                names.push(key.into());
            }
        }
        axes.extend(choices.map(|choices| Axis {
            name: (*name).into(),
            origin: entry.node.origin.clone(),
            slots,
            choices,
            defaults,
        }));
    }
    Ok((names, axes))
}

pub fn check_name(name: &str, origin: &Origin, earlier: usize) -> Result<()> {
    const KEYWORDS: [&str; 13] =
        ["and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "True", "False", "None"];
    if earlier >= limits::NAMES {
        return Err(
            Error::input(format!("there are more than {} parameters and derived values", limits::NAMES)).at(origin)
        );
    }
    let is_word =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && !KEYWORDS.contains(&name) {
        return Ok(());
    }
    Err(Error::input(format!("`{name}` can't be a name, since expressions couldn't refer to it"))
        .help("use letters, digits and `_`, and start with a letter")
        .at(origin))
}

fn parse<'a>(node: &'a Node, menu: Option<&dyn AxisProvider>) -> Result<Parsed<'a>> {
    match &node.kind {
        Kind::List(items) if items.iter().any(Node::is_table) => rows::inline(items).map(Parsed::Rows),
        Kind::List(items) => Ok(Parsed::Values(items.iter().map(Node::to_value).collect())),
        Kind::Table(_) => {
            const KEYS: [&str; 8] = ["from", "to", "step", "factor", "values", "file", "columns", "offered"];
            if let Some((key, entry)) = node.entries().find(|(key, _)| !KEYS.contains(key)) {
                return Err(Error::unknown("key", key, KEYS).at(&entry.key));
            }
            if node.get("offered").is_some() {
                let refusal = || node.error("`offered` can only be true").help("write the values in its place");
                return node.parse::<OfferedForm>()?.offered.then_some(Parsed::Offered).ok_or_else(refusal);
            }
            if let Some(values) = node.get("values") {
                node.parse::<ValuesForm>()?;
                return if matches!(values.kind, Kind::List(_)) {
                    parse(values, menu)
                } else {
                    Ok(Parsed::Expression(values))
                };
            }
            let parsed = match node.get("file") {
                Some(_) => node
                    .parse::<FileForm>()
                    .and_then(|form| rows::select(rows::from_file(&form.file, menu)?, form.columns.as_deref()))
                    .map(Parsed::Rows),
                None => node.parse::<Range>()?.values().map(Parsed::Values),
            };
            parsed.map_err(|error| error.at(&node.origin))
        }
        _ => Ok(Parsed::Values(vec![node.to_value()])),
    }
}

fn fixed(values: Vec<Value>, width: usize, entry: &Entry) -> Result<Choices> {
    if values.is_empty() {
        return Err(entry.node.error("this axis is empty").help("give it at least one value"));
    }
    if values.len() / width > limits::AXIS_VALUES {
        return Err(entry.node.error(format!("an axis is limited to {} values", limits::AXIS_VALUES)));
    }
    Ok(Choices::Fixed(axis::distinct(values, width).into()))
}

fn computed(name: &str, node: &Node, entry: &Entry, earlier: &[String], facts: &Bindings) -> Result<Choices> {
    let formula = Formula::read(name, node, earlier, &Vocabulary::of_facts(facts).with(earlier))
        .map_err(|error| error.within("`values` sees host facts and earlier parameters"))?;
    if !formula.reads.is_empty() {
        return Ok(Choices::Computed(formula));
    }
    fixed(axis::compute(&formula, &Scope::new(facts)).map_err(|error| error.at(&node.origin))?, 1, entry)
}
