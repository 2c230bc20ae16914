//! Reads rows, which are sets of parameters that vary together. They are written inline or kept in a file.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::AxisProvider;
use crate::config::cells::{is_placeholder, may_be_version};
use crate::config::document::{Node, read_text, read_toml};
use crate::config::sheet::{Sheet, stray_help};
use crate::model::{Bindings, Error, Result, Value, limits};

/// The rows in a list of tables.
pub fn from_list(items: &[Node]) -> Result<Vec<Bindings>> {
    let row = |item: &Node| match item.to_value() {
        Value::Table(row) => Ok((*row).clone()),
        _ => Err(item.error("this list mixes rows and plain values").help("write every item as `{ name = value }`")),
    };
    check_versions(items.iter().flat_map(Node::entries).map(|(name, entry)| (name, &entry.node)))?;
    items.iter().map(row).collect()
}

/// Refuses a parameter that is given both `3.1` and `3.10` without quotes, which TOML reads as one number.
pub fn check_versions<'n>(values: impl Iterator<Item = (&'n str, &'n Node)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, node) in values {
        if let Value::Float(number) = node.to_value()
            && let Some(other) = seen.insert((name, number.to_bits()), node.spelling())
            && other != node.spelling()
            && (may_be_version(other) || may_be_version(node.spelling()))
        {
            let error = node.error(format!("`{other}` and `{}` are one number", node.spelling()));
            return Err(error.help("spell them alike or, if they are names, put them in quotes"));
        }
    }
    Ok(())
}

/// The rows in a CSV, TSV, TOML or JSON file, with only the given `columns` if there are any. Those in `text` hold
/// text, whatever their cells look like.
pub fn from_file(
    path: &Path,
    columns: Option<&[String]>,
    text: &[String],
    provider: Option<&dyn AxisProvider>,
) -> Result<Vec<Bindings>> {
    let is_wanted = |name: &str| columns.is_none_or(|columns| columns.iter().any(|column| column == name));
    let check_names = |names: &[&String]| {
        let unknown = columns.unwrap_or_default().iter().chain(text).find(|name| !names.contains(name));
        unknown.map_or(Ok(()), |name| Err(Error::unknown_name("column", name, names)))
    };
    let extension = path.extension().and_then(|extension| extension.to_str()).map(str::to_ascii_lowercase);
    if let Some("csv" | "tsv") = extension.as_deref() {
        let mut sheet = Sheet::read(path, limits::FILE_BYTES, &[])?;
        check_names(&Vec::from_iter(&sheet.header))?;
        check_edges(&mut sheet, is_wanted, text)?;
        let rows = sheet.bindings(is_wanted, text)?;
        return check_spellings(&sheet, &rows).map(|()| rows);
    }
    let mut rows = typed_rows(path, extension.as_deref(), provider)?;
    check_names(&Vec::from_iter(rows.iter().flat_map(IndexMap::keys).collect::<IndexSet<_>>()))?;
    rows.iter_mut().for_each(|row| row.retain(|name, _| is_wanted(name)));
    check_types(&rows, text).map_err(|error| error.with_context(path.display()))?;
    Ok(rows)
}

/// Refuses a row of units under the header, and a last row of totals. Units for unwanted columns are just removed.
fn check_edges(sheet: &mut Sheet, is_wanted: impl Fn(&str) -> bool, text: &[String]) -> Result<()> {
    if sheet.has_units_row() {
        let (row, header) = (&sheet.rows[0], &sheet.header);
        let units: Vec<usize> = (0..header.len()).filter(|column| !row.cells[*column].is_empty()).collect();
        match units.iter().find(|column| is_wanted(&header[**column])) {
            None => drop(sheet.rows.remove(0)),
            // In a file of one column, a word such as `min` is more likely to be a value.
            Some(&column) if header.len() > 1 && !text.contains(&header[column]) => {
                let error = Error::input(format!("`{}` is a unit, and parameters have none", row.cells[column]));
                let help =
                    "remove the row of units or, beside `file`, list the `columns` to take or those that are `text`";
                return Err(sheet.locate(row, column, error.help(help)));
            }
            Some(_) => {}
        }
    }
    match sheet.total_label().filter(|column| !text.contains(&sheet.header[*column])).zip(sheet.rows.last()) {
        Some((column, row)) => {
            let help =
                format!("remove it or, if it is a point, add `text = [\"{}\"]` beside `file`", sheet.header[column]);
            Err(sheet.error(row, "this row holds the totals of the rows above").help(help))
        }
        None => Ok(()),
    }
}

