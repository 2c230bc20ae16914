//! Facts about this machine.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::model::{Key, Machine};

pub fn machine() -> &'static Machine {
    static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
        let system = rustix::system::uname();
        let arch = system.machine().to_string_lossy().into_owned();
        let info = read("/proc/cpuinfo");
        let total = memory_field("MemTotal").unwrap_or(0);
        Machine {
            // Slurm's name for a node is the one that its users know.
            name: std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| system.nodename().to_string_lossy().into_owned()),
            cpu: cpu_model(&info).unwrap_or_else(|| arch.clone()),
            arch,
            features: Key::of(&["flags", "Features"].map(|name| field(&info, name, ':'))),
            // This respects both the affinity mask and the cgroup's quota.
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            memory: cgroup_memory().map_or(total, |limit| limit.min(total)),
            os: field(&read("/etc/os-release"), "PRETTY_NAME", '=').unwrap_or("Linux").trim_matches('"').into(),
            kernel: system.release().to_string_lossy().into_owned(),
            governor: fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
                .ok()
                .map(|name| name.trim().into()),
        }
    });
    &MACHINE
}

/// Bytes that can be allocated now without swapping.
#[cfg(feature = "mpi")]
pub fn available_memory() -> u64 {
    memory_field("MemAvailable").unwrap_or(u64::MAX).min(machine().memory)
}

/// The size of the largest cache.
pub fn cache_bytes() -> u64 {
    let size = |index| {
        read(&format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size"))
            .trim()
            .strip_suffix('K')?
            .parse::<u64>()
            .ok()
    };
    (0..8).filter_map(size).max().map_or(32 << 20, |kibibytes| kibibytes << 10)
}

/// Whether the kernel shows any device that could be a GPU.
pub fn may_have_gpu() -> bool {
    ["/dev/dri", "/dev/kfd", "/dev/nvidiactl", "/dev/dxg", "/dev/mali0"].iter().any(|path| Path::new(path).exists())
}

/// The first argument by which runner starts itself as a worker.
pub const WORKER_FLAG: &str = "--worker";

static SERVES_AS_WORKER: AtomicBool = AtomicBool::new(false);

/// Says that this executable starts runner's workers when it is asked to.
pub fn serve_as_worker() {
    SERVES_AS_WORKER.store(true, Ordering::Relaxed);
}

/// What to start workers with: this very executable, by a path that holds even if it is rebuilt
/// meanwhile. A program that only looks up settings must not start itself, and uses the installed runner.
pub fn own_executable() -> String {
    if SERVES_AS_WORKER.load(Ordering::Relaxed) { format!("/proc/{}/exe", std::process::id()) } else { "runner".into() }
}

pub fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

pub fn user_name() -> Option<String> {
    let (accounts, id) = (read("/etc/passwd"), user_id().to_string());
    accounts.lines().find(|account| account.split(':').nth(2) == Some(&id))?.split(':').next().map(String::from)
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn field<'a>(text: &'a str, name: &str, separator: char) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(separator))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

/// The name with the numbers that tell generations apart, since virtual machines blur the name.
fn cpu_model(info: &str) -> Option<String> {
    let get = |name| field(info, name, ':');
    match get("model name").zip(get("cpu family")).zip(get("model")) {
        Some(((name, family), model)) => Some(format!("{name} (family {family}, model {model})")),
        None => get("CPU implementer")
            .zip(get("CPU part"))
            .map(|(maker, part)| format!("Arm (implementer {maker}, part {part})"))
            .or(get("cpu").map(String::from)),
    }
}

fn memory_field(name: &str) -> Option<u64> {
    Some(field(&read("/proc/meminfo"), name, ':')?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1_024)
}

fn cgroup_memory() -> Option<u64> {
    let limits = |line: &str| -> Option<u64> {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group: &Path| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(limit).min()
    };
    read("/proc/self/cgroup").lines().filter_map(limits).min()
}
