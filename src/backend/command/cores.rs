//! Pins the copies of a command and its services to cores, and tells them how many threads to use.

use super::table::{CommandTable, ServiceTable};
use crate::backend::launcher::{CoreBinding, Launch, Launcher};
use crate::config::experiment::Case;
use crate::host::{Program, Topology, machine};
use crate::model::Failure;

/// The environment variables from which common runtimes and libraries take their thread count.
const THREAD_VARIABLES: [&str; 11] = [
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "JULIA_NUM_THREADS",
    "GOMAXPROCS",
];

/// How to start a program on ranks, whose thread variables this sets.
pub fn launch_on_ranks(
    case: &Case,
    table: &CommandTable,
    program: &mut Program,
    ranks: usize,
    launcher: &Launcher,
) -> Result<Launch, Failure> {
    let binding = match (table.pin, table.threads) {
        (Some(false), _) => CoreBinding::Unbound,
        (None, None) => CoreBinding::LauncherDefault,
        (_, threads) => CoreBinding::CoresPerRank(threads.map_or(1, usize::from)),
    };
    table.threads.into_iter().for_each(|threads| set_threads(program, threads.get()));
    Launch::new(launcher, case, ranks, binding, &table.launcher_args, &program.env)
}

/// The cores of a point's services. They don't depend on the command, because other points share the services.
pub struct ServiceCores {
    /// For each service, in order. One that has none isn't pinned.
    pub cpus: Vec<Vec<usize>>,
    /// What is left for the command, if any service is pinned.
    pub free: Option<Topology>,
    pub warning: Option<String>,
}

impl ServiceCores {
    /// Services with `threads` get that many cores each, and the others share half of the rest.
    pub fn assign<'t>(services: impl Iterator<Item = &'t ServiceTable>, all: &Topology) -> Self {
        let services: Vec<_> = services.collect();
        let mut cores = Self { cpus: vec![Vec::new(); services.len()], free: None, warning: None };
        let pinned = (0..services.len()).filter(|index| services[*index].pin != Some(false));
        let (counted, sharing): (Vec<_>, Vec<_>) = pinned.partition(|index| services[*index].threads.is_some());
        for group in counted.chunks(1).chain((!sharing.is_empty()).then_some(&sharing[..])) {
            let free = cores.free.as_ref().unwrap_or(all);
            let threads = services[group[0]].threads;
            match threads.map_or_else(|| free.set_half_aside(), |threads| free.set_aside(threads.get())) {
                Some((cpus, rest)) => {
                    group.iter().for_each(|index| cores.cpus[*index] = cpus.clone());
                    cores.free = Some(rest);
                }
                None => cores.warning = Some(sharing_warning()),
            }
        }
        cores
    }
}

fn sharing_warning() -> String {
    let cores = Topology::get().cpus().len();
    format!("at some points the command and its services share cores, because they need more than the {cores} here")
}

/// Pins the copies and sets their thread variables. `free` are the cores that services have left, if they have any to
/// themselves. Returns a warning if the copies must share cores.
pub fn assign_cores(
    table: &CommandTable,
    copies: &mut [Program],
    free: Option<&Topology>,
) -> Result<Option<String>, Failure> {
    let Some(free) = free.filter(|_| table.pin != Some(false)) else { return assign_among_all(table, copies) };
    let cpus = free.cpus();
    if table.procs.is_none() && table.threads.is_none() {
        copies.iter_mut().for_each(|copy| copy.cpus = cpus.clone());
        return Ok(None);
    }
    let threads = table.threads.map_or((cpus.len() / copies.len()).max(1), usize::from);
    let Some(sets) = free.assign(copies.len(), threads) else {
        return assign_among_all(table, copies).map(|_| Some(sharing_warning()));
    };
    for (copy, cpus) in copies.iter_mut().zip(sets) {
        set_threads(copy, threads);
        copy.cpus = cpus;
    }
    Ok(None)
}

fn assign_among_all(table: &CommandTable, copies: &mut [Program]) -> Result<Option<String>, Failure> {
    let pin = table.pin.unwrap_or(table.procs.is_some() || table.threads.is_some());
    if !pin && table.procs.is_none() && table.threads.is_none() {
        return Ok(None);
    }
    let cores = machine().cores;
    let threads = table.threads.map_or((cores / copies.len()).max(1), usize::from);
    copies.iter_mut().for_each(|copy| set_threads(copy, threads));
    let needed = copies.len().saturating_mul(threads);
    if !pin {
        return Ok((needed > cores)
            .then(|| format!("some points have more threads than the {cores} cores, so their processes share cores")));
    }
    let Some(sets) = Topology::get().assign(copies.len(), threads).filter(|_| needed <= cores) else {
        let demand = format!("{} × {threads} threads need {needed} cores", copies.len());
        let reason = format!("{demand}, and only {cores} are usable; set `pin = false` to oversubscribe");
        return Err(Failure::unsupported(reason));
    };
    copies.iter_mut().zip(sets).for_each(|(copy, cpus)| copy.cpus = cpus);
    Ok(None)
}

/// Sets the thread variables, except those that the experiment sets under `env`.
pub fn set_threads(program: &mut Program, threads: usize) {
    let unset: Vec<&str> =
        THREAD_VARIABLES.into_iter().filter(|name| program.env.iter().all(|(declared, _)| declared != name)).collect();
    program.env.extend(unset.into_iter().map(|name| (name.to_owned(), threads.to_string())));
}
