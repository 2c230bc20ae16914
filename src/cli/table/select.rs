//! Applies `--columns` to a table.

use super::column::{Column, Role};
use super::frame::DataTable;
use crate::model::{Error, Result};

/// The table with only the named columns, in that order. A parameter may go by its own name even if its column has a
/// prefix. `with_intervals` keeps the ends of each estimate's interval too, for a summary to show beside it.
pub fn select_columns(table: &DataTable, names: &[String], with_intervals: bool) -> Result<DataTable> {
    let (all, mut indices) = (table.columns(), Vec::new());
    let position = |name: &str| all.iter().position(|column| column.name == name);
    for name in names.iter().map(|name| name.trim()) {
        let index = position(name).or_else(|| position(&format!("param_{name}")));
        let index = index.ok_or_else(|| Error::unknown_name("column", name, all.iter().map(|column| &column.name)))?;
        if indices.contains(&index) {
            return Err(Error::input(format!("`--columns` names `{name}` twice")).help("keep one"));
        }
        indices.push(index);
    }
    let mut selected = Vec::new();
    for index in indices {
        let (column, ends) = (&all[index], all.get(index + 1..index + 3).unwrap_or_default());
        // A secondary metric has an interval too, although summaries leave it out.
        let has_interval = column.role == Role::Estimate
            || ends.iter().map(|end| end.name.strip_prefix(&column.name)).eq([Some("_low"), Some("_high")]);
        selected.push(column.clone().role(Role::Selected));
        if with_intervals && has_interval {
            // They lose their names, since they may be selected as columns of their own as well.
            selected.extend(ends.iter().map(|end| Column { name: String::new(), role: Role::Detail, ..end.clone() }));
        }
    }
    Ok(DataTable::new(table.height(), selected))
}
