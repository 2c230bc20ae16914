//! Metrics: what each one means, and their values in one sample.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::units::{Unit, seconds_in};

/// The direction in which a metric improves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    #[default]
    Lower,
    Higher,
}

impl Better {
    /// Returns the value with its sign chosen so that lower is always better.
    pub(crate) fn loss(self, value: f64) -> f64 {
        match self {
            Self::Lower => value,
            Self::Higher => -value,
        }
    }
}

/// The description of a metric: its name, its unit and the direction in which it improves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Metric {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub better: Option<Better>,
    /// A formula that computes the metric from other metrics. Computed values aren't stored, so the formula can change
    /// without measuring again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expr: Option<String>,
}

impl Metric {
    /// Describes a measured metric. An empty `unit` means that it has none.
    pub fn new(name: &str, unit: &str, better: Option<Better>) -> Self {
        Self { name: name.into(), unit: (!unit.is_empty()).then(|| unit.into()), better, expr: None }
    }

    /// The metric `time`: the seconds that one iteration takes.
    pub fn time() -> Self {
        Self::new("time", "s", Some(Better::Lower))
    }

    /// Whether the unit is a unit of time.
    pub(crate) fn is_duration(&self) -> bool {
        self.unit.as_deref().and_then(seconds_in).is_some()
    }

    /// Whether the unit is something per second.
    pub(crate) fn is_rate(&self) -> bool {
        self.unit.as_deref().is_some_and(|unit| Unit::parse(unit).is_rate())
    }
}

/// The value of each metric in one sample, by name.
// A list is faster than a map here, because a sample has few metrics and a journal can have millions of samples.
#[derive(Debug, Clone, PartialEq, Default, JsonSchema)]
pub struct Metrics(#[schemars(with = "std::collections::BTreeMap<String, f64>")] Vec<(String, f64)>);

impl Metrics {
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: f64) {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some(entry) => entry.1 = value,
            None => self.0.push((name.into(), value)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

impl<S: Into<String>> FromIterator<(S, f64)> for Metrics {
    fn from_iter<I: IntoIterator<Item = (S, f64)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Metrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;
        impl<'de> de::Visitor<'de> for Pairs {
            type Value = Metrics;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of numbers")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Metrics, A::Error> {
                let mut pairs = Vec::with_capacity(8);
                while let Some(pair) = map.next_entry()? {
                    pairs.push(pair);
                }
                Ok(Metrics(pairs))
            }
        }
        deserializer.deserialize_map(Pairs)
    }
}
