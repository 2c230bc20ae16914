//! Fourier transforms as plain data and pure functions: problems, the plans that could solve them,
//! the generator of their kernels, and the reference that they are checked against.

mod accuracy;
mod butterfly;
mod candidates;
mod cpu;
mod export;
mod factors;
mod gpu;
mod guesses;
mod layout;
mod plan;
mod problem;
mod program;
mod reference;
mod roots;
mod sweep;

use serde::de::DeserializeOwned;

pub use self::accuracy::Accuracy;
pub use self::candidates::{Candidates, KNOBS, Target};
pub use self::export::files;
pub use self::layout::{Dimension, Layout};
pub use self::plan::{Design, Effort, Library, Plan};
pub use self::problem::{Direction, Precision, Problem};
pub use self::program::{Place, Program};
pub use self::reference::Sample;
pub use self::roots::Roots;
use crate::model::{Bindings, Error, Result, Value};

/// The parameter called `name`, if there is one. `expected` says what it may be.
fn parameter<T: DeserializeOwned>(values: &Bindings, name: &str, expected: &str) -> Result<Option<T>> {
    let read = |value| {
        serde_json::to_value(as_meant(value))
            .and_then(serde_json::from_value)
            .map_err(|_| Error::input(format!("`{name}` is `{value}`, and must be {expected}")))
    };
    values.get(name).map(read).transpose()
}

/// Spreadsheets write 10000 as 1e4, and a list as text.
fn as_meant(value: &Value) -> Value {
    match value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => Value::Int(*number as i64),
        Value::List(items) => Value::List(items.iter().map(as_meant).collect()),
        Value::Text(text) if text.starts_with('[') => serde_json::from_str(text).unwrap_or_else(|_| value.clone()),
        _ => value.clone(),
    }
}

/// The backend's parameter that `name` is a slip for. Any other name is the user's own.
pub fn misspelt(name: &str) -> Option<&'static str> {
    let known = || problem::NAMES.into_iter().chain(KNOBS).chain(["min_wgs", "max_wgs"]);
    if known().any(|known| known == name) {
        return None;
    }
    known().find(|known| strsim::damerau_levenshtein(&name.to_lowercase(), known) <= 1)
}

/// Sizes saturate, so that an absurd one is declined for its memory like any other that is too large.
fn product(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}
