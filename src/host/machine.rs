//! Facts about this machine, this user and this executable.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::model::{Key, Machine};

/// Describes this machine. The facts are read once.
pub fn machine() -> &'static Machine {
    static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
        let system = rustix::system::uname();
        let arch = system.machine().to_string_lossy().into_owned();
        let info = read_or_empty("/proc/cpuinfo");
        let total = memory_field("MemTotal").unwrap_or(0);
        let governor = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor").ok();
        // This respects both the affinity mask and the cgroup's quota. Slurm sets neither without a task plug-in.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Machine {
            // Prefer Slurm's name for the node, since that is the one its users know.
            name: std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| system.nodename().to_string_lossy().into_owned()),
            cpu: cpu_model(&info).unwrap_or_else(|| arch.clone()),
            arch,
            features: Key::of(&["flags", "Features"].map(|name| field(&info, name, ':'))),
            cores: slurm_cpus().map_or(cores, |allocated| allocated.min(cores)),
            memory: cgroup_memory().map_or(total, |limit| limit.min(total)),
            os: field(&read_or_empty("/etc/os-release"), "PRETTY_NAME", '=')
                .unwrap_or("Linux")
                .trim_matches('"')
                .into(),
            kernel: system.release().to_string_lossy().into_owned(),
            governor: governor.map(|name| name.trim().into()),
            is_virtual: field(&info, "flags", ':').is_some_and(|flags| flags.split(' ').any(|it| it == "hypervisor")),
            nodes: Some(std::env::var("SLURM_JOB_NUM_NODES").ok().and_then(|count| count.parse().ok()).unwrap_or(1)),
        }
    });
    &MACHINE
}

/// The number of CPUs that the Slurm job has on this node, if this process is part of one.
pub(super) fn slurm_cpus() -> Option<usize> {
    std::env::var("SLURM_CPUS_ON_NODE").ok()?.parse().ok().filter(|count| *count > 0)
}

/// The number of bytes that can be allocated now without swapping.
#[cfg(feature = "mpi")]
pub fn available_memory() -> u64 {
    memory_field("MemAvailable").unwrap_or(u64::MAX).min(machine().memory)
}

/// The size of the largest CPU cache, or 32 MiB if it is unknown.
pub fn cache_bytes() -> u64 {
    let sizes = (0..8).map(|index| read_or_empty(&format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")));
    let kibibytes = sizes.filter_map(|size| size.trim().strip_suffix('K')?.parse::<u64>().ok());
    kibibytes.max().map_or(32 << 20, |kibibytes| kibibytes << 10)
}

/// Whether the kernel shows any device that could be a GPU.
pub fn may_have_gpu() -> bool {
    ["/dev/dri", "/dev/kfd", "/dev/nvidiactl", "/dev/dxg", "/dev/mali0"].iter().any(|path| Path::new(path).exists())
}

/// The first argument with which runner starts a copy of itself as a worker.
pub const WORKER_FLAG: &str = "--worker";

static CAN_BE_WORKER: AtomicBool = AtomicBool::new(false);

/// Declares that this executable handles [`WORKER_FLAG`].
pub fn declare_worker_support() {
    CAN_BE_WORKER.store(true, Ordering::Relaxed);
}

/// The program to start workers with. Normally it is this executable, by a path that stays valid even if the file is
/// rebuilt. A program that uses the library only to look up settings doesn't handle [`WORKER_FLAG`], so it gets the
/// installed `runner`.
pub fn own_executable() -> String {
    if CAN_BE_WORKER.load(Ordering::Relaxed) { format!("/proc/{}/exe", std::process::id()) } else { "runner".into() }
}

pub fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

pub fn user_name() -> Option<String> {
    let (accounts, id) = (read_or_empty("/etc/passwd"), user_id().to_string());
    accounts.lines().find(|account| account.split(':').nth(2) == Some(&id))?.split(':').next().map(String::from)
}

fn read_or_empty(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// Finds the value of `name` in text with one `name: value` or `name=value` on each line.
fn field<'a>(text: &'a str, name: &str, separator: char) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(separator));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// The processor's name with its family and model numbers, since virtual machines often report a generic name.
fn cpu_model(info: &str) -> Option<String> {
    let get = |name| field(info, name, ':');
    match get("model name").zip(get("cpu family")).zip(get("model")) {
        Some(((name, family), model)) => Some(format!("{name} (family {family}, model {model})")),
        None => get("CPU implementer")
            .zip(get("CPU part"))
            .map(|(implementer, part)| format!("Arm (implementer {implementer}, part {part})"))
            .or(get("cpu").map(String::from)),
    }
}

fn memory_field(name: &str) -> Option<u64> {
    Some(field(&read_or_empty("/proc/meminfo"), name, ':')?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1_024)
}

/// The lowest memory limit of this process's cgroups and their ancestors, under cgroup v2 or v1.
fn cgroup_memory() -> Option<u64> {
    let group_limit = |line: &str| -> Option<u64> {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group: &Path| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(limit).min()
    };
    read_or_empty("/proc/self/cgroup").lines().filter_map(group_limit).min()
}
