//! Builds the report of a comparison.

use super::run::{context, experiment, failures, machine, plots, title, warnings};
use super::{Block, Report, Section};
use crate::cli::table::{self, DataTable, Role};
use crate::cli::view::answer::{Conclusion, Tone};
use crate::cli::view::chart::{Chart, ChartAxis, ChartKind, Datum, Highlight};
use crate::cli::view::choice::{Charts, kind_for};
use crate::cli::view::labels::Labels;
use crate::cli::view::units::round_quantity;
use crate::math::stats::Verdict;
use crate::model::{Metric, Value};
use crate::results::run::{Estimate, Run};
use crate::workflow::compare::Comparison;

impl Report {
    /// `runs` lists the sides that are runs, each with its side's name. A run made with `--against` contains both
    /// sides, and its name is empty.
    pub fn of_comparison(comparison: &Comparison, threshold: f64, sides: [String; 2], runs: &[(&str, &Run)]) -> Self {
        let mut answer = Conclusion::of_comparison(comparison);
        let has_new_failure =
            comparison.rows.iter().any(|(_, judgement)| judgement.old.is_some() && judgement.new.is_none());
        if has_new_failure && runs.iter().any(|(_, run)| run.start().against.is_some() && run.is_finished()) {
            answer.tone = Tone::Bad;
        }
        let warnings = runs.iter().flat_map(|(_, run)| warnings(run)).chain(comparison.notes.iter().cloned());
        let percent = round_quantity(threshold * 100.0, None);
        let rule = format!("The ratio is new ÷ old. A change counts where it is significant and beyond {percent}%.");
        let charts = Charts { shown: comparison_charts(comparison, threshold), omitted: 0 };
        let mut sections = vec![
            Section::new("", [Block::Answer(answer)].into_iter().chain(warnings.map(Block::Warning))),
            Section::new("Plots", plots(charts)),
            Section::new("Verdicts", [Block::Text(rule), Block::Listing(with_margins(worst_first(comparison)))]),
            Section::new("Failures", failures(runs)),
        ];
        let newest = runs.last().map(|(_, run)| *run);
        sections.extend(newest.map(|run| Section::new("Experiment", [Block::Facts(experiment(run))])));
        let is_one_machine = runs.windows(2).all(|pair| machine(pair[0].1) == machine(pair[1].1));
        for (side, run) in runs.iter().take(if is_one_machine { 1 } else { 2 }) {
            let is_shared = side.is_empty() || (is_one_machine && runs.len() == 2);
            let title = if is_shared { "Machine".into() } else { format!("Machine of the {side} side") };
            sections.push(Section::new(&title, [Block::Facts(machine(run))]));
        }
        let [old, new] = sides;
        let context = [format!("{old} → {new}")].into_iter().chain(newest.into_iter().flat_map(context)).collect();
        let title = newest.map_or_else(|| format!("{}, old and new", comparison.metric.name), title);
        Self { title, context, sections }
    }

    /// A short report with only the answer, the table that a terminal shows, and the notes.
    pub fn of_verdicts(comparison: &Comparison, wide: bool) -> Self {
        let notes = comparison.notes.iter().cloned().map(Block::Warning);
        let table = if wide { Block::WideTable } else { Block::Table }(worst_first(comparison));
        let blocks = [Block::Answer(Conclusion::of_comparison(comparison)), table];
        Self::untitled(vec![Section::new("", blocks.into_iter().chain(notes))])
    }
}

fn worst_first(comparison: &Comparison) -> DataTable {
    let mut rows: Vec<u32> = (0..comparison.rows.len() as u32).collect();
    // A point that one side lacks may be a new failure, so it goes right after the regressions.
    rows.sort_by_key(|row| {
        let verdict = comparison.rows[*row as usize].1.verdict;
        (verdict != Verdict::Worse, verdict != Verdict::Missing, verdict)
    });
    table::comparison(comparison).take(&rows)
}

/// Shows each ratio's interval beside it, in place of two columns.
fn with_margins(verdicts: DataTable) -> DataTable {
    verdicts.edit_columns(|columns| {
        for column in columns {
            match column.name.as_str() {
                "ratio" => column.role = Role::Estimate,
                "ratio_low" | "ratio_high" => column.role = Role::Detail,
                _ => {}
            }
        }
    })
}

/// A chart of the ratios, and a line chart of both sides if a single numeric parameter varies.
fn comparison_charts(comparison: &Comparison, threshold: f64) -> Vec<Chart> {
    let varying = comparison.varying();
    let params = if varying.is_empty() { &comparison.params } else { &varying };
    let points = comparison.rows.iter().map(|(point, _)| point);
    let labels = Labels::of_rows(params, points.clone());
    let values = points.map(|point| ChartAxis::value_of(params, &labels.bindings(point)));
    let (x, indices) = ChartAxis::of(params.clone(), values);
    let rows = || indices.iter().zip(&comparison.rows).map(|(x, (_, judgement))| (*x, judgement));
    let ratios = rows().map(|(x, row)| {
        // A point without a ratio shows its verdict in that place.
        let estimate = row.ratio.map(|value| Estimate { value, interval: row.interval }).ok_or(row.verdict.name());
        ((x, 0), Datum { estimate, highlight: Some(Highlight::Verdict(row.verdict)) })
    });
    let metric = Metric::new(&format!("{}, new ÷ old", comparison.metric.name), table::RATIO, comparison.metric.better);
    let mut charts = vec![Chart::new(metric, ChartKind::Ratios { threshold }, x.clone(), None, ratios.collect())];
    let (sides, _) = ChartAxis::of(vec!["side".into()], ["old", "new"].into_iter().map(Value::from));
    if kind_for(&x, Some(&sides)) == ChartKind::Lines {
        let medians = rows().flat_map(|(x, row)| [((x, 0), row.old), ((x, 1), row.new)]);
        let cells = medians.map(|(position, median)| (position, Datum::new(median, None, None))).collect();
        charts.push(Chart::new(comparison.metric.clone(), ChartKind::Lines, x, Some(sides), cells));
    }
    charts.retain(|chart| chart.range().is_some());
    charts
}
