//! Loads an experiment together with its backend, and gives each of its points an identity.
//!
//! Store lookups need this module and `files`, but nothing else of the engine, so these two import no other part of it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::files::FileTracker;
use crate::backend::device::select;
use crate::backend::{Backend, Fingerprint, Registry, found};
use crate::config::document::{Node, parse_assignment};
use crate::config::experiment::{Case, Document, Experiment, ExperimentRequest, JobShape, Layers, StrategyName};
use crate::config::grid::Grid;
use crate::host::machine;
use crate::model::{Bindings, Error, Key, Point, Result, Side, Value};

/// An experiment together with the backend that measures it.
pub struct LoadedExperiment {
    pub experiment: Arc<Experiment>,
    pub backend: Box<dyn Backend>,
    /// The commit that its files are from, or `None` for the working tree.
    pub revision: Option<String>,
    /// The files that the experiment and the fingerprints of its points have named so far.
    pub files: FileTracker,
    /// The preparations and launches that have run at least once, as `edits` identifies them.
    pub(super) steps_run: HashSet<Key>,
    /// Whether the user has been warned that the experiment writes its own inputs.
    pub(super) has_own_inputs: bool,
    pub(super) warnings: Vec<String>,
    /// Whether other Slurm jobs measure points of the same search.
    pub(super) shares_search: bool,
    /// The versions of the tools that the identified points use.
    tool_versions: BTreeMap<String, String>,
    builds_in_parallel: bool,
    is_in_job: bool,
}

/// A point with its identity.
#[derive(Debug)]
pub struct PlannedPoint {
    pub case: Case,
    /// A hash of all that the point's measurement depends on. Its samples are recorded under this key.
    pub key: Key,
    /// See [`Fingerprint::context`].
    pub context: Option<Key>,
    /// See [`Fingerprint::launch`].
    pub launch: Option<Key>,
    /// Whether it is its problem's baseline.
    pub baseline: bool,
    /// Its side in a paired comparison.
    pub side: Option<Side>,
    /// In a shard, its position among the points of all shards.
    pub position: Option<u32>,
}

impl LoadedExperiment {
    /// Reads and checks an experiment file. It starts no program that the file names.
    pub fn load(request: &ExperimentRequest, registry: &Registry) -> Result<Self> {
        Self::of(Layers::read(request, &registry.format())?, registry)
    }

    /// As [`load`](Self::load), from layers that have been read already.
    pub fn of(layers: Layers, registry: &Registry) -> Result<Self> {
        let host = host_facts(layers.mentions("host.gpu"))?;
        Self::open(layers.resolve(host)?, None, registry)
    }

    /// The same experiment and grid, with each path under `from` replaced by the same path under `to`.
    pub fn relocated(&self, from: &Path, to: &Path, registry: &Registry) -> Result<Self> {
        let mut document = self.experiment.document.clone();
        document.root.move_folder(from, to, &mut Vec::new());
        Self::open(document, Some(self.experiment.grid.clone()), registry)
    }

    fn open(mut document: Document, grid: Option<Grid>, registry: &Registry) -> Result<Self> {
        let (backend, info) = registry.open(&document)?;
        document.facts.extend(backend.facts());
        let is_suite = backend.found_axis().map(|axis| axis.add_to(&mut document)).transpose()?.is_some();
        // Each copy of a suite finds its own benchmarks.
        let grid = grid.map(|grid| if is_suite { grid.with_provider(backend.menu()) } else { grid });
        let declared: Vec<String> = document.root.entries_at("metrics").map(|(name, _)| name.into()).collect();
        let explain = |error: Error| {
            let reported = backend.offer(&[]).metrics;
            error.explain_metric(reported.iter().map(|metric| &metric.name).chain(&declared).map(String::as_str))
        };
        let grid =
            grid.map_or_else(|| Grid::read(&document.root, &document.facts, backend.menu()).map_err(explain), Ok)?;
        let capabilities = backend.offer(grid.names());
        let files = FileTracker::new(&document);
        let experiment = if is_suite {
            found::assume_counters(&document, &grid, capabilities.clone(), info)
        } else {
            Experiment::new(document, grid, &capabilities, info)
        };
        Ok(Self {
            files,
            experiment: experiment.map_err(explain)?,
            backend,
            revision: None,
            steps_run: HashSet::new(),
            has_own_inputs: false,
            shares_search: false,
            warnings: Vec::new(),
            tool_versions: BTreeMap::new(),
            builds_in_parallel: capabilities.builds_in_parallel,
            is_in_job: false,
        })
    }

