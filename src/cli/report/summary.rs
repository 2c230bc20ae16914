//! What a run prints when it is over: the picture, then the answer.

use console::style;

use super::Section;
use crate::cli::table;
use crate::cli::view::answer::{Answer, winners};
use crate::cli::view::choice::Chooser;
use crate::cli::view::{plot, printable, text_table};
use crate::model::Result;
use crate::results::run::{Outlier, Run};

/// Larger tables are left to `runner show`.
const MOST_ROWS: usize = 48;
const MOST_PLOTS: usize = 8;

pub fn summary(run: &Run, colour: bool) -> Result<String> {
    let heading = |text: &str| format!("{}\n", style(printable(text)).bold().force_styling(colour));
    let mut parts: Vec<String> = run.layout().description.iter().map(|text| heading(text)).collect();
    if run.points().len() <= MOST_ROWS && (!run.is_tuning() || run.problems().len() == 1) {
        parts.push(text_table(&table::points_summary(run)?, false));
    }
    let outliers = Outlier::find(run)?;
    parts.extend(Chooser::new(run, &outliers).main(MOST_PLOTS).shown.iter().map(|chart| plot::draw(chart, colour)));
    parts.extend(Section::of_findings(run).into_iter().rev().filter_map(|section| section.text(MOST_ROWS, colour)));
    // The answer comes last, where it stays on the screen.
    if let Some((title, best)) = winners(run)? {
        parts.push(heading(title) + &text_table(&best.head(MOST_ROWS), false));
    }
    let Answer { headline, remarks, .. } = Answer::of_run(run, &outliers);
    parts.push(heading(&headline) + &remarks.iter().map(|remark| printable(remark) + "\n").collect::<String>());
    Ok(parts.join("\n"))
}
