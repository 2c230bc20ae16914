//! What the report of a comparison holds.

use super::run::{context, experiment, failures, machine, plots, title, warnings};
use super::{Block, Report, Section};
use crate::cli::table::{self, DataTable, Role};
use crate::cli::view::answer::{Answer, Tone};
use crate::cli::view::chart::{Axis, Chart, Flag, Form, Spot};
use crate::cli::view::choice::{Charts, form_for};
use crate::cli::view::units::round_quantity;
use crate::math::stats::{Judgement, Verdict};
use crate::model::{Metric, Value};
use crate::results::run::{Estimate, Run};
use crate::workflow::compare::Comparison;

impl Report {
    /// `runs` has those of the sides that are runs, by name. A run made with `--against` is both, and has no name.
    pub fn of_comparison(comparison: &Comparison, threshold: f64, sides: [String; 2], runs: &[(&str, &Run)]) -> Self {
        let mut answer = Answer::of_comparison(comparison);
        let has_broken =
            comparison.rows.iter().any(|(_, judgement)| judgement.old.is_some() && judgement.new.is_none());
        if has_broken && runs.iter().any(|(_, run)| run.start().against.is_some() && run.is_finished()) {
            answer.tone = Tone::Bad;
        }
        let warnings = runs.iter().flat_map(|(_, run)| warnings(run)).chain(comparison.notes.iter().cloned());
        let percent = round_quantity(threshold * 100.0, None);
        let rule = format!("The ratio is new ÷ old. A change counts where it is significant and beyond {percent}%.");
        let charts = Charts { shown: comparison_charts(comparison, threshold), left_out: 0 };
        let mut sections = vec![
            Section::new("", [Block::Answer(answer)].into_iter().chain(warnings.map(Block::Warning))),
            Section::new("Plots", plots(charts)),
            Section::new("Verdicts", [Block::Text(rule), Block::Listing(worst_first(comparison))]),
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

    /// The answer and the whole table, and no more.
    pub fn of_verdicts(comparison: &Comparison) -> Self {
        let notes = comparison.notes.iter().cloned().map(Block::Warning);
        let blocks = [Block::Answer(Answer::of_comparison(comparison)), Block::WideTable(worst_first(comparison))];
        Self {
            title: String::new(),
            context: Vec::new(),
            sections: vec![Section::new("", blocks.into_iter().chain(notes))],
        }
    }
}

fn worst_first(comparison: &Comparison) -> DataTable {
    let mut rows: Vec<u32> = (0..comparison.rows.len() as u32).collect();
    // A point that one side lacks may be a new failure, so it goes right after the regressions.
    rows.sort_by_key(|row| {
        let verdict = comparison.rows[*row as usize].1.verdict;
        (verdict != Verdict::Worse, verdict != Verdict::Missing, verdict)
    });
    table::comparison(comparison).take(&rows).edit_columns(|columns| {
        for column in columns {
            match column.name.as_str() {
                "ratio" => column.role = Role::Estimate,
                "ratio_low" | "ratio_high" => column.role = Role::Detail,
                _ => {}
            }
        }
    })
}

/// The ratios, and both sides' lines where a single number varies.
fn comparison_charts(comparison: &Comparison, threshold: f64) -> Vec<Chart> {
    let varying = comparison.varying();
    let params = if varying.is_empty() { &comparison.params } else { &varying };
    let axis = || Axis::of(params.clone(), comparison.rows.iter().map(|(point, _)| Axis::value_of(params, point)));
    let judged = |places: Vec<usize>| places.into_iter().zip(comparison.rows.iter().map(|(_, judgement)| *judgement));
    let spot = |value: Option<f64>, interval, flag| Spot {
        figure: value.map(|value| Estimate { value, interval }).ok_or("missing"),
        flag,
    };
    let ratio = |(x, judgement): (usize, Judgement)| {
        ((x, 0), spot(judgement.ratio, judgement.interval, Some(Flag::Judged(judgement.verdict))))
    };
    let (x, places) = axis();
    let metric = Metric::new(&format!("{}, new ÷ old", comparison.metric.name), table::RATIO, comparison.metric.better);
    let mut charts = vec![Chart::new(metric, Form::Ratios { threshold }, x, None, judged(places).map(ratio).collect())];
    let ((x, places), (sides, _)) =
        (axis(), Axis::of(vec!["side".into()], ["old", "new"].into_iter().map(Value::from)));
    if form_for(&x, Some(&sides)) == Form::Lines {
        let both = |(x, judgement): (usize, Judgement)| {
            [((x, 0), spot(judgement.old, None, None)), ((x, 1), spot(judgement.new, None, None))]
        };
        charts.push(Chart::new(
            comparison.metric.clone(),
            Form::Lines,
            x,
            Some(sides),
            judged(places).flat_map(both).collect(),
        ));
    }
    charts.retain(|chart| chart.range().is_some());
    charts
}
