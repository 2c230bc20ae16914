//! Expressions over figures that are known only to lie in intervals. Each operator is applied to
//! the ends of its operands' intervals, so an answer is definite only if it holds throughout them.

use std::cell::Cell;

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, UnaryOpKind};

use super::{Expr, Names, Scope, from_engine};
use crate::model::{Bindings, Error, Result, Value, limits};

/// Functions and filters that never turn round, except at 0.
const STEADY: [&str; 12] = ["min", "max", "sum", "abs", "log", "log2", "exp", "sqrt", "floor", "ceil", "round", "int"];

#[derive(Debug, Clone, PartialEq)]
pub enum Known {
    Exactly(Value),
    Between(f64, f64),
    Nothing,
}

/// `finder(pins).column`.
#[derive(Debug, Clone, PartialEq)]
pub struct Lookup {
    pub finder: String,
    pub pins: Bindings,
    pub column: String,
}

#[derive(Debug, Clone)]
pub struct Uncertain(Term);

#[derive(Debug, Clone)]
enum Term {
    Constant(Value),
    Lookup(Lookup),
    /// An expression over `_0`, `_1` and so on, and whether its extremes lie at their ends.
    Apply(Expr, Vec<Term>, bool),
    /// Both of two conditions or, with `false`, either.
    Logic(bool, Box<[Term; 2]>),
    Equal(Box<[Term; 2]>),
    Choice(Box<[Term; 3]>),
}

impl Known {
    pub fn between(low: f64, high: f64) -> Self {
        if low == high { Self::Exactly(low.into()) } else { Self::Between(low, high) }
    }

    /// What is known of a value that is one of these.
    pub fn among(values: &[Value]) -> Self {
        match values.iter().map(Value::as_f64).collect::<Option<Vec<f64>>>() {
            _ if values.is_empty() => Self::Nothing,
            _ if values.iter().all(|value| *value == values[0]) => Self::Exactly(values[0].clone()),
            Some(numbers) => Self::between(
                numbers.iter().copied().fold(f64::MAX, f64::min),
                numbers.iter().copied().fold(f64::MIN, f64::max),
            ),
            None => Self::Nothing,
        }
    }

    fn truth(&self) -> Result<Option<bool>> {
        match self {
            Self::Exactly(Value::Bool(flag)) => Ok(Some(*flag)),
            Self::Nothing => Ok(None),
            _ => Err(Error::input("expected true or false").help("compare the figure, as in `best().speedup > 1.1`")),
        }
    }

    fn span(&self) -> Option<(f64, f64)> {
        match self {
            Self::Exactly(value) => value.as_f64().map(|number| (number, number)),
            Self::Between(low, high) => Some((*low, *high)),
            Self::Nothing => None,
        }
    }
}

impl Uncertain {
    /// `finders` name the functions that look a point up.
    pub fn compile(text: &str, finders: &[&str], facts: &Bindings) -> Result<Self> {
        let text = &*super::quantities::in_numbers(text);
        Expr::parse(text)?;
        let tree = minijinja::machinery::parse_expr(text).map_err(|error| super::explain(&error))?;
        Compiler { finders, facts, terms: Cell::new(0) }.term(&tree).map(Self)
    }

    /// Whether it holds, where the intervals tell. Every lookup in it is made, in the order written.
    pub fn holds(&self, look_up: &mut dyn FnMut(&Lookup) -> Result<Known>) -> Result<Option<bool>> {
        self.0.evaluate(look_up)?.truth()
    }
}

impl Term {
    fn evaluate(&self, look_up: &mut dyn FnMut(&Lookup) -> Result<Known>) -> Result<Known> {
        let mut all = |terms: &[Self]| terms.iter().map(|term| term.evaluate(look_up)).collect::<Result<Vec<_>>>();
        let known = |truth: Option<bool>| truth.map_or(Known::Nothing, |flag| Known::Exactly(flag.into()));
        Ok(match self {
            Self::Constant(value) => Known::Exactly(value.clone()),
            Self::Lookup(lookup) => look_up(lookup)?,
            Self::Apply(expression, operands, is_steady) => apply(expression, &all(operands)?, *is_steady)?,
            Self::Logic(both, sides) => {
                let truths = all(&sides[..])?.iter().map(Known::truth).collect::<Result<Vec<_>>>()?;
                known(if truths.contains(&Some(!both)) { Some(!both) } else { truths[0].and(truths[1]) })
            }
            Self::Equal(sides) => known(match &all(&sides[..])?[..] {
                [Known::Exactly(left), Known::Exactly(right)] => Some(left.matches(right)),
                sides => {
                    sides[0].span().zip(sides[1].span()).and_then(|(a, b)| (a.1 < b.0 || b.1 < a.0).then_some(false))
                }
            }),
            Self::Choice(parts) => {
                let mut parts = all(&parts[..])?;
                parts[0].truth()?.map_or(Known::Nothing, |flag| parts.swap_remove(if flag { 1 } else { 2 }))
            }
        })
    }
}

