//! Evaluates claims and limits by interval arithmetic, since a measured figure is known only to lie in an interval.
//! Each operator is applied to the ends of its operands' intervals, so an answer is definite only if it holds for every
//! value in them.

use std::cell::Cell;

use minijinja::machinery::ast::{self, CallArg, UnaryOpKind};

use super::operators::{binary_symbol, comparisons};
use super::{Expr, MetricUnits, Names, Scope, from_jinja};
use crate::model::{Bindings, Error, Result, Value, limits};

/// The functions and filters that are monotonic on each side of 0.
const MONOTONIC: [&str; 12] =
    ["min", "max", "sum", "abs", "log", "log2", "exp", "sqrt", "floor", "ceil", "round", "int"];

/// What is known about a value.
#[derive(Debug, Clone, PartialEq)]
pub enum IntervalValue {
    Exactly(Value),
    Between(f64, f64),
    Unknown,
}

/// A reference to one figure of one point, such as `at(n=8).time`.
#[derive(Debug, Clone, PartialEq)]
pub struct PointLookup {
    /// The function that selects the point: `at` in the example. It is empty for the point that a limit is about.
    pub function: String,
    /// Its named arguments: `n=8` in the example.
    pub arguments: Bindings,
    pub column: String,
}

/// A compiled claim or limit.
#[derive(Debug, Clone)]
pub struct IntervalExpr(Term);

#[derive(Debug, Clone)]
enum Term {
    Constant(Value),
    Lookup(PointLookup),
    /// An expression over the names `_0`, `_1` and so on, the operands that they stand for, and whether the expression
    /// is monotonic on each side of 0. If it isn't, it can be evaluated only for exact operands.
    Apply(Expr, Vec<Term>, bool),
    /// The `and` of two conditions if the flag is true, and otherwise their `or`.
    Logic(bool, Box<[Term; 2]>),
    Equal(Box<[Term; 2]>),
    /// A comparison such as `_0 < _1`, its two sides, and whether it wants the left one to be the smaller.
    Order(Expr, Box<[Term; 2]>, bool),
    /// A condition, the value if it is true, and the value if it is false.
    IfElse(Box<[Term; 3]>),
}

impl IntervalValue {
    pub fn between(low: f64, high: f64) -> Self {
        if low == high { Self::Exactly(low.into()) } else { Self::Between(low, high) }
    }

    /// What is known about a value that is one of `values`.
    pub fn among(values: &[Value]) -> Self {
        let Some(first) = values.first() else { return Self::Unknown };
        if values.iter().all(|value| value == first) {
            return Self::Exactly(first.clone());
        }
        let widen = |(low, high): (f64, f64), value: &Value| value.as_f64().map(|it| (low.min(it), high.max(it)));
        values
            .iter()
            .try_fold((f64::MAX, f64::MIN), widen)
            .map_or(Self::Unknown, |(low, high)| Self::between(low, high))
    }

    fn truth(&self) -> Result<Option<bool>> {
        match self {
            Self::Exactly(Value::Bool(flag)) => Ok(Some(*flag)),
            Self::Unknown => Ok(None),
            _ => Err(Error::input("expected true or false").help("compare the figure, as in `best().speedup > 1.1`")),
        }
    }

    /// Whether both are numbers, and every possible value of this one is less than every possible value of `other`.
    fn is_below(&self, other: &Self) -> bool {
        self.bounds().zip(other.bounds()).is_some_and(|((_, high), (low, _))| high < low)
    }

    fn bounds(&self) -> Option<(f64, f64)> {
        match self {
            Self::Exactly(value) => value.as_f64().map(|number| (number, number)),
            Self::Between(low, high) => Some((*low, *high)),
            Self::Unknown => None,
        }
    }
}

impl IntervalExpr {
    /// Compiles a claim. `lookup_functions` names the functions that select a point, such as `at` and `best`.
    pub fn compile(text: &str, lookup_functions: &[&str], facts: &Bindings, units: &MetricUnits) -> Result<Self> {
        ClaimCompiler { lookup_functions, variables: &[], facts, terms: Cell::new(0) }.compile(text, units)
    }

