//! Keeps a process, and all that it starts, to a part of the machine. Each job of `run --jobs` has such a part.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use rustix::thread::{CpuSet, sched_setaffinity};
use serde::{Deserialize, Serialize};

/// A part of the machine. A process gets it when it starts, because it reads its cores and devices only once.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Partition {
    /// The CPUs to run on. If there are none, the process keeps those of its parent.
    pub cpus: Vec<usize>,
    /// The variables that hide all GPUs but one.
    pub env: Vec<(String, String)>,
    /// The index of its OpenCL device, since no variable hides those of every vendor.
    pub opencl_device: Option<usize>,
}

impl Partition {
    pub fn has_gpu(&self) -> bool {
        !self.env.is_empty() || self.opencl_device.is_some()
    }

    /// Makes a command start inside this part.
    pub fn apply_to(&self, command: &mut Command) {
        command.envs(self.env.iter().cloned());
        if !self.cpus.is_empty() {
            let mut cpus = CpuSet::new();
            self.cpus.iter().for_each(|cpu| cpus.set(*cpu));
            // SAFETY: the closure makes one system call, and allocates nothing.
            unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &cpus)?)) };
        }
    }
}

/// What a process that was started inside a [`Partition`] knows about that.
#[derive(Debug)]
pub struct Confinement {
    pub partition: Partition,
    /// The number of cores that all the jobs were divided from.
    pub machine_cores: usize,
    /// A folder that the jobs share for as long as they run.
    pub shared_folder: PathBuf,
}

static CURRENT: OnceLock<Confinement> = OnceLock::new();

impl Confinement {
    /// Returns `None` unless this process is a job.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    /// Declares that this process is a job.
    pub fn make_current(self) {
        CURRENT.get_or_init(|| self);
    }
}
