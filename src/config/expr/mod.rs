//! The expressions and templates of experiment files. They are MiniJinja, set up so that an undefined name is an error,
//! evaluation has a step limit, and nothing on the machine is accessible.
//!
//! An [`Expr`] is a bare expression such as `n * 2`, and a [`Template`] is text with `{{ }}` in it. Both are evaluated
//! in a [`Scope`]. [`KnownNames`] checks the names that they use before any values exist. Two more evaluators work on
//! MiniJinja's syntax tree: [`Arithmetic`] is a fast path for constraints, and [`IntervalExpr`] evaluates claims about
//! results that have confidence intervals.

mod arithmetic;
mod functions;
mod intervals;
mod known_names;
mod operators;
mod order;
mod quantities;
mod scale;
mod scope;
mod shell;
mod template;

use std::sync::{Arc, LazyLock};

use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, UndefinedBehavior};

pub use arithmetic::Arithmetic;
#[cfg(feature = "cli")]
pub use arithmetic::Operator;
pub use intervals::{IntervalExpr, IntervalValue, PointLookup};
pub use known_names::KnownNames;
pub use order::evaluation_order;
pub use scale::{MetricUnits, Scale};
pub use scope::{Names, Scope};
pub use template::Template;

use self::quantities::Rewritten;
use crate::model::{Error, Exact, Result, Value, limits};

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(false);
    environment.set_fuel(Some(limits::TEMPLATE_STEPS));
    environment.remove_global("debug");
    functions::install(&mut environment);
    environment
});

/// A compiled expression, written without `{{ }}`. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Expr(Arc<CompiledExpr>);

#[derive(Debug)]
struct CompiledExpr {
    text: String,
    program: minijinja::Expression<'static, 'static>,
    paths: Vec<String>,
    scale: Scale,
    /// The text as it is evaluated, if that depends on the units of metrics.
    converted: Option<String>,
}

impl Expr {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with_units(text, &MetricUnits::default(), None)
    }

    /// Parses an expression that may read metrics. Its quoted quantities are converted to their units, and a formula's
    /// result to the unit that it declares.
    pub fn parse_with_units(text: &str, units: &MetricUnits, result_unit: Option<&str>) -> Result<Self> {
        check_length(text.len())?;
        let Rewritten { text: rewritten, scale, is_converted } =
            quantities::rewrite_expression(text, units, result_unit)?;
        let converted = is_converted.then(|| rewritten.to_string());
        let program = ENVIRONMENT.compile_expression_owned(rewritten.into_owned()).map_err(|error| {
            let help = match ["{{", "&&", "||", "!"].into_iter().find(|mark| text.replace("!=", "").contains(mark)) {
                Some("{{") => "this is a bare expression: leave out the `{{ }}`",
                Some(_) => "logic is spelled `and`, `or` and `not`",
                None => "write an expression such as `width * height <= 1024`",
            };
            convert_error(&error).help(help)
        })?;
        let paths = sorted(program.undeclared_variables(true));
        Ok(Self(Arc::new(CompiledExpr { text: text.into(), program, paths, scale, converted })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// A text that changes whenever the expression's meaning does, which a metric's unit can also cause.
    pub fn meaning(&self) -> &str {
        self.0.converted.as_deref().unwrap_or(self.text())
    }

    /// What follows about the result's unit from the units of the metrics that it reads.
    pub fn scale(&self) -> &Scale {
        &self.0.scale
    }

    /// The names that the expression reads, with their attributes, such as `n` and `host.cores`.
    pub fn paths(&self) -> &[String] {
        &self.0.paths
    }

    /// The names that the expression reads, without their attributes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths().iter().map(|path| root_name(path))
    }

    pub fn value(&self, scope: &Scope) -> Result<Value> {
        from_jinja(&self.evaluate(scope)?)
    }

    /// Evaluates to a number, and also to the exact integer if the number is a rounded one. True and false count as 1
    /// and 0.
    pub fn number(&self, scope: &Scope) -> Result<(f64, Option<Exact>)> {
        let value = self.evaluate(scope)?;
        if let Some(integer) = value.is_integer().then(|| i128::try_from(value.clone()).ok()).flatten() {
            return Ok((integer as f64, Exact::of_integer(integer)));
        }
        let number = match from_jinja(&value)? {
            Value::Bool(flag) => f64::from(flag),
            value => value.as_f64().ok_or_else(|| Error::input(format!("expected a number, got `{value}`")))?,
        };
        Ok((number, None))
    }

    /// Evaluates a condition. A number counts as true unless it is 0.
    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        let value = self.evaluate(scope)?;
        match value.kind() {
            ValueKind::Bool | ValueKind::Number => Ok(value.is_true()),
            kind => Err(Error::input(format!("expected true or false, got {kind} `{value}`"))),
        }
    }

    /// Fails if the expression uses an unknown filter or test. MiniJinja finds those only while evaluating, so this
    /// evaluates with the placeholder values in `scope` and ignores every other error.
    pub fn check_filters(&self, scope: &Scope) -> Result<()> {
        let is_unknown = |kind| matches!(kind, ErrorKind::UnknownFilter | ErrorKind::UnknownTest);
        match self.0.program.eval(scope.root()) {
            Err(error) if is_unknown(error.kind()) => Err(convert_error(&error)),
            _ => Ok(()),
        }
    }

    fn evaluate(&self, scope: &Scope) -> Result<minijinja::Value> {
        self.0.program.eval(scope.root()).map_err(|error| convert_error(&error))
    }
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes <= limits::EXPRESSION_BYTES {
        return Ok(());
    }
    Err(Error::input(format!("an expression is limited to {} bytes", limits::EXPRESSION_BYTES))
        .help("name its parts under [derived]"))
}

