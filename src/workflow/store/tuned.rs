//! The lookup that other programs use.

use std::path::{Path, PathBuf};

use super::lookup::{Lookup, StoredSetting};
use crate::backend::Registry;
use crate::config::experiment::ExperimentRequest;
use crate::engine::LoadedExperiment;
use crate::model::{Bindings, Error, Result, Value};
use crate::results::store_file::{SettingEvidence, StoreFile};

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
pub struct Setting {
    values: Bindings,
    evidence: Option<SettingEvidence>,
}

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
        if loaded.experiment.layout.has_front() {
            return Err(Error::input("this experiment has several objectives, so no one setting is best")
                .help("call `front`, and choose among its settings by their `median`"));
        }
        Ok(self.settings(&mut loaded)?.pop())
    }

    /// Returns the stored Pareto front, with the best in the first objective first. It is empty if the problem has no
    /// entry or its entry is stale.
    pub fn front(&self) -> Result<Vec<Setting>> {
        self.front_among(&Registry::default())
    }

    /// Like [`front`](Self::front), for an experiment whose backend the program has added.
    pub fn front_among(&self, registry: &Registry) -> Result<Vec<Setting>> {
        self.settings(&mut LoadedExperiment::load(&self.request, registry)?)
    }

    fn settings(&self, loaded: &mut LoadedExperiment) -> Result<Vec<Setting>> {
        let (file, experiment) = (StoreFile::new(&loaded.experiment, self.store.as_deref()), loaded.experiment.clone());
        let mut lookup = Lookup::new(loaded, &file)?;
        let problems = lookup.problems(&self.values)?;
        if problems.windows(2).any(|pair| experiment.layout.group_of(&pair[0]) != experiment.layout.group_of(&pair[1]))
        {
            return Err(Error::input(format!("these values fit {} problems", problems.len()))
                .help("give every parameter of `objective.per`"));
        }
        let found = problems.iter().map(|problem| lookup.find(problem)).collect::<Result<Vec<_>>>()?;
        let setting = |member: usize| {
            let stored: Vec<&StoredSetting> = found.iter().filter_map(|front| front.get(member)).collect();
            let evidence = (stored.len() == 1 && stored[0].is_exact).then(|| stored[0].entry.evidence.clone());
            Setting { values: StoredSetting::common_values(&experiment, &stored), evidence }
        };
        Ok((0..found.iter().map(Vec::len).min().unwrap_or(0)).map(setting).collect())
    }
}

impl Setting {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    /// The median of a metric when the setting was stored, in the metric's unit. The objective has one, and with limits
    /// or several objectives every metric does. There is none for a borrowed setting, or for several problems at once.
    pub fn median(&self, metric: &str) -> Option<f64> {
        Some(self.evidence.as_ref()?.figure(metric)?.median)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        if let Some(Value::Int(whole)) = self.get(name) { Some(*whole) } else { None }
    }
}
