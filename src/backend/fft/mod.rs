//! `[backend.fft]` finds the fastest way to compute a Fourier transform. Generated kernels compete with RustFFT, FFTW,
//! MKL, cuFFT and hipFFT, and all are verified and timed on the same arrays.
//!
//! [`FftBackend`] runs in runner's process, and reads the problem and the plan from a point's parameters. `generator`
//! lists the candidate plans and writes their source, and `axes` offers them to the grid. `task` turns a plan into the
//! message in `protocol`, the shared [`KernelCompiler`] compiles it, and `worker` verifies and times it in a child
//! process. `rocfft` reads problems from the input file of rocFFT's tuner.

mod axes;
mod generator;
mod protocol;
mod rocfft;
mod task;
#[cfg(feature = "engine")]
pub mod worker;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;

use self::axes::FftAxes;
pub use self::axes::libraries;
use self::generator::{Candidates, FftLibrary, FftPlan, FftProblem, FftTarget};
use self::protocol::{FftTask, MKL_IS_MISSING, Solver};
use super::compile::{DevicePoint, KernelCompiler, Toolchain};
use super::device::protocol::Api;
use super::device::select::{self, DeviceId, DeviceKind, DeviceSelector};
use super::worker::client::WorkerClient;
use super::{Backend, Fingerprint, Progress, Readiness, Reading, SampleError, SampleRequest};
use crate::config::document::{OneOrMany, TimeSpan, Word};
use crate::config::experiment::{BackendInfo, Capabilities, Case, Document};
use crate::config::grid::AxisProvider;
use crate::model::{Better, Bindings, Error, Failure, Key, Metric, Result, Value, describe_bindings};

pub const INFO: BackendInfo = BackendInfo::DEFAULT;

const DEFAULT_SHORTLIST: usize = 6;

/// Measures FFT plans. The problem and the plan are read from the parameters, by their names.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FftTable {
    /// The kind of device to run on. The default, "auto", takes a GPU if there is one, and otherwise the CPU.
    #[serde(default)]
    device: DeviceKind,
    /// Which device of that kind: its index in `runner doctor`, or part of its name.
    device_id: Option<DeviceId>,
    /// Compiler flags for generated kernels, which are added after the default ones.
    #[serde(default)]
    flags: Vec<Word>,
    /// The C compiler to use instead of the site's.
    compiler: Option<OneOrMany<String>>,
    /// How many lists of radices are offered for each split. The default is 6.
    #[expect(dead_code, reason = "it is read from the document before any point exists, since it shapes the grid")]
    shortlist: Option<NonZeroUsize>,
    /// How long FFTW may plan at the efforts "patient" and "exhaustive". The default is 10 s.
    planning_limit: Option<TimeSpan>,
}

pub struct FftBackend {
    axes: Arc<FftAxes>,
    compiler: KernelCompiler,
    client: WorkerClient,
    warnings: IndexSet<String>,
}

/// A point's problem, plan and settings.
struct FftPoint {
    problem: FftProblem,
    /// The plan, or why the point's parameters don't make one that can run.
    plan: Result<FftPlan, String>,
    /// How many of the CPU's threads the plan may use.
    threads: usize,
    table: FftTable,
    toolchain: Toolchain,
}

impl FftBackend {
    pub fn open(document: &Document) -> Result<Self> {
        let selector = DeviceSelector::of_document(document)?;
        let device = selector.ok_or_else(|| device_varies().at(&document.backend_table().origin))?.find(None)?;
        let (libraries, shortlist) =
            (libraries(device.api, device.index)?, document.constant_setting::<NonZeroUsize>("shortlist")?);
        // Most machines have no MKL and many can't, so only a broken copy is worth a warning.
        let missing =
            libraries.iter().filter_map(|(_, version)| version.clone().err().filter(|it| it != MKL_IS_MISSING));
        let warnings = match select::unusable_warning(&device) {
            Some(warning) => IndexSet::from([warning]),
            None => missing.map(|remedy| format!("one library doesn't compete, since {remedy}")).collect(),
        };
        let shortlist = shortlist.map_or(DEFAULT_SHORTLIST, usize::from);
        let vector_bytes = vector_bytes(&document.constant_setting::<Vec<Word>>("flags")?.unwrap_or_default());
        let axes = Arc::new(FftAxes { target: FftTarget { device, vector_bytes, libraries, shortlist } });
        Ok(Self {
            axes,
            compiler: KernelCompiler::new(&document.site.cache),
            client: WorkerClient::default(),
            warnings,
        })
    }
}

