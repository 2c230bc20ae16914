//! Kinds of value that many tables share. The doc comments of those with a schema are shown by editors.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::Value;

/// A path, relative to the file that names it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FilePath(pub PathBuf);

impl Deref for FilePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

/// A string, a number or a boolean, which is used as text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(schema_with = "Word::schema", !try_from)]
pub struct Word(pub String);

impl Word {
    fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

impl TryFrom<Value> for Word {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::List(_) | Value::Table(_) => Err(format!("expected a string, a number or a boolean, found {value}")),
            Value::Text(text) if text.contains('\0') => Err("text for a program can't hold a NUL character".into()),
            scalar => Ok(Self(scalar.to_string())),
        }
    }
}

// How durations, sizes and fractions are written: as a bare number, or as text with a unit.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a number")]
enum Quantity {
    Number(f64),
    Text(String),
}

/// A length of time, such as "500ms", "3s" or "1h 30m". A number is in seconds.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Quantity")]
#[schemars(rename = "Span")]
pub struct TimeSpan(pub Duration);

impl TryFrom<Quantity> for TimeSpan {
    type Error = String;

    fn try_from(quantity: Quantity) -> Result<Self, String> {
        // Longer times are cut to this, so that adding one to a clock can't overflow.
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        let (duration, written) = match quantity {
            Quantity::Number(seconds) => (Duration::try_from_secs_f64(seconds).ok(), seconds.to_string()),
            Quantity::Text(text) => (humantime::parse_duration(&text).ok(), text),
        };
        let span = duration.filter(|duration| !duration.is_zero()).map(|duration| Self(duration.min(CENTURY)));
        let help = r#"write one like "500ms", "3s" or "10m""#;
        span.ok_or_else(|| format!("`{written}` is not a length of time above 0: {help}"))
    }
}

/// The bytes in a size such as "4 KiB" or "4 kB". A unit such as "K" is refused, since it could mean either.
pub fn parse_size(text: &str) -> Result<i64, String> {
    let unit =
        text.trim().trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ' ').to_ascii_uppercase();
    if ["K", "M", "G", "T", "P", "E"].contains(&unit.as_str()) {
        return Err(format!("`{text}` is ambiguous: write {unit}iB for powers of 1024, or {unit}B for powers of 1000"));
    }
    let size = text.trim().parse::<ByteSize>().ok().and_then(|size| i64::try_from(size.as_u64()).ok());
    size.ok_or_else(|| format!("`{text}` is not a size: write a number, or a size such as \"4 KiB\""))
}

/// A number of bytes, or a size such as "4 KiB".
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Quantity")]
pub struct Bytes(pub u64);

impl TryFrom<Quantity> for Bytes {
    type Error = String;

    fn try_from(quantity: Quantity) -> Result<Self, String> {
        match quantity {
            Quantity::Number(bytes) if bytes >= 0.0 && bytes.fract() == 0.0 => Ok(Self(bytes as u64)),
            Quantity::Number(bytes) => Err(format!("{bytes} is not a whole number of bytes")),
            Quantity::Text(text) => parse_size(&text).map(|bytes| Self(bytes as u64)),
        }
    }
}

/// A percentage such as "1%", or a number below 1 such as 0.01.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Quantity")]
pub struct Fraction(pub f64);

impl TryFrom<Quantity> for Fraction {
    type Error = String;

    fn try_from(quantity: Quantity) -> Result<Self, String> {
        let (fraction, written) = match quantity {
            Quantity::Number(number) => ((number < 1.0).then_some(number), number.to_string()),
            Quantity::Text(text) => {
                let percent = text.trim().strip_suffix('%').and_then(|digits| digits.trim().parse::<f64>().ok());
                (percent.map(|percent| percent / 100.0), text)
            }
        };
        let fraction = fraction.filter(|fraction| fraction.is_finite() && *fraction >= 0.0);
        fraction.map(Self).ok_or_else(|| format!("`{written}` is not a share: write one like \"1%\" or 0.01"))
    }
}

/// A setting that is written either as one string or number, or in full as a table or a list.
// `Deserialize` is written by hand, because serde's `untagged` would lose the line and the message of an error inside
// the long form.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum ShortOr<S, L> {
    Short(S),
    Long(L),
}

impl<'de, S: Deserialize<'de>, L: Deserialize<'de>> Deserialize<'de> for ShortOr<S, L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FormVisitor<S, L>(PhantomData<(S, L)>);
        impl<'de, S: Deserialize<'de>, L: Deserialize<'de>> de::Visitor<'de> for FormVisitor<S, L> {
            type Value = ShortOr<S, L>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, a number, a list or a table")
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
                S::deserialize(number.into_deserializer()).map(ShortOr::Short)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
                S::deserialize(number.into_deserializer()).map(ShortOr::Short)
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
                S::deserialize(number.into_deserializer()).map(ShortOr::Short)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                S::deserialize(text.into_deserializer()).map(ShortOr::Short)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                L::deserialize(SeqAccessDeserializer::new(items)).map(ShortOr::Long)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
                L::deserialize(MapAccessDeserializer::new(entries)).map(ShortOr::Long)
            }
        }
        deserializer.deserialize_any(FormVisitor(PhantomData))
    }
}

/// One string or number, or a list of them.
pub type OneOrMany<T> = ShortOr<T, Vec<T>>;

impl<T> OneOrMany<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::Short(one) => std::slice::from_ref(one),
            Self::Long(many) => many,
        }
    }
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Long(Vec::new())
    }
}
