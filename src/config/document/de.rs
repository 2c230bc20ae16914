//! A serde deserialiser for [`Node`]. Each error points at the value that caused it, in words that a user knows.

use std::fmt::Display;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Expected, Unexpected, Visitor};
use serde::forward_to_deserialize_any;

use super::{Node, NodeKind, TableEntry};
use crate::model::{Error, Result, Value};

/// The type name by which a [`super::FilePath`] is recognised. Its string is joined to the folder of its file.
const FILE_PATH: &str = "FilePath";

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::input(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = in_plain_words(expected);
        let help = match (found, expected.as_str()) {
            (Unexpected::Str(_), "a list") => {
                r#"write each item in quotes between brackets, as in ["./program", "--flag"]"#
            }
            (Unexpected::Str(_), _) => "only text goes in quotes",
            (Unexpected::Signed(_) | Unexpected::Float(_) | Unexpected::Bool(_), "a string") => "put it in quotes",
            _ => &format!("write {expected} here"),
        };
        let found = match found {
            Unexpected::Map => Unexpected::Other("a table"),
            Unexpected::Seq => Unexpected::Other("a list"),
            other => other,
        };
        Self::input(format!("expected {expected}, found {found}")).help(help)
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::input(format!("expected {}, found {found}", in_plain_words(expected)))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown_name("value", variant, expected)
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown_name("key", field, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::input(format!("the key `{field}` is missing")).help(format!("add `{field} = …` to this table"))
    }
}

/// Replaces the Rust terms in serde's description of a type with those of the manual.
fn in_plain_words(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    match expected.as_str() {
        "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "i64" => "a whole number",
        "f64" => "a number",
        "a sequence" => "a list",
        "a map" => "a table",
        text if text.starts_with("a nonzero") => "a whole number, 1 or more",
        text if text.starts_with("struct ") => "a table",
        text if text.starts_with("enum ") => "a string",
        text => text,
    }
    .into()
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let result = match &self.kind {
            NodeKind::Scalar(Value::Bool(flag)) => visitor.visit_bool(*flag),
            NodeKind::Scalar(Value::Int(number)) => visitor.visit_i64(*number),
            NodeKind::Scalar(Value::Float(number)) => visitor.visit_f64(*number),
            NodeKind::Scalar(value) => visitor.visit_str(value.as_str().unwrap_or_default()),
            NodeKind::Template(template) => visitor.visit_str(template.text()),
            NodeKind::List(items) => visitor.visit_seq(ListAccess(items.iter())),
            NodeKind::Table(_) => visitor.visit_map(TableAccess { rest: self.entries(), pending: None }),
        };
        result.map_err(|error: Error| error.at(&self.origin))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        // A list is refused, because serde would fill the struct's fields from it by position.
        match self.kind {
            NodeKind::List(_) => Err(<Error as de::Error>::invalid_type(Unexpected::Seq, &visitor).at(&self.origin)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value> {
        match &self.kind {
            NodeKind::Scalar(Value::Text(path)) if name == FILE_PATH => {
                let path = self.origin.source.folder.join(&**path);
                visitor.visit_newtype_struct(StrDeserializer::new(&path.to_string_lossy()))
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match &self.kind {
            NodeKind::Scalar(Value::Text(text)) => visitor.visit_enum(StrDeserializer::new(text)),
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}

struct ListAccess<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for ListAccess<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.0.next().map(|node| seed.deserialize(node).map_err(|error| error.at(&node.origin))).transpose()
    }
}

struct TableAccess<'a, I> {
    rest: I,
    /// The value of the key that was read last.
    pending: Option<&'a Node>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a TableEntry)>> de::MapAccess<'de> for TableAccess<'a, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some((name, entry)) = self.rest.next() else { return Ok(None) };
        self.pending = Some(&entry.node);
        seed.deserialize(StrDeserializer::new(name)).map(Some).map_err(|error: Error| error.at(&entry.key))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let node = self.pending.take().ok_or_else(|| Error::input("a value was read before its key"))?;
        seed.deserialize(node).map_err(|error| error.at(&node.origin))
    }
}
