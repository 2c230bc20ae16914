use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::files::Files;
use crate::backend::device::select;
use crate::backend::{Backend, Fingerprint, Registry};
use crate::config::experiment::{Case, Document, Experiment, Layers, Request};
use crate::config::grid::Grid;
use crate::host::machine;
use crate::model::{Bindings, Key, Point, Result, Side, Value};

/// An experiment together with the backend that measures it.
pub struct LoadedExperiment {
    pub experiment: Arc<Experiment>,
    pub backend: Box<dyn Backend>,
    pub builds_in_parallel: bool,
    /// The commit that its files are from, unless they are the working tree's.
    pub revision: Option<String>,
    /// The versions of the tools that identities have named so far.
    pub tools: BTreeMap<String, String>,
    /// The files that recipes have named so far.
    pub files: Files,
    /// Whether `slurm.setup` has been run, so that it is part of what is measured.
    pub is_in_job: bool,
}

/// A point with its identity.
#[derive(Debug)]
pub struct PlannedPoint {
    pub case: Case,
    pub key: Key,
    pub context: Option<Key>,
    pub launch: Option<Key>,
    pub baseline: bool,
    pub side: Option<Side>,
    /// In a shard, where it comes among the points of all.
    pub place: Option<u32>,
}

impl LoadedExperiment {
    /// Reads and checks a file. It starts nothing that the file names.
    pub fn load(request: &Request, registry: &Registry) -> Result<Self> {
        Self::of(Layers::read(request, &registry.format())?, registry)
    }

    pub fn of(layers: Layers, registry: &Registry) -> Result<Self> {
        let host = host_facts(layers.mentions("host.gpu"))?;
        Self::open(layers.resolve(host)?, None, registry)
    }

    /// The same experiment and grid, with the files under `from` taken from under `to`.
    pub fn moved(&self, from: &Path, to: &Path, registry: &Registry) -> Result<Self> {
        let mut document = self.experiment.document.clone();
        document.root.move_folder(from, to, &mut Vec::new());
        Self::open(document, Some(self.experiment.grid.clone()), registry)
    }

    fn open(mut document: Document, grid: Option<Grid>, registry: &Registry) -> Result<Self> {
        let (backend, info) = registry.open(&document)?;
        document.facts.extend(backend.facts());
        let grid = grid.map_or_else(|| Grid::read(&document.root, &document.facts, backend.menu()), Ok)?;
        let offer = backend.offer(grid.names());
        Ok(Self {
            files: Files::of(&document),
            experiment: Experiment::new(document, grid, &offer, info)?,
            backend,
            builds_in_parallel: offer.builds_in_parallel,
            revision: None,
            is_in_job: false,
            tools: BTreeMap::new(),
        })
    }

    /// The grid, without the points that a `--where` leaves out.
    pub fn grid_where(&self, condition: Option<&str>) -> Result<Grid> {
        let Experiment { grid, layout, .. } = &*self.experiment;
        condition
            .map_or_else(|| Ok(grid.clone()), |text| grid.narrowed("--where", &super::condition(text)?, &layout.facts))
    }

    /// Checks a point's settings, without asking tools for their versions.
    pub fn check(&mut self, point: Point) -> Result<Case> {
        let case = Case::new(&self.experiment, point)?;
        self.recipe(&case).map(|_| case)
    }

    pub fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        self.backend.recipe(case).inspect(|recipe| self.files.note(recipe))
    }

    pub fn identify(&mut self, point: Point, baseline: bool) -> Result<PlannedPoint> {
        let case = Case::new(&self.experiment, point)?;
        let recipe = self.recipe(&case)?;
        for tool in &recipe.tools {
            if !self.tools.contains_key(tool) {
                self.tools.insert(tool.clone(), self.backend.tool_version(tool)?);
            }
        }
        let versions: Vec<&String> = recipe.tools.iter().map(|tool| &self.tools[tool]).collect();
        let experiment = &self.experiment;
        // Formulas are applied on reading and may change freely, unless a check has judged by them.
        let formulas = experiment.formulas.expressions().filter(|_| !experiment.checks.is_empty());
        let checks: Vec<&str> = experiment
            .checks
            .iter()
            .map(|(_, check)| check)
            .chain(formulas)
            .map(|expression| expression.text())
            .collect();
        let way = (&experiment.document.backend, case.measure.warmup, checks);
        let mut key = Key::of(&(case.id(), recipe.content, versions, way, &machine().cpu));
        if self.is_in_job {
            key = Key::of(&(key, case.shape()?.software()));
        }
        Ok(PlannedPoint {
            case,
            key,
            context: recipe.context,
            launch: recipe.launch,
            baseline,
            side: None,
            place: None,
        })
    }
}

/// Looking for GPUs takes a while, so it is done only for a file that asks.
pub fn host_facts(with_gpus: bool) -> Result<Bindings> {
    let machine = machine();
    let gpus = if with_gpus { select::gpus()? } else { Vec::new() };
    let facts: [(&str, Value); 7] = [
        ("name", machine.name.as_str().into()),
        ("cpu", machine.cpu.as_str().into()),
        ("arch", machine.arch.as_str().into()),
        ("cores", machine.cores.into()),
        ("memory", (machine.memory as usize).into()),
        ("gpus", gpus.len().into()),
        ("gpu_api", gpus.first().map_or("none", |gpu| gpu.api.name()).into()),
    ];
    Ok(facts.into_iter().map(|(name, value)| (name.into(), value)).collect())
}
