//! A table on a page: its first rows as HTML, and all of them packed for the script that sorts and filters.

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use serde_json::{Value as Json, json};

use super::markup::Markup;
use super::{Block, Report};
use crate::cli::table::{Cell, Column, DataTable};
use crate::cli::view::answer::Tone;
use crate::cli::view::count;
use crate::cli::view::text::{clipped, is_numeric, margin, readable, shown_columns};
use crate::cli::view::units::{prefixes, thousands};

/// Rows shown at once.
const PAGE: usize = 100;
const LONGEST_CELL: usize = 500;
/// Bytes for the packed rows of all tables, so that a page stays under 10 MB with its plots.
const ROOM: usize = 7_300_000;
/// Digits run from here through 64 characters, which avoids `"` and `<`. JSON doubles the one backslash.
const ZERO: u8 = b'?';

pub struct Rows<'t> {
    table: &'t DataTable,
    columns: Vec<Column>,
    wide: bool,
    is_searchable: bool,
}

/// For each block of a report, the bytes that it may take: by its share of the rows, above a floor for small tables.
pub fn rooms(report: &Report) -> Vec<usize> {
    let height = |block: &Block| match block {
        Block::Table(table) | Block::Listing(table) | Block::WideTable(table) => table.height(),
        _ => 0,
    };
    let heights: Vec<usize> = report.sections.iter().flat_map(|section| &section.blocks).map(height).collect();
    let all = heights.iter().sum::<usize>().max(1);
    heights.iter().map(|height| (ROOM * height / all).max(100_000)).collect()
}

/// Each number in `width` digits.
fn packed(numbers: impl Iterator<Item = u32>, width: u32) -> String {
    let digits =
        |number: u32| (0..width).rev().map(move |place| char::from(ZERO + ((number >> (6 * place)) & 63) as u8));
    numbers.flat_map(digits).collect()
}

/// The distinct texts, and each row's place among them.
fn coded(texts: impl Iterator<Item = String>) -> (IndexSet<String>, String) {
    let mut distinct = IndexSet::new();
    let places: Vec<u32> = texts.map(|text| distinct.insert_full(text).0 as u32).collect();
    let width = distinct.len().saturating_sub(1).checked_ilog(64).map_or(0, |power| power + 1);
    (distinct, packed(places.into_iter(), width))
}

impl<'t> Rows<'t> {
    pub fn new(table: &'t DataTable, wide: bool, is_searchable: bool) -> Self {
        Self { table, columns: table.columns(), wide, is_searchable }
    }

    pub fn write(&self, page: &mut Markup, room: usize) {
        let (table, places) = (self.table, shown_columns(self.table, self.wide));
        let (height, data) = self.data(&places, room);
        page.element("div", &[("class", &"card rows")], |page| {
            if self.is_searchable || height > PAGE {
                page.fixed(concat!(
                    r#"<div class="tools" hidden><input type="search" aria-label="Filter the rows" spellcheck="false" "#,
                    r#"autocapitalize="off" placeholder="Filter: text, n=8, time&lt;5ms"><span role="status"></span>"#,
                    r#"<button aria-label="Earlier rows">‹</button><button aria-label="Later rows">›</button></div>"#
                ));
            }
            page.element("div", &[("class", &"scroller"), ("tabindex", &0)], |page| {
                page.element("table", &[], |page| {
                    page.element("thead", &[], |page| page.element("tr", &[], |page| self.head(page, &places)));
                    page.element("tbody", &[], |page| self.body(page, &places, height.min(PAGE)));
                });
            });
            page.json(&data);
        });
        if height > PAGE {
            page.fixed(r#"<noscript><p class="text">The other rows need JavaScript.</p></noscript>"#);
        }
        if height < table.height() {
            let (kept, all) = (thousands(height as u64), count(table.height() as u64, "row"));
            page.leaf(
                "p",
                &[("class", &"text")],
                &format!("To keep the page small, it holds the first {kept} of {all}."),
            );
        }
    }

    fn text(&self, place: usize, row: usize) -> String {
        clipped(&readable(&self.columns[place], row), LONGEST_CELL)
    }

    fn margin(&self, place: usize, row: usize) -> String {
        if self.wide { String::new() } else { margin(&self.columns, place, row) }
    }

    fn tone(&self, place: usize, text: &str) -> Option<&'static str> {
        let is_judgement = ["status", "verdict"].contains(&self.columns[place].name.as_str());
        (is_judgement && !text.is_empty()).then(|| Tone::of_word(text).name())
    }

