//! Finds the stored setting for a problem, and checks that it isn't stale.

use std::path::{Path, PathBuf};

use super::entry::StoreEntry;
use super::file::{Entries, StoreFile};
use crate::backend::Registry;
use crate::config::experiment::{Case, ExperimentRequest};
use crate::engine::LoadedExperiment;
use crate::model::{Bindings, Error, Key, Point, Result, Value};

/// The entries of a store file, together with the experiment that they are checked against.
pub struct Lookup<'a> {
    pub loaded: &'a mut LoadedExperiment,
    pub entries: Entries,
}

#[derive(Debug, Clone)]
pub struct StoredSetting {
    /// The point that combines the requested problem with the stored setting.
    pub point: Point,
    pub entry: StoreEntry,
    /// Whether the entry is for exactly this problem, and not for a similar one.
    pub is_exact: bool,
}

impl<'a> Lookup<'a> {
    pub fn new(loaded: &'a mut LoadedExperiment, file: &StoreFile) -> Result<Self> {
        if loaded.experiment.layout.objective.is_none() {
            let error = loaded
                .experiment
                .document
                .root
                .nearest("objective")
                .error("this experiment is a study, so it has no tuned settings");
            return Err(error.help("set `objective.minimize` or `objective.maximize`"));
        }
        Ok(Self { entries: file.read()?, loaded })
    }

    /// The problems that have these values, which need not be on their axes.
    pub fn problems(&self, values: &Bindings) -> Result<Vec<Bindings>> {
        let experiment = &self.loaded.experiment;
        if let Some(name) = values.keys().find(|name| !experiment.layout.per.contains(name)) {
            let error = Error::unknown_name("problem parameter", name, &experiment.layout.per);
            return Err(if experiment.layout.params.contains(name) {
                error.help(format!("list it in `objective.per`, or use `--set params.{name}=…`"))
            } else {
                error
            });
        }
        let grid = experiment.grid.pinned(&experiment.grid.interpret(values));
        let mut problems = Vec::new();
        for problem in grid.combinations_of(&experiment.layout.per)? {
            let has_points = self.entries.get(&problem).is_some()
                || !grid.is_cheap_to_count()
                || grid.pinned(&problem).first()?.is_some();
            problems.extend(has_points.then_some(problem));
        }
        if problems.is_empty() { Err(grid.empty_error(&grid.counts()?)) } else { Ok(problems) }
    }

    /// A hash of what runs at a point, and of what it was tuned for.
    pub fn code_hash(&mut self, point: &Point) -> Result<Key> {
        let fingerprint = self.loaded.fingerprint(&Case::new(&self.loaded.experiment, point.clone())?)?;
        Ok(Key::of(&(fingerprint.content, &self.loaded.experiment.layout.objective)))
    }

    /// The point that combines a problem with a setting, if the current experiment still allows it.
    pub fn point(&self, problem: &Bindings, setting: &Bindings) -> Result<Option<Point>> {
        // The values that a backend provides for an axis are only a shortlist, and differ between problems that may
        // share a setting. So such parameters are pinned, and need not be on their axes.
        let offered = setting.iter().filter(|(name, _)| self.loaded.experiment.grid.is_offered(name));
        let pins = offered.chain(problem).map(|(name, value)| (name.clone(), value.clone())).collect();
        self.point_with(problem, setting, &pins)
    }

    /// Like [`point`](Self::point), but the setting only has to meet the constraints, and need not be on the axes.
    pub fn point_off_the_axes(&self, problem: &Bindings, setting: &Bindings) -> Result<Option<Point>> {
        self.point_with(problem, setting, &setting.clone().into_iter().chain(problem.clone()).collect())
    }

    fn point_with(&self, problem: &Bindings, setting: &Bindings, pins: &Bindings) -> Result<Option<Point>> {
        let experiment = &self.loaded.experiment;
        let params: Option<Vec<Value>> =
            experiment.layout.params.iter().map(|name| problem.get(name).or(setting.get(name)).cloned()).collect();
        let Some(point) = params.and_then(|params| experiment.grid.complete_point(&params).ok()) else {
            return Ok(None);
        };
        let is_allowed = (experiment.grid.pinned(pins).contains(&point)
            && experiment.grid.eligibility(&point).reason().is_none())
            || experiment.baseline_for_problem(problem)?.is_some_and(|baseline| baseline == point);
        Ok(is_allowed.then_some(point))
    }

