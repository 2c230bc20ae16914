//! What the rest of the machine took from a sample.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much of one sample's time was lost to other work.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Interference {
    /// The share of its time, from 0 to 1, that the program waited for a core or lost to the hypervisor. Waiting for
    /// its own threads doesn't count.
    pub waited: f64,
    /// The part of `waited` that the hypervisor took.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub stolen: f64,
    /// Whether the sample is a timing, and waited long enough to spoil it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disturbed: bool,
}

fn is_zero(share: &f64) -> bool {
    *share == 0.0
}

impl Interference {
    /// The name of the metric that shows `waited`.
    pub const METRIC: &str = "waited";
    /// A timing is disturbed if it waited for at least this share of its time.
    pub const THRESHOLD: f64 = 0.1;

    /// Whether a name of the user's would clash with the metric or with a column of its statistics. The metric is then
    /// left out.
    pub fn clashes_with(name: &str) -> bool {
        let suffixes = ["", "_low", "_high", "_mean", "_stdev", "_min", "_max"];
        name.strip_prefix(Self::METRIC).is_some_and(|suffix| suffixes.contains(&suffix))
    }
}
