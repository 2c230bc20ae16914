//! Reads `[metrics]` and `[checks]`, and joins the metrics that the file declares with those that the backend reports.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Formulas;
use crate::config::document::Node;
use crate::config::expr::{Expr, KnownNames, Scope};
use crate::config::grid::Grid;
use crate::model::{Better, Error, Metric, Objective, Result, RunLayout, Value, limits};

/// The metrics that a backend reports, and what else it can do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// The metrics that it names in advance.
    pub metrics: Vec<Metric>,
    /// Whether it reads `regex`, `json` and `file_size` metrics.
    pub extracts: bool,
    /// Whether it may report metrics that it can't name in advance.
    pub open_ended: bool,
    /// Whether it builds several points at once, so that a search should propose several.
    pub builds_in_parallel: bool,
}

impl Capabilities {
    pub fn new(metrics: Vec<Metric>) -> Self {
        Self { metrics, ..Self::default() }
    }
}

/// Where a metric comes from, and what it means.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricTable {
    /// A regular expression whose first group matches the number.
    pub regex: Option<String>,
    /// A dotted path into the last JSON object that the program printed.
    pub json: Option<String>,
    /// A file whose size in bytes is the metric. It may be a template.
    pub file_size: Option<String>,
    /// An expression over parameters, other metrics and `baseline.METRIC`.
    pub expr: Option<String>,
    /// Where `regex` or `json` looks: "stdout" (the default), "stderr" or a file. It may be a template.
    pub from: Option<String>,
    /// How to reduce several matches of `regex` to one number.
    pub take: Option<Take>,
    /// How to reduce the values of several processes, in order of rank, to one number.
    pub combine: Option<Take>,
    pub unit: Option<String>,
    /// The direction in which the metric improves.
    pub better: Option<Better>,
}

impl MetricTable {
    /// The table with only the keys that affect the readings.
    pub fn source(&self) -> Self {
        Self { unit: None, better: None, ..self.clone() }
    }

    /// Whether the metric is read from a program's output or files.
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

/// All the experiment's metrics: the backend's first, and then those that only the file declares.
pub fn read(root: &Node, backend: &Capabilities, grid: &Grid, objective: Option<&Objective>) -> Result<Vec<Metric>> {
    let mut metrics: IndexMap<_, _> = backend.metrics.iter().map(|it| (it.name.clone(), it.clone())).collect();
    let declared: IndexMap<String, MetricTable> = root.section("metrics")?;
    let count = declared.len().max(backend.metrics.len());
    for ((name, entry), table) in root.entries_at("metrics").zip(declared.into_values()) {
        check_source(&table, backend, metrics.contains_key(name))
            .map_err(|error| error.with_context(format!("metric `{name}`")).at(&entry.node.origin))?;
        let metric = metrics.entry(name.into()).or_insert_with(|| Metric::new(name, "", None));
        metric.unit = table.unit.or(metric.unit.take());
        metric.better = table.better.or(metric.better);
        metric.expr = table.expr;
    }
    if count > limits::NAMES {
        return Err(root.nearest("metrics").error(format!("there are more than {} metrics", limits::NAMES)));
    }
    if let Some(name) = grid.names().iter().find(|name| metrics.contains_key(*name)) {
        let node = ["params", "derived"].iter().find_map(|table| root.get(table)?.get(name));
        let node = node.unwrap_or(root.nearest("params"));
        return Err(node.error(format!("`{name}` names both a parameter and a metric")).help("rename one of them"));
    }
    if let Some(Objective { metric: name, better }) = objective {
        let Some(metric) = metrics.get_mut(name) else {
            let node = root.find("objective.minimize").unwrap_or(root.nearest("objective.maximize"));
            return Err(Error::unknown_name("metric", name, metrics.keys()).at(&node.origin));
        };
        metric.better = Some(*better);
    }
    Ok(metrics.into_values().collect())
}

/// Checks that a declared metric has one source, and only the keys that suit it.
fn check_source(table: &MetricTable, backend: &Capabilities, is_reported: bool) -> Result<()> {
    let sources = [&table.regex, &table.json, &table.file_size, &table.expr].into_iter().flatten().count();
    let (message, help) = if sources > 1 {
        ("it has more than one source", "keep one of `regex`, `json`, `file_size` and `expr`")
    } else if sources == 0 && !is_reported && !backend.open_ended {
        ("it has no source", "give it `regex`, `json`, `file_size` or `expr`")
    } else if table.is_extracted() && !backend.extracts {
        ("this backend has no output to read it from", "use `expr`, or [backend.command]")
    } else if table.from.is_some() && table.regex.is_none() && table.json.is_none() {
        ("`from` needs `regex` or `json`", "remove it")
    } else if table.take.is_some() && table.regex.is_none() {
        ("`take` needs `regex`", "remove it")
    } else if table.combine.is_some() && table.expr.is_some() {
        ("an `expr` sees values that are already combined", "move `combine` to the metrics that it reads")
    } else {
        return Ok(());
    };
    Err(Error::input(message).help(help))
}

/// The name of the primary metric: `measure.metric`, else the objective's, else `time`, else the first.
pub fn primary_metric(root: &Node, metrics: &[Metric], objective: Option<&Objective>) -> Result<String> {
    let names = || metrics.iter().map(|metric| &metric.name);
    if let Some(node) = root.find("measure.metric") {
        let name: String = node.parse()?;
        let unknown = || Error::unknown_name("metric", &name, names()).at(&node.origin);
        return names().find(|known| **known == name).cloned().ok_or_else(unknown);
    }
    let name = objective.map(|it| &it.metric).or(names().find(|name| *name == "time")).or(names().next());
    name.cloned().ok_or_else(|| root.nearest("backend").error("the backend reports no metric"))
}

pub fn no_baseline() -> Error {
    Error::input("there is no baseline to refer to").help("name one, as in `objective.baseline = { threads = 1 }`")
}

/// Compiles the metrics' formulas and `[checks]`. Each is tried once with every value set to 1, so that mistakes show
/// before anything is measured. `point` has the names that a point defines.
pub fn compile(root: &Node, layout: &RunLayout, point: &KnownNames) -> Result<(Formulas, Vec<(String, Expr)>)> {
    let names: Vec<String> = layout.metrics.iter().map(|metric| metric.name.clone()).collect();
    let known = point.with(&names).with_table("baseline", names.clone());
    let all_names = layout.params.iter().chain(&layout.derived).chain(&names).cloned().collect();
    let placeholders = Scope::new(&layout.facts).with(&all_names, &vec![Value::Int(1); all_names.len()]);
    let read = |node: &Node| {
        let expression = node.expression(&known)?;
        if !layout.has_baseline && Formulas::reads_baseline(&expression, layout) {
            return Err(no_baseline().at(&node.origin));
        }
        expression.check_filters(&placeholders).map_err(|error| error.at(&node.origin))?;
        Ok(expression)
    };
    let declared = root.nearest("metrics");
    root.entries_at("metrics")
        .filter_map(|(_, entry)| entry.node.get("expr"))
        .try_for_each(|node| read(node).map(drop))?;
    let formulas = Formulas::new(layout).map_err(|(name, error)| error.at(&declared.nearest(&name).origin))?;
    let checks = root.section_entries("checks")?.into_iter();
    Ok((formulas, checks.map(|(name, entry)| Ok((name.to_owned(), read(&entry.node)?))).collect::<Result<_>>()?))
}
