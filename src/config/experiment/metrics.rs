//! Reads `[metrics]` and `[checks]`, and joins the metrics that the file declares with those that the backend reports.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Formulas;
use crate::config::document::Node;
use crate::config::expr::{Expr, KnownNames, Scope};
use crate::config::grid::Grid;
use crate::model::units::{self, Unit};
use crate::model::{Better, Error, Metric, Objective, Result, RunLayout, Value, limits};

/// The metrics that a backend reports, and what else it can do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// The metrics that it names in advance.
    pub metrics: Vec<Metric>,
    /// Whether it reads metrics from a program's output and files.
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
    /// A regular expression whose first group matches the value. A group named `unit` matches its unit.
    pub regex: Option<String>,
    /// A dotted path or a JSON pointer into the last JSON document that the program printed.
    pub json: Option<String>,
    /// A file whose size in bytes is the metric. It may be a template.
    pub file_size: Option<String>,
    /// A file that each sample writes. The metric is the BLAKE3 hash of its content, as text. It may be a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_hash: Option<String>,
    /// An expression over parameters, other metrics and `baseline.METRIC`.
    pub expr: Option<String>,
    /// Where `regex` or `json` looks: "stdout" (the default), "stderr" or a file. It may be a template.
    pub from: Option<String>,
    /// How to reduce several matches of `regex` to one number.
    pub take: Option<Take>,
    /// How to reduce the values of several processes, in order of rank, to one number.
    pub combine: Option<Take>,
    /// By default a metric is a number, and integers are kept exactly.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<MetricType>,
    /// The unit of the values. One that is printed with another unit is converted to this.
    pub unit: Option<String>,
    /// How many bytes the program means by `KB` or `K`: 1000 or 1024. `MB` and `M` follow from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kilo: Option<u16>,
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
        self.regex.is_some() || self.json.is_some() || self.file_size.is_some() || self.file_hash.is_some()
    }

    pub fn is_text(&self) -> bool {
        self.kind == Some(MetricType::Text) || self.file_hash.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricType {
    /// Text, which is kept as it is. Checks can compare it, but it has no statistics.
    Text,
    /// A number that may be rounded to 16 digits, even if it is printed as an integer.
    Float,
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

/// All the experiment's numeric metrics, and the names of its text metrics. The backend's come first, and then those
/// that only the file declares.
pub fn read(
    root: &Node,
    backend: &Capabilities,
    grid: &Grid,
    objectives: &[Objective],
) -> Result<(Vec<Metric>, Vec<String>)> {
    let mut texts = Vec::new();
    let mut metrics: IndexMap<_, _> = backend.metrics.iter().map(|it| (it.name.clone(), it.clone())).collect();
    let declared: IndexMap<String, MetricTable> = root.section("metrics")?;
    let count = declared.len().max(backend.metrics.len());
    for ((name, entry), table) in root.entries_at("metrics").zip(declared.into_values()) {
        check_source(&table, backend, metrics.contains_key(name))
            .map_err(|error| error.with_context(format!("metric `{name}`")).at(&entry.node.origin))?;
        if table.is_text() {
            metrics.shift_remove(name);
            texts.push(name.to_owned());
            continue;
        }
        let metric = metrics.entry(name.into()).or_insert_with(|| Metric::new(name, "", None));
        metric.measured_in.take_if(|_| table.is_extracted() || table.expr.is_some());
        metric.unit = table.unit.or(metric.unit.take());
        metric.better = table.better.or(metric.better);
        metric.expr = table.expr;
    }
    for Metric { unit, measured_in, .. } in metrics.values_mut() {
        let factor = |own: &str| units::conversion(own, unit.as_deref()?);
        measured_in.take_if(|own| factor(own).is_none_or(|factor| factor == 1.0));
    }
    if count > limits::NAMES {
        return Err(root.nearest("metrics").error(format!("there are more than {} metrics", limits::NAMES)));
    }
    if let Some(name) = grid.names().iter().find(|name| metrics.contains_key(*name) || texts.contains(name)) {
        let node = ["params", "derived"].iter().find_map(|table| root.get(table)?.get(name));
        let node = node.unwrap_or(root.nearest("params"));
        let is_built_in = backend.metrics.iter().any(|metric| metric.name == *name);
        let help =
            if is_built_in { "the backend reports that metric, so rename the parameter" } else { "rename one of them" };
        return Err(node.error(format!("`{name}` names both a parameter and a metric")).help(help));
    }
    let ranked = ["objective.minimize", "objective.maximize", "measure.metric", "report.metric"];
    let is_text = |node: &&Node| node.parse::<String>().is_ok_and(|name| texts.contains(&name));
    let mut named = ranked.iter().filter_map(|key| root.find(key)).flat_map(|node| node.items().iter().chain([node]));
    if let Some(node) = named.find(is_text) {
        return Err(node.error("this metric is text, and a number is needed here").help("compare texts in [checks]"));
    }
    for Objective { metric: name, better } in objectives {
        let Some(metric) = metrics.get_mut(name) else {
            let node = root.nearest(if *better == Better::Lower { "objective.minimize" } else { "objective.maximize" });
            return Err(Error::unknown_name("metric", name, metrics.keys()).at(&node.origin));
        };
        metric.better = Some(*better);
    }
    Ok((metrics.into_values().collect(), texts))
}

/// Checks that a declared metric has one source, and only the keys that suit it.
fn check_source(table: &MetricTable, backend: &Capabilities, is_reported: bool) -> Result<()> {
    let sources =
        [&table.regex, &table.json, &table.file_size, &table.file_hash, &table.expr].into_iter().flatten().count();
    let is_arithmetic = |take: &Option<Take>| !matches!(take, None | Some(Take::First | Take::Last));
    let (message, help) = if sources > 1 {
        ("it has more than one source", "keep one of `regex`, `json`, `file_size`, `file_hash` and `expr`")
    } else if sources == 0 && !is_reported && !backend.open_ended {
        ("it has no source", "give it `regex`, `json`, `file_size`, `file_hash` or `expr`")
    } else if table.is_extracted() && !backend.extracts {
        ("this backend has no output to read it from", "use `expr`, or [backend.command]")
    } else if table.from.is_some() && table.regex.is_none() && table.json.is_none() {
        ("`from` needs `regex` or `json`", "remove it")
    } else if table.take.is_some() && table.regex.is_none() {
        ("`take` needs `regex`", "remove it")
    } else if table.combine.is_some() && table.expr.is_some() {
        ("an `expr` sees values that are already combined", "move `combine` to the metrics that it reads")
    } else if table.kind.is_some() && (table.expr.is_some() || table.file_size.is_some()) {
        ("its source gives a number, so it takes no `type`", "remove it")
    } else if table.is_text()
        && (table.unit.is_some() || table.better.is_some() || table.kind == Some(MetricType::Float))
    {
        ("it is text, which has no unit or direction", "remove the keys that are for numbers")
    } else if table.is_text() && (is_arithmetic(&table.take) || is_arithmetic(&table.combine)) {
        ("it is text, which can't be added up or ordered", "take the `first` or the `last`")
    } else if table.kilo.is_some_and(|kilo| kilo != 1_000 && kilo != 1_024) {
        ("`kilo` is 1000 or 1024", "say how many bytes the program means by a kilobyte")
    } else if table.kilo == Some(1_024)
        && table.unit.as_deref().is_some_and(|it| Unit::parse(it) != Unit::parse_with_kilo(it, 1_024.0))
    {
        (
            "its own `unit` is in powers of 1000, unlike what the program prints",
            "write it as `KiB`, `MiB` and so on, or as `B`",
        )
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
    let names: Vec<String> = layout.row_names().cloned().collect();
    let known = point.with(&names).with_table("baseline", names.clone());
    let all_names = layout.params.iter().chain(&layout.derived).chain(&names).cloned().collect();
    let placeholders = Scope::new(&layout.facts).with(&all_names, &vec![Value::Int(1); all_names.len()]);
    let read = |node: &Node, known: &KnownNames| {
        let expression = node.expression(known)?;
        if !layout.has_baseline && Formulas::reads_baseline(&expression, layout) {
            return Err(no_baseline().at(&node.origin));
        }
        expression.check_filters(&placeholders).map_err(|error| error.at(&node.origin))?;
        Ok(expression)
    };
    let declared = root.nearest("metrics");
    root.entries_at("metrics")
        .filter_map(|(_, entry)| entry.node.get("expr"))
        .try_for_each(|node| read(node, &known).map(drop))?;
    let formulas = Formulas::new(layout).map_err(|(name, error)| error.at(&declared.nearest(&name).origin))?;
    let known = known.with_units(formulas.units().clone());
    let checks = root.section_entries("checks")?.into_iter();
    Ok((
        formulas,
        checks.map(|(name, entry)| Ok((name.to_owned(), read(&entry.node, &known)?))).collect::<Result<_>>()?,
    ))
}
