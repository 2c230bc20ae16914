use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use super::{Formula, Grid};
use crate::config::expr::Scope;
use crate::model::{Bindings, Error, Origin, Result, Value};

/// One parameter, or several that vary together. A constant is an axis of one value.
#[derive(Debug, Clone)]
pub struct Axis {
    pub name: String,
    pub origin: Origin,
    /// Where its parameters sit in a point.
    pub slots: Vec<usize>,
    pub choices: Choices,
    /// For rows, the constant that stands in for each parameter, if there is one.
    pub defaults: Vec<Option<Value>>,
}

#[derive(Debug, Clone)]
pub enum Choices {
    /// Rows of one value for each slot, end to end.
    Fixed(Arc<[Value]>),
    /// Values that depend on earlier parameters.
    Computed(Formula),
    /// Values that the backend gives, from the earlier parameters.
    Offered,
}

impl Axis {
    pub fn len(&self) -> Option<usize> {
        match &self.choices {
            Choices::Fixed(values) => Some(values.len() / self.slots.len()),
            _ => None,
        }
    }

    /// The slots that its values depend on.
    pub fn reads(&self) -> Vec<usize> {
        match &self.choices {
            Choices::Fixed(_) => Vec::new(),
            Choices::Computed(formula) => formula.reads.clone(),
            Choices::Offered => (0..self.slots[0]).collect(),
        }
    }

    /// Its rows end to end, given the earlier values.
    pub fn rows(&self, grid: &Grid, values: &[Value]) -> Result<Cow<'_, [Value]>> {
        match &self.choices {
            Choices::Fixed(rows) => Ok(Cow::Borrowed(rows)),
            Choices::Computed(formula) => compute(formula, &grid.scope(values))
                .map(Cow::Owned)
                .map_err(|error| formula.blame(error, &grid.names, values)),
            Choices::Offered => {
                grid.offers(self.slots[0], values).map(Cow::Owned).map_err(|error| error.at(&grid.axes[0].origin))
            }
        }
    }

    /// Where no row has the pinned values, the rest comes from the rows that share the most of them,
    /// from the first on. Where none shares the first, it comes from the constants, else from every row.
    pub fn pinned(&self, pins: &Bindings, names: &[String]) -> Self {
        let wanted: Vec<Option<&Value>> = self.slots.iter().map(|slot| pins.get(&names[*slot])).collect();
        if wanted.iter().all(Option::is_none) {
            return self.clone();
        }
        let offered: &[Value] = match &self.choices {
            Choices::Fixed(values) => values,
            _ => &[],
        };
        let rows = || offered.chunks(wanted.len());
        let agreement = |row: &[Value]| {
            let pins = row.iter().zip(&wanted).filter_map(|(value, pin)| Some(pin.as_ref()?.matches(value)));
            pins.take_while(|is_shared| *is_shared).count()
        };
        let most = rows().map(agreement).max().unwrap_or(0);
        let filled =
            wanted.iter().enumerate().map(|(index, pin)| pin.or_else(|| self.defaults.get(index)?.as_ref()).cloned());
        let filled = filled.collect::<Option<Vec<Value>>>();
        let pin =
            |(value, pin): (&Value, &Option<&Value>)| pin.filter(|pin| !pin.matches(value)).unwrap_or(value).clone();
        let values = filled.filter(|_| most == 0).unwrap_or_else(|| {
            let models = rows().filter(|row| agreement(row) == most);
            distinct(models.flat_map(|row| row.iter().zip(&wanted).map(pin)).collect(), wanted.len())
        });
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
