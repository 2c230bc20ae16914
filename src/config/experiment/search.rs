//! `[search]`: which points are visited. Doc comments on its keys are shown by editors.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::document::{FilePath, TimeSpan};
use crate::model::limits;

/// Which points to visit.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchTable {
    #[serde(default)]
    pub strategy: StrategyName,
    /// How many distinct points to visit in each problem, counting failed ones and the baseline.
    /// 200 by default, unless `time` is set.
    pub budget: Option<NonZeroU32>,
    /// The limit on wall time for each problem's search, such as "10m".
    pub time: Option<TimeSpan>,
    /// Whether to stop sampling a point once it can't win. On by default, except for the strategy `grid`.
    pub race: Option<bool>,
    /// The random seed for the search and for the order in which points are sampled.
    pub seed: Option<u64>,
    /// Earlier runs, or recordings that can be replayed, whose readings guide `auto`.
    #[serde(default)]
    pub warm_start: Vec<FilePath>,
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
        self.strategy != StrategyName::Grid || self.budget.is_some() || self.time.is_some()
    }

    pub fn budget(&self) -> usize {
        self.budget.map_or(if self.time.is_some() { limits::POINTS } else { 200 }, |budget| budget.get() as usize)
    }
}
