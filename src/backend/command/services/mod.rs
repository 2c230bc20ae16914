//! `[backend.command.services.NAME]`: servers that keep running while the command is sampled.
//!
//! A service is identified by its table, rendered with placeholders for ports and folders, and by those of the services
//! that it reads. [`Services`] holds the ones
//! that are running. When a point is prepared, it stops those that the point doesn't have, and starts the missing ones.
//! The engine does the rest: all of a point's services together are its context, so points take turns in blocks, and a
//! round that decides something begins with a restart.
//!
//! `address` gives a service its port and folder, `running` starts one and waits until it is ready, and `sampling`
//! takes a sample beside them and decides which point is to blame when one dies.

mod address;
mod running;
mod sampling;

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use self::address::Address;
use self::running::RunningService;
use self::sampling::ServedLaunch;
use super::CommandBackend;
use super::build::BuildStep;
use super::cores::ServiceCores;
use super::render::{LaunchVariables, RenderedCommand, RenderedService};
use crate::backend::{Readiness, SampleError};
use crate::config::document::Node;
use crate::config::experiment::{Case, Document, SERVICES, ServiceAddress};
use crate::host::{BackgroundUsage, Topology};
use crate::model::{Better, Failure, Key, Metric, Result};

/// The suffixes and units of the metrics that each service has.
const METRICS: [(&str, &str); 2] = [("cpu", "s"), ("memory", "B")];

#[derive(Default)]
pub struct Services {
    /// The names of the services that any point may have.
    names: IndexSet<String>,
    /// For each point that has services, the key of each by its name.
    keys: HashMap<Key, IndexMap<String, Key>>,
    /// In the order in which they were started.
    running: IndexMap<String, RunningService>,
    addresses: IndexMap<String, Address>,
    /// The cores that the running services leave to the command, if they have some to themselves.
    free_cores: Option<Topology>,
    /// The points that have been prepared since a service last started or stopped.
    prepared: HashSet<Key>,
    /// Why a service didn't get ready, by its key and the keys of those before it. It isn't tried for each point again.
    failed_starts: HashMap<Key, Failure>,
    /// The points that a service died of after their sample. They fail when they are next prepared.
    blamed: HashMap<Key, Failure>,
    latest: Option<ServedLaunch>,
    /// What each service used during the latest launch.
    usage: Vec<(String, BackgroundUsage)>,
}

impl Services {
    pub fn new(document: &Document) -> Self {
        let overrides = document.root.get("override").into_iter().flat_map(Node::items);
        let overridden = overrides.filter_map(|layer| layer.get("backend")?.get(&document.backend));
        let tables = [document.backend_table()].into_iter().chain(overridden);
        let mut services = Self::default();
        services.names.extend(tables.flat_map(|table| table.entries_at(SERVICES)).map(|(name, _)| name.to_owned()));
        services
    }

    pub fn metrics(&self) -> impl Iterator<Item = Metric> {
        self.names.iter().flat_map(|name| {
            METRICS.map(|(suffix, unit)| Metric::new(&format!("{name}_{suffix}"), unit, Some(Better::Lower)))
        })
    }

    /// The addresses of the prepared point's services.
    pub fn addresses(&self, case: &Case) -> Vec<ServiceAddress> {
        case.services().filter_map(|(name, _)| Some(self.addresses.get(name)?.for_templates(name))).collect()
    }

    pub fn free_cores(&self) -> Option<&Topology> {
        self.free_cores.as_ref()
    }

    /// Stops the services that `is_wanted` rejects, the latest first, since it may depend on an earlier one.
    fn retain(&mut self, is_wanted: impl Fn(&str, &RunningService) -> bool) {
        for index in (0..self.running.len()).rev() {
            if self.running.get_index(index).is_some_and(|(name, service)| !is_wanted(name, service)) {
                self.running.shift_remove_index(index);
                self.prepared.clear();
                self.latest = None;
            }
        }
        // A port that was just in use may be refused to a new server, so each start gets another.
        self.addresses.retain(|name, _| self.running.contains_key(name));
    }
}

/// A service, and those of `all` whose addresses it reads, directly or not. It may hold connections to them, or have
/// put data into them, so it restarts when any of them does.
fn with_dependencies<'s>(
    service: &'s RenderedService,
    all: &'s [RenderedService],
) -> impl Iterator<Item = &'s RenderedService> {
    let (mut found, mut next) = (vec![service], 0);
    while let Some(&reader) = found.get(next) {
        for other in all.iter().filter(|other| reader.reads_service(&other.name)) {
            if found.iter().all(|known| known.name != other.name) {
                found.push(other);
            }
        }
        next += 1;
    }
    found.into_iter()
}

impl Drop for Services {
    fn drop(&mut self) {
        self.retain(|_, _| false);
    }
}

