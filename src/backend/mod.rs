//! Backends measure points. The engine decides what to sample, how often and when to stop, and writes the journal. A
//! backend only checks a point's settings, makes the point ready, and takes one sample when it is asked to.
//!
//! A backend is one folder here: `command`, `kernel`, `fft`, `mpi`, `plugin`, `python` or `replay`. To add one, make a
//! folder that holds three things, and add a line to `Registry::default` in `registry.rs`:
//!
//! 1. A struct with the keys of `[backend.NAME]`, which derives `Deserialize` and `JsonSchema`. Its doc comments become
//!    the descriptions in the experiment schema.
//! 2. A type that implements [`Backend`]. `plugin` is the shortest example.
//! 3. A `BackendInfo` constant with the facts that the rest of runner needs, such as which keys hold commands. No code
//!    outside this folder tests for a backend's name.
//!
//! The other modules are shared by the backends:
//!
//! - `worker` is the protocol for measuring in a child process, so that a crash costs only one point. A backend with a
//!   built-in worker keeps that code in its own folder too, and adds a line to `dispatch.rs`.
//! - `device` drives CPUs, CUDA, HIP and OpenCL, and `compile` builds kernels for them.
//! - `export` writes tuned code as files for a user's own program.
//! - `found` is the axis of a benchmark suite, whose values are known only once it has run.
//! - `inputs` hashes the files that a measurement depends on.
//! - `launcher` starts programs on MPI ranks.
//! - `survey` lists what this machine can run, for `runner doctor`.

pub mod command;
mod compile;
pub mod device;
#[cfg(feature = "engine")]
pub mod dispatch;
mod export;
mod fft;
pub mod found;
mod inputs;
pub mod kernel;
pub mod launcher;
pub mod mpi;
mod plugin;
mod python;
mod registry;
mod replay;
#[cfg(feature = "engine")]
mod survey;
pub mod worker;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indexmap::IndexMap;
use rayon::prelude::*;

pub use self::registry::Registry;
#[cfg(feature = "engine")]
pub use self::registry::{info, is_script_key};
#[cfg(feature = "engine")]
pub use self::survey::survey;
use crate::config::document::Word;
use crate::config::experiment::{Capabilities, Case};
use crate::config::grid::AxisProvider;
use crate::host::interference::CpuUsage;
use crate::model::{Bindings, Error, Failure, Key, Metric, Metrics, Result};

/// The metrics that report a process's resource usage.
const USAGE_METRICS: [&str; 4] = ["wall", "user", "sys", "max_rss"];

/// A way of measuring points, selected by a `[backend.NAME]` table in the experiment file.
///
/// Only [`offer`](Self::offer), [`recipe`](Self::recipe) and [`sample`](Self::sample) are required. Add the backend to
/// a [`Registry`] to use it; `examples/custom_backend.rs` is a complete program. A point arrives as a [`Case`], and
/// [`Case::settings`] gives the backend's table for that point, with its templates rendered.
///
/// The engine calls the methods from one thread, in this order:
///
/// 1. When the experiment is loaded: [`facts`](Self::facts), [`menu`](Self::menu) and [`offer`](Self::offer).
/// 2. For each point that is planned: [`recipe`](Self::recipe), and then [`tool_version`](Self::tool_version) for each
///    tool that no earlier point named.
/// 3. For each batch of points that is about to be measured: [`build`](Self::build).
/// 4. In each round, for each point: [`prepare`](Self::prepare), and then [`sample`](Self::sample) for the warm-ups and
///    the sample itself. Points are interleaved, so several are prepared at a time.
/// 5. When a point has enough samples: [`release`](Self::release). A finalist goes through steps 3 to 5 again.
///
/// An [`Error`] stops the run. A [`Failure`] is recorded for one point, and the run goes on.
pub trait Backend {
    /// The metrics that the backend reports. `names` are the experiment's parameters and derived values; leave out an
    /// optional metric that has the same name as one of them.
    fn offer(&self, names: &[String]) -> Capabilities;

    /// Checks a point's settings and returns what its measurement depends on.
    ///
    /// This may read files, but it must not start any program that the experiment names: commands that measure
    /// nothing, such as `runner plan`, call it too.
    fn recipe(&mut self, case: &Case) -> Result<Fingerprint>;

