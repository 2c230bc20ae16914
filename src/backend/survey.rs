//! What this machine can run.

use std::path::Path;

use bytesize::ByteSize;

use super::compile::c_compiler_version;
use super::device::protocol::Api;
use super::device::select;
use super::fft;
use super::launcher::{Family, Launcher};
use super::mpi::Installation;
use crate::config::experiment::Site;
use crate::host::{machine, tool};
use crate::model::Result;

/// A thing, and either what was found or how to get it.
pub type Finding = (String, Result<String, String>);

pub fn survey(site: &Site) -> Result<Vec<Finding>> {
    let (machine, anywhere) = (machine(), Path::new("/"));
    let mut findings = vec![
        (
            "commands".into(),
            Ok(format!("{}, {} usable cores, {}", machine.cpu, machine.cores, ByteSize(machine.memory))),
        ),
        ("CPU kernels".into(), c_compiler_version(&site.compiler, anywhere).map_err(|error| error.to_string())),
    ];
    for (api, title) in [(Api::Cuda, "CUDA"), (Api::Opencl, "OpenCL")] {
        match select::probe(api)? {
            Err(remedy) => findings.push((title.into(), Err(remedy.clone()))),
            Ok(devices) => findings.extend(devices.iter().map(|device| {
                let found = format!(
                    "{} ({}), {}, {}",
                    device.name,
                    if device.is_gpu { &device.arch } else { "not a GPU" },
                    ByteSize(device.memory),
                    device.software
                );
                (
                    format!("{title} device {}", device.index),
                    device.problem.as_ref().map_or(Ok(found), |problem| Err(format!("{}: {problem}", device.name))),
                )
            })),
        }
    }
    for (library, version) in [fft::libraries(Api::Cpu)?, fft::libraries(Api::Cuda)?].concat() {
        findings.push((library.title().into(), version));
    }
    let mpi = Installation::find(&site.launcher, anywhere)
        .map(|found| format!("{}; {}", found.library, found.launcher.version));
    findings.push(("MPI benchmarks".into(), mpi.map_err(|error| error.to_string())));
    let launcher = Launcher::find(&site.launcher, Family::Unknown, anywhere).map(|launcher| launcher.version);
    findings.push(("commands on ranks".into(), launcher.map_err(|error| error.to_string())));
    findings.push((
        "git".into(),
        tool::version(&["git".into()], anywhere)?
            .ok_or("runs won't record their commit; install it with `apt install git`".into()),
    ));
    Ok(findings)
}
