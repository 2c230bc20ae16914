use std::collections::HashSet;
use std::sync::Arc;

use super::Formula;
use crate::error::{Error, Origin, Result};
use crate::expr::Scope;
use crate::model::{Bindings, Value};

/// One parameter, or several that vary together. A constant is an axis of one value.
#[derive(Debug, Clone)]
pub struct Axis {
    pub name: String,
    pub origin: Origin,
    /// Where its parameters sit in a point.
    pub slots: Vec<usize>,
    pub choices: Choices,
}

#[derive(Debug, Clone)]
pub enum Choices {
    /// Rows of one value for each slot, end to end.
    Fixed(Arc<[Value]>),
    /// Values that depend on earlier parameters.
    Computed(Formula),
}

impl Axis {
    pub fn len(&self) -> Option<usize> {
        match &self.choices {
            Choices::Fixed(values) => Some(values.len() / self.slots.len()),
            Choices::Computed(_) => None,
        }
    }

    pub fn pinned(&self, pins: &Bindings, names: &[String]) -> Self {
        let wanted: Vec<Option<&Value>> = self.slots.iter().map(|slot| pins.get(&names[*slot])).collect();
        if wanted.iter().all(Option::is_none) {
            return self.clone();
        }
        let offered: &[Value] = match &self.choices {
            Choices::Fixed(values) => values,
            Choices::Computed(_) => &[],
        };
        let rows = || offered.chunks(wanted.len());
        let fits =
            |row: &&[Value]| row.iter().zip(&wanted).all(|(value, pin)| pin.is_none_or(|pin| pin.matches(value)));
        let mut values: Vec<Value> = rows().filter(fits).flatten().cloned().collect();
        if values.is_empty() && wanted.iter().all(Option::is_some) {
            values = wanted.iter().copied().flatten().cloned().collect();
        } else if values.is_empty() {
            let pinned =
                rows().flat_map(|row| row.iter().zip(&wanted).map(|(value, pin)| pin.unwrap_or(value).clone()));
            values = distinct(pinned.collect(), wanted.len());
        }
        Self { choices: Choices::Fixed(values.into()), ..self.clone() }
    }
}

/// The values that a `values` expression yields.
pub fn compute(formula: &Formula, scope: &Scope) -> Result<Vec<Value>> {
    match formula.expression.value(scope)? {
        Value::List(values) => Ok(distinct(values.to_vec(), 1)),
        other => {
            Err(Error::input(format!("`values` must yield a list, not `{other}`"))
                .help("put the expression in brackets"))
        }
    }
}

/// The rows of `width` values without repeats, which would be one point twice.
pub fn distinct(values: Vec<Value>, width: usize) -> Vec<Value> {
    if width == 1 && values.is_sorted_by(|a, b| a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| a < b)) {
        return values;
    }
    let mut seen = HashSet::new();
    values.chunks(width).filter(|row| seen.insert(format!("{row:?}"))).flatten().cloned().collect()
}
