//! The summary that a run prints at its end: tables and plots first, then the answer.

use super::Section;
use super::terminal::heading;
use crate::cli::table;
use crate::cli::view::answer::{Conclusion, winners};
use crate::cli::view::choice::ChartChooser;
use crate::cli::view::trade_off_choice::trade_offs;
use crate::cli::view::{plot, printable, text_table};
use crate::model::Result;
use crate::results::run::{Outliers, Run};

/// Larger tables are not printed; `runner show` prints them.
const MAX_ROWS: usize = 48;
const MAX_PLOTS: usize = 8;

pub fn summary(run: &Run, colour: bool) -> Result<String> {
    let mut parts: Vec<String> = run.layout().description.iter().map(|text| heading(text, colour)).collect();
    if run.points().len() <= MAX_ROWS && (!run.is_tuning() || run.problems().len() == 1) {
        parts.push(text_table(&table::points_summary(run)?, false));
    }
    let outliers = Outliers::find(run)?;
    parts.extend(
        ChartChooser::new(run, &outliers.found).main(MAX_PLOTS).shown.iter().map(|chart| plot::draw(chart, colour)),
    );
    parts.extend(Section::of_findings(run).into_iter().rev().filter_map(|section| section.text(MAX_ROWS, colour)));
    parts.extend(Section::of_importance(run).text(MAX_ROWS, colour));
    parts.extend(trade_offs(run, MAX_PLOTS).0.iter().map(|trade_off| plot::draw_trade_off(trade_off, colour)));
    // The answer comes last, so that it stays on the screen.
    if let Some((title, best)) = winners(run)? {
        parts.push(heading(title, colour) + &text_table(&best.head(MAX_ROWS), false));
    }
    let Conclusion { headline, remarks, .. } = Conclusion::of_run(run, &outliers);
    parts.push(heading(&headline, colour) + &remarks.iter().map(|remark| printable(remark) + "\n").collect::<String>());
    Ok(parts.join("\n"))
}
