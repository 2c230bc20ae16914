//! Finds the device that a kernel is to run on. Drivers are only ever loaded in a child process.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::protocol::{Api, DeviceInfo, Probe, Routine, Task};
use crate::backend::worker::client::own_worker;
use crate::config::experiment::Document;
use crate::host::{self, Supervisor};
use crate::model::{Bindings, Failure, Result, Value};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    #[default]
    Auto,
    Cpu,
    Cuda,
    Opencl,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a device's index, or part of its name")]
pub enum DeviceId {
    Index(usize),
    Name(String),
}

pub struct Choice {
    pub kind: DeviceKind,
    pub id: Option<DeviceId>,
}

impl Choice {
    /// The backend's `device` and `device_id`, unless they differ between points.
    pub fn of_document(document: &Document) -> Result<Option<Self>> {
        let (kind, id) = (document.fixed("device")?, document.fixed("device_id")?);
        let varies = |key: &str, is_fixed: bool| !is_fixed && document.backend_table().get(key).is_some();
        Ok((!varies("device", kind.is_some()) && !varies("device_id", id.is_some()))
            .then(|| Self { kind: kind.unwrap_or_default(), id }))
    }

    /// A device that isn't there comes with a `problem` and typical facts, so that it can be planned for.
    pub fn find(&self, language: Option<Api>) -> Result<DeviceInfo> {
        let api = match (self.kind, language) {
            (DeviceKind::Auto, Some(api)) => api,
            (DeviceKind::Auto, None) => gpus()?.first().map_or(Api::Cpu, |gpu| gpu.api),
            (DeviceKind::Cpu, _) => Api::Cpu,
            (DeviceKind::Cuda, _) => Api::Cuda,
            (DeviceKind::Opencl, _) => Api::Opencl,
        };
        let devices = match probe(api)? {
            Ok(devices) => devices,
            Err(problem) => return Ok(absent(api, problem.clone())),
        };
        let (found, wanted) = match self.id.as_ref().filter(|_| api != Api::Cpu) {
            None => (devices.iter().find(|device| device.is_gpu).or(devices.first()), String::new()),
            Some(DeviceId::Index(index)) => (devices.get(*index), index.to_string()),
            Some(DeviceId::Name(part)) => {
                (devices.iter().find(|device| device.name.to_lowercase().contains(&part.to_lowercase())), part.clone())
            }
        };
        let present = || {
            devices.iter().map(|device| format!("{} ({})", device.index, device.name)).collect::<Vec<_>>().join(", ")
        };
        Ok(found.cloned().unwrap_or_else(|| {
            absent(api, format!("there is no {} device `{wanted}`; this machine has {}", api.name(), present()))
        }))
    }
}

/// The devices of an API. Each API is asked once.
pub fn probe(api: Api) -> Result<&'static Probe> {
    static PROBES: [OnceLock<Probe>; 3] = [const { OnceLock::new() }; 3];
    let known = &PROBES[api as usize];
    if let Some(probe) = known.get() {
        return Ok(probe);
    }
    if api == Api::Cpu {
        return Ok(known.get_or_init(|| Ok(vec![cpu()])));
    }
    let probe = ask_worker(api.name(), "driver")?;
    Ok(known.get_or_init(|| probe))
}

/// What a child finds when it loads a driver or a library, or else why there is none to use.
pub fn ask_worker<T: DeserializeOwned>(name: &str, kind: &str) -> Result<Result<T, String>> {
    let job = host::Job {
        timeout: Some(std::time::Duration::from_secs(120)),
        ..own_worker(&["probe", name], Path::new("/"))
    };
    let finished = Supervisor::start()?.run(&job)?;
    let answer = finished.outputs[0].stdout.text().lines().find_map(|line| serde_json::from_str(line).ok());
    Ok(answer.unwrap_or_else(|| {
        let cause = finished.failure(&job).map(|failure| failure.reason).unwrap_or_default();
        Err(format!("the {name} {kind} failed when it was loaded ({cause}); reinstall it"))
    }))
}

/// The real GPUs that can be used, all of one API.
pub fn gpus() -> Result<Vec<DeviceInfo>> {
    // Loading an OpenCL driver is slow, and pointless where the kernel shows no GPU.
    for api in [Api::Cuda, Api::Opencl].into_iter().filter(|api| *api == Api::Cuda || host::may_have_gpu()) {
        let usable: Vec<DeviceInfo> =
            probe(api)?.iter().flatten().filter(|device| device.is_gpu && device.problem.is_none()).cloned().collect();
        if !usable.is_empty() {
            return Ok(usable);
        }
    }
    Ok(Vec::new())
}

fn cpu() -> DeviceInfo {
    let machine = host::machine();
    let endless = i64::MAX as u64;
    DeviceInfo {
        api: Api::Cpu,
        index: 0,
        name: machine.cpu.clone(),
        arch: machine.arch.clone(),
        software: String::new(),
        is_gpu: false,
        units: machine.cores as u64,
        memory: machine.memory,
        max_threads: endless,
        max_block: [endless; 3],
        shared_memory: endless,
        max_grid: [endless; 3],
        cache: host::cache_bytes(),
        problem: None,
    }
}

fn absent(api: Api, problem: String) -> DeviceInfo {
    let name = "absent".to_owned();
    DeviceInfo {
        api,
        arch: name.clone(),
        name,
        is_gpu: true,
        max_threads: 1_024,
        max_block: [1_024, 1_024, 64],
        shared_memory: 48 << 10,
        problem: Some(problem),
        ..cpu()
    }
}

/// `device`, as expressions see it.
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
    [("device".into(), Value::Table(Arc::new(facts.into_iter().map(|(name, value)| (name.into(), value)).collect())))]
        .into()
}

pub fn within(what: &str, asked: u64, limit: u64) -> Result<(), Failure> {
    match asked {
        _ if asked <= limit => Ok(()),
        u64::MAX => Err(Failure::unsupported(format!("it needs more {what} than any device has"))),
        _ => Err(Failure::unsupported(format!("it needs {asked} {what}, and the device allows {limit}"))),
    }
}

pub fn check_launches(device: &DeviceInfo, routine: &Routine) -> Result<(), Failure> {
    for launch in &routine.launches {
        within("bytes of shared memory", launch.shared_memory, device.shared_memory)?;
        let Some(geometry) = launch.geometry else { continue };
        within("threads in a block", geometry.threads(), device.max_threads)?;
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            within(&format!("threads along {name}"), geometry.block[axis], device.max_block[axis])?;
            within(&format!("blocks along {name}"), geometry.grid()[axis], device.max_grid[axis])?;
        }
        within(
            "blocks",
            geometry.grid().iter().fold(1, |product, extent| product.saturating_mul(*extent)),
            i64::MAX as u64,
        )?;
    }
    Ok(())
}

/// Declines a task that is beyond the device, before anything is compiled or allocated.
pub fn check_limits(device: &DeviceInfo, task: &Task) -> Result<(), Failure> {
    check_launches(device, &task.candidate)?;
    let bytes = task.arrays.iter().fold(0_u64, |sum, array| sum.saturating_add(array.bytes()));
    within("bytes of memory", bytes, device.memory)?;
    // The host keeps the initial data and the right answer, and reads the result back.
    within("bytes of host memory, with the copies for verifying", bytes.saturating_mul(4), host::machine().memory)
}
