//! What a run prints when it is over: the answer, then the picture.

use std::collections::BTreeMap;

use console::style;

use super::chart::Chart;
use super::{count, plot, printable, text_table};
use crate::error::Result;
use crate::model::{Phase, Status, describe_bindings};
use crate::results::{Outlier, Problem, Run};
use crate::table;

/// Larger tables are left to `runner show`.
const MOST_ROWS: usize = 48;
const MOST_PLOTS: usize = 8;
const MOST_TIES: usize = 4;

pub fn summary(run: &Run, colour: bool) -> Result<String> {
    let heading = |text: &str| format!("{}\n", style(printable(text)).bold().force_styling(colour));
    let mut parts: Vec<String> = run.layout().description.iter().map(|text| heading(text)).collect();
    let is_tuning = run.layout().goal.is_some();
    if run.points.len() <= MOST_ROWS && (!is_tuning || run.problems.len() == 1) {
        parts.push(text_table(&table::points(run, &(0..run.points.len()).collect::<Vec<_>>(), Phase::Explore)?, false));
    }
    if run.layout().is_search && is_tuning {
        parts
            .extend(run.problems.iter().take(MOST_PLOTS).filter_map(|problem| plot::best_so_far(run, problem, colour)));
    } else {
        parts.extend(Chart::all(run).take(MOST_PLOTS).map(|chart| plot::draw(&chart, run, colour)));
    }
    if run.layout().report.outliers.is_some() {
        parts.push(outliers(run)?);
    }
    // The answer comes last, where it stays on the screen.
    if is_tuning {
        let mut best = table::best(run)?;
        let winners = best.height;
        best = best.keep_rows(&(0..winners.min(MOST_ROWS) as u32).collect());
        let varying = run.varying();
        best.columns
            .iter_mut()
            .take(run.layout().params.len())
            .enumerate()
            .filter(|(slot, _)| !varying.contains(slot))
            .for_each(|(_, column)| column.role = table::Role::Detail);
        let notes: String =
            run.problems.iter().filter_map(|problem| note(run, problem, &varying)).take(MOST_ROWS).collect();
        let title = heading(if winners == 1 { "Best, measured afresh" } else { "Winners, measured afresh" });
        parts.push(if winners > 0 { format!("{title}{}{notes}", text_table(&best, false)) } else { notes });
    }
    parts.push(tally(run));
    parts.retain(|part| !part.is_empty());
    Ok(parts.join("\n"))
}

/// Says that a problem has no winner, or which points tie with it.
fn note(run: &Run, problem: &Problem, varying: &[usize]) -> Option<String> {
    let name =
        if problem.values.is_empty() { String::new() } else { format!(" for {}", describe_bindings(&problem.values)) };
    let Some(winner) = run.winner(problem) else { return Some(format!("No winner{}.\n", printable(&name))) };
    let params = &run.layout().params;
    let label = |tie: &usize| {
        describe_bindings(
            varying
                .iter()
                .map(|slot| (&params[*slot], &run.points[*tie].point[*slot]))
                .filter(|(name, _)| !problem.values.contains_key(*name)),
        )
    };
    let labels: Vec<String> = winner.ties.iter().take(MOST_TIES).map(label).collect();
    let more = if winner.ties.len() > MOST_TIES { ", …" } else { "" };
    (run.problems.len() == 1 && !labels.is_empty())
        .then(|| format!("Not told apart from it: {}{more}\n", printable(&labels.join(", "))))
}

fn outliers(run: &Run) -> Result<String> {
    let (found, varying, params) = (run.outliers()?, run.varying(), &run.layout().params);
    let line = |outlier: &Outlier| {
        let outcome = &run.points[outlier.point];
        let labels: String = outcome.labels.iter().map(|(name, text)| format!(" {name}={text}")).collect();
        let point = describe_bindings(varying.iter().map(|slot| (&params[*slot], &outcome.point[*slot])));
        format!("  {:.1}× worse: {}\n", outlier.factor, printable(&(point + &labels)))
    };
    Ok(match found.len() {
        0 => "No point is clearly worse than its like.\n".into(),
        number => format!(
            "Clearly worse than their like ({number}):\n{}",
            found.iter().take(MOST_ROWS).map(line).collect::<String>()
        ),
    })
}

fn tally(run: &Run) -> String {
    let mut statuses: BTreeMap<Status, u64> = BTreeMap::new();
    run.points.iter().for_each(|outcome| *statuses.entry(outcome.status()).or_default() += 1);
    let statuses: Vec<String> = statuses.iter().map(|(status, number)| format!("{number} {}", status.name())).collect();
    let samples = run.points.iter().map(|outcome| outcome.all_rows().count() as u64).sum::<u64>();
    format!("{} ({}), {}.\n", count(run.points.len() as u64, "point"), statuses.join(", "), count(samples, "sample"))
}
