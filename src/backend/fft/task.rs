//! Turns a plan into the task for the FFT worker.

use std::path::PathBuf;

use super::FftTable;
use super::generator::{Design, Effort, FftPlan, FftProblem, GeneratedProgram, ProgramArray};
use super::protocol::{FftTask, Solver};
use crate::backend::compile::DeviceTask;
use crate::backend::device::protocol::{
    Api, ArgumentValue, CompileUnit, DeviceInfo, KernelArgument, KernelLaunch, Routine,
};
use crate::backend::device::select::{check_launches, check_limit};
use crate::backend::to_strings;
use crate::host::machine;
use crate::model::Failure;

const DEFAULT_PLANNING_SECONDS: f64 = 10.0;
/// The bytes that the reference needs for each element of a transform: its input, its result and its scratch space, as
/// double-precision complex numbers.
const REFERENCE_BYTES: u64 = 4 * 16;

pub fn solver(problem: &FftProblem, plan: &FftPlan, table: &FftTable, api: Api) -> Solver {
    match plan {
        FftPlan::Generated(design) => generated(problem, design, table, api),
        FftPlan::Rustfft => Solver::Rustfft,
        FftPlan::Mkl => Solver::Mkl,
        FftPlan::Cufft => Solver::Cufft,
        FftPlan::Hipfft => Solver::Hipfft,
        FftPlan::Fftw(effort) => {
            let limit = table.planning_limit.map_or(DEFAULT_PLANNING_SECONDS, |limit| limit.0.as_secs_f64());
            let is_limited = matches!(effort, Effort::Patient | Effort::Exhaustive);
            Solver::Fftw { effort: *effort, limit: is_limited.then_some(limit) }
        }
    }
}

fn generated(problem: &FftProblem, design: &Design, table: &FftTable, api: Api) -> Solver {
    let GeneratedProgram { source, steps, roots, work } = GeneratedProgram::generate(problem, design, "fft");
    let argument = |place: ProgramArray| KernelArgument {
        name: place.name().into(),
        kind: problem.precision.element_type(),
        binding: ArgumentValue::Array(place as usize),
        packing: None,
    };
    let launches = steps.into_iter().map(|step| KernelLaunch {
        name: step.name,
        args: ProgramArray::ALL.map(argument).into(),
        geometry: step.geometry,
        shared_memory: 0,
    });
    let unit = CompileUnit { api, source, flags: to_strings(&table.flags), artifact: PathBuf::new() };
    let routine = Routine { unit, launches: launches.collect(), swaps: Vec::new(), symbols: Vec::new() };
    Solver::Generated { routine, roots, work }
}

/// The variables that hold MKL and its OpenMP runtime to `threads` threads, in place of whatever the user has set.
pub fn thread_variables(threads: usize) -> Vec<(String, String)> {
    let counts = ["MKL_NUM_THREADS", "OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "KMP_DEVICE_THREAD_LIMIT"];
    let others = [
        ("MKL_DOMAIN_NUM_THREADS", &*format!("MKL_DOMAIN_ALL={threads}")),
        ("MKL_THREADING_LAYER", if threads == 1 { "SEQUENTIAL" } else { "INTEL" }),
        ("MKL_DYNAMIC", "false"),
        ("OMP_DYNAMIC", "false"),
        ("OMP_MAX_ACTIVE_LEVELS", "1"),
        // No library's threads are pinned.
        ("KMP_AFFINITY", "none"),
        // An idle thread spins for this many milliseconds, which bridges the passes of a sample. The worker then waits
        // for it to sleep, so that it doesn't slow the next plan.
        ("KMP_BLOCKTIME", "2"),
        ("KMP_LIBRARY", "throughput"),
    ]
    .map(|(name, value)| (name.into(), value.into()));
    counts.into_iter().map(|name| (name.into(), threads.to_string())).chain(others).collect()
}

impl DeviceTask for FftTask {
    const WORKER: &str = "fft";

    fn check_limits(&self, device: &DeviceInfo) -> Result<(), Failure> {
        let (problem, [input, output, work, roots]) = (&self.problem, array_bytes(self));
        let sum = |terms: &[u64]| terms.iter().copied().fold(0, u64::saturating_add);
        let on_device = sum(&[input, if problem.inplace { 0 } else { output }, work, roots]);
        check_limit("bytes of memory", on_device, device.memory)?;
        let reference = problem.points().saturating_mul(problem.batch).saturating_mul(REFERENCE_BYTES);
        let on_host = sum(&[if device.is_gpu { work } else { on_device }, input, input.max(output), reference]);
        check_limit("bytes of host memory, with the copies for verifying", on_host, machine().memory)?;
        if let Solver::Generated { routine, .. } = &self.solver { check_launches(device, routine) } else { Ok(()) }
    }

    fn array_bytes(&self) -> Vec<u64> {
        array_bytes(self).into()
    }

    fn routines_mut(&mut self) -> Vec<(&'static str, &mut Routine)> {
        if let Solver::Generated { routine, .. } = &mut self.solver { vec![("", routine)] } else { Vec::new() }
    }
}

/// The sizes of the input, the output, the work space and the roots of unity. The last two are 0 for a library's plan.
fn array_bytes(FftTask { problem, solver, .. }: &FftTask) -> [u64; 4] {
    let [input, output] = problem.array_lengths();
    let [work, roots] = if let Solver::Generated { roots, work, .. } = solver { [*work, roots.len()] } else { [0, 0] };
    [input, output, work, roots]
        .map(|elements| elements.saturating_mul(problem.precision.element_type().bytes() as u64))
}
