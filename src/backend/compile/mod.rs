//! Compiles kernels ahead of measuring, in parallel, into a cache that is keyed by content.

mod c;
pub mod worker;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use indexmap::IndexMap;

use super::device::protocol::{Api, Array, DeviceInfo, Routine};
use super::worker::client::{Client, Preparation, own_worker};
use super::{Progress, SampleError, build_all};
use crate::config::document::OneOrMany;
use crate::config::experiment::Case;
use crate::host::{disk, machine, tool};
use crate::model::{Error, Failure, Key, Result, Status};

/// What compiles a point's kernels.
#[derive(Debug, Clone)]
pub struct Toolchain {
    pub device: DeviceInfo,
    /// The C compiler and its own arguments.
    pub compiler: Vec<String>,
    /// What paths in flags are relative to.
    pub folder: PathBuf,
}

impl Toolchain {
    /// `compiler` takes the place of the site's.
    pub fn new(case: &Case, device: DeviceInfo, compiler: Option<&OneOrMany<String>>) -> Self {
        let compiler = compiler.map_or(&case.experiment.document.site.compiler[..], OneOrMany::as_slice).to_vec();
        Self { device, compiler, folder: case.folder().into() }
    }
}

pub struct Order<'c> {
    routine: Routine,
    arrays: Vec<Array>,
    toolchain: Toolchain,
    case: &'c Case,
}

pub struct Compiler {
    cache: PathBuf,
    tools: HashMap<String, (Api, Toolchain)>,
    versions: HashMap<String, String>,
    /// By artifact. Failures aren't cached on disk, since their cause may lie with the machine.
    failures: HashMap<PathBuf, Failure>,
    /// Idle workers that compile for a GPU. A driver's compiler may abort, so it isn't loaded here.
    helpers: Mutex<Vec<Client>>,
}

impl Compiler {
    pub fn new(cache: &Path) -> Self {
        Self {
            cache: cache.join("kernels"),
            tools: HashMap::new(),
            versions: HashMap::new(),
            failures: HashMap::new(),
            helpers: Mutex::default(),
        }
    }

    /// The name under which the version of the compiler for `api` is recorded.
    pub fn tool(&mut self, api: Api, toolchain: &Toolchain) -> String {
        let name = if api == Api::Cpu {
            toolchain.compiler.join(" ")
        } else {
            format!("{}: {}", api.name(), toolchain.device.name)
        };
        self.tools.entry(name.clone()).or_insert_with(|| (api, toolchain.clone()));
        name
    }

    pub fn version(&mut self, tool: &str) -> Result<String> {
        if let Some(version) = self.versions.get(tool) {
            return Ok(version.clone());
        }
        let version = match &self.tools[tool] {
            (Api::Cpu, toolchain) => c_compiler_version(&toolchain.compiler, &toolchain.folder)?,
            (_, Toolchain { device: DeviceInfo { problem: Some(problem), .. }, .. }) => {
                return Err(Error::machine(problem).help("`runner doctor` lists what this machine can run"));
            }
            (_, toolchain) => toolchain.device.software.clone(),
        };
        Ok(self.versions.entry(tool.into()).or_insert(version).clone())
    }

    /// Gives a routine its file in the cache.
    pub fn place(&mut self, routine: &mut Routine, toolchain: &Toolchain) -> Result<()> {
        let api = routine.unit.api;
        let tool = self.tool(api, toolchain);
        let compiler = (self.version(&tool)?, tool);
        let name = if api == Api::Cpu {
            format!("{}.so", Key::of(&(c::input(routine), compiler, &machine().cpu, machine().features)))
        } else {
            let signatures: Vec<_> = routine
                .launches
                .iter()
                .map(|launch| {
                    (
                        &launch.name,
                        launch.shared_memory > 0,
                        launch.args.iter().map(|argument| argument.describe()).collect::<Vec<_>>(),
                    )
                })
                .collect();
            format!(
                "{}.{}",
                Key::of(&(&routine.unit.source, &routine.unit.flags, signatures, compiler, &toolchain.device.arch)),
                api.name()
            )
        };
        routine.unit.artifact = self.cache.join(name);
        Ok(())
    }

    /// An order for a placed routine, unless it has been compiled or has failed already.
    pub fn order<'c>(
        &self,
        routine: &Routine,
        arrays: &[Array],
        toolchain: &Toolchain,
        case: &'c Case,
    ) -> Option<(Key, Order<'c>)> {
        let artifact = &routine.unit.artifact;
        (!artifact.exists() && !self.failures.contains_key(artifact)).then(|| {
            (
                Key::of(artifact),
                Order { routine: routine.clone(), arrays: arrays.into(), toolchain: toolchain.clone(), case },
            )
        })
    }

    pub fn compile(&mut self, orders: IndexMap<Key, Order<'_>>, progress: &Progress<'_>) -> Result<()> {
        if !orders.is_empty() {
            disk::create_folder(&self.cache).map_err(|error| error.help("set RUNNER_CACHE to a writable folder"))?;
        }
        let helpers = &self.helpers;
        let outcomes = build_all(orders, true, progress, |order| {
            let failure = if order.routine.unit.api == Api::Cpu {
                c::compile(&order.routine, &order.toolchain, order.case.timeout())
            } else {
                compile_for_device(&order, helpers)
            };
            Ok(failure?.map(|failure| (order.routine.unit.artifact, failure)))
        })?;
        self.failures.extend(outcomes.into_iter().filter_map(|(_, failure)| failure));
        Ok(())
    }

    /// Fails if the routine didn't compile. `role` is put before the reason.
    pub fn outcome(&self, routine: &Routine, role: &str) -> Result<(), Failure> {
        self.failures
            .get(&routine.unit.artifact)
            .map_or(Ok(()), |failure| Err(Failure { reason: format!("{role}{}", failure.reason), ..failure.clone() }))
    }
}

pub fn c_compiler_version(compiler: &[String], folder: &Path) -> Result<String> {
    tool::version(compiler, folder)?.ok_or_else(|| {
        Error::machine(format!("the C compiler `{}` is missing or doesn't work", compiler.join(" ")))
            .help("install one, as with `apt install build-essential` or `dnf install gcc`, or name yours in CC or RUNNER_COMPILER")
    })
}

fn compile_for_device(order: &Order<'_>, helpers: &Mutex<Vec<Client>>) -> Result<Option<Failure>> {
    let idle = || helpers.lock().unwrap_or_else(PoisonError::into_inner);
    let device = &order.toolchain.device;
    let job = own_worker(&["compile", device.api.name(), &device.index.to_string()], &order.toolchain.folder);
    let settings = serde_json::to_value((&order.routine, &order.arrays)).map_err(Error::machine)?;
    let mut helper = idle().pop().unwrap_or_default();
    let outcome = helper.prepare(order.case, || Ok(Preparation::new(Key::of(&job.copies[0].args), job, settings)));
    helper.release(order.case);
    idle().push(helper);
    match outcome {
        Err(SampleError::Run(error)) => Err(error),
        // The helper may have died in a rehearsal, after the compiling was done.
        Err(SampleError::Point(_)) if order.routine.unit.artifact.exists() => Ok(None),
        Err(SampleError::Point(failure)) if matches!(failure.status, Status::Crashed | Status::Failed) => {
            Ok(Some(Failure {
                status: Status::BuildFailed,
                reason: format!("the compiler failed: {}", failure.reason),
                ..failure
            }))
        }
        Err(SampleError::Point(failure)) => Ok(Some(failure)),
        _ => Ok(None),
    }
}
