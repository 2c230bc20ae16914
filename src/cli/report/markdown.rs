//! Renders a report as Markdown of bounded length, so that it can be posted as a comment.

use super::{Block, Report, code_spans};
use crate::cli::table::DataTable;
use crate::cli::view::chart::ChartKind;
use crate::cli::view::markdown::table_lines;
use crate::cli::view::text::clipped;
use crate::cli::view::units::thousands;
use crate::cli::view::{count, escape_markdown, plot, printable};

/// GitHub accepts 65,536 characters, and whoever posts the report may add a few lines. A text never has fewer bytes
/// than characters, so counting bytes is safe.
pub const MAX_BYTES: usize = 64_000;
const MAX_TEXT_CHARS: usize = 1_000;
const MAX_CELL_CHARS: usize = 300;
/// The bytes reserved in each block for the notice that says what it leaves out.
const NOTICE_BYTES: usize = 120;

/// A rendered block. It can be shortened by dropping its last items.
#[derive(Default)]
struct Fragment {
    /// The section's heading, if this is the section's first block.
    heading: String,
    head: String,
    items: Vec<String>,
    foot: &'static str,
    /// The number of items, including those that were never rendered because they couldn't fit.
    total: usize,
    /// What the notice calls an item.
    noun: &'static str,
}

impl Fragment {
    fn of(noun: &'static str, items: Vec<String>) -> Self {
        Self { total: items.len(), items, noun, ..Self::default() }
    }

    /// The bytes needed besides the items.
    fn overhead(&self) -> usize {
        self.heading.len() + self.head.len() + self.foot.len() + NOTICE_BYTES
    }

    fn size(&self) -> usize {
        self.overhead() + self.items.iter().map(String::len).sum::<usize>()
    }

    /// Keeps as many items as fit in `budget` bytes. Returns `None` if not even the notice fits.
    fn fit(&self, budget: usize) -> Option<String> {
        budget.checked_sub(self.heading.len() + NOTICE_BYTES)?;
        let mut used = self.overhead();
        let fits = |item: &&String| {
            used += item.len();
            used <= budget
        };
        let kept: Vec<&str> = self.items.iter().take_while(fits).map(String::as_str).collect();
        let mut text = self.heading.clone();
        if !kept.is_empty() {
            text.extend([&self.head, &kept.concat(), self.foot, "\n"]);
        }
        if kept.len() < self.total {
            let (omitted, all) = (thousands((self.total - kept.len()) as u64), count(self.total as u64, self.noun));
            text += &format!("_Left out to fit a comment: {omitted} of {all}._\n\n");
        }
        Some(text)
    }
}

pub fn render(report: &Report, limit: usize) -> String {
    let mut opening = String::new();
    if !report.title.is_empty() {
        opening += &format!("## {}\n\n{}\n\n", text(&report.title), text(&report.context.join(" · ")));
    }
    let mut fragments = Vec::new();
    for section in &report.sections {
        let mut heading = (!section.title.is_empty()).then(|| format!("### {}\n\n", text(&section.title)));
        let filled = section.blocks.iter().map(|block| fragment(block, limit)).filter(|fragment| fragment.total > 0);
        fragments.extend(filled.map(|fragment| Fragment { heading: heading.take().unwrap_or_default(), ..fragment }));
    }
    // Each block may use an equal share of the remaining bytes. The shortest go first, so that what they don't need
    // passes to the longer ones.
    let mut order: Vec<usize> = (0..fragments.len()).collect();
    order.sort_by_cached_key(|index| fragments[*index].size());
    let (mut budget, mut texts) = (limit.saturating_sub(opening.len() + NOTICE_BYTES), vec![None; fragments.len()]);
    for (done, index) in order.into_iter().enumerate() {
        texts[index] = fragments[index].fit(budget / (fragments.len() - done));
        budget -= texts[index].as_ref().map_or(0, String::len);
    }
    let dropped = texts.iter().filter(|text| text.is_none()).count();
    let closing =
        (dropped > 0).then(|| format!("_Left out to fit a comment: {}._\n", count(dropped as u64, "whole part")));
    let whole: String = [opening].into_iter().chain(texts.into_iter().flatten()).chain(closing).collect();
    whole.trim_end().to_owned() + "\n"
}