    /// Takes one sample of a prepared point.
    fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError>;

    /// Tables of facts that expressions can use besides `host`. The kernel backend gives `device`, for example.
    fn facts(&self) -> Bindings {
        Bindings::new()
    }

    /// The provider of the axes that a file writes as `{ offered = true }`, if the backend has parameters of its own.
    fn menu(&self) -> Option<Arc<dyn AxisProvider>> {
        None
    }

    /// The axis of a benchmark suite. If there is one, the engine calls [`discover`](Self::discover) before it plans.
    #[doc(hidden)]
    fn found_axis(&self) -> Option<Arc<found::FoundAxis>> {
        None
    }

    /// Launches a point of a suite that has been built, and returns the names of the benchmarks in it.
    #[doc(hidden)]
    fn discover(&mut self, _case: &Case) -> Result<Vec<String>, SampleError> {
        Ok(Vec::new())
    }

    /// The version of one of the [`Fingerprint::tools`], or an error that says how to install the tool.
    fn tool_version(&mut self, tool: &str) -> Result<String> {
        Err(Error::machine(format!("the version of {tool} is unknown")))
    }

    /// Does slow work, such as compiling, before any of `cases` is measured. `scratch` is a folder inside the run's.
    ///
    /// An error here stops the run. If only one point fails to build, keep its failure and return that from
    /// [`prepare`](Self::prepare).
    fn build(&mut self, _cases: &[&Case], _scratch: &Path, _progress: &Progress<'_>) -> Result<()> {
        Ok(())
    }

    /// Forgets what [`build`](Self::build) did for these points, and any failure of it, so that it is done again.
    fn forget_builds(&mut self, _cases: &[&Case]) {}

    /// Makes a point ready to be sampled. This is called before every sample, so it should be quick for a point that is
    /// ready already.
    fn prepare(&mut self, _case: &Case) -> Result<Readiness, SampleError> {
        Ok(Readiness::Warm)
    }

    /// Takes one sample of each of several points that have the same [`Fingerprint::launch`]. It must return one result
    /// for each of `cases`, in their order.
    fn sample_together(&mut self, cases: &[&Case], request: &SampleRequest) -> Vec<Result<Reading, SampleError>> {
        cases.iter().map(|case| self.sample(case, request)).collect()
    }

    /// How the processes of the last sample ran and waited, for a backend that starts new ones for each sample. Those
    /// of any other backend are still alive, so the engine reads that itself.
    #[doc(hidden)]
    fn cpu_usage(&self) -> Option<CpuUsage> {
        None
    }

    /// Fails if a point can't be measured while other jobs measure theirs in the same folder, because they would write
    /// the same file. It is called after [`recipe`](Self::recipe).
    #[doc(hidden)]
    fn check_shared_folder(&mut self, _case: &Case) -> Result<()> {
        Ok(())
    }

    /// The same for what the jobs of one machine share besides, such as its ports.
    #[doc(hidden)]
    fn check_shared_machine(&mut self, _case: &Case) -> Result<()> {
        Ok(())
    }

    /// Frees what [`prepare`](Self::prepare) set up for a point. The point may be prepared again later.
    fn release(&mut self, _case: &Case) {}

    /// Ends the backend's worker processes and frees their data, so that later samples get a new memory layout. Every
    /// point has been released before, and is prepared again before its next sample.
    fn restart(&mut self) {}

    /// Whether the backend implements [`export`](Self::export).
    fn exports(&self) -> bool {
        false
    }

    /// The source files that let a user build a point into their own program, each as its name and its text. `name` is
    /// the `--name` of `runner export`.
    fn export(&mut self, _case: &Case, _name: Option<&str>) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Called when a run has taken its last sample, for warnings that concern all its points.
    fn finish(&mut self) {}

