//! The functions that expressions can call.

use minijinja::value::Rest;
use minijinja::{Environment, Error, ErrorKind, State, Value};

use crate::model::units::{self, Unit};
use crate::model::{Quantity, limits};

/// The filter that is put on a name which is ordered against a number.
pub(super) const ORDERED_FILTER: &str = "_ordered";
/// The filter that is put on a name which is tested for being equal to a fraction.
pub(super) const EQUATED_FILTER: &str = "_equated";

pub(super) fn install(environment: &mut Environment<'_>) {
    environment.add_filter(ORDERED_FILTER, ordered);
    environment.add_filter(EQUATED_FILTER, equated);
    environment.add_function("range", range);
    environment.add_function("min", |state: &State, values: Rest<Value>| {
        operands(state, &values)?.into_iter().min().ok_or_else(|| invalid("min of nothing"))
    });
    environment.add_function("max", |state: &State, values: Rest<Value>| {
        operands(state, &values)?.into_iter().max().ok_or_else(|| invalid("max of nothing"))
    });
    environment.add_function("abs", minijinja::filters::abs);
    environment.add_function("log2", log2);
    environment.add_function("log", |number: f64| number.ln());
    environment.add_function("exp", |number: f64| number.exp());
    environment.add_function("sqrt", |number: f64| number.sqrt());
    environment.add_function("floor", |number: f64| to_integer(number.floor()));
    environment.add_function("ceil", |number: f64| to_integer(number.ceil()));
    environment.add_function("round", |number: f64| to_integer(number.round()));
    environment.add_function("int", |number: f64| to_integer(number.trunc()));
    environment.add_function("len", minijinja::filters::length);
    environment.add_function("product", product);
    environment.add_function("ceil_div", ceil_div);
    environment.add_function("divisors", divisors);
    environment.add_function("powers_of_two", powers_of_two);
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.into())
}

/// A text that is a size, time or rate, as a number of base units and that unit.
pub(super) fn known_quantity(text: &str) -> Option<(f64, Unit)> {
    let Quantity { value, unit } = Quantity::parse(text).ok().filter(|_| !text.contains(':'))?;
    let unit = Unit::parse(&unit.filter(|unit| unit == "m" || units::is_known(unit))?);
    Some((unit.convert(value, &Unit::ONE), unit.without_prefix()))
}

fn text_is_no_number(text: &str) -> Error {
    invalid(format!(
        "\"{text}\" is text, and is compared with a number; quote the number, or convert the text with `| float`"
    ))
}

/// MiniJinja would put any text above every number. So a quantity is converted to the unit of the other side, which is
/// `factor` times the base unit `kind`, and a text such as "3.10" is refused. A word such as "auto" passes.
fn ordered(value: Value, factor: f64, kind: Option<&str>) -> Result<Value, Error> {
    let Some(text) = value.as_str().filter(|text| text.starts_with(|c: char| c.is_ascii_digit())) else {
        return Ok(value);
    };
    let (number, unit) = known_quantity(text).ok_or_else(|| text_is_no_number(text))?;
    match kind.filter(|kind| *kind != unit.base_name()) {
        Some(kind) => Err(invalid(format!("\"{text}\" can't be converted to {kind}"))),
        None => Ok(unit.convert(number, &Unit::ONE.scaled(factor)).into()),
    }
}

/// Refuses a text such as "3.10", which looks equal to 3.10 and never is.
fn equated(value: Value) -> Result<Value, Error> {
    match value.as_str().filter(|text| text.contains('.') && text.parse::<f64>().is_ok()) {
        Some(text) => Err(text_is_no_number(text)),
        None => Ok(value),
    }
}

/// Counts a function's own loop against the evaluation's step limit. An iteration counts as half a step, since it is
/// cheaper than one of MiniJinja's instructions.
fn consume_steps(state: &State, iterations: usize) -> Result<(), Error> {
    state.consume_fuel(iterations as u64 / 2)
}