impl FftPoint {
    fn resolve(case: &Case, target: &FftTarget) -> Result<Self> {
        let table: FftTable = case.settings()?;
        let device = DeviceSelector { kind: table.device, id: table.device_id.clone() }.find(None)?;
        if device != target.device {
            return Err(case.error_at("device", device_varies()));
        }
        let (values, root) = (case.bindings(), &case.experiment.document.root);
        // An error about a plan's parameter begins with its name.
        let at_params = |error: Error| {
            let named =
                generator::PLAN_PARAMETERS.iter().find(|name| error.to_string().starts_with(&format!("`{name}`")));
            error.at(&root.nearest(&format!("params.{}", named.unwrap_or(&"problem"))).origin)
        };
        let candidates = Candidates::new(&values, target).map_err(at_params)?;
        let plan = candidates.plan(&values).map_err(at_params)?;
        let threads = candidates.cpu_threads(&values).map_err(at_params)? as usize;
        let toolchain = Toolchain::new(case, device, table.compiler.as_ref());
        Ok(Self { problem: candidates.problem, plan, threads, table, toolchain })
    }

    /// Fails with `unsupported` if there is no plan.
    fn into_device_point(self) -> Result<DevicePoint<FftTask>, SampleError> {
        let Self { problem, plan, threads, table, toolchain } = self;
        let solver = task::solver(&problem, &plan.map_err(Failure::unsupported)?, &table, toolchain.device.api);
        Ok(DevicePoint { task: FftTask { problem, solver, threads }, toolchain, threads })
    }
}

fn device_varies() -> Error {
    Error::input("an FFT experiment has one device for all its points").help("give each device a profile")
}

/// The width of this CPU's widest vector registers that the compiler's `flags` allow.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn vector_bytes(flags: &[Word]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") && flags.iter().all(|flag| flag.0 != "-mno-avx512f") {
        return 64;
    } else if is_x86_feature_detected!("avx") {
        return 32;
    }
    16
}

impl Backend for FftBackend {
    fn facts(&self) -> Bindings {
        select::facts(&self.axes.target.device)
    }

    fn menu(&self) -> Option<Arc<dyn AxisProvider>> {
        Some(self.axes.clone())
    }

    fn offer(&self, _: &[String]) -> Capabilities {
        let metrics = vec![
            Metric::time(),
            Metric::new("gflops", "", Some(Better::Higher)),
            Metric::new("plan_time", "s", Some(Better::Lower)),
            Metric::new("error", "", Some(Better::Lower)),
            Metric::new("peak_error", "", Some(Better::Lower)),
        ];
        Capabilities {
            builds_in_parallel: true,
            ..Capabilities::new(metrics.into_iter().map(Metric::measured_by_runner).collect())
        }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let FftPoint { problem, plan, threads, table, toolchain } = FftPoint::resolve(case, &self.axes.target)?;
        let typo_warning = |(name, _): (&String, &Value)| {
            Some(format!(
                "the FFT backend doesn't read `{name}`; did you mean `{}`?",
                generator::suggest_parameter(name)?
            ))
        };
        self.warnings.extend(case.values().filter_map(typo_warning));
        let (api, cores) = (toolchain.device.api, toolchain.device.units);
        if api == Api::Cpu && threads as u64 > cores {
            self.warnings.insert(format!("some points have more threads than the {cores} cores"));
        }
        let solver = plan.map(|plan| task::solver(&problem, &plan, &table, api));
        let library = match &solver {
            Ok(Solver::Rustfft) => Some(FftLibrary::Rustfft),
            Ok(Solver::Fftw { .. }) => Some(FftLibrary::Fftw),
            Ok(Solver::Mkl) => Some(FftLibrary::Mkl),
            Ok(Solver::Cufft) => Some(FftLibrary::Cufft),
            Ok(Solver::Hipfft) => Some(FftLibrary::Hipfft),
            _ => None,
        };
        // On a GPU, even a library's plan depends on the compiler tool: its version includes the driver's, and asking
        // for it reports a missing device.
        let needs_compiler = api != Api::Cpu || matches!(solver, Ok(Solver::Generated { .. }));
        let compiler = needs_compiler.then(|| self.compiler.register_tool(api, &toolchain));
        let content = Key::of(&(&problem, solver, &toolchain.device.name));
        Ok(Fingerprint {
            tools: compiler.into_iter().chain(library.map(|library| library.name().into())).collect(),
            context: Some(Key::of(&(&problem, threads))),
            ..Fingerprint::new(if threads == 1 { content } else { Key::of(&(content, threads)) })
        })
    }

