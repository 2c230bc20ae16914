//! Compiles kernels before they are measured, for the kernel and FFT backends.
//!
//! Each of those backends turns a case into a [`DevicePoint`]: a [`DeviceTask`] for its worker, and the [`Toolchain`]
//! that compiles the task's routines. [`KernelCompiler`] does the rest for both. It compiles the routines of many
//! points in parallel, into a cache that is keyed by content, and later tells the worker client how to prepare each
//! point. `c` compiles for the CPU, and `worker` is the child process that compiles for CUDA and OpenCL.
//! `words` splits the flags that an experiment gives.

pub mod c;
mod words;
#[cfg(feature = "engine")]
pub mod worker;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use indexmap::IndexMap;
use serde::Serialize;

pub use self::c::CPP_FLAG;
pub use self::words::split_flags;
use super::device::artifact;
use super::device::protocol::{Api, DeviceInfo, KernelArgument, KernelLaunch, Routine};
use super::worker::client::{Preparation, WorkerClient};
use super::{Progress, SampleError, build_all, prefixed};
use crate::config::document::OneOrMany;
use crate::config::experiment::Case;
use crate::host::temporary::Temporary;
use crate::host::{disk, machine, tool};
use crate::model::{Error, Failure, Key, Result, Status};

const NO_SPACE: &str = "No space left on device";

/// What a backend sends to its worker for one point.
pub trait DeviceTask: Serialize {
    /// The name of the worker in `dispatch.rs`.
    const WORKER: &str;

    /// Fails with `unsupported` if the task exceeds the device's limits, before anything is compiled or allocated.
    fn check_limits(&self, device: &DeviceInfo) -> Result<(), Failure>;

    /// The size of each array that the routines' arguments refer to.
    fn array_bytes(&self) -> Vec<u64>;

    /// The routines to compile, each with the prefix that names it in a build failure.
    fn routines_mut(&mut self) -> Vec<(&'static str, &mut Routine)>;
}

/// A point's task, and where it is compiled and run.
#[derive(Clone)]
pub struct DevicePoint<T> {
    pub task: T,
    pub toolchain: Toolchain,
    /// How many threads the worker uses if the device is the CPU.
    pub threads: usize,
}

/// The device that a point's kernels are compiled for, and the compiler for those that run on the CPU.
#[derive(Debug, Clone)]
pub struct Toolchain {
    pub device: DeviceInfo,
    /// The C compiler and its own arguments.
    c_compiler: Vec<String>,
    /// The compiler as the user wrote it, which is part of a point's identity.
    c_compiler_name: String,
    /// The folder that paths in compiler flags are relative to.
    folder: PathBuf,
}

impl Toolchain {
    /// Uses the site's C compiler unless `c_compiler` is given.
    pub fn new(case: &Case, device: DeviceInfo, c_compiler: Option<&OneOrMany<String>>) -> Self {
        let (site, folder) = (&case.experiment.document.site.compiler, case.folder());
        let c_compiler_name = c_compiler.map_or(&site[..], OneOrMany::as_slice).join(" ");
        let given = match c_compiler {
            Some(OneOrMany::Short(line)) => words::split_command(line, folder),
            _ => c_compiler.map_or(&site[..], OneOrMany::as_slice).to_vec(),
        };
        let given = split_flags(&given, folder);
        let c_compiler = if given.is_empty() { site.clone() } else { given };
        Self { device, c_compiler, c_compiler_name, folder: folder.into() }
    }

    #[cfg(feature = "engine")]
    pub fn c_compiler(&self) -> &[String] {
        &self.c_compiler
    }
}

/// A routine that is not in the cache yet, with all that is needed to compile it.
struct CompileJob<'c> {
    routine: Routine,
    array_bytes: Vec<u64>,
    toolchain: Toolchain,
    case: &'c Case,
}

