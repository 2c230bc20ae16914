//! The operators of MiniJinja's syntax tree as their source symbols, for the evaluators that walk that tree.

use minijinja::machinery::ast::{BinOpKind, Compare, CompareOpKind, Expr};

/// Splits a chain such as `a < b <= c` into its comparisons, each as a symbol and its two operands.
pub fn comparisons<'a, 't>(chain: &'a Compare<'t>) -> impl Iterator<Item = (&'static str, &'a Expr<'t>, &'a Expr<'t>)> {
    let lefts = [&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr));
    lefts.zip(&chain.ops).map(|(left, link)| (comparison_symbol(&link.op), left, &link.expr))
}

pub fn binary_symbol(operator: &BinOpKind) -> &'static str {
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
