//! Applies the experiment's formulas to the stored samples. Computed metrics are not in the journal.

use rayon::prelude::*;

use super::points::{PointResult, ProblemResult};
use crate::config::experiment::Formulas;
use crate::config::expr::{Names, Scope};
use crate::math::stats;
use crate::model::{Metric, Phase, Result, RunLayout};
use crate::results::journal::Samples;

/// A baseline's median of every metric: during exploration, and in the final stage.
type BaselineMedians = [Option<Vec<f64>>; 2];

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
    metrics
}

/// Fills the columns of the computed metrics. The columns must have been arranged.
pub fn apply_formulas(
    layout: &RunLayout,
    points: &[PointResult],
    problems: &[ProblemResult],
    samples: &mut Samples,
) -> Result<()> {
    let formulas = Formulas::new(layout).map_err(|(name, error)| error.with_context(format!("metric `{name}`")))?;
    if formulas.expressions().len() == 0 {
        return Ok(());
    }
    let mut baselines: Vec<BaselineMedians> = vec![[None, None]; problems.len()];
    // A formula may read the baseline's median of another formula. Each pass resolves one more link of such a chain.
    let reads_baseline = formulas.expressions().any(|expression| Formulas::reads_baseline(expression, layout));
    for _ in (0..formulas.expressions().len()).filter(|_| reads_baseline) {
        let members: Vec<&PointResult> = problems.iter().filter_map(|it| Some(&points[it.baseline?])).collect();
        compute(layout, &formulas, &members, &baselines, samples);
        for member in members {
            baselines[member.problem] = [Phase::Explore, Phase::Final].map(|phase| {
                let median = |column: &Vec<f64>| stats::median(&member.series(phase, column)).unwrap_or(f64::NAN);
                let columns = samples.metrics.values().take(layout.metrics.len());
                (!member.rows(phase).is_empty()).then(|| columns.map(median).collect())
            });
        }
    }
    // Working in chunks bounds the memory that results take before they are written to their columns.
    for chunk in points.chunks(4_096) {
        compute(layout, &formulas, &Vec::from_iter(chunk), &baselines, samples);
    }
    Ok(())
}

fn compute(
    layout: &RunLayout,
    formulas: &Formulas,
    members: &[&PointResult],
    baselines: &[BaselineMedians],
    samples: &mut Samples,
) {
    let facts = Scope::new(&layout.facts);
    let names: Names = layout.params.iter().chain(&layout.derived).cloned().collect();
    let slots: Vec<usize> = (0..layout.metrics.len()).filter(|slot| layout.metrics[*slot].expr.is_some()).collect();
    let compute_point = |member: &&PointResult| {
        let point = facts.with(&names, &member.point);
        let [explore, last] = &baselines[member.problem];
        let mut scopes = [explore, if last.is_some() { last } else { explore }]
            .map(|baseline| formulas.scope(&point, baseline.as_deref()));
        let (mut values, mut computed) = (vec![0.0; layout.metrics.len()], Vec::new());
        for row in member.all_rows().map(|row| row as usize) {
            values.iter_mut().enumerate().for_each(|(slot, value)| *value = samples.metrics[slot][row]);
            formulas.evaluate(&mut scopes[usize::from(samples.phase[row] == Phase::Final)], &mut values);
            computed.extend(slots.iter().map(|slot| values[*slot]));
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