    /// Compiles a condition on one point, whose columns are the `variables`. `baseline.NAME` is a lookup too.
    pub fn compile_for_point(text: &str, variables: &[String], facts: &Bindings, units: &MetricUnits) -> Result<Self> {
        ClaimCompiler { lookup_functions: &[], variables, facts, terms: Cell::new(0) }.compile(text, units)
    }

    /// The conditions that it joins with `and`, or that a chain such as `a < b < c` is made of.
    pub fn conjuncts(self) -> Vec<Self> {
        match self.0 {
            Term::Logic(true, sides) => (*sides).map(|side| Self(side).conjuncts()).concat(),
            Term::Constant(Value::Bool(true)) => Vec::new(),
            term => vec![Self(term)],
        }
    }

    /// If it is a comparison such as `a > b`, the side that must be the smaller and then the other.
    pub fn ordered_sides(&self) -> Option<[Self; 2]> {
        let Term::Order(_, sides, is_less) = &self.0 else { return None };
        Some(if *is_less { [0, 1] } else { [1, 0] }.map(|side| Self(sides[side].clone())))
    }

    pub fn as_lookup(&self) -> Option<&PointLookup> {
        if let Term::Lookup(lookup) = &self.0 { Some(lookup) } else { None }
    }

    pub fn value(&self, look_up: &mut dyn FnMut(&PointLookup) -> Result<IntervalValue>) -> Result<IntervalValue> {
        self.0.evaluate(look_up)
    }

    /// Whether the claim holds, or `None` if the intervals don't decide it. There is no short-circuiting: every lookup
    /// is made, in the order written.
    pub fn holds(&self, look_up: &mut dyn FnMut(&PointLookup) -> Result<IntervalValue>) -> Result<Option<bool>> {
        self.0.evaluate(look_up)?.truth()
    }
}

impl Term {
    fn evaluate(&self, look_up: &mut dyn FnMut(&PointLookup) -> Result<IntervalValue>) -> Result<IntervalValue> {
        let mut all = |terms: &[Self]| terms.iter().map(|term| term.evaluate(look_up)).collect::<Result<Vec<_>>>();
        let known =
            |truth: Option<bool>| truth.map_or(IntervalValue::Unknown, |flag| IntervalValue::Exactly(flag.into()));
        Ok(match self {
            Self::Constant(value) => IntervalValue::Exactly(value.clone()),
            Self::Lookup(lookup) => look_up(lookup)?,
            Self::Apply(expression, operands, is_monotonic) => apply(expression, &all(operands)?, *is_monotonic)?,
            Self::Order(comparison, sides, _) => apply(comparison, &all(&sides[..])?, true)?,
            Self::Logic(is_and, sides) => {
                let truths = all(&sides[..])?.iter().map(IntervalValue::truth).collect::<Result<Vec<_>>>()?;
                known(if truths.contains(&Some(!is_and)) { Some(!is_and) } else { truths[0].and(truths[1]) })
            }
            Self::Equal(sides) => known(match &all(&sides[..])?[..] {
                [IntervalValue::Exactly(left), IntervalValue::Exactly(right)] => Some(left.matches(right)),
                [left, right] if left.is_below(right) || right.is_below(left) => Some(false),
                _ => None,
            }),
            Self::IfElse(parts) => {
                let mut parts = all(&parts[..])?;
                parts[0].truth()?.map_or(IntervalValue::Unknown, |flag| parts.swap_remove(if flag { 1 } else { 2 }))
            }
        })
    }
}

