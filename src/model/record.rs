//! The records of a journal, the append-only file that holds everything a run has measured.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BenchmarkNames, Bindings, Failure, GitState, InputFile, Interference, Key, Machine, Metrics, Phase, Probe,
    RunLayout, Side, StopReason,
};

/// Raised whenever a strategy comes to choose other points from the same seed and readings. A search that was begun
/// with another version can't be replayed, so resuming it takes over its points.
pub const SEARCH_VERSION: u32 = 1;

/// One line of a journal.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    /// The version of the journal format. It is the first line.
    Format(u32),
    Point(PointRecord),
    Start(Box<InvocationStart>),
    /// The files that the invocation's experiment refers to.
    Files(Vec<InputFile>),
    Sample(Sample),
    End(SamplingEnd),
    Batch(SearchBatch),
    #[serde(rename = "heat")]
    FinalStage(FinalStage),
    Finish(InvocationFinish),
}

/// The start of an invocation: one `runner run`, with or without `--resume`. It is written after the invocation's
/// planned points, so if writing them is interrupted, the previous invocation's points stay in effect.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct InvocationStart {
    /// The number of the invocation, counting from 1.
    #[serde(rename = "sitting")]
    pub invocation: u32,
    /// The version of runner.
    #[serde(rename = "runner")]
    pub runner_version: String,
    pub time: String,
    /// The experiment file, relative to the run's folder.
    pub file: String,
    /// The profiles that the command line selected.
    pub profiles: Vec<String>,
    /// The `--set` assignments on the command line.
    pub sets: Vec<String>,
    /// In a comparison with a commit, the commit that the old side was taken from.
    pub against: Option<String>,
    /// In a comparison, the smallest relative change that counts.
    pub threshold: Option<f64>,
    /// The experiment with all its layers applied, and the profiles that it defines.
    pub experiment: serde_json::Value,
    /// For each setting that was written in a folder other than the experiment's, the path to that folder. The keys are
    /// JSON pointers to the settings.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, String>,
    /// Present only in the journal of a shard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "share")]
    pub shard: Option<ShardInfo>,
    /// Present only in the journal of a job that shares its points with other jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<TeamInfo>,
    /// Whether this record was written on a login node, which measures nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub placeholder: bool,
    pub layout: RunLayout,
    pub seed: u64,
    /// The [`SEARCH_VERSION`] of a search.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search_version: Option<u32>,
    pub git: Option<GitState>,
    pub machine: Machine,
    /// The versions of compilers, drivers and libraries.
    pub tools: BTreeMap<String, String>,
    /// What the names of a suite's benchmarks stand for.
    #[serde(default, skip_serializing_if = "BenchmarkNames::is_empty")]
    pub benchmarks: BenchmarkNames,
}

/// How a shard relates to the other shards of its run.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct ShardInfo {
    /// A hash of all the points that were partitioned. Shards that belong together have the same hash.
    #[serde(rename = "deck")]
    pub grid_hash: Key,
    /// Whether the shard has only some of the points of a problem that needs a winner, so that it can't run that
    /// problem's final stage.
    #[serde(rename = "leaves_finals")]
    pub defers_final_stage: bool,
}

/// Says which jobs an invocation shares its points with. In such an invocation, a point that is declared after the start
/// record is thereby claimed: the other jobs leave it to this one.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TeamInfo {
    /// The same for all jobs that were started together.
    pub id: Key,
    /// What this job measures on, such as `GPU 1`.
    pub device: String,
}

/// A job's device as messages name it.
pub fn device_name(device: &str) -> &str {
    if device.is_empty() { "the whole machine" } else { device }
}

impl InvocationStart {
    /// Describes the machine, the device and the tool versions, as labelled facts that two runs can be compared by.
    pub fn environment(&self) -> IndexMap<String, String> {
        let device = ("device", self.layout.device("name").unwrap_or("none").into());
        let hardware = self.machine.facts().into_iter().chain([device]).map(|(label, fact)| (label.into(), fact));
        let tools = self.tools.iter().map(|(tool, version)| (format!("version of {tool}"), version.clone()));
        hardware.chain(tools).collect()
    }
}

/// Declares that a point belongs to an invocation.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PointRecord {
    /// The number of the invocation.
    #[serde(rename = "sitting")]
    pub invocation: u32,
    pub key: Key,
    /// The values of the parameters, followed by the derived values.
    pub values: Bindings,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub baseline: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side: Option<Side>,
    /// In a shard, the point's position among the points of all shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "place")]
    pub position: Option<u32>,
}

/// One measurement of one point.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub key: Key,
    pub phase: Phase,
    /// The ID of the final stage that the sample was taken in, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "heat")]
    pub final_stage: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side: Option<Side>,
    pub round: u32,
    pub iterations: u64,
    /// The name of the machine that took the sample.
    pub node: String,
    /// The device of the job that took it, if several jobs shared the points.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The number of cores that its job had, if `--jobs` left it only some of the machine's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// The seconds that it took to obtain the sample.
    pub elapsed: f64,
    pub metrics: Metrics,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub labels: IndexMap<String, String>,
    /// The machine's speed just after the sample. Only some samples have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
    /// What other work took from the sample, if that is known. It is recorded even if the file has its own `waited`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interference: Option<Interference>,
    /// Whether another attempt at the same sample was less disturbed. This one then enters no statistic.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// The unit of each value that the program printed with a unit. Such a value is converted if the metric's unit
    /// changes later, whereas a bare number takes the new unit as it is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, String>,
}

/// Records that sampling of a point stopped. A later sample of the same point and phase cancels this record.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SamplingEnd {
    pub key: Key,
    pub phase: Phase,
    pub stopped: StopReason,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The time limit, in seconds, at which the last sample timed out or was cut short. The point is tried again if the
    /// timeout is raised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<f64>,
}

/// The time that a part of a search took, such as one batch. It lets `search.time` and `search.total_time` apply across
/// invocations. A later record replaces an earlier one with the same ID.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SearchBatch {
    pub id: Key,
    pub seconds: f64,
}

/// The final stage of one problem, in which its finalists are measured again in the same rounds. The record is written
/// when the stage starts, and again with `done` set when it ends.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FinalStage {
    pub id: Key,
    pub finalists: Vec<Key>,
    pub done: bool,
    /// The seconds of `search.total_time`, if the stage had to do with fewer finalists or rounds to fit into that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortened_for: Option<f64>,
    /// Where the finalists lie at the end of an axis that could go further. It is empty until the stage is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<AxisEdge>,
}

/// Says that a point has the largest or the smallest value of a numeric axis.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AxisEdge {
    pub key: Key,
    pub param: String,
    pub is_largest: bool,
}

/// The end of an invocation that measured everything it planned.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct InvocationFinish {
    pub time: String,
    /// Whether `search.total_time` ended the search while there were points left to visit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_time: bool,
    /// The limit on each problem's search, if any, at which the strategy `grid` stopped short of the last point.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grid_cut_by: Option<SearchLimit>,
}

/// The key of `[search]` that ended a problem's search.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchLimit {
    Budget,
    Time,
}
