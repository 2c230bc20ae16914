//! `[backend.mpi]` runs built-in benchmarks of latency, bandwidth, collectives and task pools.
//!
//! The benchmarks are a separate program, `runner-mpi`, so that runner itself needs no MPI library. Its source is in
//! `ranks/`, and its first rank is the worker. [`MpiBackend`] finds it and a launcher ([`MpiInstallation`]), starts it,
//! and sends it each point's settings from [`MpiTable`] as the types in `protocol`.

pub mod protocol;
mod table;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use self::protocol::{Benchmark, StartupOptions};
pub use self::table::MpiTable;
use super::launcher::{self, Launch, Launcher, MpiFamily};
use super::worker::client::{Preparation, WorkerClient};
use super::worker::protocol::{ADDRESS_VARIABLE, TOKEN_VARIABLE};
use super::{Backend, Fingerprint, Readiness, Reading, SampleError, SampleRequest, time_and};
use crate::config::experiment::{BackendInfo, Capabilities, Case, Document};
use crate::host::{Program, tool};
use crate::model::{Better, Error, Key, Metric, Result};

/// More ranks don't share a benchmark's work, so a sweep over ranks is not a scaling study.
pub const INFO: BackendInfo = BackendInfo { worker_keys: &[], infers_workers: false, ..BackendInfo::DEFAULT };

const WORKER: &str = "runner-mpi";

/// The `runner-mpi` program, the version of the MPI library that it was built with, and a launcher that can start it.
#[derive(Clone)]
pub struct MpiInstallation {
    worker: PathBuf,
    pub library: String,
    pub launcher: Launcher,
}

impl MpiInstallation {
    pub fn find(site_launcher: &[String], folder: &Path) -> Result<Self> {
        let missing = |why: &str| {
            let help =
                format!("{}, then build runner with `--features mpi`; `scripts/mpi` does both", launcher::INSTALL_HELP);
            Error::machine(format!("{WORKER} {why}")).help(help)
        };
        let beside = std::env::current_exe().ok().map(|runner| runner.with_file_name(WORKER));
        let worker = beside.filter(|worker| worker.is_file()).or_else(|| which::which(WORKER).ok());
        let worker = worker.ok_or_else(|| missing("is neither beside runner nor on the PATH"))?;
        let library = tool::version(&[worker.to_string_lossy().into()], folder)?
            .ok_or_else(|| missing("doesn't start, probably for lack of its MPI library"))?;
        Ok(Self { launcher: Launcher::find(site_launcher, MpiFamily::of(&library), folder)?, worker, library })
    }
}

pub struct MpiBackend {
    document: Document,
    /// Found when it is first needed, so that an experiment can be planned on a machine without MPI.
    installation: Option<MpiInstallation>,
    /// How the ranks of each context are started.
    launches: HashMap<Key, Launch>,
    client: WorkerClient,
}

impl MpiBackend {
    pub fn open(document: &Document) -> Result<Self> {
        Ok(Self {
            document: document.clone(),
            installation: None,
            launches: HashMap::new(),
            client: WorkerClient::default(),
        })
    }

    fn installation(&mut self) -> Result<&MpiInstallation> {
        let find = || MpiInstallation::find(&self.document.site.launcher, self.document.folder());
        let found = self.installation.take().map_or_else(find, Ok)?;
        Ok(self.installation.insert(found))
    }

    /// The launch of a point's context, which is planned when it is first needed.
    fn launch(&mut self, case: &Case) -> Result<&mut Launch, SampleError> {
        let launcher = self.installation()?.launcher.clone();
        let table: MpiTable = case.settings()?;
        let (startup, _) = table.resolve(case)?;
        Ok(match self.launches.entry(table.context(case, &startup)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Launch::new(&launcher, case, startup.ranks, table.binding(), &table.launcher_args, &[])?)
            }
        })
    }

    fn prepare_with(&mut self, case: &Case, launch: &Launch) -> Result<Readiness, SampleError> {
        let worker = self.installation()?.worker.clone();
        let preparation = || {
            let table: MpiTable = case.settings()?;
            let (startup, spec) = table.resolve(case)?;
            let context = table.context(case, &startup);
            let startup = StartupOptions { placement: Some(launch.expected.clone()), ..startup };
            let args = vec![worker.to_string_lossy().into(), serde_json::json!(startup).to_string()];
            Ok(Preparation {
                context,
                job: launch.job(Program::new(args, case.folder()), &[ADDRESS_VARIABLE, TOKEN_VARIABLE], None),
                settings: serde_json::json!(spec),
                may_be_remote: launch.may_start_remotely(),
            })
        };
        self.client.prepare(case, preparation).map_err(|error| launch.classify_error(error))
    }
}

impl Backend for MpiBackend {
    fn offer(&self, names: &[String]) -> Capabilities {
        // If the benchmark differs between points, the metrics of all benchmarks are offered.
        let benchmark = self.document.constant_setting::<Benchmark>("benchmark").ok().flatten();
        let mut metrics = Vec::new();
        if benchmark.is_none_or(Benchmark::is_pairwise) {
            metrics.push(Metric::new("bandwidth", "B/s", Some(Better::Higher)));
        }
        if benchmark.is_none_or(|benchmark| benchmark == Benchmark::Tasks) {
            metrics.push(Metric::new("task_rate", "tasks/s", Some(Better::Higher)));
        }
        let seconds = |name| Metric::new(name, "s", Some(Better::Lower));
        let collectives = [Benchmark::Allreduce, Benchmark::Bcast, Benchmark::Alltoall, Benchmark::Barrier];
        if benchmark.is_none_or(|benchmark| collectives.contains(&benchmark)) {
            metrics.extend(["fastest_rank", "slowest_rank"].map(seconds));
        }
        // The key may be set in an override too, so the whole document is searched for it.
        if self.document.to_json().to_string().contains("each_message") {
            metrics.extend(["p50", "p99", "slowest", "jitter"].map(seconds));
        }
        time_and(metrics, names)
    }

    fn check_shared_machine(&mut self, _: &Case) -> Result<()> {
        let error = crate::model::Error::input("with `--jobs`, MPI benchmarks would share the links that they measure");
        Err(error.help("leave out `--jobs`"))
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let table: MpiTable = case.settings()?;
        let (startup, spec) = table.resolve(case)?;
        let context = table.context(case, &startup);
        let tools = vec![WORKER.into(), launcher::TOOL_NAME.into()];
        Ok(Fingerprint { tools, context: Some(context), ..Fingerprint::new(Key::of(&(context, spec))) })
    }

    fn tool_version(&mut self, tool: &str) -> Result<String> {
        self.installation().map(|found| if tool == WORKER { &found.library } else { &found.launcher.version }.clone())
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        let launch = self.launch(case)?.clone();
        match self.prepare_with(case, &launch) {
            Err(error)
                if launcher::is_refusal(&error)
                    && let Some(wider) = launch.on_hardware_threads() =>
            {
                *self.launch(case)? = wider.clone();
                self.prepare_with(case, &wider)
            }
            result => result,
        }
    }

    fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        self.client.sample(case, request).or_else(|error| Err(self.launch(case)?.classify_error(error)))
    }

    fn release(&mut self, case: &Case) {
        self.client.release(case);
    }

    fn restart(&mut self) {
        self.client.restart();
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.client.take_warnings()
    }
}