/// Bounds an expression's value by evaluating it at the corners of its operands' intervals, and at 0 where an interval
/// contains it.
fn apply(expression: &Expr, operands: &[IntervalValue], is_monotonic: bool) -> Result<IntervalValue> {
    let names: Names = (0..operands.len()).map(|index| format!("_{index}")).collect();
    let at = |values: &[Value]| expression.value(&Scope::default().with(&names, values));
    let ends = |operand: &IntervalValue| match *operand {
        IntervalValue::Exactly(ref value) => vec![value.clone()],
        IntervalValue::Between(low, high) if is_monotonic && low < 0.0 && high > 0.0 => {
            [low, 0.0, high].map(Value::Float).into()
        }
        IntervalValue::Between(low, high) if is_monotonic => [low, high].map(Value::Float).into(),
        _ => Vec::new(),
    };
    let ends: Vec<Vec<Value>> = operands.iter().map(ends).collect();
    if ends.iter().any(Vec::is_empty) {
        expression.check_filters(&Scope::default().with(&names, &vec![Value::Int(1); names.len()]))?;
        return Ok(IntervalValue::Unknown);
    }
    let corners: Vec<Vec<Value>> = match &ends[..] {
        _ if ends.iter().all(|ends| ends.len() == 1) => return at(&ends.concat()).map(IntervalValue::Exactly),
        [only] => only.iter().map(|end| vec![end.clone()]).collect(),
        [left, right] => left.iter().flat_map(|a| right.iter().map(|b| vec![a.clone(), b.clone()])).collect(),
        // The functions that take more than two operands increase with each of them, so two corners are enough.
        _ => [<[Value]>::first, <[Value]>::last]
            .map(|end| ends.iter().filter_map(|ends| end(ends)).cloned().collect())
            .into(),
    };
    // An interval may include values for which a quotient or a logarithm is undefined.
    let values: Result<Vec<Value>> = corners.iter().map(|corner| at(corner)).collect();
    Ok(values.map_or(IntervalValue::Unknown, |values| IntervalValue::among(&values)))
}

struct ClaimCompiler<'a> {
    lookup_functions: &'a [&'a str],
    /// The columns that may be named without a lookup function. A claim has none.
    variables: &'a [String],
    facts: &'a Bindings,
    /// The number of terms compiled so far. The middle operand of `a < b < c` is compiled twice, so nested chains
    /// double in size at each level, and the length of the text is no bound.
    terms: Cell<usize>,
}

