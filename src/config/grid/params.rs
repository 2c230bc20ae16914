//! Reads the entries of `[params]` into axes. Doc comments on the forms of an entry are shown by editors.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::axis::{self, Axis, AxisValues};
use super::range::Range;
use super::{AxisProvider, Formula, rows};
use crate::config::document::{FilePath, Node, NodeKind, TableEntry, Word};
use crate::config::expr::{KnownNames, Scope};
use crate::model::{Bindings, Error, Result, Value, limits};

/// A constant, a list of values or of rows, a range, an expression, rows from a file, or the backend's values.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only defines the schema; forms are told apart by their keys, for better errors")]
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
    /// Uses the values that the backend suggests, given the earlier parameters.
    offered: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValuesForm {
    /// A list, or an expression that yields one from host facts and earlier parameters.
    #[expect(dead_code, reason = "it is read from the tree, so that errors can show its line")]
    values: Value,
    /// The value at which the `grid` strategy holds this axis under a `--where` that doesn't mention it.
    #[expect(dead_code, reason = "it is read from the tree, so that errors can show its line")]
    default: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileForm {
    /// A CSV, TOML or JSON file of rows.
    file: FilePath,
    /// The columns to take. By default all.
    columns: Option<Vec<String>>,
    /// The columns that hold text, even where a cell looks like a number or like a mistake.
    #[serde(default)]
    text: Vec<String>,
}

/// An entry of `[params]`, after ranges have been expanded and files have been read.
enum Parsed<'a> {
    Values(Vec<Value>),
    Expression(&'a Node),
    Rows(Vec<Bindings>),
    Offered,
}

impl Parsed<'_> {
    /// An estimate of the memory that it takes, counted in values.
    fn weight(&self) -> usize {
        match self {
            Self::Values(values) => values.iter().map(limits::weight).sum(),
            Self::Expression(_) | Self::Offered => 0,
            // A row's table takes several times the memory of its values.
            Self::Rows(rows) => rows.iter().map(|row| 8 + 4 * row.values().map(limits::weight).sum::<usize>()).sum(),
        }
    }
}

/// Returns the parameters' names in the file's order, and their axes.
///
/// A constant whose name is also a key in some rows gets no axis of its own. It is the default for rows that omit it.
pub fn read(
    entries: &[(&str, &TableEntry)],
    facts: &Bindings,
    provider: Option<&dyn AxisProvider>,
) -> Result<(Vec<String>, Vec<Axis>)> {
    let mut remaining = limits::GRID_VALUES;
    let mut reserve = |weight: usize, entry: &TableEntry| {
        let message = || format!("the axes have more than {} values together", limits::GRID_VALUES);
        remaining.checked_sub(weight).map(|left| remaining = left).ok_or_else(|| entry.node.error(message()))
    };
    let mut parsed = Vec::new();
    for (name, entry) in entries {
        let form = parse(&entry.node, provider)?;
        reserve(form.weight(), entry)?;
        parsed.push((*name, *entry, form));
    }
    // `group_of` maps each key in any rows to the name of those rows.
    let (mut constants, mut group_of) = (IndexMap::new(), IndexMap::new());
    for (name, entry, form) in &parsed {
        match form {
            Parsed::Values(values) if values.len() == 1 => drop(constants.insert(*name, &values[0])),
            Parsed::Rows(rows) => {
                for key in rows.iter().flat_map(IndexMap::keys) {
                    if let Some(other) = group_of.insert(key.as_str(), *name).filter(|other| other != name) {
                        let error = entry.key_error(format!("`{key}` is in the rows of both `{other}` and `{name}`"));
                        return Err(error.help("keep it in one"));
                    }
                }
            }
            _ => {}
        }
    }
    let mut names: Vec<String> = Vec::new();
    let mut axes = Vec::new();
    for (name, entry, form) in &parsed {
        let keys: Vec<&str> = match form {
            Parsed::Rows(_) => group_of.iter().filter(|(_, group)| *group == name).map(|(key, _)| *key).collect(),
            _ => vec![name],
        };
        let axis_values = match (form, group_of.get(name)) {
            (Parsed::Rows(rows), _) => {
                reserve(rows.len() * keys.len(), entry)?;
                check_set_applies(name, rows, entries, &constants)?;
                let values = rows::flatten(rows, &keys, &constants).map_err(|error| error.at(&entry.node.origin))?;
                Some(fixed(values, keys.len(), entry)?)
            }
            (_, Some(_)) if constants.contains_key(name) => None,
            (_, Some(group)) => {
                let error = entry.key_error(format!("`{name}` is an axis, and also a key in the rows of `{group}`"));
                return Err(error.help("only a constant can stand in for what a row leaves out"));
            }
            (Parsed::Values(values), None) => Some(fixed(values.clone(), 1, entry)?),
            (Parsed::Expression(node), None) => Some(computed(name, node, entry, &names, facts)?),
            (Parsed::Offered, None) => match provider.map(AxisProvider::names).unwrap_or_default() {
                offered if offered.contains(name) => Some(AxisValues::Offered),
                offered => return Err(Error::unknown_name("offered parameter", name, offered).at(&entry.key)),
            },
        };
        if let (Parsed::Expression(_), Some(AxisValues::Fixed(values))) = (form, &axis_values) {
            reserve(values.iter().map(limits::weight).sum(), entry)?;
        }
        let fill_in = |key| constants.get(key).filter(|_| group_of.contains_key(key)).map(|value| (*value).clone());
        let fill_ins = keys.iter().map(fill_in).collect();
        let mut slots = Vec::new();
        for key in &keys {
            check_name(key, entry, names.len())?;
            slots.push(names.iter().position(|known| known == key).unwrap_or(names.len()));
            if slots.last() == Some(&names.len()) {
                names.push((*key).into());
            }
        }
        let origin = entry.node.origin.clone();
        let Some(values) = axis_values else { continue };
        let default = entry.node.get("default").map(|node| default_of(node, &values, &keys)).transpose()?;
        axes.push(Axis { name: (*name).into(), origin, slots, values, fill_ins, default });
    }
    Ok((names, axes))
}

