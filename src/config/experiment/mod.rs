//! An experiment: a file with all its layers applied, checked, and ready to give points.

mod backend_info;
mod baseline;
mod case;
mod file;
mod findings;
mod formulas;
mod layers;
mod measure;
mod metrics;
#[cfg(test)]
mod properties;
mod shape;
mod site;

use std::sync::Arc;

pub use self::backend_info::{BackendInfo, BuildKeys, FileFormat};
pub use self::case::Case;
pub use self::file::{File, MetricTable, ObjectiveTable, StrategyName, Take};
pub use self::findings::FINDERS;
pub use self::formulas::Formulas;
pub use self::layers::{Document, Layers, Request};
pub use self::measure::{Measure, Repeat};
pub use self::metrics::Capabilities;
pub use self::shape::{PORTABLE_KEYS, Shape, parse_clock};
pub use self::site::{FILE_NAME as SITE_FILE, Site, SiteFile, marked_folder};
use super::document::{Kind, Node, OneOrMany};
use super::expr::{Expr, Vocabulary};
use super::grid::Grid;
use crate::model::{Better, Bindings, Error, Layout, Objective, Result, Value, describe_bindings};

#[derive(Debug)]
pub struct Experiment {
    pub document: Document,
    pub grid: Grid,
    pub layout: Layout,
    pub formulas: Formulas,
    pub checks: Vec<(String, Expr)>,
    pub objective: ObjectiveTable,
    pub search: file::SearchTable,
    /// Where the problem's parameters sit in a point.
    per: Vec<usize>,
    /// The tables whose strings are templates.
    settings: Node,
    overrides: Vec<(Expr, Node)>,
    pub info: BackendInfo,
}

impl Experiment {
    pub fn new(document: Document, grid: Grid, offer: &Capabilities, info: BackendInfo) -> Result<Arc<Self>> {
        let root = &document.root;
        let known = Vocabulary::of_facts(&document.facts).with(grid.names().iter());
        let objective: ObjectiveTable = root.section("objective")?;
        let mut per = Vec::new();
        for name in objective.per.as_slice() {
            per.extend(grid.expand(name).map_err(|error| error.at(&root.nearest("objective.per").origin))?);
        }
        let per_slots: Vec<usize> =
            (0..grid.params().len()).filter(|slot| per.contains(&grid.params()[*slot])).collect();
        if let Some(name) = objective.ignore.as_slice().iter().find(|name| !per.contains(name)) {
            return Err(Error::unknown("problem parameter", name, &per).at(&root.nearest("objective.ignore").origin));
        }
        let goal = goal(&objective, root)?;
        let search: file::SearchTable = root.section("search")?;
        if search.strategy == StrategyName::Auto && goal.is_none() {
            return Err(root
                .nearest("search.strategy")
                .error("`auto` needs something to look for")
                .help("set `objective.minimize` or `objective.maximize`"));
        }
        let metrics = metrics::read(root, offer, &grid, goal.as_ref())?;
        let mut layout = Layout {
            description: root.section("description")?,
            params: grid.params().to_vec(),
            derived: grid.names()[grid.params().len()..].to_vec(),
            facts: document.facts.clone(),
            watched: metrics::watched(root, &metrics, goal.as_ref())?,
            metrics,
            goal,
            per: per_slots.iter().map(|slot| grid.params()[*slot].clone()).collect(),
            has_baseline: objective.baseline.is_some(),
            is_search: search.is_search(),
            report: root.section("report")?,
            ..Layout::default()
        };
        (layout.claims, layout.reference) = (findings::claims(root, &layout)?, findings::reference(root, &layout)?);
        check_report(&layout, root.nearest("report"))?;
        let (formulas, checks) = metrics::compile(root, &layout, &known)?;
        let settings = compile_settings(root, &document.backend, &known, info)?;
        let overrides = read_overrides(root, &document.backend, &known, info)?;
        let experiment = Self {
            document,
            grid,
            layout,
            formulas,
            checks,
            objective,
            search,
            per: per_slots,
            settings,
            overrides,
            info,
        };
        experiment.check_baseline()?;
        Ok(Arc::new(experiment))
    }

    /// The parameters that name a point's problem.
    pub fn problem_of(&self, point: &[Value]) -> Bindings {
        self.per.iter().map(|slot| (self.grid.names()[*slot].clone(), point[*slot].clone())).collect()
    }

    /// A problem's values, without those that every problem has.
    pub fn describe_problem(&self, problem: &Bindings) -> String {
        describe_bindings(problem.iter().filter(|(name, _)| !self.grid.is_constant(name)))
    }

    /// Whether tuning chooses a parameter's value.
    pub fn is_tuned(&self, name: &str) -> bool {
        self.layout.params.iter().any(|known| known == name)
            && !self.grid.is_constant(name)
            && self.layout.per.iter().all(|known| known != name)
    }

