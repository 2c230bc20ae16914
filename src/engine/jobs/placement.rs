//! Gives each job a device: a GPU with some cores, or cores alone.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::backend::device::protocol::{Api, DeviceInfo};
use crate::backend::device::select::{self, DeviceId, DeviceSelector};
use crate::config::experiment::Experiment;
use crate::engine::event::{Event, Observer};
use crate::host::confinement::Partition;
use crate::host::{Topology, machine};
use crate::model::{Error, Result};

/// The description of all jobs must fit into one argument of a command line.
const MAX_JOBS: usize = 512;
const CUDA_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
const HIP_VARIABLE: &str = "HIP_VISIBLE_DEVICES";

/// The value of `--jobs`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobCount {
    /// One for each GPU.
    Auto,
    Exactly(usize),
}

impl FromStr for JobCount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(count @ 1..=MAX_JOBS) => Ok(Self::Exactly(count)),
            _ if text == "auto" => Ok(Self::Auto),
            _ => Err(format!("give a number from 1 to {MAX_JOBS}, or `auto` for one job on each GPU")),
        }
    }
}

/// What one job measures on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Device {
    /// Such as `GPU 1` or `cores 0-3`. Its samples are recorded with it.
    pub name: String,
    pub partition: Partition,
}

/// Returns a device for each job, or none if there is to be only one job.
pub fn place(experiment: &Experiment, count: JobCount, observer: &dyn Observer) -> Result<Vec<Device>> {
    let is_recorded = experiment.info.is_recorded;
    let mut gpus = if is_recorded || count == JobCount::Exactly(1) { Vec::new() } else { usable_gpus(experiment)? };
    let jobs = if let JobCount::Exactly(jobs) = count { jobs } else { gpus.len() };
    if jobs == 0 {
        observer.on_event(Event::Note("There is no GPU to measure on, so `--jobs auto` takes one job."));
    }
    if jobs < 2 {
        return Ok(Vec::new());
    }
    if is_recorded {
        let device = |number| Device { name: format!("job {number}"), partition: Partition::default() };
        return Ok((1..=jobs).map(device).collect());
    }
    if gpus.len() >= jobs {
        gpus.truncate(jobs);
        // With fewer cores than GPUs, the jobs share all of them.
        let cores = Topology::get().divide(jobs, machine().cores / jobs).unwrap_or_default();
        gpus.iter_mut().zip(cores).for_each(|(gpu, cpus)| gpu.partition.cpus = cpus);
        return Ok(gpus);
    }
    if !gpus.is_empty() {
        let shortage = format!("there are {jobs} jobs, and GPUs for only {}", gpus.len());
        if let Some(model) = experiment.layout.device("name") {
            return Err(Error::input(format!("{shortage} ({model})")).help("`--jobs auto` takes one for each GPU"));
        }
        observer.on_event(Event::Warning(&format!(
            "{shortage}, so each gets only cores of its own; if the program uses a GPU, take `--jobs auto`"
        )));
    }
    let device =
        |cpus: Vec<usize>| Device { name: name_of_cores(&cpus), partition: Partition { cpus, ..Partition::default() } };
    Ok(divide_cores(jobs, observer)?.into_iter().map(device).collect())
}

fn divide_cores(jobs: usize, observer: &dyn Observer) -> Result<Vec<Vec<usize>>> {
    let (topology, usable) = (Topology::get(), machine().cores);
    if let Some(sets) = topology.divide(jobs, usable / jobs) {
        return Ok(sets);
    }
    let too_many = || {
        Error::input(format!("{jobs} jobs need a core each, and only {usable} can be used here"))
            .help("lower `--jobs`; in a Slurm job, ask for more with `--cpus-per-task`")
    };
    let sets = topology.assign(jobs, 1).filter(|_| jobs <= usable).ok_or_else(too_many)?;
    observer.on_event(Event::Warning("there are more jobs than physical cores, so some slow each other down"));
    Ok(sets)
}