    /// Notes that this is a Slurm job. `slurm.setup` has run, so it becomes part of each point's identity.
    pub fn in_job(self) -> Self {
        Self { is_in_job: true, ..self }
    }

    pub(super) fn builds_in_parallel(&self) -> bool {
        self.builds_in_parallel
    }

    pub(super) fn tool_versions(&self) -> &BTreeMap<String, String> {
        &self.tool_versions
    }

    /// The grid, narrowed by the condition of a `--where` if there is one.
    pub fn grid_where(&self, text: Option<&str>) -> Result<Grid> {
        let Experiment { grid, layout, search, .. } = &*self.experiment;
        let Some(text) = text else { return Ok(grid.clone()) };
        let selection = (grid.read_constraint("--where", &parse_condition(text)?, &layout.facts))
            .map_err(|error| error.explain_metric(layout.row_names().map(String::as_str)))?;
        let grid = if search.strategy == StrategyName::Grid { &grid.held_at_defaults(&selection) } else { grid };
        Ok(grid.with_constraint(selection))
    }

    /// Checks a point's settings. Unlike [`identify`](Self::identify), it runs no tool to ask for its version.
    pub fn check(&mut self, point: Point) -> Result<Case> {
        let case = Case::new(&self.experiment, point)?;
        self.fingerprint(&case).map(|_| case)
    }

    /// Asks the backend for a case's fingerprint, and tracks the files that it names.
    pub fn fingerprint(&mut self, case: &Case) -> Result<Fingerprint> {
        let started = SystemTime::now();
        self.backend.recipe(case).inspect(|fingerprint| self.files.add(fingerprint, started))
    }

    /// Checks a point's settings and computes its key. `--resume` measures a point again when its key has changed.
    pub fn identify(&mut self, point: Point, baseline: bool) -> Result<PlannedPoint> {
        let case = Case::new(&self.experiment, point)?;
        let Fingerprint { content, tools, context, launch, .. } = self.fingerprint(&case)?;
        for tool in &tools {
            if !self.tool_versions.contains_key(tool) {
                self.tool_versions.insert(tool.clone(), self.backend.tool_version(tool)?);
            }
        }
        let versions: Vec<&String> = tools.iter().map(|tool| &self.tool_versions[tool]).collect();
        let Experiment { document, formulas, checks, .. } = &*self.experiment;
        // Formulas are computed when results are read, so they may change without a new measurement. With checks they
        // are part of the key, because a check may have passed or failed the point by their values.
        let formulas = formulas.expressions().filter(|_| !checks.is_empty());
        let expressions: Vec<&str> =
            checks.iter().map(|(_, check)| check).chain(formulas).map(|expr| expr.meaning()).collect();
        let method = (&document.backend, case.measure.warmup, expressions);
        let mut key = Key::of(&(case.id(), content, versions, method, &machine().cpu));
        if self.is_in_job {
            key = key_in_job(key, &case.shape()?);
        }
        Ok(PlannedPoint { case, key, context, launch, baseline, side: None, position: None })
    }
}

/// The key that a point has in a Slurm job of this shape, given the one that it has elsewhere.
pub fn key_in_job(key: Key, shape: &JobShape) -> Key {
    Key::of(&(key, shape.environment_key()))
}

/// Wraps the text of a `--where` in a node, so that errors can point into it.
pub fn parse_condition(text: &str) -> Result<Node> {
    Ok(parse_assignment("--where", "where", &toml::Value::from(text).to_string())?.nearest("where").clone())
}

/// The facts that expressions see as `host`. Looking for GPUs is slow, so without `with_gpus` none are reported.
pub fn host_facts(with_gpus: bool) -> Result<Bindings> {
    let machine = machine();
    let gpus = if with_gpus { select::gpus()? } else { Vec::new() };
    let facts: [(&str, Value); 8] = [
        ("name", machine.name.as_str().into()),
        ("cpu", machine.cpu.as_str().into()),
        ("arch", machine.arch.as_str().into()),
        ("cores", machine.cores.into()),
        ("physical_cores", crate::host::cpus::physical_cores().into()),
        ("memory", (machine.memory as usize).into()),
        ("gpus", gpus.len().into()),
        ("gpu_api", gpus.first().map_or("none", |gpu| gpu.api.name()).into()),
    ];
    Ok(facts.into_iter().map(|(name, value)| (name.into(), value)).collect())
}
