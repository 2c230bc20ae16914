//! The lines of a journal.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Better, Bindings, Failure, Key, Metric, Metrics, Phase, Reference, Side, Stopped, Value};

/// One line of a journal.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    /// The first line: the version of the format.
    Format(u32),
    Point(PointRecord),
    Start(Box<Start>),
    Files(Vec<InputFile>),
    Sample(Sample),
    End(End),
    Batch(Batch),
    #[serde(rename = "heat")]
    FinalStage(FinalStage),
    Finish(Finish),
}

/// Opens a sitting: one `run` or `run --resume`. It follows the sitting's planned points, so that
/// a sitting cut short while writing them leaves the one before in force.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    pub sitting: u32,
    /// The version of runner.
    pub runner: String,
    pub time: String,
    /// The experiment file, relative to the run's folder.
    pub file: String,
    /// What the command line added to it.
    pub profiles: Vec<String>,
    pub sets: Vec<String>,
    /// The commit that the old side was taken from.
    pub against: Option<String>,
    /// Where two sides are judged, the least change that counts, as a share.
    pub threshold: Option<f64>,
    /// The experiment with all its layers applied, and the profiles that it offers.
    pub experiment: serde_json::Value,
    /// For settings that were written in another folder than the experiment's: the way there, by JSON pointer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, String>,
    /// Only for a shard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
    /// Whether it was written on a login node, which measures nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub placeholder: bool,
    pub layout: Layout,
    pub seed: u64,
    pub git: Option<GitState>,
    pub machine: Machine,
    /// Versions of compilers, drivers and libraries.
    pub tools: BTreeMap<String, String>,
}

/// How a shard stands to the others of its run.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    /// A hash of all the points that were dealt.
    pub deck: Key,
    /// Whether it has only some points of a problem that needs a winner.
    pub leaves_finals: bool,
}

impl Start {
    /// The machine, the device and the tools, by what they are.
    pub fn circumstances(&self) -> IndexMap<String, String> {
        let facts =
            self.machine.facts().into_iter().chain([("device", self.layout.device("name").unwrap_or("none").into())]);
        let tools = self.tools.iter().map(|(tool, version)| (format!("version of {tool}"), version.clone()));
        facts.map(|(what, fact)| (what.into(), fact)).chain(tools).collect()
    }
}

/// What a reader needs to know of the experiment to make tables of its samples.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Layout {
    pub description: Option<String>,
    pub params: Vec<String>,
    pub derived: Vec<String>,
    /// `host`, and `device` where there is one, as expressions saw them.
    pub facts: Bindings,
    pub metrics: Vec<Metric>,
    /// The metric that stopping and speed-ups go by.
    pub watched: String,
    pub goal: Option<Objective>,
    /// The parameters that name a problem.
    pub per: Vec<String>,
    pub has_baseline: bool,
    /// Whether points were chosen along the way, so that their order means something.
    pub is_search: bool,
    pub report: ReportTable,
    /// Expressions over the results, by name.
    #[serde(default)]
    pub claims: IndexMap<String, String>,
    #[serde(default)]
    pub reference: Reference,
}

impl Layout {
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| metric.name == name)
    }

    pub fn host(&self) -> Bindings {
        if let Some(Value::Table(host)) = self.facts.get("host") { (**host).clone() } else { Bindings::new() }
    }

    /// A fact about the device, where the backend has one.
    pub fn device(&self, fact: &str) -> Option<&str> {
        if let Value::Table(facts) = self.facts.get("device")? { facts.get(fact)?.as_str() } else { None }
    }

    pub fn goal_metric(&self) -> Option<&Metric> {
        self.metric(&self.goal.as_ref()?.metric)
    }
}

/// What summaries and reports show.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportTable {
    /// The parameter that runs across each plot. With it, there is a plot for each value of those not named here.
    pub x: Option<String>,
    /// The parameter that runs down a heat map, or tells lines apart.
    pub y: Option<String>,
    /// By default the objective's metric, else `measure.metric`.
    pub metric: Option<String>,
    /// Names the points of a plot that are clearly worse than their like.
    pub outliers: Option<OutlierRule>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutlierRule {
    /// How many times worse than the better quartile a point's whole interval must be.
    pub factor: f64,
    /// An expression over parameters and text columns. Only points for which it is the same are compared.
    pub alike: Option<String>,
}

/// What tuning looks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Objective {
    pub metric: String,
    pub better: Better,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GitState {
    /// Absent before the first commit.
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Whether tracked files had uncommitted changes.
    pub dirty: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    pub name: String,
    pub cpu: String,
    pub arch: String,
    /// A hash of the processor's feature flags.
    pub features: Key,
    /// The cores that this process may use.
    pub cores: usize,
    pub memory: u64,
    pub os: String,
    pub kernel: String,
    pub governor: Option<String>,
}

impl Machine {
    /// What a reader would compare, each with its name.
    pub fn facts(&self) -> [(&'static str, String); 7] {
        [
            ("host", self.name.clone()),
            ("processor", self.cpu.clone()),
            ("number of cores", self.cores.to_string()),
            ("memory", format!("{} GiB", (self.memory as f64 / f64::from(1 << 30)).round())),
            ("system", self.os.clone()),
            ("kernel", self.kernel.clone()),
            ("governor", self.governor.clone().unwrap_or("none".into())),
        ]
    }

    /// Each fact that differs, with its value here and there.
    pub fn differences(&self, other: &Self) -> Vec<(&'static str, String, String)> {
        self.facts()
            .into_iter()
            .zip(other.facts())
            .filter(|(a, b)| a != b)
            .map(|((what, here), (_, there))| (what, here, there))
            .collect()
    }
}

/// Says that a point belongs to a sitting.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PointRecord {
    pub sitting: u32,
    pub key: Key,
    /// Parameters, then derived values.
    pub values: Bindings,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub baseline: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side: Option<Side>,
    /// In a shard, where it comes among the points of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<u32>,
}

/// A file that the sitting's experiment names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InputFile {
    /// Relative to the experiment's folder, unless it was named from the root or found on the PATH.
    pub path: String,
    /// Absent for a file that a command only mentions, which may as well be its output.
    pub hash: Option<Key>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub key: Key,
    pub phase: Phase,
    /// For a final sample, the heat that it was taken in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heat: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side: Option<Side>,
    pub round: u32,
    pub iterations: u64,
    pub node: String,
    /// Seconds that taking the sample cost.
    pub elapsed: f64,
    pub metrics: Metrics,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub labels: IndexMap<String, String>,
}

/// Says that sampling stopped at a point. A later sample of the same phase reopens it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct End {
    pub key: Key,
    pub phase: Phase,
    pub stopped: Stopped,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The seconds at which its last sample was timed out or cut. A higher timeout tries the point again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<f64>,
}

/// What one batch of a search took, so that `search.time` holds across sittings.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Batch {
    pub id: Key,
    pub seconds: f64,
}

/// The finalists of one problem, measured afresh in the same rounds. It is written when the heat
/// opens, and again with `done` when it closes.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FinalStage {
    pub id: Key,
    pub finalists: Vec<Key>,
    pub done: bool,
}

/// Closes a sitting that measured all that it planned.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Finish {
    pub time: String,
}
