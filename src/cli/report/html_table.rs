//! Prepares a table for `table.html`: the cells of its first page, and all of its rows packed as JSON for `page.js`,
//! which sorts, filters and pages them. Only the first page goes through the template's loops.

use indexmap::{IndexMap, IndexSet};
use minijinja::{Value, context};
use rayon::prelude::*;
use serde_json::{Value as Json, json};

use crate::cli::table::{Cell, Column, DataTable};
use crate::cli::view::answer::Tone;
use crate::cli::view::count;
use crate::cli::view::text::{clipped, is_numeric, margin, readable, readable_columns, shown_columns};
use crate::cli::view::units::{like_scales, thousands};

const ROWS_PER_PAGE: usize = 100;
const MAX_CELL_CHARS: usize = 500;
/// The first of 64 consecutive characters that serve as digits. They avoid `"` and `<`, so only the backslash among
/// them needs escaping.
const ZERO_DIGIT: u8 = b'?';

pub struct HtmlTable {
    height: usize,
    columns: Vec<Column>,
    /// The indices of the columns to show.
    shown: Vec<usize>,
    wide: bool,
}

/// Writes each number as `width` base-64 digits.
fn pack(numbers: impl Iterator<Item = u32>, width: u32) -> String {
    let digit = |number: u32, power: u32| char::from(ZERO_DIGIT + ((number >> (6 * power)) & 63) as u8);
    numbers.flat_map(|number| (0..width).rev().map(move |power| digit(number, power))).collect()
}

/// Returns the distinct texts, and each row's index among them, packed.
fn dictionary_encode(texts: impl Iterator<Item = String>) -> (IndexSet<String>, String) {
    let mut distinct = IndexSet::new();
    let codes: Vec<u32> = texts.map(|text| distinct.insert_full(text).0 as u32).collect();
    let width = distinct.len().saturating_sub(1).checked_ilog(64).map_or(0, |power| power + 1);
    (distinct, pack(codes.into_iter(), width))
}

impl HtmlTable {
    pub fn new(table: &DataTable, wide: bool) -> Self {
        Self { height: table.height(), columns: readable_columns(table, wide), shown: shown_columns(table, wide), wide }
    }

    /// The data for `table.html`. The last rows are dropped if the packed rows would exceed `max_bytes`.
    pub fn context(&self, is_searchable: bool, max_bytes: usize) -> Value {
        let (height, data) = self.packed_rows(max_bytes);
        let classes: Vec<(usize, &str)> = self.shown.iter().map(|&index| (index, self.css_class(index))).collect();
        let headers: Value = classes.iter().map(|&(index, class)| (&self.columns[index].name, class)).collect();
        let cell = |(index, class), row| {
            let text = self.text(index, row);
            Value::from((class, self.tone(index, &text), text, self.margin(index, row)))
        };
        let row = |row| Value::from_iter(classes.iter().map(|&column| cell(column, row)));
        let rows: Value = (0..height.min(ROWS_PER_PAGE)).map(row).collect();
        let kept = (height < self.height)
            .then(|| format!("{} of {}", thousands(height as u64), count(self.height as u64, "row")));
        let has_more_pages = height > ROWS_PER_PAGE;
        context! { headers, rows, kept, is_searchable, has_more_pages, data => Value::from_safe_string(data) }
    }

    fn text(&self, index: usize, row: usize) -> String {
        clipped(&readable(&self.columns[index], row), MAX_CELL_CHARS)
    }

    fn margin(&self, index: usize, row: usize) -> String {
        if self.wide { String::new() } else { margin(&self.columns, index, row) }
    }

    /// The CSS class that colours a status or a verdict. Other cells have none.
    fn tone(&self, index: usize, text: &str) -> Option<&'static str> {
        let is_coloured = ["status", "verdict"].contains(&self.columns[index].name.as_str());
        (is_coloured && !text.is_empty()).then(|| Tone::of_word(text).name())
    }

    fn css_class(&self, index: usize) -> &'static str {
        let column = &self.columns[index];
        let is_long = |cell: Cell<'_>| cell.as_value().and_then(|value| value.as_str()).map_or(0, str::len) > 40;
        match is_numeric(column) {
            true if (0..self.height).any(|row| self.margin(index, row).ends_with(')')) => "number estimate ends",
            true if (0..self.height).any(|row| !self.margin(index, row).is_empty()) => "number estimate",
            true => "number",
            false if column.name == "verdict" && index + 1 == self.columns.len() => "pinned",
            false if column.cells().any(is_long) => "long",
            false => "",
        }
    }

    /// Returns how many of the first rows fit in `max_bytes`, and their JSON. The JSON contains no `<`, so no cell can
    /// close the `<script>` element around it.
    fn packed_rows(&self, max_bytes: usize) -> (usize, String) {
        let mut height = self.height;
        loop {
            let columns: Vec<Json> = self.shown.par_iter().map(|index| self.packed_column(*index, height)).collect();
            let data = json!({ "height": height, "page": ROWS_PER_PAGE, "columns": columns });
            let data = data.to_string().replace('<', "\\u003c");
            if data.len() <= max_bytes || height <= 1 {
                return (height, data);
            }
            height = (height as f64 * max_bytes as f64 / data.len() as f64 * 0.97) as usize;
        }
    }

    fn packed_column(&self, index: usize, height: usize) -> Json {
        let column = &self.columns[index];
        let (texts, codes) = dictionary_encode((0..height).map(|row| self.text(index, row)));
        let (margins, margin_codes) = dictionary_encode((0..height).map(|row| self.margin(index, row)));
        let tones: Vec<_> = texts.iter().map_while(|text| self.tone(index, text)).collect();
        // Sorting by the rounded text would treat close values as ties, so the numbers are included too. Each is an
        // `f32` without its last two bits, which makes five digits.
        let bits = |row| (column.cell(row).as_f64().unwrap_or(f64::NAN) as f32).to_bits() >> 2;
        let numbers = column.holds_numbers().then(|| pack((0..height).map(bits), 5));
        let unit = column.unit.as_deref().unwrap_or_default();
        let prefixed = like_scales(unit).into_iter().map(|scale| (scale.unit, scale.factor));
        let units: IndexMap<String, f64> = prefixed.chain([(unit.into(), 1.0), (String::new(), 1.0)]).collect();
        json!({
            "texts": texts, "codes": codes, "margins": margins, "marginCodes": margin_codes,
            "tones": tones, "numbers": numbers, "units": units,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::cli::report::{Block, Report, Section};
    use crate::cli::table::{Column, DataTable};

    #[test]
    fn an_oversized_table_says_how_many_rows_it_keeps() {
        let cells = (0..5_000).map(|row| Some(format!("{row:4}{}>", "<".repeat(400))));
        let table = DataTable::new(5_000, [Column::values("name", cells)]);
        let page = Report::untitled(vec![Section::new("", [Block::Listing(table)])]).html();
        let kept = page.matches("\\u003c>").count();
        assert!(kept > super::ROWS_PER_PAGE && page.len() < 7_600_000, "{kept} rows in {} bytes", page.len());
        assert!(page.contains(&format!("the first {} of 5,000 rows", super::thousands(kept as u64))));
    }
}
