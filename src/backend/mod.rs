//! What measures points. A backend describes itself, prepares a point, takes samples and releases
//! it. Warm-up, rounds, stopping and the journal are the engine's.

pub mod command;
mod compile;
pub mod device;
pub mod dispatch;
mod fft;
mod inputs;
pub mod kernel;
mod launcher;
pub mod mpi;
mod plugin;
mod registry;
mod replay;
mod survey;
pub mod worker;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indexmap::IndexMap;
use rayon::prelude::*;

pub use self::registry::{Registry, info};
pub use self::survey::survey;
use crate::config::experiment::{Capabilities, Case};
use crate::config::grid::AxisProvider;
use crate::model::{Bindings, Error, Failure, Key, Metrics, Result};

/// The metrics that give a process's use of resources.
const USAGE_METRICS: [&str; 4] = ["wall", "user", "sys", "max_rss"];

pub trait Backend {
    /// The metrics that it reports, given the names of the parameters and derived values.
    fn offer(&self, names: &[String]) -> Capabilities;

    /// Checks a point's settings and says what its measurement depends on. It may read files, but
    /// must start nothing that the experiment names, since `runner plan` calls it too.
    fn recipe(&mut self, case: &Case) -> Result<Fingerprint>;

    /// Takes one sample of a prepared point.
    fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError>;

    /// Tables of facts that expressions can use beside `host`.
    fn facts(&self) -> Bindings {
        Bindings::new()
    }

    /// The values that it offers for parameters of its own, and its view of each point.
    fn menu(&self) -> Option<Arc<dyn AxisProvider>> {
        None
    }

    /// The version of a tool that a recipe named, or an error that says how to get the tool.
    fn tool_version(&mut self, tool: &str) -> Result<String> {
        Err(Error::machine(format!("the version of {tool} is unknown")))
    }

    /// Does slow work such as compiling, ahead of measuring. `scratch` is a folder inside the run.
    /// A point that fails here should fail in [`prepare`](Self::prepare).
    fn build(&mut self, _cases: &[&Case], _scratch: &Path, _progress: &Progress<'_>) -> Result<()> {
        Ok(())
    }

    /// Makes a point ready. It is called before every sample, so it is quick the second time.
    fn prepare(&mut self, _case: &Case) -> Result<Readiness, SampleError> {
        Ok(Readiness::Warm)
    }

    /// One sample for each of several points whose recipes name the same launch.
    fn sample_together(&mut self, cases: &[&Case], turn: &SampleRequest) -> Vec<Result<Reading, SampleError>> {
        cases.iter().map(|case| self.sample(case, turn)).collect()
    }

    /// Says that a point has been sampled enough for now.
    fn release(&mut self, _case: &Case) {}

    /// Whether [`export`](Self::export) can give anything.
    fn exports(&self) -> bool {
        false
    }

    /// The name and text of each file that lets a user build a point into a program.
    fn export(&mut self, _case: &Case, _name: Option<&str>) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// What the user should know, such as a doubt about the figures. Each is reported once.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// Told how many builds are done, and how many there are.
pub type Progress<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// Runs distinct builds, on every core if `parallel`.
fn build_all<B: Send, R: Send>(
    builds: IndexMap<Key, B>,
    parallel: bool,
    progress: &Progress<'_>,
    run: impl Fn(B) -> Result<R> + Sync,
) -> Result<Vec<(Key, R)>> {
    let builds: Vec<(Key, B)> = builds.into_iter().collect();
    let (total, done) = (builds.len(), AtomicUsize::new(0));
    let one = |(key, build)| {
        progress(done.load(Ordering::Relaxed), total);
        let result = run(build)?;
        done.fetch_add(1, Ordering::Relaxed);
        Ok((key, result))
    };
    if parallel && total > 1 {
        builds.into_par_iter().with_max_len(1).map(one).collect()
    } else {
        builds.into_iter().map(one).collect()
    }
}

/// What a point's measurement depends on, besides its parameters and the processor's model.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Fingerprint {
    /// A hash of the command, source and inputs. When it changes, `--resume` measures again.
    pub content: Key,
    /// Tools whose versions count too.
    pub tools: Vec<String>,
    /// Points of different contexts are costly to switch between, so they take turns in blocks.
    pub context: Option<Key>,
    /// Points of one launch are sampled together.
    pub launch: Option<Key>,
    /// The files that its settings name one by one. Those of an earlier recipe may be left out.
    pub named: Vec<PathBuf>,
    /// The files that its `inputs` take in.
    pub listed: Vec<PathBuf>,
    /// The files that a command only mentions. They may be data or outputs, so their content doesn't count.
    pub mentioned: Vec<PathBuf>,
}

impl Fingerprint {
    pub fn new(content: Key) -> Self {
        Self { content, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    /// As it was after its last sample.
    Warm,
    /// Newly prepared, so it needs a warm-up.
    Cold,
}

/// Which sample is asked for.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct SampleRequest {
    /// Its index at this point. A warm-up has that of the sample to come.
    pub index: u32,
    pub warmup: bool,
    /// A sample that takes longer than this can't win, and may end with [`SampleError::Cut`].
    pub cutoff: Option<Duration>,
}

/// The result of one sample.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reading {
    pub metrics: Metrics,
    /// Text columns, such as the hosts at the ends of a link.
    pub labels: IndexMap<String, String>,
    /// How many iterations were timed.
    pub iterations: u64,
    /// What the sample cost, for a backend whose clock isn't the engine's.
    pub elapsed: Option<Duration>,
}

impl Reading {
    pub fn new<S: Into<String>>(metrics: impl IntoIterator<Item = (S, f64)>) -> Self {
        Self { metrics: metrics.into_iter().collect(), labels: IndexMap::new(), iterations: 1, elapsed: None }
    }
}

/// Why there is no reading.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum SampleError {
    /// It costs this point only.
    Point(Failure),
    /// The sample was cut short at its [`SampleRequest::cutoff`].
    Cut,
    /// It stops the run.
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
