//! Rewrites a query so that Polars reads it as its author means it.
//!
//! SQL has about a thousand keywords, among them `user`, `case` and `group`, and any of them may be a column. Such a
//! word is quoted where a value is expected, and stays a keyword elsewhere, so `order by order` works.
//!
//! Polars also computes in the narrowest type that holds the operands, and wraps around without an error. So integer
//! arithmetic is moved to 128 bits.

use std::collections::HashSet;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, visit_expressions,
    visit_expressions_mut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::parser::{Parser, ParserOptions};
use sqlparser::tokenizer::{Token, Tokenizer};

/// The keywords that a value follows.
const BEFORE_VALUE: [Keyword; 17] =
    [SELECT, FROM, WHERE, BY, ON, HAVING, QUALIFY, AND, OR, XOR, BETWEEN, LIKE, ILIKE, CASE, WHEN, THEN, ELSE];
/// The keywords that change nothing about what may follow, as in `where not x` and `x not in`.
const MODIFIERS: [Keyword; 3] = [NOT, DISTINCT, ALL];
/// The other keywords that can stand where a value could. `FROM` does so after a trailing comma.
const OPENERS: [Keyword; 7] = [SELECT, WITH, FROM, CASE, WHEN, BOTH, LEADING];
/// The keywords that can follow a value.
const AFTER_VALUE: [Keyword; 26] = [
    FROM, AS, AND, OR, XOR, IS, IN, NOT, BETWEEN, LIKE, ILIKE, THEN, ELSE, END, ASC, DESC, NULLS, WHERE, GROUP, HAVING,
    ORDER, LIMIT, OFFSET, UNION, EXCEPT, INTERSECT,
];

pub fn rewrite(sql: &str, columns: &HashSet<String>) -> String {
    let sql = rewrite_tokens(sql, columns);
    let parser = Parser::new(&GenericDialect).with_options(ParserOptions::new().with_trailing_commas(true));
    // Polars uses the same parser, and reports its errors.
    let Ok(mut statements) = parser.try_with_sql(&sql).and_then(|mut parser| parser.parse_statements()) else {
        return sql;
    };
    let _ = visit_expressions_mut(&mut statements, |expr| {
        rewrite_arithmetic(expr);
        ControlFlow::<()>::Continue(())
    });
    statements.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

fn rewrite_arithmetic(expr: &mut Expr) {
    use BinaryOperator::{Minus, Multiply, Plus};
    match expr {
        Expr::BinaryOp { left, op: Plus | Minus | Multiply, right } if !matches!(**right, Expr::Interval(_)) => {
            widen(left);
        }
        Expr::Function(function) if function.name.to_string().eq_ignore_ascii_case("sum") => {
            let FunctionArguments::List(list) = &mut function.args else { return };
            let [FunctionArg::Unnamed(FunctionArgExpr::Expr(term))] = &mut list.args[..] else { return };
            if is_constant(term) && list.duplicate_treatment.is_none() {
                // Polars adds a constant once, and not once for each row.
                let mut factor = term.clone();
                widen(&mut factor);
                list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Wildcard)];
                function.name = vec![ast::Ident::new("count")].into();
                *expr = parenthesised(binary(factor, Multiply, expr.clone()));
            } else {
                widen(term);
            }
        }
        _ => {}
    }
}

/// Adds a 128-bit zero, which widens an integer and leaves a float as it is.
fn widen(operand: &mut Expr) {
    let zero = Parser::new(&GenericDialect).try_with_sql("0::hugeint").and_then(|mut parser| parser.parse_expr());
    let sum = binary(parenthesised(operand.clone()), BinaryOperator::Plus, zero.expect("this is valid SQL"));
    *operand = parenthesised(sum);
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn parenthesised(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}

fn is_constant(expr: &Expr) -> bool {
    let find_variable = |part: &Expr| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Function(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(expr, find_variable).is_continue()
}

/// Quotes the names of `columns`, and gives numbers such as `1e3` the decimal point that Polars needs to read them.
fn rewrite_tokens(sql: &str, columns: &HashSet<String>) -> String {
    // Polars uses the same tokenizer, and reports its errors.
    let Ok(mut tokens) = Tokenizer::new(&GenericDialect, sql).with_unescape(false).tokenize() else {
        return sql.into();
    };
    let is_significant = |token: &Token| !matches!(token, Token::Whitespace(_));
    let mut expects_value = false;
    for index in 0..tokens.len() {
        let (token, rest) = tokens[index..].split_first_mut().expect("the index is in range");
        let next = rest.iter().find(|token| is_significant(token)).unwrap_or(&Token::EOF);
        expects_value = match token {
            Token::Word(word) if expects_value && columns.contains(&word.value) && is_value(word.keyword, next) => {
                word.quote_style.get_or_insert('"');
                false
            }
            Token::Word(word) if MODIFIERS.contains(&word.keyword) => expects_value,
            Token::Word(word) => BEFORE_VALUE.contains(&word.keyword),
            Token::Number(digits, _) => {
                if let Some(exponent) = digits.find(['e', 'E']).filter(|_| !digits.contains('.')) {
                    digits.insert_str(exponent, ".0");
                }
                false
            }
            Token::Whitespace(_) => expects_value,
            // Where a value is expected, a star is one. Elsewhere it multiplies.
            Token::Mul => !expects_value,
            Token::SingleQuotedString(_) | Token::RParen | Token::RBracket | Token::DoubleColon => false,
            _ => true,
        };
    }
    tokens.iter().map(Token::to_string).collect()
}

/// Whether a word that stands where a value is expected is that value, judging by the token after it.
fn is_value(keyword: Keyword, next: &Token) -> bool {
    let may_open = OPENERS.contains(&keyword) || MODIFIERS.contains(&keyword);
    match next {
        // The word is a function, or a type as in `date '2026-01-01'`.
        Token::LParen | Token::SingleQuotedString(_) => false,
        Token::Word(next) if may_open => AFTER_VALUE.contains(&next.keyword),
        // A window has `partition by`, `order by` and `current row` in such places.
        Token::Word(next) => ![BY, ROW].contains(&next.keyword),
        Token::Number(..) => false,
        _ => true,
    }
}
