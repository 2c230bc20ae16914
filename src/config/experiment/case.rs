use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::measure::MeasureTable;
use super::{Experiment, Measure, Shape};
use crate::config::document::Node;
use crate::config::expr::{Names, Scope};
use crate::model::{Bindings, Error, Key, Point, Result, Value, describe_bindings};

/// One point of an experiment, with the settings that apply to it.
#[derive(Debug, Clone)]
pub struct Case {
    pub(crate) experiment: Arc<Experiment>,
    pub(crate) point: Point,
    pub(crate) measure: Measure,
    /// How many nodes `[slurm]` gives it.
    pub(crate) nodes: usize,
    id: Key,
    /// The overrides that match.
    overrides: Box<[usize]>,
}

impl Case {
    pub(crate) fn new(experiment: &Arc<Experiment>, point: Point) -> Result<Self> {
        let id = Key::of(&experiment.grid.params().iter().zip(&point).collect::<BTreeMap<_, _>>());
        let mut case = Self {
            experiment: Arc::clone(experiment),
            point,
            measure: MeasureTable::default().resolve()?,
            nodes: 1,
            id,
            overrides: Box::new([]),
        };
        let scope = case.scope();
        let mut overrides = Vec::new();
        for (index, (when, settings)) in experiment.overrides.iter().enumerate() {
            if when.holds(&scope).map_err(|error| case.blame(error).at(&settings.origin))? {
                overrides.push(index);
            }
        }
        case.overrides = overrides.into();
        let table = case.table("measure").render(&scope).map_err(|error| case.blame(error))?;
        case.measure =
            table.parse::<MeasureTable>()?.resolve().map_err(|error| error.at(&table.nearest("repeat").origin))?;
        if experiment.settings.get("slurm").is_some() || experiment.shape_varies() {
            case.nodes = case.shape()?.nodes();
        }
        Ok(case)
    }

    /// Tells this point from the experiment's others.
    pub fn id(&self) -> Key {
        self.id
    }

    /// The value of a parameter or a derived name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// Parameters, then derived values.
    pub fn values(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.experiment.grid.names().iter().zip(&self.point)
    }

    /// The backend's table for this point: overrides applied and templates rendered.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        self.render(&self.scope())?.parse()
    }

    /// The limit for one sample, build or preparation.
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

    /// The parameters that tell it from other points: `width=8 height=4`.
    pub(crate) fn label(&self) -> String {
        let params = self.values().take(self.experiment.layout.params.len());
        let label = describe_bindings(params.filter(|(name, _)| !self.experiment.grid.is_constant(name)));
        if label.is_empty() { "the only point".into() } else { label }
    }

    pub(crate) fn scope(&self) -> Scope {
        self.experiment.grid.scope(&self.point)
    }

    /// The point's scope with further names, which a parameter of the same name hides.
    pub(crate) fn scope_over(&self, names: &Names, values: &[Value]) -> Scope {
        self.experiment.grid.facts().with(names, values).with(self.experiment.grid.names(), &self.point)
    }

    /// The backend's table with overrides applied, before its templates are rendered.
    pub(crate) fn backend_table(&self) -> Cow<'_, Node> {
        self.table(&self.experiment.document.backend)
    }

    pub(crate) fn render(&self, scope: &Scope) -> Result<Node> {
        self.backend_table().render(scope).map_err(|error| self.blame(error))
    }

    /// The backend's table for a reader: what differs between samples is given by name, or as for the first.
    pub(crate) fn outline(&self) -> Result<Value> {
        let variables = self.experiment.info.variables;
        let stand_in = |name: &&str| if name.ends_with("_dir") { format!("<{name}>").into() } else { Value::Int(0) };
        let names = variables.iter().map(|name| (*name).to_owned()).collect();
        Ok(self.render(&self.scope_over(&names, &variables.iter().map(stand_in).collect::<Vec<_>>()))?.to_value())
    }

    /// The job that it needs on Slurm.
    pub(crate) fn shape(&self) -> Result<Shape> {
        Shape::read(&self.table("slurm").render(&self.scope()).map_err(|error| self.blame(error))?)
    }

    /// Places an error at a dotted key of the backend's table.
    pub(crate) fn error_at(&self, key: &str, error: Error) -> Error {
        error.at(&self.backend_table().nearest(key).origin)
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        error.within(format!("at {}", self.label()))
    }

    fn table(&self, key: &str) -> Cow<'_, Node> {
        let settings = &self.experiment.settings;
        let mut table =
            settings.get(key).map_or_else(|| Cow::Owned(Node::empty_table(&settings.origin)), Cow::Borrowed);
        for stronger in self.overrides.iter().filter_map(|index| self.experiment.overrides[*index].1.get(key)) {
            table.to_mut().merge_as(key, stronger.clone());
        }
        table
    }
}
