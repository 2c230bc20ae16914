//! Turns a plan into the task for a worker.

use std::path::PathBuf;

use super::Table;
use super::generator::{Design, Effort, Place, Plan, Problem, Program};
use super::protocol::{Solver, Task};
use crate::backend::device::protocol::{Api, Argument, Array, Binding, DeviceInfo, Fill, Launch, Role, Routine, Unit};
use crate::backend::device::select::{check_launches, within};
use crate::host::machine;
use crate::model::Failure;

const USUAL_PLANNING_LIMIT: f64 = 10.0;
/// For each point: the reference's input, its result and its scratch, in double precision.
const REFERENCE_BYTES: u64 = 4 * 16;

pub fn solver(problem: &Problem, plan: &Plan, table: &Table, api: Api) -> Solver {
    match plan {
        Plan::Generated(design) => generated(problem, design, table, api),
        Plan::Rustfft => Solver::Rustfft,
        Plan::Cufft => Solver::Cufft,
        Plan::Fftw(effort) => {
            let limit = table.planning_limit.map_or(USUAL_PLANNING_LIMIT, |limit| limit.0.as_secs_f64());
            let is_limited = matches!(effort, Effort::Patient | Effort::Exhaustive);
            Solver::Fftw { effort: *effort, limit: is_limited.then_some(limit) }
        }
    }
}

fn generated(problem: &Problem, design: &Design, table: &Table, api: Api) -> Solver {
    let Program { source, steps, roots, work } = Program::generate(problem, design, "fft");
    let argument = |place: Place| Argument {
        name: place.name().into(),
        kind: problem.precision.kind(),
        binding: Binding::Array(place as usize),
    };
    let launches = steps.into_iter().map(|step| Launch {
        name: step.name,
        args: Place::ALL.map(argument).into(),
        geometry: step.geometry,
        shared_memory: 0,
    });
    let flags = table.flags.iter().map(|flag| flag.0.clone()).collect();
    let unit = Unit { api, source, flags, artifact: PathBuf::new() };
    Solver::Generated { routine: Routine { unit, launches: launches.collect(), swaps: Vec::new() }, roots, work }
}

/// The four arrays of a generated program.
pub fn arrays(Task { problem, solver }: &Task) -> [Array; 4] {
    let [input, output] = problem.spans();
    let [work, roots] = if let Solver::Generated { roots, work, .. } = solver { [*work, roots.len()] } else { [0, 0] };
    Place::ALL.map(|place| Array {
        name: place.name().into(),
        kind: problem.precision.kind(),
        shape: vec![[input, output, work, roots][place as usize]],
        fill: Fill::Poison,
        role: Role::Scratch,
    })
}

/// Declines a task that is beyond the device, before anything is compiled or allocated.
pub fn check_limits(task: &Task, device: &DeviceInfo) -> Result<(), Failure> {
    let (problem, [input, output, work, roots]) = (&task.problem, arrays(task).map(|array| array.bytes()));
    let sum = |terms: &[u64]| terms.iter().copied().fold(0, u64::saturating_add);
    let own = sum(&[input, if problem.inplace { 0 } else { output }, work, roots]);
    within("bytes of memory", own, device.memory)?;
    let reference = problem.points().saturating_mul(problem.batch).saturating_mul(REFERENCE_BYTES);
    let on_host = sum(&[if device.is_gpu { work } else { own }, input, input.max(output), reference]);
    within("bytes of host memory, with the copies for verifying", on_host, machine().memory)?;
    if let Solver::Generated { routine, .. } = &task.solver { check_launches(device, routine) } else { Ok(()) }
}
