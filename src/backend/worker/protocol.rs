//! The worker protocol: JSON Lines over a socket that the worker connects back to.
//! `docs/plugins.md` describes it, and `schemas/protocol.schema.json` is made from these types.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Bindings, Metrics, Status};

pub const VERSION: u32 = 1;
/// Holds `unix:PATH`. For a worker that may be on another node, lines of `tcp:HOST:PORT` follow.
pub const ADDRESS_VARIABLE: &str = "RUNNER_WORKER_ADDRESS";
/// Holds the secret that the worker sends back in its greeting.
pub const TOKEN_VARIABLE: &str = "RUNNER_WORKER_TOKEN";

/// One line of runner's worker protocol, version 1.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it gives the schema")]
pub enum Message {
    Hello(Hello),
    Request(Numbered<Request>),
    Reply(Numbered<Reply>),
}

/// The worker's first line.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Hello {
    Hello { protocol: u32, token: String },
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Numbered{T}")]
pub struct Numbered<T> {
    /// A reply repeats its request's.
    pub id: u64,
    #[serde(flatten)]
    pub body: T,
}

/// From runner to the worker. Each gets one reply. The end of the stream asks the worker to exit.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    /// Makes a point ready. Several points are ready at a time. The reply is `ready` or `failure`.
    Prepare {
        /// Names the point in later requests.
        point: String,
        /// Parameters and derived values.
        params: Bindings,
        /// The backend's `settings`, rendered for this point.
        settings: serde_json::Value,
    },
    /// Takes one sample of a prepared point. The reply is `reading` or `failure`.
    Sample {
        point: String,
        /// The sample's index at this point.
        index: u32,
        /// Whether the reading will be discarded.
        warmup: bool,
        /// Seconds after which the point can't win, so that the worker may time fewer iterations.
        cutoff: Option<f64>,
    },
    /// Frees what a point holds. The reply is `ready`.
    Release { point: String },
}

/// From the worker to runner.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Reply {
    Ready,
    Reading {
        /// Finite numbers by name. `time` is in seconds for one iteration.
        metrics: Metrics,
        /// How many iterations were timed. 1 by default.
        #[serde(default)]
        iterations: Option<u64>,
        /// Text columns.
        #[serde(default)]
        labels: IndexMap<String, String>,
        /// What makes the figures doubtful. Runner shows each text once.
        #[serde(default)]
        warnings: Vec<String>,
    },
    /// It costs this point only.
    Failure {
        /// Anything but `ok`. `failed` by default.
        #[serde(default)]
        status: Option<Status>,
        reason: String,
        /// Asks for a fresh worker, where this one can no longer be trusted.
        #[serde(default)]
        restart: bool,
    },
}
