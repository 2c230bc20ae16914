//! One axis of a grid, and the values that it takes.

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
    /// The positions of its parameters in a point.
    pub slots: Vec<usize>,
    pub values: AxisValues,
    /// For an axis of rows, the constant that fills in each parameter where a row omits it, if there is one.
    pub fill_ins: Vec<Option<Value>>,
    /// The axis's `default` key. See [`Grid::held_at_defaults`].
    pub default: Option<Value>,
}

#[derive(Debug, Clone)]
pub enum AxisValues {
    /// Rows with one value for each slot, concatenated.
    Fixed(Arc<[Value]>),
    /// An expression that yields the values from earlier parameters.
    Computed(Formula),
    /// The backend's axis provider supplies the values, given the earlier parameters.
    Offered,
}

impl Axis {
    /// The number of rows, or `None` if it depends on other parameters.
    pub fn len(&self) -> Option<usize> {
        if let AxisValues::Fixed(values) = &self.values { Some(values.len() / self.slots.len()) } else { None }
    }

    pub fn is_constant(&self) -> bool {
        self.len() == Some(1)
    }

    /// Copies one of its rows into a point.
    pub fn assign(&self, row: &[Value], point: &mut [Value]) {
        self.slots.iter().zip(row).for_each(|(slot, value)| point[*slot] = value.clone());
    }

    /// The slots that its values depend on.
    pub fn reads(&self) -> Vec<usize> {
        match &self.values {
            AxisValues::Fixed(_) => Vec::new(),
            AxisValues::Computed(formula) => formula.reads.clone(),
            AxisValues::Offered => (0..self.slots[0]).collect(),
        }
    }

    /// Its rows, concatenated, given a point in which the earlier parameters are set.
    pub fn rows(&self, grid: &Grid, point: &[Value]) -> Result<Cow<'_, [Value]>> {
        let computed = match &self.values {
            AxisValues::Fixed(rows) => return Ok(Cow::Borrowed(rows)),
            AxisValues::Computed(formula) => {
                compute(formula, &grid.scope(point)).map_err(|error| formula.add_context(error, &grid.names, point))
            }
            AxisValues::Offered => {
                grid.offered_values(self.slots[0], point).map_err(|error| error.at(&grid.axes[0].origin))
            }
        };
        computed.map(Cow::Owned)
    }

    /// The axis with the parameters in `pins` held at those values, which no row needs to have.
    ///
    /// The other parameters come from the rows that match the longest run of pins, counted from the first column. If no
    /// row matches the first pin, they come from the constants, or from every row if a constant is missing. For
    /// example, with the rows `{ n = 1, m = 1, k = 10 }` and `{ n = 2, m = 1, k = 20 }`:
    ///
    /// - Pinning `n = 2, m = 5` gives `{ n = 2, m = 5, k = 20 }`.
    /// - Pinning `n = 3, m = 5` gives one row with the constant `k`, if there is one, and otherwise a row for each `k`.
    pub fn pinned(&self, pins: &Bindings, names: &[String]) -> Self {
        let pins: Vec<Option<&Value>> = self.slots.iter().map(|slot| pins.get(&names[*slot])).collect();
        if pins.iter().all(Option::is_none) {
            return self.clone();
        }
        let fixed: &[Value] = if let AxisValues::Fixed(values) = &self.values { values } else { &[] };
        let rows = || fixed.chunks(pins.len());
        let matching_pins = |row: &[Value]| {
            let matches = row.iter().zip(&pins).filter_map(|(value, pin)| Some(pin.as_ref()?.matches(value)));
            matches.take_while(|is_match| *is_match).count()
        };
        let longest = rows().map(matching_pins).max().unwrap_or(0);
        let filled_in = pins.iter().zip(&self.fill_ins).map(|(pin, fill_in)| pin.or(fill_in.as_ref()).cloned());
        // A row keeps its own value where it matches the pin, so that pinning 2.0 doesn't turn a 2 into a float.
        let apply =
            |(value, pin): (&Value, &Option<&Value>)| pin.filter(|pin| !pin.matches(value)).unwrap_or(value).clone();
        let values = filled_in.collect::<Option<Vec<Value>>>().filter(|_| longest == 0).unwrap_or_else(|| {
            let closest = rows().filter(|row| matching_pins(row) == longest);
            distinct(closest.flat_map(|row| row.iter().zip(&pins).map(apply)).collect(), pins.len())
        });
        Self { values: AxisValues::Fixed(values.into()), ..self.clone() }
    }
}

/// The values that a `values` expression yields.
pub fn compute(formula: &Formula, scope: &Scope) -> Result<Vec<Value>> {
    let help = "put the expression in brackets";
    match formula.expression.value(scope)? {
        Value::List(values) => Ok(distinct(values.to_vec(), 1)),
        other => Err(Error::input(format!("`values` must yield a list, not `{other}`")).help(help)),
    }
}

/// Removes repeated rows of `width` values, which would put the same point in the grid twice.
pub fn distinct(values: Vec<Value>, width: usize) -> Vec<Value> {
    // Rising numbers can't repeat, which spares long ranges the hashing.
    if width == 1 && values.is_sorted_by(|a, b| a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| a < b)) {
        return values;
    }
    let mut seen = HashSet::new();
    values.chunks(width).filter(|row| seen.insert(format!("{row:?}"))).flatten().cloned().collect()
}
