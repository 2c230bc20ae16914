//! Renders a report as one self-contained page, from the templates `page.html` and `table.html`.
//!
//! The templates escape every value, except those made with [`Value::from_safe_string`]: our own style sheets, script
//! and security policy, the SVG figures, and the tables' JSON. The last two are escaped where they are written.

use minijinja::{Environment, Error, Value, context, escape_formatter};

use super::html_table::HtmlTable;
use super::{Block, Report, Section, code_spans, svg};
use crate::cli::view::count;
use crate::cli::view::text::{clipped, margin, printable, readable, shown_columns};

const MAX_TEXT_CHARS: usize = 2_000;
/// The bytes that the packed rows of all tables may take, so that a page stays under 10 MB with its plots.
const MAX_DATA_BYTES: usize = 7_300_000;
/// The bytes that any table may take, however small its share of the rows.
const MIN_TABLE_BYTES: usize = 100_000;
/// Makes the browser refuse every request, whatever the page contains.
const SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
                               img-src data:; base-uri 'none'; form-action 'none'";

pub fn render(report: &Report) -> Result<String, Error> {
    let mut environment = Environment::new();
    for (name, source) in [("page.html", include_str!("page.html")), ("table.html", include_str!("table.html"))] {
        environment.add_template_owned(name, source.lines().map(str::trim).collect::<String>())?;
    }
    environment.add_filter("clip", |text: &str, max: Option<usize>| clipped(text, max.unwrap_or(MAX_TEXT_CHARS)));
    // Escaping alone would let through control characters and those that reverse the direction of text.
    environment.set_formatter(|output, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(output, state, &printable(text).into()),
        _ => escape_formatter(output, state, value),
    });
    let total_rows = report.sections.iter().flat_map(|section| &section.blocks).map(Block::row_count).sum();
    let section = |Section { title, blocks }: &Section| {
        let is_half_width = matches!(blocks[..], [Block::Facts(_)]);
        let blocks: Value = blocks.iter().map(|block| block_context(block, total_rows)).collect();
        context! { title, is_half_width, blocks }
    };
    let page = environment.get_template("page.html")?.render(context! {
        title => &report.title,
        context => report.context.clone(),
        sections => Value::from_iter(report.sections.iter().map(section)),
        policy => Value::from_safe_string(SECURITY_POLICY.into()),
        style => Value::from_safe_string([include_str!("page.css"), include_str!("svg/plots.css")].concat()),
        script => Value::from_safe_string(include_str!("page.js").into()),
    })?;
    Ok(page + "\n")
}

/// A block's kind, which selects a branch of `page.html`, and the data for that branch.
fn block_context(block: &Block, total_rows: usize) -> (&'static str, Value) {
    let max_bytes = (MAX_DATA_BYTES * block.row_count() / total_rows.max(1)).max(MIN_TABLE_BYTES);
    match block {
        Block::Answer(answer) => {
            let (tone, headline, remarks) = (answer.tone.name(), &answer.headline, answer.remarks.clone());
            ("answer", context! { tone, headline, remarks })
        }
        Block::Text(text) => ("text", text.into()),
        Block::Warning(text) => ("warning", Value::from_iter(code_spans(&clipped(text, MAX_TEXT_CHARS)))),
        Block::Facts(facts) => ("facts", facts.iter().cloned().collect()),
        // A single row is shown as tiles, which wrap where a table would scroll.
        Block::Table(table) if table.height() == 1 => {
            let columns = table.columns();
            let tile = |index: usize| (&columns[index].name, readable(&columns[index], 0), margin(&columns, index, 0));
            ("tiles", shown_columns(table, false).into_iter().map(tile).collect())
        }
        Block::Table(table) => ("table", HtmlTable::new(table, false).context(false, max_bytes)),
        Block::Listing(table) => ("table", HtmlTable::new(table, false).context(true, max_bytes)),
        Block::WideTable(table) => ("table", HtmlTable::new(table, true).context(false, max_bytes)),
        Block::Plots(charts) => plots_context(svg::figures(&charts.shown), charts.shown.len(), charts.omitted),
        Block::TradeOffs(plots, omitted) => plots_context(svg::trade_offs(plots), plots.len(), *omitted),
    }
}

fn plots_context(figures: String, shown: usize, omitted: usize) -> (&'static str, Value) {
    let omitted = (omitted > 0).then(|| count(omitted as u64, "more plot"));
    ("plots", context! { figures => Value::from_safe_string(figures), omitted, count => shown })
}
