//! Selects the device that a kernel runs on, and checks launches against its limits.
//!
//! A broken driver may crash or hang, so devices are listed by a child process and never by runner itself.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::protocol::{Api, DeviceInfo, DeviceProbe, Routine};
use crate::backend::worker::client::own_worker;
use crate::config::experiment::Document;
use crate::host::confinement::Confinement;
use crate::host::{self, Supervisor};
use crate::model::{Bindings, Failure, Result, Value};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    #[default]
    Auto,
    Cpu,
    Cuda,
    Hip,
    Opencl,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a device's index, or part of its name")]
pub enum DeviceId {
    Index(usize),
    Name(String),
}

/// The values of a backend's `device` and `device_id` keys.
pub struct DeviceSelector {
    pub kind: DeviceKind,
    pub id: Option<DeviceId>,
}

impl DeviceSelector {
    /// Returns `None` if either key differs between points.
    pub fn of_document(document: &Document) -> Result<Option<Self>> {
        let (kind, id) = (document.constant_setting("device")?, document.constant_setting("device_id")?);
        let varies = |key: &str, is_fixed: bool| !is_fixed && document.backend_table().get(key).is_some();
        Ok((!varies("device", kind.is_some()) && !varies("device_id", id.is_some()))
            .then(|| Self { kind: kind.unwrap_or_default(), id }))
    }

    /// Finds the device. `language` is the API that the source is written for, if known, and decides `"auto"`.
    ///
    /// A missing device is not an error, so that an experiment can be planned on a machine without it. The result then
    /// has the limits of a typical GPU, and says why the device can't be used.
    pub fn find(&self, language: Option<Api>) -> Result<DeviceInfo> {
        let api = match (self.kind, language) {
            (DeviceKind::Auto, Some(api)) => api,
            (DeviceKind::Auto, None) => gpus()?.first().map_or(Api::Cpu, |gpu| gpu.api),
            (DeviceKind::Cpu, _) => Api::Cpu,
            (DeviceKind::Cuda, _) => Api::Cuda,
            (DeviceKind::Hip, _) => Api::Hip,
            (DeviceKind::Opencl, _) => Api::Opencl,
        };
        let devices = match probe(api)? {
            Ok(devices) => devices,
            Err(problem) => return Ok(missing_device(api, problem.clone())),
        };
        let of_job = Confinement::current().and_then(|job| job.partition.opencl_device).map(DeviceId::Index);
        let id = of_job.as_ref().filter(|_| api == Api::Opencl).or(self.id.as_ref());
        let (found, wanted) = match id.filter(|_| api != Api::Cpu) {
            None => (devices.iter().find(|device| device.is_gpu).or(devices.first()), String::new()),
            Some(DeviceId::Index(index)) => (devices.get(*index), index.to_string()),
            Some(DeviceId::Name(part)) => {
                (devices.iter().find(|device| device.name.to_lowercase().contains(&part.to_lowercase())), part.clone())
            }
        };
        Ok(found.cloned().unwrap_or_else(|| {
            let present: Vec<_> = devices.iter().map(|device| format!("{} ({})", device.index, device.name)).collect();
            missing_device(
                api,
                format!("there is no {} device `{wanted}`; this machine has {}", api.name(), present.join(", ")),
            )
        }))
    }
}

/// Lists the devices of an API. The result is cached for the life of the process.
pub fn probe(api: Api) -> Result<&'static DeviceProbe> {
    static PROBES: [OnceLock<DeviceProbe>; 4] = [const { OnceLock::new() }; 4];
    let cached = &PROBES[api as usize];
    if let Some(probe) = cached.get() {
        return Ok(probe);
    }
    let probe = if api == Api::Cpu { Ok(vec![cpu()]) } else { probe_in_child(api.name(), 0, "driver", Vec::new())? };
    Ok(cached.get_or_init(|| probe))
}

/// Loads the driver or library called `name` in a child process. Returns what the child found, or why it can't be used.
/// `kind` is "driver" or "library", for that message. A GPU's library is chosen to suit the device with this index.
pub fn probe_in_child<T: DeserializeOwned>(
    name: &str,
    index: usize,
    kind: &str,
    variables: Vec<(String, String)>,
) -> Result<Result<T, String>> {
    let mut worker = own_worker(&["probe", name, &index.to_string()], Path::new("/"));
    worker.copies[0].env.extend(variables);
    let job = host::Job { timeout: Some(Duration::from_secs(120)), ..worker };
    let finished = Supervisor::start()?.run(&job)?;
    let found = finished.outputs[0].stdout.text().lines().find_map(|line| serde_json::from_str(line).ok());
    Ok(found.unwrap_or_else(|| {
        let cause = finished.failure(&job).map(|failure| failure.reason).unwrap_or_default();
        Err(format!("the {name} {kind} failed when it was loaded ({cause}); reinstall it"))
    }))
}

