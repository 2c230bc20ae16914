//! Cells as readable text, and tables for a terminal.

use std::collections::HashSet;

use comfy_table::{CellAlignment, ColumnConstraint, ContentLineStyle, LineStyle, TableStyle, Width};
use console::{Alignment, measure_text_width, pad_str};

use super::interval::margin_or_ends;
use super::units::quantity;
use crate::cli::table::{Cell, Column, DataTable, Role};
use crate::math::stats::Interval;

/// comfy-table keeps several copies of each cell, so a long table is drawn in batches with the same column widths.
const BATCH_ROWS: usize = 1000;
/// How many characters a summary keeps of a hash.
const HASH_CHARS: usize = 13;
const COLUMN_GAP: &str = "  ";
/// No borders, and a rule under each column's name. comfy-table separates columns by a single character, so the style
/// uses a tab, which no printable cell contains, and [`text_table`] replaces that by [`COLUMN_GAP`].
const STYLE: TableStyle = TableStyle::new()
    .header_lines(ContentLineStyle::none().junction('\t'))
    .header_separator(LineStyle::none().fill('─').junction('\t'))
    .content_lines(ContentLineStyle::none().junction('\t'));

/// Replaces by spaces the characters that could move the cursor, change colours or reverse the direction of text.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_unsafe(c) { ' ' } else { c }).collect()
}

/// Shortens text to at most `max_chars` characters, ending it with an ellipsis if anything was cut.
pub fn clipped(text: &str, max_chars: usize) -> String {
    match text.chars().nth(max_chars) {
        Some(_) => text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect(),
        None => text.into(),
    }
}

/// A table's columns, in which the text "1" looks different from the number 1. Unless `wide`, hashes are shortened.
pub fn readable_columns(table: &DataTable, wide: bool) -> Vec<Column> {
    let columns = table.columns().into_iter().map(Column::with_distinct_text);
    columns.map(|column| if wide { column } else { with_short_hashes(&column).unwrap_or(column) }).collect()
}

/// Shortens a column that holds only hashes, unless that would make two of them look equal.
fn with_short_hashes(column: &Column) -> Option<Column> {
    let is_hash = |text: &&str| text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let cells = column.cells().filter(|cell| *cell != Cell::Missing);
    let hashes: HashSet<&str> = cells.map(|cell| cell.as_value()?.as_str().filter(is_hash)).collect::<Option<_>>()?;
    let short: HashSet<String> = hashes.iter().map(|hash| clipped(hash, HASH_CHARS)).collect();
    let texts = column.cells().map(|cell| Some(clipped(cell.as_value()?.as_str()?, HASH_CHARS)));
    (!short.is_empty() && short.len() == hashes.len()).then(|| Column::values(&column.name, texts).role(column.role))
}

/// A cell's text. Numbers are rounded, and scaled to a convenient unit.
pub fn readable(column: &Column, row: usize) -> String {
    match column.cell(row) {
        Cell::Missing => String::new(),
        Cell::Number(number) => printable(&quantity(number, column.unit.as_deref())),
        Cell::Value(value) => printable(&value.to_string()),
    }
}

/// The indices of the columns to show, in order. Unless `wide`, details and uninformative columns are left out.
pub fn shown_columns(table: &DataTable, wide: bool) -> Vec<usize> {
    let columns = table.columns();
    let is_informative = |column: &Column| {
        let always = |text| column.cells().all(|cell| cell.as_value().and_then(|value| value.as_str()) == Some(text));
        let is_hidden = match column.role {
            Role::Selected => return true,
            Role::Detail => true,
            Role::Setting => table.height() > 1 && column.cells().all(|cell| cell == column.cell(0)),
            _ => (column.name == "status" && always("ok")) || (column.name == "stopped" && always("done")),
        };
        !is_hidden && (table.height() == 0 || column.cells().any(|cell| cell != Cell::Missing) || columns.len() == 1)
    };
    let mut indices: Vec<usize> = (0..columns.len()).filter(|index| wide || is_informative(&columns[*index])).collect();
    // Reasons are long, so they go last.
    indices.sort_by_key(|index| !wide && columns[*index].name == "reason" && columns[*index].role != Role::Selected);
    indices
}

