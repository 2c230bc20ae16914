//! Applies the experiment's formulas to the stored samples.

use rayon::prelude::*;

use super::Run;
use crate::error::Result;
use crate::experiment::Formulas;
use crate::expr::{Names, Scope};
use crate::model::{Metric, Phase};
use crate::stats;

/// The baseline's medians while exploring, and in the final.
type Baselines = [Option<Vec<f64>>; 2];

impl Run {
    pub(super) fn compute_metrics(&mut self) -> Result<()> {
        self.arrange_columns();
        let formulas =
            Formulas::new(self.layout()).map_err(|(name, error)| error.within(format!("metric `{name}`")))?;
        if formulas.expressions().len() == 0 {
            return Ok(());
        }
        let mut baselines: Vec<Baselines> = vec![[None, None]; self.problems.len()];
        // A formula may read the baseline's median of another formula, so this settles step by step.
        let reads_baseline =
            formulas.expressions().any(|expression| Formulas::reads_baseline(expression, self.layout()));
        for _ in (0..formulas.expressions().len()).filter(|_| reads_baseline) {
            let members: Vec<usize> = self.problems.iter().filter_map(|problem| problem.baseline).collect();
            self.apply(&formulas, &members, &baselines);
            for member in members {
                baselines[self.points[member].problem] =
                    [Phase::Explore, Phase::Final].map(|phase| self.medians(member, phase));
            }
        }
        let everyone: Vec<usize> = (0..self.points.len()).collect();
        everyone.chunks(4_096).for_each(|members| self.apply(&formulas, members, &baselines));
        Ok(())
    }

    /// Puts the layout's metrics first, and drops columns that only other versions of the experiment had.
    fn arrange_columns(&mut self) {
        let mut stored = std::mem::take(&mut self.samples.metrics);
        for metric in &self.metrics {
            let column = stored.shift_remove(&metric.name).unwrap_or_else(|| vec![f64::NAN; self.samples.len()]);
            self.samples.metrics.insert(metric.name.clone(), column);
        }
        for (name, column) in stored {
            let is_current =
                self.points.iter().flat_map(|outcome| outcome.all_rows()).any(|row| !column[row as usize].is_nan());
            if is_current && self.names().all(|known| *known != name) {
                self.metrics.push(Metric::new(&name, "", None));
                self.samples.metrics.insert(name, column);
            }
        }
    }

    fn medians(&self, point: usize, phase: Phase) -> Option<Vec<f64>> {
        let median = |metric| stats::median(&self.series(point, phase, metric)).unwrap_or(f64::NAN);
        (!self.points[point].rows(phase).is_empty()).then(|| (0..self.layout().metrics.len()).map(median).collect())
    }

    fn apply(&mut self, formulas: &Formulas, members: &[usize], baselines: &[Baselines]) {
        let (facts, names): (Scope, Names) = (Scope::new(&self.layout().facts), self.names().cloned().collect());
        let slots: Vec<usize> =
            (0..self.layout().metrics.len()).filter(|slot| self.metrics[*slot].expr.is_some()).collect();
        let compute = |member: &usize| {
            let outcome = &self.points[*member];
            let point = facts.with(&names, &outcome.point);
            let [explore, last] = &baselines[outcome.problem];
            let mut scopes = [explore, if last.is_some() { last } else { explore }]
                .map(|baseline| formulas.scope(&point, baseline.as_deref()));
            let mut values = vec![0.0; self.layout().metrics.len()];
            let mut computed = Vec::new();
            for row in outcome.all_rows().map(|row| row as usize) {
                values.iter_mut().enumerate().for_each(|(slot, value)| *value = self.samples.metrics[slot][row]);
                formulas.complete(&mut scopes[usize::from(self.samples.phase[row] == Phase::Final)], &mut values);
                computed.extend(slots.iter().map(|slot| values[*slot]));
            }
            computed
        };
        let computed: Vec<Vec<f64>> = members.par_iter().map(compute).collect();
        for (member, computed) in members.iter().zip(computed) {
            for (row, values) in self.points[*member].all_rows().zip(computed.chunks(slots.len())) {
                slots.iter().zip(values).for_each(|(slot, value)| self.samples.metrics[*slot][row as usize] = *value);
            }
        }
    }
}
