//! `runner-mpi`, the worker for `[backend.mpi]`. It is a program of its own so that nothing else links MPI.
//!
//! Rank 0 runs the [`Coordinator`], which speaks the worker protocol and makes every decision. For each step it sends a
//! request to the ranks that take part, and collects their reports (`control`). The other ranks sleep until a request
//! arrives. The benchmarks are in `pair`, `collective` and `pool`; each times a `Batch` of iterations on one [`Rank`],
//! and then checks the data that arrived. `buffer`, `channel` and `transport` move the bytes.

mod buffer;
mod channel;
mod collective;
mod control;
mod coordinator;
mod pair;
mod pool;
mod rank;
mod transport;

use std::process::ExitCode;

use mpi::Threading;
use runner::Failure;
use runner::internal::mpi::{StartupOptions, ThreadLevel};

use crate::coordinator::Coordinator;
use crate::rank::{Rank, abort};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--version"] => {
            let library = mpi::environment::library_version().unwrap_or_default();
            let name: Vec<&str> =
                library.split([',', '\n', '\0']).next().unwrap_or_default().split_whitespace().collect();
            println!("runner-mpi {} for {}", env!("CARGO_PKG_VERSION"), name.join(" "));
            Ok(())
        }
        [pool::WORKER_FLAG, spec] => {
            serde_json::from_str(spec).map_err(Failure::failed).and_then(|spec| pool::run_worker_process(&spec))
        }
        [startup] => serde_json::from_str(startup).map_err(|_| usage_error()).and_then(|startup| run(&startup)),
        _ => Err(usage_error()),
    };
    result.map_or_else(|failure| abort(&failure), |()| ExitCode::SUCCESS)
}

fn usage_error() -> Failure {
    Failure::failed("runner-mpi is started by runner; try `runner run experiments/mpi/pingpong.toml`")
}

fn run(startup: &StartupOptions) -> Result<(), Failure> {
    let wanted = match startup.thread_level {
        ThreadLevel::Single => Threading::Single,
        ThreadLevel::Funneled => Threading::Funneled,
        ThreadLevel::Serialized => Threading::Serialized,
        ThreadLevel::Multiple => Threading::Multiple,
    };
    let (universe, provided) =
        mpi::initialize_with_threading(wanted).ok_or_else(|| Failure::failed("MPI was started twice"))?;
    let (rank, ranks) = (Rank::new(&universe.world()), startup.ranks);
    if rank.size != ranks {
        let cause = "the launcher is probably from another MPI";
        abort(&Failure::failed(format!("{ranks} ranks were asked for, and MPI sees {}: {cause}", rank.size)));
    }
    if rank.index != 0 {
        control::serve_requests(&rank);
        return Ok(());
    }
    let startup_failure = (provided < wanted)
        .then(|| Failure::unsupported(format!("this MPI provides only the thread level {provided:?}")));
    let coordinator = Coordinator { rank: &rank, startup_failure, expected: startup.placement.as_ref() };
    runner::internal::serve(coordinator).unwrap_or_else(|failure| abort(&failure));
    control::stop_other_ranks(&rank);
    Ok(())
}
