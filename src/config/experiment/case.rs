//! One point of an experiment, as a backend sees it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::measure::MeasureTable;
use super::{Experiment, JobShape, Measure};
use crate::config::document::Node;
use crate::config::expr::{Names, Scope};
use crate::model::{Bindings, Error, Key, Point, Result, Value, describe_bindings};

/// One point of an experiment, with the settings that apply to it.
#[derive(Debug, Clone)]
pub struct Case {
    pub(crate) experiment: Arc<Experiment>,
    pub(crate) point: Point,
    pub(crate) measure: Measure,
    /// The number of nodes that `[slurm]` gives it.
    pub(crate) nodes: usize,
    id: Key,
    /// The backend's table, `measure` and `slurm`, with overrides applied but templates not yet rendered.
    tables: Arc<Node>,
}

impl Case {
    pub(crate) fn new(experiment: &Arc<Experiment>, point: Point) -> Result<Self> {
        let id = Key::of(&experiment.grid.params().iter().zip(&point).collect::<BTreeMap<_, _>>());
        let scope = experiment.grid.scope(&point);
        let at_point = |error: Error| error.with_context(format!("at {}", label(experiment, &point)));
        let tables = experiment.settings.for_point(&scope).map_err(at_point)?;
        let table = tables.nearest("measure").render(&scope).map_err(at_point)?;
        let measure = table.parse::<MeasureTable>()?.resolve();
        let measure = measure.map_err(|error| error.at(&table.nearest("repeat").origin))?;
        let mut case = Self { experiment: Arc::clone(experiment), point, measure, nodes: 1, id, tables };
        if case.tables.entries_at("slurm").next().is_some() {
            case.nodes = case.shape()?.nodes();
        }
        Ok(case)
    }

    /// A hash of the point's parameters, which tells it from the experiment's other points.
    pub fn id(&self) -> Key {
        self.id
    }

    /// The value of a parameter or a derived name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// The names and values of the parameters, followed by those of the derived values.
    pub fn values(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.experiment.grid.names().iter().zip(&self.point)
    }

    /// The backend's table for this point, with overrides applied and templates rendered.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        self.render(&self.scope())?.parse()
    }

    /// The time limit for one sample, build or preparation.
    pub fn timeout(&self) -> Duration {
        self.measure.timeout
    }

    /// The experiment file's folder.
    pub fn folder(&self) -> &Path {
        self.experiment.document.folder()
    }

    pub(crate) fn bindings(&self) -> Bindings {
        self.values().map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// The parameters that aren't constants, as in `width=8 height=4`.
    pub(crate) fn label(&self) -> String {
        label(&self.experiment, &self.point)
    }

    pub(crate) fn scope(&self) -> Scope {
        self.experiment.grid.scope(&self.point)
    }

    /// The point's scope with further variables. A parameter hides a variable of the same name.
    pub(crate) fn scope_with(&self, names: &Names, values: &[Value]) -> Scope {
        self.experiment.grid.facts().with(names, values).with(self.experiment.grid.names(), &self.point)
    }

    /// The backend's table with overrides applied, before its templates are rendered.
    pub(crate) fn backend_table(&self) -> &Node {
        self.tables.get(&self.experiment.document.backend).unwrap_or(&self.tables)
    }

    /// The backend's table with its templates rendered in `scope`.
    pub(crate) fn render(&self, scope: &Scope) -> Result<Node> {
        self.backend_table().render(scope).map_err(|error| self.label_error(error))
    }

    /// The backend's table for display, with placeholders for the backend's own template variables: `<name>` for a
    /// folder, and 0 for a counter.
    pub(crate) fn preview_settings(&self) -> Result<Value> {
        let info = &self.experiment.info;
        let names: Names = info.variables.iter().map(|name| (*name).to_owned()).collect();
        let placeholder = |name: &String| if info.is_counter(name) { 0.into() } else { format!("<{name}>").into() };
        Ok(self.render(&self.scope_with(&names, &names.iter().map(placeholder).collect::<Vec<_>>()))?.to_value())
    }

    /// The Slurm job that this point needs.
    pub(crate) fn shape(&self) -> Result<JobShape> {
        JobShape::read(&self.tables.nearest("slurm").render(&self.scope()).map_err(|error| self.label_error(error))?)
    }

    /// Makes an error point at a dotted key of the backend's table.
    pub(crate) fn error_at(&self, key: &str, error: Error) -> Error {
        error.at(&self.backend_table().nearest(key).origin)
    }

    /// Puts the point's label in front of an error's message.
    pub(crate) fn label_error(&self, error: Error) -> Error {
        error.with_context(format!("at {}", self.label()))
    }
}

fn label(experiment: &Experiment, point: &[Value]) -> String {
    let params = experiment.grid.params().iter().zip(point);
    let label = describe_bindings(params.filter(|(name, _)| !experiment.grid.is_constant(name)));
    if label.is_empty() { "the only point".into() } else { label }
}
