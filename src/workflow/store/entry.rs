use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Bindings, Key};
use crate::results::recording::spelling;

/// The version of the store's format, which is the first line of each of its files.
pub const FORMAT: u32 = 1;

/// One line of a file in the tuning store.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it gives the schema")]
pub enum Line {
    Header(Header),
    Entry(Box<Entry>),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub format: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub problem: Bindings,
    /// Every other parameter.
    pub setting: Bindings,
    /// Whether it answers only for its very problem, whatever `objective.ignore` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    pub evidence: Evidence,
    /// A hash of what runs at this setting, and of the objective.
    pub code: Key,
    pub hardware: Hardware,
}

/// No host's name, so that a cluster's like nodes share their entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hardware {
    pub model: String,
    pub arch: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub metric: String,
    pub median: f64,
    /// The median's 95% interval.
    pub interval: Option<[f64; 2]>,
    pub samples: usize,
    /// What it proved better than, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beat: Option<PromotionEvidence>,
    pub date: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PromotionEvidence {
    /// The parameters in which the rival differed.
    pub rival: Bindings,
    pub speedup: f64,
    pub p_adjusted: f64,
}

/// Tells problems apart, however their names are ordered and their numbers spelled.
pub fn problem_id(problem: &Bindings) -> Vec<(String, String)> {
    let mut id: Vec<_> = problem.iter().map(|(name, value)| (name.clone(), spelling(value))).collect();
    id.sort();
    id
}
