//! One column of a table, as a typed Polars array that is quick to read cell by cell.

use std::sync::Arc;

use polars::prelude::{ChunkTake, Float64Chunked, NewChunkedArray, StaticArray, UInt32Chunked};

use crate::model::Value;

/// How a column is treated in a summary, which is a table shown without `--wide`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Shown only if it differs between rows.
    Setting,
    /// Shown with its margin of error. The next two columns hold the ends of its interval.
    Estimate,
    /// Asked for by name, and so always shown. If details follow it, they are the ends of its interval.
    Selected,
    /// Never shown.
    Detail,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub unit: Option<String>,
    pub role: Role,
    pub(super) array: Array,
}

/// The values that the codes of a dictionary-encoded column stand for. It may hold duplicates and unused values.
pub(super) type Dictionary = Arc<Vec<Option<Value>>>;

/// A column's data, always in one chunk.
#[derive(Debug, Clone)]
pub(super) enum Array {
    /// Measured or computed numbers, which are printed with the column's unit.
    Numbers(Float64Chunked),
    /// Anything else, dictionary-encoded. An axis may mix integers, floats, text, lists and tables, and each value
    /// must be printed as it was written, which no Polars type allows.
    Codes(UInt32Chunked, Dictionary),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Missing,
    Number(f64),
    Value(&'a Value),
}

impl<'a> Cell<'a> {
    pub fn as_f64(self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number) } else { self.as_value()?.as_f64() }
    }

    pub fn as_value(self) -> Option<&'a Value> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }

    pub(super) fn to_value(self) -> Option<Value> {
        self.as_value().cloned().or_else(|| self.as_f64().map(Value::Float))
    }
}

impl Column {
    /// Numbers that aren't finite count as missing.
    pub fn numbers(name: impl Into<String>, numbers: impl IntoIterator<Item = Option<f64>>) -> Self {
        let finite = numbers.into_iter().map(|number| number.filter(|number| number.is_finite()));
        Self::new(name, Array::Numbers(Float64Chunked::from_iter_options("".into(), finite)))
    }

    pub fn values<V: Into<Value>>(name: impl Into<String>, values: impl IntoIterator<Item = Option<V>>) -> Self {
        let (mut codes, mut dictionary) = (Vec::new(), Vec::new());
        for value in values.into_iter().map(|value| value.map(Into::into)) {
            // Consecutive repeats share an entry. Floats never do, since 0.0 equals -0.0 but prints differently.
            let can_share = matches!(value, None | Some(Value::Int(_) | Value::Text(_)));
            if !can_share || dictionary.last() != Some(&value) {
                dictionary.push(value);
            }
            codes.push(dictionary.len() as u32 - 1);
        }
        Self::new(name, Array::Codes(UInt32Chunked::from_vec("".into(), codes), dictionary.into()))
    }

    /// The same text in each of `height` rows.
    pub fn constant(name: &str, text: &str, height: usize) -> Self {
        Self::values(name, std::iter::repeat_n(Some(Value::from(text)), height))
    }

    pub(super) fn new(name: impl Into<String>, array: Array) -> Self {
        Self { name: name.into(), unit: None, role: Role::Plain, array }
    }

    #[must_use]
    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    #[must_use]
    pub fn unit(self, unit: Option<&str>) -> Self {
        Self { unit: unit.map(String::from), ..self }
    }

    /// The column with only the given rows, in that order.
    pub(super) fn take(self, rows: &[u32]) -> Self {
        let array = match self.array {
            Array::Numbers(numbers) => numbers.take(rows).map(Array::Numbers),
            Array::Codes(codes, dictionary) => codes.take(rows).map(|codes| Array::Codes(codes, dictionary)),
        };
        Self { array: array.expect("the rows are in range"), ..self }
    }

    /// Like `take`, for making a long column from a short one. It shares `rows` as its codes, and so copies little.
    pub(super) fn expand(self, rows: &UInt32Chunked) -> Self {
        let dictionary = Arc::new(self.cells().map(Cell::to_value).collect());
        Self { array: Array::Codes(rows.clone(), dictionary), ..self }
    }

    /// The column for a format that would write 1 and "1" alike, such as CSV. Such a text gets quotes of its own.
    #[must_use]
    pub fn with_distinct_text(mut self) -> Self {
        if let Array::Codes(_, dictionary) = &mut self.array
            && dictionary.iter().flatten().any(|value| value.as_str().is_some())
            && dictionary.iter().flatten().any(|value| value.as_str().is_none())
        {
            let label = Value::labeller(dictionary.iter().flatten());
            let relabel = |value: &Value| if value.as_str().is_some() { label(value).into() } else { value.clone() };
            let relabelled = dictionary.iter().map(|value| value.as_ref().map(relabel)).collect();
            drop(label);
            *dictionary = Arc::new(relabelled);
        }
        self
    }

    pub fn holds_numbers(&self) -> bool {
        matches!(self.array, Array::Numbers(_))
    }

    pub fn cell(&self, row: usize) -> Cell<'_> {
        let cell = match &self.array {
            Array::Numbers(numbers) => numbers.downcast_as_array().get(row).map(Cell::Number),
            Array::Codes(codes, dictionary) => {
                codes.downcast_as_array().get(row).and_then(|code| dictionary[code as usize].as_ref()).map(Cell::Value)
            }
        };
        cell.unwrap_or(Cell::Missing)
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let height = match &self.array {
            Array::Numbers(numbers) => numbers.len(),
            Array::Codes(codes, _) => codes.len(),
        };
        (0..height).map(|row| self.cell(row))
    }
}