#[derive(Default)]
pub struct KernelCompiler {
    cache: PathBuf,
    /// The API and toolchain behind each name that [`Self::register_tool`] has returned.
    tools: HashMap<String, (Api, Toolchain)>,
    versions: HashMap<String, String>,
    /// Build failures by artifact. They aren't cached on disk, because the machine may be their cause.
    failures: HashMap<PathBuf, Failure>,
    /// Workers that compile for CUDA or OpenCL. A driver's compiler may abort, so it isn't loaded into this process.
    idle_workers: Mutex<Vec<WorkerClient>>,
    /// The folder in which the measuring workers keep answers for each other, once one has been started.
    answers: Option<Temporary>,
}

impl KernelCompiler {
    pub fn new(site_cache: &Path) -> Self {
        Self { cache: site_cache.join("kernels"), ..Self::default() }
    }

    /// Returns the name under which the compiler for `api` is recorded, and which [`Self::version`] accepts.
    pub fn register_tool(&mut self, api: Api, toolchain: &Toolchain) -> String {
        let name = match api {
            Api::Cpu => toolchain.c_compiler_name.clone(),
            _ => format!("{}: {}", api.name(), toolchain.device.name),
        };
        self.tools.entry(name.clone()).or_insert_with(|| (api, toolchain.clone()));
        name
    }

    /// Lets the routines that didn't compile be tried again.
    pub fn forget_failures(&mut self) {
        self.failures.clear();
    }

    pub fn version(&mut self, tool: &str) -> Result<String> {
        if let Some(version) = self.versions.get(tool) {
            return Ok(version.clone());
        }
        let (api, toolchain) = &self.tools[tool];
        let version = match (api, &toolchain.device.unusable_reason) {
            (Api::Cpu, _) => c_compiler_version(&toolchain.c_compiler, &toolchain.folder)?,
            (_, None) => toolchain.device.software.clone(),
            (_, Some(why)) => return Err(Error::machine(why).help("`runner doctor` lists what this machine can run")),
        };
        Ok(self.versions.entry(tool.into()).or_insert(version).clone())
    }

    /// Compiles the routines of `cases` that are not intact in the cache and haven't failed before. A point that can't
    /// run is skipped, and a build failure is kept: [`Self::preparation`] reports both.
    pub fn build<T: DeviceTask>(
        &mut self,
        cases: &[&Case],
        progress: &Progress<'_>,
        mut resolve: impl FnMut(&Case) -> Result<DevicePoint<T>, SampleError>,
    ) -> Result<()> {
        let (mut jobs, mut seen) = (IndexMap::new(), HashSet::new());
        for case in cases {
            match resolve(case).and_then(|point| self.locate(point)) {
                Ok(mut point) => jobs.extend(self.jobs(case, &mut point, &mut seen)),
                Err(SampleError::Run(error)) => return Err(error),
                Err(_) => {}
            }
        }
        self.compile(jobs, progress)
    }

