//! A scatter plot of one metric against another, as plain data. `plot` draws a [`TradeOff`] as text, and `report::svg`
//! draws it as SVG.

use super::span::{AxisRange, min_max};
use crate::model::{Better, Metric};
use crate::results::run::Estimate;

/// The index of the horizontal axis in a pair of values.
pub const X: usize = 0;
/// The index of the vertical axis.
pub const Y: usize = 1;
/// Values that cover more than this ratio get a log scale.
const LOG_RATIO: f64 = 8.0;
/// A limit is left off the plot if showing it would squeeze the points into less than this share of an axis.
const MIN_SHARE: f64 = 0.05;

/// The points of one problem, placed by two metrics.
#[derive(Debug)]
pub struct TradeOff {
    pub heading: String,
    pub metrics: [Metric; 2],
    /// In the order of their [`Standing`], so that the important ones are drawn last.
    pub marks: Vec<Mark>,
    pub limits: Vec<LimitLine>,
}

#[derive(Debug)]
pub struct Mark {
    /// The point's setting.
    pub label: String,
    pub at: [Estimate; 2],
    pub standing: Standing,
}

/// What a point came to, from the least important to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Infeasible,
    Other,
    NearestMiss,
    Front,
    Winner,
}

/// A limit that compares one of the plot's metrics with a constant.
#[derive(Debug)]
pub struct LimitLine {
    /// The limit's name and condition.
    pub label: String,
    /// [`X`] or [`Y`].
    pub axis: usize,
    pub value: f64,
    /// Whether the values above it are the ones that miss it.
    pub is_upper: bool,
}

impl Standing {
    /// Its name in a legend.
    pub fn name(self) -> &'static str {
        match self {
            Self::Infeasible => "misses a limit",
            Self::Other => "other points",
            Self::NearestMiss => "nearest miss",
            Self::Front => "Pareto front",
            Self::Winner => "winner",
        }
    }
}

impl TradeOff {
    /// The range of an axis. It covers the points, and the limits that aren't too far from them.
    pub fn range(&self, axis: usize) -> AxisRange {
        let covering = |(low, high): (f64, f64)| AxisRange { low, high, is_log: low > 0.0 && high / low > LOG_RATIO };
        let (low, high) = min_max(self.marks.iter().map(|mark| mark.at[axis].value)).unwrap_or_default();
        let is_near = |limit: &f64| {
            let range = covering((low.min(*limit), high.max(*limit)));
            low == high || range.fraction(high) - range.fraction(low) >= MIN_SHARE
        };
        let limits = self.limits.iter().filter(|limit| limit.axis == axis).map(|limit| limit.value).filter(is_near);
        covering(min_max(limits.chain([low, high])).unwrap_or((low, high)))
    }

    pub fn shows(&self, limit: &LimitLine) -> bool {
        let range = self.range(limit.axis);
        (range.low..=range.high).contains(&limit.value)
    }

    /// A limit's entry in the legend.
    pub fn describe(&self, limit: &LimitLine) -> String {
        format!("{}{}", limit.label, if self.shows(limit) { "" } else { " (beyond the plot)" })
    }

    /// The standings that some mark has, the most important first.
    pub fn standings(&self) -> Vec<Standing> {
        let mut standings: Vec<Standing> = self.marks.iter().rev().map(|mark| mark.standing).collect();
        standings.dedup();
        standings
    }

    pub fn unit(&self, axis: usize) -> Option<&str> {
        self.metrics[axis].unit.as_deref()
    }

    /// Says which corner is the good one, if both metrics have a direction.
    pub fn direction(&self) -> Option<String> {
        let vertical = if self.metrics[Y].better? == Better::Higher { "upper" } else { "lower" };
        let horizontal = if self.metrics[X].better? == Better::Higher { "right" } else { "left" };
        Some(format!("{vertical} {horizontal} is better"))
    }
}
