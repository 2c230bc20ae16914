//! The keys of an experiment file, from which its JSON Schema is made. Doc comments on keys are shown by editors.

use std::num::NonZeroUsize;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::expectations::ReferenceTable;
use super::measure::{MeasureTable, RepeatForm};
use super::metrics::MetricTable;
use super::search::SearchTable;
use super::shape::JobShape;
use super::site::SiteTable;
use crate::config::document::{FilePath, OneOrMany};
use crate::config::grid::ParamForm;
use crate::model::{Better, Bindings, Error, Objective, ReportTable, Result};

/// An experiment for runner.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields, rename = "Experiment")]
#[expect(dead_code, reason = "it only defines the schema; tables are read one by one, after layering")]
pub struct ExperimentFile {
    /// A file whose settings this one starts from.
    extends: Option<FilePath>,
    #[serde(flatten)]
    layer: Layer,
    /// Named sets of changes. One applies if `--profile NAME` is given, or if its `when` holds.
    profile: Option<IndexMap<String, Profile>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "it only defines the schema")]
struct Profile {
    /// An expression over host facts. If it holds, the profile applies without being requested.
    when: Option<String>,
    #[serde(flatten)]
    layer: Layer,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only defines the schema")]
struct Layer {
    /// The question that the experiment answers.
    description: Option<String>,
    /// Constants and axes. The grid is their product.
    params: Option<IndexMap<String, ParamForm>>,
    /// Named values that are computed from parameters and host facts.
    derived: Option<IndexMap<String, String>>,
    /// Expressions that a point must satisfy. The name is the reason given for rejecting it.
    constraints: Option<IndexMap<String, String>>,
    /// The backend that measures the points. There must be exactly one.
    backend: Option<Backends>,
    /// Metrics in addition to those that the backend reports.
    metrics: Option<IndexMap<String, MetricTable>>,
    /// Expressions that must hold for every sample. If one is false, the point's status is `wrong`.
    checks: Option<IndexMap<String, String>>,
    measure: Option<MeasureTable>,
    objective: Option<ObjectiveTable>,
    search: Option<SearchTable>,
    report: Option<ReportTable>,
    /// Expected findings, as expressions over the results, such as `pays = "best(scheme='lxf').speedup > 1.1"`.
    claims: Option<IndexMap<String, String>>,
    reference: Option<ReferenceTable>,
    slurm: Option<JobShape>,
    /// Different settings for some of the points. Where several overrides match, the last one wins.
    r#override: Option<Vec<Override>>,
    /// Settings that usually come from `runner.toml`.
    site: Option<SiteTable>,
}

/// A placeholder, which the registry replaces with the schemas of its backends.
#[derive(JsonSchema)]
struct Backends {}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "it only defines the schema")]
struct Override {
    /// An expression that selects the points.
    when: String,
    backend: Option<Backends>,
    measure: Option<MeasureTable>,
    slurm: Option<JobShape>,
}

/// The metric to optimise, and the baseline to compare with.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectiveTable {
    /// The metric to minimise.
    pub minimize: Option<String>,
    /// The metric to maximise.
    pub maximize: Option<String>,
    /// Parameters, or groups of rows, that identify a problem. Each problem has its own winner.
    #[serde(default)]
    pub per: OneOrMany<String>,
    /// The point in each problem that speed-ups are relative to. It need not be on the grid.
    pub baseline: Option<Bindings>,
    /// The parameters of `per` that a lookup may ignore if the store has no entry for the exact problem.
    #[serde(default)]
    pub ignore: OneOrMany<String>,
    /// An expression over a point. If it holds, the stored entry is used only for exactly its own problem.
    pub exact: Option<String>,
    /// At most how many of a problem's best points are measured again in the final stage. 10 by default.
    pub finalists: Option<NonZeroUsize>,
    /// How often each finalist is sampled: a count, or by default `{ min = 8, max = 20, time = "3s" }`.
    pub repeat: Option<RepeatForm>,
}

impl ObjectiveTable {
    /// The metric to optimise and its direction. An experiment without one is a study.
    pub(super) fn resolve(&self) -> Result<Option<Objective>> {
        match (self.minimize.clone(), self.maximize.clone()) {
            (Some(_), Some(_)) => Err(Error::input("an objective has `minimize` or `maximize`, not both")
                .help("keep one; `runner show --pareto` weighs two metrics")),
            (Some(metric), None) => Ok(Some(Objective { metric, better: Better::Lower })),
            (None, metric) => Ok(metric.map(|metric| Objective { metric, better: Better::Higher })),
        }
    }
}
