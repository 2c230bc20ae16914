//! Gives each copy of a command its cores and its thread count.

use std::time::Duration;

use super::table::Table;
use crate::backend::launcher::{Binding, Launcher};
use crate::config::experiment::Case;
use crate::host::{Job, Program, Topology, machine};
use crate::model::Failure;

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

/// The job that starts a program on ranks. The launcher does the pinning, since only it knows the nodes.
pub fn on_ranks(
    case: &Case,
    table: &Table,
    mut program: Program,
    ranks: usize,
    launcher: &Launcher,
    timeout: Duration,
) -> Job {
    let binding = match (table.pin, table.threads) {
        (Some(false), _) => Binding::Unbound,
        (None, None) => Binding::LaunchersOwn,
        (_, threads) => Binding::CoresPerRank(threads.map_or(1, usize::from)),
    };
    table.threads.into_iter().for_each(|threads| set_threads(&mut program, threads.get()));
    launcher.job(program, ranks, binding, &launcher.arguments(case, ranks, &table.launcher_args), &[], Some(timeout))
}

/// Pins the copies and sets their variables. Returns a warning if they must share cores.
pub fn share_out(table: &Table, copies: &mut [Program]) -> Result<Option<String>, Failure> {
    let pin = table.pin.unwrap_or(table.procs.is_some() || table.threads.is_some());
    if !pin && table.procs.is_none() && table.threads.is_none() {
        return Ok(None);
    }
    let cores = machine().cores;
    let threads = table.threads.map_or((cores / copies.len()).max(1), usize::from);
    copies.iter_mut().for_each(|copy| set_threads(copy, threads));
    let wanted = copies.len().saturating_mul(threads);
    if !pin {
        return Ok((wanted > cores)
            .then(|| format!("some points have more threads than the {cores} cores, so their processes share cores")));
    }
    let Some(sets) = Topology::get().assign(copies.len(), threads).filter(|_| wanted <= cores) else {
        let asked = format!("{} × {threads} threads need {wanted} cores", copies.len());
        return Err(Failure::unsupported(format!(
            "{asked}, and only {cores} are usable; set `pin = false` to oversubscribe"
        )));
    };
    copies.iter_mut().zip(sets).for_each(|(copy, cpus)| copy.cpus = cpus);
    Ok(None)
}

/// What the file declares under `env` wins.
fn set_threads(program: &mut Program, threads: usize) {
    let unset: Vec<&str> =
        THREAD_VARIABLES.into_iter().filter(|name| program.env.iter().all(|(declared, _)| declared != name)).collect();
    program.env.extend(unset.into_iter().map(|name| (name.to_owned(), threads.to_string())));
}