/// Writes a list of CPUs as `taskset` takes it, as in `cores 0-3,8-11`.
fn name_of_cores(cpus: &[usize]) -> String {
    let mut sorted = cpus.to_vec();
    sorted.sort_unstable();
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let ranges = Vec::from_iter(sorted.chunk_by(|a, b| a + 1 == *b).map(range)).join(",");
    format!("{} {ranges}", if cpus.len() == 1 { "core" } else { "cores" })
}

/// The GPUs that the jobs can be given.
fn usable_gpus(experiment: &Experiment) -> Result<Vec<Device>> {
    let Experiment { document, layout, .. } = experiment;
    let refuse = |key: &str, message: &str| {
        let error = document.backend_table().nearest(key).error(format!("with `--jobs`, each job {message}"));
        Err(error.help("runner gives each job a GPU of the same model; choose which with CUDA_VISIBLE_DEVICES"))
    };
    let Some((kind, model)) = layout.device("kind").zip(layout.device("name")) else {
        if DeviceSelector::of_document(document).is_ok_and(|selector| selector.is_none()) {
            return refuse("device", "has one device, so that can't differ between points");
        }
        return gpus_for_programs();
    };
    let Some(api) = [Api::Cuda, Api::Hip, Api::Opencl].into_iter().find(|api| api.name() == kind) else {
        return Ok(Vec::new());
    };
    // The device's model is part of a point's identity, so all jobs must have the same.
    let is_alike = |gpu: &&DeviceInfo| gpu.is_gpu && gpu.name == model && gpu.unusable_reason.is_none();
    let gpus: Vec<Device> =
        select::probe(api)?.iter().flatten().filter(is_alike).map(|it| gpu(api, it.index)).collect();
    if !gpus.is_empty()
        && api != Api::Opencl
        && matches!(document.constant_setting("device_id")?, Some(DeviceId::Index(1..)))
    {
        return refuse("device_id", "sees only its own GPU, which has the index 0");
    }
    Ok(gpus)
}

/// The GPUs for a backend that starts the user's own programs, which only a variable can keep to one.
fn gpus_for_programs() -> Result<Vec<Device>> {
    let found = select::gpus()?;
    if !found.is_empty() {
        return Ok(found.iter().filter(|it| it.api != Api::Opencl).map(|it| gpu(it.api, it.index)).collect());
    }
    // A program may bring its own driver, as in a container. Then only the variables tell of its GPUs.
    let listed = |(api, variable)| Some(Vec::from_iter((0..visible(variable)?.len()).map(|index| gpu(api, index))));
    Ok([(Api::Hip, HIP_VARIABLE), (Api::Cuda, CUDA_VARIABLE)].into_iter().find_map(listed).unwrap_or_default())
}

/// The GPU with this index among those that runner can see.
fn gpu(api: Api, index: usize) -> Device {
    // HIP obeys CUDA's variable too, and its indices count within ROCR_VISIBLE_DEVICES, which therefore stays.
    let variables: &[&str] = match api {
        Api::Cuda => &[CUDA_VARIABLE],
        Api::Hip => &[HIP_VARIABLE, CUDA_VARIABLE],
        Api::Opencl | Api::Cpu => &[],
    };
    let given = variables.iter().find_map(|name| visible(name)?.into_iter().nth(index));
    let id = given.unwrap_or_else(|| index.to_string());
    let env = variables.iter().map(|name| ((*name).to_owned(), id.clone())).collect();
    let partition = Partition { cpus: Vec::new(), env, opencl_device: (api == Api::Opencl).then_some(index) };
    Device { name: format!("GPU {id}"), partition }
}

/// The indices or UUIDs that a variable lists, if it is set. As for the drivers, an invalid entry ends the list.
fn visible(variable: &str) -> Option<Vec<String>> {
    let is_valid = |id: &&str| id.parse::<u32>().is_ok() || id.starts_with("GPU-") || id.starts_with("MIG-");
    let list = std::env::var(variable).ok()?;
    Some(list.split(',').map(str::trim).take_while(is_valid).map(String::from).collect())
}
