//! Tables for a terminal.

use super::units::quantity;
use crate::table::{Cell, Column, Role, Table};

/// Text that can't move the cursor or change colours.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// A cell in readable units.
pub fn readable(column: &Column, row: usize) -> String {
    match column.cell(row) {
        Cell::Missing => String::new(),
        Cell::Number(number) => quantity(number, column.unit.as_deref()),
        Cell::Value(value) => printable(&value.to_string()),
    }
}

/// The columns that say something, with each interval folded into its figure.
pub fn gist(table: &Table) -> Vec<(&Column, Vec<String>)> {
    let mut columns = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let cells = || (0..table.height).map(|row| column.cell(row));
        let always =
            |text: &str| cells().all(|cell| matches!(cell, Cell::Value(value) if value.as_str() == Some(text)));
        let is_dull = match column.role {
            Role::Detail => true,
            Role::Setting => table.height > 1 && cells().all(|cell| cell == column.cell(0)),
            _ => (column.name == "status" && always("ok")) || (column.name == "stopped" && always("done")),
        };
        if is_dull || (table.height > 0 && cells().all(|cell| cell == Cell::Missing) && table.columns.len() > 1) {
            continue;
        }
        let margin = |row| {
            let [value, low, high] = [0, 1, 2].map(|offset| {
                table.columns.get(index + offset).filter(|_| column.role == Role::Estimate)?.cell(row).as_f64()
            });
            let percent = (value? - low?).max(high? - value?) / value?.abs() * 100.0;
            (percent > 0.0 && percent.is_finite()).then(|| format!(" ±{percent:.*}%", usize::from(percent < 9.95)))
        };
        let margins: Vec<String> = (0..table.height).map(|row| margin(row).unwrap_or_default()).collect();
        let width = margins.iter().map(|margin| margin.chars().count()).max().unwrap_or(0);
        columns.push((
            column,
            margins
                .iter()
                .enumerate()
                .map(|(row, margin)| format!("{}{margin:width$}", readable(column, row)))
                .collect(),
        ));
    }
    // Long text reads best last.
    columns.sort_by_key(|(column, _)| column.name == "reason");
    columns
}

pub fn in_full(table: &Table) -> Vec<(&Column, Vec<String>)> {
    table.columns.iter().map(|column| (column, (0..table.height).map(|row| readable(column, row)).collect())).collect()
}

pub fn is_numeric(column: &Column, height: usize) -> bool {
    column.holds_numbers()
        || (0..height).all(|row| column.cell(row) == Cell::Missing || column.cell(row).as_f64().is_some())
}

/// With `wide`, every column; else the gist.
pub fn text_table(table: &Table, wide: bool) -> String {
    let columns = if wide { in_full(table) } else { gist(table) };
    let mut rows = vec![columns.iter().map(|(column, _)| printable(&column.name)).collect::<Vec<_>>()];
    rows.extend((0..table.height).map(|row| columns.iter().map(|(_, cells)| cells[row].clone()).collect()));
    aligned(&rows, &columns.iter().map(|(column, _)| is_numeric(column, table.height)).collect::<Vec<_>>(), true)
}

/// Rows in columns, the first being a header.
pub fn aligned(rows: &[Vec<String>], right: &[bool], rule: bool) -> String {
    let width = |index: usize| rows.iter().map(|row| console::measure_text_width(&row[index])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..right.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let side = |index: usize| if right[index] { console::Alignment::Right } else { console::Alignment::Left };
        let cells: Vec<_> = row
            .iter()
            .enumerate()
            .map(|(index, cell)| console::pad_str(cell, widths[index], side(index), None))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    let rules: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
    rows.iter().take(1).chain(rule.then_some(&rules)).chain(rows.iter().skip(1)).map(line).collect()
}
