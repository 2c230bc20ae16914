//! A fast path for plain arithmetic, which is what nearly all constraints are. It reads MiniJinja's
//! syntax tree, and gives up wherever MiniJinja might answer differently.

use std::cmp::Ordering;

use minijinja::machinery::ast::{self, BinOpKind, CompareOpKind, UnaryOpKind};

use super::{Expr, from_engine};
use crate::model::{Bindings, Value};

/// Up to here a float holds every integer, so one type serves for both.
const EXACT: f64 = (1_u64 << 53) as f64;

#[derive(Debug, Clone)]
pub enum Arithmetic {
    Constant(f64),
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
    /// Holds when the ordering is, or is not, the one given.
    Compare(Ordering, bool),
}

impl Arithmetic {
    /// `None` where the expression is more than arithmetic on `names` and numeric `facts`.
    pub fn compile(expression: &Expr, names: &[String], facts: &Bindings) -> Option<Self> {
        Compiler { names, facts }.condition(&minijinja::machinery::parse_expr(expression.text()).ok()?)
    }

    /// `None` where MiniJinja has to decide: for text, an overflow or a division by zero.
    pub fn holds(&self, values: &[Value]) -> Option<bool> {
        Some(self.number(values)? != 0.0)
    }

    #[inline]
    fn number(&self, values: &[Value]) -> Option<f64> {
        match self {
            Self::Constant(number) => Some(*number),
            Self::Slot(slot) => exact(&values[*slot]),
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
        let whole =
            || Some((left as i64, right as i64)).filter(|(a, b)| *a as f64 == left && *b as f64 == right && *b > 0);
        let result = match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide => left / right,
            Operator::FloorDivide => whole().map(|(a, b)| a.div_euclid(b))? as f64,
            Operator::Remainder => whole().map(|(a, b)| a.rem_euclid(b))? as f64,
            Operator::And | Operator::Or => right,
            Operator::Compare(ordering, wanted) => f64::from((left.partial_cmp(&right)? == ordering) == wanted),
        };
        (result.abs() < EXACT).then_some(result)
    }
}

fn exact(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| number.abs() < EXACT)
}

struct Compiler<'a> {
    names: &'a [String],
    facts: &'a Bindings,
}

impl Compiler<'_> {
    fn condition(&self, expression: &ast::Expr<'_>) -> Option<Arithmetic> {
        let compare = |left, ordering, wanted, right| {
            binary(Operator::Compare(ordering, wanted), self.term(left)?, self.term(right)?)
        };
        match expression {
            ast::Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Not) => {
                Some(Arithmetic::Not(Box::new(self.condition(&unary.expr)?)))
            }
            ast::Expr::BinOp(node) => match node.op {
                BinOpKind::ScAnd => binary(Operator::And, self.condition(&node.left)?, self.condition(&node.right)?),
                BinOpKind::ScOr => binary(Operator::Or, self.condition(&node.left)?, self.condition(&node.right)?),
                BinOpKind::Eq | BinOpKind::Ne => {
                    compare(&node.left, Ordering::Equal, matches!(node.op, BinOpKind::Eq), &node.right)
                }
                BinOpKind::Lt | BinOpKind::Gte => {
                    compare(&node.left, Ordering::Less, matches!(node.op, BinOpKind::Lt), &node.right)
                }
                BinOpKind::Gt | BinOpKind::Lte => {
                    compare(&node.left, Ordering::Greater, matches!(node.op, BinOpKind::Gt), &node.right)
                }
                _ => self.term(expression),
            },
            ast::Expr::Compare(chain) => {
                let (mut all, mut left) = (Arithmetic::Constant(1.0), &chain.expr);
                for link in &chain.ops {
                    let ordering = match link.op {
                        CompareOpKind::Eq | CompareOpKind::Ne => Ordering::Equal,
                        CompareOpKind::Lt | CompareOpKind::Gte => Ordering::Less,
                        CompareOpKind::Gt | CompareOpKind::Lte => Ordering::Greater,
                        _ => return None,
                    };
                    let wanted = matches!(link.op, CompareOpKind::Eq | CompareOpKind::Lt | CompareOpKind::Gt);
                    all = binary(Operator::And, all, compare(left, ordering, wanted, &link.expr)?)?;
                    left = &link.expr;
                }
                Some(all)
            }
            _ => self.term(expression),
        }
    }

    fn term(&self, expression: &ast::Expr<'_>) -> Option<Arithmetic> {
        match expression {
            ast::Expr::Const(constant) => exact(&from_engine(&constant.value).ok()?).map(Arithmetic::Constant),
            ast::Expr::Var(variable) => self.names.iter().position(|name| name == variable.id).map(Arithmetic::Slot),
            ast::Expr::GetAttr(access) => {
                let ast::Expr::Var(table) = &access.expr else { return None };
                let hidden = self.names.iter().any(|name| name == table.id);
                let Value::Table(entries) = self.facts.get(table.id).filter(|_| !hidden)? else { return None };
                exact(entries.get(access.name)?).map(Arithmetic::Constant)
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
        let leaf = prop::sample::select(&["a", "b", "c", "0", "3", "0.5", "4294967296"][..]).prop_map(String::from);
        let term = leaf.prop_recursive(3, 8, 2, |inner| joined(inner, &["+", "-", "*", "/", "//", "%"])).boxed();
        let chain = (term.clone(), term.clone(), term.clone()).prop_map(|(a, b, c)| format!("(not {a} <= {b} < {c})"));
        let test = prop_oneof![joined(term.clone(), &["==", "!=", "<", "<=", ">", ">="]), chain, term];
        test.prop_recursive(2, 4, 2, |inner| joined(inner, &["and", "or"]))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]
        #[test]
        fn every_answer_is_minijinjas(text in condition(), a in -9..9_i64, b in -9..9_i64, c in -8..8_i32) {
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