/// The usable GPUs of the first API that has any. OpenCL devices that are CPUs are left out.
pub fn gpus() -> Result<Vec<DeviceInfo>> {
    // Loading an OpenCL driver is slow, so it is skipped if the operating system shows no GPU.
    for api in [Api::Cuda, Api::Hip, Api::Opencl].into_iter().filter(|api| *api != Api::Opencl || host::may_have_gpu())
    {
        let usable: Vec<DeviceInfo> = probe(api)?
            .iter()
            .flatten()
            .filter(|device| device.is_gpu && device.unusable_reason.is_none())
            .cloned()
            .collect();
        if !usable.is_empty() {
            return Ok(usable);
        }
    }
    Ok(Vec::new())
}

fn cpu() -> DeviceInfo {
    let machine = host::machine();
    let unlimited = i64::MAX as u64;
    DeviceInfo {
        api: Api::Cpu,
        index: 0,
        name: machine.cpu.clone(),
        arch: machine.arch.clone(),
        software: String::new(),
        is_gpu: false,
        units: machine.cores as u64,
        memory: machine.memory,
        max_threads: unlimited,
        max_block: [unlimited; 3],
        shared_memory: unlimited,
        max_grid: [unlimited; 3],
        cache: host::cache_bytes(),
        unusable_reason: None,
        warp_size: None,
    }
}

/// A placeholder for a device that is missing, with the limits of a typical GPU.
fn missing_device(api: Api, problem: String) -> DeviceInfo {
    let name = "absent".to_owned();
    DeviceInfo {
        api,
        arch: name.clone(),
        name,
        is_gpu: true,
        max_threads: 1_024,
        max_block: [1_024, 1_024, 64],
        shared_memory: 48 << 10,
        unusable_reason: Some(problem),
        warp_size: api.has_cuda_syntax().then_some(if api == Api::Hip { 64 } else { 32 }),
        ..cpu()
    }
}

/// The warning for an experiment that is planned although its device can't be used.
pub fn unusable_warning(device: &DeviceInfo) -> Option<String> {
    device.unusable_reason.as_ref().map(|problem| format!("planned with the facts of a typical GPU, since {problem}"))
}

/// The `device` table that expressions can use.
pub fn facts(device: &DeviceInfo) -> Bindings {
    let number = |value: u64| Value::from(value as usize);
    let facts = [
        ("kind", device.api.name().into()),
        ("name", device.name.as_str().into()),
        ("arch", device.arch.as_str().into()),
        ("gpu", Value::Bool(device.is_gpu)),
        ("units", number(device.units)),
        ("memory", number(device.memory)),
        ("cache", number(device.cache)),
        ("max_threads", number(device.max_threads)),
        ("max_block", Value::List(device.max_block.map(number).into())),
        ("shared_memory", number(device.shared_memory)),
    ];
    let warp_size = device.warp_size.map(|lanes| ("warp_size", number(lanes)));
    let table = facts.into_iter().chain(warp_size).map(|(name, value)| (name.into(), value)).collect();
    [("device".into(), Value::Table(Arc::new(table)))].into()
}

/// Fails with `unsupported` if `needed` is over `limit`. `u64::MAX` stands for a size that overflowed.
pub fn check_limit(what: &str, needed: u64, limit: u64) -> Result<(), Failure> {
    match needed {
        _ if needed <= limit => Ok(()),
        u64::MAX => Err(Failure::unsupported(format!("it needs more {what} than any device has"))),
        _ => Err(Failure::unsupported(format!("it needs {needed} {what}, and the device allows {limit}"))),
    }
}

/// Fails with `unsupported` if a launch's blocks, grid or shared memory exceed the device's limits.
pub fn check_launches(device: &DeviceInfo, routine: &Routine) -> Result<(), Failure> {
    for launch in &routine.launches {
        check_limit("bytes of shared memory", launch.shared_memory, device.shared_memory)?;
        let Some(geometry) = launch.geometry else { continue };
        check_limit("threads in a block", geometry.threads(), device.max_threads)?;
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            check_limit(&format!("threads along {name}"), geometry.block[axis], device.max_block[axis])?;
            check_limit(&format!("blocks along {name}"), geometry.grid()[axis], device.max_grid[axis])?;
            if device.api == Api::Hip {
                let threads = geometry.grid()[axis].saturating_mul(geometry.block[axis]);
                check_limit(&format!("threads along {name} in the whole grid"), threads, u32::MAX.into())?;
            }
        }
        check_limit("blocks", geometry.grid().into_iter().fold(1, u64::saturating_mul), i64::MAX as u64)?;
    }
    Ok(())
}
