//! Expressions and templates: MiniJinja, strict about undefined names, with no access to the machine.

mod arithmetic;
mod helpers;
mod order;
mod quantities;
mod scope;
mod shell;
mod template;
mod uncertain;
mod vocabulary;

use std::sync::{Arc, LazyLock};

use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, UndefinedBehavior};

pub use arithmetic::Arithmetic;
pub use order::evaluation_order;
pub use scope::{Names, Scope};
pub use template::Template;
pub use uncertain::{Known, Lookup, Uncertain};
pub use vocabulary::Vocabulary;

use crate::model::{Error, Result, Value, limits};

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(false);
    environment.set_fuel(Some(limits::TEMPLATE_STEPS));
    environment.remove_global("debug");
    helpers::install(&mut environment);
    environment
});

/// A compiled bare expression.
#[derive(Debug, Clone)]
pub struct Expr(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    text: String,
    program: minijinja::Expression<'static, 'static>,
    paths: Vec<String>,
}

impl Expr {
    pub fn parse(text: &str) -> Result<Self> {
        check_length(text.len())?;
        let program =
            ENVIRONMENT.compile_expression_owned(quantities::in_numbers(text).into_owned()).map_err(|error| {
                let error = explain(&error);
                match ["{{", "&&", "||", "!"].into_iter().find(|mark| text.replace("!=", "").contains(mark)) {
                    Some("{{") => error.help("this is a bare expression: leave out the `{{ }}`"),
                    Some(_) => error.help("logic is spelled `and`, `or` and `not`"),
                    None => error.help("write an expression such as `width * height <= 1024`"),
                }
            })?;
        let paths = sorted(program.undeclared_variables(true));
        Ok(Self(Arc::new(Compiled { text: text.into(), program, paths })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The names that it reads, with their attributes: `n`, `host.cores`.
    pub fn paths(&self) -> &[String] {
        &self.0.paths
    }

    /// The names that it reads, without attributes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths().iter().map(|path| root(path))
    }

    pub fn value(&self, scope: &Scope) -> Result<Value> {
        from_engine(&self.evaluate(scope)?)
    }

    pub fn number(&self, scope: &Scope) -> Result<f64> {
        match self.value(scope)? {
            Value::Bool(flag) => Ok(f64::from(flag)),
            value => value.as_f64().ok_or_else(|| Error::input(format!("expected a number, got `{value}`"))),
        }
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        let value = self.evaluate(scope)?;
        match value.kind() {
            ValueKind::Bool | ValueKind::Number => Ok(value.is_true()),
            kind => Err(Error::input(format!("expected true or false, got {kind} `{value}`"))),
        }
    }

    /// Finds unknown filters and tests, which only evaluating shows, ahead of having real values.
    pub fn rehearse(&self, scope: &Scope) -> Result<()> {
        match self.0.program.eval(scope.root()) {
            Err(error) if matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest) => {
                Err(explain(&error))
            }
            _ => Ok(()),
        }
    }

    fn evaluate(&self, scope: &Scope) -> Result<minijinja::Value> {
        self.0.program.eval(scope.root()).map_err(|error| explain(&error))
    }
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes <= limits::EXPRESSION_BYTES {
        return Ok(());
    }
    Err(Error::input(format!("an expression is limited to {} bytes", limits::EXPRESSION_BYTES))
        .help("name its parts under [derived]"))
}

/// `host` of `host.cores`.
pub fn root(path: &str) -> &str {
    path.split_once('.').map_or(path, |(root, _)| root)
}

fn sorted(paths: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut paths: Vec<String> = paths.into_iter().collect();
    paths.sort();
    paths
}

fn explain(error: &minijinja::Error) -> Error {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => Error::input(format!("takes more than {} steps", limits::TEMPLATE_STEPS)),
        (ErrorKind::InvalidOperation, Some(detail)) => Error::input(detail),
        (kind, Some(detail)) => Error::input(format!("{kind}: {detail}")),
        (kind, None) => Error::input(kind),
    }
}

fn to_engine(value: &Value) -> minijinja::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Text(text) => Arc::clone(text).into(),
        Value::List(items) => items.iter().map(to_engine).collect::<Vec<_>>().into(),
        Value::Table(entries) => {
            minijinja::Value::from_pairs(entries.iter().map(|(name, value)| (name.as_str(), to_engine(value))))
        }
    }
}

fn from_engine(value: &minijinja::Value) -> Result<Value> {
    convert(value, 0, &mut { limits::RESULT_VALUES })
}

/// The engine's lists may be lazy or shared, so one that is small there can be vast here. `room` is the weight left.
fn convert(value: &minijinja::Value, depth: usize, room: &mut usize) -> Result<Value> {
    let items = || {
        let items = value.try_iter().map_err(|error| explain(&error))?;
        let items: Vec<_> = items.take(limits::AXIS_VALUES + 1).collect();
        if items.len() > limits::AXIS_VALUES || depth > limits::NESTING {
            return Err(Error::input(format!(
                "a list is limited to {} values, {} deep",
                limits::AXIS_VALUES,
                limits::NESTING
            )));
        }
        Ok(items)
    };
    take_room(room, 1 + value.as_str().map_or(0, str::len) / size_of::<Value>())?;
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
        ValueKind::Seq | ValueKind::Iterable => {
            items()?.iter().map(|item| convert(item, depth + 1, room)).collect::<Result<_>>().map(Value::List)
        }
        ValueKind::Map => {
            let entry = |key: &minijinja::Value| {
                let name = convert(key, depth + 1, room)?.to_string();
                Ok((name, convert(&value.get_item(key).unwrap_or_default(), depth + 1, room)?))
            };
            Ok(Value::Table(Arc::new(items()?.iter().map(entry).collect::<Result<_>>()?)))
        }
        _ => Err(Error::input("the expression has no value")
            .help("check its indices and keys, and that each `if` has an `else`")),
    }
}

/// Takes a weight from what is left of [`limits::RESULT_VALUES`].
pub fn take_room(room: &mut usize, weight: usize) -> Result<()> {
    let too_large = || Error::input(format!("a result is limited to {} values in all", limits::RESULT_VALUES));
    *room = room.checked_sub(weight).ok_or_else(too_large)?;
    Ok(())
}
