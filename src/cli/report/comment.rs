//! A report as Markdown of a bounded length.

use super::{Block, Report, code_spans};
use crate::cli::table::DataTable;
use crate::cli::view::chart::{Chart, Form};
use crate::cli::view::markdown::table_lines;
use crate::cli::view::text::clipped;
use crate::cli::view::units::thousands;
use crate::cli::view::{count, escape_markdown, plot, printable};

/// In bytes, which are never fewer than characters. GitHub takes 65,536, and whoever posts it may add a few lines.
pub const LIMIT: usize = 64_000;
const LONGEST_TEXT: usize = 1_000;
const LONGEST_CELL: usize = 300;
/// Kept free in each block, to say what it leaves out.
const REMARK_ROOM: usize = 120;

/// A block, of which any first few items can be shown.
#[derive(Default)]
struct Piece {
    /// Its section's, if it comes first there.
    heading: String,
    head: String,
    items: Vec<String>,
    foot: &'static str,
    /// How many items there are, with those that couldn't fit in any case.
    total: usize,
    noun: &'static str,
}

impl Piece {
    fn of(noun: &'static str, items: Vec<String>) -> Self {
        Self { total: items.len(), items, noun, ..Self::default() }
    }

    fn frame(&self) -> usize {
        self.heading.len() + self.head.len() + self.foot.len() + REMARK_ROOM
    }

    fn size(&self) -> usize {
        self.frame() + self.items.iter().map(String::len).sum::<usize>()
    }

    /// Nothing, if `room` doesn't even hold the remark.
    fn within(&self, room: usize) -> Option<String> {
        room.checked_sub(self.heading.len() + REMARK_ROOM)?;
        let mut used = self.frame();
        let fits = |item: &&String| {
            used += item.len();
            used <= room
        };
        let kept: Vec<&str> = self.items.iter().take_while(fits).map(String::as_str).collect();
        let mut text = self.heading.clone();
        if !kept.is_empty() {
            text.extend([&self.head, &kept.concat(), self.foot, "\n"]);
        }
        if kept.len() < self.total {
            let (left_out, all) = (thousands((self.total - kept.len()) as u64), count(self.total as u64, self.noun));
            text += &format!("_Left out to fit a comment: {left_out} of {all}._\n\n");
        }
        Some(text)
    }
}

pub fn within(report: &Report, limit: usize) -> String {
    let mut opening = String::new();
    if !report.title.is_empty() {
        opening += &format!("## {}\n\n{}\n\n", text(&report.title), text(&report.context.join(" · ")));
    }
    let mut pieces = Vec::new();
    for section in &report.sections {
        let mut heading = (!section.title.is_empty()).then(|| format!("### {}\n\n", text(&section.title)));
        let filled = section.blocks.iter().map(|block| piece(block, limit)).filter(|piece| piece.total > 0);
        pieces.extend(filled.map(|piece| Piece { heading: heading.take().unwrap_or_default(), ..piece }));
    }
    // Short blocks are served first, and the long ones share what is left.
    let mut order: Vec<usize> = (0..pieces.len()).collect();
    order.sort_by_cached_key(|place| pieces[*place].size());
    let (mut room, mut texts) = (limit.saturating_sub(opening.len() + REMARK_ROOM), vec![None; pieces.len()]);
    for (served, place) in order.into_iter().enumerate() {
        texts[place] = pieces[place].within(room / (pieces.len() - served));
        room -= texts[place].as_ref().map_or(0, String::len);
    }
    let dropped = texts.iter().filter(|text| text.is_none()).count();
    let closing =
        (dropped > 0).then(|| format!("_Left out to fit a comment: {}._\n", count(dropped as u64, "whole part")));
    let whole: String = [opening].into_iter().chain(texts.into_iter().flatten()).chain(closing).collect();
    whole.trim_end().to_owned() + "\n"
}

fn text(text: &str) -> String {
    escape_markdown(&clipped(text, LONGEST_TEXT))
}

fn piece(block: &Block, limit: usize) -> Piece {
    match block {
        Block::Answer(answer) => {
            let item =
                |remark: &String| format!("{}- {}\n", if remark.starts_with(' ') { "  " } else { "" }, text(remark));
            let headline =
                format!("**{}**\n{}", text(&answer.headline), if answer.remarks.is_empty() { "" } else { "\n" });
            Piece::of("line", [headline].into_iter().chain(answer.remarks.iter().map(item)).collect())
        }
        Block::Text(words) => Piece::of("paragraph", vec![text(words) + "\n"]),
        Block::Warning(warning) => {
            let stretch = |(words, is_code): (&str, bool)| match is_code {
                true => format!("`{}`", printable(words)),
                // Escaping trims, and the spaces around code must stay.
                false => words.split(' ').map(escape_markdown).collect::<Vec<_>>().join(" "),
            };
            let words: String = code_spans(&clipped(warning, LONGEST_TEXT)).into_iter().map(stretch).collect();
            Piece::of("note", vec![format!("> **Note:** {words}\n")])
        }
        Block::Facts(facts) => Piece::of(
            "fact",
            facts.iter().map(|(name, fact)| format!("- **{}:** {}\n", text(name), text(fact))).collect(),
        ),
        Block::Table(table) => rows(table, false, limit),
        Block::WideTable(table) => rows(table, true, limit),
        Block::Listing(table) if table.height() <= 16 => rows(table, false, limit),
        Block::Listing(table) => {
            let (piece, summary) = (rows(table, false, limit), count(table.height() as u64, "row"));
            Piece {
                head: format!("<details><summary>{summary}</summary>\n\n{}", piece.head),
                foot: "\n</details>\n",
                ..piece
            }
        }
        Block::Plots(charts) => {
            // In text, a plot of ratios would only repeat their table.
            let drawn = charts.shown.iter().filter(|chart| !matches!(chart.form, Form::Ratios { .. }));
            let piece = Piece::of("plot", drawn.map(fenced).collect());
            Piece { total: piece.total + charts.left_out, ..piece }
        }
    }
}

fn rows(table: &DataTable, wide: bool, limit: usize) -> Piece {
    let ((head, rows), mut length) = (table_lines(table, wide, LONGEST_CELL), 0);
    let could_fit = |row: &String| {
        length += row.len();
        length <= limit
    };
    Piece { head, total: table.height(), ..Piece::of("row", rows.take_while(could_fit).collect()) }
}

/// GitHub shows no inline SVG, so plots are drawn as for a terminal.
fn fenced(chart: &Chart) -> String {
    let drawing = plot::draw(chart, false);
    let longest_run = drawing.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{drawing}{fence}\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::cli::report::Section;
    use crate::cli::table::Column;

    proptest! {
        #[test]
        fn any_report_fits_and_owns_up_to_what_it_drops(
            tables in prop::collection::vec((1..40_usize, 0..80_usize), 1..20),
            limit in 400..6_000_usize,
        ) {
            let section = |(height, width): &(usize, usize)| {
                let cells = (0..*height).map(|row| Some(format!("cell{row}{}", "<".repeat(*width))));
                Section::new("Part", [Block::Listing(DataTable::new(*height, vec![Column::values("c", cells)]))])
            };
            let report = Report { title: "T".into(), context: Vec::new(), sections: tables.iter().map(section).collect() };
            let text = within(&report, limit);
            prop_assert!(text.len() <= limit);
            let is_whole = text.matches("| cell").count() == tables.iter().map(|(height, _)| height).sum::<usize>();
            prop_assert_eq!(text.contains("Left out"), !is_whole);
        }
    }
}
