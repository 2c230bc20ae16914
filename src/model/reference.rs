//! Reference figures: numbers from a paper, a data sheet or another machine that a run's results are checked against.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Bindings;

/// Figures that were obtained elsewhere, and how closely this run is expected to match them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// Where the figures come from.
    pub source: Option<String>,
    /// The hardware that the figures were measured on.
    pub hardware: Option<String>,
    pub tolerance: Tolerance,
    pub figures: Vec<ReferenceFigure>,
}

/// The expected value of one metric at one point.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReferenceFigure {
    /// The parameter values that select the point. If they select a whole problem, its winner is used.
    pub at: Bindings,
    pub metric: String,
    pub value: f64,
    pub note: Option<String>,
}

/// How far a measured figure may be from the expected one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tolerance {
    /// A fraction of the expected figure.
    Relative(f64),
    /// A difference in the metric's own unit.
    Absolute(f64),
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::Relative(0.1)
    }
}

impl Tolerance {
    pub fn accepts(self, expected: f64, measured: f64) -> bool {
        let bound = match self {
            Self::Relative(fraction) => fraction * expected.abs(),
            Self::Absolute(bound) => bound,
        };
        // The small margin keeps rounding from rejecting a figure that is exactly on the bound.
        (measured - expected).abs() <= bound * (1.0 + 1e-9)
    }
}

impl std::fmt::Display for Tolerance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Relative(fraction) => write!(f, "{}%", (fraction * 1e8).round() / 1e6),
            Self::Absolute(bound) => write!(f, "±{bound}"),
        }
    }
}
