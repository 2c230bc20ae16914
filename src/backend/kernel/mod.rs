//! `[backend.kernel]`: compiles, verifies and times a C, CUDA or OpenCL kernel in a worker.

mod arguments;
pub mod npy;
mod source;
mod table;
mod task;
pub mod worker;

use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use self::source::Sources;
pub use self::table::Table;
use self::task::Maker;
use super::compile::{Compiler, Toolchain};
use super::device::protocol::{Api, DeviceInfo, Fill, Routine, Task};
use super::device::select::{self, Choice};
use super::inputs::Inputs;
use super::worker::client::{Client, Preparation, own_worker};
use super::{Backend, Fingerprint, Progress, Readiness, Reading, SampleError, SampleRequest};
use crate::config::document::FilePath;
use crate::config::experiment::BackendInfo;
use crate::config::experiment::{Capabilities, Case, Document};
use crate::host::machine;
use crate::model::{Better, Bindings, Error, Key, Metric, Result};

// A parameter called `threads` is as often the size of a GPU block, so only the key counts.
pub const INFO: BackendInfo = BackendInfo {
    exclusive_keys: &["name", "launch"],
    worker_keys: &["threads"],
    infers_workers: false,
    ..BackendInfo::DEFAULT
};

pub struct Kernel {
    /// The device, where it is the same for every point.
    device: Option<DeviceInfo>,
    /// What the source's ending says, for `device = "auto"`.
    language: Option<Api>,
    sources: Sources,
    inputs: Inputs,
    compiler: Compiler,
    client: Client,
    warnings: IndexSet<String>,
}

/// A point with everything resolved.
struct Resolved {
    task: Task,
    toolchain: Toolchain,
    threads: usize,
}

impl Kernel {
    pub fn open(document: &Document) -> Result<Self> {
        let language = document.fixed::<FilePath>("source")?.and_then(|source| match source.extension()?.to_str()? {
            "c" => Some(Api::Cpu),
            "cu" => Some(Api::Cuda),
            "cl" => Some(Api::Opencl),
            _ => None,
        });
        let device = Choice::of_document(document)?.map(|choice| choice.find(language)).transpose()?;
        let (sources, inputs, client) = Default::default();
        Ok(Self {
            device,
            language,
            sources,
            inputs,
            compiler: Compiler::new(&document.site.cache),
            client,
            warnings: IndexSet::new(),
        })
    }

    fn resolve(&mut self, case: &Case) -> Result<Resolved> {
        let table: Table = case.settings()?;
        let device = Choice { kind: table.device, id: table.device_id.clone() }.find(self.language)?;
        let task = Maker { case, table: &table, api: device.api, sources: &mut self.sources }.task()?;
        let threads = table.threads.map_or(machine().cores, usize::from);
        if threads > machine().cores && device.api == Api::Cpu {
            self.warnings.insert(format!("some points have more threads than the {} cores", machine().cores));
        }
        Ok(Resolved { task, toolchain: Toolchain::new(case, device, table.compiler.as_ref()), threads })
    }

    /// The point with its places in the cache, or why the device can't run it.
    fn resolve_for_running(&mut self, case: &Case) -> Result<Resolved, SampleError> {
        let mut resolved = self.resolve(case)?;
        let Resolved { task, toolchain, .. } = &mut resolved;
        select::check_limits(&toolchain.device, task)?;
        for routine in task.setup.iter_mut().chain(&mut task.reference).chain([&mut task.candidate]) {
            self.compiler.place(routine, toolchain)?;
        }
        Ok(resolved)
    }
}

impl Backend for Kernel {
    fn facts(&self) -> Bindings {
        self.device.as_ref().map(select::facts).unwrap_or_default()
    }

