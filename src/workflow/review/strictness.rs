//! Tells whether an edit makes a condition easier to meet, where its text alone shows that.
//!
//! It understands comparisons with a constant, joined by `and`. Any other edit is [`Strictness::Unknown`].

use std::sync::LazyLock;

use regex::Regex;

use crate::config::expr::{Expr, Scope};

static COMPARISON: LazyLock<Regex> = LazyLock::new(|| Regex::new("[<>]=?|[=!]=").expect("the pattern is valid"));

#[derive(Debug, PartialEq)]
pub enum Strictness {
    /// Whatever meets the new condition also meets the old one.
    Kept,
    Loosened,
    Unknown,
}

impl Strictness {
    pub fn of_edit(old: &str, new: &str) -> Self {
        let (old, new) = (terms(old), terms(new));
        let follow = |these: &[&str], from: &[&str]| these.iter().all(|this| from.iter().any(|it| implies(it, this)));
        match (follow(&old, &new), follow(&new, &old)) {
            (true, _) => Self::Kept,
            (false, true) => Self::Loosened,
            (false, false) => Self::Unknown,
        }
    }
}

/// The names and keywords in an expression or a template.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The conditions that must all hold for this one to hold.
fn terms(text: &str) -> Vec<&str> {
    let parts: Vec<&str> = text.split(" and ").collect();
    // A part doesn't parse if its `and` stood within brackets or quotes.
    let is_conjunction =
        !words(text).any(|word| ["or", "if"].contains(&word)) && parts.iter().all(|part| Expr::parse(part).is_ok());
    if is_conjunction { parts } else { vec![text] }
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

fn implies(given: &str, wanted: &str) -> bool {
    without_spaces(given) == without_spaces(wanted)
        || Bound::of(given).zip(Bound::of(wanted)).is_some_and(|(given, wanted)| given.implies(&wanted))
}

/// A comparison such as `error < 0.1` or `'1 GB/s' <= rate`.
struct Bound<'t> {
    subject: String,
    limit: &'t str,
    is_upper: bool,
    includes_limit: bool,
}

impl<'t> Bound<'t> {
    fn of(text: &'t str) -> Option<Self> {
        let [sign] = COMPARISON.find_iter(text).collect::<Vec<_>>()[..] else { return None };
        let has_logic = words(text).any(|word| ["and", "or", "not", "if", "in", "is"].contains(&word));
        if has_logic || !sign.as_str().starts_with(['<', '>']) {
            return None;
        }
        let (left, right, is_less) = (&text[..sign.start()], &text[sign.end()..], sign.as_str().starts_with('<'));
        let is_constant = |side: &str| Expr::parse(side).ok().map(|side| side.paths().is_empty());
        let (subject, limit, is_upper) = match (is_constant(left)?, is_constant(right)?) {
            (false, true) => (left, right, is_less),
            (true, false) => (right, left, !is_less),
            _ => return None,
        };
        Some(Self { subject: without_spaces(subject), limit, is_upper, includes_limit: sign.len() == 2 })
    }

    fn implies(&self, other: &Self) -> bool {
        // A bare number is in the subject's unit, which isn't known here, so it can't be compared with a quantity.
        let is_quoted = |bound: &Self| bound.limit.contains(['\'', '"']);
        let sign = if self.includes_limit && !other.includes_limit { "<" } else { "<=" };
        let (low, high) = if self.is_upper { (self.limit, other.limit) } else { (other.limit, self.limit) };
        (&self.subject, self.is_upper, is_quoted(self)) == (&other.subject, other.is_upper, is_quoted(other))
            && Expr::parse(&format!("{low} {sign} {high}")).and_then(|it| it.holds(&Scope::default())).unwrap_or(false)
    }
}
