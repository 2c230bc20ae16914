//! Makes quoted quantities such as `'64 MiB'` work, by replacing each with a number before an expression is compiled.
//! Without this, MiniJinja would silently treat every number as less than every string.
//!
//! The number is in the unit of what the quantity is compared with or added to. That unit follows from the units of the
//! metrics, so `mem / time` may be in MiB/s. Parameters, and metrics without a unit, count as bytes or seconds.

use std::borrow::Cow;

use minijinja::machinery::ast::{self, CallArg, Stmt};
use minijinja::machinery::{parse, parse_expr};
use minijinja::syntax::SyntaxConfig;

use super::functions::{EQUATED_FILTER, ORDERED_FILTER, known_quantity};
use super::operators::{binary_symbol, comparisons};
use super::scale::{MetricUnits, Scale, mixed_units};
use crate::model::units::{self, Unit};
use crate::model::{Error, Quantity, Result};

/// The functions and filters whose result has the unit that their operands share.
const KEEP_UNIT: [&str; 10] = ["min", "max", "sum", "abs", "floor", "ceil", "round", "int", "float", "default"];

/// Without one of these characters or a metric, a text has nothing to rewrite.
const MARKS: [char; 5] = ['\'', '"', '<', '>', '.'];

/// An expression with its quantities replaced.
pub struct Rewritten<'t> {
    pub text: Cow<'t, str>,
    /// The scale of its result.
    pub scale: Scale,
    /// Whether it depends on a metric's unit being other than a base unit.
    pub is_converted: bool,
}

/// Rewrites `size < '4 KiB'` to `size < 4096`, and `lat < '5 ms'` to `lat < 5000` if `lat` is in microseconds.
///
/// `result_unit` is the unit that a formula declares. Plain arithmetic on metrics is converted to it. Any number or
/// parameter in the formula may carry a unit of its own, and then the declaration is believed.
pub fn rewrite_expression<'t>(
    text: &'t str,
    metrics: &MetricUnits,
    result_unit: Option<&str>,
) -> Result<Rewritten<'t>> {
    let mut rewriter = Rewriter { metrics, edits: Vec::new(), is_converted: false };
    // A syntax error is left for the compiler to report.
    let tree = (!metrics.is_empty() || text.contains(MARKS)).then(|| parse_expr(text).ok()).flatten();
    let mut scale = Scale::PARAMETER;
    if let Some(tree) = &tree {
        scale = rewriter.scale(tree)?;
        let declared = Scale::of_metric(result_unit);
        if scale.is_convertible_to(&declared) {
            rewriter.multiply(tree, scale.conversion_to(&declared)?);
        } else if scale.is_ratio && (scale.is_complete || !declared.is_complete) {
            scale = rewriter.as_plain_ratio(tree, scale, &Scale::of_number(None))?;
        }
    }
    Ok(Rewritten { scale, is_converted: rewriter.is_converted, text: rewriter.apply(text) })
}

/// Applies [`rewrite_expression`] to the expressions of a template, which can't read metrics.
pub fn rewrite_template<'t>(text: &'t str, syntax: &SyntaxConfig) -> Result<Cow<'t, str>> {
    let mut rewriter = Rewriter { metrics: &MetricUnits::default(), edits: Vec::new(), is_converted: false };
    let tree = text.contains(MARKS).then(|| parse(text, "", syntax.clone()).ok()).flatten();
    rewriter.statements(tree.as_slice())?;
    Ok(rewriter.apply(text))
}

/// How operands meet, which decides whether a quoted one is a quantity or just text.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    /// `<` and the like.
    Order,
    /// `==`, `!=` and `in`, with which parameters are also compared as text.
    Equality,
    /// `+`, `-`, `min`, `max` and the branches of an `if`.
    Combination,
}

struct Rewriter<'a> {
    metrics: &'a MetricUnits,
    /// Replacements, each as a range of bytes and its new text.
    edits: Vec<(u32, u32, String)>,
    is_converted: bool,
}

