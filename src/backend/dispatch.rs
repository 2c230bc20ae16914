//! What runs in a child process, so that a crash or a poisoned context costs one point.

use std::process::ExitCode;

use super::device::{Cpu, Cuda, Opencl};
use super::worker::serve::serve;
use super::{compile, fft, kernel};
use crate::host::WORKER_FLAG;
use crate::model::Failure;

/// `args` follow [`WORKER_FLAG`].
pub fn main(args: &[String]) -> ExitCode {
    let words: Vec<&str> = args.iter().map(String::as_str).collect();
    let number = |text: &str| text.parse::<usize>().map_err(Failure::failed);
    let outcome = (|| match words[..] {
        ["supervise"] => crate::host::supervisor::main().map_err(Failure::failed),
        ["probe", "cuda"] => report(&Cuda::probe()),
        ["probe", "opencl"] => report(&Opencl::probe()),
        ["probe", library] => report(&fft::worker::probe(library)),
        ["compile", "cuda", index] => serve(compile::worker::Service(Cuda::compiler(number(index)?)?)),
        ["compile", "opencl", index] => serve(compile::worker::Service(Opencl::open(number(index)?)?)),
        ["kernel", "cpu", _, threads] => serve(kernel::worker::Service::new(Cpu::new(number(threads)?)?)),
        ["kernel", "cuda", index, _] => serve(kernel::worker::Service::new(Cuda::open(number(index)?)?)),
        ["kernel", "opencl", index, _] => serve(kernel::worker::Service::new(Opencl::open(number(index)?)?)),
        ["fft", "cpu", _] => serve(fft::worker::Service::new(Cpu::new(1)?)),
        ["fft", "cuda", index] => serve(fft::worker::Service::new(Cuda::open(number(index)?)?)),
        ["fft", "opencl", index] => serve(fft::worker::Service::new(Opencl::open(number(index)?)?)),
        _ => Err(Failure::failed(format!("{WORKER_FLAG} is for runner's own use"))),
    })();
    outcome.map_or_else(
        |failure| {
            eprintln!("error: {}", failure.reason);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// On a line of its own, whatever a driver has printed.
fn report(probe: &impl serde::Serialize) -> Result<(), Failure> {
    serde_json::to_string(probe).map(|line| println!("\n{line}")).map_err(Failure::failed)
}
