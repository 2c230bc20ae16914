//! A fast evaluator for plain arithmetic, which nearly all constraints are. It is compiled from MiniJinja's syntax
//! tree, and it gives no answer wherever MiniJinja's might differ.

use std::cmp::Ordering;

use minijinja::machinery::ast::{self, BinOpKind, UnaryOpKind};

use super::operators::{binary_symbol, comparisons};
use super::{Expr, from_jinja};
use crate::model::{Bindings, Value};

/// Below this bound an `f64` represents every integer exactly, so it can stand for both integers and floats.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// A compiled arithmetic expression. True and false are represented as 1 and 0.
#[derive(Debug, Clone)]
pub enum Arithmetic {
    Constant(f64),
    /// The value at this index of the point.
    Slot(usize),
    Not(Box<Self>),
    Binary(Operator, Box<[Self; 2]>),
}

#[derive(Debug, Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    And,
    Or,
    /// `Compare(Less, true)` is `<`, and `Compare(Less, false)` is its negation, `>=`.
    Compare(Ordering, bool),
}

impl Arithmetic {
    /// Returns `None` if the expression is anything more than arithmetic on `names` and numeric `facts`.
    pub fn compile(expression: &Expr, names: &[String], facts: &Bindings) -> Option<Self> {
        ArithmeticCompiler { names, facts }.condition(&minijinja::machinery::parse_expr(expression.text()).ok()?)
    }

    /// Evaluates the condition. Returns `None` if MiniJinja has to decide, as for text, overflow or division by zero.
    pub fn holds(&self, values: &[Value]) -> Option<bool> {
        Some(self.number(values)? != 0.0)
    }

    /// Whether it reads this index of the point.
    #[cfg(feature = "engine")]
    pub fn reads(&self, slot: usize) -> bool {
        match self {
            Self::Constant(_) => false,
            Self::Slot(own) => *own == slot,
            Self::Not(inner) => inner.reads(slot),
            Self::Binary(_, operands) => operands.iter().any(|operand| operand.reads(slot)),
        }
    }

    /// Handles the leaves inline, which saves a recursive call for most operands.
    #[inline]
    fn number(&self, values: &[Value]) -> Option<f64> {
        match self {
            Self::Constant(number) => Some(*number),
            Self::Slot(slot) => exact_number(&values[*slot]),
            _ => self.compute(values),
        }
    }

    fn compute(&self, values: &[Value]) -> Option<f64> {
        let (operator, operands) = match self {
            Self::Binary(operator, operands) => (*operator, operands),
            Self::Not(inner) => return Some(f64::from(inner.number(values)? == 0.0)),
            _ => return self.number(values),
        };
        let left = operands[0].number(values)?;
        if matches!((operator, left != 0.0), (Operator::And, false) | (Operator::Or, true)) {
            return Some(left);
        }
        let right = operands[1].number(values)?;
        let integers =
            || Some((left as i64, right as i64)).filter(|(a, b)| *a as f64 == left && *b as f64 == right && *b > 0);
        let result = match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide => left / right,
            Operator::FloorDivide => integers().map(|(a, b)| a.div_euclid(b))? as f64,
            Operator::Remainder => integers().map(|(a, b)| a.rem_euclid(b))? as f64,
            Operator::And | Operator::Or => right,
            Operator::Compare(ordering, wanted) => f64::from((left.partial_cmp(&right)? == ordering) == wanted),
        };
        (result.abs() < MAX_EXACT_INTEGER).then_some(result)
    }
}

fn exact_number(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| number.abs() < MAX_EXACT_INTEGER)
}

struct ArithmeticCompiler<'a> {
    names: &'a [String],
    facts: &'a Bindings,
}

