//! `[search]`: which points are visited. Doc comments on its keys are shown by editors.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::config::document::{FilePath, TimeSpan};
use crate::model::limits;

/// Which points to visit.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchTable {
    #[serde(default)]
    pub strategy: StrategyName,
    /// How many distinct points to visit in each problem, counting failed ones and the baseline.
    /// 200 by default, unless `time` or `total_time` is set.
    pub budget: Option<NonZeroU32>,
    /// The limit on wall time for each problem's search, such as "10m".
    pub time: Option<TimeSpan>,
    /// The wall time for the whole run, such as "3m". It is shared among builds, problems and final stages.
    /// `false` removes one that an earlier layer has set.
    #[serde(default, deserialize_with = "time_or_false")]
    #[schemars(schema_with = "time_or_false_schema")]
    pub total_time: Option<TimeSpan>,
    /// Whether to stop sampling a point once it can't win. On by default, except for the strategy `grid`.
    pub race: Option<bool>,
    /// The random seed for the search and for the order in which points are sampled.
    pub seed: Option<u64>,
    /// Earlier runs, or recordings that can be replayed, whose readings guide `auto`.
    #[serde(default)]
    pub warm_start: Vec<FilePath>,
    /// Whether the search begins with the stored settings of the most similar problems.
    #[serde(default)]
    pub from_store: bool,
}

fn time_or_false<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TimeSpan>, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    (value != false).then(|| TimeSpan::deserialize(value).map_err(de::Error::custom)).transpose()
}

fn time_or_false_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "anyOf": [generator.subschema_for::<TimeSpan>(), { "const": false }] })
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StrategyName {
    /// Visits every point.
    #[default]
    Grid,
    Random,
    /// Chooses the next point from the readings so far.
    Auto,
}

impl SearchTable {
    pub fn uses_racing(&self) -> bool {
        self.race.unwrap_or(self.strategy != StrategyName::Grid)
    }

    /// Whether points are chosen during the run, and not listed beforehand.
    pub fn is_search(&self) -> bool {
        self.strategy != StrategyName::Grid || self.budget.is_some() || self.time.or(self.total_time).is_some()
    }

    /// The most points that a search visits in each problem.
    pub fn max_points(&self) -> usize {
        if self.budget.is_none() && self.total_time.is_some() { limits::POINTS } else { self.budget() }
    }

    /// `time` in seconds, which is infinite if it isn't set.
    pub fn max_seconds(&self) -> f64 {
        self.time.map_or(f64::INFINITY, |span| span.0.as_secs_f64())
    }

    /// `budget` with its default. Unlike [`max_points`](Self::max_points), it holds where `total_time` doesn't apply.
    pub fn budget(&self) -> usize {
        self.budget.map_or(if self.time.is_some() { limits::POINTS } else { 200 }, |budget| budget.get() as usize)
    }
}
