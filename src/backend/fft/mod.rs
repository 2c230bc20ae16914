//! `[backend.fft]`: generated kernels and libraries' plans, checked and timed on the same arrays.

mod generator;
mod menu;
mod protocol;
mod task;
mod tuner;
pub mod worker;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

use self::generator::{self as fft, Candidates, Library, Plan, Problem, Target};
use self::menu::Plans;
pub use self::menu::libraries;
use self::protocol::{Solver, Task};
use super::compile::{Compiler, Toolchain};
use super::device::protocol::Api;
use super::device::select::{self, Choice, DeviceId, DeviceKind};
use super::worker::client::{Client, Preparation, own_worker};
use super::{Backend, Fingerprint, Progress, Readiness, Reading, SampleError, SampleRequest};
use crate::config::document::{OneOrMany, Span, Word};
use crate::config::experiment::{Capabilities, Case, Document};
use crate::config::grid::AxisProvider;
use crate::model::{Better, Bindings, Error, Failure, Key, Metric, Result, describe_bindings};

/// FFT plans. The problem and the plan are read from the parameters, by their names.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "FftTable")]
pub struct Table {
    /// Where it runs. "auto", the default, takes a real GPU if there is one.
    #[serde(default)]
    device: DeviceKind,
    /// Which device of that kind: its index in `runner doctor`, or part of its name.
    device_id: Option<DeviceId>,
    /// Compiler flags for generated kernels, after the defaults.
    #[serde(default)]
    flags: Vec<Word>,
    /// The C compiler, in place of the site's.
    compiler: Option<OneOrMany<String>>,
    /// How many lists of radices are offered for each split. 6 by default.
    #[expect(dead_code, reason = "read from the document, since it shapes the grid")]
    shortlist: Option<NonZeroUsize>,
    /// How long FFTW may plan at the efforts "patient" and "exhaustive". 10 s by default.
    planning_limit: Option<Span>,
}

pub struct Fft {
    plans: Arc<Plans>,
    compiler: Compiler,
    client: Client,
    warnings: IndexSet<String>,
}

/// A point with everything resolved.
struct Resolved {
    problem: Problem,
    /// Or why it is declined.
    plan: Result<Plan, String>,
    table: Table,
    toolchain: Toolchain,
}

impl Fft {
    pub fn open(document: &Document) -> Result<Self> {
        let choice = Choice::of_document(document)?.ok_or_else(|| one_device().at(&document.backend_table().origin))?;
        let device = choice.find(None)?;
        let (libraries, shortlist) = (libraries(device.api)?, document.fixed::<NonZeroUsize>("shortlist")?);
        let missing = libraries.iter().filter_map(|(_, version)| version.clone().err());
        let warnings = match &device.problem {
            Some(problem) => IndexSet::from([format!("planned with the facts of a typical GPU, since {problem}")]),
            None => missing.map(|remedy| format!("one library doesn't compete, since {remedy}")).collect(),
        };
        let target =
            Target { device, vector_bytes: vector_bytes(), libraries, shortlist: shortlist.map_or(6, usize::from) };
        Ok(Self {
            plans: Arc::new(Plans(target)),
            compiler: Compiler::new(&document.site.cache),
            client: Client::default(),
            warnings,
        })
    }

    fn resolve(&self, case: &Case) -> Result<Resolved> {
        let (table, target): (Table, _) = (case.settings()?, &self.plans.0);
        let device = Choice { kind: table.device, id: table.device_id.clone() }.find(None)?;
        if device != target.device {
            return Err(case.error_at("device", one_device()));
        }
        let (values, root) = (case.bindings(), &case.experiment.document.root);
        let place = |error: Error| error.at(&root.nearest("params").origin);
        let candidates = Candidates::new(&values, target).map_err(place)?;
        let plan = candidates.plan(&values).map_err(place)?;
        let toolchain = Toolchain::new(case, device, table.compiler.as_ref());
        Ok(Resolved { problem: candidates.problem, plan, table, toolchain })
    }

    /// The task with its place in the cache, or why the device can't run it.
    fn resolve_for_running(&mut self, case: &Case) -> Result<(Task, Toolchain), SampleError> {
        let Resolved { problem, plan, table, toolchain } = self.resolve(case)?;
        let solver = task::solver(&problem, &plan.map_err(Failure::unsupported)?, &table, toolchain.device.api);
        let mut task = Task { problem, solver };
        task::check_limits(&task, &toolchain.device)?;
        if let Solver::Generated { routine, .. } = &mut task.solver {
            self.compiler.place(routine, &toolchain)?;
        }
        Ok((task, toolchain))
    }
}

fn one_device() -> Error {
    Error::input("an FFT experiment has one device for all its points").help("give each device a profile")
}

fn vector_bytes() -> u64 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        return 64;
    } else if is_x86_feature_detected!("avx") {
        return 32;
    }
    16
}

