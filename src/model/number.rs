//! Parses the numbers that programs print and spreadsheets save, and cleans the text around them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Parses a finite number such as `1e-3`, `1.5D+02`, `+7` or `.5`, ignoring white space and terminal escape sequences
/// around it. The error is a message for the user.
pub fn parse(text: &str) -> Result<f64, String> {
    let plain = strip_escapes(text);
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

/// Removes terminal escape sequences. Text that has none is returned without a copy.
///
/// On its own, `strip_str` also drops NUL and backspace, which would join the numbers on either side, and it lets an
/// unterminated sequence swallow the lines that follow. So it is applied to the pieces between control characters.
pub fn strip_escapes(text: &str) -> Cow<'_, str> {
    if !text.contains('\x1b') {
        return text.into();
    }
    // The control characters that belong to sequences are ESC, BEL (which ends a title or a link), and shift-out and
    // shift-in (which `tput sgr0` prints on some terminals).
    let is_kept = |c: char| c.is_ascii_control() && !matches!(c, '\x1b' | '\x07' | '\x0e' | '\x0f');
    let pieces = text.split_inclusive(is_kept).map(|piece| piece.split_at(piece.trim_end_matches(is_kept).len()));
    pieces.flat_map(|(body, control)| anstream::adapter::strip_str(body).chain([control])).collect()
}

/// Replaces the bare `NaN` and `Infinity` that Python writes, which aren't JSON, with `null`.
pub fn replace_bare_nan(text: &str) -> Cow<'_, str> {
    static BARE_NAN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("(?:[^"\\\n]|\\.)*")|-?\b(?:NaN|nan|Infinity|inf)\b"#).expect("the pattern is valid")
    });
    if ["NaN", "nan", "Infinity", "inf"].iter().any(|word| text.contains(word)) {
        // Strings are matched too, so that the words inside them stay as they are.
        BARE_NAN
            .replace_all(text, |found: &regex::Captures<'_>| found.get(1).map_or("null", |it| it.as_str()).to_owned())
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_removed_and_other_control_characters_stay() {
        assert_eq!(strip_escapes("\x1b[38:5:2m12.5\x1b(B\x1b[m µs\x1b[m\x0f\x1b]0;title\x07"), "12.5 µs");
        assert_eq!(strip_escapes("\x1b[1m1\t2\r\n3\x004\x085\x1b]unterminated\n6"), "1\t2\r\n3\x004\x085\n6");
        assert!(matches!(strip_escapes("1\x07\0"), Cow::Borrowed("1\x07\0")));
    }

    #[test]
    fn common_number_formats_are_parsed() {
        for (text, number) in
            [("1e-3", 0.001), ("1.5D+02", 150.0), ("+7", 7.0), (".5", 0.5), ("\x1b[1;32m4.25\x1b[0m\r\n", 4.25)]
        {
            assert_eq!(parse(text), Ok(number));
        }
    }

    #[test]
    fn invalid_numbers_are_rejected_with_the_cause() {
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
