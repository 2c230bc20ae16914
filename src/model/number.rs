//! The one parser for numbers that programs print and spreadsheets save.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Reads `1e-3`, `1.5D+02`, `+7` and `.5`, with white space and colour codes around them.
pub fn parse(text: &str) -> Result<f64, String> {
    let plain = without_colour(text);
    let plain = plain.trim();
    let parsed = plain.parse::<f64>().or_else(|_| plain.replace(['D', 'd'], "e").replace('\u{2212}', "-").parse());
    let shown: String = plain.chars().take(60).collect();
    match parsed {
        Ok(number) if number.is_finite() => Ok(number),
        Ok(_) => Err(format!("`{shown}` is not a finite number")),
        Err(_) if plain.replace(',', "").parse::<f64>().is_ok() => {
            Err(format!("`{shown}` is ambiguous, since a comma may mark decimals or thousands"))
        }
        Err(_) => Err(format!("`{shown}` is not a number")),
    }
}

/// The text without terminal escape codes.
pub fn without_colour(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[ -/]*[@-~]").expect("the pattern is valid"));
    if text.contains('\x1b') { ESCAPE.replace_all(text, "") } else { text.into() }
}

/// Replaces the bare `NaN` and `Infinity` that Python writes, which aren't JSON, with `null`.
pub fn without_bare_nan(text: &str) -> Cow<'_, str> {
    static BARE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([:,\[]\s*)-?(?:NaN|nan|Infinity|inf)\b").expect("the pattern is valid"));
    if ["NaN", "nan", "Infinity", "inf"].iter().any(|word| text.contains(word)) {
        BARE.replace_all(text, "${1}null")
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn the_spellings_of_programs_are_read() {
        for (text, number) in
            [("1e-3", 0.001), ("1.5D+02", 150.0), ("+7", 7.0), (".5", 0.5), ("\x1b[1;32m4.25\x1b[0m\r\n", 4.25)]
        {
            assert_eq!(parse(text), Ok(number));
        }
    }

    #[test]
    fn doubtful_text_is_refused_with_its_cause() {
        for (text, cause) in [
            ("1,234", "ambiguous"),
            ("nan", "finite"),
            ("-inf", "finite"),
            ("1e999", "finite"),
            ("", "not a number"),
            ("3 ms", "not a number"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
