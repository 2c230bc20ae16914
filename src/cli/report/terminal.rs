//! Renders a report as text for a terminal, without its plots.

use console::style;

use super::{Block, Report, Section};
use crate::cli::table::DataTable;
use crate::cli::view::{count, printable, text_table};

impl Report {
    /// The answer comes last, so that it stays on the screen. Tables are cut to `max_rows`.
    pub fn text(mut self, max_rows: usize, colour: bool) -> String {
        self.sections.rotate_left(1);
        let sections = self.sections.into_iter().filter_map(|section| section.text(max_rows, colour));
        [heading(&self.title, colour)].into_iter().chain(sections).collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn heading(text: &str, colour: bool) -> String {
    format!("{}\n", style(printable(text)).bold().force_styling(colour))
}

impl Section {
    /// Returns `None` if the section has nothing to print.
    pub fn text(self, max_rows: usize, colour: bool) -> Option<String> {
        let rows = |table: DataTable, wide: bool| {
            let omitted = table.height().saturating_sub(max_rows);
            let rest = (omitted > 0)
                .then(|| format!("… and {} more; `--format csv` gives all\n", count(omitted as u64, "row")));
            text_table(&table.head(max_rows), wide) + &rest.unwrap_or_default()
        };
        let line = |text: &str| printable(text) + "\n";
        let block = |block| match block {
            Block::Answer(answer) => {
                answer.remarks.iter().fold(line(&answer.headline), |text, remark| text + "  " + &line(remark))
            }
            Block::Text(text) => line(&text),
            Block::Warning(text) => format!("note: {}", line(&text)),
            Block::Facts(facts) => facts.iter().map(|(name, fact)| line(&format!("{name}: {fact}"))).collect(),
            Block::Table(table) | Block::Listing(table) => rows(table, false),
            Block::WideTable(table) => rows(table, true),
            Block::Plots(_) | Block::TradeOffs(..) => String::new(),
        };
        let is_table = |block: &Block| matches!(block, Block::Table(_) | Block::Listing(_) | Block::WideTable(_));
        let gap = if self.blocks.iter().any(is_table) { "\n" } else { "" };
        let body = self.blocks.into_iter().map(block).collect::<Vec<String>>().join(gap);
        (!body.is_empty()).then(|| if self.title.is_empty() { body } else { heading(&self.title, colour) + &body })
    }
}