impl ClaimCompiler<'_> {
    fn compile(&self, text: &str, units: &MetricUnits) -> Result<IntervalExpr> {
        Expr::parse(text)?;
        let text = &*super::quantities::rewrite_expression(text, units, None)?.text;
        let tree = minijinja::machinery::parse_expr(text).map_err(|error| super::convert_error(&error))?;
        self.term(&tree).map(IntervalExpr)
    }

    /// What the expression is called in messages.
    fn kind(&self) -> &'static str {
        if self.variables.is_empty() { "claim" } else { "limit" }
    }

    fn is_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|known| known == name)
    }

    fn term(&self, tree: &ast::Expr<'_>) -> Result<Term> {
        self.terms.update(|terms| terms + 1);
        if self.terms.get() > limits::CHAIN_LENGTH {
            return Err(Error::input(format!("a {} is limited to {} operations", self.kind(), limits::CHAIN_LENGTH))
                .help(format!("split it into several {}s", self.kind())));
        }
        let column = |function: &str, column: &str| {
            Term::Lookup(PointLookup { function: function.into(), arguments: Bindings::new(), column: column.into() })
        };
        match tree {
            ast::Expr::Const(constant) => from_jinja(&constant.value).map(Term::Constant),
            ast::Expr::Var(name) if self.is_variable(name.id) => Ok(column("", name.id)),
            ast::Expr::Var(name) => self.fact(name.id),
            ast::Expr::GetAttr(node) => match &node.expr {
                ast::Expr::Var(table)
                    if table.id == "baseline" && !self.is_variable(table.id) && self.is_variable(node.name) =>
                {
                    Ok(column(table.id, node.name))
                }
                ast::Expr::Call(call) if self.lookup_function(call).is_some() => self.lookup(call, node.name),
                table => self.apply(&format!("@.{}", node.name), &[table], false),
            },
            ast::Expr::GetItem(node) => self.apply("@[@]", &[&node.expr, &node.subscript_expr], false),
            ast::Expr::List(_) => self.apply("@", &[tree], false),
            ast::Expr::UnaryOp(node) => {
                self.apply(if matches!(node.op, UnaryOpKind::Not) { "not @" } else { "-@" }, &[&node.expr], true)
            }
            ast::Expr::BinOp(node) => self.binary(binary_symbol(&node.op), &node.left, &node.right),
            ast::Expr::Compare(chain) => comparisons(chain).try_fold(Term::Constant(true.into()), |all, (op, a, b)| {
                Ok(Term::Logic(true, Box::new([all, self.binary(op, a, b)?])))
            }),
            ast::Expr::IfExpr(node) => {
                let otherwise = node.false_expr.as_ref().ok_or_else(|| Error::input("this `if` has no `else`"))?;
                let parts = [self.term(&node.test_expr)?, self.term(&node.true_expr)?, self.term(otherwise)?];
                Ok(Term::IfElse(Box::new(parts)))
            }
            ast::Expr::Call(call) => match (self.lookup_function(call), &call.expr) {
                (Some(function), _) => Err(Error::input(format!("`{function}(…)` is a whole point"))
                    .help(format!("name one of its columns, as in `{function}(…).time`"))),
                (None, ast::Expr::Var(function)) => {
                    super::KnownNames::default().with(self.lookup_functions).check(&[function.id.into()])?;
                    self.call(function.id, function.id, None, &call.args)
                }
                _ => Err(Error::input(format!("a {} can't call methods", self.kind()))),
            },
            ast::Expr::Filter(node) => {
                self.call(&format!("@ | {}", node.name), node.name, node.expr.as_ref(), &node.args)
            }
            ast::Expr::Test(node) => self.call(&format!("@ is {}", node.name), node.name, Some(&node.expr), &node.args),
            _ => Err(Error::input(format!("a {} can't hold slices, tuples or tables", self.kind()))),
        }
    }

    fn fact(&self, name: &str) -> Result<Term> {
        let help = if self.variables.is_empty() {
            format!("say at which point, as in `at(n=8).{name}` or `best().{name}`, or quote it if it is text")
        } else {
            "a limit reads the baseline's metrics with a dot, as in `baseline.time`".into()
        };
        let value = self.facts.get(name).ok_or_else(|| Error::input(format!("unknown name `{name}`")).help(help))?;
        Ok(Term::Constant(value.clone()))
    }

    /// The name of the function that is called, if it is one that selects a point.
    fn lookup_function<'t>(&self, call: &ast::Call<'t>) -> Option<&'t str> {
        let ast::Expr::Var(name) = &call.expr else { return None };
        Some(name.id).filter(|name| self.lookup_functions.contains(name))
    }

    fn lookup(&self, call: &ast::Call<'_>, column: &str) -> Result<Term> {
        let invalid = || {
            Error::input("a point is looked up by fixed values with names").help("write it like `at(n=8, real=true)`")
        };
        let named_value = |argument: &CallArg<'_>| {
            let CallArg::Kwarg(name, value) = argument else { return Err(invalid()) };
            match self.term(value)?.evaluate(&mut |_| Err(invalid()))? {
                IntervalValue::Exactly(value) => Ok(((*name).to_owned(), value)),
                _ => Err(invalid()),
            }
        };
        let function = self.lookup_function(call).unwrap_or_default().into();
        let arguments = call.args.iter().map(named_value).collect::<Result<_>>()?;
        Ok(Term::Lookup(PointLookup { function, arguments, column: column.into() }))
    }

    /// Compiles a call of the function, filter or test `name`. `head` is the pattern before its parentheses, and
    /// `first` is the operand on the left of a filter or a test.
    fn call<'t>(
        &self,
        head: &str,
        name: &str,
        first: Option<&ast::Expr<'t>>,
        arguments: &[CallArg<'t>],
    ) -> Result<Term> {
        let mut operands: Vec<_> = first.into_iter().collect();
        for argument in arguments {
            let CallArg::Pos(operand) = argument else {
                return Err(Error::input(format!("in a {}, `{name}` takes only plain arguments", self.kind())));
            };
            operands.push(operand);
        }
        self.apply(&format!("{head}({})", vec!["@"; arguments.len()].join(", ")), &operands, MONOTONIC.contains(&name))
    }

    fn binary(&self, symbol: &str, left: &ast::Expr<'_>, right: &ast::Expr<'_>) -> Result<Term> {
        let sides = || Ok::<_, Error>(Box::new([self.term(left)?, self.term(right)?]));
        match symbol {
            "and" | "or" => Ok(Term::Logic(symbol == "and", sides()?)),
            "==" => Ok(Term::Equal(sides()?)),
            "<" | "<=" | ">" | ">=" => {
                Ok(Term::Order(Expr::parse(&format!("_0 {symbol} _1"))?, sides()?, symbol.starts_with('<')))
            }
            "!=" => Ok(Term::Apply(Expr::parse("not _0")?, vec![Term::Equal(sides()?)], true)),
            _ => self.apply(&format!("@ {symbol} @"), &[left, right], !["%", "~", "in", "not in"].contains(&symbol)),
        }
    }

    /// Compiles an operation in which each `@` of `pattern` stands for one of `trees`. Each item of a list becomes a
    /// separate operand.
    fn apply(&self, pattern: &str, trees: &[&ast::Expr<'_>], is_monotonic: bool) -> Result<Term> {
        let (mut text, mut operands) = (pattern.to_owned(), Vec::new());
        let mut name = |tree: &ast::Expr<'_>| {
            operands.push(self.term(tree)?);
            Ok(format!("_{}", operands.len() - 1))
        };
        for tree in trees {
            let written = match tree {
                ast::Expr::List(list) => {
                    format!("[{}]", list.items.iter().map(&mut name).collect::<Result<Vec<_>>>()?.join(", "))
                }
                // The filter that guards a parameter may have `none` as an argument, which is no value.
                ast::Expr::Const(constant) if constant.value.is_none() => "none".into(),
                _ => name(tree)?,
            };
            text = text.replacen('@', &written, 1);
        }
        Ok(Term::Apply(Expr::parse(&text)?, operands, is_monotonic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `at().a` lies between 10 and 12, `b` between 11 and 13, and `c` between 20 and 21. `d` is unknown.
    fn holds(text: &str) -> Result<Option<bool>> {
        IntervalExpr::compile(text, &["at"], &Bindings::new(), &MetricUnits::default())?.holds(&mut |lookup| {
            Ok(match lookup.column.as_str() {
                "a" => IntervalValue::Between(10.0, 12.0),
                "b" => IntervalValue::Between(11.0, 13.0),
                "c" => IntervalValue::Between(20.0, 21.0),
                "name" => IntervalValue::Exactly("lxf".into()),
                _ => IntervalValue::Unknown,
            })
        })
    }

    #[test]
    fn an_answer_is_definite_only_if_it_holds_throughout_the_intervals() {
        for (text, expected) in [
            ("at().a < at().c", Some(true)),
            ("at().a < at().b", None),
            ("at().c / at().a > 2.2", Some(false)),
            ("at().c / at().a > 2", None),
            ("1.6 < at().c / at().a < 2.2", Some(true)),
            ("abs(at().a - 11) > 0.5", None),
            ("(at().a - 11) ** 2 > 0.5", None),
            ("1 / (at().a - 11) < 5", None),
            ("at().a == at().b", None),
            ("at().a != at().c", Some(true)),
            ("at().a in [11, 30]", None),
            ("max(at().a, at().b, at().c) >= 20 and [at().a, at().b] | min < 12.5", Some(true)),
            ("at().d > 0 and at().a > 50", Some(false)),
            ("at().d > 0 or not at().a > 50", Some(true)),
            ("at().d > 0 and at().a < 50", None),
            ("at().name in ['lxf', 'hll'] and at().name == 'lxf'", Some(true)),
            ("(at().a if at().name is startingwith('l') else at().c) < 15", Some(true)),
        ] {
            assert_eq!(holds(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn invalid_claims_are_rejected() {
        for text in
            ["at().a", "time < 3", "at() < 3", "at(8).a < 3", "at(n=at().a).a < 3", "mx(at().a) < 3", "at().d | lg < 3"]
        {
            assert!(holds(text).is_err(), "{text}");
        }
    }
}
