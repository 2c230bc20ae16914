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
    /// The objective, or the first of several.
    #[serde(rename = "goal")]
    pub objective: Option<Objective>,
    /// The objectives after the first. With any, a problem's answer is a Pareto front.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_objectives: Vec<Objective>,
    /// The conditions of `objective.subject_to`, by name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub limits: IndexMap<String, String>,
    /// The parameters whose values identify a problem, including those of `across`. Each problem has a winner.
    pub per: Vec<String>,
    /// Problems that differ only in these parameters form a group, whose winners all have the same setting.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub across: Vec<String>,
    pub has_baseline: bool,
    /// Whether a search chose the points during the run, which makes their order meaningful.
    pub is_search: bool,
    pub report: ReportTable,
    /// Statements about the results, as expressions, by name.
    #[serde(default)]
    pub claims: IndexMap<String, String>,
    /// The claims whose problems are all known to be in some suite of the experiment. A run that lacks one of those
    /// problems leaves the claim out. Any other claim that finds no point may be misspelt, and is shown as inconclusive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub optional_claims: Vec<String>,
    #[serde(default)]
    pub reference: Reference,
}

impl RunLayout {
    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| metric.name == name)
    }

    /// Those of `values` that help to identify a problem, if any do.
    pub fn problem_among(&self, values: &Bindings) -> Option<Bindings> {
        let mut problem = values.clone();
        problem.retain(|name, _| self.per.contains(name));
        (!problem.is_empty()).then_some(problem)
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

    /// A hash of the metrics' units and formulas, which can change without changing any point's identity. A point that
    /// failed for want of a metric is tried again if it changes.
    pub fn definitions(&self) -> Key {
        let metrics: Vec<_> = self.metrics.iter().map(|metric| (&metric.name, &metric.unit, &metric.expr)).collect();
        let definitions = Key::of(&(metrics, &self.text_metrics));
        // Every sample must also have the further objectives and what limits read, and for `across` be above zero.
        let is_needed = |name: &&String| {
            self.other_objectives.iter().any(|objective| objective.metric == **name)
                || self.limits.values().any(|limit| limit.contains(*name))
        };
        let needed: Vec<&String> = self.row_names().filter(is_needed).chain(&self.across).collect();
        if needed.is_empty() { definitions } else { Key::of(&(definitions, needed)) }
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

    /// All objectives, in the order of the experiment file.
    pub fn objectives(&self) -> impl Iterator<Item = &Objective> + Clone {
        self.objective.iter().chain(&self.other_objectives)
    }

    /// Whether there are several objectives, so that a problem's answer is a Pareto front.
    pub fn has_front(&self) -> bool {
        !self.other_objectives.is_empty()
    }

    /// The values that name a problem's group. Without `across`, each problem is a group of its own.
    pub fn group_of(&self, problem: &Bindings) -> Bindings {
        let shared = problem.iter().filter(|(name, _)| !self.across.contains(name));
        shared.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// A hash of all that decides which of the measured points are best.
    pub fn goal_key(&self) -> Key {
        let limits = Vec::from_iter(self.limits.values());
        Key::of(&(&self.objective, &self.other_objectives, limits, &self.across, self.goal_facts()))
    }

    /// Whether there is more to the goal than one objective.
    pub fn has_compound_goal(&self) -> bool {
        !self.limits.is_empty() || self.has_front() || !self.across.is_empty()
    }

    /// What follows each use of a name in the limits, and in the formulas that a compound goal may read.
    pub fn goal_mentions<'l>(&'l self, name: &'l str) -> impl Iterator<Item = &'l str> {
        let formulas = self.metrics.iter().filter(|_| self.has_compound_goal()).filter_map(|it| it.expr.as_ref());
        self.limits.values().chain(formulas).flat_map(move |text| {
            let sides = text.match_indices(name).map(move |(at, _)| (&text[..at], &text[at + name.len()..]));
            let words = sides.filter(|(before, after)| !before.ends_with(is_in_name) && !after.starts_with(is_in_name));
            words.map(|(_, after)| after)
        })
    }

    /// The facts that the goal reads, such as `host.cores`. A table that is used in another way counts as a whole.
    fn goal_facts(&self) -> Vec<&Value> {
        let mut read = Vec::new();
        for (name, table) in &self.facts {
            for rest in self.goal_mentions(name) {
                let fact = match (table, rest.strip_prefix('.').and_then(|it| it.split(|c| !is_in_name(c)).next())) {
                    (Value::Table(facts), Some(fact)) => facts.get(fact),
                    _ => None,
                };
                read.push(fact.unwrap_or(table));
            }
        }
        read
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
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