    /// What a point still needs compiled. `seen` holds the artifacts that have been looked at already.
    fn jobs<'c, T: DeviceTask>(
        &self,
        case: &'c Case,
        DevicePoint { task, toolchain, .. }: &mut DevicePoint<T>,
        seen: &mut HashSet<Key>,
    ) -> IndexMap<Key, CompileJob<'c>> {
        let (array_bytes, mut jobs) = (task.array_bytes(), IndexMap::new());
        for (_, routine) in task.routines_mut() {
            let (path, key) = (&routine.unit.artifact, Key::of(&routine.unit.artifact.as_os_str()));
            if seen.insert(key) && !self.failures.contains_key(path) && artifact::read(path).is_none() {
                let (routine, array_bytes, toolchain) = (routine.clone(), array_bytes.clone(), toolchain.clone());
                jobs.insert(key, CompileJob { routine, array_bytes, toolchain, case });
            }
        }
        jobs
    }

    fn compile(&mut self, jobs: IndexMap<Key, CompileJob<'_>>, progress: &Progress<'_>) -> Result<()> {
        if !jobs.is_empty() {
            disk::create_folder(&self.cache).map_err(|error| error.help("set RUNNER_CACHE to a writable folder"))?;
        }
        let results = build_all(jobs, true, progress, |job| {
            let failure = match job.routine.unit.api {
                Api::Cpu => c::compile(&job.routine, &job.toolchain, job.case.timeout())?,
                _ => compile_in_worker(&job, &self.idle_workers)?,
            };
            if failure.as_ref().is_some_and(|it| it.output.contains(NO_SPACE) || it.reason.contains(NO_SPACE)) {
                return Err(full_disk_error(&self.cache));
            }
            Ok(failure.map(|failure| (job.routine.unit.artifact, failure)))
        })?;
        self.failures.extend(results.into_iter().filter_map(|(_, failure)| failure));
        Ok(())
    }

    /// How to prepare a point that has been built. Fails if the device can't run it or a routine didn't compile.
    pub fn preparation<T: DeviceTask>(
        &mut self,
        case: &Case,
        point: DevicePoint<T>,
    ) -> Result<Preparation, SampleError> {
        let mut point = self.locate(point)?;
        // The cache may have been emptied since the build.
        self.compile(self.jobs(case, &mut point, &mut HashSet::new()), &|_, _| {})?;
        let DevicePoint { mut task, toolchain: Toolchain { device, folder, .. }, threads } = point;
        for (prefix, routine) in task.routines_mut() {
            if let Some(failure) = self.failures.get(&routine.unit.artifact) {
                return Err(prefixed(prefix, failure.clone()).into());
            }
        }
        let temporary = std::env::temp_dir();
        let answers = self.answers.take().map_or_else(|| Temporary::folder_in(&temporary), Ok);
        let answers =
            answers.map_err(|error| Error::unwritable(&temporary, error).help("set TMPDIR to another folder"))?;
        let answers = self.answers.insert(answers).path().to_string_lossy();
        let args = [T::WORKER, device.api.name(), &device.index.to_string(), &threads.to_string(), &answers];
        Ok(Preparation::for_own_worker(&args, &folder, task)?)
    }

    /// Hashes all that a built point does on its device, with the compiled code in place of the sources and flags.
    /// Returns `None` if it didn't compile. Code that the driver keeps to itself is left to [`Self::driver_code_key`].
    pub fn work_key<T: DeviceTask>(&mut self, point: DevicePoint<T>) -> Option<Key> {
        let DevicePoint { mut task, toolchain, threads } = self.locate(point).ok()?;
        for (_, Routine { unit, .. }) in task.routines_mut() {
            let code = artifact::read(&unit.artifact)?;
            // A shared library holds the name of its source file, which is that of the artifact.
            let name = regex::bytes::Regex::new(unit.artifact.file_stem()?.to_str()?).ok()?;
            let code = name.replace_all(&code, &b""[..]);
            (unit.source, unit.flags, unit.artifact) = (Key::of_bytes(&code).to_string(), Vec::new(), PathBuf::new());
        }
        Some(Key::of(&(task, &toolchain.device, threads)))
    }

    /// Hashes the code of a built point that is missing from its artifacts, or returns `None` if the driver doesn't give
    /// that either. This compiles those routines again, so it is only for points whose [`Self::work_key`]s are equal.
    pub fn driver_code_key<T: DeviceTask>(&mut self, case: &Case, point: DevicePoint<T>) -> Option<Key> {
        let (mut point, mut paths) = (self.locate(point).ok()?, Vec::new());
        for (_, routine) in point.task.routines_mut() {
            if artifact::read(&routine.unit.artifact)?.is_empty() {
                routine.launches.clear();
                routine.unit.artifact = self.artifact_path(routine, &point.toolchain).ok()?;
                paths.push(routine.unit.artifact.clone());
            }
        }
        self.compile(self.jobs(case, &mut point, &mut HashSet::new()), &|_, _| {}).ok()?;
        let hashes = paths.iter().map(|path| artifact::read(path).filter(|hash| !hash.is_empty()));
        Some(Key::of(&hashes.collect::<Option<Vec<_>>>()?))
    }

    /// Checks a point against the device's limits, and gives each routine its final flags and its path in the cache.
    fn locate<T: DeviceTask>(&mut self, mut point: DevicePoint<T>) -> Result<DevicePoint<T>, SampleError> {
        point.task.check_limits(&point.toolchain.device)?;
        for (_, routine) in point.task.routines_mut() {
            // An OpenCL driver takes all flags as one text, which it splits itself.
            if routine.unit.api != Api::Opencl {
                routine.unit.flags = split_flags(&routine.unit.flags, &point.toolchain.folder);
            }
            routine.unit.artifact = self.artifact_path(routine, &point.toolchain)?;
        }
        Ok(point)
    }

    /// The file's name is a hash of everything that affects the compiled code or the check of its signatures.
    fn artifact_path(&mut self, routine: &Routine, toolchain: &Toolchain) -> Result<PathBuf> {
        let unit = &routine.unit;
        let tool = self.register_tool(unit.api, toolchain);
        let compiler = (self.version(&tool)?, tool);
        if unit.api == Api::Cpu {
            let key = Key::of(&(c::source_and_flags(routine), compiler, &machine().cpu, machine().features));
            return Ok(self.cache.join(format!("{key}.so")));
        }
        let signature = |launch: &KernelLaunch| {
            let arguments: Vec<_> = launch.args.iter().map(KernelArgument::describe).collect();
            (launch.name.clone(), launch.shared_memory > 0, arguments)
        };
        let signatures: Vec<_> = routine.launches.iter().map(signature).collect();
        let key = Key::of(&(&unit.source, &unit.flags, signatures, &routine.symbols, compiler, &toolchain.device.arch));
        Ok(self.cache.join(format!("{key}.{}", unit.api.name())))
    }
}