    /// Whether points may need jobs of different shapes.
    pub fn shape_varies(&self) -> bool {
        self.settings.get("slurm").is_some_and(|table| !table.templates().is_empty())
            || self.overrides.iter().any(|(_, settings)| settings.get("slurm").is_some())
    }

    /// The names that an expression over a point can use.
    pub fn vocabulary(&self) -> Vocabulary {
        Vocabulary::of_facts(&self.layout.facts).with(self.grid.names().iter())
    }
}

fn goal(objective: &ObjectiveTable, root: &Node) -> Result<Option<Objective>> {
    match (objective.minimize.clone(), objective.maximize.clone()) {
        (Some(_), Some(_)) => Err(root
            .nearest("objective.maximize")
            .error("an objective has `minimize` or `maximize`, not both")
            .help("keep one; `runner show --pareto` weighs two metrics")),
        (Some(metric), None) => Ok(Some(Objective { metric, better: Better::Lower })),
        (None, metric) => Ok(metric.map(|metric| Objective { metric, better: Better::Higher })),
    }
}

fn check_report(layout: &Layout, table: &Node) -> Result<()> {
    let (report, metrics) = (&layout.report, layout.metrics.iter().map(|metric| metric.name.clone()).collect());
    for (key, kind, name, known) in [
        ("x", "parameter", &report.x, &layout.params),
        ("y", "parameter", &report.y, &layout.params),
        ("metric", "metric", &report.metric, &metrics),
    ] {
        if let Some(name) = name.as_ref().filter(|name| !known.contains(name)) {
            return Err(Error::unknown(kind, name, known).at(&table.nearest(key).origin));
        }
    }
    if report.x.is_none() && (report.y.is_some() || report.outliers.is_some()) {
        return Err(table.error("`y` and `outliers` need an `x`").help("name the parameter that runs across the plot"));
    }
    // Text columns are known only once they are measured, so its names can't be checked yet.
    let alike = report.outliers.as_ref().and_then(|rule| rule.alike.as_deref());
    alike.map(Expr::parse).transpose().map(drop).map_err(|error| error.at(&table.nearest("outliers.alike").origin))
}

/// The `backend`, `measure` and `slurm` tables of `layer`, with their templates compiled and checked.
fn compile_settings(layer: &Node, backend: &str, known: &Vocabulary, info: BackendInfo) -> Result<Node> {
    let mut settings = Node::empty_table(&layer.origin);
    if let Some((other, entry)) =
        layer.get("backend").and_then(|tables| tables.entries().find(|(name, _)| *name != backend))
    {
        return Err(Error::input(format!("this experiment's backend is `{backend}`, not `{other}`"))
            .help(format!("write `backend.{backend}`"))
            .at(&entry.key));
    }
    let backend_table = layer.get("backend").and_then(|tables| tables.get(backend));
    let slurm = layer.get("slurm").map(with_one_script).transpose()?;
    for (key, table, info) in [
        (backend, backend_table, info),
        ("measure", layer.get("measure"), BackendInfo::DEFAULT),
        ("slurm", slurm.as_ref(), BackendInfo { scripts: &["setup"], ..BackendInfo::DEFAULT }),
    ] {
        let Some(table) = table else { continue };
        let mut table = table.expect_table(&format!("`{key}`"))?.clone();
        table.compile(info.scripts)?;
        let known = known.with(info.variables);
        table
            .templates()
            .into_iter()
            .try_for_each(|(template, node)| known.check(template.paths()).map_err(|error| error.at(&node.origin)))?;
        settings.insert(key, table);
    }
    Ok(settings)
}

/// `[slurm]` with its set-up lines joined, since only a script has its values quoted.
fn with_one_script(table: &Node) -> Result<Node> {
    let mut table = table.clone();
    if let Some(lines) = table.remove("setup") {
        let script = lines.parse::<OneOrMany<String>>()?.as_slice().join("\n");
        table.insert("setup", Node::from_value(&script.into(), &lines.origin));
    }
    Ok(table)
}

fn read_overrides(root: &Node, backend: &str, known: &Vocabulary, info: BackendInfo) -> Result<Vec<(Expr, Node)>> {
    let Some(list) = root.get("override") else { return Ok(Vec::new()) };
    let Kind::List(items) = &list.kind else {
        return Err(list
            .error("`override` must be a list of tables")
            .help("write the heading with double brackets: [[override]]"));
    };
    let read = |item: &Node| {
        let when = item.get("when").ok_or_else(|| {
            item.error("this override has no `when`").help("say which points it is for, as in `when = \"n > 8\"`")
        })?;
        if let Some(metric) = item.get("measure").and_then(|measure| measure.get("metric")) {
            return Err(metric.error("`measure.metric` can't differ between points").help("set it under [measure]"));
        }
        let mut settings = compile_settings(item, backend, known, info)?;
        settings.origin = when.origin.clone();
        Ok((when.expression(known)?, settings))
    };
    items.iter().map(read).collect()
}
