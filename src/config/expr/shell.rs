//! Quotes the values that a template substitutes into a shell script.
//!
//! A value must stay literal text wherever the template puts it, even between the template's own quotes, and the right
//! quoting depends on that position. So rendering takes two passes: [`mark`] delimits each value as it is substituted,
//! and [`quote_marked`] then scans the script and quotes each value to suit its context.

use crate::host::shell::{is_plain, quote};
use crate::model::{Error, Result};

/// Surrounds each value in a marked script. No value can contain it.
const DELIMITER: char = '\0';

pub(super) fn mark(words: &[String]) -> String {
    let marked = words.iter().map(|word| format!("{DELIMITER}{}{DELIMITER}", word.replace(DELIMITER, "")));
    marked.collect::<Vec<_>>().join(" ")
}

pub(super) fn quote_marked(script: &str) -> Result<String> {
    let mut scanner = ShellScanner::default();
    let mut quoted = String::new();
    let pieces: Vec<&str> = script.split(DELIMITER).collect();
    for (index, piece) in pieces.iter().enumerate() {
        if index % 2 == 0 {
            piece.chars().for_each(|c| scanner.advance(c));
            quoted.push_str(piece);
        } else {
            quoted.push_str(&scanner.quote(piece, pieces.get(index + 1).unwrap_or(&""))?);
        }
    }
    Ok(quoted)
}

/// A construct of the shell's grammar that has been opened and not yet closed.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    Single,
    Double,
    Parentheses,
    Braces,
    Backticks,
    Comment,
}

/// Follows enough of the shell's grammar to know which quotes are open.
#[derive(Default)]
struct ShellScanner {
    open: Vec<Context>,
    previous: Option<char>,
    escaped: bool,
    /// Whether the text so far ends in `$name`, in which case an unquoted value would become part of the name.
    in_variable: bool,
    saw_here_document: bool,
}

impl ShellScanner {
    fn advance(&mut self, c: char) {
        let previous = self.previous.replace(c);
        self.in_variable = (c.is_ascii_alphanumeric() || c == '_') && (self.in_variable || previous == Some('$'));
        if std::mem::take(&mut self.escaped) {
            self.previous = Some('_');
            return;
        }
        match (self.open.last(), c) {
            (Some(Context::Single), '\'')
            | (Some(Context::Comment), '\n')
            | (Some(Context::Double), '"')
            | (Some(Context::Backticks), '`')
            | (Some(Context::Braces), '}')
            | (Some(Context::Parentheses), ')') => drop(self.open.pop()),
            (Some(Context::Single | Context::Comment), _) => {}
            (_, '\\') => self.escaped = true,
            (_, '`') => self.open.push(Context::Backticks),
            (_, '{') if previous == Some('$') => self.open.push(Context::Braces),
            (_, '(') if previous == Some('$') => self.open.push(Context::Parentheses),
            (Some(Context::Double), _) => {}
            (_, '(') => self.open.push(Context::Parentheses),
            (_, '\'') => self.open.push(Context::Single),
            (_, '"') => self.open.push(Context::Double),
            (_, '#') if previous.is_none_or(char::is_whitespace) => self.open.push(Context::Comment),
            (None, '<') if previous == Some('<') => self.saw_here_document = true,
            _ => {}
        }
    }

    /// Quotes a value for the current position. `after` is the script text that follows it.
    fn quote(&mut self, value: &str, after: &str) -> Result<String> {
        self.previous = Some('_');
        let escaped = std::mem::take(&mut self.escaped);
        let would_extend_variable = std::mem::take(&mut self.in_variable) && self.open.last() != Some(&Context::Single);
        // A number directly before `>` or `<` would be read as a file descriptor.
        let would_redirect = self.open.is_empty() && after.starts_with(['<', '>']);
        if is_plain(value) {
            let needs_separator = (would_extend_variable || would_redirect) && !self.saw_here_document;
            return Ok(if needs_separator { format!("\"\"{value}") } else { value.into() });
        }
        let is_unquotable = |context: &Context| matches!(context, Context::Backticks | Context::Braces);
        if escaped || self.saw_here_document || self.open.iter().any(is_unquotable) {
            return Err(Error::input(format!(
                "`{value}` can't be quoted after a backslash or a here-document, or inside backticks or `${{ }}`"
            ))
            .help("use `$( )` for backticks and `files` for here-documents, or mark the value `| raw`"));
        }
        Ok(match self.open.last() {
            Some(Context::Single) => format!("'{}'", quote(value)),
            Some(Context::Double) => format!("\"{}\"", quote(value)),
            Some(Context::Comment) => value.replace('\n', " "),
            _ => quote(value),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use crate::config::expr::{Scope, Template};

    fn render(script: &str, value: &str) -> crate::Result<String> {
        Template::parse_shell(script)?.render(&Scope::new(&[("x".into(), value.into())].into()))
    }

    #[test]
    fn a_value_stays_text_in_every_kind_of_quotes() {
        for value in ["a b", "it's", "$(echo no) `echo no` $HOME", "\"; echo no; \"", "*", "", "a\\", "{{ x }}", "~"] {
            for script in [
                "printf %s {{ x }}",
                "printf %s '{{ x }}'",
                "printf %s \"{{ x }}\"",
                "# don't\nprintf %s \"$(printf %s {{ x }})\"",
                "y=${#0}; printf %s \"$(printf %s \"{{ x }}\")\"",
            ] {
                let output = Command::new("sh").arg("-c").arg(render(script, value).unwrap()).output().unwrap();
                assert_eq!(String::from_utf8(output.stdout).unwrap(), value, "{script}");
            }
        }
    }

    #[test]
    fn a_plain_value_does_not_merge_with_its_neighbours() {
        let script = render("a=out; printf %s \"$a{{ x }}\" $a{{ x }} $(({{ x }}>1)) {{ x }}>&1", "2").unwrap();
        assert_eq!(Command::new("sh").arg("-c").arg(script).output().unwrap().stdout, b"out2out212");
        assert!(render("echo \"${a:-{{ x }}}\"", "$(id)").is_err());
    }

    #[test]
    fn raw_values_are_not_quoted_and_unquotable_positions_are_rejected() {
        assert_eq!(render("cc {{ x | raw }}", "-O2 -g").unwrap(), "cc -O2 -g");
        assert_eq!(render("cc {{ [x, 1] }}", "a b").unwrap(), "cc 'a b' 1");
        assert!(render("cat <<EOF\n{{ x }}\nEOF", "$(id)").is_err());
    }
}
