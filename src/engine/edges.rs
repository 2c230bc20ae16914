//! Finds the finalists that lie at the end of a numeric axis which could go further. That takes the grid, which a run's
//! results lack, so it is recorded with the final stage.

use super::trial::Trial;
use crate::config::experiment::Experiment;
use crate::model::{AxisEdge, Value};

/// Counts and fractions end at these values, so an axis isn't expected to go past them.
const NATURAL_BOUNDS: [f64; 2] = [0.0, 1.0];

pub fn open_edges(experiment: &Experiment, finalists: &[&Trial]) -> Vec<AxisEdge> {
    let (grid, mut edges) = (&experiment.grid, Vec::new());
    for (slot, name) in grid.params().iter().enumerate().filter(|(_, name)| experiment.is_tuned(name)) {
        // With two values, an axis is a switch, and its winner is always at an end.
        let Some(values) = grid.axis_values(name).filter(|values| values.len() > 2) else { continue };
        let Some(mut numbers) = values.iter().map(Value::as_f64).collect::<Option<Vec<f64>>>() else { continue };
        numbers.sort_by(f64::total_cmp);
        let (last, is_whole) = (numbers.len() - 1, values.iter().all(|value| matches!(value, Value::Int(_))));
        for (is_largest, edge, inner) in [(false, numbers[0], numbers[1]), (true, numbers[last], numbers[last - 1])] {
            if is_largest && reads_machine(experiment, name) {
                continue;
            }
            for trial in finalists.iter().filter(|trial| trial.case().point[slot].as_f64() == Some(edge)) {
                let is_allowed = |next: f64| {
                    let mut params = trial.case().point[..grid.params().len()].to_vec();
                    params[slot] = if is_whole { Value::Int(next as i64) } else { Value::Float(next) };
                    grid.complete_point(&params).is_ok_and(|point| grid.rejection(&point).is_none())
                };
                if next_values(edge, inner, is_whole).into_iter().any(is_allowed) {
                    edges.push(AxisEdge { key: trial.planned.key, param: name.clone(), is_largest });
                }
            }
        }
    }
    edges
}

/// Whether an axis is computed from a number such as `host.cores`, so that it already goes as far as the machine does.
fn reads_machine(experiment: &Experiment, name: &str) -> bool {
    let written = experiment.document.root.nearest("params").get(name).map(|node| node.to_value().to_string());
    let written = written.unwrap_or_default();
    experiment.layout.facts.iter().any(|(table, facts)| {
        let Value::Table(facts) = facts else { return false };
        facts.iter().any(|(fact, value)| value.as_f64().is_some() && written.contains(&format!("{table}.{fact}")))
    })
}

/// The values with which an axis might go on after `inner` and `edge`: by the same step, or by the same factor.
fn next_values(edge: f64, inner: f64, is_whole: bool) -> Vec<f64> {
    let direction = (edge - inner).signum();
    let stop_at = |next: f64, bound: f64| if (bound - edge) * (next - bound) >= 0.0 { bound } else { next };
    let bounded = |next: f64| NATURAL_BOUNDS.into_iter().fold(if is_whole { next.round() } else { next }, stop_at);
    let steps = [edge + (edge - inner), edge * (edge / inner)].into_iter().filter(|next| next.is_finite());
    steps.map(bounded).filter(|next| (next - edge) * direction > 0.0).collect()
}