/// Refuses two rows that differ only as `1` and `1.0` do. They would be two points, but one problem.
fn check_spellings(sheet: &Sheet, rows: &[Bindings]) -> Result<()> {
    let mut seen = HashMap::new();
    for (row, values) in sheet.rows.iter().zip(rows) {
        let key: Vec<_> = values.iter().map(|(name, value)| (name, value.match_key())).collect();
        if let Some((line, _)) = seen.insert(key, (row.line, values)).filter(|(_, other)| *other != values) {
            let error = sheet.error(row, format!("this row has the numbers of line {line}, spelled differently"));
            return Err(error.help("remove one or, if they are names, list the column under `text` beside `file`"));
        }
    }
    Ok(())
}

/// Refuses a string such as "n/a" among numbers, and a number in a column that is declared to be text.
fn check_types(rows: &[Bindings], text: &[String]) -> Result<()> {
    let numeric: HashSet<&String> =
        rows.iter().flatten().filter(|(_, value)| value.as_f64().is_some()).map(|(name, _)| name).collect();
    for (index, row) in rows.iter().enumerate() {
        for (name, value) in row {
            let error = match (value.as_str(), text.contains(name)) {
                (None, true) => Error::input(format!("`{value}` is not text")).help("put it in quotes"),
                (Some(cell), false) if numeric.contains(name) && is_placeholder(cell) => {
                    Error::input(format!("`{cell}` is not a number")).help(stray_help(name))
                }
                _ => continue,
            };
            return Err(error.with_context(format!("row {}: column `{name}`", index + 1)));
        }
    }
    Ok(())
}

/// The rows in a TOML or JSON file, whose values have types of their own.
fn typed_rows(path: &Path, extension: Option<&str>, provider: Option<&dyn AxisProvider>) -> Result<Vec<Bindings>> {
    let no_rows = || Error::input(format!("{} holds no list of rows", path.display()));
    match extension {
        Some("toml") => {
            let file = read_toml(path)?;
            let lists = file.entries().map(|(_, entry)| entry.node.items());
            let mut lists = lists.filter(|items| items.iter().any(Node::is_table));
            let list = lists.next().filter(|_| lists.next().is_none());
            from_list(list.ok_or_else(|| no_rows().help("give it exactly one, such as `[[case]]` tables"))?)
        }
        Some("json") => {
            let json: serde_json::Value = serde_json::from_str(&read_text(path, limits::FILE_BYTES)?)
                .map_err(|error| Error::unreadable(path, error))?;
            if let Some(rows) = provider.and_then(|provider| provider.rows(&json)) {
                return rows.map_err(|error| error.with_context(path.display()));
            }
            let list = json.as_array().or_else(|| json.as_object()?.values().find_map(serde_json::Value::as_array));
            let row = |(index, row): (usize, &serde_json::Value)| {
                let error = |cause: &dyn Display| Error::unreadable(path, format!("row {}: {cause}", index + 1));
                let entries = row.as_object().ok_or_else(|| error(&"it is not an object"))?;
                let entry =
                    |(name, value): (&String, _)| Ok((name.clone(), Value::from_json(value).map_err(|it| error(&it))?));
                entries.iter().filter(|(_, value)| !value.is_null()).map(entry).collect::<Result<Bindings>>()
            };
            list.ok_or_else(|| no_rows().help("give it an array of objects"))?.iter().enumerate().map(row).collect()
        }
        _ => Err(Error::input(format!("can't tell what kind of file {} is", path.display()))
            .help("its name must end in .csv, .toml or .json")),
    }
}

/// Concatenates the rows' values for `keys`. A constant fills in a value that a row omits.
pub fn flatten(rows: &[Bindings], keys: &[&str], constants: &IndexMap<&str, &Value>) -> Result<Vec<Value>> {
    let mut values = Vec::with_capacity(rows.len() * keys.len());
    for (index, row) in rows.iter().enumerate() {
        for key in keys {
            let value = row.get(*key).or_else(|| constants.get(key).copied()).ok_or_else(|| {
                Error::input(format!("row {} has no `{key}`", index + 1))
                    .help(format!("add it to the row, or give a constant `{key} = …` under [params]"))
            })?;
            values.push(value.clone());
        }
    }
    Ok(values)
}
