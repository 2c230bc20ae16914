//! Metrics that are computed from other metrics. They work on rows, which hold one number for each metric of the
//! layout, with NaN for a missing value.

use std::collections::HashSet;
use std::sync::Arc;

use crate::config::expr::{Expr, Names, Scope, evaluation_order};
use crate::model::{Error, RunLayout, Value};

/// The compiled `expr` of every metric that has one.
#[derive(Debug, Clone)]
pub struct Formulas {
    /// The names of all metrics, in the order of a row.
    names: Names,
    /// Each formula with its metric's position in a row. A formula comes after those that it reads.
    ordered: Vec<(usize, Expr)>,
}

impl Formulas {
    /// An error comes with the name of the metric that caused it.
    pub fn new(layout: &RunLayout) -> Result<Self, (String, Error)> {
        let names: Names = layout.metrics.iter().map(|metric| metric.name.clone()).collect();
        let mut formulas = Vec::new();
        for (slot, metric) in layout.metrics.iter().enumerate() {
            if let Some(text) = &metric.expr {
                formulas.push((slot, Expr::parse(text).map_err(|error| (metric.name.clone(), error))?));
            }
        }
        let named: Vec<_> = formulas.iter().map(|(slot, expression)| (names[*slot].as_str(), expression)).collect();
        let order = evaluation_order(&named).map_err(|(index, error)| (named[index].0.to_owned(), error))?;
        Ok(Self { ordered: order.into_iter().map(|index| formulas[index].clone()).collect(), names })
    }

    /// Whether an expression reads the `baseline` table, as opposed to a parameter of that name.
    pub fn reads_baseline(expression: &Expr, layout: &RunLayout) -> bool {
        expression.names().any(|name| name == "baseline")
            && !layout.params.iter().chain(&layout.derived).any(|name| name == "baseline")
    }

    /// Whether a metric reads the baseline, directly or through other metrics.
    pub fn depends_on_baseline(&self, metric: &str, layout: &RunLayout) -> bool {
        let mut dependent = HashSet::new();
        for (slot, expression) in &self.ordered {
            if Self::reads_baseline(expression, layout) || expression.names().any(|name| dependent.contains(name)) {
                dependent.insert(self.names[*slot].as_str());
            }
        }
        dependent.contains(metric)
    }

    pub fn expressions(&self) -> impl ExactSizeIterator<Item = &Expr> {
        self.ordered.iter().map(|(_, expression)| expression)
    }

    /// The scope for the samples of a point, given the baseline's row if there is one yet.
    pub fn scope(&self, point: &Scope, baseline: Option<&[f64]>) -> Scope {
        let Some(baseline) = baseline else { return point.with(&self.names, []) };
        let known = self.names.iter().zip(baseline).filter(|(_, value)| !value.is_nan());
        let table = Value::Table(Arc::new(known.map(|(name, value)| (name.clone(), Value::Float(*value))).collect()));
        point.with(&["baseline".to_owned()].into(), [&table]).with(&self.names, [])
    }

    /// Fills in the computed metrics of a row, and sets all the row's metrics in `scope`. A metric that can't be
    /// computed becomes NaN. The position and the error of the first such metric are returned.
    pub fn evaluate(&self, scope: &mut Scope, row: &mut [f64]) -> Option<(usize, Error)> {
        let set = |scope: &mut Scope, slot, value: f64| {
            if value.is_nan() { scope.clear(slot) } else { scope.set(slot, &Value::Float(value)) }
        };
        row.iter().enumerate().for_each(|(slot, value)| set(scope, slot, *value));
        let mut first_error = None;
        for (slot, expression) in &self.ordered {
            row[*slot] = expression.number(scope).unwrap_or_else(|error| {
                first_error.get_or_insert((*slot, error));
                f64::NAN
            });
            set(scope, *slot, row[*slot]);
        }
        first_error
    }
}
