//! Writes a [`LookupTable`] as C: a table of settings, and a function that searches it by the rules of the store.

use std::cmp::Ordering;

use minijinja::{Environment, context};

use crate::config::experiment::Experiment;
use crate::config::expr::{Arithmetic, Operator};
use crate::model::{Key, Value, c_text};
use crate::workflow::store::{Borrowing, DISTANCE_SCALE, Lending, LookupTable};

/// The names that the function needs, and that none of its arguments may hide.
const LIBRARY_NAMES: &str = "asinh defined fabs floor strcmp";

/// A member of the table's `struct`: a parameter or a derived value.
struct Field<'t> {
    slot: usize,
    /// Its name in the experiment.
    name: &'t String,
    identifier: String,
    kind: Kind,
    /// Writes a value as text, for a field of that kind.
    label: Box<dyn Fn(&Value) -> String + 't>,
}

/// The C type that holds all of a field's values.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Bool,
    Integer,
    Float,
    /// Lists of this many integers.
    Array(usize),
    Text,
}

struct LookupWriter<'t> {
    experiment: &'t Experiment,
    table: &'t LookupTable,
    /// What the names in the header start with.
    prefix: &'t str,
    fields: Vec<Field<'t>>,
    /// The parameters in which the nearest row may differ from the problem.
    borrowable: &'t [String],
    conditions: &'t [Arithmetic],
}

/// The C code, in which every name starts with `prefix`.
pub fn c_lookup(experiment: &Experiment, table: &LookupTable, prefix: &str) -> String {
    let (borrowable, conditions) = match &table.borrowing {
        Borrowing::Nearest { params, conditions } => (&params[..], &conditions[..]),
        _ => (&[][..], &[][..]),
    };
    // A row can't hold a derived value that changes with the problem that borrows it.
    let (layout, changing) = (&experiment.layout, experiment.grid.slots_depending_on(borrowable));
    let is_wanted = |(slot, name): &(usize, &String)| {
        layout.per.contains(name)
            || experiment.is_tuned(name)
            || (layout.derived.contains(name) && !changing.contains(slot))
    };
    let (mut fields, mut taken) = (Vec::new(), Vec::from_iter(LIBRARY_NAMES.split(' ').map(String::from)));
    for (slot, name) in experiment.grid.names().iter().enumerate().filter(is_wanted) {
        let (values, identifier) = (table.values(experiment, slot), c_text::new_identifier(name, &mut taken));
        let kind = Kind::of(values.clone(), layout.per.contains(name));
        fields.push(Field { slot, name, identifier, kind, label: Box::new(Value::labeller(values)) });
    }
    let code = LookupWriter { experiment, table, prefix, fields, borrowable, conditions }.render();
    // The guard depends on the code, so that two different tables of one name are an error, and neither is skipped.
    code.replace("@GUARD@", &format!("{prefix}_table_{:.8}", Key::of(&code).to_string()))
}

impl Kind {
    /// A problem's list is passed as text, which needs no length.
    fn of<'v>(values: impl Iterator<Item = &'v Value>, names_problem: bool) -> Self {
        let kind = |value: &Value| match value {
            Value::Bool(_) => Self::Bool,
            Value::Int(_) => Self::Integer,
            Value::Float(_) => Self::Float,
            Value::List(items)
                if !names_problem && !items.is_empty() && items.iter().all(|it| matches!(it, Value::Int(_))) =>
            {
                Self::Array(items.len())
            }
            _ => Self::Text,
        };
        let common = |a, b| match (a, b) {
            _ if a == b => a,
            (Self::Integer, Self::Float) | (Self::Float, Self::Integer) => Self::Float,
            _ => Self::Text,
        };
        values.map(kind).reduce(common).unwrap_or(Self::Text)
    }
}

impl Field<'_> {
    fn declaration(&self) -> String {
        let name = &self.identifier;
        match self.kind {
            Kind::Bool => format!("int {name}"),
            Kind::Integer => format!("long long {name}"),
            Kind::Float => format!("double {name}"),
            Kind::Array(length) => format!("long long {name}[{length}]"),
            Kind::Text => format!("const char *{name}"),
        }
    }

    fn literal(&self, value: &Value) -> String {
        match (self.kind, value.as_f64()) {
            (Kind::Text, _) => c_text::string(&(self.label)(value)),
            (Kind::Float, Some(number)) => c_text::literal(&number.into()),
            _ => c_text::literal(value),
        }
    }

    fn in_row(&self) -> String {
        format!("runner_row->{}", self.identifier)
    }

    /// The condition that the function's argument equals `other`.
    fn equals(&self, other: &str) -> String {
        let name = &self.identifier;
        match self.kind {
            Kind::Text => format!("!strcmp({name}, {other})"),
            Kind::Bool => format!("!{name} == !{other}"),
            _ => format!("{name} == {other}"),
        }
    }
}

