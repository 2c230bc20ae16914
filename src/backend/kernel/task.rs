//! Turns a point's settings into the task for the kernel worker.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::arguments::KernelArguments;
use super::protocol::{ArraySpec, EnergyMetering, KernelTask};
use super::source::{SourceCache, SourceUse};
use super::table::{Extents, HelperTable, KernelTable, LaunchTable};
use crate::backend::compile::{CPP_FLAG, DevicePoint, DeviceTask, Toolchain, split_flags};
use crate::backend::device::protocol::{Api, CompileUnit, DeviceInfo, Geometry, KernelLaunch, Routine};
use crate::backend::device::select::{DeviceSelector, check_launches, check_limit};
use crate::backend::to_strings;
use crate::config::document::Word;
use crate::config::experiment::Case;
use crate::host::machine;
use crate::model::{Error, Failure, Result};

/// Resolves a point's device and task. `language` is the API that the source is written for, if known.
pub fn resolve(
    case: &Case,
    language: Option<Api>,
    sources: &mut SourceCache,
    warnings: &mut IndexSet<String>,
) -> Result<DevicePoint<KernelTask>> {
    let table: KernelTable = case.settings()?;
    let device = DeviceSelector { kind: table.device, id: table.device_id.clone() }.find(language)?;
    let task = TaskBuilder { case, table: &table, api: device.api, sources, warnings }.build()?;
    let threads = table.threads.map_or(machine().cores, usize::from);
    Ok(DevicePoint { task, toolchain: Toolchain::new(case, device, table.compiler.as_ref()), threads })
}

impl DeviceTask for KernelTask {
    const WORKER: &str = "kernel";

    fn check_limits(&self, device: &DeviceInfo) -> Result<(), Failure> {
        check_launches(device, &self.candidate)?;
        let bytes = self.arrays.iter().map(ArraySpec::bytes).fold(0, u64::saturating_add);
        // A reference that runs on a GPU has a copy of the arrays there.
        let copies = 1 + u64::from(self.reference.as_ref().is_some_and(|reference| reference.unit.api != Api::Cpu));
        check_limit("bytes of memory", bytes.saturating_mul(copies), device.memory)?;
        // The host keeps the initial data and the right answer, and reads the result back.
        check_limit("bytes of host memory, with the copies for verifying", bytes.saturating_mul(4), machine().memory)
    }

    fn array_bytes(&self) -> Vec<u64> {
        self.arrays.iter().map(ArraySpec::bytes).collect()
    }

    fn routines_mut(&mut self) -> Vec<(&'static str, &mut Routine)> {
        let setup = self.setup.iter_mut().map(|routine| ("set-up kernel: ", routine));
        let reference = self.reference.iter_mut().map(|routine| ("reference: ", routine));
        setup.chain(reference).chain([("", &mut self.candidate)]).collect()
    }
}

struct TaskBuilder<'a> {
    case: &'a Case,
    table: &'a KernelTable,
    api: Api,
    sources: &'a mut SourceCache,
    warnings: &'a mut IndexSet<String>,
}