    /// The entry's point, unless the entry is stale.
    pub fn point_if_current(&mut self, entry: &StoreEntry) -> Result<Option<Point>> {
        let Some(point) = self.point(&entry.problem, &entry.setting)? else { return Ok(None) };
        Ok((self.code_hash(&point)? == entry.code).then_some(point))
    }

    /// Finds the problem's own entry, or else the nearest one that differs only in `objective.ignore` parameters.
    pub fn find(&mut self, problem: &Bindings) -> Result<Option<StoredSetting>> {
        if let Some(entry) = self.entries.get(problem).cloned() {
            return Ok(self.point_if_current(&entry)?.map(|point| StoredSetting { point, entry, is_exact: true }));
        }
        let ignorable = self.loaded.experiment.objective.ignore.as_slice();
        let distance = |entry: &StoreEntry| {
            let gap = |(name, wanted): (&String, &Value)| match entry.problem.get(name)? {
                stored if stored.matches(wanted) => Some(0.0),
                stored if ignorable.contains(name) => {
                    Some(stored.as_f64().zip(wanted.as_f64()).map_or(1.0, |(a, b)| (a.asinh() - b.asinh()).abs()))
                }
                _ => None,
            };
            problem.iter().map(gap).sum::<Option<f64>>()
        };
        let candidates = if ignorable.is_empty() { Vec::new() } else { self.entries.sorted() };
        let mut near: Vec<(f64, StoreEntry)> = candidates
            .into_iter()
            .filter(|entry| !entry.exact)
            .filter_map(|entry| Some((distance(entry)?, entry.clone())))
            .collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, entry) in near {
            if let Some(point) = self.point(problem, &entry.setting)?
                && self.point_if_current(&entry)?.is_some()
            {
                return Ok(Some(StoredSetting { point, entry, is_exact: false }));
            }
        }
        Ok(None)
    }
}

/// Looks up this machine's tuned setting, as `runner best --no-tune` does. It measures nothing.
///
/// ```no_run
/// let setting = runner::Tuned::new("experiments/autotune.toml").with("scheme", "hll").find()?;
/// let width = setting.and_then(|setting| setting.integer("block_width")).unwrap_or(256);
/// # Ok::<(), runner::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Tuned {
    request: ExperimentRequest,
    store: Option<PathBuf>,
    values: Bindings,
}

/// Every parameter and derived value of a tuned point.
#[derive(Debug, Clone)]
pub struct Setting(Bindings);

impl Tuned {
    pub fn new(experiment: impl AsRef<Path>) -> Self {
        Self {
            request: ExperimentRequest { file: experiment.as_ref().into(), ..ExperimentRequest::default() },
            store: None,
            values: Bindings::new(),
        }
    }

    /// Gives one of the parameters that name the problem.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.values.insert(name.into(), value.into());
        self
    }

    /// Applies one of the experiment's profiles.
    #[must_use]
    pub fn profile(mut self, name: &str) -> Self {
        self.request.profiles.push(name.into());
        self
    }

    /// Looks in this folder instead of the site's store.
    #[must_use]
    pub fn store(self, folder: impl AsRef<Path>) -> Self {
        Self { store: Some(folder.as_ref().into()), ..self }
    }

    /// Returns the setting, or `None` if the problem has no entry or its entry is stale.
    pub fn find(&self) -> Result<Option<Setting>> {
        self.find_among(&Registry::default())
    }

    /// Like [`find`](Self::find), for an experiment whose backend the program has added.
    pub fn find_among(&self, registry: &Registry) -> Result<Option<Setting>> {
        let mut loaded = LoadedExperiment::load(&self.request, registry)?;
        let (file, names) =
            (StoreFile::new(&loaded.experiment, self.store.as_deref()), loaded.experiment.grid.names().clone());
        let mut lookup = Lookup::new(&mut loaded, &file)?;
        match &lookup.problems(&self.values)?[..] {
            [problem] => {
                Ok(lookup.find(problem)?.map(|answer| Setting(names.iter().cloned().zip(answer.point).collect())))
            }
            several => Err(Error::input(format!("these values fit {} problems", several.len()))
                .help("give every parameter of `objective.per`")),
        }
    }
}

impl Setting {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        if let Some(Value::Int(whole)) = self.get(name) { Some(*whole) } else { None }
    }
}
