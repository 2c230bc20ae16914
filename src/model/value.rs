//! The values that parameters take, and collections of them.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The value of a parameter. It keeps its TOML type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    List(Arc<[Value]>),
    Table(Arc<Bindings>),
}

/// Values by name, in the order in which they were written.
pub type Bindings = IndexMap<String, Value>;

/// One point of the grid: the value of each parameter, followed by each derived value.
pub type Point = Box<[Value]>;

impl Value {
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Compares as a user would, so that `2` equals `2.0`.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(integer), Self::Float(float)) | (Self::Float(float), Self::Int(integer)) => {
                // Above 2^53 several integers round to one float, so the float must convert back too.
                *integer as f64 == *float && *float as i128 == i128::from(*integer)
            }
            _ => self == other,
        }
    }

    /// A key that two values share exactly if they [match](Self::matches).
    pub(crate) fn match_key(&self) -> String {
        match self {
            Self::Text(text) => format!("'{text}"),
            Self::Float(number) if number.fract() == 0.0 => format!("{:.0}", number + 0.0),
            other => other.to_string(),
        }
    }

    /// A key for matching values that were written in different places: 16, 16.0 and "16" share one, and so do true
    /// and 1. Two different texts never do.
    pub(crate) fn loose_key(&self) -> String {
        match self {
            Self::Bool(flag) => u8::from(*flag).to_string(),
            Self::Text(text) => text.to_string(),
            other => other.match_key(),
        }
    }

    /// Returns a function that writes the given values so that no two look alike. Where there are both 1 and "1", the
    /// text gets quotes.
    pub(crate) fn labeller<'v, I: IntoIterator<Item = &'v Self>>(values: I) -> impl Fn(&Self) -> String + use<I> {
        let others: HashSet<String> =
            values.into_iter().filter(|it| it.as_str().is_none()).map(Self::to_string).collect();
        move |value| match value.as_str() {
            Some(text) if others.contains(text) => format!("\"{text}\""),
            _ => value.to_string(),
        }
    }

    /// Converts another tool's JSON. An integer that doesn't fit in 64 bits becomes text, so that it isn't rounded.
    pub(crate) fn from_json(json: &serde_json::Value) -> serde_json::Result<Self> {
        if json.is_u64() && !json.is_i64() { Ok(json.to_string().into()) } else { Self::deserialize(json) }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(text) => f.write_str(text),
            Self::List(_) | Self::Table(_) => f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?),
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text);

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }
}

/// Formats values as `a=1 b=x`, which is how messages name a point.
pub fn describe_bindings<'a>(bindings: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let pairs: Vec<String> = bindings.into_iter().map(|(name, value)| format!("{name}={value}")).collect();
    pairs.join(" ")
}