    fn class(&self, place: usize) -> &'static str {
        let (column, height) = (&self.columns[place], self.table.height());
        let is_long =
            |row| matches!(column.cell(row), Cell::Value(value) if value.as_str().is_some_and(|text| text.len() > 40));
        match is_numeric(column) {
            true if (0..height).any(|row| !self.margin(place, row).is_empty()) => "number estimate",
            true => "number",
            false if column.name == "verdict" && place + 1 == self.columns.len() => "pinned",
            false if (0..height).any(is_long) => "long",
            false => "",
        }
    }

    fn head(&self, page: &mut Markup, places: &[usize]) {
        for place in places {
            page.element("th", &[("scope", &"col"), ("class", &self.class(*place))], |page| {
                page.leaf("button", &[], &self.columns[*place].name);
            });
        }
    }

    fn body(&self, page: &mut Markup, places: &[usize], height: usize) {
        let classes: Vec<&str> = places.iter().map(|place| self.class(*place)).collect();
        let cell = |page: &mut Markup, place: usize, class: &str, row: usize| {
            let text = self.text(place, row);
            match self.tone(place, &text) {
                Some(tone) => page.leaf("span", &[("class", &format!("pill {tone}"))], &text),
                None => page.text(&text),
            }
            if class.contains("estimate") {
                page.leaf("small", &[], &self.margin(place, row));
            }
        };
        for row in 0..height {
            page.element("tr", &[], |page| {
                for (place, class) in places.iter().zip(&classes) {
                    page.element("td", &[("class", class)], |page| cell(page, *place, class, row));
                }
            });
        }
    }

    /// As many of the first rows as fit `room`, and their number.
    fn data(&self, places: &[usize], room: usize) -> (usize, Json) {
        let mut height = self.table.height();
        loop {
            let columns: Vec<Json> = places.par_iter().map(|place| self.column(*place, height)).collect();
            let data = json!({ "height": height, "page": PAGE, "columns": columns });
            let text = data.to_string();
            let size = text.len() + 5 * text.matches('<').count();
            if size <= room || height <= 1 {
                return (height, data);
            }
            height = (height as f64 * room as f64 / size as f64 * 0.97) as usize;
        }
    }

    fn column(&self, place: usize, height: usize) -> Json {
        let column = &self.columns[place];
        let (texts, codes) = coded((0..height).map(|row| self.text(place, row)));
        let (margins, margin_codes) = coded((0..height).map(|row| self.margin(place, row)));
        let tones: Vec<_> = texts.iter().map_while(|text| self.tone(place, text)).collect();
        // Rounded text would sort close figures as ties, so they come along as floats without their last two bits.
        let bits = |row| (column.cell(row).as_f64().unwrap_or(f64::NAN) as f32).to_bits() >> 2;
        let numbers = column.holds_numbers().then(|| packed((0..height).map(bits), 5));
        let unit = column.unit.as_deref().unwrap_or_default();
        let prefixed = prefixes(Some(unit)).iter().map(|(factor, prefix)| (format!("{prefix}{unit}"), *factor));
        let units: IndexMap<String, f64> = prefixed.chain([(unit.into(), 1.0), (String::new(), 1.0)]).collect();
        json!({
            "texts": texts, "codes": codes, "margins": margins, "marginCodes": margin_codes,
            "tones": tones, "numbers": numbers, "units": units,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_beyond_its_room_says_how_many_rows_it_keeps() {
        let table = DataTable::new(5_000, vec![Column::values("name", (0..5_000).map(|row| Some(format!("<{row}>"))))]);
        let mut page = Markup::default();
        Rows::new(&table, false, true).write(&mut page, 10_000);
        let page = page.finish();
        let kept = page.matches("\\u003c").count();
        assert!(kept > PAGE && page.len() < 15_000, "{kept} rows in {} bytes", page.len());
        assert!(page.contains(&format!("the first {kept} of 5,000 rows")));
    }
}