impl<'t> LookupWriter<'t> {
    fn render(&self) -> String {
        let (layout, rows) = (&self.experiment.layout, &self.table.rows);
        let is_ignored = |name: &String| self.experiment.objective.ignore.as_slice().contains(name);
        let arguments = || self.arguments(|_| true);
        let row = |point: &[Value]| Vec::from_iter(self.fields.iter().map(|it| it.literal(&point[it.slot]))).join(", ");
        let stale =
            self.table.stale.iter().map(|problem| all(arguments().map(|it| it.equals(&it.literal(&problem[it.name])))));
        let gap = |field: &Field<'_>| match field.kind {
            Kind::Integer | Kind::Float => {
                format!("fabs(asinh((double){}) - asinh((double){}))", field.identifier, field.in_row())
            }
            _ => format!("!({})", field.equals(&field.in_row())),
        };
        let gaps = Vec::from_iter(self.arguments(|name| self.borrowable.contains(name)).map(gap));
        let lending =
            |lending| [Lending::Never, Lending::IfAllowed, Lending::Always].iter().position(|it| *it == lending);
        let allowed = Vec::from_iter(self.conditions.iter().map(|it| self.condition(it))).join(" && ");
        let refusal = if let Borrowing::Unknown(reason) = &self.table.borrowing {
            Some(c_text::comment_text(reason))
        } else {
            None
        };
        let values = context! {
            prefix => self.prefix,
            scale => format!("{DISTANCE_SCALE:e}"),
            identifiers => Vec::from_iter(self.fields.iter().map(|field| field.identifier.clone())),
            fields => Vec::from_iter(self.fields.iter().map(Field::declaration)),
            rows => Vec::from_iter(rows.iter().map(|it| row(&it.point))),
            lending => Vec::from_iter(rows.iter().filter_map(|it| lending(it.lending))),
            arguments => Vec::from_iter(arguments().map(Field::declaration)),
            has_text => arguments().any(|field| field.kind == Kind::Text),
            is_same => self.matches_row(|_| true),
            stale => Vec::from_iter(stale),
            borrowable => self.borrowable.join(" and "),
            is_alike => self.matches_row(|name| !self.borrowable.contains(name)),
            is_listed => self.matches_row(|name| layout.across.contains(name)),
            is_same_across => self.matches_row(|name| layout.across.contains(name) && !is_ignored(name)),
            has_numbers => gaps.iter().any(|gap| !gap.starts_with('!')),
            divides => allowed.contains("&runner_ok"),
            gaps, allowed, refusal,
        };
        Environment::new().render_str(include_str!("c_lookup.h.jinja"), values).expect("the template is valid") + "\n"
    }

    /// Those of the function's arguments whose names pass a test.
    fn arguments(&self, test: impl Fn(&String) -> bool) -> impl Iterator<Item = &Field<'t>> {
        self.fields.iter().filter(move |field| self.experiment.layout.per.contains(field.name) && test(field.name))
    }

    /// The condition that those arguments equal the row's. It is empty if there are none.
    fn matches_row(&self, test: impl Fn(&String) -> bool) -> String {
        all(self.arguments(test).map(|field| field.equals(&field.in_row())))
    }

    /// A constraint as a C condition.
    fn condition(&self, expression: &Arithmetic) -> String {
        let (operator, [left, right]) = match expression {
            Arithmetic::Not(inner) => return format!("!({})", self.condition(inner)),
            Arithmetic::Binary(operator, operands) => (*operator, &**operands),
            _ => return format!("{} != 0", self.number(expression)),
        };
        let compare = |symbol: &str| format!("{} {symbol} {}", self.number(left), self.number(right));
        match operator {
            Operator::And => format!("({} && {})", self.condition(left), self.condition(right)),
            Operator::Or => format!("({} || {})", self.condition(left), self.condition(right)),
            Operator::Compare(Ordering::Less, holds) => compare(if holds { "<" } else { ">=" }),
            Operator::Compare(Ordering::Equal, holds) => compare(if holds { "==" } else { "!=" }),
            Operator::Compare(Ordering::Greater, holds) => compare(if holds { ">" } else { "<=" }),
            _ => format!("{} != 0", self.number(expression)),
        }
    }

    /// A part of a constraint as a C expression of type `double`, at the row's setting and the problem asked for.
    fn number(&self, expression: &Arithmetic) -> String {
        let (operator, [left, right]) = match expression {
            Arithmetic::Constant(number) => return format!("{number:?}"),
            Arithmetic::Slot(slot) => return self.checked(&self.variable(*slot)),
            Arithmetic::Not(_) => return format!("(double)({})", self.condition(expression)),
            Arithmetic::Binary(operator, operands) => (*operator, operands.each_ref().map(|it| self.number(it))),
        };
        let call = |function: &str| format!("{}_{function}({left}, {right}, &runner_ok)", self.prefix);
        match operator {
            Operator::Add => self.checked(&format!("{left} + {right}")),
            Operator::Subtract => self.checked(&format!("{left} - {right}")),
            Operator::Multiply => self.checked(&format!("{left} * {right}")),
            Operator::Divide => call("divide"),
            Operator::FloorDivide => call("floor_divide"),
            Operator::Remainder => call("remainder"),
            Operator::And => format!("({left} != 0 ? {right} : 0.0)"),
            Operator::Or => format!("({left} != 0 ? {left} : {right})"),
            Operator::Compare(..) => format!("(double)({})", self.condition(expression)),
        }
    }

    /// A number, with a check that it is too small for a `double` to have rounded it.
    fn checked(&self, number: &str) -> String {
        format!("{}_checked({number}, &runner_is_exact)", self.prefix)
    }

    fn variable(&self, slot: usize) -> String {
        match self.fields.iter().find(|field| field.slot == slot) {
            Some(field) if self.borrowable.contains(field.name) => format!("(double){}", field.identifier),
            Some(field) => format!("(double){}", field.in_row()),
            // A constant has no field.
            None => format!("(double){}", c_text::literal(&self.table.rows[0].point[slot])),
        }
    }
}

fn all(conditions: impl Iterator<Item = String>) -> String {
    Vec::from_iter(conditions).join(" && ")
}
