//! An experiment: a file with all its layers applied, checked, and ready to give points.
//!
//! [`Layers`] holds everything that was read for an `ExperimentRequest`: site settings, the file and those that it
//! extends, profiles and `--set`. Given the host's facts, it resolves to a [`Document`], which is one merged tree.
//! [`Experiment`] is that document after it has been checked against its grid and its backend's [`Capabilities`] and
//! [`BackendInfo`]. A [`Case`] is one of its points, with the settings that apply to that point. The other modules
//! each read one or two of the file's tables.

mod backend_info;
mod baseline;
mod case;
mod expectations;
mod file;
mod formulas;
mod goal;
mod layers;
mod measure;
mod metrics;
#[cfg(test)]
mod properties;
mod search;
mod services;
mod settings;
mod shape;
mod site;
mod suites;

use std::sync::Arc;

pub use self::backend_info::{BackendInfo, BuildKeys, FileFormat};
pub use self::case::Case;
#[cfg(feature = "engine")]
pub use self::expectations::{LOOKUP_FUNCTIONS, claim_lookups, match_key};
pub use self::file::{ExperimentFile, ObjectiveTable};
pub use self::formulas::Formulas;
pub use self::goal::{Comparison, Figures, Goal, Range, all_hold};
pub use self::layers::{Document, ExperimentRequest, Layers};
pub use self::measure::{Measure, Repeat};
pub use self::metrics::{Capabilities, MetricTable, MetricType, Take};
pub use self::search::{SearchTable, StrategyName};
pub use self::services::{SERVICE_VARIABLES, SERVICES, ServiceAddress};
use self::settings::PointSettings;
pub use self::shape::{JobShape, PORTABLE_KEYS, parse_slurm_time};
pub use self::site::{SITE_FILE, Site, SiteFile, find_project_root};
use super::document::Node;
use super::expr::{Expr, KnownNames};
use super::grid::Grid;
use crate::model::{Bindings, Error, Interference, Metric, Result, RunLayout, Value, describe_bindings};

#[derive(Debug)]
pub struct Experiment {
    pub document: Document,
    pub grid: Grid,
    pub layout: RunLayout,
    pub formulas: Formulas,
    /// `[checks]`, by name.
    pub checks: Vec<(String, Expr)>,
    pub objective: ObjectiveTable,
    pub goal: Goal,
    pub search: SearchTable,
    pub info: BackendInfo,
    /// The positions in a point of the parameters that identify its problem.
    per: Vec<usize>,
    settings: PointSettings,
}

impl Experiment {
    /// Checks everything in the document that doesn't depend on a point.
    pub fn new(document: Document, grid: Grid, capabilities: &Capabilities, info: BackendInfo) -> Result<Arc<Self>> {
        let root = &document.root;
        let known = KnownNames::of_facts(&document.facts).with(grid.names().iter());
        if let Some(node) = root.find("objective.subject_to").filter(|node| !node.is_table()) {
            let error = node.error("each limit needs a name");
            return Err(error.help("write a table, as in `subject_to = { prompt = \"p99 < '2 ms'\" }`"));
        }
        let objective: ObjectiveTable = root.section("objective")?;
        let (per, across) = problem_slots(&objective, &grid, root)?;
        let objectives = objective.resolve(root.nearest("objective"))?;
        let search: SearchTable = root.section("search")?;
        if search.strategy == StrategyName::Auto && objectives.is_empty() {
            let error = root.nearest("search.strategy").error("`auto` needs something to look for");
            return Err(error.help("set `objective.minimize` or `objective.maximize`"));
        }
        let (metrics, text_metrics) = metrics::read(root, capabilities, &grid, &objectives)?;
        let mut layout = RunLayout {
            description: root.section("description")?,
            params: grid.params().to_vec(),
            derived: grid.names()[grid.params().len()..].to_vec(),
            facts: document.facts.clone(),
            primary_metric: metrics::primary_metric(root, &metrics, objectives.first())?,
            metrics,
            text_metrics,
            objective: objectives.first().cloned(),
            other_objectives: objectives.into_iter().skip(1).collect(),
            limits: objective.subject_to.clone(),
            across,
            per: per.iter().map(|slot| grid.params()[*slot].clone()).collect(),
            has_baseline: objective.baseline.is_some(),
            is_search: search.is_search(),
            report: root.section("report")?,
            ..RunLayout::default()
        };
        // An open-ended backend may turn out to report its own `waited`, so for it the engine decides with each sample.
        let mut names = grid.names().iter().chain(layout.metrics.iter().map(|metric| &metric.name));
        if !capabilities.open_ended && !info.is_recorded && !names.any(|name| Interference::clashes_with(name)) {
            layout.metrics.push(Metric::new(Interference::METRIC, "", None));
        }
        layout.claims = expectations::read_claims(root, &layout)?;
        layout.optional_claims = suites::optional_claims(&document, &grid, &layout);
        layout.reference = expectations::read_reference(root, &layout, &grid)?;
        check_report(&layout, root.nearest("report"))?;
        let (formulas, checks) = metrics::compile(root, &layout, &known)?;
        let goal = Goal::read(root, &layout, &known, formulas.units())?;
        let settings = PointSettings::read(root, &document.backend, &known, info)?;
        let experiment =
            Self { document, grid, layout, formulas, checks, objective, goal, search, info, per, settings };
        experiment.check_objective()?;
        Ok(Arc::new(experiment))
    }

