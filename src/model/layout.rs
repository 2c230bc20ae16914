//! The description of an experiment that is stored with its samples, so that results can be read without the experiment
//! file.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Better, Bindings, Exact, Key, Metric, Reference, Value};

/// What is needed from the experiment to turn its samples into tables.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunLayout {
    pub description: Option<String>,
    pub params: Vec<String>,
    pub derived: Vec<String>,
    /// The values that expressions saw as `host` and, if there is a device, as `device`.
    pub facts: Bindings,
    pub metrics: Vec<Metric>,
    /// The names of the metrics whose values are text. A sample has them among its labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text_metrics: Vec<String>,
    /// The primary metric, on which stopping rules and speed-ups are based.
    #[serde(rename = "watched")]
    pub primary_metric: String,
    #[serde(rename = "goal")]
    pub objective: Option<Objective>,
    /// The parameters whose values identify a problem. Each problem has its own winner.
    pub per: Vec<String>,
    pub has_baseline: bool,
    /// Whether a search chose the points during the run, which makes their order meaningful.
    pub is_search: bool,
    pub report: ReportTable,
    /// Statements about the results, as expressions, by name.
    #[serde(default)]
    pub claims: IndexMap<String, String>,
    #[serde(default)]
    pub reference: Reference,
}

impl RunLayout {
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| metric.name == name)
    }

    /// The names of the metrics and then of the text metrics, which is the order of a row's slots.
    pub fn row_names(&self) -> impl Iterator<Item = &String> {
        self.metrics.iter().map(|metric| &metric.name).chain(&self.text_metrics)
    }

    /// The slot for a metric's exact value. There is none for a label that merely has the name of a numeric metric.
    pub fn slot_for(&self, name: &str, value: &Exact) -> Option<usize> {
        let slot = self.row_names().position(|known| known == name)?;
        (matches!(value, Exact::Text(_)) == (slot >= self.metrics.len())).then_some(slot)
    }

    /// A hash of the metrics' units and formulas, which can change without changing any point's identity.
    pub fn definitions(&self) -> Key {
        let metrics: Vec<_> = self.metrics.iter().map(|metric| (&metric.name, &metric.unit, &metric.expr)).collect();
        Key::of(&(metrics, &self.text_metrics))
    }

    /// The facts about the host.
    pub fn host(&self) -> Bindings {
        if let Some(Value::Table(host)) = self.facts.get("host") { (**host).clone() } else { Bindings::new() }
    }

    /// One fact about the device, if the backend uses a device.
    pub fn device(&self, fact: &str) -> Option<&str> {
        if let Value::Table(facts) = self.facts.get("device")? { facts.get(fact)?.as_str() } else { None }
    }

    pub fn objective_metric(&self) -> Option<&Metric> {
        self.metric(&self.objective.as_ref()?.metric)
    }
}

/// What summaries and reports show.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportTable {
    /// The parameter on the horizontal axis of each plot. If it is set, there is one plot for each combination of the
    /// parameters that aren't named here.
    pub x: Option<String>,
    /// The parameter on the vertical axis of a heat map, or the one that has a line for each value.
    pub y: Option<String>,
    /// The metric to plot. The default is the objective's metric, or else `measure.metric`.
    pub metric: Option<String>,
    /// Lists the points of a plot that are clearly worse than comparable points.
    pub outliers: Option<OutlierRule>,
}

/// Decides which points are reported as outliers.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutlierRule {
    /// A point is an outlier if its whole interval is this many times worse than the better quartile of its group.
    pub factor: f64,
    /// An expression over parameters and text columns. Points for which it has the same value form a group.
    pub alike: Option<String>,
}

/// The metric that tuning optimises, and in which direction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Objective {
    pub metric: String,
    pub better: Better,
}
