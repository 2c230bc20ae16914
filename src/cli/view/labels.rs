//! Names values and points so that a reader can tell the text `"1"` from the number `1`.

use crate::model::{Bindings, Value, describe_bindings};
use crate::results::run::Run;

type Labeller<'v> = Box<dyn Fn(&Value) -> String + 'v>;

/// A [`Value::labeller`] for each parameter that has text among its values.
pub struct Labels<'v>(Vec<(String, Labeller<'v>)>);

impl<'v> Labels<'v> {
    /// For the parameters in `slots`, over some points of a run.
    pub fn of_points(run: &'v Run, slots: &[usize], points: impl Iterator<Item = usize> + Clone) -> Self {
        let values = |slot: usize| points.clone().map(|point| &run.points()[point].point[slot]).collect();
        Self::new(slots.iter().map(|slot| (run.layout().params[*slot].clone(), values(*slot))))
    }

    pub fn of_rows(names: &[String], rows: impl Iterator<Item = &'v Bindings> + Clone) -> Self {
        Self::new(names.iter().map(|name| (name.clone(), rows.clone().filter_map(|row| row.get(name)).collect())))
    }

    fn new(axes: impl Iterator<Item = (String, Vec<&'v Value>)>) -> Self {
        let with_text = axes.filter(|(_, values)| values.iter().any(|value| value.as_str().is_some()));
        Self(with_text.map(|(name, values)| (name, Box::new(Value::labeller(values)) as Labeller<'v>)).collect())
    }

    /// A value as it is shown. Only text changes, so numbers can still be placed on an axis.
    pub fn value(&self, name: &str, value: &Value) -> Value {
        let labeller = self.0.iter().find(|(known, _)| known == name).filter(|_| value.as_str().is_some());
        labeller.map_or_else(|| value.clone(), |(_, label)| label(value).into())
    }

    pub fn bindings(&self, bindings: &Bindings) -> Bindings {
        bindings.iter().map(|(name, value)| (name.clone(), self.value(name, value))).collect()
    }

    /// Formats values as in `n=1 version="1"`.
    pub fn describe(&self, bindings: &Bindings) -> String {
        describe_bindings(&self.bindings(bindings))
    }
}

/// Names the points of a run by the parameters that vary.
pub struct PointNames<'r> {
    run: &'r Run,
    pub varying: Vec<usize>,
    pub labels: Labels<'r>,
}

impl<'r> PointNames<'r> {
    pub fn of(run: &'r Run) -> Self {
        let varying = run.varying();
        Self { run, labels: Labels::of_points(run, &varying, 0..run.points().len()), varying }
    }

    pub fn point(&self, point: usize) -> String {
        self.labels.describe(&self.run.bindings(point, &self.varying))
    }

    /// The values that distinguish a problem, or a group of problems, from the others.
    pub fn problem(&self, values: &Bindings) -> String {
        let mut values = values.clone();
        values.retain(|name, _| self.varying.iter().any(|slot| self.run.layout().params[*slot] == *name));
        self.labels.describe(&values)
    }

    /// A point's values of the parameters in `objective.across`.
    pub fn case(&self, point: usize) -> String {
        let mut values = self.run.problems()[self.run.points()[point].problem].values.clone();
        values.retain(|name, _| self.run.layout().across.contains(name));
        self.labels.describe(&values)
    }

    /// The values that distinguish a point from the others of its problem.
    pub fn setting(&self, point: usize) -> String {
        let mut values = self.run.bindings(point, &self.varying);
        values.retain(|name, _| !self.run.layout().per.contains(name));
        self.labels.describe(&values)
    }
}
