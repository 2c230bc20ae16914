//! `[backend.kernel]` compiles, verifies and times a C, CUDA or OpenCL kernel.
//!
//! [`KernelBackend`] runs in runner's process. For each point, `task` turns the keys of [`KernelTable`] into a task,
//! with the help of `source` for the kernel's text, `arguments` for its scalars and arrays, and `npy` for data files.
//! The shared [`KernelCompiler`] compiles the task's routines, and `worker` verifies and times them in a child process.
//! At the end of a run, `unused_axes` warns of parameters that made no difference to the code. `export` writes out a
//! tuned kernel for the user's own program.

mod arguments;
#[cfg(feature = "engine")]
mod export;
mod fast_math;
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "only its worker reads an array's data"))]
pub mod npy;
pub mod protocol;
pub mod source;
mod table;
mod task;
mod unused_axes;
#[cfg(feature = "engine")]
pub mod worker;

use std::path::Path;

use indexmap::IndexSet;

use self::protocol::Fill;
use self::source::SourceCache;
pub use self::table::KernelTable;
use self::unused_axes::UnusedAxes;
use super::compile::{DevicePoint, KernelCompiler};
use super::device::protocol::{Api, DeviceInfo, Routine};
use super::device::select::{self, DeviceSelector};
use super::inputs::InputHasher;
use super::worker::client::WorkerClient;
use super::{Backend, Fingerprint, Progress, Readiness, Reading, SampleError, SampleRequest, time_and};
use crate::config::document::FilePath;
use crate::config::experiment::{BackendInfo, Capabilities, Case, Document};
use crate::host::confinement::Confinement;
use crate::host::machine;
use crate::model::{Better, Bindings, Key, Metric, Result};

pub const INFO: BackendInfo = BackendInfo {
    commands: &["setup"],
    exclusive_keys: &["name", "launch"],
    // A parameter called `threads` is often the size of a GPU block, so only the `threads` key counts workers.
    worker_keys: &["threads"],
    infers_workers: false,
    ..BackendInfo::DEFAULT
};

#[derive(Default)]
pub struct KernelBackend {
    /// The device, if it is the same for every point.
    device: Option<DeviceInfo>,
    /// The API that the source file's extension implies, which decides `device = "auto"`.
    language: Option<Api>,
    sources: SourceCache,
    inputs: InputHasher,
    compiler: KernelCompiler,
    client: WorkerClient,
    unused_axes: UnusedAxes,
    warnings: IndexSet<String>,
    /// The warning that the device can't be used, until it has been reported.
    device_warning: Option<String>,
}

impl KernelBackend {
    pub fn open(document: &Document) -> Result<Self> {
        let language =
            document.constant_setting::<FilePath>("source")?.and_then(|source| match source.extension()?.to_str()? {
                "c" => Some(Api::Cpu),
                "cu" => Some(Api::Cuda),
                "hip" => Some(Api::Hip),
                "cl" => Some(Api::Opencl),
                _ => None,
            });
        let device = DeviceSelector::of_document(document)?.map(|selector| selector.find(language)).transpose()?;
        let device_warning = device.as_ref().and_then(select::unusable_warning);
        let compiler = KernelCompiler::new(&document.site.cache);
        Ok(Self { device, language, compiler, device_warning, ..Self::default() })
    }
}

impl Backend for KernelBackend {
    fn facts(&self) -> Bindings {
        self.device.as_ref().map(select::facts).unwrap_or_default()
    }