/// Reads the `default` of an axis, which must be one of its values.
fn default_of(node: &Node, values: &AxisValues, keys: &[&str]) -> Result<Value> {
    let (AxisValues::Fixed(values), [_]) = (values, keys) else {
        return Err(node.error("`default` needs an axis of one parameter, whose values depend on no other"));
    };
    let default = node.to_value();
    let error = || node.error(format!("the default `{default}` is not among the values"));
    values.iter().find(|value| default.matches(value)).cloned().ok_or_else(error)
}

/// Refuses a constant from `--set` that would have no effect, because every row of `group` has a value of its own.
fn check_set_applies(
    group: &str,
    rows: &[Bindings],
    entries: &[(&str, &TableEntry)],
    constants: &IndexMap<&str, &Value>,
) -> Result<()> {
    for (name, entry) in entries.iter().filter(|(_, entry)| entry.node.origin.source.name == "--set") {
        if let Some(value) = constants.get(name)
            && rows.iter().all(|row| row.contains_key(*name))
            && rows.iter().any(|row| !row[*name].matches(value))
        {
            let error =
                entry.key_error(format!("every row of `{group}` has its own `{name}`, so this changes nothing"));
            return Err(
                error.help(format!("select rows with `--where`, or replace them with `--set params.{group}=…`"))
            );
        }
    }
    Ok(())
}

/// Checks that expressions can refer to `name`, and that there is room for it after `earlier` other names.
pub fn check_name(name: &str, entry: &TableEntry, earlier: usize) -> Result<()> {
    const KEYWORDS: [&str; 13] =
        ["and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "True", "False", "None"];
    if earlier >= limits::NAMES {
        return Err(entry.key_error(format!("there are more than {} parameters and derived values", limits::NAMES)));
    }
    let is_identifier =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_identifier && !KEYWORDS.contains(&name) {
        return Ok(());
    }
    let error = entry.key_error(format!("`{name}` can't be a name, since expressions couldn't refer to it"));
    Err(error.help("use letters, digits and `_`, and start with a letter"))
}

fn parse<'a>(node: &'a Node, provider: Option<&dyn AxisProvider>) -> Result<Parsed<'a>> {
    match &node.kind {
        NodeKind::List(items) if items.iter().any(Node::is_table) => rows::from_list(items).map(Parsed::Rows),
        NodeKind::List(items) => {
            rows::check_versions(items.iter().map(|item| ("", item)))?;
            Ok(Parsed::Values(items.iter().map(Node::to_value).collect()))
        }
        NodeKind::Table(_) => parse_table(node, provider).map_err(|error| error.at(&node.origin)),
        _ => Ok(Parsed::Values(vec![node.to_value()])),
    }
}

/// Tells the forms that are tables apart by their keys.
fn parse_table<'a>(node: &'a Node, provider: Option<&dyn AxisProvider>) -> Result<Parsed<'a>> {
    const KEYS: [&str; 10] =
        ["from", "to", "step", "factor", "values", "default", "file", "columns", "text", "offered"];
    if let Some((key, entry)) = node.entries().find(|(key, _)| !KEYS.contains(key)) {
        Err(Error::unknown_name("key", key, KEYS).at(&entry.key))
    } else if node.get("offered").is_some() {
        let error = || node.error("`offered` can only be true").help("write the values in its place");
        node.parse::<OfferedForm>()?.offered.then_some(Parsed::Offered).ok_or_else(error)
    } else if let Some(values) = node.get("values") {
        node.parse::<ValuesForm>()?;
        if let NodeKind::List(_) = values.kind { parse(values, provider) } else { Ok(Parsed::Expression(values)) }
    } else if node.get("file").is_some() {
        let form: FileForm = node.parse()?;
        rows::from_file(&form.file, form.columns.as_deref(), &form.text, provider).map(Parsed::Rows)
    } else {
        node.parse::<Range>()?.values().map(Parsed::Values)
    }
}

/// The values of an axis whose rows are known and have `width` values each.
fn fixed(values: Vec<Value>, width: usize, entry: &TableEntry) -> Result<AxisValues> {
    if values.is_empty() {
        return Err(entry.node.error("this axis is empty").help("give it at least one value"));
    }
    if values.len() / width > limits::AXIS_VALUES {
        return Err(entry.node.error(format!("an axis is limited to {} values", limits::AXIS_VALUES)));
    }
    Ok(AxisValues::Fixed(axis::distinct(values, width).into()))
}

/// The values of an axis that is an expression. If it reads no parameter, it is evaluated at once.
fn computed(name: &str, node: &Node, entry: &TableEntry, earlier: &[String], facts: &Bindings) -> Result<AxisValues> {
    let formula = Formula::read(name, node, earlier, &KnownNames::of_facts(facts).with(earlier))
        .map_err(|error| error.with_context("`values` sees host facts and earlier parameters"))?;
    if !formula.reads.is_empty() {
        return Ok(AxisValues::Computed(formula));
    }
    fixed(axis::compute(&formula, &Scope::new(facts)).map_err(|error| error.at(&node.origin))?, 1, entry)
}
