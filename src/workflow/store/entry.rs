//! The lines of a store file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Bindings, Key};

/// The version of the store's format, which is the first line of each of its files.
pub const FORMAT: u32 = 1;

/// One line of a file in the tuning store.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it exists only to generate the schema")]
pub enum StoreLine {
    Header(Header),
    StoreEntry(Box<StoreEntry>),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub format: u32,
}

/// The stored setting of one problem.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoreEntry {
    pub problem: Bindings,
    /// The values of all parameters that don't name the problem.
    pub setting: Bindings,
    /// Whether it applies only to exactly this problem, regardless of `objective.ignore`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    pub evidence: SettingEvidence,
    /// A hash of what runs at this setting, and of the objective.
    pub code: Key,
    pub hardware: Hardware,
}

/// The kind of processor or device. It has no host name, so that identical nodes of a cluster share their entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hardware {
    pub model: String,
    pub arch: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SettingEvidence {
    pub metric: String,
    pub median: f64,
    /// The median's 95% interval.
    pub interval: Option<[f64; 2]>,
    pub samples: usize,
    /// The comparison that it won, if there was one.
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

/// Identifies a problem, regardless of the order of its names and the spelling of its numbers.
pub fn problem_id(problem: &Bindings) -> Vec<(String, String)> {
    let mut id: Vec<_> = problem.iter().map(|(name, value)| (name.clone(), value.match_key())).collect();
    id.sort();
    id
}
