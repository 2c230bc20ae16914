//! The entry point of runner's own child processes: the supervisor, device probes, compilers and workers.
//!
//! Drivers and kernels run in a child so that a crash or a corrupted device context costs only one point.

use std::process::ExitCode;

use super::compile::worker::CompileService;
use super::device::{Cpu, Cuda, Opencl};
use super::worker::serve::serve;
use super::{fft, kernel};
use crate::host::WORKER_FLAG;
use crate::model::Failure;

/// Runs the child that `args` describe. They are the arguments after [`WORKER_FLAG`].
pub fn main(args: &[String]) -> ExitCode {
    let Err(failure) = run(&args.iter().map(String::as_str).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("error: {}", failure.reason);
    ExitCode::FAILURE
}

fn run(args: &[&str]) -> Result<(), Failure> {
    let number = |text: &str| text.parse::<usize>().map_err(Failure::failed);
    match args {
        ["supervise"] => crate::host::supervisor::main().map_err(Failure::failed),
        ["probe", "cuda"] => print_probe(&Cuda::probe()),
        ["probe", "opencl"] => print_probe(&Opencl::probe()),
        ["probe", library] => print_probe(&fft::worker::probe(library)),
        ["compile", "cuda", index] => serve(CompileService(Cuda::compiler(number(index)?)?)),
        ["compile", "opencl", index] => serve(CompileService(Opencl::open(number(index)?)?)),
        // A device worker's arguments are its name, the API, the device's index and the number of CPU threads.
        ["kernel", "cpu", _, threads] => serve(kernel::worker::KernelWorker::new(Cpu::new(number(threads)?)?)),
        ["kernel", "cuda", index, _] => serve(kernel::worker::KernelWorker::new(Cuda::open(number(index)?)?)),
        ["kernel", "opencl", index, _] => serve(kernel::worker::KernelWorker::new(Opencl::open(number(index)?)?)),
        ["fft", "cpu", _, threads] => serve(fft::worker::FftWorker::new(Cpu::new(number(threads)?)?)),
        ["fft", "cuda", index, _] => serve(fft::worker::FftWorker::new(Cuda::open(number(index)?)?)),
        ["fft", "opencl", index, _] => serve(fft::worker::FftWorker::new(Opencl::open(number(index)?)?)),
        _ => Err(Failure::failed(format!("{WORKER_FLAG} is for runner's own use"))),
    }
}

/// Prints what a probe found as JSON. It starts a new line first, because a driver may have printed part of one.
fn print_probe(probe: &impl serde::Serialize) -> Result<(), Failure> {
    serde_json::to_string(probe).map(|line| println!("\n{line}")).map_err(Failure::failed)
}
