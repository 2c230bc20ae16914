//! Quoting for `sh`. A value must stay text wherever the template put it, also between the
//! template's own quotes, so values are first marked and then quoted to suit their place.

use crate::host::shell::{is_plain, quote};
use crate::model::{Error, Result};

/// Surrounds a value in a marked script. No value can hold it.
const MARK: char = '\0';

pub(super) fn mark(words: &[String]) -> String {
    let marked: Vec<String> = words.iter().map(|word| format!("{MARK}{}{MARK}", word.replace(MARK, ""))).collect();
    marked.join(" ")
}

pub(super) fn quote_marked(script: &str) -> Result<String> {
    let mut reader = Reader::default();
    let mut quoted = String::new();
    let pieces: Vec<&str> = script.split(MARK).collect();
    for (index, piece) in pieces.iter().enumerate() {
        if index % 2 == 0 {
            piece.chars().for_each(|c| reader.read(c));
            quoted.push_str(piece);
        } else {
            quoted.push_str(&reader.quote(piece, pieces.get(index + 1).unwrap_or(&""))?);
        }
    }
    Ok(quoted)
}

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Single,
    Double,
    Parentheses,
    Braces,
    Backticks,
    Comment,
}

/// Follows enough of the shell's grammar to know which quotes are open.
#[derive(Default)]
struct Reader {
    open: Vec<Inside>,
    previous: Option<char>,
    escaped: bool,
    /// Whether the text so far ends in `$name`, which a value would lengthen.
    in_variable: bool,
    saw_here_document: bool,
}

impl Reader {
    fn read(&mut self, c: char) {
        let previous = self.previous.replace(c);
        self.in_variable = (c.is_ascii_alphanumeric() || c == '_') && (self.in_variable || previous == Some('$'));
        if std::mem::take(&mut self.escaped) {
            self.previous = Some('_');
            return;
        }
        match (self.open.last(), c) {
            (Some(Inside::Single), '\'')
            | (Some(Inside::Comment), '\n')
            | (Some(Inside::Double), '"')
            | (Some(Inside::Backticks), '`')
            | (Some(Inside::Braces), '}')
            | (Some(Inside::Parentheses), ')') => drop(self.open.pop()),
            (Some(Inside::Single | Inside::Comment), _) => {}
            (_, '\\') => self.escaped = true,
            (_, '`') => self.open.push(Inside::Backticks),
            (_, '{') if previous == Some('$') => self.open.push(Inside::Braces),
            (_, '(') if previous == Some('$') => self.open.push(Inside::Parentheses),
            (Some(Inside::Double), _) => {}
            (_, '(') => self.open.push(Inside::Parentheses),
            (_, '\'') => self.open.push(Inside::Single),
            (_, '"') => self.open.push(Inside::Double),
            (_, '#') if previous.is_none_or(char::is_whitespace) => self.open.push(Inside::Comment),
            (None, '<') if previous == Some('<') => self.saw_here_document = true,
            _ => {}
        }
    }

    fn quote(&mut self, value: &str, after: &str) -> Result<String> {
        self.previous = Some('_');
        let escaped = std::mem::take(&mut self.escaped);
        let would_lengthen = std::mem::take(&mut self.in_variable) && self.open.last() != Some(&Inside::Single);
        // A number before `>` or `<` would name a file descriptor.
        let would_redirect = self.open.is_empty() && after.starts_with(['<', '>']);
        if is_plain(value) && (self.saw_here_document || !(would_lengthen || would_redirect)) {
            return Ok(value.into());
        }
        if is_plain(value) {
            return Ok(format!("\"\"{value}"));
        }
        if escaped
            || self.saw_here_document
            || self.open.iter().any(|inside| matches!(inside, Inside::Backticks | Inside::Braces))
        {
            return Err(Error::input(format!(
                "`{value}` can't be quoted after a backslash or a here-document, or inside backticks or `${{ }}`"
            ))
            .help("use `$( )` for backticks and `files` for here-documents, or mark the value `| raw`"));
        }
        Ok(match self.open.last() {
            Some(Inside::Single) => format!("'{}'", quote(value)),
            Some(Inside::Double) => format!("\"{}\"", quote(value)),
            Some(Inside::Comment) => value.replace('\n', " "),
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
    fn raw_values_are_code_and_unquotable_places_are_refused() {
        assert_eq!(render("cc {{ x | raw }}", "-O2 -g").unwrap(), "cc -O2 -g");
        assert_eq!(render("cc {{ [x, 1] }}", "a b").unwrap(), "cc 'a b' 1");
        assert!(render("cat <<EOF\n{{ x }}\nEOF", "$(id)").is_err());
    }
}
