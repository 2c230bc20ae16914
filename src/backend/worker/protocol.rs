//! The messages of the worker protocol, which is JSON Lines over a socket that the worker connects back to.
//!
//! `docs/plugins.md` describes the protocol, and `schemas/protocol.schema.json` is generated from these types.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Bindings, Metrics, Status};

pub const VERSION: u32 = 1;
/// The environment variable with runner's address, `unix:PATH`. If the worker may be on another node, lines of the form
/// `tcp:HOST:PORT` follow.
pub const ADDRESS_VARIABLE: &str = "RUNNER_WORKER_ADDRESS";
/// The environment variable with the secret that the worker must send back in its greeting.
pub const TOKEN_VARIABLE: &str = "RUNNER_WORKER_TOKEN";

/// One line of runner's worker protocol, version 1.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Message")]
#[expect(dead_code, reason = "it exists only to generate the schema")]
pub enum ProtocolMessage {
    Hello(Hello),
    Request(Numbered<Request>),
    Reply(Numbered<Reply>),
}

/// The greeting, which is the first line that the worker sends.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Hello {
    Hello { protocol: u32, token: String },
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Numbered{T}")]
pub struct Numbered<T> {
    /// The request's number. A reply has the same id as its request.
    pub id: u64,
    #[serde(flatten)]
    pub body: T,
}

/// A message from runner to the worker. Each gets one reply. When the stream ends, the worker should exit.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    /// Makes a point ready. Several points may be ready at the same time. The reply is `ready` or `failure`.
    Prepare {
        /// The id by which later requests refer to the point.
        point: String,
        /// The point's parameters and derived values.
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
        /// A point whose sample takes more than this many seconds can't win, so the worker may time fewer iterations.
        cutoff: Option<f64>,
    },
    /// Frees a point's resources. The reply is `ready`.
    Release { point: String },
}

/// A message from the worker to runner.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Reply {
    Ready,
    Reading {
        /// The value of each metric, which must be finite. `time` is the time of one iteration, in seconds.
        metrics: Metrics,
        /// How many iterations were timed. The default is 1.
        #[serde(default)]
        iterations: Option<u64>,
        /// Text columns to record with the reading.
        #[serde(default)]
        labels: IndexMap<String, String>,
        /// Warnings about the quality of the reading. Runner shows each distinct text once.
        #[serde(default)]
        warnings: Vec<String>,
    },
    /// This point failed. The run goes on with the others.
    Failure {
        /// Any status except `ok`. The default is `failed`.
        #[serde(default)]
        status: Option<Status>,
        reason: String,
        /// Asks runner to start a new worker, because this one's state may be corrupt.
        #[serde(default)]
        restart: bool,
    },
}
