//! Finds out which compilers, devices, libraries and launchers this machine has, for `runner doctor`.

use std::path::Path;

use bytesize::ByteSize;

use super::compile::c_compiler_version;
use super::device::protocol::{Api, DeviceInfo};
use super::device::select;
use super::fft;
use super::launcher::{Launcher, MpiFamily};
use super::mpi::MpiInstallation;
use crate::config::experiment::Site;
use crate::host::{machine, tool};
use crate::model::{Error, Result};

/// The name of something that runner can use, and either a description of what was found or how to install it.
pub type Finding = (String, Result<String, String>);

pub fn survey(site: &Site) -> Result<Vec<Finding>> {
    let (machine, root) = (machine(), Path::new("/"));
    let finding = |name: &str, found: Result<String, Error>| (name.into(), found.map_err(|error| error.to_string()));
    let cpu = format!("{}, {} usable cores, {}", machine.cpu, machine.cores, ByteSize(machine.memory));
    let mut findings: Vec<Finding> =
        vec![finding("commands", Ok(cpu)), finding("CPU kernels", c_compiler_version(&site.compiler, root))];
    for api in [Api::Cuda, Api::Hip, Api::Opencl] {
        match select::probe(api)? {
            Err(remedy) => findings.push((api.title().into(), Err(remedy.clone()))),
            Ok(devices) => findings.extend(devices.iter().map(describe_device)),
        }
    }
    for api in [Api::Cpu, Api::Cuda, Api::Hip] {
        findings.extend(fft::libraries(api, 0)?.into_iter().map(|(library, found)| (library.title().into(), found)));
    }
    let mpi = MpiInstallation::find(&site.launcher, root);
    findings.push(finding("MPI benchmarks", mpi.map(|mpi| format!("{}; {}", mpi.library, mpi.launcher.version))));
    let launcher = Launcher::find(&site.launcher, MpiFamily::Unknown, root);
    findings.push(finding("commands on ranks", launcher.map(|launcher| launcher.version)));
    let no_git = "runs won't record their commit; install it with `apt install git`";
    findings.push(("git".into(), tool::version(&["git".into()], root)?.ok_or(no_git.into())));
    Ok(findings)
}

fn describe_device(device: &DeviceInfo) -> Finding {
    let arch = if device.is_gpu { &device.arch } else { "not a GPU" };
    let description = match &device.unusable_reason {
        None => Ok(format!("{} ({arch}), {}, {}", device.name, ByteSize(device.memory), device.software)),
        Some(problem) => Err(format!("{}: {problem}", device.name)),
    };
    (format!("{} device {}", device.api.title(), device.index), description)
}
