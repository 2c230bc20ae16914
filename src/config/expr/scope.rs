//! The variables that an expression is evaluated with.

use std::sync::Arc;

use minijinja::value::Object;

use super::to_jinja;
use crate::model::{Bindings, Exact, MetricRow, Value};

/// A list of names that many scopes share.
pub type Names = Arc<[String]>;

/// The values that an expression can read. Scopes nest, and an inner name hides an outer one.
#[derive(Debug, Clone, Default)]
pub struct Scope(Arc<Frame>);

#[derive(Debug, Clone, Default)]
struct Frame {
    names: Names,
    values: Vec<minijinja::Value>,
    outer: Option<Scope>,
}

impl Scope {
    pub fn new(bindings: &Bindings) -> Self {
        Self::default().with(&bindings.keys().cloned().collect(), bindings.values())
    }

    /// Creates an inner scope. If there are more names than values, the rest are undefined until [`set`](Self::set).
    pub fn with<'a>(&self, names: &Names, values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut values: Vec<_> = values.into_iter().map(to_jinja).collect();
        values.resize(names.len(), minijinja::Value::UNDEFINED);
        Self(Arc::new(Frame { names: Arc::clone(names), values, outer: Some(self.clone()) }))
    }

    /// Sets the value of the innermost scope's name with index `slot`.
    pub fn set(&mut self, slot: usize, value: &Value) {
        Arc::make_mut(&mut self.0).values[slot] = to_jinja(value);
    }

    /// Sets that value to `none`.
    pub fn clear(&mut self, slot: usize) {
        Arc::make_mut(&mut self.0).values[slot] = minijinja::Value::from(());
    }

    /// Sets that value to a metric's, from the same slot of `row`.
    pub fn set_metric(&mut self, slot: usize, row: &MetricRow) {
        Arc::make_mut(&mut self.0).values[slot] = metric_value(row, slot).unwrap_or_else(|| ().into());
    }

    /// Creates an inner scope in which `name` is a table of the metrics in `row`, which are called `metrics`.
    pub fn with_metric_table(&self, name: &str, metrics: &Names, row: &MetricRow) -> Self {
        let known =
            metrics.iter().enumerate().filter_map(|(slot, name)| Some((name.as_str(), metric_value(row, slot)?)));
        let values = vec![minijinja::Value::from_pairs(known)];
        Self(Arc::new(Frame { names: [name.to_owned()].into(), values, outer: Some(self.clone()) }))
    }

    /// The scope as the context object that MiniJinja takes.
    pub(super) fn root(&self) -> minijinja::Value {
        minijinja::Value::from_dyn_object(Arc::clone(&self.0))
    }
}

fn metric_value(row: &MetricRow, slot: usize) -> Option<minijinja::Value> {
    match row.exact(slot) {
        Some(Exact::Integer(integer)) => Some((*integer).into()),
        Some(Exact::Text(text)) => Some(text.as_str().into()),
        None => row.numbers.get(slot).filter(|number| !number.is_nan()).map(|number| (*number).into()),
    }
}

impl Object for Frame {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<minijinja::Value> {
        match self.names.iter().position(|known| known == name) {
            Some(slot) => Some(self.values[slot].clone()),
            None => self.outer.as_ref()?.0.get_value_by_str(name),
        }
    }
}