/// The columns that hold the ends of an estimate's interval. Other columns have none.
pub fn interval_columns(columns: &[Column], index: usize) -> Option<[&Column; 2]> {
    let [column, low, high] = columns.get(index..index + 3)? else { return None };
    let has_interval = column.role == Role::Estimate || (column.role == Role::Selected && low.role == Role::Detail);
    has_interval.then_some([low, high])
}

/// An estimate's margin of error, or the ends of its interval. It is empty for other cells.
pub fn margin(columns: &[Column], index: usize, row: usize) -> String {
    let parts = interval_columns(columns, index).map(|[low, high]| [&columns[index], low, high]);
    let parts = parts.map(|parts| parts.map(|column| column.cell(row).as_f64()));
    let Some([Some(value), Some(low), Some(high)]) = parts else { return String::new() };
    printable(&margin_or_ends(value, Interval { low, high }, columns[index].unit.as_deref()))
}

pub fn is_numeric(column: &Column) -> bool {
    column.holds_numbers() || column.cells().all(|cell| cell == Cell::Missing || cell.as_f64().is_some())
}

/// Formats a table for a terminal: every column if `wide`, and otherwise a summary with margins of error.
pub fn text_table(table: &DataTable, wide: bool) -> String {
    let (columns, shown) = (readable_columns(table, wide), shown_columns(table, wide));
    let mut rows = vec![Vec::new(); table.height() + 1];
    for &index in &shown {
        let margins: Vec<String> =
            (0..table.height()).map(|row| if wide { String::new() } else { margin(&columns, index, row) }).collect();
        // Margins are padded to one width, so that the numbers before them line up.
        let width = margins.iter().map(|margin| margin.chars().count()).max().unwrap_or(0);
        rows[0].push(printable(&columns[index].name));
        for (row, margin) in margins.iter().enumerate() {
            rows[row + 1].push(format!("{}{margin:width$}", readable(&columns[index], row)));
        }
    }
    let is_right_aligned: Vec<bool> = shown.iter().map(|index| is_numeric(&columns[*index])).collect();
    let (widths, mut text) = (column_widths(&rows), String::new());
    for start in (1..rows.len().max(2)).step_by(BATCH_ROWS) {
        let mut batch = comfy_table::Table::new();
        batch.load_style(STYLE).set_header(&rows[0]).add_rows(rows[start..].iter().take(BATCH_ROWS));
        for (column, (width, is_right)) in batch.column_iter_mut().zip(widths.iter().zip(&is_right_aligned)) {
            let width = ColumnConstraint::LowerBoundary(Width::Fixed((*width).try_into().unwrap_or(u16::MAX)));
            let alignment = if *is_right { CellAlignment::Right } else { CellAlignment::Left };
            column.set_padding((0, 0)).set_constraint(width).set_cell_alignment(alignment);
        }
        // Only the first batch keeps its header and the rule under it.
        let lines = batch.lines().skip(if start == 1 { 0 } else { 2 });
        text.extend(lines.map(|line| line.trim_end().replace('\t', COLUMN_GAP) + "\n"));
    }
    text
}

fn column_widths(rows: &[Vec<String>]) -> Vec<usize> {
    let width = |index: usize| rows.iter().map(|row| measure_text_width(&row[index])).max().unwrap_or(0);
    (0..rows.first().map_or(0, Vec::len)).map(width).collect()
}

/// Lines up the pieces of a plot or of a list. Unlike a table's cells, they may hold colour codes.
pub fn aligned(rows: &[Vec<String>], is_right_aligned: &[bool]) -> String {
    let widths = column_widths(rows);
    let line = |row: &Vec<String>| {
        let side = |index: usize| if is_right_aligned[index] { Alignment::Right } else { Alignment::Left };
        let cells = row.iter().enumerate().map(|(index, cell)| pad_str(cell, widths[index], side(index), None));
        format!("{}\n", cells.collect::<Vec<_>>().join(COLUMN_GAP).trim_end())
    };
    rows.iter().map(line).collect()
}