fn range(state: &State, first: i64, second: Option<i64>, step: Option<i64>) -> Result<Vec<i64>, Error> {
    let (start, end) = second.map_or((0, first), |end| (first, end));
    let step = step.unwrap_or(1);
    if step == 0 {
        return Err(invalid("a range with a step of 0 never ends"));
    }
    let (start, step) = (i128::from(start), i128::from(step));
    let count = ((i128::from(end) - start + step - step.signum()) / step).max(0);
    if count > limits::AXIS_VALUES as i128 {
        return Err(invalid(format!("a range of {count} values is past the limit of {}", limits::AXIS_VALUES)));
    }
    consume_steps(state, count as usize)?;
    Ok((0..count).map(|index| (start + index * step) as i64).collect())
}

/// Returns the arguments or, if the only argument is a list, its items.
fn operands(state: &State, values: &[Value]) -> Result<Vec<Value>, Error> {
    let operands = match values {
        [list] if list.as_object().is_some() => list.try_iter()?.take(limits::AXIS_VALUES + 1).collect(),
        _ => values.to_vec(),
    };
    if operands.len() > limits::AXIS_VALUES {
        return Err(invalid(format!("a list is limited to {} values", limits::AXIS_VALUES)));
    }
    consume_steps(state, operands.len()).map(|()| operands)
}

/// The result is an integer for a power of two, so that it can be used as an index or a shift.
fn log2(number: f64) -> Value {
    let exponent = number.log2();
    if exponent.fract() == 0.0 { Value::from(exponent as i64) } else { Value::from(exponent) }
}

fn to_integer(number: f64) -> Result<i64, Error> {
    if number.abs() < i64::MAX as f64 {
        Ok(number as i64)
    } else {
        Err(invalid(format!("{number} doesn't fit in an integer")))
    }
}

fn product(state: &State, values: Rest<Value>) -> Result<i64, Error> {
    operands(state, &values)?.into_iter().try_fold(1_i64, |product, factor| {
        product.checked_mul(i64::try_from(factor)?).ok_or_else(|| invalid("the product doesn't fit in 64 bits"))
    })
}

fn ceil_div(dividend: i64, divisor: i64) -> Result<i64, Error> {
    let quotient =
        dividend.checked_div(divisor).ok_or_else(|| invalid(format!("can't divide {dividend} by {divisor}")))?;
    Ok(quotient + i64::from(dividend % divisor != 0 && (dividend < 0) == (divisor < 0)))
}

fn divisors(state: &State, number: i64) -> Result<Vec<i64>, Error> {
    if !(1..=1 << 48).contains(&number) {
        return Err(invalid(format!("divisors needs a number from 1 to 2^48, got {number}")));
    }
    consume_steps(state, number.isqrt() as usize)?;
    let mut divisors: Vec<i64> =
        (1..=number.isqrt()).filter(|low| number % low == 0).flat_map(|low| [low, number / low]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    Ok(divisors)
}

fn powers_of_two(first: i64, second: Option<i64>) -> Vec<i64> {
    let (min, max) = second.map_or((1, first), |max| (first, max));
    (0..63).map(|exponent| 1 << exponent).filter(|power| (min..=max).contains(power)).collect()
}

#[cfg(test)]
mod tests {
    use crate::config::expr::{Expr, Scope};

    fn evaluate(text: &str) -> Result<String, String> {
        let value = Expr::parse(text).unwrap().value(&Scope::default());
        value.map(|value| value.to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn functions_give_exact_values() {
        for (text, expected) in [
            ("range(3)", "[0,1,2]"),
            ("range(5, 0, -2)", "[5,3,1]"),
            ("range(2, 2)", "[]"),
            ("min(3, 1.5)", "1.5"),
            ("max([3, 7])", "7"),
            ("log2(1024)", "10"),
            ("ceil_div(7, 2)", "4"),
            ("ceil_div(-7, 2)", "-3"),
            ("divisors(36)", "[1,2,3,4,6,9,12,18,36]"),
            ("powers_of_two(3, 16)", "[4,8,16]"),
            ("product([2, 3, 7])", "42"),
        ] {
            assert_eq!(evaluate(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn functions_reject_arguments_without_a_result() {
        for text in [
            "range(0, 5, 0)",
            "range(10 ** 12)",
            "ceil_div(1, 0)",
            "divisors(0)",
            "log2(0)",
            "min([])",
            "sqrt(-1)",
            "max(range(1000000) + [1000000])",
        ] {
            assert!(evaluate(text).is_err(), "{text}");
        }
    }
}
