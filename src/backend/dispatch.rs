//! The entry point of runner's own child processes: the supervisor, device probes, compilers and workers.
//!
//! Drivers and kernels run in a child so that a crash or a corrupted device context costs only one point.

use std::process::ExitCode;

use super::compile::worker::CompileService;
use super::device::protocol::Api;
use super::device::{AnswerCache, Cpu, Gpu, GpuCompiler, Hardware, Opencl};
use super::fft::{self, worker::FftDevice, worker::FftWorker};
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
    let gpu = |api: &str, index: &str| {
        Hardware::find(if api == "hip" { Api::Hip } else { Api::Cuda }, number(index)?).map_err(Failure::failed)
    };
    match args {
        ["supervise"] => crate::host::supervisor::main().map_err(Failure::failed),
        ["relay", socket] => super::python::caller::relay(socket).map_err(Failure::failed),
        ["probe", "cuda", ..] => print_probe(&Gpu::probe(Api::Cuda)),
        ["probe", "hip", ..] => print_probe(&Gpu::probe(Api::Hip)),
        ["probe", "opencl", ..] => print_probe(&Opencl::probe()),
        ["probe", library, index] => print_probe(&fft::worker::probe(library, number(index)?)),
        ["compile", "opencl", index] => start(Opencl::open(number(index)?), CompileService),
        ["compile", api, index] => start(GpuCompiler::find(gpu(api, index)?).map_err(Failure::failed), CompileService),
        [worker @ ("kernel" | "fft"), api, index, threads, answers] => match *api {
            "cuda" | "hip" => start_on_device(worker, Gpu::open(gpu(api, index)?), answers),
            "opencl" => start_on_device(worker, Opencl::open(number(index)?), answers),
            _ => start_on_device(worker, Cpu::new(number(threads)?), answers),
        },
        _ => Err(Failure::failed(format!("{WORKER_FLAG} is for runner's own use"))),
    }
}

fn start_on_device(worker: &str, device: Result<impl FftDevice, Failure>, answers: &str) -> Result<(), Failure> {
    let answers = AnswerCache(answers.into());
    match worker {
        "fft" => start(device, |device| FftWorker::new(device, answers)),
        _ => start(device, |device| KernelWorker::new(device, answers)),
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
