//! Evaluates readings: computes the experiment's formulas from each, and applies its checks.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::trial::{Evaluation, Stage, Trial};
use crate::backend::Reading;
use crate::backend::found::BENCHMARK;
use crate::config::experiment::{Case, Experiment};
use crate::config::expr::Expr;
use crate::model::{Exact, Failure, Key, Metric, MetricRow, RunLayout, Status, limits};
use crate::results::journal::Samples;

/// Works on a [`MetricRow`] for each reading. A slot is an index into a row.
#[derive(Default)]
pub struct Evaluator {
    names: Vec<String>,
    primary_slot: usize,
    /// The measured metrics that every sample must report.
    required_slots: Vec<usize>,
    /// Every metric that has been reported. Their number is limited, since each becomes a column of all samples.
    reported: IndexSet<String>,
    /// Whether a formula or a check reads the baseline.
    needs_baseline: bool,
    /// For each problem, the row of its baseline's first reading. Formulas and checks read it during measuring.
    baselines: HashMap<Key, MetricRow>,
}

impl Evaluator {
    pub fn new(experiment: &Experiment) -> Self {
        let (layout, needs_baseline) = (&experiment.layout, experiment.needs_baseline());
        let names: Vec<String> = layout.row_names().cloned().collect();
        let slot_of = |name: &String| names.iter().position(|known| known == name).unwrap_or_default();
        let primary_slot = slot_of(&layout.primary_metric);
        // A suite's counter exists only for some of its benchmarks.
        let declared = experiment.document.root.get("metrics").filter(|_| !experiment.grid.is_offered(BENCHMARK));
        let is_declared = |name| declared.is_some_and(|table| table.get(name).is_some());
        let required_slots = (0..names.len())
            .filter(|&slot| layout.metrics.get(slot).is_none_or(|metric| metric.expr.is_none()))
            .filter(|&slot| {
                slot == primary_slot || experiment.goal.metrics.contains(&slot) || is_declared(&names[slot])
            })
            .collect();
        Self { names, primary_slot, required_slots, needs_baseline, ..Self::default() }
    }

    /// Whether the readings of a problem can't be fully evaluated until its baseline has a reading.
    pub fn lacks_baseline(&self, problem: Key) -> bool {
        self.needs_baseline && !self.baselines.contains_key(&problem)
    }

    /// Evaluates a new reading of a trial. An error fails the trial's point.
    pub fn evaluate(&mut self, trial: &Trial, reading: &Reading) -> Result<Evaluation, Failure> {
        let row = self.make_row(reading, &trial.case().experiment.layout)?;
        let known = self.baselines.get(&trial.problem);
        let first = (trial.planned.baseline && known.is_none()).then(|| baseline_row(trial.case(), row.clone()));
        let evaluation = self.evaluate_row(trial.case(), row, known.or(first.as_ref()))?;
        // A reading becomes the baseline for others only after it has passed the checks itself.
        self.baselines.extend(first.map(|row| (trial.problem, row)));
        Ok(evaluation)
    }

    /// Adds to a trial those of its recorded samples that belong to `stage` and pass the current formulas and checks.
    /// A baseline's first sample, of whatever stage, also becomes the baseline reading of its problem.
    pub fn replay(&mut self, trial: &mut Trial, stage: Stage, samples: &Samples, indices: &[u32]) {
        for index in indices.iter().map(|index| *index as usize) {
            let row = samples.row(index, &trial.case().experiment.layout);
            if trial.planned.baseline {
                self.baselines.entry(trial.problem).or_insert_with(|| baseline_row(trial.case(), row.clone()));
            }
            let baseline = self.baselines.get(&trial.problem);
            if samples.final_stage[index] == stage.id().unwrap_or_default()
                && let Ok(evaluation) = self.evaluate_row(trial.case(), row, baseline)
            {
                trial.add(samples.phase[index], samples.round[index], evaluation, samples.elapsed[index]);
            }
        }
    }

