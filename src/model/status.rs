//! What happened to a point, and the labels that say why a sample was taken.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Key, RunLayout};

/// Whether a point was measured and, if not, what kind of failure prevented it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    Ok,
    /// The backend can't run this point.
    Unsupported,
    BuildFailed,
    /// The program exited with a non-zero code, or a metric was missing.
    Failed,
    /// The program was killed by a signal.
    Crashed,
    Timeout,
    /// The output failed verification or a check.
    Wrong,
    /// The job that should have measured the point disappeared, or the memory that it needs was taken.
    Lost,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Unsupported => "unsupported",
            Self::BuildFailed => "build_failed",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::Timeout => "timeout",
            Self::Wrong => "wrong",
            Self::Lost => "lost",
        }
    }

    /// Whether something went wrong. An unsupported point doesn't count.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Ok | Self::Unsupported)
    }
}

/// Why a point has no statistics.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Failure {
    pub status: Status,
    pub reason: String,
    /// What the program or compiler printed. It is saved in a separate file, not in the journal.
    #[serde(skip)]
    pub output: String,
    /// A shell command that reproduces the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
    /// If the metrics' units or formulas may be to blame, or the time allowed for a service to get ready, their hash.
    /// The point is tried again once that changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) definitions: Option<Key>,
}

impl Failure {
    pub fn new(status: Status, reason: impl fmt::Display) -> Self {
        Self { status, reason: reason.to_string(), output: String::new(), repeat: None, definitions: None }
    }

    /// A failure to get one of the metrics of `layout`.
    pub(crate) fn of_metric(layout: &RunLayout, reason: impl fmt::Display) -> Self {
        Self { definitions: Some(layout.definitions()), ..Self::failed(reason) }
    }

    pub fn failed(reason: impl fmt::Display) -> Self {
        Self::new(Status::Failed, reason)
    }

    pub fn unsupported(reason: impl fmt::Display) -> Self {
        Self::new(Status::Unsupported, reason)
    }

    #[must_use]
    pub fn with_output(self, output: String) -> Self {
        Self { output, ..self }
    }
}

/// Why sampling of a point stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StopReason {
    Done,
    /// The point was pruned by racing, because it clearly couldn't win.
    Raced,
    Unfinished,
}

impl StopReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Raced => "raced",
            Self::Unfinished => "unfinished",
        }
    }
}

/// One of the two sides of a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Old,
    New,
}

impl Side {
    pub fn name(self) -> &'static str {
        if self == Self::Old { "old" } else { "new" }
    }
}

/// The stage of a run in which a sample was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Warmup,
    Explore,
    /// The final stage, which measures the best points again to decide a problem's winner.
    Final,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warmup => "warmup",
            Self::Explore => "explore",
            Self::Final => "final",
        }
    }
}