/// The first name of a path: `host` for `host.cores`.
pub fn root_name(path: &str) -> &str {
    path.split_once('.').map_or(path, |(root, _)| root)
}

fn sorted(paths: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut paths: Vec<String> = paths.into_iter().collect();
    paths.sort();
    paths
}

fn convert_error(error: &minijinja::Error) -> Error {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => Error::input(format!("takes more than {} steps", limits::TEMPLATE_STEPS)),
        (ErrorKind::InvalidOperation, Some(detail)) => Error::input(detail),
        (kind, Some(detail)) => Error::input(format!("{kind}: {detail}")),
        (kind, None) => Error::input(kind),
    }
}

fn to_jinja(value: &Value) -> minijinja::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Text(text) => Arc::clone(text).into(),
        Value::List(items) => items.iter().map(to_jinja).collect::<Vec<_>>().into(),
        Value::Table(entries) => {
            minijinja::Value::from_pairs(entries.iter().map(|(name, value)| (name.as_str(), to_jinja(value))))
        }
    }
}

fn from_jinja(value: &minijinja::Value) -> Result<Value> {
    from_jinja_bounded(value, 0, &mut { limits::RESULT_VALUES })
}

/// Converts a value while enforcing the size limits. MiniJinja's lists can be lazy or share their items, so a value
/// that is small there can be huge here. `budget` is the [`limits::weight`] that the result may still use.
fn from_jinja_bounded(value: &minijinja::Value, depth: usize, budget: &mut usize) -> Result<Value> {
    let items = || {
        let items = value.try_iter().map_err(|error| convert_error(&error))?;
        let items: Vec<_> = items.take(limits::AXIS_VALUES + 1).collect();
        if items.len() > limits::AXIS_VALUES || depth > limits::NESTING {
            let (values, depth) = (limits::AXIS_VALUES, limits::NESTING);
            return Err(Error::input(format!("a list is limited to {values} values, {depth} deep")));
        }
        Ok(items)
    };
    consume_budget(budget, 1 + value.as_str().map_or(0, str::len) / size_of::<Value>())?;
    match value.kind() {
        ValueKind::Bool => Ok(Value::Bool(value.is_true())),
        ValueKind::Number if value.is_integer() => {
            value.as_i64().map(Value::Int).ok_or_else(|| Error::input(format!("{value} doesn't fit in 64 bits")))
        }
        ValueKind::Number => match f64::try_from(value.clone()) {
            Ok(number) if number.is_finite() => Ok(Value::Float(number)),
            _ => Err(Error::input(format!("the result is {value}, not a finite number"))),
        },
        ValueKind::String => Ok(value.as_str().unwrap_or_default().into()),
        ValueKind::Seq | ValueKind::Iterable => items()?
            .iter()
            .map(|item| from_jinja_bounded(item, depth + 1, budget))
            .collect::<Result<_>>()
            .map(Value::List),
        ValueKind::Map => {
            let entry = |key: &minijinja::Value| {
                let name = from_jinja_bounded(key, depth + 1, budget)?.to_string();
                Ok((name, from_jinja_bounded(&value.get_item(key).unwrap_or_default(), depth + 1, budget)?))
            };
            Ok(Value::Table(Arc::new(items()?.iter().map(entry).collect::<Result<_>>()?)))
        }
        _ => Err(Error::input("the expression has no value")
            .help("check its indices and keys, and that each `if` has an `else`")),
    }
}

/// Subtracts `weight` from a budget that started at [`limits::RESULT_VALUES`], and fails if too little is left.
pub fn consume_budget(budget: &mut usize, weight: usize) -> Result<()> {
    let too_large = || Error::input(format!("a result is limited to {} values in all", limits::RESULT_VALUES));
    *budget = budget.checked_sub(weight).ok_or_else(too_large)?;
    Ok(())
}
