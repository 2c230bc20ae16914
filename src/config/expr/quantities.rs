//! Makes quoted sizes and durations work in comparisons, by replacing them with numbers before an expression is
//! compiled. Without this, MiniJinja would silently treat every number as less than every string.

use std::borrow::Cow;
use std::sync::LazyLock;

use bytesize::ByteSize;
use regex::{Captures, Regex};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Rewrites `size < '4 KiB'` to `size < 4096`, and `'5 ms' > time` to `0.005 > time`.
pub fn rewrite_expression(expression: &str) -> Cow<'_, str> {
    static COMPARED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([<>]=?\s*)?(?:'([^'\\]*)'|"([^"\\]*)")(\s*[<>])?"#));
    if !expression.contains(['<', '>']) || !expression.contains(['\'', '"']) {
        return expression.into();
    }
    COMPARED.replace_all(expression, |captures: &Captures<'_>| {
        let [before, after] = [1, 4].map(|group| captures.get(group).map_or("", |text| text.as_str()));
        let quantity = captures.get(2).or(captures.get(3)).filter(|_| !before.is_empty() || !after.is_empty());
        let number = quantity.and_then(|text| parse_quantity(text.as_str()));
        number.map_or_else(|| captures[0].into(), |number| format!("{before}{number}{after}"))
    })
}

/// Applies [`rewrite_expression`] inside each `{{ }}` and `{% %}`. A template with a raw block is left unchanged.
pub fn rewrite_template(template: &str) -> Cow<'_, str> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{.*?\}\}|\{%.*?%\}"));
    if !template.contains(['<', '>']) || template.contains("endraw") {
        return template.into();
    }
    MARKUP.replace_all(template, |captures: &Captures<'_>| rewrite_expression(&captures[0]).into_owned())
}

/// Converts a size to a number of bytes, or a duration to a number of seconds.
fn parse_quantity(text: &str) -> Option<String> {
    let text = Some(text.trim())
        .filter(|text| text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(char::is_alphabetic))?;
    if text.ends_with('B') {
        return text.parse::<ByteSize>().ok().map(|size| size.as_u64().to_string());
    }
    humantime::parse_duration(text).ok().map(|duration| duration.as_secs_f64().to_string())
}

#[cfg(test)]
mod tests {
    use crate::config::expr::{Expr, Scope, Template};

    #[test]
    fn a_size_or_a_time_is_compared_as_its_number() {
        let holds = |text: &str| Expr::parse(text).unwrap().holds(&Scope::default()).unwrap();
        assert_eq!(
            ["5000 < '4 KiB'", "'1 kB' < 1001 <= \"1 KiB\"", "0.2 < '100 ms'", "2e-6 > '1.5 us'"].map(holds),
            [false, true, false, true]
        );
        assert_eq!(["'4 KiB' == '4 KiB'", "'abc' < 'abd'", "\"a < '1 B'\" | length == 9"].map(holds), [true; 3]);
        let template = Template::parse("{% if 5000 > '4 KiB' %}large{% endif %} > '1 B'").unwrap();
        assert_eq!(template.render(&Scope::default()).unwrap(), "large > '1 B'");
    }
}
