//! What the process of one job is told when it starts.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::demands::check_experiment;
use super::placement::{Device, JobCount, place};
use crate::config::experiment::Experiment;
use crate::engine::event::{Event, Observer};
use crate::host::confinement::Confinement;
use crate::host::machine;
use crate::host::temporary::Temporary;
use crate::model::{Bindings, Error, Key, Result, list_first};

/// The hidden option whose value is a [`LocalJob`].
const FLAG: &str = "--as-job=";

/// One of the jobs on this machine.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LocalJob {
    /// Counted from 0.
    pub index: usize,
    /// The id of the team, unless Slurm jobs are part of that.
    pub team: Key,
    /// The facts of the whole machine, so that `host.cores` and the grid don't depend on the number of jobs.
    pub host: Bindings,
    /// The run's folder. Only a helper is told it.
    pub run: Option<PathBuf>,
    devices: Vec<Device>,
    machine_cores: usize,
    shared_folder: PathBuf,
    /// How much of `search.total_time` had passed when its process was started.
    elapsed: Duration,
    /// Removes the shared folder when the first job ends.
    #[serde(skip)]
    _shared: Option<Arc<Temporary>>,
}

impl LocalJob {
    /// Plans the jobs, and returns the first, or `None` if there is to be only one.
    pub fn first(experiment: &Experiment, count: JobCount, observer: &dyn Observer) -> Result<Option<Self>> {
        let devices = place(experiment, count, observer)?;
        let Some(device) = devices.first() else { return Ok(None) };
        check_experiment(experiment, &device.partition)?;
        let names = list_first(8, devices.iter().map(|device| &device.name));
        observer.on_event(Event::Note(&format!("{} jobs: {names}", devices.len())));
        Ok(Some(Self {
            index: 0,
            team: Key(rand::random()),
            host: experiment.layout.host(),
            run: None,
            devices,
            machine_cores: machine().cores,
            shared_folder: PathBuf::new(),
            elapsed: Duration::ZERO,
            _shared: None,
        }))
    }

    /// Replaces this process by the same command line as this job. It returns only if that fails.
    pub fn exec(&self, started: Instant) -> Error {
        let failed = |mut command: Command| Error::machine(format!("can't start the first job: {}", command.exec()));
        self.command(started).map_or_else(|error| error, failed)
    }

    /// Makes this process the job. Returns the job, and the moment from which `search.total_time` counts.
    pub fn enter(&self) -> Result<(Self, Instant)> {
        let mut job = self.clone();
        if !job.is_helper() {
            let parent = std::env::temp_dir();
            let folder = Temporary::folder_in(&parent).map_err(|error| Error::unwritable(&parent, error))?;
            job.shared_folder = folder.path().into();
            job._shared = Some(Arc::new(folder));
        }
        let (partition, shared_folder) = (job.devices[job.index].partition.clone(), job.shared_folder.clone());
        Confinement { partition, machine_cores: job.machine_cores, shared_folder }.make_current();
        Ok((job, Instant::now().checked_sub(self.elapsed).unwrap_or_else(Instant::now)))
    }

    pub fn is_helper(&self) -> bool {
        self.index > 0
    }

    pub fn count(&self) -> usize {
        self.devices.len()
    }

    pub fn device(&self) -> &str {
        &self.devices[self.index].name
    }

    /// The other jobs, for the run in the folder `run`.
    pub(super) fn helpers(&self, run: &Path) -> impl Iterator<Item = Self> {
        (1..self.count()).map(move |index| Self { index, run: Some(run.into()), _shared: None, ..self.clone() })
    }

    /// This process's own command line, as this job and on its device.
    pub(super) fn command(&self, started: Instant) -> Result<Command> {
        let description = serde_json::to_string(&Self { elapsed: started.elapsed(), ..self.clone() });
        let program = std::env::current_exe().map_err(|error| Error::machine(format!("can't find runner: {error}")))?;
        let mut args = std::env::args_os().skip(1).filter(|arg| !arg.as_encoded_bytes().starts_with(FLAG.as_bytes()));
        let mut command = Command::new(program);
        command.args(args.next()).arg(format!("{FLAG}{}", description.map_err(Error::machine)?)).args(args);
        self.devices[self.index].partition.apply_to(&mut command);
        Ok(command)
    }
}

impl FromStr for LocalJob {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text).ok().filter(|job: &Self| job.index < job.count()).ok_or("it is for runner's own use")
    }
}
