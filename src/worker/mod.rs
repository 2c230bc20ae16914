//! What runs in a child process, so that a crash or a poisoned context costs one point.

mod compile;
pub mod device;
mod fft;
mod kernel;
pub mod memory;
pub mod serve;
mod timing;

use std::process::ExitCode;

use self::device::{Cpu, Cuda, Opencl};
use crate::model::Failure;
use crate::protocol::WORKER_FLAG;

/// `args` follow [`WORKER_FLAG`].
pub fn main(args: &[String]) -> ExitCode {
    let words: Vec<&str> = args.iter().map(String::as_str).collect();
    let number = |text: &str| text.parse::<usize>().map_err(Failure::failed);
    let outcome = (|| match words[..] {
        ["supervise"] => crate::host::supervisor::main().map_err(Failure::failed),
        ["probe", "cuda"] => report(&Cuda::probe()),
        ["probe", "opencl"] => report(&Opencl::probe()),
        ["probe", library] => report(&fft::probe(library)),
        ["compile", "cuda", index] => serve::serve(compile::Service(Cuda::compiler(number(index)?)?)),
        ["compile", "opencl", index] => serve::serve(compile::Service(Opencl::open(number(index)?)?)),
        ["kernel", "cpu", _, threads] => serve::serve(kernel::Service::new(Cpu::new(number(threads)?)?)),
        ["kernel", "cuda", index, _] => serve::serve(kernel::Service::new(Cuda::open(number(index)?)?)),
        ["kernel", "opencl", index, _] => serve::serve(kernel::Service::new(Opencl::open(number(index)?)?)),
        ["fft", "cpu", _] => serve::serve(fft::Service::new(Cpu::new(1)?)),
        ["fft", "cuda", index] => serve::serve(fft::Service::new(Cuda::open(number(index)?)?)),
        ["fft", "opencl", index] => serve::serve(fft::Service::new(Opencl::open(number(index)?)?)),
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
