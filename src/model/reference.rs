//! Figures from elsewhere.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Bindings;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    pub source: Option<String>,
    pub hardware: Option<String>,
    pub tolerance: Tolerance,
    pub figures: Vec<ReferenceFigure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReferenceFigure {
    /// The values that pick a point, or a problem for its winner.
    pub at: Bindings,
    pub metric: String,
    pub value: f64,
    pub note: Option<String>,
}

/// How far a figure may lie from the one that is expected.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tolerance {
    /// A share of the expected figure.
    Relative(f64),
    Absolute(f64),
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::Relative(0.1)
    }
}

impl Tolerance {
    pub fn admits(self, expected: f64, found: f64) -> bool {
        let bound = match self {
            Self::Relative(share) => share * expected.abs(),
            Self::Absolute(bound) => bound,
        };
        // So that a figure right on the bound doesn't fall outside through rounding.
        (found - expected).abs() <= bound * (1.0 + 1e-9)
    }
}

impl std::fmt::Display for Tolerance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Relative(share) => write!(f, "{}%", (share * 1e8).round() / 1e6),
            Self::Absolute(bound) => write!(f, "±{bound}"),
        }
    }
}
