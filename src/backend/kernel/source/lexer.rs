//! Splits C and C++ into identifiers, comments and directives.

use std::sync::LazyLock;

use regex::Regex;

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

const COMMENT_OR_STRING: &str = r#"//[^\n]*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*""#;

/// Matches an identifier. It also matches whole comments, strings and numbers, so that words inside them aren't taken
/// for identifiers.
pub static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("{COMMENT_OR_STRING}|[0-9.][A-Za-z0-9_.]*|[A-Za-z_][A-Za-z0-9_]*")));
pub static NOT_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(COMMENT_OR_STRING));
/// Matches a preprocessor directive with its continuation lines. Its groups are the keyword and the rest.
pub static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*#[ \t]*([a-z]*)((?:\\\n|.)*)"));

pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    TOKEN.find_iter(text).map(|token| token.as_str())
}
