//! One point of an experiment, as a backend sees it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::measure::MeasureTable;
use super::services::{SERVICES, ServiceAddress, misspelt_path, with_addresses};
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
    /// The time limit that `search.total_time` sets for the current step. `measure.timeout` is cut to it already.
    pub(crate) time_left: Option<Duration>,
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
        let mut case =
            Self { experiment: Arc::clone(experiment), point, measure, nodes: 1, time_left: None, id, tables };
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
        self.backend_table().render(&self.scope()).map_err(|error| self.label_error(error))?.parse()
    }

    /// The time limit for one sample, build or preparation.
    pub fn timeout(&self) -> Duration {
        self.measure.timeout
    }

    /// The time limit, unless it is the default one.
    pub(crate) fn declared_timeout(&self) -> Option<Duration> {
        self.tables.find("measure.timeout").map(|_| self.timeout())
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

    /// The point's scope with further variables, and with the addresses of services. `own` is that of the service whose
    /// templates the scope is for. A parameter hides a variable of the same name.
    pub(crate) fn scope_with_services(
        &self,
        names: &Names,
        values: &[Value],
        addresses: &[ServiceAddress],
        own: Option<&ServiceAddress>,
    ) -> Scope {
        let grid = &self.experiment.grid;
        with_addresses(&grid.facts().with(names, values), addresses, own).with(grid.names(), &self.point)
    }

    /// The names and tables of the point's services, before their templates are rendered.
    pub(crate) fn services(&self) -> impl Iterator<Item = (&str, &Node)> {
        let entries = self.backend_table().entries_at(SERVICES).filter(|_| self.experiment.info.has_services);
        entries.map(|(name, entry)| (name, &entry.node))
    }

    pub(crate) fn has_services(&self) -> bool {
        self.services().next().is_some()
    }

    /// A hash of the settings that limit the wait for services. They are no part of the point's identity, but a point
    /// whose service came too late is tried again when they change, or if `search.total_time` may have cut the wait.
    pub(crate) fn ready_timeouts(&self) -> Key {
        let own = self.services().map(|(_, table)| table.find("ready.timeout").map(Node::to_value));
        Key::of(&(Vec::from_iter(own), self.declared_timeout(), self.time_left.is_some()))
    }

    /// A parameter called `port` hides the free port. A service whose table reads it has that port instead.
    pub(crate) fn fixed_port(&self, service: &Node) -> Option<u16> {
        let reads_port = service.templates().iter().any(|(it, _)| it.paths().iter().any(|path| path == "port"));
        self.get("port").filter(|_| reads_port)?.to_string().parse().ok()
    }

    /// Addresses for the point's services that are the same in every run. Each port is a number, since templates may
    /// compute with it. No two are alike, so that a command's text shows which service it talks to.
    pub(crate) fn placeholder_addresses(&self) -> Vec<ServiceAddress> {
        let address = |(name, table): (&str, &Node)| {
            let port = self.fixed_port(table).map_or((Key::of(&name).0 >> 33).cast_signed(), i64::from);
            ServiceAddress { name: name.into(), port: Value::Int(port), folder: format!("<{name}.dir>").into() }
        };
        self.services().map(address).collect()
    }

    /// The backend's table with overrides applied, before its templates are rendered.
    pub(crate) fn backend_table(&self) -> &Node {
        self.tables.get(&self.experiment.document.backend).unwrap_or(&self.tables)
    }

    /// The backend's table rendered with further variables, and each service in it with its own address.
    pub(crate) fn render_with_services(
        &self,
        names: &Names,
        values: &[Value],
        addresses: &[ServiceAddress],
    ) -> Result<Node> {
        let render = |node: &Node, own| {
            node.render(&self.scope_with_services(names, values, addresses, own)).map_err(|error| {
                let misspelt = misspelt_path(node, addresses).filter(|_| self.get(SERVICES).is_none());
                self.label_error(misspelt.unwrap_or(error))
            })
        };
        if addresses.is_empty() {
            return render(self.backend_table(), None);
        }
        let mut rest = self.backend_table().clone();
        let mut services = Node::empty_table(&rest.nearest(SERVICES).origin);
        rest.remove(SERVICES);
        for ((name, table), address) in self.services().zip(addresses) {
            services.insert(name, render(table, Some(address))?);
        }
        let mut rendered = render(&rest, None)?;
        rendered.insert(SERVICES, services);
        Ok(rendered)
    }

    /// The backend's table for display, with placeholders for the backend's own template variables: `<name>` for a
    /// folder, and 0 for a counter. A service's port is `<NAME.port>`, unless a template needs it to be a number.
    pub(crate) fn preview_settings(&self) -> Result<Value> {
        let info = &self.experiment.info;
        let names: Names = info.variables.iter().map(|name| (*name).to_owned()).collect();
        let placeholder = |name: &String| if info.is_counter(name) { 0.into() } else { format!("<{name}>").into() };
        let (values, addresses) = (Vec::from_iter(names.iter().map(placeholder)), self.placeholder_addresses());
        let named = |it: &ServiceAddress| ServiceAddress { port: format!("<{}.port>", it.name).into(), ..it.clone() };
        let rendered = self.render_with_services(&names, &values, &Vec::from_iter(addresses.iter().map(named)));
        Ok(rendered.or_else(|_| self.render_with_services(&names, &values, &addresses))?.to_value())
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
