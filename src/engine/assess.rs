//! Judges one sample: computes its formulas and applies the checks.

use indexmap::IndexSet;

use super::trial::Figures;
use crate::config::experiment::{Case, Experiment};
use crate::model::{Failure, Metrics, Status, limits};

pub struct Assessor {
    pub names: Vec<String>,
    watched: usize,
    goal: Option<usize>,
    /// The measured metrics that a sample can't do without.
    required: Vec<usize>,
    /// Every metric that has been reported, since each becomes a column of all samples.
    reported: IndexSet<String>,
    pub needs_baseline: bool,
}

impl Assessor {
    pub fn new(experiment: &Experiment) -> Self {
        let layout = &experiment.layout;
        let names: Vec<String> = layout.metrics.iter().map(|metric| metric.name.clone()).collect();
        let slot = |name: &String| names.iter().position(|known| known == name).unwrap_or_default();
        let (watched, goal) = (slot(&layout.watched), layout.goal.as_ref().map(|goal| slot(&goal.metric)));
        let declared = experiment.document.root.get("metrics");
        let is_required = |slot: &usize| {
            *slot == watched || Some(*slot) == goal || declared.is_some_and(|table| table.get(&names[*slot]).is_some())
        };
        let required =
            (0..names.len()).filter(|slot| layout.metrics[*slot].expr.is_none()).filter(is_required).collect();
        Self { needs_baseline: experiment.needs_baseline(), names, watched, goal, required, reported: IndexSet::new() }
    }

    pub fn row(&mut self, metrics: &Metrics) -> Result<Vec<f64>, Failure> {
        let known = self.reported.len();
        for (name, _) in metrics.iter() {
            if !self.reported.contains(name) {
                self.reported.insert(name.into());
            }
        }
        if self.reported.len() > self.names.len() + limits::NAMES {
            self.reported.truncate(known);
            return Err(Failure::failed(format!("it takes the run past {} metrics", limits::NAMES)));
        }
        if let Some((name, value)) = metrics.iter().find(|(_, value)| !value.is_finite()) {
            return Err(Failure::failed(format!("metric `{name}` is {value}")));
        }
        Ok(self.names.iter().map(|name| metrics.get(name).unwrap_or(f64::NAN)).collect())
    }

    /// Completes `row`. `baseline` is the row of the first sample at the problem's baseline.
    pub fn assess(&self, case: &Case, row: &mut [f64], baseline: Option<&[f64]>) -> Result<Figures, Failure> {
        let experiment = &case.experiment;
        if let Some(slot) = self.required.iter().find(|slot| row[**slot].is_nan()) {
            return Err(Failure::failed(format!("metric `{}` wasn't reported", self.names[*slot])));
        }
        if experiment.formulas.expressions().len() > 0 || !experiment.checks.is_empty() {
            // A baseline that failed costs the figures that rest on it, and not the whole problem.
            let lacks_baseline = self.needs_baseline && baseline.is_none();
            let mut scope = experiment.formulas.scope(&case.scope(), baseline);
            if let Some((slot, error)) = experiment.formulas.complete(&mut scope, row).filter(|_| !lacks_baseline) {
                return Err(Failure::failed(format!("metric `{}`: {error}", self.names[slot])));
            }
            for (name, check) in &experiment.checks {
                match check.holds(&scope) {
                    Ok(false) => {
                        let read = self
                            .names
                            .iter()
                            .zip(&*row)
                            .filter(|(metric, _)| check.names().any(|name| name == *metric));
                        let values: String = read.map(|(metric, value)| format!(", {metric} = {value}")).collect();
                        return Err(Failure::new(
                            Status::Wrong,
                            format!("check `{name}` is false: {}{values}", check.text()),
                        ));
                    }
                    Err(error) if !lacks_baseline => return Err(Failure::failed(format!("check `{name}`: {error}"))),
                    _ => {}
                }
            }
        }
        let figures = Figures { watched: row[self.watched], score: self.goal.map(|slot| row[slot]) };
        if figures.watched.is_nan() || figures.score.is_some_and(f64::is_nan) {
            return Err(Failure::failed("its metric rests on the baseline, which has no reading"));
        }
        Ok(figures)
    }

    /// The row of a baseline's own first sample, with the formulas that read it filled in.
    pub fn baseline_row(&self, case: &Case, mut row: Vec<f64>) -> Vec<f64> {
        let formulas = &case.experiment.formulas;
        for _ in 0..formulas.expressions().len() {
            formulas.complete(&mut formulas.scope(&case.scope(), Some(&row)), &mut row);
        }
        row
    }
}
