//! A report as one page.

use super::markup::Markup;
use super::{Block, Report, code_spans, rows, svg};
use crate::cli::table::DataTable;
use crate::cli::view::answer::Answer;
use crate::cli::view::choice::Charts;
use crate::cli::view::count;
use crate::cli::view::text::{clipped, margin, readable, shown_columns};

const LONGEST_TEXT: usize = 2_000;

/// The policy makes the browser refuse every request, whatever the page holds.
const HEAD: &str = concat!(
    r#"<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">"#,
    r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; "#,
    r#"script-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'">"#,
    r#"<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,"><style>"#,
    include_str!("page.css"),
    include_str!("svg/plots.css"),
    "</style>",
);
const FOOT: &str = concat!("<script>", include_str!("page.js"), "</script></body></html>\n");

pub fn page(report: &Report) -> String {
    let mut page = Markup::default();
    page.fixed(HEAD);
    page.leaf("title", &[], &clipped(&report.title, 200));
    page.fixed("</head><body>");
    let anchor = |place: usize| format!("section-{place}");
    page.element("header", &[], |page| {
        page.element("p", &[("class", &"context")], |page| {
            report.context.iter().for_each(|fact| page.leaf("span", &[], fact))
        });
        page.leaf("h1", &[], &clipped(&report.title, LONGEST_TEXT));
        page.element("nav", &[], |page| {
            for (place, section) in report.sections.iter().enumerate().filter(|(_, section)| !section.title.is_empty())
            {
                let short = section.title.split(',').next().unwrap_or_default();
                page.leaf("a", &[("href", &format!("#{}", anchor(place)))], short);
            }
        });
    });
    let mut rooms = rows::rooms(report).into_iter();
    page.element("main", &[], |page| {
        for (place, section) in report.sections.iter().enumerate() {
            let class = if matches!(section.blocks[..], [Block::Facts(_)]) { "half" } else { "" };
            page.element("section", &[("id", &anchor(place)), ("class", &class)], |page| {
                if !section.title.is_empty() {
                    page.leaf("h2", &[], &section.title);
                }
                section.blocks.iter().for_each(|content| block(page, content, rooms.next().unwrap_or_default()));
            });
        }
    });
    page.fixed(FOOT);
    page.finish()
}

fn block(page: &mut Markup, block: &Block, room: usize) {
    match block {
        Block::Answer(found) => answer(page, found),
        Block::Text(text) => page.leaf("p", &[("class", &"text")], &clipped(text, LONGEST_TEXT)),
        Block::Warning(text) => page.element("p", &[("class", &"warning")], |page| {
            for (words, is_code) in code_spans(&clipped(text, LONGEST_TEXT)) {
                if is_code { page.leaf("code", &[], words) } else { page.text(words) }
            }
        }),
        Block::Facts(facts) => page.element("dl", &[("class", &"card")], |page| {
            for (name, fact) in facts {
                page.leaf("dt", &[], name);
                page.leaf("dd", &[], &clipped(fact, LONGEST_TEXT));
            }
        }),
        Block::Table(table) if table.height() == 1 => tiles(page, table),
        Block::Table(table) => rows::Rows::new(table, false, false).write(page, room),
        Block::Listing(table) => rows::Rows::new(table, false, true).write(page, room),
        Block::WideTable(table) => rows::Rows::new(table, true, false).write(page, room),
        Block::Plots(charts) => plots(page, charts),
    }
}

fn answer(page: &mut Markup, Answer { tone, headline, remarks }: &Answer) {
    page.element("div", &[("class", &format!("card answer {}", tone.name()))], |page| {
        page.leaf("p", &[("class", &"headline")], &clipped(headline, LONGEST_TEXT));
        for remark in remarks {
            let class = if remark.starts_with(' ') { "item" } else { "" };
            page.leaf("p", &[("class", &class)], &clipped(remark, LONGEST_TEXT));
        }
    });
}

/// A lone row, which wraps where a table would scroll.
fn tiles(page: &mut Markup, table: &DataTable) {
    page.element("dl", &[("class", &"tiles")], |page| {
        let columns = table.columns();
        for place in shown_columns(table, false) {
            page.element("div", &[("class", &"card")], |page| {
                page.leaf("dt", &[], &columns[place].name);
                page.element("dd", &[], |page| {
                    page.text(&clipped(&readable(&columns[place], 0), LONGEST_TEXT));
                    page.leaf("small", &[], &margin(&columns, place, 0));
                });
            });
        }
    });
}

fn plots(page: &mut Markup, charts: &Charts) {
    let class = if charts.shown.len() > 4 { "plots many" } else { "plots" };
    page.element("div", &[("class", &class)], |page| {
        charts.shown.iter().for_each(|chart| svg::figure(page, chart, charts.shown.len()))
    });
    if charts.left_out > 0 {
        let text = format!("Not drawn: {}. The table has their points.", count(charts.left_out as u64, "more plot"));
        page.leaf("p", &[("class", &"text")], &text);
    }
}