    fn offer(&self, names: &[String]) -> Capabilities {
        let usage = [
            ("shared_memory", "B", None),
            ("registers", "", None),
            ("occupancy", "", None),
            ("energy", "J", Some(Better::Lower)),
            ("clock", "MHz", None),
        ];
        let offered = match self.device.as_ref().map(|device| device.api) {
            Some(Api::Cpu) => &[],
            Some(Api::Opencl) => &usage[..1],
            _ => &usage[..],
        };
        let usage = offered
            .iter()
            .filter(|(name, ..)| names.iter().all(|known| known != name))
            .map(|(name, unit, better)| Metric::new(name, unit, *better));
        Capabilities {
            builds_in_parallel: true,
            ..Capabilities::new([Metric::time()].into_iter().chain(usage).collect())
        }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let Resolved { mut task, toolchain, threads } = self.resolve(case)?;
        let context = Key::of(&(
            task.data_key(),
            task.reference.as_ref().map(|reference| &reference.launches),
            &toolchain.device,
            threads,
        ));
        if task.reference.is_none() && task.demands.iter().all(|demands| demands.expect.is_none()) {
            self.warnings.insert(
                "the kernel has no `reference` or `expect`, so a wrong answer within its bounds would go unnoticed"
                    .into(),
            );
        }
        // Files count by their content, not by where they are.
        let fills = task
            .arrays
            .iter_mut()
            .filter_map(|array| if let Fill::File(path) = &mut array.fill { Some(path) } else { None });
        for path in fills.chain(task.demands.iter_mut().filter_map(|demands| demands.expect.as_mut())) {
            self.inputs.name(path);
            *path = self.inputs.hash(path)?.to_string().into();
        }
        self.sources.paths().for_each(|path| self.inputs.name(path));
        let routines: Vec<Key> = task.routines().map(Routine::key).collect();
        let tools: IndexSet<String> =
            task.routines().map(|routine| self.compiler.tool(routine.unit.api, &toolchain)).collect();
        let way = (task.verify_passes, task.warmup_passes, task.passes, task.cold_cache, task.metering);
        let hardware = (&toolchain.device.name, (toolchain.device.api == Api::Cpu).then_some(threads));
        let content = Key::of(&(routines, &task.arrays, &task.demands, way, hardware));
        Ok(Fingerprint { tools: tools.into_iter().collect(), context: Some(context), ..self.inputs.recipe(content) })
    }

    fn tool_version(&mut self, tool: &str) -> Result<String> {
        self.compiler.version(tool)
    }

    fn build(&mut self, cases: &[&Case], _: &Path, progress: &Progress<'_>) -> Result<()> {
        let mut orders = IndexMap::new();
        for case in cases {
            let resolved = match self.resolve_for_running(case) {
                Err(SampleError::Run(error)) => return Err(error),
                Err(_) => continue,
                Ok(resolved) => resolved,
            };
            orders.extend(
                resolved.task.routines().filter_map(|routine| {
                    self.compiler.order(routine, &resolved.task.arrays, &resolved.toolchain, case)
                }),
            );
        }
        self.compiler.compile(orders, progress)
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        if self.client.has_prepared(case) {
            return Ok(Readiness::Warm);
        }
        let Resolved { task, toolchain, threads } = self.resolve_for_running(case)?;
        for (role, routine) in [
            ("set-up kernel: ", task.setup.as_ref()),
            ("reference: ", task.reference.as_ref()),
            ("", Some(&task.candidate)),
        ] {
            routine.map_or(Ok(()), |routine| self.compiler.outcome(routine, role))?;
        }
        let job = own_worker(
            &["kernel", toolchain.device.api.name(), &toolchain.device.index.to_string(), &threads.to_string()],
            case.folder(),
        );
        let settings = serde_json::to_value(task).map_err(Error::machine)?;
        self.client.prepare(case, || Ok(Preparation::new(Key::of(&job.copies[0].args), job, settings)))
    }

    fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError> {
        self.client.sample(case, turn)
    }

    fn release(&mut self, case: &Case) {
        self.client.release(case);
    }

    fn take_warnings(&mut self) -> Vec<String> {
        let absent = self.device.as_mut().and_then(|device| device.problem.take());
        let absent = absent.map(|problem| format!("planned with the facts of a typical GPU, since {problem}"));
        self.warnings.drain(..).chain(self.client.take_warnings()).chain(absent).collect()
    }
}
