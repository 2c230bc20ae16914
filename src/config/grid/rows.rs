//! Reads rows, which are sets of parameters that vary together. They are written inline or kept in a file.

use std::path::Path;

use indexmap::IndexMap;

use super::AxisProvider;
use crate::config::document::{Node, read_text, read_toml};
use crate::config::sheet::Sheet;
use crate::model::{Bindings, Error, Result, Value, limits};

/// The rows in a list of tables.
pub fn from_list(items: &[Node]) -> Result<Vec<Bindings>> {
    let row = |item: &Node| match item.to_value() {
        Value::Table(row) => Ok((*row).clone()),
        _ => Err(item.error("this list mixes rows and plain values").help("write every item as `{ name = value }`")),
    };
    items.iter().map(row).collect()
}

/// The rows in a CSV, TSV, TOML or JSON file.
pub fn from_file(path: &Path, provider: Option<&dyn AxisProvider>) -> Result<Vec<Bindings>> {
    let no_rows = || Error::input(format!("{} holds no list of rows", path.display()));
    match path.extension().and_then(|extension| extension.to_str()).map(str::to_ascii_lowercase).as_deref() {
        Some("csv" | "tsv") => Sheet::read(path, limits::FILE_BYTES, &[])?.bindings(),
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
                let mut row = row.clone();
                row.as_object_mut().into_iter().for_each(|entries| entries.retain(|_, value| !value.is_null()));
                serde_json::from_value(row)
                    .map_err(|error| Error::unreadable(path, format!("row {}: {error}", index + 1)))
            };
            list.ok_or_else(|| no_rows().help("give it an array of objects"))?.iter().enumerate().map(row).collect()
        }
        _ => Err(Error::input(format!("can't tell what kind of file {} is", path.display()))
            .help("its name must end in .csv, .toml or .json")),
    }
}

/// Keeps only the given columns, or all of them if none are given.
pub fn select_columns(mut rows: Vec<Bindings>, columns: Option<&[String]>) -> Result<Vec<Bindings>> {
    let Some(columns) = columns else { return Ok(rows) };
    if let Some(unknown) = columns.iter().find(|name| rows.iter().all(|row| !row.contains_key(*name))) {
        return Err(Error::unknown_name("column", unknown, rows.first().into_iter().flat_map(IndexMap::keys)));
    }
    rows.iter_mut().for_each(|row| row.retain(|name, _| columns.contains(name)));
    Ok(rows)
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
