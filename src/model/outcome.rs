use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What became of a point.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    Ok,
    /// The backend declined it.
    Unsupported,
    BuildFailed,
    /// A non-zero exit, or a missing metric.
    Failed,
    /// Ended by a signal.
    Crashed,
    Timeout,
    /// Its output failed verification or a check.
    Wrong,
    /// Whatever was to measure it vanished.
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

    /// Whether something went wrong, as opposed to being measured or declined.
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
    /// What the program or compiler printed. It is kept in a file of its own.
    #[serde(skip)]
    pub output: String,
    /// A shell command that repeats the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<String>,
}

impl Failure {
    pub fn new(status: Status, reason: impl fmt::Display) -> Self {
        Self { status, reason: reason.to_string(), output: String::new(), repeat: None }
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

/// Why sampling ended at a point.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stopped {
    Done,
    /// It clearly couldn't win.
    Raced,
    Unfinished,
}

impl Stopped {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Raced => "raced",
            Self::Unfinished => "unfinished",
        }
    }
}

/// One of two things that are measured against each other.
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

/// What a sample was taken for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Warmup,
    Explore,
    /// One of the fresh samples that decide a problem's winner.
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