    /// The checks, formulas and limits that read a metric.
    pub fn readers_of(&self, metric: &str) -> impl Iterator<Item = &Expr> {
        let expressions = self.formulas.expressions().chain(self.checks.iter().map(|(_, check)| check));
        let expressions = expressions.chain(self.goal.limits.iter().map(|limit| &limit.expression));
        expressions.filter(move |expression| {
            expression.paths().iter().any(|path| path.trim_start_matches("baseline.") == metric)
        })
    }

    /// The values of the parameters that identify a point's problem.
    pub fn problem_of(&self, point: &[Value]) -> Bindings {
        self.per.iter().map(|slot| (self.grid.names()[*slot].clone(), point[*slot].clone())).collect()
    }

    /// The values that name the group of a point's problem. See [`RunLayout::across`].
    pub fn group_of(&self, point: &[Value]) -> Bindings {
        self.layout.group_of(&self.problem_of(point))
    }

    /// A problem's values as text, without the constants.
    pub fn describe_problem(&self, problem: &Bindings) -> String {
        describe_bindings(problem.iter().filter(|(name, _)| !self.grid.is_constant(name)))
    }

    /// Whether tuning chooses a parameter's value, which means that it varies within a problem.
    pub fn is_tuned(&self, name: &str) -> bool {
        self.layout.params.iter().any(|known| known == name)
            && !self.grid.is_constant(name)
            && self.layout.per.iter().all(|known| known != name)
    }

    /// Whether points may need Slurm jobs of different shapes.
    pub fn shape_varies(&self) -> bool {
        self.settings.varies("slurm")
    }

    /// The names that an expression over a point can use.
    pub fn known_names(&self) -> KnownNames {
        KnownNames::of_facts(&self.layout.facts).with(self.grid.names().iter())
    }
}

/// The positions in a point of the parameters in `objective.per` or `objective.across`, and the names of the latter.
/// Checks that `objective.ignore` names only those.
fn problem_slots(objective: &ObjectiveTable, grid: &Grid, root: &Node) -> Result<(Vec<usize>, Vec<String>)> {
    let expand = |names: &[String], key: &str| {
        let expanded: Result<Vec<_>> = names.iter().map(|name| grid.expand(name)).collect();
        expanded.map(|names| names.concat()).map_err(|error| error.at(&root.nearest(key).origin))
    };
    let mut per = expand(objective.per.as_slice(), "objective.per")?;
    let across = expand(objective.across.as_slice(), "objective.across")?;
    if let Some(name) = across.iter().find(|name| per.contains(name)) {
        let error = root.nearest("objective.across").error(format!("`{name}` is in both `per` and `across`"));
        return Err(error.help("keep it in `per` for a setting for each value, or in `across` for one for all"));
    }
    per.extend(across.iter().cloned());
    if let Some(name) = objective.ignore.as_slice().iter().find(|name| !per.contains(name)) {
        return Err(Error::unknown_name("problem parameter", name, &per).at(&root.nearest("objective.ignore").origin));
    }
    let slots = (0..grid.params().len()).filter(|slot| per.contains(&grid.params()[*slot])).collect();
    Ok((slots, grid.params().iter().filter(|name| across.contains(name)).cloned().collect()))
}

fn check_report(layout: &RunLayout, table: &Node) -> Result<()> {
    let (report, metrics) = (&layout.report, layout.metrics.iter().map(|metric| metric.name.clone()).collect());
    for (key, kind, name, known) in [
        ("x", "parameter", &report.x, &layout.params),
        ("y", "parameter", &report.y, &layout.params),
        ("metric", "metric", &report.metric, &metrics),
    ] {
        if let Some(name) = name.as_ref().filter(|name| !known.contains(name)) {
            return Err(Error::unknown_name(kind, name, known).at(&table.nearest(key).origin));
        }
    }
    if report.x.is_none() && (report.y.is_some() || report.outliers.is_some()) {
        return Err(table.error("`y` and `outliers` need an `x`").help("name the parameter that runs across the plot"));
    }
    // Only the syntax of `alike` is checked. It may name text columns, which aren't known until they are measured.
    let alike = report.outliers.as_ref().and_then(|rule| rule.alike.as_deref());
    alike.map(Expr::parse).transpose().map(drop).map_err(|error| error.at(&table.nearest("outliers.alike").origin))
}