impl TaskBuilder<'_> {
    fn build(mut self) -> Result<KernelTask> {
        let (case, table) = (self.case, self.table);
        let arguments = KernelArguments::resolve(table, case, self.api)?;
        let swaps = table.swap.iter().map(|pair| arguments.swap_pair(pair)).collect::<Result<Vec<_>>>();
        let swaps = swaps.map_err(|error| case.error_at("swap", error))?;
        let mut helper = |key: &str, helper: &Option<HelperTable>, swaps: &[[usize; 2]]| {
            let routine = helper.as_ref().map(|helper| self.helper(helper, &arguments, swaps));
            routine.transpose().map_err(|error| case.error_at(key, error))
        };
        Ok(KernelTask {
            setup: helper("setup", &table.setup, &[])?,
            reference: helper("reference", &table.reference, &swaps)?,
            candidate: self.candidate(&arguments, swaps)?,
            symbols: arguments.symbols,
            arrays: arguments.arrays,
            checks: arguments.checks,
            verify_passes: table.verify_passes.map_or(1, u32::from),
            warmup_passes: table.warmup_passes,
            passes: table.passes.map(u32::from),
            cold_cache: table.cold_cache,
            metering: self.metering(),
        })
    }

    /// The routine that is measured.
    fn candidate(&mut self, arguments: &KernelArguments, swaps: Vec<[usize; 2]>) -> Result<Routine> {
        let (case, table) = (self.case, self.table);
        let launches = match (&table.name, &table.launch) {
            (Some(name), None) => vec![LaunchTable { name: name.clone(), ..LaunchTable::default() }],
            (None, Some(launches)) if !launches.is_empty() => launches.clone(),
            _ => {
                let error = Error::input("a kernel has either a `name` or a list under `launch`");
                return Err(case.error_at("name", error.help("write `name = \"my_kernel\"`")));
            }
        };
        let launch = |launch: &LaunchTable| {
            let size = launch.size.as_ref().or(table.size.as_ref());
            let geometry = geometry(self.api, size, launch.block.as_ref().or(table.block.as_ref()));
            Ok(KernelLaunch {
                name: launch.name.clone(),
                args: arguments.select(launch.args.as_deref()).map_err(|error| case.error_at("launch", error))?,
                geometry: geometry.map_err(|error| case.error_at("block", error))?,
                shared_memory: launch.shared_memory.or(table.shared_memory).unwrap_or(0),
            })
        };
        let launches = launches.iter().map(launch).collect::<Result<_>>()?;
        let routine = self.routine(self.api, &table.source, &table.flags, launches, true);
        Ok(Routine { swaps, ..routine.map_err(|error| case.error_at("source", error))? })
    }

    /// The routine of a set-up or reference kernel.
    fn helper(&mut self, helper: &HelperTable, arguments: &KernelArguments, swaps: &[[usize; 2]]) -> Result<Routine> {
        let table = self.table;
        let source = helper.source.as_ref().unwrap_or(&table.source);
        let api = if source.extension().is_some_and(|extension| extension == "c") { Api::Cpu } else { self.api };
        let inherited = table.flags.iter().filter(|_| *source == table.source).map(super::fast_math::without_fast_math);
        let flags = &helper.flags.clone().unwrap_or_else(|| inherited.collect());
        let size = helper.size.as_ref().or(table.size.as_ref().filter(|_| api != Api::Cpu));
        let launch = KernelLaunch {
            name: helper.name.clone(),
            args: arguments.select(helper.args.as_deref())?,
            geometry: geometry(api, size, helper.block.as_ref())?,
            shared_memory: 0,
        };
        Ok(Routine { swaps: swaps.into(), ..self.routine(api, source, flags, vec![launch], false)? })
    }

    /// A routine without swaps. The artifact's path is left empty, for the compiler to fill in.
    fn routine(
        &mut self,
        api: Api,
        path: &Path,
        flags: &[Word],
        mut launches: Vec<KernelLaunch>,
        is_candidate: bool,
    ) -> Result<Routine> {
        let mut flags = to_strings(flags);
        let arguments = if api == Api::Opencl { flags.clone() } else { split_flags(&flags, self.case.folder()) };
        let source = SourceUse { path, flags: &arguments, launches: &mut launches, is_candidate };
        let source = self.sources.prepare(self.case, self.table, source)?;
        let is_cpp_file = path.extension().is_some_and(|ending| ["cpp", "cc", "cxx"].iter().any(|it| ending == *it));
        if api == Api::Cpu && (is_cpp_file || source.needs_cpp()) {
            flags.push(CPP_FLAG.into());
        }
        // Another source may have a symbol too, unless it takes that value as an argument.
        let is_in_other_source = |name: &str| {
            let is_argument = launches.iter().flat_map(|launch| &launch.args).any(|argument| argument.name == name);
            source.mentions("__constant__") && source.mentions(name.rsplit("::").next().unwrap_or(name)) && !is_argument
        };
        let has_symbol =
            |name: &&String| api.has_cuda_syntax() && (path == &*self.table.source || is_in_other_source(name));
        let symbols = self.table.symbols.keys().filter(has_symbol).cloned().collect();
        let is_set = |name: &str| self.table.symbols.keys().any(|symbol| symbol.rsplit("::").next() == Some(name));
        for name in source.uninitialised_constants().iter().filter(|name| api.has_cuda_syntax() && !is_set(name)) {
            self.warnings.insert(format!(
                "nothing sets the `__constant__` variable `{name}`, so it is zero, which can hide a wrong answer; give \
                 it a value under `[backend.kernel.symbols]`"
            ));
        }
        let unit = CompileUnit { api, source: source.text, flags, artifact: PathBuf::new() };
        Ok(Routine { unit, launches, swaps: Vec::new(), symbols })
    }

    /// Measuring energy is slow, so it is done in every sample only if the experiment uses that metric.
    fn metering(&self) -> EnergyMetering {
        let experiment = &self.case.experiment;
        let mut expressions = experiment.formulas.expressions().chain(experiment.checks.iter().map(|(_, check)| check));
        let is_needed = experiment.layout.primary_metric == "energy"
            || experiment.goal.metrics.iter().any(|slot| experiment.layout.metrics[*slot].name == "energy")
            || experiment.document.root.get("metrics").is_some_and(|declared| declared.get("energy").is_some())
            || expressions.any(|expression| expression.names().any(|name| name == "energy"));
        match (self.table.energy, is_needed) {
            (Some(false), _) => EnergyMetering::Never,
            (_, false) => EnergyMetering::Once,
            (_, true) => EnergyMetering::Always,
        }
    }
}

/// The size and block of a launch, padded to three dimensions. Returns `None` for a C function that is called once.
fn geometry(api: Api, size: Option<&Extents>, block: Option<&Extents>) -> Result<Option<Geometry>> {
    let extents = |given: &Extents| match given.as_slice() {
        given if (1..=3).contains(&given.len()) => {
            Ok(std::array::from_fn(|axis| given.get(axis).map_or(1, |extent| extent.get())))
        }
        _ => Err(Error::input("`size` and `block` have one to three extents").help("write them like `[nx, ny]`")),
    };
    let size: [u64; 3] = match size {
        Some(size) => extents(size)?,
        None if api == Api::Cpu && block.is_none() => return Ok(None),
        None => {
            let help = "give the extent of the problem, as in `size = [\"{{ n }}\"]`";
            return Err(Error::input("the kernel has no `size`").help(help));
        }
    };
    let default_block = match (api, size) {
        (Api::Cpu, _) => size,
        (_, [_, 1, 1]) => [256, 1, 1],
        _ => [16, 16, 1],
    };
    Ok(Some(Geometry { size, block: block.map(extents).transpose()?.unwrap_or(default_block) }))
}