impl CommandBackend {
    /// Notes which services a point needs, and returns its context if there are any. `rendered` has placeholders, and
    /// `build` is the key of the point's build with whether that stays in `build_dir`.
    pub(super) fn plan_services(
        &mut self,
        case: &Case,
        rendered: &RenderedCommand,
        build: Option<(Key, bool)>,
    ) -> Option<Key> {
        if rendered.services.is_empty() {
            return None;
        }
        let own_key = |service: &RenderedService| {
            // A build that writes outside `build_dir` may replace the program of any service.
            let build = build.filter(|(_, uses_build_dir)| !uses_build_dir || service.uses("build_dir"));
            Key::of(&(service.identity(case), build))
        };
        let key = |service| Key::of(&Vec::from_iter(with_dependencies(service, &rendered.services).map(own_key)));
        let keys: IndexMap<String, Key> = rendered.services.iter().map(|it| (it.name.clone(), key(it))).collect();
        let context = Key::of(&keys);
        self.services.keys.insert(case.id(), keys);
        Some(context)
    }

    /// Hashes the files that a point's services are started from, and warns of those that it can't be sure about.
    pub(super) fn hash_service_inputs(
        &mut self,
        rendered: &RenderedCommand,
        build: Option<&BuildStep>,
    ) -> Result<Vec<Key>> {
        let mut hashes = Vec::new();
        for service in &rendered.services {
            for (_, command) in service.table.commands() {
                let program = service.program(&command);
                hashes.extend(self.inputs.hash_implied(&program, build.is_some())?);
                // Any file may be the product of a build that writes outside `build_dir`.
                if build.is_some_and(|build| !build.uses_build_dir()) {
                    continue;
                }
                let (settings, others) = self.inputs.hash_settings_files(&program)?;
                hashes.extend(settings);
                self.warnings.extend(others.iter().map(|file| {
                    format!(
                        "service `{}` names {file}, and an edit to that would go unnoticed; list it under `inputs` or, \
                         if the service writes it, move it into `{{{{ service_dir }}}}`",
                        service.name
                    )
                }));
            }
        }
        Ok(hashes)
    }

    /// Makes exactly the point's services run. The point is cold if it hasn't been prepared for these very processes.
    pub(super) fn prepare_services(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        self.blame_for_idle_death(Some(case))?;
        self.services.blamed.remove(&case.id()).map_or(Ok(()), Err)?;
        if self.services.prepared.contains(&case.id()) {
            return Ok(Readiness::Warm);
        }
        let wanted = self.services.keys.get(&case.id()).cloned().unwrap_or_default();
        self.services.retain(|name, service| wanted.get(name) == Some(&service.key));
        self.services.free_cores = None;
        if !self.services.names.is_empty() {
            self.restore_in_place_build(case)?;
        }
        if wanted.is_empty() {
            return Ok(Readiness::Warm);
        }
        self.start_missing_services(case, &wanted)?;
        self.services.prepared.insert(case.id());
        Ok(Readiness::Cold)
    }

    /// Starts services in the file's order, each once those before it are ready.
    fn start_missing_services(&mut self, case: &Case, wanted: &IndexMap<String, Key>) -> Result<(), SampleError> {
        let start_key = |index: usize| Key::of(&Vec::from_iter(wanted.values().take(index + 1)));
        if let Some(failure) = (0..wanted.len()).find_map(|index| self.services.failed_starts.get(&start_key(index))) {
            return Err(failure.clone().into());
        }
        for (name, table) in case.services() {
            let fixed_port = case.fixed_port(table);
            if self.services.addresses.get(name).is_none_or(|address| address.fixed_port != fixed_port) {
                self.services.addresses.insert(name.into(), Address::new(&self.scratch, fixed_port)?);
            }
        }
        let (build_dir, addresses) = (self.build_dir(case), self.services.addresses(case));
        let variables =
            LaunchVariables { build_dir: &build_dir, addresses: Some(&addresses), ..LaunchVariables::placeholders() };
        let rendered = self.renderer.render(case, variables).map_err(Failure::failed)?;
        let cores = ServiceCores::assign(rendered.services.iter().map(|service| &service.table), Topology::get());
        self.warnings.extend(cores.warning);
        self.services.free_cores = cores.free;
        for (index, (service, cpus)) in rendered.services.iter().zip(cores.cpus).enumerate() {
            if let Some(running) = self.services.running.get_mut(&service.name) {
                running.process.pin(&cpus);
                continue;
            }
            self.services.prepared.clear();
            self.services.latest = None;
            let address = &mut self.services.addresses[&service.name];
            match RunningService::start(case, service, wanted[index], address, cpus, &self.supervisor) {
                Ok(running) => _ = self.services.running.insert(service.name.clone(), running),
                Err(SampleError::Point(failure)) => {
                    address.keep_folder();
                    self.services.failed_starts.insert(start_key(index), failure.clone());
                    // An earlier service may know the address of this one, which won't be used again.
                    self.services.retain(|_, service| !service.knows_others);
                    return Err(failure.into());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn stop_services(&mut self) {
        // A request to stop, which is the only error here, is noticed again by the engine.
        drop(self.blame_for_idle_death(None));
        self.services.retain(|_, _| false);
    }
}
