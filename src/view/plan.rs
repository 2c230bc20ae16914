//! What an experiment would run.

use std::fmt::Write;
use std::path::Path;

use super::text::aligned;
use super::{count, duration, printable, text_table};
use crate::error::Result;
use crate::experiment::{Case, Experiment};
use crate::model::Better;
use crate::table;

/// Without `--wide`, the points beyond these are left out.
const MOST_ROWS: usize = 20;

pub fn plan(file: &Path, experiment: &Experiment, cases: &[Case], wide: bool) -> Result<String> {
    let layout = &experiment.layout;
    let census = experiment.grid.census()?;
    let mut facts =
        vec![vec![printable(&file.to_string_lossy()), printable(layout.description.as_deref().unwrap_or_default())]];
    let mut fact = |name: &str, text: String| {
        facts.extend((!text.is_empty()).then(|| vec![format!("  {name}"), printable(&text)]))
    };
    fact("backend", experiment.document.backend.clone());
    fact("profiles", experiment.document.profiles.join(", "));
    let lengths = experiment.grid.axis_lengths().into_iter().filter(|(_, length)| *length != Some(1));
    fact(
        "axes",
        lengths
            .map(|(name, length)| length.map_or(format!("{name} (varies)"), |length| format!("{name} ({length})")))
            .collect::<Vec<_>>()
            .join(" × "),
    );
    for (name, rejected) in &census.rejected {
        fact("constraint", format!("{name} rejects {}", count(*rejected, "point")));
    }
    let planned = if census.points == cases.len() as u128 {
        String::new()
    } else {
        format!(" ({} on the grid)", count(census.points, "point"))
    };
    fact("points", format!("{}{planned}", count(cases.len() as u64, "point")));
    if let Some(goal) = &layout.goal {
        let per = if layout.per.is_empty() { String::new() } else { format!(" per {}", layout.per.join(", ")) };
        fact(
            "objective",
            format!("{} {}{per}", if goal.better == Better::Lower { "minimize" } else { "maximize" }, goal.metric),
        );
    }
    fact("baseline", experiment.objective.baseline.as_ref().map(crate::model::describe_bindings).unwrap_or_default());
    fact("samples", samples(cases));
    let mut text = aligned(&facts, &[false, false], false);
    let shown: Vec<_> =
        cases.iter().take(if wide { usize::MAX } else { MOST_ROWS }).map(|case| case.point.clone()).collect();
    if !layout.params.is_empty() {
        text += "\n";
        text += &text_table(&table::grid(layout, &shown), wide || shown.len() < cases.len());
    }
    if shown.len() < cases.len() {
        let _ = writeln!(text, "… and {} more; `--wide` lists them all", cases.len() - shown.len());
    }
    Ok(text)
}

fn samples(cases: &[Case]) -> String {
    let Some(measure) = cases.first().map(|case| case.measure) else { return String::new() };
    let repeat = measure.repeat;
    let rule = match repeat.min == repeat.max {
        true => repeat.min.to_string(),
        false => format!(
            "{} to {}, until within {}% or {}",
            repeat.min,
            repeat.max,
            repeat.precision * 100.0,
            duration(repeat.time)
        ),
    };
    let others = if cases.iter().any(|case| case.measure != measure) { " (other points differ)" } else { "" };
    format!("{}, then {rule}{others}", count(measure.warmup, "warm-up"))
}
