//! The lines of a store file.

use indexmap::IndexMap;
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

/// The stored setting of one problem. With several objectives, it is the front's best in the first of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoreEntry {
    pub problem: Bindings,
    /// The values of all parameters that don't name the problem.
    pub setting: Bindings,
    /// Whether it applies only to exactly this problem, regardless of `objective.ignore`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    pub evidence: SettingEvidence,
    /// A hash of what runs at this setting, and of the objectives and limits.
    pub code: Key,
    pub hardware: Hardware,
    /// With several objectives, the other settings of the Pareto front.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub front: Vec<FrontMember>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FrontMember {
    pub setting: Bindings,
    pub evidence: SettingEvidence,
    pub code: Key,
}

impl StoreEntry {
    /// An entry for its own setting, and then one for each other setting of its front.
    pub fn members(&self) -> impl Iterator<Item = Self> {
        let own = FrontMember { setting: self.setting.clone(), evidence: self.evidence.clone(), code: self.code };
        std::iter::once(own).chain(self.front.iter().cloned()).map(|FrontMember { setting, evidence, code }| Self {
            problem: self.problem.clone(),
            setting,
            exact: self.exact,
            evidence,
            code,
            hardware: self.hardware.clone(),
            front: Vec::new(),
        })
    }
}

impl From<StoreEntry> for FrontMember {
    fn from(StoreEntry { setting, evidence, code, .. }: StoreEntry) -> Self {
        Self { setting, evidence, code }
    }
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
    /// With limits or several objectives, the figures of the other metrics.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub figures: IndexMap<String, Figure>,
    /// The comparison that it won, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beat: Option<PromotionEvidence>,
    pub date: String,
}

impl SettingEvidence {
    pub fn figure(&self, metric: &str) -> Option<Figure> {
        let own = (metric == self.metric).then_some(Figure { median: self.median, interval: self.interval });
        own.or_else(|| self.figures.get(metric).copied())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    pub median: f64,
    /// The median's 95% interval.
    pub interval: Option<[f64; 2]>,
}

#[cfg(feature = "engine")]
impl Figure {
    /// The figure of some sorted readings, if they have a finite median.
    pub fn of(sorted: &[f64]) -> Option<Self> {
        use crate::math::stats::{median, median_interval};

        let ends = median_interval(sorted).map(|interval| [interval.low, interval.high].map(short));
        let interval = ends.filter(|ends| ends.iter().all(|end| end.is_finite()));
        Some(Self { median: short(median(sorted).filter(|median| median.is_finite())?), interval })
    }
}

/// Rounds a number, because more digits would only clutter a diff or a message. A whole number, such as a size in bytes,
/// stays exact.
#[cfg(feature = "engine")]
pub fn short(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.4e}").parse().unwrap_or(number) }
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
