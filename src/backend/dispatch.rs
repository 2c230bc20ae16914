//! The entry point of runner's own child processes: the supervisor, device probes, compilers and workers.
//!
//! Drivers and kernels run in a child so that a crash or a corrupted device context costs only one point.

use std::process::ExitCode;

use super::compile::worker::CompileService;
use super::device::{Cpu, Cuda, Opencl};
use super::fft::{self, worker::FftWorker};
use super::kernel::worker::KernelWorker;
use super::worker::serve::{WorkerService, serve};
use crate::host::WORKER_FLAG;
use crate::model::{Failure, Status};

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
        ["compile", "cuda", index] => start(Cuda::compiler(number(index)?), CompileService),
        ["compile", "opencl", index] => start(Opencl::open(number(index)?), CompileService),
        // A device worker's arguments are its name, the API, the device's index and the number of CPU threads.
        ["kernel", "cpu", _, threads] => start(Cpu::new(number(threads)?), KernelWorker::new),
        ["kernel", "cuda", index, _] => start(Cuda::open(number(index)?), KernelWorker::new),
        ["kernel", "opencl", index, _] => start(Opencl::open(number(index)?), KernelWorker::new),
        ["fft", "cpu", _, threads] => start(Cpu::new(number(threads)?), FftWorker::new),
        ["fft", "cuda", index, _] => start(Cuda::open(number(index)?), FftWorker::new),
        ["fft", "opencl", index, _] => start(Opencl::open(number(index)?), FftWorker::new),
        _ => Err(Failure::failed(format!("{WORKER_FLAG} is for runner's own use"))),
    }
}

/// Serves requests on a device. If the device is full for now, the worker says so, and runner tries again later.
fn start<D, S: WorkerService>(device: Result<D, Failure>, service: impl FnOnce(D) -> S) -> Result<(), Failure> {
    match device {
        Err(failure) if failure.status == Status::Lost => serve(Unavailable(failure)),
        device => serve(service(device?)),
    }
}

/// Answers every request to prepare a point with a failure.
struct Unavailable(Failure);

impl WorkerService for Unavailable {
    type Settings = serde::de::IgnoredAny;
    type Point = ();

    fn prepare(&mut self, _: Self::Settings) -> Result<(), Failure> {
        Err(self.0.clone())
    }
}

/// Prints what a probe found as JSON. It starts a new line first, because a driver may have printed part of one.
fn print_probe(probe: &impl serde::Serialize) -> Result<(), Failure> {
    serde_json::to_string(probe).map(|line| println!("\n{line}")).map_err(Failure::failed)
}