    /// Returns the warnings that have come up since the last call. The user sees each distinct text once.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// A callback that takes the number of finished builds and the total number of builds.
pub type Progress<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// What a point's measurement depends on, besides its parameters and the processor's model.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Fingerprint {
    /// A hash of the command, the source and the inputs. When it changes, `--resume` measures the point again.
    pub content: Key,
    /// The names of the tools whose versions are part of the measurement's identity.
    pub tools: Vec<String>,
    /// Identifies state that is costly to switch, such as a worker process or its data. The engine samples the points
    /// of one context in a block before it switches to the next.
    pub context: Option<Key>,
    /// Points with the same launch get their readings from one call of [`Backend::sample_together`].
    pub launch: Option<Key>,
    /// The files that the settings name individually. Files that an earlier fingerprint had may be left out.
    pub named: Vec<PathBuf>,
    /// The files that the patterns under `inputs` match.
    pub listed: Vec<PathBuf>,
    /// The files that a command only mentions. They may be data or outputs, so their content is not hashed.
    pub mentioned: Vec<PathBuf>,
    /// Those of `named` that a command starts by running. They exist before it does, so it isn't what writes them.
    pub executed: Vec<PathBuf>,
}

impl Fingerprint {
    pub fn new(content: Key) -> Self {
        Self { content, ..Self::default() }
    }
}

/// Whether a prepared point needs a warm-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    /// The point is in the state that its last sample left it in.
    Warm,
    /// The point has just been set up, so the engine warms it up again.
    Cold,
}

/// Describes the sample that the engine asks for.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct SampleRequest {
    /// The sample's index at this point. A warm-up has the index of the sample that follows it.
    pub index: u32,
    /// Whether this is a warm-up, whose reading doesn't count towards the result.
    pub warmup: bool,
    /// A point whose sample takes longer than this can't win, so the backend may give up with [`SampleError::Cut`].
    pub cutoff: Option<Duration>,
}

/// The result of one sample.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reading {
    pub metrics: Metrics,
    /// Text columns, such as the hosts at the ends of a link. Checks can read those that are declared as text metrics.
    pub labels: IndexMap<String, String>,
    /// The unit of each value that the program printed with one.
    pub(crate) units: BTreeMap<String, String>,
    /// How many iterations were timed.
    pub iterations: u64,
    /// How long the sample took, for a backend that simulates time. By default the engine uses its own clock.
    pub elapsed: Option<Duration>,
}

impl Reading {
    /// A reading of one iteration, from pairs of a metric's name and its value.
    pub fn new<S: Into<String>>(metrics: impl IntoIterator<Item = (S, f64)>) -> Self {
        Self {
            metrics: metrics.into_iter().collect(),
            labels: IndexMap::new(),
            units: BTreeMap::new(),
            iterations: 1,
            elapsed: None,
        }
    }
}

/// Why a sample gave no reading.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum SampleError {
    /// This point failed. The run goes on with the others.
    Point(Failure),
    /// The sample was stopped at its [`SampleRequest::cutoff`].
    Cut,
    /// The whole run must stop.
    Run(Error),
}

impl From<Failure> for SampleError {
    fn from(failure: Failure) -> Self {
        Self::Point(failure)
    }
}

impl From<Error> for SampleError {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

/// Runs each of `builds`, on every core if `parallel`, and returns the results with their keys.
fn build_all<B: Send, R: Send>(
    builds: IndexMap<Key, B>,
    parallel: bool,
    progress: &Progress<'_>,
    run: impl Fn(B) -> Result<R> + Sync,
) -> Result<Vec<(Key, R)>> {
    let builds: Vec<(Key, B)> = builds.into_iter().collect();
    let (total, done) = (builds.len(), AtomicUsize::new(0));
    let run_one = |(key, build)| {
        progress(done.load(Ordering::Relaxed), total);
        let result = run(build)?;
        done.fetch_add(1, Ordering::Relaxed);
        Ok((key, result))
    };
    if parallel && total > 1 {
        builds.into_par_iter().with_max_len(1).map(run_one).collect()
    } else {
        builds.into_iter().map(run_one).collect()
    }
}

/// The capabilities of a backend that reports `time`, and those of `optional` that no parameter in `names` hides.
fn time_and(optional: impl IntoIterator<Item = Metric>, names: &[String]) -> Capabilities {
    let optional = optional.into_iter().filter(|metric| !names.contains(&metric.name));
    Capabilities::new([Metric::time()].into_iter().chain(optional).map(Metric::measured_by_runner).collect())
}

/// Puts `prefix` before a failure's reason.
fn prefixed(prefix: &str, failure: Failure) -> Failure {
    Failure { reason: format!("{prefix}{}", failure.reason), ..failure }
}

fn to_strings(words: &[Word]) -> Vec<String> {
    words.iter().map(|word| word.0.clone()).collect()
}