fn text(text: &str) -> String {
    escape_markdown(&clipped(text, MAX_TEXT_CHARS))
}

fn fragment(block: &Block, limit: usize) -> Fragment {
    match block {
        Block::Answer(answer) => {
            let item =
                |remark: &String| format!("{}- {}\n", if remark.starts_with(' ') { "  " } else { "" }, text(remark));
            let headline =
                format!("**{}**\n{}", text(&answer.headline), if answer.remarks.is_empty() { "" } else { "\n" });
            Fragment::of("line", [headline].into_iter().chain(answer.remarks.iter().map(item)).collect())
        }
        Block::Text(content) => Fragment::of("paragraph", vec![text(content) + "\n"]),
        Block::Warning(warning) => {
            let span = |(content, is_code): (&str, bool)| match is_code {
                true => format!("`{}`", printable(content)),
                // `escape_markdown` trims its text, but the spaces around code must stay.
                false => content.split(' ').map(escape_markdown).collect::<Vec<_>>().join(" "),
            };
            let content: String = code_spans(&clipped(warning, MAX_TEXT_CHARS)).into_iter().map(span).collect();
            Fragment::of("note", vec![format!("> **Note:** {content}\n")])
        }
        Block::Facts(facts) => {
            let item = |(name, fact): &(String, String)| format!("- **{}:** {}\n", text(name), text(fact));
            Fragment::of("fact", facts.iter().map(item).collect())
        }
        Block::Table(table) => rows(table, false, limit),
        Block::WideTable(table) => rows(table, true, limit),
        Block::Listing(table) if table.height() <= 16 => rows(table, false, limit),
        Block::Listing(table) => {
            let (fragment, summary) = (rows(table, false, limit), count(table.height() as u64, "row"));
            let head = format!("<details><summary>{summary}</summary>\n\n{}", fragment.head);
            Fragment { head, foot: "\n</details>\n", ..fragment }
        }
        Block::Plots(charts) => {
            // As text, a plot of ratios would only repeat their table.
            let drawn = charts.shown.iter().filter(|chart| !matches!(chart.kind, ChartKind::Ratios { .. }));
            let fragment = Fragment::of("plot", drawn.map(|chart| fenced(&plot::draw(chart, false))).collect());
            Fragment { total: fragment.total + charts.omitted, ..fragment }
        }
        Block::TradeOffs(plots, omitted) => {
            let drawn = plots.iter().map(|trade_off| fenced(&plot::draw_trade_off(trade_off, false)));
            Fragment { total: plots.len() + omitted, ..Fragment::of("plot", drawn.collect()) }
        }
    }
}

fn rows(table: &DataTable, wide: bool, limit: usize) -> Fragment {
    let ((head, rows), mut length) = (table_lines(table, wide, MAX_CELL_CHARS), 0);
    let could_fit = |row: &String| {
        length += row.len();
        length <= limit
    };
    Fragment { head, total: table.height(), ..Fragment::of("row", rows.take_while(could_fit).collect()) }
}

/// Puts a plot that was drawn as text into a code block. GitHub doesn't show inline SVG.
fn fenced(drawing: &str) -> String {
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
        fn any_report_fits_the_limit_and_says_what_it_omits(
            tables in prop::collection::vec((1..40_usize, 0..80_usize), 1..20),
            limit in 400..6_000_usize,
        ) {
            let section = |(height, width): &(usize, usize)| {
                let cells = (0..*height).map(|row| Some(format!("cell{row}{}", "<".repeat(*width))));
                Section::new("Part", [Block::Listing(DataTable::new(*height, vec![Column::values("c", cells)]))])
            };
            let report = Report { title: "T".into(), ..Report::untitled(tables.iter().map(section).collect()) };
            let text = render(&report, limit);
            prop_assert!(text.len() <= limit);
            let is_whole = text.matches("| cell").count() == tables.iter().map(|(height, _)| height).sum::<usize>();
            prop_assert_eq!(text.contains("Left out"), !is_whole);
        }
    }
}
