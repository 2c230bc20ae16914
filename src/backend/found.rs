//! The axis `benchmark` of a suite, whose values are found by launching the program.
//!
//! Until then the axis has one value, [`Grid::NOT_YET_FOUND`], so the grid has one point for each launch and can be
//! checked and planned like any other. Every copy of the grid shares the [`FoundAxis`], and sees the names once
//! `engine/discovery.rs` has put them in.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::{IndexMap, IndexSet};

use crate::config::document::{Node, OneOrMany};
use crate::config::experiment::{BackendInfo, Capabilities, Document, Experiment};
use crate::config::grid::{AxisProvider, Eligibility, Grid};
use crate::config::result_sheet::counter_direction;
use crate::model::{BenchmarkNames, Bindings, Error, Key, Metric, Result, Value};

/// The parameter that names a suite's benchmarks.
pub const BENCHMARK: &str = "benchmark";

/// The benchmarks of a suite, for each combination of the other parameters.
#[derive(Debug)]
pub struct FoundAxis {
    /// Whether the file lists the benchmarks itself. The launches then only find the counters.
    is_listed: bool,
    /// Whether the file has any other axis with several values.
    has_other_axes: bool,
    /// It is `None` until the suite has been launched. A launch that failed has no names.
    names: Mutex<Option<IndexMap<Key, IndexSet<String>>>>,
    /// What each name stands for. The revisions that are compared share this.
    known: Mutex<Arc<Mutex<BenchmarkNames>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Identifies the values of all parameters but `benchmark`.
fn others_key(params: &Bindings) -> Key {
    Key::of(&params.iter().filter(|(name, _)| *name != BENCHMARK).collect::<BTreeMap<_, _>>())
}

impl FoundAxis {
    pub(super) fn new(document: &Document) -> Result<Arc<Self>> {
        // Derived values and constraints may read `benchmark`, so only the file's own parameters are read here.
        let (root, mut own) = (&document.root, Node::empty_table(&document.root.origin));
        if let Some(params) = root.get("params") {
            let mut params = params.clone();
            // The experiment that is recorded with a run has the axis that `add_to` added.
            if root.find("params.benchmark.offered").is_some() {
                params.remove(BENCHMARK);
            }
            own.insert("params", params);
        }
        let grid = Grid::read(&own, &document.facts, None)?;
        let is_listed = grid.params().iter().any(|name| name == BENCHMARK) || root.find("derived.benchmark").is_some();
        let has_other_axes = grid.params().iter().any(|name| !grid.is_constant(name));
        Ok(Arc::new(Self { is_listed, has_other_axes, names: Mutex::default(), known: Mutex::default() }))
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.is_listed
    }

    /// Makes `benchmark` the last parameter. Each benchmark also becomes a problem of its own where the objective is
    /// about other parameters, since the fastest of all benchmarks is then no answer.
    pub(crate) fn add_to(&self, document: &mut Document) -> Result<()> {
        if self.is_listed {
            return Ok(());
        }
        let origin = document.backend_table().nearest("suite").origin.clone();
        let root = &mut document.root;
        let mut params = root.get("params").cloned().unwrap_or_else(|| Node::empty_table(&origin));
        params.remove(BENCHMARK);
        let offered = Value::Table(Arc::new([("offered".into(), Value::Bool(true))].into()));
        params.insert(BENCHMARK, Node::from_value(&offered, &origin));
        root.insert("params", params);

        let Some(mut objective) = root.get("objective").cloned() else { return Ok(()) };
        let per: OneOrMany<String> = objective.section("per")?;
        let is_per_benchmark = match objective.get("baseline") {
            Some(baseline) => baseline.get(BENCHMARK).is_none(),
            None => self.has_other_axes && objective.get("per").is_none(),
        };
        if is_per_benchmark && per.as_slice().iter().all(|name| name != BENCHMARK) {
            let names = per.as_slice().iter().map(String::as_str).chain([BENCHMARK]).map(Value::from);
            objective.insert("per", Node::from_value(&Value::List(names.collect()), &objective.nearest("per").origin));
            root.insert("objective", objective);
        }
        Ok(())
    }

    pub(crate) fn with_known<T>(&self, action: impl FnOnce(&mut BenchmarkNames) -> T) -> T {
        let known = Arc::clone(&lock(&self.known));
        action(&mut lock(&known))
    }

    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn share_known(&self, other: &Self) {
        let known = Arc::clone(&lock(&other.known));
        *lock(&self.known) = known;
    }

    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn is_found(&self) -> bool {
        lock(&self.names).is_some()
    }

    /// Adds benchmarks to those that there are at these values of the other parameters.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn add(&self, params: &Bindings, names: impl IntoIterator<Item = String>) {
        lock(&self.names).get_or_insert_default().entry(others_key(params)).or_default().extend(names);
    }

    /// Whether the launch for these parameters had a benchmark, or `None` if there was no such launch.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn has(&self, params: &Bindings, name: &str) -> Option<bool> {
        Some(lock(&self.names).as_ref()?.get(&others_key(params))?.contains(name))
    }
}

impl AxisProvider for FoundAxis {
    fn names(&self) -> &[&str] {
        &[BENCHMARK]
    }

    /// A launch that failed, or that a search has yet to try, is taken to have the benchmarks of all the others.
    fn values(&self, _: &str, known: &Bindings) -> Result<Vec<Value>> {
        let launches = lock(&self.names);
        let own = launches.as_ref().and_then(|all| all.get(&others_key(known))).filter(|names| !names.is_empty());
        let names: IndexSet<&String> = match own {
            Some(names) => names.iter().collect(),
            None => launches.iter().flat_map(IndexMap::values).flatten().collect(),
        };
        let placeholder = names.is_empty().then_some(Grid::NOT_YET_FOUND);
        Ok(names.into_iter().map(String::as_str).chain(placeholder).map(Value::from).collect())
    }

    fn prospect(&self, _: &Bindings) -> Eligibility {
        Eligibility::Ordinary
    }
}

/// Checks an experiment whose counters aren't known, by taking each unknown name that it reads to be one.
pub fn assume_counters(
    document: &Document,
    grid: &Grid,
    mut capabilities: Capabilities,
    info: BackendInfo,
) -> Result<Arc<Experiment>> {
    let mut assumed: IndexMap<String, Error> = IndexMap::new();
    loop {
        let error = match Experiment::new(document.clone(), grid.clone(), &capabilities, info) {
            Ok(experiment) => return Ok(experiment),
            Err(error) => error,
        };
        let name = error.unknown().map(|name| name.trim_start_matches("baseline.").to_owned());
        let Some(name) = name else { return Err(error) };
        if let Some(first) = assumed.swap_remove(&name) {
            return Err(first);
        }
        capabilities.metrics.push(Metric::new(&name, "", counter_direction(&name, "")));
        assumed.insert(name, error);
    }
}
