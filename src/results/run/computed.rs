//! Applies the experiment's formulas to the stored samples. Computed metrics are not in the journal.

use indexmap::IndexSet;
use rayon::prelude::*;

use super::points::{PointResult, ProblemResult};
use crate::config::experiment::Formulas;
use crate::config::expr::{Names, Scope};
use crate::math::stats;
use crate::model::{Exact, Metric, MetricRow, Phase, Result, RunLayout};
use crate::results::journal::Samples;

/// A baseline's median of every metric: during exploration, and in the final stage.
type BaselineMedians = [Option<MetricRow>; 2];

/// Puts the experiment's metrics first, drops columns that only its earlier versions had, and lists what remains.
pub fn arrange_columns(layout: &RunLayout, points: &[PointResult], samples: &mut Samples) -> Vec<Metric> {
    let (mut stored, mut metrics) = (std::mem::take(&mut samples.metrics), layout.metrics.clone());
    for metric in &metrics {
        let column = stored.shift_remove(&metric.name).unwrap_or_else(|| vec![f64::NAN; samples.len()]);
        samples.metrics.insert(metric.name.clone(), column);
    }
    for (name, column) in stored {
        let is_current = points.iter().flat_map(PointResult::all_rows).any(|row| !column[row as usize].is_nan());
        if is_current && !layout.params.contains(&name) && !layout.derived.contains(&name) {
            metrics.push(Metric::new(&name, "", None));
            samples.metrics.insert(name, column);
        }
    }
    samples.apply_units(&mut metrics);
    metrics
}

/// Makes each point's label of a text metric sum up all its samples, and not only the last.
pub fn summarise_texts(layout: &RunLayout, points: &mut [PointResult], samples: &Samples) {
    const MAX_SHOWN: usize = 3;
    for point in points.iter_mut().filter(|_| !layout.text_metrics.is_empty()) {
        let rows: Vec<u32> = point.all_rows().collect();
        for (name, label) in point.labels.iter_mut().filter(|(name, _)| layout.text_metrics.contains(name)) {
            let texts: IndexSet<&str> =
                rows.iter().filter_map(|row| samples.details.text(*row as usize, name)).collect();
            if texts.len() > 1 {
                let shown = texts.iter().copied().take(MAX_SHOWN).chain((texts.len() > MAX_SHOWN).then_some("…"));
                *label = format!("varies: {}", shown.collect::<Vec<_>>().join(", "));
            }
        }
    }
}

/// Fills the columns of the computed metrics. The columns must have been arranged.
pub fn apply_formulas(
    layout: &RunLayout,
    points: &[PointResult],
    problems: &[ProblemResult],
    samples: &mut Samples,
) -> Result<()> {
    let formulas = Formulas::of_stored(layout)?;
    if formulas.expressions().len() == 0 {
        return Ok(());
    }
    let mut others: Vec<(usize, &PointResult)> = points.iter().enumerate().collect();
    let mut baselines: Vec<BaselineMedians> = vec![[None, None]; problems.len()];
    if formulas.expressions().any(|expression| Formulas::reads_baseline(expression, layout)) {
        let members: Vec<&PointResult> = problems.iter().filter_map(|it| Some(&points[it.baseline?])).collect();
        compute(layout, &formulas, &members, None, samples);
        for member in members {
            baselines[member.problem] = [Phase::Explore, Phase::Final].map(|phase| {
                let first = *member.rows(phase).first()? as usize;
                let median = |column: &Vec<f64>| stats::median(&member.series(phase, column)).unwrap_or(f64::NAN);
                let numbers: Vec<f64> = samples.metrics.values().take(layout.metrics.len()).map(median).collect();
                // A text has no median, and a large integer is exact only if it is the median.
                let mut exact = samples.exact(first, layout);
                exact.retain(|(slot, value)| !matches!(value, Exact::Integer(it) if *it as f64 != numbers[*slot]));
                Some(MetricRow { numbers, exact })
            });
        }
        let is_other = |(index, point): &(usize, &PointResult)| problems[point.problem].baseline != Some(*index);
        others.retain(is_other);
    }
    // Working in chunks bounds the memory that results take before they are written to their columns.
    for chunk in others.chunks(4_096) {
        compute(layout, &formulas, &Vec::from_iter(chunk.iter().map(|(_, point)| *point)), Some(&baselines), samples);
    }
    Ok(())
}

/// Without `baselines`, the members are baselines themselves. Each of their samples is then its own baseline, so that
/// a ratio to the baseline is exactly 1 there.
fn compute(
    layout: &RunLayout,
    formulas: &Formulas,
    members: &[&PointResult],
    baselines: Option<&[BaselineMedians]>,
    samples: &mut Samples,
) {
    let facts = Scope::new(&layout.facts);
    let names: Names = layout.params.iter().chain(&layout.derived).cloned().collect();
    let slots: Vec<usize> = (0..layout.metrics.len()).filter(|slot| layout.metrics[*slot].expr.is_some()).collect();
    let compute_point = |member: &&PointResult| {
        let point = facts.with(&names, &member.point);
        let mut scopes = baselines.map(|baselines| {
            let [explore, last] = &baselines[member.problem];
            [explore.as_ref(), last.as_ref().or(explore.as_ref())].map(|baseline| formulas.scope(&point, baseline))
        });
        let (mut values, mut computed) =
            (MetricRow { numbers: vec![0.0; layout.metrics.len()], exact: Vec::new() }, Vec::new());
        for row in member.all_rows().map(|row| row as usize) {
            values.numbers.iter_mut().enumerate().for_each(|(slot, value)| *value = samples.metrics[slot][row]);
            values.exact = samples.exact(row, layout);
            match &mut scopes {
                Some(scopes) => {
                    _ = formulas.evaluate(&mut scopes[usize::from(samples.phase[row] == Phase::Final)], &mut values)
                }
                None => formulas.evaluate_baseline(&point, &mut values),
            }
            computed.extend(slots.iter().map(|slot| values.numbers[*slot]));
        }
        computed
    };
    let computed: Vec<Vec<f64>> = members.par_iter().map(compute_point).collect();
    for (member, computed) in members.iter().zip(computed) {
        for (row, values) in member.all_rows().zip(computed.chunks(slots.len())) {
            slots.iter().zip(values).for_each(|(slot, value)| samples.metrics[*slot][row as usize] = *value);
        }
    }
}
