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
use crate::config::document::{FilePath, Node, OneOrMany};
use crate::config::grid::ParamForm;
use crate::model::{Better, Bindings, Objective, ReportTable, Result};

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

/// The metrics to optimise, the limits to keep, and the baseline to compare with.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectiveTable {
    /// The metric to minimise, or a list of them. With several objectives, the answer is their Pareto front.
    #[serde(default)]
    pub minimize: OneOrMany<String>,
    /// The metric to maximise, or a list of them.
    #[serde(default)]
    pub maximize: OneOrMany<String>,
    /// Named conditions on a point's medians, such as `prompt = "p99 < '2 ms'"`. Only a point that meets all can win.
    #[serde(default)]
    pub subject_to: IndexMap<String, String>,
    /// Parameters, or groups of rows, whose problems all get one setting: that with the best geometric mean speed-up.
    #[serde(default)]
    pub across: OneOrMany<String>,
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
    /// The metrics to optimise with their directions, in the order in which `table` has them. An experiment without
    /// any is a study.
    pub(super) fn resolve(&self, table: &Node) -> Result<Vec<Objective>> {
        let mut objectives: Vec<Objective> = Vec::new();
        for (key, entry) in table.entries() {
            let (metrics, better) = match key {
                "minimize" => (&self.minimize, Better::Lower),
                "maximize" => (&self.maximize, Better::Higher),
                _ => continue,
            };
            for metric in metrics.as_slice() {
                if objectives.iter().any(|known| known.metric == *metric) {
                    return Err(entry.node.error(format!("`{metric}` is an objective twice")).help("name it once"));
                }
                objectives.push(Objective { metric: metric.clone(), better });
            }
        }
        let needs_one = [("subject_to", !self.subject_to.is_empty()), ("across", !self.across.as_slice().is_empty())];
        if let Some((key, _)) = needs_one.iter().find(|(_, is_set)| *is_set && objectives.is_empty()) {
            let error = table.nearest(key).error(format!("`{key}` needs something to look for"));
            return Err(error.help("set `objective.minimize` or `objective.maximize`"));
        }
        Ok(objectives)
    }
}
