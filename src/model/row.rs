//! The values of one sample in the form that formulas and checks work on.

use std::fmt;

/// A metric's value that a floating-point number can't hold.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Exact {
    Integer(i128),
    Text(String),
}

/// A value for each of a layout's metrics. A slot is an index into its metrics, followed by its text metrics.
#[derive(Debug, Clone, Default)]
pub struct MetricRow {
    /// NaN stands for a missing value. Text metrics have no entry.
    pub numbers: Vec<f64>,
    /// The texts, and the integers that are rounded in `numbers`, by slot.
    pub exact: Vec<(usize, Exact)>,
}

impl Exact {
    /// Returns `None` for an integer that no other integer rounds to, which is safe as a floating-point number.
    pub fn of_integer(integer: i128) -> Option<Self> {
        (integer.unsigned_abs() >= 1 << f64::MANTISSA_DIGITS).then_some(Self::Integer(integer))
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl MetricRow {
    pub fn exact(&self, slot: usize) -> Option<&Exact> {
        self.exact.iter().find(|(known, _)| *known == slot).map(|(_, value)| value)
    }

    pub fn is_missing(&self, slot: usize) -> bool {
        self.numbers.get(slot).map_or_else(|| self.exact(slot).is_none(), |number| number.is_nan())
    }

    pub fn set(&mut self, slot: usize, number: f64, exact: Option<Exact>) {
        self.numbers[slot] = number;
        self.exact.retain(|(known, _)| *known != slot);
        self.exact.extend(exact.map(|value| (slot, value)));
    }

    /// A slot's value as text, with every digit.
    pub fn describe(&self, slot: usize) -> String {
        self.exact(slot).map_or_else(|| self.numbers.get(slot).unwrap_or(&f64::NAN).to_string(), Exact::to_string)
    }
}