fn apply(expression: &Expr, operands: &[Known], is_steady: bool) -> Result<Known> {
    let names: Names = (0..operands.len()).map(|index| format!("_{index}")).collect();
    let at = |values: &[Value]| expression.value(&Scope::default().with(&names, values));
    let ends = |operand: &Known| match *operand {
        Known::Exactly(ref value) => vec![value.clone()],
        Known::Between(low, high) if is_steady => [Some(low), (low < 0.0 && high > 0.0).then_some(0.0), Some(high)]
            .into_iter()
            .flatten()
            .map(Value::Float)
            .collect(),
        _ => Vec::new(),
    };
    let ends: Vec<Vec<Value>> = operands.iter().map(ends).collect();
    if ends.iter().any(Vec::is_empty) {
        expression.rehearse(&Scope::default().with(&names, &vec![Value::Int(1); names.len()]))?;
        return Ok(Known::Nothing);
    }
    let corners: Vec<Vec<Value>> = match &ends[..] {
        _ if ends.iter().all(|ends| ends.len() == 1) => return at(&ends.concat()).map(Known::Exactly),
        [only] => only.iter().map(|end| vec![end.clone()]).collect(),
        [left, right] => left.iter().flat_map(|a| right.iter().map(|b| vec![a.clone(), b.clone()])).collect(),
        // What takes more operands grows with each of them.
        _ => [<[Value]>::first, <[Value]>::last]
            .map(|end| ends.iter().filter_map(|ends| end(ends)).cloned().collect())
            .into(),
    };
    // An interval may reach past where a quotient or a logarithm has a value.
    let values: Result<Vec<Value>> = corners.iter().map(|corner| at(corner)).collect();
    Ok(values.map_or(Known::Nothing, |values| Known::among(&values)))
}

struct Compiler<'a> {
    finders: &'a [&'a str],
    facts: &'a Bindings,
    /// The middle of a chain of comparisons counts twice, so nested chains double at each level.
    terms: Cell<usize>,
}

