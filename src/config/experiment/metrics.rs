//! `[metrics]` and `[checks]`: joins what the file declares with what the backend reports.

use indexmap::IndexMap;

use super::{Formulas, MetricTable};
use crate::config::document::Node;
use crate::config::expr::{Expr, Scope, Vocabulary};
use crate::config::grid::Grid;
use crate::model::{Error, Layout, Metric, Objective, Result, Value, limits};

/// The metrics that a backend can give.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Capabilities {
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

pub fn read(root: &Node, offer: &Capabilities, grid: &Grid, goal: Option<&Objective>) -> Result<Vec<Metric>> {
    let mut metrics: IndexMap<String, Metric> =
        offer.metrics.iter().map(|metric| (metric.name.clone(), metric.clone())).collect();
    root.section::<IndexMap<String, MetricTable>>("metrics")?;
    for (name, entry) in root.get("metrics").into_iter().flat_map(Node::entries) {
        let table: MetricTable = entry.node.parse()?;
        check_source(&table, offer, metrics.contains_key(name))
            .map_err(|error| error.within(format!("metric `{name}`")).at(&entry.node.origin))?;
        let metric = metrics.entry(name.into()).or_insert_with(|| Metric::new(name, "", None));
        metric.unit = table.unit.or(metric.unit.take());
        metric.better = table.better.or(metric.better);
        metric.expr = table.expr;
    }
    if root.get("metrics").map_or(0, |table| table.entries().count()).max(offer.metrics.len()) > limits::NAMES {
        return Err(root.nearest("metrics").error(format!("there are more than {} metrics", limits::NAMES)));
    }
    if let Some(name) = grid.names().iter().find(|name| metrics.contains_key(*name)) {
        let place =
            ["params", "derived"].iter().find_map(|table| root.get(table)?.get(name)).unwrap_or(root.nearest("params"));
        return Err(place.error(format!("`{name}` names both a parameter and a metric")).help("rename one of them"));
    }
    if let Some(goal) = goal {
        let place = root
            .nearest("objective")
            .entries()
            .find(|(key, _)| key.ends_with("imize"))
            .map_or(root, |(_, entry)| &entry.node);
        let known: Vec<String> = metrics.keys().cloned().collect();
        let metric = metrics
            .get_mut(&goal.metric)
            .ok_or_else(|| Error::unknown("metric", &goal.metric, known).at(&place.origin))?;
        metric.better = Some(goal.better);
    }
    Ok(metrics.into_values().collect())
}

fn check_source(table: &MetricTable, offer: &Capabilities, reported: bool) -> Result<()> {
    let sources = [&table.regex, &table.json, &table.file_size, &table.expr].into_iter().flatten().count();
    let (message, help) = match () {
        () if sources > 1 => ("it has more than one source", "keep one of `regex`, `json`, `file_size` and `expr`"),
        () if sources == 0 && !reported && !offer.open_ended => {
            ("it has no source", "give it `regex`, `json`, `file_size` or `expr`")
        }
        () if table.is_extracted() && !offer.extracts => {
            ("this backend has no output to read it from", "use `expr`, or [backend.command]")
        }
        () if table.from.is_some() && table.regex.is_none() && table.json.is_none() => {
            ("`from` needs `regex` or `json`", "remove it")
        }
        () if table.take.is_some() && table.regex.is_none() => ("`take` needs `regex`", "remove it"),
        () if table.combine.is_some() && table.expr.is_some() => {
            ("an `expr` sees values that are already combined", "move `combine` to the metrics that it reads")
        }
        () => return Ok(()),
    };
    Err(Error::input(message).help(help))
}

pub fn watched(root: &Node, metrics: &[Metric], goal: Option<&Objective>) -> Result<String> {
    let names = || metrics.iter().map(|metric| metric.name.as_str());
    if let Some(node) = root.get("measure").and_then(|measure| measure.get("metric")) {
        let name: String = node.parse()?;
        return if names().any(|known| known == name) {
            Ok(name)
        } else {
            Err(Error::unknown("metric", &name, names()).at(&node.origin))
        };
    }
    let name = goal
        .map(|goal| goal.metric.as_str())
        .or_else(|| names().find(|name| *name == "time"))
        .or_else(|| names().next());
    name.map(String::from).ok_or_else(|| root.nearest("backend").error("the backend reports no metric"))
}

/// Checks the expressions over samples, and compiles them.
pub fn compile(root: &Node, layout: &Layout, point: &Vocabulary) -> Result<(Formulas, Vec<(String, Expr)>)> {
    let names: Vec<String> = layout.metrics.iter().map(|metric| metric.name.clone()).collect();
    let known = point.with(&names).with_table("baseline", names.clone());
    let all_names = layout.params.iter().chain(&layout.derived).chain(&names).cloned().collect();
    let rehearsal = Scope::new(&layout.facts).with(&all_names, &vec![Value::Int(1); all_names.len()]);
    let read = |node: &Node| {
        let expression = node.expression(&known)?;
        if !layout.has_baseline && Formulas::reads_baseline(&expression, layout) {
            return Err(node
                .error("there is no baseline to refer to")
                .help("name one, as in `objective.baseline = { threads = 1 }`"));
        }
        expression.rehearse(&rehearsal).map_err(|error| error.at(&node.origin))?;
        Ok(expression)
    };
    let declared = root.nearest("metrics");
    declared.entries().filter_map(|(_, entry)| entry.node.get("expr")).try_for_each(|node| read(node).map(drop))?;
    let formulas = Formulas::new(layout).map_err(|(name, error)| error.at(&declared.nearest(&name).origin))?;
    let checks = root
        .get("checks")
        .map(|checks| checks.expect_table("`checks`"))
        .transpose()?
        .into_iter()
        .flat_map(Node::entries);
    Ok((formulas, checks.map(|(name, entry)| Ok((name.to_owned(), read(&entry.node)?))).collect::<Result<_>>()?))
}
