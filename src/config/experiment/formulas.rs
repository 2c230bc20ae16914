//! Metrics that are computed from other metrics. They work on a [`MetricRow`].

use std::collections::{BTreeSet, HashSet};

use crate::config::expr::{Expr, MetricUnits, Names, Scale, Scope, evaluation_order};
use crate::model::{Error, Metric, MetricRow, RunLayout};

/// The compiled `expr` of every metric that has one.
#[derive(Debug, Clone)]
pub struct Formulas {
    /// The names of all metrics, in the order of a row.
    names: Names,
    /// Each formula with its metric's position in a row. A formula comes after those that it reads.
    ordered: Vec<(usize, Expr)>,
    units: MetricUnits,
}

impl Formulas {
    /// An error comes with the name of the metric that caused it.
    pub fn new(layout: &RunLayout) -> Result<Self, (String, Error)> {
        let mut formulas = Self::without_units(layout)?;
        for metric in &layout.metrics {
            formulas.units.insert(metric.name.clone(), Scale::of_metric(metric.unit.as_deref()));
        }
        for (slot, expression) in &mut formulas.ordered {
            let metric = &layout.metrics[*slot];
            *expression = Expr::parse_with_units(expression.text(), &formulas.units, metric.unit.as_deref())
                .map_err(|error| (metric.name.clone(), error))?;
            // A formula without a declared unit has the one that follows from what it reads.
            if metric.unit.is_none() {
                formulas.units.insert(metric.name.clone(), expression.scale().clone().of_formula());
            }
        }
        formulas.ordered.iter().try_for_each(|(slot, expression)| formulas.check_unit(layout, *slot, expression))?;
        Ok(formulas)
    }

    /// A formula with a number in it is believed to give its declared unit. But it may have been written for seconds or
    /// bytes, so one is refused that reads a converted metric and doesn't make up for the conversion.
    fn check_unit(&self, layout: &RunLayout, slot: usize, expression: &Expr) -> Result<(), (String, Error)> {
        let Metric { name, unit, .. } = &layout.metrics[slot];
        let Some(unit) = unit.as_deref().filter(|unit| expression.scale().misses_prefix_of(unit)) else {
            return Ok(());
        };
        let conversion = |input: &&str| {
            let metric = layout.metric(input)?;
            Some((&metric.name, metric.unit.as_ref()?, metric.measured_in.as_ref()?))
        };
        let Some((input, present, own)) = self.inputs_of(name).iter().find_map(conversion) else { return Ok(()) };
        let error = Error::input(format!("`{input}` is in {present}, so this formula may not give {unit}"));
        Err((name.clone(), error.help(format!("write `({input} / '1 {own}')` for its value in {own}"))))
    }

    /// A metric's name, and all names that its formula reads, directly or through other formulas.
    pub fn inputs_of<'a>(&'a self, metric: &'a str) -> BTreeSet<&'a str> {
        let mut inputs = BTreeSet::from([metric]);
        for (slot, expression) in self.ordered.iter().rev() {
            if inputs.contains(self.names[*slot].as_str()) {
                // `baseline.time` reads `time` too.
                inputs.extend(expression.paths().iter().flat_map(|path| path.split('.')));
            }
        }
        inputs
    }

    /// The formulas of a stored run. It must open even if its formulas mix units in a way that is now refused, so those
    /// are evaluated as they were when it was measured.
    pub fn of_stored(layout: &RunLayout) -> Result<Self, Error> {
        let formulas = Self::new(layout).or_else(|_| Self::without_units(layout));
        formulas.map_err(|(name, error)| error.with_context(format!("metric `{name}`")))
    }

    fn without_units(layout: &RunLayout) -> Result<Self, (String, Error)> {
        let names: Names = layout.row_names().cloned().collect();
        let mut formulas = Vec::new();
        for (slot, metric) in layout.metrics.iter().enumerate() {
            if let Some(text) = &metric.expr {
                formulas.push((slot, Expr::parse(text).map_err(|error| (metric.name.clone(), error))?));
            }
        }
        let named: Vec<_> = formulas.iter().map(|(slot, expression)| (names[*slot].as_str(), expression)).collect();
        let order = evaluation_order(&named).map_err(|(index, error)| (named[index].0.to_owned(), error))?;
        Ok(Self {
            ordered: order.into_iter().map(|index| formulas[index].clone()).collect(),
            names,
            units: MetricUnits::default(),
        })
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

    /// The unit of each metric.
    pub fn units(&self) -> &MetricUnits {
        &self.units
    }

    /// The units of the metrics, and of their statistics such as `time_low`, for claims and `--where`.
    pub fn column_units(layout: &RunLayout) -> MetricUnits {
        let mut units = Self::new(layout).map(|formulas| formulas.units).unwrap_or_default();
        let is_free =
            |name: &String| layout.row_names().chain(&layout.params).chain(&layout.derived).all(|it| it != name);
        for metric in &layout.metrics {
            let scale = units.get(&metric.name).cloned().unwrap_or_else(|| Scale::of_metric(metric.unit.as_deref()));
            let statistics = ["low", "high", "mean", "stdev", "min", "max"].map(|it| format!("{}_{it}", metric.name));
            statistics
                .iter()
                .filter(|name| is_free(name))
                .chain([&metric.name])
                .for_each(|name| _ = units.insert(name.clone(), scale.clone()));
        }
        units
    }

    /// The scope for the samples of a point, given the baseline's row if there is one yet.
    pub fn scope(&self, point: &Scope, baseline: Option<&MetricRow>) -> Scope {
        let outer = baseline.map(|row| point.with_metric_table("baseline", &self.names, row));
        outer.as_ref().unwrap_or(point).with(&self.names, [])
    }

    /// Fills in the computed metrics of a row, and sets all the row's metrics in `scope`. A metric that can't be
    /// computed becomes NaN. The position and the error of the first such metric are returned.
    pub fn evaluate(&self, scope: &mut Scope, row: &mut MetricRow) -> Option<(usize, Error)> {
        (0..self.names.len()).for_each(|slot| scope.set_metric(slot, row));
        let mut first_error = None;
        for (slot, expression) in &self.ordered {
            let (number, exact) = expression.number(scope).unwrap_or_else(|error| {
                first_error.get_or_insert((*slot, error));
                (f64::NAN, None)
            });
            row.set(*slot, number, exact);
            scope.set_metric(*slot, row);
        }
        first_error
    }

    /// Fills in the computed metrics of a baseline's row, with that row as its own baseline. One formula may read the
    /// baseline's value of another, so it takes up to one pass for each formula.
    pub fn evaluate_baseline(&self, point: &Scope, row: &mut MetricRow) {
        for _ in &self.ordered {
            self.evaluate(&mut self.scope(point, Some(row)), row);
        }
    }
}
