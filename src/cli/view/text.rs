//! Tables for a terminal.

use super::units::quantity;
use crate::cli::table::{Cell, Column, Role, Table};

/// Text that can't move the cursor, change colours or turn the direction of what follows it.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { ' ' } else { c }).collect()
}

/// At most `most` characters.
pub fn clipped(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most.saturating_sub(1)).chain(['…']).collect(),
        None => text.into(),
    }
}

/// A cell in readable units.
pub fn readable(column: &Column, row: usize) -> String {
    match column.cell(row) {
        Cell::Missing => String::new(),
        Cell::Number(number) => printable(&quantity(number, column.unit.as_deref())),
        Cell::Value(value) => printable(&value.to_string()),
    }
}

/// The places of the columns to show: with `wide` all, else those that say something.
pub fn shown_columns(table: &Table, wide: bool) -> Vec<usize> {
    let says_something = |column: &Column| {
        let cells = || (0..table.height).map(|row| column.cell(row));
        let always =
            |text: &str| cells().all(|cell| matches!(cell, Cell::Value(value) if value.as_str() == Some(text)));
        let is_dull = match column.role {
            Role::Detail => true,
            Role::Setting => table.height > 1 && cells().all(|cell| cell == column.cell(0)),
            _ => (column.name == "status" && always("ok")) || (column.name == "stopped" && always("done")),
        };
        !is_dull && (table.height == 0 || cells().any(|cell| cell != Cell::Missing) || table.columns.len() == 1)
    };
    let mut places: Vec<usize> =
        (0..table.columns.len()).filter(|place| wide || says_something(&table.columns[*place])).collect();
    // Long text reads best last.
    places.sort_by_key(|place| !wide && table.columns[*place].name == "reason");
    places
}

/// The larger half of an estimate's interval, as ` ±2.5%`. Other cells have none.
pub fn margin(table: &Table, place: usize, row: usize) -> String {
    let part = |offset: usize| {
        table.columns.get(place + offset).filter(|_| table.columns[place].role == Role::Estimate)?.cell(row).as_f64()
    };
    let percent = || Some((part(0)? - part(1)?).max(part(2)? - part(0)?) / part(0)?.abs() * 100.0);
    let percent = percent().filter(|percent| *percent > 0.0 && percent.is_finite());
    percent.map(|percent| format!(" ±{percent:.*}%", usize::from(percent < 9.95))).unwrap_or_default()
}

pub fn is_numeric(column: &Column, height: usize) -> bool {
    column.holds_numbers()
        || (0..height).all(|row| column.cell(row) == Cell::Missing || column.cell(row).as_f64().is_some())
}

/// With `wide`, every column; else the gist.
pub fn text_table(table: &Table, wide: bool) -> String {
    let places = shown_columns(table, wide);
    let mut rows = vec![Vec::new(); table.height + 1];
    for place in &places {
        let column = &table.columns[*place];
        let margins: Vec<String> =
            (0..table.height).map(|row| if wide { String::new() } else { margin(table, *place, row) }).collect();
        let width = margins.iter().map(|margin| margin.chars().count()).max().unwrap_or(0);
        rows[0].push(printable(&column.name));
        for (row, margin) in margins.iter().enumerate() {
            rows[row + 1].push(format!("{}{margin:width$}", readable(column, row)));
        }
    }
    aligned(
        &rows,
        &places.iter().map(|place| is_numeric(&table.columns[*place], table.height)).collect::<Vec<_>>(),
        true,
    )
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
