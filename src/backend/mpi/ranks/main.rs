//! The worker for `[backend.mpi]`, and the only program that links MPI. Rank 0 speaks the worker
//! protocol and takes every decision; the other ranks wait quietly for its orders.

mod buffer;
mod channel;
mod collective;
mod coordinator;
mod order;
mod pair;
mod pool;
mod wire;

use std::process::ExitCode;

use mpi::Threading;
use mpi::traits::Communicator;
use runner::Failure;
use runner::internal::mpi::{Startup, ThreadLevel};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--version"] => {
            let library = mpi::environment::library_version().unwrap_or_default();
            let name: Vec<&str> =
                library.split([',', '\n', '\0']).next().unwrap_or_default().split_whitespace().collect();
            println!("runner-mpi {} for {}", env!("CARGO_PKG_VERSION"), name.join(" "));
            Ok(())
        }
        [pool::WORKER_FLAG, spec] => {
            serde_json::from_str(spec).map_err(Failure::failed).and_then(|spec| pool::work_as_process(&spec))
        }
        [startup] => serde_json::from_str(startup).map_err(|_| misuse()).and_then(|startup| run(&startup)),
        _ => Err(misuse()),
    };
    outcome.map_or_else(|failure| quit(&failure), |()| ExitCode::SUCCESS)
}

fn misuse() -> Failure {
    Failure::failed("runner-mpi is started by runner; try `runner run experiments/mpi/pingpong.toml`")
}

/// Exits without finalising, which would wait for the other ranks. The launcher then ends them.
fn quit(failure: &Failure) -> ! {
    eprintln!("error: {}", failure.reason);
    std::process::exit(1)
}

fn run(startup: &Startup) -> Result<(), Failure> {
    let wanted = match startup.thread_level {
        ThreadLevel::Single => Threading::Single,
        ThreadLevel::Funneled => Threading::Funneled,
        ThreadLevel::Serialized => Threading::Serialized,
        ThreadLevel::Multiple => Threading::Multiple,
    };
    let (universe, provided) =
        mpi::initialize_with_threading(wanted).ok_or_else(|| Failure::failed("MPI was started twice"))?;
    let world = universe.world();
    if world.size() as usize != startup.ranks {
        quit(&Failure::failed(format!(
            "{} ranks were asked for, and MPI sees {}: the launcher is probably from another MPI",
            startup.ranks,
            world.size()
        )));
    }
    let rank = order::Rank::new(&world);
    if world.rank() != 0 {
        while let Some(order) = rank.await_order() {
            rank.report(&rank.carry_out(&order));
        }
        return Ok(());
    }
    let refusal = (provided < wanted)
        .then(|| Failure::unsupported(format!("this MPI provides only the thread level {provided:?}")));
    runner::internal::serve(coordinator::Coordinator { rank: &rank, refusal }).unwrap_or_else(|failure| quit(&failure));
    rank.dismiss_others();
    Ok(())
}