    fn tool_version(&mut self, tool: &str) -> Result<String> {
        match self.axes.target.libraries.iter().find(|(library, _)| library.name() == tool) {
            Some((_, version)) => version.clone().map_err(Error::machine),
            None => self.compiler.version(tool),
        }
    }

    fn build(&mut self, cases: &[&Case], _: &Path, progress: &Progress<'_>) -> Result<()> {
        self.compiler.build(cases, progress, |case| FftPoint::resolve(case, &self.axes.target)?.into_device_point())
    }

    fn forget_builds(&mut self, _: &[&Case]) {
        self.compiler.forget_failures();
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        self.client.prepare(case, || {
            let point = FftPoint::resolve(case, &self.axes.target)?.into_device_point()?;
            // An OpenCL driver for a CPU may use OpenMP too, and must keep all its threads.
            let variables = (point.toolchain.device.api == Api::Cpu).then(|| task::thread_variables(point.threads));
            let mut preparation = self.compiler.preparation(case, point)?;
            preparation.job.copies[0].env.extend(variables.unwrap_or_default());
            Ok(preparation)
        })
    }

    fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        self.client.sample(case, request)
    }

    fn release(&mut self, case: &Case) {
        self.client.release(case);
    }

    fn restart(&mut self) {
        self.client.restart();
    }

    fn exports(&self) -> bool {
        true
    }

    fn export(&mut self, case: &Case, name: Option<&str>) -> Result<Vec<(String, String)>> {
        let FftPoint { problem, plan, table, .. } = FftPoint::resolve(case, &self.axes.target)?;
        let FftPlan::Generated(design) = plan.map_err(Error::negative)? else {
            let library = case.get("library").map(ToString::to_string).unwrap_or_default();
            let message = format!("the winner for {problem} is {library}, which has no source to write out");
            let help = "call that library, or add `--set params.library=generated` for the best generated kernel";
            return Err(Error::negative(message).help(help));
        };
        // The files' header comment lists the plan's parameters, without those that are switched off.
        let is_set = |value: &Value| !["0", "none", "[]"].contains(&value.to_string().as_str());
        let knobs =
            case.values().filter(|(name, value)| generator::PLAN_PARAMETERS.contains(&name.as_str()) && is_set(value));
        let mut description = format!("{}, on {}", describe_bindings(knobs), self.axes.target.device.name);
        if !table.flags.is_empty() {
            let flags = Vec::from_iter(table.flags.iter().map(|flag| flag.0.as_str()));
            description += &format!(", with the further compiler flags {}", flags.join(" "));
        }
        let name = name.map_or_else(|| format!("fft_{problem}"), String::from);
        generator::export_files(&problem, &design, self.axes.target.device.api, &name, &description)
    }

    fn take_warnings(&mut self) -> Vec<String> {
        let debug_build = cfg!(debug_assertions)
            .then(|| "this is a debug build, in which RustFFT is far too slow; use `--release`".into());
        self.warnings.drain(..).chain(self.client.take_warnings()).chain(debug_build).collect()
    }
}
