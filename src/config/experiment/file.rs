//! The shape of an experiment file. Doc comments here become the descriptions that editors show.

use std::num::{NonZeroU32, NonZeroUsize};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::ReferenceTable;
use super::measure::{MeasureTable, RepeatForm};
use super::shape::Shape;
use super::site::SiteTable;
use crate::config::document::{FilePath, OneOrMany};
use crate::config::grid::ParamForm;
use crate::model::{Better, Bindings, ReportTable};

/// An experiment for runner.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, rename = "Experiment")]
#[expect(dead_code, reason = "it gives the schema; tables are read one by one, after layering")]
pub struct File {
    /// A file whose settings this one starts from.
    extends: Option<FilePath>,
    #[serde(flatten)]
    layer: Layer,
    /// Variations, chosen with `--profile NAME` or by their `when`.
    profile: Option<IndexMap<String, Profile>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "as for `File`")]
struct Profile {
    /// An expression over host facts. Where it holds, the profile applies by itself.
    when: Option<String>,
    #[serde(flatten)]
    layer: Layer,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "as for `File`")]
struct Layer {
    /// The question that the experiment answers.
    description: Option<String>,
    /// Constants and axes. The grid is their product.
    params: Option<IndexMap<String, ParamForm>>,
    /// Expressions over parameters and host facts, by name.
    derived: Option<IndexMap<String, String>>,
    /// Expressions that a point must satisfy. The name is the reason given for rejecting it.
    constraints: Option<IndexMap<String, String>>,
    /// What measures the points. There is exactly one.
    backend: Option<Backends>,
    /// Metrics beyond those that the backend reports.
    metrics: Option<IndexMap<String, MetricTable>>,
    /// Expressions over each sample. A false one makes the point `wrong`.
    checks: Option<IndexMap<String, String>>,
    measure: Option<MeasureTable>,
    objective: Option<ObjectiveTable>,
    search: Option<SearchTable>,
    report: Option<ReportTable>,
    /// Findings, as expressions over the results: `pays = "best(scheme='lxf').speedup > 1.1"`.
    claims: Option<IndexMap<String, String>>,
    reference: Option<ReferenceTable>,
    slurm: Option<Shape>,
    /// Other settings for some of the points. Later ones win.
    r#override: Option<Vec<Override>>,
    /// Settings that usually come from `runner.toml`.
    site: Option<SiteTable>,
}

/// Stands in for the registered backends, which the schema's maker fills in.
#[derive(JsonSchema)]
struct Backends {}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "as for `File`")]
struct Override {
    /// An expression that picks the points.
    when: String,
    backend: Option<Backends>,
    measure: Option<MeasureTable>,
    slurm: Option<Shape>,
}

/// Where a metric comes from, and what it means.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricTable {
    /// A pattern whose first group is the number.
    pub regex: Option<String>,
    /// A dotted path in the last JSON object printed.
    pub json: Option<String>,
    /// A file whose size in bytes is the metric. A template.
    pub file_size: Option<String>,
    /// An expression over parameters, other metrics and `baseline.METRIC`.
    pub expr: Option<String>,
    /// Where `regex` or `json` looks: "stdout" (the default), "stderr" or a file. A template.
    pub from: Option<String>,
    /// What to make of several matches of `regex`.
    pub take: Option<Take>,
    /// How to fold the values of several processes.
    pub combine: Option<Combine>,
    pub unit: Option<String>,
    /// The direction in which the metric improves.
    pub better: Option<Better>,
}

impl MetricTable {
    /// What decides the readings, as opposed to what they mean.
    pub fn source(&self) -> Self {
        Self { unit: None, better: None, ..self.clone() }
    }

    /// Whether the metric is read from what a program leaves behind.
    pub fn is_extracted(&self) -> bool {
        self.regex.is_some() || self.json.is_some() || self.file_size.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Take {
    First,
    Last,
    Min,
    Max,
    Mean,
    Sum,
}

/// Processes are folded in order of rank, in the same ways as matches.
pub type Combine = Take;

/// What to look for, and what to compare with.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectiveTable {
    /// The metric to make least.
    pub minimize: Option<String>,
    /// The metric to make greatest.
    pub maximize: Option<String>,
    /// Parameters, or groups of rows, that name a problem. Each problem has its own winner.
    #[serde(default)]
    pub per: OneOrMany<String>,
    /// The point in each problem that speed-ups are relative to. It need not be on the grid.
    pub baseline: Option<Bindings>,
    /// Those of `per` that a lookup may ignore, where the store has no entry for the very problem.
    #[serde(default)]
    pub ignore: OneOrMany<String>,
    /// An expression over a point. Where it holds, the stored entry answers only for its very problem.
    pub exact: Option<String>,
    /// At most how many leaders of a problem are measured afresh. 10 by default.
    pub finalists: Option<NonZeroUsize>,
    /// How often they are: a count, or by default `{ min = 8, max = 20, time = "3s" }`.
    pub repeat: Option<RepeatForm>,
}

/// Which points to visit.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchTable {
    #[serde(default)]
    pub strategy: StrategyName,
    /// Distinct points to visit in each problem, failed ones and the baseline included. 200 by default, unless there is a `time`.
    pub budget: Option<NonZeroU32>,
    /// Wall time for each problem's search, such as "10m".
    pub time: Option<crate::config::document::Span>,
    /// Give up early on points that can't win. On by default, except for `grid`.
    pub race: Option<bool>,
    /// Fixes the search and the shuffle.
    pub seed: Option<u64>,
    /// Runs, or files that can be replayed, whose readings guide `auto`.
    #[serde(default)]
    pub warm_start: Vec<FilePath>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StrategyName {
    /// Every point.
    #[default]
    Grid,
    Random,
    /// Learns from each reading where to look next.
    Auto,
}

impl SearchTable {
    pub fn races(&self) -> bool {
        self.race.unwrap_or(self.strategy != StrategyName::Grid)
    }

    /// Whether the points to visit are chosen along the way.
    pub fn is_search(&self) -> bool {
        self.strategy != StrategyName::Grid || self.budget.is_some() || self.time.is_some()
    }

    pub fn budget(&self) -> usize {
        self.budget.map_or(if self.time.is_some() { crate::model::limits::POINTS } else { 200 }, |budget| {
            budget.get() as usize
        })
    }
}
