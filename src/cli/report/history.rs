//! Builds the report of a trend.

use super::run::plots;
use super::{Block, Report, Section};
use crate::cli::table;
use crate::cli::view::history::{charts, trend_conclusion};
use crate::cli::view::units::round_quantity;
use crate::workflow::history::Trend;

const MAX_CHARTS: usize = 60;

impl Report {
    pub fn of_trend(trend: &Trend, threshold: f64, sources: Vec<String>) -> Self {
        let notes = trend.notes.iter().cloned().map(Block::Warning);
        let rule = format!(
            "A step is a lasting change of more than {}%. Its commit is the first after it, and its range holds the \
             commits that the noise can't rule out.",
            round_quantity(threshold * 100.0, None)
        );
        let steps = trend.steps().next().map(|_| [Block::Text(rule), Block::Listing(table::history::steps(trend))]);
        let sections = vec![
            Section::new("", [Block::Answer(trend_conclusion(trend, threshold))].into_iter().chain(notes)),
            Section::new("Steps", steps.into_iter().flatten()),
            Section::new("Plots", plots(charts(trend, MAX_CHARTS))),
        ];
        Self { title: format!("History of {}", trend.metric.name), context: sources, sections }
    }
}
