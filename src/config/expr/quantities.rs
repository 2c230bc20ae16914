//! Sizes and times in comparisons. MiniJinja would put any number below any text, and say nothing.

use std::borrow::Cow;
use std::sync::LazyLock;

use bytesize::ByteSize;
use regex::{Captures, Regex};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// With `size < '4 KiB'` as `size < 4096`, and `'5 ms' > time` as `0.005 > time`.
pub fn in_numbers(expression: &str) -> Cow<'_, str> {
    static COMPARED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([<>]=?\s*)?(?:'([^'\\]*)'|"([^"\\]*)")(\s*[<>])?"#));
    if !expression.contains(['<', '>']) || !expression.contains(['\'', '"']) {
        return expression.into();
    }
    COMPARED.replace_all(expression, |found: &Captures<'_>| {
        let [before, after] = [1, 4].map(|group| found.get(group).map_or("", |text| text.as_str()));
        let quantity = found.get(2).or(found.get(3)).filter(|_| !before.is_empty() || !after.is_empty());
        quantity
            .and_then(|text| number(text.as_str()))
            .map_or_else(|| found[0].into(), |number| format!("{before}{number}{after}"))
    })
}

/// The same for the conditions of a template.
pub fn in_conditions(template: &str) -> Cow<'_, str> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{.*?\}\}|\{%.*?%\}"));
    if !template.contains(['<', '>']) || template.contains("endraw") {
        return template.into();
    }
    MARKUP.replace_all(template, |found: &Captures<'_>| in_numbers(&found[0]).into_owned())
}

fn number(text: &str) -> Option<String> {
    let text = Some(text.trim())
        .filter(|text| text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(char::is_alphabetic))?;
    if text.ends_with('B') {
        return text.parse::<ByteSize>().ok().map(|size| size.as_u64().to_string());
    }
    humantime::parse_duration(text).ok().map(|length| length.as_secs_f64().to_string())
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
