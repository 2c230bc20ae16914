//! Metrics: what each one means, and their values in one sample.

use std::fmt;

use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Exact;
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
    /// The unit of the stored values, if runner measures them itself and the experiment asks for another `unit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) measured_in: Option<String>,
}

impl Metric {
    /// Describes a measured metric. An empty `unit` means that it has none.
    pub fn new(name: &str, unit: &str, better: Option<Better>) -> Self {
        Self { name: name.into(), unit: (!unit.is_empty()).then(|| unit.into()), better, expr: None, measured_in: None }
    }

    /// The metric `time`: the seconds that one iteration takes.
    pub fn time() -> Self {
        Self::new("time", "s", Some(Better::Lower))
    }

    /// Marks a metric that runner measures itself. Another `unit` then converts it, whereas for a number of the user's
    /// it says what that number means.
    pub(crate) fn measured_by_runner(self) -> Self {
        Self { measured_in: self.unit.clone(), ..self }
    }

    /// Converts a stored value to the metric's unit. `printed` is the unit that was stored with it, if there was one.
    /// The value is missing if the metric is now of another kind.
    pub(crate) fn convert(&self, value: f64, printed: Option<&str>) -> f64 {
        let Some(unit) = printed.or(self.measured_in.as_deref()).filter(|unit| self.unit.as_deref() != Some(unit))
        else {
            return value;
        };
        let stored = Unit::parse(unit);
        let present = self.unit.as_deref().map_or_else(|| stored.clone().without_prefix(), Unit::parse);
        if stored.is_like(&present) { stored.convert(value, &present) } else { f64::NAN }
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
#[schemars(with = "std::collections::BTreeMap<String, f64>")]
pub struct Metrics {
    values: Vec<(String, f64)>,
    /// The integers that `values` can hold only rounded, such as 64-bit checksums.
    integers: Vec<(String, i128)>,
}

impl Metrics {
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: f64) {
        self.integers.retain(|(known, _)| known != name);
        match self.values.iter_mut().find(|(known, _)| known == name) {
            Some(entry) => entry.1 = value,
            None => self.values.push((name.into(), value)),
        }
    }

    /// Sets a value that checks will see exactly, however large it is. The journal keeps up to 64 bits.
    pub fn set_integer(&mut self, name: &str, value: i128) {
        self.set(name, value as f64);
        self.integers.extend(Exact::of_integer(value).map(|_| (name.into(), value)));
    }

    pub(crate) fn integers(&self) -> &[(String, i128)] {
        &self.integers
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.values.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

impl<S: Into<String>> FromIterator<(S, f64)> for Metrics {
    fn from_iter<I: IntoIterator<Item = (S, f64)>>(pairs: I) -> Self {
        Self { values: pairs.into_iter().map(|(name, value)| (name.into(), value)).collect(), integers: Vec::new() }
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.values.len()))?;
        for (name, value) in self.iter() {
            match self.integers.iter().find(|(known, _)| known == name) {
                Some((_, integer)) => map.serialize_entry(name, integer)?,
                None => map.serialize_entry(name, &value)?,
            }
        }
        map.end()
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
                let mut metrics = Metrics { values: Vec::with_capacity(8), integers: Vec::new() };
                while let Some((name, number)) = map.next_entry::<String, serde_json::Number>()? {
                    let integer = number.as_i128().filter(|integer| Exact::of_integer(*integer).is_some());
                    metrics.integers.extend(integer.map(|integer| (name.clone(), integer)));
                    metrics.values.push((name, number.as_f64().unwrap_or(f64::NAN)));
                }
                Ok(metrics)
            }
        }
        deserializer.deserialize_map(Pairs)
    }
}