impl Backend for Fft {
    fn facts(&self) -> Bindings {
        select::facts(&self.plans.0.device)
    }

    fn menu(&self) -> Option<Arc<dyn AxisProvider>> {
        Some(self.plans.clone())
    }

    fn offer(&self, _: &[String]) -> Capabilities {
        let metrics = vec![
            Metric::time(),
            Metric::new("gflops", "", Some(Better::Higher)),
            Metric::new("plan_time", "s", Some(Better::Lower)),
            Metric::new("error", "", Some(Better::Lower)),
            Metric::new("peak_error", "", Some(Better::Lower)),
        ];
        Capabilities { builds_in_parallel: true, ..Capabilities::new(metrics) }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let Resolved { problem, plan, table, toolchain } = self.resolve(case)?;
        let slip = |(name, _): (&String, &crate::Value)| {
            Some(format!("the FFT backend doesn't read `{name}`; did you mean `{}`?", fft::misspelt(name)?))
        };
        self.warnings.extend(case.values().filter_map(slip));
        let api = toolchain.device.api;
        let solver = plan.map(|plan| task::solver(&problem, &plan, &table, api));
        let library = match &solver {
            Ok(Solver::Rustfft) => Some(Library::Rustfft),
            Ok(Solver::Fftw { .. }) => Some(Library::Fftw),
            Ok(Solver::Cufft) => Some(Library::Cufft),
            _ => None,
        };
        // A GPU's compiler stands for its driver too, and tells when the device is absent.
        let is_compiled = api != Api::Cpu || matches!(solver, Ok(Solver::Generated { .. }));
        let compiler = is_compiled.then(|| self.compiler.tool(api, &toolchain));
        Ok(Fingerprint {
            tools: compiler.into_iter().chain(library.map(|library| library.name().into())).collect(),
            context: Some(Key::of(&problem)),
            ..Fingerprint::new(Key::of(&(&problem, solver, &toolchain.device.name)))
        })
    }

    fn tool_version(&mut self, tool: &str) -> Result<String> {
        match self.plans.0.libraries.iter().find(|(library, _)| library.name() == tool) {
            Some((_, version)) => version.clone().map_err(Error::machine),
            None => self.compiler.version(tool),
        }
    }

    fn build(&mut self, cases: &[&Case], _: &Path, progress: &Progress<'_>) -> Result<()> {
        let mut orders = IndexMap::new();
        for case in cases {
            match self.resolve_for_running(case) {
                Err(SampleError::Run(error)) => return Err(error),
                Ok((ref task @ Task { solver: Solver::Generated { ref routine, .. }, .. }, toolchain)) => {
                    orders.extend(self.compiler.order(routine, &task::arrays(task), &toolchain, case));
                }
                _ => {}
            }
        }
        self.compiler.compile(orders, progress)
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        if self.client.has_prepared(case) {
            return Ok(Readiness::Warm);
        }
        let (task, Toolchain { device, .. }) = self.resolve_for_running(case)?;
        if let Solver::Generated { routine, .. } = &task.solver {
            self.compiler.outcome(routine, "")?;
        }
        let job = own_worker(&["fft", device.api.name(), &device.index.to_string()], case.folder());
        let settings = serde_json::to_value(task).map_err(Error::machine)?;
        self.client.prepare(case, || Ok(Preparation::new(Key::of(&job.copies[0].args), job, settings)))
    }

    fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError> {
        self.client.sample(case, turn)
    }

    fn release(&mut self, case: &Case) {
        self.client.release(case);
    }

    fn exports(&self) -> bool {
        true
    }

    fn export(&mut self, case: &Case, name: Option<&str>) -> Result<Vec<(String, String)>> {
        let Resolved { problem, plan, .. } = self.resolve(case)?;
        let is_telling = |value: &crate::Value| !["0", "none", "[]"].contains(&value.to_string().as_str());
        let knobs = case.values().filter(|(name, value)| fft::KNOBS.contains(&name.as_str()) && is_telling(value));
        let (name, setting) = (name.map_or_else(|| format!("fft_{problem}"), String::from), describe_bindings(knobs));
        match plan.map_err(Error::negative)? {
            Plan::Generated(design) => {
                Ok(fft::files(&problem, &design, &name, &format!("{setting}, on {}", self.plans.0.device.name)))
            }
            _ => {
                let library = case.get("library").map(ToString::to_string).unwrap_or_default();
                Err(Error::negative(format!("the winner for {problem} is {library}, which has no source to write out"))
                    .help("call that library, or add `--set params.library=generated` for the best generated kernel"))
            }
        }
    }

    fn take_warnings(&mut self) -> Vec<String> {
        let slowed = cfg!(debug_assertions)
            .then(|| "this is a debug build, in which RustFFT is far too slow; use `--release`".into());
        self.warnings.drain(..).chain(self.client.take_warnings()).chain(slowed).collect()
    }
}