pub fn c_compiler_version(compiler: &[String], folder: &Path) -> Result<String> {
    tool::version(compiler, folder)?.ok_or_else(|| {
        Error::machine(format!("the C compiler `{}` is missing or doesn't work", compiler.join(" "))).help(
            "install one, as with `apt install build-essential` or `dnf install gcc`, \
             or name yours in CC or RUNNER_COMPILER",
        )
    })
}

/// A compiler writes to the temporary folder and to the cache, and doesn't always say which of them was full.
fn full_disk_error(cache: &Path) -> Error {
    let free_bytes = |folder: &Path| match rustix::fs::statvfs(folder) {
        Ok(disk) if disk.f_files == 0 || disk.f_favail > 0 => disk.f_bavail.saturating_mul(disk.f_frsize),
        _ => 0,
    };
    let temporary = std::env::temp_dir();
    let (kind, folder, variable) = match free_bytes(&temporary) < free_bytes(cache) {
        true => ("temporary", &*temporary, "TMPDIR"),
        false => ("cache", cache, "RUNNER_CACHE"),
    };
    Error::machine(format!("can't compile, because the {kind} folder {} is full", folder.display()))
        .help(format!("make room there or set {variable} to another folder, then go on with `--resume`"))
}

/// Compiles for CUDA or OpenCL in an idle worker, or in a new one. Returns the failure if it doesn't compile.
fn compile_in_worker(job: &CompileJob<'_>, idle_workers: &Mutex<Vec<WorkerClient>>) -> Result<Option<Failure>> {
    let idle = || idle_workers.lock().unwrap_or_else(PoisonError::into_inner);
    let Toolchain { device, folder, .. } = &job.toolchain;
    let args = ["compile", device.api.name(), &device.index.to_string()];
    let preparation = Preparation::for_own_worker(&args, folder, (&job.routine, &job.array_bytes))?;
    let mut worker = idle().pop().unwrap_or_default();
    let result = worker.prepare(job.case, || Ok(preparation));
    worker.release(job.case);
    idle().push(worker);
    match result {
        Err(SampleError::Run(error)) => Err(error),
        // On PoCL the worker also launches each kernel once after compiling. A crash there is not a build failure.
        Err(SampleError::Point(_)) if artifact::read(&job.routine.unit.artifact).is_some() => Ok(None),
        Err(SampleError::Point(failure)) if matches!(failure.status, Status::Crashed | Status::Failed) => {
            Ok(Some(Failure { status: Status::BuildFailed, ..prefixed("the compiler failed: ", failure) }))
        }
        Err(SampleError::Point(failure)) => Ok(Some(failure)),
        _ => Ok(None),
    }
}