    /// Fails if a value isn't finite, if `time` is below zero, or if the run would have too many metrics.
    fn make_row(&mut self, reading: &Reading, layout: &RunLayout) -> Result<MetricRow, Failure> {
        let (metrics, known) = (&reading.metrics, self.reported.len());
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
        // Programs and plug-ins report an error with a time of -1, which would otherwise win.
        if let Some(time) = metrics.get("time").filter(|time| *time < 0.0) {
            return Err(Failure::failed(format!("metric `time` is {time}, and a time can't be below zero")));
        }
        let texts = reading.labels.iter().map(|(name, text)| (name, Exact::Text(text.clone())));
        let integers = metrics.integers().iter().map(|(name, integer)| (name, Exact::Integer(*integer)));
        let number = |metric: &Metric| {
            let printed = reading.units.get(&metric.name).map(String::as_str);
            metric.convert(metrics.get(&metric.name).unwrap_or(f64::NAN), printed)
        };
        Ok(MetricRow {
            numbers: layout.metrics.iter().map(number).collect(),
            exact: texts
                .chain(integers)
                .filter_map(|(name, value)| Some((layout.slot_for(name, &value)?, value)))
                .collect(),
        })
    }

    fn evaluate_row(
        &self,
        case: &Case,
        mut row: MetricRow,
        baseline: Option<&MetricRow>,
    ) -> Result<Evaluation, Failure> {
        let Experiment { formulas, checks, layout, goal, .. } = &*case.experiment;
        if let Some(slot) = self.required_slots.iter().find(|slot| row.is_missing(**slot)) {
            return Err(Failure::of_metric(layout, format!("metric `{}` wasn't reported", self.names[*slot])));
        }
        if formulas.expressions().len() > 0 || !checks.is_empty() {
            // If the baseline has failed, the formulas and checks that read it fail too. Such errors are ignored, so
            // that the problem's other points lose only those values.
            let lacks_baseline = self.needs_baseline && baseline.is_none();
            let mut scope = formulas.scope(&case.scope(), baseline);
            if let Some((slot, error)) = formulas.evaluate(&mut scope, &mut row).filter(|_| !lacks_baseline) {
                return Err(Failure::of_metric(layout, format!("metric `{}`: {error}", self.names[slot])));
            }
            for (name, check) in checks {
                match check.holds(&scope) {
                    Ok(false) => {
                        let values = self.describe_inputs(check, layout, &row, baseline);
                        let reason = format!("check `{name}` is false: {}{values}", check.text());
                        return Err(Failure::new(Status::Wrong, reason));
                    }
                    Err(error) if !lacks_baseline => return Err(Failure::failed(format!("check `{name}`: {error}"))),
                    _ => {}
                }
            }
        }
        let (primary, figures) = (row.numbers[self.primary_slot], goal.metrics.iter().map(|slot| row.numbers[*slot]));
        let mut scores = figures.clone().zip(layout.objectives());
        if primary.is_nan() || scores.clone().any(|(score, _)| score.is_nan()) {
            return Err(Failure::of_metric(layout, "its metric rests on the baseline, which has no reading"));
        }
        if let Some((score, objective)) = scores.find(|(score, _)| *score <= 0.0 && !layout.across.is_empty()) {
            let reason = format!("`{}` is {score}, and `objective.across` needs values above 0", objective.metric);
            return Err(Failure::of_metric(layout, reason));
        }
        Ok(Evaluation { primary, figures: figures.collect() })
    }

    /// The values that a check read, as in `, sum = 7, baseline.sum = 8`.
    fn describe_inputs(
        &self,
        check: &Expr,
        layout: &RunLayout,
        row: &MetricRow,
        baseline: Option<&MetricRow>,
    ) -> String {
        let unit = |slot: usize| Some(format!(" {}", layout.metrics.get(slot)?.unit.as_ref()?));
        let describe = |prefix: &str, row: &MetricRow| -> String {
            let paths = self.names.iter().map(|name| format!("{prefix}{name}")).enumerate();
            let read = paths.filter(|(_, path)| check.paths().contains(path));
            read.map(|(slot, path)| format!(", {path} = {}{}", row.describe(slot), unit(slot).unwrap_or_default()))
                .collect()
        };
        describe("", row) + &baseline.map(|row| describe("baseline.", row)).unwrap_or_default()
    }
}

fn baseline_row(case: &Case, mut row: MetricRow) -> MetricRow {
    case.experiment.formulas.evaluate_baseline(&case.scope(), &mut row);
    row
}