impl ArithmeticCompiler<'_> {
    fn condition(&self, expression: &ast::Expr<'_>) -> Option<Arithmetic> {
        match expression {
            ast::Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Not) => {
                Some(Arithmetic::Not(Box::new(self.condition(&unary.expr)?)))
            }
            ast::Expr::BinOp(node) => match binary_symbol(&node.op) {
                "and" => binary(Operator::And, self.condition(&node.left)?, self.condition(&node.right)?),
                "or" => binary(Operator::Or, self.condition(&node.left)?, self.condition(&node.right)?),
                symbol => self.comparison(symbol, &node.left, &node.right).or_else(|| self.term(expression)),
            },
            ast::Expr::Compare(chain) => comparisons(chain)
                .try_fold(Arithmetic::Constant(1.0), |all, (symbol, a, b)| {
                    binary(Operator::And, all, self.comparison(symbol, a, b)?)
                }),
            _ => self.term(expression),
        }
    }

    fn comparison(&self, symbol: &str, left: &ast::Expr<'_>, right: &ast::Expr<'_>) -> Option<Arithmetic> {
        let ordering = match symbol {
            "==" | "!=" => Ordering::Equal,
            "<" | ">=" => Ordering::Less,
            ">" | "<=" => Ordering::Greater,
            _ => return None,
        };
        binary(Operator::Compare(ordering, matches!(symbol, "==" | "<" | ">")), self.term(left)?, self.term(right)?)
    }

    fn term(&self, expression: &ast::Expr<'_>) -> Option<Arithmetic> {
        match expression {
            ast::Expr::Const(constant) => exact_number(&from_jinja(&constant.value).ok()?).map(Arithmetic::Constant),
            ast::Expr::Var(variable) => self.names.iter().position(|name| name == variable.id).map(Arithmetic::Slot),
            ast::Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Neg) => {
                binary(Operator::Subtract, Arithmetic::Constant(0.0), self.term(&unary.expr)?)
            }
            ast::Expr::GetAttr(access) => {
                let ast::Expr::Var(table) = &access.expr else { return None };
                let is_shadowed = self.names.iter().any(|name| name == table.id);
                let Value::Table(entries) = self.facts.get(table.id).filter(|_| !is_shadowed)? else { return None };
                exact_number(entries.get(access.name)?).map(Arithmetic::Constant)
            }
            ast::Expr::BinOp(node) => {
                let operator = match node.op {
                    BinOpKind::Add => Operator::Add,
                    BinOpKind::Sub => Operator::Subtract,
                    BinOpKind::Mul => Operator::Multiply,
                    BinOpKind::Div => Operator::Divide,
                    BinOpKind::FloorDiv => Operator::FloorDivide,
                    BinOpKind::Rem => Operator::Remainder,
                    _ => return None,
                };
                binary(operator, self.term(&node.left)?, self.term(&node.right)?)
            }
            _ => None,
        }
    }
}

fn binary(operator: Operator, left: Arithmetic, right: Arithmetic) -> Option<Arithmetic> {
    Some(Arithmetic::Binary(operator, Box::new([left, right])))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::expr::Scope;

    fn joined(inner: BoxedStrategy<String>, operators: &'static [&'static str]) -> impl Strategy<Value = String> {
        (inner.clone(), prop::sample::select(operators), inner)
            .prop_map(|(left, operator, right)| format!("({left} {operator} {right})"))
    }

    fn condition() -> impl Strategy<Value = String> {
        let leaf = prop::sample::select(&["a", "b", "c", "0", "3", "-2", "-a", "0.5", "4294967296"][..])
            .prop_map(String::from);
        let term = leaf.prop_recursive(3, 8, 2, |inner| joined(inner, &["+", "-", "*", "/", "//", "%"])).boxed();
        let chain = (term.clone(), term.clone(), term.clone()).prop_map(|(a, b, c)| format!("(not {a} <= {b} < {c})"));
        let test = prop_oneof![joined(term.clone(), &["==", "!=", "<", "<=", ">", ">="]), chain, term];
        test.prop_recursive(2, 4, 2, |inner| joined(inner, &["and", "or"]))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]
        #[test]
        fn every_answer_agrees_with_minijinja(text in condition(), a in -9..9_i64, b in -9..9_i64, c in -8..8_i32) {
            let names = ["a", "b", "c"].map(String::from).into();
            let values = [Value::Int(a), Value::Int(b), Value::Float(f64::from(c) / 4.0)];
            let expression = Expr::parse(&text).unwrap();
            let scope = Scope::default().with(&names, &values);
            if let Some(answer) = Arithmetic::compile(&expression, &names, &Bindings::new()).unwrap().holds(&values) {
                prop_assert_eq!(expression.holds(&scope).ok(), Some(answer));
            }
        }
    }
}
