//! Templates: text with `{{ }}` and `{% %}` markup, rendered either as plain text or as a shell script.

use std::io;
use std::sync::{Arc, LazyLock};

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind};

use super::{ENVIRONMENT, Expr, Scope, check_length, convert_error, from_jinja, shell, sorted};
use crate::model::{Error, Result, Value, limits};

/// Each template has an environment to itself, in which it has this name.
const NAME: &str = "template";

static TEXT_ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = ENVIRONMENT.clone();
    environment.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default());
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.add_filter("raw", |value: minijinja::Value| value);
    environment.set_formatter(|output, _, value| Ok(write!(output, "{}", printable(value)?)?));
    environment
});

static SHELL_ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = TEXT_ENVIRONMENT.clone();
    // `{#` opens a comment in Jinja, but is part of `${#name}` in a shell.
    environment.set_syntax(SyntaxConfig::builder().comment_delimiters("{{#", "#}}").build().unwrap_or_default());
    environment.add_filter("raw", |value: minijinja::Value| {
        Ok::<_, minijinja::Error>(minijinja::Value::from_safe_string(words(printable(&value)?).join(" ")))
    });
    environment.set_formatter(|output, _, value| {
        let text = if value.is_safe() { value.to_string() } else { shell::mark(&words(printable(value)?)) };
        Ok(output.write_str(&text)?)
    });
    environment
});

/// Converts a value that a template is about to print.
fn printable(value: &minijinja::Value) -> Result<Value, minijinja::Error> {
    let invalid = |detail: String| minijinja::Error::new(ErrorKind::InvalidOperation, detail);
    if value.is_undefined() {
        // In strict mode, an undefined value gets here only from an `if` without an `else`.
        return Ok("".into());
    }
    match from_jinja(value).map_err(|error| invalid(error.to_string()))? {
        Value::Text(text) if text.contains('\0') => Err(invalid("a value holds a NUL character".into())),
        value => Ok(value),
    }
}

/// Splits a value into shell words: one for each item of a list, or else just one.
fn words(value: Value) -> Vec<String> {
    match value {
        Value::List(items) => items.iter().map(Value::to_string).collect(),
        value => vec![value.to_string()],
    }
}

/// A compiled template. Its output is never rendered again, so markup inside a value has no effect.
#[derive(Debug, Clone)]
pub struct Template(Arc<CompiledTemplate>);

#[derive(Debug)]
struct CompiledTemplate {
    text: String,
    environment: Environment<'static>,
    /// The expression, if the text is exactly one `{{ … }}`. Its value then keeps its type.
    sole_expression: Option<Expr>,
    for_shell: bool,
    paths: Vec<String>,
}

impl Template {
    pub fn has_markup(text: &str) -> bool {
        text.contains("{{") || text.contains("{%")
    }

    pub fn parse(text: &str) -> Result<Self> {
        Self::compile(text, false)
    }

    /// Parses a shell script. Substituted values are quoted unless they are marked `| raw`.
    pub fn parse_shell(text: &str) -> Result<Self> {
        Self::compile(text, true)
    }

    fn compile(text: &str, for_shell: bool) -> Result<Self> {
        let mut environment = if for_shell { SHELL_ENVIRONMENT.clone() } else { TEXT_ENVIRONMENT.clone() };
        check_depth(text, environment.syntax())?;
        let help = "to keep braces as they are, put them between `{% raw %}` and `{% endraw %}`";
        let source = super::quantities::rewrite_template(text, environment.syntax())?.into_owned();
        environment.add_template_owned(NAME, source).map_err(|error| error_with_line(&error, text).help(help))?;
        let paths = environment.get_template(NAME).map(|template| sorted(template.undeclared_variables(true)));
        let paths = paths.map_err(|error| convert_error(&error))?;
        let inner = text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let typed =
            inner.filter(|inner| !for_shell && !inner.starts_with(['-', '+']) && !inner.trim_end().ends_with("raw"));
        let sole_expression = typed.and_then(|inner| Expr::parse(inner).ok());
        Ok(Self(Arc::new(CompiledTemplate { text: text.into(), environment, sole_expression, for_shell, paths })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The names that the template reads, with their attributes.
    pub fn paths(&self) -> &[String] {
        &self.0.paths
    }

    /// Renders the template. If it is a single expression, the result has that expression's type, and otherwise it is
    /// text.
    pub fn value(&self, scope: &Scope) -> Result<Value> {
        match &self.0.sole_expression {
            Some(expression) => expression.value(scope),
            None => Ok(self.render(scope)?.as_str().into()),
        }
    }

    pub fn render(&self, scope: &Scope) -> Result<String> {
        let mut output = BoundedBuffer(Vec::new());
        let template = self.0.environment.get_template(NAME).map_err(|error| convert_error(&error))?;
        template.render_captured_to(scope.root(), &mut output).map_err(|error| match error.kind() {
            ErrorKind::WriteFailure => {
                Error::input(format!("a template's output is limited to {} bytes", limits::FILE_BYTES))
            }
            _ => error_with_line(&error, self.text()),
        })?;
        let text = String::from_utf8_lossy(&output.0);
        if self.0.for_shell { shell::quote_marked(&text) } else { Ok(text.into_owned()) }
    }
}

/// Rejects templates that could overflow the stack. MiniJinja recurses once for each operator of a chain and for each
/// `elif`, without a limit of its own.
fn check_depth(text: &str, syntax: &SyntaxConfig) -> Result<()> {
    if text.len() <= limits::EXPRESSION_BYTES {
        return Ok(());
    }
    let (mut markup_start, mut branches) = (None, 0);
    for (token, span) in tokenize(text, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::VariableStart | Token::BlockStart => markup_start = Some(span.end_offset),
            Token::VariableEnd | Token::BlockEnd => markup_start = None,
            Token::Ident("elif") => branches += 1,
            _ => {}
        }
        check_length(markup_start.map_or(0, |start| span.end_offset.saturating_sub(start) as usize))?;
        if branches > limits::CHAIN_LENGTH {
            return Err(Error::input(format!("a template is limited to {} `elif`s", limits::CHAIN_LENGTH))
                .help("look the value up in a table"));
        }
    }
    Ok(())
}

fn error_with_line(error: &minijinja::Error, text: &str) -> Error {
    match error.line() {
        Some(line) if text.trim_end().contains('\n') => convert_error(error).with_context(format!("line {line}")),
        _ => convert_error(error),
    }
}

/// A buffer that fails once it would exceed [`limits::FILE_BYTES`].
struct BoundedBuffer(Vec<u8>);

impl io::Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.0.len() + bytes.len()) as u64 > limits::FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