fn quoted<'e>(tree: &'e ast::Expr<'_>) -> Option<&'e str> {
    if let ast::Expr::Const(constant) = tree { constant.value.as_str() } else { None }
}

fn number(tree: &ast::Expr<'_>) -> Option<f64> {
    if let ast::Expr::Const(constant) = tree { f64::try_from(constant.value.clone()).ok() } else { None }
}

/// The items of a list, or else the expression itself.
fn items<'e, 't>(tree: &'e ast::Expr<'t>) -> &'e [ast::Expr<'t>] {
    match tree {
        ast::Expr::List(list) => &list.items,
        ast::Expr::Tuple(tuple) => &tuple.items,
        _ => std::slice::from_ref(tree),
    }
}

impl Rewriter<'_> {
    fn apply(mut self, text: &str) -> Cow<'_, str> {
        self.edits.sort_by_key(|(start, end, _)| (*start, *end));
        let mut text = Cow::from(text);
        for (start, end, replacement) in self.edits.iter().rev() {
            text.to_mut().replace_range(*start as usize..*end as usize, replacement);
        }
        text
    }

    fn replace(&mut self, tree: &ast::Expr<'_>, text: String) {
        self.edits.push((tree.span().start_offset, tree.span().end_offset, text));
    }

    fn append(&mut self, tree: &ast::Expr<'_>, text: String) {
        self.edits.push((tree.span().end_offset, tree.span().end_offset, text));
    }

    /// Multiplies an operand. The tree doesn't say where parentheses are, so the factor goes after each of its terms.
    fn multiply(&mut self, tree: &ast::Expr<'_>, factor: f64) {
        let terms = match tree {
            _ if factor == 1.0 => vec![],
            ast::Expr::BinOp(node) if ["+", "-"].contains(&binary_symbol(&node.op)) => vec![&node.left, &node.right],
            ast::Expr::IfExpr(node) => [&node.true_expr].into_iter().chain(&node.false_expr).collect(),
            _ => {
                self.is_converted = true;
                // Dividing by 1000 is exact more often than multiplying by 0.001.
                let text = if factor < 1.0 { format!(" / {:.14e}", factor.recip()) } else { format!(" * {factor}") };
                return self.append(tree, text);
            }
        };
        terms.into_iter().for_each(|term| self.multiply(term, factor));
    }

    /// Removes what is left of the units in a ratio, such as the 1000 in `ms / s`, before it meets a plain number.
    fn as_plain_ratio(&mut self, tree: &ast::Expr<'_>, scale: Scale, plain: &Scale) -> Result<Scale> {
        self.multiply(tree, scale.conversion_to(plain)?);
        Ok(Scale::measured(Unit::ONE, scale.is_complete))
    }

    fn statements(&mut self, statements: &[Stmt<'_>]) -> Result<()> {
        for statement in statements {
            let (expressions, bodies): (Vec<&ast::Expr<'_>>, Vec<&[Stmt<'_>]>) = match statement {
                Stmt::Template(node) => (vec![], vec![&node.children]),
                Stmt::EmitExpr(node) => (vec![&node.expr], vec![]),
                Stmt::Set(node) => (vec![&node.expr], vec![]),
                Stmt::IfCond(node) => (vec![&node.expr], vec![&node.true_body, &node.false_body]),
                Stmt::ForLoop(node) => {
                    ([&node.iter].into_iter().chain(&node.filter_expr).collect(), vec![&node.body, &node.else_body])
                }
                Stmt::WithBlock(node) => (node.assignments.iter().map(|(_, value)| value).collect(), vec![&node.body]),
                Stmt::SetBlock(node) => (vec![], vec![&node.body]),
                Stmt::FilterBlock(node) => (vec![], vec![&node.body]),
                Stmt::Macro(node) => (vec![], vec![&node.body]),
                Stmt::CallBlock(node) => (vec![], vec![&node.macro_decl.body]),
                _ => continue,
            };
            expressions.into_iter().try_for_each(|expression| self.scale(expression).map(drop))?;
            bodies.into_iter().try_for_each(|body| self.statements(body))?;
        }
        Ok(())
    }

    /// Rewrites the quantities within an expression, and returns the scale of its result.
    fn scale(&mut self, tree: &ast::Expr<'_>) -> Result<Scale> {
        let metric = |name| self.metrics.get(name).cloned().unwrap_or(Scale::PARAMETER);
        match tree {
            ast::Expr::Const(_) => Ok(Scale::of_number(number(tree))),
            ast::Expr::Var(name) => Ok(metric(name.id)),
            // These are `baseline.time` and a claim's `at(n=8).time`.
            ast::Expr::GetAttr(node) => match &node.expr {
                ast::Expr::Var(table) if table.id == "baseline" => Ok(metric(node.name)),
                ast::Expr::Call(_) => Ok(metric(node.name)),
                table => self.unrelated([table]),
            },
            ast::Expr::GetItem(node) => match (&node.expr, quoted(&node.subscript_expr)) {
                (ast::Expr::Var(table), Some(name)) if table.id == "baseline" => Ok(metric(name)),
                _ => self.unrelated([&node.expr, &node.subscript_expr]),
            },
            ast::Expr::UnaryOp(node) => self.scale(&node.expr),
            ast::Expr::BinOp(node) => self.binary(binary_symbol(&node.op), &node.left, &node.right),
            ast::Expr::Compare(chain) => {
                let is_order = comparisons(chain).all(|(symbol, ..)| symbol.starts_with(['<', '>']));
                let operands = [&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr));
                let relation = if is_order { Relation::Order } else { Relation::Equality };
                self.unify(&operands.flat_map(items).collect::<Vec<_>>(), relation).map(|_| Scale::PARAMETER)
            }
            ast::Expr::IfExpr(node) => {
                self.scale(&node.test_expr)?;
                self.unify(
                    &Vec::from_iter([&node.true_expr].into_iter().chain(&node.false_expr)),
                    Relation::Combination,
                )
            }
            ast::Expr::Call(node) => {
                let name = if let ast::Expr::Var(function) = &node.expr { function.id } else { "" };
                self.call(name, None, &node.args)
            }
            ast::Expr::Filter(node) => self.call(node.name, node.expr.as_ref(), &node.args),
            ast::Expr::Test(node) => self.call(node.name, Some(&node.expr), &node.args),
            ast::Expr::List(_) | ast::Expr::Tuple(_) => self.unrelated(items(tree)),
            ast::Expr::Map(node) => self.unrelated(&node.values),
            ast::Expr::Slice(node) => self.unrelated([&node.expr]),
        }
    }

    /// Visits operands whose units say nothing about the result's.
    fn unrelated<'e, 't: 'e>(&mut self, operands: impl IntoIterator<Item = &'e ast::Expr<'t>>) -> Result<Scale> {
        operands.into_iter().try_for_each(|operand| self.scale(operand).map(drop)).map(|()| Scale::PARAMETER)
    }

    fn call<'t>(&mut self, name: &str, first: Option<&ast::Expr<'t>>, arguments: &[CallArg<'t>]) -> Result<Scale> {
        let arguments = arguments.iter().map(|argument| match argument {
            CallArg::Pos(it) | CallArg::Kwarg(_, it) | CallArg::PosSplat(it) | CallArg::KwargSplat(it) => it,
        });
        let operands: Vec<_> = first.into_iter().chain(arguments).flat_map(items).collect();
        match name {
            _ if KEEP_UNIT.contains(&name) => self.unify(&operands, Relation::Combination),
            "lt" | "le" | "gt" | "ge" | "lessthan" | "greaterthan" => {
                self.unify(&operands, Relation::Order).map(|_| Scale::PARAMETER)
            }
            _ => {
                let scales = operands.iter().map(|operand| self.scale(operand)).collect::<Result<Vec<_>>>()?;
                let ("sqrt", [only]) = (name, &scales[..]) else { return Ok(Scale::PARAMETER) };
                Ok(root_of(only, 0.5))
            }
        }
    }

    fn binary(&mut self, symbol: &str, left: &ast::Expr<'_>, right: &ast::Expr<'_>) -> Result<Scale> {
        let operands = || Vec::from_iter(items(left).iter().chain(items(right)));
        match symbol {
            "<" | "<=" | ">" | ">=" => self.unify(&operands(), Relation::Order).map(|_| Scale::PARAMETER),
            "==" | "!=" | "in" => self.unify(&operands(), Relation::Equality).map(|_| Scale::PARAMETER),
            "+" | "-" | "%" => self.unify(&[left, right], Relation::Combination),
            "*" => self.product([left, right], 1),
            "/" | "//" => self.product([left, right], -1),
            "**" => {
                let (base, _) = (self.scale(left)?, self.scale(right)?);
                Ok(match number(right) {
                    Some(power) if power.fract() == 0.0 => Scale::of_number(None).times(&base, power as i32),
                    power => root_of(&base, power.unwrap_or(0.0)),
                })
            }
            _ => self.unrelated([left, right]),
        }
    }

    /// In `mem / '1 GiB'` the quantity takes the unit of `mem`, so that the result is a plain number. A quantity of
    /// another kind, as in `'1 GB' / time`, is in base units.
    fn product<'t>(&mut self, operands: [&ast::Expr<'t>; 2], power: i32) -> Result<Scale> {
        let mut scales = [self.scale(operands[0])?, self.scale(operands[1])?];
        for side in 0..2 {
            let Some((value, unit)) = quoted(operands[side]).and_then(known_quantity) else { continue };
            let other = &scales[1 - side];
            let unit = if other.unit.is_like(&unit) { other.unit.clone() } else { unit };
            self.is_converted |= unit.factor != 1.0;
            self.replace(operands[side], format!("({})", Unit::ONE.convert(value, &unit)));
            scales[side] = Scale::measured(unit, true);
        }
        let [left, right] = scales;
        Ok(left.times(&right, power))
    }

    /// Brings operands that must have one unit to that of the first metric among them, and returns it.
    fn unify(&mut self, operands: &[&ast::Expr<'_>], relation: Relation) -> Result<Scale> {
        let mut scales = Vec::new();
        for operand in operands.iter().filter(|operand| quoted(operand).is_none()) {
            let scale = self.scale(operand)?;
            let plain = Scale::of_number(
                operands.iter().find_map(|it| number(it)).filter(|_| relation == Relation::Combination),
            );
            scales.push((*operand, if scale.is_ratio { self.as_plain_ratio(operand, scale, &plain)? } else { scale }));
        }
        let has_dimension = |scale: &Scale| scale.is_measured && (scale.is_complete || !scale.unit.is_like(&Unit::ONE));
        let rank = |scale: &Scale| (scale.is_measured, has_dimension(scale), scale.is_prefixed() || scale.is_complete);
        let Some((first, mut common)) = scales.iter().rev().max_by_key(|(_, scale)| rank(scale)).cloned() else {
            return self.unify_quoted(operands, relation);
        };
        for (operand, scale) in
            scales.iter().filter(|(operand, scale)| !std::ptr::eq(*operand, first) && has_dimension(scale))
        {
            if !scale.unit.is_like(&common.unit) {
                // A weighted sum of unlike metrics is a fair score, but their order means nothing.
                let is_plain = |scale: &Scale| scale.is_complete && !scale.has_factors() && scale.unit.is_known();
                if relation != Relation::Combination && is_plain(scale) && is_plain(&common) {
                    return Err(unlike(&scale.unit.base_name(), &common.unit.base_name()));
                }
                common = Scale::of_metric(None);
                continue;
            }
            let factor = scale.conversion_to(&common)?;
            // The unit that the user expects of a sum of two metrics isn't known. A scaled quantity has none of its
            // own.
            if factor != 1.0 && relation == Relation::Combination && !self.is_quantity(operand) {
                return Err(mixed_units(factor));
            }
            self.multiply(operand, factor);
        }
        self.guard_parameters(operands, relation, &common);
        for operand in operands {
            let Some(text) = quoted(operand) else { continue };
            match (known_quantity(text), relation, first) {
                _ if common.is_measured => {
                    let value = Self::in_unit_of(text, &common)?;
                    self.is_converted |= common.unit.factor != 1.0;
                    self.replace(operand, format!("({value})"));
                }
                (Some((value, _)), Relation::Order, _) => self.replace(operand, format!("({value})")),
                // A parameter may hold the size as a number or as this very text.
                (Some((value, _)), Relation::Equality, ast::Expr::Var(name)) => {
                    self.replace(operand, format!("({value} if {} is number else {text:?})", name.id));
                }
                _ => {}
            }
        }
        Ok(common)
    }

    /// Handles operands that are all quoted. Two quantities can be ordered, and anything else stays text.
    fn unify_quoted(&mut self, operands: &[&ast::Expr<'_>], relation: Relation) -> Result<Scale> {
        for operand in operands.iter().filter(|_| relation == Relation::Order) {
            if let Some((value, _)) = quoted(operand).and_then(known_quantity) {
                self.replace(operand, format!("({value})"));
            }
        }
        Ok(Scale::PARAMETER)
    }

    /// Whether an operand is a quoted quantity, or a multiple of one.
    fn is_quantity(&self, tree: &ast::Expr<'_>) -> bool {
        let is_plain = |tree: &ast::Expr<'_>| match tree {
            ast::Expr::Var(name) => !self.metrics.contains_key(name.id),
            _ => number(tree).is_some(),
        };
        let ast::Expr::BinOp(node) = tree else { return quoted(tree).is_some() };
        (self.is_quantity(&node.left) && is_plain(&node.right))
            || (is_plain(&node.left) && self.is_quantity(&node.right))
    }

    /// A parameter that meets a number may turn out to be text, so it gets a filter that converts or refuses that.
    fn guard_parameters(&mut self, operands: &[&ast::Expr<'_>], relation: Relation, common: &Scale) {
        let is_number = |it: &&ast::Expr<'_>| number(it).is_some() || quoted(it).and_then(known_quantity).is_some();
        let is_fraction =
            |it: &&ast::Expr<'_>| matches!(it, ast::Expr::Const(it) if it.value.is_number() && !it.value.is_integer());
        let filter = match relation {
            Relation::Order if common.is_measured || operands.iter().any(is_number) => {
                let kind = if common.is_measured && common.is_complete {
                    format!("{:?}", common.unit.base_name())
                } else {
                    "none".into()
                };
                format!("|{ORDERED_FILTER}({:e}, {kind})", common.unit.factor)
            }
            Relation::Equality if operands.iter().any(is_fraction) => format!("|{EQUATED_FILTER}"),
            _ => return,
        };
        for operand in operands {
            if matches!(operand, ast::Expr::Var(name) if !self.metrics.contains_key(name.id)) {
                self.append(operand, filter.clone());
            }
        }
    }

    /// The number that a quoted quantity stands for beside a metric.
    fn in_unit_of(text: &str, scale: &Scale) -> Result<f64> {
        let invalid = || {
            Error::input(format!("a metric is a number, and '{text}' is not a quantity")).help(
                "write a number without quotes or a quantity such as '5 ms', or declare the metric `type = \"text\"`",
            )
        };
        let Quantity { value, unit } = Quantity::parse(text).map_err(|_| invalid())?;
        let written = unit.ok_or_else(invalid)?;
        let has_lone_prefix = units::prefix_steps(written.split('/').next().unwrap_or_default()).is_some();
        if has_lone_prefix && scale.is_complete {
            let in_base = Quantity { value, unit: Some(written) }.in_unit(&scale.unit.base_name(), None);
            return Ok(Unit::ONE.convert(in_base.map_err(Error::input)?, &scale.unit));
        }
        let (value, unit) = known_quantity(text).unwrap_or_else(|| (value, Unit::parse(&written)));
        let is_like =
            if scale.is_complete { unit.is_like(&scale.unit) } else { units::is_known(&written) || written == "m" };
        match (is_like, scale.is_complete) {
            (true, _) => Ok(unit.convert(value, &scale.unit)),
            (false, true) => Err(unlike(&format!("'{text}'"), &scale.unit.base_name())),
            (false, false) => Err(Error::input(format!("'{text}' has a unit that runner doesn't know"))
                .help("give the metric a `unit` that it converts to")),
        }
    }
}

/// The scale of a fractional power, whose dimension is not tracked.
fn root_of(base: &Scale, power: f64) -> Scale {
    if base.is_measured {
        Scale::measured(Unit::ONE.scaled(base.unit.factor.powf(power)), false)
    } else {
        Scale::PARAMETER
    }
}

fn unlike(one: &str, other: &str) -> Error {
    let [one, other] = [one, other].map(|name| if name.is_empty() { "a plain number" } else { name });
    Error::input(format!("{one} can't be converted to {other}"))
        .help("compare like with like, or mend the metric's `unit`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::expr::{Expr, Scope, Template};

    /// Evaluates with `mem` at 900 MiB, `lat` at 300 ms, `time` at 2 s and `rate` at 5 Mcells/s.
    fn holds(text: &str) -> Result<bool> {
        let mut units = MetricUnits::default();
        for (name, unit) in [("mem", "MiB"), ("lat", "ms"), ("time", "s"), ("rate", "Mcells/s")] {
            units.insert(name.into(), Scale::of_metric(Some(unit)));
        }
        let numbers = [("mem", 900.0), ("lat", 300.0), ("time", 2.0), ("rate", 5.0), ("size", 4096.0)];
        let values = numbers.map(|(name, value)| (name.into(), value.into())).into_iter();
        Expr::parse_with_units(text, &units, None)?.holds(&Scope::new(
            &values.chain([("label".into(), "4 KiB".into()), ("version".into(), "3.10".into())]).collect(),
        ))
    }

    #[test]
    fn a_quantity_takes_the_unit_of_what_it_meets() {
        for text in [
            "mem > '64 MiB' and mem < '1 GiB'",
            "'0.2 s' < lat <= \"0.3 s\"",
            "lat == '300000 us' and lat in ['1 s', '0.3 s']",
            "mem / 2 < '460 MiB' and mem / 2 > '440 MiB'",
            "mem / time == '450 MiB/s'",
            "size / lat > '13 kB/s' and size / lat < '14 kB/s'",
            "lat + '1 s' == 1300 and max(lat, '1 s') == 1000",
            "mem / '1 GiB' < 1 and '3 GB' / lat == '10 GB/s'",
            "rate > '4000 kcells/s' and rate < '1 Gcells/s'",
            "lat < time and time > lat and lat < time * 1000",
            "lat < 1.1 * time and time > 5 * lat and (time - 1) * 2 > lat and abs(time) > lat and time + '1 s' > lat",
            "lat / time == 0.15 and time / lat > 6 and lat / time / 1000 == 0.15 and lat < 0.5 * time * 1000",
            "lat < 2 * '0.2 s' and lat > '0.4 s' / 2 and mem > size * '64 KiB' and mem < size * '1 MiB'",
            "lat + 2 * '1 s' == 2300 and label < mem and label < '5 kB'",
            "size == '4 KiB' and label == '4 KiB' and size < '5 kB' and size not in ['1 B']",
            "'abc' < 'abd' and (\"a < '1 B'\" | length) == 9",
        ] {
            assert!(holds(text).unwrap(), "{text}");
        }
        let template = Template::parse("é{% if 5000 > '4 KiB' %}large{% endif %} > '1 B'").unwrap();
        assert_eq!(template.render(&Scope::default()).unwrap(), "élarge > '1 B'");
    }

    #[test]
    fn unlike_dimensions_are_refused() {
        for text in [
            "mem < '5 ms'",
            "lat < '1 GB/s'",
            "mem < lat",
            "lat < 'fast'",
            "lat < '5'",
            "mem < '64M'",
            "lat + time > 1",
            "version < 4",
            "version != 3.10",
            "lat < label",
            "lat < 100 * time",
        ] {
            assert!(holds(text).is_err(), "{text}");
        }
    }
}