impl Compiler<'_> {
    fn term(&self, tree: &ast::Expr<'_>) -> Result<Term> {
        self.terms.update(|terms| terms + 1);
        if self.terms.get() > limits::CHAIN {
            return Err(Error::input(format!("a claim is limited to {} operations", limits::CHAIN))
                .help("split it into several claims"));
        }
        match tree {
            ast::Expr::Const(constant) => from_engine(&constant.value).map(Term::Constant),
            ast::Expr::Var(name) => self.facts.get(name.id).cloned().map(Term::Constant).ok_or_else(|| {
                Error::input(format!("unknown name `{}`", name.id)).help(format!(
                    "say at which point, as in `at(n=8).{0}` or `best().{0}`, or quote it if it is text",
                    name.id
                ))
            }),
            ast::Expr::GetAttr(node) => match &node.expr {
                ast::Expr::Call(call) if self.finder(call).is_some() => self.lookup(call, node.name),
                table => self.apply(&format!("@.{}", node.name), &[table], false),
            },
            ast::Expr::GetItem(node) => self.apply("@[@]", &[&node.expr, &node.subscript_expr], false),
            ast::Expr::List(_) => self.apply("@", &[tree], false),
            ast::Expr::UnaryOp(node) => {
                self.apply(if matches!(node.op, UnaryOpKind::Not) { "not @" } else { "-@" }, &[&node.expr], true)
            }
            ast::Expr::BinOp(node) => self.binary(binary_symbol(&node.op), &node.left, &node.right),
            ast::Expr::Compare(chain) => {
                let lefts = [&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr));
                lefts.zip(&chain.ops).try_fold(Term::Constant(true.into()), |earlier, (left, link)| {
                    Ok(Term::Logic(
                        true,
                        Box::new([earlier, self.binary(comparison_symbol(&link.op), left, &link.expr)?]),
                    ))
                })
            }
            ast::Expr::IfExpr(node) => {
                let otherwise = node.false_expr.as_ref().ok_or_else(|| Error::input("this `if` has no `else`"))?;
                Ok(Term::Choice(Box::new([
                    self.term(&node.test_expr)?,
                    self.term(&node.true_expr)?,
                    self.term(otherwise)?,
                ])))
            }
            ast::Expr::Call(call) => match (self.finder(call), &call.expr) {
                (Some(finder), _) => Err(Error::input(format!("`{finder}(…)` is a whole point"))
                    .help(format!("name one of its columns, as in `{finder}(…).time`"))),
                (None, ast::Expr::Var(function)) => {
                    super::Vocabulary::default().with(self.finders).check(&[function.id.into()])?;
                    self.call(function.id, function.id, None, &call.args)
                }
                _ => Err(Error::input("a claim can't call methods")),
            },
            ast::Expr::Filter(node) => {
                self.call(&format!("@ | {}", node.name), node.name, node.expr.as_ref(), &node.args)
            }
            ast::Expr::Test(node) => self.call(&format!("@ is {}", node.name), node.name, Some(&node.expr), &node.args),
            _ => Err(Error::input("a claim can't hold slices, tuples or tables")),
        }
    }

    fn finder<'t>(&self, call: &ast::Call<'t>) -> Option<&'t str> {
        if let ast::Expr::Var(name) = &call.expr {
            Some(name.id).filter(|name| self.finders.contains(name))
        } else {
            None
        }
    }

    fn lookup(&self, call: &ast::Call<'_>, column: &str) -> Result<Term> {
        let refusal = || {
            Error::input("a point is looked up by fixed values with names").help("write it like `at(n=8, real=true)`")
        };
        let pin = |argument: &CallArg<'_>| {
            let CallArg::Kwarg(name, value) = argument else { return Err(refusal()) };
            match self.term(value)?.evaluate(&mut |_| Err(refusal()))? {
                Known::Exactly(value) => Ok(((*name).to_owned(), value)),
                _ => Err(refusal()),
            }
        };
        let pins = call.args.iter().map(pin).collect::<Result<_>>()?;
        Ok(Term::Lookup(Lookup { finder: self.finder(call).unwrap_or_default().into(), pins, column: column.into() }))
    }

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
                return Err(Error::input(format!("in a claim, `{name}` takes only plain arguments")));
            };
            operands.push(operand);
        }
        self.apply(&format!("{head}({})", vec!["@"; arguments.len()].join(", ")), &operands, STEADY.contains(&name))
    }

    fn binary(&self, symbol: &str, left: &ast::Expr<'_>, right: &ast::Expr<'_>) -> Result<Term> {
        let sides = || Ok::<_, Error>(Box::new([self.term(left)?, self.term(right)?]));
        match symbol {
            "and" | "or" => Ok(Term::Logic(symbol == "and", sides()?)),
            "==" => Ok(Term::Equal(sides()?)),
            "!=" => Ok(Term::Apply(Expr::parse("not _0")?, vec![Term::Equal(sides()?)], true)),
            _ => self.apply(&format!("@ {symbol} @"), &[left, right], !["%", "~", "in", "not in"].contains(&symbol)),
        }
    }

    /// Each `@` of `pattern` stands for an operand. The items of a list are operands of their own.
    fn apply(&self, pattern: &str, trees: &[&ast::Expr<'_>], is_steady: bool) -> Result<Term> {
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
                _ => name(tree)?,
            };
            text = text.replacen('@', &written, 1);
        }
        Ok(Term::Apply(Expr::parse(&text)?, operands, is_steady))
    }
}

fn binary_symbol(operator: &BinOpKind) -> &'static str {
    match operator {
        BinOpKind::Eq => "==",
        BinOpKind::Ne => "!=",
        BinOpKind::Lt => "<",
        BinOpKind::Lte => "<=",
        BinOpKind::Gt => ">",
        BinOpKind::Gte => ">=",
        BinOpKind::In => "in",
        BinOpKind::ScAnd => "and",
        BinOpKind::ScOr => "or",
        BinOpKind::Add => "+",
        BinOpKind::Sub => "-",
        BinOpKind::Mul => "*",
        BinOpKind::Div => "/",
        BinOpKind::FloorDiv => "//",
        BinOpKind::Rem => "%",
        BinOpKind::Pow => "**",
        BinOpKind::Concat => "~",
    }
}

fn comparison_symbol(operator: &CompareOpKind) -> &'static str {
    match operator {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `at().a` lies between 10 and 12, `b` between 11 and 13, and `c` between 20 and 21. `d` is unknown.
    fn holds(text: &str) -> Result<Option<bool>> {
        Uncertain::compile(text, &["at"], &Bindings::new())?.holds(&mut |lookup| {
            Ok(match lookup.column.as_str() {
                "a" => Known::Between(10.0, 12.0),
                "b" => Known::Between(11.0, 13.0),
                "c" => Known::Between(20.0, 21.0),
                "name" => Known::Exactly("lxf".into()),
                _ => Known::Nothing,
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
    fn what_is_no_statement_about_points_is_refused() {
        for text in
            ["at().a", "time < 3", "at() < 3", "at(8).a < 3", "at(n=at().a).a < 3", "mx(at().a) < 3", "at().d | lg < 3"]
        {
            assert!(holds(text).is_err(), "{text}");
        }
    }
}
