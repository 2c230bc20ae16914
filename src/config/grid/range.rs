//! Expands the ranges `{ from, to, step }` and `{ from, to, factor }` into their values.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::document::{Word, parse_size};
use crate::model::{Error, Result, Value, limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    /// The first value: a number, or a size such as "4 KiB".
    from: Bound,
    /// The last value, if the steps reach it.
    to: Bound,
    /// The difference between one value and the next. 1 by default.
    step: Option<Bound>,
    /// The ratio between one value and the next, in place of a `step`.
    factor: Option<f64>,
}

/// A number, or a size such as "4 KiB".
// It is kept exactly, as `digits` ÷ 10^`places`, so that steps of 0.1 gather no rounding error.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Word", !try_from)]
struct Bound {
    digits: i128,
    places: u32,
    is_float: bool,
}

impl TryFrom<Value> for Bound {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let whole = |digits: i128| Self { digits, places: 0, is_float: false };
        match value {
            Value::Int(number) => Ok(whole(number.into())),
            Value::Text(size) => Ok(whole(parse_size(&size)?.into())),
            Value::Float(number) => {
                // The shortest text that reads back as this float is what the user wrote.
                let text = number.to_string();
                let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u32);
                let digits =
                    text.replace('.', "").parse().map_err(|_| format!("{number:e} is too large for a range"))?;
                Ok(Self { digits, places, is_float: true })
            }
            other => Err(format!("expected a number or a size such as \"4 KiB\", found {other}")),
        }
    }
}

impl Bound {
    fn to_f64(self) -> f64 {
        format!("{}e-{}", self.digits, self.places).parse().unwrap_or(f64::NAN)
    }

    fn to_value(self) -> Value {
        if self.is_float { Value::Float(self.to_f64()) } else { Value::Int(self.digits as i64) }
    }
}

impl Range {
    pub fn values(&self) -> Result<Vec<Value>> {
        match (self.step, self.factor) {
            (Some(_), Some(_)) => fail("a range has a `step` or a `factor`, not both", "remove one"),
            (_, Some(factor)) => self.geometric(factor),
            (step, None) => self.arithmetic(step.unwrap_or(Bound { digits: 1, places: 0, is_float: false })),
        }
    }

    fn arithmetic(&self, step: Bound) -> Result<Vec<Value>> {
        let places = self.from.places.max(self.to.places).max(step.places);
        let scaled = |bound: Bound| {
            let digits = 10_i128.checked_pow(places - bound.places).and_then(|scale| bound.digits.checked_mul(scale));
            let digits = digits.filter(|digits| digits.abs() < i128::MAX / 4);
            digits.map_or_else(|| fail("this range spans too many digits", "use a larger step"), Ok)
        };
        let (from, to, stride) = (scaled(self.from)?, scaled(self.to)?, scaled(step)?);
        if stride == 0 {
            return fail("this range never ends: its step is 0", "use a step that leads from `from` to `to`");
        }
        if (to - from).signum() == -stride.signum() {
            let help = "swap `from` and `to`, or change the sign of `step`";
            return fail("this range is empty: its step leads away from `to`", help);
        }
        let count = check_length(((to - from) / stride + 1) as f64)?;
        let is_float = self.from.is_float || self.to.is_float || step.is_float;
        let value = |index| Bound { digits: from + index as i128 * stride, places, is_float }.to_value();
        Ok((0..count).map(value).collect())
    }

    fn geometric(&self, factor: f64) -> Result<Vec<Value>> {
        let (from, to) = (self.from.to_f64(), self.to.to_f64());
        if from <= 0.0 || to <= 0.0 || factor <= 0.0 || factor == 1.0 {
            return fail(
                "this range never ends",
                "with a `factor`, it and both ends must be above 0, and it can't be 1",
            );
        }
        let steps = (to / from).ln() / factor.ln();
        if steps < 0.0 {
            return fail("this range is empty: its factor leads away from `to`", "swap `from` and `to`");
        }
        let is_float = self.from.is_float || self.to.is_float;
        let exact = (0..=check_length((steps + 1e-9).floor() + 1.0)? as i32).map(|index| from * factor.powi(index));
        // Rounding to 15 digits removes floating-point error, so that 0.1 × 3 gives 0.3.
        let rounded =
            exact.map(|value| if is_float { format!("{value:.14e}").parse().unwrap_or(value) } else { value.round() });
        let within = rounded.filter(|value| (from.min(to)..=from.max(to)).contains(value));
        Ok(within.map(|value| if is_float { Value::Float(value) } else { Value::Int(value as i64) }).collect())
    }
}

fn fail<T>(message: &str, help: &str) -> Result<T> {
    Err(Error::input(message).help(help))
}

fn check_length(count: f64) -> Result<usize> {
    if count > limits::AXIS_VALUES as f64 {
        let message = format!("this range has {count} values, past the limit of {} for an axis", limits::AXIS_VALUES);
        return fail(&message, "use a larger `step`, or a `factor`");
    }
    Ok(count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::document::parse_assignment;

    fn values(range: &str) -> Result<String> {
        let values = parse_assignment("test", "range", range)?.nearest("range").parse::<Range>()?.values()?;
        Ok(Value::List(values.into()).to_string())
    }

    #[test]
    fn ranges_are_exact_and_include_both_ends() {
        for (range, expected) in [
            ("{ from = 1, to = 3 }", "[1,2,3]"),
            ("{ from = 0.1, to = 0.4, step = 0.1 }", "[0.1,0.2,0.3,0.4]"),
            ("{ from = 3, to = -3, step = -3 }", "[3,0,-3]"),
            ("{ from = 0, to = 1, step = 0.4 }", "[0.0,0.4,0.8]"),
            ("{ from = '1 KiB', to = '4 KiB', factor = 2 }", "[1024,2048,4096]"),
            ("{ from = '1 kB', to = '2 kB', step = '500 B' }", "[1000,1500,2000]"),
            ("{ from = 0.001, to = 1.0, factor = 10 }", "[0.001,0.01,0.1,1.0]"),
            ("{ from = 8, to = 2, factor = 0.5 }", "[8,4,2]"),
            ("{ from = 5, to = 5 }", "[5]"),
        ] {
            assert_eq!(values(range).unwrap(), expected, "{range}");
        }
    }

    #[test]
    fn errors_say_what_is_wrong_with_a_range() {
        for (range, expected) in [
            ("{ from = 3, to = 1 }", "empty"),
            ("{ from = 1, to = 3, step = 0 }", "never ends"),
            ("{ from = 0, to = 8, factor = 2 }", "never ends"),
            ("{ from = 1, to = 8, factor = 1 }", "never ends"),
            ("{ from = 1, to = '4M' }", "ambiguous"),
            ("{ from = 1, to = 9223372036854775807 }", "limit"),
            ("{ from = 1e-300, to = 1.0 }", "digits"),
        ] {
            assert!(values(range).unwrap_err().to_string().contains(expected), "{range}");
        }
    }
}