    fn offer(&self, names: &[String]) -> Capabilities {
        let gpu_metrics = [
            Metric::new("shared_memory", "B", None),
            Metric::new("registers", "", None),
            Metric::new("occupancy", "", None),
            Metric::new("energy", "J", Some(Better::Lower)),
            Metric::new("clock", "MHz", None),
        ];
        // OpenCL and HIP report only the first few of them.
        let count = match self.device.as_ref().map(|device| device.api) {
            Some(Api::Cpu) => 0,
            Some(Api::Opencl) => 1,
            Some(Api::Hip) => 3,
            Some(Api::Cuda) | None => gpu_metrics.len(),
        };
        Capabilities { builds_in_parallel: true, ..time_and(gpu_metrics.into_iter().take(count), names) }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let DevicePoint { mut task, toolchain, threads } =
            task::resolve(case, self.language, &mut self.sources, &mut self.warnings)?;
        let device = &toolchain.device;
        if threads > machine().cores && device.api == Api::Cpu {
            self.warnings.insert(format!("some points have more threads than the {} cores", machine().cores));
        }
        if task.reference.is_none() && task.checks.iter().all(|checks| checks.expect.is_none()) {
            let warning =
                "the kernel has no `reference` or `expect`, so a wrong answer within its bounds would go unnoticed";
            self.warnings.insert(warning.into());
        }
        // The worker keeps the initial data and the reference's answer, so points that share them are sampled in a
        // block.
        let reference = task.reference.as_ref().map(|reference| &reference.launches);
        let context = Some(Key::of(&(task.data_key(), reference, device, threads)));
        // A data file is identified by its content, so its path is replaced by its hash.
        let fills = task.arrays.iter_mut().map(|array| &mut array.fill);
        let files = fills.filter_map(|fill| if let Fill::File(path) = fill { Some(path) } else { None });
        for path in files.chain(task.checks.iter_mut().filter_map(|checks| checks.expect.as_mut())) {
            self.inputs.record_named(path);
            *path = self.inputs.hash_file(path)?.to_string().into();
        }
        self.sources.paths().for_each(|path| self.inputs.record_named(path));
        let routines: Vec<Key> = task.routines().map(Routine::key).collect();
        let tools: IndexSet<String> =
            task.routines().map(|routine| self.compiler.register_tool(routine.unit.api, &toolchain)).collect();
        let method = (task.verify_passes, task.warmup_passes, task.passes, task.cold_cache, task.metering);
        // A point that uses whatever cores there are keeps its identity in a job, so that any `--jobs` can resume it.
        let in_job = Confinement::current().filter(|_| case.backend_table().get("threads").is_none());
        let threads = in_job.map_or(threads, |job| job.machine_cores);
        let hardware = (&device.name, (device.api == Api::Cpu).then_some(threads));
        let content = task.with_symbols(Key::of(&(routines, &task.arrays, &task.checks, method, hardware)));
        Ok(Fingerprint { tools: tools.into_iter().collect(), context, ..self.inputs.fingerprint(content) })
    }

    fn tool_version(&mut self, tool: &str) -> Result<String> {
        self.compiler.version(tool)
    }

    fn build(&mut self, cases: &[&Case], _: &Path, progress: &Progress<'_>) -> Result<()> {
        self.compiler.build(cases, progress, |case| {
            Ok(task::resolve(case, self.language, &mut self.sources, &mut self.warnings)?)
        })
    }

    fn forget_builds(&mut self, _: &[&Case]) {
        self.compiler.forget_failures();
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        self.client.prepare(case, || {
            let point = task::resolve(case, self.language, &mut self.sources, &mut self.warnings)?;
            if !self.unused_axes.has(case)
                && let Some(work) = self.compiler.work_key(point.clone())
            {
                self.unused_axes.add(case, work);
            }
            self.compiler.preparation(case, point)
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
        cfg!(feature = "engine")
    }

    #[cfg(feature = "engine")]
    fn export(&mut self, case: &Case, name: Option<&str>) -> Result<Vec<(String, String)>> {
        let point = task::resolve(case, self.language, &mut self.sources, &mut self.warnings)?;
        export::files(case, &point, name, &mut self.warnings)
    }

    fn finish(&mut self) {
        let unused = self.unused_axes.warnings(|case| {
            let point = task::resolve(case, self.language, &mut self.sources, &mut self.warnings).ok()?;
            self.compiler.driver_code_key(case, point)
        });
        self.warnings.extend(unused);
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.warnings.drain(..).chain(self.client.take_warnings()).chain(self.device_warning.take()).collect()
    }
}
