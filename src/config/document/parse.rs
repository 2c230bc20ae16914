//! Reads text files, and parses TOML from files, flags and environment variables into trees.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Node, NodeKind, TableEntry};
use crate::model::{Error, Origin, Result, SourceText, Value, limits};

/// Reads a text file of at most `limit` bytes, and decodes it with [`decode_text`].
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    crate::host::allowlist::check(path)?;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::unreadable(path, error))?;
    decode_text(path, bytes, limit)
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, and drops the mark and turns CRLF into LF. A file thus has the
/// same text whichever system saved it.
pub fn decode_text(path: &Path, bytes: Vec<u8>, limit: u64) -> Result<String> {
    if bytes.len() as u64 > limit {
        return Err(Error::input(format!("{} is larger than the limit of {} MiB", path.display(), limit >> 20)));
    }
    let not_text = |line: usize| {
        Error::input(format!("{}:{line}: this is not UTF-8 text", path.display())).help("save the file as UTF-8")
    };
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&units.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).map_err(|_| not_text(1))
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes)?,
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            not_text(1 + valid.iter().filter(|byte| **byte == b'\n').count())
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Reads a file. The name `stdin:/folder/name.toml` stands for standard input, read as if it were that file.
pub fn read_toml(path: &Path) -> Result<Node> {
    let (path, text) = match path.to_str().and_then(|name| name.strip_prefix("stdin:")).filter(|it| it.starts_with('/'))
    {
        Some(name) => (Path::new(name), read_text(Path::new("/dev/stdin"), limits::FILE_BYTES)?),
        None => (path, read_text(path, limits::FILE_BYTES)?),
    };
    let absolute = std::path::absolute(path).map_err(|error| Error::unreadable(path, error))?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    parse(SourceText { name: path.display().to_string(), text, folder })
}

/// A table that sets the dotted `key`. `value` is read as TOML if it is valid TOML, and as a string otherwise.
/// `name` is the flag or variable that errors point at.
pub fn parse_assignment(name: &str, key: &str, value: &str) -> Result<Node> {
    let value = match DeValue::parse(value.trim()) {
        Ok(_) => value.to_owned(),
        Err(_) => toml::Value::from(value).to_string(),
    };
    let folder = std::env::current_dir().unwrap_or_default();
    parse(SourceText { name: name.into(), text: format!("{key} = {value}"), folder })
}

/// Refuses a parameter's value that starts as a list, a table or a quoted string but isn't one, such as `[1,2` or
/// `[a,b]`. [`parse_assignment`] would take it for a string. A pattern such as `[a-z]+` passes.
pub fn check_closed(flag: &str, key: &str, value: &str) -> Result<()> {
    let value = value.trim();
    let is_broken = |(open, close): (char, char)| {
        value.strip_prefix(open).is_some_and(|rest| !rest.contains(close) || rest.ends_with(close))
    };
    let looks_broken = !value.starts_with("{{") && [('[', ']'), ('{', '}'), ('"', '"')].into_iter().any(is_broken);
    match DeValue::parse(value) {
        Err(error) if looks_broken => {
            Err(Error::input(format!("`{flag} {key}={value}` is invalid TOML: {}", error.message()))
                .help(format!("write a list like `'{key}=[\"a\", \"b\"]'`, or a string like `'{key}=\"[a]\"'`")))
        }
        _ => Ok(()),
    }
}

impl Node {
    /// The value as it was written, such as `3.10`.
    pub fn spelling(&self) -> &str {
        self.origin.source.text.get(self.origin.span.clone()).unwrap_or_default()
    }

    /// This value or list of values, with each number as the text that was written.
    #[must_use]
    pub fn numbers_as_text(&self) -> Self {
        let kind = match &self.kind {
            NodeKind::Scalar(Value::Int(_) | Value::Float(_)) => NodeKind::Scalar(self.spelling().into()),
            NodeKind::List(items) => NodeKind::List(items.iter().map(Self::numbers_as_text).collect()),
            other => other.clone(),
        };
        Self { origin: self.origin.clone(), kind }
    }
}

pub(super) fn parse(source: SourceText) -> Result<Node> {
    let source = Arc::new(source);
    let root = Origin { source: Arc::clone(&source), span: 0..0 };
    let table = DeTable::parse(&source.text).map_err(|error| {
        let origin = Origin { span: error.span().unwrap_or_default(), ..root.clone() };
        Error::input(format!("invalid TOML: {}", error.message())).at(&origin)
    })?;
    Ok(Node { kind: convert_table(table.get_ref(), &root)?, origin: root })
}

fn convert_table(table: &DeTable<'_>, outer: &Origin) -> Result<NodeKind> {
    let entries = table.iter().map(|(name, value)| {
        let key = Origin { span: name.span(), ..outer.clone() };
        Ok((Arc::from(name.get_ref().as_ref()), TableEntry { key, node: convert(value, outer)? }))
    });
    entries.collect::<Result<_>>().map(NodeKind::Table)
}

fn convert(value: &Spanned<DeValue<'_>>, outer: &Origin) -> Result<Node> {
    let origin = Origin { span: value.span(), ..outer.clone() };
    let error = |message: &str| Error::input(message).at(&origin);
    let kind = match value.get_ref() {
        DeValue::String(text) => NodeKind::Scalar(text.as_ref().into()),
        DeValue::Boolean(flag) => NodeKind::Scalar(Value::Bool(*flag)),
        DeValue::Datetime(datetime) => NodeKind::Scalar(datetime.to_string().as_str().into()),
        DeValue::Integer(digits) => {
            let number = i64::from_str_radix(digits.as_str(), digits.radix());
            NodeKind::Scalar(Value::Int(number.map_err(|_| error("this integer doesn't fit in 64 bits"))?))
        }
        DeValue::Float(digits) => {
            let number = digits.as_str().parse().ok().filter(|number: &f64| number.is_finite());
            let not_finite = || error("a number must be finite").help("write the bound that you mean");
            NodeKind::Scalar(Value::Float(number.ok_or_else(not_finite)?))
        }
        DeValue::Array(items) => {
            NodeKind::List(items.iter().map(|item| convert(item, &origin)).collect::<Result<_>>()?)
        }
        DeValue::Table(table) => convert_table(table, &origin)?,
    };
    Ok(Node { origin, kind })
}
